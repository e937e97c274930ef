//! How processors are doing, as far as the caller may know.

use std::sync::Arc;

use flotilla_base::Result;
use flotilla_metadata::{
    Metadata,
    access::{Resource, Right},
    processor::{Expressions, Processor, ProcessorName},
};
use flotilla_partition::Partition;
use flotilla_processors::{Backlog, Hold, Standing};
use futures::{StreamExt, stream};

use crate::Session;

const CONCURRENT_LOOKUPS: usize = 64;
/// A cause may quote a record or an expression.
const HIDDEN_CAUSE: &str = "the cause is shown to those who may read the source";

#[derive(Debug)]
pub struct ProcessorStatus {
    pub processor: Arc<Processor>,
    /// The caller may not read the source, so the expressions have been left out of `processor`.
    pub hides_expressions: bool,
    /// The caller has no right on the source, so there are no `partitions`.
    pub hides_progress: bool,
    /// Why it cannot run at all.
    pub obstacle: Option<String>,
    /// Each source partition, with where it stands unless it has no leader to say.
    pub partitions: Vec<(Partition, Option<Standing>)>,
}

/// A processor's figures over the source partitions that this node leads.
#[derive(Debug)]
pub struct ProcessorGauges {
    pub name: ProcessorName,
    pub lag: u64,
    pub missed: u64,
    pub is_stuck: bool,
}

impl ProcessorStatus {
    /// `None` unless it is known of every partition.
    pub fn lag(&self) -> Option<u64> {
        let lags = self.partitions.iter().map(|(_, standing)| standing.as_ref().map(Standing::lag));
        lags.sum::<Option<u64>>().filter(|_| !self.hides_progress)
    }
}

impl Session {
    /// The processors that the caller may see, sorted by the names that it knows.
    pub async fn processors(&self) -> Vec<ProcessorStatus> {
        let (metadata, mut found) = (self.permit().manage_processors().controller.recent_metadata().await, Vec::new());
        for processor in metadata.processors.values().filter(|it| self.sees_processor(it)) {
            found.push(self.status(processor, &metadata).await);
        }
        found.sort_by_key(|it| it.processor.name.relative_to(self.home()).to_owned());
        found
    }

    pub async fn describe_processor(&self, name: &str) -> Result<ProcessorStatus> {
        let (name, metadata) = (
            ProcessorName::parse(name, self.home())?,
            self.permit().manage_processors().controller.recent_metadata().await,
        );
        let processor = self.find_processor(&metadata, &name, Self::sees_processor)?;
        Ok(self.status(processor, &metadata).await)
    }

    /// Of every processor, so the caller must have been found to have `read` on the cluster.
    pub(in crate::session) fn processor_gauges(&self) -> Vec<ProcessorGauges> {
        let parts = self.permit().manage_processors();
        let metadata = parts.controller.metadata();
        let measure = |processor: &Arc<Processor>| {
            let Backlog { lag, missed, is_stuck } = parts.processors.backlog(processor, &metadata);
            ProcessorGauges { name: processor.name.clone(), lag, missed, is_stuck }
        };
        metadata.processors.values().map(measure).collect()
    }

    async fn status(&self, processor: &Arc<Processor>, metadata: &Metadata) -> ProcessorStatus {
        let parts = self.permit().manage_processors();
        let (id, source) = (processor.id, Resource::Topic(&processor.spec.source));
        let may_read = self.may_on_topic_of(processor, Right::Read, &processor.spec.source);
        let ask = |partition: Partition| async move {
            let standing = parts.processors.standing_in(&partition, self.routing, id).await.ok();
            (partition, if may_read { standing } else { standing.map(without_causes) })
        };
        let sources = metadata.sources_of(processor).into_iter().filter(|it| self.sees(Resource::Topic(&it.name)));
        let partitions = Vec::from_iter(sources.flat_map(Partition::all));
        let mut shown = processor.clone();
        if !may_read {
            Arc::make_mut(&mut shown).spec.expressions = Expressions::default();
        }
        ProcessorStatus {
            processor: shown,
            hides_expressions: !may_read,
            hides_progress: !self.sees(source),
            obstacle: parts.processors.check(processor, metadata).err().map(|it| it.message),
            partitions: stream::iter(partitions).map(ask).buffered(CONCURRENT_LOOKUPS).collect().await,
        }
    }
}

fn without_causes(mut standing: Standing) -> Standing {
    let paused =
        standing.hold.as_mut().and_then(|hold| if let Hold::Paused(fault) = hold { Some(fault) } else { None });
    for fault in paused.into_iter().chain(&mut standing.counts.last_fault) {
        fault.cause = HIDDEN_CAUSE.into();
    }
    standing
}
