//! Reaching the controller from any node: committing commands, and catching up with what it has committed.

use std::{sync::OnceLock, time::Duration};

use flotilla_base::{Error, ErrorKind, LogId, NodeId, Result};
use flotilla_host as host;
use flotilla_metadata::{Command, nodes::Change};
use flotilla_replication::{Proposal, Refusal};
use futures::future::join_all;
use tokio::time;

use crate::{Broker, calls::Call, codec};

/// How long a request waits for an election before it fails.
pub const ELECTION_PATIENCE: Duration = Duration::from_secs(10);
/// How long a node gets to act on a change, which may mean making thousands of replicas.
const RECONCILE_PATIENCE: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
const MAX_COMMAND_BYTES: usize = 1 << 20;

impl Broker {
    /// Commits a command, and waits until every reachable node has acted on it. Commands are safe to repeat.
    pub(crate) async fn commit(&self, mut command: Command) -> Result<()> {
        self.metadata().name_default_factor(&mut command);
        let doubt = OnceLock::new();
        let attempt = || async {
            let result = self.commit_once(command.clone(), false).await;
            if let Err(error @ Error { kind: ErrorKind::OutcomeUnknown, .. }) = &result {
                doubt.get_or_init(|| error.clone());
            }
            result
        };
        // However the later attempts fail, one whose outcome is unknown may still take effect.
        let entries = match self.retrying(ELECTION_PATIENCE, ErrorKind::is_retriable, attempt).await {
            Err(error) if error.kind.is_retriable() => return Err(doubt.into_inner().unwrap_or(error)),
            result => result?,
        };
        self.spread(entries).await;
        Ok(())
    }

    /// Waits until every reachable node has acted on this many entries.
    pub(crate) async fn spread(&self, entries: u64) {
        let metadata = self.metadata();
        let is_member = |node: &NodeId| *node != self.node.id() && metadata.nodes.contains_key(node);
        let peers = self.node.reachable().into_keys().filter(is_member);
        let spread = join_all(peers.map(|node| self.call::<()>(node, Call::AwaitReconciled { entries })));
        // The change is made whatever a node says, and one that has missed it catches up when it is asked about it.
        let _ = tokio::join!(spread, self.await_reconciled(entries));
    }

    pub(crate) async fn commit_once(&self, command: Command, may_relay: bool) -> Result<u64> {
        match self.controller_node() {
            Ok(leader) if leader == self.node.id() => self.commit_here(&command).await,
            Ok(leader) => self.call(leader, Call::Command { command, relay: false }).await,
            Err(unavailable) => match self.node.reachable().into_keys().find(|node| *node != self.node.id()) {
                Some(peer) if may_relay => self.call(peer, Call::Command { command, relay: true }).await,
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
        self.controller.propose(Proposal { command, ..Proposal::default() }).map_err(refused)?.await.map_err(refused)?
    }

    /// Waits until this node knows everything that the controller had acknowledged when this was called.
    pub(crate) async fn catch_up(&self, patience: Duration) -> Result<()> {
        let read_index = || async {
            match self.controller_node()? {
                leader if leader == self.node.id() => self.read_index_here().await,
                leader => self.call(leader, Call::ReadIndex).await,
            }
        };
        let entries = self.retrying(patience, ErrorKind::is_retriable, read_index).await?;
        time::timeout(ELECTION_PATIENCE, self.controller.wait_applied(entries))
            .await
            .map_err(|_| behind(self.node.id()))
    }

    pub(crate) async fn read_index_here(&self) -> Result<u64> {
        Ok(self.controller.confirmed_lead().await.ok_or_else(no_controller)?.index.0 + 1)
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
            match self.retrying(ELECTION_PATIENCE / 2, ErrorKind::is_retriable, register).await {
                Err(error) if error.kind.is_retriable() => tracing::warn!("waiting to join the cluster: {error}"),
                result => break result?,
            }
        };
        self.registered_at.send_replace(Some(entries));
        while let Err(error) = self.await_reconciled(entries).await {
            tracing::warn!("waiting to join the cluster: {error}");
        }
        Ok(())
    }

    /// Repeats an attempt, as leaders change, until it ends other than with an error that `is_passing`.
    pub(crate) async fn retrying<T, F: Future<Output = Result<T>>>(
        &self,
        patience: Duration,
        is_passing: impl Fn(ErrorKind) -> bool,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T> {
        let (deadline, mut leaders) = (host::now() + patience, self.node.leaders_changed());
        loop {
            match attempt().await {
                Err(error) if is_passing(error.kind) && host::now() < deadline => {
                    let _ = time::timeout(RETRY_INTERVAL, leaders.changed()).await;
                    // Thousands of groups may be changing leader, one after another.
                    time::sleep(RETRY_INTERVAL / 20).await;
                }
                result => return result,
            }
        }
    }

    pub(crate) fn controller_node(&self) -> Result<NodeId> {
        self.node.leader(LogId::CONTROLLER).filter(|leader| leader.ready).map(|it| it.node).ok_or_else(no_controller)
    }
}

fn no_controller() -> Error {
    ErrorKind::Unavailable
        .with("the controller has no leader: it needs a majority of its voters to be up and connected")
}

fn behind(node: NodeId) -> Error {
    ErrorKind::Unavailable.with(format!("node {node} is still catching up with the controller"))
}
