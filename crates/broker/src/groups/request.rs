//! What a coordinator is asked about one of its groups.

use std::{ops::Range, time::Duration};

use flotilla_base::{LogId, Offset, TopicName};
use serde::{Deserialize, Serialize};

use super::{
    Commit, Lease, MemberId, Settlement,
    assigned::Heartbeat,
    classic::{Credentials, Join, Sync},
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Request {
    MintMemberId {
        client: String,
    },
    Join(Join),
    Sync(Sync),
    ClassicHeartbeat(Credentials),
    Leave {
        member: MemberId,
        instance: Option<String>,
    },
    Heartbeat(Heartbeat),
    Commit {
        by: Committer,
        /// `None` takes a position back.
        commits: Vec<(LogId, Option<Commit>)>,
    },
    Begin {
        member: MemberId,
        starts: Vec<(LogId, Offset)>,
    },
    Positions,
    Forget {
        topic: TopicName,
        logs: Vec<LogId>,
    },
    Lease {
        member: MemberId,
        extents: Vec<(LogId, Range<Offset>)>,
        wanted: usize,
        timeout: Duration,
    },
    Settle {
        member: MemberId,
        settlements: Vec<(LogId, Settlement)>,
    },
    /// Waits until the group's version is no longer `seen`, and returns it.
    AwaitChange {
        seen: u64,
        max_wait: Duration,
    },
    Describe,
    Delete,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Committer {
    /// An administrator. The group must have no members.
    Outsider,
    /// With a negative generation, and in a group with no members, it is as good as an outsider.
    Kafka(Credentials),
    Subscriber(MemberId),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Leased {
    pub leases: Vec<Lease>,
    /// Records that were deleted before the group reached them.
    pub missed: Vec<(LogId, u64)>,
}
