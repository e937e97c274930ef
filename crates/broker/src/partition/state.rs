//! A partition's state machine. It sees a summary of each batch, never the batch, and decides its offset.

use bytes::Bytes;
use flotilla_base::{FeatureLevel, LogIndex, Offset, Result};
use flotilla_metadata::data_model::Spans;
use flotilla_replication::{Committed, StateMachine, Undecodable};
use flotilla_storage::Row;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::{
    Appended, Extent,
    closing::{self, Latch},
    compaction::Order,
    index::IndexRow,
    producers::{Producers, Remembered, Stamp},
    reservation,
};
use crate::{
    codec,
    processing::{Flows, Origin},
};

#[cfg(test)]
mod tests;

/// There is one for each batch, so these are protobuf, which is compact.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Envelope {
    #[prost(oneof = "Command", tags = "1, 2, 3, 4, 8")]
    pub command: Option<Command>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Command {
    #[prost(message, tag = "1")]
    Append(Append),
    #[prost(message, tag = "2")]
    Trim(Trim),
    #[prost(message, tag = "3")]
    Compact(Order),
    #[prost(message, tag = "4")]
    Latch(Latch),
    /// An order for [`Flows`], in MessagePack.
    #[prost(bytes, tag = "8")]
    Flow(Bytes),
}

impl Command {
    pub fn into_bytes(self) -> Bytes {
        Envelope { command: Some(self) }.encode_to_vec().into()
    }

    /// `None` for a command of a later release.
    pub fn from_bytes(bytes: &[u8]) -> Result<Option<Self>, prost::DecodeError> {
        Ok(Envelope::decode(bytes)?.command)
    }
}

/// The entry's payload is a batch.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Append {
    #[prost(uint32, tag = "1")]
    pub records: u32,
    #[prost(uint32, tag = "2")]
    pub bytes: u32,
    #[prost(int64, tag = "3")]
    pub max_timestamp_ms: i64,
    /// When the cluster received it.
    #[prost(int64, tag = "4")]
    pub time_ms: i64,
    #[prost(bool, tag = "5")]
    pub uses_append_time: bool,
    #[prost(message, optional, tag = "6")]
    pub stamp: Option<Stamp>,
    /// These two are in the entry, so that replicas of different releases forget the same producers. Only level 1 has
    /// a use for the first.
    #[prost(uint32, tag = "7")]
    pub max_producers: u32,
    #[prost(uint32, tag = "8")]
    pub producer_lifetime_ms: u32,
    /// The version of the topic's shape by which the producer chose the partition.
    #[prost(uint64, optional, tag = "9")]
    pub routed_by: Option<u64>,
    /// The leader found the log closed or full, and left the batch out.
    #[prost(bool, tag = "10")]
    pub is_inquiry: bool,
    /// The log is at its reservation once this much has ever been stored in it.
    #[prost(uint64, optional, tag = "11")]
    pub full_at_total_bytes: Option<u64>,
    /// The version of the topic's data model that its values fit, or 0.
    #[prost(uint32, tag = "12")]
    pub model_version: u32,
    /// Present if a processor wrote it.
    #[prost(message, optional, tag = "13")]
    pub origin: Option<Origin>,
    /// The producer clock, which the leader puts in each idempotent batch's entry from level 2 on.
    #[prost(uint64, tag = "14")]
    pub producer_clock_ms: u64,
}

