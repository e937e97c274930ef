//! How each processor is doing on the source partitions that this node leads.

use std::{mem, time::Duration};

use flotilla_base::LogId;
use flotilla_host::{self as host, Instant};
use flotilla_metadata::{
    Metadata,
    processor::{Processor, ProcessorId, ProcessorName},
};
use flotilla_partition::Partition;

use super::Processors;
use crate::Hold;

/// An election or a restart is over well before this. A target that takes nothing for longer needs a person.
const STALL_TIME: Duration = Duration::from_secs(60);
/// Retention deletes in bursts, so a processor counts as losing input for this long after the last one.
const LOSING_TIME: Duration = Duration::from_secs(60);

/// A processor's count of missed records in one source partition, as this node last saw it.
#[derive(Clone, Copy)]
pub(super) struct Missed {
    count: u64,
    rose_at: Option<Instant>,
}

/// One node's share of a processor.
#[derive(Debug, Clone, Copy)]
pub struct Backlog {
    pub lag: u64,
    pub missed: u64,
    /// Nobody has paused the processor, and yet it, or one of its partitions, will not go on until a person acts.
    pub is_stuck: bool,
}

impl Processors {
    pub fn backlog(&self, processor: &Processor, metadata: &Metadata) -> Backlog {
        let (mut lag, mut missed, mut is_held) = (0, 0, self.check(processor, metadata).is_err());
        let partitions = metadata.sources_of(processor).into_iter().flat_map(Partition::all);
        for log in partitions.map(|it| it.log().id).filter(|log| self.leads(*log)) {
            let Ok(standing) = self.standing(processor.id, log) else { continue };
            lag += standing.lag();
            missed += standing.counts.missed;
            is_held |= match self.pool.holds.lock().get(&(processor.id, log)) {
                Some((Hold::Paused(_), _)) => true,
                Some((Hold::Waiting(_), since)) => since.elapsed() > STALL_TIME,
                None => false,
            };
        }
        Backlog { lag, missed, is_stuck: is_held && !processor.is_paused }
    }

    /// The processors whose unread input is being deleted. A rise is found by comparing with the last call.
    pub fn losing_input(&self, metadata: &Metadata) -> Vec<ProcessorName> {
        let mut seen = self.missed.lock();
        let (before, mut losing) = (mem::take(&mut *seen), Vec::new());
        for processor in metadata.processors.values() {
            let mut is_losing = false;
            let partitions = metadata.sources_of(processor).into_iter().flat_map(Partition::all);
            for log in partitions.map(|it| it.log().id).filter(|log| self.leads(*log)) {
                let Some((count, ahead)) = self.missed_in(processor.id, log) else { continue };
                let last = before.get(&(processor.id, log));
                let rose_at = last.and_then(|it| if count > it.count { Some(host::now()) } else { it.rose_at });
                seen.insert((processor.id, log), Missed { count, rose_at });
                is_losing |= (processor.is_paused && ahead > 0) || rose_at.is_some_and(|at| at.elapsed() < LOSING_TIME);
            }
            if is_losing {
                losing.push(processor.name.clone());
            }
        }
        losing
    }

    /// All that a processor has missed in a log, and how much of that lies ahead of its position.
    fn missed_in(&self, processor: ProcessorId, log: LogId) -> Option<(u64, u64)> {
        let replica = self.pool.partitions.replica(log).ok()?;
        let start = replica.acknowledged_extent().ok()?.log_start_offset;
        let counts = replica.checkpoints(|checkpoints| {
            checkpoints.progress(processor).map(|it| (it.missed(start), it.deleted_ahead(start)))
        });
        Some(counts.ok()?.unwrap_or_default())
    }
}
