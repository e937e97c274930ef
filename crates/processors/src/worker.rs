//! One processor's work on one source log. Each round starts afresh from what that log says.

use std::{ops::Range, sync::Arc, time::Duration};

use flotilla_base::{ErrorKind, LogId, Offset, Result};
use flotilla_host as host;
use flotilla_metadata::{Metadata, processor::Processor};
use flotilla_partition::{
    Isolation, Partition, Replica,
    checkpoints::{Order, Outlet, Plan, Progress, Recipe, RecordCounts, Step},
};
use flotilla_replication::rpc::ELECTION_PATIENCE;
use tokio::time;

use crate::{
    Hold,
    delivery::{self, Courier, LastSequences, find},
    redirect::redirect,
    transform::{Input, Slice, Transform},
    workers::WorkerPool,
};

const FETCH_BYTES: usize = 1 << 20;
/// The next plan says that the last is done. With no input for this long, an entry of its own does.
const FINISH_DELAY: Duration = Duration::from_millis(50);
const CATCH_UP_INTERVAL: Duration = Duration::from_secs(1);
/// A change of the metadata ends a pause at once. This is for a trim that takes the record away.
const PAUSE_INTERVAL: Duration = Duration::from_secs(3);

type Backoff = flotilla_host::Backoff<50, 1000>;

pub struct Worker {
    pool: Arc<WorkerPool>,
    courier: Courier,
    /// Its processor is paused or stopped. It only notes where the log starts, so that what is deleted counts as missed.
    is_idle: bool,
    transform: Option<Arc<Transform>>,
    /// The step whose plan this worker has seen through.
    delivered: Option<u64>,
}

/// How things stood when a round began.
struct Round {
    metadata: Arc<Metadata>,
    processor: Arc<Processor>,
    source: Partition,
    replica: Replica,
    progress: Progress,
}

/// What a round leaves the worker to wait for.
enum Next {
    Nothing,
    Records(Replica, Offset),
    Remedy(Hold),
    /// An idle worker has done its part.
    End,
}

impl Worker {
    pub fn new(pool: &Arc<WorkerPool>, processor: &Processor, source: LogId, is_idle: bool) -> Self {
        let courier = Courier { pool: pool.clone(), name: processor.name.clone(), processor: processor.id, source };
        Self { pool: pool.clone(), courier, is_idle, transform: None, delivered: None }
    }

    pub async fn run(mut self) {
        // The last leader may have known of an update that this node has not heard of.
        while let Err(error) = self.pool.controller.catch_up(ELECTION_PATIENCE).await {
            self.report(Some(Hold::Waiting(error.message)));
            time::sleep(CATCH_UP_INTERVAL).await;
        }
        let mut backoff = Backoff::default();
        loop {
            let (metadata, entries) = self.pool.controller.snapshot();
            let next = self.round(metadata).await.unwrap_or_else(|error| Next::Remedy(Hold::Waiting(error.message)));
            if matches!(next, Next::End) {
                return;
            }
            self.report(if let Next::Remedy(hold) = &next { Some(hold.clone()) } else { None });
            if !matches!(next, Next::Remedy(_)) {
                backoff = Backoff::default();
            }
            let waiting = async {
                match next {
                    Next::Nothing | Next::End => {}
                    Next::Records(replica, offset) => {
                        _ = replica.await_records(offset, Isolation::Committed, Duration::MAX).await
                    }
                    Next::Remedy(Hold::Paused(_)) => time::sleep(PAUSE_INTERVAL).await,
                    Next::Remedy(Hold::Waiting(_)) => time::sleep(backoff.pause()).await,
                }
            };
            tokio::select! {
                () = waiting => {}
                () = self.pool.controller.changed_since(entries) => {}
            }
        }
    }

