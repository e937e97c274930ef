//! What declaring nodes lost does to the metadata, and the orders that bring their logs back.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_base::{Incarnation, NodeId, Offset, Result};

use super::nodes::last_node;
use crate::{
    Log, Metadata,
    nodes::{Departure, LEAP, Prospect, QuorumLoss, Recovery, Rescue, Survivor},
};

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
