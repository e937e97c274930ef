//! When a leader gives its Raft group away, and to whom.
//!
//! It does so at once if its node is stopping, its disk has stalled or its log is damaged. It does so after a while for
//! the preferred leader, if its node has been set aside, or if it no longer belongs among the voters. Either way it first
//! refuses new writes, and finishes those in flight.

use std::time::Duration;

use flotilla_base::ReplicaId;
use flotilla_host::Instant;

use crate::timing::{HANDOVER_STEP, SETTLE};

const MAX_DOUBLINGS: u32 = 9;

/// How things stand with the leader just now.
pub struct Situation {
    pub leader: ReplicaId,
    /// Its node is stopping, its disk has stalled or its log is damaged.
    pub must_step_down: bool,
    /// Its node has a slow disk, or is in maintenance.
    pub is_set_aside: bool,
    /// How long a write in flight may be expected to take.
    pub delay: Duration,
    /// The voters of the placement, the preferred leader first.
    pub voters: Vec<Voter>,
    /// False for the controller, whose work is too light to be worth moving.
    pub returns_to_preferred: bool,
    /// Since the last that succeeded. Each doubles the wait before the next that is not urgent.
    pub failed_handovers: u32,
    pub has_writes_in_flight: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Voter {
    pub id: ReplicaId,
    /// It is in sync, sound and a voter in Raft too, and its node is not stopping.
    pub is_eligible: bool,
    /// It is chosen only if the leader cannot stay, and there is no other.
    pub is_set_aside: bool,
    /// It has flushed an entry of this leader. An inherited in-sync set may name a replica that is behind, and that
    /// would ignore the transfer.
    pub is_confirmed: bool,
    /// Its node has been up for a while, and no client is using the group. Thousands of such groups may be due to be
    /// handed over, and a wait would keep them all awake.
    pub needs_no_trial: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    RefuseWrites,
    Transfer(ReplicaId),
}

#[derive(Debug, Clone, Copy)]
pub enum Handover {
    /// `due` is when it will give way to a replica that has more right to lead.
    Leading { due: Option<Instant> },
    /// There is no way back from here.
    Draining { successor: ReplicaId, deadline: Instant },
}

impl Default for Handover {
    fn default() -> Self {
        Self::Leading { due: None }
    }
}

impl Handover {
    /// Call it again after [`Action::RefuseWrites`], since the transfer may be due at once.
    pub fn step(&mut self, situation: &Situation, now: Instant) -> Option<Action> {
        let due = match *self {
            Self::Leading { due } => due,
            Self::Draining { successor, deadline } => {
                return (!situation.has_writes_in_flight || deadline <= now).then_some(Action::Transfer(successor));
            }
        };
        let heirs = situation.voters.iter().filter(|voter| voter.is_eligible && voter.id != situation.leader);
        let heir = heirs.min_by_key(|voter| voter.is_set_aside);
        if !situation.must_step_down {
            let wait = match situation.failed_handovers {
                0 if heir.is_some_and(|heir| heir.needs_no_trial) => Duration::ZERO,
                failures => SETTLE * (1 << failures.min(MAX_DOUBLINGS)),
            };
            let due = heir.is_some_and(|heir| situation.is_displaced_by(heir)).then(|| due.unwrap_or(now + wait));
            *self = Self::Leading { due };
            due.filter(|due| *due <= now)?;
        }
        let successor = heir?.id;
        debug_assert_ne!(successor, situation.leader, "a leader never hands over to itself");
        *self = Self::Draining { successor, deadline: now + HANDOVER_STEP.given(situation.delay) };
        Some(Action::RefuseWrites)
    }

    pub fn has_begun(&self) -> bool {
        matches!(self, Self::Draining { .. })
    }

