//! The transactional producer, and consumers beside it.

use std::{ops::Range, time::Duration};

use flotilla_client::{
    Client, ConsumerOptions, Error, GroupConsumer, GroupEvent, GroupOptions, Isolation, Message, Outcome,
    ProducerOptions, Reason, Receipt, Start, SubscriptionType, Transaction, TransactionOptions, TransactionalProducer,
    proto::{ShrinkTopicRequest, TransactionState},
};
use futures::FutureExt;

use super::{TOPIC, connect_to, next_record, number, numbered, producer, read, set, start, store, until_end};
use crate::harness::{eventually, promptly};

const ID: &str = "till";
const GROUP: &str = "billing";

/// Its batches fill up after a few records, and its transactions do not time out on a slow machine.
async fn transactional(client: &Client) -> TransactionalProducer {
    let producer = ProducerOptions { batch_bytes: 200, ..ProducerOptions::default() };
    client
        .transactional_producer(ID, TransactionOptions { timeout: Duration::from_secs(3600), producer })
        .await
        .unwrap()
}

/// Begins a transaction, and queues these numbers in it.
async fn writing(producer: &mut TransactionalProducer, numbers: Range<u64>) -> Transaction<'_> {
    let mut transaction = producer.begin().await.unwrap();
    for number in numbers {
        transaction.send(TOPIC, numbered(number)).await.unwrap();
    }
    transaction
}

/// The same, and waits until they are stored.
async fn written(producer: &mut TransactionalProducer, numbers: Range<u64>) -> Transaction<'_> {
    let mut transaction = writing(producer, numbers).await;
    transaction.flush().await.unwrap();
    transaction
}

/// Waits until no transaction is open or ending, and returns the committed numbers, sorted.
async fn committed(client: &Client) -> Vec<u64> {
    eventually("all transactions end", async || client.list_transactions(false).await.unwrap().is_empty()).await;
    let mut numbers = Vec::from_iter(read(client, until_end()).await.iter().map(number));
    numbers.sort_unstable();
    numbers
}

async fn next(consumer: &mut GroupConsumer) -> Option<(u64, Receipt)> {
    loop {
        if let GroupEvent::Record { consumed, receipt, .. } = promptly("a record", consumer.next()).await.unwrap()? {
            return Some((number(&consumed), receipt));
        }
    }
}

async fn process(transaction: &mut Transaction<'_>, consumer: &mut GroupConsumer, expected: Range<u64>) {
    for expected in expected {
        let (number, receipt) = next(consumer).await.unwrap();
        assert_eq!(number, expected);
        transaction.acknowledge(consumer, receipt);
    }
}

#[track_caller]
fn assert_aborted(outcome: flotilla_client::Result<()>, reason: Reason, is_retriable: bool) {
    let error = outcome.unwrap_err();
    assert!(matches!(error, Error::Aborted { .. }), "{error:?}");
    assert_eq!((error.reason(), error.is_retriable()), (Some(reason), is_retriable), "{error:?}");
}

#[tokio::test]
async fn only_a_commit_makes_records_visible_and_it_does_so_in_every_topic() {
    let (cluster, client) = start(3, 6).await;
    cluster.create_topic("audit", 1).await;
    let mut till = transactional(&client).await;
    assert_eq!(till.settle().await, Ok(None));

    writing(&mut till, 1000..1300).await.abort().await.unwrap();
    drop(writing(&mut till, 2000..2300).await);
    till.begin().await.unwrap().commit().await.unwrap();
    for (numbers, note) in [(0..300, "first"), (300..600, "second")] {
        let mut transaction = writing(&mut till, numbers).await;
        transaction.send("audit", Message::new(note)).await.unwrap();
        transaction.commit().await.unwrap();
    }
    assert_eq!(till.settle().await, Ok(Some(Outcome::Commit)));
    // Nothing more is called on the producer, so it is the drop that aborts this one.
    drop(written(&mut till, 3000..3010).await);

    assert_eq!(committed(&client).await, Vec::from_iter(0..600));
    assert_eq!(cluster.any().read_values("audit").await, ["first", "second"]);
    assert_eq!(till.settle().await, Ok(Some(Outcome::Abort)));
}

