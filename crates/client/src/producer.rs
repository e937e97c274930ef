//! Writing to a topic.
//!
//! [`Producer::send`] encodes a record straight into a batch in the [`Accumulator`], which makes every decision and
//! does no I/O. A background task asks it what is due, and passes that to a task for each node, which reports the
//! answers.

mod accumulator;
mod batch;
mod delivery;
mod dispatch;
mod link;
mod message;
mod queue;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use flotilla_host as host;
use flotilla_proto::v1::TransactionalProducer;
use flotilla_record::{Compression, Record};
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::accumulator::{Accumulator, Receipt};
pub use self::{delivery::Delivery, message::Message};
use crate::{Client, Error, Result, routes::Router};

#[derive(Debug, Clone)]
pub struct ProducerOptions {
    /// The size at which a batch is full, unless the topic's `max.message.bytes` is lower. Default: 256 KiB.
    pub batch_bytes: usize,
    /// How long a batch that could be sent waits for more records. Default: not at all.
    pub linger: Duration,
    /// A batch that it does not shrink is sent as it is. Default: none.
    pub compression: Compression,
    /// [`Producer::send`] waits while this much is unacknowledged, counted before compression. Default: 32 MiB.
    pub buffer_bytes: usize,
    /// How long a batch is retried, counted from its first record. Default: 2 minutes.
    pub delivery_timeout: Duration,
    /// Without this, a retry may be stored twice, and a partition has one batch in flight. Default: true.
    pub idempotent: bool,
}

