//! What must hold at every moment, for every log: the controller's, the coordinators' and the partitions'.
//!
//! These checks see what no client can: each write as it reaches a disk, and each step of a leader. So they stop a run
//! at the cause of a loss, and not long after.

use std::{cell::RefCell, collections::BTreeMap};

use bytes::Bytes;
use flotilla_base::LogId;
use flotilla_proto::peer::{Checkpoint, EntryHeader};
use flotilla_storage::{Slot, engine::memory::Unsynced};
use prost::Message;

use crate::world::Machine;

/// Ordered as Raft orders the ends of logs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntryId {
    pub term: u64,
    pub index: u64,
}

#[derive(Default)]
struct Log {
    leaders: BTreeMap<u64, Machine>,
    headers: BTreeMap<EntryId, Bytes>,
    /// The state machine after each entry at which some replica has saved it.
    states: BTreeMap<EntryId, Bytes>,
    acknowledged: Option<EntryId>,
    /// The nodes that the leader then counted as in sync.
    in_sync: Vec<Machine>,
    /// The furthest entry that each node has synced, whether or not it still has that.
    synced: BTreeMap<Machine, EntryId>,
    /// The same, for the replicas that still exist.
    held: BTreeMap<Machine, EntryId>,
}

thread_local! {
    static LOGS: RefCell<BTreeMap<LogId, Log>> = const { RefCell::new(BTreeMap::new()) };
}

fn with_log(id: LogId, check: impl FnOnce(&mut Log)) {
    LOGS.with_borrow_mut(|logs| check(logs.entry(id).or_default()));
}

pub fn note_synced(node: Machine, change: &Unsynced) {
    for (id, index, header) in change.entries() {
        let entry = EntryId { term: EntryHeader::decode(header.clone()).unwrap().term, index };
        with_log(id, |log| {
            let is_same = *log.headers.entry(entry).or_insert_with(|| header.clone()) == header;
            assert!(is_same, "violation EntriesDiffer: node {node} has another {entry:?} of log {id}");
            if let Some(last) = log.acknowledged.filter(|last| entry.index <= last.index && entry.term > last.term) {
                panic!("violation Overwritten: node {node} has {entry:?} in log {id}, which acknowledged {last:?}");
            }
            log.reach(node, entry);
        });
    }
    for (id, saved) in change.saves(Slot::Checkpoint).chain(change.saves(Slot::Snapshot)) {
        let Checkpoint { applied: Some(applied), machine, .. } = Checkpoint::decode(saved.clone()).unwrap() else {
            continue;
        };
        let entry = EntryId { term: applied.term, index: applied.index };
        with_log(id, |log| {
            let is_same = *log.states.entry(entry).or_insert_with(|| machine.clone()) == machine;
            assert!(is_same, "violation StatesDiffer: node {node} has another state of log {id} after {entry:?}");
            log.reach(node, entry);
        });
    }
    change.erasures().for_each(|id| with_log(id, |log| _ = log.held.remove(&node)));
}

pub fn note_leader(node: Machine, id: LogId, term: u64) {
    with_log(id, |log| {
        let first = *log.leaders.entry(term).or_insert(node);
        assert_eq!(first, node, "violation TwoLeaders: in term {term} of log {id}");
        let (held, acknowledged) = (log.held.get(&node).copied(), log.acknowledged.filter(|last| last.term < term));
        assert!(
            held >= acknowledged,
            "violation LeaderIsBehind: node {node} leads log {id} in term {term} with {held:?}, after {acknowledged:?}"
        );
    });
}

/// A leader has moved its high watermark past an entry.
pub fn note_acknowledged(id: LogId, entry: EntryId, in_sync: Vec<Machine>, voters: usize) {
    with_log(id, |log| {
        if let Some(node) = in_sync.iter().find(|node| log.synced.get(node) < Some(&entry)) {
            panic!(
                "violation NotDurable: {entry:?} of log {id} is acknowledged, and in-sync node {node} has not synced it"
            );
        }
        let copies = log.synced.values().filter(|synced| **synced >= entry).count();
        assert!(copies > voters / 2, "violation NotDurable: {copies} of {voters} have synced {entry:?} of log {id}");
        // A leader that has been replaced may still be finishing its own term.
        if let Some(last) = log.acknowledged.filter(|last| last.term <= entry.term) {
            assert!(entry.index > last.index, "violation EndWentBack: log {id} acknowledged {entry:?} after {last:?}");
        }
        if log.acknowledged < Some(entry) {
            (log.acknowledged, log.in_sync) = (Some(entry), in_sync);
        }
    });
}

pub fn is_in_sync_everywhere(node: Machine) -> bool {
    let is_live = |log: &&Log| log.acknowledged.is_some() && log.held.contains_key(&node);
    LOGS.with_borrow(|logs| logs.values().filter(is_live).all(|log| log.in_sync.contains(&node)))
}

/// How far each log reaches on one disk.
pub type Holdings = BTreeMap<LogId, EntryId>;

pub fn holdings(node: Machine) -> Holdings {
    LOGS.with_borrow(|logs| logs.iter().filter_map(|(id, log)| Some((*id, *log.held.get(&node)?))).collect())
}

pub fn note_disk_replaced(node: Machine, holdings: Holdings) {
    LOGS.with_borrow_mut(|logs| logs.values_mut().for_each(|log| _ = log.held.remove(&node)));
    holdings.into_iter().for_each(|(id, entry)| with_log(id, |log| _ = log.held.insert(node, entry)));
}

/// Whether the other nodes have all that has been acknowledged, as the guarantees require of a forced recovery.
pub fn can_spare(victims: &[Machine]) -> bool {
    let survives = |log: &Log| {
        let kept = log.held.iter().filter(|(node, _)| !victims.contains(node)).map(|(_, entry)| *entry).max();
        log.held.is_empty() || kept >= log.acknowledged
    };
    LOGS.with_borrow(|logs| logs.values().all(survives))
}

/// A majority may be gone, so its last terms and its unacknowledged entries may be used again.
pub fn note_majority_lost() {
    LOGS.with_borrow_mut(|logs| {
        for log in logs.values_mut() {
            (log.leaders, log.headers, log.states) = Default::default();
        }
    });
}

impl Log {
    fn reach(&mut self, node: Machine, entry: EntryId) {
        for furthest in [&mut self.synced, &mut self.held].map(|it| it.entry(node).or_default()) {
            *furthest = entry.max(*furthest);
        }
    }
}
