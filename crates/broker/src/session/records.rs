//! Writing and reading a partition, on whichever node leads it.

use std::time::Duration;

use bytes::Bytes;
use flotilla_base::{Error, ErrorKind, Offset, Result, limits::MAX_FETCH_WAIT_MS};
use flotilla_host as host;
use flotilla_memory::{Hold, Reader};
use flotilla_partition::{Enlistment, Extent, Fetched, Located, Partition, PendingAppend, Position, Prepared, calls};
use flotilla_record::Compression;
use flotilla_replication::Budget;
use futures::FutureExt;

use super::Session;

/// What a batch in flight costs beyond its own bytes.
const APPEND_OVERHEAD_BYTES: usize = 1024;

impl Session {
    /// Checks a batch and queues it. It waits only while the node has too much in flight, so calling it again before
    /// the first is acknowledged overlaps their replication, and keeps their order. After an error from this first step,
    /// nothing is stored.
    pub async fn append(&self, partition: &Partition, batch: Bytes) -> Result<PendingAppend> {
        self.append_if(partition, batch, None, (), || Ok(())).await
    }

    /// Like [`Self::append`], if `admit` agrees. It is asked after every wait, just before the batch is queued.
    ///
    /// A batch of a transaction needs its `enlistment`. The request's `room` is kept until the batch is done with, whatever
    /// the caller does.
    pub async fn append_if<E: From<Error>>(
        &self,
        partition: &Partition,
        batch: Bytes,
        enlistment: Option<Enlistment>,
        room: impl Send + Sync + 'static,
        admit: impl FnOnce() -> Result<(), E>,
    ) -> Result<PendingAppend, E> {
        self.queue(partition, batch, enlistment, room, partition.topic().models.current().is_some(), admit).await
    }

    /// Like [`Self::append`], for values that have passed [`Self::check_values`] with this partition's topic.
    pub async fn append_checked(
        &self,
        partition: &Partition,
        batch: Bytes,
        enlistment: Option<Enlistment>,
    ) -> Result<PendingAppend> {
        self.queue(partition, batch, enlistment, (), false, || Ok(())).await
    }

    async fn queue<E: From<Error>>(
        &self,
        partition: &Partition,
        batch: Bytes,
        enlistment: Option<Enlistment>,
        room: impl Send + Sync + 'static,
        checks_values: bool,
        admit: impl FnOnce() -> Result<(), E>,
    ) -> Result<PendingAppend, E> {
        let parts = self.permit().produce(&partition.topic().name)?;
        let (topic, routed_by) = (partition.topic().clone(), partition.routed_by);
        // A batch that has followed its partition to a retired topic may be a retry, which only the log can tell.
        if routed_by.is_none() {
            topic.check_writable()?;
        }
        let batch = Prepared::parse(batch, &topic, enlistment)?;
        let receipt = parts.telemetry.meters.receive(topic.id, &batch);
        // A large batch leaves half of the budget to the others, as it does in the pool.
        let cost = (batch.size() + APPEND_OVERHEAD_BYTES).min(parts.budgets.memory.requests.capacity() / 2);
        let permit = parts.budgets.writes.clone().acquire_many_owned(cost as u32).await;
        let budget: Option<Budget> = Some(Box::new((permit, room)));
        let now_ms = self.now_ms();
        let batch = if batch.compression() == Compression::None && !checks_values {
            Prepared::validate(batch, &topic, routed_by, enlistment, now_ms)?
        } else {
            let (session, partitions) = (self.clone(), parts.partitions.clone());
            let check = move || {
                let prepared = Prepared::validate(batch.clone(), &topic, routed_by, enlistment, now_ms)?;
                let note = |version: &_, why: &_| session.note_refusal(&topic, version, why);
                partitions.schemas.check_batch(&topic, &batch, note).map(|()| prepared)
            };
            self.decompressing(check).await?
        };
        admit()?;
        let pending = parts.partitions.append(partition, self.routing, batch, budget).await?;
        let receipt = receipt.queued();
        Ok(pending.inspect(|result| receipt.answered(result.is_ok())).boxed())
    }

    /// Whole batches from `offset` on, up to `max_bytes` and to what the node can spare; the first whatever its size. It
    /// waits for memory, but not for records. It leaves out markers, and the batches that the caller is not to see.
    pub async fn fetch(&self, partition: &Partition, offset: Offset, max_bytes: usize) -> Result<Fetched> {
        self.fetch_in_time(partition, offset, max_bytes, Duration::MAX).await?.ok_or_else(flotilla_memory::no_room)
    }

    /// Like [`Self::fetch`], but gives `None` if there is no memory for the first batch within `patience`.
    pub async fn fetch_in_time(
        &self,
        partition: &Partition,
        offset: Offset,
        max_bytes: usize,
        patience: Duration,
    ) -> Result<Option<Fetched>> {
        let Some((fetched, hold)) = self.fetch_with_room(partition, offset, max_bytes, patience).await? else {
            return Ok(None);
        };
        let mut fetched = fetched.into_visible();
        self.reader(patience).attach(hold, fetched.batches.iter_mut().map(|batch| &mut batch.bytes));
        Ok(Some(fetched))
    }

