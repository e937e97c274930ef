//! What a new version may change, and how the records of the earlier ones are read.

use flotilla_base::limits::{MAX_SCHEMA_BYTES, MAX_TOPIC_SCHEMA_BYTES};
use flotilla_proto::v1::trim_partition_request::Before;
use serde_json::json;

use super::{
    set_schema,
    values::{avro, decode, encode, modelled, price},
};
use crate::harness::{Cluster, eventually};

fn payment(fields: &str) -> String {
    format!(r#"syntax = "proto3"; message Payment {{ string id = 1; {fields} }}"#)
}

#[tokio::test]
async fn a_change_of_logical_type_is_refused() {
    let cluster = Cluster::start(1).await;
    modelled(&cluster, "prices", "avro", price(2)).await;
    cluster.any().append("prices", &b"\x04\x04\xd2"[..]).await.unwrap();
    let refused = set_schema(&cluster, "prices --type avro", price(4)).await;
    refused.failure(1, &[r#"field "amount""#, "decimal(10, 2)", "decimal(10, 4)", "--force"]);
    set_schema(&cluster, "prices --type avro --force", price(4)).await.success();
    assert_eq!(decode(&cluster, "prices").await, [r#"{"amount":12.34}"#]);
}

#[tokio::test]
async fn a_change_that_could_misread_an_old_producer_needs_force() {
    let cluster = Cluster::start(1).await;
    let transfer = |names: [&str; 2]| avro(&names.map(|name| (name, json!("string"))));
    modelled(&cluster, "transfers", "avro", transfer(["payer", "payee"])).await;
    encode(&cluster, "transfers", r#"{"payer": "a", "payee": "b"}"#).await.success();
    let swap = async |flags| {
        set_schema(&cluster, &format!("transfers --type avro {flags}"), transfer(["payee", "payer"])).await
    };
    swap("").await.failure(1, &["misread a producer", "the place that payer had", "--force"]);
    cluster.cli("schema remove transfers").run().await.success();
    swap("").await.failure(1, &["misread a producer", "--force"]);
    swap("--force").await.success();
    assert_eq!(decode(&cluster, "transfers").await, [r#"{"payee":"b","payer":"a"}"#]);
}

#[tokio::test]
async fn a_version_is_compared_with_every_kept_one_and_a_record_is_read_by_its_own() {
    let cluster = Cluster::start(1).await;
    for (topic, gap, reuse) in [("a", "reserved 2;", "bool refunded = 2;"), ("b", "", "int64 points = 2;")] {
        modelled(&cluster, topic, "protobuf", payment("int64 cents = 2;")).await;
        encode(&cluster, topic, r#"{"id": "p", "cents": 1250}"#).await.success();
        let arguments = format!("{topic} --type protobuf");
        set_schema(&cluster, &arguments, payment(gap)).await.success();
        set_schema(&cluster, &arguments, payment(reuse)).await.failure(1, &["version 1", "cents", "--force"]);
        set_schema(&cluster, &format!("{arguments} --force"), payment(reuse)).await.success();
        set_schema(&cluster, &arguments, payment(&format!("{reuse} string note = 3;"))).await.success();
        assert_eq!(decode(&cluster, topic).await, [r#"{"cents":1250,"id":"p"}"#]);
    }
    cluster.create_topic("out", 1).await;
    cluster.cli("processor create copy --from b --to out --map value").run().await.success();
    let output = eventually("the output", async || cluster.any().read_values("out").await.pop()).await;
    assert_eq!(output, r#"{"cents":1250,"id":"p"}"#);

    let typed = |kind| json!({"type": "object", "properties": {"id": {"type": kind}}}).to_string();
    modelled(&cluster, "json", "json", typed("string")).await;
    cluster.cli("schema remove json").run().await.success();
    set_schema(&cluster, "json --type json", typed("integer")).await.failure(1, &["version 1", "--force"]);
}

#[tokio::test]
async fn a_full_name_wins_over_a_short_one() {
    let cluster = Cluster::start(1).await;
    let created = |namespace, name, kind| {
        let field = json!({"name": name, "type": ["null", kind], "default": null});
        json!({"type": "record", "name": "Created", "namespace": namespace, "fields": [field]})
    };
    let first = avro(&[("event", json!([created("orders", "order", "int"), created("users", "user", "string")]))]);
    modelled(&cluster, "events", "avro", &first).await;
    cluster.any().append("events", &b"\x02\x02\x06ann"[..]).await.unwrap();
    set_schema(&cluster, "events --type avro", first.replacen('{', r#"{"doc": "New.", "#, 1)).await.success();
    assert_eq!(decode(&cluster, "events").await, [r#"{"event":{"user":"ann"}}"#]);
}

#[tokio::test]
async fn a_version_is_not_forgotten_while_records_need_it() {
    let cluster = Cluster::start(1).await;
    let room = MAX_TOPIC_SCHEMA_BYTES / MAX_SCHEMA_BYTES;
    let doc = "x".repeat(MAX_SCHEMA_BYTES - 100);
    let large = |version: usize| json!({"type": "int", "doc": format!("{version}{doc}")}).to_string();
    modelled(&cluster, "numbers", "avro", large(1)).await;
    encode(&cluster, "numbers", "1").await.success();
    // Version 2 gets no record, so it is the one that makes room.
    for version in 2..=room + 1 {
        set_schema(&cluster, "numbers --type avro", large(version)).await.success();
        if version > 2 {
            cluster.any().append("numbers", &b"\x04"[..]).await.unwrap();
        }
    }
    assert_eq!(decode(&cluster, "numbers").await[0], "1");
    set_schema(&cluster, "numbers --type avro --force", large(0)).await.failure(1, &["still need", "Trim"]);
    cluster.any().trim("numbers", Before::Offset(1)).await.unwrap();
    set_schema(&cluster, "numbers --type avro", large(0)).await.success();
}
