//! The offsets that transactions have given a group, and that count only if those commit.

use std::collections::BTreeMap;

use flotilla_base::{LogId, Offset};
use flotilla_partition::{Marker, Outcome, TransactionKey};
use serde::{Deserialize, Serialize};

use crate::Commit;

/// The memory of one pending offset, beyond its metadata.
const OFFSET_BYTES: usize = 400;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct PendingOffset {
    transaction: TransactionKey,
    /// `None` takes the group's offset back.
    commit: Option<Commit>,
}

/// Those of each log are in the order in which they were written, because the one that was written last wins.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PendingOffsets(BTreeMap<LogId, Vec<PendingOffset>>);

impl PendingOffsets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn logs(&self) -> impl Iterator<Item = LogId> {
        self.0.keys().copied()
    }

    pub fn transactions(&self) -> impl Iterator<Item = TransactionKey> {
        self.0.values().flatten().map(|pending| pending.transaction)
    }

    /// Whether a transaction of some other producer has an offset for the log.
    pub fn has_another(&self, log: LogId, producer: i64) -> bool {
        self.0.get(&log).into_iter().flatten().any(|pending| pending.transaction.producer != producer)
    }

    /// A producer has one offset for each log. One from an earlier transaction came after that one's marker.
    pub fn stage(&mut self, transaction: TransactionKey, commits: Vec<(LogId, Option<Commit>)>) {
        let is_same_producer = |it: &PendingOffset| it.transaction.producer == transaction.producer;
        for (log, commit) in commits {
            let pending = self.0.entry(log).or_default();
            pending.retain(|it| !is_same_producer(it) || it.transaction.serial > transaction.serial);
            if !pending.iter().any(is_same_producer) {
                pending.push(PendingOffset { transaction, commit });
            }
        }
    }

    /// A later commit has been made for the log.
    pub fn supersede(&mut self, log: LogId) {
        self.0.remove(&log);
    }

    /// Ends a transaction, and returns the offsets that now count.
    pub fn mark(&mut self, Marker { transaction, outcome, .. }: Marker) -> Vec<(LogId, Option<Commit>)> {
        let mut committed = Vec::new();
        self.0.retain(|log, pending| {
            let own = pending.iter().position(|it| it.transaction == transaction);
            if let Some(own) = own.filter(|_| outcome == Outcome::Commit) {
                committed.extend(pending.drain(..=own).next_back().map(|it| (*log, it.commit)));
            }
            pending.retain(|it| it.transaction != transaction);
            !pending.is_empty()
        });
        committed
    }

    /// A forced recovery has cut these logs back.
    pub fn rewind(&mut self, ends: &BTreeMap<LogId, Offset>) {
        for (pending, end) in self.0.iter_mut().filter_map(|(log, pending)| Some((pending, *ends.get(log)?))) {
            for commit in pending.iter_mut().flat_map(|it| &mut it.commit).filter(|commit| commit.offset > end) {
                (commit.offset, commit.leader_epoch) = (end, None);
            }
        }
    }

    /// Roughly the memory that they take.
    pub fn weight(&self) -> usize {
        let metadata_bytes = |it: &PendingOffset| it.commit.as_ref().map_or(0, |commit| commit.metadata.len());
        self.0.values().flatten().map(|it| OFFSET_BYTES + metadata_bytes(it)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: LogId = LogId(20);

    fn key(producer: i64, serial: u64) -> TransactionKey {
        TransactionKey { coordinator: 1, producer, epoch: 0, serial }
    }

    fn staged(offsets: &[(TransactionKey, u64)]) -> PendingOffsets {
        let mut pending = PendingOffsets::default();
        offsets.iter().for_each(|(key, offset)| pending.stage(*key, vec![(LOG, Some(Offset(*offset).into()))]));
        pending
    }

    fn commit(pending: &mut PendingOffsets, transaction: TransactionKey) -> Option<u64> {
        let committed = pending.mark(Marker { transaction, outcome: Outcome::Commit, epoch: 0 }).pop();
        committed.map(|(_, commit)| commit.unwrap().offset.0)
    }

    #[test]
    fn the_offset_that_was_written_last_wins_whichever_commits_first() {
        let offsets = [(key(1, 1), 10), (key(2, 1), 20), (key(1, 1), 30)];
        for (order, counted) in [([1, 2], [Some(30), None]), ([2, 1], [Some(20), Some(30)])] {
            let mut pending = staged(&offsets);
            assert_eq!(order.map(|producer| commit(&mut pending, key(producer, 1))), counted);
            assert!(pending.is_empty());
        }
    }

    #[test]
    fn an_offset_that_comes_after_its_marker_never_counts_in_a_later_transaction() {
        assert_eq!(commit(&mut staged(&[(key(1, 2), 20), (key(1, 1), 10)]), key(1, 2)), Some(20));
        assert_eq!(commit(&mut staged(&[(key(1, 1), 10)]), key(1, 2)), None);
    }
}
