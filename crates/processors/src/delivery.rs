//! Getting a plan's outputs into their logs. Nothing is retried here: after any failure, the worker asks for the
//! sequences.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use flotilla_base::{ErrorKind, LogId, Offset, Result};
use flotilla_metadata::{
    Metadata, Topic,
    processor::{ProcessorId, ProcessorName},
};
use flotilla_partition::{
    Partition, Prepared,
    calls::LastSequence,
    checkpoints::{Detour, Origin, Outlet, OutputSequence, Plan, Recipe, Route},
};
use flotilla_record::{BatchBuilder, Compression};
use flotilla_replication::rpc::{self, Routing};
use futures::{StreamExt, TryStreamExt, stream};

use crate::{transform::Output, workers::WorkerPool};

const CONCURRENT_LOGS: usize = 64;
/// A write that hangs must not keep other processors from their turn.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const BATCH_BYTES: usize = 1 << 20;

/// The last output that each log has taken.
pub type LastSequences = BTreeMap<LogId, Option<OutputSequence>>;

/// Acts for one processor and one source log.
pub struct Courier {
    pub pool: Arc<WorkerPool>,
    pub name: ProcessorName,
    pub processor: ProcessorId,
    pub source: LogId,
}

struct Parcel {
    first: OutputSequence,
    last: OutputSequence,
    records: BatchBuilder,
}

impl Courier {
    /// Writes what the logs lack. Outputs for a retired log are left for a detour.
    pub async fn deliver(
        &self,
        (recipe, plan): (&Recipe, &Plan),
        outputs: Vec<Output>,
        sequences: &LastSequences,
        metadata: &Metadata,
    ) -> Result<()> {
        let mut sends = Vec::new();
        for route in routes(recipe, plan) {
            for (log, parcels) in pack(&route, &outputs, sequences) {
                let partition = find(route.outlet.topic(metadata), log);
                sends.extend(partition.map(|it| self.send(it, (recipe, route.outlet), parcels)));
            }
        }
        drop(outputs);
        // One log's failure does not cut the others' writes short.
        stream::iter(sends).buffer_unordered(CONCURRENT_LOGS).collect::<Vec<_>>().await.into_iter().collect()
    }

    /// One after the other, so that none can get in behind a gap.
    async fn send(
        &self,
        partition: Partition,
        (recipe, outlet): (&Recipe, &Outlet),
        parcels: Vec<Parcel>,
    ) -> Result<()> {
        for Parcel { first, last, records } in parcels {
            self.check_rights(recipe, outlet)?;
            let origin = Origin { processor: self.processor, source: self.source.0, first, last };
            let batch = Prepared::output(
                records.finish(Compression::None, None),
                partition.topic(),
                origin,
                outlet.model,
                self.pool.controller.node().time().now_ms,
            );
            let appending =
                async { self.pool.partitions.append(&partition, Routing::Forward, batch, None).await?.await };
            rpc::within(CALL_TIMEOUT, &partition, appending).await?;
        }
        Ok(())
    }

    /// A round can take seconds, so the rights that it began with may be gone.
    fn check_rights(&self, recipe: &Recipe, outlet: &Outlet) -> Result<()> {
        let metadata = self.pool.controller.metadata();
        let processor = metadata.processor(&self.name)?;
        self.pool.rights.check_processor(processor, &metadata)?;
        if !self.pool.rights.may_write(&processor.spec, recipe, outlet, &metadata) {
            return Err(ErrorKind::Unavailable.with(format!("it may no longer write to topic {}", outlet.name)));
        }
        Ok(())
    }

    /// A retired log's sequence is final, since the log was closed before `metadata` called it retired.
    pub async fn sequences(&self, recipe: &Recipe, plan: &Plan, metadata: &Metadata) -> Result<LastSequences> {
        let mut partitions = Vec::new();
        for route in routes(recipe, plan) {
            partitions.extend(surviving(route.outlet, route.logs(), metadata));
        }
        self.sequences_of(partitions).await
    }

