//! Reading this node's copy of the metadata, and waiting for it to change.

use std::{sync::Arc, time::Duration};

use flotilla_base::{ErrorKind, ReplicaId, Result, TopicId};
use flotilla_metadata::{Log, Metadata, Topic};
use flotilla_replication::{NewReplica, Node, rpc::ELECTION_PATIENCE};
use tokio_util::sync::CancellationToken;

use super::Controller;
use crate::Plan;

impl Controller {
    /// How long a look-up waits for the controller: enough for one failover.
    pub const LOOKUP_PATIENCE: Duration = Duration::from_secs(3);

    pub fn node(&self) -> &Arc<Node> {
        &self.node
    }

    /// What this node tells the controller about itself.
    pub fn registration(&self) -> &flotilla_metadata::Node {
        &self.registration
    }

    /// Cancelled once this node has registered with the controller and caught up with it. Until then its metadata is that
    /// of its last checkpoint.
    pub fn joined(&self) -> &CancellationToken {
        &self.joined
    }

    pub fn has_joined(&self) -> bool {
        self.joined.is_cancelled()
    }

    /// This node's copy, which may be a moment behind the controller's.
    pub fn metadata(&self) -> Arc<Metadata> {
        self.snapshot().0
    }

    /// The same, with the number of entries that it covers, which [`Self::changed_since`] takes.
    pub fn snapshot(&self) -> (Arc<Metadata>, u64) {
        self.raft.read(|state, entries| (state.metadata.clone(), entries))
    }

    /// Looks at this node's copy without sharing it, which would make the next change copy it.
    pub fn read<T>(&self, read: impl FnOnce(&Metadata) -> T) -> T {
        self.raft.read(|state, _| read(&state.metadata))
    }

    /// How many entries this node's copy covers.
    pub fn applied(&self) -> u64 {
        self.raft.read(|_, entries| entries)
    }

    /// Has all that the controller had acknowledged when this was called.
    pub async fn current_metadata(&self) -> Result<Arc<Metadata>> {
        self.catch_up(ELECTION_PATIENCE).await?;
        Ok(self.metadata())
    }

    /// Like [`Self::current_metadata`], but without a controller it gives this node's copy.
    pub async fn recent_metadata(&self) -> Arc<Metadata> {
        let _ = self.catch_up(if self.has_joined() { Duration::ZERO } else { Self::LOOKUP_PATIENCE }).await;
        self.metadata()
    }

    /// Waits until this node's copy covers more than this many entries.
    pub async fn changed_since(&self, entries: u64) {
        self.raft.wait_applied(entries + 1).await;
    }

    /// Waits until this node's copy meets a condition.
    pub async fn once(&self, condition: impl Fn(&Metadata) -> bool) {
        while let (false, entries) = self.raft.read(|state, entries| (condition(&state.metadata), entries)) {
            self.changed_since(entries).await;
        }
    }

    /// Waits until this node leads the controller.
    pub async fn until_leading(&self) {
        self.raft.wait_for_lead(|lead| lead.is_some()).await;
    }

    pub fn topic_with_id(&self, id: TopicId) -> Option<Arc<Topic>> {
        self.raft.read(|state, _| state.topic_with_id(id))
    }

    /// The same topic as this node knows it now, unless it has been deleted.
    pub fn latest(&self, topic: &Topic) -> Result<Arc<Topic>> {
        let latest = self.metadata().topics.get(&topic.name).filter(|latest| latest.id == topic.id).cloned();
        latest.ok_or_else(|| ErrorKind::UnknownTopic.with(format!("topic {} has been deleted", topic.name)))
    }

    /// The reassignments that the metadata calls for, given the nodes that are up.
    pub fn plan(&self) -> Arc<Plan> {
        self.latest_plan.get(self.metadata(), &self.node)
    }

    /// The replica of a log that this node's data folder is to hold.
    pub(crate) fn own_replica(&self, log: &Log) -> Option<ReplicaId> {
        log.holders().find(|it| (it.node, it.incarnation) == (self.node.id(), self.node.incarnation()))
    }

    /// What it takes to make that replica, with `machine` as its first state. `None` if the log is not placed here.
    pub fn new_replica<M>(&self, log: &Log, topic: TopicId, machine: M) -> Option<NewReplica<M>> {
        Some(NewReplica {
            log: log.id,
            topic,
            replica: self.own_replica(log)?,
            initial_voters: log.initial_voters.clone(),
            machine,
        })
    }
}
