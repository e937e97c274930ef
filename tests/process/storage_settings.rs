//! Storage settings reach RocksDB, by its own account, and `topic describe` tells the truth about them.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};

use crate::{
    cli::assert_rows,
    harness::{Cluster, eventually, flotilla},
};

const MIB: u64 = 1 << 20;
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

/// Waits until these nodes have a topic's family open with these values of [`BUFFER_OPTIONS`].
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

#[tokio::test]
async fn a_topic_has_its_own_buffers_or_the_nodes_or_the_defaults() {
    let flags = "--write-buffer-size 2MiB --flush-threads 2 --compaction-threads 5 --memory-budget 384MiB";
    let cluster = Cluster::plan(3).with_flags(flags).launch().await;
    let own = [
        "write.buffer.size=64MiB",
        "max.write.buffer.number=6",
        "min.write.buffer.number.to.merge=2",
        "max.write.buffer.size.to.maintain=100MiB",
    ];
    configure(&cluster, "topic create large", &own).await;
    configure(&cluster, "topic create small", &["max.write.buffer.number=2"]).await;

    assert_buffers(&cluster, &[1, 2, 3], "large", [64 * MIB, 6, 2, 100 * MIB]).await;
    assert_buffers(&cluster, &[1, 2, 3], "small", [2 * MIB, 2, 1, 0]).await;
    let database = eventually("the options are dumped", async || dumped(&cluster, 1, "DBOptions")).await;
    assert_eq!([&database["max_background_flushes"], &database["max_background_compactions"]], ["2", "5"]);
    assert_rows(
        &cluster.cli("topic describe small").run().await.success(),
        &[
            "write.buffer.size 2.0 MiB node no",
            "max.write.buffer.number 2 topic no",
            "min.write.buffer.number.to.merge 1 default no",
            "max.write.buffer.size.to.maintain 0 B default no",
        ],
    );

    cluster.cli("topic alter large --reset write.buffer.size").run().await.success();
    assert_buffers(&cluster, &[1, 2, 3], "large", [2 * MIB, 6, 2, 100 * MIB]).await;
}

#[tokio::test]
async fn a_change_takes_effect_at_once_or_says_which_nodes_must_restart_and_then_lasts() {
    const TO_MERGE: &str = "min.write.buffer.number.to.merge";
    let mut cluster = Cluster::start(3).await;
    configure(&cluster, "topic create events", &[&format!("{TO_MERGE}=3")]).await;
    configure(&cluster, "topic alter events", &["write.buffer.size=64KiB", "max.write.buffer.number=5"]).await;
    assert_buffers(&cluster, &[1, 2, 3], "events", [64 << 10, 5, 3, 0]).await;

    // Two buffers could never make the three that a flush still waits for, so their number waits too.
    let change = ["max.write.buffer.number=2", &format!("{TO_MERGE}=1"), "max.write.buffer.size.to.maintain=1MiB"];
    let altered = configure(&cluster, "topic alter events", &change).await;
    assert_rows(&altered, &["max.write.buffer.number 2 topic yes, of nodes 1,2,3"]);
    assert_rows(&altered, &["write.buffer.size 64.0 KiB topic no"]);
    for _ in 0..8 {
        cluster.any().append("events", vec![7; 100_000]).await.unwrap();
    }

    cluster.restart(2).await;
    assert_buffers(&cluster, &[2], "events", [64 << 10, 2, 1, MIB]).await;
    assert_buffers(&cluster, &[1, 3], "events", [64 << 10, 5, 3, 0]).await;
    assert_described(&cluster, "events", TO_MERGE, json!({"value": 1, "source": "topic", "awaiting_restart": [1, 3]}))
        .await;

    cluster.restart_all().await;
    assert_buffers(&cluster, &[1, 2, 3], "events", [64 << 10, 2, 1, MIB]).await;
    assert_described(&cluster, "events", TO_MERGE, json!({"value": 1, "source": "topic", "awaiting_restart": []}))
        .await;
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
