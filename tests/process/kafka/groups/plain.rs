//! Plain requests about a group and the topic `events`.

use bytes::Bytes;
use kafka_protocol::{
    messages::{
        consumer_protocol_assignment::TopicPartition,
        join_group_request::JoinGroupRequestProtocol,
        offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic},
        offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopic},
        sync_group_request::SyncGroupRequestAssignment,
        *,
    },
    protocol::{Encodable, StrBytes},
};

use crate::kafka::{requests::name, wire::Kafka};

/// The last version in which a new member joins in one step.
pub const DIRECT_JOIN: i16 = 3;

/// A member id and its generation or epoch.
pub type Seat = (StrBytes, i32);

pub fn outsider() -> Seat {
    (StrBytes::default(), -1)
}

pub fn id(group: &str) -> GroupId {
    GroupId(group.to_owned().into())
}

fn embedded(message: &impl Encodable) -> Bytes {
    let mut bytes = vec![0, 0];
    message.encode(&mut bytes, 0).unwrap();
    bytes.into()
}

/// From a new consumer.
pub fn join(group: &str) -> JoinGroupRequest {
    let subscription = embedded(&ConsumerProtocolSubscription::default().with_topics(vec!["events".into()]));
    JoinGroupRequest::default()
        .with_group_id(id(group))
        .with_session_timeout_ms(120_000)
        .with_rebalance_timeout_ms(120_000)
        .with_protocol_type("consumer".into())
        .with_protocols(vec![JoinGroupRequestProtocol::default().with_name("range".into()).with_metadata(subscription)])
}

pub fn sync(group: &str, (member, generation): &Seat, shares: &[(&Seat, &[i32])]) -> SyncGroupRequest {
    let share = |((member, _), partitions): &(&Seat, &[i32])| {
        let topic = TopicPartition::default().with_topic(name("events")).with_partitions(partitions.to_vec());
        let assignment = embedded(&ConsumerProtocolAssignment::default().with_assigned_partitions(vec![topic]));
        SyncGroupRequestAssignment::default().with_member_id(member.clone()).with_assignment(assignment)
    };
    let request = SyncGroupRequest::default().with_group_id(id(group)).with_member_id(member.clone());
    request.with_generation_id(*generation).with_assignments(shares.iter().map(share).collect())
}

pub fn heartbeat(group: &str, (member, generation): &Seat) -> HeartbeatRequest {
    HeartbeatRequest::default().with_group_id(id(group)).with_member_id(member.clone()).with_generation_id(*generation)
}

/// KIP-848. With epoch 0 it joins.
pub fn beat(group: &str, (member, epoch): &Seat) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(id(group))
        .with_member_id(member.clone())
        .with_member_epoch(*epoch)
        .with_rebalance_timeout_ms(120_000)
        .with_subscribed_topic_names(Some(vec![name("events")]))
}

pub fn commit(group: &str, (member, generation): &Seat, offsets: &[(i32, i64)]) -> OffsetCommitRequest {
    let partition = |&(number, offset): &_| {
        OffsetCommitRequestPartition::default().with_partition_index(number).with_committed_offset(offset)
    };
    let topic = OffsetCommitRequestTopic::default().with_name(name("events"));
    OffsetCommitRequest::default()
        .with_group_id(id(group))
        .with_member_id(member.clone())
        .with_generation_id_or_member_epoch(*generation)
        .with_topics(vec![topic.with_partitions(offsets.iter().map(partition).collect())])
}

/// For versions before 8.
pub fn fetch(group: &str, partitions: &[i32]) -> OffsetFetchRequest {
    let topic = OffsetFetchRequestTopic::default().with_name(name("events")).with_partition_indexes(partitions.into());
    OffsetFetchRequest::default().with_group_id(id(group)).with_topics(Some(vec![topic]))
}

/// For versions from 8 on.
pub fn fetch_all(groups: &[&str]) -> OffsetFetchRequest {
    let group = |group: &&str| OffsetFetchRequestGroup::default().with_group_id(id(group)).with_topics(None);
    OffsetFetchRequest::default().with_groups(groups.iter().map(group).collect())
}

impl Kafka {
    /// The node, or the error code.
    pub async fn coordinator(&mut self, group: &str) -> Result<u32, i16> {
        let found = self.call(&FindCoordinatorRequest::default().with_key(id(group).0), 3).await;
        if found.error_code == 0 { Ok(found.node_id.0 as u32) } else { Err(found.error_code) }
    }

    /// Makes a stable classic group, whose one member has every partition.
    pub async fn found_group(&mut self, group: &str) -> Seat {
        self.send(&join(group), DIRECT_JOIN).await;
        let seat = self.joined().await;
        assert_eq!(self.call(&sync(group, &seat, &[(&seat, &[0, 1, 2])]), 5).await.error_code, 0);
        seat
    }

    pub async fn joined(&mut self) -> Seat {
        let joined = self.receive::<JoinGroupRequest>(DIRECT_JOIN).await;
        assert_eq!(joined.error_code, 0);
        (joined.member_id, joined.generation_id)
    }

    /// Each partition's error code.
    pub async fn commit(&mut self, request: &OffsetCommitRequest) -> Vec<i16> {
        let response = self.call(request, 9).await;
        response.topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error_code).collect()
    }

    /// The offsets in the first three partitions, or the error code.
    pub async fn committed(&mut self, group: &str) -> Result<Vec<i64>, i16> {
        let response = self.call(&fetch(group, &[0, 1, 2]), 7).await;
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        assert!(partitions.clone().all(|partition| partition.error_code == 0));
        if response.error_code == 0 {
            Ok(partitions.map(|it| it.committed_offset).collect())
        } else {
            Err(response.error_code)
        }
    }
}
