//! How each processor is doing on the source partitions that this node leads.

use std::time::Duration;

use flotilla_model::{Metadata, processor::Processor};

use super::Hold;
use crate::{Broker, Partition};

/// An election or a restart is over well before this. A target that takes nothing for longer needs a person.
const STALL_TIME: Duration = Duration::from_secs(60);

/// One node's share of a processor.
#[derive(Debug, Clone, Copy)]
pub struct Backlog {
    pub lag: u64,
    pub missed: u64,
    /// Nobody has paused the processor, and yet it, or one of its partitions, will not go on until a person acts.
    pub is_stuck: bool,
}

impl Broker {
    pub(crate) fn backlog(&self, processor: &Processor, metadata: &Metadata) -> Backlog {
        let (mut lag, mut missed, mut is_held) = (0, 0, self.check_processor(processor, metadata).is_err());
        let partitions = metadata.sources_of(processor).into_iter().flat_map(Partition::all);
        for log in partitions.map(|it| it.log().id).filter(|log| self.leads(*log)) {
            let Ok(standing) = self.standing(processor.id, log) else { continue };
            lag += standing.lag();
            missed += standing.tally.missed;
            is_held |= match self.workshop.holds.lock().get(&(processor.id, log)) {
                Some((Hold::Paused(_), _)) => true,
                Some((Hold::Waiting(_), since)) => since.elapsed() > STALL_TIME,
                None => false,
            };
        }
        Backlog { lag, missed, is_stuck: is_held && !processor.is_paused }
    }
}
