//! How nodes join, drain and leave, and how their logs move.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use flotilla_base::{ErrorKind, Incarnation, LogId, NodeId, ReplicaId, Result};

use crate::{
    Log, Metadata, Node,
    nodes::{Change, Departure, Former, Move, Progress, QuorumLoss},
};

impl Metadata {
    pub(super) fn change_nodes(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Drain(nodes) => self.drain(nodes)?,
            Change::CancelDrain(nodes) => self.draining.retain(|node| !nodes.contains(node)),
            Change::Retire(node) if self.is_drained(node) => self.remove_node(node, Departure::Drained),
            Change::Retire(_) => {}
            Change::Lose { lost } => self.lose(|incarnation| lost.contains(&incarnation))?,
            Change::Recover { generation, survivors } => self.recover(generation, &survivors)?,
            Change::Move(moves) => self.make_moves(moves),
            Change::Settle(progress) => self.settle(progress),
            Change::Rescue { time_ms, logs } => self.rescue(time_ms, logs),
            Change::ChooseVoters(voters) => self.controller.choose_voters(&voters),
            Change::Maintain { node, on } => self.maintain(node, on)?,
        }
        Ok(())
    }

    pub(super) fn register(&mut self, id: NodeId, node: Node) -> Result<()> {
        let incarnation = node.incarnation;
        if let Some(former) = self.former.get(&incarnation) {
            return Err(ErrorKind::Fenced.with(former.departure.explain(id)));
        }
        match self.nodes.insert(id, node) {
            None => self.controller.add_learner(id, incarnation),
            Some(old) if old.incarnation != incarnation => {
                self.former.insert(old.incarnation, Former { node: id, departure: Departure::Replaced });
                self.controller.reincarnate(id, incarnation);
                self.pending_deletion.remove(&id);
                self.change_logs(
                    |log| log.is_on(id),
                    |log| {
                        log.placement.reincarnate(id, incarnation);
                        log.leaving.retain(|replica| replica.node != id);
                        log.quorum_loss = log.quorum_loss.max(Some(QuorumLoss::Wiped));
                    },
                );
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// The nodes that may be given replicas.
    pub fn staying(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.keys().copied().filter(|node| !self.draining.contains(node))
    }

    /// Whether the node has been asked to leave, and nothing needs it any more.
    pub fn is_drained(&self, node: NodeId) -> bool {
        self.draining.contains(&node)
            && self.controller.voters.iter().all(|voter| voter.node != node)
            && !self.all_logs().any(|log| log.is_on(node))
    }

    /// Refuses an id that no node has, or ever had.
    pub fn check_known(&self, node: NodeId) -> Result<()> {
        if self.nodes.contains_key(&node) || self.former.values().any(|former| former.node == node) {
            return Ok(());
        }
        let known: Vec<_> = self.nodes.keys().map(NodeId::to_string).collect();
        Err(ErrorKind::NotFound.with(format!("there is no node {node}: the cluster has {}", known.join(", "))))
    }

    fn maintain(&mut self, node: NodeId, on: bool) -> Result<()> {
        self.check_known(node)?;
        if !self.nodes.contains_key(&node) {
            return Err(ErrorKind::NotFound.with(format!("node {node} has left the cluster")));
        }
        if on {
            self.maintenance.insert(node)
        } else {
            self.maintenance.remove(&node)
        };
        Ok(())
    }

    fn drain(&mut self, mut nodes: BTreeSet<NodeId>) -> Result<()> {
        nodes.iter().try_for_each(|node| self.check_known(*node))?;
        nodes.retain(|node| self.nodes.contains_key(node));
        let left = self.staying().filter(|node| !nodes.contains(node)).count();
        if left == 0 {
            return Err(last_node());
        }
        if let Some(topic) = self.topics.values().find(|topic| topic.replication_factor > left && !nodes.is_empty()) {
            return Err(ErrorKind::NotEnoughNodes.with(format!(
                "topic {} has a replication factor of {}, and the nodes that would be left number {left}: \
                 add a node first, or lower the factor with `flotilla topic alter`",
                topic.name, topic.replication_factor
            )));
        }
        self.draining.extend(nodes);
        Ok(())
    }

    pub(super) fn remove_node(&mut self, id: NodeId, departure: Departure) {
        if let Some(node) = self.nodes.remove(&id) {
            self.former.insert(node.incarnation, Former { node: id, departure });
        }
        self.controller.remove(id);
        self.draining.remove(&id);
        self.maintenance.remove(&id);
        self.pending_deletion.remove(&id);
    }

    fn make_moves(&mut self, moves: Vec<Move>) {
        let moves: BTreeMap<_, _> = moves.into_iter().map(|it| (it.log, it)).collect();
        let staying: BTreeMap<_, _> =
            self.nodes.iter().map(|(id, node)| (*id, (node.incarnation, self.draining.contains(id)))).collect();
        let is_due = |log: &Log| {
            let may_hold = |node| staying.get(node).is_some_and(|(_, draining)| !draining || log.is_on(*node));
            moves.get(&log.id).is_some_and(|it| it.version == log.placement.version && it.nodes.iter().all(may_hold))
        };
        let mut placed = Vec::new();
        self.change_logs(is_due, |log| {
            let nodes = &moves[&log.id].nodes;
            log.place(nodes.iter().map(|node| (*node, staying[node].0)));
            placed.extend(nodes.iter().map(|node| (*node, log.id)));
        });
        self.reprieve(placed);
    }

    /// A node that is given a log again replaces whatever it still has of it, and must not go on to delete the new copy.
    pub(super) fn reprieve(&mut self, placed: Vec<(NodeId, LogId)>) {
        for (node, log) in placed {
            self.pending_deletion.get_mut(&node).map(|logs| logs.remove(&log));
        }
        self.pending_deletion.retain(|_, logs| !logs.is_empty());
    }

    fn settle(&mut self, progress: Vec<Progress>) {
        let progress: BTreeMap<_, _> = progress.into_iter().map(|it| (it.log, it)).collect();
        let mut left = Vec::new();
        self.change_logs(
            |log| progress.get(&log.id).is_some_and(|it| it.version == log.placement.version),
            |log| {
                log.quorum_loss = None;
                if progress[&log.id].settled {
                    (log.settled, log.awaits_majority) = (log.placement.version, false);
                    left.extend(std::mem::take(&mut log.leaving).into_iter().map(|replica| (replica.node, log.id)));
                }
            },
        );
        for (node, log) in left {
            self.pending_deletion.entry(node).or_default().insert(log);
        }
    }

    pub(super) fn change_logs(&mut self, selects: impl Fn(&Log) -> bool, mut change: impl FnMut(&mut Log)) {
        self.topics.change_logs(&selects, &mut change);
        self.coordinators.iter_mut().filter(|log| selects(log)).for_each(change);
    }
}

impl Log {
    /// The placed replicas, and then those that are leaving.
    pub fn holders(&self) -> impl Iterator<Item = ReplicaId> {
        self.placement.replicas().chain(self.leaving.iter().copied())
    }

    pub fn is_on(&self, node: NodeId) -> bool {
        self.holders().any(|replica| replica.node == node)
    }

    /// Whether its leader has yet to bring the group in line with the placement.
    pub fn is_moving(&self) -> bool {
        self.settled < self.placement.version
    }

    /// A replica that is still leaving comes back as itself, since it may never have left the group.
    pub(super) fn place(&mut self, nodes: impl Iterator<Item = (NodeId, Incarnation)>) {
        let (holders, version) = (Vec::from_iter(self.holders()), self.placement.version + 1);
        let replica = |(node, incarnation)| {
            let held = holders.iter().copied().find(|replica| replica.node == node);
            held.unwrap_or(ReplicaId { node, incarnation, placement: version })
        };
        (self.placement.version, self.placement.voters) = (version, nodes.map(replica).collect());
        self.leaving = holders.into_iter().filter(|replica| !self.placement.voters.contains(replica)).collect();
    }
}

pub(super) fn last_node() -> flotilla_base::Error {
    ErrorKind::NotEnoughNodes.with("that would leave the cluster with no node")
}
