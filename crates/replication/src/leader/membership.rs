//! Moves Raft's membership towards a group's placement, one step at a time.

use std::collections::BTreeSet;

use flotilla_base::{Placement, ReplicaId};
use openraft::ChangeMembers;

use crate::types::Membership;

pub type Step = ChangeMembers<ReplicaId, ()>;

#[derive(Debug, PartialEq)]
pub enum Next {
    Step(Step),
    /// For a replica to catch up, or for the leader to hand over.
    Wait,
    Done,
}

/// A new replica joins as a learner, and votes only once it is in sync. Those it replaces are dropped last, and the
/// leader never drops itself.
pub fn next(membership: &Membership, placement: &Placement, leader: ReplicaId, in_sync: &BTreeSet<ReplicaId>) -> Next {
    let members: BTreeSet<_> = membership.nodes().map(|(member, ())| *member).collect();
    let placed: BTreeSet<_> = placement.replicas().chain([leader]).collect();
    if !placed.is_subset(&members) {
        return Next::Step(Step::AddNodes(placed.difference(&members).map(|&replica| (replica, ())).collect()));
    }
    let voters: BTreeSet<_> = placement.voters.iter().copied().chain([leader]).collect();
    if !matches!(&membership.get_joint_config()[..], [only] if *only == voters) {
        let present: BTreeSet<_> = membership.voter_ids().collect();
        // A sound copy is given up only when all that stay are sound.
        let gives_up_a_copy = present.difference(&voters).any(|voter| in_sync.contains(voter));
        let is_ready = |voter| in_sync.contains(voter) || (present.contains(voter) && !gives_up_a_copy);
        return if voters.iter().all(is_ready) {
            Next::Step(Step::ReplaceAllVoters(voters.clone()))
        } else {
            Next::Wait
        };
    }
    match &members - &placed {
        spare if !spare.is_empty() => Next::Step(Step::RemoveNodes(spare)),
        _ if placement.voters.contains(&leader) => Next::Done,
        _ => Next::Wait,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(nodes: &[u64]) -> BTreeSet<ReplicaId> {
        nodes.iter().map(|&node| node.into()).collect()
    }

    /// The group belongs on 1, 2 and 4.
    fn step(leader: u64, voters: &[u64], learners: &[u64], in_sync: &[u64]) -> Next {
        let placement = Placement::first(set(&[1, 2, 4]).into_iter().collect());
        next(&Membership::new_with_defaults(vec![set(voters)], set(learners)), &placement, leader.into(), &set(in_sync))
    }

    #[test]
    fn a_replacement_learns_then_votes_then_the_old_replica_goes() {
        assert_eq!(step(1, &[1, 2, 3], &[], &[1, 2]), Next::Step(Step::AddNodes([(4.into(), ())].into())));
        assert_eq!(step(1, &[1, 2, 3], &[4], &[1, 2]), Next::Wait);
        assert_eq!(step(1, &[1, 2, 3], &[4], &[1, 2, 4]), Next::Step(Step::ReplaceAllVoters(set(&[1, 2, 4]))));
        assert_eq!(step(1, &[1, 2, 4], &[3], &[1, 2, 4]), Next::Step(Step::RemoveNodes(set(&[3]))));
        assert_eq!(step(1, &[1, 2, 4], &[], &[1, 2, 4]), Next::Done);
    }

    #[test]
    fn a_sound_replica_is_kept_while_a_placed_one_is_behind() {
        assert_eq!(step(1, &[1, 2, 3], &[4], &[1, 3, 4]), Next::Wait);
    }

    #[test]
    fn a_leader_that_is_leaving_stays_until_it_has_handed_over() {
        assert_eq!(step(3, &[1, 2, 3], &[4], &[1, 2, 3, 4]), Next::Step(Step::ReplaceAllVoters(set(&[1, 2, 3, 4]))));
        assert_eq!(step(3, &[1, 2, 3, 4], &[], &[1, 2, 3, 4]), Next::Wait);
    }
}
