//! The background work that writes have made due.

use std::collections::BTreeSet;

use flotilla_base::{LogId, TopicId};
use parking_lot::Mutex;

use crate::keys::{SegmentId, Series};

/// What a write makes due.
pub enum Chore {
    Seal(LogId, SegmentId),
    Drop(SegmentId),
    /// Moves the topic's entries out of the tail.
    Move(TopicId),
    /// Gives back the space of what a format-1 table had of a series below `cut`.
    Reclaim {
        topic: TopicId,
        log: LogId,
        series: Series,
        cut: u64,
    },
}

#[derive(Default)]
pub struct Chores {
    pub to_seal: Mutex<BTreeSet<(LogId, SegmentId)>>,
    pub to_drop: Mutex<BTreeSet<SegmentId>>,
    pub to_move: Mutex<BTreeSet<TopicId>>,
}
