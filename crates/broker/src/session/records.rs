//! Writing and reading a partition, on whichever node leads it.

use std::time::Duration;

use bytes::Bytes;
use flotilla_base::{Error, ErrorKind, NodeId, Offset, Result, limits::MAX_FETCH_WAIT_MS, settings::majority};
use flotilla_host::{self as host, now_ms};
use flotilla_metadata::access::{Resource, Right};
use flotilla_record::Compression;
use flotilla_replication::Budget;
use futures::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream};

use super::{Routing, Session};
use crate::{
    Appended, Extent, Fetched, Located, Partition, Position,
    calls::Call,
    codec::Pinned,
    memory::{self, Reader},
    partition::{Latch, Prepared, Replica},
};

/// What a batch in flight costs beyond its own bytes.
const APPEND_OVERHEAD_BYTES: usize = 1024;

/// How many partitions one request asks about at a time.
const CONCURRENT_LOOKUPS: usize = 64;

/// Ready when the batch is on the disk of every in-sync replica. Dropping it does not cancel the write.
pub type PendingAppend = BoxFuture<'static, Result<Appended>>;

enum Route {
    Here(Replica),
    Through(NodeId),
}

impl Session {
    /// Checks a batch and queues it. It waits only while the node has too much in flight, so calling it again before
    /// the first is acknowledged overlaps their replication, and keeps their order. After an error from this first step,
    /// nothing is stored.
    pub async fn append(&self, partition: &Partition, batch: Bytes) -> Result<PendingAppend> {
        self.append_holding(partition, batch, ()).await
    }

    /// Like [`Self::append`], and keeps the request's `room` until the batch is done with, whatever the caller does.
    pub async fn append_holding(
        &self,
        partition: &Partition,
        batch: Bytes,
        room: impl Send + Sync + 'static,
    ) -> Result<PendingAppend> {
        self.require_on(Right::Write, partition)?;
        let (topic, routed_by) = (partition.topic().clone(), partition.routed_by);
        // A batch that has followed its partition to a retired topic may be a retry, which only the log can tell.
        if routed_by.is_none() {
            topic.check_writable()?;
        }
        let batch = Prepared::parse(batch, &topic)?;
        let receipt = self.broker.telemetry.meters.receive(topic.id, &batch);
        // A large batch leaves half of the budget to the others, as it does in the pool.
        let cost = (batch.size() + APPEND_OVERHEAD_BYTES).min(self.broker.memory.requests.capacity() / 2);
        let permit = self.broker.write_budget.clone().acquire_many_owned(cost as u32).await;
        let budget: Option<Budget> = Some(Box::new((permit, room)));
        let batch = if batch.compression() == Compression::None && topic.models.current().is_none() {
            Prepared::validate(batch, &topic, routed_by, now_ms())?
        } else {
            let session = self.clone();
            let check = move || {
                let prepared = Prepared::validate(batch.clone(), &topic, routed_by, now_ms())?;
                session.broker.schemas.check_batch(&session, &topic, &batch).map(|()| prepared)
            };
            self.decompressing(check).await?
        };
        let batch = held_to_majority(batch, partition);
        let pending = match self.route(partition)? {
            Route::Here(replica) => replica.append(batch, budget).map(FutureExt::boxed),
            Route::Through(node) => {
                let sent = self.broker.send(node, Call::Append { log: partition.log().id, batch }).await;
                // A task of its own gives the budget back even if the caller is slow to collect the answer.
                let answering = sent.map(|answer| host::spawn_detached(answer.inspect(move |_| drop(budget))));
                let stopped = |_| Err(ErrorKind::OutcomeUnknown.with("the node is stopping"));
                answering.map(|task| task.map(move |answer| answer.unwrap_or_else(stopped)).boxed())
            }
        };
        let (pending, partition) = (pending.map_err(|error| about(partition, error))?, partition.clone());
        let receipt = receipt.queued();
        let pending = pending.inspect(|result| receipt.answered(result.is_ok()));
        Ok(pending.map(move |result| result.map_err(|error| about(&partition, error))).boxed())
    }

