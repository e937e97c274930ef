//! Data models: a topic for each type of schema, with a record under each of two versions.

use std::fs;

use crate::{access::secured::ADMIN, formats::nodes::Nodes};

/// Each type's two versions. Its topic has the name of the type.
const SCHEMAS: [(&str, [&str; 2]); 3] = [
    (
        "json",
        [
            r#"{"type": "object", "required": ["id"], "properties": {"id": {"type": "integer"}}}"#,
            r#"{"type": "object", "required": ["id"], "properties": {"id": {"type": "integer"}, "note": {}}}"#,
        ],
    ),
    (
        "avro",
        [
            r#"{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}]}"#,
            // The new field comes first, so a value decodes only by the version that it was written for.
            r#"{"type": "record", "name": "Order", "fields": [
                {"name": "note", "type": "string", "default": "none"}, {"name": "id", "type": "long"}]}"#,
        ],
    ),
    (
        "protobuf",
        [
            r#"syntax = "proto3"; package shop; message Order { int64 id = 1; }"#,
            r#"syntax = "proto3"; package shop; message Order { int64 id = 1; string note = 2; }"#,
        ],
    ),
];
const VALUES: [&str; 2] = [r#"{"id":1}"#, r#"{"id":2,"note":"second"}"#];
/// This topic gets its second version late.
const LATE: &str = "avro";

pub async fn write_early(nodes: &Nodes) {
    for (topic, versions) in SCHEMAS {
        nodes.admin(&format!("topic create {topic}")).await;
        write_version(nodes, topic, versions[0], VALUES[0]).await;
        if topic != LATE {
            write_version(nodes, topic, versions[1], VALUES[1]).await;
        }
    }
}

pub async fn write_late(nodes: &Nodes) {
    let (topic, versions) = SCHEMAS.into_iter().find(|(topic, _)| *topic == LATE).unwrap();
    write_version(nodes, topic, versions[1], VALUES[1]).await;
}

pub fn questions() -> impl Iterator<Item = String> {
    SCHEMAS.into_iter().flat_map(|(topic, _)| {
        [
            format!("flotilla schema show {topic}"),
            format!("flotilla schema show {topic} --version 1"),
            format!("flotilla consume {topic} --decode"),
        ]
    })
}

pub async fn write_on(nodes: &Nodes) {
    for (topic, _) in SCHEMAS {
        let produced = nodes.cli(ADMIN, &format!("produce {topic}")).stdin(b"\xff\n").run().await;
        produced.failure(1, &["does not fit", "version 2"]);
    }
}

/// Gives a topic its next version, and one record that fits it.
async fn write_version(nodes: &Nodes, topic: &str, schema: &str, value: &str) {
    fs::write(nodes.path("schema"), schema).unwrap();
    nodes.admin(&format!("schema set {topic} --type {topic} --file schema --force")).await;
    nodes.produce(&format!("{topic} --encode"), value).await;
}
