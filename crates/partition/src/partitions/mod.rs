//! This node's replicas, and the way to the leader of any partition.

pub mod calls;
mod hosting;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use flotilla_base::{Error, ErrorKind, LogId, NodeId, Result};
use flotilla_controller::Controller;
use flotilla_host::{self as host, BlockingPool, Task};
use flotilla_memory::Pool;
use flotilla_replication::{
    Budget, Node,
    rpc::{Call, NoRoute, Observe, Routing},
};
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::{BoxFuture, join_all},
    stream,
};
use parking_lot::RwLock;

use self::calls::{Append, Extents, Locate};
use crate::{
    Appended, Extent, Isolation, Located, OpenTransaction, Partition, Position, Prepared, Replica,
    replica::{Cleaner, not_leader},
    schemas::Schemas,
};

/// How many compressed batches are expanded at once, which bounds the memory for that.
const DECOMPRESSORS: usize = 2;
/// How many partitions one request asks about at a time.
const CONCURRENT_LOOKUPS: usize = 64;

/// Ready when the batch is on the disk of every in-sync replica. Dropping it does not cancel the write.
pub type PendingAppend = BoxFuture<'static, Result<Appended>>;

pub struct Partitions {
    node: Arc<Node>,
    controller: Arc<Controller>,
    /// Each with the task that cleans its log.
    replicas: RwLock<HashMap<LogId, (Replica, Task)>>,
    cleaner: Cleaner,
    /// The memory for records that this node reads for a peer's client.
    forwarded: Arc<Pool>,
    /// For work that expands a compressed batch, or parses its values.
    pub decompressors: BlockingPool,
    pub schemas: Schemas,
}

impl Partitions {
    /// Starts the replicas that the node has stored.
    pub async fn open(controller: Arc<Controller>, forwarded: Arc<Pool>) -> flotilla_replication::Result<Arc<Self>> {
        let partitions = Self {
            node: controller.node().clone(),
            replicas: RwLock::default(),
            cleaner: Cleaner::once(controller.joined().clone()),
            decompressors: BlockingPool::new(DECOMPRESSORS),
            schemas: Schemas::default(),
            controller,
            forwarded,
        };
        partitions.adopt(partitions.node.open_stored().await?);
        Ok(Arc::new(partitions))
    }

    /// Queues a batch on its partition's leader, behind the earlier ones. After an error from this first step, nothing
    /// is stored. The budget is held until the batch is done with.
    pub async fn append(
        &self,
        partition: &Partition,
        routing: Routing,
        batch: Prepared,
        budget: Option<Budget>,
    ) -> Result<PendingAppend> {
        let (log, batch) = (partition.log().id, batch.held_to_majority(partition));
        let pending = match self.route(partition, routing)? {
            leader if leader == self.node.id() => self.replica(log)?.append(batch, budget).map(FutureExt::boxed),
            leader => {
                let sent = self.node.send(leader, Append { log, batch }).await;
                // A task of its own gives the budget back even if the caller is slow to collect the answer.
                let answering = sent.map(|answer| host::spawn_detached(answer.inspect(move |_| drop(budget))));
                let stopped = |_| Err(ErrorKind::OutcomeUnknown.with("the node is stopping"));
                answering.map(|task| task.map(move |answer| answer.unwrap_or_else(stopped)).boxed())
            }
        };
        let (pending, partition) = (pending.map_err(|error| about(partition, error))?, partition.clone());
        Ok(pending.map(move |result| result.map_err(|error| about(&partition, error))).boxed())
    }

    /// Makes one of [`calls`] on the node that leads a partition.
    pub async fn call<C: Call<Part = Self>>(
        &self,
        partition: &Partition,
        routing: Routing,
        call: C,
    ) -> Result<C::Answer> {
        self.node.call(self.route(partition, routing)?, call, self).await.map_err(|error| about(partition, error))
    }

    /// The node that serves a partition's requests.
    pub fn route(&self, partition: &Partition, routing: Routing) -> Result<NodeId> {
        self.node.route(partition.log().id, routing).map_err(|why| match why {
            NoRoute::LedBy(leader) => ErrorKind::NotLeader.with(format!("node {leader} leads {partition}")),
            NoRoute::NoLeader => {
                self.controller.latest(partition.topic()).err().unwrap_or_else(|| self.leaderless(partition))
            }
        })
    }

