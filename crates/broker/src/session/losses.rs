//! What a change to a topic would delete, and whether it may go ahead. Every front end gets its answer here.
//!
//! A limit that a request states needs no further consent. A loss that is a side effect does: a default that comes into
//! force, or compaction dropping the records that have no key.

use std::{fmt, iter, ops::ControlFlow, sync::Arc, time::Duration};

use flotilla_base::{ErrorKind, FeatureLevel, Offset, Result, TopicId, limits::MAX_DECOMPRESSED_BYTES};
use flotilla_controller::Controller;
use flotilla_host::{self as host, Instant};
use flotilla_metadata::{
    Metadata, Topic, TopicChange,
    tightening::{Limit, Tightening},
};
use flotilla_partition::{Extent, Fetched, Isolation, Partition, Partitions, Retention, calls};
use flotilla_record::{Batch, Record};
use futures::{StreamExt, TryStreamExt, future, stream};
use tokio::time::timeout_at;

use super::Session;
use crate::{Routing, parts::Parts};

/// How long one request spends on counting. Records that are not counted by then are taken to be at risk.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
pub(super) const CONCURRENT_PARTITIONS: usize = 4;
const READ_BYTES: usize = 1 << 20;

/// Records that a change would delete.
#[derive(Debug, Clone)]
pub struct Loss {
    /// In words. It stays the same while records come and go.
    pub cause: String,
    /// How many go as soon as the change is made, or `None` if they could not be counted.
    pub records: Option<u64>,
    /// The retired topics whose records are counted too, by the names that the caller knows.
    pub retired_topics: Vec<String>,
    /// It is a side effect, and the topic has records that it takes, now or later.
    pub needs_consent: bool,
}

/// What the caller has said to the losses that are side effects of its change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Consent {
    Given,
    Withheld,
    /// The protocol has no way to give it, and the caller named the settings that change. Only a side effect that
    /// deletes records at once is refused, since any other leaves time to set a limit.
    Unavailable,
}

/// A limit that a change tightens, and the topics in which it does: the one that is changed, and some that were retired
/// from it.
#[derive(Debug)]
pub(super) struct Stake {
    tightening: Tightening,
    topics: Vec<TopicId>,
}

impl Stake {
    /// `altered` is what `change` makes of a topic in `metadata`. A retired topic that has values of its own is spared.
    pub(super) fn all(metadata: &Metadata, altered: &Topic, change: &TopicChange) -> Vec<Self> {
        let tightenings = |after: &Topic| match metadata.topics.get(&after.name) {
            Some(before) => change.tightenings(&before.settings, &after.settings),
            None => Vec::new(),
        };
        let retired = metadata.retired_following(altered);
        let stake = |tightening| {
            let followers = retired.iter().filter(|it| !it.has_expired() && tightenings(it).contains(&tightening));
            let topics = iter::once(altered.id).chain(followers.map(|it| it.id)).collect();
            Self { tightening, topics }
        };
        tightenings(altered).into_iter().map(stake).collect()
    }
}

/// The deadline for all the counting of a request that begins now.
pub(super) fn deadline() -> Instant {
    host::now() + PATIENCE
}

/// Looks at what some topics hold, to tell what a change would do to it.
pub(super) struct Forecast {
    controller: Arc<Controller>,
    partitions: Arc<Partitions>,
    deadline: Instant,
    /// The partitions that are not empty, or `None` if some leader did not say.
    pub(super) held: Option<Vec<(Partition, Extent)>>,
}

impl Forecast {
    pub(super) async fn of(parts: &Parts, topics: &[Arc<Topic>], deadline: Instant) -> Self {
        let partitions: Vec<_> = topics.iter().flat_map(Partition::all).collect();
        let extents = timeout_at(deadline, parts.partitions.extents_of(&partitions)).await.ok();
        let extents = extents.and_then(|extents| extents.into_iter().collect::<Option<Vec<_>>>());
        let held = extents.map(|all| {
            partitions.into_iter().zip(all).filter(|(_, it)| it.log_start_offset < it.high_watermark).collect()
        });
        Self { controller: parts.controller.clone(), partitions: parts.partitions.clone(), deadline, held }
    }

