//! Makes this node match the metadata: its peers, its replicas and their settings.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use flotilla_base::{FeatureLevel, LogId, ReplicaId, TopicId};
use flotilla_host as host;
use flotilla_metadata::{Command, Log, Metadata, Topic};
use flotilla_replication::NewGroup;
use futures::future::join_all;

use super::changes::changed_topics;
use crate::{
    Broker, Failure,
    groups::Ledger,
    partition::{PartitionState, Replica},
};

impl Broker {
    /// Each pass looks only at the topics that have changed since the last, so its cost does not grow with their number.
    ///
    /// A restart begins from the controller's last checkpoint, which may be older than the deletions that this node has
    /// carried out. Acting on it would make the deleted replicas again, empty. So no replica is made or deleted until the
    /// metadata is as new as it ever was here: until all of the stored log is applied, or this run has been registered.
    pub(crate) async fn reconcile(self: &Arc<Self>) -> Result<Infallible, Failure> {
        let (stored_entries, mut registered_at) =
            (self.controller.log().indexes().end.0, self.registered_at.subscribe());
        let mut acted_on: Option<Arc<Metadata>> = None;
        let mut _confirming = None;
        loop {
            let (metadata, entries) =
                self.controller.read(|controller, entries| (controller.metadata.clone(), entries));
            let is_current = entries >= stored_entries.min(registered_at.borrow_and_update().unwrap_or(u64::MAX));
            if acted_on.as_ref().is_none_or(|earlier| !Arc::ptr_eq(earlier, &metadata)) {
                let topics = changed_topics(acted_on.take().as_deref(), &metadata);
                self.reconciled_topics.fetch_add(topics.len() as u64, Relaxed);
                let logs = || topics.iter().flat_map(|topic| &topic.partitions).chain(&metadata.coordinators);
                self.node.enrol(&metadata).await?;
                self.controller.place(&metadata.controller);
                if is_current {
                    self.clear_the_way(logs().collect()).await?;
                    self.create_coordinators(&metadata).await?;
                    self.tune_storage(&topics).await?;
                    self.create_replicas(&topics).await?;
                }
                self.configure_replicas(&metadata, &topics);
                self.seize_logs(logs().collect()).await;
                // Metadata from before a wipe speaks of the earlier folder's replicas.
                let is_own =
                    metadata.nodes.get(&self.node.id()).is_some_and(|it| it.incarnation == self.node.incarnation());
                let mut is_complete = is_current;
                if let Some(condemned) = metadata.condemned.get(&self.node.id()).filter(|_| is_own && is_current) {
                    self.delete_condemned(condemned, metadata.level).await?;
                    let confirming = self.clone().confirm_deletion(condemned.clone());
                    _confirming = Some(host::spawn(confirming));
                    // A log that is due back here must be made again, even if its topic does not change.
                    is_complete = !logs().any(|log| condemned.contains(&log.id) && self.own_replica(log).is_some());
                }
                acted_on = is_complete.then(|| metadata.clone());
            }
            if is_current {
                self.reconciled.send_replace(entries);
            }
            tokio::select! {
                () = self.controller.wait_applied(entries + 1) => {}
                _ = registered_at.changed() => {}
            }
        }
    }

    /// The replica of a log that this node's data folder is to hold.
    fn own_replica(&self, log: &Log) -> Option<ReplicaId> {
        log.holders().find(|it| (it.node, it.incarnation) == (self.node.id(), self.node.incarnation()))
    }

    /// The one that it does hold.
    fn held_replica(&self, log: LogId) -> Option<ReplicaId> {
        let partition = self.replicas.read().get(&log).map(|replica| replica.group().replica());
        partition.or_else(|| self.coordinators.read().get(&log).map(|coordinator| coordinator.log.replica()))
    }

    fn new_group<M>(&self, log: &Log, topic: TopicId, machine: M) -> Option<NewGroup<M>> {
        Some(NewGroup { log: log.id, topic, replica: self.own_replica(log)?, founders: log.founders.clone(), machine })
    }

    /// Prepares for the logs that are moving here. One that left and came back may still have its earlier replica.
    async fn clear_the_way(&self, logs: Vec<&Log>) -> Result<(), Failure> {
        let is_arriving = |log: &&Log| {
            let held = || self.held_replica(log.id).map_or(0, |held| held.placement);
            self.own_replica(log).is_some_and(|own| own.placement > 0 && own.placement > held())
        };
        let arriving: BTreeSet<_> = logs.into_iter().filter(is_arriving).map(|log| log.id).collect();
        if arriving.is_empty() {
            return Ok(());
        }
        // A restart must not configure the new replicas from metadata that has the earlier ones.
        self.controller.checkpoint().await?;
        self.delete_replicas(&arriving).await
    }

