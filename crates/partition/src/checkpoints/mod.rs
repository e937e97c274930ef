//! Processor checkpoints, which a partition's state machine keeps: the progress of those that read it, and the
//! sequences of those that write to it. Both come from the log alone, so a forced recovery cuts them back along with
//! the records.

mod plan;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_base::{ErrorKind, LogId, Offset, Result};
use flotilla_metadata::processor::ProcessorId;
use flotilla_replication::codec::Stored;
use serde::{Deserialize, Serialize};

pub use self::plan::{Detour, Fault, Origin, Outlet, OutputSequence, Owner, Plan, Recipe, RecordCounts, Role, Route};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Checkpoints {
    progress: BTreeMap<ProcessorId, Progress>,
    #[serde(rename = "marks")]
    sequences: BTreeMap<(ProcessorId, LogId), OutputSequence>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    /// How many steps have been taken.
    pub serial: u64,
    /// All before this has had its effect.
    pub position: Offset,
    /// What follows the position, if some of its output may have been written.
    pub plan: Option<Plan>,
    pub recipe: Option<Arc<Recipe>>,
    /// All from here on went by that recipe and took no detour, and so can be done again.
    pub repeatable_from: Offset,
    /// Beyond the position while input is being done again, for a target that has lost its output.
    pub reached: Offset,
    /// The forced recoveries of the recipe's logs that have been made up for.
    pub recoveries: usize,
    #[serde(rename = "tally")]
    pub counts: RecordCounts,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// It counts only as the very next step, so that of two workers the first decides.
    Step { processor: ProcessorId, serial: u64, step: Box<Step> },
    /// These have been deleted.
    Forget(BTreeSet<ProcessorId>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    /// The plan, if there is one, is done; and this is the next. A new recipe comes with its count of recoveries.
    Plan {
        plan: Plan,
        recipe: Option<(Arc<Recipe>, usize)>,
    },
    /// The plan is done, apart from records that were deleted first.
    Finish {
        missed: u64,
    },
    Detour(Detour),
    /// A log of the recipe has been recovered by force, and may lack the output from here on.
    Rewind {
        to: Offset,
        recoveries: usize,
    },
    /// Goes on from here by whatever recipe is current.
    StartAt(Offset),
}

impl Stored for Order {}

impl Checkpoints {
    pub fn progress(&self, processor: ProcessorId) -> Option<&Progress> {
        self.progress.get(&processor)
    }

    /// The last output that this log took from a source.
    pub fn sequence(&self, processor: ProcessorId, source: LogId) -> Option<OutputSequence> {
        self.sequences.get(&(processor, source)).copied()
    }

    pub fn processors(&self) -> BTreeSet<ProcessorId> {
        self.progress.keys().copied().chain(self.sequences.keys().map(|(processor, _)| *processor)).collect()
    }

    /// Refuses a batch of which this log has any part. Its sender asks for the sequence, and sends the rest.
    pub fn admit(&mut self, origin: Origin) -> Result<()> {
        if self.sequence(origin.processor, LogId(origin.source)) >= Some(origin.first) {
            return Err(ErrorKind::OutOfSequence.with("it has this output already"));
        }
        self.sequences.insert((origin.processor, LogId(origin.source)), origin.last);
        Ok(())
    }

    pub fn obey(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Step { processor, serial, step } => {
                if serial != self.progress(processor).map_or(0, |it| it.serial) + 1 {
                    return Err(ErrorKind::OutOfSequence.with("another step was taken first"));
                }
                self.progress.entry(processor).or_default().take(*step);
            }
            Order::Forget(deleted) => {
                self.progress.retain(|processor, _| !deleted.contains(processor));
                self.sequences.retain(|(processor, _), _| !deleted.contains(processor));
            }
        }
        Ok(())
    }
}

impl Progress {
    /// Where the next plan begins.
    pub fn next(&self) -> Offset {
        self.plan.as_ref().map_or(self.position, |plan| plan.end)
    }

    /// The input that has been deleted unread, given the log's start. It counts what no worker has come upon yet too.
    pub fn missed(&self, log_start: Offset) -> u64 {
        let planned = self.plan.as_ref().filter(|plan| plan.end > self.reached).map_or(0, |plan| plan.counts.missed);
        self.counts.missed + planned + self.deleted_ahead(log_start)
    }

    /// How far the log's start has moved past the place from which a worker would go on.
    pub fn deleted_ahead(&self, log_start: Offset) -> u64 {
        if self.serial == 0 { 0 } else { log_start.0.saturating_sub(self.next().max(self.reached).0) }
    }

    fn take(&mut self, step: Step) {
        self.serial += 1;
        match step {
            Step::Plan { plan, recipe } => {
                self.finish();
                if let Some((recipe, recoveries)) = recipe {
                    (self.recipe, self.recoveries, self.repeatable_from) = (Some(recipe), recoveries, self.position);
                }
                self.plan = Some(plan);
            }
            Step::Finish { missed } => {
                self.finish();
                self.counts.missed += missed;
            }
            Step::Detour(detour) => {
                self.repeatable_from = self.next().max(self.reached);
                self.plan.iter_mut().for_each(|plan| plan.detours.push(detour.clone()));
            }
            Step::Rewind { to, recoveries } => {
                self.recoveries = recoveries;
                let to = to.max(self.repeatable_from);
                if to < self.position {
                    // What the plan has yet to write is written on the way back to its end.
                    self.finish();
                    self.position = to;
                }
            }
            Step::StartAt(offset) => {
                (self.plan, self.position, self.reached, self.repeatable_from) = (None, offset, offset, offset);
            }
        }
    }

    fn finish(&mut self) {
        if let Some(plan) = self.plan.take() {
            if plan.end > self.reached {
                self.reached = plan.end;
                self.counts.add(plan.counts);
            }
            self.position = plan.end;
        }
    }
}
