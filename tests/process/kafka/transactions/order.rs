//! Calls that are repeated, or out of order. Each gets Kafka's code, and changes nothing.

use flotilla_record::Batch;
use kafka_protocol::ResponseError::*;

use super::{
    FIRST, NOTHING,
    Outcome::{Abort, Commit},
    Producer, Protocol, SECOND, To,
    producer::HOUR_MS,
    requests::{self, GROUP, Identity},
    start,
};
use crate::kafka::{
    groups::plain::outsider,
    wire::{BY_NAME, Kafka},
};

in_both_protocols!(
    a_repeat_succeeds_and_the_opposite_is_refused,
    a_producer_that_the_id_never_had_is_refused,
    a_batch_that_is_not_what_its_request_says_is_refused,
);

async fn a_repeat_succeeds_and_the_opposite_is_refused(protocol: Protocol) {
    let (_cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;

    for (outcome, opposite) in [(Commit, Abort), (Abort, Commit)] {
        let mut retrying = producer.clone();
        let offset = producer.write(FIRST, "value").await.unwrap();
        assert_eq!(retrying.write(FIRST, "value").await, Ok(offset));
        producer.end(outcome).await.unwrap();

        assert_eq!(retrying.end(opposite).await, Err(InvalidTxnState));
        assert_eq!(retrying.end(outcome).await, Ok(()));
        assert_eq!(retrying.identity, producer.identity);
    }
    assert_eq!(client.log(FIRST).await, ["value", "COMMIT", "value", "ABORT"]);
}

async fn a_producer_that_the_id_never_had_is_refused(protocol: Protocol) {
    let (_cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    producer.write(FIRST, "value").await.unwrap();
    let (before, genuine) = (producer.describe().await, &producer.identity);

    for identity in [Identity { id: 7, ..genuine.clone() }, Identity { name: "unknown".into(), ..genuine.clone() }] {
        let mut stranger = producer.clone();
        stranger.identity = identity;
        assert_eq!(stranger.write(SECOND, "stray").await, Err(InvalidProducerIdMapping));
        assert_eq!(stranger.stage(&outsider(), FIRST, 1).await, Err(InvalidProducerIdMapping));
        for outcome in [Commit, Abort] {
            assert_eq!(stranger.end(outcome).await, Err(InvalidProducerIdMapping));
        }
    }

    assert_eq!(producer.describe().await, before);
    assert_eq!((client.ends(FIRST).await, client.ends(SECOND).await), ((0, 1), (0, 0)));
    assert_eq!(client.position(FIRST).await, Ok(-1));
}

async fn a_batch_that_is_not_what_its_request_says_is_refused(protocol: Protocol) {
    let (_cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    producer.write(FIRST, "value").await.unwrap();
    let (who, next) = (producer.identity.clone(), producer.next_batch(FIRST, "stray"));
    let marker = requests::produce(FIRST, Batch::marker(who.id, who.epoch, true, 0).into_bytes());
    let idempotent = requests::batch("stray").with_producer(who.producer_at(1)).into_bytes();

    for (what, request, error) in [
        ("a marker", marker.clone().with_transactional_id(next.transactional_id.clone()), InvalidRecord),
        ("a marker with no transactional id", marker, InvalidRecord),
        ("no transactional id", next.with_transactional_id(None), InvalidRecord),
        ("outside the open transaction", requests::produce(FIRST, idempotent), InvalidTxnState),
        ("a gap", who.produce(FIRST, 2, "stray"), OutOfOrderSequenceNumber),
    ] {
        assert_eq!(client.clone().produce(FIRST, &request, protocol.produce_version()).await, Err(error), "{what}");
    }

    producer.transact(&[(FIRST, "next")], Commit).await;
    assert_eq!(client.log(FIRST).await, ["value", "next", "COMMIT"]);
}

#[tokio::test]
async fn with_nothing_open_only_an_abort_of_version_5_succeeds() {
    let (_cluster, client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", Protocol::Version2).await;
    let (before, who) = (producer.describe().await, producer.identity.clone());

    for (outcome, versions) in [(Commit, 0..=5), (Abort, 0..=4)] {
        for version in versions {
            assert_eq!(producer.ask(&who.end(outcome), version).await, Err(InvalidTxnState), "{outcome:?} {version}");
        }
    }
    assert_eq!(producer.describe().await, before);

    producer.end(Abort).await.unwrap();
    assert_eq!(producer.identity, Identity { epoch: 1, ..who });
    producer.transact(&[(FIRST, "value")], Commit).await;
    assert_eq!(producer.end(Commit).await, Err(InvalidTxnState));
    assert_eq!(producer.end(Abort).await, Ok(()));
    assert_eq!(producer.client.read(FIRST).await, ["value"]);
}

#[tokio::test]
async fn an_old_client_must_add_a_partition_or_a_group_before_it_writes_there() {
    let (_cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", Protocol::Old).await;
    let (batch, offset) =
        (producer.next_batch(SECOND, "stray"), producer.identity.commit_offset(&outsider(), FIRST, 1));

    // At first nothing is open, and then a transaction is open elsewhere.
    for _ in 0..2 {
        let before = producer.describe().await;
        assert_eq!(client.produce(SECOND, &batch, 10).await, Err(InvalidTxnState));
        assert_eq!(client.produce(SECOND, &batch, 11).await, Err(TransactionAbortable));
        assert_eq!(client.ask(To::Group(GROUP), &offset, 3).await, Err(InvalidTxnState));
        assert_eq!(client.ask(To::Group(GROUP), &offset, 4).await, Err(TransactionAbortable));
        assert_eq!(producer.describe().await, before);
        producer.write(FIRST, "value").await.unwrap();
    }

    producer.end(Commit).await.unwrap();
    assert_eq!(client.log(SECOND).await, NOTHING);
    assert_eq!(client.position(FIRST).await, Ok(-1));
}

#[tokio::test]
async fn one_bad_partition_keeps_the_rest_from_being_added() {
    let (cluster, client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", Protocol::Old).await;
    let mut kafka = Kafka::to(&cluster, 1).await;

    for bad in [("missing", 0), ("events", 3), ("events", -1)] {
        let answer = kafka.call(&producer.identity.add_partitions(&[FIRST, bad]), 3).await;
        let partitions = answer.results_by_topic_v3_and_below.iter().flat_map(|topic| &topic.results_by_partition);
        let codes = Vec::from_iter(partitions.map(|partition| partition.partition_error_code));
        assert_eq!(codes, [OperationNotAttempted.code(), UnknownTopicOrPartition.code()], "{bad:?}");
    }
    assert_eq!(producer.state().await, "Empty");
}

#[tokio::test]
async fn a_bad_id_or_time_out_takes_nothing_from_the_producer_that_has_the_id() {
    let (cluster, client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", Protocol::Version2).await;
    producer.write(FIRST, "value").await.unwrap();
    let (before, new) = (producer.describe().await, Identity::new("payments"));

    for (request, error) in [
        (new.init(HOUR_MS + 1), InvalidTransactionTimeout),
        (new.init(0), InvalidTransactionTimeout),
        (new.init(-1), InvalidTransactionTimeout),
        (new.init(HOUR_MS).with_producer_epoch(0), InvalidRequest),
        (Identity::new("").init(HOUR_MS), InvalidRequest),
        (Identity::new(&"x".repeat(10_000)).init(HOUR_MS), InvalidRequest),
    ] {
        assert_eq!(Kafka::to(&cluster, 1).await.call(&request, 5).await.error_code, error.code(), "{request:.200?}");
    }

    assert_eq!(producer.describe().await, before);
    assert_eq!(producer.client.produce(FIRST, &producer.next_batch(FIRST, "next"), BY_NAME).await, Ok(1));
}
