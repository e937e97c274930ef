//! Decides which replicas and leaders should move next.
//!
//! In order of urgency: every log has its number of replicas, none is on a node that is leaving, they are in different
//! racks, each topic is spread evenly, and so is the cluster. Each move improves one of these and spoils none that
//! comes before it, so the moves come to an end.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_base::{NodeId, limits::COORDINATOR_REPLICAS};

use crate::{
    Log, Metadata,
    nodes::{CONTROLLER_VOTERS, Conditions, Move},
};

/// The logs that are copied at once. Each holds a read buffer, and more would only share the same throttle.
const MAX_MOVING: usize = 64;
/// The same for logs that are short of replicas, which is more urgent.
const MAX_REPAIRING: usize = 256;

type Counts = BTreeMap<NodeId, i64>;

/// Logs that are spread as one: a topic's, or the coordinators'.
struct Spread<'a> {
    logs: &'a [Log],
    replicas: usize,
    /// The coordinators come last, and are spread with no regard to the topics.
    is_topic: bool,
}

struct Planner<'a> {
    metadata: &'a Metadata,
    conditions: &'a Conditions,
    /// The nodes that can take a replica now.
    open: Vec<NodeId>,
    /// How many of each log's first replicas count: all of them, or just the preferred leader.
    ranks: usize,
    in_spread: Counts,
    in_cluster: Counts,
}

impl Metadata {
    /// Empty when everything is where it belongs, or nothing more can start yet.
    pub fn next_moves(&self, conditions: &Conditions) -> Vec<Move> {
        let is_copying = |log: &&Log| log.is_moving() && log.holders().all(|it| conditions.live.contains(&it.node));
        let moving = self.all_logs().filter(is_copying).count();
        let plan = |ranks, room, step: Step| Planner::new(self, conditions, ranks).plan(room, step);
        let mut moves = plan(usize::MAX, MAX_REPAIRING.saturating_sub(moving), resize);
        if moves.is_empty() {
            moves = plan(usize::MAX, MAX_MOVING.saturating_sub(moving), evacuate);
        }
        // While a node is down, a move would risk a majority to reach a balance that its return would spoil.
        let is_calm = self.draining.is_empty() && self.nodes.keys().all(|node| conditions.live.contains(node));
        if moves.is_empty() && is_calm {
            moves = plan(usize::MAX, MAX_MOVING.saturating_sub(moving), spread);
        }
        if moves.is_empty() && is_calm && moving == 0 {
            moves = plan(1, MAX_REPAIRING, share_leadership);
        }
        moves
    }

    /// Who should vote in the controller, if that is to change. An `absent` voter gives way to a live node.
    pub fn next_voters(&self, live: &BTreeSet<NodeId>, absent: &BTreeSet<NodeId>) -> Option<Vec<NodeId>> {
        let present: Vec<_> = self.controller.voters.iter().map(|voter| voter.node).collect();
        let mut candidates: Vec<_> = self.staying().filter(|it| live.contains(it) || present.contains(it)).collect();
        let mut chosen = Vec::new();
        let rank = |node: &NodeId, chosen: &[NodeId]| {
            (absent.contains(node), self.rack_mates(*node, chosen), !present.contains(node))
        };
        while chosen.len() < CONTROLLER_VOTERS
            && let Some(best) = candidates.iter().copied().min_by_key(|node| rank(node, &chosen))
        {
            candidates.retain(|node| *node != best);
            chosen.push(best);
        }
        let is_new = chosen.len() != present.len() || chosen.iter().any(|node| !present.contains(node));
        (is_new && !chosen.is_empty()).then_some(chosen)
    }

    /// How many of the `others` share the node's rack.
    pub(super) fn rack_mates(&self, node: NodeId, others: &[NodeId]) -> usize {
        let rack = |node: &NodeId| self.nodes.get(node)?.rack.as_ref();
        others.iter().filter(|other| **other != node && rack(&node).is_some() && rack(other) == rack(&node)).count()
    }

    fn spreads(&self) -> impl Iterator<Item = Spread<'_>> {
        // A group's positions must outlast as many losses as the records that they point to.
        let replicas =
            self.topics.values().map(|topic| topic.replication_factor).fold(COORDINATOR_REPLICAS, usize::max);
        let coordinators = Spread { logs: &self.coordinators, replicas, is_topic: false };
        let topics = self.topics.values();
        let topics = topics.map(|it| Spread { logs: &it.partitions, replicas: it.replication_factor, is_topic: true });
        topics.chain([coordinators])
    }
}

