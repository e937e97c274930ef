//! A coordinator's state machine. It keeps only the latest of everything, and its log is purged as it goes, so its size
//! does not depend on the number of commits.

use std::{collections::BTreeMap, ops::Range};

use bytes::Bytes;
use flotilla_base::{GroupName, LogId, Offset};
use flotilla_partition::{Marker, TransactionKey};
use flotilla_replication::{
    Committed, StateMachine, Undecodable,
    codec::{self, Stored},
};
use flotilla_storage::Row;
use flotilla_transactions as transactions;
use serde::{Deserialize, Serialize};

use crate::{Commit, GroupKind, Progress, pending::PendingOffsets, room::Weights, subscription::GroupType};

/// The memory of a group beyond its name and its positions. Most is the first node of its tree of positions, which has
/// room for eleven.
const GROUP_BYTES: usize = 1300;
/// The same for one entry of [`StoredGroup::moved_by`].
const MOVED_BY_BYTES: usize = 80;

#[derive(Serialize, Deserialize)]
pub enum Entry {
    /// Changes to one group, which take effect together.
    Group {
        /// The term in which the coordinator decided on them. In any other they are void.
        term: u64,
        name: GroupName,
        changes: Vec<Change>,
        /// The coordinator's clock. Entries of feature level 1 have none.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        time_ms: Option<i64>,
    },
    /// Logs have been recovered by force, up to this serial, and may have been cut back to these ends.
    Rewind { serial: u64, ends: BTreeMap<LogId, Offset> },
    /// From feature level 2 on.
    Transaction(transactions::Command),
}

/// What an entry came to.
#[derive(Debug)]
pub enum Effect {
    Done,
    /// It was decided on in another term.
    Void,
    Transaction(transactions::Applied),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    /// `members` is `None` when the last has left.
    Members {
        kind: GroupKind,
        ephemeral: bool,
        members: Option<Bytes>,
    },
    Commit(Vec<(LogId, Commit)>),
    /// Commits these positions if the group has none of them yet.
    Begin(Vec<(LogId, Offset)>),
    Finish(LogId, Range<Offset>),
    Fail(LogId, Offset),
    Forget(Vec<LogId>),
    Delete,
    /// These two are from feature level 2 on.
    Stage(TransactionKey, Vec<(LogId, Option<Commit>)>),
    Mark(Marker),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StoredGroup {
    pub kind: GroupKind,
    pub ephemeral: bool,
    pub members: Option<Bytes>,
    /// The committed offsets.
    #[serde(rename = "positions")]
    pub offsets: BTreeMap<LogId, Progress>,
    /// The time of its last change that had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_ms: Option<i64>,
    #[serde(default, skip_serializing_if = "PendingOffsets::is_empty")]
    pub pending: PendingOffsets,
    /// The last transaction that moved each offset. After a forced recovery, this may be the only sign that it committed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub moved_by: BTreeMap<LogId, TransactionKey>,
}

impl StoredGroup {
    fn apply(&mut self, change: Change) {
        match change {
            Change::Members { kind, ephemeral, members } => {
                (self.kind, self.ephemeral, self.members) = (kind, ephemeral, members);
            }
            Change::Commit(commits) => commits.into_iter().for_each(|(log, commit)| self.commit(log, commit)),
            Change::Begin(starts) if starts.iter().any(|(log, _)| self.offsets.contains_key(log)) => {}
            Change::Begin(starts) => {
                self.offsets.extend(starts.into_iter().map(|(log, it)| (log, Commit::from(it).into())))
            }
            Change::Finish(log, offsets) => self.offsets.entry(log).or_default().finish(offsets),
            Change::Fail(log, offset) => self.offsets.entry(log).or_default().fail(offset),
            Change::Forget(logs) => {
                for log in logs {
                    self.pending.supersede(log);
                    self.forget(log);
                }
            }
            Change::Delete => *self = Self::default(),
            Change::Stage(transaction, commits) => self.pending.stage(transaction, commits),
            Change::Mark(marker) => {
                for (log, commit) in self.pending.mark(marker) {
                    self.forget(log);
                    if let Some(commit) = commit {
                        self.offsets.insert(log, commit.into());
                        self.moved_by.insert(log, marker.transaction);
                    }
                }
            }
        }
    }

