//! What a change to the engine in memory means for the logs, so that a test can watch each one reach the disk.

use bytes::Bytes;
use flotilla_base::LogId;

use crate::{
    engine::{Change, memory::Unsynced},
    keys::{self, Series, Slot},
    segment::Segment,
};

impl Unsynced {
    /// The log, index and header of each entry that it stores.
    pub fn entries(&self) -> Vec<(LogId, u64, Bytes)> {
        let entry = |log: LogId, index: u64, stored: &Bytes| (log, index, stored.slice(size_of::<u32>()..));
        match self {
            Self::Frame { segment, record, frame, .. } => {
                let Segment { log, .. } = Segment::decode(*segment, record).expect("only frames are damaged in memory");
                frame.headers.iter().map(|(index, it)| entry(log, *index, it)).collect()
            }
            _ => Vec::from_iter(self.changes().filter_map(|change| match change {
                Change::PutIn(log, Series::Headers, index, stored) => Some(entry(*log, *index, stored)),
                _ => None,
            })),
        }
    }

    /// The values that it gives this slot of any log.
    pub fn saves(&self, slot: Slot) -> impl Iterator<Item = (LogId, &Bytes)> {
        self.changes().filter_map(move |change| {
            let Change::Put(key, value) = change else { return None };
            let log = LogId(keys::owner(key.get(1..)?));
            (*key == slot.key(log)).then_some((log, value))
        })
    }

    /// The logs that it deletes.
    pub fn erasures(&self) -> impl Iterator<Item = LogId> {
        self.changes().filter_map(|change| match change {
            Change::Delete(key) if key.first() == Some(&keys::LOGS) => Some(LogId(keys::number(key))),
            _ => None,
        })
    }

    fn changes(&self) -> impl Iterator<Item = &Change> {
        let changes = if let Self::Tail(_, changes) = self { &changes[..] } else { &[] };
        changes.iter().map(|(_, change)| change)
    }
}