    /// When [`Self::step`] must be called again, even if nothing else happens.
    pub fn deadline(&self) -> Option<Instant> {
        match *self {
            Self::Leading { due } => due,
            Self::Draining { deadline, .. } => Some(deadline),
        }
    }
}

impl Situation {
    fn is_displaced_by(&self, heir: &Voter) -> bool {
        let is_preferred = self.returns_to_preferred && self.voters.first().is_some_and(|first| first.id == heir.id);
        let is_better = !heir.is_set_aside && (is_preferred || self.is_set_aside);
        heir.is_confirmed && (is_better || self.voters.iter().all(|voter| voter.id != self.leader))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use flotilla_host as host;

    use super::{Action::*, *};

    /// Replica 2 leads. The words are the voters in order, where `1?` is unconfirmed, `1!` is not eligible and `1~` is
    /// set aside, and then whatever else holds.
    fn situation(words: &str) -> Situation {
        let voter = |word: &str| {
            let id = word.trim_end_matches(['?', '!', '~']).parse::<u64>().ok()?.into();
            Some(Voter {
                id,
                is_eligible: !word.ends_with('!'),
                is_set_aside: word.ends_with('~'),
                is_confirmed: !word.ends_with('?'),
                needs_no_trial: words.contains("unused"),
            })
        };
        Situation {
            leader: 2.into(),
            must_step_down: words.contains("stopping"),
            is_set_aside: words.contains("2~"),
            delay: Duration::ZERO,
            voters: words.split(' ').filter_map(voter).collect(),
            returns_to_preferred: !words.contains("controller"),
            failed_handovers: words.matches("failed").count() as u32,
            has_writes_in_flight: words.contains("writing"),
        }
    }

    /// Each step has its time in milliseconds, how things stand, and what is to be done.
    #[track_caller]
    fn play(steps: &[(u64, &str, Option<Action>)]) {
        let (mut handover, start) = (Handover::default(), host::now());
        for &(millis, words, expected) in steps {
            let action = handover.step(&situation(words), start + Duration::from_millis(millis));
            assert_eq!(action, expected, "at {millis} ms, with {words}");
        }
    }

    fn to(node: u64) -> Option<Action> {
        Some(Transfer(node.into()))
    }

    #[test]
    fn a_stopping_leader_finishes_its_writes_and_picks_the_first_eligible_voter() {
        play(&[
            (0, "2 1! 3 stopping writing", Some(RefuseWrites)),
            (0, "2 1! 3 stopping writing", None),
            (10, "2 1 3 stopping", to(3)),
        ]);
    }

    #[test]
    fn a_node_that_is_set_aside_leads_only_for_want_of_another() {
        play(&[(0, "2~ 1~ 3", None), (2000, "2~ 1~ 3", Some(RefuseWrites)), (2000, "2~ 1~ 3", to(3))]);
        play(&[(0, "2~ 1~ 3!", None), (9000, "2~ 1~ 3!", None)]);
        play(&[(0, "1~ 2 3", None), (9000, "1~ 2 3", None)]);
        play(&[(0, "1~ 2 3! stopping", Some(RefuseWrites)), (0, "1~ 2 3! stopping", to(1))]);
    }

    #[test]
    fn writes_that_hang_do_not_hold_the_transfer_up_for_ever() {
        play(&[
            (0, "2 3 stopping writing", Some(RefuseWrites)),
            (1499, "2 3 writing", None),
            (1500, "2 3 writing", to(3)),
        ]);
    }

    #[test]
    fn a_leader_with_no_heir_goes_on_leading() {
        play(&[
            (0, "2 1! 3! stopping", None),
            (9000, "2 1! 3! stopping", None),
            (9001, "2 1! 3 stopping", Some(RefuseWrites)),
        ]);
    }

    #[test]
    fn a_preferred_leader_that_flaps_starts_its_wait_again() {
        play(&[
            (0, "1 2 3", None),
            (1900, "1! 2 3", None),
            (2000, "1 2 3", None),
            (3999, "1 2 3", None),
            (4000, "1 2 3", Some(RefuseWrites)),
            (4000, "1 2 3", to(1)),
        ]);
    }

    #[test]
    fn an_unused_group_goes_back_at_once_unless_that_has_failed() {
        play(&[(0, "1 2 3 unused", Some(RefuseWrites))]);
        play(&[(0, "1 2 3 unused failed", None), (4000, "1 2 3 unused failed", Some(RefuseWrites))]);
    }

    #[test]
    fn an_unconfirmed_heir_and_the_controller_are_left_as_they_are() {
        play(&[(0, "1? 2 3", None), (9000, "1? 2 3", None)]);
        play(&[(0, "1 2 3 controller", None), (9000, "1 2 3 controller", None)]);
    }

    #[test]
    fn a_leader_that_is_no_longer_placed_leaves_later_after_each_failure() {
        let words = "1 3 4 controller failed failed";
        play(&[(0, words, None), (7999, words, None), (8000, words, Some(RefuseWrites))]);
    }
}
