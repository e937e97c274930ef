//! The protocol of KIP-848, in which the coordinator assigns the partitions.

use std::{collections::BTreeSet, time::Duration};

use flotilla_base::{ErrorKind, LogId, Result, TopicId};
use flotilla_broker::Session;
use flotilla_groups::consumer::{Assignor, GroupType, Heartbeat};
use flotilla_host as host;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, consumer_group_heartbeat_request as asked,
    consumer_group_heartbeat_response::{Assignment, TopicPartitions},
};

use super::{
    client,
    embedded::{Partitions, topic_names},
};
use crate::{call::Call, refusal::Refusal, wire::topic_uuid};

/// A member learns of a change only when it sends a heartbeat, so these set the pace of a rebalance. librdkafka also takes
/// the interval as the heartbeat's timeout, so both outlast the wait for a replica that has gone silent.
const INTERVAL: Duration = Duration::from_secs(3);
const INTERVAL_WHILE_WAITING: Duration = Duration::from_secs(2);
/// However short the session is.
const MIN_HEARTBEATS_PER_SESSION: u32 = 3;
/// From here on a member chooses its own id.
const OWN_ID_VERSION: i16 = 1;

pub async fn consumer_group_heartbeat(
    call: &Call,
    request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    beat(call, request).await.map_err(Refusal::of_group).unwrap_or_else(|refusal| {
        ConsumerGroupHeartbeatResponse::default().with_error_code(refusal.code()).with_error_message(refusal.message)
    })
}

async fn beat(call: &Call, request: ConsumerGroupHeartbeatRequest) -> Result<ConsumerGroupHeartbeatResponse> {
    let session = call.session();
    let (group, beat) = (session.group(&request.group_id)?, translate(call, request).await?);
    let member = beat.member.clone();
    let told = session.heartbeat(&group, beat).await?;
    let interval = if told.has_more_coming { INTERVAL_WHILE_WAITING } else { INTERVAL };
    let interval = interval.min(call.config().consumer_session_timeout / MIN_HEARTBEATS_PER_SESSION);
    Ok(ConsumerGroupHeartbeatResponse::default()
        .with_member_id(Some(member.into()))
        .with_member_epoch(told.epoch)
        .with_heartbeat_interval_ms(interval.as_millis() as i32)
        .with_assignment(told.logs.map(|logs| assignment(session, &logs))))
}

async fn translate(call: &Call, request: ConsumerGroupHeartbeatRequest) -> Result<Heartbeat> {
    let session = call.session();
    let needs_id =
        call.version() < OWN_ID_VERSION && request.member_id.is_empty() && request.member_epoch == Heartbeat::JOIN;
    // A member that has given up on this connection may have reported something newer on its next.
    let owned = match request.topic_partitions.filter(|_| !call.arrival.is_closed) {
        Some(topics) => Some(owned_logs(session, topics).await?),
        None => None,
    };
    Ok(Heartbeat {
        group_type: GroupType::Kafka,
        ephemeral: false,
        member: if needs_id { TopicId::from_random(host::random()).to_string() } else { request.member_id.to_string() },
        epoch: request.member_epoch,
        instance: request.instance_id.as_deref().map(Into::into),
        attempt: None,
        client: client(call),
        session_timeout: call.config().consumer_session_timeout,
        revocation_timeout: u64::try_from(request.rebalance_timeout_ms).ok().map(Duration::from_millis),
        topics: request.subscribed_topic_names.map(|names| topic_names(session, names.iter().map(|it| it.as_str()))),
        pattern: request.subscribed_topic_regex.map(|pattern| (pattern.to_string(), session.home().clone())),
        reader: None,
        assignor: request.server_assignor.as_deref().map(Assignor::named).transpose()?,
        owned,
    })
}

/// To leave out a partition is to give it up, so only one that is known to be deleted may be left out.
async fn owned_logs(session: &Session, topics: Vec<asked::TopicPartitions>) -> Result<BTreeSet<LogId>> {
    let (mut lookup, mut logs) = (session.lookup(), BTreeSet::new());
    for owned in topics {
        let topic = match lookup.topic_with_id(TopicId(owned.topic_id.as_u128())).await {
            Err(error) if error.kind == ErrorKind::UnknownTopic => continue,
            found => found?,
        };
        for number in owned.partitions {
            match lookup.partition(&topic, number as u32).await {
                Err(error) if error.kind == ErrorKind::UnknownPartition => {}
                found => drop(logs.insert(found?.log().id)),
            }
        }
    }
    Ok(logs)
}

fn assignment(session: &Session, logs: &BTreeSet<LogId>) -> Assignment {
    let partitions = Partitions::of(session, |log| logs.contains(log));
    let topics = partitions
        .by_topic(logs)
        .into_iter()
        .map(|((_, id), numbers)| TopicPartitions::default().with_topic_id(topic_uuid(id)).with_partitions(numbers));
    Assignment::default().with_topic_partitions(topics.collect())
}