    /// The first input whose output may be missing from a log that has been recovered by force.
    pub async fn first_lost(&self, recipe: &Recipe, metadata: &Metadata) -> Result<Offset> {
        let sequences = self.sequences_of(recovered(recipe, metadata)).await?;
        Ok(Offset(sequences.values().map(|sequence| sequence.map_or(0, |it| it.offset + 1)).min().unwrap_or(u64::MAX)))
    }

    async fn sequences_of(&self, partitions: Vec<Partition>) -> Result<LastSequences> {
        let ask = |it: Partition| async move {
            let call = LastSequence { log: it.log().id, processor: self.processor, source: self.source };
            Ok((
                it.log().id,
                rpc::within(CALL_TIMEOUT, &it, self.pool.partitions.call(&it, Routing::Forward, call)).await?,
            ))
        };
        stream::iter(partitions).map(ask).buffer_unordered(CONCURRENT_LOGS).try_collect().await
    }
}

/// The detour that a plan needs, once all its other logs have their outputs.
pub fn detour(recipe: &Recipe, plan: &Plan, sequences: &LastSequences, metadata: &Metadata) -> Option<Detour> {
    routes(recipe, plan).into_iter().find_map(|route| {
        let topic = route.outlet.topic(metadata)?;
        let retired = route.logs().iter().filter(|log| !topic.has_log(**log));
        let retired = BTreeMap::from_iter(retired.map(|log| (*log, sequences.get(log).copied().flatten())));
        (!retired.is_empty()).then(|| Detour { role: route.role, retired, logs: Outlet::of(topic).logs })
    })
}

/// How often a recipe's logs have been recovered by force.
pub fn recoveries(recipe: &Recipe, metadata: &Metadata) -> usize {
    recovered(recipe, metadata).iter().map(|partition| partition.log().recoveries.len()).sum()
}

fn recovered(recipe: &Recipe, metadata: &Metadata) -> Vec<Partition> {
    let partitions = recipe.outlets().flat_map(|(_, outlet)| {
        let all = outlet.topic(metadata).into_iter().flat_map(Partition::all);
        all.filter(|it| !it.log().recoveries.is_empty() && outlet.logs.contains(&it.log().id))
    });
    partitions.collect()
}

fn routes<'a>(recipe: &'a Recipe, plan: &'a Plan) -> Vec<Route<'a>> {
    recipe.outlets().map(|(role, outlet)| Route { plan, role, outlet, partition: recipe.partition }).collect()
}

/// The partitions of the logs that still exist, in the outlet's topic or retired from it.
fn surviving(outlet: &Outlet, logs: &[LogId], metadata: &Metadata) -> Vec<Partition> {
    let Some(topic) = outlet.topic(metadata) else { return Vec::new() };
    let topics = [vec![topic], metadata.retired_from(topic, 0)].concat();
    logs.iter().filter_map(|log| find(topics.iter().copied(), *log)).collect()
}

fn pack(route: &Route<'_>, outputs: &[Output], sequences: &LastSequences) -> BTreeMap<LogId, Vec<Parcel>> {
    let (max_bytes, mut shares) = (route.outlet.settings.max_message_bytes().min(BATCH_BYTES), BTreeMap::new());
    for Output { input, record, .. } in outputs.iter().filter(|output| output.role == route.role) {
        let is_owed =
            |(log, sequence): &(LogId, OutputSequence)| sequences.get(log).is_none_or(|taken| Some(*sequence) > *taken);
        let Some((log, sequence)) = route.of(record.key.as_deref(), *input).filter(is_owed) else { continue };
        let parcels: &mut Vec<Parcel> = shares.entry(log).or_default();
        let open = parcels.pop_if(|it| it.records.size_with(record) <= max_bytes);
        let mut parcel =
            open.unwrap_or_else(|| Parcel { first: sequence, last: sequence, records: BatchBuilder::new() });
        parcel.records.push(record);
        parcels.push(Parcel { last: sequence, ..parcel });
    }
    shares
}

/// The partition that a log serves as, among these topics.
pub fn find<'a>(topics: impl IntoIterator<Item = &'a Arc<Topic>>, log: LogId) -> Option<Partition> {
    topics
        .into_iter()
        .find_map(|topic| Partition::of(topic, topic.partitions.iter().position(|it| it.id == log)? as u32).ok())
}
