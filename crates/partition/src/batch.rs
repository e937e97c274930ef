//! The checks that a batch passes on its way in.

use std::ops::RangeInclusive;

use bytes::Bytes;
use flotilla_base::{
    Error, ErrorKind, Result, Settings,
    limits::{FRAMING_ALLOWANCE_BYTES, MAX_DECOMPRESSED_BYTES, PRODUCER_LIFETIME_MS, TOMBSTONE_SHARE},
    settings::majority,
};
use flotilla_metadata::Topic;
use flotilla_record::{Batch, BatchBuilder, Fault, MAX_HEADERS, Record, Summary};
use serde::{Deserialize, Serialize};

use crate::{
    Enlistment, Partition, Sequences,
    checkpoints::Origin,
    command::{Append, Command},
    producers::ProducerSequence,
};

/// Release 0.1.0 searches its whole table for each new producer, so a larger one would stall its replicas.
const MAX_PRODUCERS_AT_LEVEL_1: u32 = 10_000;

/// A valid batch, ready to be proposed by whichever node leads its partition.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Prepared {
    pub command: Bytes,
    pub payload: Bytes,
    pub min_in_sync: usize,
    /// A partition of this size refuses the batch.
    pub full_at_bytes: Option<u64>,
}

impl Prepared {
    /// The checks that need only the batch's header.
    pub fn parse(bytes: Bytes, topic: &Topic, enlistment: Option<Enlistment>) -> Result<Batch> {
        let batch = Batch::parse(bytes).map_err(malformed)?;
        let allowance = if batch.record_count() == 1 { FRAMING_ALLOWANCE_BYTES } else { 0 };
        if batch.size() > topic.settings.max_message_bytes() + allowance {
            return Err(too_large(batch.size(), topic));
        }
        check_producer(&batch, enlistment)?;
        Ok(batch)
    }

    /// Checks every record, which expands a compressed batch.
    pub fn validate(
        batch: Batch,
        topic: &Topic,
        routed_by: Option<u64>,
        enlistment: Option<Enlistment>,
        now_ms: i64,
    ) -> Result<Self> {
        let summary = batch.validate(MAX_DECOMPRESSED_BYTES).map_err(malformed)?;
        if batch.size().min(summary.content_bytes) > topic.settings.max_message_bytes() {
            return Err(too_large(summary.content_bytes, topic));
        }
        if !summary.all_keyed && topic.settings.is_compacted() {
            return Err(keyless(topic));
        }
        let batch = with_true_time(batch, &summary, topic, now_ms)?;
        let model_version = topic.models.current_number();
        let transaction = enlistment.map(|it| it.transaction);
        let starts_at_zero = enlistment.is_some_and(|it| it.sequences == Sequences::FromZero);
        let rest = Append { routed_by, model_version, transaction, starts_at_zero, ..Append::default() };
        Ok(Self::of(batch, topic, now_ms, rest))
    }

    /// A processor's batch, whose records have passed the rules and the model that its plan names.
    pub fn output(batch: Batch, topic: &Topic, origin: Origin, model_version: u32, now_ms: i64) -> Self {
        let batch = if topic.settings.uses_append_time() { batch.with_append_time(now_ms) } else { batch };
        Self::of(batch, topic, now_ms, Append { origin: Some(origin), model_version, ..Append::default() })
    }

    /// `rest` has what cannot be read off the batch.
    fn of(batch: Batch, topic: &Topic, now_ms: i64, rest: Append) -> Self {
        let producer_sequence = batch.producer().filter(|it| it.base_sequence >= 0).map(|it| ProducerSequence {
            producer: it.id,
            epoch: it.epoch.into(),
            sequence: it.base_sequence,
        });
        let append = Append {
            records: batch.record_count(),
            bytes: batch.size() as u32,
            max_timestamp_ms: batch.max_timestamp_ms(),
            time_ms: now_ms,
            uses_append_time: batch.uses_append_time(),
            producer_sequence,
            max_producers: MAX_PRODUCERS_AT_LEVEL_1,
            producer_lifetime_ms: PRODUCER_LIFETIME_MS,
            ..rest
        };
        // Raft sees to the default, a majority. It counts the voters that there are, which are fewer after a recovery.
        let min_in_sync = topic.settings.stated_min_in_sync().unwrap_or(0);
        let full_at_bytes = full_at_bytes(&batch, &topic.settings);
        let command = Command::Append(append).into_bytes();
        Self { command, payload: batch.into_bytes(), min_in_sync, full_at_bytes }
    }

    /// While a log awaits a majority, a write needs one, whatever `min.insync.replicas` says.
    pub(crate) fn held_to_majority(self, partition: &Partition) -> Self {
        let needed = if partition.log().awaits_majority { majority(partition.topic().replication_factor) } else { 0 };
        Self { min_in_sync: self.min_in_sync.max(needed), ..self }
    }

    /// Only asks whether the batch is stored already, so that retries to a closed log do not fill the disk.
    pub(crate) fn into_inquiry(self) -> Self {
        match Command::from_bytes(&self.command) {
            Ok(Some(Command::Append(append))) => {
                let command = Command::Append(Append { is_inquiry: true, ..append }).into_bytes();
                Self { command, payload: Bytes::new(), ..self }
            }
            _ => self,
        }
    }
}

