//! Transactions across a forced recovery. Until the outcome has been seen, no test here speaks for a producer.

use futures::future::join_all;
use kafka_protocol::ResponseError::InvalidProducerEpoch;

use super::{
    Client, FIRST, NOTHING,
    Outcome::{Abort, Commit},
    Place, Producer, Protocol, SECOND, THIRD, start,
};
use crate::{
    harness::{Cluster, eventually},
    kafka::groups::plain::outsider,
};

in_both_protocols!(
    what_was_decided_is_finished_and_what_was_open_is_aborted,
    a_commit_that_the_survivor_never_heard_of_is_aborted_everywhere,
);

async fn recover_from_node_1(cluster: &mut Cluster) {
    cluster.kill_all();
    cluster.recover(1, "--yes").run().await.success();
    cluster.restart(1).await;
}

async fn wait_for_position(client: &mut Client, place: Place) -> i64 {
    eventually("the group's offset is stable", async || client.position(place).await).await
}

async fn what_was_decided_is_finished_and_what_was_open_is_aborted(protocol: Protocol) {
    // It can take no marker without node 2.
    const PAIR: Place = ("pair", 0);
    let (mut cluster, mut client) = start(3).await;
    cluster.create_topic_on("pair", &[2, 1], &[]).await;
    let mut decided = Producer::start(&client, "decided", protocol).await;
    let mut open = Producer::start(&client, "open", protocol).await;
    open.transact(&[(FIRST, "earlier")], Commit).await;
    for place in [FIRST, PAIR] {
        open.write(place, "dropped").await.unwrap();
        decided.write(place, "kept").await.unwrap();
    }
    open.stage(&outsider(), FIRST, 9).await.unwrap();
    client.append(SECOND, "input").await;
    decided.stage(&outsider(), SECOND, 1).await.unwrap();
    cluster.kill(2);
    decided.decide(Commit).await.unwrap();
    assert_eq!(decided.state().await, "PrepareCommit");

    recover_from_node_1(&mut cluster).await;

    for (place, expected) in [(FIRST, &["earlier", "kept"][..]), (PAIR, &["kept"])] {
        client.wait_until_stable(place).await;
        assert_eq!(client.read(place).await, expected);
    }
    assert_eq!([wait_for_position(&mut client, FIRST).await, wait_for_position(&mut client, SECOND).await], [-1, 1]);
    assert_eq!(open.produce(FIRST, "stray").await, Err(InvalidProducerEpoch));
    assert_eq!(open.end(Commit).await, Err(protocol.fenced()));
    let mut heir = Producer::start(&client, "open", protocol).await;
    assert_ne!(heir.identity.id, open.identity.id);
    heir.transact(&[(PAIR, "later")], Commit).await;
    assert_eq!(client.read(PAIR).await, ["kept", "later"]);
}

async fn a_commit_that_the_survivor_never_heard_of_is_aborted_everywhere(protocol: Protocol) {
    let (mut cluster, mut client) = start(3).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    producer.transact(&[(FIRST, "earlier")], Commit).await;
    producer.write(FIRST, "lost").await.unwrap();
    producer.write(SECOND, "lost").await.unwrap();
    producer.stage(&outsider(), FIRST, 9).await.unwrap();
    cluster.kill(1);
    producer.transact(&[(THIRD, "lost")], Commit).await;
    producer.transact(&[(FIRST, "lost")], Abort).await;

    recover_from_node_1(&mut cluster).await;

    for (place, expected) in [(FIRST, &["earlier"][..]), (SECOND, &NOTHING), (THIRD, &NOTHING)] {
        client.wait_until_stable(place).await;
        assert_eq!(client.read(place).await, expected);
    }
    assert_eq!(wait_for_position(&mut client, FIRST).await, -1);
    // Under version 2, its epoch is one that the survivor has never given out.
    assert_eq!(producer.produce(THIRD, "stray").await, Err(InvalidProducerEpoch));
    assert_eq!(producer.end(Commit).await, Err(protocol.fenced()));
}

#[tokio::test]
async fn a_survivor_that_was_behind_commits_what_has_its_marker_elsewhere() {
    const BEHIND: Place = ("behind", 0);
    const CURRENT: Place = ("current", 0);
    let mut cluster = Cluster::start(5).await;
    cluster.create_topic_on("behind", &[4, 5, 1], &[]).await;
    cluster.create_topic_on("current", &[2, 3], &[]).await;
    let mut client = Client::of(&cluster);
    // There are so many that nodes 4 and 5 take decisions of both kinds with them, and leave others.
    let mut producers = Vec::new();
    for (number, protocol) in (0..40).zip(Protocol::BOTH.into_iter().cycle()) {
        let mut producer = Producer::start(&client, &format!("payments-{number}"), protocol).await;
        let (value, outcome) = if number % 3 == 0 { ("dropped", Abort) } else { ("kept", Commit) };
        producer.write(BEHIND, value).await.unwrap();
        producer.write(CURRENT, value).await.unwrap();
        producers.push((producer, outcome));
    }
    cluster.kill(1);
    let go_on = async |(producer, outcome): &mut (Producer, _)| {
        producer.end(*outcome).await.unwrap();
        // So the marker that has to be found is not its producer's last.
        producer.transact(&[(CURRENT, "dropped")], Abort).await;
    };
    join_all(producers.iter_mut().map(go_on)).await;

    cluster.kill_together(&[4, 5]);
    cluster.restart(1).await;
    cluster.cli("node remove 4 5 --lost --yes").run().await.success();

    client.wait_until_stable(BEHIND).await;
    for (place, end) in [(BEHIND, 80), (CURRENT, 160)] {
        assert_eq!(client.read(place).await, ["kept"; 26], "{place:?}");
        assert_eq!(client.ends(place).await, (end, end), "{place:?}");
    }
}