    /// Whole batches from `offset` on, up to `max_bytes` and to what the node can spare; the first whatever its size. It
    /// waits for memory, but not for records.
    pub async fn fetch(&self, partition: &Partition, offset: Offset, max_bytes: usize) -> Result<Fetched> {
        self.fetch_in_time(partition, offset, max_bytes, Duration::MAX).await?.ok_or_else(memory::no_room)
    }

    /// Like [`Self::fetch`], but gives `None` if there is no memory for the first batch within `patience`.
    pub async fn fetch_in_time(
        &self,
        partition: &Partition,
        offset: Offset,
        max_bytes: usize,
        patience: Duration,
    ) -> Result<Option<Fetched>> {
        let (reader, began) = (self.reader(patience), host::now());
        let fetch = |max_bytes, room| self.fetch_within(partition, offset, max_bytes, Some(room));
        let Some((mut fetched, hold)) = reader.fetch(max_bytes, fetch).await? else { return Ok(None) };
        reader.attach(hold, fetched.batches.iter_mut().map(|batch| &mut batch.bytes));
        self.broker.telemetry.meters.note_fetch(partition.topic().id, offset, &fetched, began);
        Ok(Some(fetched))
    }

    pub(super) fn reader(&self, patience: Duration) -> Reader<'_> {
        Reader {
            pool: &self.broker.memory.answers,
            account: self.account.as_deref(),
            patience,
            max_batch_bytes: usize::MAX,
        }
    }

    /// The caller has taken the memory for it.
    pub(super) async fn fetch_within(
        &self,
        partition: &Partition,
        offset: Offset,
        max_bytes: usize,
        room: Option<usize>,
    ) -> Result<Fetched> {
        self.require_on(Right::Read, partition)?;
        let call = Call::Fetch { log: partition.log().id, offset, max_bytes, room };
        let here = |it: Replica| async move { it.fetch_within(offset, max_bytes, room.unwrap_or(usize::MAX)).await };
        let fetched = self.on_leader(partition, call, here).await;
        // The leader may know of a recovery that this node does not, and that the caller will look for.
        if matches!(fetched, Err(Error { kind: ErrorKind::OffsetOutOfRange { end, .. }, .. }) if end < offset)
            && self.forwards(partition)
        {
            let _ = self.broker.catch_up(Duration::ZERO).await;
        }
        fetched
    }

    /// Waits until the partition no longer ends at `offset`, or for `max_wait`.
    pub async fn await_records(&self, partition: &Partition, offset: Offset, max_wait: Duration) -> Result<Extent> {
        let max_wait = max_wait.min(Duration::from_millis(MAX_FETCH_WAIT_MS));
        let call = Call::AwaitRecords { log: partition.log().id, offset, max_wait };
        self.on_leader(partition, call, |replica| async move { replica.await_records(offset, max_wait).await }).await
    }

    /// The answer takes in every write that was acknowledged before the call.
    pub async fn locate(&self, partition: &Partition, position: Position) -> Result<Located> {
        let call = Call::Locate { log: partition.log().id, position };
        self.on_leader(partition, call, |replica| async move { replica.locate(position, &self.broker).await }).await
    }

    /// Finds a position in each partition, waiting out elections.
    pub async fn locate_all(
        &self,
        partitions: Vec<Partition>,
        position: impl Fn(&Partition) -> Position + Send + Sync,
    ) -> Result<Vec<(Partition, Located)>> {
        let locate = |partition: Partition| async {
            let located = self.patiently(|| self.locate(&partition, position(&partition))).await?;
            Ok((partition, located))
        };
        stream::iter(partitions).map(locate).buffered(CONCURRENT_LOOKUPS).try_collect().await
    }

    /// What each partition holds, or `None` where it has no leader just now.
    pub async fn extents(&self, partitions: &[Partition]) -> Vec<Option<Extent>> {
        let extents = self.broker.extents(Vec::from_iter(partitions.iter().map(|it| it.log().id))).await;
        partitions.iter().map(|partition| extents.get(&partition.log().id).copied()).collect()
    }

    /// Deletes the records before a position, and returns the partition's start.
    pub async fn trim(&self, partition: &Partition, before: Position) -> Result<Offset> {
        self.require_on(Right::Admin, partition)?;
        let call = Call::Trim { log: partition.log().id, before };
        let trimming = self.on_leader(partition, call, |it| async move { it.trim(before, &self.broker).await });
        let (topic, number) = (partition.topic().name.full(), partition.number());
        self.audited(format!("trim partition {number} of topic {topic} before {before:?}"), trimming).await
    }

    /// Closes or reopens a partition, and returns its end.
    pub(crate) async fn set_latch(&self, partition: &Partition, latch: Latch) -> Result<Offset> {
        let call = Call::Latch { log: partition.log().id, latch };
        self.on_leader(partition, call, |replica| async move { replica.set_latch(latch).await }).await
    }

    /// What there is to read in a partition, if this node leads it. It asks no other node, and so takes no time.
    pub fn extent(&self, partition: &Partition) -> Result<Extent> {
        self.require_on(Right::Read, partition)?;
        self.broker.replica(partition.log().id)?.acknowledged_extent()
    }

    /// What this node's replica holds, if it has one. A follower's may be behind.
    pub fn replica_extent(&self, partition: &Partition) -> Option<Extent> {
        self.broker.replica(partition.log().id).ok().map(|replica| replica.applied_extent())
    }

    /// Whether a partition that this node leads checks the producer's sequences. It takes any from one that is new to it.
    pub fn knows_producer(&self, partition: &Partition, producer: i64) -> Result<bool> {
        self.broker.replica(partition.log().id)?.knows_producer(producer)
    }

    /// Whether requests for the partition go on to another node.
    pub fn forwards(&self, partition: &Partition) -> bool {
        self.leader_of(partition).is_ok_and(|leader| leader != self.node_id())
    }

    pub(super) fn leader_of(&self, partition: &Partition) -> Result<NodeId> {
        match self.broker.node.leader(partition.log().id) {
            Some(leader) if leader.ready => Ok(leader.node),
            _ => {
                self.latest(partition.topic())?;
                let why = match self.broker.storage.damaged_logs().borrow().contains(&partition.log().id) {
                    true => format!("its replica on node {} is damaged, and has not been mended", self.node_id()),
                    false => "it needs a majority of its replicas to be up and connected".to_owned(),
                };
                Err(ErrorKind::Unavailable.with(format!("{partition} has no leader: {why}")))
            }
        }
    }

    pub(super) fn require_on(&self, right: Right, partition: &Partition) -> Result<()> {
        self.require(right, Resource::Topic(&partition.topic().name))
    }

    fn route(&self, partition: &Partition) -> Result<Route> {
        match (self.leader_of(partition)?, self.routing) {
            (leader, _) if leader == self.node_id() => self.broker.replica(partition.log().id).map(Route::Here),
            (leader, Routing::Forward) => Ok(Route::Through(leader)),
            (leader, Routing::LeaderOnly) => Err(ErrorKind::NotLeader.with(format!("node {leader} leads {partition}"))),
        }
    }

    pub(super) async fn on_leader<T: Pinned, F: Future<Output = Result<T>>>(
        &self,
        partition: &Partition,
        forwarded: Call,
        here: impl FnOnce(Replica) -> F,
    ) -> Result<T> {
        let result = match self.route(partition)? {
            Route::Here(replica) => here(replica).await,
            Route::Through(node) => self.broker.call(node, forwarded).await,
        };
        result.map_err(|error| about(partition, error))
    }
}

/// While a log awaits a majority, a write needs one, whatever `min.insync.replicas` says.
pub(super) fn held_to_majority(batch: Prepared, partition: &Partition) -> Prepared {
    let needed = if partition.log().awaits_majority { majority(partition.topic().replication_factor) } else { 0 };
    Prepared { min_in_sync: batch.min_in_sync.max(needed), ..batch }
}

/// A replica knows only its log, so its errors get the partition's name here.
fn about(partition: &Partition, error: Error) -> Error {
    error.kind.with(format!("{partition}: {error}"))
}
