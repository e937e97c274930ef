//! What a leader tells this node's readers and every peer. It outlasts the leader's sleep.

use std::sync::Arc;

use flotilla_base::{LogIndex, NodeId};

use super::core::{Core, LeaderState};
use crate::Leader;

/// Dropping it withdraws all that the leader has published.
pub struct Claim<'a>(&'a Core);

impl<'a> Claim<'a> {
    pub fn new(core: &'a Core) -> Self {
        core.replica.log.expect_readers(true);
        Self(core)
    }

    /// Of a leader that sleeps in term 0. Every voter is in sync, since there is nothing to lack.
    pub fn of_new_group(core: &'a Core) -> Self {
        let (view, placement) = {
            let state = core.replica.state.read();
            (state.machine.view(), state.assignment.placement.clone())
        };
        let (claim, in_sync) = (Self::new(core), Arc::from_iter(placement.voters.iter().map(|voter| voter.node)));
        let state = LeaderState { epoch: 0, asleep_in: Some(0), index: LogIndex(0), view, in_sync: in_sync.len() };
        core.leader_state.send_replace(Some(state));
        let (node, placement, diverged) = (core.replica.id.node, placement.version, Vec::new());
        let leader = Leader { node, term: 0, epoch: 0, ready: true, in_sync, placement, settled: true, diverged };
        core.peers.leader_table.set(core.id(), Some(leader));
        claim
    }

    /// Tells readers that the leader sleeps in this term.
    pub fn note_sleep(&self, term: u64) {
        self.0.leader_state.send_modify(|state| state.iter_mut().for_each(|state| state.asleep_in = Some(term)));
    }

    /// The leader is about to campaign for this term. With the term claimed, no other replica will.
    pub fn extend_to(&self, term: u64) {
        self.amend(|claim| Leader { term, ..claim });
    }

    pub fn report_in_sync(&self, in_sync: Arc<[NodeId]>) {
        let count = in_sync.len();
        self.0.leader_state.send_if_modified(|state| {
            state.as_mut().is_some_and(|state| std::mem::replace(&mut state.in_sync, count) != count)
        });
        self.amend(|claim| Leader { in_sync, ..claim });
    }

    fn amend(&self, change: impl FnOnce(Leader) -> Leader) {
        let (log, leader_table) = (self.0.id(), &self.0.peers.leader_table);
        leader_table.set(log, leader_table.own_claim(log).map(change));
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.peers.leader_table.set(self.0.id(), None);
        self.0.leader_state.send_replace(None);
        self.0.replica.log.expect_readers(false);
    }
}
