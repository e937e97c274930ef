//! Each partition has one reader in a group.

use std::time::Duration;

use flotilla_proto::v1::{AlterTopicRequest, Start, Verdict};

use super::{
    GROUP, Subscriber, TOPIC, balanced, cluster_with_topic, committed, describe, fill, subscriber::shared_out,
};
use crate::harness::throughout;

#[tokio::test]
async fn three_groups_each_get_every_record() {
    let cluster = cluster_with_topic(3, 3).await;
    for partition in 0..3 {
        fill(&cluster.any(), partition, 1500 * u64::from(partition)..1500 * u64::from(partition + 1)).await;
    }
    let mut groups = Vec::new();
    for node in 1..=3 {
        let start = Start { group: format!("group-{node}"), until_end: true, ..balanced() };
        groups.push(Subscriber::join(&cluster.grpc(node), start).await);
    }

    // One after the other, so a group that is not reading holds no other back.
    for group in &mut groups {
        assert!(group.drain().await.into_iter().eq(0..4500));
    }
}

#[tokio::test]
async fn partitions_move_as_members_come_and_go_and_the_topic_grows() {
    let cluster = cluster_with_topic(3, 3).await;
    let (mortal, life) = Subscriber::join_mortal(cluster.address(1), balanced()).await;
    let mut members = vec![mortal];
    for (node, shares) in [(1, &[1, 2][..]), (2, &[1, 1, 1]), (3, &[0, 1, 1, 1])] {
        members.push(Subscriber::join(&cluster.grpc(node), balanced()).await);
        shared_out(&mut members, shares).await;
    }
    assert!(members[3].assignment.is_empty(), "the fourth is idle");
    let described = describe(&cluster.any(), GROUP).await.unwrap();
    assert_eq!(described.members.iter().map(|member| member.partitions).filter(|count| *count == 1).count(), 3);

    members.remove(1).leave().await;
    shared_out(&mut members, &[1, 1, 1]).await;

    life.abort();
    shared_out(&mut members[1..], &[1, 2]).await;

    let grow = AlterTopicRequest { name: TOPIC.into(), partitions: Some(4), ..Default::default() };
    cluster.any().admin().alter_topic(grow).await.unwrap();
    shared_out(&mut members[1..], &[2, 2]).await;
    for member in &mut members[1..] {
        for partition in member.assignment.clone() {
            fill(&cluster.any(), partition, 0..1).await;
            assert_eq!(member.next().await.at.partition, partition);
        }
    }
}

#[tokio::test]
async fn a_member_that_lost_a_partition_cannot_commit_for_it() {
    let cluster = cluster_with_topic(1, 2).await;
    let grpc = cluster.any();
    fill(&grpc, 0, 0..1).await;
    fill(&grpc, 1, 1..2).await;
    let mut slow = Subscriber::join(&grpc, balanced()).await;
    let held = slow.take(2).await;

    let mut newcomer = Subscriber::join(&grpc, balanced()).await;
    let moved = newcomer.next().await;
    let kept = *held.iter().find(|record| **record != moved).unwrap();

    assert!(!slow.commit(moved).await);
    assert_eq!(committed(&grpc).await, [0, 0]);
    assert!(slow.commit(kept).await && newcomer.commit(moved).await);
    assert_eq!(committed(&grpc).await, [1, 1]);
}

#[tokio::test]
async fn what_is_acknowledged_during_a_handover_is_not_delivered_again() {
    let cluster = cluster_with_topic(1, 2).await;
    let grpc = cluster.any();
    fill(&grpc, 0, 0..1).await;
    fill(&grpc, 1, 1..2).await;
    let mut first = Subscriber::join(&grpc, balanced()).await;
    let held = first.take(2).await;

    let finishing = async {
        first.until(|it| it.assignment.len() == 1).await;
        held.iter().for_each(|record| first.settle(record.at, Verdict::Done));
    };
    let (mut second, ()) = tokio::join!(Subscriber::join(&grpc, balanced()), finishing);
    second.until(|it| it.assignment.len() == 1).await;

    fill(&grpc, second.assignment[0], 2..3).await;
    assert_eq!(second.next().await.number, 2);
}

#[tokio::test]
async fn no_more_records_are_out_than_the_consumer_has_room_for() {
    let cluster = cluster_with_topic(1, 1).await;
    fill(&cluster.any(), 0, 0..100).await;
    let mut subscriber = Subscriber::join(&cluster.any(), Start { max_in_flight: 10, ..balanced() }).await;
    let first = subscriber.take(10).await;

    assert!(subscriber.commit(first[2]).await);

    assert!(subscriber.take(3).await.iter().map(|record| record.number).eq(10..13));
    throughout(Duration::from_millis(500), async || {
        subscriber.catch_up();
        assert_eq!(subscriber.records, []);
    })
    .await;
}
