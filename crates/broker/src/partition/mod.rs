//! A partition: a Raft group whose entries' payloads are its batches.

mod admission;
mod batch;
mod closing;
mod compaction;
mod flows;
mod index;
mod producers;
mod reading;
mod replica;
mod reservation;
mod retention;
#[cfg(test)]
pub(crate) mod samples;
mod state;
#[cfg(test)]
mod tests;
mod upkeep;

use std::{fmt, sync::Arc};

pub(crate) use batch::Prepared;
pub use batch::RecordRules;
use bytes::Bytes;
pub(crate) use closing::Latch;
use flotilla_base::{Offset, Result};
use flotilla_metadata::{Log, Topic};
pub(crate) use replica::Replica;
pub(crate) use retention::Retention;
use serde::{Deserialize, Serialize};
pub(crate) use state::PartitionState;
pub(crate) use upkeep::Upkeep;

/// A partition that exists, with its topic as it was when it was looked up.
#[derive(Debug, Clone)]
pub struct Partition {
    topic: Arc<Topic>,
    number: u32,
    /// The version of the topic's shape by which a client chose it, if the client says.
    pub(crate) routed_by: Option<u64>,
}

impl Partition {
    pub fn of(topic: &Arc<Topic>, number: u32) -> Result<Self> {
        topic.partition(number)?;
        Ok(Self { topic: topic.clone(), number, routed_by: None })
    }

    pub fn all(topic: &Arc<Topic>) -> impl Iterator<Item = Self> + use<> {
        let topic = topic.clone();
        (0..topic.partitions.len() as u32).map(move |number| Self { topic: topic.clone(), number, routed_by: None })
    }

    pub(crate) fn routed_by(self, version: u64) -> Self {
        Self { routed_by: Some(version), ..self }
    }

    pub fn topic(&self) -> &Arc<Topic> {
        &self.topic
    }

    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn log(&self) -> &Log {
        &self.topic.partitions[self.number as usize]
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "partition {} of topic {}", self.number, self.topic.name)
    }
}

/// What a partition holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub start: Offset,
    /// The offset after the last acknowledged record.
    pub end: Offset,
    pub size_bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Appended {
    /// For a retry, the offset that the batch got the first time.
    pub base_offset: Offset,
    pub start: Offset,
    /// The timestamp that the records were given, in a topic that uses log-append time.
    pub append_time_ms: Option<i64>,
}

/// A batch as its producer sent it, less what compaction has removed, which may be every record. The offset and epoch
/// inside it mean nothing: these take their place.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredBatch {
    pub base_offset: Offset,
    pub next_offset: Offset,
    pub leader_epoch: u32,
    pub bytes: Bytes,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fetched {
    /// The first may begin before the offset that was asked for. Compaction leaves gaps before and between them.
    pub batches: Vec<StoredBatch>,
    pub extent: Extent,
    /// The size of the first batch, if nothing was read because it is larger than the room that the reader has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) needs_room: Option<usize>,
}

impl Fetched {
    pub(crate) fn size(&self) -> usize {
        self.batches.iter().map(|batch| batch.bytes.len()).sum()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Position {
    Earliest,
    Latest,
    Offset(Offset),
    /// The first record with this timestamp or a later one, or the end if there is none.
    Time(i64),
    /// The first record with the highest timestamp, or the end if there is none.
    MaxTimestamp,
    /// The first record of a later leader epoch than this, or the end if there is none.
    EndOfEpoch(u32),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Located {
    pub offset: Offset,
    /// The record's timestamp, if one was found by time.
    pub timestamp_ms: Option<i64>,
    /// The epoch in which the record was stored. The end has none.
    pub leader_epoch: Option<u32>,
    pub extent: Extent,
}
