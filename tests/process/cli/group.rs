//! `flotilla consume --group` and `flotilla group`.

use std::ops::Range;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{assert_rows, json, node_with_topic, shell};
use crate::harness::{Cluster, Running, eventually};

fn lines(numbers: Range<u64>) -> String {
    numbers.map(|number| format!("{number}\n")).collect()
}

async fn produce(cluster: &Cluster, numbers: Range<u64>) {
    cluster.cli("produce t --partition 0").stdin(lines(numbers)).run().await.success();
}

/// What a command prints, which must be all that it has to say.
async fn printed(cluster: &Cluster, arguments: &str) -> String {
    let output = cluster.cli(arguments).run().await;
    assert_eq!(output.stderr, "", "{arguments}");
    output.success()
}

async fn describe(cluster: &Cluster, group: &str) -> Value {
    json(cluster.cli(&format!("group describe {group} --output json"))).await
}

async fn committed(cluster: &Cluster, group: &str) -> u64 {
    describe(cluster, group).await["partitions"][0]["committed"].as_u64().unwrap()
}

#[tokio::test]
async fn each_run_carries_on_exactly_where_the_last_stopped() {
    let cluster = node_with_topic(2).await;
    produce(&cluster, 0..3000).await;
    for kind in ["balanced", "exclusive", "failover", "shared --max-in-flight 500"] {
        let consume = format!("consume t --group {} --type {kind}", &kind[..6]);
        assert_eq!(printed(&cluster, &format!("{consume} --from-beginning --max 3")).await, lines(0..3));
        assert_eq!(printed(&cluster, &format!("{consume} --from-beginning --max 1500")).await, lines(3..1503));
        assert_eq!(printed(&cluster, &format!("{consume} --until-end")).await, lines(1503..3000));
        assert_eq!(printed(&cluster, &format!("{consume} --until-end")).await, "");
    }
}

