//! An engine that lives in memory, and that can be made to crash at any call or to be full.

use std::{collections::BTreeMap, ops::Range};

use bytes::Bytes;
use flotilla_base::LogId;
use parking_lot::{Mutex, MutexGuard};

use super::{Change, Engine, Frame, Pace, Reach, Recovered, SegmentId, Series, Source, Table, Visitor};
use crate::{Error, Result, Space, keys};

#[derive(Default)]
pub struct MemoryEngine(pub Mutex<Memory>);

#[derive(Default)]
pub struct Memory {
    tail: BTreeMap<(Table, Vec<u8>), Bytes>,
    pub segments: BTreeMap<SegmentId, Stored>,
    /// After this many more changes, the next takes effect but reports a failure, and the rest have no effect.
    pub crash_after: Option<usize>,
    pub has_crashed: bool,
    /// Frames find no room. The tail still does, as it would with the ballast gone.
    pub is_full: bool,
}

#[derive(Default)]
pub struct Stored {
    frames: Vec<(Reach, Frame)>,
    is_sealed: bool,
}

impl MemoryEngine {
    fn change<T>(&self, change: impl FnOnce(&mut Memory) -> Result<T>) -> Result<T> {
        let (mut memory, crash) = (self.0.lock(), || Error::Unwritable("the power is off".into()));
        if memory.has_crashed {
            return Err(crash());
        }
        let result = change(&mut memory);
        memory.has_crashed = memory.crash_after == Some(0);
        memory.crash_after = memory.crash_after.and_then(|left| left.checked_sub(1));
        if memory.has_crashed { Err(crash()) } else { result }
    }

    fn range(memory: &MutexGuard<Memory>, table: Table, keys: Range<Vec<u8>>) -> Vec<(Bytes, Bytes)> {
        let pairs = memory.tail.range((table, keys.start)..(table, keys.end));
        pairs.map(|((_, key), value)| (key.clone().into(), value.clone())).collect()
    }
}

impl Memory {
    fn delete(&mut self, table: Table, keys: Range<Vec<u8>>) {
        self.tail.retain(|(within, key), _| *within != table || !keys.contains(key));
    }

    fn segment(&mut self, id: SegmentId) -> Result<&mut Stored> {
        self.segments.get_mut(&id).ok_or_else(|| Error::Corrupt(format!("segment {id} is missing")))
    }
}

impl Engine for MemoryEngine {
    fn write(&self, number: u64, changes: &[&(Table, Change)]) -> Result<()> {
        self.change(|memory| {
            for (table, change) in changes.iter().map(|(table, change)| (*table, change.clone())) {
                match change {
                    Change::Put(key, value) => drop(memory.tail.insert((table, key), value)),
                    Change::Delete(key) => drop(memory.tail.remove(&(table, key))),
                    Change::PutIn(log, series, n, value) => {
                        drop(memory.tail.insert((table, series.key(log, n).into()), value))
                    }
                    Change::DeleteIn(log, series, Range { start, end }) => {
                        memory.delete(table, series.key(log, start).into()..series.key(log, end).into());
                    }
                    Change::Erase(log) => {
                        let [first, last] = keys::bounds(log.0);
                        memory.delete(table, first..last);
                    }
                }
            }
            memory.tail.insert((Table::Metadata, keys::WRITES.into()), number.to_be_bytes().to_vec().into());
            Ok(())
        })
    }

    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        Ok(self.0.lock().tail.get(&(Table::Metadata, key.into())).cloned())
    }

    fn list(&self, prefix: u8) -> Result<Vec<(Bytes, Bytes)>> {
        Ok(Self::range(&self.0.lock(), Table::Metadata, vec![prefix]..vec![prefix + 1]))
    }

    fn scan(&self, source: Source, series: Series, numbers: Range<u64>, visit: Visitor) -> Result<()> {
        let mut memory = self.0.lock();
        let values: Vec<_> = match source {
            Source::Table(table, log) => {
                let keys = series.key(log, numbers.start).into()..series.key(log, numbers.end).into();
                Self::range(&memory, table, keys).into_iter().map(|(key, value)| (keys::number(&key), value)).collect()
            }
            Source::Segment(id, bytes) => {
                let frames = memory.segment(id)?.frames.iter().filter(|(reach, _)| reach.bytes <= bytes);
                let of_series = frames.flat_map(|(_, frame)| frame.series()).filter(|(it, _)| *it == series);
                of_series
                    .flat_map(|(_, values)| values)
                    .filter(|(number, _)| numbers.contains(number))
                    .cloned()
                    .collect()
            }
        };
        assert!(values.is_sorted_by(|one, next| one.0 < next.0), "a segment's numbers must rise");
        values.iter().all(|(number, value)| visit(*number, value));
        Ok(())
    }

    fn numbers(&self, table: Table, log: LogId, series: Series) -> Result<Range<u64>> {
        let pairs = Self::range(&self.0.lock(), table, series.key(log, 0).into()..series.key(log, u64::MAX).into());
        Ok(pairs
            .first()
            .zip(pairs.last())
            .map_or(0..0, |(first, last)| keys::number(&first.0)..keys::number(&last.0) + 1))
    }

    fn append(&self, segment: SegmentId, reach: Reach, frame: &Frame) -> Result<u64> {
        self.change(|memory| {
            if memory.is_full {
                return Err(Error::Full);
            }
            assert!(
                memory.tail.contains_key(&(Table::Metadata, keys::segment_record(segment))),
                "a record comes first"
            );
            let stored =
                if reach.bytes == 0 { memory.segments.entry(segment).or_default() } else { memory.segment(segment)? };
            assert!(!stored.is_sealed, "a sealed segment must not grow");
            stored.frames.retain(|(earlier, _)| earlier.bytes <= reach.bytes);
            let bytes = reach.bytes + frame.bytes() + 1;
            stored.frames.push((Reach { bytes, ..reach }, frame.clone()));
            Ok(bytes)
        })
    }

    fn recover(&self, segment: SegmentId, known: Reach) -> Result<Recovered> {
        let last = self.0.lock().segments.get(&segment).and_then(|stored| Some(stored.frames.last()?.0));
        let damage = (last.map_or(0, |last| last.bytes) < known.bytes).then(|| format!("segment {segment} is short"));
        Ok(Recovered { reach: last.filter(|last| last.bytes > known.bytes).unwrap_or(known), damage })
    }

    fn seal(&self, segments: &[(SegmentId, u64)]) -> Vec<Result<()>> {
        let seal = |&(id, _): &_| self.change(|memory| memory.segment(id).map(|stored| stored.is_sealed = true));
        segments.iter().map(seal).collect()
    }

    fn drop_segment(&self, segment: SegmentId) -> Result<()> {
        self.change(|memory| Ok(memory.segments.remove(&segment))).map(drop)
    }

    fn verify(&self, segment: Option<(SegmentId, u64)>, _: Pace) -> Result<()> {
        segment.map_or(Ok(()), |(id, _)| self.0.lock().segment(id).map(drop))
    }

    fn tidy_tail(&self, _: u64) -> Result<()> {
        Ok(())
    }

    fn space(&self) -> Option<Space> {
        None
    }
}
