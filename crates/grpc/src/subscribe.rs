//! The `Subscribe` stream.

use std::time::Duration;

use flotilla_base::{Error, ErrorKind, Offset, Result};
use flotilla_broker::{Ack, Event, GroupPosition, GroupPositions, Session, Subscription, Verdict};
use flotilla_groups::{
    Client,
    consumer::{Attempt, GroupType},
};
use flotilla_proto::v1::{self, subscribe_request, subscribe_response};
use futures::{StreamExt, TryStreamExt, stream};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Status, Streaming};

use crate::{
    detached::detached,
    fetch, selection,
    status::{Answers, IntoStatus},
};

/// The call is answered before `start` is read, because some clients cannot send until they have the response's headers.
pub fn serve(session: Session, requests: Request<Streaming<v1::SubscribeRequest>>) -> Answers<v1::SubscribeResponse> {
    let agent = requests.metadata().get("user-agent").and_then(|agent| agent.to_str().ok()).unwrap_or_default();
    let host = requests.remote_addr().map(|address| address.ip().to_string()).unwrap_or_default();
    let client = Client { id: agent.chars().take(100).collect(), host };
    let mut requests = requests.into_inner().map(|request| request.map(|it| it.request).map_err(broken));
    let subscribing = async move {
        let Some(subscribe_request::Request::Start(start)) = requests.try_next().await?.flatten() else {
            return Err(invalid("the first message of a subscription must be `start`"));
        };
        let wanted = subscription(&session, start, client)?;
        session.subscribe(wanted, requests.map(|request| ack(request?))).await.map(ReceiverStream::new)
    };
    detached(stream::once(subscribing), 1).try_flatten().map_ok(response).map_err(IntoStatus::into_status).boxed()
}

fn subscription(session: &Session, start: v1::Start, client: Client) -> Result<Subscription> {
    let group_type =
        match v1::SubscriptionType::try_from(start.r#type).map_err(|_| invalid("unknown subscription type"))? {
            v1::SubscriptionType::Balanced => GroupType::Balanced,
            v1::SubscriptionType::Exclusive => GroupType::Exclusive,
            v1::SubscriptionType::Failover => GroupType::Failover,
            v1::SubscriptionType::Shared => GroupType::Shared,
        };
    let (number, text) = (|it: u32| (it > 0).then_some(it), |it: String| (!it.is_empty()).then_some(it));
    Ok(Subscription {
        group: session.group(&start.group)?,
        topic: start.topic,
        group_type,
        from: selection::position(start.from),
        resume: start.resume.map(positions).transpose()?,
        ephemeral: start.ephemeral,
        max_in_flight: number(start.max_in_flight),
        consumer_id: text(start.consumer_id),
        attempt: start.attempt.map(|v1::Attempt { client, number }| Attempt { client, number }),
        client,
        until_end: start.until_end,
        ack_timeout: number(start.ack_timeout_ms).map(|millis| Duration::from_millis(millis.into())),
        dead_letter_topic: text(start.dead_letter_topic),
        max_attempts: number(start.max_attempts),
    })
}

fn positions(given: v1::GroupPositions) -> Result<GroupPositions> {
    let position = |v1::GroupPosition { partition, offset, last_recovery }| {
        (partition, GroupPosition { offset: Offset(offset), last_recovery })
    };
    Ok(GroupPositions {
        topic: given.topic_id.parse()?,
        partitions: given.partitions.into_iter().map(position).collect(),
    })
}

fn ack(request: Option<subscribe_request::Request>) -> Result<Ack> {
    let Some(subscribe_request::Request::Ack(ack)) = request else {
        return Err(invalid("after `start`, every message of a subscription must be `ack`"));
    };
    let verdict = match v1::Verdict::try_from(ack.verdict).map_err(|_| invalid("unknown verdict"))? {
        v1::Verdict::Done => Verdict::Done,
        v1::Verdict::Reject => Verdict::Reject,
        v1::Verdict::Skip => Verdict::Skip,
    };
    Ok(Ack { partition: ack.partition, offset: Offset(ack.offset), verdict })
}

fn response(event: Event) -> v1::SubscribeResponse {
    let locations =
        |acks: Vec<Ack>| acks.iter().map(|it| v1::Location { partition: it.partition, offset: it.offset.0 }).collect();
    let event = match event {
        Event::Records { partition, records, attempt, missed } => subscribe_response::Event::Records(v1::Delivery {
            partition,
            records: fetch::stored(records),
            attempt,
            missed,
        }),
        Event::Assignment { partitions, member } => {
            subscribe_response::Event::Assignment(v1::Assignment { partitions, member })
        }
        Event::Confirmation { stored, refused } => subscribe_response::Event::Confirmation(v1::Confirmation {
            stored: locations(stored),
            refused: locations(refused),
            positions: None,
        }),
        Event::Positions(GroupPositions { topic, partitions }) => {
            let position = |(partition, it): (u32, GroupPosition)| v1::GroupPosition {
                partition,
                offset: it.offset.0,
                last_recovery: it.last_recovery,
            };
            let partitions = partitions.into_iter().map(position).collect();
            let positions = Some(v1::GroupPositions { topic_id: topic.to_string(), partitions });
            subscribe_response::Event::Confirmation(v1::Confirmation { positions, ..Default::default() })
        }
    };
    v1::SubscribeResponse { event: Some(event) }
}

fn invalid(why: &str) -> Error {
    ErrorKind::InvalidRequest.with(why)
}

fn broken(status: Status) -> Error {
    invalid(status.message())
}
