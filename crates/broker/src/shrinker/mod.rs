//! Carries shrinks on, on whichever node leads the controller.
//!
//! It keeps nothing that it cannot find out again, and every step is safe to repeat or to make late. So after a crash
//! the next leader simply starts from the phase that the metadata has.

mod expiry;

use std::{cmp::Reverse, collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use flotilla_base::{ErrorKind, Result, TopicId, limits::MAX_LAGGING_GROUPS};
use flotilla_controller::Controller;
use flotilla_groups::{Groups, LagSurvey};
use flotilla_host::{self as host, Tasks};
use flotilla_metadata::{Command, LaggingGroup, Phase, Shrink, ShrinkStep, Topic};
use flotilla_partition::{
    Extent, Isolation, Partition, Partitions, Position, WriteFence,
    calls::{OpenTransactions, SetFence},
};
use flotilla_replication::Node;
use flotilla_transactions::Transactions;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time;

use crate::Routing;

/// How often the groups are looked at, and a step that failed is tried again.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const CONCURRENT_FENCES: usize = 64;

pub struct Shrinker {
    node: Arc<Node>,
    controller: Arc<Controller>,
    partitions: Arc<Partitions>,
    groups: Arc<Groups>,
    transactions: Arc<Transactions>,
}

impl Shrinker {
    pub fn new(
        controller: Arc<Controller>,
        partitions: Arc<Partitions>,
        groups: Arc<Groups>,
        transactions: Arc<Transactions>,
    ) -> Arc<Self> {
        Arc::new(Self { node: controller.node().clone(), controller, partitions, groups, transactions })
    }

    pub fn start(self: Arc<Self>, tasks: &Tasks) {
        tasks.spawn("retired topics", self.clone().expire_retired_topics());
        tasks.spawn("shrinks", self.drive());
    }

    /// Keeps a task for each running shrink, so that one that is stuck holds up no other.
    async fn drive(self: Arc<Self>) -> Infallible {
        let mut tasks = HashMap::new();
        loop {
            let (metadata, entries) = self.controller.snapshot();
            let running =
                metadata.topics.shrinking().filter_map(|topic| Some((topic, topic.running_shrink()?.attempt)));
            let keep_or_start = |(topic, attempt): (&Arc<Topic>, u64)| {
                let new = || Attempt { shrinker: self.clone(), topic: topic.clone(), attempt, is_closed: false };
                ((topic.id, attempt), tasks.remove(&(topic.id, attempt)).unwrap_or_else(|| host::spawn(new().run())))
            };
            tasks = running.map(keep_or_start).collect();
            self.controller.changed_since(entries).await;
        }
    }
}

/// One attempt at shrinking one topic.
struct Attempt {
    shrinker: Arc<Shrinker>,
    topic: Arc<Topic>,
    attempt: u64,
    /// Every partition that is to go has been closed.
    is_closed: bool,
}

impl Attempt {
    async fn run(mut self) {
        loop {
            self.shrinker.controller.until_leading().await;
            if let Err(error) = self.advance().await {
                tracing::debug!(topic = %self.topic.name, %error, "a shrink is held up");
            }
            time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn advance(&mut self) -> Result<()> {
        let (topic, attempt) = (self.shrinker.controller.latest(&self.topic)?, self.attempt);
        let step = match topic.running_shrink().filter(|shrink| shrink.attempt == attempt) {
            Some(shrink @ Shrink { phase: Phase::Closing, .. }) => self.decide(shrink).await?,
            Some(_) => {
                // The version that the shape has once this is over.
                self.set_fences(WriteFence { version: attempt + 1, closed: false }).await?;
                Some(ShrinkStep::Resume { attempt })
            }
            None => None,
        };
        let Some(step) = step else { return Ok(()) };
        self.shrinker.controller.commit(Command::Shrink { name: topic.name.clone(), id: topic.id, step }).await
    }

    /// `None` while the groups and the open transactions still have time.
    async fn decide(&mut self, shrink: &Shrink) -> Result<Option<ShrinkStep>> {
        let attempt = self.attempt;
        if !self.is_closed {
            self.set_fences(WriteFence { version: attempt, closed: true }).await?;
            self.is_closed = true;
        }
        let is_overdue = self.shrinker.node.time().agreed_ms >= Some(shrink.terms.deadline_ms);
        // They are looked at afresh, because what has expired need not be read.
        let extents = self.extents().await?;
        // The marker of an open transaction will move its partition's end. Nothing else does once that is closed.
        let unstable = Vec::from_iter(extents.iter().filter(|(_, it)| it.unstable_since.is_some()).map(|(it, _)| it));
        if !unstable.is_empty() && is_overdue && shrink.terms.force {
            return self.abort_transactions(unstable).await.map(|()| None);
        }
        let laggards = self.lagging_groups(&extents).await?;
        if unstable.is_empty() && (laggards.is_empty() || (is_overdue && shrink.terms.force)) {
            tracing::info!(topic = %self.topic.name, lagging_groups = laggards.len(), "retiring partitions");
            let ends = extents.iter().map(|(_, extent)| extent.high_watermark).zip(self.epochs()?).collect();
            return Ok(Some(ShrinkStep::Retire {
                attempt,
                laggards,
                ends,
                retired: TopicId::from_random(host::random()),
            }));
        }
        Ok(is_overdue.then_some(ShrinkStep::GiveUp { attempt, laggards }))
    }

    fn leaving(&self) -> Vec<Partition> {
        Partition::all(&self.topic).skip(self.topic.open_partitions() as usize).collect()
    }

    async fn set_fences(&self, fence: WriteFence) -> Result<()> {
        let Shrinker { node, partitions, .. } = &*self.shrinker;
        let set = |it: Partition| async move {
            node.patiently(|| partitions.call(&it, Routing::Forward, SetFence { log: it.log().id, fence }))
                .await
                .map(drop)
        };
        stream::iter(self.leaving()).map(set).buffered(CONCURRENT_FENCES).try_collect().await
    }

    fn epochs(&self) -> Result<Vec<u32>> {
        let leaderless = |partition| ErrorKind::Unavailable.with(format!("{partition} has no leader"));
        let epoch = |it: Partition| match self.shrinker.node.leader(it.log().id).filter(|leader| leader.ready) {
            Some(leader) => Ok(it.log().first_epoch + leader.epoch as u32),
            None => Err(leaderless(it)),
        };
        self.leaving().into_iter().map(epoch).collect()
    }

    async fn extents(&self) -> Result<Vec<(Partition, Extent)>> {
        let partitions = &self.shrinker.partitions;
        let located =
            partitions.locate_all(self.leaving(), Routing::Forward, Isolation::Uncommitted, |_| Position::Latest);
        Ok(located.await?.into_iter().map(|(partition, found)| (partition, found.extent)).collect())
    }

    async fn abort_transactions(&self, unstable: Vec<&Partition>) -> Result<()> {
        for partition in unstable {
            let log = partition.log().id;
            for open in self.shrinker.partitions.call(partition, Routing::Forward, OpenTransactions { log }).await? {
                tracing::warn!(
                    producer = open.key.producer,
                    "a forced shrink aborts a transaction that is open in {partition}"
                );
                self.shrinker.transactions.abort_open_in(log, open.key).await?;
            }
        }
        Ok(())
    }

    /// Furthest behind first.
    async fn lagging_groups(&self, extents: &[(Partition, Extent)]) -> Result<Vec<LaggingGroup>> {
        let closed = extents.iter().map(|(partition, extent)| (partition.log().id, extent.consumable())).collect();
        let logs = self.topic.partitions.iter().map(|log| log.id).collect();
        let mut laggards =
            self.shrinker.groups.lagging_groups(&LagSurvey { topic: self.topic.name.clone(), logs, closed }).await?;
        laggards.sort_by_key(|lagging| (Reverse(lagging.lag), lagging.group.clone()));
        laggards.truncate(MAX_LAGGING_GROUPS);
        Ok(laggards)
    }
}
