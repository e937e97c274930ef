//! Idempotence: what a partition remembers of each producer, so that a retry is stored once.
//!
//! From level 2 on, a producer is forgotten only when it has been silent for long, by the partition's **producer clock**.
//! The leader advances that clock and keeps the table within its bound: see `replica/admission.rs`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use flotilla_base::{ErrorKind, Offset, Result, limits::REMEMBERED_BATCHES};
use serde::{Deserialize, Serialize, Serializer};

use crate::{History, Outcome, transactions::Transactions};

/// A batch's place in its producer's sequence.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct ProducerSequence {
    #[prost(sfixed64, tag = "1")]
    pub producer: i64,
    #[prost(int32, tag = "2")]
    pub epoch: i32,
    #[prost(int32, tag = "3")]
    pub sequence: i32,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct BatchMetadata {
    pub sequence: i32,
    pub records: u32,
    pub offset: Offset,
    pub time_ms: i64,
}

#[derive(Debug, Serialize, Deserialize)]
struct ProducerState {
    epoch: i32,
    /// Oldest first. There are none if only a marker has come.
    batches: VecDeque<BatchMetadata>,
    /// The producer clock at its latest batch or retry. At level 1 that clock stays at 0.
    #[serde(default, skip_serializing_if = "is_zero")]
    heard_ms: u64,
    /// Of the transactions that it has ended here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    markers: Option<History>,
}

/// A producer, as an operator is shown it.
#[derive(Debug, Clone, Copy)]
pub struct ProducerSummary {
    pub id: i64,
    pub epoch: i32,
    /// Of its last record.
    pub sequence: i32,
    pub time_ms: i64,
    /// The first offset of its open transaction.
    pub open_since: Option<Offset>,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

#[derive(Debug, Default, Deserialize)]
#[serde(from = "BTreeMap<i64, ProducerState>")]
pub struct ProducerTable {
    by_id: BTreeMap<i64, ProducerState>,
    /// The `heard_ms` and id of every producer, so that the one that has been silent longest is first.
    by_silence: BTreeSet<(u64, i64)>,
}

impl From<BTreeMap<i64, ProducerState>> for ProducerTable {
    fn from(by_id: BTreeMap<i64, ProducerState>) -> Self {
        Self { by_silence: by_id.iter().map(|(id, producer)| (producer.heard_ms, *id)).collect(), by_id }
    }
}

impl Serialize for ProducerTable {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.by_id.serialize(serializer)
    }
}

impl ProducerTable {
    /// Returns the earlier copy if the batch is a retry, and `None` if it is the next one.
    pub fn check(
        &self,
        ProducerSequence { producer, epoch, sequence }: ProducerSequence,
        records: u32,
        starts_at_zero: bool,
    ) -> Result<Option<BatchMetadata>> {
        let out_of_sequence = |expected: i32| {
            let message = format!("producer {producer} sent sequence {sequence}, where {expected} was expected");
            Err(ErrorKind::OutOfSequence.with(message))
        };
        // The partition may have forgotten the producer, so one that it does not know may start anywhere.
        let Some(known) = self.known(producer) else {
            return if starts_at_zero && sequence != 0 { out_of_sequence(0) } else { Ok(None) };
        };
        if epoch < known.epoch {
            let message = format!("producer {producer} sent epoch {epoch}, and has already used {}", known.epoch);
            return Err(ErrorKind::StaleProducer.with(message));
        }
        let mut same_epoch = known.batches.iter().filter(|_| epoch == known.epoch);
        if let Some(first) = same_epoch.clone().find(|batch| (batch.sequence, batch.records) == (sequence, records)) {
            return Ok(Some(*first));
        }
        // Sequences wrap from `i32::MAX` to 0.
        match same_epoch.next_back().map_or(0, |last| last.sequence.wrapping_add_unsigned(last.records) & i32::MAX) {
            expected if expected == sequence => Ok(None),
            expected => out_of_sequence(expected),
        }
    }

    pub fn knows(&self, producer: i64) -> bool {
        self.known(producer).is_some()
    }

    fn known(&self, producer: i64) -> Option<&ProducerState> {
        self.by_id.get(&producer).filter(|known| !known.batches.is_empty())
    }

    pub fn markers(&self, producer: i64) -> Option<History> {
        self.by_id.get(&producer)?.markers
    }

