//! Reading a group's offsets. A client that is told "no commit" starts over, so that is said only when it is certain.

use std::collections::BTreeMap;

use flotilla_base::{Error, LogId};
use flotilla_broker::Session;
use flotilla_groups::{Commit, requests::StableOffsets};
use flotilla_partition::Partition;
use kafka_protocol::{
    ResponseError,
    messages::{
        GroupId, OffsetFetchRequest, OffsetFetchResponse,
        offset_fetch_request::OffsetFetchRequestTopics,
        offset_fetch_response::{
            OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
            OffsetFetchResponseTopic, OffsetFetchResponseTopics,
        },
    },
};

use super::batch::Batch;
use crate::{
    call::Call,
    refusal::Refusal,
    targets::{ByTopic, Target, TopicKey, resolve, without_repeats},
    wire::topic_name,
};

/// From here on the answer has a code for the whole group.
const GROUP_ERROR_VERSION: i16 = 2;
/// From here on a request has a list of groups.
const BATCHED_VERSION: i16 = 8;

type Commits = BTreeMap<LogId, Result<Commit, ResponseError>>;
type Found = ByTopic<(i32, Result<Option<Commit>, ResponseError>)>;

pub async fn offset_fetch(call: &Call, request: OffsetFetchRequest) -> OffsetFetchResponse {
    if call.version() < BATCHED_VERSION {
        return fetch_one(call, request).await;
    }
    let mut batch = Batch::new(call);
    for group in request.groups {
        let named = |topic: OffsetFetchRequestTopics| (TopicKey::Name(topic.name), topic.partition_indexes);
        let wanted = group.topics.map(|topics| topics.into_iter().map(named).collect());
        let answer = OffsetFetchResponseGroup::default().with_group_id(group.group_id.clone());
        let answer = |found: Result<Found, Refusal>| match found {
            Ok(found) => answer.with_topics(topics(found)),
            Err(refusal) => answer.with_error_code(refusal.code()),
        };
        batch.add(&group.group_id, find(call.session(), &group.group_id, wanted, request.require_stable), answer).await;
    }
    OffsetFetchResponse::default().with_groups(batch.answers)
}

async fn fetch_one(call: &Call, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let wanted: Option<ByTopic<i32>> = request
        .topics
        .map(|topics| topics.into_iter().map(|it| (TopicKey::Name(it.name), it.partition_indexes)).collect());
    let (found, code) = match find(call.session(), &request.group_id, wanted.clone(), request.require_stable).await {
        Ok(found) => (found, 0),
        Err(refusal) if call.version() >= GROUP_ERROR_VERSION => (Vec::new(), refusal.code()),
        Err(refusal) => {
            let blank =
                |(key, numbers): (_, Vec<_>)| (key, numbers.into_iter().map(|number| (number, Ok(None))).collect());
            (wanted.into_iter().flatten().map(blank).collect(), refusal.code())
        }
    };
    let partition = |it: OffsetFetchResponsePartitions| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(it.partition_index)
            .with_committed_offset(it.committed_offset)
            .with_committed_leader_epoch(it.committed_leader_epoch)
            .with_metadata(it.metadata)
            .with_error_code(if code == 0 { it.error_code } else { code })
    };
    let topics = topics(found).into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter().map(partition).collect();
        OffsetFetchResponseTopic::default().with_name(topic.name).with_partitions(partitions)
    });
    OffsetFetchResponse::default().with_error_code(code).with_topics(topics.collect())
}

fn topics(found: Found) -> Vec<OffsetFetchResponseTopics> {
    let partition = |(number, commit): (i32, Result<Option<Commit>, ResponseError>)| {
        let answer = OffsetFetchResponsePartitions::default().with_partition_index(number);
        let Ok(Some(Commit { offset, leader_epoch, metadata })) = commit else {
            return answer.with_committed_offset(-1).with_error_code(commit.err().map_or(0, |error| error.code()));
        };
        answer
            .with_committed_offset(offset.0 as i64)
            .with_committed_leader_epoch(leader_epoch.unwrap_or(-1))
            .with_metadata(Some(metadata.into()))
    };
    let topics = found.into_iter().map(|(key, partitions)| {
        let partitions = partitions.into_iter().map(partition).collect();
        OffsetFetchResponseTopics::default().with_name(key.name()).with_partitions(partitions)
    });
    topics.collect()
}

/// With nothing `wanted`, it finds every commit.
async fn find(
    session: &Session,
    group: &GroupId,
    wanted: Option<ByTopic<i32>>,
    must_be_stable: bool,
) -> Result<Found, Refusal> {
    let (asking, group) = (session.forwarding(), session.group(group)?);
    let StableOffsets { offsets, unstable } = match must_be_stable {
        true => asking.stable_offsets(&group).await,
        false => asking.committed_offsets(&group).await.map(|offsets| StableOffsets { offsets, ..Default::default() }),
    }
    .map_err(refusal)?;
    let mut commits = Commits::from_iter(offsets.into_iter().map(|(log, progress)| (log, Ok(progress.commit))));
    commits.extend(unstable.into_iter().map(|log| (log, Err(ResponseError::UnstableOffsetCommit))));
    let Some(wanted) = wanted else { return Ok(everything(session, commits).await) };
    let commit_of = |target: Target<i32>| match target.partition {
        Ok(partition) => Ok((target.number, commits.get(&partition.log().id).cloned().transpose())),
        Err(ResponseError::NotLeaderOrFollower) => Err(ResponseError::CoordinatorLoadInProgress),
        Err(denied @ ResponseError::TopicAuthorizationFailed) => Ok((target.number, Err(denied))),
        Err(_) => Ok((target.number, Ok(None))),
    };
    let topics = resolve(session, without_repeats(wanted, |number| *number), |number| *number).await;
    let found = |(key, targets): (_, Vec<_>)| Ok((key, targets.into_iter().map(commit_of).collect::<Result<_, _>>()?));
    topics.into_iter().map(found).collect()
}

async fn everything(session: &Session, mut commits: Commits) -> Found {
    let mut found = Vec::new();
    for topic in session.topics().await {
        let take =
            |partition: Partition| Some((partition.number() as i32, commits.remove(&partition.log().id)?.map(Some)));
        found.push((
            TopicKey::Name(topic_name(session.name_of(&topic.name))),
            Vec::from_iter(Partition::all(&topic).filter_map(take)),
        ));
    }
    found.retain(|(_, partitions)| !partitions.is_empty());
    found
}

/// In this call librdkafka retries neither `NOT_COORDINATOR` nor `COORDINATOR_NOT_AVAILABLE`: its member keeps the
/// partitions, and never reads them. So any node answers, and one that cannot says to ask it again.
fn refusal(error: Error) -> Refusal {
    if error.kind.is_retriable() { ResponseError::CoordinatorLoadInProgress.into() } else { error.into() }
}
