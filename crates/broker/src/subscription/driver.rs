//! The task behind a subscription. It keeps up the heartbeats, whether or not the consumer is reading.

use std::collections::BTreeSet;

use flotilla_base::{ErrorKind, LogId, Result};
use flotilla_host::{self as host, Instant};
use flotilla_metadata::access::{Resource, Right};
use futures::{Stream, StreamExt, future};
use tokio::{sync::mpsc, time};

use super::{Ack, Event, member::Member, stop_offsets::StopOffsets};

/// Acknowledgements that have arrived together are committed together.
const MAX_ACKS_AT_ONCE: usize = 8192;
/// With this many events unsent, acknowledgements are left unread, since each may add another.
const MAX_OUTBOX: usize = 64;

/// A way to deliver a topic's records.
pub trait Delivery: Send + Sync + 'static {
    /// The partitions that it reads, or may still commit for.
    fn owned(&self) -> BTreeSet<LogId>;

    /// Takes the answer to a heartbeat, and returns the partitions that it reads.
    fn assign(&mut self, member: &mut Member, logs: BTreeSet<LogId>) -> impl Future<Output = Result<Vec<u32>>> + Send;

    /// The member has been dropped from the group, and holds nothing any more.
    fn clear(&mut self);

    /// Delivers once, if it can. Returns whether it is worth calling again without waiting.
    fn deliver(&mut self, member: &mut Member) -> impl Future<Output = Result<bool>> + Send;

    fn check(&self, member: &Member, ack: &Ack) -> Result<()>;

    fn acknowledge(&mut self, member: &mut Member, acks: Vec<Ack>) -> impl Future<Output = Result<()>> + Send;

    /// Lets go of what has waited long enough. Returns whether the coordinator should hear of it now.
    fn expire(&mut self, now: Instant) -> bool;

    /// When [`Self::expire`] has something to do.
    fn deadline(&self) -> Option<Instant>;

    /// From when the records that it has read ahead must give way to readers that wait for memory, if it has any.
    fn backlog_yields_at(&self) -> Option<Instant> {
        None
    }

    /// Drops the records that it has read ahead. It reads them again when the consumer has room for them.
    fn drop_backlog(&mut self) {}

    /// The consumer is leaving of its own accord.
    fn close(&mut self, member: &mut Member) -> impl Future<Output = Result<()>> + Send;
}

pub struct Driver<D> {
    member: Member,
    delivery: D,
    events: mpsc::Sender<Result<Event>>,
    /// The partitions that the consumer was last told of.
    announced: Option<Vec<u32>>,
}

impl<D: Delivery> Driver<D> {
    pub fn new(member: Member, delivery: D, events: mpsc::Sender<Result<Event>>) -> Self {
        Self { member, delivery, events, announced: None }
    }

    pub async fn run(mut self, acks: impl Stream<Item = Result<Ack>> + Unpin) {
        let session = self.member.session.clone();
        let (topic, group) = (self.member.topic.name.clone(), self.member.group.clone());
        let result = tokio::select! {
            biased;
            () = session.node_stopping() => Err(ErrorKind::Unavailable.with("the node is stopping")),
            denial = session.withdrawal(Right::Read, Resource::Topic(&topic)) => Err(denial),
            denial = session.withdrawal(Right::Read, Resource::Group(&group)) => Err(denial),
            result = self.serve(acks) => result,
        };
        // A consumer with an id will be back, through another node, and its place is kept for it.
        if !(self.member.has_consumer_id() && result.as_ref().is_err_and(|error| error.kind.is_retriable())) {
            self.member.leave().await;
        }
        // Records could no longer be acknowledged. A count of missed ones is never repeated, so that still goes out.
        self.member.outbox.retain_mut(|event| match event {
            Event::Records { records, missed, .. } => {
                records.clear();
                *missed > 0
            }
            _ => true,
        });
        for event in self.member.outbox.into_iter().map(Ok).chain(result.err().map(Err)) {
            let _ = self.events.send(event).await;
        }
    }

    async fn serve(&mut self, acks: impl Stream<Item = Result<Ack>> + Unpin) -> Result<()> {
        self.member.join().await?;
        self.heartbeat().await?;
        let session = self.member.session.clone();
        let mut acks = acks.ready_chunks(MAX_ACKS_AT_ONCE);
        let (mut next_heartbeat, mut is_drained) = (self.member.next_heartbeat(0), false);
        while !self.member.stop_offsets.as_ref().is_some_and(StopOffsets::is_reached) {
            if self.delivery.expire(host::now()) {
                self.heartbeat().await?;
                is_drained = false;
            }
            let (unsent, deadline) = (self.member.outbox.len(), self.delivery.deadline());
            let yields_at = self.delivery.backlog_yields_at();
            let backlog_in_the_way = async {
                time::sleep_until(yields_at?).await;
                session.answers_contended().await;
                Some(())
            };
            // Whatever else happens may give it something to deliver again.
            let may_deliver = !std::mem::take(&mut is_drained) && unsent == 0;
            tokio::select! {
                biased;
                version = &mut next_heartbeat => {
                    next_heartbeat = self.member.next_heartbeat(version);
                    self.heartbeat().await?;
                }
                Ok(room) = self.events.clone().reserve_owned(), if unsent > 0 => {
                    if let Some(event) = self.member.outbox.pop_front() {
                        room.send(Ok(event));
                    }
                }
                chunk = acks.next(), if unsent < MAX_OUTBOX => match chunk {
                    Some(chunk) => self.acknowledge(chunk).await?,
                    None => break,
                },
                () = self.events.closed() => return Ok(()),
                () = time::sleep_until(deadline.unwrap_or_else(host::now)), if deadline.is_some() => {}
                () = self.member.extents.changed() => {}
                () = future::ready(()), if may_deliver => is_drained = !self.delivery.deliver(&mut self.member).await?,
                // After delivery, so that a backlog which the consumer has room for is sent and not dropped.
                Some(()) = backlog_in_the_way => self.delivery.drop_backlog(),
            }
            tokio::task::coop::consume_budget().await;
        }
        self.delivery.close(&mut self.member).await
    }

    /// A member that was dropped, because its node was cut off for a while, starts again from the group's positions.
    async fn heartbeat(&mut self) -> Result<()> {
        self.member.topic = self.member.session.latest(&self.member.topic)?;
        let logs = loop {
            if let Some(logs) = self.member.heartbeat(self.delivery.owned()).await? {
                break logs;
            }
            self.delivery.clear();
            self.announce(Vec::new());
            self.member.join().await?;
        };
        let partitions = self.delivery.assign(&mut self.member, logs).await?;
        self.announce(partitions);
        self.member.report_positions().await?;
        self.member.update_stop_offsets().await
    }

    /// The acknowledgements before a bad one still count.
    async fn acknowledge(&mut self, chunk: Vec<Result<Ack>>) -> Result<()> {
        let mut acks = Vec::new();
        let checked = chunk.into_iter().try_for_each(|ack| {
            let ack = ack?;
            self.delivery.check(&self.member, &ack).map(|()| acks.push(ack))
        });
        self.delivery.acknowledge(&mut self.member, acks).await?;
        checked?;
        self.member.update_stop_offsets().await
    }

    fn announce(&mut self, partitions: Vec<u32>) {
        if self.announced.as_ref() != Some(&partitions) {
            self.announced = Some(partitions.clone());
            self.member.outbox.retain(|event| !matches!(event, Event::Assignment { .. }));
            self.member.outbox.push_back(Event::Assignment { partitions, member: self.member.id() });
        }
    }
}