/// Moves the start of the partition up. The leader has looked up the last two fields in the index.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Trim {
    #[prost(uint64, tag = "1")]
    pub start: u64,
    /// No earlier entry holds a record from `start` on.
    #[prost(uint64, tag = "2")]
    pub first_entry: u64,
    /// The size of all the batches before that entry.
    #[prost(uint64, tag = "3")]
    pub trimmed_bytes: u64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct View {
    /// Its size takes no account of compaction, which each replica does in its own time.
    pub extent: Extent,
    /// The size of every batch that was ever stored.
    pub total_bytes: u64,
    /// When the last one was.
    pub stored_ms: i64,
    pub compaction: Order,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PartitionState {
    first_epoch: u32,
    start: Offset,
    end: Offset,
    first_entry: LogIndex,
    trimmed_bytes: u64,
    total_bytes: u64,
    /// These two never fall, whatever producers and clocks do, so that the index can be searched by them.
    peak_timestamp_ms: i64,
    stored_ms: i64,
    pub(super) producers: Producers,
    #[serde(default)]
    compaction: Order,
    #[serde(default)]
    latch: Latch,
    #[serde(default)]
    pub(super) model_spans: Spans,
    #[serde(default)]
    pub(super) flows: Flows,
    #[serde(default, skip_serializing_if = "is_first_level")]
    pub(super) level: FeatureLevel,
}

fn is_first_level(level: &FeatureLevel) -> bool {
    *level == FeatureLevel::V1
}

impl PartitionState {
    pub fn new(first_offset: Offset, first_epoch: u32) -> Self {
        Self { first_epoch, start: first_offset, end: first_offset, peak_timestamp_ms: i64::MIN, ..Self::default() }
    }

    pub fn knows_producer(&self, producer: i64) -> bool {
        self.producers.knows(producer)
    }

    pub fn is_closed(&self) -> bool {
        self.latch.closed
    }

    /// Returns the earlier copy if the batch is a retry, which a closed or full log recognizes too.
    fn check(&mut self, batch: &Append) -> Result<Option<Remembered>> {
        let earlier = batch.stamp.map_or(Ok(None), |stamp| self.producers.check(stamp, batch.records));
        let is_open = self.latch.admits(batch.routed_by);
        let is_full = batch.full_at_total_bytes.is_some_and(|limit| self.total_bytes >= limit);
        if matches!(earlier, Ok(Some(_))) || (is_open && !is_full && !batch.is_inquiry) {
            return earlier;
        }
        // After a reopening, a new producer's second batch must not be taken ahead of its first.
        if let Some(stamp) = batch.stamp.filter(|stamp| !self.producers.knows(stamp.producer)) {
            let expected =
                Remembered { sequence: stamp.sequence, records: 0, offset: self.end, time_ms: batch.time_ms };
            self.remember(stamp, expected, batch);
        }
        Err(if is_open && is_full { reservation::full() } else { closing::closed() })
    }

    fn remember(&mut self, stamp: Stamp, remembered: Remembered, batch: &Append) {
        let Append { max_producers, producer_lifetime_ms, producer_clock_ms, .. } = *batch;
        if self.level >= FeatureLevel::V2 {
            self.producers.remember(stamp, remembered, producer_clock_ms, producer_lifetime_ms);
        } else {
            self.producers.remember_at_level_1(stamp, remembered, max_producers as usize, producer_lifetime_ms);
        }
    }

    fn append(&mut self, batch: &Append, entry: Committed<'_>) -> Result<(Appended, Option<Row>)> {
        let start = self.start;
        let appended = |base_offset, time_ms| Appended {
            base_offset,
            start,
            append_time_ms: batch.uses_append_time.then_some(time_ms),
        };
        let Append { records, time_ms, .. } = *batch;
        let offset = self.end;
        if let Some(stamp) = batch.stamp {
            self.producers.hear(stamp.producer, batch.producer_clock_ms);
        }
        if let Some(first) = self.check(batch)? {
            return Ok((appended(first.offset, first.time_ms), None));
        }
        batch.origin.map_or(Ok(()), |origin| self.flows.admit(origin))?;
        if let Some(stamp) = batch.stamp {
            self.remember(stamp, Remembered { sequence: stamp.sequence, records, offset, time_ms }, batch);
        }
        self.model_spans.note(offset, batch.model_version);
        self.end = offset + u64::from(records);
        self.total_bytes += u64::from(batch.bytes);
        self.peak_timestamp_ms = self.peak_timestamp_ms.max(batch.max_timestamp_ms);
        self.stored_ms = self.stored_ms.max(time_ms);
        let row = IndexRow {
            entry: entry.index.0,
            offset: offset.0,
            records,
            bytes: batch.bytes,
            total_bytes: self.total_bytes,
            max_timestamp_ms: batch.max_timestamp_ms,
            peak_timestamp_ms: self.peak_timestamp_ms,
            stored_ms: self.stored_ms,
            leader_epoch: self.first_epoch + entry.term as u32,
            tombstones_since_ms: None,
        };
        Ok((appended(offset, time_ms), Some(row.to_row())))
    }

    fn trim(&mut self, trim: &Trim) {
        if Offset(trim.start) > self.start {
            self.start = Offset(trim.start);
            self.first_entry = self.first_entry.max(LogIndex(trim.first_entry));
            self.trimmed_bytes = self.trimmed_bytes.max(trim.trimmed_bytes);
        }
    }

    /// The outcome of a command that adds no records.
    fn standing(&self) -> Appended {
        Appended { base_offset: self.end, start: self.start, append_time_ms: None }
    }
}

impl StateMachine for PartitionState {
    const KIND: &'static str = "partition";
    type Outcome = Result<Appended>;
    type View = View;

    fn apply(&mut self, entry: Committed<'_>) -> Result<(Self::Outcome, Option<Row>), Undecodable> {
        Ok(match Command::from_bytes(entry.command)? {
            Some(Command::Append(batch)) => match self.append(&batch, entry) {
                Ok((appended, row)) => (Ok(appended), row),
                Err(refusal) => (Err(refusal), None),
            },
            Some(Command::Trim(trim)) => {
                self.trim(&trim);
                (Ok(self.standing()), None)
            }
            Some(Command::Compact(order)) => {
                self.compaction.merge_with(order);
                (Ok(self.standing()), None)
            }
            Some(Command::Latch(latch)) => {
                self.latch.move_to(latch);
                (Ok(self.standing()), None)
            }
            Some(Command::Flow(order)) => (self.flows.obey(codec::decode(&order)?).map(|()| self.standing()), None),
            None => return Err(Undecodable(format!("entry {} holds an unknown command", entry.index))),
        })
    }

    fn raise_level(&mut self, level: FeatureLevel) {
        self.level = level;
    }

    fn view(&self) -> View {
        let extent = Extent { start: self.start, end: self.end, size_bytes: self.total_bytes - self.trimmed_bytes };
        View { extent, total_bytes: self.total_bytes, stored_ms: self.stored_ms, compaction: self.compaction }
    }

    fn first_needed(&self) -> Option<LogIndex> {
        Some(self.first_entry)
    }

    fn next_row(&self) -> u64 {
        self.end.0
    }

    fn save(&self) -> Bytes {
        codec::encode(self)
    }

    fn load(saved: &[u8]) -> Result<Self, Undecodable> {
        codec::decode(saved)
    }
}
