//! What a disk in memory holds, and the harm that can come to it.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use bytes::Bytes;
use flotilla_base::{FeatureLevel, LogId};
use parking_lot::{Mutex, MutexGuard};

use crate::{
    Error, Result,
    engine::{Change, Frame, Reach, Recovered, SegmentId, Series, Table, Visitor},
    keys,
};

/// Clones share it.
#[derive(Clone, Default)]
pub struct MemoryDisk(Arc<Mutex<Contents>>);

/// What one sync makes durable, whole or not at all.
pub enum Unsynced {
    /// With the number of the write.
    Tail(u64, Vec<(Table, Change)>),
    Frame {
        segment: SegmentId,
        /// What the catalog says of the segment.
        record: Bytes,
        start: u64,
        reach: Reach,
        frame: Frame,
    },
    Seal(SegmentId),
    Drop(SegmentId),
    Level(FeatureLevel),
    Adoption,
}

#[derive(Clone, Default)]
pub(super) struct Contents {
    pub metadata: BTreeMap<Vec<u8>, Bytes>,
    series: BTreeMap<(Table, [u8; 17]), Bytes>,
    segments: BTreeMap<SegmentId, StoredSegment>,
    /// How far each segment was synced, which is known even if its file is gone.
    hints: BTreeMap<SegmentId, Reach>,
    pub unsynced: Vec<Arc<Unsynced>>,
    pub level: FeatureLevel,
    pub is_copy: bool,
    pub is_outdated: bool,
    pub fenced: Option<String>,
}

#[derive(Clone, Default)]
pub(super) struct StoredSegment {
    frames: Vec<StoredFrame>,
    pub is_sealed: bool,
}

#[derive(Clone)]
struct StoredFrame {
    reach: Reach,
    values: Frame,
    is_damaged: bool,
}

impl MemoryDisk {
    /// Ends the syncs that are under way. `keep` says of each whether it reached the disk all the same.
    pub fn cut_power(&self, mut keep: impl FnMut(&Unsynced) -> bool) {
        let mut contents = self.lock();
        for change in std::mem::take(&mut contents.unsynced).into_iter().filter(|change| keep(change)) {
            contents.apply(&change);
        }
    }

    /// What is synced, as a snapshot of the whole disk has it. Nothing in it shows that it is not the original.
    pub fn snapshot(&self) -> Self {
        Self(Arc::new(Mutex::new(Contents { unsynced: Vec::new(), ..self.lock().clone() })))
    }

    /// What is synced, as a copy of the folder has it.
    pub fn copy(&self) -> Self {
        let copy = self.snapshot();
        copy.lock().is_copy = true;
        copy
    }

    /// Each segment, with its number of frames.
    pub fn segments(&self) -> Vec<(SegmentId, usize)> {
        self.lock().segments.iter().map(|(id, segment)| (*id, segment.frames.len())).collect()
    }

    pub fn damage_frame(&self, segment: SegmentId, frame: usize) {
        self.lock().segments.entry(segment).and_modify(|segment| segment.frames[frame].is_damaged = true);
    }

    pub fn lose_segment(&self, segment: SegmentId) {
        self.lock().segments.remove(&segment);
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock()
    }
}

impl Contents {
    pub fn heed_marks(&mut self) -> Result<()> {
        if let Some(reason) = &self.fenced {
            return Err(fenced(reason));
        }
        if self.is_outdated || !self.metadata.contains_key(keys::WRITES) {
            *self = Self::default();
        }
        Ok(())
    }

    pub fn apply(&mut self, change: &Unsynced) {
        match *change {
            Unsynced::Tail(number, ref changes) => {
                changes.iter().for_each(|(table, change)| self.change_tail(*table, change.clone()));
                self.metadata.insert(keys::WRITES.into(), Bytes::copy_from_slice(&number.to_be_bytes()));
            }
            Unsynced::Frame { segment, start, reach, ref frame, .. } => {
                if start == 0 {
                    self.segments.entry(segment).or_default();
                }
                // A write to a file that has been lost meanwhile succeeds, and does not bring the file back.
                if let Some(StoredSegment { frames, .. }) = self.segments.get_mut(&segment) {
                    frames.retain(|earlier| earlier.reach.bytes <= start);
                    frames.push(StoredFrame { reach, values: frame.clone(), is_damaged: false });
                }
                self.hints.insert(segment, reach);
            }
            Unsynced::Seal(segment) => _ = self.segments.entry(segment).and_modify(|it| it.is_sealed = true),
            Unsynced::Drop(segment) => _ = self.segments.remove(&segment),
            Unsynced::Level(level) => self.level = self.level.max(level),
            Unsynced::Adoption => self.is_copy = false,
        }
    }

