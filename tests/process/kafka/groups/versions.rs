//! The requests about groups, for the test of every version.

use kafka_protocol::messages::{
    leave_group_request::MemberIdentity,
    offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic},
    *,
};

use super::plain::{self, beat, commit, id, outsider};
use crate::kafka::{requests::name, wire::Kafka};

pub const INVALID_GROUP_ID: i16 = 24;

pub fn is_about_a_group(key: ApiKey) -> bool {
    use ApiKey::*;
    matches!(key, JoinGroup | SyncGroup | Heartbeat | LeaveGroup | ConsumerGroupHeartbeat | ConsumerGroupDescribe)
        || matches!(key, OffsetCommit | OffsetFetch | OffsetDelete | DescribeGroups | DeleteGroups)
}

/// A call is made to fail by giving it no group id. Otherwise it has a group of its own.
pub async fn code_of(kafka: &mut Kafka, key: ApiKey, version: i16, should_fail: bool) -> i16 {
    let group = &if should_fail { String::new() } else { format!("{key:?}-{version}") };
    match key {
        ApiKey::JoinGroup => {
            let answer = kafka.call(&plain::join(group), version).await;
            match answer.error_code {
                79 => kafka.call(&plain::join(group).with_member_id(answer.member_id), version).await.error_code,
                code => code,
            }
        }
        ApiKey::ConsumerGroupHeartbeat => {
            let member = if version == 0 { "" } else { "member" };
            kafka.call(&beat(group, &(member.into(), 0)), version).await.error_code
        }
        ApiKey::ConsumerGroupDescribe => {
            kafka.call(&beat(group, &("member".into(), 0)), 1).await;
            let request = ConsumerGroupDescribeRequest::default().with_include_authorized_operations(true);
            kafka.call(&request.with_group_ids(vec![id(group)]), version).await.groups[0].error_code
        }
        ApiKey::OffsetCommit => {
            kafka.call(&commit(group, &outsider(), &[(0, 1)]), version).await.topics[0].partitions[0].error_code
        }
        ApiKey::OffsetFetch | ApiKey::OffsetDelete | ApiKey::DeleteGroups => {
            with_a_commit(kafka, key, version, group).await
        }
        _ => with_a_member(kafka, key, version, group).await,
    }
}

async fn with_a_commit(kafka: &mut Kafka, key: ApiKey, version: i16, group: &str) -> i16 {
    kafka.commit(&commit(group, &outsider(), &[(0, 1)])).await;
    match (key, version) {
        (ApiKey::OffsetFetch, 1) => kafka.call(&plain::fetch(group, &[0]), 1).await.topics[0].partitions[0].error_code,
        (ApiKey::OffsetFetch, ..8) => kafka.call(&plain::fetch(group, &[0]), version).await.error_code,
        (ApiKey::OffsetFetch, _) => kafka.call(&plain::fetch_all(&[group]), version).await.groups[0].error_code,
        (ApiKey::OffsetDelete, _) => {
            let topic = OffsetDeleteRequestTopic::default().with_name(name("events"));
            let topics = vec![topic.with_partitions(vec![OffsetDeleteRequestPartition::default()])];
            kafka
                .call(&OffsetDeleteRequest::default().with_group_id(id(group)).with_topics(topics), version)
                .await
                .error_code
        }
        _ => {
            kafka.call(&DeleteGroupsRequest::default().with_groups_names(vec![id(group)]), version).await.results[0]
                .error_code
        }
    }
}

async fn with_a_member(kafka: &mut Kafka, key: ApiKey, version: i16, group: &str) -> i16 {
    let seat = if group.is_empty() { outsider() } else { kafka.found_group(group).await };
    let leave = LeaveGroupRequest::default().with_group_id(id(group));
    match (key, version) {
        (ApiKey::SyncGroup, _) => kafka.call(&plain::sync(group, &seat, &[]), version).await.error_code,
        (ApiKey::Heartbeat, _) => kafka.call(&plain::heartbeat(group, &seat), version).await.error_code,
        (ApiKey::LeaveGroup, ..3) => kafka.call(&leave.with_member_id(seat.0), version).await.error_code,
        (ApiKey::LeaveGroup, _) => {
            let members = vec![MemberIdentity::default().with_member_id(seat.0)];
            kafka.call(&leave.with_members(members), version).await.members[0].error_code
        }
        _ => {
            let request = DescribeGroupsRequest::default().with_include_authorized_operations(version >= 3);
            kafka.call(&request.with_groups(vec![id(group)]), version).await.groups[0].error_code
        }
    }
}
