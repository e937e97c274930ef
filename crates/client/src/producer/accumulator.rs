//! The producer's state machine: which partition a record joins, whether there is room, and what is due when.
//!
//! It does no I/O. Time and randomness are passed in.

mod reshaping;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use flotilla_host::Instant;
use flotilla_proto::v1::{Reason, TransactionalProducer};
use flotilla_record::{BatchBuilder, MAX_HEADERS, Record, partition_for_key};

use super::{
    Delivery, ProducerOptions, ProducerStats,
    queue::{Attempt, Queue},
};
use crate::{Error, Result, routes::Shape};

/// A record at the topic's limit may make a batch that is larger than the limit, by less than this.
const FRAMING_ALLOWANCE_BYTES: usize = 1024;
/// A trickle of records with no key stays this long with one partition, which costs the nodes less than taking turns.
const STAY: Duration = Duration::from_millis(10);

/// A node's word that a batch is stored.
#[derive(Debug, Clone, Copy)]
pub struct Receipt {
    pub base_offset: u64,
    pub forwarded: bool,
}

pub struct Accumulator {
    topic: String,
    options: ProducerOptions,
    producer_id: i64,
    transaction: Option<Arc<TransactionalProducer>>,
    max_message_bytes: usize,
    /// The topic's shape when it was last looked up.
    latest: Shape,
    /// The shape that keys are mapped by. It is behind for as long as records are on their way to closing partitions.
    routing: Shape,
    moves: u64,
    /// One for every partition that the topic has had.
    queues: Vec<Queue>,
    deadlines: Deadlines,
    /// The partition that records with no key go to.
    sticky: u32,
    /// When it got its first record of this turn, and how many bytes since.
    turn: Option<(Instant, usize)>,
    /// The first since the last flush.
    failure: Option<Error>,
    /// Why no more records are taken.
    ruin: Option<Error>,
    is_closed: bool,
    stats: ProducerStats,
}

impl Accumulator {
    /// It has no partitions until [`Self::reshape`] is called.
    pub fn new(topic: &str, options: ProducerOptions, random: u64) -> Self {
        Self {
            topic: topic.to_owned(),
            options,
            producer_id: (random >> 1) as i64,
            transaction: None,
            max_message_bytes: 0,
            latest: Shape::default(),
            routing: Shape::default(),
            moves: 0,
            queues: Vec::new(),
            deadlines: Deadlines::default(),
            sticky: random as u32,
            turn: None,
            failure: None,
            ruin: None,
            is_closed: false,
            stats: ProducerStats::default(),
        }
    }

    pub fn shape(&self) -> Shape {
        self.latest
    }

    pub fn max_message_bytes(&self) -> usize {
        self.max_message_bytes
    }

    pub fn stats(&self) -> ProducerStats {
        self.stats
    }

    /// Any room at all admits a record, so a large one is not kept out by a stream of small ones.
    pub fn is_full(&self) -> bool {
        self.stats.buffered_bytes >= self.options.buffer_bytes.max(1)
    }

    pub fn is_finished(&self) -> bool {
        self.is_closed && self.stats.buffered_bytes == 0
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.deadlines.by_time.first().map(|&(due, _)| due)
    }

    /// Refuses a record that the cluster would refuse, so that it does not take a whole batch down with it.
    pub fn check(&self, partition: Option<u32>, record: &Record) -> Result<()> {
        let (topic, limit) = (&self.topic, self.max_message_bytes);
        self.check_partition(partition)?;
        if record.headers.len() > MAX_HEADERS {
            let error = flotilla_record::Error::TooManyHeaders(record.headers.len());
            return Err(Error::refused(Reason::Invalid, error.to_string()));
        }
        let (content, framed) = (record.content_bytes(), BatchBuilder::size_of_one(record));
        let size = if framed - content < FRAMING_ALLOWANCE_BYTES { content } else { framed };
        if size > limit {
            let message = format!(
                "a record of {size} bytes is too large: topic {topic} takes up to {limit} (its max.message.bytes)"
            );
            return Err(Error::refused(Reason::TooLarge, message));
        }
        Ok(())
    }

