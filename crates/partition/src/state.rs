//! A partition's state machine. It sees a summary of each batch, never the batch, and decides its offset.

use bytes::Bytes;
use flotilla_base::{Error, ErrorKind, FeatureLevel, LogIndex, Offset, Result, TransactionFault};
use flotilla_metadata::data_model::Spans;
use flotilla_replication::{
    Committed, StateMachine, Undecodable,
    codec::{self, Stored},
};
use flotilla_storage::Row;
use serde::{Deserialize, Serialize};

use crate::{
    Appended, Extent, Outcome, TransactionKey, WriteFence,
    checkpoints::Checkpoints,
    command::{Append, Command, Order, Trim},
    index::IndexRow,
    producers::{BatchMetadata, ProducerSequence, ProducerTable},
    transactions::Transactions,
    write_fence,
};

#[cfg(test)]
mod tests;
#[cfg(test)]
mod transaction_tests;

#[derive(Debug, Clone, Copy, Default)]
pub struct View {
    /// Its size takes no account of compaction, which each replica does in its own time.
    pub extent: Extent,
    /// The size of every batch that was ever stored.
    pub total_bytes: u64,
    /// When the last one was.
    pub stored_ms: i64,
    /// The latest such date that was disputed, or 0.
    pub disputed_ms: i64,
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
    #[serde(default, skip_serializing_if = "is_zero")]
    disputed_ms: i64,
    pub(crate) producers: ProducerTable,
    #[serde(default)]
    compaction: Order,
    #[serde(default, rename = "latch")]
    write_fence: WriteFence,
    #[serde(default)]
    pub(crate) model_spans: Spans,
    #[serde(default, rename = "flows")]
    pub(crate) checkpoints: Checkpoints,
    #[serde(default, skip_serializing_if = "is_first_level")]
    pub(crate) level: FeatureLevel,
    #[serde(default, skip_serializing_if = "Transactions::is_unused")]
    pub(crate) transactions: Transactions,
}

fn is_zero(time_ms: &i64) -> bool {
    *time_ms == 0
}

fn is_first_level(level: &FeatureLevel) -> bool {
    *level == FeatureLevel::V1
}

impl Stored for PartitionState {}

impl PartitionState {
    pub fn new(first_offset: Offset, first_epoch: u32) -> Self {
        Self { first_epoch, start: first_offset, end: first_offset, peak_timestamp_ms: i64::MIN, ..Self::default() }
    }

    pub fn knows_producer(&self, producer: i64) -> bool {
        self.producers.knows(producer)
    }

    pub fn is_closed(&self) -> bool {
        self.write_fence.closed
    }

    /// Returns the earlier copy if the batch is a retry, which a closed or full log recognizes too.
    fn check(&mut self, batch: &Append) -> Result<Option<BatchMetadata>> {
        let earlier = batch
            .producer_sequence
            .map_or(Ok(None), |it| self.producers.check(it, batch.records, batch.starts_at_zero));
        let is_open = self.write_fence.admits(batch.routed_by);
        let is_full = batch.full_at_total_bytes.is_some_and(|limit| self.total_bytes >= limit);
        if matches!(earlier, Ok(Some(_))) || (is_open && !is_full && !batch.is_inquiry) {
            return earlier;
        }
        // After a reopening, a new producer's second batch must not be taken ahead of its first.
        if let Some(producer_sequence) =
            batch.producer_sequence.filter(|it| earlier.is_ok() && !self.producers.knows(it.producer))
        {
            let expected = BatchMetadata {
                sequence: producer_sequence.sequence,
                records: 0,
                offset: self.end,
                time_ms: batch.time_ms,
            };
            self.remember(producer_sequence, expected, batch);
        }
        Err(if is_open && is_full { full() } else { write_fence::closed() })
    }

