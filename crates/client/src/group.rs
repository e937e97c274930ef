//! Reading a topic as a member of a group.
//!
//! The node that serves the subscription keeps the membership alive, so there is no task here: the stream is read only
//! while the application waits for something.

mod ack_tracker;
mod link;
mod membership;
mod options;
mod positions;

use std::{collections::VecDeque, fmt, sync::Arc};

use flotilla_proto::v1::{self, Ack, Reason, SubscriptionType, Verdict, subscribe_response::Event};
use flotilla_record::{Header, Record};
use futures::{FutureExt, future::BoxFuture};

use self::{ack_tracker::AckTracker, link::Link, positions::Positions};
pub use self::{membership::Membership, options::GroupOptions};
use crate::{Client, ConsumedRecord, Error, Result, Start, backoff::Backoff};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GroupEvent {
    Record {
        consumed: ConsumedRecord,
        receipt: Receipt,
        /// In a shared subscription, 1 the first time and one more after each failure. Otherwise 0.
        attempt: u32,
    },
    /// Records were deleted before the group reached them. It goes on from the oldest one that is kept.
    Missed { partition: u32, records: u64 },
    /// The partitions that this consumer reads from now on.
    Assigned(Vec<u32>),
}

/// What a record is acknowledged with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Receipt {
    link: u64,
    pub(crate) partition: u32,
    pub(crate) offset: u64,
}

enum State {
    Open(Box<Link>),
    /// Kept here, so that a cancelled wait does not abandon a subscription that is half made.
    Opening(BoxFuture<'static, Result<(Link, Vec<u32>)>>),
    Ended(Result<()>),
}

/// A member of a group. If its node fails, it subscribes again through another, and takes its place back.
///
/// End it with [`Self::close`]. Dropping it leaves the group too, and may lose the last acknowledgements.
pub struct GroupConsumer {
    client: Client,
    start: v1::Start,
    state: State,
    events: VecDeque<GroupEvent>,
    ack_tracker: AckTracker,
    positions: Positions,
}

impl Client {
    /// When this returns, the consumer is a member, and a new group's positions are fixed.
    pub async fn subscribe(&self, topic: &str, group: &str, options: GroupOptions) -> Result<GroupConsumer> {
        let ack_tracker = AckTracker::new(options.kind != SubscriptionType::Shared);
        let start = options.into_start(topic, group)?;
        let (link, partitions) = Link::open(self, &start).await?;
        let (state, events) = (State::Open(Box::new(link)), [GroupEvent::Assigned(partitions)].into());
        Ok(GroupConsumer { client: self.clone(), start, state, events, ack_tracker, positions: Positions::default() })
    }
}

impl GroupConsumer {
    /// Waits for the next event. `None` means that [`GroupOptions::until_end`] was set and the end is reached.
    ///
    /// [`Error::TimedOut`] reports that it has been unable to subscribe again for the client's timeout; call again to
    /// keep trying. Any other error is final. It is safe to cancel this future.
    pub async fn next(&mut self) -> Result<Option<GroupEvent>> {
        tokio::task::coop::consume_budget().await;
        loop {
            match self.try_next() {
                None if !matches!(self.state, State::Ended(Ok(()))) => self.receive().await?,
                event => return Ok(event),
            }
        }
    }

    /// The next event if it is at hand. `None` is a good moment to flush output, and to acknowledge.
    pub fn try_next(&mut self) -> Option<GroupEvent> {
        if matches!(&self.state, State::Open(link) if link.membership.is_rewound()) {
            self.interrupt(None);
        }
        self.events.pop_front()
    }

    /// Says that a record has been processed. Unless the subscription is shared, so have its partition's earlier ones.
    /// It does not wait: [`Self::flush`] does.
    pub fn acknowledge(&mut self, receipt: Receipt) {
        self.settle(receipt, Verdict::Done);
    }

    /// Acknowledges records, given in the order in which they came, with as few messages as it can.
    pub fn acknowledge_all(&mut self, receipts: impl IntoIterator<Item = Receipt>) {
        let mut receipts = receipts.into_iter().peekable();
        while let Some(receipt) = receipts.next() {
            let covers = |next: &Receipt| {
                (next.link, next.partition) == (receipt.link, receipt.partition) && next.offset >= receipt.offset
            };
            if !(self.ack_tracker.is_cumulative && receipts.peek().is_some_and(covers)) {
                self.acknowledge(receipt);
            }
        }
    }

    /// Shared only: the record failed. It is delivered again shortly, or goes to the dead-letter topic.
    pub fn reject(&mut self, receipt: Receipt) -> Result<()> {
        self.require_shared().map(|()| self.settle(receipt, Verdict::Reject))
    }

    /// Shared only: the record is not wanted. It is neither delivered again nor sent to the dead-letter topic.
    pub fn skip(&mut self, receipt: Receipt) -> Result<()> {
        self.require_shared().map(|()| self.settle(receipt, Verdict::Skip))
    }

    /// Waits until the acknowledgements so far are on the disk of every in-sync replica.
    ///
    /// [`Error::Unconfirmed`] reports those that may not be, since the last flush. The consumer carries on after it.
    pub async fn flush(&mut self) -> Result<()> {
        while self.ack_tracker.is_waiting() {
            self.receive().await?;
        }
        self.ack_tracker.report()
    }

