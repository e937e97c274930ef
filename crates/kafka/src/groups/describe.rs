//! Describing groups. Newer tools try `ConsumerGroupDescribe` first, and older ones know only `DescribeGroups`.

use std::collections::{BTreeSet, HashSet};

use flotilla_base::LogId;
use flotilla_broker::Session;
use flotilla_groups::{GroupDescription, GroupKind, GroupState, MemberDescription};
use flotilla_metadata::access::Resource;
use kafka_protocol::{
    ResponseError,
    messages::{
        ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DescribeGroupsRequest, DescribeGroupsResponse,
        consumer_group_describe_response::{self as consumer, Assignment, Member, TopicPartitions},
        describe_groups_response::{DescribedGroup, DescribedGroupMember},
    },
    protocol::StrBytes,
};

use super::{
    admin::{protocol_type, state_name},
    batch::Batch,
    embedded::{Partitions, write_assignment, write_subscription},
};
use crate::{
    acls::authorized_operations,
    call::Call,
    refusal::Refusal,
    wire::{text, topic_name, topic_uuid},
};

const OPERATIONS_NOT_ASKED_FOR: i32 = i32::MIN;
/// Before this version of `DescribeGroups`, a group that does not exist is just "Dead".
const NOT_FOUND_VERSION: i16 = 6;
const CONSUMER_MEMBER: i8 = 1;

pub async fn describe_groups(call: &Call, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
    let (session, mut batch) = (call.session(), Batch::new(call));
    for id in &request.groups {
        let operations = operations(session, id, request.include_authorized_operations);
        let answer = |found: Result<_, Refusal>| match found {
            Ok(group) => as_classic(session, group).with_authorized_operations(operations),
            Err(refusal) => undescribed(refusal, call.version()),
        };
        batch.add(id, find(session, id), |found| answer(found).with_group_id(id.clone())).await;
    }
    DescribeGroupsResponse::default().with_groups(batch.answers)
}

fn undescribed(refusal: Refusal, version: i16) -> DescribedGroup {
    let dead = DescribedGroup::default().with_group_state("Dead".into());
    match refusal.error {
        _ if version >= NOT_FOUND_VERSION => dead.with_error_code(refusal.code()).with_error_message(refusal.message),
        ResponseError::GroupIdNotFound => dead,
        error => dead.with_error_code(error.code()),
    }
}

/// Any group can be put in the classic protocol's terms, so that older tools see them all.
fn as_classic(session: &Session, group: GroupDescription) -> DescribedGroup {
    let (kind, state, partitions) = (&group.summary.kind, group.summary.state, partitions_in(session, &group));
    let is_changing = matches!(state, GroupState::Joining | GroupState::Syncing | GroupState::Empty);
    let members = group.members.into_iter().map(|member| {
        let (metadata, assignment) = match kind {
            _ if is_changing => Default::default(),
            GroupKind::ConsumerProtocol(_) => (
                write_subscription(session, &member.interest.topics),
                write_assignment(session, &partitions, &member.assigned),
            ),
            _ => (member.metadata, member.assignment),
        };
        DescribedGroupMember::default()
            .with_member_id(member.id.into())
            .with_group_instance_id(member.instance.map(Into::into))
            .with_client_id(member.client.id.into())
            .with_client_host(host(&member.client.host))
            .with_member_metadata(metadata)
            .with_member_assignment(assignment)
    });
    DescribedGroup::default()
        .with_group_state(state_name(if state == GroupState::Reconciling { GroupState::Syncing } else { state }).into())
        .with_protocol_type(protocol_type(kind))
        .with_protocol_data(if is_changing { StrBytes::default() } else { group.protocol.into() })
        .with_members(members.collect())
}

pub async fn consumer_group_describe(
    call: &Call,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let (session, mut batch) = (call.session(), Batch::new(call));
    for id in &request.group_ids {
        let operations = operations(session, id, request.include_authorized_operations);
        let answer = |found: Result<_, Refusal>| match found.and_then(|group| as_consumer(session, group)) {
            Ok(described) => described.with_authorized_operations(operations),
            Err(it) => consumer::DescribedGroup::default().with_error_code(it.code()).with_error_message(it.message),
        };
        batch.add(id, find(session, id), |found| answer(found).with_group_id(id.clone())).await;
    }
    ConsumerGroupDescribeResponse::default().with_groups(batch.answers)
}

fn as_consumer(session: &Session, group: GroupDescription) -> Result<consumer::DescribedGroup, Refusal> {
    if !matches!(group.summary.kind, GroupKind::ConsumerProtocol(_)) {
        return Err(Refusal::new(ResponseError::GroupIdNotFound, "it is a classic group: use DescribeGroups"));
    }
    let partitions = partitions_in(session, &group);
    Ok(consumer::DescribedGroup::default()
        .with_group_state(state_name(group.summary.state).into())
        .with_group_epoch(group.epoch)
        .with_assignment_epoch(group.epoch)
        .with_assignor_name(group.protocol.into())
        .with_members(group.members.into_iter().map(|it| consumer_member(session, &partitions, it)).collect()))
}

fn consumer_member(session: &Session, partitions: &Partitions, member: MemberDescription) -> Member {
    let assignment = |logs: &BTreeSet<LogId>| {
        let topics = partitions.by_topic(logs).into_iter().map(|((name, id), numbers)| {
            let topic = TopicPartitions::default().with_topic_name(topic_name(session.name_of(name)));
            topic.with_topic_id(topic_uuid(id)).with_partitions(numbers)
        });
        Assignment::default().with_topic_partitions(topics.collect())
    };
    Member::default()
        .with_member_id(member.id.into())
        .with_member_type(CONSUMER_MEMBER)
        .with_member_epoch(member.epoch)
        .with_instance_id(member.instance.map(Into::into))
        .with_client_id(member.client.id.into())
        .with_client_host(host(&member.client.host))
        .with_subscribed_topic_names(member.interest.topics.iter().map(|it| topic_name(session.name_of(it))).collect())
        .with_subscribed_topic_regex(member.interest.pattern.map(|(pattern, _)| pattern.into()))
        .with_assignment(assignment(&member.assigned))
        .with_target_assignment(assignment(&member.target))
}

async fn find(session: &Session, id: &str) -> Result<GroupDescription, Refusal> {
    session.describe_group(&session.group(id)?).await.map_err(Refusal::of_group)
}

fn partitions_in(session: &Session, group: &GroupDescription) -> Partitions {
    let logs: HashSet<_> = group.members.iter().flat_map(|member| member.assigned.union(&member.target)).collect();
    Partitions::of(session, |log| logs.contains(log))
}

fn operations(session: &Session, id: &str, are_wanted: bool) -> i32 {
    let group = session.group(id).ok().filter(|_| are_wanted);
    group.map_or(OPERATIONS_NOT_ASKED_FOR, |group| authorized_operations(session, Resource::Group(&group)))
}

/// As Java prints an address, which is what tools expect.
fn host(address: &str) -> StrBytes {
    text(format_args!("/{address}"))
}