    fn check_partition(&self, partition: Option<u32>) -> Result<()> {
        let (topic, last) = (&self.topic, self.latest.partitions - 1);
        if let Some(partition) = partition.filter(|partition| *partition > last) {
            let message = format!("topic {topic} has no partition {partition}: its last is {last}");
            return Err(Error::refused(Reason::UnknownPartition, message));
        }
        Ok(())
    }

    /// Queues a record, or gives `None` if the buffer is full.
    pub fn offer(&mut self, partition: Option<u32>, record: &Record, now: Instant) -> Result<Option<Delivery>> {
        // A transaction that has lost a record cannot commit.
        if let Some(ruin) = self.ruin.as_ref().or(self.transaction.as_ref().and(self.failure.as_ref())) {
            return Err(ruin.clone());
        }
        self.check(partition, record)?;
        if self.is_full() {
            // No record can join a batch now, so lingering would only hold up the sender.
            if !self.options.linger.is_zero() {
                self.hurry(now);
            }
            return Ok(None);
        }
        let (chosen, capacity) = self.make_room(partition, record, now);
        if let Some(error) = self.queues[chosen as usize].take_unseen_failure() {
            return Err(error);
        }
        Ok(Some(self.push(chosen, record, partition.is_some(), capacity, now)))
    }

    /// The size of a full batch.
    fn batch_bytes(&self) -> usize {
        self.options.batch_bytes.min(self.max_message_bytes)
    }

    /// Picks a record's partition, and seals any batch that it does not fit in. Also returns the size for a new batch.
    fn make_room(&mut self, named: Option<u32>, record: &Record, now: Instant) -> (u32, usize) {
        let fixed = named.or_else(|| record.key.as_ref().map(|key| partition_for_key(key, self.routing.open)));
        let batch_bytes = self.batch_bytes();
        let mut capacity = 0;
        loop {
            let partition = fixed.unwrap_or(self.sticky);
            if self.queues[partition as usize].has_room_for(record, batch_bytes) {
                return (partition, capacity);
            }
            self.change(partition, now, Queue::seal);
            // One batch filled up, so the next probably will.
            capacity = batch_bytes;
        }
    }

    fn push(&mut self, partition: u32, record: &Record, is_named: bool, capacity: usize, now: Instant) -> Delivery {
        let version = self.version_for(partition);
        if partition == self.sticky {
            self.turn.get_or_insert((now, 0)).1 += record.content_bytes();
        }
        self.change(partition, now, |queue| {
            queue.adopt(version);
            queue.push(record, is_named, capacity, now)
        })
    }

    /// The attempts that are due.
    pub fn step(&mut self, now: Instant) -> Vec<Attempt> {
        let mut attempts = Vec::new();
        while let Some(&(_, partition)) = self.deadlines.by_time.first().filter(|(due, _)| *due <= now) {
            if let Some(cause) = self.change(partition, now, |queue| queue.step(now, &mut attempts)) {
                self.failure.get_or_insert(cause);
            }
            self.stats.deepest_pipeline = self.stats.deepest_pipeline.max(self.queues[partition as usize].in_flight());
        }
        attempts
    }

    pub fn answer(&mut self, partition: u32, attempt: u64, answer: Result<Receipt>, now: Instant) {
        let forwarded = answer.as_ref().is_ok_and(|receipt| receipt.forwarded);
        self.stats.failed_attempts += u64::from(answer.is_err());
        let offset = answer.map(|receipt| receipt.base_offset);
        if let Some(records) = self.change(partition, now, |queue| queue.answer(attempt, offset, now)) {
            self.stats.records += u64::from(records);
            self.stats.batches += 1;
            self.stats.forwarded += u64::from(forwarded);
        }
        self.reroute(now);
        self.rescue(partition, now);
    }

