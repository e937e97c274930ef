//! Committing a group's offsets within a transaction.

use std::collections::BTreeMap;

use flotilla_base::{Error, ErrorKind, GroupFault, TransactionFault};
use flotilla_groups::{Commit, Committer};
use flotilla_partition::Partition;
use flotilla_transactions::{Joining, Protocol};
use kafka_protocol::{
    ResponseError,
    messages::{
        TxnOffsetCommitRequest, TxnOffsetCommitResponse,
        txn_offset_commit_request::TxnOffsetCommitRequestPartition,
        txn_offset_commit_response::{TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic},
    },
};

use super::{
    commits::{check_size, commit_of, in_offsets},
    credentials,
};
use crate::{
    call::Call,
    refusal::Refusal,
    targets::{Target, TopicKey, narrow, resolve},
    transactions::transactor,
};

/// From here on a client knows `TRANSACTION_ABORTABLE`.
const ABORTABLE_VERSION: i16 = 4;
/// From here on the request adds its own group to the transaction.
const ADDING_VERSION: i16 = 5;

type Wanted = Target<TxnOffsetCommitRequestPartition>;

pub async fn txn_offset_commit(call: &Call, mut request: TxnOffsetCommitRequest) -> TxnOffsetCommitResponse {
    let topics = request.topics.drain(..).map(|topic| (TopicKey::Name(topic.name), topic.partitions)).collect();
    let mut topics = resolve(call.session(), topics, |partition| partition.partition_index).await;
    narrow(&mut topics, |it| call.session().permit().consume(&it.topic().name).map(drop));
    // Of the commits for one partition, the last counts.
    let mut commits = BTreeMap::new();
    for target in topics.iter().flat_map(|(_, targets)| targets) {
        let it = &target.request;
        let commit = commit_of(it.committed_offset, it.committed_leader_epoch, it.committed_metadata.as_deref());
        commits.extend(target.partition.clone().ok().map(|partition| (partition.log().id, (partition, commit))));
    }
    let refused = stage(call, &request, commits.into_values().collect()).await.err();
    let is_denied = matches!(
        refused,
        Some(ResponseError::TransactionalIdAuthorizationFailed | ResponseError::GroupAuthorizationFailed)
    );
    let answer = |target: Wanted| {
        let code =
            target.partition.err().filter(|_| !is_denied).map(in_offsets).or(refused).map_or(0, |error| error.code());
        TxnOffsetCommitResponsePartition::default().with_partition_index(target.number).with_error_code(code)
    };
    let topics = topics.into_iter().map(|(key, targets)| {
        let partitions = targets.into_iter().map(answer).collect();
        TxnOffsetCommitResponseTopic::default().with_name(key.name()).with_partitions(partitions)
    });
    TxnOffsetCommitResponse::default().with_topics(topics.collect())
}

async fn stage(
    call: &Call,
    request: &TxnOffsetCommitRequest,
    commits: Vec<(Partition, Option<Commit>)>,
) -> Result<(), ResponseError> {
    check_size(&commits)?;
    let from = credentials(&request.member_id, request.group_instance_id.as_deref(), request.generation_id);
    // Before KIP-447, a producer could not say for which member it commits.
    let member = (from.generation >= 0 || !from.member.is_empty()).then_some(Committer::Kafka(from));
    let joining = if call.version() >= ADDING_VERSION { Joining::Add(Protocol::OwnEpoch) } else { Joining::Verify };
    let (session, id, epoch) = (call.session(), request.producer_id.0, request.producer_epoch);
    let staging = async {
        let by = transactor(session, &request.transactional_id, id, epoch)?;
        session
            .commit_in_transaction(&by, joining, &session.group(&request.group_id)?, member, commits, Vec::new())
            .await
    };
    staging.await.map_err(|error| error_of(call, error))
}

fn error_of(call: &Call, error: Error) -> ResponseError {
    match error.kind {
        ErrorKind::Transaction(TransactionFault::Fenced) => ResponseError::InvalidProducerEpoch,
        ErrorKind::Transaction(TransactionFault::NotEnlisted) if call.version() < ABORTABLE_VERSION => {
            ResponseError::InvalidTxnState
        }
        ErrorKind::Transaction(TransactionFault::StillEnding) => ResponseError::CoordinatorLoadInProgress,
        // The versions that are served have no other code for a member that is out of date.
        ErrorKind::Group(GroupFault::StaleEpoch) => ResponseError::IllegalGeneration,
        _ => Refusal::of_group(error).error,
    }
}
