//! Choosing the nodes of new partitions.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_base::NodeId;

use crate::{Log, Metadata};

#[derive(Debug, Default, Clone, Copy)]
struct Load {
    replicas: usize,
    leaders: usize,
}

/// Chooses nodes for a topic's new partitions, evening out first the topic and then the cluster.
pub(super) struct Placer<'a> {
    metadata: &'a Metadata,
    candidates: Vec<NodeId>,
    in_topic: BTreeMap<NodeId, Load>,
    in_cluster: BTreeMap<NodeId, Load>,
}

impl<'a> Placer<'a> {
    /// Nodes that are not `live` are used only if there would be too few without them.
    pub fn new(metadata: &'a Metadata, existing: &[Log], live: &BTreeSet<NodeId>, replicas: usize) -> Self {
        let mut candidates: Vec<_> = metadata.staying().collect();
        candidates.sort_by_key(|node| !live.contains(node));
        candidates.truncate(replicas.max(candidates.iter().filter(|node| live.contains(node)).count()));
        Self { metadata, candidates, in_topic: loads(existing.iter()), in_cluster: loads(metadata.logs()) }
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
        count(&mut self.in_topic, chosen.iter().copied());
        count(&mut self.in_cluster, chosen.iter().copied());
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
        let of = |loads: &BTreeMap<NodeId, Load>| loads.get(&node).copied().unwrap_or_default();
        (of(&self.in_topic), of(&self.in_cluster))
    }
}

fn loads<'a>(logs: impl Iterator<Item = &'a Log>) -> BTreeMap<NodeId, Load> {
    let mut loads = BTreeMap::new();
    for log in logs {
        count(&mut loads, log.placement.voters.iter().map(|voter| voter.node));
    }
    loads
}

fn count(loads: &mut BTreeMap<NodeId, Load>, nodes: impl Iterator<Item = NodeId>) {
    for (rank, node) in nodes.enumerate() {
        let load = loads.entry(node).or_default();
        load.replicas += 1;
        load.leaders += usize::from(rank == 0);
    }
}
