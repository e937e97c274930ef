//! One partition's batches, from the first record to the answer.
//!
//! - Only the oldest [`REMEMBERED_BATCHES`] are ever sent, so the partition recognizes any retry.
//! - A partition takes any sequence from a producer that it does not know, so until one batch is stored, one is sent.
//!   The same holds after a silence in which the partition may have forgotten the producer.
//! - After a failed attempt nothing is sent until all the answers are in, and then sending restarts from the oldest.
//! - When a batch is given up, so are those behind it. A new epoch then closes the gap in the sequence, and makes the
//!   partition refuse any of them that is still on its way.
//! - A transaction has one epoch, and starts at sequence 0. The partition insists on that, so batches overlap from the first.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use flotilla_base::limits::{PRODUCER_RETRY_WINDOW_MS, REMEMBERED_BATCHES};
use flotilla_host::Instant;
use flotilla_proto::v1::{Location, Reason, TransactionalProducer};
use flotilla_record::{Producer, Record};

use super::{
    ProducerOptions,
    batch::{Open, Payload, Sealed, State},
    delivery::{Delivery, Outcome, Seen},
};
use crate::{Error, Result, backoff::Backoff, client::after};

/// Well within the silence that every partition allows, since the answer and the next batches take time too.
const KNOWN_FOR: Duration = Duration::from_millis(PRODUCER_RETRY_WINDOW_MS as u64 / 3);

/// One attempt at storing a batch.
pub struct Attempt {
    pub partition: u32,
    /// Unique within the partition.
    pub id: u64,
    pub shape_version: u64,
    pub payload: Payload,
    pub transaction: Option<Arc<TransactionalProducer>>,
}

pub struct Queue {
    partition: u32,
    options: ProducerOptions,
    /// The version of the topic's shape in which the partition is meant.
    pub shape_version: u64,
    /// The partition is closed to the oldest batch, and so to them all.
    is_stranded: bool,
    /// Oldest first.
    sealed: VecDeque<Sealed>,
    open: Option<Open>,
    sealed_bytes: usize,
    /// The numbers for the next batch to be sealed.
    producer: Producer,
    transaction: Option<Arc<TransactionalProducer>>,
    /// When a batch of this epoch was last stored.
    last_stored: Option<Instant>,
    attempts: u64,
    trouble: Option<Trouble>,
    /// Set from a failed attempt until sending restarts.
    resume_at: Option<Instant>,
    given_up: Option<(Error, Seen)>,
}

/// Failed attempts with no success since.
struct Trouble {
    last: Error,
    backoff: Backoff,
}

impl Queue {
    pub fn new(partition: u32, options: ProducerOptions, producer_id: i64) -> Self {
        Self {
            partition,
            options,
            shape_version: 0,
            is_stranded: false,
            sealed: VecDeque::new(),
            open: None,
            sealed_bytes: 0,
            producer: Producer { id: producer_id, epoch: 0, base_sequence: 0 },
            transaction: None,
            last_stored: None,
            attempts: 0,
            trouble: None,
            resume_at: None,
            given_up: None,
        }
    }

    /// Starts afresh in a transaction. It must be empty.
    pub fn begin(&mut self, transaction: &Arc<TransactionalProducer>) {
        debug_assert_eq!(self.buffered_bytes(), 0, "a transaction's records must not pass into the next");
        self.producer = Producer { id: transaction.producer_id, epoch: transaction.epoch as i16, base_sequence: 0 };
        (self.transaction, self.given_up) = (Some(Arc::clone(transaction)), None);
    }

    pub fn buffered_bytes(&self) -> usize {
        self.sealed_bytes + self.open.as_ref().map_or(0, Open::charge)
    }

    pub fn is_stranded(&self) -> bool {
        self.is_stranded
    }

    /// Goes over to another version of the shape, unless there are batches, whose retries must keep theirs.
    pub fn adopt(&mut self, shape_version: u64) {
        if shape_version != self.shape_version && self.buffered_bytes() == 0 {
            // The partition may be a new one with the same number.
            (self.shape_version, self.last_stored) = (shape_version, None);
        }
    }

    pub fn is_troubled(&self) -> bool {
        self.trouble.is_some()
    }

