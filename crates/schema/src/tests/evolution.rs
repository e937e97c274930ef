//! The changes that `docs/data-models.md` lists as allowed and as refused.

use super::*;

/// Each case is the old text, the new text, and what the refusal says or nothing.
fn check(format: Format, wrap: impl Fn(&str) -> String, cases: &[(&str, &str, &str)]) {
    for (old, new, expected) in cases {
        let [earlier, later] = [old, new].map(|text| compile(format, &wrap(text)).unwrap());
        assert_eq!(earlier.check_reads(&earlier), Ok(()), "{old}");
        let said = later.check_reads(&earlier).err().map(|it| it.to_string()).unwrap_or_default();
        assert!(said.contains(expected) && said.is_empty() == expected.is_empty(), "{old} to {new}: {said:?}");
    }
}

#[test]
fn json_schema() {
    let tree = |kind| format!(r##""properties": {{"n": {{"type": "{kind}"}}, "kids": {{"items": {{"$ref": "#"}}}}}}"##);
    let choice = |kind| format!(r##""oneOf": [{{"$ref": "#/$defs/a"}}], "$defs": {{"a": {{"type": "{kind}"}}}}"##);
    let cases = [
        (
            r#""type": "object""#,
            r#""type": "object", "title": "T", "properties": {"a": {"type": "string"}}"#,
            "any value",
        ),
        (r#""required": ["a", "b"]"#, r#""required": ["a"]"#, ""),
        (r#""required": ["a"]"#, r#""required": ["a", "b"]"#, r#"field "b": it is newly required"#),
        (r#""type": "integer""#, r#""type": ["number", "null"]"#, ""),
        (r#""type": "string""#, r#""anyOf": [{"type": "null"}, {"type": "string"}]"#, ""),
        (r#""anyOf": [{"type": "null"}, {"type": "string"}]"#, r#""type": "string""#, "no longer be null"),
        (r#""enum": [1]"#, r#""enum": [1, 2], "type": "integer""#, ""),
        (r#""enum": [1, 2]"#, r#""const": 1"#, "no longer be 2"),
        (r#""minimum": 1, "maxLength": 5"#, r#""minimum": 0"#, ""),
        (r#""maximum": 5"#, r#""maximum": 4"#, "maximum has changed"),
        (r#""type": "string""#, r#""pattern": "a""#, "pattern is new"),
        ("", r#""additionalProperties": false"#, "additionalProperties"),
        (r#""properties": {"a": {}}, "additionalProperties": false"#, r#""additionalProperties": false"#, r#""a""#),
        (&tree("integer"), &tree("number"), ""),
        (&tree("number"), &tree("integer"), r#"n": it can no longer be number"#),
        (&choice("number"), &choice("string"), "no longer be number"),
        (
            &format!(r##""$ref": "#/$defs/a", "$defs": {{"a": {{{}}}}}"##, tree("string")),
            &tree("null"),
            "no longer be string",
        ),
    ];
    check(Format::Json, |keywords| format!("{{{keywords}}}"), &cases);
}

#[test]
fn avro() {
    let a = |kind: &str| format!(r#"{{"name": "a", "type": {kind}}}"#);
    let symbols = |rest| a(&format!(r#"{{"type": "enum", "name": "E", "symbols": {rest}}}"#));
    let decimal = |precision: u32, scale: u32| {
        a(&json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}).to_string())
    };
    let time = |key: &str, name: &str| a(&json!({"type": "long", key: name}).to_string());
    let empty = |names: &[&str]| {
        a(&Value::from_iter(names.iter().map(|name| json!({"type": "record", "name": name, "fields": []}))).to_string())
    };
    let (int, long, maybe) = (a(r#""int""#), a(r#""long""#), a(r#"["null", "int"]"#));
    let cases = [
        ("", r#"{"name": "a", "type": "int", "default": 1}"#, ""),
        ("", &int, r#"field "a": it is new, and has no default"#),
        (&int, "", ""),
        (&int, r#"{"name": "b", "aliases": ["a"], "type": "double"}"#, ""),
        (&int, &long, ""),
        (&long, &int, "long cannot be read as int"),
        (&int, &maybe, ""),
        (&maybe, &int, "null cannot be read as int"),
        (&symbols(r#"["A"]"#), &symbols(r#"["B", "A"]"#), ""),
        (&symbols(r#"["A", "B"]"#), &symbols(r#"["A"]"#), "the symbol B is gone"),
        (&symbols(r#"["A", "B"]"#), &symbols(r#"["A"], "default": "A""#), "the symbol B is gone"),
        (&long, &a(r#""double""#), "long cannot be read as double"),
        (&int, &a(r#""float""#), "int cannot be read as float"),
        (&a(r#""bytes""#), &a(r#""string""#), "bytes cannot be read as string"),
        (&a(r#""string""#), &a(r#""bytes""#), "string cannot be read as bytes"),
        (&decimal(10, 2), &decimal(12, 2), ""),
        (&decimal(10, 2), &decimal(9, 2), "decimal(10, 2) cannot be read as decimal(9, 2)"),
        (&decimal(10, 2), &decimal(12, 4), "decimal(10, 2) cannot be read as decimal(12, 4)"),
        (&decimal(10, 2), &a(r#""bytes""#), "cannot be read as bytes"),
        (&long, &time("logicalType", "timestamp-millis"), "cannot be read as long (timestamp-millis)"),
        (&time("logicalType", "timestamp-millis"), &time("logicalType", "timestamp-micros"), "timestamp-micros"),
        (&time("connect.name", "io.debezium.time.Timestamp"), &time("connect.name", "MicroTimestamp"), "Micro"),
        (&empty(&["a.X"]), &empty(&["b.X"]), ""),
        (&empty(&["a.X", "b.X"]), &empty(&["b.X", "a.X"]), ""),
        (&empty(&["a.X", "b.X"]), &empty(&["a.X"]), "b.X cannot be read"),
        (&empty(&["a.X", "b.X"]), &empty(&["c.X"]), "told apart"),
        (&empty(&["a.X"]), &empty(&["b.X", "c.X"]), "several branches"),
        (
            r#"{"name": "b", "aliases": ["a"], "type": "int", "default": 0}"#,
            r#"{"name": "b", "type": "int", "default": 0}"#,
            "needs the alias a",
        ),
    ];
    check(Format::Avro, record, &cases);
}

#[test]
fn old_avro_is_read_in_the_new_shape() {
    let old =
        record(r#"{"name": "a", "type": "int"}, {"name": "b", "type": "int"}, {"name": "gone", "type": "string"}"#);
    let new = record(
        r#"{"name": "b", "type": ["null", "double"]}, {"name": "c", "aliases": ["a"], "type": "long"},
           {"name": "d", "type": "string", "default": "none"}"#,
    );
    let [old, new, unrelated] = [&old, &new, r#""string""#].map(|text| compile(Format::Avro, text).unwrap());
    let written = json!({"a": 1, "b": 2, "gone": "x"});
    let value = encoded(&old, &written);
    assert_eq!(decoded(&old, &value, Some(&new)), json!({"b": 2.0, "c": 1, "d": "none"}));
    assert_eq!(decoded(&old, &value, Some(&unrelated)), written);
}

#[test]
fn protobuf() {
    let cases = [
        ("optional int32 a = 1;", "optional int64 renamed = 1; optional string b = 2;", ""),
        ("optional int32 a = 1;", "", ""),
        ("optional string a = 1;", "optional bytes a = 1;", "string cannot be read as bytes"),
        ("optional int32 a = 1;", "repeated int32 a = 1;", "a list"),
        ("optional int32 a = 1;", "optional uint32 a = 1;", "int32 cannot be read as uint32"),
        ("optional int32 a = 1;", "optional sint32 a = 1;", "int32 cannot be read as sint32"),
        ("optional uint32 a = 1 [default = 5];", "optional int64 a = 1 [default = 5];", ""),
        ("optional int32 a = 1 [default = 5];", "optional int32 a = 1;", "its default has changed"),
        ("reserved 1;", "optional int32 a = 1;", "is reserved"),
        ("enum E { A = 0; } optional E e = 1;", "optional int32 e = 1;", "cannot be read as int32"),
        ("enum E { A = 0; } optional E e = 1;", "enum E { A = 0; B = 1; } optional E e = 1;", ""),
        ("enum E { A = 0; B = 1; } optional E e = 1;", "enum E { A = 0; C = 1; } optional E e = 1;", "read as C"),
        ("optional int64 a = 1;", "optional int32 a = 1;", "int64 cannot be read as int32"),
        ("optional int32 a = 1;", "optional int32 a = 2;", "its number was 1"),
        ("repeated int32 a = 1;", "optional int32 a = 1;", "a list"),
        ("", "required int32 a = 1;", "newly required"),
        ("optional M m = 1; optional bool a = 2;", "optional M m = 1; optional string a = 2;", r#"field "a""#),
        ("optional bool a = 1; optional bool b = 2;", "oneof o { bool a = 1; bool b = 2; }", "set together"),
        ("enum E { A = 0; B = 1; } optional E e = 1;", "enum E { A = 0; } optional E e = 1;", "B is gone"),
    ];
    check(Format::Protobuf, |fields| format!(r#"syntax = "proto2"; message M {{ {fields} }}"#), &cases);
}
