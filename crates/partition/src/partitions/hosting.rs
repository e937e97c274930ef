//! Making, configuring and letting go of this node's replicas, as the controller says.

use std::{collections::BTreeSet, io};

use flotilla_base::LogId;
use flotilla_controller::ReplicaOwner;
use flotilla_host as host;
use flotilla_metadata::{Log, Metadata, Topic, nodes::Survivor};
use flotilla_replication::{RaftGroup, Result};
use futures::{FutureExt, future::BoxFuture};

use super::Partitions;
use crate::{PartitionState, Replica};

impl Partitions {
    pub(super) fn adopt(&self, groups: Vec<RaftGroup<PartitionState>>) {
        let start = |raft: RaftGroup<PartitionState>| {
            let (log, replica) = (raft.log().id(), Replica::new(raft, self.decompressors.clone()));
            (log, (replica.clone(), host::spawn(self.cleaner.clone().run(replica))))
        };
        let started = Vec::from_iter(groups.into_iter().map(start));
        self.replicas.write().extend(started);
    }

    /// Before a topic's first replica is made, so that none of its settings has to wait for a restart.
    async fn tune_storage(&self, topics: &[&Topic]) -> Result<()> {
        let is_here = |log: &Log| log.is_on(self.node.id());
        let topics = topics.iter().filter(|topic| topic.partitions.iter().any(is_here));
        let settings: Vec<_> = topics.map(|topic| (topic.id, topic.settings.clone())).collect();
        if settings.is_empty() {
            return Ok(());
        }
        let storage = self.node.storage().clone();
        Ok(host::blocking(move || storage.tune(&settings)).await?)
    }

    async fn create_missing(&self, topics: &[&Topic]) -> Result<()> {
        self.tune_storage(topics).await?;
        let mut missing = Vec::new();
        for topic in topics {
            let replicas = self.replicas.read();
            for log in topic.partitions.iter().filter(|log| !replicas.contains_key(&log.id)) {
                let first_state = PartitionState::new(log.first_offset, log.first_epoch);
                missing.extend(self.controller.new_replica(log, topic.id, first_state));
            }
        }
        if !missing.is_empty() {
            self.adopt(self.node.create(missing).await?);
        }
        Ok(())
    }
}

impl ReplicaOwner for Partitions {
    fn create<'a>(&'a self, _: &'a Metadata, topics: &'a [&'a Topic]) -> BoxFuture<'a, Result<()>> {
        self.create_missing(topics).boxed()
    }

    fn configure(&self, _: &Metadata, topics: &[&Topic]) {
        let replicas = self.replicas.read();
        for topic in topics {
            for (log, (replica, _)) in topic.partitions.iter().filter_map(|log| Some((log, replicas.get(&log.id)?))) {
                replica.configure(&log.placement, &topic.settings);
            }
        }
    }

    fn forget(&self, logs: &BTreeSet<LogId>) {
        logs.iter().for_each(|log| drop(self.replicas.write().remove(log)));
    }

    fn inspect(&self, log: LogId) -> BoxFuture<'_, Option<io::Result<Survivor>>> {
        async move { Some(self.replica(log).ok()?.inspect().await) }.boxed()
    }
}
