//! What a partition's log entries say. The fields' tags are part of the stored format.

use bytes::Bytes;
use prost::Message;

use crate::{TransactionKey, WriteFence, checkpoints::Origin, producers::ProducerSequence};

/// There is one for each batch, so these are protobuf, which is compact.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Envelope {
    #[prost(oneof = "Command", tags = "1, 2, 3, 4, 8, 9")]
    pub command: Option<Command>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
#[expect(
    clippy::large_enum_variant,
    reason = "nearly every command is the large one, and a box would cost an allocation"
)]
pub enum Command {
    #[prost(message, tag = "1")]
    Append(Append),
    #[prost(message, tag = "2")]
    Trim(Trim),
    #[prost(message, tag = "3")]
    Compact(Order),
    #[prost(message, tag = "4")]
    Fence(WriteFence),
    /// An order for the processors' checkpoints, in MessagePack.
    #[prost(bytes, tag = "8")]
    Checkpoint(Bytes),
    /// From level 2 on: the date that a batch would get now. See `replica/dating.rs`.
    #[prost(int64, tag = "9")]
    Date(i64),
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
    pub producer_sequence: Option<ProducerSequence>,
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
    /// From level 2 on, the leader dates the batch itself if `time_ms` will not do. See `replica/dating.rs`.
    #[prost(int64, optional, tag = "15")]
    pub stored_ms: Option<i64>,
    /// No majority of the nodes agreed with that date.
    #[prost(bool, tag = "16")]
    pub is_date_disputed: bool,
    /// From level 2 on: the transaction that the batch belongs to, or that it ends.
    #[prost(message, optional, tag = "17")]
    pub transaction: Option<TransactionKey>,
    /// Present if the batch is a marker.
    #[prost(bool, optional, tag = "18")]
    pub commits: Option<bool>,
    /// Its producer starts each epoch at sequence 0, so it must do so even where it is not known.
    #[prost(bool, tag = "19")]
    pub starts_at_zero: bool,
}

impl Append {
    pub fn producer(&self) -> Option<i64> {
        self.producer_sequence.map(|it| it.producer).or(self.transaction.map(|it| it.producer))
    }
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

/// How far every replica is to compact. Both offsets lie between batches, and neither ever falls.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize, prost::Message)]
pub struct Order {
    /// The records before this offset are to be compacted. All of them are acknowledged.
    #[prost(uint64, tag = "1")]
    pub horizon: u64,
    /// The tombstones before this offset have been kept for long enough. It is not above the horizon.
    #[prost(uint64, tag = "2")]
    pub expired: u64,
}

impl Order {
    pub fn merge_with(&mut self, later: Self) {
        *self = Self { horizon: self.horizon.max(later.horizon), expired: self.expired.max(later.expired) };
    }
}
