//! Transactions while their coordinators and partitions are without a node.

use kafka_protocol::ResponseError::*;

use super::{
    FIRST,
    Outcome::{Abort, Commit},
    Place, Producer, Protocol, SECOND, THIRD, To,
    client::Coded,
    start,
};
use crate::{
    harness::eventually,
    kafka::{groups::plain::outsider, wire::Kafka},
};

/// It has one replica.
const LONE: Place = ("lone", 0);

in_both_protocols!(
    an_open_transaction_outlives_its_coordinator,
    the_next_coordinator_finishes_what_was_decided,
    a_commit_that_is_in_doubt_is_told_to_ask_again,
);

async fn an_open_transaction_outlives_its_coordinator(protocol: Protocol) {
    let (mut cluster, mut client) = start(3).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    // Each node leads one of these.
    let places = [FIRST, SECOND, THIRD];
    producer.transact(&places.map(|place| (place, "dropped")), Abort).await;
    for place in places {
        producer.write(place, "before").await.unwrap();
    }
    producer.stage(&outsider(), FIRST, 1).await.unwrap();

    cluster.kill(producer.coordinator().await);

    for place in places {
        assert_eq!(producer.write(place, "after").await, Ok(3));
        assert_eq!((client.ends(place).await, client.read(place).await), ((2, 4), vec![]));
    }
    assert_eq!(client.position(FIRST).await, Err(UnstableOffsetCommit));
    producer.end(Commit).await.unwrap();
    for place in places {
        assert_eq!(client.read(place).await, ["before", "after"]);
    }
    assert_eq!(client.position(FIRST).await, Ok(1));
}

async fn the_next_coordinator_finishes_what_was_decided(protocol: Protocol) {
    let (mut cluster, mut client) = start(3).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    let coordinator = producer.coordinator().await;
    let holder = cluster.others(coordinator)[0];
    cluster.create_topic_on("lone", &[holder], &[]).await;
    producer.write(FIRST, "kept").await.unwrap();
    producer.write(LONE, "kept").await.unwrap();
    let mut retrying = producer.clone();
    cluster.kill(holder);

    producer.decide(Commit).await.unwrap();

    assert_eq!(producer.state().await, "PrepareCommit");
    let opening = producer.identity.add_partitions(&[SECOND]);
    let is_refused =
        async || client.ask_once(To::Coordinator("payments"), &opening, 3).await == Err(ConcurrentTransactions);
    eventually("the next transaction is told to wait", is_refused).await;
    cluster.kill(coordinator);
    cluster.restart(holder).await;
    // Nobody has to ask the coordinator.
    client.wait_until_stable(LONE).await;
    assert_eq!(retrying.end(Abort).await, Err(InvalidTxnState));
    assert_eq!(retrying.end(Commit).await, Ok(()));
    assert_eq!(retrying.identity, producer.identity);
    for place in [FIRST, LONE] {
        assert_eq!(client.log(place).await, ["kept", "COMMIT"]);
    }
}

async fn a_commit_that_is_in_doubt_is_told_to_ask_again(protocol: Protocol) {
    let (mut cluster, mut client) = start(3).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    let mut bystander = Producer::start(&client, "bystander", protocol).await;
    let coordinator = producer.coordinator().await;
    cluster.create_topic_on("lone", &[coordinator], &[]).await;
    producer.write(LONE, "kept").await.unwrap();
    let mut kafka = Kafka::to(&cluster, coordinator).await;
    kafka.brokers().await;
    let others = cluster.others(coordinator);
    cluster.kill_together(&others);

    let answer = kafka.call(&producer.identity.end(Commit), protocol.end_version()).await.checked();

    assert!(matches!(answer, Err(CoordinatorNotAvailable | NotCoordinator)), "{answer:?}");
    let stray = bystander.next_batch(LONE, "stray");
    assert_eq!(kafka.call(&stray, protocol.produce_version()).await.checked(), Err(NotEnoughReplicas));
    assert_eq!(kafka.fetch("lone", 0).await.high_watermark, 1, "a marker went ahead of its decision");
    cluster.restart(others[0]).await;
    producer.end(Commit).await.unwrap();
    bystander.transact(&[(LONE, "next")], Commit).await;
    assert_eq!(client.log(LONE).await, ["kept", "COMMIT", "next", "COMMIT"]);
}
