//! This node's coordinators, and the way to the coordinator of any group.

mod calls;
mod hosting;
#[cfg(test)]
mod tests;
mod transactions;

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use flotilla_base::{ErrorKind, GroupFault, GroupName, LogId, NodeId, Result};
use flotilla_controller::Controller;
use flotilla_host::Task;
use flotilla_metadata::LaggingGroup;
use flotilla_partition::Partitions;
use flotilla_replication::{
    Node,
    rpc::{Call, NoRoute, Routing, Variant},
};
use flotilla_transactions::coordinator_log;
use futures::future::try_join_all;
use parking_lot::RwLock;

pub use self::calls::list_calls;
use self::calls::{ListGroups, SurveyGroups, ToGroup};
use crate::{
    Arrival, Commit, Committer, GroupSummary, LagSurvey, PendingCommit, Progress, Usage,
    classic::Credentials,
    coordinator::{Coordinator, not_coordinator},
    requests::ConsumerGroup,
};

pub struct Groups {
    node: Arc<Node>,
    controller: Arc<Controller>,
    partitions: Arc<Partitions>,
    /// Each with the task that keeps its time.
    coordinators: RwLock<HashMap<LogId, (Arc<Coordinator>, Task)>>,
    expired: Arc<AtomicU64>,
}

impl Groups {
    /// Starts the coordinators whose logs the node has stored.
    pub async fn open(
        controller: Arc<Controller>,
        partitions: Arc<Partitions>,
    ) -> flotilla_replication::Result<Arc<Self>> {
        let (node, (coordinators, expired)) = (controller.node().clone(), Default::default());
        let groups = Self { node, controller, partitions, coordinators, expired };
        groups.adopt(groups.node.open_stored().await?);
        Ok(Arc::new(groups))
    }

    /// Makes a request on the node that coordinates a group.
    pub async fn call<R>(&self, group: &GroupName, routing: Routing, request: R) -> Result<R::Answer>
    where
        R: Call<Part = ConsumerGroup>,
    {
        let log = self.log_of(group);
        let call = ToGroup { log, name: group.clone(), request: Variant(request) };
        let answer = async { self.node.call(self.route(log, routing)?, call, self).await };
        answer.await.map_err(|error| match error.kind {
            ErrorKind::Group(GroupFault::Unknown) => error.kind.with(format!("group {group} does not exist")),
            kind => kind.with(format!("group {group}: {error}")),
        })
    }

    pub fn coordinator_of(&self, group: &GroupName) -> Result<NodeId> {
        self.route(self.log_of(group), Routing::Forward)
    }

    /// Queues a Kafka client's commits behind those of earlier calls, if this node coordinates the group.
    pub async fn queue_commit(
        &self,
        group: &GroupName,
        from: Credentials,
        arrival: Arrival,
        commits: Vec<(LogId, Option<Commit>)>,
    ) -> Result<PendingCommit> {
        self.coordinator_of(group)?;
        self.coordinator(self.log_of(group))?.queue_commit(group, Committer::Kafka(from), Some(arrival), commits).await
    }

    /// With [`Routing::LeaderOnly`], only the groups that this node coordinates.
    pub async fn list(&self, routing: Routing) -> Result<Vec<GroupSummary>> {
        let list = |log| async move {
            match self.node.route(log, routing) {
                Err(NoRoute::LedBy(_)) => Ok(Vec::new()),
                node => self.node.call(node.map_err(NoRoute::to_coordinator)?, ListGroups { log }, self).await,
            }
        };
        Ok(try_join_all(self.logs().into_iter().map(list)).await?.concat())
    }

    /// The groups that have yet to finish some partitions of a topic. It asks each coordinator once.
    pub async fn lagging_groups(&self, survey: &LagSurvey) -> Result<Vec<LaggingGroup>> {
        let ask = |log| async move {
            self.node.call(self.route(log, Routing::Forward)?, SurveyGroups { log, survey: survey.clone() }, self).await
        };
        Ok(try_join_all(self.logs().into_iter().map(ask)).await?.concat())
    }

    /// The lag of each group that this node coordinates, over the partitions that it has an offset in.
    pub async fn lags(&self) -> Vec<(GroupName, u64)> {
        let led = Vec::from_iter(self.coordinators().into_iter().filter(|it| it.log.lead().is_some()));
        let logs: HashSet<_> = led.iter().flat_map(|coordinator| coordinator.logs_with_offsets()).collect();
        let extents = self.partitions.nearest_extents(logs).await;
        let lag = |(log, progress): (&LogId, &Progress)| extents.get(log).map_or(0, |it| progress.lag(it.consumable()));
        let mut lags = Vec::new();
        for coordinator in &led {
            coordinator.log.read(|store, _| {
                for (name, group) in store.groups.iter().filter(|(_, group)| !group.offsets.is_empty()) {
                    lags.push((name.clone(), group.offsets.iter().map(lag).sum()));
                }
            });
        }
        lags
    }

    /// How full the coordinators are that this node leads.
    pub fn usage(&self) -> Vec<Usage> {
        let metadata = self.controller.metadata();
        self.coordinators().iter().flat_map(|coordinator| coordinator.usage(&metadata)).collect()
    }

    /// How many groups this node has expired since it started.
    pub fn expired(&self) -> u64 {
        self.expired.load(Relaxed)
    }

    fn coordinator(&self, log: LogId) -> Result<Arc<Coordinator>> {
        self.coordinators.read().get(&log).map(|(coordinator, _)| coordinator.clone()).ok_or_else(not_coordinator)
    }

    fn coordinators(&self) -> Vec<Arc<Coordinator>> {
        self.coordinators.read().values().map(|(coordinator, _)| coordinator.clone()).collect()
    }

    /// The logs of all the cluster's coordinators.
    fn logs(&self) -> Vec<LogId> {
        self.controller.read(|metadata| metadata.coordinators.iter().map(|log| log.id).collect())
    }

    fn log_of(&self, group: &GroupName) -> LogId {
        self.controller.read(|metadata| coordinator_log(metadata, group.full()))
    }

    fn route(&self, log: LogId, routing: Routing) -> Result<NodeId> {
        self.node.route(log, routing).map_err(NoRoute::to_coordinator)
    }
}
