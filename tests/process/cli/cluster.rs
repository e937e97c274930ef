//! `flotilla cluster status`.

use serde_json::json;

use super::{assert_rows, json};
use crate::harness::{Cluster, Running, eventually};

#[tokio::test]
async fn wait_rides_out_nodes_that_are_not_listening_yet() {
    let cluster = Cluster::plan(3);
    let refused = cluster.cli("cluster status --wait 500ms").run().await;
    refused.failure(1, &["not up after 500ms", &cluster.address(1).to_string()]);

    let waiting = Running::start(cluster.cli("cluster status --wait 60s"));
    let cluster = cluster.launch().await;
    let node = format!("2 {} up - 0 0 {} yes 0B", cluster.address(2), env!("CARGO_PKG_VERSION"));
    let status = waiting.finish().await.success();
    assert_rows(&status, &["Health healthy", "Topics 0"]);
    // The last two columns are the machine's own disk.
    assert!(status.lines().any(|line| line.split_whitespace().take(9).eq(node.split(' '))), "{status}");
}

#[tokio::test]
async fn a_node_that_waits_for_the_other_founders_is_not_called_unreachable() {
    let mut cluster = Cluster::plan(3);
    cluster.spawn(1);
    eventually("the node's reason is passed on", async || {
        let output = cluster.cli("cluster status").run().await;
        output.failure(1, &[]);
        if output.stderr.contains("starting") { Ok(()) } else { Err(output.stderr) }
    })
    .await;
}

#[tokio::test]
async fn a_dead_node_is_shown_and_fails_the_wait() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic("t", 3).await;
    cluster.kill(1);
    eventually("node 1 is reported", async || {
        let status = json(cluster.cli("cluster status --output json")).await;
        (&status["healthy"], &status["nodes"][0]["up"], &status["under_replicated_partitions"])
            == (&json!(false), &json!(false), &json!(3))
    })
    .await;

    let output = cluster.cli("cluster status --wait 1s").run().await;
    output.failure(1, &["not healthy after 1s", "node 1 is down"]);
    assert!(String::from_utf8(output.stdout).unwrap().contains("degraded"));
}