    /// Seals every open batch, and returns the last record of each partition that has any.
    pub fn hurry(&mut self, now: Instant) -> Vec<Delivery> {
        for partition in self.busy_partitions() {
            self.change(partition, now, Queue::seal);
        }
        self.queues.iter().filter_map(Queue::last_sealed).collect()
    }

    /// The first failure since this was last called. The application counts as having seen them all.
    ///
    /// A transaction's failure stays, because a flush of several topics may be dropped after it has taken this one's.
    pub fn take_failure(&mut self) -> Option<Error> {
        if self.transaction.is_some() {
            return self.failure.clone();
        }
        let failure = self.failure.take()?;
        self.queues.iter_mut().for_each(|queue| drop(queue.take_unseen_failure()));
        Some(failure)
    }

    /// Makes the records from now on part of a transaction, and forgets the failures of the last. Nothing may be queued.
    pub fn begin(&mut self, transaction: &Arc<TransactionalProducer>) {
        self.queues.iter_mut().for_each(|queue| queue.begin(transaction));
        (self.transaction, self.failure) = (Some(Arc::clone(transaction)), None);
    }

    /// Fails every record that is queued.
    pub fn discard(&mut self, cause: &Error, now: Instant) {
        for partition in self.busy_partitions() {
            self.change(partition, now, |queue| queue.give_up(cause));
            self.failure.get_or_insert_with(|| cause.clone());
        }
    }

    /// Fails every record, queued or still to come.
    pub fn ruin(&mut self, cause: Error, now: Instant) {
        self.discard(&cause, now);
        self.ruin = Some(cause);
    }

    /// Notes that no more records will come.
    pub fn close(&mut self, now: Instant) {
        self.hurry(now);
        self.is_closed = true;
    }

    fn busy_partitions(&self) -> Vec<u32> {
        self.deadlines.by_time.iter().map(|&(_, partition)| partition).collect()
    }

    /// Every change to a queue goes through here, which keeps the totals, the deadlines and the sticky partition right.
    fn change<T>(&mut self, partition: u32, now: Instant, change: impl FnOnce(&mut Queue) -> T) -> T {
        let queue = &mut self.queues[partition as usize];
        let (bytes, was_open) = (queue.buffered_bytes(), queue.is_open());
        let outcome = change(queue);
        self.stats.buffered_bytes = self.stats.buffered_bytes - bytes + queue.buffered_bytes();
        self.deadlines.set(partition, queue.due(now));
        if partition == self.sticky && was_open && !queue.is_open() && self.has_had_its_turn(now) {
            self.move_sticky();
        }
        outcome
    }

    fn has_had_its_turn(&self, now: Instant) -> bool {
        let enough_bytes = self.batch_bytes() / 2;
        self.queues[self.sticky as usize].is_troubled()
            || self.turn.is_none_or(|(began, bytes)| bytes >= enough_bytes || began + STAY <= now)
    }

    /// Partitions take turns, and those whose writes are failing are passed over.
    fn move_sticky(&mut self) {
        let open = self.routing.open;
        let mut others = (1..=open).map(|step| (self.sticky + step) % open);
        let healthy = others.find(|&partition| !self.queues[partition as usize].is_troubled());
        self.sticky = healthy.unwrap_or((self.sticky + 1) % open);
        self.turn = None;
    }
}

/// When each partition that holds records is next due, so that a step costs nothing for the others.
#[derive(Default)]
struct Deadlines {
    by_time: BTreeSet<(Instant, u32)>,
    by_partition: Vec<Option<Instant>>,
}

impl Deadlines {
    fn set(&mut self, partition: u32, due: Option<Instant>) {
        let was_due = std::mem::replace(&mut self.by_partition[partition as usize], due);
        if was_due != due {
            if let Some(was_due) = was_due {
                self.by_time.remove(&(was_due, partition));
            }
            self.by_time.extend(due.map(|due| (due, partition)));
        }
    }
}
