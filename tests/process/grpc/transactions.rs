//! The `Transactions` service, and writing in a transaction.

use std::time::{Duration, Instant};

use flotilla_proto::v1::{
    AbortTransactionRequest, CommitOffsetsRequest, DescribeGroupRequest, DescribeTransactionRequest,
    DescribeTransactionResponse, EndTransactionRequest, InitProducerRequest, ListTransactionsRequest, Outcome,
    ProcessedRecords, ProduceBatchRequest, ProduceRequest, Reason, Start, TransactionState, TransactionalProducer,
    produce_batch_response::Result as Stored, transactions_client::TransactionsClient,
};
use flotilla_record::{BatchBuilder, Compression, Producer, Record};
use futures::{TryStreamExt, stream};
use tonic::{Code, Status, transport::Channel};

use super::{assert_refused, follower_of_events};
use crate::{
    groups::subscriber::{Subscriber, shared_out},
    harness::{Cluster, Grpc, Transactor, eventually, promptly, record},
};

fn calls(grpc: &Grpc) -> TransactionsClient<Channel> {
    TransactionsClient::new(grpc.channel())
}

async fn end(grpc: &Grpc, by: &TransactionalProducer, outcome: Outcome) -> Result<TransactionalProducer, Status> {
    let request = EndTransactionRequest { producer: Some(by.clone()), outcome: outcome.into() };
    Ok(calls(grpc).end_transaction(request).await?.into_inner().producer.unwrap())
}

async fn describe(grpc: &Grpc, id: &str) -> Result<DescribeTransactionResponse, Status> {
    Ok(calls(grpc).describe_transaction(DescribeTransactionRequest { transactional_id: id.into() }).await?.into_inner())
}

async fn commit_offsets(
    grpc: &Grpc,
    by: &Transactor,
    member: &str,
    offsets: &[ProcessedRecords],
) -> Result<(), Status> {
    let (producer, member, offsets) = (Some(by.producer()), member.into(), offsets.into());
    calls(grpc).commit_offsets(CommitOffsetsRequest { producer, group: "app".into(), member, offsets }).await.map(drop)
}

fn processed(partition: u32, first: u64, next_offset: u64) -> ProcessedRecords {
    ProcessedRecords { topic: "events".into(), partition, next_offset, first_offset: Some(first) }
}

async fn position(grpc: &Grpc, partition: u32) -> Option<u64> {
    let described = grpc.groups().describe_group(DescribeGroupRequest { name: "app".into() }).await.ok()?.into_inner();
    described.partitions.iter().find(|it| it.partition == partition)?.committed
}

fn write(by: Option<TransactionalProducer>, value: &'static str) -> ProduceRequest {
    ProduceRequest { topic: "events".into(), records: vec![record(value)], partition: Some(0), producer: by }
}

/// A commit is answered after a second even if its markers are slower.
async fn await_values(grpc: &Grpc, topic: &str, expected: &[&str]) {
    let holds = async || Some(grpc.read_values(topic).await).filter(|found| found != expected).map_or(Ok(()), Err);
    eventually(&format!("{topic} holds {expected:?}"), holds).await;
}

#[tokio::test]
async fn records_and_offsets_take_effect_together_or_not_at_all() {
    let (cluster, grpc) = follower_of_events().await;
    cluster.create_topic("audit", 2).await;
    let mut till = Transactor::start(grpc.channel(), "till").await;
    let _idle = Transactor::start(grpc.channel(), "idle").await;
    let listed = async |all| {
        let listed = calls(&grpc).list_transactions(ListTransactionsRequest { all }).await.unwrap().into_inner();
        Vec::from_iter(listed.transactions.iter().map(|it| (it.transactional_id.clone(), it.state())))
    };

    for (outcome, value, offset) in [(Outcome::Abort, "dropped", 9), (Outcome::Commit, "kept", 1)] {
        till.write("events", 0, &[value]).await;
        till.write("audit", 0, &[value]).await;
        till.move_group("app", "events", offset).await;
        assert_eq!((grpc.read_values("events").await, position(&grpc, 0).await), (vec![], None));

        let open = describe(&grpc, "till").await.unwrap();
        let partitions = Vec::from_iter(open.partitions.iter().map(|it| (it.topic.as_str(), it.partition)));
        assert_eq!((partitions, open.groups), (vec![("audit", 0), ("events", 0)], vec!["app".to_owned()]));
        assert!(open.transaction.is_some_and(|it| it.started_ms.is_some() && it.epoch == till.producer().epoch));
        assert_eq!(listed(false).await, [("till".into(), TransactionState::Open)]);
        till.end(outcome).await.unwrap();
    }

    await_values(&grpc, "events", &["kept"]).await;
    await_values(&grpc, "audit", &["kept"]).await;
    eventually("the transaction has ended", async || listed(false).await.is_empty()).await;
    assert_eq!(position(&grpc, 0).await, Some(1));
    let all = [("idle".into(), TransactionState::Empty), ("till".into(), TransactionState::Committed)];
    assert_eq!(listed(true).await, all);
}

