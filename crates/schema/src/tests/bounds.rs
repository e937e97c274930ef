//! Schemas and values that would take a file, the stack, the memory or the day.

use flotilla_base::limits::{MAX_SCHEMA_BYTES, MAX_SCHEMA_CHAIN, MAX_VALUE_DEPTH, MAX_VALUE_ITEMS};

use super::*;

fn nested(depth: usize, core: &str) -> String {
    format!("{}{core}{}", "[".repeat(depth), "]".repeat(depth))
}

/// Definitions 0 to `last`, each made from a reference to the next.
fn chain(last: usize, link: impl Fn(Value) -> Value, end: Value) -> String {
    let links = (0..last).map(|n| (n.to_string(), link(json!({"$ref": format!("#/$defs/{}", n + 1)}))));
    json!({"$ref": "#/$defs/0", "$defs": Value::from_iter(links.chain([(last.to_string(), end)]))}).to_string()
}

#[test]
fn a_schema_names_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let (json, proto) = (folder.path().join("other.json"), folder.path().join("other.proto"));
    std::fs::write(&json, "{}").unwrap();
    std::fs::write(&proto, r#"syntax = "proto3"; message Other {}"#).unwrap();
    let url = format!("file://{}", json.display());
    assert!(refusal(Format::Json, &json!({"$ref": url}).to_string()).contains("no file or URL is ever opened"));
    assert!(compile(Format::Json, &json!({"$schema": url}).to_string()).is_ok(), "it is only a name");
    for path in [proto.to_str().unwrap(), "other.proto"] {
        refusal(Format::Protobuf, &format!(r#"syntax = "proto3"; import "{path}"; message A {{ Other b = 1; }}"#));
    }
}

#[test]
fn schemas_are_bounded() {
    assert!(refusal(Format::Json, &" ".repeat(MAX_SCHEMA_BYTES + 1)).contains("limit"));
    assert!(refusal(Format::Avro, &nested(5000, "")).contains("deeper than"));
    let option = format!(r#"syntax = "proto3"; option (a) = {}; message A {{}}"#, "{a/*}*/".repeat(5000));
    assert!(refusal(Format::Protobuf, &option).contains("deeper than"));
    assert!(refusal(Format::Json, r##"{"allOf": [{"$ref": "#"}]}"##).contains("loop"));
    assert!(refusal(Format::Json, &chain(7, |next| json!({"allOf": vec![next; 9]}), json!({}))).contains("one item"));
    let endless = r#"{"type": "record", "name": "A", "fields": [{"name": "a", "type": "A", "default": {}}]}"#;
    assert!(refusal(Format::Avro, endless).contains("the default of a"));
}

#[test]
fn a_long_chain_of_definitions_fits_the_stack() {
    let schema = compile(Format::Json, &chain(2500, |next| json!({"items": next}), json!({}))).unwrap();
    assert_eq!(schema.check(nested(MAX_VALUE_DEPTH, "").as_bytes()), Ok(()));
    let other = compile(Format::Json, &chain(2500, |next| json!({"items": next}), json!(true))).unwrap();
    assert!(other.check_reads(&schema).unwrap_err().to_string().contains("too intricate"));
}

#[test]
fn the_deepest_value_fits_the_stack() {
    let end = json!({"type": "array", "items": {"$ref": "#/$defs/0"}});
    let text = chain(MAX_SCHEMA_CHAIN / 2 - 1, |next| json!({"anyOf": [next, {"type": "null"}]}), end);
    let schema = compile(Format::Json, &text).unwrap();
    assert_eq!(schema.check(nested(MAX_VALUE_DEPTH, "").as_bytes()), Ok(()));
    assert!(schema.check(nested(MAX_VALUE_DEPTH, "1").as_bytes()).is_err());
    assert!(fault(&schema, nested(MAX_VALUE_DEPTH + 1, "").as_bytes()).contains("deeper than"));
}

#[test]
fn branches_that_recurse_do_not_multiply() {
    let branch = |least: u32| json!({"type": "array", "minItems": least, "items": {"$ref": "#"}});
    for keyword in ["anyOf", "oneOf", "allOf"] {
        let schema = compile(Format::Json, &json!({keyword: [branch(0), branch(1)]}).to_string()).unwrap();
        assert!(schema.check(nested(60, "1").as_bytes()).is_err());
        assert_eq!(schema.check(b"[]").is_ok(), keyword != "allOf");
    }
}

#[test]
fn values_are_bounded() {
    let anything = compile(Format::Json, "true").unwrap();
    assert!(fault(&anything, format!("[{}0]", "0,".repeat(MAX_VALUE_ITEMS)).as_bytes()).contains("too many"));
    assert_eq!(anything.check(format!(r#""\"{}""#, "[,".repeat(MAX_VALUE_ITEMS)).as_bytes()), Ok(()));
    let typed = compile(Format::Json, r#"{"items": {"type": "integer", "minimum": 1}}"#).unwrap();
    let ending_in = |last| format!("[{}{last}]", "1,".repeat(MAX_VALUE_ITEMS - 1));
    assert_eq!(typed.check(ending_in(1).as_bytes()), Ok(()));
    assert!(fault(&typed, ending_in(0).as_bytes()).starts_with(r#"field "[249999]""#));
    let nulls = compile(Format::Avro, r#"{"type": "array", "items": "null"}"#).unwrap();
    assert!(fault(&nulls, b"\xfe\xff\xff\xff\xff\xff\xff\x7f\0").contains("too many"));
    let orders = compile(Format::Avro, ORDER_AVRO).unwrap();
    assert!(fault(&orders, &b"\x02\0\0\0\0\x02".repeat(10_000)).contains("deeper than"));
    let tree = compile(Format::Protobuf, r#"syntax = "proto3"; message T { T t = 1; }"#).unwrap();
    let wrap = |inner: Vec<u8>, _| {
        let mut outer = Vec::new();
        prost::encoding::bytes::encode(1, &inner, &mut outer);
        outer
    };
    assert!(fault(&tree, &(0..1000).fold(Vec::new(), wrap)).contains("deeper than"));
}
