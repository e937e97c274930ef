//! Versions, decoding, the catalog and the plan file.

use std::fs;

use flotilla_proto::v1::{Schema, SchemaType, SetSchemaRequest, schemas_client::SchemasClient};
use serde_json::{Value, json};
use tonic::Code;

use super::{AVRO, JSON, PROTOBUF, set_schema};
use crate::harness::Cluster;

#[tokio::test]
async fn a_version_must_read_the_data_of_the_last_unless_it_is_forced() {
    let cluster = Cluster::start(1).await;
    let run = async |arguments: &str| cluster.cli(arguments).run().await;
    for (topic, first, compatible, breaking) in [
        ("json", JSON, JSON.replace("integer", "number"), JSON.replace("integer", "boolean")),
        (
            "avro",
            AVRO,
            AVRO.replace("]}", r#", {"name": "paid", "type": "boolean", "default": false}]}"#),
            AVRO.replace("long", "boolean"),
        ),
        ("protobuf", PROTOBUF, PROTOBUF.replace("2;", "2; bool paid = 3;"), PROTOBUF.replace("int64", "string")),
    ] {
        cluster.create_topic(topic, 1).await;
        run(&format!("schema show {topic}")).await.failure(1, &["has no data model"]);
        let arguments = format!("{topic} --type {}", topic.to_uppercase());
        assert!(set_schema(&cluster, &arguments, first).await.success().contains("now has version 1"));
        let as_saved = format!("\u{feff}{}\r\n", first.replace('\n', "\r\n"));
        assert!(set_schema(&cluster, &arguments, as_saved).await.success().contains("already, as version 1"));
        assert!(set_schema(&cluster, &arguments, &compatible).await.success().contains("version 2"));
        set_schema(&cluster, &arguments, &breaking).await.failure(1, &["(version 2)", r#"field "id""#, "--force"]);
        assert!(set_schema(&cluster, &format!("{arguments} --force"), &breaking).await.success().contains("version 3"));
        assert_eq!(run(&format!("schema show {topic}")).await.success().trim_end(), breaking);
        assert_eq!(run(&format!("schema show {topic} --version 1")).await.success().trim_end(), first);
    }
    set_schema(&cluster, "json --type avro", AVRO).await.failure(1, &["another type"]);
    set_schema(&cluster, "json --type xml", JSON).await.failure(2, &["json, avro or protobuf"]);
    set_schema(&cluster, "json --type json", "{\n  nope").await.failure(1, &["line 2"]);
    set_schema(&cluster, "missing --type json", JSON).await.failure(1, &["does not exist"]);

    assert!(run("catalog").await.success().contains("protobuf shop.Order v3"));
    cluster.cli("produce json").stdin("plain\n").run().await.failure(1, &["line 1", "not JSON"]);
    run("schema remove json").await.success();
    cluster.cli("produce json").stdin("plain\n").run().await.success();
    let catalog: Value = serde_json::from_str(&run("catalog --output json").await.success()).unwrap();
    assert_eq!(catalog["topics"][0]["schema"], json!({"type": "avro", "message": null, "version": 3}));
    assert_eq!(catalog["topics"][1]["schema"], Value::Null);
}

#[tokio::test]
async fn the_broker_opens_no_file_for_a_schema() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("orders", 1).await;
    let folder = tempfile::tempdir().unwrap();
    let (json, proto) = (folder.path().join("other.json"), folder.path().join("other.proto"));
    fs::write(&json, JSON).unwrap();
    fs::write(&proto, PROTOBUF).unwrap();
    for (kind, text) in [
        (SchemaType::Json, json!({"$ref": format!("file://{}", json.display())}).to_string()),
        (SchemaType::Protobuf, format!(r#"syntax = "proto3"; import {proto:?}; message A {{ shop.Order b = 1; }}"#)),
        (SchemaType::Avro, "[".repeat(100_000)),
        (SchemaType::Unspecified, JSON.to_owned()),
    ] {
        let schema = Some(Schema { r#type: kind.into(), text, ..Default::default() });
        let request = SetSchemaRequest { topic: "orders".into(), schema, force: true };
        let refused = SchemasClient::new(cluster.any().channel()).set_schema(request).await.unwrap_err();
        assert_eq!(refused.code(), Code::InvalidArgument, "{refused}");
    }
}

#[tokio::test]
async fn each_avro_value_is_decoded_by_the_version_that_wrote_it() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("pairs", 1).await;
    let produce =
        async |flags: &str, line: &str| cluster.cli(&format!("produce pairs {flags}")).stdin(line).run().await;
    let field = |name| json!({"name": name, "type": "int", "default": 0});
    let schema =
        |names: [&'static str; 2]| json!({"type": "record", "name": "Pair", "fields": names.map(field)}).to_string();
    produce("", "unchecked").await.success();
    cluster.cli("consume pairs --until-end --decode").run().await.failure(1, &["no data model"]);
    set_schema(&cluster, "pairs --type avro", schema(["a", "b"])).await.success();
    produce("--encode", r#"{"a": 1, "b": 2}"#).await.success();
    // The bytes of either version would pass for the other's.
    set_schema(&cluster, "pairs --type avro --force", schema(["c", "a"])).await.success();
    produce("--encode", r#"{"a": 3, "c": 4}"#).await.success();
    produce("--encode", r#"{"a": "x"}"#).await.failure(1, &["line 1", r#"field "a""#]);
    produce("--format json", r#"{"value": null}"#).await.success();

    for flags in ["", "--group readers"] {
        let output = cluster.cli(&format!("consume pairs --until-end --format json --decode {flags}")).run().await;
        let value = |line: &str| serde_json::from_str::<Value>(line).unwrap()["value"].take();
        let values: Value = output.success().lines().map(value).collect();
        assert_eq!(values, json!(["unchecked", {"a": 1, "c": 0}, {"a": 3, "c": 4}, null]));
        assert!(output.stderr.contains("offset 0 of partition 0 cannot be decoded"), "{}", output.stderr);
    }
}

#[tokio::test]
async fn a_plan_declares_a_model() {
    let (cluster, folder) = (Cluster::start(1).await, tempfile::tempdir().unwrap());
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let run = async |command: &str| cluster.cli(command).arg(folder.path().join("plan.toml")).run().await;
    write("plan.toml", "[topics.orders]\nschema = { type = 'protobuf', file = 'order.proto' }\n");
    run("apply -e test").await.failure(1, &["line 2", "order.proto"]);
    write("order.proto", PROTOBUF);
    assert!(run("apply -e test").await.success().contains("+ create schema orders\n    protobuf shop.Order v1"));
    assert!(run("plan -e test --exit-code").await.success().contains("no changes"));

    write("order.proto", &PROTOBUF.replace("int64", "string"));
    run("plan -e test").await.failure(1, &["line 1", r#"field "id""#]);
    write("plan.toml", "[topics.orders]\nschema = { type = 'protobuf', file = 'order.proto', force = true }\n");
    run("apply -e test").await.failure(2, &["forced", "--yes"]);
    run("apply -e test --yes").await.success();
    assert!(cluster.cli("schema show orders").run().await.success().contains("string id"));
}
