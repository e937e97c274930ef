//! The tasks that fetch.
//!
//! A partition that is behind reserves room before it fetches. One that has caught up waits at the server without a
//! reservation, or a thousand idle partitions would hold the whole budget. If its answer then finds no room, the answer
//! is dropped and the partition counts as behind.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use flotilla_base::limits::MAX_FETCH_BYTES;
use flotilla_host as host;
use flotilla_proto::v1::{FetchRequest, FetchResponse, Reason};
use tokio::{sync::mpsc::UnboundedSender, task::JoinSet};

use super::{
    ConsumerOptions,
    cursor::Cursor,
    prefetch::{Budget, Chunk, Prefetched},
};
use crate::{
    Error, Result,
    backoff::Backoff,
    routes::{Latest, Router},
};

/// How long the server holds a fetch for a partition that has nothing new.
const LONG_POLL: Duration = Duration::from_secs(20);
/// On top of any wait that was asked for. The server itself may wait ten seconds for a leader.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);

/// What the tasks of one consumer share.
#[derive(Debug)]
pub struct Readers {
    router: Router,
    options: ConsumerOptions,
    pub budget: Budget,
    pub fetches: AtomicU64,
    pub forwarded: AtomicU64,
}

impl Readers {
    pub fn new(router: Router, mut options: ConsumerOptions) -> Self {
        options.fetch_bytes = options.fetch_bytes.min(options.prefetch_bytes).clamp(1, MAX_FETCH_BYTES);
        let budget = Budget::new(options.prefetch_bytes);
        Self { router, options, budget, fetches: AtomicU64::new(0), forwarded: AtomicU64::new(0) }
    }

    /// Reads until every partition is finished or one fails for good. The queue closes when this returns.
    pub async fn run(self: Arc<Self>, cursors: Vec<Cursor>, queue: UnboundedSender<Prefetched>) {
        tokio::select! {
            outcome = self.supervise(cursors, &queue) => if let Err(error) = outcome {
                let _ = queue.send(Err(error));
            },
            () = self.router.keep_current() => {}
        }
    }

    async fn supervise(self: &Arc<Self>, cursors: Vec<Cursor>, queue: &UnboundedSender<Prefetched>) -> Result<()> {
        let read = |cursor| Reader { shared: Arc::clone(self), cursor, queue: queue.clone() }.run();
        let ConsumerOptions { partitions: wanted, until_end, .. } = &self.options;
        let mut reading = BTreeSet::from_iter(cursors.iter().map(|cursor| cursor.partition));
        let mut ended = BTreeMap::new();
        let mut tasks: JoinSet<_> = cursors.into_iter().map(read).collect();
        let mut changes = self.router.subscribe();
        while !until_end || !tasks.is_empty() {
            let routes = self.router.latest()?;
            let followed =
                (0..routes.shape.partitions).filter(|it| !until_end && (wanted.is_empty() || wanted.contains(it)));
            for cursor in followed.filter_map(|partition| Cursor::added(partition, &routes, ended.get(&partition))) {
                if reading.insert(cursor.partition) {
                    tasks.spawn(read(cursor));
                }
            }
            tokio::select! {
                _ = changes.changed() => {}
                Some(outcome) = tasks.join_next() => {
                    let cursor = outcome.map_err(|error| Error::refused(Reason::Unspecified, error.to_string()))??;
                    reading.remove(&cursor.partition);
                    ended.insert(cursor.partition, cursor);
                }
            }
        }
        Ok(())
    }
}

struct Reader {
    shared: Arc<Readers>,
    cursor: Cursor,
    queue: UnboundedSender<Prefetched>,
}

