//! Committing and deleting a group's offsets.

use std::collections::{BTreeMap, HashMap};

use flotilla_base::{Denial, Error, ErrorKind, GroupFault, GroupName, LogId, Offset};
use flotilla_broker::Session;
use flotilla_groups::{Commit, PendingCommit, classic::Credentials};
use flotilla_partition::Partition;
use kafka_protocol::{
    ResponseError,
    messages::{
        OffsetCommitRequest, OffsetCommitResponse, OffsetDeleteRequest, OffsetDeleteResponse,
        offset_commit_request::OffsetCommitRequestPartition,
        offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic},
        offset_delete_response::{OffsetDeleteResponsePartition, OffsetDeleteResponseTopic},
    },
};

use super::credentials;
use crate::{
    call::Call,
    refusal::Refusal,
    targets::{ByTopic, Target, TopicKey, resolve, without_repeats},
};

/// The metadata of all the partitions in one request, which becomes one entry of the coordinator's log.
const MAX_METADATA_BYTES: usize = 4 << 20;

/// The commits are queued before the next request is read, and acknowledged while that goes on.
pub async fn offset_commit(
    call: &Call,
    request: OffsetCommitRequest,
) -> impl Future<Output = OffsetCommitResponse> + use<> {
    let generation = request.generation_id_or_member_epoch;
    let from = credentials(&request.member_id, request.group_instance_id.as_deref(), generation);
    let topics = request.topics.into_iter().map(|topic| (TopicKey::Name(topic.name), topic.partitions)).collect();
    let topics = resolve(call.session(), topics, |partition| partition.partition_index).await;
    // Of the commits for one partition, the last counts.
    let targets = topics.iter().flat_map(|(_, targets)| targets);
    let commits = targets.filter_map(|it| Some((it.partition.clone().ok()?, translate(&it.request))));
    let commits: BTreeMap<_, _> =
        commits.map(|(partition, commit)| (partition.log().id, (partition, commit))).collect();
    let logs = Vec::from_iter(commits.keys().copied());
    let queued = queue(call, &request.group_id, from, commits.into_values().collect()).await;
    async move { respond(topics, refusals(logs, queued).await) }
}

type Refusals = Result<HashMap<LogId, ResponseError>, ResponseError>;

fn respond(topics: ByTopic<Target<OffsetCommitRequestPartition>>, refused: Refusals) -> OffsetCommitResponse {
    let answer = |target: Target<OffsetCommitRequestPartition>| {
        let error = match (target.partition, &refused) {
            (_, Err(denied @ ResponseError::GroupAuthorizationFailed)) => Some(*denied),
            (Err(error), _) => Some(in_offsets(error)),
            (_, Err(error)) => Some(*error),
            (Ok(partition), Ok(refused)) => refused.get(&partition.log().id).copied(),
        };
        OffsetCommitResponsePartition::default().with_partition_index(target.number).with_error_code(code(error))
    };
    let topics = topics.into_iter().map(|(key, targets)| {
        let partitions = targets.into_iter().map(answer).collect();
        OffsetCommitResponseTopic::default().with_name(key.name()).with_partitions(partitions)
    });
    OffsetCommitResponse::default().with_topics(topics.collect())
}

fn translate(partition: &OffsetCommitRequestPartition) -> Option<Commit> {
    commit_of(partition.committed_offset, partition.committed_leader_epoch, partition.committed_metadata.as_deref())
}

/// `None` for a negative offset, which is how clients say that there is no commit.
pub(super) fn commit_of(offset: i64, leader_epoch: i32, metadata: Option<&str>) -> Option<Commit> {
    Some(Commit {
        offset: Offset(offset.try_into().ok()?),
        leader_epoch: Some(leader_epoch).filter(|epoch| *epoch >= 0),
        metadata: metadata.unwrap_or_default().into(),
    })
}

