//! `flotilla node remove --lost`, while the controller has its majority.

use super::{consume, lines, produce};
use crate::harness::{Cluster, Load, eventually};

#[tokio::test]
async fn five_nodes_lose_two_under_load() {
    let mut cluster = Cluster::start(5).await;
    cluster.create_topic("events", 10).await;
    cluster.create_topic_on("stranded", &[4, 5, 1], &[]).await;
    produce(&cluster, "stranded", 0..5).await;
    let load = Load::start(&cluster, "events").await;
    load.wait_for_progress().await;
    cluster.cli("node remove 4 --lost").run().await.failure(1, &["node 4 is up"]);
    cluster.cli("node remove 9 --lost").run().await.failure(1, &["there is no node 9"]);

    cluster.kill_together(&[4, 5]);
    [4, 5].into_iter().for_each(|id| cluster.wipe(id));
    let report = cluster.cli("node remove 4 5 --lost --yes").run().await.success();
    assert!(report.lines().any(|line| line.starts_with("stranded")), "{report}");

    load.wait_for_progress().await;
    [4, 5].into_iter().for_each(|id| cluster.forget(id));
    cluster.wait_healthy().await;
    assert_eq!(cluster.any().partition("stranded", 0).await.unwrap().in_sync.len(), 3);
    [4, 5].into_iter().for_each(|id| cluster.spawn(id));
    cluster.wait_healthy().await;
    load.finish().await.check(&cluster).await;
    assert_eq!(consume(&cluster, "stranded --from-beginning --until-end").await, lines(0..5));
}

#[tokio::test]
async fn the_most_complete_survivor_is_chosen() {
    let mut cluster = Cluster::start(5).await;
    cluster.create_topic_on("events", &[4, 5, 1, 2], &[]).await;
    produce(&cluster, "events", 0..5).await;
    cluster.kill(1);
    produce(&cluster, "events", 5..10).await;
    cluster.kill_together(&[4, 5]);
    cluster.restart(1).await;

    cluster.cli("node remove 4,5 --lost --yes").run().await.success();

    let recoveries = cluster.cli("node recoveries --output json").run().await.success();
    let recovery = &serde_json::from_str::<serde_json::Value>(&recoveries).unwrap()[0];
    assert_eq!((recovery["node"].as_u64(), recovery["end_offset"].as_u64()), (Some(2), Some(10)));
    produce(&cluster, "events", 10..12).await;
    assert_eq!(consume(&cluster, "events --from-beginning --until-end").await, lines(0..12));
}

#[tokio::test]
async fn wiped_nodes_cost_data_only_with_the_operators_consent() {
    let mut cluster = Cluster::start(5).await;
    cluster.create_topic_on("three", &[4, 5, 1], &[]).await;
    cluster.create_topic_on("two", &[4, 1], &[]).await;
    produce(&cluster, "three", 0..5).await;
    produce(&cluster, "two", 0..5).await;
    cluster.kill_together(&[4, 5]);
    for id in [4, 5] {
        cluster.wipe(id);
        cluster.restart(id).await;
    }

    // Of two replicas, each has every committed record.
    produce(&cluster, "two", 5..8).await;
    assert_eq!(cluster.any().partition("two", 0).await.unwrap().in_sync.len(), 2);
    assert_eq!(consume(&cluster, "two --from-beginning --until-end").await, lines(0..8));
    assert_eq!(cluster.any().partition("three", 0).await.unwrap().leader, None);
    let advises = async || cluster.cli("cluster status").run().await.success().contains("node remove --lost");
    eventually("the status says what to do", advises).await;

    cluster.cli("node remove 4 5 --lost --yes").run().await.success();
    cluster.wait_healthy().await;
    assert_eq!(consume(&cluster, "three --from-beginning --until-end").await, lines(0..5));
}