    pub fn in_flight(&self) -> usize {
        self.sealed
            .iter()
            .take(REMEMBERED_BATCHES)
            .filter(|batch| matches!(batch.state, State::InFlight { .. }))
            .count()
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// A new batch has room for any one record.
    pub fn has_room_for(&self, record: &Record, batch_bytes: usize) -> bool {
        self.open.as_ref().is_none_or(|open| open.builder.size_with(record) <= batch_bytes)
    }

    /// Adds to the open batch, whatever its size. A new one starts with room for `capacity` bytes.
    pub fn push(&mut self, record: &Record, is_named: bool, capacity: usize, now: Instant) -> Delivery {
        self.open.get_or_insert_with(|| Open::new(capacity, now)).push(record, is_named)
    }

    pub fn seal(&mut self) {
        let Some(open) = self.open.take() else { return };
        let producer = self.options.idempotent.then_some(self.producer);
        let batch = open.seal(self.options.compression, producer, self.transaction.is_some());
        self.producer = self.producer.advanced(batch.records);
        self.sealed_bytes += batch.charge;
        self.sealed.push_back(batch);
    }

    pub fn last_sealed(&self) -> Option<Delivery> {
        self.sealed.back().map(Sealed::last_delivery)
    }

    /// When [`Self::step`] next has something to do, unless an answer comes first.
    pub fn due(&self, now: Instant) -> Option<Instant> {
        let Some(oldest) = self.sealed.front() else {
            return self.open.as_ref().map(|open| after(open.opened, self.options.linger));
        };
        let sendable = match self.resume_at {
            _ if matches!(oldest.state, State::Refused(_)) => Some(now),
            Some(resume_at) => (self.in_flight() == 0).then_some(resume_at),
            None => self.sealed.iter().take(self.window(now)).any(|batch| batch.state == State::Waiting).then_some(now),
        };
        let deadline = self.deadline(oldest);
        Some(sendable.map_or(deadline, |sendable| sendable.min(deadline)))
    }

    /// Lingering is the application's choice, so it does not count against the timeout.
    fn deadline(&self, batch: &Sealed) -> Instant {
        after(after(batch.opened, self.options.linger), self.options.delivery_timeout)
    }

    fn window(&self, now: Instant) -> usize {
        let is_known = self.last_stored.is_some_and(|stored| now < stored + KNOWN_FOR);
        if self.transaction.is_some() || (self.options.idempotent && is_known) { REMEMBERED_BATCHES } else { 1 }
    }

    /// Adds the attempts that are due to `out`. Returns the cause if it gave batches up instead.
    pub fn step(&mut self, now: Instant, out: &mut Vec<Attempt>) -> Option<Error> {
        if let Some(cause) = self.reason_to_give_up(now) {
            self.give_up(&cause);
            return Some(cause);
        }
        // A batch that is not full goes only when the partition is idle, so batches grow with the load.
        if self.sealed.is_empty() && self.due(now).is_some_and(|lingered| lingered <= now) {
            self.seal();
        }
        if self.resume_at.is_none_or(|resume_at| resume_at <= now && self.in_flight() == 0) {
            self.resume_at = None;
            self.split_oversized();
            self.send_waiting(now, out);
        }
        None
    }

    fn send_waiting(&mut self, now: Instant, out: &mut Vec<Attempt>) {
        let window = self.window(now);
        for (position, batch) in self.sealed.iter_mut().take(window).enumerate() {
            if batch.state == State::Waiting {
                self.attempts += 1;
                batch.state = State::InFlight { id: self.attempts, leads: position == 0 };
                let Self { partition, attempts: id, shape_version, .. } = *self;
                let (payload, transaction) = (batch.payload.clone(), self.transaction.clone());
                out.push(Attempt { partition, id, shape_version, payload, transaction });
            }
        }
    }

    /// Takes the answer to an attempt, which is the batch's offset. Returns how many records that stored.
    pub fn answer(&mut self, attempt: u64, answer: Result<u64>, now: Instant) -> Option<u32> {
        // An attempt that is not found was given up.
        let (position, leads) = self.sealed.iter().enumerate().find_map(|(position, batch)| match batch.state {
            State::InFlight { id, leads } if id == attempt => Some((position, leads)),
            _ => None,
        })?;
        match answer {
            Ok(offset) => Some(self.stored(position, offset, now)),
            Err(error) => {
                self.failed(position, leads, error, now);
                None
            }
        }
    }

    fn stored(&mut self, position: usize, offset: u64, now: Instant) -> u32 {
        let records = self.sealed[position].records;
        self.sealed[position].state = State::Stored { offset };
        self.last_stored = Some(now);
        while let Some(&Sealed { state: State::Stored { offset }, charge, ref completion, .. }) = self.sealed.front() {
            completion.resolve(Outcome::Stored(Location { partition: self.partition, offset }));
            self.sealed_bytes -= charge;
            self.sealed.pop_front();
            self.trouble = None;
        }
        records
    }

    fn failed(&mut self, position: usize, leads: bool, error: Error, now: Instant) {
        let batch = &mut self.sealed[position];
        batch.state = State::Waiting;
        self.is_stranded |= position == 0 && error.reason() == Some(Reason::PartitionClosed);
        let mut resume_at = now;
        match error.reason() {
            // The fault lay with an earlier batch.
            Some(Reason::OutOfSequence) if !leads => {}
            // The topic's limit was lowered.
            Some(Reason::TooLarge) if batch.records > 1 => batch.state = State::Oversized,
            // The producer only sends to partitions that exist, so this node has yet to hear of the partition.
            reason if error.is_retriable() || reason == Some(Reason::UnknownPartition) => {
                let mut backoff = self.trouble.take().map(|trouble| trouble.backoff).unwrap_or_default();
                if position == 0 {
                    resume_at += backoff.pause();
                }
                self.trouble = Some(Trouble { last: error, backoff });
            }
            _ => batch.state = State::Refused(error),
        }
        self.resume_at = self.resume_at.max(Some(resume_at));
    }

    /// This moves batches along, so it must wait until none is in flight.
    fn split_oversized(&mut self) {
        for position in (0..self.sealed.len().min(REMEMBERED_BATCHES)).rev() {
            if self.sealed[position].state == State::Oversized
                && let Some(whole) = self.sealed.remove(position)
            {
                self.sealed_bytes -= whole.charge;
                for part in whole.split(self.options.compression).into_iter().rev() {
                    self.sealed_bytes += part.charge;
                    self.sealed.insert(position, part);
                }
            }
        }
    }

    fn reason_to_give_up(&self, now: Instant) -> Option<Error> {
        let oldest = self.sealed.front()?;
        if let State::Refused(error) = &oldest.state {
            return Some(error.clone());
        }
        (self.deadline(oldest) <= now).then(|| {
            let silence =
                || Error::refused(Reason::OutcomeUnknown, format!("partition {} did not answer", self.partition));
            let last = self.trouble.as_ref().map_or_else(silence, |trouble| trouble.last.clone());
            Error::timed_out(self.options.delivery_timeout, last)
        })
    }

    /// Fails everything that is queued.
    pub fn give_up(&mut self, cause: &Error) {
        let (partition, seen) = (self.partition, Seen::default());
        let abandoned = Error::Abandoned { partition, cause: Box::new(cause.clone()) };
        for (position, batch) in self.restart().into_iter().enumerate() {
            batch.completion.resolve(match batch.state {
                State::Stored { offset } => Outcome::Stored(Location { partition, offset }),
                _ => Outcome::Failed(if position == 0 { cause } else { &abandoned }.clone(), seen.clone()),
            });
        }
        self.given_up = Some((abandoned, seen));
    }

    /// Takes out everything that is queued, and starts a new epoch.
    ///
    /// A transaction cannot have a new one, so it takes the sequence numbers back. It goes on only if the partition was closed
    /// to these batches, and then none of them will ever be stored.
    pub fn restart(&mut self) -> VecDeque<Sealed> {
        self.seal();
        let producer = if self.transaction.is_some() {
            self.sealed.front().and_then(|oldest| oldest.producer).unwrap_or(self.producer)
        } else {
            let Producer { id, epoch, .. } = self.producer;
            let (id, epoch) = epoch.checked_add(1).map_or((id.wrapping_add(1) & i64::MAX, 0), |epoch| (id, epoch));
            Producer { id, epoch, base_sequence: 0 }
        };
        let empty = Self {
            producer,
            transaction: self.transaction.take(),
            attempts: self.attempts,
            given_up: self.given_up.take(),
            ..Self::new(self.partition, self.options.clone(), producer.id)
        };
        std::mem::replace(self, empty).sealed
    }

    /// The failure that the application must be told of before the partition takes more, if there is one.
    pub fn take_unseen_failure(&mut self) -> Option<Error> {
        self.given_up.take().and_then(|(error, seen)| (!seen.mark()).then_some(error))
    }
}
