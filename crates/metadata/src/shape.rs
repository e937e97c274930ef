//! How a topic's set of partitions has changed.

use std::{collections::BTreeMap, ops::Range};

use flotilla_base::{Offset, TopicId};
use serde::{Deserialize, Serialize};

use crate::Shrink;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// Rises whenever partitions are added, closed, reopened or removed.
    pub version: u64,
    /// The latest, whether it is running or over.
    pub shrink: Option<Shrink>,
    /// Present in a retired topic, which is read-only.
    pub origin: Option<Origin>,
    /// The N of the last `NAME.retired-N` that was made.
    pub(crate) last_retired: u64,
    /// The latest removal of each partition number that has had one.
    pub(crate) removals: BTreeMap<u32, Removal>,
}

/// Where a retired topic's partitions came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub(crate) topic: TopicId,
    /// The numbers that they had there.
    pub(crate) partitions: Range<u32>,
    /// The first version of that topic's shape without them.
    pub(crate) version: u64,
    /// Their last record has gone, and no other can come.
    pub(crate) expired: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Removal {
    /// The first without the partition.
    pub version: u64,
    /// Where the next log with this number begins.
    pub offset: Offset,
    pub epoch: u32,
}
