//! Replacing the front of a segment's entries and rows with a copy: from another replica, or from format 1.

use std::ops::Range;

use flotilla_base::LogIndex;

use super::Log;
use crate::{
    Entry, Error, Flush, Parts, Result, Row,
    engine::{Frame, SegmentId},
    entry::{frame_of, indexes_of, read_entries, read_rows},
    segment::{Content, Segment},
    shelf::MAX_FRAME_BYTES,
    site::{Piece, Site},
};

/// What a damaged segment still stands for. Some of it may be readable.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Damage {
    pub segment: SegmentId,
    pub cause: String,
    /// A segment of the compacted section is mended by replacing the whole compacted section, and its ranges here are
    /// empty.
    pub is_in_compacted: bool,
    pub entries: Range<LogIndex>,
    pub rows: Range<u64>,
}

impl Log {
    /// Its damaged segments, oldest first.
    pub fn damage(&self) -> Vec<Damage> {
        let describe = |segment: &mut Segment| {
            let is_in_compacted = segment.content != Content::Entries;
            let keys = if is_in_compacted { 0..0 } else { segment.keys.clone() };
            let (entries, rows) = (LogIndex(keys.start)..LogIndex(keys.end), segment.rows.clone());
            Some(Damage { segment: segment.id, cause: segment.damage.clone()?, is_in_compacted, entries, rows })
        };
        self.site.places.lock().segments().filter_map(describe).collect()
    }

    /// Puts sound copies in place of the first entries of a damaged segment, and of its rows with keys below
    /// `rows_end`. The segment goes once all of it has been replaced.
    pub async fn mend(
        &self,
        id: SegmentId,
        mut entries: Vec<(LogIndex, Entry)>,
        mut rows: Vec<Row>,
        rows_end: u64,
    ) -> Result<()> {
        let end = indexes_of(&entries).map_or(0, |indexes| indexes.end);
        let mending: Flush<u64> = self.site.work(move |site| {
            let Some(segment) = site.find(Content::Entries, |it| it.id == id) else { return Ok(0) };
            // The log may have been purged or truncated since the copies were asked for.
            entries.retain(|(index, _)| segment.keys.contains(&index.0));
            rows.retain(|row| segment.rows.contains(&row.key) && row.key < rows_end);
            site.replace_entries(&segment, &entries, rows, rows_end).map(|_| end.min(segment.keys.end))
        });
        let replaced_until = mending.await?;
        // The copies differ from the originals if those were never committed.
        let mut bounds = self.bounds.lock();
        bounds.truncations += 1;
        self.cached.lock().entries.trim(replaced_until);
        Ok(())
    }
}

impl Site {
    pub fn find(&self, content: Content, is_wanted: impl Fn(&Segment) -> bool) -> Option<Segment> {
        self.places.lock().shelf(content).segments.iter().find(|segment| is_wanted(segment)).cloned()
    }

    /// Copies some of a segment's entries below `end`, with about as many rows. Returns how many bytes that was.
    pub fn copy_front(&self, segment: &Segment, end: u64) -> Result<u64> {
        let (engine, source) = (&*self.shared.engine, segment.source());
        let entries = match segment.keys.start..segment.keys.end.min(end) {
            indexes if indexes.is_empty() => Vec::new(),
            indexes => read_entries(engine, self.log, source, indexes, Parts::Whole, MAX_FRAME_BYTES)?,
        };
        let max_rows = match entries.iter().filter(|(_, entry)| !entry.payload.is_empty()).count() {
            _ if entries.is_empty() => MAX_FRAME_BYTES / size_of::<Row>() / 4,
            count => count.max(1),
        };
        let rows = read_rows(engine, source, segment.rows.clone(), max_rows)?;
        let rows_end = rows.last().filter(|_| rows.len() == max_rows).map_or(segment.rows.end, |last| last.key + 1);
        self.replace_entries(segment, &entries, rows, rows_end)
    }

    fn replace_entries(
        &self,
        old: &Segment,
        entries: &[(LogIndex, Entry)],
        rows: Vec<Row>,
        rows_end: u64,
    ) -> Result<u64> {
        let keys = indexes_of(entries).unwrap_or(old.keys.start..old.keys.start);
        if keys.start != old.keys.start || keys.end - keys.start != entries.len() as u64 {
            return Err(Error::Damaged(format!("a copy of the entries of log {} has a gap", self.log)));
        }
        let frame = Frame { rows: rows.into_iter().map(|row| (row.key, row.value)).collect(), ..frame_of(entries) };
        let (bytes, rows) = (frame.bytes(), old.rows.start..rows_end.clamp(old.rows.start, old.rows.end));
        self.shared.check_room(bytes)?;
        self.replace_front(Content::Entries, old.id, Piece { frame, keys, rows }, |_, _| ()).map(|()| bytes)
    }
}
