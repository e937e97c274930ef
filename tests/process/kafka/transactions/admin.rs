//! The calls behind `kafka-transactions.sh`.

use std::time::{SystemTime, UNIX_EPOCH};

use kafka_protocol::{ResponseError::*, messages::ListTransactionsRequest};

use super::{
    FIRST, NOTHING,
    Outcome::{Abort, Commit},
    Producer, Protocol, SECOND, THIRD, To,
    requests::{Identity, describe_producers},
    start,
};
use crate::{
    harness::{Cluster, eventually},
    kafka::wire::Kafka,
};

in_both_protocols!(an_open_transaction_is_described, an_admins_marker_aborts_the_whole_transaction);

fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

async fn an_open_transaction_is_described(protocol: Protocol) {
    let (_cluster, mut client) = start(1).await;
    let mut producer = Producer::with_timeout(&client, "payments", protocol, 600_000).await.unwrap();
    client.append(FIRST, "plain").await;
    let began_ms = now_ms();
    for place in [FIRST, FIRST, THIRD] {
        producer.write(place, "value").await.unwrap();
    }
    let id = producer.identity.id;
    let mut producers = async || {
        let answer = client.ask(To::Leader(FIRST), &describe_producers(FIRST), 0).await.unwrap();
        let active = answer.topics[0].partitions[0].active_producers.iter();
        Vec::from_iter(
            active.map(|it| (it.producer_id.0, it.producer_epoch, it.last_sequence, it.current_txn_start_offset)),
        )
    };

    let open = producer.describe().await.unwrap();
    assert_eq!((open.transaction_state.as_str(), open.transaction_timeout_ms), ("Ongoing", 600_000));
    assert_eq!((open.producer_id.0, open.producer_epoch), (id, 0));
    assert!((began_ms..=now_ms()).contains(&open.transaction_start_time_ms), "{open:?}");
    assert_eq!(
        Vec::from_iter(open.topics.iter().map(|it| (it.topic.as_str(), &it.partitions[..]))),
        [("events", &[0, 2][..])]
    );
    assert_eq!(producers().await, [(id, 0, 1, 1)]);

    producer.end(Commit).await.unwrap();
    let ended = producer.describe().await.unwrap();
    assert_eq!((ended.transaction_state.as_str(), ended.topics.len()), ("CompleteCommit", 0));
    assert_eq!(ended.producer_epoch, protocol.either(0, 1));
    assert_eq!(Vec::from_iter(producers().await.iter().map(|it| (it.0, it.3))), [(id, -1)]);
}

async fn an_admins_marker_aborts_the_whole_transaction(protocol: Protocol) {
    let (_cluster, mut client) = start(3).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    producer.write(FIRST, "dropped").await.unwrap();
    producer.write(SECOND, "dropped").await.unwrap();
    let who = producer.identity.clone();

    for (place, request, error) in [
        (FIRST, who.write_marker(FIRST, Commit), InvalidRequest),
        (FIRST, Identity { epoch: 1, ..who.clone() }.write_marker(FIRST, Abort), InvalidProducerEpoch),
        (THIRD, who.write_marker(THIRD, Abort), InvalidTxnState),
    ] {
        assert_eq!(client.ask(To::Leader(place), &request, 1).await, Err(error));
    }
    assert_eq!((producer.state().await.as_str(), client.log(THIRD).await), ("Ongoing", vec![]));

    client.ask(To::Leader(FIRST), &who.write_marker(FIRST, Abort), 1).await.unwrap();

    producer.wait_for_state("CompleteAbort").await;
    assert_eq!(producer.end(Commit).await, Err(protocol.fenced()));
    for place in [FIRST, SECOND] {
        assert_eq!(client.log(place).await, ["dropped", "ABORT"]);
    }
}

/// Each id with its state, from all the nodes together.
async fn list(cluster: &Cluster, request: ListTransactionsRequest) -> Vec<String> {
    let mut listed = Vec::new();
    for node in cluster.ids() {
        let mut kafka = Kafka::to(cluster, node).await;
        let asking = async || Some(kafka.call(&request, 2).await).filter(|answer| answer.error_code == 0);
        let states = eventually("the node lists its ids", asking).await.transaction_states;
        listed.extend(states.iter().map(|it| format!("{} {}", it.transactional_id.0, it.transaction_state)));
    }
    listed.sort();
    listed
}

#[tokio::test]
async fn each_id_is_listed_and_served_by_its_coordinator_alone() {
    let (cluster, client) = start(3).await;
    let producer = async |name| Producer::start(&client, name, Protocol::Version2).await;
    producer("aborted").await.transact(&[(FIRST, "value")], Abort).await;
    producer("committed").await.transact(&[(FIRST, "value")], Commit).await;
    let (idle, mut open) = (producer("idle").await, producer("open").await);
    open.write(FIRST, "value").await.unwrap();

    let all = ListTransactionsRequest::default;
    let everything = ["aborted CompleteAbort", "committed CompleteCommit", "idle Empty", "open Ongoing"];
    for (request, expected) in [
        (all(), &everything[..]),
        (all().with_state_filters(vec!["Ongoing".into(), "Empty".into()]), &everything[2..]),
        (all().with_producer_id_filters(vec![idle.identity.id.into()]), &["idle Empty"]),
        (all().with_duration_filter(600_000), &NOTHING),
        (all().with_transactional_id_pattern(Some(".*ted|ope".into())), &everything[..2]),
    ] {
        assert_eq!(list(&cluster, request).await, expected);
    }
    let is_old = async || list(&cluster, all().with_duration_filter(1)).await.contains(&"open Ongoing".into());
    eventually("the open one is over a millisecond old", is_old).await;

    let other = cluster.others(open.coordinator().await)[0];
    let mut kafka = Kafka::to(&cluster, other).await;
    let answer = kafka.call(&all().with_state_filters(vec!["Dead".into(), "Dozing".into()]), 0).await;
    assert_eq!((answer.unknown_state_filters, answer.transaction_states), (vec!["Dozing".into()], vec![]));
    let answer = kafka.call(&all().with_transactional_id_pattern(Some("(".into())), 2).await;
    assert_eq!(answer.error_code, InvalidRegularExpression.code());
    assert_eq!(kafka.call(&open.identity.end(Commit), 5).await.error_code, NotCoordinator.code());
    assert_eq!(kafka.call(&open.identity.describe(), 0).await.transaction_states[0].error_code, NotCoordinator.code());
    assert_eq!(open.state().await, "Ongoing");
}
