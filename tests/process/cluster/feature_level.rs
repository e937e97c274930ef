//! Raising the feature level. `scripts/test-upgrade` covers what needs the previous release's binary.

use std::fs;

use serde_json::{Value, json};

use crate::{
    cli::assert_rows,
    formats,
    harness::{Cluster, Load, eventually},
};

async fn status(cluster: &Cluster, node: u32) -> Value {
    let command = format!("cluster status --output json --bootstrap-server {}", cluster.address(node));
    serde_json::from_str(&cluster.cli(&command).run().await.success()).unwrap()
}

async fn assert_level(cluster: &Cluster, level: u32, is_waiting: bool) {
    for node in cluster.up() {
        let status = status(cluster, node).await;
        assert_eq!([&status["feature_level"], &status["upgrade_waiting"]], [&json!(level), &json!(is_waiting)]);
        assert_eq!(fs::read_to_string(cluster.data_dir(node).join("FORMAT")).unwrap(), format!("{level}\n"));
    }
}

#[tokio::test]
async fn a_new_cluster_and_a_node_that_joins_it_are_at_the_newest_level() {
    let mut cluster = Cluster::start(3).await;
    cluster.restart(4).await;
    cluster.wait_healthy().await;
    assert_level(&cluster, 2, false).await;
    assert_eq!(status(&cluster, 1).await["nodes"][3]["newest_feature_level"], 2);
    assert_eq!(cluster.cli("cluster upgrade").run().await.success(), "The cluster is at feature level 2 already\n");
}

#[tokio::test]
async fn an_upgrade_waits_for_consent_and_for_every_node() {
    let mut cluster = formats::first_release(Cluster::plan(3)).await;
    assert_level(&cluster, 1, true).await;
    let shown = cluster.cli("cluster status").run().await.success();
    assert_rows(&shown, &["Feature level 1"]);
    assert!(shown.contains("run `flotilla cluster upgrade`"), "{shown}");
    cluster.cli("cluster upgrade").run().await.failure(1, &["from 1 to 2 needs --yes", "no node can go back"]);
    let refusal = ["maintenance needs feature level 2", "flotilla cluster upgrade"];
    cluster.cli("node maintenance 1 on").run().await.failure(1, &refusal);
    let refusal = ["a grant on a transactional id needs feature level 2"];
    cluster.cli("acl grant app write --transactional-id default/*").run().await.failure(1, &refusal);

    cluster.kill(3);
    for node in [1, 2] {
        eventually("node 3 is missed", async || status(&cluster, node).await["upgrade_waiting"] == false).await;
    }
    cluster.cli("cluster upgrade --yes").run().await.failure(1, &["node 3 is down"]);
    assert_level(&cluster, 1, false).await;
}

#[tokio::test]
async fn a_node_that_held_a_higher_level_does_not_raise_the_cluster_that_it_joins() {
    let mut cluster = formats::first_release(Cluster::plan(3)).await;
    fs::create_dir(cluster.data_dir(4)).unwrap();
    fs::write(cluster.data_dir(4).join("FORMAT"), "2\n").unwrap();
    cluster.restart(4).await;
    cluster.wait_healthy().await;
    assert_level(&cluster, 1, true).await;
}

#[tokio::test]
async fn an_upgrade_loses_no_write_and_outlasts_a_crash() {
    let mut cluster = formats::first_release(Cluster::plan(3)).await;
    cluster.create_topic("during", 3).await;
    let load = Load::start(&cluster, "during").await;
    load.wait_for_progress().await;

    assert_eq!(cluster.cli("cluster upgrade --yes").run().await.success(), "Raised the feature level to 2\n");
    assert_level(&cluster, 2, false).await;
    load.wait_for_progress().await;
    cluster.restart_all().await;

    assert_level(&cluster, 2, false).await;
    load.wait_for_progress().await;
    load.finish().await.check(&cluster).await;
}
