//! Epochs, and what takes a transactional id from its producer: a successor, or time.

use std::time::Duration;

use futures::future::join_all;
use kafka_protocol::ResponseError::*;

use super::{
    FIRST, NOTHING,
    Outcome::{Abort, Commit},
    Producer, Protocol, SECOND, To, launch,
    producer::HOUR_MS,
    requests::{GROUP, Identity},
    start,
};
use crate::{
    harness::{Cluster, eventually, throughout},
    kafka::{groups::plain::outsider, wire::Kafka},
};

in_both_protocols!(a_successor_aborts_what_is_open_and_fences_its_producer, a_transaction_that_times_out_is_aborted);

async fn a_successor_aborts_what_is_open_and_fences_its_producer(protocol: Protocol) {
    let (_cluster, mut client) = start(1).await;
    let mut zombie = Producer::start(&client, "payments", protocol).await;
    zombie.write(FIRST, "dropped").await.unwrap();
    zombie.stage(&outsider(), FIRST, 1).await.unwrap();

    let mut heir = Producer::start(&client, "payments", protocol).await;

    assert_eq!((zombie.identity.epoch, heir.identity.id), (0, zombie.identity.id));
    assert!(heir.identity.epoch > 0);
    assert_eq!((client.ends(FIRST).await, client.position(FIRST).await), ((2, 2), Ok(-1)));
    // At first the heir has nothing open, and then it has.
    for value in ["first", "second"] {
        let before = heir.describe().await;
        assert_fenced(&mut zombie).await;
        assert_eq!(heir.describe().await, before);
        heir.write(FIRST, value).await.unwrap();
    }
    heir.end(Commit).await.unwrap();
    assert_eq!(client.log(FIRST).await, ["dropped", "ABORT", "first", "second", "COMMIT"]);
    assert_eq!(client.log(SECOND).await, NOTHING);
}

/// Old versions of each call have no code of their own for it, and a write never has.
async fn assert_fenced(zombie: &mut Producer) {
    let who = zombie.identity.clone();
    for (version, error) in [(1, InvalidProducerEpoch), (2, ProducerFenced)] {
        assert_eq!(zombie.ask(&who.add_partitions(&[SECOND]), version).await, Err(error));
        assert_eq!(zombie.ask(&who.add_offsets(), version).await, Err(error));
    }
    for (version, error) in [(1, InvalidProducerEpoch), (2, ProducerFenced), (5, ProducerFenced)] {
        for outcome in [Commit, Abort] {
            assert_eq!(zombie.ask(&who.end(outcome), version).await, Err(error), "{outcome:?} {version}");
        }
    }
    for (version, error) in [(3, InvalidProducerEpoch), (4, ProducerFenced)] {
        assert_eq!(zombie.ask(&who.init(HOUR_MS), version).await, Err(error));
    }
    for (place, version) in [(FIRST, 7), (FIRST, 12), (SECOND, 11), (SECOND, 12)] {
        let request = zombie.next_batch(place, "stray");
        assert_eq!(zombie.client.produce(place, &request, version).await, Err(InvalidProducerEpoch));
    }
    for version in [3, 5] {
        let request = who.commit_offset(&outsider(), FIRST, 9);
        assert_eq!(zombie.client.ask(To::Group(GROUP), &request, version).await, Err(InvalidProducerEpoch));
    }
}

async fn a_transaction_that_times_out_is_aborted(protocol: Protocol) {
    let (_cluster, mut client) = start(1).await;
    let mut patient = Producer::start(&client, "patient", protocol).await;
    patient.write(SECOND, "kept").await.unwrap();
    // On a slow machine, the time may run out before all of this is in the transaction.
    let mut idler = eventually("a transaction is open", async || {
        let mut idler = Producer::with_timeout(&client, "idler", protocol, 1000).await?;
        idler.write(FIRST, "dropped").await?;
        idler.stage(&outsider(), FIRST, 1).await.map(|()| idler)
    })
    .await;
    client.append(FIRST, "plain").await;

    idler.wait_for_state("CompleteAbort").await;

    assert!(idler.describe().await.unwrap().producer_epoch > idler.identity.epoch);
    assert_eq!(idler.produce(FIRST, "stray").await, Err(InvalidProducerEpoch));
    assert_eq!(idler.end(Commit).await, Err(protocol.fenced()));
    assert_eq!(client.position(FIRST).await, Ok(-1));
    Producer::start(&client, "idler", protocol).await.transact(&[(FIRST, "later")], Commit).await;
    assert_eq!(client.read(FIRST).await, ["plain", "later"]);
    assert_eq!(patient.end(Commit).await, Ok(()));
}

