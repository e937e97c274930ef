//! A group's offsets inside a transaction.

use kafka_protocol::{
    ResponseError::*,
    messages::{GroupId, LeaveGroupRequest, consumer_group_heartbeat_request::TopicPartitions},
};

use super::{
    FIRST,
    Outcome::{Abort, Commit},
    Producer, Protocol, SECOND, THIRD,
    requests::GROUP,
    start,
};
use crate::{
    harness::eventually,
    kafka::{
        groups::plain::{self, DIRECT_JOIN, beat, heartbeat, join, outsider, sync},
        wire::Kafka,
    },
};

in_both_protocols!(
    offsets_are_unstable_until_their_transaction_ends,
    the_commit_that_was_written_later_wins,
    a_classic_member_commits_until_its_generation_is_over,
    a_kip_848_member_commits_until_it_has_given_the_partition_up,
);

async fn offsets_are_unstable_until_their_transaction_ends(protocol: Protocol) {
    let (cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    client.commit(FIRST, 1).await;
    client.commit(THIRD, 1).await;
    let mut kafka = Kafka::to(&cluster, 1).await;

    for (outcome, expected) in [(Abort, [1, -1]), (Commit, [5, 6])] {
        producer.stage(&outsider(), FIRST, 5).await.unwrap();
        producer.stage(&outsider(), SECOND, 6).await.unwrap();

        assert_eq!(kafka.committed(GROUP).await, Ok(vec![1, -1, 1]));
        for (place, position) in
            [(FIRST, Err(UnstableOffsetCommit)), (SECOND, Err(UnstableOffsetCommit)), (THIRD, Ok(1))]
        {
            assert_eq!(client.position(place).await, position);
        }
        let all = kafka.call(&plain::fetch_all(&[GROUP]).with_require_stable(true), 9).await;
        let found = all.groups[0].topics[0].partitions.iter().map(|it| (it.committed_offset, it.error_code));
        assert_eq!(Vec::from_iter(found), [(-1, 88), (-1, 88), (1, 0)]);

        producer.end(outcome).await.unwrap();
        assert_eq!([client.position(FIRST).await, client.position(SECOND).await], expected.map(Ok));
    }
}

async fn the_commit_that_was_written_later_wins(protocol: Protocol) {
    let (_cluster, mut client) = start(1).await;
    let mut earlier = Producer::start(&client, "earlier", protocol).await;
    let mut later = Producer::start(&client, "later", protocol).await;
    earlier.stage(&outsider(), FIRST, 9).await.unwrap();
    client.commit(FIRST, 1).await;
    client.commit(SECOND, 9).await;
    earlier.stage(&outsider(), SECOND, 2).await.unwrap();
    earlier.stage(&outsider(), THIRD, 9).await.unwrap();
    later.stage(&outsider(), THIRD, 3).await.unwrap();

    later.end(Commit).await.unwrap();
    earlier.end(Commit).await.unwrap();

    for (place, offset) in [(FIRST, 1), (SECOND, 2), (THIRD, 3)] {
        assert_eq!(client.position(place).await, Ok(offset));
    }
    // A later one that is aborted takes nothing from an earlier one.
    earlier.stage(&outsider(), FIRST, 4).await.unwrap();
    later.stage(&outsider(), FIRST, 9).await.unwrap();
    earlier.end(Commit).await.unwrap();
    assert_eq!(client.position(FIRST).await, Err(UnstableOffsetCommit));
    later.end(Abort).await.unwrap();
    assert_eq!(client.position(FIRST).await, Ok(4));
}

async fn a_classic_member_commits_until_its_generation_is_over(protocol: Protocol) {
    let (cluster, client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    let mut kafka = Kafka::to(&cluster, 1).await;
    let before = kafka.found_group(GROUP).await;
    let mut rival = Kafka::to(&cluster, 1).await;
    rival.send(&join(GROUP), DIRECT_JOIN).await;
    let is_rebalancing = async || kafka.call(&heartbeat(GROUP, &before), 4).await.error_code == 27;
    eventually("a rebalance begins", is_rebalancing).await;
    // Kafka Streams commits what is being revoked.
    assert_eq!(producer.stage(&before, SECOND, 1).await, Ok(()));

    kafka.send(&join(GROUP).with_member_id(before.0.clone()), DIRECT_JOIN).await;
    let (after, newcomer) = (kafka.joined().await, rival.joined().await);
    kafka.call(&sync(GROUP, &after, &[(&after, &[0]), (&newcomer, &[1, 2])]), 5).await;

    assert_eq!(producer.stage(&before, FIRST, 9).await, Err(IllegalGeneration));
    assert_eq!(producer.stage(&after, FIRST, 2).await, Ok(()));
    assert_eq!(producer.stage(&after, SECOND, 9).await, Err(IllegalGeneration));
    // A producer that names no member is not checked.
    assert_eq!(producer.stage(&outsider(), THIRD, 3).await, Ok(()));
    let leave = LeaveGroupRequest::default().with_group_id(plain::id(GROUP)).with_member_id(newcomer.0.clone());
    rival.call(&leave, 2).await;
    assert_eq!(producer.stage(&newcomer, SECOND, 9).await, Err(UnknownMemberId));
    producer.end(Commit).await.unwrap();
    assert_eq!(kafka.committed(GROUP).await, Ok(vec![2, 1, 3]));
}

async fn a_kip_848_member_commits_until_it_has_given_the_partition_up(protocol: Protocol) {
    let (cluster, mut client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", protocol).await;
    let mut kafka = Kafka::to(&cluster, 1).await;
    let events = TopicPartitions::default().with_topic_id(kafka.topic("events").await.topic_id);
    let before = ("first".into(), kafka.call(&beat(GROUP, &("first".into(), 0)), 1).await.member_epoch);
    kafka.call(&beat(GROUP, &("second".into(), 0)), 1).await;
    let share = kafka.call(&beat(GROUP, &before), 1).await.assignment.unwrap().topic_partitions.remove(0).partitions;
    let (kept, lost) = (("events", share[0]), ("events", (0..3).find(|number| !share.contains(number)).unwrap()));
    assert_eq!(producer.stage(&before, lost, 1).await, Ok(()));

    let letting_go = beat(GROUP, &before).with_topic_partitions(Some(vec![events.with_partitions(share)]));
    let after = ("first".into(), kafka.call(&letting_go, 1).await.member_epoch);

    for stale in [&before, &after, &("first".into(), 99)] {
        assert_eq!(producer.stage(stale, lost, 9).await, Err(IllegalGeneration), "{stale:?}");
    }
    assert_eq!(producer.stage(&("nobody".into(), after.1), kept, 9).await, Err(UnknownMemberId));
    assert_eq!(producer.stage(&after, kept, 2).await, Ok(()));
    // The partition's next owner has to wait for the transaction.
    assert_eq!(client.position(lost).await, Err(UnstableOffsetCommit));
    producer.end(Commit).await.unwrap();
    assert_eq!([client.position(lost).await, client.position(kept).await], [Ok(1), Ok(2)]);
}

#[tokio::test]
async fn one_group_too_many_is_refused_for_good_so_that_the_client_does_not_retry() {
    let (_cluster, client) = start(1).await;
    let mut producer = Producer::start(&client, "payments", Protocol::Old).await;
    for number in 1..=17 {
        let request = producer.identity.add_offsets().with_group_id(GroupId(format!("group-{number}").into()));
        assert_eq!(producer.ask(&request, 0).await.err(), (number > 16).then_some(InvalidRequest));
    }
    producer.end(Abort).await.unwrap();
}
