//! Making, placing and letting go of this node's replicas of the coordinators' logs, as the controller says.

use std::{collections::BTreeSet, io, sync::Arc};

use flotilla_base::{LogId, TopicId};
use flotilla_controller::ReplicaOwner;
use flotilla_host as host;
use flotilla_metadata::{Log, Metadata, Topic, nodes::Survivor};
use flotilla_replication::{RaftGroup, Result};
use futures::{FutureExt, future::BoxFuture};

use super::Groups;
use crate::{coordinator::Coordinator, offset_store::OffsetStore};

impl Groups {
    pub(super) fn adopt(&self, logs: Vec<RaftGroup<OffsetStore>>) {
        for log in logs {
            let (id, controller, partitions) = (log.log().id(), self.controller.clone(), self.partitions.clone());
            let coordinator = Arc::new(Coordinator::new(log, controller, partitions, self.expired.clone()));
            self.coordinators.write().insert(id, (coordinator.clone(), host::spawn(coordinator.run())));
        }
    }

    async fn create_missing(&self, metadata: &Metadata) -> Result<()> {
        let new = |log: &Log| self.controller.new_replica(log, TopicId::default(), OffsetStore::default());
        let missing = metadata.coordinators.iter().filter(|log| self.coordinator(log.id).is_err());
        let missing = Vec::from_iter(missing.filter_map(new));
        if !missing.is_empty() {
            self.adopt(self.node.create(missing).await?);
        }
        Ok(())
    }
}

impl ReplicaOwner for Groups {
    fn create<'a>(&'a self, metadata: &'a Metadata, _: &'a [&'a Topic]) -> BoxFuture<'a, Result<()>> {
        self.create_missing(metadata).boxed()
    }

    fn configure(&self, metadata: &Metadata, _: &[&Topic]) {
        for log in &metadata.coordinators {
            if let Ok(coordinator) = self.coordinator(log.id) {
                coordinator.log.place(&log.placement);
            }
        }
    }

    fn forget(&self, logs: &BTreeSet<LogId>) {
        self.coordinators.write().retain(|log, _| !logs.contains(log));
    }

    fn inspect(&self, log: LogId) -> BoxFuture<'_, Option<io::Result<Survivor>>> {
        async move { Some(self.coordinator(log).ok()?.log.inspect().await.map(|found| found.survivor)) }.boxed()
    }
}
