//! One node's fsyncs take two seconds.

use std::time::Duration;

use flotilla_proto::v1::Partition;

use super::{start, status_says};
use crate::{
    console::{console, http::get, monitoring::reaches},
    harness::{Cluster, eventually, throughout},
};

async fn wait_until(cluster: &Cluster, topic: &str, what: &str, holds: impl Fn(&Partition) -> bool) {
    eventually(what, async || {
        let partition = cluster.grpc(2).partition(topic, 0).await.unwrap();
        if holds(&partition) { Ok(()) } else { Err(partition) }
    })
    .await;
}

fn is_aside(partition: &Partition) -> bool {
    partition.leader == Some(2) && partition.in_sync == [2, 3]
}

#[tokio::test]
async fn the_node_is_set_aside_where_enough_replicas_remain_and_returns_when_it_is_well() {
    let mut cluster = start().await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;
    cluster.create_topic_on("strict", &[1, 2, 3], &[("min.insync.replicas", "3")]).await;
    cluster.create_topic_on("alone", &[1], &[]).await;
    cluster.slow_fsyncs(1, Duration::from_secs(2));
    // After these the cluster is idle, and the node has to find out the rest by itself.
    for _ in 0..3 {
        cluster.grpc(2).append("events", "slow").await.unwrap();
    }
    wait_until(&cluster, "events", "node 1 is set aside", is_aside).await;
    wait_until(&cluster, "strict", "node 1 only follows", |it| it.leader == Some(2) && it.in_sync.len() == 3).await;
    cluster.grpc(2).append("alone", "it has no other replica").await.unwrap();

    let node = status_says(&cluster, "the disk of node 1 is slow, or has been", 1).await;
    assert_eq!((&node["slow_disk"], &node["leaders"]), (&true.into(), &1.into()));
    assert_ne!(cluster.grpc(2).cluster().await.unwrap().controller, Some(1));
    reaches(&cluster, 1, "disk_slow", 1.0).await;
    reaches(&cluster, 2, "disk_slow", 0.0).await;
    assert!(get(&console(&cluster, 2).await).expect(200).await.contains("Slow disk"));

    // No write waits for that disk any more, which one that never syncs at all shows.
    cluster.stall_fsyncs(1);
    throughout(Duration::from_secs(3), async || {
        cluster.grpc(2).append("events", "fast").await.unwrap();
        assert!(is_aside(&cluster.grpc(2).partition("events", 0).await.unwrap()));
    })
    .await;
    cluster.mend_disk(1);
    cluster.slow_fsyncs(1, Duration::from_secs(2));

    cluster.kill(3);
    wait_until(&cluster, "events", "node 1 is needed again", |it| it.in_sync == [1, 2]).await;
    cluster.restart(3).await;
    cluster.mend_disk(1);
    wait_until(&cluster, "events", "node 1 is back", |it| it.leader == Some(1) && it.in_sync.len() == 3).await;
    status_says(&cluster, "healthy", 1).await;
}