    async fn count(&self, limit: Limit) -> Option<u64> {
        let retention = match limit {
            Limit::Age(age) => Some(Retention { age: Some(age), bytes: None }),
            Limit::Size(bytes) => Some(Retention { age: None, bytes: Some(bytes) }),
            Limit::Keyless => None,
            // Finding them is all the work of compaction itself.
            Limit::Superseded => return None,
        };
        let count = |(partition, extent): (Partition, Extent)| async move {
            match retention {
                Some(retention) => self.beyond(retention, &partition, extent).await,
                None => self.keyless(&partition, extent).await,
            }
        };
        let counts = stream::iter(self.held.clone()?).map(count).buffer_unordered(CONCURRENT_PARTITIONS);
        timeout_at(self.deadline, counts.try_fold(0, |sum, count| future::ok(sum + count))).await.ok()?.ok()
    }

    /// The leader answers with the very code that enforces retention.
    async fn beyond(&self, retention: Retention, partition: &Partition, extent: Extent) -> Result<u64> {
        if self.partitions.is_led_elsewhere(partition) {
            self.controller.metadata().require_level(FeatureLevel::V2, "counting on another node")?;
        }
        let call = calls::RetentionCut { log: partition.log().id, retention };
        let cut = self.partitions.call(partition, Routing::Forward, call);
        Ok(cut.await?.0.saturating_sub(extent.log_start_offset.0))
    }

    async fn keyless(&self, partition: &Partition, extent: Extent) -> Result<u64> {
        self.scan(partition, extent, 0, count_keyless).await
    }

    /// Shows each record of an extent to `visit`, off this thread, until it breaks off. The caller's rights are not checked.
    pub(super) async fn scan<T: Send + 'static>(
        &self,
        partition: &Partition,
        extent: Extent,
        mut state: T,
        visit: Visit<T>,
    ) -> Result<T> {
        let mut next = extent.log_start_offset;
        while next < extent.high_watermark {
            let offset = next;
            // A record of an open transaction may yet be committed.
            let (log, isolation) = (partition.log().id, Isolation::Uncommitted);
            let call = calls::Fetch { log, offset, max_bytes: READ_BYTES, room: None, isolation };
            let fetching = self.partitions.call(partition, Routing::Forward, call);
            match fetching.await.map(Fetched::into_visible) {
                Ok(fetched) => {
                    next = fetched.batches.last().map_or(extent.high_watermark, |last| last.next_offset);
                    let visiting = move || visit_all(fetched, offset, &mut state, visit).map(|flow| (state, flow));
                    let visited = self.partitions.decompressors.run(visiting).await;
                    let (after, flow) = visited.map_err(|cause| ErrorKind::Internal.with(cause.to_string()))?;
                    state = after;
                    if flow.is_break() {
                        break;
                    }
                }
                Err(error) => match error.kind {
                    ErrorKind::OffsetOutOfRange { start, .. } if start > next => next = start,
                    _ => return Err(error),
                },
            }
        }
        Ok(state)
    }
}

type Visit<T> = fn(&mut T, Offset, Record) -> ControlFlow<()>;

