//! Changing a cluster while it serves: adding and draining nodes, racks, and the number of replicas.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use flotilla_proto::v1::Node;

use crate::harness::{Cluster, Load, eventually};

async fn nodes(cluster: &Cluster) -> Vec<Node> {
    cluster.any().cluster().await.unwrap().nodes
}

async fn voters(cluster: &Cluster) -> Vec<u32> {
    nodes(cluster).await.into_iter().filter(|node| node.voter).map(|node| node.id).collect()
}

/// Waits until each node has this many replicas and leaders.
async fn wait_for_shares(cluster: &Cluster, replicas: u32, leaders: u32) {
    eventually("the nodes have equal shares", async || match nodes(cluster).await {
        nodes if nodes.iter().all(|node| (node.replicas, node.leaders) == (replicas, leaders)) => Ok(()),
        nodes => Err(nodes),
    })
    .await;
}

#[tokio::test]
async fn a_new_node_gets_its_share_and_another_is_drained_under_load() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic("events", 12).await;
    cluster.create_topic("notes", 4).await;
    cluster.cli("produce notes --partition 0").stdin("a\nb\n").run().await.success();
    cluster.cli("consume notes --group readers --from-beginning --max 1").run().await.success();
    let load = Load::start(&cluster, "events").await;
    load.wait_for_progress().await;
    cluster.cli("node remove 1").run().await.failure(1, &["has a replication factor of 3", "add a node first"]);

    cluster.restart(4).await;
    cluster.wait_healthy().await;
    wait_for_shares(&cluster, 12, 4).await;
    assert_eq!(voters(&cluster).await, [1, 2, 3]);

    let removal = cluster.cli("node remove 1").run().await;
    assert_eq!(removal.success(), "Removed node 1\n");
    assert!(removal.stderr.contains("replicas to move"), "{}", removal.stderr);
    assert!(cluster.wait_for_departure(1).await.contains("has been removed from its cluster"));
    cluster.wait_healthy().await;
    assert_eq!(voters(&cluster).await, [2, 3, 4]);
    let listed = cluster.cli("node list --output json").run().await.success();
    assert_eq!(serde_json::from_str::<serde_json::Value>(&listed).unwrap()[2]["replicas"], 16);

    // The newcomer has to be a full member now, of every group.
    cluster.kill(2);
    load.wait_for_progress().await;
    load.finish().await.check(&cluster).await;
    assert_eq!(cluster.cli("consume notes --group readers --until-end").run().await.success(), "b\n");
    cluster.spawn(1);
    assert!(cluster.wait_for_failure(1).await.contains("node 1 was removed from the cluster"));
}

#[tokio::test]
async fn a_move_is_throttled_and_can_be_called_off() {
    const MIB: usize = 1 << 20;
    let mut cluster = Cluster::plan(2).with_flags("--move-rate 2MiB").launch().await;
    cluster.create_topic_on("events", &[1], &[]).await;
    for _ in 0..20 {
        cluster.any().append("events", vec![b'x'; MIB / 2]).await.unwrap();
    }

    let started = Instant::now();
    cluster.cli("node remove 1 --no-wait").run().await.success();
    assert!(cluster.cli("node list").run().await.success().contains("draining"));
    let is_moving = async || cluster.any().partition("events", 0).await.unwrap().replicas == [2, 1];
    eventually("the replica is moving", is_moving).await;
    assert_eq!(cluster.any().append("events", "meanwhile").await.unwrap(), 20);
    cluster.cli("node remove 1 --cancel").run().await.success();
    cluster.wait_healthy().await;

    // A slow machine can only make it take longer.
    assert!(started.elapsed() > Duration::from_secs(4), "10 MiB moved in {:?}", started.elapsed());
    assert_eq!(cluster.copy_on(2, "events").await.len(), 21);
    eventually("the old replica is deleted", async || cluster.disk_bytes(1) < 5 * MIB as u64).await;
    cluster.terminate(1).await;
}

#[tokio::test]
async fn replicas_and_voters_spread_over_racks() {
    let mut cluster = Cluster::plan(3);
    for (id, rack) in [(1, "a"), (2, "a"), (3, "b")] {
        cluster = cluster.with_flags(&format!("--rack {rack}"));
        cluster.spawn(id);
    }
    cluster.wait_healthy().await;
    cluster.create_topic("before", 4).await;

    let mut cluster = cluster.with_flags("--rack c");
    cluster.restart(4).await;
    cluster.wait_healthy().await;
    cluster.create_topic("after", 4).await;

    for topic in ["before", "after"] {
        for partition in cluster.any().topic(topic).await.unwrap().partitions {
            let replicas = BTreeSet::from_iter(partition.replicas);
            assert!(replicas.len() == 3 && replicas.is_superset(&[3, 4].into()), "{topic} has {replicas:?}");
        }
    }
    assert_eq!(voters(&cluster).await, [1, 3, 4]);
}

#[tokio::test]
async fn the_replication_factor_changes_under_load() {
    let mut cluster = Cluster::start(3).await;
    cluster.cli("topic create events --partitions 3 --replication-factor 1").run().await.success();
    let load = Load::start(&cluster, "events").await;
    load.wait_for_progress().await;
    cluster.cli("topic alter events --replication-factor 4").run().await.failure(1, &["needs 4 nodes"]);

    cluster.cli("topic alter events --replication-factor 3").run().await.success();
    cluster.wait_healthy().await;
    wait_for_shares(&cluster, 3, 1).await;
    cluster.wipe(1);
    load.wait_for_progress().await;
    cluster.restart(1).await;

    cluster.cli("topic alter events --replication-factor 2").run().await.success();
    cluster.wait_healthy().await;
    // This also shows that leadership evens out after a restart.
    wait_for_shares(&cluster, 2, 1).await;
    load.finish().await.check(&cluster).await;
}

#[tokio::test]
async fn a_voter_that_stays_down_gives_its_vote_to_another_node() {
    let mut cluster = Cluster::start(4).await;
    assert_eq!(voters(&cluster).await, [1, 2, 3]);

    cluster.kill(3);
    eventually("node 4 votes", async || voters(&cluster).await == [1, 2, 4]).await;
    cluster.restart(3).await;
    cluster.wait_healthy().await;

    cluster.kill_together(&[2, 3]);
    cluster.create_topic_on("events", &[1, 4], &[]).await;
}
