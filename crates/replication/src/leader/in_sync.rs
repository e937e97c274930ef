//! The in-sync set (ISR): whom an acknowledgement waits for, and who leaves and joins.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use flotilla_base::ReplicaId;
use flotilla_host::Instant;

use crate::timing::{CAUGHT_UP, STALL};

/// How far one replica is. Positions count entries: 0 means none.
struct Progress {
    flushed: u64,
    /// Since when it has been behind without flushing anything.
    stuck_since: Option<Instant>,
    /// Where the leader's log ended at a recent time. Reaching that soon enough shows that it keeps up.
    catch_up_target: (u64, Instant),
    /// How long it took to reach the last such target. `None` unless it has just done so.
    lag: Option<Duration>,
    /// How long a flush may be expected to take.
    delay: Duration,
}

/// A replica that is alive and sound, and belongs to the Raft group.
#[derive(Debug, Clone, Copy)]
pub struct Member {
    pub id: ReplicaId,
    /// How long its node takes to sync something and say so.
    pub delay: Duration,
    /// Its disk is much slower than its peers'.
    pub is_slow: bool,
    pub is_voter: bool,
}

pub struct InSync {
    /// As of the last committed change.
    committed: BTreeSet<ReplicaId>,
    proposed: Option<BTreeSet<ReplicaId>>,
    /// The replicas in `committed` that have flushed the entry that made them members.
    confirmed: BTreeSet<ReplicaId>,
    progress: BTreeMap<ReplicaId, Progress>,
}

impl InSync {
    pub fn new(committed: BTreeSet<ReplicaId>) -> Self {
        Self { committed, proposed: None, confirmed: BTreeSet::new(), progress: BTreeMap::new() }
    }

    pub fn set_delays(&mut self, delay_of: impl Fn(&ReplicaId) -> Duration) {
        self.progress.iter_mut().for_each(|(replica, progress)| progress.delay = delay_of(replica));
    }

    /// Notes how many entries a replica has flushed, of the `end` that the leader has.
    pub fn observe(&mut self, replica: ReplicaId, flushed: u64, end: u64, now: Instant) {
        let unseen =
            Progress { flushed, stuck_since: None, catch_up_target: (end, now), lag: None, delay: Duration::ZERO };
        let progress = self.progress.entry(replica).or_insert(unseen);
        let was_stuck = progress.stuck_since.filter(|_| flushed == progress.flushed);
        progress.stuck_since = (flushed < end).then(|| was_stuck.unwrap_or(now));
        progress.flushed = flushed;
        let (catch_up_target, set_at) = progress.catch_up_target;
        let has_reached_target = flushed >= catch_up_target && progress.stuck_since == Some(now);
        progress.lag = if flushed >= end { Some(Duration::ZERO) } else { has_reached_target.then(|| now - set_at) };
        if flushed >= catch_up_target {
            progress.catch_up_target = (end, now);
        }
    }

    /// How many entries may be acknowledged. A leaver counts until its removal commits, and a joiner from its proposal.
    pub fn high_watermark(&self) -> u64 {
        let awaited = self.committed.iter().chain(self.proposed.iter().flatten());
        awaited.map(|replica| self.progress.get(replica).map_or(0, |progress| progress.flushed)).min().unwrap_or(0)
    }

    /// The set as it should be. A slow replica is left out, as long as `enough` voters that are in sync remain.
    pub fn wanted(&self, leader: ReplicaId, members: &[Member], enough: usize, now: Instant) -> BTreeSet<ReplicaId> {
        let belongs = |member: &&Member| match self.committed.contains(&member.id) {
            true => member.id == leader || !self.is_stalled(&member.id, now),
            false => self
                .progress
                .get(&member.id)
                .and_then(|it| it.lag)
                .is_some_and(|lag| lag <= CAUGHT_UP.given(member.delay)),
        };
        let (mut slow, fast): (Vec<&Member>, Vec<_>) =
            members.iter().filter(belongs).partition(|it| it.is_slow && it.id != leader);
        let relied_on = fast.iter().filter(|it| it.is_voter && self.committed.contains(&it.id)).count();
        slow.retain(|member| member.is_voter);
        slow.sort_by_key(|member| !self.committed.contains(&member.id));
        slow.truncate(enough.saturating_sub(relied_on));
        fast.into_iter().chain(slow).map(|member| member.id).chain([leader]).collect()
    }

