//! Carries shrinks on, on whichever node leads the controller.
//!
//! It keeps nothing that it cannot find out again, and every step is safe to repeat or to make late. So after a crash
//! the next leader simply starts from the phase that the metadata has.

mod expiry;

use std::{cmp::Reverse, collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use flotilla_base::{ErrorKind, Offset, Result, TopicId, limits::MAX_LAGGARDS};
use flotilla_host::{self as host, now_ms};
use flotilla_metadata::{Command, Laggard, Phase, Shrink, ShrinkStep, Topic};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time;

use crate::{Broker, Caller, Partition, Position, Routing, Session, groups::Survey, partition::Latch};

/// How often the groups are looked at, and a step that failed is tried again.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const CONCURRENT_LATCHES: usize = 64;

impl Broker {
    /// Keeps a task for each running shrink, so that one that is stuck holds up no other.
    pub(crate) async fn drive_shrinks(self: &Arc<Self>) -> Infallible {
        let _expiring = host::spawn(self.clone().expire_retired_topics());
        let mut tasks = HashMap::new();
        loop {
            let (metadata, entries) =
                self.controller.read(|controller, entries| (controller.metadata.clone(), entries));
            let running = metadata.topics.values().filter_map(|topic| Some((topic, topic.running_shrink()?.attempt)));
            let keep_or_start = |(topic, attempt): (&Arc<Topic>, u64)| {
                let start = || host::spawn(Shrinker::new(self, topic, attempt).run());
                ((topic.id, attempt), tasks.remove(&(topic.id, attempt)).unwrap_or_else(start))
            };
            tasks = running.map(keep_or_start).collect();
            self.controller.wait_applied(entries + 1).await;
        }
    }
}

/// One attempt at shrinking one topic.
struct Shrinker {
    broker: Arc<Broker>,
    session: Session,
    topic: Arc<Topic>,
    attempt: u64,
    /// The end offset of each partition that is to go, once they are all closed.
    ends: Option<Vec<Offset>>,
}

impl Shrinker {
    fn new(broker: &Arc<Broker>, topic: &Arc<Topic>, attempt: u64) -> Self {
        let session = Session::new(broker.clone(), Caller::internal(), Routing::Forward);
        Self { broker: broker.clone(), session, topic: topic.clone(), attempt, ends: None }
    }

    async fn run(mut self) {
        loop {
            self.broker.controller.wait_for_lead(|lead| lead.is_some()).await;
            if let Err(error) = self.advance().await {
                tracing::debug!(topic = %self.topic.name, %error, "a shrink is held up");
            }
            time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn advance(&mut self) -> Result<()> {
        let (topic, attempt) = (self.session.latest(&self.topic)?, self.attempt);
        let step = match topic.running_shrink().filter(|shrink| shrink.attempt == attempt) {
            Some(shrink @ Shrink { phase: Phase::Closing, .. }) => self.decide(shrink).await?,
            Some(_) => {
                // The version that the shape has once this is over.
                self.set_latches(Latch { version: attempt + 1, closed: false }).await?;
                Some(ShrinkStep::Resume { attempt })
            }
            None => None,
        };
        let Some(step) = step else { return Ok(()) };
        self.broker.commit(Command::Shrink { name: topic.name.clone(), id: topic.id, step }).await
    }

    /// `None` while the groups still have time.
    async fn decide(&mut self, shrink: &Shrink) -> Result<Option<ShrinkStep>> {
        let attempt = self.attempt;
        if self.ends.is_none() {
            self.ends = Some(self.set_latches(Latch { version: attempt, closed: true }).await?);
        }
        let (is_overdue, laggards) = (now_ms() >= shrink.terms.deadline_ms, self.laggards().await?);
        if laggards.is_empty() || (is_overdue && shrink.terms.force) {
            let ends = self.ends.iter().flatten().copied().zip(self.epochs()?).collect();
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

    async fn set_latches(&self, latch: Latch) -> Result<Vec<Offset>> {
        let set = |it: Partition| async move { self.session.patiently(|| self.session.set_latch(&it, latch)).await };
        stream::iter(self.leaving()).map(set).buffered(CONCURRENT_LATCHES).try_collect().await
    }

    fn epochs(&self) -> Result<Vec<u32>> {
        let leaderless = |partition| ErrorKind::Unavailable.with(format!("{partition} has no leader"));
        let epoch =
            |it: Partition| self.session.leadership(&it).map(|leader| leader.epoch).ok_or_else(|| leaderless(it));
        self.leaving().into_iter().map(epoch).collect()
    }

    /// Furthest behind first. The partitions are looked at afresh, because what has expired need not be read.
    async fn laggards(&self) -> Result<Vec<Laggard>> {
        let located = self.session.locate_all(self.leaving(), |_| Position::Latest).await?;
        let closed = located.iter().map(|(it, found)| (it.log().id, found.extent.start..found.extent.end)).collect();
        let logs = self.topic.partitions.iter().map(|log| log.id).collect();
        let mut laggards = self.session.laggards(&Survey { topic: self.topic.name.clone(), logs, closed }).await?;
        laggards.sort_by_key(|laggard| (Reverse(laggard.lag), laggard.group.clone()));
        laggards.truncate(MAX_LAGGARDS);
        Ok(laggards)
    }
}
