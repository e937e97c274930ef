//! How far a group has got in one partition.

use std::{collections::BTreeMap, ops::Range};

use flotilla_base::Offset;
use serde::{Deserialize, Serialize};

/// The memory of a position, in a tree whose nodes are half full.
const POSITION_BYTES: usize = 235;
/// The same for a run that is done or a record that has failed, and for the first node of a tree of those.
const MARK_BYTES: usize = 40;
const FIRST_NODE_BYTES: usize = 200;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    /// The offset to read next.
    pub offset: Offset,
    /// Kafka clients store these two, and get them back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leader_epoch: Option<i32>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub metadata: String,
}

impl From<Offset> for Commit {
    fn from(offset: Offset) -> Self {
        Self { offset, ..Self::default() }
    }
}

/// Everything before the commit is done. A shared subscription also acknowledges records beyond it, out of order.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub commit: Commit,
    /// The start and end of each run that is done. No two touch each other or the commit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    done: BTreeMap<Offset, Offset>,
    /// How often each record that is not done has been rejected or timed out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    failures: BTreeMap<Offset, u32>,
}

impl From<Commit> for Progress {
    fn from(commit: Commit) -> Self {
        Self { commit, ..Self::default() }
    }
}

impl Progress {
    /// How many of these offsets are not done.
    pub fn lag(&self, offsets: Range<Offset>) -> u64 {
        let (start, end) = (offsets.start.max(self.commit.offset), offsets.end);
        let overlap = |(from, to): (&Offset, &Offset)| end.min(*to).0.saturating_sub(start.max(*from).0);
        end.0.saturating_sub(start.0) - self.done.iter().map(overlap).sum::<u64>()
    }

    /// The first offset from `offset` on that is not done.
    pub(super) fn next_open(&self, offset: Offset) -> Offset {
        let offset = offset.max(self.commit.offset);
        self.done.range(..=offset).next_back().map_or(offset, |(_, end)| offset.max(*end))
    }

    pub(super) fn failures(&self, offset: Offset) -> u32 {
        self.failures.get(&offset).copied().unwrap_or(0)
    }

    pub(super) fn finish(&mut self, Range { mut start, mut end }: Range<Offset>) {
        if start >= end {
            return;
        }
        while let Some((&offset, _)) = self.failures.range(start..end).next() {
            self.failures.remove(&offset);
        }
        while let Some((&from, &to)) = self.done.range(..=end).next_back().filter(|(_, to)| **to >= start) {
            self.done.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        if start > self.commit.offset {
            self.done.insert(start, end);
        } else if end > self.commit.offset {
            self.commit = end.into();
        }
    }

    pub(super) fn fail(&mut self, offset: Offset) {
        if self.next_open(offset) == offset {
            let failures = self.failures.entry(offset).or_default();
            *failures = failures.saturating_add(1);
        }
    }

    /// Forgets what was done from `end` on, since other records will have those offsets.
    pub(super) fn rewind(&mut self, end: Offset) {
        if self.commit.offset > end {
            (self.commit.offset, self.commit.leader_epoch) = (end, None);
        }
        self.done.retain(|start, _| *start < end);
        self.done.values_mut().for_each(|run_end| *run_end = end.min(*run_end));
        self.failures.retain(|offset, _| *offset < end);
    }

    /// Whether the group has neither reached this offset, nor acknowledged any record from it on.
    pub(super) fn lies_below(&self, offset: Offset) -> bool {
        self.commit.offset < offset && self.done.last_key_value().is_none_or(|(_, end)| *end <= offset)
    }

    /// Roughly the memory that it takes.
    pub(super) fn weight(&self) -> usize {
        let tree = |marks: usize| if marks == 0 { 0 } else { FIRST_NODE_BYTES + MARK_BYTES * marks };
        POSITION_BYTES + self.commit.metadata.len() + tree(self.done.len()) + tree(self.failures.len())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn progress_behaves_like_a_set(runs in prop::collection::vec((0..40u64, 0..4u64), 0..40)) {
            let (mut progress, mut done) = (Progress::default(), BTreeSet::new());
            for (start, length) in runs {
                progress.fail(Offset(start));
                progress.finish(Offset(start)..Offset(start + length));
                done.extend(start..start + length);
                let next_open = |from: u64| Offset((from..).find(|offset| !done.contains(offset)).unwrap());
                prop_assert_eq!(progress.commit.offset, next_open(0));
                prop_assert!((0..50).all(|from| progress.next_open(Offset(from)) == next_open(from)));
                prop_assert_eq!(progress.lag(Offset(5)..Offset(30)), (5..30).filter(|it| !done.contains(it)).count() as u64);
                prop_assert!(done.iter().all(|offset| progress.failures(Offset(*offset)) == 0));
            }
        }
    }
}
