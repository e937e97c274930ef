//! The `Transactions` service.

use std::collections::BTreeSet;

use flotilla_base::{ErrorKind, GroupFault, Offset, Result, TransactionFault};
use flotilla_broker::Session;
use flotilla_groups::Committer;
use flotilla_partition::{Outcome, Partition, TransactionKey};
use flotilla_proto::v1::{self, transactions_server::Transactions};
use flotilla_transactions::{Description, Participant, Protocol, State, Until};
use tonic::Request;

use crate::{
    service::Service,
    status::{Answer, respond},
    transactor::{self, JOINING},
};

const DEFAULT_TIMEOUT_MS: u32 = 60_000;

#[tonic::async_trait]
impl Transactions for Service {
    async fn init_producer(&self, request: Request<v1::InitProducerRequest>) -> Answer<v1::InitProducerResponse> {
        respond(init(&self.session()?, request.into_inner()).await)
    }

    async fn commit_offsets(&self, request: Request<v1::CommitOffsetsRequest>) -> Answer<v1::CommitOffsetsResponse> {
        respond(commit_offsets(&self.session()?, request.into_inner()).await)
    }

    async fn end_transaction(&self, request: Request<v1::EndTransactionRequest>) -> Answer<v1::EndTransactionResponse> {
        respond(end(&self.session()?, request.into_inner()).await)
    }

    async fn list_transactions(
        &self,
        request: Request<v1::ListTransactionsRequest>,
    ) -> Answer<v1::ListTransactionsResponse> {
        respond(list(&self.session()?, request.get_ref().all).await)
    }

    async fn describe_transaction(
        &self,
        request: Request<v1::DescribeTransactionRequest>,
    ) -> Answer<v1::DescribeTransactionResponse> {
        respond(describe(&self.session()?, &request.get_ref().transactional_id).await)
    }

    async fn abort_transaction(
        &self,
        request: Request<v1::AbortTransactionRequest>,
    ) -> Answer<v1::AbortTransactionResponse> {
        respond(abort(&self.session()?, request.into_inner()).await)
    }
}

async fn init(session: &Session, request: v1::InitProducerRequest) -> Result<v1::InitProducerResponse> {
    let id = session.transactional_id(&request.transactional_id)?;
    let timeout_ms = if request.timeout_ms == 0 { DEFAULT_TIMEOUT_MS } else { request.timeout_ms };
    let producer = session.persistently(|| session.init_producer(&id, timeout_ms.into(), None)).await?;
    Ok(v1::InitProducerResponse { producer: Some(transactor::message(session, &id, producer)) })
}

async fn commit_offsets(session: &Session, request: v1::CommitOffsetsRequest) -> Result<v1::CommitOffsetsResponse> {
    let (by, group) = (transactor::parse(session, request.producer)?, session.group(&request.group)?);
    let member = (!request.member.is_empty()).then_some(Committer::Subscriber(request.member));
    let invalid = |why: String| Err(ErrorKind::InvalidRequest.with(why));
    let (mut commits, mut firsts, mut logs) = (Vec::new(), Vec::new(), BTreeSet::new());
    for v1::ProcessedRecords { topic, partition, next_offset, first_offset } in request.offsets {
        let partition = session.partition(&topic, partition).await?;
        if !logs.insert(partition.log().id) {
            return invalid(format!("the request has {partition} twice"));
        }
        // Kafka's clients share the group's positions, and their offsets are signed.
        if i64::try_from(next_offset).is_err() || first_offset.is_some_and(|first| first >= next_offset) {
            return invalid(format!("in {partition}, `next_offset` must be above `first_offset`, and below 2^63"));
        }
        firsts.extend(first_offset.map(|first| (partition.log().id, Offset(first))));
        commits.push((partition, Some(Offset(next_offset).into())));
    }
    if commits.is_empty() {
        return invalid("the request has no offsets".into());
    }
    let staging =
        || session.commit_in_transaction(&by, JOINING, &group, member.clone(), commits.clone(), firsts.clone());
    match session.persistently(staging).await {
        Ok(()) => Ok(v1::CommitOffsetsResponse {}),
        // A subscription joins again after these, but a transaction can only be aborted.
        Err(error) => Err(match error.kind {
            ErrorKind::Group(GroupFault::UnknownMember | GroupFault::NotOwner) => {
                TransactionFault::PartitionLost.with(error.message)
            }
            _ => error,
        }),
    }
}

