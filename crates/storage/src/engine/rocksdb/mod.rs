//! The engine that a node runs on: one RocksDB for the tail, files for open segments, and a second RocksDB for sealed ones.
//!
//! | In the data folder | Holds |
//! |---|---|
//! | `rocksdb/` | The tail |
//! | `rocksdb/open/` | Table files that are still growing, or that wait to be sealed |
//! | `rocksdb/segments/` | The same files, once they have an index and have been ingested |
//! | `BALLAST` | Space that is given up when the disk is full |

mod block;
mod checksum;
mod disk;
mod frame;
mod handle;
mod hints;
mod instance;
mod journal;
mod open;
mod sealed;
pub mod synced_writes;
mod table;
pub mod tail;

use std::{
    ops::Range,
    path::Path,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use flotilla_base::{FeatureLevel, LogId};

use super::FolderMarks;
use crate::origin::Origin;

pub use self::{disk::Disk, handle::Handle, instance::Instance};
use self::{open::OpenSegments, sealed::SealedSegments, tail::Tail};
use super::{Change, Engine, Frame, Pace, Reach, Recovered, SegmentId, Source, Table, Visitor};
use crate::{
    Error, Result, Space, Tuning,
    keys::{self, Series},
};

pub struct RocksEngine {
    pub tail: Instance<Tail>,
    /// Empty while the folder has format 1.
    segments: OnceLock<Segments>,
    origin: Origin,
    pub disk: Arc<Disk>,
}

struct Segments {
    open: OpenSegments,
    sealed: SealedSegments,
}

impl RocksEngine {
    pub fn open(folder: &Path, tuning: Tuning) -> Result<Self> {
        let disk = Arc::new(Disk::claim(folder, tuning)?);
        let (tail, folder) = (Instance::open(disk.clone(), Tail::open)?, &disk.folder);
        checksum::log_implementation();
        let is_empty = tail.reading(|tail| tail.get(keys::WRITES))?.is_none();
        // An emptied folder may join a cluster that has not been upgraded, and would raise that cluster to its own level.
        if is_empty && folder.level() > FeatureLevel::V1 {
            folder.reset_level()?;
        }
        let origin = Origin::check(folder, is_empty).map_err(|cause| folder.unusable(cause))?;
        let engine = Self { tail, segments: OnceLock::new(), origin, disk };
        if engine.level() >= FeatureLevel::V2 {
            engine.add_format_2()?;
        }
        engine.maintain();
        Ok(engine)
    }

    fn segments(&self) -> Result<&Segments> {
        self.segments.get().ok_or_else(|| Error::Corrupt("its FORMAT file says 1, but it has segments".into()))
    }
}

impl FolderMarks for RocksEngine {
    fn level(&self) -> FeatureLevel {
        self.disk.folder.level()
    }

    fn raise_level(&self, level: FeatureLevel) -> Result<()> {
        self.disk.folder.raise_level(level)
    }

    fn is_copy(&self) -> bool {
        self.origin.is_copy()
    }

    fn adopt_copy(&self) -> Result<()> {
        self.origin.adopt().map_err(|cause| self.disk.folder.unusable(cause))
    }

    fn outdate_copies(&self) -> Result<()> {
        self.origin.advance().map_err(|cause| self.disk.folder.unusable(cause))
    }

    fn fence(&self, reason: &str) -> Error {
        self.disk.folder.fence(reason)
    }

    fn mark_outdated(&self) -> Result<()> {
        self.disk.folder.mark_outdated()
    }
}

impl Engine for RocksEngine {
    fn add_format_2(&self) -> Result<()> {
        if self.segments.get().is_none() {
            self.tail.writing(Tail::add_recent)?;
            let (open, sealed) = (OpenSegments::new(&self.disk)?, SealedSegments::open(self.disk.clone())?);
            self.segments.get_or_init(|| Segments { open, sealed });
        }
        Ok(())
    }

    fn write(&self, number: u64, changes: &[&(Table, Change)]) -> Result<()> {
        self.tail.writing(|tail| tail.write(number, changes))
    }

    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.tail.reading(|tail| tail.get(key))
    }

    fn list(&self, prefix: u8) -> Result<Vec<(Bytes, Bytes)>> {
        self.tail.reading(|tail| tail.list(prefix))
    }

    fn scan(&self, source: Source, series: Series, numbers: Range<u64>, visit: Visitor) -> Result<()> {
        match source {
            Source::Table(table, log) => self.tail.reading(|tail| tail.scan(table, log, series, numbers, visit)),
            Source::Segment(id, bytes) => {
                let Segments { open, sealed } = self.segments()?;
                match open.file(id)? {
                    Some(file) => open.scan(&file, bytes, series, numbers, visit),
                    None => sealed.scan(id, series, numbers, visit),
                }
            }
        }
    }

    fn numbers(&self, table: Table, log: LogId, series: Series) -> Result<Range<u64>> {
        self.tail.reading(|tail| tail.numbers(table, log, series))
    }

    fn append(&self, segment: SegmentId, reach: Reach, frame: &Frame) -> Result<u64> {
        self.segments()?.open.append(segment, reach, frame)
    }

    fn uncache(&self, segment: SegmentId, bytes: Range<u64>) {
        if let Ok(Some(file)) = self.segments().and_then(|segments| segments.open.file(segment)) {
            file.uncache(bytes);
        }
    }

    fn recover(&self, segment: SegmentId, known: Reach) -> Result<Recovered> {
        self.segments()?.open.recover(segment, known)
    }

    fn seal(&self, segments: &[(SegmentId, u64)]) -> Vec<Result<()>> {
        let Segments { open, sealed } = match self.segments() {
            Ok(found) => found,
            Err(error) => return vec![Err(error); segments.len()],
        };
        let finish = |&(id, bytes): &(SegmentId, u64)| match sealed.has(id)? {
            true => sealed.check_file(id).and_then(|()| open.remove(id)).map(|()| None),
            false => open.finish(id, bytes).map(|path| Some((id, path))),
        };
        let finished: Vec<_> = segments.iter().map(finish).collect();
        let files: Vec<_> = finished.iter().flatten().flatten().cloned().collect();
        let ingested = sealed.ingest(&files);
        let outcome = |file: Result<Option<_>>| match file? {
            // One damaged file fails the ingest of all.
            Some((id, path)) if !sealed.has(id)? => match &ingested {
                Err(Error::Corrupt(_)) => sealed.ingest(&[(id, path)]),
                other => other.clone(),
            },
            _ => Ok(()),
        };
        finished.into_iter().map(outcome).collect()
    }

    fn drop_segment(&self, segment: SegmentId) -> Result<()> {
        let Segments { open, sealed } = self.segments()?;
        open.remove(segment)?;
        sealed.drop_file(segment)
    }

    fn verify(&self, segment: Option<(SegmentId, u64)>, pace: Pace) -> Result<()> {
        let Some((id, bytes)) = segment else {
            self.segments.get().map_or(Ok(()), |segments| segments.sealed.check_manifest())?;
            return tail::verify(&self.tail, pace);
        };
        let Segments { open, sealed } = self.segments()?;
        match open.file(id)? {
            Some(file) => file.verify(bytes, pace),
            None => {
                let file = sealed.file(id)?;
                file.verify(bytes, pace)?;
                table::verify(&file, bytes)
            }
        }
    }

    fn tidy_tail(&self, live_bytes: u64) -> Result<()> {
        self.tail.writing(|tail| tail.tidy(live_bytes, &self.disk))
    }

    /// Nothing that it does is needed at once, so it fails silently.
    fn maintain(&self) {
        self.disk.adjust_ballast();
        let _ = self.tail.reading(|tail| tail.manifest.note_length());
        if let Some(Segments { open, sealed }) = self.segments.get() {
            open.forget_idle_indexes();
            sealed.note_manifest_length();
        }
    }

    fn space(&self) -> Option<Space> {
        self.disk.space()
    }
}