impl Default for ProducerOptions {
    fn default() -> Self {
        Self {
            batch_bytes: 256 << 10,
            linger: Duration::ZERO,
            compression: Compression::None,
            buffer_bytes: 32 << 20,
            delivery_timeout: Duration::from_secs(120),
            idempotent: true,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProducerStats {
    /// Records that were acknowledged, and the batches that they were in.
    pub records: u64,
    pub batches: u64,
    /// Acknowledged batches that went to a node that was not the leader.
    pub forwarded: u64,
    /// Attempts that did not store their batch, or not for certain.
    pub failed_attempts: u64,
    /// The most batches that one partition has had in flight.
    pub deepest_pipeline: usize,
    /// The part of [`ProducerOptions::buffer_bytes`] that is in use.
    pub buffered_bytes: usize,
}

/// Writes to one topic. Each partition stores its records in the order in which they were sent.
///
/// When a batch fails for good, those queued behind it in its partition fail with [`Abandoned`]. Nothing more is taken
/// for that partition until the application has seen the failure, from a [`Delivery`], [`flush`] or [`send`].
///
/// When a shrink closes a partition, the records that did not name it move to the open ones.
///
/// After it is dropped, what it has taken is still delivered while the runtime lives. Call [`flush`] to wait for that.
///
/// [`Abandoned`]: crate::Error::Abandoned
/// [`flush`]: Self::flush
/// [`send`]: Self::send
pub struct Producer {
    shared: Arc<Shared>,
}

struct Shared {
    router: Router,
    accumulator: Mutex<Accumulator>,
    /// Wakes the dispatcher.
    work: Notify,
    /// Wakes the senders that found the buffer full.
    room: Notify,
}

impl Shared {
    /// Changes the accumulator, and wakes whoever has something to do as a result.
    fn update<T>(&self, change: impl FnOnce(&mut Accumulator) -> T) -> T {
        let mut accumulator = self.accumulator.lock();
        let (was_due, was_full) = (accumulator.next_due(), accumulator.is_full());
        let outcome = change(&mut accumulator);
        let is_due_sooner = accumulator.next_due().is_some_and(|due| was_due.is_none_or(|was_due| due < was_due));
        let (has_work, has_room) = (is_due_sooner || accumulator.is_finished(), was_full && !accumulator.is_full());
        drop(accumulator);
        if has_work {
            self.work.notify_one();
        }
        if has_room {
            self.room.notify_waiters();
        }
        outcome
    }

    fn answer(&self, partition: u32, attempt: u64, answer: Result<Receipt>) {
        self.update(|accumulator| accumulator.answer(partition, attempt, answer, host::now()));
    }
}

impl Client {
    /// Fails if the topic does not exist.
    pub async fn producer(&self, topic: &str, options: ProducerOptions) -> Result<Producer> {
        let router = Router::open(self, topic).await?;
        let routes = router.latest()?;
        let mut accumulator = Accumulator::new(topic, options, host::random());
        accumulator.reshape(routes.shape, routes.max_message_bytes, host::now());
        let shared =
            Arc::new(Shared { router, accumulator: Mutex::new(accumulator), work: Notify::new(), room: Notify::new() });
        host::spawn_detached(dispatch::run(Arc::clone(&shared)));
        Ok(Producer { shared })
    }
}

impl Producer {
    /// Queues a record, waiting only if the buffer is full. The [`Delivery`] tells its fate, and may be dropped.
    ///
    /// If this fails or is cancelled, the record was not queued.
    pub async fn send(&self, message: Message) -> Result<Delivery> {
        // A loop that always finds room would otherwise never let the dispatcher run.
        tokio::task::coop::consume_budget().await;
        let (partition, record) = message.into_parts();
        if self.shared.accumulator.lock().check(partition, &record).is_err() {
            // The topic may have gained partitions or a higher limit since it was last looked up.
            let routes = self.shared.router.refresh().await?;
            self.shared.update(|accumulator| accumulator.reshape(routes.shape, routes.max_message_bytes, host::now()));
        }
        if let Some(delivery) = self.offer(partition, &record)? {
            return Ok(delivery);
        }
        loop {
            let room = self.shared.room.notified();
            match self.offer(partition, &record)? {
                Some(delivery) => return Ok(delivery),
                None => room.await,
            }
        }
    }

    fn offer(&self, partition: Option<u32>, record: &Record) -> Result<Option<Delivery>> {
        let now = host::now();
        self.shared.update(|accumulator| accumulator.offer(partition, record, now))
    }

    /// Waits until every record sent so far is acknowledged or has failed, and reports the first failure since the
    /// last flush.
    pub async fn flush(&self) -> Result<()> {
        loop {
            let (moves, lasts) =
                self.shared.update(|accumulator| (accumulator.moves(), accumulator.hurry(host::now())));
            for last in lasts {
                last.settled().await;
            }
            // Records that a shrink has moved may be behind what was waited for.
            let mut accumulator = self.shared.accumulator.lock();
            if accumulator.moves() == moves {
                return accumulator.take_failure().map_or(Ok(()), Err);
            }
        }
    }

    /// How many partitions the topic had when it was last looked up.
    pub fn partitions(&self) -> u32 {
        self.shared.accumulator.lock().shape().partitions
    }

    /// How many of those took writes. A shrink closes the highest ones before it removes them.
    pub fn open_partitions(&self) -> u32 {
        self.shared.accumulator.lock().shape().open
    }

    /// The topic's `max.message.bytes` when it was last looked up.
    pub fn max_message_bytes(&self) -> usize {
        self.shared.accumulator.lock().max_message_bytes()
    }

    pub fn stats(&self) -> ProducerStats {
        self.shared.accumulator.lock().stats()
    }

    /// Makes the records from now on part of this producer's transaction. Nothing may be queued.
    pub(crate) fn begin(&self, transaction: &Arc<TransactionalProducer>) {
        self.shared.accumulator.lock().begin(transaction);
    }

    /// Fails the records that are queued.
    pub(crate) fn discard(&self, cause: &Error) {
        self.shared.update(|accumulator| accumulator.discard(cause, host::now()));
    }

    /// False once its topic is known to be deleted.
    pub(crate) fn has_topic(&self) -> bool {
        self.shared.router.latest().is_ok()
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        self.shared.update(|accumulator| accumulator.close(host::now()));
    }
}

impl std::fmt::Debug for Producer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Producer").field("topic", &self.shared.router.topic).finish_non_exhaustive()
    }
}
