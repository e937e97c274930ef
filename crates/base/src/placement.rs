//! Which nodes hold a log.

use serde::{Deserialize, Serialize};

use crate::{Incarnation, NodeId, ReplicaId};

/// Where a Raft group belongs. Its leader changes the group's membership to match.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// Rises with every change, so that a leader with old metadata cannot undo one.
    pub version: u32,
    /// The first is the preferred leader.
    pub voters: Vec<ReplicaId>,
    pub learners: Vec<ReplicaId>,
}

impl Placement {
    pub fn first(voters: Vec<ReplicaId>) -> Self {
        Self { version: 0, voters, learners: Vec::new() }
    }

    pub fn replicas(&self) -> impl Iterator<Item = ReplicaId> {
        self.voters.iter().chain(&self.learners).copied()
    }

    pub fn on(&self, node: NodeId) -> Option<ReplicaId> {
        self.replicas().find(|replica| replica.node == node)
    }

    /// Puts a node's new data folder in the place of its old one.
    pub fn reincarnate(&mut self, node: NodeId, incarnation: Incarnation) {
        self.version += 1;
        if let Some(replica) = self.voters.iter_mut().chain(&mut self.learners).find(|replica| replica.node == node) {
            *replica = ReplicaId { node, incarnation, placement: 0 };
        }
    }

    pub fn add_learner(&mut self, node: NodeId, incarnation: Incarnation) {
        self.version += 1;
        self.learners.push(ReplicaId { node, incarnation, placement: 0 });
    }

    pub fn remove(&mut self, node: NodeId) {
        self.version += 1;
        self.voters.retain(|replica| replica.node != node);
        self.learners.retain(|replica| replica.node != node);
    }

    /// Makes the replicas on these nodes the voters, and all others learners.
    pub fn choose_voters(&mut self, nodes: &[NodeId]) {
        let (voters, learners): (Vec<_>, _) = self.replicas().partition(|replica| nodes.contains(&replica.node));
        if !voters.is_empty() {
            *self = Self { version: self.version + 1, voters, learners };
        }
    }
}
