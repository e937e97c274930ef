//! The `Consume` stream.
//!
//! All partitions wait for records at once, which costs next to nothing, and only one is read at a time, when the client
//! is ready for more. So a client that stops reading holds one answer in the node's memory.
//!
//! It follows logs, not numbers. A partition that a shrink removes is read to its end, and only then is one begun that
//! has taken its number.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use flotilla_base::{LogId, Offset, Result};
use flotilla_broker::Session;
use flotilla_metadata::{
    Topic,
    access::{Resource, Right},
};
use flotilla_partition::{Extent, Partition, Position};
use flotilla_proto::v1;
use futures::{
    FutureExt, Stream, StreamExt,
    future::{self, BoxFuture},
    stream::{self, FuturesUnordered},
};
use tokio_util::sync::CancellationToken;

use crate::{fetch, selection};

/// A place in one partition.
struct Cursor {
    partition: Partition,
    next: Offset,
    /// Where to stop.
    until: Option<Offset>,
    /// The last forced recovery that `next` allows for.
    last_recovery: u64,
}

impl Cursor {
    fn new(partition: Partition, next: Offset, until: Option<Offset>) -> Self {
        Self { last_recovery: partition.log().last_recovery(), partition, next, until }
    }
}

struct Consumer {
    session: Session,
    topic: Arc<Topic>,
    follows_shape: bool,
    /// The partitions that were asked for. Empty for all.
    wanted: BTreeSet<u32>,
    /// The partitions that have a cursor.
    reading: BTreeSet<u32>,
    /// The topic's logs that have ever had one.
    begun: BTreeSet<LogId>,
    /// Wakes the cursors when the topic's shape changes.
    reshaped: CancellationToken,
    /// Each is ready when its partition is worth reading.
    cursors: FuturesUnordered<BoxFuture<'static, Cursor>>,
}

pub async fn start(
    session: Session,
    request: v1::ConsumeRequest,
) -> Result<impl Stream<Item = Result<v1::FetchResponse>>> {
    let topic = session.topic(&request.topic).await?;
    session.permit().consume(&topic.name)?;
    request.offsets.keys().try_for_each(|number| topic.partition(*number).map(drop))?;
    let wanted = request.partitions.iter().copied().collect();
    let from = selection::position(request.from);
    let position = |it: &Partition| request.offsets.get(&it.number()).map_or(from, |at| Position::Offset(Offset(*at)));
    let located = session.locate_all(selection::chosen(&topic, request.partitions)?, position).await?;

    let consumer = Consumer {
        session,
        topic,
        follows_shape: !request.until_end,
        wanted,
        reading: located.iter().map(|(partition, _)| partition.number()).collect(),
        begun: located.iter().map(|(partition, _)| partition.log().id).collect(),
        reshaped: CancellationToken::new(),
        cursors: FuturesUnordered::new(),
    };
    for (partition, located) in located {
        let end = located.extent.end(consumer.session.isolation());
        consumer.schedule(Cursor::new(partition, located.offset, request.until_end.then_some(end)), end);
    }
    Ok(stream::try_unfold(consumer, |mut consumer| async { Ok(consumer.next().await?.map(|next| (next, consumer))) }))
}

impl Consumer {
    async fn next(&mut self) -> Result<Option<v1::FetchResponse>> {
        while self.follows_shape || !self.cursors.is_empty() {
            tokio::select! {
                denial = self.session.withdrawal(Right::Read, Resource::Topic(&self.topic.name)) => return Err(denial),
                Some(cursor) = self.cursors.next() => {
                    let response = self.read(cursor).await?;
                    if !response.records.is_empty() || response.missed > 0 {
                        return Ok(Some(response));
                    }
                }
                topic = self.session.topic_changed(&self.topic), if self.follows_shape => self.reshape(topic?),
            }
        }
        Ok(None)
    }

    fn reshape(&mut self, topic: Arc<Topic>) {
        if std::mem::replace(&mut self.topic, topic).shape.version != self.topic.shape.version {
            std::mem::take(&mut self.reshaped).cancel();
            self.begun = &self.begun & &self.topic.partitions.iter().map(|log| log.id).collect();
            Partition::all(&self.topic).for_each(|partition| self.adopt(partition));
        }
    }

    /// A partition that was added is read from its beginning, since all of its records are new.
    fn adopt(&mut self, partition: Partition) {
        let (number, next) = (partition.number(), partition.log().first_offset);
        let is_wanted = self.wanted.is_empty() || self.wanted.contains(&number);
        if is_wanted && !self.reading.contains(&number) && self.begun.insert(partition.log().id) {
            self.reading.insert(number);
            self.schedule(Cursor::new(partition, next, None), next);
        }
    }

    /// Lets go of a partition that was removed.
    fn finish(&mut self, number: u32) {
        self.reading.remove(&number);
        if let Ok(successor) = Partition::of(&self.topic, number) {
            self.adopt(successor);
        }
    }

    async fn read(&mut self, cursor: Cursor) -> Result<v1::FetchResponse> {
        let (session, wanted) = (&self.session, cursor.next..cursor.until.unwrap_or(Offset(u64::MAX)));
        let (number, log) = (cursor.partition.number(), cursor.partition.log().id);
        let is_removed = self.topic.has_removed(number, cursor.partition.topic().shape.version);
        if is_removed && session.partitions_of(|it| *it == log).is_empty() {
            self.finish(number);
            return Ok(v1::FetchResponse::default());
        }
        let page =
            session.patiently(|| session.read(&cursor.partition, wanted.clone(), fetch::DEFAULT_MAX_BYTES)).await;
        let (cut, last_recovery) = session.resume(&cursor.partition, cursor.next, cursor.last_recovery);
        if last_recovery > cursor.last_recovery {
            let until = cursor.until.map(|until| session.resume(&cursor.partition, until, cursor.last_recovery).0);
            self.schedule(Cursor { next: cut, until, last_recovery, ..cursor }, Offset(u64::MAX));
            return Ok(v1::FetchResponse::default());
        }
        let page = page?;
        let (next, end) = (page.next, page.extent.end(session.isolation()));
        let response = fetch::as_records(session, &cursor.partition, page);
        if is_removed && next >= end {
            self.finish(number)
        } else {
            self.schedule(Cursor { next, ..cursor }, end)
        }
        Ok(response)
    }

    fn schedule(&self, cursor: Cursor, known_end: Offset) {
        if cursor.until.is_some_and(|until| cursor.next >= until) {
            return;
        }
        if cursor.next < known_end {
            return self.cursors.push(future::ready(cursor).boxed());
        }
        let (session, reshaped) = (self.session.clone(), self.reshaped.clone());
        self.cursors.push(Box::pin(async move {
            let waiting = || session.await_records(&cursor.partition, cursor.next, Duration::MAX);
            // An error is left for the read to report.
            let is_unchanged = |extent: Extent| {
                extent.has_nothing_at(cursor.next, session.isolation())
                    && session.resume(&cursor.partition, cursor.next, 0).1 <= cursor.last_recovery
            };
            let growing = async { while session.patiently(waiting).await.is_ok_and(is_unchanged) {} };
            reshaped.run_until_cancelled(growing).await;
            cursor
        }));
    }
}
