//! A gRPC consumer's subscription. The node that the consumer called joins the group on its behalf, reads from the
//! partitions' leaders, and turns its acknowledgements into commits.

mod dead_letter;
mod driver;
mod extents;
mod member;
mod ordered;
mod positions;
mod shared;
mod stop_offsets;

use std::time::Duration;

use flotilla_base::{ErrorKind, GroupName, Offset, Result, limits::MAX_IN_FLIGHT};
use flotilla_groups::consumer::Attempt;
use flotilla_host as host;
use flotilla_record::Record;
use futures::Stream;
use tokio::sync::mpsc;

pub use self::positions::{GroupPosition, GroupPositions};
use flotilla_groups::{Client, MemberId, consumer::GroupType};
use flotilla_partition::{Partition, Position};

use self::{
    dead_letter::DeadLetter, driver::Driver, member::Member, ordered::Ordered, shared::Shared,
    stop_offsets::StopOffsets,
};
use crate::Session;

const DEFAULT_IN_FLIGHT: u32 = 1000;
/// Small, so that one consumer does not sit on work that others could be doing.
const DEFAULT_SHARED_IN_FLIGHT: u32 = 16;
const DEFAULT_ACK_TIMEOUT: Duration = Duration::from_secs(30);
/// What one delivery holds, unless its first record is larger. A stock gRPC client takes 4 MiB.
const DELIVERY_BYTES: usize = 1 << 20;

#[derive(Debug, Clone)]
pub struct Subscription {
    pub topic: String,
    pub group: GroupName,
    pub group_type: GroupType,
    /// Where the group begins if it has no position in the topic.
    pub from: Position,
    /// Takes the place of `from`, for a consumer that has been a member before.
    pub resume: Option<GroupPositions>,
    pub ephemeral: bool,
    pub max_in_flight: Option<u32>,
    pub consumer_id: Option<String>,
    pub attempt: Option<Attempt>,
    pub client: Client,
    pub until_end: bool,
    pub ack_timeout: Option<Duration>,
    pub dead_letter_topic: Option<String>,
    pub max_attempts: Option<u32>,
}

impl Subscription {
    fn check(&self) -> Result<()> {
        let refuse = |why: &str| Err(ErrorKind::InvalidRequest.with(why));
        if self.max_in_flight.is_some_and(|window| window > MAX_IN_FLIGHT) {
            return refuse(&format!("max_in_flight can be at most {MAX_IN_FLIGHT}"));
        }
        let retries = self.ack_timeout.is_some() || self.dead_letter_topic.is_some() || self.max_attempts.is_some();
        if retries && self.group_type != GroupType::Shared {
            return refuse(
                "an acknowledgement timeout, a dead-letter topic and a number of attempts are for shared subscriptions",
            );
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Ack {
    pub partition: u32,
    pub offset: Offset,
    pub verdict: Verdict,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Done,
    Reject,
    Skip,
}

/// `proto/flotilla/v1/groups.proto` says what each of these promises.
#[derive(Debug)]
pub enum Event {
    Records { partition: u32, records: Vec<(Offset, Record)>, attempt: u32, missed: u64 },
    Assignment { partitions: Vec<u32>, member: MemberId },
    Positions(GroupPositions),
    Confirmation { stored: Vec<Ack>, refused: Vec<Ack> },
}

impl Session {
    /// Joins a group. The subscription lasts until `acks` ends, the receiver is dropped, or it yields an error. Only the
    /// first of those is a clean leave, so `acks` must yield an error if the consumer's call is broken off.
    pub async fn subscribe(
        &self,
        wanted: Subscription,
        acks: impl Stream<Item = Result<Ack>> + Send + Unpin + 'static,
    ) -> Result<mpsc::Receiver<Result<Event>>> {
        wanted.check()?;
        self.permit().use_group(&wanted.group)?;
        let topic = self.identified_topic(&wanted.topic, wanted.resume.as_ref().map(|it| it.topic)).await?;
        self.permit().consume(&topic.name)?;
        let dead_letter = DeadLetter::of(self, &wanted, &topic).await?;
        let mut member = Member::new(self.clone(), &wanted, topic.clone());
        if wanted.until_end {
            member.stop_offsets = Some(StopOffsets::find(self, Partition::all(&topic).collect()).await?);
        }

        // The task joins, so that it also leaves if the caller has stopped waiting by then.
        let (events, received) = mpsc::channel(1);
        let window = |default| wanted.max_in_flight.unwrap_or(default) as usize;
        if wanted.group_type == GroupType::Shared {
            let timeout = wanted.ack_timeout.unwrap_or(DEFAULT_ACK_TIMEOUT);
            let shared = Shared::new(window(DEFAULT_SHARED_IN_FLIGHT), timeout, dead_letter);
            host::spawn_detached(Driver::new(member, shared, events).run(acks));
        } else {
            host::spawn_detached(Driver::new(member, Ordered::new(window(DEFAULT_IN_FLIGHT)), events).run(acks));
        }
        Ok(received)
    }
}