#[tokio::test]
async fn a_commit_fails_if_any_record_did_even_if_nobody_looked() {
    let (cluster, client) = start(1, 1).await;
    let mut till = transactional(&client).await;

    let mut transaction = written(&mut till, 10..12).await;
    assert_aborted(transaction.send("missing", numbered(12)).await.map(drop), Reason::UnknownTopic, false);
    assert_aborted(transaction.commit().await, Reason::UnknownTopic, false);

    // Only the cluster knows that it refuses this record.
    set(&client, "message.timestamp.after.max.ms", "1000").await;
    let mut transaction = written(&mut till, 20..22).await;
    transaction.send(TOPIC, numbered(22).timestamp_ms(1 << 50)).await.unwrap();
    assert_aborted(transaction.commit().await, Reason::Invalid, false);

    // This flush finds the refusal in one topic, and is dropped while it waits for the other.
    cluster.create_topic("audit", 1).await;
    let mut transaction = till.begin().await.unwrap();
    transaction.send(TOPIC, numbered(30).timestamp_ms(1 << 50)).await.unwrap().await.unwrap_err();
    transaction.send("audit", numbered(31)).await.unwrap();
    assert!(transaction.flush().now_or_never().is_none());
    assert_aborted(transaction.commit().await, Reason::Invalid, false);

    writing(&mut till, 0..2).await.commit().await.unwrap();
    assert_eq!(committed(&client).await, [0, 1]);
}

#[tokio::test]
async fn a_producer_outlives_a_time_out_and_not_a_successor() {
    let (_cluster, client) = start(1, 1).await;
    let timing_out = |timeout| client.transactional_producer(ID, TransactionOptions { timeout, ..Default::default() });
    assert_eq!(timing_out(Duration::ZERO).await.unwrap_err().reason(), Some(Reason::Invalid));
    let mut hasty = timing_out(Duration::from_millis(1)).await.unwrap();
    for _ in 0..2 {
        let mut transaction = writing(&mut hasty, 10..11).await;
        transaction.flush().await.ok();
        let state = async || client.describe_transaction(ID).await.unwrap().transaction.unwrap().state();
        eventually("it times out", async || state().await == TransactionState::Aborted).await;
        assert_aborted(transaction.commit().await, Reason::ProducerFenced, true);
    }

    let mut old = transactional(&client).await;
    let transaction = written(&mut old, 20..22).await;
    client.abort_transaction(&client.list_transactions(false).await.unwrap()[0]).await.unwrap();
    assert_aborted(transaction.commit().await, Reason::ProducerFenced, true);
    writing(&mut old, 0..2).await.commit().await.unwrap();

    let transaction = written(&mut old, 30..32).await;
    let mut new = transactional(&client).await;
    let fenced = transaction.commit().await.unwrap_err();
    assert!(matches!(fenced, Error::Fenced { .. }) && !fenced.is_retriable(), "{fenced:?}");
    assert_eq!(old.begin().await.unwrap_err(), fenced);
    writing(&mut new, 2..4).await.commit().await.unwrap();
    assert_eq!(committed(&client).await, [0, 1, 2, 3]);
}

#[tokio::test]
async fn a_transaction_carries_on_when_its_coordinator_and_a_leader_die() {
    let (mut cluster, client) = start(3, 3).await;
    let mut till = transactional(&client).await;
    let mut transaction = written(&mut till, 0..200).await;

    let coordinator = client.describe_transaction(ID).await.unwrap().transaction.unwrap().coordinator;
    cluster.kill(coordinator);
    for number in 200..400 {
        transaction.send(TOPIC, numbered(number).partition(number as u32 % 3)).await.unwrap();
    }
    transaction.flush().await.unwrap();
    cluster.restart(coordinator).await;
    cluster.wait_healthy().await;
    cluster.kill(cluster.leader_of(TOPIC, 0).await);
    transaction.commit().await.unwrap();

    writing(&mut till, 400..500).await.commit().await.unwrap();
    assert_eq!(committed(&client).await, Vec::from_iter(0..500));
}

