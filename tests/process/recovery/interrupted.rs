//! What an operator is told of the transactions that were under way at a forced recovery.

use flotilla_proto::v1::Outcome;
use serde_json::Value;

use super::consume;
use crate::harness::{Cluster, Transactor, eventually};

#[tokio::test]
async fn the_recoveries_list_what_was_aborted_and_what_may_be_torn() {
    let mut cluster = Cluster::start(4).await;
    cluster.create_topic_on("kept", &[1], &[]).await;
    cluster.create_topic_on("lost", &[4], &[]).await;
    let start = async |id| Transactor::start(cluster.grpc(1).channel(), id).await;
    let (mut ended, mut decided, open) = (start("ended").await, start("decided").await, start("open").await);
    ended.write("kept", 0, &["ended"]).await;
    ended.end(Outcome::Commit).await.unwrap();
    decided.write("kept", 0, &["decided"]).await;
    decided.write("lost", 0, &["decided"]).await;
    open.write("kept", 0, &["open"]).await;

    // This commit is decided, and cannot end, because one of its partitions takes no marker.
    cluster.kill(4);
    eventually("the commit is decided", async || decided.end(Outcome::Commit).await).await;
    let removal = cluster.cli("node remove 4 --lost --yes").run().await;
    assert!(removal.success().contains("EMPTIED") && removal.stderr.contains("`flotilla node recoveries` lists"));

    let run = async |flags| cluster.cli(&format!("node recoveries {flags}")).run().await.success();
    let listed: Vec<Value> = serde_json::from_str(&run("--transactions --output json").await).unwrap();
    let outcomes = Vec::from_iter(listed.iter().map(|it| [&it["id"], &it["outcome"]]));
    assert_eq!(outcomes, [["decided", "committed"], ["open", "aborted"]]);
    let cuts: Value = serde_json::from_str(&run("--output json").await).unwrap();
    assert_eq!((cuts[0]["topic"].as_str(), &cuts[0]["time"]), (Some("lost"), &listed[0]["time"]));
    let text = run("").await;
    let has_row = |first, last| text.lines().any(|row| row.starts_with(first) && row.ends_with(last));
    assert!(has_row("lost", "EMPTIED") && has_row("decided", "committed") && has_row("open", "aborted"), "{text}");
    assert!(text.contains("may be torn"), "{text}");

    cluster.grpc(1).append("kept", "later").await.unwrap();
    let is_resolved = async || consume(&cluster, "kept --until-end").await == "ended\ndecided\nlater\n";
    eventually("the partition agrees with the list", is_resolved).await;
}
