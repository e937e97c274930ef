//! The calls behind `kafka-transactions.sh`, which Flink uses too.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_base::{Error, ErrorKind, TransactionFault};
use flotilla_broker::Session;
use flotilla_partition::{Outcome, ProducerSummary};
use flotilla_transactions::{Description, ProducerEpoch, State};
use kafka_protocol::{
    ResponseError,
    messages::{
        DescribeProducersRequest, DescribeProducersResponse, DescribeTransactionsRequest, DescribeTransactionsResponse,
        ListTransactionsRequest, ListTransactionsResponse, ProducerId, TransactionalId, WriteTxnMarkersRequest,
        WriteTxnMarkersResponse,
        describe_producers_response::{PartitionResponse, ProducerState, TopicResponse},
        describe_transactions_response::{TopicData, TransactionState},
        list_transactions_response,
        write_txn_markers_request::WritableTxnMarker,
        write_txn_markers_response::{
            WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
        },
    },
    protocol::StrBytes,
};
use regex::{Regex, RegexBuilder};

use crate::{
    call::Call,
    refusal::Refusal,
    targets::{Target, TopicKey, answer_each, resolve_led, without_repeats},
    wire::{text, topic_name},
};

/// Kafka's states. No transaction here is ever in the last two.
const STATES: [&str; 8] = [
    "Empty",
    "Ongoing",
    "PrepareCommit",
    "PrepareAbort",
    "CompleteCommit",
    "CompleteAbort",
    "Dead",
    "PrepareEpochFence",
];
const MAX_PATTERN_BYTES: usize = 1024;
const MAX_COMPILED_PATTERN_BYTES: usize = 1 << 20;
/// An answer takes in no more ids or partitions once it lists this many partitions or producers. The rest get a code on
/// which clients ask again.
const FULL_ANSWER_ITEMS: usize = 250_000;

fn state_name(state: State) -> StrBytes {
    StrBytes::from_static_str(match state {
        State::Empty => "Empty",
        State::Open => "Ongoing",
        State::Ending(Outcome::Commit) => "PrepareCommit",
        State::Ending(Outcome::Abort) => "PrepareAbort",
        State::Ended(Outcome::Commit) => "CompleteCommit",
        State::Ended(Outcome::Abort) => "CompleteAbort",
    })
}

/// Lists the ids that this node coordinates.
pub async fn list_transactions(call: &Call, request: ListTransactionsRequest) -> ListTransactionsResponse {
    let unknown = request.state_filters.iter().filter(|state| !STATES.contains(&state.as_str())).cloned().collect();
    let response = ListTransactionsResponse::default().with_unknown_state_filters(unknown);
    match list(call.session(), request).await {
        Ok(listed) => response.with_transaction_states(listed),
        Err(error) => response.with_error_code(error.code()),
    }
}

async fn list(
    session: &Session,
    request: ListTransactionsRequest,
) -> Result<Vec<list_transactions_response::TransactionState>, ResponseError> {
    let pattern = request.transactional_id_pattern.filter(|it| !it.is_empty()).map(|it| compile(&it)).transpose()?;
    let states = BTreeSet::from_iter(request.state_filters);
    let producers = BTreeSet::from_iter(request.producer_id_filters.iter().map(|producer| producer.0));
    // The client does not ask another node, so this is the one code on which it tries again.
    let listed = session.transactions(false).await.map_err(|_| ResponseError::CoordinatorLoadInProgress)?;
    let (now_ms, min_age_ms) = (session.now_ms(), request.duration_filter);
    let is_wanted = |it: &Description| {
        (states.is_empty() || states.contains(&state_name(it.state)))
            && (producers.is_empty() || producers.contains(&it.producer.id))
            && (min_age_ms < 0 || it.started_ms.is_some_and(|started_ms| now_ms - started_ms > min_age_ms))
            && pattern.as_ref().is_none_or(|pattern| pattern.is_match(session.name_of_transactional_id(&it.id)))
    };
    let entry = |it: Description| {
        list_transactions_response::TransactionState::default()
            .with_transactional_id(TransactionalId(text(session.name_of_transactional_id(&it.id))))
            .with_producer_id(ProducerId(it.producer.id))
            .with_transaction_state(state_name(it.state))
    };
    Ok(listed.into_iter().filter(is_wanted).map(entry).collect())
}

/// A pattern must match the whole of an id.
fn compile(pattern: &str) -> Result<Regex, ResponseError> {
    let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_COMPILED_PATTERN_BYTES).build().ok();
    let valid = Some(pattern).filter(|it| it.len() <= MAX_PATTERN_BYTES && build(it).is_some());
    valid.and_then(|it| build(&format!("^(?:{it})$"))).ok_or(ResponseError::InvalidRegularExpression)
}