    async fn round(&mut self, metadata: Arc<Metadata>) -> Result<Next> {
        let ended = || ErrorKind::Unavailable.with("it is being stopped");
        let processor = metadata.processor(&self.courier.name)?.clone();
        let is_same = processor.id == self.courier.processor;
        let source =
            find(metadata.sources_of(&processor), self.courier.source).filter(|_| is_same).ok_or_else(ended)?;
        let replica = self.pool.partitions.replica(self.courier.source)?;
        let progress =
            replica.checkpoints(|checkpoints| checkpoints.progress(processor.id).cloned())?.unwrap_or_default();
        let mut round = Round { metadata, processor, source, replica, progress };
        if round.progress.serial == 0 {
            let start = match round.metadata.has_later_source(&round.processor) {
                true => round.source.log().first_offset,
                false => round.replica.acknowledged_extent()?.log_start_offset,
            };
            return round.take(Step::StartAt(start)).await.map(|()| Next::Nothing);
        }
        if self.is_idle {
            return Ok(Next::End);
        }
        self.pool.rights.check_processor(&round.processor, &round.metadata)?;
        if round.processor.is_paused {
            return Err(ended());
        }

        let Progress { serial, position, reached, recipe, plan, recoveries, .. } = round.progress.clone();
        let Some(recipe) = recipe else { return self.advance(&round).await };
        let is_allowed = recipe.outlets().all(|(_, outlet)| round.may_write(&self.pool, &recipe, outlet));
        let step = match plan.filter(|_| self.delivered != Some(serial)) {
            Some(plan) if !is_allowed => self.replan(&mut round, &recipe, &plan).await?,
            // Input that was to be done again for a recovered log can no longer go the way that it went.
            None if !is_allowed && position < reached => Step::StartAt(round.progress.next()),
            _ if is_allowed && delivery::recoveries(&recipe, &round.metadata) != recoveries => {
                let to = self.courier.first_lost(&recipe, &round.metadata).await?;
                Step::Rewind { to, recoveries: delivery::recoveries(&recipe, &round.metadata) }
            }
            Some(plan) => self.resume(&round, &recipe, &plan).await?,
            None => return self.advance(&round).await,
        };
        round.take(step).await.map(|()| Next::Nothing)
    }

    /// Gives up a plan that names a topic which may not be written, and returns the step that plans its input anew.
    async fn replan(&mut self, round: &mut Round, old: &Recipe, plan: &Plan) -> Result<Step> {
        let (pool, position) = (self.pool.clone(), round.progress.position);
        let current = Recipe::of(&round.processor.spec, &round.source, &round.metadata)?;
        let (recipe, detours) = redirect(old, plan, current, round.may_write(&pool, old, &old.target));
        let (recipe, mut plan) = (Arc::new(recipe), Plan { detours, counts: RecordCounts::default(), ..plan.clone() });
        let (_room, mut start) = (pool.plans.acquire().await, position);
        while start < plan.end {
            let slice = self.slice(round, &recipe, start..plan.end, plan.time_ms).await?;
            plan.counts.add(slice.counts);
            if slice.stop.is_some() {
                plan.end = slice.end;
            }
            start = slice.end;
        }
        round.take(Step::StartAt(position)).await?;
        round.progress.serial += 1;
        let recoveries = delivery::recoveries(&recipe, &round.metadata);
        Ok(Step::Plan { plan, recipe: Some((recipe, recoveries)) })
    }

    /// Plans the next stretch of input, and writes its output.
    async fn advance(&mut self, round: &Round) -> Result<Next> {
        let (Round { metadata, replica, progress, .. }, start) = (round, round.progress.next());
        let patience = if progress.plan.is_some() { FINISH_DELAY } else { Duration::ZERO };
        let mut end = replica.acknowledged_extent()?.last_stable_offset();
        if end <= start && !patience.is_zero() {
            end = replica.await_records(start, Isolation::Committed, patience).await?.last_stable_offset();
        }
        if end <= start {
            return round.finish().await.map(|()| Next::Records(replica.clone(), end));
        }
        let (recipe, end) = match &progress.recipe {
            // Input that is being done again must go the way that it went, or the other logs would not know it.
            Some(recipe) if start < progress.reached => (recipe.clone(), progress.reached),
            _ => (Arc::new(Recipe::of(&round.processor.spec, &round.source, metadata)?), end),
        };
        let (pool, time_ms) = (self.pool.clone(), self.pool.controller.node().time().now_ms);
        let _room = pool.plans.acquire().await;
        let Slice { outputs, end, last, counts, stop } = self.slice(round, &recipe, start..end, time_ms).await?;
        if let Some(fault) = stop.filter(|_| end == start) {
            if start < progress.reached && progress.plan.is_none() {
                return round.take(Step::StartAt(start)).await.map(|()| Next::Nothing);
            }
            return round.finish().await.map(|()| Next::Remedy(Hold::Paused(fault)));
        }
        let plan = Plan { end, last, time_ms, counts, detours: Vec::new() };
        let new = (progress.recipe.as_ref() != Some(&recipe))
            .then(|| (recipe.clone(), delivery::recoveries(&recipe, metadata)));
        round.take(Step::Plan { plan: plan.clone(), recipe: new }).await?;
        self.courier.deliver((&recipe, &plan), outputs, &LastSequences::new(), metadata).await?;
        // A recipe that is being repeated may name logs that have since been retired.
        if delivery::detour(&recipe, &plan, &LastSequences::new(), metadata).is_none() {
            self.delivered = Some(progress.serial + 1);
        }
        Ok(Next::Nothing)
    }

