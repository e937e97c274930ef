//! What a producer asks of its coordinator.

use flotilla_base::{Error, ErrorKind, TransactionFault};
use flotilla_host as host;
use flotilla_partition::Outcome;
use flotilla_transactions::{Joining, ProducerEpoch, Protocol, Until};
use kafka_protocol::{
    ResponseError,
    messages::{
        AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
        EndTxnRequest, EndTxnResponse, InitProducerIdRequest, InitProducerIdResponse, ProducerId,
        add_partitions_to_txn_response::{AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult},
    },
};

use super::transactor;
use crate::{
    call::Call,
    refusal::Refusal,
    targets::{Target, TopicKey, narrow, resolve, without_repeats},
};

/// From these versions on, a call has a code of its own for a producer that is fenced.
const FENCED_VERSION: i16 = 2;
const INIT_FENCED_VERSION: i16 = 4;
/// From here on, EndTxn answers with the producer's next epoch.
const OWN_EPOCH_VERSION: i16 = 5;

pub async fn init_producer_id(call: &Call, request: InitProducerIdRequest) -> InitProducerIdResponse {
    let response = InitProducerIdResponse::default();
    match init(call, request).await {
        Ok(producer) => response.with_producer_id(ProducerId(producer.id)).with_producer_epoch(producer.epoch),
        Err(error) => {
            response.with_error_code(code(error, call.version() >= INIT_FENCED_VERSION)).with_producer_epoch(-1)
        }
    }
}

async fn init(call: &Call, request: InitProducerIdRequest) -> Result<ProducerEpoch, Error> {
    // An idempotent producer's id is random, so no node needs to ask another. As in Kafka, it gets a new one each time.
    let Some(name) = request.transactional_id else {
        return Ok(ProducerEpoch { id: host::random::<i64>() & i64::MAX, epoch: 0 });
    };
    let expected = match (request.producer_id.0, request.producer_epoch) {
        (-1, -1) => None,
        (id @ 0.., epoch @ 0..) => Some(ProducerEpoch { id, epoch }),
        _ => return Err(ErrorKind::InvalidRequest.with("give both a producer id and an epoch, or neither")),
    };
    let id = call.session().transactional_id(&name)?;
    call.session().init_producer(&id, request.transaction_timeout_ms.into(), expected).await
}

/// It adds all of the partitions or none.
pub async fn add_partitions_to_txn(call: &Call, request: AddPartitionsToTxnRequest) -> AddPartitionsToTxnResponse {
    let (session, name) = (call.session(), &request.v3_and_below_transactional_id);
    let by = transactor(session, name, request.v3_and_below_producer_id.0, request.v3_and_below_producer_epoch)
        .and_then(|by| session.permit().use_transaction(&by.id).map(|_| by));
    let topics = request.v3_and_below_topics.into_iter().map(|it| (TopicKey::Name(it.name), it.partitions)).collect();
    let mut topics = resolve(session, without_repeats(topics, |number| *number), |number| *number).await;
    narrow(&mut topics, |it| session.permit().produce(&it.topic().name).map(drop));
    let partitions = topics.iter().flat_map(|(_, targets)| targets).map(|target| target.partition.clone());
    let shared_code = match (&by, partitions.collect::<Result<Vec<_>, _>>()) {
        (Err(error), _) => code(error.clone(), true),
        (Ok(_), Ok(partitions)) if partitions.is_empty() => 0,
        (Ok(by), Ok(partitions)) => {
            match session.enlist_partitions(by, &partitions, Joining::Add(call.old_protocol())).await {
                Ok(_) => 0,
                // Java's producer sends no abort while it retries this call, and its other partitions would wait for the disk.
                Err(error) if error.kind == ErrorKind::DiskFull => ResponseError::PolicyViolation.code(),
                Err(error) => code(error, call.version() >= FENCED_VERSION),
            }
        }
        (Ok(_), Err(_)) => ResponseError::OperationNotAttempted.code(),
    };
    let partition = |target: Target<i32>| {
        let code = match target.partition.err().filter(|_| by.is_ok()) {
            // This node could not ask the controller.
            Some(ResponseError::NotLeaderOrFollower) => ResponseError::CoordinatorLoadInProgress.code(),
            own => own.map_or(shared_code, |error| error.code()),
        };
        AddPartitionsToTxnPartitionResult::default().with_partition_index(target.number).with_partition_error_code(code)
    };
    let topics = topics.into_iter().map(|(key, targets)| {
        let partitions = targets.into_iter().map(partition).collect();
        AddPartitionsToTxnTopicResult::default().with_name(key.name()).with_results_by_partition(partitions)
    });
    AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(topics.collect())
}

pub async fn add_offsets_to_txn(call: &Call, request: AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse {
    let session = call.session();
    let adding = async {
        let by = transactor(session, &request.transactional_id, request.producer_id.0, request.producer_epoch)?;
        session.enlist_group(&by, &session.group(&request.group_id)?, Joining::Add(call.old_protocol())).await
    };
    let code = match adding.await {
        Ok(_) => 0,
        // In this call Java's producer dies of a code that it does not expect, and a peak of open transactions passes.
        Err(error) if error.kind == ErrorKind::Limit => ResponseError::CoordinatorLoadInProgress.code(),
        Err(error) => code(error, call.version() >= FENCED_VERSION),
    };
    AddOffsetsToTxnResponse::default().with_error_code(code)
}

/// Fails if the request may be a late one. Its connection is then closed, and a client that is still waiting for the answer
/// sends it again on a new one.
pub async fn end_txn(call: &Call, request: EndTxnRequest) -> anyhow::Result<EndTxnResponse> {
    let (session, outcome) = (call.session(), if request.committed { Outcome::Commit } else { Outcome::Abort });
    let has_own_epoch = call.version() >= OWN_EPOCH_VERSION;
    let ending = async {
        let by = transactor(session, &request.transactional_id, request.producer_id.0, request.producer_epoch)?;
        let protocol = if has_own_epoch { Protocol::OwnEpoch } else { call.old_protocol() };
        session.end_transaction(&by, outcome, protocol, Until::Decided).await
    };
    let response = EndTxnResponse::default();
    match ending.await {
        Ok(next) if has_own_epoch => Ok(response.with_producer_id(ProducerId(next.id)).with_producer_epoch(next.epoch)),
        Ok(_) => Ok(response),
        Err(error) if error.kind == ErrorKind::Transaction(TransactionFault::PossiblyLate) => Err(error.into()),
        Err(error) => Ok(response.with_error_code(code(error, call.version() >= FENCED_VERSION))),
    }
}

fn code(error: Error, knows_fenced: bool) -> i16 {
    match Refusal::of_transaction(error).error {
        ResponseError::ProducerFenced if !knows_fenced => ResponseError::InvalidProducerEpoch.code(),
        error => error.code(),
    }
}