    /// Fails if the partition takes no records, because one of its in-sync replicas has no room for them.
    pub fn check_disks(&self, partition: &Partition) -> Result<()> {
        self.node
            .full_node_of(partition.log().id)
            .map_or(Ok(()), |node| Err(about(partition, crate::replica::disk_full(node))))
    }

    pub fn is_led_elsewhere(&self, partition: &Partition) -> bool {
        matches!(self.node.route(partition.log().id, Routing::LeaderOnly), Err(NoRoute::LedBy(_)))
    }

    /// This node's replica of a log. It fails with `NotLeader` if there is none.
    pub fn replica(&self, log: LogId) -> Result<Replica> {
        self.replicas.read().get(&log).map(|(replica, _)| replica.clone()).ok_or_else(not_leader)
    }

    pub fn replicas(&self) -> Vec<Replica> {
        self.replicas.read().values().map(|(replica, _)| replica.clone()).collect()
    }

    /// The transactions that are open in the logs that this node leads.
    pub fn open_transactions(&self) -> Vec<(LogId, OpenTransaction)> {
        let open_in = |(&log, (replica, _)): (&LogId, &(Replica, Task))| {
            replica.open_transactions().into_iter().flatten().map(move |open| (log, open))
        };
        self.replicas.read().iter().flat_map(open_in).collect()
    }

    /// Finds a position in each partition, waiting out elections.
    pub async fn locate_all(
        &self,
        partitions: Vec<Partition>,
        routing: Routing,
        isolation: Isolation,
        position: impl Fn(&Partition) -> Position + Send + Sync,
    ) -> Result<Vec<(Partition, Located)>> {
        let locate = |partition: Partition| async {
            let call = || Locate { log: partition.log().id, position: position(&partition), isolation };
            let located = self.node.patiently(|| self.call(&partition, routing, call())).await?;
            Ok((partition, located))
        };
        stream::iter(partitions).map(locate).buffered(CONCURRENT_LOOKUPS).try_collect().await
    }

    /// What these logs hold, with one call to each leader. A log that has no leader is left out.
    pub async fn extents(&self, logs: Vec<LogId>) -> HashMap<LogId, Extent> {
        let mut by_leader = BTreeMap::<_, Vec<_>>::new();
        for (log, leader) in logs.into_iter().filter_map(|log| Some((log, self.node.leader(log)?))) {
            by_leader.entry(leader.node).or_default().push(log);
        }
        let ask = |(node, logs)| self.node.call(node, Observe::new(Extents(logs)), self);
        join_all(Vec::from_iter(by_leader.into_iter().map(ask))).await.into_iter().flatten().flatten().collect()
    }

    /// What each partition holds, or `None` where it has no leader just now.
    pub async fn extents_of(&self, partitions: &[Partition]) -> Vec<Option<Extent>> {
        let extents = self.extents(Vec::from_iter(partitions.iter().map(|it| it.log().id))).await;
        partitions.iter().map(|partition| extents.get(&partition.log().id).copied()).collect()
    }

    /// Like [`Self::extents`], but a replica here that is in sync is as good as the leader, and takes no call.
    pub async fn nearest_extents(&self, logs: HashSet<LogId>) -> HashMap<LogId, Extent> {
        let is_current = |log| self.node.leader(log).is_none_or(|leader| leader.in_sync.contains(&self.node.id()));
        let here = |&log: &LogId| Some((log, self.replica(log).ok().filter(|_| is_current(log))?.applied_extent()));
        let mut extents: HashMap<_, _> = logs.iter().filter_map(here).collect();
        let elsewhere: Vec<_> = logs.into_iter().filter(|log| !extents.contains_key(log)).collect();
        extents.extend(self.extents(elsewhere).await);
        extents
    }

    fn leaderless(&self, partition: &Partition) -> Error {
        let why = match self.node.storage().damaged_logs().borrow().contains(&partition.log().id) {
            true => format!("its replica on node {} is damaged, and has not been mended", self.node.id()),
            false => "it needs a majority of its replicas to be up and connected".to_owned(),
        };
        ErrorKind::Unavailable.with(format!("{partition} has no leader: {why}"))
    }
}

/// A replica knows only its log, so its errors get the partition's name here.
fn about(partition: &Partition, error: Error) -> Error {
    error.kind.with(format!("{partition}: {error}"))
}
