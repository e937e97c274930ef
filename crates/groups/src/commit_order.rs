//! Keeps an older commit from undoing a newer one. No I/O and no clock.
//!
//! The commits of one connection are decided in order. But a client can give up on a connection that still has commits
//! queued, and commit again on another. Offsets cannot tell which is older, since a consumer may go back on purpose. So
//! the coordinator remembers where each position's last commit came from. A commit that was overtaken moves nothing,
//! which leaves the position as it would be if the two had been decided in order.

use std::{collections::HashMap, time::Duration};

use flotilla_base::{ErrorKind, GroupName, LogId, Offset, Result};
use flotilla_host::Instant;

use crate::MemberId;

/// A commit that is queued for longer than this has lost its connection, which is enough to judge it by.
const MEMORY: Duration = Duration::from_secs(60);
/// More than a coordinator has positions. Without it, commits that are taken back again could fill the memory.
const MAX_REMEMBERED: usize = 1 << 17;

/// How a Kafka request reached the node.
#[derive(Debug, Clone, Copy)]
pub struct Arrival {
    /// When its connection was accepted, which tells connections apart and orders them.
    pub accepted: Instant,
    /// When the run of requests began that this one is part of, with no pause in between.
    pub queued_since: Instant,
    /// 1 for the first request of that run.
    pub place_in_run: u64,
    /// The client is known to have closed the connection.
    pub is_closed: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Source {
    Kafka(Arrival),
    /// A gRPC subscription, whose node repeats a commit that got no answer. Its positions only ever rise.
    Subscription,
    Reset,
}

/// One partition's commit.
pub struct Attempt {
    pub source: Source,
    /// Empty for a commit from outside the group.
    pub member: MemberId,
    pub offset: Option<Offset>,
    /// The latest moment at which it is known to have had no answer.
    pub unanswered_at: Instant,
}

impl Attempt {
    fn arrival(&self) -> Option<Arrival> {
        if let Source::Kafka(arrival) = self.source { Some(arrival) } else { None }
    }

    fn is_overtaken(&self, last: Option<&Self>, position: Option<Offset>) -> bool {
        let rewinds = self.offset < position;
        match (self.source, last) {
            (Source::Reset, _) => false,
            (Source::Subscription, _) => rewinds,
            (Source::Kafka(own), None) => rewinds && own.is_closed,
            (Source::Kafka(own), Some(last)) => self.lost_race(own, last, rewinds),
        }
    }

    /// A busy node may notice a later connection's request before those of an earlier one. So where the two could have
    /// been sent in either order, the later connection wins.
    fn lost_race(&self, own: Arrival, last: &Self, rewinds: bool) -> bool {
        let other = last.arrival();
        let is_same_member = !self.member.is_empty() && self.member == last.member;
        let was_queued_first = match other {
            Some(other) if other.accepted == own.accepted => return false,
            Some(other) if other.is_closed => false,
            Some(other) if other.accepted < own.accepted => {
                let moves_on = !rewinds && (is_same_member || own.place_in_run == 1);
                !moves_on && own.queued_since < other.queued_since
            }
            _ => own.queued_since < last.unanswered_at,
        };
        let has_reconnected = is_same_member && other.is_some_and(|other| other.accepted > own.accepted);
        // Between two members, the one that owns the partition is right, whenever it sent its commit.
        let is_rival = is_same_member || self.member.is_empty();
        (is_rival && was_queued_first) || (rewinds && (own.is_closed || has_reconnected))
    }
}

/// The last commit of each position that has moved lately.
#[derive(Default)]
pub struct CommitOrder(HashMap<(GroupName, LogId), Attempt>);

impl CommitOrder {
    /// Returns whether the commit is to take effect, and if so remembers it. `stored` is the offset store's position, which
    /// may lack the last commit while the group `is_saving`.
    pub fn admit(
        &mut self,
        place: (GroupName, LogId),
        attempt: Attempt,
        stored: Option<Offset>,
        is_saving: bool,
    ) -> Result<bool> {
        if let Some(last) = self.0.get_mut(&place).filter(|last| is_saving && last.offset != stored) {
            last.unanswered_at = attempt.unanswered_at;
        }
        let last = self.0.get(&place);
        // Another subscription's last commit may be from before the group was deleted and made anew.
        let is_subscription = matches!(attempt.source, Source::Subscription);
        let in_flight = last.filter(|last| is_saving && (!is_subscription || last.member == attempt.member));
        let position = in_flight.map_or(stored, |last| last.offset);
        if !attempt.is_overtaken(last, position) {
            let has_position = attempt.offset.or(position).is_some();
            if last.is_some() || (has_position && self.0.len() < MAX_REMEMBERED) {
                self.0.insert(place, attempt);
            }
            return Ok(true);
        }
        match attempt.arrival() {
            // A client that closed only its sending side still reads the answer.
            Some(Arrival { is_closed: true, .. }) => {
                Err(ErrorKind::Unavailable.with("the connection was closed before the commit's turn"))
            }
            _ => Ok(false),
        }
    }

    /// Without this, the group's last commits would look as if they were yet to be saved.
    pub fn note_deletion(&mut self, group: &GroupName) {
        self.0.iter_mut().filter(|((name, _), _)| name == group).for_each(|(_, last)| last.offset = None);
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, last| now < last.unanswered_at + MEMORY);
        self.0.shrink_to(2 * self.0.len());
    }
}

#[cfg(test)]
mod tests {
    use flotilla_host as host;

    use flotilla_base::Home;

    use super::*;

