//! Values through `produce --encode` and `consume --decode`.

use serde_json::{Value, json};

use super::set_schema;
use crate::harness::{Cluster, Output, eventually};

/// An Avro record with these fields and types.
pub fn avro(fields: &[(&str, Value)]) -> String {
    let fields = Value::from_iter(fields.iter().map(|(name, kind)| json!({"name": name, "type": kind})));
    json!({"type": "record", "name": "Row", "fields": fields}).to_string()
}

pub fn price(scale: u32) -> String {
    avro(&[("amount", json!({"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": scale}))])
}

/// Makes a topic that has this model.
pub async fn modelled(cluster: &Cluster, topic: &str, kind: &str, schema: impl AsRef<[u8]>) {
    cluster.create_topic(topic, 1).await;
    set_schema(cluster, &format!("{topic} --type {kind}"), schema).await.success();
}

pub async fn encode(cluster: &Cluster, topic: &str, json: &str) -> Output {
    cluster.cli(&format!("produce {topic} --encode")).stdin(json).run().await
}

pub async fn decode(cluster: &Cluster, topic: &str) -> Vec<String> {
    let printed = cluster.cli(&format!("consume {topic} --until-end --decode")).run().await.success();
    printed.lines().map(str::to_owned).collect()
}

#[tokio::test]
async fn a_union_takes_the_exact_branch_and_refuses_a_value_that_fits_several() {
    let cluster = Cluster::start(1).await;
    modelled(&cluster, "readings", "avro", avro(&[("level", json!(["null", "float", "double"]))])).await;
    encode(&cluster, "readings", r#"{"level": 48.137154321}"#).await.success();
    assert_eq!(decode(&cluster, "readings").await, [r#"{"level":48.137154321}"#]);

    let event = |name| json!({"type": "record", "name": name, "fields": [{"name": "account", "type": "int"}]});
    modelled(&cluster, "events", "avro", avro(&[("event", json!([event("Opened"), event("Closed")]))])).await;
    encode(&cluster, "events", r#"{"event": {"account": 7}}"#).await.failure(1, &["both Opened and Closed", "@type"]);
    cluster.any().append("events", &b"\x02\x0e"[..]).await.unwrap();
    encode(&cluster, "events", &decode(&cluster, "events").await[0]).await.success();
    assert_eq!(cluster.any().read_values("events").await, ["\x02\x0e"; 2]);
}

#[tokio::test]
async fn a_decimal_is_written_and_read_as_a_number() {
    let cluster = Cluster::start(1).await;
    modelled(&cluster, "prices", "avro", price(2)).await;
    encode(&cluster, "prices", r#"{"amount": "1200"}"#).await.failure(1, &[r#"field "amount""#, "give a number"]);
    encode(&cluster, "prices", r#"{"amount": 12.345}"#).await.failure(1, &["2 digits after the point"]);
    encode(&cluster, "prices", "{\"amount\": 1200}\n{\"amount\": -0.05}").await.success();
    assert_eq!(decode(&cluster, "prices").await, [r#"{"amount":1200.00}"#, r#"{"amount":-0.05}"#]);
}

#[tokio::test]
async fn a_protobuf_value_is_neither_rounded_nor_cut() {
    let cluster = Cluster::start(1).await;
    modelled(&cluster, "points", "protobuf", r#"syntax = "proto3"; message P { int32 n = 1; float x = 2; }"#).await;
    encode(&cluster, "points", r#"{"x": 48.137154321}"#).await.failure(1, &[r#"field "x""#, "nearest is 48.137154"]);
    cluster.any().append("points", &b"\x08\x80\x80\x80\x80\x10"[..]).await.unwrap_err();
    cluster.any().append("points", &b"\x08\x01\x18\x07"[..]).await.unwrap();
    encode(&cluster, "points", &decode(&cluster, "points").await[0]).await.success();
    assert_eq!(cluster.any().read_values("points").await, ["\x08\x01\x18\x07"; 2]);
}

#[tokio::test]
async fn a_processor_does_not_carry_a_time_into_another_unit() {
    let cluster = Cluster::start(1).await;
    let time = |unit: &str| avro(&[("at", json!({"type": "long", "logicalType": unit}))]);
    modelled(&cluster, "millis", "avro", time("timestamp-millis")).await;
    modelled(&cluster, "micros", "avro", time("timestamp-micros")).await;
    encode(&cluster, "millis", r#"{"at": 1798680843396}"#).await.success();
    cluster.cli("processor create copy --from millis --to micros").run().await.success();
    eventually("the cause", async || {
        let described = cluster.cli("processor describe copy").run().await.success();
        described.contains("would be taken for long (timestamp-micros)").then_some(())
    })
    .await;
    assert!(cluster.any().read_values("micros").await.is_empty());
}
