//! Reaching the controller from any node: committing commands, and catching up with what it has committed.

mod calls;
mod reading;
mod upgrade;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use flotilla_base::{Error, ErrorKind, LogId, NodeId, ReplicaId, Result, TopicId};
use flotilla_metadata::{Command, Metadata, nodes::Change};
use flotilla_replication::{
    self as replication, NewReplica, Node, Proposal, RaftGroup, Refusal, codec,
    rpc::{ELECTION_PATIENCE, Routing},
};
use futures::future::join_all;
use tokio::{sync::watch, time};
use tokio_util::sync::CancellationToken;

pub(crate) use self::calls::{AwaitReconciled, Commit, ReadIndex};
use crate::{ControllerState, plan::LatestPlan};

/// How long a node gets to act on a change, which may mean making thousands of replicas.
const RECONCILE_PATIENCE: Duration = Duration::from_secs(30);
const MAX_COMMAND_BYTES: usize = 1 << 20;

pub struct Controller {
    pub(crate) node: Arc<Node>,
    pub(crate) raft: RaftGroup<ControllerState>,
    /// What this node tells the controller about itself.
    registration: flotilla_metadata::Node,
    /// How many of the controller's entries there were when it registered this run of the node.
    pub(crate) registered_at: watch::Sender<Option<u64>>,
    /// How many of the controller's entries this node has acted on, by making and deleting replicas.
    pub(crate) reconciled: watch::Sender<u64>,
    joined: CancellationToken,
    latest_plan: LatestPlan,
}

impl Controller {
    /// Starts this node's replica of the controller, making it first if the node is new.
    pub async fn open(node: Arc<Node>, registration: flotilla_metadata::Node) -> replication::Result<Arc<Self>> {
        let raft = match node.open_stored().await?.pop() {
            Some(stored) => stored,
            None => node.create(vec![first_replica(&node)]).await?.remove(0),
        };
        let (registered_at, reconciled, joined, latest_plan) = Default::default();
        Ok(Arc::new(Self { node, raft, registration, registered_at, reconciled, joined, latest_plan }))
    }

    /// Commits a command, and waits until every reachable node has acted on it. Commands are safe to repeat.
    pub async fn commit(&self, mut command: Command) -> Result<()> {
        self.metadata().name_default_factor(&mut command);
        let unknown_outcome = OnceLock::new();
        let attempt = || async {
            let result = self.commit_once(command.clone(), false).await;
            if let Err(error @ Error { kind: ErrorKind::OutcomeUnknown, .. }) = &result {
                unknown_outcome.get_or_init(|| error.clone());
            }
            result
        };
        // However the later attempts fail, one whose outcome is unknown may still take effect.
        let entries = match self.node.retrying(ELECTION_PATIENCE, ErrorKind::is_retriable, attempt).await {
            Err(error) if error.kind.is_retriable() => return Err(unknown_outcome.into_inner().unwrap_or(error)),
            result => result?,
        };
        self.spread(entries).await;
        Ok(())
    }

    /// Waits until every reachable node has acted on this many entries.
    pub async fn spread(&self, entries: u64) {
        let metadata = self.metadata();
        let is_member = |node: &NodeId| *node == self.node.id() || metadata.nodes.contains_key(node);
        let nodes = self.node.reachable().into_keys().filter(is_member);
        // The change is made whatever a node says, and one that has missed it catches up when it is asked about it.
        join_all(nodes.map(|node| self.node.call(node, AwaitReconciled { entries }, self))).await;
    }

    async fn commit_once(&self, command: Command, may_relay: bool) -> Result<u64> {
        match self.leader() {
            Ok(leader) => self.node.call(leader, Commit { command, relay: false }, self).await,
            Err(unavailable) => match self.node.reachable().into_keys().find(|node| *node != self.node.id()) {
                Some(peer) if may_relay => self.node.call(peer, Commit { command, relay: true }, self).await,
                _ => Err(unavailable),
            },
        }
    }

