//! Slow is only slow: an idle partition takes a write, a dead leader is replaced, and it comes back into sync.

use std::time::Duration;

use crate::harness::{Cluster, eventually, values};

const TOPIC: &str = "events";

async fn start() -> Cluster {
    let cluster = Cluster::plan(3).with_faulty_disks().proxied().await.launch().await;
    cluster.create_topic_on(TOPIC, &[1, 2, 3], &[]).await;
    cluster
}

/// Through node 2, which no test stops. A write whose outcome is unknown is made again.
async fn write(cluster: &Cluster, value: &'static str) {
    eventually(&format!("{value:?} is acknowledged"), async || cluster.grpc(2).append(TOPIC, value).await).await;
}

async fn assert_all_are_stored(cluster: &Cluster, expected: &[&str]) {
    let stored = eventually("the topic is read", async || cluster.grpc(2).read(TOPIC, 0).await).await;
    let mut found = values(&stored);
    found.dedup();
    assert_eq!(found, expected);
}

async fn fails_over_and_back(mut cluster: Cluster) {
    write(&cluster, "before").await;
    cluster.kill(1);
    write(&cluster, "without node 1").await;
    cluster.spawn(1);
    let is_back = async || cluster.grpc(2).partition(TOPIC, 0).await.is_ok_and(|it| it.leader == Some(1));
    eventually("node 1 leads again", is_back).await;
    write(&cluster, "after").await;
    assert_all_are_stored(&cluster, &["before", "without node 1", "after"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_fsync_takes_600_ms() {
    let cluster = start().await;
    cluster.ids().into_iter().for_each(|node| cluster.slow_fsyncs(node, Duration::from_millis(600)));
    fails_over_and_back(cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_round_trip_takes_450_ms() {
    let cluster = start().await;
    cluster.set_round_trip(Duration::from_millis(450));
    fails_over_and_back(cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_node_gets_the_processor_only_every_600_ms() {
    let mut cluster = start().await;
    let [first, _second, _third] = [1, 2, 3].map(|node| cluster.starve(node, Duration::from_millis(600)));
    write(&cluster, "before").await;
    drop(first);
    cluster.kill(1);
    write(&cluster, "without node 1").await;
    assert_all_are_stored(&cluster, &["before", "without node 1"]).await;
}