#[tokio::test]
async fn a_commit_can_be_read_as_soon_as_it_is_answered() {
    let (_cluster, grpc) = follower_of_events().await;
    let mut till = Transactor::start(grpc.channel(), "till").await;
    for count in 1..=10 {
        till.write("events", 0, &["kept"]).await;
        let asked = Instant::now();
        till.end(Outcome::Commit).await.unwrap();
        // The answer waits for the markers, but for no more than a second.
        if asked.elapsed() >= Duration::from_secs(1) {
            await_values(&grpc, "events", &vec!["kept"; count]).await;
        }
        assert_eq!(grpc.read_values("events").await.len(), count);
    }
}

#[tokio::test]
async fn an_end_can_be_repeated_after_its_coordinator_dies_and_never_ends_the_next_transaction() {
    let (mut cluster, grpc) = follower_of_events().await;
    let till = Transactor::start(grpc.channel(), "till").await;
    let first = till.producer();
    till.write("events", 0, &["first"]).await;
    let second = end(&grpc, &first, Outcome::Commit).await.unwrap();

    cluster.kill(describe(&grpc, "till").await.unwrap().transaction.unwrap().coordinator);
    let grpc = cluster.any();
    let repeated = eventually("the commit is repeated", async || end(&grpc, &first, Outcome::Commit).await).await;
    assert_eq!((&repeated, second.epoch), (&second, first.epoch + 1));
    let opposite = end(&grpc, &first, Outcome::Abort).await;
    assert_refused(opposite, Code::FailedPrecondition, Reason::TransactionState, "has been committed");

    cluster.leader_of("events", 0).await;
    grpc.records().produce(write(Some(second.clone()), "second")).await.unwrap();
    assert_refused(end(&grpc, &first, Outcome::Commit).await, Code::Aborted, Reason::ProducerFenced, "replaced");
    assert_eq!(describe(&grpc, "till").await.unwrap().transaction.unwrap().state(), TransactionState::Open);
    end(&grpc, &second, Outcome::Abort).await.unwrap();
    await_values(&grpc, "events", &["first"]).await;
}

#[tokio::test]
async fn a_producer_goes_on_after_an_operators_abort_and_not_after_it_is_replaced() {
    let (_cluster, grpc) = follower_of_events().await;
    let abort_only = async |producer_id, serial| {
        calls(&grpc)
            .abort_transaction(AbortTransactionRequest { transactional_id: "till".into(), producer_id, serial })
            .await
    };
    let abort = async || abort_only(None, None).await;
    assert_refused(abort().await, Code::NotFound, Reason::NotFound, "till");
    let mut old = Transactor::start(grpc.channel(), "till").await;
    assert_refused(abort().await, Code::FailedPrecondition, Reason::TransactionState, "no open transaction");

    old.write("events", 0, &["aborted"]).await;
    abort().await.unwrap();
    assert_refused(old.end(Outcome::Commit).await, Code::Aborted, Reason::ProducerFenced, "an operator");
    old.end(Outcome::Abort).await.unwrap();

    old.write("events", 0, &["left open"]).await;
    for (producer_id, serial) in [(old.producer().producer_id, 1), (0, 2)] {
        let refused = abort_only(Some(producer_id), Some(serial)).await;
        assert_refused(refused, Code::FailedPrecondition, Reason::TransactionState, "opened another");
    }
    let mut new = Transactor::start(grpc.channel(), "till").await;
    assert_refused(old.try_write("events", 0, &["late"]).await, Code::Aborted, Reason::ProducerFenced, "replaced");
    for outcome in [Outcome::Commit, Outcome::Abort] {
        assert_refused(old.end(outcome).await, Code::Aborted, Reason::ProducerFenced, "replaced");
    }
    new.write("events", 0, &["kept"]).await;
    new.end(Outcome::Commit).await.unwrap();
    await_values(&grpc, "events", &["kept"]).await;
}

