//! Requests that the network held back, and requests that only look like them.

use std::mem;

use kafka_protocol::ResponseError::*;

use super::{
    FIRST, NOTHING,
    Outcome::{Abort, Commit},
    Producer, Protocol, SECOND, To,
    client::HUNG_UP,
    producer::HOUR_MS,
    requests::GROUP,
    start,
};
use crate::kafka::groups::plain::outsider;

in_both_protocols!(a_late_end_does_not_end_the_next_transaction, a_late_write_does_not_enter_the_next_transaction);

/// KAFKA-17754.
async fn a_late_end_does_not_end_the_next_transaction(protocol: Protocol) {
    let (_cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;

    for (outcome, next) in [(Commit, Abort), (Abort, Commit)] {
        producer.write(FIRST, "earlier").await.unwrap();
        // The request is held up on the connection that opened the transaction, and on the one that is tried next.
        let (late, mut retry) = (producer.identity.end(outcome), client.clone());
        retry.ends(FIRST).await;
        let original = mem::replace(&mut producer.client, client.clone());
        producer.end(outcome).await.unwrap();
        producer.write(FIRST, "half").await.unwrap();

        for mut stalled in [original, retry] {
            let answer = stalled.ask_once(To::Coordinator("payments"), &late, protocol.end_version()).await;
            assert_eq!(answer, Err(protocol.either(HUNG_UP, ProducerFenced)));
        }

        assert_eq!(producer.state().await, "Ongoing");
        producer.transact(&[(FIRST, "rest")], next).await;
    }
    let expected = "earlier COMMIT half rest ABORT earlier ABORT half rest COMMIT";
    assert_eq!(client.log(FIRST).await.join(" "), expected);
}

async fn a_late_write_does_not_enter_the_next_transaction(protocol: Protocol) {
    let (_cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    producer.write(FIRST, "dropped").await.unwrap();
    producer.stage(&outsider(), FIRST, 1).await.unwrap();
    let (batch, offset) = (producer.next_batch(FIRST, "late"), producer.identity.commit_offset(&outsider(), FIRST, 9));
    let mut stalled = client.clone();
    let mut arrive = async |error| {
        assert_eq!(stalled.produce(FIRST, &batch, protocol.produce_version()).await, Err(error));
        assert_eq!(stalled.ask(To::Group(GROUP), &offset, protocol.either(3, 5)).await, Err(error));
    };
    producer.end(Abort).await.unwrap();

    // Behind its marker, it would open a transaction that nobody ends.
    arrive(protocol.either(InvalidTxnState, InvalidProducerEpoch)).await;
    producer.write(SECOND, "elsewhere").await.unwrap();
    arrive(protocol.either(InvalidTxnState, InvalidProducerEpoch)).await;
    assert_eq!((client.ends(FIRST).await, client.position(FIRST).await), ((2, 2), Ok(-1)));
    // A client that has given a batch up takes a new epoch before it writes there again.
    producer.init(HOUR_MS).await.unwrap();
    producer.write(FIRST, "kept").await.unwrap();
    producer.stage(&outsider(), FIRST, 2).await.unwrap();
    arrive(InvalidProducerEpoch).await;

    producer.end(Commit).await.unwrap();
    assert_eq!(client.log(FIRST).await, ["dropped", "ABORT", "kept", "COMMIT"]);
    assert_eq!(client.position(FIRST).await, Ok(2));
}

#[tokio::test]
async fn a_late_copy_of_an_aborted_batch_is_not_stored_in_the_next_transaction_of_its_epoch() {
    let (_cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", Protocol::Old).await;
    let copy = producer.next_batch(FIRST, "dropped");
    producer.transact(&[(FIRST, "dropped")], Abort).await;

    producer.add(FIRST).await.unwrap();
    assert_eq!(client.produce(FIRST, &copy, 7).await, Ok(0));
    assert_eq!(client.ends(FIRST).await, (2, 2));
    producer.write(FIRST, "kept").await.unwrap();
    assert_eq!(client.produce(FIRST, &copy, 7).await, Ok(0));

    producer.end(Commit).await.unwrap();
    assert_eq!(client.log(FIRST).await, ["dropped", "ABORT", "kept", "COMMIT"]);
}

#[tokio::test]
async fn a_live_client_whose_end_is_taken_for_a_late_one_gets_through_on_a_new_connection() {
    let (_cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", Protocol::Old).await;
    assert_eq!(client.log(FIRST).await, NOTHING);
    producer.write(FIRST, "value").await.unwrap();
    let (coordinator, commit) = (To::Coordinator("payments"), producer.identity.end(Commit));

    assert_eq!(client.ask_once(coordinator, &commit, 3).await, Err(HUNG_UP));
    client.ask_once(coordinator, &commit, 3).await.unwrap();

    producer.wait_for_state("CompleteCommit").await;
}

#[tokio::test]
async fn flink_commits_with_a_saved_id_and_epoch_on_a_new_connection() {
    let (mut cluster, mut client) = start(1).await;
    let (mut unsent, mut sent) = (Vec::new(), Vec::new());
    for protocol in Protocol::BOTH {
        let mut producer = Producer::start(&client, &format!("unsent-{protocol:?}"), protocol).await;
        producer.write(FIRST, "value").await.unwrap();
        unsent.push(producer.clone());
        let mut producer = Producer::start(&client, &format!("sent-{protocol:?}"), protocol).await;
        sent.push(producer.clone());
        producer.transact(&[(FIRST, "value")], Commit).await;
    }
    cluster.restart(1).await;

    // It may be restored from one checkpoint twice.
    for saved in unsent.iter().chain(&sent).flat_map(|saved| [saved, saved]) {
        let mut restored = saved.clone();
        assert_eq!(restored.ask(&saved.identity.end(Commit), 4).await.err(), None, "{:?}", saved.identity);
        restored.wait_for_state("CompleteCommit").await;
    }

    assert_eq!(client.read(FIRST).await, ["value"; 4]);
    assert_eq!(client.ends(FIRST).await, (8, 8));
}
