//! A subscription's place in its group, and what both kinds of delivery work with.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Range,
    sync::Arc,
    time::Duration,
};

use flotilla_base::{ErrorKind, GroupFault, GroupName, LogId, Offset, Result, TopicId};
use flotilla_groups::{
    MemberId,
    consumer::{Assignment, Heartbeat},
    requests::{AwaitChange, Begin, ConsumerGroup},
};
use flotilla_host as host;
use flotilla_metadata::Topic;
use flotilla_partition::{Partition, Position};
use flotilla_record::Record;
use flotilla_replication::rpc::Call;
use futures::{FutureExt, future::BoxFuture};
use tokio::time;

use super::{Ack, Event, GroupPositions, Subscription, extents::Extents, stop_offsets::StopOffsets};
use crate::{Page, Session};

/// How long the coordinator waits for a subscription whose node has died.
const SESSION_TIMEOUT: Duration = Duration::from_secs(8);
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(1500);
/// How long the records of a partition that is taken away can still be acknowledged.
pub const REVOCATION_GRACE: Duration = Duration::from_secs(5);
/// Enough for one failover. After that, the coordinator drops the member when its session ends.
const LEAVE_PATIENCE: Duration = Duration::from_secs(3);
pub const RETRY_DELAY: Duration = Duration::from_millis(100);

pub struct Member {
    pub session: Session,
    pub group: GroupName,
    pub topic: Arc<Topic>,
    pub extents: Extents,
    pub stop_offsets: Option<StopOffsets>,
    /// What the consumer has yet to be sent.
    pub outbox: VecDeque<Event>,
    /// By partition and first offset, which tell a removed partition from one that has taken its number: its log, and
    /// the offset after the highest that was ever delivered.
    delivered: BTreeMap<(u32, Offset), (LogId, Offset)>,
    /// Where the group begins if it has no position in the topic.
    from: Position,
    /// Where the group last stood. It takes the place of `from`.
    resume: Option<GroupPositions>,
    has_reported: bool,
    beat: Heartbeat,
}

impl Member {
    pub fn new(session: Session, wanted: &Subscription, topic: Arc<Topic>) -> Self {
        let beat = Heartbeat {
            group_type: wanted.group_type,
            ephemeral: wanted.ephemeral,
            member: format!("node{}-{}", session.node_id(), TopicId::from_random(host::random())),
            epoch: Heartbeat::JOIN,
            instance: wanted.consumer_id.clone(),
            attempt: wanted.attempt,
            client: wanted.client.clone(),
            session_timeout: SESSION_TIMEOUT,
            revocation_timeout: Some(REVOCATION_GRACE + SESSION_TIMEOUT),
            ..Heartbeat::default()
        };
        Self {
            group: wanted.group.clone(),
            topic,
            extents: Extents::new(session.clone()),
            stop_offsets: None,
            outbox: VecDeque::new(),
            delivered: BTreeMap::new(),
            from: wanted.from,
            resume: wanted.resume.clone(),
            has_reported: false,
            beat,
            session,
        }
    }

    pub fn id(&self) -> MemberId {
        self.beat.member.clone()
    }

    pub fn has_consumer_id(&self) -> bool {
        self.beat.instance.is_some()
    }