    struct Position {
        order: CommitOrder,
        start: Instant,
        offset: u64,
        is_saving: bool,
        place_in_run: u64,
    }

    impl Position {
        fn at(offset: u64) -> Self {
            Self { order: CommitOrder::default(), start: host::now(), offset, is_saving: false, place_in_run: 2 }
        }

        fn kafka(&self, connection: u64, queued_at_second: u64, is_closed: bool) -> Source {
            let queued_since = self.start + Duration::from_secs(queued_at_second);
            let accepted = self.start + Duration::from_millis(connection);
            Source::Kafka(Arrival { accepted, queued_since, place_in_run: self.place_in_run, is_closed })
        }

        /// Every commit is decided at second 10. Returns the position afterwards.
        fn commit(&mut self, member: &str, source: Source, offset: u64) -> u64 {
            let unanswered_at = self.start + Duration::from_secs(10);
            let attempt = Attempt { source, member: member.into(), offset: Some(Offset(offset)), unanswered_at };
            let place = (GroupName::parse("g", &Home::default()).unwrap(), LogId(1));
            if self.order.admit(place, attempt, Some(Offset(self.offset)), self.is_saving) == Ok(true) {
                self.offset = offset;
            }
            self.offset
        }
    }

    #[test]
    fn a_commit_that_was_queued_first_undoes_neither_a_rise_nor_a_reset() {
        let mut position = Position::at(0);
        assert_eq!(position.commit("", position.kafka(1, 2, false), 50), 50);
        assert_eq!(position.commit("", position.kafka(2, 1, false), 5), 50);
        assert_eq!(position.commit("", position.kafka(2, 3, false), 5), 5);
        assert_eq!(position.commit("", Source::Reset, 0), 0);
        assert_eq!(position.commit("", position.kafka(2, 3, false), 6), 0);
    }

    #[test]
    fn a_closed_connection_moves_a_position_only_forwards() {
        let mut position = Position::at(50);
        assert_eq!(position.commit("", position.kafka(1, 1, true), 5), 50);
        assert_eq!(position.commit("", position.kafka(1, 1, true), 60), 60);
    }

    #[test]
    fn a_member_that_has_reconnected_is_not_rewound_from_its_old_connection() {
        let mut position = Position::at(0);
        assert_eq!(position.commit("a", position.kafka(2, 2, false), 50), 50);
        assert_eq!(position.commit("a", position.kafka(1, 3, false), 5), 50);
        assert_eq!(position.commit("b", position.kafka(1, 1, false), 7), 7);
    }

    #[test]
    fn a_member_moves_on_over_its_new_connection_whichever_the_node_noticed_first() {
        let mut position = Position::at(0);
        assert_eq!(position.commit("a", position.kafka(1, 2, false), 5), 5);
        assert_eq!(position.commit("a", position.kafka(2, 1, false), 9), 9);
    }

    #[test]
    fn a_client_outside_the_group_wins_on_its_new_connection_whichever_the_node_noticed_first() {
        let mut position = Position::at(0);
        assert_eq!(position.commit("", position.kafka(1, 2, false), 5), 5);
        assert_eq!(position.commit("", position.kafka(2, 1, false), 9), 5);
        position.place_in_run = 1;
        assert_eq!(position.commit("", position.kafka(2, 1, false), 9), 9);
        assert_eq!(position.commit("", position.kafka(1, 2, false), 6), 9);
        assert_eq!(position.commit("", position.kafka(1, 11, false), 6), 6);
    }

    #[test]
    fn a_group_that_is_made_anew_is_not_held_to_the_commits_of_the_old_one() {
        let mut position = Position::at(0);
        assert_eq!(position.commit("a", Source::Subscription, 100), 100);
        (position.offset, position.is_saving) = (0, true);
        assert_eq!(position.commit("b", Source::Subscription, 10), 10);
    }

    #[test]
    fn a_commit_to_a_deleted_group_does_not_race_with_the_next_one() {
        let (mut order, start) = (CommitOrder::default(), host::now());
        let group = GroupName::parse("g", &Home::default()).unwrap();
        let attempt =
            |source, unanswered_at| Attempt { source, member: MemberId::new(), offset: Some(Offset(1)), unanswered_at };
        assert_eq!(order.admit((group.clone(), LogId(1)), attempt(Source::Reset, start), None, false), Ok(true));
        order.note_deletion(&group);

        let [queued_since, now] = [1, 2].map(|seconds| start + Duration::from_secs(seconds));
        let source = Source::Kafka(Arrival { accepted: start, queued_since, place_in_run: 1, is_closed: false });
        assert_eq!(order.admit((group, LogId(1)), attempt(source, now), None, true), Ok(true));
    }

    #[test]
    fn what_is_remembered_has_a_limit() {
        let (mut order, group) = (CommitOrder::default(), GroupName::parse("g", &Home::default()).unwrap());
        for (offset, remembered) in [(None, 0), (Some(Offset(1)), MAX_REMEMBERED)] {
            for log in 0..=MAX_REMEMBERED as u64 {
                let attempt =
                    Attempt { source: Source::Reset, member: MemberId::new(), offset, unanswered_at: host::now() };
                assert_eq!(order.admit((group.clone(), LogId(log)), attempt, None, false), Ok(true));
            }
            assert_eq!(order.0.len(), remembered);
        }
    }

    #[test]
    fn a_subscription_never_goes_back() {
        let mut position = Position::at(50);
        assert_eq!(position.commit("a", Source::Subscription, 5), 50);
        assert_eq!(position.commit("a", Source::Subscription, 51), 51);
    }
}