    /// Like [`Self::fetch_in_time`], but the batches do not keep their room. The caller does, until it has counted them.
    /// Markers and aborted batches are left in.
    pub async fn fetch_with_room(
        &self,
        partition: &Partition,
        offset: Offset,
        max_bytes: usize,
        patience: Duration,
    ) -> Result<Option<(Fetched, Hold)>> {
        let (parts, began) = (self.permit().consume(&partition.topic().name)?, host::now());
        let fetch = |max_bytes, room| self.fetch_within(partition, offset, max_bytes, Some(room));
        let found = Fetched::within_memory(self.reader(patience), max_bytes, fetch).await?;
        Ok(found
            .inspect(|(fetched, _)| parts.telemetry.meters.note_fetch(partition.topic().id, offset, fetched, began)))
    }

    pub(super) fn reader(&self, patience: Duration) -> Reader<'_> {
        Reader {
            pool: &self.permit().use_resources().budgets.memory.answers,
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
        let parts = self.permit().consume(&partition.topic().name)?;
        let call = calls::Fetch { log: partition.log().id, offset, max_bytes, room, isolation: self.isolation };
        let fetched = parts.partitions.call(partition, self.routing, call).await;
        // The leader may know of a recovery that this node does not, and that the caller will look for.
        if matches!(fetched, Err(Error { kind: ErrorKind::OffsetOutOfRange { end, .. }, .. }) if end < offset)
            && self.forwards(partition)
        {
            let _ = parts.controller.catch_up(Duration::ZERO).await;
        }
        fetched
    }

    /// Waits until there is something to fetch at `offset`, or for `max_wait`.
    pub async fn await_records(&self, partition: &Partition, offset: Offset, max_wait: Duration) -> Result<Extent> {
        let max_wait = max_wait.min(Duration::from_millis(MAX_FETCH_WAIT_MS));
        let call = calls::AwaitRecords { log: partition.log().id, offset, max_wait, isolation: self.isolation };
        self.permit().locate_records().partitions.call(partition, self.routing, call).await
    }

    /// The answer takes in every write that was acknowledged before the call.
    pub async fn locate(&self, partition: &Partition, position: Position) -> Result<Located> {
        let call = calls::Locate { log: partition.log().id, position, isolation: self.isolation };
        self.permit().locate_records().partitions.call(partition, self.routing, call).await
    }

    /// Finds a position in each partition, waiting out elections.
    pub async fn locate_all(
        &self,
        partitions: Vec<Partition>,
        position: impl Fn(&Partition) -> Position + Send + Sync,
    ) -> Result<Vec<(Partition, Located)>> {
        self.permit().locate_records().partitions.locate_all(partitions, self.routing, self.isolation, position).await
    }

    /// What each partition holds, or `None` where it has no leader just now.
    pub async fn extents(&self, partitions: &[Partition]) -> Vec<Option<Extent>> {
        self.permit().locate_records().partitions.extents_of(partitions).await
    }

    /// Deletes the records before a position, and returns the partition's start.
    pub async fn trim(&self, partition: &Partition, before: Position) -> Result<Offset> {
        let parts = self.permit().change_topic(&partition.topic().name)?;
        let call = calls::Trim { log: partition.log().id, before };
        let trimming = parts.partitions.call(partition, self.routing, call);
        let (topic, number) = (partition.topic().name.full(), partition.number());
        self.audited(format!("trim partition {number} of topic {topic} before {before:?}"), trimming).await
    }

    /// What there is to read in a partition, if this node leads it. It asks no other node, and so takes no time.
    pub fn extent(&self, partition: &Partition) -> Result<Extent> {
        let parts = self.permit().consume(&partition.topic().name)?;
        parts.partitions.replica(partition.log().id)?.acknowledged_extent()
    }

    /// What this node's replica holds, if it has one. A follower's may be behind.
    pub fn replica_extent(&self, partition: &Partition) -> Option<Extent> {
        self.permit()
            .locate_records()
            .partitions
            .replica(partition.log().id)
            .ok()
            .map(|replica| replica.applied_extent())
    }

    /// Whether a partition that this node leads checks the producer's sequences. It takes any from one that is new to it.
    pub fn knows_producer(&self, partition: &Partition, producer: i64) -> Result<bool> {
        self.permit().locate_records().partitions.replica(partition.log().id)?.knows_producer(producer)
    }

    /// Whether requests for the partition go on to another node.
    pub fn forwards(&self, partition: &Partition) -> bool {
        self.permit().locate_records().partitions.is_led_elsewhere(partition)
    }
}
