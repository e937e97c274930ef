//! What a change to a topic would delete, and whether it may go ahead. Every front end gets its answer here.
//!
//! A limit that a request states needs no further consent. A loss that is a side effect does: a default that comes into
//! force, or compaction dropping the records that have no key.

use std::{fmt, iter, sync::Arc, time::Duration};

use flotilla_model::{
    ErrorKind, FeatureLevel, Offset, Result, Topic,
    limits::MAX_DECOMPRESSED_BYTES,
    settings::{Limit, Tightening},
};
use flotilla_record::Batch;
use futures::{StreamExt, TryStreamExt, future, stream};
use tokio::time::{Instant, timeout_at};

use super::Session;
use crate::{Extent, Fetched, Partition, calls::Call, partition::Retention};

/// How long one request spends on counting. Records that are not counted by then are taken to be at risk.
const PATIENCE: Duration = Duration::from_secs(10);
const CONCURRENT_PARTITIONS: usize = 4;
const READ_BYTES: usize = 1 << 20;

/// Records that a change would delete.
#[derive(Debug, Clone)]
pub struct Loss {
    /// In words. It stays the same while records come and go.
    pub cause: String,
    /// How many go as soon as the change is made, or `None` if they could not be counted.
    pub records: Option<u64>,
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

/// Counts the records of one topic that a change would delete.
pub(super) struct Forecast {
    session: Session,
    deadline: Instant,
    /// The partitions that are not empty, or `None` if some leader did not say.
    held: Option<Vec<(Partition, Extent)>>,
}

impl Forecast {
    /// The deadline for all the counting of a request that begins now.
    pub(super) fn deadline() -> Instant {
        Instant::now() + PATIENCE
    }

    /// A topic that has yet to be created holds nothing.
    pub(super) async fn of(session: &Session, topic: Option<&Arc<Topic>>, deadline: Instant) -> Self {
        let partitions: Vec<_> = topic.map(|topic| session.partitions_at_stake(topic)).unwrap_or_default();
        let extents = timeout_at(deadline, session.extents(&partitions)).await.ok();
        let extents = extents.and_then(|extents| extents.into_iter().collect::<Option<Vec<_>>>());
        let held = extents.map(|all| partitions.into_iter().zip(all).filter(|(_, it)| it.start < it.end).collect());
        Self { session: session.forwarding(), deadline, held }
    }

    pub(super) fn of_deletion(&self) -> Loss {
        let records = self.held.as_ref().map(|held| held.iter().map(|(_, it)| it.end.0 - it.start.0).sum());
        Loss { cause: "the topic goes for good".to_owned(), records, needs_consent: false }
    }

    pub(super) async fn of_change(&self, tightenings: Vec<Tightening>) -> Vec<Loss> {
        let (mut losses, is_empty) = (Vec::new(), self.held.as_ref().is_some_and(Vec::is_empty));
        for Tightening { limit, cause, is_side_effect } in tightenings {
            let records = if is_empty { Some(0) } else { self.count(limit).await };
            // A compacted topic refuses records that have no key, so none can come later.
            if (limit, records) != (Limit::Keyless, Some(0)) {
                losses.push(Loss { cause, records, needs_consent: is_side_effect && !is_empty });
            }
        }
        losses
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
        if self.session.forwards(partition) {
            self.session.broker.metadata().require_level(FeatureLevel::V2, "counting on another node")?;
        }
        let call = Call::RetentionCut { log: partition.log().id, retention };
        let cut = self.session.on_leader(partition, call, |it| async move { it.retention_cut(retention).await });
        Ok(cut.await?.0.saturating_sub(extent.start.0))
    }

    async fn keyless(&self, partition: &Partition, extent: Extent) -> Result<u64> {
        let (mut next, mut total) = (extent.start, 0);
        while next < extent.end {
            let offset = next;
            let call = Call::Fetch { log: partition.log().id, offset, max_bytes: READ_BYTES };
            let fetching =
                self.session.on_leader(partition, call, |it| async move { it.fetch(offset, READ_BYTES).await });
            match fetching.await {
                Ok(fetched) => {
                    next = fetched.batches.last().map_or(extent.end, |last| last.next_offset);
                    let counted = self.session.decompressing(move || keyless_in(fetched, offset)).await;
                    total += counted.map_err(|cause| ErrorKind::Internal.with(cause.to_string()))?;
                }
                Err(error) => match error.kind {
                    ErrorKind::OffsetOutOfRange { start, .. } if start > next => next = start,
                    _ => return Err(error),
                },
            }
        }
        Ok(total)
    }
}

fn keyless_in(fetched: Fetched, from: Offset) -> Result<u64, flotilla_record::Error> {
    let mut count = 0;
    for stored in fetched.batches {
        let batch = Batch::parse(stored.bytes)?;
        for record in batch.records(MAX_DECOMPRESSED_BYTES)? {
            let (delta, record) = record?;
            count += u64::from(record.key.is_none() && stored.base_offset + u64::from(delta) >= from);
        }
    }
    Ok(count)
}

impl Session {
    /// From feature level 2 on, a topic's retention and its deletion also cover the topics that were retired from it.
    fn partitions_at_stake(&self, topic: &Arc<Topic>) -> Vec<Partition> {
        let metadata = self.broker.metadata();
        let retired = if metadata.level >= FeatureLevel::V2 { metadata.retired_from(topic, 0) } else { Vec::new() };
        iter::once(topic).chain(retired).flat_map(Partition::all).collect()
    }

    /// Refuses a change whose side effects the caller has not accepted.
    pub(super) async fn require_consent(
        &self,
        topic: &Arc<Topic>,
        mut tightenings: Vec<Tightening>,
        consent: Consent,
    ) -> Result<()> {
        tightenings.retain(|it| it.is_side_effect);
        if consent == Consent::Given || tightenings.is_empty() {
            return Ok(());
        }
        let mut losses = Forecast::of(self, Some(topic), Forecast::deadline()).await.of_change(tightenings).await;
        losses.retain(|loss| loss.needs_consent && (consent == Consent::Withheld || loss.records != Some(0)));
        if losses.is_empty() {
            return Ok(());
        }
        Err(ErrorKind::Conflict.with(format!(
            "topic {} was not changed, because it would lose records as a side effect: {}. State any limit in the same \
             request, or accept the loss with `flotilla topic alter --yes`, or with accept_loss over gRPC",
            topic.name,
            Vec::from_iter(losses.iter().map(Loss::to_string)).join("; ")
        )))
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.records {
            None => write!(f, "{}, which may delete records at once", self.cause),
            Some(0) => write!(f, "{}, which deletes no record at once", self.cause),
            Some(1) => write!(f, "{}, which deletes 1 record at once", self.cause),
            Some(records) => write!(f, "{}, which deletes {records} records at once", self.cause),
        }
    }
}
