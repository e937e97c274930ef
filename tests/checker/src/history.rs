//! What the clients and the disks have shown, in the order in which it became known.

use std::{collections::HashSet, fmt};

use crate::{
    record::{Found, Id},
    transfer::Step,
};

/// An offset that must never fall.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    End { partition: u32 },
    Commit { group: &'static str, partition: u32 },
}

/// A partition's records with their offsets, as it gave them.
pub type Records = Vec<(u64, Found)>;

#[derive(Debug)]
pub enum Event {
    Sent(Id),
    Acknowledged {
        id: Id,
        offset: u64,
    },
    Read {
        group: &'static str,
        partition: u32,
        offset: u64,
        found: Found,
    },
    /// The group was told that its commit is stored.
    Committed {
        group: &'static str,
        partition: u32,
        offset: u64,
    },
    /// A Kafka client may have given up on a request with this commit. Release 0.1 may apply it after later ones.
    CommitInDoubt {
        group: &'static str,
        partition: u32,
        offset: u64,
    },
    /// A question about a mark is about to go to a node. The answer must not be below what is known by now.
    Asked {
        node: u32,
        mark: Mark,
    },
    Answered {
        node: u32,
        offset: u64,
    },
    /// The power failed while this node was in sync, and its disk kept these records.
    Disk {
        node: u32,
        holds: HashSet<Id>,
    },
    /// All of a partition, once the producers have finished and the groups have had time to read it.
    Log {
        partition: u32,
        records: Records,
    },
    /// One node's copy of it, after that.
    Replica {
        node: u32,
        partition: u32,
        records: Records,
    },
    Transfers(Step),
}

/// A line for whoever reads the history after a failure.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Disk { node, holds } => write!(f, "node {node}'s disk has {} records", holds.len()),
            Self::Log { partition, records } => write!(f, "partition {partition} has {} records", records.len()),
            Self::Replica { node, partition, records } => {
                write!(f, "node {node} has {} records of partition {partition}", records.len())
            }
            Self::Transfers(step) => write!(f, "{step:?}"),
            brief => write!(f, "{brief:?}"),
        }
    }
}
