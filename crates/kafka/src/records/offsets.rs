//! The calls that find an offset, or cut a partition off at one.

use flotilla_base::Offset;
use flotilla_broker::Session;
use flotilla_host::{self as host, Instant};
use flotilla_partition::Position;
use kafka_protocol::{
    ResponseError,
    messages::{
        DeleteRecordsRequest, DeleteRecordsResponse, ListOffsetsRequest, ListOffsetsResponse,
        OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
        delete_records_request::DeleteRecordsPartition,
        delete_records_response::{DeleteRecordsPartitionResult, DeleteRecordsTopicResult},
        list_offsets_request::ListOffsetsPartition,
        list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse},
        offset_for_leader_epoch_request::OffsetForLeaderPartition,
        offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult},
    },
};
use tokio::time;

use crate::{
    call::{Call, patience},
    refusal::Refusal,
    targets::{Target, TopicKey, answer_each, check_epoch},
};

// The timestamps that stand for something else.
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;

pub async fn list_offsets(call: &Call, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let session = &call.reading(request.isolation_level);
    let answer = async |target: Target<_>| {
        let number = target.number;
        let refused = |refusal: Refusal| ListOffsetsPartitionResponse::default().with_error_code(refusal.code());
        list_offset(call, session, target).await.unwrap_or_else(refused).with_partition_index(number)
    };
    let topics = request.topics.into_iter().map(|it| (TopicKey::Name(it.name), it.partitions)).collect();
    let topics = answer_each(call.session(), topics, |it| it.partition_index, answer).await;
    let topic =
        |(key, all): (TopicKey, _)| ListOffsetsTopicResponse::default().with_name(key.name()).with_partitions(all);
    ListOffsetsResponse::default().with_topics(topics.into_iter().map(topic).collect())
}

async fn list_offset(
    call: &Call,
    session: &Session,
    target: Target<ListOffsetsPartition>,
) -> Result<ListOffsetsPartitionResponse, Refusal> {
    const EPOCH_VERSION: i16 = 4;
    let (partition, mut answer) = (target.partition?, ListOffsetsPartitionResponse::default());
    let current_epoch = check_epoch(call.session(), &partition, target.request.current_leader_epoch)?;
    let position = match target.request.timestamp {
        LATEST => Position::Latest,
        EARLIEST | EARLIEST_LOCAL => Position::Earliest,
        MAX_TIMESTAMP => Position::MaxTimestamp,
        LATEST_TIERED => return Ok(answer),
        time_ms @ 0.. => Position::Time(time_ms),
        _ => return Err(ResponseError::UnsupportedVersion.into()),
    };
    let located = session.locate(&partition, position).await.map_err(Refusal::of_read)?;
    if matches!(position, Position::Time(_) | Position::MaxTimestamp) && located.timestamp_ms.is_none() {
        return Ok(answer);
    }
    if call.version() >= EPOCH_VERSION {
        answer.leader_epoch = located.leader_epoch.map_or(current_epoch, |epoch| epoch as i32);
    }
    Ok(answer.with_offset(located.offset.0 as i64).with_timestamp(located.timestamp_ms.unwrap_or(-1)))
}

pub async fn offset_for_leader_epoch(
    call: &Call,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let answer = async |target: Target<_>| {
        let number = target.number;
        let refused = |refusal: Refusal| EpochEndOffset::default().with_error_code(refusal.code());
        end_of_epoch(call.session(), target).await.unwrap_or_else(refused).with_partition(number)
    };
    let topics = request.topics.into_iter().map(|it| (TopicKey::Name(it.topic), it.partitions)).collect();
    let topics = answer_each(call.session(), topics, |it| it.partition, answer).await;
    let topic =
        |(key, all): (TopicKey, _)| OffsetForLeaderTopicResult::default().with_topic(key.name()).with_partitions(all);
    OffsetForLeaderEpochResponse::default().with_topics(topics.into_iter().map(topic).collect())
}

async fn end_of_epoch(session: &Session, target: Target<OffsetForLeaderPartition>) -> Result<EpochEndOffset, Refusal> {
    let (partition, epoch) = (target.partition?, target.request.leader_epoch);
    let current_epoch = check_epoch(session, &partition, target.request.current_leader_epoch)?;
    let end = session.locate(&partition, Position::EndOfEpoch(epoch as u32)).await.map_err(Refusal::of_read)?.offset;
    let undefined = EpochEndOffset::default();
    let has_begun = (0..=current_epoch).contains(&epoch);
    Ok(if has_begun { undefined.with_leader_epoch(epoch).with_end_offset(end.0 as i64) } else { undefined })
}

pub async fn delete_records(call: &Call, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    let deadline = host::now() + patience(request.timeout_ms);
    let answer = async |target: Target<_>| {
        let answer = DeleteRecordsPartitionResult::default().with_partition_index(target.number);
        match trim(call.session(), target, deadline).await {
            Ok(start) => answer.with_low_watermark(start.0 as i64),
            Err(refusal) => answer.with_low_watermark(-1).with_error_code(refusal.code()),
        }
    };
    let topics = request.topics.into_iter().map(|it| (TopicKey::Name(it.name), it.partitions)).collect();
    let topics = answer_each(call.session(), topics, |it| it.partition_index, answer).await;
    let topic =
        |(key, all): (TopicKey, _)| DeleteRecordsTopicResult::default().with_name(key.name()).with_partitions(all);
    DeleteRecordsResponse::default().with_topics(topics.into_iter().map(topic).collect())
}

async fn trim(session: &Session, target: Target<DeleteRecordsPartition>, deadline: Instant) -> Result<Offset, Refusal> {
    let before = match target.request.offset {
        LATEST => Position::Latest,
        offset @ 0.. => Position::Offset(Offset(offset as u64)),
        _ => return Err(ResponseError::OffsetOutOfRange.into()),
    };
    let trimmed = time::timeout_at(deadline, session.trim(&target.partition?, before)).await;
    Ok(trimmed.map_err(|_| ResponseError::RequestTimedOut)??)
}
