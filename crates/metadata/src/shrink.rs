//! Giving a topic fewer partitions.
//!
//! ```text
//! Closing ──> Retired
//!    └──> Reopening ──> Reopened
//! ```

use std::collections::VecDeque;

use flotilla_base::{GroupName, Offset, TopicId, TopicName};
use serde::{Deserialize, Serialize};

const REMEMBERED_REQUESTS: usize = 16;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shrink {
    /// The version of the topic's shape while this runs.
    pub attempt: u64,
    /// The terms of the latest request.
    pub terms: Terms,
    pub phase: Phase,
    /// The ids of the latest requests, so that a retry is not taken for a new one.
    pub(crate) requests: VecDeque<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    /// How many are to remain.
    pub partitions: u32,
    /// When to stop waiting for the groups.
    pub deadline_ms: i64,
    /// Whether the partitions are then retired, and not reopened.
    pub force: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// The partitions are being closed, or are closed and wait for the groups.
    Closing,
    Reopening {
        laggards: Vec<LaggingGroup>,
    },
    Reopened {
        laggards: Vec<LaggingGroup>,
    },
    Retired {
        topic: TopicName,
        laggards: Vec<LaggingGroup>,
    },
}

/// A group that had not finished the closed partitions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LaggingGroup {
    pub group: GroupName,
    pub lag: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum ShrinkStep {
    /// Begins a shrink, or gives new terms to a running one with the same target.
    Request {
        id: u64,
        terms: Terms,
    },
    /// Every partition has been closed. `ends` has each one's end offset and leader epoch.
    Retire {
        attempt: u64,
        laggards: Vec<LaggingGroup>,
        ends: Vec<(Offset, u32)>,
        retired: TopicId,
    },
    GiveUp {
        attempt: u64,
        laggards: Vec<LaggingGroup>,
    },
    /// Every partition has been reopened.
    Resume {
        attempt: u64,
    },
    /// For a retired topic: all its records have gone, which ends its reservation.
    Expire,
}

impl Shrink {
    pub fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Closing | Phase::Reopening { .. })
    }

    pub(crate) fn attach(&mut self, request: u64, terms: Terms) {
        self.terms = terms;
        self.requests.push_front(request);
        self.requests.truncate(REMEMBERED_REQUESTS);
    }
}