#[tokio::test]
async fn a_bad_call_is_refused_and_opens_nothing() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("events", 1).await;
    let grpc = cluster.any();
    let invalid =
        |answer: Result<(), Status>, cause| assert_refused(answer, Code::InvalidArgument, Reason::Invalid, cause);
    let init = async |id: &str, timeout_ms| {
        calls(&grpc).init_producer(InitProducerRequest { transactional_id: id.into(), timeout_ms }).await.map(drop)
    };
    invalid(init("", 0).await, "illegal transactional id");
    invalid(init("till", 3_600_001).await, "time-out");
    assert_refused(describe(&grpc, "till").await, Code::NotFound, Reason::NotFound, "till");
    init("till", 0).await.unwrap();
    assert_eq!(describe(&grpc, "till").await.unwrap().transaction.unwrap().timeout_ms, 60_000);

    let till = Transactor::start(grpc.channel(), "till").await;
    let by = till.producer();
    invalid(end(&grpc, &by, Outcome::Unspecified).await.map(drop), "outcome");
    let nobody = EndTransactionRequest { producer: None, outcome: Outcome::Abort.into() };
    invalid(calls(&grpc).end_transaction(nobody).await.map(drop), "producer");
    let nothing_open = end(&grpc, &by, Outcome::Commit).await;
    assert_refused(nothing_open, Code::FailedPrecondition, Reason::TransactionState, "no transaction is open");

    let produce = async |by| grpc.records().produce(write(Some(by), "no")).await.map(drop);
    invalid(produce(TransactionalProducer { epoch: 1 << 16, ..by.clone() }).await, "epoch");
    invalid(produce(TransactionalProducer { producer_id: -1, ..by.clone() }).await, "producer id");
    let stranger = produce(TransactionalProducer { transactional_id: "other".into(), ..by }).await;
    assert_refused(stranger, Code::Aborted, Reason::ProducerFenced, "never initialized");

    invalid(commit_offsets(&grpc, &till, "", &[]).await, "no offsets");
    invalid(commit_offsets(&grpc, &till, "", &[processed(0, 0, 1), processed(0, 1, 2)]).await, "twice");
    invalid(commit_offsets(&grpc, &till, "", &[processed(0, 4, 4)]).await, "above `first_offset`");
    invalid(commit_offsets(&grpc, &till, "", &[processed(0, 0, u64::MAX)]).await, "below 2^63");
    let missing = commit_offsets(&grpc, &till, "", &[processed(1, 0, 1)]).await;
    assert_refused(missing, Code::NotFound, Reason::UnknownPartition, "partition 1");

    assert_eq!(describe(&grpc, "till").await.unwrap().transaction.unwrap().state(), TransactionState::Empty);
    assert_eq!(grpc.offsets("events").await.unwrap(), (0, 0));
}

#[tokio::test]
async fn one_stream_keeps_the_records_of_each_transaction_apart_and_in_order() {
    let (_cluster, grpc) = follower_of_events().await;
    let mut kept = Transactor::start(grpc.channel(), "kept").await;
    let mut dropped = Transactor::start(grpc.channel(), "dropped").await;
    let writers = [(Some(kept.producer()), "kept"), (Some(dropped.producer()), "dropped"), (None, "plain")];
    let requests = Vec::from_iter(writers.into_iter().cycle().take(9).map(|(by, value)| write(by, value)));

    let answers = grpc.records().produce_stream(stream::iter(requests)).await.unwrap().into_inner();
    let answers: Vec<_> = promptly("the answers", answers.try_collect()).await.unwrap();
    kept.end(Outcome::Commit).await.unwrap();
    dropped.end(Outcome::Abort).await.unwrap();

    assert_eq!(Vec::from_iter(answers.iter().map(|it| it.locations[0].offset)), Vec::from_iter(0..9));
    await_values(&grpc, "events", &["kept", "plain"].repeat(3)).await;
}

