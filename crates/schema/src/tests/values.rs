//! Avro and Protobuf values to JSON and back.

use super::*;

fn shown(schema: &Schema, value: &[u8]) -> String {
    String::from_utf8(schema.decode(value, None).unwrap().into_owned()).unwrap()
}

/// Each case is some JSON, and what it reads back as, or what its refusal says after an exclamation mark.
#[track_caller]
fn check(schema: &Schema, cases: &[(&str, &str)]) {
    for (json, expected) in cases {
        match (schema.encode(json.as_bytes()), expected.strip_prefix('!')) {
            (Ok(value), None) => {
                assert_eq!(shown(schema, &value), *expected, "{json}");
                assert_eq!(schema.encode(expected.as_bytes()), Ok(value), "{json}");
            }
            (Err(why), Some(expected)) => assert!(why.to_string().contains(expected), "{json}: {why}"),
            (outcome, _) => panic!("{json} gave {outcome:?}"),
        }
    }
}

fn avro(text: &str) -> Schema {
    compile(Format::Avro, text).unwrap()
}

fn protobuf(fields: &str) -> Schema {
    let imports = ["any", "struct", "wrappers"].map(|name| format!(r#"import "google/protobuf/{name}.proto";"#));
    compile(Format::Protobuf, &format!(r#"syntax = "proto3"; {} message M {{ {fields} }}"#, imports.concat())).unwrap()
}

#[test]
fn a_number_is_never_rounded() {
    let floats = [
        ("0.1", "0.1"),
        ("0.10000000149011612", "0.1"),
        ("1.50", "1.5"),
        ("-0.0", "-0.0"),
        (r#""NaN""#, r#""NaN""#),
        ("48.137154321", "!the nearest is 48.137154"),
        ("16777217", "!cannot hold"),
        ("1e39", "!out of range"),
        ("1e-50", "!cannot hold"),
    ];
    check(&avro(r#""float""#), &floats);
    let doubles =
        [("0.10000000000000001", "0.1"), ("9007199254740993", "!cannot hold"), ("1e99999999999", "!out of range")];
    check(&avro(r#""double""#), &doubles);
    let longs = [
        ("1.2e1", "12"),
        ("9007199254740993.0", "9007199254740993"),
        ("9223372036854775808", "!not of type long"),
        ("1.00000000000000000001", "!not of type long"),
        ("1e999999999", "!not of type long"),
    ];
    check(&avro(r#""long""#), &longs);
    check(&protobuf("float f = 1;"), &[(r#"{"f":-0.0}"#, r#"{"f":-0.0}"#), (r#"{"f":48.137154321}"#, "!cannot hold")]);
    check(&protobuf("int64 n = 1;"), &[(r#"{"n":"-7"}"#, r#"{"n":-7}"#), (r#"{"n":9223372036854775808}"#, "!int64")]);
    assert!(fault(&protobuf("int32 n = 1;"), b"\x08\x80\x80\x80\x80\x10").contains("4294967296 is not of type int32"));
}

#[test]
fn a_decimal_is_a_number() {
    let price = avro(r#"{"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}"#);
    assert_eq!(encoded(&price, &json!(12.34)), b"\x04\x04\xd2");
    let cases = [
        ("1200", "1200.00"),
        ("-0.050", "-0.05"),
        ("0", "0.00"),
        ("1.005", "!2 digits after the point"),
        ("10000", "!6 digits"),
        ("1e999999999", "!6 digits"),
        (r#""1200""#, "!give a number"),
    ];
    check(&price, &cases);
    let fixed = avro(r#"{"type": "fixed", "name": "F", "size": 2, "logicalType": "decimal", "precision": 9}"#);
    assert_eq!(encoded(&fixed, &json!(-1)), b"\xff\xff");
    check(&fixed, &[("32767", "32767"), ("32768", "!2 bytes")]);
    check(&avro(r#"{"type": "bytes", "logicalType": "big-decimal"}"#), &[("1.50", "1.50"), ("12e3", "12e+3")]);
}

#[test]
fn a_union_takes_the_exact_branch() {
    let level = avro(r#"["null", "float", "double"]"#);
    check(&level, &[("48.137154321", "48.137154321"), ("1.5", "1.5"), (r#"{"double":0.1}"#, "0.1"), ("null", "null")]);
    assert_eq!(shown(&level, b"\x02\xcd\xcc\xcc\x3d"), "0.10000000149011612");
    check(&avro(r#"["double", "long"]"#), &[("9007199254740993", "9007199254740993"), ("2", "2"), ("2.0", "2.0")]);
    let bytes = r#"{"@type":"bytes","@value":"test"}"#;
    check(&avro(r#"["bytes", "string"]"#), &[(r#""test""#, r#""test""#), (bytes, bytes)]);
    let map = r#"{"@type":"map","@value":{"@type":"null"}}"#;
    check(&avro(r#"["null", {"type": "map", "values": "string"}]"#), &[(map, map)]);
}

#[test]
fn a_value_that_fits_several_branches_must_name_one() {
    let event = |name| json!({"type": "record", "name": name, "fields": [{"name": "account", "type": "int"}]});
    let events = avro(&json!([event("bank.Opened"), event("bank.Closed")]).to_string());
    let closed = r#"{"@type":"bank.Closed","account":7}"#;
    let cases = [
        (r#"{"account":7}"#, "!fits both bank.Opened and bank.Closed"),
        (r#"{"@type":"Closed","account":7}"#, closed),
        (r#"{"@type":"Closed","@value":{"account":7}}"#, closed),
        (r#"{"bank.Closed":{"account":7}}"#, closed),
    ];
    check(&events, &cases);
    assert_eq!(events.to_json(b"\x02\x0e", None).unwrap(), closed.as_bytes());
    check(&avro(&event("Opened").to_string()), &[(closed, "!must be Opened")]);

    let either = avro(r#"["int", {"type": "long", "logicalType": "timestamp-millis"}]"#);
    check(&either, &[("5", "!fits both"), (r#"{"long":5}"#, r#"{"@type":"long","@value":5}"#)]);
    assert_eq!(decoded(&either, b"\x02\x0a", None), json!(5));
    assert!(either.check_whole(b"\x02\x0a").is_err());
}

#[test]
fn unknown_fields_are_shown_and_taken_back() {
    let (schema, value) = (protobuf("int32 n = 1;"), b"\x08\x01\x10\x07");
    assert_eq!(decoded(&schema, value, None), json!({"n": 1}));
    assert!(schema.check_whole(value).unwrap_err().to_string().contains("number 2"));
    assert_eq!(schema.check_whole(&value[..2]), Ok(()));
    let json = shown(&schema, value);
    assert_eq!(schema.encode(json.as_bytes()).unwrap(), &value[..]);
    check(&protobuf("int32 n = 1; int32 other = 2;"), &[(&json, "!would be read as other")]);
}

#[test]
fn well_known_types_go_there_and_back() {
    let schema = protobuf(
        "google.protobuf.Any a = 1; google.protobuf.Struct s = 2; google.protobuf.FloatValue f = 3;
         message Inner { int32 n = 1; }",
    );
    let same = [
        r#"{"a":{"@type":"x/M.Inner","n":1}}"#,
        r#"{"a":{"@type":"x/Elsewhere","@value":"CAE="}}"#,
        r#"{"a":{"@type":"x/google.protobuf.BoolValue","value":true}}"#,
        r#"{"a":{}}"#,
        r#"{"s":{"a":[null,0.0,"",false,{}],"b":null}}"#,
        r#"{"f":"NaN"}"#,
    ];
    check(&schema, &same.map(|json| (json, json)));
    check(&schema, &[(r#"{"a":{"@type":"x/Y","n":1}}"#, "!no type"), (r#"{"s":{"id":9007199254740993}}"#, "!hold")]);
}

#[test]
fn repeats_on_the_wire_are_read_as_protobuf_says() {
    let schema = protobuf("M m = 1; oneof o { int32 a = 2; int32 b = 3; } repeated int32 l = 4;");
    let value = b"\x0a\x02\x20\x01\x0a\x02\x20\x02\x10\x01\x18\x02";
    assert_eq!(decoded(&schema, value, None), json!({"m": {"l": [1, 2]}, "b": 2, "l": []}));
    check(&schema, &[(r#"{"a":1,"b":2}"#, "!in a oneof with a")]);
}

#[test]
fn a_protobuf_time_is_neither_cut_nor_turned_round() {
    let text = r#"syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
        message M { google.protobuf.Timestamp t = 1; google.protobuf.Duration d = 2; }"#;
    let schema = compile(Format::Protobuf, text).unwrap();
    let cases = [
        (r#"{"d":"-1.0000000010s"}"#, r#"{"d":"-1.000000001s"}"#),
        (r#"{"d":"0.0000000001s"}"#, "!nanosecond"),
        (r#"{"t":"2026-03-01T12:00:00.1234567891Z"}"#, "!nanosecond"),
        (r#"{"t":"2016-12-31T23:59:60Z"}"#, "!leap second"),
    ];
    check(&schema, &cases);
    let mixed = b"\x12\x0d\x08\x01\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
    assert!(schema.decode(mixed, None).unwrap_err().to_string().contains("differ in sign"));
}

#[test]
fn a_long_list_of_union_values_can_be_read() {
    const ITEMS: usize = 100_000;
    let mut value = Vec::new();
    crate::wire::put_zigzag(ITEMS as i64, &mut value);
    value.extend(b"\0\x02".repeat(ITEMS));
    value.push(0);
    let list = decoded(&avro(r#"{"type": "array", "items": ["int", "string"]}"#), &value, None);
    assert_eq!(list.as_array().unwrap().len(), ITEMS);
}

#[test]
fn json_is_not_carried_to_a_type_that_means_something_else_by_it() {
    let holding = |kind: Value| avro(&record(&json!({"name": "a", "type": kind}).to_string()));
    let time = |name: &str| json!({"type": "long", "logicalType": name});
    let debezium = json!({"type": "long", "connect.name": "io.debezium.time.Timestamp"});
    for (from, to, is_taken) in [
        (time("timestamp-millis"), json!(["null", time("timestamp-micros")]), false),
        (time("timestamp-millis"), time("local-timestamp-millis"), false),
        (time("timestamp-millis"), debezium, true),
        (time("timestamp-millis"), json!("long"), true),
        (json!("string"), json!("bytes"), false),
        (json!("string"), json!(["bytes", "string"]), true),
    ] {
        let change = format!("{from} to {to}");
        assert_eq!(holding(to).check_converts(&holding(from)).is_ok(), is_taken, "{change}");
    }
}