/// What a topic asks of each record. A front end that builds batches checks records first, so that it can refuse a
/// request before any part of it is stored.
pub struct RecordRules<'a> {
    topic: &'a Topic,
    max_bytes: usize,
    needs_key: bool,
    timestamps: RangeInclusive<i64>,
}

impl<'a> RecordRules<'a> {
    pub fn of(topic: &'a Topic, now_ms: i64) -> Self {
        let settings = &topic.settings;
        let timestamps =
            if settings.uses_append_time() { i64::MIN..=i64::MAX } else { settings.accepted_timestamps(now_ms) };
        Self { topic, max_bytes: settings.max_message_bytes(), needs_key: settings.is_compacted(), timestamps }
    }

    pub fn check(&self, record: &Record) -> Result<()> {
        if record.headers.len() > MAX_HEADERS {
            return Err(ErrorKind::InvalidRecord.with(format!("a record may have at most {MAX_HEADERS} headers")));
        }
        if self.needs_key && record.key.is_none() {
            return Err(keyless(self.topic));
        }
        let framed_bytes = BatchBuilder::size_of_one(record);
        match record.content_bytes().max(framed_bytes.saturating_sub(FRAMING_ALLOWANCE_BYTES)) {
            bytes if bytes > self.max_bytes => Err(too_large(bytes, self.topic)),
            _ => self.check_timestamp(record.timestamp_ms),
        }
    }

    fn check_timestamp(&self, timestamp_ms: i64) -> Result<()> {
        const NO_TIMESTAMP: i64 = -1;
        if timestamp_ms == NO_TIMESTAMP || self.timestamps.contains(&timestamp_ms) {
            return Ok(());
        }
        Err(ErrorKind::InvalidTimestamp.with(format!(
            "the timestamp {timestamp_ms} is outside {:?}, which is what message.timestamp.before.max.ms and \
             message.timestamp.after.max.ms of topic {} allow",
            self.timestamps, self.topic.name
        )))
    }
}

fn check_producer(batch: &Batch, enlistment: Option<Enlistment>) -> Result<()> {
    let is_numbered = enlistment.is_none_or(|it| it.sequences != Sequences::Unnumbered);
    let writer = batch.producer().filter(|_| batch.is_transactional()).map(|it| (it.id, i32::from(it.epoch)));
    let fault = match enlistment.map(|it| it.transaction) {
        _ if batch.is_control() => "only a transaction's coordinator may write a control batch",
        None if batch.is_transactional() => "a transactional batch needs a transactional id with its request",
        Some(key) if writer != Some((key.producer, key.epoch)) => {
            "each batch of a transaction must be marked as transactional, and have its producer's id and epoch"
        }
        _ if batch.producer().is_some_and(|it| it.epoch < 0 || (is_numbered && it.base_sequence < 0)) => {
            "a batch with a producer id needs an epoch and a sequence"
        }
        _ => return Ok(()),
    };
    Err(ErrorKind::InvalidRecord.with(fault))
}

/// Searches by time go by the header, so it must agree with the records.
fn with_true_time(batch: Batch, summary: &Summary, topic: &Topic, now_ms: i64) -> Result<Batch> {
    if topic.settings.uses_append_time() {
        return Ok(batch.with_append_time(now_ms));
    }
    if batch.uses_append_time() {
        return Err(ErrorKind::InvalidTimestamp.with("only the broker may mark a batch with log-append time"));
    }
    let rules = RecordRules::of(topic, now_ms);
    rules.check_timestamp(summary.min_timestamp_ms)?;
    rules.check_timestamp(summary.max_timestamp_ms)?;
    let is_true = batch.max_timestamp_ms() == summary.max_timestamp_ms;
    Ok(if is_true { batch } else { batch.with_create_time(summary.max_timestamp_ms) })
}

fn too_large(bytes: usize, topic: &Topic) -> Error {
    ErrorKind::TooLarge.with(format!(
        "a record or batch of {bytes} bytes is too large: max.message.bytes of topic {} is {}",
        topic.name,
        topic.settings.max_message_bytes()
    ))
}

fn keyless(topic: &Topic) -> Error {
    let message = format!("a record has no key, and topic {} needs one: its cleanup.policy has compact", topic.name);
    ErrorKind::InvalidRecord.with(message)
}

fn malformed(error: flotilla_record::Error) -> Error {
    let kind = match error.kind() {
        Fault::Corrupt => ErrorKind::CorruptBatch,
        Fault::Invalid => ErrorKind::InvalidRecord,
        Fault::TooLarge => ErrorKind::TooLarge,
    };
    kind.with(error.to_string())
}

/// The size at which a partition refuses this batch, which is valid.
fn full_at_bytes(batch: &Batch, settings: &Settings) -> Option<u64> {
    let reserved = settings.full_at_bytes()?;
    let only_deletes = settings.is_compacted()
        && (batch.records(MAX_DECOMPRESSED_BYTES))
            .is_ok_and(|mut records| records.all(|record| record.is_ok_and(|(_, record)| record.value.is_none())));
    // The batch that filled the partition may have taken it past its size. Tombstones must fit whole in what is left.
    let allowance = reserved / TOMBSTONE_SHARE + settings.largest_batch_bytes().saturating_sub(batch.size() as u64);
    Some(if only_deletes { reserved + allowance } else { reserved })
}
