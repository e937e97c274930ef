//! Makes this node match the metadata: its peers, its replicas and their settings.

mod changes;
mod recovery;

use std::{
    collections::BTreeSet,
    convert::Infallible,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use flotilla_base::{FeatureLevel, LogId};
use flotilla_host as host;
use flotilla_metadata::{Command, Log, Metadata, Topic, nodes::Survivor};
use flotilla_replication::{Node, Result};
use futures::future::{BoxFuture, join_all};

use self::changes::changed_topics;
pub(crate) use self::recovery::{Survey, SurveyController};
use crate::Controller;

/// A part that keeps the replicas of one kind of log, such as those of partitions.
pub trait ReplicaOwner: Send + Sync {
    /// Makes and starts those of its replicas that belong on this node and are missing. `topics` are those that changed.
    fn create<'a>(&'a self, metadata: &'a Metadata, topics: &'a [&'a Topic]) -> BoxFuture<'a, Result<()>>;

    /// Tells its replicas where they belong, and what their settings are.
    fn configure(&self, metadata: &Metadata, topics: &[&Topic]);

    /// Lets go of replicas that are about to be deleted. Some of the logs may not be its own.
    fn forget(&self, logs: &BTreeSet<LogId>);

    /// What its replica of a log holds, committed or not. `None` if it has no such replica.
    fn inspect(&self, log: LogId) -> BoxFuture<'_, Option<io::Result<Survivor>>>;
}

pub struct Reconciler {
    node: Arc<Node>,
    pub(crate) controller: Arc<Controller>,
    owners: Vec<Arc<dyn ReplicaOwner>>,
    topics_seen: AtomicU64,
}

impl Reconciler {
    pub fn new(controller: Arc<Controller>, owners: Vec<Arc<dyn ReplicaOwner>>) -> Arc<Self> {
        Arc::new(Self { node: controller.node.clone(), controller, owners, topics_seen: AtomicU64::new(0) })
    }

    /// How many topics it has looked at since the node started.
    pub fn topics_seen(&self) -> u64 {
        self.topics_seen.load(Relaxed)
    }

    /// Each pass looks only at the topics that have changed since the last, so its cost does not grow with their number.
    ///
    /// A restart begins from the controller's last checkpoint, which may be older than the deletions that this node has
    /// carried out. Acting on it would make the deleted replicas again, empty. So no replica is made or deleted until the
    /// metadata is as new as it ever was here: until all of the stored log is applied, or this run has been registered.
    pub(crate) async fn run(self: &Arc<Self>) -> Result<Infallible> {
        let (stored_entries, mut registered_at) =
            (self.controller.raft.log().indexes().end.0, self.controller.registered_at.subscribe());
        let mut acted_on: Option<Arc<Metadata>> = None;
        let mut _confirming = None;
        loop {
            let (metadata, entries) = self.controller.snapshot();
            let is_current = entries >= stored_entries.min(registered_at.borrow_and_update().unwrap_or(u64::MAX));
            if acted_on.as_ref().is_none_or(|earlier| !Arc::ptr_eq(earlier, &metadata)) {
                let topics = changed_topics(acted_on.take().as_deref(), &metadata);
                self.topics_seen.fetch_add(topics.len() as u64, Relaxed);
                let logs = || topics.iter().flat_map(|topic| &topic.partitions).chain(&metadata.coordinators);
                self.node.enrol(&metadata).await?;
                self.controller.raft.place(&metadata.controller);
                if is_current {
                    self.clear_the_way(logs().collect()).await?;
                    for owner in &self.owners {
                        owner.create(&metadata, &topics).await?;
                    }
                }
                self.owners.iter().for_each(|owner| owner.configure(&metadata, &topics));
                self.force_memberships(logs().collect()).await;
                // Metadata from before a wipe speaks of the earlier folder's replicas.
                let is_own =
                    metadata.nodes.get(&self.node.id()).is_some_and(|it| it.incarnation == self.node.incarnation());
                let mut is_complete = is_current;
                if let Some(pending_deletion) =
                    metadata.pending_deletion.get(&self.node.id()).filter(|_| is_own && is_current)
                {
                    self.delete_pending(pending_deletion, metadata.level).await?;
                    let confirming = self.clone().confirm_deletion(pending_deletion.clone());
                    _confirming = Some(host::spawn(confirming));
                    // A log that is due back here must be made again, even if its topic does not change.
                    is_complete = !logs()
                        .any(|log| pending_deletion.contains(&log.id) && self.controller.own_replica(log).is_some());
                }
                acted_on = is_complete.then(|| metadata.clone());
            }
            if is_current {
                self.controller.reconciled.send_replace(entries);
            }
            tokio::select! {
                () = self.controller.changed_since(entries) => {}
                _ = registered_at.changed() => {}
            }
        }
    }

    /// Prepares for the logs that are moving here. One that left and came back may still have its earlier replica.
    async fn clear_the_way(&self, logs: Vec<&Log>) -> Result<()> {
        let is_arriving = |log: &&Log| {
            let held = || self.node.replica_of(log.id).map_or(0, |held| held.placement);
            self.controller.own_replica(log).is_some_and(|own| own.placement > 0 && own.placement > held())
        };
        let arriving: BTreeSet<_> = logs.into_iter().filter(is_arriving).map(|log| log.id).collect();
        if arriving.is_empty() {
            return Ok(());
        }
        // A restart must not configure the new replicas from metadata that has the earlier ones.
        self.controller.raft.checkpoint().await?;
        self.delete_replicas(&arriving).await
    }

    /// Takes by force the Raft groups that the controller has told this node's replicas to restore.
    async fn force_memberships(&self, logs: Vec<&Log>) {
        let orders = logs.into_iter().filter_map(|log| Some((log.id, log.recoveries.last()?)));
        let own = orders.filter(|(log, recovery)| self.node.replica_of(*log) == Some(recovery.by));
        join_all(Vec::from_iter(own.map(|(log, recovery)| self.node.force_membership(log, recovery.term)))).await;
    }

    /// The entry that marks the logs for deletion goes to disk first, so that no restart acts on metadata from before it.
    async fn delete_pending(&self, logs: &BTreeSet<LogId>, level: FeatureLevel) -> Result<()> {
        // At level 1 the next start may be of release 0.1.0, which acts on its checkpoint at once. That holds all topics.
        if level < FeatureLevel::V2 {
            self.controller.raft.checkpoint().await?
        } else {
            self.controller.raft.log().flush().await?
        }
        self.delete_replicas(logs).await
    }

    async fn delete_replicas(&self, logs: &BTreeSet<LogId>) -> Result<()> {
        self.owners.iter().for_each(|owner| owner.forget(logs));
        self.node.delete(logs.clone()).await
    }

    async fn confirm_deletion(self: Arc<Self>, logs: BTreeSet<LogId>) {
        let command = Command::ConfirmDeletion { node: self.node.id(), logs };
        while self.controller.commit(command.clone()).await.is_err_and(|error| error.kind.is_retriable()) {}
    }
}