pub(super) fn check_size(commits: &[(Partition, Option<Commit>)]) -> Result<(), ResponseError> {
    let metadata_bytes: usize = commits.iter().flat_map(|(_, commit)| commit).map(|commit| commit.metadata.len()).sum();
    if metadata_bytes > MAX_METADATA_BYTES { Err(ResponseError::InvalidCommitOffsetSize) } else { Ok(()) }
}

async fn queue(
    call: &Call,
    group: &str,
    from: Credentials,
    commits: Vec<(Partition, Option<Commit>)>,
) -> Result<PendingCommit, ResponseError> {
    check_size(&commits)?;
    let group = call.session().group(group).map_err(error_of)?;
    call.session().queue_commit(&group, from, call.arrival, commits).await.map_err(error_of)
}

/// Returns the commits that were refused one by one, or why all were.
async fn refusals(logs: Vec<LogId>, queued: Result<PendingCommit, ResponseError>) -> Refusals {
    let outcomes = queued?.await.map_err(error_of)?;
    Ok(logs.into_iter().zip(outcomes).filter_map(|(log, outcome)| Some((log, error_of(outcome.err()?)))).collect())
}

pub async fn offset_delete(call: &Call, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    match delete(call.session(), request).await {
        Ok(topics) => OffsetDeleteResponse::default().with_topics(topics),
        Err(error) => OffsetDeleteResponse::default().with_error_code(Refusal::of_group(error).code()),
    }
}

async fn delete(session: &Session, request: OffsetDeleteRequest) -> Result<Vec<OffsetDeleteResponseTopic>, Error> {
    let group = session.group(&request.group_id)?;
    session.describe_group(&group).await?;
    let topics = request.topics.into_iter().map(|topic| (TopicKey::Name(topic.name), topic.partitions)).collect();
    let topics = without_repeats(topics, |partition| partition.partition_index);
    let mut answers = Vec::new();
    for (key, targets) in resolve(session, topics, |partition| partition.partition_index).await {
        let refused = forget(session, &group, targets.iter().flat_map(|it| &it.partition).collect()).await?;
        let partitions = targets.into_iter().map(|target| {
            let error = target.partition.err().map(in_offsets).or(refused);
            OffsetDeleteResponsePartition::default().with_partition_index(target.number).with_error_code(code(error))
        });
        answers.push(OffsetDeleteResponseTopic::default().with_name(key.name()).with_partitions(partitions.collect()));
    }
    Ok(answers)
}

/// Returns why the partitions, which are of one topic, keep their offsets.
async fn forget(
    session: &Session,
    group: &GroupName,
    partitions: Vec<&Partition>,
) -> Result<Option<ResponseError>, Error> {
    let Some(first) = partitions.first() else { return Ok(None) };
    match session.delete_offsets(group, first.topic(), partitions.iter().map(|it| it.log().id).collect()).await {
        Err(error)
            if matches!(error.kind, ErrorKind::Group(GroupFault::Subscribed) | ErrorKind::Denied(Denial::Topic)) =>
        {
            Ok(Some(error_of(error)))
        }
        // A group that never had members goes with its last position.
        Err(error) if error.kind == ErrorKind::Group(GroupFault::Unknown) => Ok(None),
        outcome => outcome.map(|()| None),
    }
}

fn error_of(error: Error) -> ResponseError {
    match Refusal::of_group(error).error {
        // It was a commit from outside the group.
        ResponseError::NonEmptyGroup => ResponseError::UnknownMemberId,
        error => error,
    }
}

/// The code for a partition that was not found.
pub(super) fn in_offsets(error: ResponseError) -> ResponseError {
    match error {
        ResponseError::NotLeaderOrFollower => ResponseError::CoordinatorNotAvailable,
        ResponseError::TopicAuthorizationFailed => error,
        _ => ResponseError::UnknownTopicOrPartition,
    }
}

fn code(error: Option<ResponseError>) -> i16 {
    error.map_or(0, |error| error.code())
}
