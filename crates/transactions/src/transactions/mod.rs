//! This node's transaction coordinators, and the way to the coordinator of any transactional id.

mod abandoned;
mod calls;
mod coordinator;
mod markers;
mod timeouts;

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use flotilla_base::{
    Error, ErrorKind, FeatureLevel, LogId, NodeId, Result, TransactionFault, TransactionalId,
    limits::MAX_TRANSACTION_TIMEOUT_MS,
};
use flotilla_controller::Controller;
use flotilla_host::{Instant, Tasks};
use flotilla_partition::{Outcome, Partitions, TransactionKey};
use flotilla_replication::{
    Node,
    rpc::{Call, NoRoute, Routing},
};
use futures::future::try_join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use self::abandoned::Fate;
use self::{
    calls::{Describe, List, Submit},
    coordinator::Watched,
    markers::MarkerWriter,
};
use crate::{
    CoordinatorLogs, Description, Participant, ProducerEpoch, Statistics, coordinator_log,
    id_state::{Standing, check_size},
    request::{Proof, Request},
};

/// A Kafka client's connection.
#[derive(Debug, Clone, Copy)]
pub struct Connection {
    /// Random.
    pub id: u64,
    pub accepted: Instant,
}

/// How a producer tells one of its transactions from the next.
#[derive(Debug, Clone, Copy)]
pub enum Protocol {
    /// Kafka's old protocol, in which it does not. Its coordinator has to go by the connection.
    SharedEpoch(Connection),
    /// Version 2 of Kafka's protocol, and gRPC: ending a transaction gives the producer its next epoch.
    OwnEpoch,
}

/// How a partition or group comes to be part of a transaction.
#[derive(Debug, Clone, Copy)]
pub enum Joining {
    Add(Protocol),
    /// The producer must have added it before.
    Verify,
}

/// How long a request that ends a transaction waits.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Until {
    /// Until its decision is acknowledged, as in Kafka.
    Decided,
    /// Until its markers are too, so that a commit can be read at once. After a second, the decision is enough.
    Marked,
}

#[derive(Default)]
struct Counters {
    committed: AtomicU64,
    aborted: AtomicU64,
    timed_out: AtomicU64,
    abandoned: AtomicU64,
}

pub struct Transactions {
    node: Arc<Node>,
    controller: Arc<Controller>,
    partitions: Arc<Partitions>,
    logs: Arc<dyn CoordinatorLogs>,
    markers: Arc<MarkerWriter>,
    /// The transactions of the logs that this node leads.
    watched: Mutex<HashMap<TransactionKey, Watched>>,
    /// The transactional id of each producer that has lately enlisted through this node, or has a transaction open in a
    /// partition that it leads. A transaction's key does not name the id, and rights go by that.
    owners: Mutex<HashMap<i64, TransactionalId>>,
    /// A list may take tens of megabytes until its reader has left out what it may not see, so one is made at a time.
    listing: tokio::sync::Mutex<()>,
    counters: Counters,
}

impl Transactions {
    pub fn new(controller: Arc<Controller>, partitions: Arc<Partitions>, logs: Arc<dyn CoordinatorLogs>) -> Arc<Self> {
        let markers =
            MarkerWriter { controller: controller.clone(), partitions: partitions.clone(), logs: logs.clone() };
        let (node, markers, (watched, owners, listing, counters)) =
            (controller.node().clone(), Arc::new(markers), Default::default());
        Arc::new(Self { node, controller, partitions, logs, markers, watched, owners, listing, counters })
    }

    pub fn start(self: &Arc<Self>, tasks: &Tasks) {
        tasks.spawn("transaction time-outs", self.clone().enforce_timeouts());
        tasks.spawn("transactional ids", self.clone().expire_ids());
        tasks.spawn("abandoned transactions", self.clone().resolve_abandoned());
    }

    pub fn coordinator_of(&self, id: &TransactionalId) -> Result<NodeId> {
        self.route(self.log_of(id), Routing::Forward)
    }

    /// Gives the id to a new producer, once whatever the last one left open has been aborted in all its participants.
    /// With `expected`, it only moves that producer on to its next epoch, and a retry gets the same answer.
    pub async fn init(
        &self,
        id: &TransactionalId,
        timeout_ms: i64,
        expected: Option<ProducerEpoch>,
        routing: Routing,
    ) -> Result<ProducerEpoch> {
        if !(1..=MAX_TRANSACTION_TIMEOUT_MS.into()).contains(&timeout_ms) {
            return Err(TransactionFault::InvalidTimeout.with(format!(
                "a transaction's time-out must be from 1 to {MAX_TRANSACTION_TIMEOUT_MS} ms, and {timeout_ms} is not"
            )));
        }
        Ok(self
            .ask(id, Request::Init { timeout_ms: timeout_ms as u32, expected }, Until::Marked, routing)
            .await?
            .holder)
    }