fn visit_all<T>(
    fetched: Fetched,
    from: Offset,
    state: &mut T,
    visit: Visit<T>,
) -> Result<ControlFlow<()>, flotilla_record::Error> {
    for stored in fetched.batches {
        let batch = Batch::parse(stored.bytes)?;
        for record in batch.records(MAX_DECOMPRESSED_BYTES)? {
            let (delta, record) = record?;
            let offset = stored.base_offset + u64::from(delta);
            if offset >= from && visit(state, offset, record).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
    }
    Ok(ControlFlow::Continue(()))
}

fn count_keyless(count: &mut u64, _: Offset, record: Record) -> ControlFlow<()> {
    *count += u64::from(record.key.is_none());
    ControlFlow::Continue(())
}

impl Session {
    /// What goes with a topic, its retired topics included.
    pub(super) async fn loss_by_deletion(&self, parts: &Parts, topic: TopicId, deadline: Instant) -> Loss {
        let mut topics = self.existing(parts, &[topic]);
        let retired = topics.first().map(|topic| parts.controller.metadata().deleted_with(topic)).unwrap_or_default();
        let retired_topics = self.names_of_unexpired(&retired);
        topics.extend(retired);
        let held = Forecast::of(parts, &topics, deadline).await.held;
        let records =
            held.map(|held| held.iter().map(|(_, it)| it.high_watermark.0 - it.log_start_offset.0).sum::<u64>());
        Loss { cause: "the topic goes for good".to_owned(), records, retired_topics, needs_consent: false }
    }

    pub(super) async fn losses_by_change(&self, parts: &Parts, stakes: Vec<Stake>, deadline: Instant) -> Vec<Loss> {
        let mut losses = Vec::new();
        for Stake { tightening: Tightening { limit, cause, is_side_effect }, topics: ids } in stakes {
            let topics = self.existing(parts, &ids);
            let forecast = Forecast::of(parts, &topics, deadline).await;
            let is_empty = forecast.held.as_ref().is_some_and(Vec::is_empty);
            let records = if is_empty { Some(0) } else { forecast.count(limit).await };
            // A compacted topic refuses records that have no key, so none can come later.
            if (limit, records) != (Limit::Keyless, Some(0)) {
                // The cause is worded for the first topic, so only the others need naming.
                let retired_topics = self.names_of_unexpired(topics.get(1..).unwrap_or_default());
                losses.push(Loss { cause, records, retired_topics, needs_consent: is_side_effect && !is_empty });
            }
        }
        losses
    }

    /// A topic that a plan has yet to create holds nothing, and the records of one that it has yet to retire are still
    /// in their origin.
    pub(super) fn existing(&self, parts: &Parts, ids: &[TopicId]) -> Vec<Arc<Topic>> {
        let find = |id: &TopicId| parts.controller.topic_with_id(*id);
        ids.iter().filter_map(find).collect()
    }

    fn names_of_unexpired(&self, topics: &[Arc<Topic>]) -> Vec<String> {
        topics.iter().filter(|it| !it.has_expired()).map(|it| self.name_of(&it.name).to_owned()).collect()
    }

    /// Refuses a change whose side effects the caller has not accepted. `altered` is the topic as it would leave it.
    pub(super) async fn require_consent(
        &self,
        parts: &Parts,
        altered: &Topic,
        change: &TopicChange,
        consent: Consent,
    ) -> Result<()> {
        if consent == Consent::Given {
            return Ok(());
        }
        let mut stakes = Stake::all(&parts.controller.metadata(), altered, change);
        stakes.retain(|stake| stake.tightening.is_side_effect);
        let mut losses = self.losses_by_change(parts, stakes, deadline()).await;
        losses.retain(|loss| loss.needs_consent && (consent == Consent::Withheld || loss.records != Some(0)));
        if losses.is_empty() {
            return Ok(());
        }
        Err(ErrorKind::Conflict.with(format!(
            "topic {} was not changed, because it would lose records as a side effect: {}. State any limit in the same \
             request, or accept the loss with `flotilla topic alter --yes`, or with accept_loss over gRPC",
            altered.name,
            Vec::from_iter(losses.iter().map(Loss::to_string)).join("; ")
        )))
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.records {
            None => write!(f, "{}, which may delete records at once", self.cause)?,
            Some(0) => write!(f, "{}, which deletes no record at once", self.cause)?,
            Some(1) => write!(f, "{}, which deletes 1 record at once", self.cause)?,
            Some(records) => write!(f, "{}, which deletes {records} records at once", self.cause)?,
        }
        if !self.retired_topics.is_empty() {
            write!(f, ", counting those in {}", self.retired_topics.join(", "))?;
        }
        Ok(())
    }
}
