//! Going on after a log has lost the majority of its replicas for good, which Raft alone cannot do.

use std::collections::BTreeSet;

use flotilla_base::{LogId, Offset, ReplicaId};
use serde::{Deserialize, Serialize};

/// A survivor cannot know how many elections or moves it missed, so its counts leap past any that is likely.
pub(crate) const LEAP: u32 = 1 << 16;

/// Why a log may no longer be able to elect a leader. It ends when the log has one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum QuorumLoss {
    /// A replica's node came back empty. The log is restored by force only if that can lose nothing.
    Wiped,
    /// The operator has given up on the missing replicas, and accepts whatever the survivors hold.
    Lost,
}

/// One replica was made the only member of its group.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recovery {
    /// Rises from each of the cluster's recoveries to the next.
    pub serial: u64,
    pub time_ms: i64,
    pub by: ReplicaId,
    /// The term in which it takes the group.
    pub term: u64,
    /// Where its records ended. Any that lay beyond are gone, and their offsets are used again.
    pub end: Offset,
    /// Its own log showed it to be out of sync.
    pub was_behind: bool,
}

/// A living replica of a log that has no leader, as its node reports it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survivor {
    pub replica: ReplicaId,
    /// The term and index of its last entry.
    pub last: Option<(u64, u64)>,
    /// The highest term that it has heard of.
    pub term: u64,
    /// Its view of the voters: two sets during a change.
    pub voters: Vec<BTreeSet<ReplicaId>>,
    /// By its own log. It may have been dropped later without learning of it.
    pub in_sync: bool,
    pub end: Offset,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rescue {
    pub log: LogId,
    /// Of the placement whose replicas were asked.
    pub version: u32,
    pub survivor: Survivor,
    pub term: u64,
}

/// What the living replicas of a log can do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Prospect {
    Electable,
    /// They are no majority, but every majority included one of them, so they have every committed entry.
    Complete,
    Minority,
}

impl Prospect {
    pub fn of(survivors: &[Survivor]) -> Self {
        // Twice the number of a set's voters that survive and would vote for the candidate, against its size.
        let support = |candidate: &Survivor, voters: &BTreeSet<ReplicaId>| {
            let votes = survivors.iter().filter(|it| voters.contains(&it.replica) && it.last <= candidate.last);
            (2 * votes.count()).cmp(&voters.len())
        };
        let could_win = |it: &Survivor| {
            it.voters.iter().any(|voters| voters.contains(&it.replica))
                && it.voters.iter().all(|voters| support(it, voters).is_gt())
        };
        match Survivor::most_complete(survivors) {
            _ if survivors.iter().any(could_win) => Self::Electable,
            Some(best) if matches!(&best.voters[..], [voters] if support(best, voters).is_ge()) => Self::Complete,
            _ => Self::Minority,
        }
    }
}

impl Survivor {
    /// By Raft's own order, which gives it every committed entry that any of the others has.
    pub fn most_complete(survivors: &[Self]) -> Option<&Self> {
        survivors.iter().max_by_key(|it| (it.last, std::cmp::Reverse(it.replica)))
    }

    /// A term that no lost replica is likely to have reached.
    pub fn next_term(survivors: &[Self]) -> u64 {
        survivors.iter().map(|it| it.term).max().unwrap_or(0) + u64::from(LEAP)
    }
}