impl Reader {
    /// Returns when the cursor is finished, or at the end of a partition that has been removed.
    async fn run(mut self) -> Result<Cursor> {
        let (mut backoff, mut failing_since) = (Backoff::default(), None);
        while !self.cursor.is_finished() {
            let Err(error) = self.read().await else {
                (backoff, failing_since) = (Backoff::default(), None);
                continue;
            };
            if error.reason() == Some(Reason::UnknownPartition) {
                self.shared.router.suspect();
                // The partition was retired, and its retired topic was deleted before these records were read.
                if let Some(end) = self.cursor.end.filter(|end| *end > self.cursor.offset) {
                    self.report_missed(end, end).await;
                }
                break;
            }
            self.check(&error).await?;
            let timeout = self.shared.router.client.options.timeout;
            if failing_since.get_or_insert_with(host::now).elapsed() >= timeout {
                // Waiting for the application keeps these reports from piling up.
                drop(self.shared.budget.reserve(0).await);
                let _ = self.queue.send(Err(Error::timed_out(timeout, error)));
                failing_since = None;
            }
            self.cursor.end = None;
            self.shared.router.suspect();
            backoff.sleep().await;
        }
        Ok(self.cursor)
    }

    /// Passes an error that is worth retrying. The cause of any other may be that the topic was deleted.
    async fn check(&self, error: &Error) -> Result<()> {
        if error.is_retriable() {
            return Ok(());
        }
        self.shared.router.refresh().await.and(Err(error.clone()))
    }

    async fn read(&mut self) -> Result<()> {
        let Readers { router, options, budget, .. } = &*self.shared;
        let partition = self.cursor.partition;
        let (reserved, wait) = if self.cursor.is_caught_up() {
            (None, LONG_POLL)
        } else {
            // The first batch comes whole, whatever was asked for.
            let most = options.fetch_bytes.max(router.latest()?.max_message_bytes);
            (Some(budget.reserve(most).await), Duration::ZERO)
        };
        match self.fetch(wait).await {
            Ok(Some(FetchResponse { batches, next_offset, end_offset, last_recovery, .. })) => {
                self.cursor.allow_for(last_recovery, next_offset);
                let bytes = batches.iter().map(|stored| stored.batch.len() + size_of_val(stored)).sum();
                if batches.is_empty() {
                    self.cursor.advance(next_offset, end_offset);
                } else if let Some(room) = budget.settle(reserved, bytes) {
                    let wanted = self.cursor.advance(next_offset, end_offset);
                    let _ = self.queue.send(Ok(Chunk::of_batches(partition, wanted, batches, room)));
                } else {
                    self.cursor.end = None;
                }
            }
            Ok(None) => self.cursor.end = None,
            Err(Error::OffsetOutOfRange { start, end, .. }) if self.cursor.offset < start => {
                drop(reserved);
                self.report_missed(start, end).await;
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Moves on to `next`, and tells the application how many records that passes over.
    async fn report_missed(&mut self, next: u64, end: u64) {
        let room = self.shared.budget.reserve(0).await;
        let _ = self.queue.send(Ok(Chunk::of_missed(self.cursor.partition, self.cursor.advance(next, end), room)));
    }

    /// Gives `None` if the leader or the shape changes first: a deposed leader or a closed partition would hold
    /// the fetch to the end of its wait.
    async fn fetch(&self, wait: Duration) -> Result<Option<FetchResponse>> {
        let Readers { router, options, fetches, forwarded, .. } = &*self.shared;
        let partition = self.cursor.partition;
        let request = FetchRequest {
            topic: router.topic.clone(),
            topic_id: Some(router.topic_id.clone()),
            partition,
            offset: self.cursor.offset,
            max_bytes: options.fetch_bytes as u32,
            max_wait_ms: wait.as_millis() as u32,
            batches: true,
            shape_version: Some(self.cursor.shape_version),
            last_recovery: self.cursor.last_recovery,
            isolation: options.isolation.into(),
        };
        let (routes, mut changes) = (router.latest()?, router.subscribe());
        let leader = routes.leader(partition);
        let has_moved = |latest: &Latest| {
            latest.as_ref().is_ok_and(|latest| latest.leader(partition) != leader || latest.shape != routes.shape)
        };
        let node = router.client.cluster.pick(leader)?;
        let mut records = node.records();
        let answer = tokio::select! {
            answer = router.client.cluster.attempt(&node, wait + ANSWER_TIMEOUT, records.fetch(request)) => answer?,
            _ = changes.wait_for(has_moved) => return Ok(None),
        };
        fetches.fetch_add(1, Relaxed);
        if answer.forwarded {
            forwarded.fetch_add(1, Relaxed);
            router.suspect();
        }
        Ok(Some(answer))
    }
}