#[tokio::test]
async fn a_transactions_records_move_off_a_partition_that_a_shrink_closes() {
    let (cluster, client) = start(1, 2).await;
    // It hears of the shrink only by being turned away.
    let unaware = connect_to(&cluster, &[1], Duration::from_secs(3600)).await;
    let mut till = transactional(&unaware).await;
    let mut transaction = till.begin().await.unwrap();
    transaction.send(TOPIC, numbered(1000).partition(1)).await.unwrap().await.unwrap();

    let request = ShrinkTopicRequest { name: TOPIC.into(), partitions: 1, ..Default::default() };
    let finishing = async {
        let is_closed = async || client.describe_topic(TOPIC).await.unwrap().partitions[1].closed;
        eventually("the partition is closed", is_closed).await;
        for number in 0..100 {
            transaction.send(TOPIC, numbered(number).key(number.to_string())).await.unwrap();
        }
        transaction.commit().await.unwrap();
    };
    let (shrunk, ()) = tokio::join!(client.shrink_topic(request), finishing);

    assert_eq!(committed(&client).await, Vec::from_iter(0..100));
    assert_eq!(cluster.any().read_values(&shrunk.unwrap().retired_topic.unwrap()).await, ["1000"]);
}

#[tokio::test]
async fn a_commit_that_gets_no_answer_is_in_doubt_until_it_is_settled() {
    let (mut cluster, client) = start(1, 1).await;
    let hasty = client.with_timeout(Duration::from_secs(2));
    let options = || TransactionOptions { timeout: Duration::from_secs(3600), ..Default::default() };
    let mut till = eventually("it has its id", async || hasty.transactional_producer(ID, options()).await).await;
    // A slow machine may need longer than its timeout for any call, so the topic is looked up beforehand.
    let looks_up = async || till.begin().await?.send(TOPIC, numbered(10)).await.map(drop);
    eventually("it knows the topic", looks_up).await;
    eventually("it is ready", async || till.settle().await).await;
    let transaction = written(&mut till, 0..3).await;

    cluster.kill(1);
    let doubt = transaction.commit().await.unwrap_err();
    assert!(matches!(doubt, Error::CommitInDoubt { .. }) && !doubt.is_retriable(), "{doubt:?}");
    assert!(till.begin().await.unwrap_err().is_retriable());
    cluster.restart(1).await;

    assert_eq!(eventually("it is settled", async || till.settle().await).await, Some(Outcome::Commit));
    assert_eq!(committed(&client).await, [0, 1, 2]);
}

#[tokio::test]
async fn a_consumer_passes_what_commits_and_gives_the_rest_again() {
    let (_cluster, client) = start(1, 1).await;
    let mut till = transactional(&client).await;
    writing(&mut till, 0..9).await.commit().await.unwrap();
    committed(&client).await;
    let options = GroupOptions { max_in_flight: Some(4), until_end: true, ..Default::default() };
    let mut consumer = client.subscribe(TOPIC, GROUP, options).await.unwrap();

    let mut transaction = till.begin().await.unwrap();
    process(&mut transaction, &mut consumer, 0..3).await;
    transaction.commit().await.unwrap();

    let mut transaction = till.begin().await.unwrap();
    process(&mut transaction, &mut consumer, 3..6).await;
    let (_, kept_back) = next(&mut consumer).await.unwrap();
    drop(transaction);

    // Were this taken, the group would pass the records that were just given up.
    let mut transaction = till.begin().await.unwrap();
    transaction.acknowledge(&consumer, kept_back);
    assert_aborted(transaction.commit().await, Reason::PartitionLost, true);

    for numbers in [3..7, 7..9] {
        let mut transaction = till.begin().await.unwrap();
        process(&mut transaction, &mut consumer, numbers).await;
        transaction.commit().await.unwrap();
    }
    assert_eq!(next(&mut consumer).await, None);
    consumer.close().await.unwrap();
    assert_eq!(client.describe_group(GROUP).await.unwrap().partitions[0].lag, Some(0));
}

