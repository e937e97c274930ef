//! Going on after a log has lost the majority of its replicas for good, which Raft alone cannot do.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_base::{Incarnation, LogId, NodeId, Offset, ReplicaId, Result};
use serde::{Deserialize, Serialize};

use super::{Departure, last_node};
use crate::{Log, Metadata};

/// A survivor cannot know how many elections or moves it missed, so its counts leap past any that is likely.
const LEAP: u32 = 1 << 16;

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

impl Log {
    /// What to force on a log that may have lost its quorum, given the reports of all its holders.
    pub fn rescue(&self, survivors: &[Survivor]) -> Option<Rescue> {
        match (Prospect::of(survivors), self.quorum_loss?) {
            (Prospect::Electable, _) | (Prospect::Minority, QuorumLoss::Wiped) => return None,
            (Prospect::Complete, _) | (Prospect::Minority, QuorumLoss::Lost) => {}
        }
        let after_earlier = self.recoveries.last().map_or(0, |earlier| earlier.term + u64::from(LEAP));
        Some(Rescue {
            log: self.id,
            version: self.placement.version,
            survivor: Survivor::most_complete(survivors)?.clone(),
            term: Survivor::next_term(survivors).max(after_earlier),
        })
    }

    /// The serial of its latest recovery, or 0.
    pub fn last_recovery(&self) -> u64 {
        self.recoveries.last().map_or(0, |recovery| recovery.serial)
    }

    /// Where a reader goes on, if it had reached `offset` when this was the last recovery.
    pub fn resume(&self, offset: Offset, known: u64) -> Offset {
        self.recoveries.iter().filter(|it| it.serial > known).map(|it| it.end).fold(offset, Offset::min)
    }
}

impl Metadata {
    pub(super) fn recover(&mut self, generation: u32, survivors: &BTreeSet<Incarnation>) -> Result<()> {
        if generation > self.generation {
            self.lose(|incarnation| !survivors.contains(&incarnation))?;
            // Logs may have acted on placements and recoveries that were lost with the controller's majority.
            self.change_logs(|_| true, |log| log.placement.version += LEAP);
            (self.generation, self.last_recovery) = (generation, u64::from(generation) << 32);
        }
        Ok(())
    }

    pub(super) fn lose(&mut self, is_lost: impl Fn(Incarnation) -> bool) -> Result<()> {
        let (lost, living): (BTreeMap<NodeId, _>, BTreeMap<_, _>) =
            self.nodes.iter().map(|(id, node)| (*id, node.incarnation)).partition(|(_, it)| is_lost(*it));
        if living.is_empty() {
            return Err(last_node());
        }
        lost.keys().for_each(|node| self.remove_node(*node, Departure::Lost));
        // A node that was leaving may now be needed.
        if !lost.is_empty() {
            self.draining.clear();
        }
        if self.controller.voters.is_empty() {
            self.controller.choose_voters(&Vec::from_iter(living.keys().copied().take(1)));
        }
        let (mut spare, mut placed) = (living.iter().map(|(id, it)| (*id, *it)).cycle(), Vec::new());
        // Every log, because a placement says where a log should be, and not which replicas its majority depends on.
        self.change_logs(
            |_| true,
            |log| {
                log.leaving.retain(|replica| living.contains_key(&replica.node));
                log.placement.voters.retain(|replica| living.contains_key(&replica.node));
                let kept = if log.placement.voters.is_empty() { &log.leaving } else { &log.placement.voters };
                let mut nodes: Vec<_> = kept.iter().map(|replica| (replica.node, replica.incarnation)).collect();
                if nodes.is_empty() {
                    nodes.extend(spare.next().inspect(|(node, _)| placed.push((*node, log.id))));
                }
                log.place(nodes.into_iter());
                (log.quorum_loss, log.awaits_majority) = (Some(QuorumLoss::Lost), false);
            },
        );
        self.reprieve(placed);
        Ok(())
    }

    pub(super) fn rescue(&mut self, time_ms: i64, rescues: Vec<Rescue>) {
        let rescues: BTreeMap<_, _> = rescues.into_iter().map(|rescue| (rescue.log, rescue)).collect();
        let (serial, mut is_used) = (self.last_recovery + 1, false);
        self.change_logs(
            |log| {
                log.quorum_loss.is_some() && rescues.get(&log.id).is_some_and(|it| it.version == log.placement.version)
            },
            |log| {
                let Rescue { survivor, term, .. } = &rescues[&log.id];
                let (by, end, was_behind) = (survivor.replica, survivor.end, !survivor.in_sync);
                log.recoveries.push(Recovery { serial, time_ms, by, term: *term, end, was_behind });
                log.placement.version += 1;
                log.awaits_majority = log.quorum_loss == Some(QuorumLoss::Wiped);
                is_used = true;
            },
        );
        self.last_recovery += u64::from(is_used);
    }
}