    /// Returns the open transaction, once these are part of it.
    pub async fn enlist(
        &self,
        id: &TransactionalId,
        by: ProducerEpoch,
        participants: BTreeSet<Participant>,
        joining: Joining,
        routing: Routing,
    ) -> Result<TransactionKey> {
        check_size(participants.iter())?;
        let request = match joining {
            Joining::Add(Protocol::SharedEpoch(it)) => Request::Add { by, participants, connection: Some(it.id) },
            Joining::Add(Protocol::OwnEpoch) => Request::Add { by, participants, connection: None },
            Joining::Verify => Request::Verify { by, participants },
        };
        let open = self.ask(id, request, Until::Decided, routing).await?.open;
        self.owners.lock().insert(by.id, id.clone());
        open.ok_or_else(|| ErrorKind::Internal.with("a transaction that has participants is not open"))
    }

    /// The transaction that the producer has open in all of these partitions, if this node leads them. Its later batches
    /// need no word from the coordinator, since a partition refuses those that come after the marker.
    pub fn open_in(&self, id: &TransactionalId, by: ProducerEpoch, logs: &[LogId]) -> Option<TransactionKey> {
        let open_in = |log: &LogId| self.partitions.replica(*log).ok()?.open_transaction_of(by.id).ok()?;
        let is_owner = self.owners.lock().get(&by.id) == Some(id);
        let key = open_in(logs.first()?).filter(|it| is_owner && it.epoch == i32::from(by.epoch));
        key.filter(|_| logs[1..].iter().all(|log| open_in(log) == key))
    }

    /// Commits or aborts, and returns what the producer is to go on with. It is safe to repeat.
    pub async fn end(
        &self,
        id: &TransactionalId,
        by: ProducerEpoch,
        outcome: Outcome,
        protocol: Protocol,
        until: Until,
        routing: Routing,
    ) -> Result<ProducerEpoch> {
        let proof = match protocol {
            Protocol::SharedEpoch(it) => Some(Proof { connection: it.id, known_before: self.open_before(id, it) }),
            Protocol::OwnEpoch => None,
        };
        Ok(self.ask(id, Request::End { by, outcome, proof }, until, routing).await?.holder)
    }

    /// Aborts a transaction if it is still open, and fences its producer. It fails if that one has committed.
    pub async fn abort(&self, id: &TransactionalId, transaction: TransactionKey) -> Result<()> {
        self.ask(id, Request::Abort(transaction), Until::Marked, Routing::Forward).await.map(drop)
    }

    pub async fn describe(&self, id: &TransactionalId, routing: Routing) -> Result<Description> {
        self.call(self.log_of(id), routing, Describe { id: id.clone() }).await.map_err(|error| about(id, error))
    }

    /// Every id, or only those whose transaction has not ended. With [`Routing::LeaderOnly`], it leaves out those that
    /// other nodes coordinate.
    pub async fn list(&self, only_busy: bool, routing: Routing) -> Result<Vec<Description>> {
        let _turn = self.listing.lock().await;
        let is_wanted = |log: &LogId| !matches!(self.node.route(*log, routing), Err(NoRoute::LedBy(_)));
        let logs = self.coordinator_logs().into_iter().filter(is_wanted);
        Ok(try_join_all(logs.map(|log| self.call(log, routing, List { log, only_busy }))).await?.concat())
    }

    pub fn statistics(&self) -> Statistics {
        let Counters { committed, aborted, timed_out, abandoned } = &self.counters;
        let [committed, aborted, timed_out, abandoned] =
            [committed, aborted, timed_out, abandoned].map(|it| it.load(Relaxed));
        let mut all = Statistics { committed, aborted, timed_out, abandoned, ..Statistics::default() };
        let metadata = self.controller.metadata();
        for log in self.coordinator_logs() {
            let _ = self.logs.read(log, |table| {
                let started = table.transactions().map(|(_, _, transaction)| transaction.started_ms);
                all.oldest_started_ms = started.chain(all.oldest_started_ms).min();
                all.ids += table.ids.len();
                all.transactions += table.transactions().count();
                all.usage.extend(table.loads.usage(&metadata));
            });
        }
        all
    }

    async fn ask(&self, id: &TransactionalId, request: Request, until: Until, routing: Routing) -> Result<Standing> {
        let submit = Submit { id: id.clone(), request, until };
        self.call(self.log_of(id), routing, submit).await.map_err(|error| about(id, error))
    }

    async fn call<C: Call<Part = Self>>(&self, log: LogId, routing: Routing, call: C) -> Result<C::Answer> {
        self.node.call(self.route(log, routing)?, call, self).await
    }

    fn route(&self, log: LogId, routing: Routing) -> Result<NodeId> {
        self.controller.read(|metadata| metadata.require_level(FeatureLevel::V2, "a transaction"))?;
        self.node.route(log, routing).map_err(NoRoute::to_coordinator)
    }

    /// None at feature level 1, which has no transactions.
    fn coordinator_logs(&self) -> Vec<LogId> {
        self.controller
            .read(|it| it.coordinators.iter().filter(|_| it.level >= FeatureLevel::V2).map(|it| it.id).collect())
    }

    fn log_of(&self, id: &TransactionalId) -> LogId {
        self.controller.read(|metadata| coordinator_log(metadata, id.full()))
    }
}

fn about(id: &TransactionalId, error: Error) -> Error {
    error.kind.with(format!("transactional id {id}: {error}"))
}