#[tokio::test]
async fn offsets_are_refused_for_a_consumer_that_was_replaced_or_that_shares_its_partition() {
    let (_cluster, client) = start(1, 1).await;
    store(&producer(&client).await, 0..3).await;
    let mut till = transactional(&client).await;
    let options = GroupOptions { consumer_id: Some("only".into()), ..Default::default() };
    let mut old = client.subscribe(TOPIC, GROUP, options.clone()).await.unwrap();

    let mut transaction = writing(&mut till, 10..11).await;
    process(&mut transaction, &mut old, 0..3).await;
    let mut new = client.subscribe(TOPIC, GROUP, options).await.unwrap();
    assert_aborted(transaction.commit().await, Reason::PartitionLost, true);
    assert_eq!(next(&mut new).await.unwrap().0, 0);

    let options = GroupOptions { kind: SubscriptionType::Shared, ..Default::default() };
    let mut worker = client.subscribe(TOPIC, "workers", options).await.unwrap();
    let mut transaction = till.begin().await.unwrap();
    process(&mut transaction, &mut worker, 0..1).await;
    assert_aborted(transaction.commit().await, Reason::Invalid, false);

    let mut transaction = till.begin().await.unwrap();
    transaction.commit_offset("workers", TOPIC, 0, 2);
    assert_aborted(transaction.commit().await, Reason::GroupIncompatible, false);

    let mut transaction = till.begin().await.unwrap();
    transaction.commit_offset("by-hand", TOPIC, 0, 2);
    transaction.commit().await.unwrap();
    assert_eq!(committed(&client).await, [0, 1, 2]);
    assert_eq!(client.describe_group("by-hand").await.unwrap().partitions[0].committed, Some(2));
}

#[tokio::test]
async fn a_consumer_stops_or_waits_at_an_open_transaction_unless_it_reads_uncommitted() {
    let (_cluster, client) = start(1, 1).await;
    let (mut till, plain) = (transactional(&client).await, producer(&client).await);
    let numbers = async |options| Vec::from_iter(read(&client, options).await.iter().map(number));
    // Each number is its record's offset.
    written(&mut till, 0..2).await.commit().await.unwrap();
    written(&mut till, 3..5).await.abort().await.unwrap();
    let open = written(&mut till, 6..8).await;
    store(&plain, 8..9).await;

    assert_eq!(numbers(until_end()).await, [0, 1]);
    assert_eq!(numbers(ConsumerOptions { fetch_bytes: 1, ..until_end() }).await, [0, 1]);
    let uncommitted = ConsumerOptions { isolation: Isolation::Uncommitted, ..until_end() };
    assert_eq!(numbers(uncommitted).await, [0, 1, 3, 4, 6, 7, 8]);
    assert!(numbers(ConsumerOptions { start: Start::Offset(8), ..until_end() }).await.is_empty());

    let from = |start| client.consumer(TOPIC, ConsumerOptions { start, ..Default::default() });
    let outside = from(Start::Offset(10)).await;
    assert!(matches!(outside, Err(Error::OffsetOutOfRange { start: 0, end: 9, .. })), "{outside:?}");
    let waiting = [(from(Start::Latest).await.unwrap(), 6), (from(Start::Offset(8)).await.unwrap(), 8)];
    open.commit().await.unwrap();
    for (mut consumer, first) in waiting {
        assert_eq!(next_record(&mut consumer).await.as_ref().map(number), Some(first));
    }
}
