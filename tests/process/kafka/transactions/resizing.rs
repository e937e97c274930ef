//! Transactions whose partitions are retired, moved or deleted.

use std::time::Duration;

use kafka_protocol::ResponseError::NotLeaderOrFollower;

use super::{
    FIRST, NOTHING,
    Outcome::{Abort, Commit},
    Place, Producer, Protocol, THIRD, To, requests, start,
};
use crate::{
    harness::{Running, eventually, throughout},
    kafka::{groups::plain::outsider, wire::BY_NAME},
};

/// What a shrink to two partitions makes of the third.
const RETIRED: Place = ("events.retired-1", 0);
const SHRINK: &str = "topic shrink events --partitions 2";

in_both_protocols!(
    a_shrink_waits_for_an_open_transaction,
    a_forced_shrink_aborts_the_transaction_everywhere,
    a_deleted_topic_counts_as_marked,
);

async fn a_shrink_waits_for_an_open_transaction(protocol: Protocol) {
    let (cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    producer.write(THIRD, "kept").await.unwrap();
    cluster
        .cli(&format!("{SHRINK} --timeout 300ms"))
        .run()
        .await
        .failure(1, &["still has 3 partitions", "transaction"]);

    let shrink = Running::start(cluster.cli(&format!("{SHRINK} --timeout 1h")));

    let probe = requests::produce(THIRD, requests::batch("probe").into_bytes());
    let is_closed = async || client.ask_once(To::Leader(THIRD), &probe, BY_NAME).await == Err(NotLeaderOrFollower);
    eventually("the partition is closed", is_closed).await;
    let stray = producer.next_batch(THIRD, "stray");
    assert_eq!(client.ask_once(To::Leader(THIRD), &stray, protocol.produce_version()).await, Err(NotLeaderOrFollower));
    let partitions = async || cluster.any().topic("events").await.unwrap().partitions.len();
    throughout(Duration::from_millis(600), async || assert_eq!(partitions().await, 3)).await;
    producer.transact(&[(FIRST, "kept")], Commit).await;
    shrink.finish().await.success();
    let mut retired = client.read(RETIRED).await;
    retired.retain(|value| value != "probe");
    assert_eq!([retired, client.read(FIRST).await], [["kept"]; 2]);
}

async fn a_forced_shrink_aborts_the_transaction_everywhere(protocol: Protocol) {
    let (cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    producer.write(FIRST, "dropped").await.unwrap();
    producer.write(THIRD, "dropped").await.unwrap();

    cluster.cli(&format!("{SHRINK} --timeout 0s --force")).run().await.success();

    producer.wait_for_state("CompleteAbort").await;
    assert_eq!(producer.end(Commit).await, Err(protocol.fenced()));
    for place in [FIRST, RETIRED] {
        assert_eq!(client.log(place).await, ["dropped", "ABORT"]);
        assert_eq!(client.read(place).await, NOTHING);
    }
}

#[tokio::test]
async fn a_group_that_has_read_the_last_committed_record_holds_up_no_shrink() {
    let (cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", Protocol::Version2).await;
    producer.transact(&[(THIRD, "kept")], Commit).await;
    producer.transact(&[(THIRD, "dropped")], Abort).await;
    client.commit(THIRD, 0).await;
    cluster.cli(&format!("{SHRINK} --timeout 300ms")).run().await.failure(1, &["\"app\" (1 record left)"]);

    // Spring commits the offset after its last record, which is the marker's.
    client.commit(THIRD, 1).await;

    cluster.cli(&format!("{SHRINK} --timeout 1h")).run().await.success();
}

async fn a_deleted_topic_counts_as_marked(protocol: Protocol) {
    const DOOMED: Place = ("doomed", 0);
    let (cluster, mut client) = start(1).await;
    cluster.create_topic("doomed", 1).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    producer.write(DOOMED, "value").await.unwrap();
    producer.stage(&outsider(), DOOMED, 1).await.unwrap();
    cluster.cli("topic delete doomed --yes").run().await.success();
    cluster.create_topic("doomed", 1).await;

    producer.transact(&[(FIRST, "kept")], Commit).await;

    assert_eq!(client.read(FIRST).await, ["kept"]);
    assert_eq!(client.log(DOOMED).await, NOTHING, "the marker went to another topic of that name");
}

#[tokio::test]
async fn open_and_aborted_transactions_move_with_their_partition_and_their_coordinator() {
    const MOVING: Place = ("moving", 0);
    let (mut cluster, mut client) = start(3).await;
    cluster.create_topic_on("moving", &[3], &[]).await;
    let mut producers = Vec::new();
    for protocol in Protocol::BOTH {
        let mut producer = Producer::start(&client, &format!("{protocol:?}"), protocol).await;
        producer.transact(&[(MOVING, "dropped")], Abort).await;
        producer.write(MOVING, "before").await.unwrap();
        producer.stage(&outsider(), FIRST, 1).await.unwrap();
        producers.push(producer);
    }

    cluster.restart(4).await;
    cluster.cli("node remove 3").run().await.success();
    cluster.wait_for_departure(3).await;

    assert_eq!((client.ends(MOVING).await, client.read(MOVING).await), ((2, 6), vec![]));
    for producer in &mut producers {
        producer.transact(&[(MOVING, "after")], Commit).await;
    }
    assert_eq!(client.read(MOVING).await, ["before", "before", "after", "after"]);
    assert_eq!(client.position(FIRST).await, Ok(1));
}