    async fn create_coordinators(self: &Arc<Self>, metadata: &Metadata) -> Result<(), Failure> {
        let missing = metadata.coordinators.iter().filter(|log| self.coordinator(log.id).is_err());
        let missing: Vec<_> =
            missing.filter_map(|log| self.new_group(log, TopicId::default(), Ledger::default())).collect();
        if !missing.is_empty() {
            self.adopt_coordinators(self.node.create(missing).await?);
        }
        Ok(())
    }

    /// Before a topic's first replica is made, so that none of its settings has to wait for a restart.
    async fn tune_storage(&self, topics: &[&Topic]) -> Result<(), Failure> {
        let is_here = |log: &Log| log.is_on(self.node.id());
        let topics = topics.iter().filter(|topic| topic.partitions.iter().any(is_here));
        let settings: Vec<_> = topics.map(|topic| (topic.id, topic.settings.clone())).collect();
        if settings.is_empty() {
            return Ok(());
        }
        let storage = self.storage.clone();
        Ok(host::blocking(move || storage.tune(&settings)).await?)
    }

    async fn create_replicas(&self, topics: &[&Topic]) -> Result<(), Failure> {
        let mut missing = Vec::new();
        for topic in topics {
            let replicas = self.replicas.read();
            for log in topic.partitions.iter().filter(|log| !replicas.contains_key(&log.id)) {
                missing.extend(self.new_group(log, topic.id, PartitionState::new(log.first_offset, log.first_epoch)));
            }
        }
        if !missing.is_empty() {
            let groups = self.node.create(missing).await?;
            let started = groups.into_iter().map(|group| (group.log().id(), Replica::start(group, &self.upkeep)));
            self.replicas.write().extend(started);
        }
        Ok(())
    }

    fn configure_replicas(&self, metadata: &Metadata, topics: &[&Topic]) {
        for (log, coordinator) in
            metadata.coordinators.iter().filter_map(|log| Some((log, self.coordinator(log.id).ok()?)))
        {
            coordinator.log.place(&log.placement);
        }
        let replicas = self.replicas.read();
        for topic in topics {
            for (log, replica) in topic.partitions.iter().filter_map(|log| Some((log, replicas.get(&log.id)?))) {
                replica.configure(&log.placement, &topic.settings);
            }
        }
    }

    /// Takes the groups that the controller has told this node's replicas to restore.
    async fn seize_logs(&self, logs: Vec<&Log>) {
        let orders = logs.into_iter().filter_map(|log| Some((log.id, log.recoveries.last()?)));
        let own = orders.filter(|(log, recovery)| self.held_replica(*log) == Some(recovery.by));
        let own: Vec<_> = own.map(|(log, recovery)| (log, recovery.term)).collect();
        let seize = |(log, term)| async move {
            if let Ok(replica) = self.replica(log) {
                replica.group().seize(term).await;
            } else if let Ok(coordinator) = self.coordinator(log) {
                coordinator.log.seize(term).await;
            }
        };
        join_all(own.into_iter().map(seize)).await;
    }

    /// The entry that condemns the logs goes to disk first, so that no restart acts on metadata from before it.
    async fn delete_condemned(&self, logs: &BTreeSet<LogId>, level: FeatureLevel) -> Result<(), Failure> {
        // At level 1 the next start may be of release 0.1.0, which acts on its checkpoint at once. That holds all topics.
        if level < FeatureLevel::V2 {
            self.controller.checkpoint().await?
        } else {
            self.controller.log().flush().await?
        }
        self.delete_replicas(logs).await
    }

    async fn delete_replicas(&self, logs: &BTreeSet<LogId>) -> Result<(), Failure> {
        for log in logs {
            self.replicas.write().remove(log);
            self.coordinators.write().remove(log);
        }
        Ok(self.node.delete(logs.clone()).await?)
    }

    async fn confirm_deletion(self: Arc<Self>, logs: BTreeSet<LogId>) {
        let command = Command::ConfirmDeletion { node: self.node.id(), logs };
        while self.commit(command.clone()).await.is_err_and(|error| error.kind.is_retriable()) {}
    }
}
