//! An engine that lives in memory. `tests/engines.rs` holds it to the behaviour of the real one.
//!
//! A [`MemoryDisk`] is what outlives a crash. A [`Drive`] decides how long each sync takes, and whether it fails.

mod contents;

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use flotilla_base::{FeatureLevel, LogId};

pub use self::contents::{MemoryDisk, Unsynced};
use super::{Change, Engine, FolderMarks, Frame, Pace, Reach, Recovered, SegmentId, Series, Source, Table, Visitor};
use crate::{Error, Result, Space, keys};

pub trait Drive: Send + Sync {
    /// Blocks until the change is durable. After [`Error::Full`] or [`Error::File`] it has had no effect. After any other
    /// error it stays unsynced, and [`MemoryDisk::cut_power`] may keep it.
    fn sync(&self, change: &Unsynced) -> Result<()>;

    fn space(&self) -> Option<Space> {
        None
    }
}

/// A drive that takes no time, and never fails.
pub struct Flawless;

impl Drive for Flawless {
    fn sync(&self, _: &Unsynced) -> Result<()> {
        Ok(())
    }
}

pub struct MemoryEngine {
    disk: MemoryDisk,
    drive: Arc<dyn Drive>,
}

impl MemoryEngine {
    pub fn open(disk: MemoryDisk, drive: Arc<dyn Drive>) -> Result<Self> {
        disk.lock().heed_marks()?;
        Ok(Self { disk, drive })
    }

    fn commit(&self, change: Unsynced) -> Result<()> {
        let change = Arc::new(change);
        self.disk.lock().unsynced.push(change.clone());
        let synced = self.drive.sync(&change);
        let mut contents = self.disk.lock();
        if matches!(synced, Ok(()) | Err(Error::Full | Error::File(_))) {
            contents.unsynced.retain(|other| !Arc::ptr_eq(other, &change));
        }
        synced.map(|()| contents.apply(&change))
    }
}

impl FolderMarks for MemoryEngine {
    fn level(&self) -> FeatureLevel {
        self.disk.lock().level
    }

    fn raise_level(&self, level: FeatureLevel) -> Result<()> {
        if level > self.level() { self.commit(Unsynced::Level(level)) } else { Ok(()) }
    }

    fn is_copy(&self) -> bool {
        self.disk.lock().is_copy
    }

    fn adopt_copy(&self) -> Result<()> {
        self.commit(Unsynced::Adoption)
    }

    /// A copy of this disk is always known for one.
    fn outdate_copies(&self) -> Result<()> {
        Ok(())
    }

    fn fence(&self, reason: &str) -> Error {
        self.disk.lock().fenced = Some(reason.to_owned());
        contents::fenced(reason)
    }

    fn mark_outdated(&self) -> Result<()> {
        self.disk.lock().is_outdated = true;
        Ok(())
    }
}

impl Engine for MemoryEngine {
    fn add_format_2(&self) -> Result<()> {
        Ok(())
    }

    fn write(&self, number: u64, changes: &[&(Table, Change)]) -> Result<()> {
        self.commit(Unsynced::Tail(number, changes.iter().map(|&change| change.clone()).collect()))
    }

    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        Ok(self.disk.lock().metadata.get(key).cloned())
    }

    fn list(&self, prefix: u8) -> Result<Vec<(Bytes, Bytes)>> {
        let contents = self.disk.lock();
        let pairs = contents.metadata.range(vec![prefix]..vec![prefix + 1]);
        Ok(pairs.map(|(key, value)| (key.clone().into(), value.clone())).collect())
    }

    fn scan(&self, source: Source, series: Series, numbers: Range<u64>, visit: Visitor) -> Result<()> {
        let contents = self.disk.lock();
        match source {
            Source::Table(table, log) => {
                contents.values(table, log, series, numbers).all(|(number, value)| visit(number, value));
                Ok(())
            }
            Source::Segment(id, bytes) => contents.segment(id)?.scan(bytes, series, numbers, visit),
        }
    }

    fn numbers(&self, table: Table, log: LogId, series: Series) -> Result<Range<u64>> {
        let contents = self.disk.lock();
        let mut numbers = contents.values(table, log, series, 0..u64::MAX).map(|(number, _)| number);
        Ok(numbers.next().map_or(0..0, |first| first..numbers.next_back().unwrap_or(first) + 1))
    }

    fn append(&self, segment: SegmentId, reach: Reach, frame: &Frame) -> Result<u64> {
        let record =
            self.get(&keys::segment_record(segment))?.expect("a segment's record comes before its first frame");
        if reach.bytes > 0 {
            assert!(!self.disk.lock().segment(segment)?.is_sealed, "a sealed segment must not grow");
        }
        let (start, bytes) = (reach.bytes, reach.bytes + frame.bytes() + 1);
        self.commit(Unsynced::Frame { segment, record, start, reach: Reach { bytes, ..reach }, frame: frame.clone() })?;
        Ok(bytes)
    }

    fn recover(&self, segment: SegmentId, known: Reach) -> Result<Recovered> {
        Ok(self.disk.lock().recover(segment, known))
    }

    fn seal(&self, segments: &[(SegmentId, u64)]) -> Vec<Result<()>> {
        let seal = |&(id, _): &_| {
            let is_sealed = self.disk.lock().segment(id)?.is_sealed;
            if is_sealed { Ok(()) } else { self.commit(Unsynced::Seal(id)) }
        };
        segments.iter().map(seal).collect()
    }

    fn drop_segment(&self, segment: SegmentId) -> Result<()> {
        self.commit(Unsynced::Drop(segment))
    }

    fn verify(&self, segment: Option<(SegmentId, u64)>, pace: Pace) -> Result<()> {
        let Some((id, bytes)) = segment else { return Ok(()) };
        pace(bytes)?;
        self.disk.lock().segment(id)?.verify(bytes)
    }

    fn tidy_tail(&self, _: u64) -> Result<()> {
        Ok(())
    }

    fn space(&self) -> Option<Space> {
        self.drive.space()
    }
}