#[tokio::test]
async fn a_producer_that_asks_for_its_next_epoch_gets_the_same_answer_when_it_retries() {
    let (_cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", Protocol::Old).await;
    producer.write(FIRST, "dropped").await.unwrap();
    let (mut retrying, mut stale) = (producer.clone(), producer.clone());

    producer.init(HOUR_MS).await.unwrap();
    retrying.init(HOUR_MS).await.unwrap();

    assert!(producer.identity.id == stale.identity.id && producer.identity.epoch > stale.identity.epoch);
    assert_eq!(retrying.identity, producer.identity);
    producer.write(FIRST, "kept").await.unwrap();
    assert_eq!(stale.init(HOUR_MS).await, Err(ProducerFenced));
    producer.end(Commit).await.unwrap();
    assert_eq!(client.log(FIRST).await, ["dropped", "ABORT", "kept", "COMMIT"]);
}

#[tokio::test]
async fn the_last_epoch_is_followed_by_a_new_producer_id() {
    const LAST_EPOCH: i16 = 32_766;
    const CONNECTIONS: i16 = 127;
    let (cluster, mut client) = start(1).await;
    // Fencing takes an epoch too, and many connections can do it at once.
    let use_epochs = async |_| {
        let (mut kafka, init) = (Kafka::to(&cluster, 1).await, Identity::new("streams").init(HOUR_MS));
        for _ in 0..LAST_EPOCH / CONNECTIONS {
            assert_eq!(kafka.call(&init, 5).await.error_code, 0);
        }
    };
    join_all((0..CONNECTIONS).map(use_epochs)).await;
    let mut producer = Producer::start(&client, "streams", Protocol::Version2).await;
    assert_eq!(producer.identity.epoch, LAST_EPOCH);
    let mut retrying = producer.clone();

    producer.transact(&[(FIRST, "last")], Commit).await;

    assert!(producer.identity.id != retrying.identity.id && producer.identity.epoch == 0);
    assert_eq!(retrying.end(Abort).await, Err(InvalidTxnState));
    assert_eq!(retrying.end(Commit).await, Ok(()));
    assert_eq!(retrying.identity, producer.identity);
    producer.transact(&[(FIRST, "first")], Commit).await;
    assert_eq!(client.read(FIRST).await, ["last", "first"]);
}

#[tokio::test]
async fn a_long_outage_aborts_nothing_and_an_idle_id_is_forgotten_after_a_week() {
    let (mut cluster, mut client) = launch(Cluster::plan(1).with_faulty_disks()).await;
    let mut idle = Producer::start(&client, "idle", Protocol::Version2).await;
    idle.transact(&[(SECOND, "value")], Commit).await;
    let mut busy = Producer::start(&client, "busy", Protocol::Version2).await;
    busy.stage(&outsider(), FIRST, 1).await.unwrap();

    cluster.kill(1);
    cluster.set_clock_ahead(1, 8 * 24 * 3600);
    cluster.restart(1).await;

    eventually("the idle id is forgotten", async || idle.describe().await == Err(TransactionalIdNotFound)).await;
    throughout(Duration::from_millis(300), async || assert_eq!(busy.state().await, "Ongoing")).await;
    busy.end(Commit).await.unwrap();
    assert_eq!(client.position(FIRST).await, Ok(1));
    assert_eq!(idle.write(SECOND, "stray").await, Err(InvalidProducerIdMapping));
    assert_eq!(Producer::start(&client, "idle", Protocol::Version2).await.identity.epoch, 0);
}

#[tokio::test]
async fn a_coordinator_whose_disk_is_slow_still_ends_what_has_timed_out() {
    let (cluster, mut client) = launch(Cluster::plan(1).with_faulty_disks()).await;
    let mut gone = Producer::with_timeout(&client, "gone", Protocol::Version2, 5000).await.unwrap();
    gone.write(FIRST, "dropped").await.unwrap();

    cluster.slow_fsyncs(1, Duration::from_millis(1200));

    client.wait_until_stable(FIRST).await;
    assert_eq!(client.log(FIRST).await, ["dropped", "ABORT"]);
}
