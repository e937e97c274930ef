//! Produce. A request's batches are queued before the next request is read, and acknowledged while that goes on.

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use flotilla_base::quoted;
use flotilla_host::{self as host, Instant};
use flotilla_partition::{Appended, Enlistment, Partition, PendingAppend};
use flotilla_record::{Batch, Compression};
use futures::FutureExt;
use kafka_protocol::{
    ResponseError,
    messages::{
        ProduceRequest, ProduceResponse,
        produce_request::PartitionProduceData,
        produce_response::{BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse},
    },
};
use tokio::time;

use super::legacy_produce;
use crate::{
    call::{Call, Client, patience},
    gaps::Gap,
    place::Place,
    refusal::Refusal,
    reply::{self, Answer, Reply},
    targets::{ByTopic, Target, TopicKey, resolve_led},
    transactions,
    wire::{self, Decoder},
};

const ZSTD_VERSION: i16 = 7;

/// A batch that has been queued, or refused.
struct Write {
    number: i32,
    /// Present if the batch is idempotent.
    place: Option<Place>,
    queued: Result<PendingAppend, Refusal>,
}

pub async fn produce(call: &Call, body: &mut Decoder) -> Result<Reply> {
    if call.version() < legacy_produce::FIRST_SERVED_VERSION {
        return legacy_produce::refuse(call, body).map(reply::ready);
    }
    let request: ProduceRequest = body.decode(call.version())?;
    let (acks, deadline) = (request.acks, host::now() + patience(request.timeout_ms));
    let writes = queue_all(call, request).await;
    let holds_too_many = call.client.gaps.lock().are_too_many() || call.client.retries.lock().are_too_many();
    ensure!(!holds_too_many, "too many refused batches were never retried");

    let (client, correlation_id, version) = (call.client.clone(), call.header.correlation_id, call.version());
    let replying = async move {
        let response = acknowledge_all(&client, writes, deadline).await;
        let frame = if acks == 0 { unanswered(&response) } else { wire::encode(&response, correlation_id, version) };
        frame.map(Answer::Plain)
    };
    Ok(replying.boxed())
}

/// With `acks=0`, closing the connection is the only way to make a client look for the leader again.
fn unanswered(response: &ProduceResponse) -> Result<Vec<u8>> {
    let mut answers = response.responses.iter().flat_map(|topic| &topic.partition_responses);
    match answers.find_map(|answer| ResponseError::try_from_code(answer.error_code)) {
        Some(error) => bail!("a write with acks=0 failed with {error}"),
        None => Ok(Vec::new()),
    }
}

async fn queue_all(call: &Call, request: ProduceRequest) -> ByTopic<Write> {
    let topics = request.topic_data.into_iter().map(|it| (TopicKey::new(it.name, it.topic_id), it.partition_data));
    let mut topics = resolve_led(call.session(), topics.collect(), |data| data.index).await;
    let enlistment = match (request.acks, &request.transactional_id) {
        (-1..=1, Some(id)) => transactions::enlist(call, id, &mut topics).await,
        (-1..=1, None) => Ok(None),
        _ => Err(Refusal::new(ResponseError::InvalidRequiredAcks, "acks must be 0, 1 or -1")),
    };
    let mut queued = Vec::new();
    for (key, targets) in topics {
        let mut writes = Vec::with_capacity(targets.len());
        for target in targets {
            writes.push(queue(call, &key, target, &enlistment).await);
        }
        queued.push((key, writes));
    }
    queued
}

async fn queue(
    call: &Call,
    topic: &TopicKey,
    target: Target<PartitionProduceData>,
    enlistment: &Result<Option<Enlistment>, Refusal>,
) -> Write {
    let (number, bytes) = (target.number, target.request.records.unwrap_or_default());
    // The broker says what is wrong with a batch that has no header.
    let header = Batch::parse(bytes.clone()).ok();
    let producer = header.as_ref().and_then(Batch::producer);
    let place = producer.map(|producer| Place { topic: topic.clone(), partition: number, producer });
    let is_zstd = header.is_some_and(|header| header.compression() == Compression::Zstd);
    let queued = match (target.partition, enlistment) {
        (_, Err(refusal)) => Err(refusal.clone()),
        (Ok(_), _) if is_zstd && call.version() < ZSTD_VERSION => Err(ResponseError::UnsupportedCompressionType.into()),
        (Ok(partition), Ok(enlistment)) => append(call, &partition, place.as_ref(), bytes, *enlistment).await,
        (Err(error), _) => Err(error.into()),
    };
    if let (Some(place), Err(refusal)) = (&place, &queued) {
        note_outcome(&call.client, place, Some(refusal));
    }
    Write { number, place, queued }
}

