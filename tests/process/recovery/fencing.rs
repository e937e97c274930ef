//! Nodes that come back with a data folder that the cluster has gone on without.

use std::fs;

use super::{consume, copy, lines, produce};
use crate::harness::{Cluster, eventually, values};

#[tokio::test]
async fn a_lost_node_that_returns_is_fenced_and_keeps_its_data() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic("events", 1).await;
    produce(&cluster, "events", 0..5).await;
    cluster.kill_all();
    cluster.recover(1, "--yes").run().await.success();
    cluster.restart(1).await;
    produce(&cluster, "events", 5..8).await;

    // Together they would be a majority of the cluster as they knew it.
    [2, 3].into_iter().for_each(|id| cluster.spawn(id));
    for id in [2, 3] {
        let log = cluster.wait_for_failure(id).await;
        assert!(
            log.contains(&format!("is fenced: node {id} was declared lost")) && log.contains("empty folder"),
            "{log}"
        );
    }
    assert_eq!(consume(&cluster, "events --from-beginning --until-end").await, lines(0..8));

    cluster.kill(1);
    cluster.spawn(2);
    assert!(cluster.wait_for_failure(2).await.contains("is fenced"), "it must remember, with no peer to tell it");
    fs::remove_file(cluster.data_dir(2).join("FENCED")).unwrap();
    let report = String::from_utf8(cluster.recover(2, "").run().await.stdout).unwrap();
    assert!(report.lines().any(|line| line.split_whitespace().take(3).eq(["events", "0", "5"])), "{report}");
}

#[tokio::test]
async fn a_node_that_was_only_frozen_stops_when_it_wakes() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("events", &[3, 1, 2], &[]).await;
    produce(&cluster, "events", 0..5).await;
    cluster.pause(3);
    let remove = || cluster.cli("node remove 3 --lost --yes --bootstrap-server").arg(cluster.address(1).to_string());
    eventually("it counts as down", async || remove().run().await.code == Some(0)).await;

    cluster.resume(3);

    assert!(cluster.wait_for_failure(3).await.contains("node 3 was declared lost"));
    produce(&cluster, "events", 5..8).await;
    assert_eq!(consume(&cluster, "events --from-beginning --until-end").await, lines(0..8));
}

#[tokio::test]
async fn a_node_that_starts_from_an_older_copy_rebuilds_instead_of_voting() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;
    cluster.any().append("events", "in the copy").await.unwrap();
    let backup = cluster.folder().join("backup");
    cluster.terminate(1).await;
    copy(&cluster.data_dir(1), &backup).await;
    cluster.restart(1).await;
    cluster.wait_healthy().await;
    cluster.wait_settled("events").await;
    cluster.kill(3);
    cluster.any().append("events", "on nodes 1 and 2 only").await.unwrap();
    // What node 2 has seen of node 1 must outlast a restart.
    cluster.terminate(2).await;
    cluster.wipe(1);
    copy(&backup, &cluster.data_dir(1)).await;

    cluster.spawn(2);
    eventually("node 2 is up", async || cluster.grpc(2).cluster().await).await;
    cluster.spawn(1);
    cluster.spawn(3);
    cluster.wait_healthy().await;

    assert!(cluster.log(1).contains("its data folder is an older copy"), "{}", cluster.log(1));
    assert!(cluster.data_dir(1).join("outdated-1").is_dir());
    cluster.wait_settled("events").await;
    assert_eq!(values(&cluster.copy_on(1, "events").await), ["in the copy", "on nodes 1 and 2 only"]);
}