    /// Works a plan out again, writes what its logs lack, and returns the step that follows.
    async fn resume(&mut self, round: &Round, recipe: &Arc<Recipe>, plan: &Plan) -> Result<Step> {
        let (pool, metadata) = (self.pool.clone(), &round.metadata);
        let sequences = self.courier.sequences(recipe, plan, metadata).await?;
        if delivery::recoveries(recipe, &pool.controller.metadata()) != round.progress.recoveries {
            return Err(ErrorKind::Unavailable.with("a target has just been recovered"));
        }
        let (_room, mut start, mut missed) = (pool.plans.acquire().await, round.progress.position, 0);
        while start < plan.end {
            let slice = self.slice(round, recipe, start..plan.end, plan.time_ms).await?;
            self.courier.deliver((recipe, plan), slice.outputs, &sequences, metadata).await?;
            (start, missed) = (slice.end, missed + slice.counts.missed);
            // The recipe no longer gives what it did, as when its version of a model is gone. Only a new one can help.
            if slice.stop.is_some() {
                return Ok(
                    delivery::detour(recipe, plan, &sequences, metadata).map_or(Step::StartAt(start), Step::Detour)
                );
            }
        }
        let finish = Step::Finish { missed: missed.saturating_sub(plan.counts.missed) };
        Ok(delivery::detour(recipe, plan, &sequences, metadata).map_or(finish, Step::Detour))
    }

    /// Transforms the first part of some input, and passes over what has been deleted.
    async fn slice(
        &mut self,
        round: &Round,
        recipe: &Arc<Recipe>,
        wanted: Range<Offset>,
        time_ms: i64,
    ) -> Result<Slice> {
        let start = round.replica.acknowledged_extent()?.log_start_offset.min(wanted.end);
        if start > wanted.start {
            let (processor, missed) = (&self.courier.name, start.0 - wanted.start.0);
            tracing::warn!(%processor, missed, "{} lost records before they were processed", round.source);
            return Ok(Slice {
                end: start,
                counts: RecordCounts { missed, ..RecordCounts::default() },
                ..Slice::default()
            });
        }
        let batches = round.replica.fetch(wanted.start, FETCH_BYTES).await?.batches;
        let (spans, mut source) = (round.replica.model_spans()?.0, round.source.topic().clone());
        if spans.highest() > source.models.last_number() {
            self.pool.controller.catch_up(ELECTION_PATIENCE).await?;
            source = self.pool.controller.latest(&source)?;
        }
        let (pool, name, recipe, metadata) =
            (self.pool.clone(), self.courier.name.clone(), recipe.clone(), round.metadata.clone());
        let compiled = self.transform.take().filter(|transform| transform.recipe == recipe);
        let (transform, slice) = self
            .pool
            .cores
            .run(move || -> Result<_> {
                let compile = || Transform::compile(name, recipe, &metadata, &pool.partitions.schemas).map(Arc::new);
                let transform = compiled.map_or_else(compile, Ok)?;
                let slice =
                    transform.slice(&Input { batches, wanted, source, spans, time_ms }, &pool.partitions.schemas)?;
                Ok((transform, slice))
            })
            .await?;
        self.transform = Some(transform);
        Ok(slice)
    }

    fn report(&self, hold: Option<Hold>) {
        if self.is_idle {
            return;
        }
        let (key, mut holds) = ((self.courier.processor, self.courier.source), self.pool.holds.lock());
        let (before, since) = holds.remove(&key).unzip();
        let hold = match (before, hold) {
            // It keeps the time at which it first failed.
            (Some(Hold::Paused(old)), Some(Hold::Paused(new)))
                if (old.offset, &old.cause) == (new.offset, &new.cause) =>
            {
                Some(Hold::Paused(old))
            }
            (_, Some(Hold::Paused(fault))) => {
                // The cause may quote the record, which is not for the log.
                tracing::warn!(processor = %self.courier.name, offset = %fault.offset, "a record failed, and its partition is paused");
                Some(Hold::Paused(fault))
            }
            (_, hold) => hold,
        };
        holds.extend(hold.map(|hold| (key, (hold, since.unwrap_or_else(host::now)))));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.report(None);
    }
}

impl Round {
    fn may_write(&self, pool: &WorkerPool, recipe: &Recipe, outlet: &Outlet) -> bool {
        pool.rights.may_write(&self.processor.spec, recipe, outlet, &self.metadata)
    }

    async fn take(&self, step: Step) -> Result<()> {
        let (processor, serial) = (self.processor.id, self.progress.serial + 1);
        self.replica.order(&Order::Step { processor, serial, step: Box::new(step) }).await
    }

    /// Says that the plan is done, if there is one.
    async fn finish(&self) -> Result<()> {
        if self.progress.plan.is_some() { self.take(Step::Finish { missed: 0 }).await } else { Ok(()) }
    }
}
