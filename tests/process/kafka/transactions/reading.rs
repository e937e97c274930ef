//! Reading committed: the last stable offset, and the list of aborted transactions.

use std::time::Duration;

use kafka_protocol::messages::FetchRequest;
use tokio::time::timeout;

use super::{
    FIRST, NOTHING,
    Outcome::{Abort, Commit},
    Producer, Protocol,
    reader::Page,
    requests::{
        self,
        Isolation::{Committed, Uncommitted},
    },
    start,
};
use crate::kafka::{
    requests::MAX_TIMESTAMP,
    wire::{BY_NAME, Kafka},
};

in_both_protocols!(
    a_committed_reader_stops_at_the_oldest_open_transaction,
    every_fetch_names_just_the_aborted_transactions_that_it_overlaps,
    a_small_fetch_inside_a_long_transaction_knows_how_that_ended,
    a_waiting_fetch_wakes_on_the_marker,
);

async fn a_committed_reader_stops_at_the_oldest_open_transaction(protocol: Protocol) {
    let (_cluster, mut client) = start(1).await;
    let mut older = Producer::start(&client, "older", protocol).await;
    let mut newer = Producer::start(&client, "newer", protocol).await;
    older.write(FIRST, "older").await.unwrap();
    for timestamp in [1000, MAX_TIMESTAMP] {
        assert_eq!(client.offset_at(FIRST, timestamp, Uncommitted).await, 0);
        assert_eq!(client.offset_at(FIRST, timestamp, Committed).await, -1);
    }
    client.append(FIRST, "plain").await;
    newer.write(FIRST, "newer").await.unwrap();
    assert_eq!((client.ends(FIRST).await, client.read(FIRST).await), ((0, 3), vec![]));

    older.end(Commit).await.unwrap();

    assert_eq!(client.ends(FIRST).await, (2, 4));
    for (isolation, expected) in
        [(Committed, &["older", "plain"][..]), (Uncommitted, &["older", "plain", "newer", "COMMIT"])]
    {
        let page = client.fetch(FIRST, 0, isolation).await;
        assert_eq!(page.everything(), expected);
        assert_eq!((page.0.last_stable_offset, page.0.high_watermark), (2, 4));
    }
    // An offset between the two ends is in range.
    for offset in 2..=4 {
        assert_eq!(client.fetch(FIRST, offset, Committed).await.everything(), NOTHING);
    }
    newer.end(Abort).await.unwrap();
    assert_eq!(client.ends(FIRST).await, (5, 5));
    assert_eq!(client.read(FIRST).await, ["older", "plain"]);
}

async fn every_fetch_names_just_the_aborted_transactions_that_it_overlaps(protocol: Protocol) {
    let (_cluster, mut client) = start(1).await;
    let mut ann = Producer::start(&client, "ann", protocol).await;
    let mut bob = Producer::start(&client, "bob", protocol).await;
    ann.write(FIRST, "0").await.unwrap();
    bob.transact(&[(FIRST, "1")], Abort).await;
    bob.write(FIRST, "3").await.unwrap();
    ann.transact(&[(FIRST, "4")], Abort).await;
    ann.write(FIRST, "6").await.unwrap();
    bob.end(Commit).await.unwrap();
    client.append(FIRST, "8").await;
    bob.write(FIRST, "9").await.unwrap();
    ann.end(Commit).await.unwrap();
    bob.end(Abort).await.unwrap();
    // Each with its producer, its first offset and its marker's.
    let aborted = [(ann.identity.id, 0, 5), (bob.identity.id, 1, 2), (bob.identity.id, 9, 11)];

    for from in 0..12 {
        for bytes in [1, 200, 400, i32::MAX] {
            let page = client.fetch_at_most(FIRST, from, bytes).await;
            let to = page.batches().last().unwrap().0;
            let overlapping = aborted.iter().filter(|(_, first, marker)| *first <= to && *marker >= from);
            assert_eq!(page.aborted(), Vec::from_iter(overlapping.map(|it| (it.0, it.1))), "{from} to {to}");
            let kept = [3, 6, 8].into_iter().filter(|offset| (from..=to).contains(offset));
            assert_eq!(page.visible(), Vec::from_iter(kept.map(|offset| offset.to_string())), "{from} to {to}");
        }
    }
    assert_eq!(client.fetch(FIRST, 0, Uncommitted).await.aborted(), []);
}

async fn a_small_fetch_inside_a_long_transaction_knows_how_that_ended(protocol: Protocol) {
    let (_cluster, mut client) = start(1).await;
    let mut quitter = Producer::start(&client, "quitter", protocol).await;
    let mut keeper = Producer::start(&client, "keeper", protocol).await;
    let mut fickle = Producer::start(&client, "fickle", protocol).await;
    quitter.write(FIRST, "dropped").await.unwrap();
    keeper.write(FIRST, "kept").await.unwrap();
    // The markers lie further on than one read of the index reaches, and behind others.
    for _ in 0..3 {
        for _ in 0..50 {
            quitter.produce(FIRST, "dropped").await.unwrap();
            keeper.produce(FIRST, "kept").await.unwrap();
        }
        fickle.transact(&[(FIRST, "dropped")], Abort).await;
    }
    quitter.end(Abort).await.unwrap();
    fickle.transact(&[(FIRST, "dropped")], Abort).await;
    keeper.end(Commit).await.unwrap();
    quitter.transact(&[(FIRST, "kept")], Commit).await;

    for offset in [0, 2, 50, 150, 300] {
        assert_eq!(client.fetch_at_most(FIRST, offset, 1).await.aborted(), [(quitter.identity.id, 0)], "at {offset}");
    }
    // The keeper's batch needs no walk through every abort that follows.
    assert_eq!(client.fetch_at_most(FIRST, 1, 1).await.aborted(), []);
    for bytes in [1, 1000, i32::MAX] {
        let pages = client.pages(FIRST, Committed, bytes).await;
        assert_eq!(Vec::from_iter(pages.iter().flat_map(Page::visible)), ["kept"; 152], "{bytes} bytes at a time");
    }
}

async fn a_waiting_fetch_wakes_on_the_marker(protocol: Protocol) {
    let (cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    let mut waiter = Kafka::to(&cluster, 1).await;

    for (offset, outcome, visible) in [(0, Commit, &["value", "plain"][..]), (3, Abort, &["plain"])] {
        let request = requests::fetch(FIRST, offset, Committed).with_min_bytes(1).with_max_wait_ms(i32::MAX);
        waiter.send(&request, BY_NAME).await;
        producer.write(FIRST, "value").await.unwrap();
        client.append(FIRST, "plain").await;
        assert!(timeout(Duration::from_millis(200), waiter.socket.peek(&mut [0])).await.is_err(), "it did not wait");

        producer.end(outcome).await.unwrap();

        let page = Page(waiter.receive::<FetchRequest>(BY_NAME).await.responses.remove(0).partitions.remove(0));
        assert_eq!(page.visible(), visible);
    }
}