    /// Flushes, and leaves the group. What was not acknowledged goes to another consumer, and does not count as failed.
    pub async fn close(mut self) -> Result<()> {
        if let State::Open(link) = &mut self.state {
            link.hang_up();
            loop {
                match link.next().await {
                    Ok(Some(Event::Confirmation(confirmation))) => self.ack_tracker.confirm(confirmation),
                    Ok(Some(_)) => {}
                    Err(error) if self.ack_tracker.is_waiting() => return Err(error),
                    Ok(None) | Err(_) => break,
                }
            }
        }
        self.ack_tracker.stop_waiting();
        self.ack_tracker.report()
    }

    /// The stream that brought a record, if a transaction can commit for it.
    pub(crate) fn membership_for(&self, receipt: Receipt) -> Result<&Arc<Membership>> {
        if !self.ack_tracker.is_cumulative || self.start.ephemeral {
            let rule = "a transaction cannot acknowledge the records of a shared or an ephemeral subscription";
            return Err(Error::refused(Reason::Invalid, rule));
        }
        match &self.state {
            State::Open(link) if link.id == receipt.link && !link.membership.is_rewound() => Ok(&link.membership),
            _ => Err(Error::refused(Reason::PartitionLost, "the subscription that delivered the record has ended")),
        }
    }

    fn require_shared(&self) -> Result<()> {
        match self.ack_tracker.is_cumulative {
            true => Err(Error::refused(Reason::Invalid, "only a shared subscription can reject or skip a record")),
            false => Ok(()),
        }
    }

    /// A record can be settled only on the stream that brought it. The group delivers the others again.
    fn settle(&mut self, Receipt { link: origin, partition, offset }: Receipt, verdict: Verdict) {
        let is_sent = matches!(&self.state, State::Open(link)
            if link.id == origin && link.send(Ack { partition, offset, verdict: verdict.into() }));
        match (verdict, is_sent) {
            (Verdict::Reject, _) => return,
            (_, true) => self.ack_tracker.expect(partition, offset),
            (_, false) => self.ack_tracker.doubt(partition, offset),
        }
        self.positions.acknowledge(partition, offset, self.ack_tracker.is_cumulative);
    }

    /// Takes in one message, or makes a new stream.
    async fn receive(&mut self) -> Result<()> {
        match &mut self.state {
            State::Ended(outcome) => return outcome.clone(),
            State::Opening(opening) => {
                let (link, partitions) = opening.await.inspect_err(|error| self.interrupt(Some(error)))?;
                self.state = State::Open(Box::new(link));
                self.events.push_back(GroupEvent::Assigned(partitions));
            }
            State::Open(link) => match link.next().await {
                Ok(Some(Event::Records(delivery))) => self.events.extend(unpack(delivery, link.id)),
                Ok(Some(Event::Assignment(it))) => self.events.push_back(GroupEvent::Assigned(it.partitions)),
                Ok(Some(Event::Confirmation(mut confirmation))) => {
                    if let Some(reported) = confirmation.positions.take() {
                        self.positions.learn(reported);
                    }
                    self.ack_tracker.confirm(confirmation);
                }
                Ok(None) => {
                    self.ack_tracker.stop_waiting();
                    self.state = State::Ended(Ok(()));
                }
                Err(error) if error.is_retriable() || link.membership.is_rewound() => self.interrupt(None),
                Err(error) => return Err(error).inspect_err(|error| self.interrupt(Some(error))),
            },
        }
        Ok(())
    }

    /// Gives up the stream, and makes a new one unless the error is final.
    fn interrupt(&mut self, error: Option<&Error>) {
        self.ack_tracker.stop_waiting();
        self.events.retain(|event| matches!(event, GroupEvent::Missed { .. }));
        let (client, mut start) = (self.client.clone(), self.start.clone());
        if start.ephemeral {
            // The group may be forgotten by now. A node of release 0.1.0 ignores `resume`, and there the earliest
            // record is the only start that skips nothing.
            (start.resume, start.from) = (self.positions.to_resume(), Some(Start::Earliest.into()));
        }
        let opening = async move {
            Backoff::default().sleep().await;
            Link::open(&client, &start).await
        };
        self.state = match error {
            Some(error) if !error.is_retriable() => State::Ended(Err(error.clone())),
            _ => State::Opening(opening.boxed()),
        };
    }
}

impl fmt::Debug for GroupConsumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupConsumer").field("start", &self.start).finish_non_exhaustive()
    }
}

fn unpack(delivery: v1::Delivery, link: u64) -> impl Iterator<Item = GroupEvent> {
    let v1::Delivery { partition, records, attempt, missed } = delivery;
    let event = move |v1::StoredRecord { offset, key, value, headers, timestamp_ms }| {
        let headers = headers.into_iter().map(|v1::Header { name, value }| Header { name, value }).collect();
        let consumed = ConsumedRecord { partition, offset, record: Record { key, value, headers, timestamp_ms } };
        GroupEvent::Record { consumed, receipt: Receipt { link, partition, offset }, attempt }
    };
    let missed = (missed > 0).then_some(GroupEvent::Missed { partition, records: missed });
    missed.into_iter().chain(records.into_iter().map(event))
}