    fn remember(&mut self, producer_sequence: ProducerSequence, remembered: BatchMetadata, batch: &Append) {
        let Append { max_producers, producer_lifetime_ms, producer_clock_ms, .. } = *batch;
        if self.level >= FeatureLevel::V2 {
            let producer = producer_sequence.producer;
            self.producers.make_room_for(producer, producer_clock_ms, producer_lifetime_ms, &self.transactions);
            self.producers.remember(producer_sequence, remembered, producer_clock_ms);
        } else {
            self.producers.remember_at_level_1(
                producer_sequence,
                remembered,
                max_producers as usize,
                producer_lifetime_ms,
            );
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
        if let Some(producer_sequence) = batch.producer_sequence {
            self.producers.hear(producer_sequence.producer, batch.producer_clock_ms);
        }
        if let Some(first) = self.check(batch)? {
            tracing::trace!(offset = %first.offset, "recognized a retry");
            return Ok((appended(first.offset, first.time_ms), None));
        }
        self.check_transaction(batch)?;
        batch.origin.map_or(Ok(()), |origin| self.checkpoints.admit(origin))?;
        if let Some(producer_sequence) = batch.producer_sequence {
            self.remember(
                producer_sequence,
                BatchMetadata { sequence: producer_sequence.sequence, records, offset, time_ms },
                batch,
            );
        }
        self.model_spans.note(offset, batch.model_version);
        self.transactions.note_batch(batch.transaction, offset, offset + u64::from(records));
        Ok((appended(offset, time_ms), Some(self.store(batch, entry).to_row())))
    }

    /// A batch can be overtaken by its transaction's marker. Were it stored, it would open what nobody is going to end.
    fn check_transaction(&self, batch: &Append) -> Result<()> {
        match (batch.transaction, batch.producer()) {
            // When it comes again, its coordinator is asked afresh and gives the reason.
            (Some(key), _) if !self.admits(key) => {
                Err(TransactionFault::StillEnding.with("the batch's transaction has ended"))
            }
            (None, Some(producer)) => self.transactions.admit_plain(producer),
            _ => Ok(()),
        }
    }

    fn admits(&self, key: TransactionKey) -> bool {
        self.transactions.admits(key, self.producers.markers(key.producer).map(|it| it.serial()))
    }

    /// A marker takes no offset if it is a repeat, or if it would only move the end of a log that a shrink has closed.
    fn mark(&mut self, marker: &Append, key: TransactionKey, commits: bool, entry: Committed<'_>) -> Option<Row> {
        let (producer, outcome) = (key.producer, if commits { Outcome::Commit } else { Outcome::Abort });
        if !self.admits(key) {
            return None;
        }
        let Append { producer_clock_ms: clock_ms, producer_lifetime_ms: lifetime_ms, .. } = *marker;
        self.producers.make_room_for(producer, clock_ms, lifetime_ms, &self.transactions);
        self.producers.hear(producer, clock_ms);
        self.producers.remember_marker(producer, key.serial, outcome, clock_ms);
        if self.is_closed() && self.transactions.of(producer).is_none() {
            return None;
        }
        let previous_abort = self.transactions.last_abort.map(|offset| offset.0);
        let aborted_since = self.transactions.note_marker(producer, outcome, self.end).map(|offset| offset.0);
        Some(
            IndexRow { marker_of: Some(producer), aborted_since, previous_abort, ..self.store(marker, entry) }.to_row(),
        )
    }

    /// Gives a batch its offsets, and returns its row.
    fn store(&mut self, batch: &Append, entry: Committed<'_>) -> IndexRow {
        let offset = self.end;
        self.end = offset + u64::from(batch.records);
        self.total_bytes += u64::from(batch.bytes);
        self.peak_timestamp_ms = self.peak_timestamp_ms.max(batch.max_timestamp_ms);
        self.stored_ms = self.stored_ms.max(batch.stored_ms.unwrap_or(batch.time_ms));
        if batch.is_date_disputed {
            self.disputed_ms = self.stored_ms;
        }
        IndexRow {
            entry: entry.index.0,
            offset: offset.0,
            records: batch.records,
            bytes: batch.bytes,
            total_bytes: self.total_bytes,
            max_timestamp_ms: batch.max_timestamp_ms,
            peak_timestamp_ms: self.peak_timestamp_ms,
            stored_ms: self.stored_ms,
            leader_epoch: self.first_epoch + entry.term as u32,
            unstable_since: self.transactions.unstable_since().map(|offset| offset.0),
            ..IndexRow::default()
        }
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
            Some(Command::Append(marker @ Append { transaction: Some(key), commits: Some(commits), .. })) => {
                let row = self.mark(&marker, key, commits, entry);
                (Ok(self.standing()), row)
            }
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
            Some(Command::Date(time_ms)) => {
                self.stored_ms = self.stored_ms.max(time_ms);
                (Ok(self.standing()), None)
            }
            Some(Command::Fence(fence)) => {
                self.write_fence.move_to(fence);
                (Ok(self.standing()), None)
            }
            Some(Command::Checkpoint(order)) => {
                (self.checkpoints.obey(codec::decode(&order)?).map(|()| self.standing()), None)
            }
            None => return Err(Undecodable(format!("entry {} holds an unknown command", entry.index))),
        })
    }

    fn raise_level(&mut self, level: FeatureLevel) {
        self.level = level;
    }

    fn view(&self) -> View {
        let extent = Extent {
            log_start_offset: self.start,
            high_watermark: self.end,
            size_bytes: self.total_bytes - self.trimmed_bytes,
            unstable_since: self.transactions.unstable_since(),
            trailing_since: self.transactions.trailing_since(),
        };
        let Self { total_bytes, stored_ms, disputed_ms, compaction, .. } = *self;
        View { extent, total_bytes, stored_ms, disputed_ms, compaction }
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

/// For a batch that a partition at its reservation refuses.
pub(crate) fn full() -> Error {
    ErrorKind::OverQuota.with(
        "it has reached its reservation, and its records are not deleted to make room: \
         raise retention.bytes, or free space by retention, a trim or compaction. If its cleanup.policy has delete, \
         a retention.bytes that you set deletes the oldest records when it is reached",
    )
}