/// An attempt that may have taken effect is not repeated here. Another producer could take the id before the repeat, and the
/// caller would then take its refusal to mean that nothing was committed.
async fn end(session: &Session, request: v1::EndTransactionRequest) -> Result<v1::EndTransactionResponse> {
    let outcome = match request.outcome() {
        v1::Outcome::Commit => Outcome::Commit,
        v1::Outcome::Abort => Outcome::Abort,
        v1::Outcome::Unspecified => {
            return Err(ErrorKind::InvalidRequest.with("`outcome` must be a commit or an abort"));
        }
    };
    let by = transactor::parse(session, request.producer)?;
    let next = session.patiently(|| session.end_transaction(&by, outcome, Protocol::OwnEpoch, Until::Marked)).await?;
    Ok(v1::EndTransactionResponse { producer: Some(transactor::message(session, &by.id, next)) })
}

async fn list(session: &Session, all: bool) -> Result<v1::ListTransactionsResponse> {
    let listed = session.persistently(|| session.transactions(!all)).await?;
    Ok(v1::ListTransactionsResponse { transactions: listed.iter().map(|it| summary(session, it)).collect() })
}

async fn describe(session: &Session, name: &str) -> Result<v1::DescribeTransactionResponse> {
    let id = session.transactional_id(name)?;
    let description = session.persistently(|| session.describe_transaction(&id)).await?;
    let partition = |it: &Partition| v1::TransactionPartition {
        topic: session.name_of(&it.topic().name).to_owned(),
        partition: it.number(),
    };
    let groups = description.participants.iter().filter_map(|participant| match participant {
        Participant::Group(group) => Some(session.name_of_group(group).to_owned()),
        Participant::Partition(_) => None,
    });
    Ok(v1::DescribeTransactionResponse {
        transaction: Some(summary(session, &description)),
        partitions: session.partitions_in(&description).iter().map(partition).collect(),
        groups: groups.collect(),
    })
}

async fn abort(session: &Session, request: v1::AbortTransactionRequest) -> Result<v1::AbortTransactionResponse> {
    let v1::AbortTransactionRequest { transactional_id, producer_id, serial } = request;
    let is_meant = |open: TransactionKey| {
        producer_id.is_none_or(|it| it == open.producer) && serial.is_none_or(|it| it == open.serial)
    };
    session.abort_transaction(&session.transactional_id(&transactional_id)?, is_meant).await?;
    Ok(v1::AbortTransactionResponse {})
}

fn summary(session: &Session, of: &Description) -> v1::TransactionSummary {
    let state = match of.state {
        State::Empty => v1::TransactionState::Empty,
        State::Open => v1::TransactionState::Open,
        State::Ending(Outcome::Commit) => v1::TransactionState::Committing,
        State::Ending(Outcome::Abort) => v1::TransactionState::Aborting,
        State::Ended(Outcome::Commit) => v1::TransactionState::Committed,
        State::Ended(Outcome::Abort) => v1::TransactionState::Aborted,
    };
    let interruption = |(recovery, outcome)| {
        let outcome = if outcome == Outcome::Commit { v1::Outcome::Commit } else { v1::Outcome::Abort };
        v1::Interruption { recovery, outcome: outcome.into() }
    };
    v1::TransactionSummary {
        transactional_id: session.name_of_transactional_id(&of.id).to_owned(),
        state: state.into(),
        producer_id: of.producer.id,
        epoch: of.producer.epoch as u32,
        timeout_ms: of.timeout_ms,
        started_ms: of.started_ms,
        serial: of.transaction.map(|key| key.serial),
        last_used_ms: of.last_used_ms,
        coordinator: of.coordinator.0,
        interrupted: of.interrupted.map(interruption),
    }
}
