//! When a replica campaigns, and when it votes.
//!
//! A replica that has just heard from a leader, or voted for a candidate, stays loyal to it for a moment. It then neither
//! campaigns nor grants a pre-vote, so that elections do not undo each other. Safety never rests on that.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use flotilla_base::ReplicaId;
use flotilla_host::{self as host, Instant};
use openraft::{
    Instant as _, ServerState,
    async_runtime::WatchReceiver,
    errors::Fatal,
    raft::{TransferLeaderRequest, VoteRequest, VoteResponse},
};

use super::{Core, Raft};
use crate::{
    Leader,
    peers::Reachable,
    timing,
    types::{self, EntryId, Membership, Types, Vote},
};

#[derive(Debug, Clone, Copy, Default)]
pub struct Loyalty {
    /// The leader that last sent this replica anything, and when.
    heard: Option<(ReplicaId, Instant)>,
    /// When it last granted a vote, or learned of a handover, unless it has heard from a leader since.
    backed: Option<Instant>,
}

impl Loyalty {
    pub fn hear_leader(&mut self, vote: &Vote) {
        *self = Self { heard: Some((vote.leader_id.voted_for, host::now())), backed: None };
    }

    pub fn back_candidate(&mut self) {
        self.backed = Some(host::now());
    }

    /// A leader whose node is lost gets none. If only one link is cut, the other voters still refuse a pre-vote.
    fn ends(self, delay: Duration, reachable: &Reachable) -> Option<Instant> {
        let lease = self.heard.filter(|(leader, _)| reachable.is_alive(leader)).map(|(_, at)| at + timing::LEASE);
        lease.max(self.backed.map(|at| at + timing::CANDIDACY.given(delay)))
    }
}

impl Core {
    /// The reachable node that claims the Raft group, unless this replica knows of a later term than that node does.
    pub fn current_leader(&self) -> Option<Leader> {
        self.peers.leader_table.leader(self.id()).filter(|leader| leader.term >= self.replica.term.load(Relaxed))
    }

    pub fn loyal_until(&self) -> Option<Instant> {
        let loyalty = *self.loyalty.lock();
        loyalty.ends(self.own_delay(), &self.peers.reachable.borrow())
    }

    /// If this replica could win an election now, how many live replicas should try before it.
    pub fn candidacy(&self, reachable: &Reachable) -> Option<u32> {
        let membership = self.raft()?.server_metrics().borrow_watched().membership_config.clone();
        self.rank_among(membership.membership(), reachable)
    }

    pub(super) fn rank_among(&self, membership: &Membership, reachable: &Reachable) -> Option<u32> {
        let me = self.replica.id;
        let is_voter = |replica: &_| membership.voter_ids().any(|voter| voter == *replica);
        let could_win = is_voter(&me) && types::has_majority(membership, |it| reachable.is_alive(it));
        (could_win && reachable.may_lead(&me)).then(|| {
            let voters = &self.placement.borrow().voters;
            let turn = |it: &_| reachable.turn_to_lead(it, voters);
            voters
                .iter()
                .filter(|voter| is_voter(voter) && reachable.may_lead(voter) && turn(voter) < turn(&me))
                .count() as u32
        })
    }

    pub fn is_candidate(&self) -> bool {
        self.raft().is_some_and(|raft| raft.server_metrics().borrow_watched().state == ServerState::Candidate)
    }

    pub fn campaign(&self) {
        let Some(raft) = self.raft() else { return };
        host::spawn_detached(async move {
            // openraft campaigns only once its lease has ended, and a handover, even to nobody, is what ends that.
            let followed = raft.with_raft_state(|state| *state.vote_ref()).await?;
            let _ = raft.handle_transfer_leader(TransferLeaderRequest::new(followed, Default::default(), None)).await?;
            raft.trigger().elect(true).await
        });
    }

    /// Otherwise a candidate that is cut off from the leader alone could depose it, again and again.
    pub(super) fn follows_another(&self, candidate: &Vote) -> bool {
        let (term, node) = (candidate.leader_id.term, candidate.leader_id.voted_for.node);
        // A pre-vote is for the term after the candidate's own.
        self.current_leader().is_some_and(|leader| leader.node != node && leader.term >= term.saturating_sub(1))
    }
}

/// Whether this replica would vote for a candidate whose log ends at `last`.
pub async fn pre_vote(
    raft: &Raft,
    candidate: Vote,
    last: Option<EntryId>,
    is_loyal: bool,
    candidacy: Duration,
) -> Result<VoteResponse<Types>, Fatal<Types>> {
    let (own, voted_at, role, own_last) = raft
        .with_raft_state(|it| (*it.vote_ref(), it.vote_last_modified(), it.server_state, it.log_ids.last().copied()))
        .await?;
    // Its own candidacy gets the same time as another's, or a rival could void an election that it has just won. The vote
    // alone does not show a candidacy: openraft gives a new replica a fresh vote for itself.
    let has_campaigned = matches!(role, ServerState::Candidate | ServerState::Leader);
    let is_standing = has_campaigned && voted_at.is_some_and(|at| at.elapsed() < candidacy);
    Ok(VoteResponse::new(own, own_last, !is_loyal && !is_standing && last >= own_last && candidate >= own))
}

/// A candidate that gets this far has won a pre-vote, or has been handed the Raft group. So openraft is told that the
/// leader whom it follows has given way.
pub fn vote_request(raft: &Raft, vote: Vote, last_log_id: Option<EntryId>) -> VoteRequest<Types> {
    VoteRequest { vote, last_log_id, leadership_transfer_from: Some(raft.server_metrics().borrow_watched().vote) }
}
