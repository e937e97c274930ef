//! Who leads each group, and who is about to.

use flotilla_base::{LogId, NodeId, Placement, settings::majority};
use flotilla_host as host;
use tokio::{sync::watch, time};

use super::Node;
use crate::{Leader, timing};

impl Node {
    /// The reachable node that claims a group, whether or not this node has a replica of it.
    pub fn leader(&self, log: LogId) -> Option<Leader> {
        self.peers.leader_table.leader(log)
    }

    /// A node among a group's in-sync replicas that has no room for records.
    pub fn full_node_of(&self, log: LogId) -> Option<NodeId> {
        self.peers.full_node_of(log)
    }

    /// Fires when [`Self::leader`] may have changed for some group.
    pub fn leaders_changed(&self) -> watch::Receiver<()> {
        self.peers.leader_table.changed.subscribe()
    }

    /// Has a group that nobody claims hold its election ahead of the idle ones.
    pub(crate) fn want_leader(&self, log: LogId) {
        self.peers.leader_table.want(log);
    }

    /// The node that will lead a group which nobody claims, as soon as a client asks for that. `None` if it lacks a
    /// majority, or has been asked for and has not got a leader.
    pub fn next_leader(&self, log: LogId, Placement { voters, .. }: &Placement) -> Option<NodeId> {
        let is_overdue = |since| since + timing::WANTED_ELECTION < host::now();
        if self.leader(log).is_some() || self.peers.leader_table.wanted_since(log).is_some_and(is_overdue) {
            return None;
        }
        let reachable = self.peers.reachable.borrow();
        let alive = voters.iter().filter(|voter| reachable.is_alive(voter)).count();
        let candidates = voters.iter().filter(|voter| reachable.may_lead(voter) && alive >= majority(voters.len()));
        candidates.min_by_key(|voter| reachable.turn_to_lead(voter, voters)).map(|voter| voter.node)
    }

    /// Asks for the elections of these groups, and waits until each has a ready leader or is overdue.
    pub async fn await_leaders(&self, logs: Vec<LogId>) {
        let (mut changed, began) = (self.leaders_changed(), host::now());
        let deadline = |log| (log, self.peers.leader_table.want(log).unwrap_or(began) + timing::WANTED_ELECTION);
        for (log, deadline) in Vec::from_iter(logs.into_iter().map(deadline)) {
            while !self.leader(log).is_some_and(|leader| leader.ready) && host::now() < deadline {
                let _ = time::timeout_at(deadline, changed.changed()).await;
            }
        }
    }
}
