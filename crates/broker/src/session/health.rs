//! How each log stands, and how many nodes the cluster could lose. None of this needs a quorum, or asks another node.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_base::{ErrorKind, LogId, NodeId, Placement, ReplicaId, Result, settings::majority};
use flotilla_metadata::{Log, Topic};

use super::Session;

/// From worst to best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReplicaState {
    /// Its node cannot be reached.
    Down,
    /// Its node is up, and the log has no leader.
    Waiting,
    Behind,
    InSync,
    Leader,
}

/// From worst to best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    Leaderless,
    /// Fewer replicas are in sync than `min.insync.replicas`.
    Unwritable,
    UnderReplicated,
    Healthy,
}

#[derive(Debug, Clone)]
pub struct LogHealth {
    pub replicas: Vec<(NodeId, ReplicaState)>,
    pub condition: Condition,
    pub margins: Margins,
}

/// How many nodes can go, whichever they are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Margins {
    /// With writes going on.
    pub writes: usize,
    /// For good, with every acknowledged record still on some disk.
    pub data: usize,
}

pub struct Health {
    pub controller: LogHealth,
    pub coordinators: Vec<LogHealth>,
    /// The topics that the caller may see, with their partitions.
    pub topics: Vec<(Arc<Topic>, Vec<LogHealth>)>,
}

impl Session {
    pub fn health(&self) -> Health {
        let (metadata, up) = (self.permit().describe_cluster().controller.metadata(), self.nodes_up());
        let controller = &metadata.controller;
        let coordinator = |log: &Log| self.assess(log.id, &log.placement, log.holders(), 0, &up);
        Health {
            controller: self.assess(LogId::CONTROLLER, controller, controller.replicas(), 0, &up),
            coordinators: metadata.coordinators.iter().map(coordinator).collect(),
            topics: self.visible_topics(&metadata).map(|it| (it.clone(), self.assess_topic(it, &up))).collect(),
        }
    }

    /// Of each partition.
    pub fn health_of(&self, topic: &Topic) -> Vec<LogHealth> {
        self.assess_topic(topic, &self.nodes_up())
    }

    /// Fails, with the reason, unless this node is one to send clients to.
    pub fn check_ready(&self) -> Result<()> {
        let parts = self.permit().describe_cluster();
        if parts.node.leaving().is_cancelled() {
            return Err(ErrorKind::Unavailable.with("the node is stopping"));
        }
        if !parts.controller.has_joined() {
            return Err(ErrorKind::Unavailable.with("the node has yet to join its cluster"));
        }
        parts.controller.leader().map(drop)
    }

    fn nodes_up(&self) -> BTreeSet<NodeId> {
        self.nodes().iter().filter(|node| node.up).map(|node| node.id).collect()
    }

    fn assess_topic(&self, topic: &Topic, up: &BTreeSet<NodeId>) -> Vec<LogHealth> {
        let min_in_sync = topic.settings.min_in_sync(topic.replication_factor);
        topic.partitions.iter().map(|log| self.assess(log.id, &log.placement, log.holders(), min_in_sync, up)).collect()
    }

    fn assess(
        &self,
        log: LogId,
        placement: &Placement,
        holders: impl Iterator<Item = ReplicaId>,
        min_in_sync: usize,
        up: &BTreeSet<NodeId>,
    ) -> LogHealth {
        let leader = self.permit().describe_cluster().node.leader(log).filter(|leader| leader.ready);
        let standing = |node| match &leader {
            Some(leader) if leader.node == node => ReplicaState::Leader,
            _ if !up.contains(&node) => ReplicaState::Down,
            None => ReplicaState::Waiting,
            Some(leader) if leader.in_sync.contains(&node) => ReplicaState::InSync,
            Some(_) => ReplicaState::Behind,
        };
        let voters: Vec<_> = placement.voters.iter().map(|voter| standing(voter.node)).collect();
        LogHealth::new(holders.map(|replica| (replica.node, standing(replica.node))).collect(), &voters, min_in_sync)
    }
}

impl LogHealth {
    fn new(replicas: Vec<(NodeId, ReplicaState)>, voters: &[ReplicaState], min_in_sync: usize) -> Self {
        let in_sync = replicas.iter().filter(|(_, standing)| *standing >= ReplicaState::InSync).count();
        let voters_in_sync = voters.iter().filter(|standing| **standing >= ReplicaState::InSync).count();
        let condition = match replicas.iter().any(|(_, standing)| *standing == ReplicaState::Leader) {
            false => Condition::Leaderless,
            true if in_sync < min_in_sync => Condition::Unwritable,
            true if in_sync < voters.len() => Condition::UnderReplicated,
            true => Condition::Healthy,
        };
        let writes = voters_in_sync.saturating_sub(majority(voters.len())).min(in_sync.saturating_sub(min_in_sync));
        Self { replicas, condition, margins: Margins { writes, data: in_sync.saturating_sub(1) } }
    }

    pub fn on(&self, node: NodeId) -> Option<ReplicaState> {
        self.replicas.iter().find(|(holder, _)| *holder == node).map(|(_, standing)| *standing)
    }
}

impl Health {
    pub fn partitions(&self) -> impl Iterator<Item = &LogHealth> {
        self.topics.iter().flat_map(|(_, partitions)| partitions)
    }

    /// The controller's and the coordinators' too.
    pub fn logs(&self) -> impl Iterator<Item = &LogHealth> {
        self.partitions().chain(&self.coordinators).chain([&self.controller])
    }

    /// The margins of the weakest log.
    pub fn margins(&self) -> Margins {
        let weaker = |a: Margins, b: Margins| Margins { writes: a.writes.min(b.writes), data: a.data.min(b.data) };
        self.logs().map(|log| log.margins).fold(self.controller.margins, weaker)
    }
}

#[cfg(test)]
mod tests {
    use super::{Condition::*, ReplicaState::*, *};

    #[test]
    fn a_log_can_spare_what_neither_its_quorum_nor_its_minimum_needs() {
        for (voters, learners, min_in_sync, expected) in [
            (&[Leader, InSync, InSync][..], &[][..], 2, (Healthy, 1, 2)),
            (&[Leader, InSync, InSync], &[], 3, (Healthy, 0, 2)),
            (&[Leader, InSync, InSync], &[], 1, (Healthy, 1, 2)),
            (&[Leader, InSync, InSync], &[InSync, InSync], 0, (Healthy, 1, 4)),
            (&[Leader, InSync, InSync, InSync, InSync], &[], 3, (Healthy, 2, 4)),
            (&[Leader], &[], 1, (Healthy, 0, 0)),
            (&[Leader, InSync, Behind], &[], 2, (UnderReplicated, 0, 1)),
            (&[Leader, InSync, Down], &[], 3, (Unwritable, 0, 1)),
            (&[Waiting, Down, Down], &[], 2, (Leaderless, 0, 0)),
        ] {
            let replicas = (1..).map(NodeId).zip(voters.iter().chain(learners).copied()).collect();
            let LogHealth { condition, margins, .. } = LogHealth::new(replicas, voters, min_in_sync);
            assert_eq!((condition, margins.writes, margins.data), expected, "{voters:?} {learners:?}");
        }
    }
}
