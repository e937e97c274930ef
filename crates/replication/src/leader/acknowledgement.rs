//! The acknowledgement rule: an entry is acknowledged, and shown to readers, once every in-sync replica has flushed it.
//!
//! Raft commits and applies an entry when a majority has it. Two nodes of three could then be lost with it, so the entry
//! waits here until the slowest in-sync replica has caught up. That moves the high watermark.

use std::collections::VecDeque;

use super::in_sync::InSync;
use crate::Refusal;

/// The entries that have been applied and not yet acknowledged, each with its index and whatever waits for it.
pub struct Unacknowledged<T>(VecDeque<(u64, T)>);

/// The entries that one step of the high watermark has passed.
pub struct Acknowledged<T> {
    pub entries: Vec<T>,
    pub last_index: u64,
    /// How many in-sync replicas have them all.
    pub copies: usize,
}

impl<T> Default for Unacknowledged<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Unacknowledged<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, index: u64, entry: T) {
        debug_assert!(self.0.back().is_none_or(|(last, _)| *last < index), "entries are applied in order");
        self.0.push_back((index, entry));
    }

    /// Takes the entries that every in-sync replica has flushed, in order.
    pub fn acknowledge(&mut self, in_sync: &InSync) -> Option<Acknowledged<T>> {
        let high_watermark = in_sync.high_watermark();
        let count = self.0.partition_point(|(index, _)| *index < high_watermark);
        let last_index = self.0[count.checked_sub(1)?].0;
        let entries = self.0.drain(..count).map(|(_, entry)| entry).collect();
        Some(Acknowledged { entries, last_index, copies: in_sync.copies(last_index + 1) })
    }
}

/// The answer to a proposal that needs `min_in_sync` copies. The set may have shrunk since the proposal was taken.
pub fn verdict(copies: usize, min_in_sync: usize) -> Result<(), Refusal> {
    if copies >= min_in_sync { Ok(()) } else { Err(Refusal::TooFewInSyncAfterAppend { in_sync: copies }) }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use flotilla_base::ReplicaId;
    use flotilla_host as host;

    use self::Event::*;
    use super::*;

    enum Event {
        Applied(u64),
        /// A replica has flushed the entries up to and including this index.
        Flushed(u64, u64),
        Proposed(&'static [u64]),
        SetCommitted,
    }

    fn set(nodes: &[u64]) -> BTreeSet<ReplicaId> {
        nodes.iter().map(|&node| node.into()).collect()
    }

    /// Each step has an event, the entries that it lets be acknowledged, and how many copies those have.
    #[track_caller]
    fn play(in_sync: &[u64], steps: &[(Event, &[u64], usize)]) {
        let (mut in_sync, mut waiting) = (InSync::new(set(in_sync)), Unacknowledged::default());
        for (step, (event, entries, copies)) in steps.iter().enumerate() {
            match *event {
                Applied(index) => waiting.push(index, index),
                Flushed(replica, index) => in_sync.observe(replica.into(), index + 1, 100, host::now()),
                Proposed(nodes) => in_sync.propose(set(nodes)),
                SetCommitted => in_sync.commit(),
            }
            let found = waiting.acknowledge(&in_sync).map_or((vec![], 0), |it| (it.entries, it.copies));
            assert_eq!(found, (entries.to_vec(), *copies), "step {step}");
        }
    }

    #[test]
    fn a_commit_by_two_of_three_waits_for_the_third() {
        play(
            &[1, 2, 3],
            &[
                (Flushed(1, 6), &[], 0),
                (Flushed(2, 6), &[], 0),
                (Applied(5), &[], 0),
                (Applied(6), &[], 0),
                (Flushed(3, 5), &[5], 3),
                (Flushed(3, 6), &[6], 3),
            ],
        );
    }

    #[test]
    fn followers_that_are_ahead_of_the_leaders_own_disk_are_not_enough() {
        play(
            &[1, 2, 3],
            &[(Flushed(2, 5), &[], 0), (Flushed(3, 5), &[], 0), (Applied(5), &[], 0), (Flushed(1, 5), &[5], 3)],
        );
    }

    #[test]
    fn a_follower_that_dies_holds_an_entry_until_its_removal_commits() {
        play(
            &[1, 2, 3],
            &[
                (Flushed(1, 6), &[], 0),
                (Flushed(2, 6), &[], 0),
                (Applied(5), &[], 0),
                (Proposed(&[1, 2]), &[], 0),
                (SetCommitted, &[5], 2),
            ],
        );
        assert_eq!(verdict(2, 2), Ok(()));
        assert_eq!(verdict(2, 3), Err(Refusal::TooFewInSyncAfterAppend { in_sync: 2 }));
    }

    #[test]
    fn an_entry_in_flight_waits_for_a_replica_that_is_joining() {
        play(
            &[1, 2],
            &[
                (Flushed(1, 5), &[], 0),
                (Applied(5), &[], 0),
                (Proposed(&[1, 2, 3]), &[], 0),
                (Flushed(2, 5), &[], 0),
                (Flushed(3, 5), &[5], 2),
            ],
        );
    }
}
