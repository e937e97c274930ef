//! Each storage setting has its effect, and `topic describe` tells the truth about it.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};

use crate::{
    cli::assert_rows,
    disks::{
        files::{OPEN_SEGMENTS, Spot, WAL},
        usage::{MIB, append_all, append_to, create, metric, noise, plan},
    },
    formats,
    harness::{Cluster, eventually, flotilla},
};

/// Appends of this size never make a log busy, so they gather in the tail.
const SMALL_BYTES: u64 = 4000;
/// An append of this size goes straight to a segment.
const LARGE_BYTES: u64 = 250_000;
const SMALLEST_BUFFER: (&str, &str) = ("write.buffer.size", "64KiB");
const TO_MERGE: &str = "min.write.buffer.number.to.merge";
const BUFFER_OPTIONS: [&str; 4] = [
    "write_buffer_size",
    "max_write_buffer_number",
    "min_write_buffer_number_to_merge",
    "max_write_buffer_size_to_maintain",
];

/// A section of the newest OPTIONS file that a node's RocksDB has written.
fn dumped(cluster: &Cluster, node: u32, section: &str) -> Option<BTreeMap<String, String>> {
    let folder = cluster.data_dir(node).join("rocksdb");
    let names = fs::read_dir(&folder).ok()?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let newest = names.filter(|name| name.starts_with("OPTIONS-") && !name.ends_with(".dbtmp")).max()?;
    let dump = fs::read_to_string(folder.join(newest)).ok()?;
    let lines = dump.lines().skip_while(|line| *line != format!("[{section}]")).skip(1);
    let options = lines.map_while(|line| line.trim().split_once('='));
    Some(options.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
}

/// Waits until these nodes have the family of a format-1 topic open with these values of [`BUFFER_OPTIONS`].
async fn assert_buffers(cluster: &Cluster, nodes: &[u32], topic: &str, expected: [u64; 4]) {
    let section = format!("CFOptions \"topic-{}\"", cluster.any().topic(topic).await.unwrap().id);
    for &node in nodes {
        eventually(&format!("{topic} has the buffers {expected:?} on node {node}"), async || {
            let options = dumped(cluster, node, &section).unwrap_or_default();
            let found = BUFFER_OPTIONS.map(|name| options.get(name).and_then(|value| value.parse().ok()));
            if found == expected.map(Some) { Ok(()) } else { Err(found) }
        })
        .await;
    }
}

async fn configure(cluster: &Cluster, command: &str, settings: &[&str]) -> String {
    cluster.cli(command).args(settings.iter().flat_map(|setting| ["--config", setting])).run().await.success()
}

/// Waits until `topic describe` says this of a setting.
async fn assert_described(cluster: &Cluster, topic: &str, name: &str, expected: Value) {
    eventually(&format!("{name} is described as {expected}"), async || {
        let described = cluster.cli(&format!("topic describe {topic} --output json")).run().await.success();
        let found = serde_json::from_str::<Value>(&described).unwrap()["storage"][name].take();
        if found == expected { Ok(()) } else { Err(found) }
    })
    .await;
}

/// Makes small appends to a topic, and checks that they all stay in the tail.
async fn assert_gathers(cluster: &Cluster, topic: &str, appends: u64) {
    let moves = metric(cluster, "tail_moves_total").await;
    append_all(cluster, topic, &[0], appends, SMALL_BYTES).await;
    assert!(metric(cluster, "tail_bytes").await >= appends * SMALL_BYTES);
    assert_eq!(metric(cluster, "tail_moves_total").await, moves);
}

/// Makes small appends to a topic, and waits until less than three of the smallest buffers are left in the tail.
async fn assert_moves(cluster: &Cluster, topic: &str, appends: u64) {
    let moves = metric(cluster, "tail_moves_total").await;
    append_all(cluster, topic, &[0], appends, SMALL_BYTES).await;
    eventually("the entries move to a segment", async || {
        let found = (metric(cluster, "tail_moves_total").await, metric(cluster, "tail_bytes").await);
        if found.0 > moves && found.1 < 3 * (64 << 10) { Ok(()) } else { Err(found) }
    })
    .await;
}

#[tokio::test]
async fn the_size_says_how_much_gathers_in_the_tail_and_changes_at_once() {
    let cluster = plan(1, "").launch().await;
    cluster.create_topic_on("events", &[1], &[]).await;
    assert_gathers(&cluster, "events", 100).await;

    cluster.any().alter("events", &[SMALLEST_BUFFER]).await;

    assert_moves(&cluster, "events", 20).await;
}

#[tokio::test]
async fn the_number_to_merge_multiplies_what_gathers_and_needs_no_restart() {
    let cluster = plan(1, "").launch().await;
    let settings = [SMALLEST_BUFFER, ("max.write.buffer.number", "17"), (TO_MERGE, "16")];
    cluster.create_topic_on("events", &[1], &settings).await;
    assert_gathers(&cluster, "events", 100).await;

    cluster.any().alter("events", &[(TO_MERGE, "1")]).await;

    assert_moves(&cluster, "events", 20).await;
    assert_described(&cluster, "events", TO_MERGE, json!({"value": 1, "source": "topic", "awaiting_restart": []}))
        .await;
}

#[tokio::test]
async fn the_number_of_buffers_bounds_what_waits_in_the_tail_and_changes_at_once() {
    let cluster = plan(1, "").launch().await;
    create(&cluster, "events", 4, &[1], &[SMALLEST_BUFFER, ("max.write.buffer.number", "64")]).await;
    // Neither append makes its log busy, and the first is too small to be moved. Together they pass two buffers.
    let second_goes_to_the_wal = async |first: u32| {
        let (grpc, word) = (cluster.any(), format!("<partition {first}>"));
        append_to(&grpc, "events", first, noise(first, 0, 40_000)).await.unwrap();
        append_to(&grpc, "events", first + 1, word.repeat(100_000 / word.len()).into()).await.unwrap();
        Spot::find(&cluster, 1, WAL, &word).is_some()
    };
    assert!(second_goes_to_the_wal(0).await);
    eventually("the larger record has moved", async || metric(&cluster, "tail_bytes").await < 100_000).await;

    cluster.any().alter("events", &[("max.write.buffer.number", "2")]).await;
    // A node takes in the changes to the metadata in order.
    cluster.create_topic_on("later", &[1], &[]).await;

    assert!(!second_goes_to_the_wal(2).await);
    assert!(Spot::find(&cluster, 1, OPEN_SEGMENTS, "<partition 2>").is_some());
}

#[tokio::test]
async fn the_size_to_maintain_keeps_a_topic_cached_while_another_floods_the_node() {
    let cluster = plan(1, "--memory-budget 48MiB --write-buffer-size 1MiB").launch().await;
    for topic in ["maintained", "plain", "flood"] {
        cluster.create_topic_on(topic, &[1], &[]).await;
    }
    cluster.any().alter("maintained", &[("max.write.buffer.size.to.maintain", "1MiB")]).await;
    for (topic, appends) in [("maintained", 2), ("plain", 2), ("flood", 36 * MIB / LARGE_BYTES)] {
        append_all(&cluster, topic, &[0], appends, LARGE_BYTES).await;
    }

    for (topic, is_from_disk) in [("maintained", false), ("plain", true)] {
        let reads = metric(&cluster, "disk_reads_total").await;
        assert_eq!(cluster.any().read(topic, 0).await.unwrap().len(), 2);
        assert_eq!(metric(&cluster, "disk_reads_total").await > reads, is_from_disk, "{topic}");
    }
}

#[tokio::test]
async fn a_topic_has_its_own_buffers_or_the_nodes_or_the_defaults() {
    let cluster = plan(1, "--write-buffer-size 64KiB --flush-threads 2 --compaction-threads 5").launch().await;
    configure(&cluster, "topic create small", &["max.write.buffer.number=2"]).await;
    configure(&cluster, "topic create large", &["write.buffer.size=2MiB"]).await;
    cluster.wait_settled("small").await;
    cluster.wait_settled("large").await;

    assert_moves(&cluster, "small", 40).await;
    let database = eventually("the options are dumped", async || dumped(&cluster, 1, "DBOptions")).await;
    assert_eq!([&database["max_background_flushes"], &database["max_background_compactions"]], ["2", "5"]);
    assert_rows(
        &cluster.cli("topic describe small").run().await.success(),
        &[
            "write.buffer.size 64.0 KiB node no",
            "max.write.buffer.number 2 topic no",
            "min.write.buffer.number.to.merge 1 default no",
            "max.write.buffer.size.to.maintain 0 B default no",
        ],
    );

    append_all(&cluster, "large", &[0], 100, SMALL_BYTES).await;
    assert!(metric(&cluster, "tail_bytes").await >= 100 * SMALL_BYTES);
    cluster.cli("topic alter large --reset write.buffer.size").run().await.success();
    assert_moves(&cluster, "large", 20).await;
}

#[tokio::test]
async fn in_format_1_a_change_takes_effect_at_once_or_says_which_nodes_must_restart_and_then_lasts() {
    let mut cluster = formats::first_release(Cluster::plan(3)).await;
    configure(&cluster, "topic create tuned", &[&format!("{TO_MERGE}=3")]).await;
    configure(&cluster, "topic alter tuned", &["write.buffer.size=64KiB", "max.write.buffer.number=5"]).await;
    assert_buffers(&cluster, &[1, 2, 3], "tuned", [64 << 10, 5, 3, 0]).await;

    // Two buffers could never make the three that a flush still waits for, so their number waits too.
    let change = ["max.write.buffer.number=2", &format!("{TO_MERGE}=1"), "max.write.buffer.size.to.maintain=1MiB"];
    let altered = configure(&cluster, "topic alter tuned", &change).await;
    assert_rows(&altered, &["max.write.buffer.number 2 topic yes, of nodes 1,2,3"]);
    assert_rows(&altered, &["write.buffer.size 64.0 KiB topic no"]);
    for _ in 0..8 {
        cluster.any().append("tuned", vec![7; 100_000]).await.unwrap();
    }

    cluster.restart(2).await;
    assert_buffers(&cluster, &[2], "tuned", [64 << 10, 2, 1, MIB]).await;
    assert_buffers(&cluster, &[1, 3], "tuned", [64 << 10, 5, 3, 0]).await;
    assert_described(&cluster, "tuned", TO_MERGE, json!({"value": 1, "source": "topic", "awaiting_restart": [1, 3]}))
        .await;

    cluster.restart_all().await;
    assert_buffers(&cluster, &[1, 2, 3], "tuned", [64 << 10, 2, 1, MIB]).await;
    assert_described(&cluster, "tuned", TO_MERGE, json!({"value": 1, "source": "topic", "awaiting_restart": []})).await;
}

#[tokio::test]
async fn values_are_checked_alone_against_each_other_and_against_the_memory_budget() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("events", 1).await;
    for (name, value, why) in [
        ("write.buffer.size", "1kB", "bytes from 65536"),
        ("write.buffer.size", "129MiB", "raise its --memory-budget"),
        ("max.write.buffer.number", "1", "a whole number from 2"),
        ("max.write.buffer.number", "65", "at most 64"),
        ("min.write.buffer.number.to.merge", "4", "less than max.write.buffer.number, which is 4"),
        ("max.write.buffer.size.to.maintain", "-1", "bytes from 0"),
        ("max.write.buffer.size.to.maintain", "1GB", "the node has 128.0 MiB for all write buffers"),
    ] {
        for command in ["create other", "alter events"] {
            cluster.cli(&format!("topic {command} --config {name}={value}")).run().await.failure(1, &[name, why]);
        }
        let flag = name.replace('.', "-");
        flotilla(&format!("serve --{flag}={value}")).run().await.failure(2, &[name, why]);
    }
    flotilla("serve --memory-budget 1MB").run().await.failure(2, &["--memory-budget", "is not from 24.0 MiB"]);
    flotilla("serve --flush-threads 0").run().await.failure(2, &["--flush-threads", "is not from 1"]);
}
