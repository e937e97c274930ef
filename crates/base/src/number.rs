//! Identifiers and positions that are plain numbers, each a type of its own so that they cannot be mixed up.

use std::{fmt, ops::Add};

use serde::{Deserialize, Serialize};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty), $format:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $format, self.0)
            }
        }
    };
}

number! {
    /// A broker, as its operator numbered it.
    NodeId(u32), "{}"
}
number! {
    /// One life of a node's data folder. A wiped folder gets a new one.
    Incarnation(u64), "{:016x}"
}
number! {
    /// A replicated log and its Raft group. It never changes, whatever partition the log serves as.
    LogId(u64), "{:016x}"
}
number! {
    /// A record's place in its partition.
    Offset(u64), "{}"
}
number! {
    /// An entry's place in a Raft log. An entry holds a batch of records, or none.
    LogIndex(u64), "{}"
}

impl LogId {
    /// The controller's log.
    pub const CONTROLLER: Self = Self(0);

    /// The others are the controller's and the coordinators', which are few, and which every client depends on.
    pub fn is_partition(self) -> bool {
        self.0 > crate::limits::COORDINATORS as u64
    }
}

impl Add<u64> for Offset {
    type Output = Self;

    fn add(self, records: u64) -> Self {
        Self(self.0 + records)
    }
}
