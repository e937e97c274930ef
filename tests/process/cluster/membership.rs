//! Founding a cluster, joining it, and coming back to it with an empty disk.

use std::time::Duration;

use tokio::net::TcpStream;

use crate::harness::{Cluster, eventually, throughout, values};

/// Starts these nodes, and checks that they do not make a cluster.
async fn assert_they_only_wait(cluster: &mut Cluster, nodes: [u32; 2]) {
    for id in nodes {
        cluster.spawn(id);
        let address = cluster.addresses().peer(id);
        eventually("the node listens for peers", async || TcpStream::connect(address).await).await;
    }
    throughout(Duration::from_secs(3), async || {
        for id in nodes {
            assert!(!cluster.grpc(id).is_serving().await, "node {id} serves");
        }
    })
    .await;
}

#[tokio::test]
async fn founding_waits_for_every_listed_peer() {
    let mut cluster = Cluster::plan(3);

    assert_they_only_wait(&mut cluster, [1, 2]).await;
    cluster.restart(3).await;

    cluster.wait_healthy().await;
    assert_eq!(cluster.create_topic("events", 1).await.replication_factor, 3);
}

#[tokio::test]
async fn two_wiped_nodes_do_not_found_a_second_cluster() {
    let mut cluster = Cluster::start(3).await;
    let cluster_id = cluster.any().cluster().await.unwrap().cluster_id;
    cluster.kill(1);
    cluster.wipe(2);
    cluster.wipe(3);

    assert_they_only_wait(&mut cluster, [2, 3]).await;
    cluster.spawn(1);

    throughout(Duration::from_secs(3), async || {
        for id in cluster.ids() {
            if let Ok(seen) = cluster.grpc(id).cluster().await {
                assert_eq!(seen.cluster_id, cluster_id, "node {id} is in another cluster");
                assert_eq!(seen.controller, None, "a wiped node has voted on what it forgot");
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_wiped_node_rejoins_is_refilled_and_counts_again() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;
    cluster.any().append("events", "before").await.unwrap();

    cluster.wipe(1);
    cluster.restart(1).await;
    cluster.wait_healthy().await;
    cluster.wait_settled("events").await;
    assert_eq!(values(&cluster.copy_on(1, "events").await), ["before"]);

    // Neither the partition nor the controller has a majority now without the refilled node.
    cluster.kill(2);
    assert_eq!(cluster.any().append("events", "after").await.unwrap(), 1);
    cluster.create_topic("another", 1).await;
}

#[tokio::test]
async fn a_node_that_is_not_listed_joins_through_those_that_are() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("old", &[1, 2, 3], &[]).await;

    cluster.restart(4).await;
    cluster.wait_healthy().await;
    cluster.create_topic_on("new", &[4, 1, 2], &[]).await;

    cluster.grpc(4).append("old", "through the newcomer").await.unwrap();
    cluster.grpc(3).append("new", "to the newcomer").await.unwrap();
    assert_eq!(values(&cluster.copy_on(1, "old").await), ["through the newcomer"]);
    assert_eq!(values(&cluster.copy_on(4, "new").await), ["to the newcomer"]);
}
