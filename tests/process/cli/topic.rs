//! `flotilla topic`.

use serde_json::json;

use super::{assert_rows, json, node_with_topic};
use crate::harness::Cluster;

#[tokio::test]
async fn create_prints_the_values_in_effect() {
    let cluster = Cluster::start(3).await;
    let defaults = cluster.cli("topic create plain").run().await.success();
    assert_rows(&defaults, &["Created topic plain.", "Partitions 1", "Replication factor 3", "Retention 7d (168h)"]);
    assert_rows(&defaults, &["Name default/default/default/plain", "Size limit none", "Minimum in sync 2"]);

    let create = cluster.cli("topic create default/b/c/d --partitions 4 --replication-factor 2 --config segment.ms=1h");
    let chosen = create.args(["--retention", "36 hours", "--retention-bytes", "1.5 GiB"]).run().await.success();
    assert_rows(&chosen, &["Partitions 4", "Replication factor 2", "Retention 36h", "segment.ms 3600000"]);
    assert_rows(&chosen, &["Size limit 1.5 GiB (1610612736 bytes) a partition"]);
}

#[tokio::test]
async fn a_refused_topic_is_not_half_made() {
    let cluster = node_with_topic(1).await;
    for (arguments, phrase) in [
        ("a!b", "'!' is not allowed"),
        ("a/b", "tenant/product/component/topic"),
        ("\u{1b}[2J", r"\u{1b}[2J"),
        ("u --config retention.sm=1", "did you mean retention.ms?"),
        ("u --config max.message.bytes=1GB", "max.message.bytes cannot be"),
        ("u --replication-factor 2", "needs 2 nodes, and the cluster has 1"),
        ("u --partitions 0", "at least 1 partition"),
        ("u --partitions 100001", "the cluster's limit of 100000"),
        ("t", "already exists"),
    ] {
        cluster.cli(&format!("topic create {arguments}")).run().await.failure(1, &[phrase]);
    }
    assert_eq!(cluster.cli("kafka-topics --list").run().await.success(), "t\n");
}

#[tokio::test]
async fn list_and_describe_serve_people_and_programs() {
    let cluster = Cluster::start(1).await;
    assert_eq!(json(cluster.cli("topic list --output json")).await, json!([]));
    let description = "Commandes <b>payées</b> {0} %s \"ok\"";
    cluster.cli("topic create t --partitions 2 --description").arg(description).run().await.success();
    cluster.cli("produce t --partition 1").stdin("a\nb\n").run().await.success();

    assert_rows(&cluster.cli("topic list").run().await.success(), &[&format!("t 2 1 {description}")]);
    let listed = json(cluster.cli("topic list --output json")).await;
    assert_eq!((&listed[0]["name"], &listed[0]["description"]), (&json!("t"), &json!(description)));

    assert_rows(&cluster.cli("topic describe t").run().await.success(), &["0 1 1 1 0 0 0 B"]);
    let described = json(cluster.cli("topic describe default/default/default/t --output json")).await;
    assert_eq!(described["partitions"][1]["end_offset"], 2);
    assert_eq!(described["settings"]["retention.ms"], "604800000");
}

#[tokio::test]
async fn alter_changes_and_resets_settings() {
    let cluster = node_with_topic(1).await;
    let alter = async |flags: &str| cluster.cli(&format!("topic alter t {flags}")).run().await;
    for no_limit in ["forever", "-1"] {
        assert_rows(&alter("--retention 90m").await.success(), &["Retention 90m"]);
        assert_rows(&alter(&format!("--retention {no_limit}")).await.success(), &["Retention forever"]);
    }
    alter("--partitions 2 --config colour=red").await.failure(1, &["unknown setting"]);
    assert_rows(&alter("--reset retention.ms").await.success(), &["Retention 7d (168h)", "Partitions 1"]);
}

#[tokio::test]
async fn adding_partitions_warns_about_keys() {
    let cluster = node_with_topic(2).await;
    let grown = cluster.cli("topic alter t --partitions 3").run().await;
    assert_rows(&grown.success(), &["Partitions 3"]);
    assert!(grown.stderr.contains("keys map to other partitions"), "{}", grown.stderr);
    assert_eq!(cluster.cli("topic alter t --partitions 3").run().await.stderr, "");
    cluster.cli("topic alter t --partitions 2").run().await.failure(1, &["cannot have fewer"]);
}

#[tokio::test]
async fn delete_needs_a_yes() {
    let cluster = node_with_topic(1).await;
    cluster.cli("topic delete t").stdin("y\n").run().await.failure(2, &["--yes"]);
    assert_eq!(cluster.cli("topic delete t --yes").run().await.success(), "Deleted topic t.\n");
    for arguments in ["topic delete t --yes", "topic describe t", "topic trim t --before 0", "produce t", "consume t"] {
        cluster.cli(arguments).run().await.failure(1, &["topic t does not exist"]);
    }
}

#[tokio::test]
async fn trim_takes_an_offset_or_a_time() {
    let cluster = node_with_topic(2).await;
    let days = (0..4).map(|day| format!("{}\n", json!({"value": format!("day {day}"), "timestamp": day * 86_400_000})));
    cluster.cli("produce t --format json --partition 0").stdin(days.collect::<String>()).run().await.success();
    let trim = async |flags: &str| cluster.cli(&format!("topic trim t {flags}")).run().await;

    trim("--before 1").await.failure(1, &["partition 1 ends at offset 0", "--partition", "nothing was deleted"]);
    trim("--before 1 --partition 2").await.failure(1, &["no partition 2"]);
    assert_eq!(cluster.any().offsets("t").await.unwrap(), (0, 4));

    assert_rows(&trim("--before 1 --partition 0").await.success(), &["0 1 1"]);
    assert_rows(&trim("--before 1970-01-04T00:00:00Z").await.success(), &["0 2 3", "1 0 0"]);
    assert_eq!(cluster.any().read_values("t").await, ["day 3"]);
}
