//! The paths that a sweep must reach. One that no seed takes is not being tested, however many seeds pass.

use std::{cell::RefCell, collections::BTreeSet};

/// How the log message begins that a node writes on each.
pub const ALL: &[&str] = &[
    "leading",
    "acknowledged",
    "falling asleep",
    "waking",
    "a waking leader has lost its group",
    "handing over a Raft group",
    "a handover has failed",
    "cut off entries that were never committed",
    "installed a snapshot",
    "received a compacted section",
    "recognized a retry",
    "compacted",
    "a segment is damaged",
    "mended the damaged segments",
    "a write found the disk full",
    "the disk is nearly full",
    "the disk is slow",
    "the disk is fast again",
    "this node's clock disagrees",
    "the data folder is a copy, and no node has seen a later state",
    "the data folder is an older copy",
    "changing the controller's voters",
    "a drained node leaves the cluster",
    "restoring logs by force",
    "restoring the controller from this node's copy",
    "retiring partitions",
    "aborting the transaction of",
    "a transaction's marker is held up",
    "ending a transaction that its coordinator no longer has",
    "closed a Kafka connection: a EndTxn request",
];

thread_local! {
    static REACHED: RefCell<BTreeSet<&'static str>> = const { RefCell::new(BTreeSet::new()) };
}

pub fn note(message: &str) {
    REACHED.with_borrow_mut(|reached| reached.extend(ALL.iter().filter(|path| message.starts_with(**path))));
}

pub fn reached() -> BTreeSet<&'static str> {
    REACHED.with_borrow(Clone::clone)
}
