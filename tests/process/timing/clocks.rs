//! One wrong clock deletes nothing, and leaves no trace.

use std::time::{Duration, SystemTime};

use super::{run, start, status_says};
use crate::{
    access::secured::{ADMIN, Secured},
    console::{console, http::get, monitoring::total},
    harness::{Cluster, eventually, keyed, throughout},
};

const YEAR_SECONDS: i64 = 365 * 86_400;

async fn create_topics(cluster: &Cluster, nodes: &[u32]) {
    cluster.create_topic_on("week", nodes, &[("retention.ms", "7d")]).await;
    cluster.create_topic_on("latest", nodes, &[("cleanup.policy", "compact")]).await;
}

/// Through node 1, which leads both topics.
async fn write(cluster: &Cluster, value: &'static str) {
    cluster.wait_settled("week").await;
    cluster.wait_settled("latest").await;
    cluster.grpc(1).append("week", value).await.unwrap();
    cluster.grpc(1).produce("latest", [keyed("key", value)]).await.unwrap();
}

async fn assert_keeps(cluster: &Cluster, expected: &[&str]) {
    throughout(Duration::from_secs(3), async || assert_eq!(cluster.grpc(1).read_values("week").await, expected)).await;
}

async fn assert_cleaning_runs(cluster: &Cluster, last: &str) {
    run(cluster, "topic alter week --config retention.ms=2s --yes").await;
    eventually("retention runs", async || cluster.grpc(1).read_values("week").await.is_empty()).await;
    eventually("compaction runs", async || cluster.grpc(1).read_values("latest").await == [last]).await;
}

async fn one_of_three_is_wrong_by(seconds: i64, direction: &str) {
    let mut cluster = start().await;
    create_topics(&cluster, &[1, 2, 3]).await;
    write(&cluster, "before").await;
    cluster.set_clock_ahead(1, seconds);
    cluster.restart(1).await;
    write(&cluster, "during").await;
    assert_keeps(&cluster, &["before", "during"]).await;

    let node = status_says(&cluster, &format!("s {direction} the other nodes' clocks"), 1).await;
    assert!((node["clock_skew_ms"].as_i64().unwrap() / 1000 - seconds).abs() < 60, "{node}");
    assert!((total(&cluster, "clock_skew_seconds").await - YEAR_SECONDS as f64).abs() < 60.0);
    assert!(get(&console(&cluster, 2).await).expect(200).await.contains("Wrong clock"));

    cluster.set_clock_ahead(1, 0);
    status_says(&cluster, "healthy", 1).await;
    write(&cluster, "after").await;
    assert_keeps(&cluster, &["before", "during", "after"]).await;
    let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    for record in cluster.grpc(1).read("week", 0).await.unwrap() {
        assert!((record.timestamp_ms - now_ms).abs() < 600_000, "{record:?} has a wrong date");
    }
    assert_cleaning_runs(&cluster, "after").await;
}

#[tokio::test]
async fn a_node_starts_a_year_ahead() {
    one_of_three_is_wrong_by(YEAR_SECONDS, "ahead of").await;
}

#[tokio::test]
async fn a_node_starts_a_year_behind() {
    one_of_three_is_wrong_by(-YEAR_SECONDS, "behind").await;
}

#[tokio::test]
async fn two_nodes_that_cannot_tell_which_is_right_delete_nothing_and_clean_up_afterwards() {
    let mut cluster = start().await;
    create_topics(&cluster, &[1, 2, 3]).await;
    write(&cluster, "before").await;
    cluster.kill_all();
    cluster.set_clock_ahead(1, YEAR_SECONDS);
    cluster.spawn(2);
    cluster.restart(1).await;
    write(&cluster, "during").await;
    assert_keeps(&cluster, &["before", "during"]).await;

    cluster.set_clock_ahead(1, 0);
    cluster.restart(3).await;
    write(&cluster, "after").await;
    assert_keeps(&cluster, &["before", "during", "after"]).await;
    assert_cleaning_runs(&cluster, "after").await;
}

#[tokio::test]
async fn a_lone_node_whose_clock_was_set_back_deletes_nothing_once_it_is_right() {
    let cluster = Cluster::plan(1).with_faulty_disks().launch().await;
    create_topics(&cluster, &[1]).await;
    write(&cluster, "before").await;
    cluster.set_clock_ahead(1, -YEAR_SECONDS);
    write(&cluster, "during").await;
    cluster.set_clock_ahead(1, 0);
    assert_keeps(&cluster, &["before", "during"]).await;
}

#[tokio::test]
async fn a_node_whose_clock_is_behind_lets_no_expired_certificate_in() {
    let secured = Secured::plan(Cluster::plan(3).with_faulty_disks()).await.launch().await;
    secured.admin("user create guest --out guest --valid-for 5m").await;
    let at_node_1 = format!("topic list --bootstrap-server {}", secured.cluster.address(1));
    secured.run("guest", &at_node_1).await;
    // Ten minutes pass everywhere but on node 1.
    [2, 3].into_iter().for_each(|node| secured.cluster.set_clock_ahead(node, 600));
    let is_refused = async || secured.cli("guest", &at_node_1).run().await.stderr.contains("has expired");
    eventually("node 1 refuses the certificate", is_refused).await;
    secured.admin(&at_node_1).await;
}

#[tokio::test]
async fn a_node_whose_clock_is_outside_its_certificate_names_the_clock_and_deletes_nothing() {
    let mut secured = Secured::plan(Cluster::plan(3).with_faulty_disks()).await.launch().await;
    secured.admin("topic create week --partitions 1 --config retention.ms=7d").await;
    secured.cli(ADMIN, "produce week").stdin("kept\n").run().await.success();
    secured.cluster.kill(1);
    for (years, cause) in [(2, "expired at"), (-1, "is not valid yet")] {
        secured.cluster.set_clock_ahead(1, years * YEAR_SECONDS);
        let serve = secured.cluster.on_disk_of(1, secured.cluster.serve(1));
        serve.run().await.failure(2, &[cause, "by a clock that says"]);
    }
    secured.cluster.set_clock_ahead(1, 0);
    secured.cluster.spawn(1);
    secured.wait_healthy().await;
    assert_eq!(secured.admin("consume week --from-beginning --until-end").await, "kept\n");
}

#[tokio::test]
async fn the_charts_of_a_node_with_a_wrong_clock_go_by_the_time_of_the_cluster() {
    let cluster = start().await;
    cluster.set_clock_ahead(1, YEAR_SECONDS);
    status_says(&cluster, "ahead of", 1).await;
    cluster.create_topic_on("elsewhere", &[2], &[]).await;
    eventually("node 1 charts the traffic of node 2", async || {
        cluster.grpc(2).append("elsewhere", "x").await.unwrap();
        let page = get(&console(&cluster, 1).await).expect(200).await;
        let (_, peak) = page.split_once("Records, with a peak of ").unwrap();
        !peak.starts_with("0/s") && !peak.starts_with("0 ")
    })
    .await;
}
