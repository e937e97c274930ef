//! `flotilla node remove --lost`, where a partition has no other replica.

use super::{consume, lines, produce};
use crate::{
    cli::assert_rows,
    harness::{Cluster, eventually},
};

#[tokio::test]
async fn giving_up_a_sole_replica_is_previewed_needs_a_yes_and_is_called_emptying() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("alone", &[3], &[]).await;
    cluster.create_topic_on("pair", &[1, 3], &[]).await;
    cluster.create_topic_on("spread", &[1, 2, 3], &[]).await;
    for topic in ["alone", "pair"] {
        produce(&cluster, topic, 0..5).await;
    }
    cluster.kill(3);
    eventually("node 3 is missed", async || !cluster.grpc(1).cluster().await.unwrap().nodes[2].up).await;
    let remove =
        |flags: &str| cluster.cli(&format!("node remove 3 --lost {flags} --bootstrap-server {}", cluster.address(1)));

    let refused = remove("").run().await;
    refused.failure(2, &["--yes"]);
    assert_rows(&refused.stderr, &["alone 0 will be EMPTIED: no replica is left"]);
    assert!(!refused.stderr.contains("spread"), "{}", refused.stderr);
    assert_eq!(cluster.grpc(1).cluster().await.unwrap().nodes.len(), 3);

    let report = remove("--yes").run().await.success();
    let (emptied, restored) = report.split_once("were restored").unwrap();
    assert!(emptied.lines().any(|line| line.starts_with("alone") && line.ends_with("EMPTIED")), "{report}");
    assert!(restored.contains("pair") && !restored.contains("alone"), "{report}");
    assert_eq!(consume(&cluster, "pair --from-beginning --until-end").await, lines(0..5));
}

#[tokio::test]
async fn a_node_that_came_back_empty_is_no_survivor() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("alone", &[3], &[]).await;
    produce(&cluster, "alone", 0..5).await;
    cluster.kill(3);
    cluster.wipe(3);
    cluster.restart(3).await;

    let refused = cluster.cli("node remove 3 --lost").run().await;
    refused.failure(2, &["--yes"]);
    assert_rows(&refused.stderr, &["alone 0 will be EMPTIED: no replica is left"]);
    let report = cluster.cli("node remove 3 --lost --yes").run().await.success();
    assert!(report.lines().any(|line| line.starts_with("alone") && line.ends_with("EMPTIED")), "{report}");
}
