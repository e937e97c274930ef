//! Choosing the nodes of new partitions.

use std::collections::BTreeSet;

use flotilla_base::NodeId;

use crate::{Log, Metadata, topics::Loads};

struct Load {
    replicas: usize,
    leaders: usize,
}

/// Chooses nodes for a topic's new partitions, evening out first the topic and then the cluster.
pub(super) struct Placer<'a> {
    metadata: &'a Metadata,
    candidates: Vec<NodeId>,
    in_topic: Loads,
    in_cluster: Loads,
}

impl<'a> Placer<'a> {
    /// Nodes that are not `live` are used only if there would be too few without them.
    pub fn new(metadata: &'a Metadata, existing: &[Log], live: &BTreeSet<NodeId>, replicas: usize) -> Self {
        let mut candidates: Vec<_> = metadata.staying().collect();
        candidates.sort_by_key(|node| !live.contains(node));
        candidates.truncate(replicas.max(candidates.iter().filter(|node| live.contains(node)).count()));
        Self { metadata, candidates, in_topic: Loads::of(existing), in_cluster: metadata.topics.loads().clone() }
    }

    /// The nodes of the next partition, preferred leader first.
    pub fn place(&mut self, replicas: usize) -> Vec<NodeId> {
        let leader = self.candidates.iter().copied().min_by_key(|node| {
            let (topic, cluster) = self.load(*node);
            (topic.leaders, topic.replicas, cluster.leaders, cluster.replicas)
        });
        let mut chosen = Vec::from_iter(leader);
        while let Some(follower) = self.next_follower(&chosen).filter(|_| chosen.len() < replicas) {
            chosen.push(follower);
        }
        // The second replica takes over from a dead leader. Taking turns at it spreads that node's groups.
        if let [leader, followers @ ..] = &mut chosen[..]
            && !followers.is_empty()
        {
            followers.sort();
            followers.rotate_left(self.load(*leader).1.leaders % followers.len());
        }
        self.in_topic.shift(chosen.iter().copied(), 1);
        self.in_cluster.shift(chosen.iter().copied(), 1);
        chosen
    }

    fn next_follower(&self, chosen: &[NodeId]) -> Option<NodeId> {
        self.candidates.iter().copied().filter(|node| !chosen.contains(node)).min_by_key(|node| {
            let rack_mates = self.metadata.rack_mates(*node, chosen);
            let (topic, cluster) = self.load(*node);
            // Among equals, a node that has yet to lead will get a replica that way.
            (rack_mates, topic.replicas, std::cmp::Reverse(topic.leaders), cluster.replicas)
        })
    }

    fn load(&self, node: NodeId) -> (Load, Load) {
        let of = |loads: &Loads| Load { replicas: loads.replicas.of(&node), leaders: loads.leaders.of(&node) };
        (of(&self.in_topic), of(&self.in_cluster))
    }
}
