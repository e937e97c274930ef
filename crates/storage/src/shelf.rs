//! One log's segments of one [`Content`](crate::segment::Content), in order.

use std::{ops::Range, time::Duration};

use crate::{
    engine::SegmentId,
    segment::{Content, Segment},
    writer::Write,
};

const MIB: u64 = 1 << 20;
/// The most that is gathered into one frame, unless a single entry is larger.
pub const MAX_FRAME_BYTES: usize = 4 << 20;
/// A segment is closed once it has this share of its shelf, so that little of the oldest is ever trimmed but kept.
const SEGMENTS_PER_SHELF: u64 = 8;
const MIN_SEGMENT_BYTES: u64 = MIB;
const MAX_SEGMENT_BYTES: u64 = 128 * MIB;
/// A compacted section's segments are rewritten, which needs room for a copy.
const MAX_COMPACTED_SEGMENT_BYTES: u64 = 32 * MIB;
/// A log that is still small may be growing fast. For this long, its segment may grow to [`BURST_BYTES`].
const BURST: Duration = Duration::from_secs(2);
const BURST_BYTES: u64 = 16 * MIB;
/// It bounds the index that a growing segment has in memory.
const MAX_FRAMES: u32 = 4096;

/// Neither the segments' keys nor their rows overlap, and both rise from one segment to the next.
#[derive(Default)]
pub struct Shelf {
    pub segments: Vec<Segment>,
    /// How much has been added to the end of a compacted section since that was last moved from the tail.
    pub loose_bytes: u64,
}

impl Shelf {
    /// The first segment that has this key or a later one.
    pub fn holder(&self, key: u64) -> Option<&Segment> {
        let from = self.segments.partition_point(|segment| segment.keys.end <= key);
        self.segments[from..].iter().find(|segment| !segment.keys.is_empty())
    }

    /// The first segment that has this row or a later one.
    pub fn row_holder(&self, key: u64) -> Option<&Segment> {
        let from = self.segments.partition_point(|segment| segment.rows.end <= key);
        self.segments[from..].iter().find(|segment| !segment.rows.is_empty())
    }

    pub fn position(&self, id: SegmentId) -> Option<usize> {
        self.segments.iter().position(|segment| segment.id == id)
    }

    /// From the first key that it has to one past the last.
    pub fn keys(&self) -> Option<Range<u64>> {
        let mut held = self.segments.iter().map(|segment| &segment.keys).filter(|keys| !keys.is_empty());
        let first = held.next()?;
        Some(first.start..held.next_back().unwrap_or(first).end)
    }

    /// Keeps only these keys, and the rows from this one on.
    pub fn clip(&mut self, keys: Range<u64>, first_row: u64, write: &mut Write) {
        self.segments.retain_mut(|segment| segment.clip(&keys, first_row, write));
    }

    /// Records the segment at this position, which has just taken a copy, and closes it if it is complete.
    pub fn record_filled(&mut self, at: usize, write: &mut Write) {
        match self.is_complete(&self.segments[at], None) {
            true => self.segments[at].close(write),
            false => self.segments[at].record(write),
        }
    }

    /// How large a segment should be, given what the shelf has.
    pub fn segment_bytes(&self, content: Content) -> u64 {
        let max_bytes = if content == Content::Entries { MAX_SEGMENT_BYTES } else { MAX_COMPACTED_SEGMENT_BYTES };
        let bytes: u64 = self.segments.iter().map(|segment| segment.bytes).sum();
        (bytes / SEGMENTS_PER_SHELF).clamp(MIN_SEGMENT_BYTES, max_bytes)
    }

    /// Whether a growing segment should be closed, in a log that keeps at most `retention_bytes`.
    pub fn is_complete(&self, segment: &Segment, retention_bytes: Option<u64>) -> bool {
        let burst_bytes = BURST_BYTES.min(retention_bytes.unwrap_or(u64::MAX) / SEGMENTS_PER_SHELF);
        let is_in_burst = segment.bytes < burst_bytes && segment.began.elapsed() < BURST;
        segment.frames >= MAX_FRAMES || (!is_in_burst && segment.bytes >= self.segment_bytes(segment.content))
    }
}