    pub fn has_flushed_all(&self, replica: &ReplicaId) -> bool {
        self.progress.get(replica).is_some_and(|progress| progress.stuck_since.is_none())
    }

    pub fn is_stalled(&self, replica: &ReplicaId, now: Instant) -> bool {
        self.stalls_at(replica).is_some_and(|at| at <= now)
    }

    /// The next time at which a member will count as stalled, unless it flushes something.
    pub fn next_stall(&self, now: Instant) -> Option<Instant> {
        self.committed.iter().filter_map(|replica| self.stalls_at(replica)).filter(|at| *at > now).min()
    }

    /// One change at a time keeps the awaited set simple to reason about.
    pub fn is_changing(&self) -> bool {
        self.proposed.is_some()
    }

    pub fn propose(&mut self, set: BTreeSet<ReplicaId>) {
        debug_assert!(!self.is_changing(), "the set changes one step at a time");
        self.proposed = Some(set);
    }

    pub fn commit(&mut self) {
        if let Some(set) = self.proposed.take() {
            self.confirmed.retain(|replica| set.contains(replica));
            self.committed = set;
        }
    }

    /// The entry that holds `set` has been acknowledged.
    pub fn confirm(&mut self, set: &BTreeSet<ReplicaId>) {
        self.confirmed = set & &self.committed;
    }

    /// The replicas that are known to have every acknowledged entry.
    pub fn confirmed(&self) -> &BTreeSet<ReplicaId> {
        debug_assert!(self.confirmed.is_subset(&self.committed), "only a member is reported as in sync");
        &self.confirmed
    }

    /// How many replicas have flushed this many entries.
    pub fn copies(&self, entries: u64) -> usize {
        self.committed.iter().filter(|it| self.progress.get(it).is_some_and(|it| it.flushed >= entries)).count()
    }

    fn stalls_at(&self, replica: &ReplicaId) -> Option<Instant> {
        self.progress.get(replica).and_then(|progress| Some(progress.stuck_since? + STALL.given(progress.delay)))
    }
}

#[cfg(test)]
mod tests {
    use flotilla_host as host;

    use std::time::Duration;

    use super::*;

    fn set(nodes: &[u64]) -> BTreeSet<ReplicaId> {
        nodes.iter().map(|&node| node.into()).collect()
    }

    /// Replicas 1, 2 and 3 have flushed this much, and 1 leads.
    fn observe(in_sync: &mut InSync, flushed: [u64; 3], now: Instant) -> BTreeSet<ReplicaId> {
        for (node, count) in (1..).zip(flushed) {
            in_sync.observe(node.into(), count, flushed.into_iter().max().unwrap(), now);
        }
        in_sync.wanted(1.into(), &members(&[]), 2, now)
    }

    const STALL: Duration = Duration::from_secs(5);

    /// Three voters, of which these are slow.
    fn members(slow: &[u64]) -> [Member; 3] {
        [1, 2, 3].map(|id| Member { id: id.into(), delay: Duration::ZERO, is_slow: slow.contains(&id), is_voter: true })
    }