    pub(crate) async fn commit_here(&self, command: &Command) -> Result<u64> {
        if let Command::Register { id, node } = command
            && self.node.reachable().get(id).is_some_and(|running| *running != node.incarnation)
        {
            return Err(ErrorKind::Unavailable.with(format!("another node is running with the id {id}")));
        }
        let is_recovery = matches!(command, Command::Nodes(Change::Recover { .. }));
        if !is_recovery && self.metadata().generation < self.node.generation().number {
            return Err(ErrorKind::Unavailable.with("the controller is being recovered"));
        }
        let command = codec::encode(command);
        if command.len() > MAX_COMMAND_BYTES {
            return Err(ErrorKind::InvalidRequest.with(format!("the change takes over {MAX_COMMAND_BYTES} bytes")));
        }
        let refused = |refusal| match refusal {
            Refusal::OutcomeUnknown => {
                ErrorKind::OutcomeUnknown.with("the controller lost its leader, so the change may or may not be made")
            }
            _ => no_controller(),
        };
        self.raft.propose(Proposal { command, ..Proposal::default() }).map_err(refused)?.await.map_err(refused)?
    }

    /// Waits until this node knows everything that the controller had acknowledged when this was called.
    pub async fn catch_up(&self, patience: Duration) -> Result<()> {
        let read_index = || async { self.node.call(self.leader()?, ReadIndex, self).await };
        let entries = self.node.retrying(patience, ErrorKind::is_retriable, read_index).await?;
        time::timeout(ELECTION_PATIENCE, self.raft.wait_applied(entries)).await.map_err(|_| behind(self.node.id()))
    }

    async fn read_index_here(&self) -> Result<u64> {
        Ok(self.raft.confirmed_lead().await.ok_or_else(no_controller)?.index.0 + 1)
    }

    pub(crate) async fn await_reconciled(&self, entries: u64) -> Result<()> {
        let mut reconciled = self.reconciled.subscribe();
        let waiting = time::timeout(RECONCILE_PATIENCE, reconciled.wait_for(|reconciled| *reconciled >= entries));
        waiting.await.map(drop).map_err(|_| behind(self.node.id()))
    }

    /// Registers this node, for as long as that takes. It fails only if the cluster refuses the node.
    pub(crate) async fn join(&self) -> Result<()> {
        let register = || async {
            let command = Command::Register { id: self.node.id(), node: self.registration.clone() };
            self.commit_once(command, true).await
        };
        let entries = loop {
            match self.node.retrying(ELECTION_PATIENCE / 2, ErrorKind::is_retriable, register).await {
                Err(error) if error.kind.is_retriable() => tracing::warn!("waiting to join the cluster: {error}"),
                result => break result?,
            }
        };
        self.registered_at.send_replace(Some(entries));
        while let Err(error) = self.await_reconciled(entries).await {
            tracing::warn!("waiting to join the cluster: {error}");
        }
        tracing::info!(node = %self.node.id(), cluster = %self.node.bootstrap().cluster, "joined the cluster");
        self.joined.cancel();
        Ok(())
    }

    /// The node that leads the controller.
    pub fn leader(&self) -> Result<NodeId> {
        self.node.route(LogId::CONTROLLER, Routing::Forward).map_err(|_| no_controller())
    }
}

fn no_controller() -> Error {
    ErrorKind::Unavailable
        .with("the controller has no leader: it needs a majority of its voters to be up and connected")
}

fn behind(node: NodeId) -> Error {
    ErrorKind::Unavailable.with(format!("node {node} is still catching up with the controller"))
}

fn first_replica(node: &Node) -> NewReplica<ControllerState> {
    let bootstrap = node.bootstrap();
    let metadata = Metadata::found(bootstrap.cluster, &bootstrap.initial_voters);
    NewReplica {
        log: LogId::CONTROLLER,
        topic: TopicId::default(),
        replica: ReplicaId { node: node.id(), incarnation: node.incarnation(), placement: 0 },
        initial_voters: metadata.controller.voters.clone(),
        machine: ControllerState::new(Arc::new(metadata)),
    }
}
