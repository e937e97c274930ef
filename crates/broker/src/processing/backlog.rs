//! How each processor is doing on the source partitions that this node leads.

use std::time::Duration;

use flotilla_model::{
    Metadata,
    processor::{Processor, ProcessorId},
};
use serde::{Deserialize, Serialize};

use super::Hold;
use crate::{Broker, Partition};

/// An election or a restart is over well before this. A target that takes nothing for longer needs a person.
const STALL_TIME: Duration = Duration::from_secs(60);

/// One node's share of a processor.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Backlog {
    pub processor: ProcessorId,
    pub lag: u64,
    pub missed: u64,
    /// What keeps one of its partitions from going on. It may quote a record.
    pub blockage: Option<String>,
}

impl Broker {
    pub(crate) fn backlogs(&self) -> Vec<Backlog> {
        let metadata = self.metadata();
        metadata.processors.values().map(|processor| self.backlog(processor, &metadata)).collect()
    }

    pub(crate) fn backlog(&self, processor: &Processor, metadata: &Metadata) -> Backlog {
        let mut backlog = Backlog { processor: processor.id, lag: 0, missed: 0, blockage: None };
        let partitions = metadata.sources_of(processor).into_iter().flat_map(Partition::all);
        for partition in partitions.filter(|it| self.leads(it.log().id)) {
            let Ok(standing) = self.standing(processor.id, partition.log().id) else { continue };
            backlog.lag += standing.lag();
            backlog.missed += standing.tally.missed;
            let holds = self.workshop.holds.lock();
            backlog.blockage = backlog.blockage.or_else(|| match holds.get(&(processor.id, partition.log().id))? {
                (Hold::Paused(fault), _) => Some(format!("{partition} is paused at {fault}")),
                (Hold::Waiting(why), since) => {
                    (since.elapsed() > STALL_TIME).then(|| format!("{partition} keeps waiting: {why}"))
                }
            });
        }
        backlog
    }
}
