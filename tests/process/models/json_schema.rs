//! JSON Schema: what real tools write is taken, all of it is enforced, and no change strands a stored record.

use serde_json::{Value, json};

use super::set_schema;
use crate::{
    formats,
    harness::{Cluster, Output},
};

const DRAFT_4: &str = "http://json-schema.org/draft-04/schema#";
const DRAFT_7: &str = "http://json-schema.org/draft-07/schema#";

async fn set(cluster: &Cluster, flags: &str, schema: &Value) -> Output {
    set_schema(cluster, &format!("events --type json {flags}"), schema.to_string()).await
}

/// Each case is a schema, a value that fits it, and one that does not.
async fn assert_enforced(cases: &[(Value, &'static str, &'static str)]) {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("events", 1).await;
    for (schema, good, bad) in cases {
        set(&cluster, "--force", schema).await.success();
        cluster.any().append("events", *good).await.unwrap();
        let refused = cluster.any().append("events", *bad).await.expect_err(bad);
        assert!(refused.message().contains("does not fit"), "{refused}");
    }
    assert_eq!(cluster.any().read_values("events").await, Vec::from_iter(cases.iter().map(|case| case.1)));
}

#[tokio::test]
async fn what_generators_write_is_taken() {
    let page = json!({"type": "object", "required": ["items"]});
    let generic =
        json!({"$schema": DRAFT_7, "$ref": "#/definitions/Page%3COrder%3E", "definitions": {"Page<Order>": page}});
    let own_dialect = json!({"$schema": "http://schemas.example/self-describing/1-0-0#", "required": ["page"]});
    let open_api = json!({"type": "integer", "nullable": true, "minimum": 0, "exclusiveMinimum": true});
    assert_enforced(&[
        (generic, r#"{"items": []}"#, "{}"),
        (own_dialect, r#"{"page": 1}"#, "{}"),
        (open_api, "null", "0"),
        (json!({"$ref": "Page", "$defs": {"page": {"$id": "Page", "type": "object"}}}), "{}", "[]"),
        (json!({"pattern": r"^(?!^[-+.]*$)[+-]?\d*\.?\d*$"}), r#""-1.5""#, r#""-.""#),
    ])
    .await;
}

#[tokio::test]
async fn a_schema_that_the_first_release_cannot_compile_waits_for_the_upgrade() {
    let cluster = formats::first_release(Cluster::plan(3)).await;
    cluster.create_topic("snowplow", 1).await;
    let own_dialect = r#"{"$schema": "http://schemas.example/self-describing/1-0-0#", "required": ["page"]}"#;
    set_schema(&cluster, "snowplow --type json", own_dialect).await.failure(1, &["feature level 2"]);
    set_schema(&cluster, "snowplow --type json", r#"{"required": ["page"]}"#).await.success();
}

#[tokio::test]
async fn formats_and_numbers_are_enforced_exactly() {
    assert_enforced(&[
        (json!({"format": "idn-hostname"}), r#""bücher.example""#, r#""-bücher.example""#),
        (json!({"$schema": DRAFT_7, "format": "uuid"}), r#""0b9f6f4e-5c1d-4a37-9e52-7d0c3a8b1f60""#, r#""7""#),
        (json!({"format": "int32"}), "2147483647", "2147483648"),
        (json!({"maximum": 0.1}), "-1e999999999", "0.100000000000000000001"),
    ])
    .await;
}

#[tokio::test]
async fn the_value_that_is_checked_is_the_one_that_is_stored() {
    let schema = json!({"properties": {"text": {"type": "string"}, "qty": {"type": "number"}}});
    assert_enforced(&[
        (schema.clone(), r#"{"keep":true,"text":"see you \ud83d"}"#, r#"{"qty": "many", "qty": 1}"#),
        (schema, r#"{"qty": 31415926535897932384}"#, r#"{"qty": {"$serde_json::private::Number": "1"}}"#),
    ])
    .await;
}

#[tokio::test]
async fn a_schema_that_cannot_be_enforced_is_refused_by_name() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("events", 1).await;
    let unknown = json!({"properties": {"account": {"format": "iban"}}});
    set(&cluster, "--force", &unknown).await.failure(1, &["properties.account.format", "iban"]);
    set(&cluster, "", &json!({"$schema": DRAFT_4, "const": 1})).await.failure(1, &["const", "draft-06"]);
}

#[tokio::test]
async fn an_optional_object_can_gain_a_property() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("events", 1).await;
    let [v1, v2] = [&["city"][..], &["city", "zip"]].map(|names| {
        let properties = Value::from_iter(names.iter().map(|name| (*name, json!({"type": "string"}))));
        json!({
            "properties": {"to": {"oneOf": [{"type": "null"}, {"$ref": "#/$defs/Address"}]}},
            "$defs": {"Address": {"type": "object", "additionalProperties": false, "properties": properties}},
        })
    });
    set(&cluster, "", &v1).await.success();
    assert!(set(&cluster, "", &v2).await.success().contains("version 2"));
    set(&cluster, "", &v1).await.failure(1, &[r#"field "to.zip""#, "--force"]);
}

#[tokio::test]
async fn a_change_that_a_stored_record_would_fail_is_refused() {
    let cluster = Cluster::start(1).await;
    for (topic, old, record, new) in [
        (
            "edge",
            json!({"maximum": 9007199254740993_u64}),
            "9007199254740993",
            json!({"maximum": 9007199254740992_u64}),
        ),
        ("dialect", json!({"type": "integer"}), "1.0", json!({"$schema": DRAFT_4, "type": "integer"})),
        ("open", json!({"type": "object"}), r#"{"zip": 1}"#, json!({"properties": {"zip": {"type": "string"}}})),
    ] {
        cluster.create_topic(topic, 1).await;
        let arguments = format!("{topic} --type json");
        set_schema(&cluster, &arguments, old.to_string()).await.success();
        cluster.any().append(topic, record).await.unwrap();
        set_schema(&cluster, &arguments, new.to_string()).await.failure(1, &["--force"]);
    }
}

fn with_properties(names: &[&str]) -> Value {
    let properties = Value::from_iter(names.iter().map(|name| (*name, json!({"type": "string"}))));
    json!({"type": "object", "properties": properties})
}

#[tokio::test]
async fn an_open_object_gains_a_property_if_the_stored_values_fit() {
    let cluster = Cluster::start(3).await;
    cluster.create_topic("events", 3).await;
    // It never was valid, so it stands in the way of nothing.
    cluster.any().append("events", r#"{"city": 1, "zip": 1}"#).await.unwrap();
    set(&cluster, "", &with_properties(&["city"])).await.success();
    for partition in 0..3 {
        let lines = "{\"city\": \"Ulm\"}\n{\"zip\": \"89073\"}\n";
        cluster.cli(&format!("produce events --partition {partition}")).stdin(lines).run().await.success();
    }
    assert!(set(&cluster, "", &with_properties(&["city", "zip"])).await.success().contains("version 2"));
    assert!(set(&cluster, "", &with_properties(&["city", "zip", "street"])).await.success().contains("version 3"));

    // The stored values excuse no other change.
    let narrowed = json!({"properties": {"city": {"maxLength": 9}, "floor": {"type": "integer"}}});
    set(&cluster, "", &narrowed).await.failure(1, &["maxLength", "--force"]);
}

#[tokio::test]
async fn a_stored_value_that_an_added_property_rules_out_is_named_also_by_a_plan() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("events", 2).await;
    set(&cluster, "", &with_properties(&["city"])).await.success();
    cluster.cli("produce events --partition 1").stdin("{}\n{}\n{\"zip\": 89073}\n").run().await.success();
    let (v2, place) = (with_properties(&["city", "zip"]), "offset 2 of partition 1 of topic events");
    set(&cluster, "", &v2).await.failure(1, &[place, r#"field "zip""#, "--force"]);

    let folder = tempfile::tempdir().unwrap();
    let plan = folder.path().join("plan.toml");
    std::fs::write(folder.path().join("v2.json"), v2.to_string()).unwrap();
    std::fs::write(&plan, "[topics.events]\nschema = { type = 'json', file = 'v2.json' }\n").unwrap();
    cluster.cli("plan -e test").arg(&plan).run().await.failure(1, &[place]);

    assert!(set(&cluster, "--force", &v2).await.success().contains("version 2"));
}