#[tokio::test]
async fn a_new_group_starts_where_consume_alone_would() {
    let cluster = node_with_topic(1).await;
    cluster.cli("produce t --format json").stdin(r#"{"value": "0", "timestamp": 1000}"#).run().await.success();
    produce(&cluster, 1..3).await;
    for (group, flags, start) in [
        ("a", "", 3),
        ("b", "--until-end", 0),
        ("c", "--from-beginning", 0),
        ("d", "--since 1h", 1),
        ("e", "--offset 2", 2),
    ] {
        printed(&cluster, &format!("consume t --group {group} --max 0 {flags}")).await;
        assert_eq!(committed(&cluster, group).await, start, "{flags}");
    }
    for _ in 0..2 {
        assert_eq!(printed(&cluster, "consume t --group passing --ephemeral --until-end").await, lines(0..3));
    }
    cluster.cli("topic trim t --before 2").run().await.success();
    let behind = cluster.cli("consume t --group b --until-end").run().await;
    assert_eq!(behind.success(), "2\n");
    assert!(behind.stderr.contains("missed 2 records"), "{}", behind.stderr);
}

#[tokio::test]
async fn records_that_are_missed_in_a_partition_that_was_added_are_reported() {
    let cluster = node_with_topic(1).await;
    printed(&cluster, "consume t --group g --until-end").await;
    cluster.cli("topic alter t --partitions 2").run().await.success();
    cluster.cli("produce t --partition 1").stdin(lines(0..3)).run().await.success();
    cluster.cli("topic trim t --partition 1 --before 2").run().await.success();
    let behind = cluster.cli("consume t --group g --until-end").run().await;
    assert_eq!(behind.success(), "2\n");
    assert!(behind.stderr.contains("missed 2 records in partition 1"), "{}", behind.stderr);
}

#[tokio::test]
async fn however_it_ends_only_what_was_read_is_acknowledged() {
    let cluster = node_with_topic(1).await;
    // Far more than a pipe holds.
    produce(&cluster, 0..100_000).await;
    let consume = |group: &str| format!("consume t --group {group} --from-beginning");
    let members = async |group| describe(&cluster, group).await["member_count"].clone();

    let mut interrupted = Running::start(cluster.cli(&consume("interrupted")));
    let seen = interrupted.prints("5000").await;
    interrupted.signal(Signal::SIGINT);
    interrupted.exits().await;
    assert_eq!(members("interrupted").await, 0);
    assert!(seen.starts_with(&lines(0..committed(&cluster, "interrupted").await)));
    let written = seen + &interrupted.finish().await.success();
    assert!(written == lines(0..written.lines().count() as u64));

    let headed = shell(&cluster.bootstrap(), &format!("flotilla {} | head -1", consume("headed"))).run().await;
    assert_eq!((headed.success().as_str(), headed.stderr.as_str()), ("0\n", ""));
    assert_eq!(committed(&cluster, "headed").await, 0);
    assert_eq!(members("headed").await, 0);

    let full = shell(&cluster.bootstrap(), &format!("flotilla {} >/dev/full", consume("full"))).run().await;
    full.failure(1, &["cannot write"]);
    assert_eq!(committed(&cluster, "full").await, 0);

    let mut killed = Running::start(cluster.cli(&consume("killed")));
    let seen = killed.prints("5000").await;
    killed.signal(Signal::SIGKILL);
    let written = seen.lines().count() + killed.finish().await.stdout.iter().filter(|byte| **byte == b'\n').count();
    eventually("it is dropped", async || members("killed").await == 0).await;
    assert!(committed(&cluster, "killed").await <= written as u64);
}

#[tokio::test]
async fn a_member_outlasts_its_node_and_shows_in_describe() {
    let mut cluster = node_with_topic(1).await;
    produce(&cluster, 0..2).await;
    let mut member = Running::start(cluster.cli("consume t --group g --type exclusive --from-beginning"));
    member.prints("1").await;
    eventually("it has caught up", async || describe(&cluster, "g").await["lag"] == 0).await;

    cluster.restart(1).await;
    produce(&cluster, 2..3).await;
    assert_eq!(member.prints("2").await, "2\n");

    eventually("it has caught up", async || describe(&cluster, "g").await["lag"] == 0).await;
    let id = describe(&cluster, "g").await["members"][0]["id"].as_str().unwrap().to_owned();
    let table = printed(&cluster, "group describe g").await;
    assert_rows(&table, &["Type exclusive", "State stable", "Members 1", &format!("t 0 3 3 0 {id}")]);
    for (arguments, cause) in [
        ("consume t --group g --type exclusive", "already has its consumer"),
        ("consume t --group g", "types cannot mix"),
        ("group reset g --topic t --to earliest", "active members"),
        ("group delete g", "active members"),
    ] {
        cluster.cli(arguments).run().await.failure(1, &[cause, "group describe"]);
    }
    member.signal(Signal::SIGTERM);
    assert_eq!(member.finish().await.success(), "");
}

#[tokio::test]
async fn a_record_that_keeps_timing_out_is_dead_lettered() {
    let cluster = node_with_topic(1).await;
    cluster.create_topic("failed", 1).await;
    // It cannot be written out while nobody reads.
    let poison = "x".repeat(500_000);
    cluster.any().append("t", poison.clone()).await.unwrap();
    let consume = "consume t --group g --type shared --ack-timeout 500ms --dead-letter failed --max-attempts 2";

    let _stuck = Running::start(cluster.cli(&format!("{consume} --from-beginning")));

    assert!(printed(&cluster, "consume failed --from-beginning --max 1").await == poison + "\n");
}

#[tokio::test]
async fn a_group_is_reset_listed_and_deleted() {
    let cluster = node_with_topic(2).await;
    assert_eq!(json(cluster.cli("group list --output json")).await, json!([]));
    cluster
        .cli("produce t --partition 0 --format json")
        .stdin(r#"{"value": "0", "timestamp": 1}"#)
        .run()
        .await
        .success();
    produce(&cluster, 1..10).await;
    printed(&cluster, "consume t --group g --from-beginning --max 4").await;
    assert_rows(&printed(&cluster, "group describe g").await, &["Lag 6", "t 0 4 10 6 -", "t 1 0 0 0 -"]);

    let rehearsal = cluster.cli("group reset g --topic t --to latest --dry-run").run().await;
    assert_rows(&rehearsal.success(), &["PARTITION PREVIOUS OFFSET", "0 4 10", "1 0 0"]);
    let mut previous = 4;
    for (to, offset) in [("latest", 10), ("EARLIEST", 0), ("10", 10), ("1h", 1), ("7", 7)] {
        let moves = json(cluster.cli(&format!("group reset g --topic t --partition 0 --to {to} --output json"))).await;
        assert_eq!(moves, json!([{"partition": 0, "previous": previous, "offset": offset}]), "{to}");
        previous = offset;
    }
    assert_eq!(printed(&cluster, "consume t --group g --until-end").await, lines(7..10));

    let odd = "a\u{202e}b";
    let made = cluster.cli(&format!("group reset {odd} --topic t --to 0")).run().await;
    made.failure(0, &[r#"Group "a\u{202e}b" did not exist, and was created"#]);
    assert_rows(&printed(&cluster, "group list").await, &[r"a\u{202e}b - empty 0 1", "g balanced empty 0 1"]);
    assert_eq!(printed(&cluster, "group delete g").await, "Deleted group \"g\".\n");
    assert_eq!(json(cluster.cli(&format!("group delete {odd} --output json"))).await, json!({"deleted": odd}));
    for action in ["describe", "delete"] {
        cluster.cli(&format!("group {action} g")).run().await.failure(1, &["does not exist", "group list"]);
    }
}
