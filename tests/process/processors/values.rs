//! A value that is only carried keeps its bytes, and one that is converted keeps its meaning or fails.

use bytes::Bytes;

use super::*;
use crate::{
    formats,
    harness::{flotilla, record},
    models::{AVRO, PROTOBUF, set_schema},
};

const EVENTS: &str = r#"{"type": "record", "name": "AccountEvent", "fields": [{"name": "event", "type": [
    {"type": "record", "name": "Opened", "fields": [{"name": "account", "type": "int"}]},
    {"type": "record", "name": "Closed", "fields": [{"name": "account", "type": "int"}]}]}]}"#;
const PRICE: &str = r#"{"type": "record", "name": "Price", "fields": [
    {"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2}}]}"#;
const CLOSED: &[u8] = b"\x02\x0e";
/// An order with id 7 and name "ab", and the same with a field number 9.
const ORDER: &[u8] = b"\x08\x07\x12\x02ab";
const LONGER_ORDER: &[u8] = b"\x08\x07\x12\x02ab\x48\x01";

/// What `processor test` prints for these lines.
async fn trial(flags: &[&str], lines: &str) -> String {
    flotilla("processor test").args(flags).stdin(lines).run().await.success()
}

#[tokio::test]
async fn with_no_map_the_bytes_pass_untouched() {
    let cluster = Cluster::start(1).await;
    for (kind, schema, value, filter) in
        [("avro", EVENTS, CLOSED, "value.event.account==7"), ("protobuf", PROTOBUF, LONGER_ORDER, "value.id==7")]
    {
        let [same, plain, mapped] = ["same", "plain", "mapped"].map(|it| format!("{kind}-{it}"));
        for topic in [kind, &same, &mapped] {
            create_with_model(&cluster, topic, kind, schema).await;
        }
        cluster.create_topic(&plain, 1).await;
        cluster.any().append(kind, value).await.unwrap();
        for (target, map) in [(&same, ""), (&plain, ""), (&mapped, "--map value")] {
            let create = format!("create {target} --from {kind} --to {target} --filter {filter} {map}");
            processor(&cluster, &create, &[]).await.success();
            drained(&cluster, target).await;
            assert_eq!(read_bytes(&cluster, target).await, [value], "{target}");
        }
    }

    // The source has no model to say so, and the target takes the bytes all the same.
    processor(&cluster, "create onward --from avro-plain --to avro-same", &[]).await.success();
    drained(&cluster, "onward").await;
    assert_eq!(read_bytes(&cluster, "avro-same").await, [CLOSED; 2]);
}

#[tokio::test]
async fn a_value_that_cannot_be_converted_whole_fails_with_the_cause() {
    let cluster = Cluster::start(1).await;
    create_with_model(&cluster, "in", "protobuf", PROTOBUF).await;
    create_with_model(&cluster, "out", "avro", AVRO).await;
    cluster.create_topic("dead", 1).await;
    cluster.any().produce("in", [ORDER, LONGER_ORDER].map(record)).await.unwrap();
    processor(&cluster, "create p --from in --to out --dead-letter dead", &[]).await.success();
    let done = once(&cluster, "p", |it| it.lag == Some(0)).await;

    assert_eq!(read_bytes(&cluster, "out").await, [&b"\x0e\x04ab"[..]]);
    assert_eq!(read_bytes(&cluster, "dead").await, [LONGER_ORDER]);
    assert!(done.last_error.unwrap().cause.contains("cannot be converted without loss"));
}

#[tokio::test]
async fn a_field_that_only_a_later_version_has_is_not_dropped() {
    let cluster = Cluster::start(1).await;
    create_with_model(&cluster, "in", "protobuf", PROTOBUF).await;
    cluster.create_topic("out", 1).await;
    cluster.create_topic("dead", 1).await;
    cluster.any().produce("in", [ORDER, LONGER_ORDER].map(record)).await.unwrap();
    let later = PROTOBUF.replace("name = 2;", "name = 2; bool paid = 9;");
    set_schema(&cluster, "in --type protobuf", later).await.success();
    processor(&cluster, "create p --from in --to out --dead-letter dead --map value", &[]).await.success();
    drained(&cluster, "p").await;

    assert_eq!(read_json(&cluster, "out", 0).await, [json!({"id": 7, "name": "ab", "paid": false})]);
    assert_eq!(read_bytes(&cluster, "dead").await, [LONGER_ORDER]);
}

#[tokio::test]
async fn a_converted_value_keeps_the_branch_of_its_union() {
    let cluster = Cluster::start(1).await;
    let time = r#"{"type": "long", "logicalType": "timestamp-millis"}"#;
    create_with_model(&cluster, "in", "avro", &format!(r#"["int", {time}]"#)).await;
    create_with_model(&cluster, "swapped", "avro", &format!(r#"[{time}, "int"]"#)).await;
    cluster.any().produce("in", [&b"\x00\x0a"[..], b"\x02\x0a"].map(record)).await.unwrap();
    processor(&cluster, "create p --from in --to swapped", &[]).await.success();
    once(&cluster, "p", |it| it.lag == Some(0) || it.reason.is_some()).await;
    assert_eq!(read_bytes(&cluster, "swapped").await, [&b"\x02\x0a"[..], b"\x00\x0a"]);
}

#[tokio::test]
async fn a_number_that_is_only_carried_keeps_its_digits() {
    let lines = "{\"id\":31415926535897932384}\n{\"id\":98765432109876.543211}\n{\"id\":1.50}\n{\"id\":1E+999}\n";
    assert_eq!(trial(&["--map", "value"], lines).await, lines);
    assert_eq!(trial(&["--map", "{'id': value.id}"], lines).await, lines);

    let cluster = Cluster::start(1).await;
    cluster.create_topic("in", 1).await;
    cluster.create_topic("out", 1).await;
    cluster.any().produce("in", lines.lines().map(record)).await.unwrap();
    let expressions = "--filter value.id>2&&value.id!=31415926535897932385.0 --map [value.id] --key value.id";
    processor(&cluster, &format!("create p --from in --to out {expressions}"), &[]).await.success();
    drained(&cluster, "p").await;
    let expected = ["31415926535897932384", "98765432109876.543211", "1E+999"].map(|it| format!("{it}=[{it}]\n"));
    assert_eq!(cluster.cli("consume out --until-end --key-separator =").run().await.success(), expected.concat());
}

#[tokio::test]
async fn avro_decimals_are_compared_as_numbers() {
    let cluster = Cluster::start(1).await;
    create_with_model(&cluster, "in", "avro", PRICE).await;
    cluster.create_topic("out", 1).await;
    // These are 12.29, 12.30 and -0.01.
    cluster.any().produce("in", [&b"\x04\x04\xcd"[..], b"\x04\x04\xce", b"\x02\xff"].map(record)).await.unwrap();
    let expressions = "--filter value.amount==12.3||value.amount<0 --map value.amount";
    processor(&cluster, &format!("create p --from in --to out {expressions}"), &[]).await.success();
    once(&cluster, "p", |it| it.lag == Some(0) || it.reason.is_some()).await;
    assert_eq!(cluster.any().read_values("out").await, ["12.30", "-0.01"]);
}

#[tokio::test]
async fn a_timestamp_is_read_in_utc_unless_a_zone_is_given() {
    let lines = "{\"at\":\"2025-12-31T22:30:00Z\"}\n{\"at\":\"2026-01-01T04:15:00+05:45\"}\n";
    let getters = "FullYear Month DayOfYear DayOfMonth Date DayOfWeek Hours Minutes";
    let map = |zone: &str| {
        let calls = getters.split(' ').map(|getter| format!("timestamp(value.at).get{getter}({zone})"));
        format!("[{}]", Vec::from_iter(calls).join(","))
    };
    assert_eq!(trial(&["--map", &map("")], lines).await, "[2025,11,364,30,31,3,22,30]\n".repeat(2));
    assert_eq!(trial(&["--map", &map("'Asia/Tokyo'")], lines).await, "[2026,0,0,0,1,4,7,30]\n".repeat(2));
}

#[tokio::test]
async fn half_of_an_emoji_is_processed() {
    let line = "{\"keep\":true,\"text\":\"see you \\ud83d\"}\n";
    for expressions in [["--filter", "value.keep"], ["--map", "value"], ["--filter", "value.text.contains('you')"]] {
        assert_eq!(trial(&expressions, line).await, line);
    }
    assert_eq!(trial(&["--map", "[value.text.upperAscii()]"], line).await, "[\"SEE YOU \\ud83d\"]\n");
}

#[tokio::test]
async fn a_value_that_no_expression_reads_can_be_anything() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("in", 1).await;
    cluster.create_topic("out", 1).await;
    let records = [("a", &b"plain"[..]), ("b", b"other"), ("a", b"\xff\x00"), ("a", b"")];
    cluster.any().produce("in", records.map(|(key, value)| keyed(key, value))).await.unwrap();
    processor(&cluster, "create p --from in --to out --filter key=='a'", &[]).await.success();
    once(&cluster, "p", |it| it.lag == Some(0) || it.reason.is_some()).await;
    assert_eq!(read_bytes(&cluster, "out").await, [&b"plain"[..], b"\xff\x00", b""]);
}

#[tokio::test]
async fn a_processor_from_the_first_feature_level_goes_on_writing_json() {
    let cluster = formats::first_release(Cluster::plan(3)).await;
    create_with_model(&cluster, "binary", "protobuf", PROTOBUF).await;
    cluster.create_topic("decoded", 1).await;
    processor(&cluster, "create p --from binary --to decoded --tombstones pass", &[]).await.failure(1, &["level 2"]);
    processor(&cluster, "create p --from binary --to decoded", &[]).await.success();
    cluster.cli("cluster upgrade --yes").run().await.success();
    // This is what a plan sends for a processor that has no map.
    processor(&cluster, "update p --map", &[""]).await.failure(1, &["give it the map `value`"]);
    for step in ["describe p", "update p --tombstones pass"] {
        processor(&cluster, step, &[]).await.success();
        cluster.any().append("binary", ORDER).await.unwrap();
        drained(&cluster, "p").await;
    }
    assert_eq!(read_json(&cluster, "decoded", 0).await, vec![json!({"id": 7, "name": "ab"}); 2]);
}

pub async fn create_with_model(cluster: &Cluster, topic: &str, kind: &str, schema: &str) {
    cluster.create_topic(topic, 1).await;
    set_schema(cluster, &format!("{topic} --type {kind}"), schema).await.success();
}

pub async fn read_bytes(cluster: &Cluster, topic: &str) -> Vec<Bytes> {
    let records = eventually("the partition is served", async || cluster.any().read(topic, 0).await).await;
    records.iter().map(|it| Bytes::copy_from_slice(it.value())).collect()
}