async fn append(
    call: &Call,
    partition: &Partition,
    place: Option<&Place>,
    batch: Bytes,
    enlistment: Option<Enlistment>,
) -> Result<PendingAppend, Refusal> {
    let admit = || place.map_or(Ok(()), |place| check_no_gap(&call.client, partition, place));
    admit()?;
    let id = quoted(call.header.client_id.as_deref().unwrap_or_default());
    let session = call.session().clone().for_client(format!("Kafka client {id} at {}", call.client.host).into());
    // It is checked again, since the leader may change while it waits for memory, and lose an earlier batch.
    session.append_if(partition, batch, enlistment, call.room.clone(), admit).await
}

fn check_no_gap(client: &Client, partition: &Partition, place: &Place) -> Result<(), Refusal> {
    let leader = client.session.leadership(partition).ok_or(ResponseError::NotLeaderOrFollower)?;
    // This also ends a gap whose retry went to another leader, and so never came by this connection.
    if client.session.knows_producer(partition, place.producer.id)? {
        client.gaps.lock().forget(place);
        return Ok(());
    }
    client.gaps.lock().admit(place, leader.epoch).map_err(|gap| match gap {
        Gap::Refused(first) => {
            let message = format!("the batch with sequence {first} is not stored, and must be sent again first");
            Refusal::new(ResponseError::OutOfOrderSequenceNumber, message)
        }
        // If that batch turns out to be stored, a sequence error for the next would be fatal to librdkafka.
        Gap::InDoubt(first) => {
            let message = format!("the leader changed while the batch with sequence {first} was being stored");
            Refusal::new(ResponseError::NotLeaderOrFollower, message)
        }
    })
}

/// A client sends a batch again after a retriable error. It also does, in pieces, if the batch was too large.
fn note_outcome(client: &Client, place: &Place, refusal: Option<&Refusal>) {
    let is_retried = refusal.is_some_and(|it| it.error.is_retriable() || it.error == ResponseError::MessageTooLarge);
    if is_retried { client.gaps.lock().await_retry(place) } else { client.gaps.lock().settle(place) }
}

async fn acknowledge_all(client: &Client, topics: ByTopic<Write>, deadline: Instant) -> ProduceResponse {
    let mut response = ProduceResponse::default();
    for (key, writes) in topics {
        let mut topic = TopicProduceResponse::default().with_name(key.name()).with_topic_id(key.id());
        for Write { number, place, queued } in writes {
            let was_queued = queued.is_ok();
            let mut outcome = acknowledge(queued, deadline).await;
            if let Some(place) = place {
                // `queue` has noted the others, before it read the next request.
                if was_queued {
                    note_outcome(client, &place, outcome.as_ref().err());
                }
                outcome = client.retries.lock().review(&place, outcome);
            }
            topic.partition_responses.push(answer(outcome).with_index(number));
        }
        response.responses.push(topic);
    }
    response
}

async fn acknowledge(queued: Result<PendingAppend, Refusal>, deadline: Instant) -> Result<Appended, Refusal> {
    let stored = time::timeout_at(deadline, queued?).await.map_err(|_| ResponseError::RequestTimedOut)?;
    stored.map_err(|error| match Refusal::from(error) {
        // Its transaction's marker has overtaken it. Only the newest clients retry a write on that code.
        late @ Refusal { error: ResponseError::ConcurrentTransactions, .. } => {
            Refusal { error: ResponseError::NotEnoughReplicas, ..late }
        }
        refusal => refusal,
    })
}

fn answer(outcome: Result<Appended, Refusal>) -> PartitionProduceResponse {
    let answer = PartitionProduceResponse::default();
    match outcome {
        Ok(appended) => answer
            .with_base_offset(appended.base_offset.0 as i64)
            .with_log_start_offset(appended.start.0 as i64)
            .with_log_append_time_ms(appended.append_time_ms.unwrap_or(-1)),
        Err(refusal) => {
            let culprit = |record: u32| {
                let culprit = BatchIndexAndErrorMessage::default().with_batch_index(record as i32);
                culprit.with_batch_index_error_message(refusal.message.clone())
            };
            let answer = answer.with_record_errors(Vec::from_iter(refusal.record.map(culprit)));
            answer.with_base_offset(-1).with_error_code(refusal.code()).with_error_message(refusal.message)
        }
    }
}