    /// `None` if the coordinator no longer counts it as a member. Only a heartbeat can tell whether it was dropped, and
    /// may join again, or was replaced, and must not.
    pub async fn ask<R: Call<Part = ConsumerGroup> + Clone>(&self, request: R) -> Result<Option<R::Answer>> {
        match self.session.patiently(|| self.session.ask(&self.group, request.clone())).await {
            Err(error)
                if matches!(error.kind, ErrorKind::Group(GroupFault::UnknownMember | GroupFault::FencedEpoch)) =>
            {
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }

    /// Joins, and gives a new group its positions, so that whoever takes over starts from the same place.
    pub async fn join(&mut self) -> Result<()> {
        // First, so that a start that is out of range leaves no group behind.
        let mut starts = self.starts().await?;
        self.beat.epoch = Heartbeat::JOIN;
        self.heartbeat(BTreeSet::new()).await?;
        if starts.is_empty() && self.beat.ephemeral {
            // Its last member may have left meanwhile, and taken the positions along.
            starts = self.starts().await?;
        }
        if !starts.is_empty() {
            self.ask(Begin { member: self.id(), starts }).await?;
        }
        Ok(())
    }

    /// Empty if the group has begun this topic already.
    async fn starts(&self) -> Result<Vec<(LogId, Offset)>> {
        let positions = self.session.patiently(|| self.session.committed_offsets(&self.group)).await?;
        if self.topic.partitions.iter().any(|log| positions.contains_key(&log.id)) {
            return Ok(Vec::new());
        }
        let from = if self.resume.is_some() { Position::Earliest } else { self.from };
        let located = self.session.locate_all(Partition::all(&self.topic).collect(), |_| from).await?;
        let starts = located.iter().map(|(partition, located)| {
            (partition.log().id, self.resume.as_ref().map_or(located.offset, |it| it.start_in(partition, located)))
        });
        Ok(starts.collect())
    }

    /// Keeps an ephemeral group's positions, and passes any change on to the consumer.
    pub async fn report_positions(&mut self) -> Result<()> {
        if !self.beat.ephemeral {
            return Ok(());
        }
        let stored = self.session.patiently(|| self.session.committed_offsets(&self.group)).await?;
        let Some(positions) = GroupPositions::of(&self.topic, &stored) else { return Ok(()) };
        // A report that is still unsent moves to the back, so that the stream always begins with an assignment.
        let queued = self.outbox.len();
        self.outbox.retain(|event| !matches!(event, Event::Positions(_)));
        if !self.has_reported || self.outbox.len() < queued || self.resume.as_ref() != Some(&positions) {
            self.outbox.push_back(Event::Positions(positions.clone()));
        }
        (self.resume, self.has_reported) = (Some(positions), true);
        Ok(())
    }

    /// Says which partitions the subscription holds, and returns those that it should. `None` if it has been dropped.
    pub async fn heartbeat(&mut self, owned: BTreeSet<LogId>) -> Result<Option<BTreeSet<LogId>>> {
        let topics = (self.beat.epoch == Heartbeat::JOIN).then(|| [self.topic.name.clone()].into());
        let beat = Heartbeat { owned: Some(owned), topics, ..self.beat.clone() };
        Ok(self.ask(beat).await?.map(|Assignment { epoch, logs, .. }| {
            self.beat.epoch = epoch;
            logs.unwrap_or_default()
        }))
    }

    pub async fn leave(&mut self) {
        if std::mem::replace(&mut self.beat.epoch, Heartbeat::LEAVE) != Heartbeat::JOIN {
            let _ = time::timeout(LEAVE_PATIENCE, self.heartbeat(BTreeSet::new())).await;
        }
    }

    /// Ready, with the group's version, when that is no longer `seen` or a heartbeat is due.
    pub fn next_heartbeat(&self, seen: u64) -> BoxFuture<'static, u64> {
        let (session, group) = (self.session.clone(), self.group.clone());
        async move {
            match session.ask(&group, AwaitChange { seen, max_wait: HEARTBEAT_INTERVAL }).await {
                Ok(version) => version,
                Err(_) => time::sleep(RETRY_DELAY).map(|()| seen).await,
            }
        }
        .boxed()
    }

    pub fn partition(&self, log: LogId) -> Option<Partition> {
        Partition::all(&self.topic).find(|partition| partition.log().id == log)
    }

    /// The first offset that is not to be delivered.
    pub fn stop(&self, log: LogId) -> Offset {
        self.stop_offsets.as_ref().map_or(Offset(u64::MAX), |stop_offsets| stop_offsets.stop(log))
    }

    pub async fn update_stop_offsets(&mut self) -> Result<()> {
        match &mut self.stop_offsets {
            Some(stop_offsets) => stop_offsets.update(&self.session, &self.group, &self.topic).await,
            None => Ok(()),
        }
    }

    /// `None` if the partition cannot be read just now. Waiting for it would hold up the others, and the heartbeats.
    pub async fn read(
        &mut self,
        partition: &Partition,
        offsets: Range<Offset>,
        max_bytes: usize,
    ) -> Result<Option<Page>> {
        match self.session.read_in_time(partition, offsets, max_bytes, HEARTBEAT_INTERVAL).await {
            Ok(page) => {
                self.extents.learn(partition.log().id, page.extent);
                Ok(Some(page))
            }
            Err(error) if error.kind.is_retriable() => {
                self.extents.forget(partition.log().id);
                Ok(None)
            }
            Err(error) if matches!(error.kind, ErrorKind::OffsetOutOfRange { .. }) => {
                Err(error.kind.with(format!("the group's position is past the end, and needs a reset: {error}")))
            }
            Err(error) => Err(error),
        }
    }

    pub fn deliver(&mut self, partition: &Partition, records: Vec<(Offset, Record)>, attempt: u32, missed: u64) {
        if let Some((last, _)) = records.last() {
            let log = partition.log();
            let (_, delivered) =
                self.delivered.entry((partition.number(), log.first_offset)).or_insert((log.id, *last));
            *delivered = (*last + 1).max(*delivered);
        }
        if !records.is_empty() || missed > 0 {
            self.outbox.push_back(Event::Records { partition: partition.number(), records, attempt, missed });
        }
    }

    pub fn confirm(&mut self, stored: Vec<Ack>, refused: Vec<Ack>) {
        if !stored.is_empty() || !refused.is_empty() {
            self.outbox.push_back(Event::Confirmation { stored, refused });
        }
    }

    pub fn check(&self, ack: &Ack) -> Result<()> {
        if self.log_of(ack).is_none() {
            let Ack { partition, offset, .. } = ack;
            let cause = format!("offset {offset} of partition {partition} was not delivered on this stream");
            return Err(ErrorKind::InvalidRequest.with(format!("{cause}, so it cannot be acknowledged")));
        }
        Ok(())
    }

    /// The log that the record was delivered from, which may have been retired since.
    pub fn log_of(&self, ack: &Ack) -> Option<LogId> {
        let (_, (log, end)) =
            self.delivered.range((ack.partition, Offset(0))..=(ack.partition, ack.offset)).next_back()?;
        (ack.offset < *end).then_some(*log)
    }
}
