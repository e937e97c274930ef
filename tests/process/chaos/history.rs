//! What the clients and the disks have shown, in the order in which it became known.

use std::{
    collections::HashSet,
    fmt,
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use super::record::{Found, Id};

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
}

/// The history as a text file, with the time of day in UTC, as in the nodes' logs.
pub struct Journal(BufWriter<File>);

impl Journal {
    pub fn create(path: &Path) -> Self {
        Self(BufWriter::new(File::create(path).unwrap()))
    }

    pub fn record(&mut self, event: &Event) {
        match event {
            Event::Disk { node, holds } => self.remark(format_args!("node {node}'s disk has {} records", holds.len())),
            Event::Log { partition, records } => {
                self.remark(format_args!("partition {partition} has {} records", records.len()));
            }
            Event::Replica { node, partition, records } => {
                self.remark(format_args!("node {node} has {} records of partition {partition}", records.len()));
            }
            brief => self.remark(format_args!("{brief:?}")),
        }
    }

    pub fn remark(&mut self, text: fmt::Arguments) {
        writeln!(self.0, "{} {text}", time_of_day()).unwrap();
    }
}

pub fn time_of_day() -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    let seconds = now.as_secs();
    format!("{:02}:{:02}:{:02}.{:03}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60, now.subsec_millis())
}
