//! Bursts of commits, and commits that overtake each other.

use kafka_protocol::messages::OffsetCommitRequest;

use super::{
    cluster_with_events,
    plain::{Seat, commit, outsider},
};
use crate::{
    console::{http_flag, monitoring::total},
    harness::Cluster,
    kafka::wire::{Kafka, frame},
};

/// Commits each offset in turn, in partition 0.
fn burst(group: &str, seat: &Seat, offsets: impl Iterator<Item = i64>) -> Vec<u8> {
    offsets.flat_map(|offset| frame(&commit(group, seat, &[(0, offset)]), 9)).collect()
}

async fn read_answers(kafka: &mut Kafka, count: usize) {
    for _ in 0..count {
        assert_eq!(kafka.receive::<OffsetCommitRequest>(9).await.topics[0].partitions[0].error_code, 0);
    }
}

#[tokio::test]
async fn a_burst_of_commits_shares_its_writes_and_takes_effect_in_order() {
    let cluster = Cluster::plan(1);
    let flag = http_flag(&cluster);
    let cluster = cluster.with_flags(&flag).launch().await;
    cluster.create_topic("events", 3).await;
    let mut kafka = Kafka::to(&cluster, 1).await;
    let seat = kafka.found_group("app").await;
    let before = total(&cluster, "fsync_duration_seconds_count").await;

    kafka.send_bytes(&burst("app", &seat, (1..=1000).rev())).await;
    read_answers(&mut kafka, 1000).await;

    assert!(total(&cluster, "fsync_duration_seconds_count").await - before < 1000.0);
    assert_eq!(kafka.committed("app").await.unwrap()[0], 1);
}

#[tokio::test]
async fn commits_that_were_queued_on_a_closed_connection_do_not_undo_a_later_one() {
    let cluster = cluster_with_events(1).await;
    let member = Kafka::to(&cluster, 1).await.found_group("joined").await;
    for (group, seat) in [("joined", member), ("assigned by hand", outsider())] {
        for round in 1..=5 {
            let (mut old, latest) = (Kafka::to(&cluster, 1).await, round * 1000);
            old.send_bytes(&burst(group, &seat, latest - 500..latest)).await;
            drop(old);

            let mut new = Kafka::to(&cluster, 1).await;
            assert_eq!(new.commit(&commit(group, &seat, &[(0, latest)])).await, [0]);
            for _ in 0..20 {
                assert_eq!(new.committed(group).await.unwrap()[0], latest);
            }
        }
        let mut deliberate = Kafka::to(&cluster, 1).await;
        deliberate.send_bytes(&burst(group, &seat, 1..=3)).await;
        read_answers(&mut deliberate, 3).await;
        assert_eq!(deliberate.committed(group).await.unwrap()[0], 3);
    }
}

#[tokio::test]
async fn a_members_commit_that_arrives_late_on_its_old_connection_moves_nothing() {
    let cluster = cluster_with_events(1).await;
    let mut old = Kafka::to(&cluster, 1).await;
    let seat = old.found_group("app").await;
    let mut new = Kafka::to(&cluster, 1).await;
    assert_eq!(new.commit(&commit("app", &seat, &[(0, 9)])).await, [0]);

    old.commit(&commit("app", &seat, &[(0, 5)])).await;

    assert_eq!(new.committed("app").await.unwrap()[0], 9);
    assert_eq!(new.commit(&commit("app", &seat, &[(0, 2)])).await, [0]);
    assert_eq!(new.committed("app").await.unwrap()[0], 2);
}