    /// A subscription commits by itself what its consumer has acknowledged. That lags behind the consumer's transactions,
    /// and must not undo them. Any other commit wins over those that were written before it.
    fn commit(&mut self, log: LogId, commit: Commit) {
        let is_subscription = matches!(self.kind, GroupKind::ConsumerProtocol(it) if it != GroupType::Kafka);
        let is_behind = self.offsets.get(&log).is_some_and(|stored| commit.offset < stored.commit.offset);
        if !is_subscription || self.members.is_none() {
            self.pending.supersede(log);
        } else if is_behind && self.moved_by.contains_key(&log) {
            return;
        }
        self.offsets.insert(log, commit.into());
    }

    fn forget(&mut self, log: LogId) {
        self.offsets.remove(&log);
        self.moved_by.remove(&log);
    }

    fn weight(&self, name: &GroupName) -> usize {
        let offsets = self.offsets.values().map(Progress::weight).sum::<usize>() + MOVED_BY_BYTES * self.moved_by.len();
        GROUP_BYTES + name.full().len() + offsets + self.pending.weight()
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct OffsetStore {
    pub groups: BTreeMap<GroupName, StoredGroup>,
    /// The last recovery that the positions allow for.
    pub rewound: u64,
    /// The time of the first entry that had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    timed_since_ms: Option<i64>,
    /// Roughly the memory that the groups take, without their members.
    #[serde(skip)]
    pub weights: Weights,
    #[serde(default, skip_serializing_if = "transactions::Table::is_empty")]
    pub transactions: transactions::Table,
}

impl Stored for OffsetStore {}
impl Stored for Entry {}

impl OffsetStore {
    /// The latest time at which the group can have been in use, if that is known.
    pub fn last_active_ms(&self, group: &StoredGroup) -> Option<i64> {
        group.changed_ms.or(self.timed_since_ms)
    }

    /// Members must join again, because each has a position of its own that may lie beyond an end.
    fn rewind(&mut self, serial: u64, ends: &BTreeMap<LogId, Offset>) {
        if serial <= self.rewound {
            return;
        }
        self.rewound = serial;
        self.transactions.recover(serial);
        for group in self.groups.values_mut().filter(|_| !ends.is_empty()) {
            group.members = None;
            group.pending.rewind(ends);
            for (progress, end) in group.offsets.iter_mut().filter_map(|(log, it)| Some((it, ends.get(log)?))) {
                progress.rewind(*end);
            }
        }
        self.weigh();
    }

    fn weigh(&mut self) {
        self.weights = Weights::default();
        self.groups.iter().for_each(|(name, group)| self.weights.add(name, group.weight(name)));
    }
}

impl StateMachine for OffsetStore {
    const KIND: &'static str = "coordinator";
    type Outcome = Effect;
    type View = ();

    fn apply(&mut self, entry: Committed<'_>) -> Result<(Effect, Option<Row>), Undecodable> {
        let (name, changes, time_ms) = match codec::decode(entry.command)? {
            Entry::Group { term, name, changes, time_ms } if term == entry.term => (name, changes, time_ms),
            Entry::Group { .. } => return Ok((Effect::Void, None)),
            Entry::Transaction(command) => return Ok((Effect::Transaction(self.transactions.apply(command)), None)),
            Entry::Rewind { serial, ends } => {
                self.rewind(serial, &ends);
                return Ok((Effect::Done, None));
            }
        };
        let mut group = self
            .groups
            .remove(&name)
            .inspect(|group| self.weights.subtract(&name, group.weight(&name)))
            .unwrap_or_default();
        changes.into_iter().for_each(|change| group.apply(change));
        (group.changed_ms, self.timed_since_ms) = (time_ms.or(group.changed_ms), self.timed_since_ms.or(time_ms));
        if group.kind != GroupKind::Memberless || !group.offsets.is_empty() || !group.pending.is_empty() {
            self.weights.add(&name, group.weight(&name));
            self.groups.insert(name, group);
        }
        Ok((Effect::Done, None))
    }

    fn view(&self) {}

    fn save(&self) -> Bytes {
        codec::encode(self)
    }

    fn load(saved: &[u8]) -> Result<Self, Undecodable> {
        let mut store: Self = codec::decode(saved)?;
        store.weigh();
        Ok(store)
    }
}

#[cfg(test)]
mod tests {
    use flotilla_base::{Home, LogIndex};

    use super::*;

    fn apply(store: &mut OffsetStore, term: u64, change: Change) -> bool {
        let name = GroupName::parse("g", &Home::default()).unwrap();
        let entry = Entry::Group { term, name, changes: vec![change], time_ms: Some(7) };
        let (effect, _) =
            store.apply(Committed { index: LogIndex(0), term: 1, command: &codec::encode(&entry) }).unwrap();
        matches!(effect, Effect::Done)
    }

    fn offsets(store: &OffsetStore) -> Vec<u64> {
        store.groups.values().flat_map(|group| group.offsets.values()).map(|it| it.commit.offset.0).collect()
    }

    #[test]
    fn only_the_latest_commit_is_kept() {
        let mut store = OffsetStore::default();
        for offset in 1000..2000 {
            assert!(apply(&mut store, 1, Change::Commit(vec![(LogId(1), Offset(offset).into())])));
        }
        let restored = OffsetStore::load(&store.save()).unwrap();
        assert_eq!((offsets(&restored), &restored.weights), (vec![1999], &store.weights));
        assert!(restored.groups.values().all(|group| restored.last_active_ms(group) == Some(7)));
        assert!(store.save().len() <= store.weights.of("default"));

        apply(&mut store, 1, Change::Delete);
        assert_eq!((store.groups.len(), store.weights), (0, Weights::default()));
    }

    #[test]
    fn a_recovery_pulls_positions_back_once() {
        let mut store = OffsetStore::default();
        let commit = |offset| Change::Commit([1, 2, 3].map(|log| (LogId(log), Offset(offset).into())).into());
        let ends = [(LogId(1), Offset(5)), (LogId(2), Offset(50))].into();
        apply(&mut store, 1, commit(9));
        store.rewind(1, &ends);
        assert_eq!(offsets(&store), [5, 9, 9]);
        apply(&mut store, 1, commit(12));
        store.rewind(1, &ends);
        assert_eq!(offsets(&store), [12, 12, 12]);
    }

    #[test]
    fn a_group_begins_only_once() {
        let mut store = OffsetStore::default();
        apply(&mut store, 1, Change::Begin(vec![(LogId(1), Offset(5))]));
        apply(&mut store, 1, Change::Begin(vec![(LogId(1), Offset(9)), (LogId(2), Offset(9))]));
        assert_eq!(offsets(&store), [5]);
    }

    #[test]
    fn a_decision_of_an_earlier_term_is_void() {
        let mut store = OffsetStore::default();
        assert!(!apply(&mut store, 0, Change::Commit(vec![(LogId(1), Offset(5).into())])));
        assert!(store.groups.is_empty());
    }

    #[test]
    fn a_subscription_undoes_neither_a_pending_nor_a_committed_transaction() {
        let (mut store, log) = (OffsetStore::default(), LogId(20));
        let transaction = TransactionKey::default();
        let kind = GroupKind::ConsumerProtocol(GroupType::Balanced);
        for change in [
            Change::Members { kind, ephemeral: false, members: Some(Bytes::new()) },
            Change::Stage(transaction, vec![(log, Some(Offset(100).into()))]),
            Change::Commit(vec![(log, Offset(80).into())]),
            Change::Mark(Marker { transaction, outcome: flotilla_partition::Outcome::Commit, epoch: 0 }),
            Change::Commit(vec![(log, Offset(90).into())]),
        ] {
            apply(&mut store, 1, change);
        }
        assert_eq!(offsets(&store), [100]);
    }
}