pub async fn describe_transactions(call: &Call, request: DescribeTransactionsRequest) -> DescribeTransactionsResponse {
    let (mut seen, mut items, mut states) = (BTreeSet::new(), 0, Vec::new());
    for id in request.transactional_ids.into_iter().filter(|id| seen.insert(id.clone())) {
        let described = match items < FULL_ANSWER_ITEMS {
            true => describe(call.session(), &id).await.map_err(|error| Refusal::of_transaction(error).error),
            false => Err(ResponseError::CoordinatorLoadInProgress),
        };
        let state = described.unwrap_or_else(|error| TransactionState::default().with_error_code(error.code()));
        items += state.topics.iter().map(|topic| topic.partitions.len()).sum::<usize>();
        states.push(state.with_transactional_id(id));
    }
    DescribeTransactionsResponse::default().with_transaction_states(states)
}

async fn describe(session: &Session, id: &str) -> Result<TransactionState, Error> {
    let found = session.describe_transaction(&session.transactional_id(id)?).await?;
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for partition in session.partitions_in(&found) {
        topics.entry(topic_name(session.name_of(&partition.topic().name))).or_default().push(partition.number() as i32);
    }
    let topics =
        topics.into_iter().map(|(name, numbers)| TopicData::default().with_topic(name).with_partitions(numbers));
    Ok(TransactionState::default()
        .with_transaction_state(state_name(found.state))
        .with_transaction_timeout_ms(found.timeout_ms as i32)
        .with_transaction_start_time_ms(found.started_ms.unwrap_or(-1))
        .with_producer_id(ProducerId(found.producer.id))
        .with_producer_epoch(found.producer.epoch)
        .with_topics(topics.collect()))
}

pub async fn describe_producers(call: &Call, request: DescribeProducersRequest) -> DescribeProducersResponse {
    let topics = request.topics.into_iter().map(|it| (TopicKey::Name(it.name), it.partition_indexes)).collect();
    let topics = resolve_led(call.session(), without_repeats(topics, |number| *number), |number| *number).await;
    let mut items = 0;
    let mut partition = |target: Target<i32>| {
        let answer = PartitionResponse::default().with_partition_index(target.number);
        let found = match target.partition {
            Ok(_) if items >= FULL_ANSWER_ITEMS => Err(ResponseError::NotLeaderOrFollower.into()),
            Ok(partition) => call.session().producers(&partition).map_err(Refusal::from),
            Err(error) => Err(error.into()),
        };
        match found.inspect(|producers| items += producers.len()) {
            Ok(producers) => answer.with_active_producers(producers.into_iter().map(producer_state).collect()),
            Err(refusal) => answer.with_error_code(refusal.code()).with_error_message(refusal.message),
        }
    };
    let topics = topics.into_iter().map(|(key, targets)| {
        TopicResponse::default()
            .with_name(key.name())
            .with_partitions(targets.into_iter().map(&mut partition).collect())
    });
    DescribeProducersResponse::default().with_topics(topics.collect())
}

fn producer_state(producer: ProducerSummary) -> ProducerState {
    ProducerState::default()
        .with_producer_id(ProducerId(producer.id))
        .with_producer_epoch(producer.epoch)
        .with_last_sequence(producer.sequence)
        .with_last_timestamp(producer.time_ms)
        .with_current_txn_start_offset(producer.open_since.map_or(-1, |offset| offset.0 as i64))
}

/// In Kafka, coordinators make this call too. Here it is only an admin's way to abort, and it goes by the coordinator, so
/// that the transaction is not left committed in its other partitions.
pub async fn write_txn_markers(call: &Call, request: WriteTxnMarkersRequest) -> WriteTxnMarkersResponse {
    let mut results = Vec::new();
    for marker in request.markers {
        results.push(abort(call.session(), marker).await);
    }
    WriteTxnMarkersResponse::default().with_markers(results)
}

async fn abort(session: &Session, marker: WritableTxnMarker) -> WritableTxnMarkerResult {
    let (producer, commits) =
        (ProducerEpoch { id: marker.producer_id.0, epoch: marker.producer_epoch }, marker.transaction_result);
    let abort_in = async |target: Target<i32>| -> Result<(), ResponseError> {
        session.permit().change_cluster().map_err(|denial| Refusal::from(denial).error)?;
        let partition = if commits { Err(ResponseError::InvalidRequest) } else { target.partition }?;
        session.abort_transaction_in(&partition, producer).await.map_err(|error| match error.kind {
            ErrorKind::Transaction(TransactionFault::Fenced) => ResponseError::InvalidProducerEpoch,
            _ => Refusal::from(error).error,
        })
    };
    let answer = async |target: Target<i32>| {
        let answer = WritableTxnMarkerPartitionResult::default().with_partition_index(target.number);
        answer.with_error_code(abort_in(target).await.map_or_else(|error| error.code(), |()| 0))
    };
    let topics = marker.topics.into_iter().map(|it| (TopicKey::Name(it.name), it.partition_indexes)).collect();
    let topics = answer_each(session, topics, |number| *number, answer).await;
    let topic =
        |(key, all): (TopicKey, _)| WritableTxnMarkerTopicResult::default().with_name(key.name()).with_partitions(all);
    WritableTxnMarkerResult::default()
        .with_producer_id(marker.producer_id)
        .with_topics(topics.into_iter().map(topic).collect())
}
