//! A replica that was away gets what it missed. Each is the preferred leader, so it proves that by serving it.

use flotilla_proto::v1::trim_partition_request::Before;

use crate::harness::{Cluster, Load};

#[tokio::test]
async fn a_replica_that_was_away_catches_up() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;

    cluster.kill(1);
    let stand_in = cluster.leader_of("events", 0).await;
    // More than one message between nodes holds.
    for filler in 0..40 {
        cluster.grpc(stand_in).append("events", vec![filler; 500_000]).await.unwrap();
    }
    let missed = cluster.copy_on(stand_in, "events").await;
    cluster.restart(1).await;
    cluster.wait_settled("events").await;

    assert_eq!(missed.len(), 40);
    assert!(cluster.copy_on(1, "events").await == missed, "node 1 has other records");
}

#[tokio::test]
async fn a_replica_catches_up_under_load_after_the_log_was_trimmed_past_it() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;
    let load = Load::start(&cluster, "events").await;
    load.wait_for_progress().await;

    cluster.kill(1);
    load.wait_for_progress().await;
    let (_, cut) = cluster.any().offsets("events").await.unwrap();
    load.wait_for_progress().await;
    cluster.any().trim("events", Before::Offset(cut)).await.unwrap();
    load.wait_for_progress().await;
    cluster.restart(1).await;
    cluster.wait_settled("events").await;
    load.wait_for_progress().await;

    let acknowledged = load.finish().await;
    assert_eq!(cluster.copy_on(1, "events").await[0].offset, cut);
    acknowledged.check_from(cut, &cluster).await;
}
