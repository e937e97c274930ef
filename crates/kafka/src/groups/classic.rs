//! The classic protocol, in which one of the members assigns the partitions.

use std::{collections::BTreeMap, time::Duration};

use flotilla_base::{Error, ErrorKind};
use flotilla_groups::classic::{Allotment, Join, Joined, JoinedMember, Protocol, Sync};
use kafka_protocol::{
    ResponseError,
    messages::{
        HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest,
        LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse, join_group_response::JoinGroupResponseMember,
        leave_group_response::MemberResponse,
    },
    protocol::StrBytes,
};

use super::{
    client, credentials,
    embedded::{CONSUMER, Reader},
};
use crate::{
    call::Call,
    refusal::{Refusal, group_code},
};

/// From here on a new member gets its id first, and then joins with it.
const ID_REQUIRED_VERSION: i16 = 4;
const SKIP_ASSIGNMENT_VERSION: i16 = 9;
const BATCHED_LEAVE_VERSION: i16 = 3;

pub async fn join_group(call: &Call, request: JoinGroupRequest) -> impl Future<Output = JoinGroupResponse> + use<> {
    let (session, group, member) =
        (call.session().clone(), call.session().group(&request.group_id), request.member_id.clone());
    let join = translate_join(call, request);
    let needs_id = call.version() >= ID_REQUIRED_VERSION && join.member.is_empty() && join.instance.is_none();
    let joining = async move {
        if needs_id {
            let id = session.new_member_id(&group?, &join.client.id).await?;
            return Ok(not_joined(ResponseError::MemberIdRequired, id.into()));
        }
        session.join_group(&group?, join).await.map(joined)
    };
    async { joining.await.unwrap_or_else(|error| not_joined(Refusal::of_group(error).error, member)) }
}

fn translate_join(call: &Call, request: JoinGroupRequest) -> Join {
    let timeout = |ms: i32| u64::try_from(ms).ok().map(Duration::from_millis);
    let session_timeout = timeout(request.session_timeout_ms).unwrap_or_default();
    // A consumer subscribes to the same topics in each of its protocols.
    let subscription = request.protocols.first().filter(|_| request.protocol_type == *CONSUMER);
    let topics = subscription.and_then(|protocol| Reader::new(call).subscription(&protocol.metadata));
    let protocols =
        request.protocols.into_iter().map(|it| Protocol { name: it.name.to_string(), metadata: it.metadata });
    Join {
        member: request.member_id.to_string(),
        instance: request.group_instance_id.as_deref().map(Into::into),
        client: client(call),
        session_timeout,
        rebalance_timeout: timeout(request.rebalance_timeout_ms).unwrap_or(session_timeout),
        protocol_type: request.protocol_type.to_string(),
        protocols: protocols.collect(),
        topics,
        may_skip_assignment: call.version() >= SKIP_ASSIGNMENT_VERSION,
        ..Join::default()
    }
}

fn joined(joined: Joined) -> JoinGroupResponse {
    let member = |JoinedMember { member, instance, metadata }| {
        let told = JoinGroupResponseMember::default().with_member_id(member.into());
        told.with_group_instance_id(instance.map(Into::into)).with_metadata(metadata)
    };
    JoinGroupResponse::default()
        .with_member_id(joined.member.into())
        .with_generation_id(joined.generation)
        .with_protocol_type(Some(joined.protocol_type.into()))
        .with_protocol_name(Some(joined.protocol.into()))
        .with_leader(joined.leader.into())
        .with_skip_assignment(joined.skip_assignment)
        .with_members(joined.members.into_iter().map(member).collect())
}

fn not_joined(error: ResponseError, member: StrBytes) -> JoinGroupResponse {
    JoinGroupResponse::default().with_error_code(error.code()).with_generation_id(-1).with_member_id(member)
}

pub async fn sync_group(call: &Call, request: SyncGroupRequest) -> impl Future<Output = SyncGroupResponse> + use<> {
    let (session, group) = (call.session().clone(), call.session().group(&request.group_id));
    // Most versions do not give the protocol type. The coordinator knows it, and heeds the logs only for consumers.
    let (mut reader, mut allotments) = (Reader::new(call), BTreeMap::new());
    for given in request.assignments {
        let logs = reader.assignment(&given.assignment).await;
        allotments.insert(given.member_id.to_string(), Allotment { bytes: given.assignment, logs });
    }
    let sync = Sync {
        from: credentials(&request.member_id, request.group_instance_id.as_deref(), request.generation_id),
        protocol_type: request.protocol_type.as_deref().map(Into::into),
        protocol: request.protocol_name.as_deref().map(Into::into),
        allotments,
    };
    async move {
        match async { session.sync_group(&group?, sync).await }.await {
            Ok(synced) => SyncGroupResponse::default()
                .with_protocol_type(Some(synced.protocol_type.into()))
                .with_protocol_name(Some(synced.protocol.into()))
                .with_assignment(synced.assignment),
            Err(error) => SyncGroupResponse::default().with_error_code(Refusal::of_group(error).code()),
        }
    }
}

pub async fn heartbeat(call: &Call, request: HeartbeatRequest) -> HeartbeatResponse {
    let from = credentials(&request.member_id, request.group_instance_id.as_deref(), request.generation_id);
    let beating = async { call.session().classic_heartbeat(&call.session().group(&request.group_id)?, from).await };
    HeartbeatResponse::default().with_error_code(group_code(beating.await))
}

pub async fn leave_group(call: &Call, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let (session, group) = (call.session(), &request.group_id);
    let leave = async |member: &str, instance: Option<&str>| -> Result<(), Error> {
        session.leave_group(&session.group(group)?, member.into(), instance.map(Into::into)).await
    };
    let mut response = LeaveGroupResponse::default();
    if call.version() < BATCHED_LEAVE_VERSION {
        return response.with_error_code(group_code(leave(&request.member_id, None).await));
    }
    for member in request.members {
        let code = match leave(&member.member_id, member.group_instance_id.as_deref()).await {
            Err(error) if error.kind.is_retriable() || matches!(error.kind, ErrorKind::Denied(_)) => {
                return response.with_error_code(Refusal::of_group(error).code());
            }
            outcome => group_code(outcome),
        };
        let answer = MemberResponse::default().with_member_id(member.member_id);
        response.members.push(answer.with_group_instance_id(member.group_instance_id).with_error_code(code));
    }
    response
}
