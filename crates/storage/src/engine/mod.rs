//! All that the logs need of a disk. `rocksdb` is the real thing, and `memory` serves tests and the simulator.

pub mod memory;
pub(crate) mod rocksdb;

use std::ops::Range;

use bytes::Bytes;
use flotilla_base::{FeatureLevel, LogId, TopicId};

use crate::Error;

pub use crate::keys::{SegmentId, Series};
use crate::{Result, Space};

/// A set of keys in the tail. One write can change several, and is atomic.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Metadata,
    /// The newest values of every log.
    Recent,
    /// All the values of one topic's logs, as release 0.1.0 keeps them.
    Format1(TopicId),
}

#[derive(Debug, Clone)]
pub enum Change {
    Put(Vec<u8>, Bytes),
    Delete(Vec<u8>),
    PutIn(LogId, Series, u64, Bytes),
    DeleteIn(LogId, Series, Range<u64>),
    /// Deletes every series of a log.
    Erase(LogId),
}

impl Change {
    pub fn bytes(&self) -> usize {
        const KEY_AND_FRAMING_BYTES: usize = 40;
        match self {
            Self::Put(_, value) | Self::PutIn(.., value) => KEY_AND_FRAMING_BYTES + value.len(),
            Self::Delete(_) | Self::DeleteIn(..) | Self::Erase(_) => KEY_AND_FRAMING_BYTES,
        }
    }
}

/// Where some of a log's values lie.
#[derive(Debug, Clone, Copy)]
pub enum Source {
    Table(Table, LogId),
    /// With the length of its frames. Nothing past that is read.
    Segment(SegmentId, u64),
}

impl Source {
    pub fn is_same_place(self, other: Self) -> bool {
        match (self, other) {
            (Self::Table(one, _), Self::Table(other, _)) => one == other,
            (Self::Segment(one, _), Self::Segment(other, _)) => one == other,
            _ => false,
        }
    }
}

/// Values of one series, with rising numbers.
pub type Values = Vec<(u64, Bytes)>;

/// What one sync adds to a segment. In each series, its numbers are above all that the segment has.
#[derive(Debug, Clone, Default)]
pub struct Frame {
    pub headers: Values,
    pub payloads: Values,
    pub rows: Values,
}

impl Frame {
    pub fn series(&self) -> [(Series, &Values); 3] {
        [(Series::Headers, &self.headers), (Series::Payloads, &self.payloads), (Series::Rows, &self.rows)]
    }

    pub fn bytes(&self) -> u64 {
        self.series().iter().flat_map(|(_, values)| *values).map(|(_, value)| value.len() as u64).sum()
    }
}

/// How far a segment reaches at the end of one of its frames.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Reach {
    pub bytes: u64,
    /// One past its last entry, and one past the key of its last row.
    pub end: u64,
    pub rows_end: u64,
    /// The number of the write that made the frame.
    pub write: u64,
}

/// An open segment as a start finds it.
pub struct Recovered {
    /// All that is known to have been synced, even if some of it is damaged.
    pub reach: Reach,
    pub damage: Option<String>,
}

/// What a data folder says about itself. [`crate::Storage`] describes each call.
pub trait FolderMarks {
    fn level(&self) -> FeatureLevel;

    fn raise_level(&self, level: FeatureLevel) -> Result<()>;

    fn is_copy(&self) -> bool;

    fn adopt_copy(&self) -> Result<()>;

    fn outdate_copies(&self) -> Result<()>;

    fn fence(&self, reason: &str) -> Error;

    fn mark_outdated(&self) -> Result<()>;
}

/// Every call blocks. What a call has done is durable when it returns.
///
/// A call that fails with [`Error::Full`] may be made again. One that meets damage fails with
/// [`Error::Corrupt`].
pub trait Engine: FolderMarks + Send + Sync {
    /// Makes or opens what format 2 adds: [`Table::Recent`], and segments. One call at a time.
    fn add_format_2(&self) -> Result<()>;

    /// Changes the tail atomically, and syncs it. Calls come one at a time, with rising numbers.
    fn write(&self, number: u64, changes: &[&(Table, Change)]) -> Result<()>;

    /// A value of [`Table::Metadata`].
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>>;

    /// The keys and values of [`Table::Metadata`] whose keys begin with this byte.
    fn list(&self, prefix: u8) -> Result<Vec<(Bytes, Bytes)>>;

    /// Shows values to `visit` in order, for as long as it returns true.
    fn scan(&self, source: Source, series: Series, numbers: Range<u64>, visit: Visitor) -> Result<()>;

    /// From the first number that a table has in a series to one past the last, or `0..0`.
    fn numbers(&self, table: Table, log: LogId, series: Series) -> Result<Range<u64>>;

    /// Adds a frame after the first `reach.bytes` of a segment, syncs it, and returns the new length. The rest of
    /// `reach` describes the segment with the frame. The first frame makes the segment.
    fn append(&self, segment: SegmentId, reach: Reach, frame: &Frame) -> Result<u64>;

    /// Says that these bytes of a growing segment are unlikely to be read soon.
    fn uncache(&self, _: SegmentId, _: Range<u64>) {}

    /// Finds the frames that a segment has gained since it had this reach, and cuts off a torn one.
    fn recover(&self, segment: SegmentId, known: Reach) -> Result<Recovered>;

    /// Takes segments that will not grow again, with their lengths. One that is sealed already stays so.
    fn seal(&self, segments: &[(SegmentId, u64)]) -> Vec<Result<()>>;

    fn drop_segment(&self, segment: SegmentId) -> Result<()>;

    /// Reads a whole segment from the disk itself, or the whole tail for `None`, and checks it.
    fn verify(&self, segment: Option<(SegmentId, u64)>, pace: Pace) -> Result<()>;

    /// Frees the space of what has been deleted from the tail, which holds about this much that has not.
    fn tidy_tail(&self, live_bytes: u64) -> Result<()>;

    /// Is called about once a second, for work of the engine's own.
    fn maintain(&self) {}

    /// `None` if the file system does not say.
    fn space(&self) -> Option<Space>;
}

pub type Visitor<'a> = &'a mut dyn FnMut(u64, &[u8]) -> bool;

/// Is told of each few bytes that were read. It may sleep, and an error from it ends the reading.
pub type Pace<'a> = &'a mut dyn FnMut(u64) -> Result<()>;

impl dyn Engine {
    /// The first values: at least one if there is any, and no more once they take `max_bytes`, with `overhead` for each.
    /// Also returns the number up to which none has been left out.
    pub(crate) fn take(
        &self,
        source: Source,
        series: Series,
        numbers: Range<u64>,
        (max_bytes, overhead): (usize, usize),
    ) -> Result<(Values, u64)> {
        let (mut values, mut bytes, mut until) = (Values::new(), 0, numbers.end);
        if !numbers.is_empty() {
            self.scan(source, series, numbers, &mut |number, value| {
                values.push((number, Bytes::copy_from_slice(value)));
                bytes += value.len() + overhead;
                if bytes >= max_bytes {
                    until = number + 1;
                }
                bytes < max_bytes
            })?;
        }
        Ok((values, until))
    }
}