    fn change_tail(&mut self, table: Table, change: Change) {
        let of_series = |key: Vec<u8>| key.try_into().expect("only the metadata has other keys than those of a series");
        match change {
            Change::Put(key, value) if table == Table::Metadata => _ = self.metadata.insert(key, value),
            Change::Delete(key) if table == Table::Metadata => _ = self.metadata.remove(&key),
            Change::Put(key, value) => _ = self.series.insert((table, of_series(key)), value),
            Change::Delete(key) => _ = self.series.remove(&(table, of_series(key))),
            Change::PutIn(log, series, number, value) => {
                _ = self.series.insert((table, series.key(log, number)), value)
            }
            Change::DeleteIn(log, series, numbers) => {
                for number in Vec::from_iter(self.values(table, log, series, numbers).map(|(number, _)| number)) {
                    self.series.remove(&(table, series.key(log, number)));
                }
            }
            Change::Erase(log) => {
                Series::ALL.into_iter().for_each(|it| self.change_tail(table, Change::DeleteIn(log, it, 0..u64::MAX)));
            }
        }
    }

    pub fn values(
        &self,
        table: Table,
        log: LogId,
        series: Series,
        Range { start, end }: Range<u64>,
    ) -> impl DoubleEndedIterator<Item = (u64, &Bytes)> {
        let values = self.series.range((table, series.key(log, start))..(table, series.key(log, end.max(start))));
        values.map(|((_, key), value)| (keys::number(key), value))
    }

    pub fn segment(&self, id: SegmentId) -> Result<&StoredSegment> {
        self.segments.get(&id).ok_or_else(|| Error::Corrupt(format!("segment {id} is missing")))
    }

    /// Only the frames past `known` are read, so damage to an earlier one goes unnoticed.
    pub fn recover(&self, id: SegmentId, known: Reach) -> Recovered {
        let reach = self.hints.get(&id).copied().filter(|hint| hint.bytes > known.bytes).unwrap_or(known);
        let is_sound = |it: &StoredSegment| it.frames.iter().all(|it| !it.is_damaged || it.reach.bytes <= known.bytes);
        let is_whole = reach.bytes == 0 || self.segment(id).is_ok_and(is_sound);
        Recovered { reach, damage: (!is_whole).then(|| format!("segment {id} is damaged or missing")) }
    }
}

impl StoredSegment {
    pub fn scan(&self, bytes: u64, series: Series, numbers: Range<u64>, visit: Visitor) -> Result<()> {
        let mut previous = None;
        for frame in self.frames_within(bytes) {
            let values = frame.values.series().into_iter().filter(|(it, _)| *it == series).flat_map(|(_, it)| it);
            for (number, value) in values.filter(|(number, _)| numbers.contains(number)) {
                assert!(previous.replace(number) < Some(number), "a segment's numbers must rise");
                frame.check()?;
                if !visit(*number, value) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    pub fn verify(&self, bytes: u64) -> Result<()> {
        self.frames_within(bytes).try_for_each(StoredFrame::check)
    }

    fn frames_within(&self, bytes: u64) -> impl Iterator<Item = &StoredFrame> {
        self.frames.iter().take_while(move |frame| frame.reach.bytes <= bytes)
    }
}

impl StoredFrame {
    fn check(&self) -> Result<()> {
        if self.is_damaged { Err(Error::Corrupt("a frame fails its checksum".into())) } else { Ok(()) }
    }
}

pub(super) fn fenced(reason: &str) -> Error {
    Error::Fenced { folder: "in memory".into(), reason: reason.to_owned() }
}
