//! `flotilla produce`.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{json_lines, node_with_topic, shell};
use crate::harness::{Cluster, Running, eventually};

const MIB: usize = 1 << 20;

async fn stored(cluster: &Cluster, topic: &str, partition: u32) -> Vec<Value> {
    json_lines(cluster.cli(&format!("consume {topic} --partition {partition} --until-end --format json"))).await
}

#[tokio::test]
async fn lines_are_taken_as_any_editor_saves_them() {
    let cluster = node_with_topic(1).await;
    let output = cluster.cli("produce t").stdin(*b"\xef\xbb\xbfone\r\n\r\n\xff\x00 \n  last").run().await;
    assert_eq!((output.success().as_str(), output.stderr.as_str()), ("", "Produced 4 records to t.\n"));
    let utf16: Vec<_> = "\u{feff}é\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    cluster.cli("produce t").stdin(utf16).run().await.success();
    cluster.cli("produce t").stdin("").run().await.success();

    let values: Vec<_> = cluster.any().read("t", 0).await.unwrap().into_iter().map(|it| it.value.unwrap()).collect();
    assert_eq!(values, [&b"one"[..], b"", b"\xff\x00 ", b"  last", "é".as_bytes()]);
}

#[tokio::test]
async fn a_cr_alone_is_kept_with_a_warning() {
    let cluster = node_with_topic(1).await;
    let output = cluster.cli("produce t").stdin("a\rb\r").run().await;
    assert!(output.success().is_empty() && output.stderr.contains("warning: line 1 holds a CR"), "{}", output.stderr);
    assert_eq!(cluster.any().read_values("t").await, ["a\rb"]);
}

#[tokio::test]
async fn a_large_file_arrives_whole_and_in_order() {
    let (cluster, file) = (node_with_topic(1).await, NamedTempFile::new().unwrap());
    let lines: String = (0..100_000).map(|n| format!("line {n:0width$}\n", width = n % 200)).collect();
    fs::write(&file, &lines).unwrap();
    cluster.cli("produce t --file").arg(file.path()).run().await.success();
    assert!(cluster.cli("consume t --until-end").run().await.success() == lines);
}

#[tokio::test]
async fn keys_go_where_kafka_puts_them() {
    let cluster = node_with_topic(12).await;
    let produce = cluster.cli("produce t --key-separator :: --header a=1=2 --header a=");
    produce.stdin("21::x::y\n\nfoobar::\nabc::z\n").run().await.success();

    for (partition, key, value) in [(0, "21", "x::y"), (6, "foobar", ""), (3, "abc", "z")] {
        let [record] = &stored(&cluster, "t", partition).await[..] else { panic!("not one in partition {partition}") };
        assert_eq!((&record["key"], &record["value"]), (&json!(key), &json!(value)));
        assert_eq!(record["headers"], json!([{"name": "a", "value": "1=2"}, {"name": "a", "value": ""}]));
    }
}

#[tokio::test]
async fn a_bad_line_is_reported_after_everything_before_it_is_stored() {
    let cluster = Cluster::start(1).await;
    let (oversized, endless) = ("x".repeat(MIB + 1), "x".repeat(20 * MIB));
    for (topic, flags, good, bad, why) in [
        ("separator", "--key-separator :", "k:v", "no key", "has no \":\""),
        ("json", "--format json", r#"{"value": "v"}"#, r#"{"value": "v""#, "bad JSON"),
        ("oversized", "", "v", &oversized, "max.message.bytes"),
        ("endless", "", "v", &endless, "max.message.bytes"),
    ] {
        cluster.create_topic(topic, 1).await;
        let produce = cluster.cli(&format!("produce {topic} {flags}"));
        let output = produce.stdin(format!("{good}\n{good}\n{bad}\n{good}\n")).run().await;
        output.failure(1, &["line 3", why, "2 records acknowledged"]);
        assert_eq!(cluster.any().read_values(topic).await, ["v", "v"]);
    }
}

#[tokio::test]
async fn the_limit_on_a_record_is_the_topics_own() {
    let cluster = node_with_topic(1).await;
    let (fits, large) = ("x".repeat(MIB), "y".repeat(3 * MIB));
    cluster.cli("produce t").stdin(format!("{fits}\r\n")).run().await.success();
    cluster.cli("topic alter t --config max.message.bytes=4MiB").run().await.success();
    cluster.cli("produce t").stdin(large.as_str()).run().await.success();
    assert!(cluster.cli("consume t --until-end").run().await.success() == format!("{fits}\n{large}\n"));
}

#[tokio::test]
async fn a_line_that_the_cluster_refuses_is_reported_by_number() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic_on("t", &[1], &[("message.timestamp.before.max.ms", "1h")]).await;
    let mut produce = Running::start(cluster.cli("produce t --format json"));
    produce.feed("{\"value\": \"new\"}\n").await;
    eventually("the first line is stored", async || cluster.any().read_values("t").await == ["new"]).await;

    produce.feed("{\"value\": \"old\", \"timestamp\": 5}\n").await;
    produce.finish().await.failure(1, &["line 2", "timestamp", "1 record acknowledged"]);
}

#[tokio::test]
async fn a_missing_file_or_partition_is_named() {
    let cluster = node_with_topic(2).await;
    cluster.cli("produce t --file absent.txt").run().await.failure(1, &["absent.txt", "No such file"]);
    cluster.cli("produce t --partition 2").stdin("a\n").run().await.failure(1, &["no partition 2"]);
}

#[tokio::test]
async fn lines_from_a_slow_pipe_do_not_wait_for_more() {
    let cluster = node_with_topic(1).await;
    let mut produce = Running::start(cluster.cli("produce t"));
    produce.feed("a\n").await;
    eventually("the first line is stored", async || cluster.any().read_values("t").await == ["a"]).await;
    produce.feed("b\nunfinished").await;
    eventually("the second line is stored", async || cluster.any().read_values("t").await == ["a", "b"]).await;

    produce.signal(Signal::SIGINT);
    produce.finish().await.failure(1, &["interrupted", "2 records acknowledged"]);
}

#[tokio::test]
async fn json_copies_a_topic_without_loss() {
    let cluster = node_with_topic(3).await;
    cluster.create_topic("copy", 3).await;
    cluster.create_topic("narrow", 1).await;
    let headers = json!([{"name": "h", "value": null}, {"name": "h", "value": {"base64": "gA=="}}]);
    let records = [
        json!({"partition": 2, "offset": 0, "timestamp": 0, "key": null, "value": null, "headers": headers}),
        json!({"partition": 2, "offset": 1, "timestamp": 9, "key": "", "value": "\u{feff}a\r\n\0é", "headers": [],
               "partitions": 3}),
        json!({"partition": 2, "offset": 2, "timestamp": 3, "key": {"base64": "/w=="}, "value": "", "headers": [],
               "partitions": 3}),
    ];
    let input: String = records.iter().map(|record| format!("{record}\r\n\r\n")).collect();
    cluster.cli("produce t --format json").stdin(input).run().await.success();
    for target in ["copy", "narrow"] {
        let copy = format!("flotilla consume t --until-end --format json | flotilla produce {target} --format json");
        shell(&cluster.bootstrap(), &copy).run().await.success();
    }

    assert_eq!(stored(&cluster, "copy", 2).await, records);
    let original = cluster.any().read("t", 2).await.unwrap();
    assert_eq!((original[0].value.as_deref(), original[2].key.as_deref()), (None, Some(&b"\xff"[..])));
    assert_eq!(cluster.any().read("narrow", 0).await.unwrap(), original);
}