    #[test]
    fn a_slow_replica_is_left_out_only_while_enough_remain() {
        let wanted = |committed: &[u64], members: &[Member], enough| {
            let mut in_sync = InSync::new(set(committed));
            observe(&mut in_sync, [9, 9, 9], host::now());
            in_sync.wanted(1.into(), members, enough, host::now())
        };
        assert_eq!(wanted(&[1, 2, 3], &members(&[2]), 2), set(&[1, 3]));
        assert_eq!(wanted(&[1, 3], &members(&[2]), 2), set(&[1, 3]));
        assert_eq!(wanted(&[1, 2, 3], &members(&[2]), 3), set(&[1, 2, 3]));
        assert_eq!(wanted(&[1, 3], &members(&[2])[..2], 2), set(&[1, 2]));
        assert_eq!(wanted(&[1, 3], &members(&[2, 3]), 2), set(&[1, 3]));
        assert_eq!(wanted(&[1, 2, 3], &members(&[1]), 2), set(&[1, 2, 3]));
    }

    #[test]
    fn where_all_are_slow_a_replica_gets_longer_to_flush() {
        let (mut in_sync, start) = (InSync::new(set(&[1, 2, 3])), host::now());
        observe(&mut in_sync, [5, 5, 4], start);
        in_sync.set_delays(|_| Duration::from_secs(3));
        assert_eq!(in_sync.next_stall(start), Some(start + Duration::from_secs(12)));
    }

    #[test]
    fn a_majority_is_not_enough_and_the_leader_counts_too() {
        let mut in_sync = InSync::new(set(&[1, 2, 3]));
        observe(&mut in_sync, [9, 9, 4], host::now());
        assert_eq!(in_sync.high_watermark(), 4);
        observe(&mut in_sync, [9, 12, 12], host::now());
        assert_eq!(in_sync.high_watermark(), 9);
    }

    #[test]
    fn a_leaver_is_awaited_until_its_removal_commits() {
        let mut in_sync = InSync::new(set(&[1, 2, 3]));
        observe(&mut in_sync, [9, 9, 4], host::now());
        in_sync.propose(set(&[1, 2]));
        assert_eq!(in_sync.high_watermark(), 4);
        in_sync.commit();
        assert_eq!(in_sync.high_watermark(), 9);
    }

    #[test]
    fn a_joiner_is_awaited_from_the_proposal_and_reported_after_it_flushes() {
        let mut in_sync = InSync::new(set(&[1, 2]));
        in_sync.confirm(&set(&[1, 2]));
        observe(&mut in_sync, [9, 9, 8], host::now());
        in_sync.propose(set(&[1, 2, 3]));
        assert_eq!(in_sync.high_watermark(), 8);
        in_sync.commit();
        assert_eq!(in_sync.confirmed(), &set(&[1, 2]));
        in_sync.confirm(&set(&[1, 2, 3]));
        assert_eq!(in_sync.confirmed(), &set(&[1, 2, 3]));
    }

    #[test]
    fn a_short_pause_or_a_long_idle_time_ejects_nobody() {
        let (mut in_sync, start) = (InSync::new(set(&[1, 2, 3])), host::now());
        observe(&mut in_sync, [4, 4, 4], start);
        let later = start + 100 * STALL;
        assert_eq!(observe(&mut in_sync, [5, 5, 4], later), set(&[1, 2, 3]));
        assert_eq!(observe(&mut in_sync, [6, 6, 4], later + STALL / 2), set(&[1, 2, 3]));
        assert_eq!(in_sync.next_stall(later), Some(later + STALL));
        assert_eq!(observe(&mut in_sync, [7, 7, 4], later + STALL), set(&[1, 2]));
    }

    #[test]
    fn a_replica_joins_under_load_once_it_keeps_up() {
        let (mut in_sync, start) = (InSync::new(set(&[1, 2])), host::now());
        let at = |millis| start + Duration::from_millis(millis);
        assert_eq!(observe(&mut in_sync, [100, 100, 0], at(0)), set(&[1, 2]));
        assert_eq!(observe(&mut in_sync, [150, 150, 100], at(3000)), set(&[1, 2]));
        assert_eq!(observe(&mut in_sync, [155, 155, 150], at(3100)), set(&[1, 2, 3]));
    }
}
