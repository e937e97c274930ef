//! Joining a group and staying in it, by the classic protocol or by that of KIP-848.

use std::{collections::BTreeSet, time::Duration};

use bytes::{Buf, Bytes};
use flotilla_checker::{
    kafka::brokers::{Brokers, is_success},
    record::PARTITIONS,
};
use kafka_protocol::{
    ResponseError::{self, *},
    messages::{
        ConsumerGroupHeartbeatRequest, ConsumerProtocolAssignment, ConsumerProtocolSubscription,
        FindCoordinatorRequest, GroupId, HeartbeatRequest, JoinGroupRequest, SyncGroupRequest,
        consumer_group_heartbeat_request::TopicPartitions, consumer_protocol_assignment::TopicPartition,
        join_group_request::JoinGroupRequestProtocol, sync_group_request::SyncGroupRequestAssignment,
    },
    protocol::{Decodable, Encodable, Request, StrBytes},
};
use uuid::Uuid;

use super::{brokers, topic};
use crate::world::{Machine, roll};

const SESSION_TIMEOUT_MS: i32 = 8000;
const REBALANCE_TIMEOUT_MS: i32 = 8000;
/// A join is answered only when the rebalance ends.
const JOIN_TIMEOUT: Duration = Duration::from_secs(12);

pub struct Membership {
    /// It is named after its protocol.
    group: &'static str,
    pub id: StrBytes,
    /// The generation or the member epoch, and 0 until it has joined.
    pub epoch: i32,
    pub assigned: BTreeSet<u32>,
    has_rejoined: bool,
    coordinator: Option<Machine>,
    brokers: Brokers,
}

impl Membership {
    pub fn new(group: &'static str) -> Self {
        let id = if group == "classic" { String::new() } else { format!("member-{}", roll(0..u32::MAX)) };
        let (assigned, brokers) = (BTreeSet::new(), brokers());
        Self { group, id: id.into(), epoch: 0, assigned, has_rejoined: true, coordinator: None, brokers }
    }

    pub fn group_id(&self) -> GroupId {
        GroupId(self.group.into())
    }

    /// Whether others may have held its partitions since this was last asked.
    pub fn take_has_rejoined(&mut self) -> bool {
        std::mem::take(&mut self.has_rejoined)
    }

    /// Sends a heartbeat, or joins.
    pub async fn renew(&mut self, topic_id: Uuid) -> Option<()> {
        self.has_rejoined |= self.epoch == 0;
        match self.group {
            "classic" if self.epoch == 0 => self.join().await,
            "classic" => {
                let request =
                    HeartbeatRequest::default().with_group_id(self.group_id()).with_member_id(self.id.clone());
                let answer = self.call(&request.with_generation_id(self.epoch), 4).await?;
                self.check(answer.error_code)
            }
            _ => self.send_consumer_heartbeat(topic_id).await,
        }
    }

    /// Asks the coordinator.
    pub async fn call<R: Request>(&mut self, request: &R, version: i16) -> Option<R::Response> {
        let coordinator = self.find_coordinator().await;
        let answer = self.brokers.call(coordinator, request, version).await;
        self.coordinator.take_if(|_| answer.is_none());
        answer
    }

    /// Does what an error asks of a member. `None` unless the code means success.
    #[track_caller]
    pub fn check(&mut self, code: i16) -> Option<()> {
        match ResponseError::try_from_code(code) {
            Some(UnknownMemberId) if self.group == "classic" => (self.id, self.epoch) = Default::default(),
            Some(UnknownMemberId | FencedMemberEpoch | IllegalGeneration | RebalanceInProgress | MemberIdRequired) => {
                self.epoch = 0;
            }
            Some(StaleMemberEpoch) => {}
            _ if is_success(code) => return Some(()),
            _ => self.coordinator = None,
        }
        None
    }

    async fn find_coordinator(&mut self) -> Machine {
        if let Some(known) = self.coordinator {
            return known;
        }
        let request = FindCoordinatorRequest::default().with_key(self.group.into());
        let found = self.brokers.ask_any(&request, 3, |it| is_success(it.error_code).then_some(it.node_id.0)).await;
        *self.coordinator.insert(found as Machine)
    }

    async fn join(&mut self) -> Option<()> {
        let subscription = versioned(&ConsumerProtocolSubscription::default().with_topics(vec![topic().0]));
        let request = JoinGroupRequest::default()
            .with_group_id(self.group_id())
            .with_member_id(self.id.clone())
            .with_session_timeout_ms(SESSION_TIMEOUT_MS)
            .with_rebalance_timeout_ms(REBALANCE_TIMEOUT_MS)
            .with_protocol_type("consumer".into())
            .with_protocols(vec![
                JoinGroupRequestProtocol::default().with_name("roundrobin".into()).with_metadata(subscription),
            ]);
        self.find_coordinator().await;
        self.brokers.timeout = self.brokers.timeout.max(JOIN_TIMEOUT);
        let joined = self.call(&request, 5).await?;
        if !joined.member_id.is_empty() {
            self.id = joined.member_id;
        }
        self.check(joined.error_code)?;
        let assignments = joined.members.iter().enumerate().map(|(turn, member)| {
            let partitions = (0..PARTITIONS as i32).skip(turn).step_by(joined.members.len()).collect();
            let topics = vec![TopicPartition::default().with_topic(topic()).with_partitions(partitions)];
            let assignment = versioned(&ConsumerProtocolAssignment::default().with_assigned_partitions(topics));
            SyncGroupRequestAssignment::default().with_member_id(member.member_id.clone()).with_assignment(assignment)
        });
        let request = SyncGroupRequest::default().with_group_id(self.group_id()).with_member_id(self.id.clone());
        let request = request.with_generation_id(joined.generation_id).with_assignments(assignments.collect());
        let mut synced = self.call(&request, 3).await?;
        self.check(synced.error_code)?;
        let version = synced.assignment.get_i16();
        let topics = ConsumerProtocolAssignment::decode(&mut synced.assignment, version).unwrap().assigned_partitions;
        self.assigned = topics.into_iter().flat_map(|topic| topic.partitions).map(|it| it as u32).collect();
        self.epoch = joined.generation_id;
        Some(())
    }

    async fn send_consumer_heartbeat(&mut self, topic_id: Uuid) -> Option<()> {
        if self.epoch == 0 {
            self.assigned.clear();
        }
        let partitions = Vec::from_iter(self.assigned.iter().map(|it| *it as i32));
        let held = (!partitions.is_empty())
            .then(|| TopicPartitions::default().with_topic_id(topic_id).with_partitions(partitions));
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(self.group_id())
            .with_member_id(self.id.clone())
            .with_member_epoch(self.epoch)
            .with_rebalance_timeout_ms(REBALANCE_TIMEOUT_MS)
            .with_subscribed_topic_names(Some(vec![topic()]))
            .with_topic_partitions(Some(held.into_iter().collect()));
        let answer = self.call(&request, 1).await?;
        self.check(answer.error_code)?;
        self.epoch = answer.member_epoch;
        if let Some(assignment) = answer.assignment {
            self.assigned =
                assignment.topic_partitions.into_iter().flat_map(|it| it.partitions).map(|it| it as u32).collect();
        }
        Some(())
    }
}

/// The consumer protocol's messages begin with their version.
fn versioned(message: &impl Encodable) -> Bytes {
    let mut bytes = 0_i16.to_be_bytes().to_vec();
    message.encode(&mut bytes, 0).unwrap();
    bytes.into()
}