/// Given a log, its nodes and the number that it should have, says which it should have next.
type Step = fn(&Planner<'_>, &Log, &[NodeId], usize) -> Option<Vec<NodeId>>;

impl<'a> Planner<'a> {
    fn new(metadata: &'a Metadata, conditions: &'a Conditions, ranks: usize) -> Self {
        let is_open = |node: &NodeId| conditions.live.contains(node) && !conditions.full.contains(node);
        let open = metadata.staying().filter(is_open).collect();
        Self { metadata, conditions, open, ranks, in_spread: Counts::new(), in_cluster: count(metadata.logs(), ranks) }
    }

    fn plan(mut self, room: usize, step: Step) -> Vec<Move> {
        let mut moves = Vec::new();
        for Spread { logs, replicas, is_topic } in self.metadata.spreads() {
            if !is_topic {
                self.in_cluster.clear();
            }
            self.in_spread = count(logs.iter(), self.ranks);
            let replicas = replicas.min(self.metadata.staying().count());
            for log in logs.iter().filter(|log| log.quorum_loss.is_none()) {
                if moves.len() == room {
                    return moves;
                }
                let before = nodes_of(log);
                if let Some(nodes) = step(&self, log, &before, replicas) {
                    self.shift(&before, -1);
                    self.shift(&nodes, 1);
                    moves.push(Move { log: log.id, version: log.placement.version, nodes });
                }
            }
        }
        moves
    }

    fn shift(&mut self, nodes: &[NodeId], by: i64) {
        for node in nodes.iter().take(self.ranks) {
            *self.in_spread.entry(*node).or_default() += by;
            *self.in_cluster.entry(*node).or_default() += by;
        }
    }

    fn load(&self, node: NodeId) -> (i64, i64) {
        let of = |counts: &Counts| counts.get(&node).copied().unwrap_or(0);
        (of(&self.in_spread), of(&self.in_cluster))
    }

    /// The best node to join these.
    fn recruit(&self, nodes: &[NodeId]) -> Option<NodeId> {
        let candidates = self.open.iter().copied().filter(|node| !nodes.contains(node));
        candidates.min_by_key(|node| (self.metadata.rack_mates(*node, nodes), self.load(*node)))
    }

    /// What moving one unit of load gains, if that evens things out.
    fn gain(&self, from: NodeId, to: NodeId) -> Option<(i64, i64)> {
        let (from, to) = (self.load(from), self.load(to));
        Some((from.0 - to.0, from.1 - to.1)).filter(|gap| *gap >= (1, 2))
    }
}

fn resize(planner: &Planner<'_>, _: &Log, before: &[NodeId], replicas: usize) -> Option<Vec<NodeId>> {
    let mut nodes = before.to_vec();
    while nodes.len() < replicas
        && let Some(node) = planner.recruit(&nodes)
    {
        nodes.push(node);
    }
    let redundancy = |node: &NodeId, nodes: &[NodeId]| {
        let is_unfit = planner.metadata.draining.contains(node) || !planner.conditions.live.contains(node);
        (is_unfit, planner.metadata.rack_mates(*node, nodes), planner.load(*node))
    };
    while nodes.len() > replicas.max(1)
        && let Some(spare) = nodes.iter().copied().max_by_key(|node| redundancy(node, &nodes))
    {
        nodes.retain(|node| *node != spare);
    }
    (nodes != before).then_some(nodes)
}

fn evacuate(planner: &Planner<'_>, _: &Log, before: &[NodeId], _: usize) -> Option<Vec<NodeId>> {
    let from = *before.iter().find(|node| planner.metadata.draining.contains(node))?;
    Some(replaced(before, from, planner.recruit(&without(before, from))?))
}

fn spread(planner: &Planner<'_>, log: &Log, before: &[NodeId], _: usize) -> Option<Vec<NodeId>> {
    if log.pinned || log.is_moving() {
        return None;
    }
    let targets = planner.open.iter().copied().filter(|node| !before.contains(node));
    let swaps = targets.flat_map(|to| before.iter().map(move |from| (*from, to)));
    let worth = |(from, to)| {
        let others = without(before, from);
        let mates = |node| planner.metadata.rack_mates(node, &others);
        let merit = (mates(from).checked_sub(mates(to))?, planner.gain(from, to));
        (merit > (0, None)).then_some((merit, from, to))
    };
    swaps.filter_map(worth).max().map(|(_, from, to)| replaced(before, from, to))
}

fn share_leadership(planner: &Planner<'_>, log: &Log, before: &[NodeId], _: usize) -> Option<Vec<NodeId>> {
    let (leader, followers) = before.split_first().filter(|_| !log.pinned)?;
    let (_, heir) = followers.iter().filter_map(|heir| Some((planner.gain(*leader, *heir)?, *heir))).max()?;
    Some([vec![heir], without(before, heir)].concat())
}

fn nodes_of(log: &Log) -> Vec<NodeId> {
    log.placement.voters.iter().map(|voter| voter.node).collect()
}

fn count<'a>(logs: impl Iterator<Item = &'a Log>, ranks: usize) -> Counts {
    let mut counts = Counts::new();
    for voter in logs.flat_map(|log| log.placement.voters.iter().take(ranks)) {
        *counts.entry(voter.node).or_default() += 1;
    }
    counts
}

fn without(nodes: &[NodeId], unwanted: NodeId) -> Vec<NodeId> {
    nodes.iter().copied().filter(|node| *node != unwanted).collect()
}

fn replaced(nodes: &[NodeId], from: NodeId, to: NodeId) -> Vec<NodeId> {
    nodes.iter().map(|node| if *node == from { to } else { *node }).collect()
}
