//! Schemas as generators and connectors write them.

use super::{
    set_schema,
    values::{decode, encode, modelled},
};
use crate::{formats, harness::Cluster};

const ROW: &str = r#""type": "record", "name": "Row", "fields": [{"name": "id", "type": "int"}]"#;

#[tokio::test]
async fn avro_with_hyphens_or_comments_is_taken() {
    let cluster = Cluster::start(1).await;
    for (topic, schema) in [
        ("alias", format!(r#"{{{ROW}, "aliases": ["order-row"]}}"#)),
        ("namespace", format!(r#"{{{ROW}, "namespace": "shop-db.public.orders"}}"#)),
        ("comments", format!("// A note.\n{{{ROW} /* Another. */}}")),
    ] {
        modelled(&cluster, topic, "avro", schema).await;
        encode(&cluster, topic, r#"{"id": 7}"#).await.success();
        assert_eq!(cluster.any().read_values(topic).await, ["\x0e"]);
    }
}

#[tokio::test]
async fn protobuf_with_any_an_edition_or_a_common_type_is_taken() {
    let cluster = Cluster::start(1).await;
    let holding = |file, kind| format!(r#"syntax = "proto3"; import "{file}.proto"; message M {{ {kind} it = 1; }}"#);
    for (topic, schema, value) in [
        ("any", holding("google/protobuf/any", "google.protobuf.Any"), r#"{"it":{"@type":"x/Y","@value":"CAE="}}"#),
        ("edition", r#"edition = "2023"; message Ping { int32 count = 1; }"#.to_owned(), r#"{"count":0}"#),
        (
            "money",
            holding("google/type/money", "google.type.Money"),
            r#"{"it":{"currency_code":"EUR","nanos":5,"units":12}}"#,
        ),
    ] {
        modelled(&cluster, topic, "protobuf", schema).await;
        encode(&cluster, topic, value).await.success();
        assert_eq!(decode(&cluster, topic).await, [value]);
    }
    let lacking = set_schema(&cluster, "any --type protobuf", holding("shop/line", "shop.Line")).await;
    lacking.failure(1, &["shop.Line", "shop/line.proto"]);
}

#[tokio::test]
async fn a_schema_that_the_last_release_cannot_read_waits_for_the_upgrade() {
    let cluster = formats::first_release(Cluster::plan(3)).await;
    cluster.create_topic("rows", 1).await;
    let commented = format!("// A note.\n{{{ROW}}}");
    set_schema(&cluster, "rows --type avro", format!("{{{ROW}}}")).await.success();
    set_schema(&cluster, "rows --type avro", &commented).await.failure(1, &["cluster upgrade"]);
    cluster.cli("cluster upgrade --yes").run().await.success();
    set_schema(&cluster, "rows --type avro", &commented).await.success();
}