    pub fn summarize(&self, transactions: &Transactions) -> Vec<ProducerSummary> {
        let mut summaries = BTreeMap::new();
        for (&id, producer) in &self.by_id {
            let Some(last) = producer.batches.back() else { continue };
            let sequence = last.sequence.wrapping_add_unsigned(last.records).wrapping_sub(1) & i32::MAX;
            let (epoch, time_ms) = (producer.epoch, last.time_ms);
            summaries.insert(id, ProducerSummary { id, epoch, sequence, time_ms, open_since: None });
        }
        for open in transactions.open() {
            let (id, epoch) = (open.key.producer, open.key.epoch);
            let unnumbered = ProducerSummary { id, epoch, sequence: -1, time_ms: -1, open_since: None };
            let summary = summaries.entry(id).or_insert(unnumbered);
            (summary.epoch, summary.open_since) = (epoch, Some(open.first_offset));
        }
        summaries.into_values().collect()
    }

    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    /// The producer clock as of the latest batch.
    pub fn clock_ms(&self) -> u64 {
        self.by_silence.last().map_or(0, |(heard_ms, _)| *heard_ms)
    }

    /// Whether some producer has been silent for longer than this, at the time `clock_ms`.
    pub fn has_silent(&self, silence_ms: u32, clock_ms: u64) -> bool {
        self.by_silence.first().is_some_and(|(heard_ms, _)| clock_ms.saturating_sub(*heard_ms) > silence_ms.into())
    }

    /// Notes that a producer is still there, whatever becomes of its batch. One that is not known stays so.
    pub fn hear(&mut self, id: i64, clock_ms: u64) {
        if let Some(producer) = self.by_id.get_mut(&id).filter(|producer| producer.heard_ms < clock_ms) {
            self.by_silence.remove(&(std::mem::replace(&mut producer.heard_ms, clock_ms), id));
            self.by_silence.insert((clock_ms, id));
        }
    }

    /// A new producer first makes the table forget those that have been silent for longer than `lifetime_ms`, unless they
    /// have a transaction open.
    pub fn make_room_for(&mut self, producer: i64, clock_ms: u64, lifetime_ms: u32, transactions: &Transactions) {
        while !self.by_id.contains_key(&producer)
            && self.has_silent(lifetime_ms, clock_ms)
            && let Some(&(_, id)) = self.by_silence.first()
        {
            if transactions.of(id).is_some() {
                self.hear(id, clock_ms);
            } else {
                self.by_silence.pop_first();
                self.by_id.remove(&id);
            }
        }
    }

    pub fn remember_marker(&mut self, producer: i64, serial: u64, outcome: Outcome, clock_ms: u64) {
        self.entry(producer, clock_ms).markers.get_or_insert_default().note(serial, outcome);
    }

    /// Level 1 goes by the times at which nodes received the batches, and keeps at most `limit` producers, by forgetting
    /// those that have been silent longest.
    pub fn remember_at_level_1(
        &mut self,
        producer_sequence: ProducerSequence,
        batch: BatchMetadata,
        limit: usize,
        lifetime_ms: u32,
    ) {
        if !self.knows(producer_sequence.producer) {
            let oldest_ms = batch.time_ms.saturating_sub(lifetime_ms.into());
            self.by_id.retain(|id, producer| {
                let is_kept = producer.batches.back().is_some_and(|last| last.time_ms >= oldest_ms);
                if !is_kept {
                    self.by_silence.remove(&(producer.heard_ms, *id));
                }
                is_kept
            });
        }
        self.remember(producer_sequence, batch, 0);
        while self.by_id.len() > limit {
            let idlest = self.by_id.iter().min_by_key(|(_, producer)| producer.batches.back().map(|last| last.offset));
            let Some((&id, &ProducerState { heard_ms, .. })) = idlest else { break };
            self.by_id.remove(&id);
            self.by_silence.remove(&(heard_ms, id));
        }
    }

    fn entry(&mut self, producer: i64, clock_ms: u64) -> &mut ProducerState {
        self.by_id.entry(producer).or_insert_with(|| {
            self.by_silence.insert((clock_ms, producer));
            // Where producers are many, most write one batch.
            ProducerState { epoch: 0, batches: VecDeque::with_capacity(1), heard_ms: clock_ms, markers: None }
        })
    }

    pub fn remember(&mut self, producer_sequence: ProducerSequence, batch: BatchMetadata, clock_ms: u64) {
        let producer = self.entry(producer_sequence.producer, clock_ms);
        if std::mem::replace(&mut producer.epoch, producer_sequence.epoch) != producer_sequence.epoch {
            producer.batches.clear();
        }
        if producer.batches.len() == REMEMBERED_BATCHES {
            producer.batches.pop_front();
        }
        producer.batches.push_back(batch);
    }
}