#[tokio::test]
async fn encoded_batches_are_numbered_from_zero_in_each_transaction_and_stored_once() {
    let (_cluster, grpc) = follower_of_events().await;
    let mut till = Transactor::start(grpc.channel(), "till").await;
    let batch = |by: TransactionalProducer, base_sequence, is_flagged| {
        let mut builder = BatchBuilder::new();
        builder.push(&Record { value: Some(format!("{}.{base_sequence}", by.epoch).into()), ..Default::default() });
        let producer = Producer { id: by.producer_id, epoch: by.epoch as i16, base_sequence };
        let batch = builder.finish(Compression::None, Some(producer));
        let batch = if is_flagged { batch.in_transaction(producer) } else { batch }.into_bytes();
        ProduceBatchRequest { topic: "events".into(), batch, producer: Some(by), ..Default::default() }
    };
    let send = async |requests: Vec<ProduceBatchRequest>| {
        let numbered = Vec::from_iter((0..).zip(requests).map(|(id, it)| ProduceBatchRequest { id, ..it }));
        let answers = grpc.records().produce_batches(stream::iter(numbered)).await.unwrap().into_inner();
        let mut answers: Vec<_> = promptly("the answers", answers.try_collect()).await.unwrap();
        answers.sort_by_key(|answer| answer.id);
        Vec::from_iter(answers.into_iter().map(|answer| match answer.result.unwrap() {
            Stored::BaseOffset(offset) => Ok(offset),
            Stored::Error(error) => Err(error.reason()),
        }))
    };

    for first in [0, 3] {
        let requests = [1, 0, 1, 0].map(|sequence| batch(till.producer(), sequence, true));
        assert_eq!(send(requests.into()).await, [Err(Reason::OutOfSequence), Ok(first), Ok(first + 1), Ok(first)]);
        let unnamed = ProduceBatchRequest { producer: None, ..batch(till.producer(), 2, true) };
        assert_eq!(send(vec![unnamed, batch(till.producer(), 2, false)]).await, [Err(Reason::Invalid); 2]);
        till.end(Outcome::Commit).await.unwrap();
    }
    await_values(&grpc, "events", &["0.0", "0.1", "1.0", "1.1"]).await;
}

#[tokio::test]
async fn a_consumer_cannot_commit_records_that_are_anothers_or_have_been_processed() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("events", 2).await;
    let grpc = cluster.any();
    let start = || Start { topic: "events".into(), group: "app".into(), ..Default::default() };
    let mut members = [Subscriber::join(&grpc, start()).await, Subscriber::join(&grpc, start()).await];
    shared_out(&mut members, &[1, 1]).await;
    let [first, mut second] = members;
    let (partition, own) = (second.assignment[0], first.assignment[0]);
    let mut one = Transactor::start(grpc.channel(), "one").await;
    let mut two = Transactor::start(grpc.channel(), "two").await;
    let lost = |answer, cause| assert_refused(answer, Code::Aborted, Reason::PartitionLost, cause);

    let both = [processed(own, 0, 5), processed(partition, 0, 5)];
    lost(commit_offsets(&grpc, &one, &first.member, &both).await, "another member");
    commit_offsets(&grpc, &two, &second.member, &[processed(partition, 0, 3)]).await.unwrap();

    // The partition is now the first member's, but what it read before does not count.
    second.leave().await;
    lost(commit_offsets(&grpc, &one, &first.member, &both).await, "in another transaction");
    two.end(Outcome::Commit).await.unwrap();
    eventually("the group has moved", async || position(&grpc, partition).await == Some(3)).await;
    lost(commit_offsets(&grpc, &one, &first.member, &both).await, "processed already");
    lost(commit_offsets(&grpc, &two, &second.member, &[processed(partition, 3, 4)]).await, "not a member");

    commit_offsets(&grpc, &one, &first.member, &[processed(partition, 3, 5)]).await.unwrap();
    one.end(Outcome::Commit).await.unwrap();
    eventually("the group has moved again", async || position(&grpc, partition).await == Some(5)).await;
    assert_eq!(position(&grpc, own).await, Some(0), "a refused call takes none of its offsets");
}
