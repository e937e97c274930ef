use apache_avro::types::Value as Avro;
use flotilla_metadata::data_model::{Definition, Format};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;

mod bounds;
mod evolution;
mod generated;
mod ordinary_files;
mod values;
mod versions;

const ORDER_AVRO: &str = r#"{"type": "record", "name": "Order", "namespace": "shop", "fields": [
    {"name": "id", "type": "long"},
    {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]}},
    {"name": "lines", "type": {"type": "array", "items": {"type": "record", "name": "Line", "fields": [
        {"name": "sku", "type": "string"}, {"name": "price", "type": "float"}]}}},
    {"name": "tags", "type": {"type": "map", "values": "boolean"}, "default": {}},
    {"name": "seal", "type": "bytes", "default": "\u00ff"},
    {"name": "next", "type": ["null", "Order"], "default": null}]}"#;

const ORDER_PROTO: &str = r#"syntax = "proto3"; package shop; import "google/protobuf/timestamp.proto";
    message Order { int64 order_id = 1; repeated Line lines = 2; repeated int32 sizes = 3;
                    google.protobuf.Timestamp at = 4; message Line { string sku = 1; } }"#;

fn compile(format: Format, text: &str) -> Result<Schema> {
    Schema::compile(&Definition { format, text: text.into(), message: None })
}

fn refusal(format: Format, text: &str) -> String {
    compile(format, text).err().unwrap_or_else(|| panic!("{text} was accepted")).message
}

fn fault(schema: &Schema, value: &[u8]) -> String {
    schema.check(value).unwrap_err().to_string()
}

fn encoded(schema: &Schema, json: &Value) -> Vec<u8> {
    schema.encode(json.to_string().as_bytes()).unwrap().into_owned()
}

fn decoded(schema: &Schema, value: &[u8], later: Option<&Schema>) -> Value {
    serde_json::from_slice(&schema.to_json(value, later).unwrap()).unwrap()
}

fn record(fields: &str) -> String {
    format!(r#"{{"type": "record", "name": "R", "fields": [{fields}]}}"#)
}

#[test]
fn a_json_fault_names_its_field() {
    let line = json!({"required": ["sku"], "properties": {"price": {"minimum": 0}}});
    let text = json!({"properties": {"lines": {"items": {"$ref": "#/$defs/line"}}}, "$defs": {"line": line}});
    let schema = compile(Format::Json, &text.to_string()).unwrap();
    assert_eq!(schema.check(br#"{"lines": [{"sku": "a"}]}"#), Ok(()));
    assert_eq!(fault(&schema, br#"{"lines": [{}]}"#), r#"field "lines[0].sku": it is required, and missing"#);
    assert_eq!(
        fault(&schema, br#"{"lines": [{"sku": 1}, {"sku": 1, "price": -1}]}"#),
        r#"field "lines[1].price": -1 is less than the minimum of 0"#
    );
    assert!(fault(&schema, b"").starts_with("it is not JSON"));
}

#[test]
fn avro_agrees_with_the_reference_library() {
    let schema = compile(Format::Avro, ORDER_AVRO).unwrap();
    let value = encoded(&schema, &json!({"id": -7, "state": "PAID", "lines": [{"sku": "é", "price": 0.1}]}));
    let reference = apache_avro::Schema::parse_str(ORDER_AVRO).unwrap();
    let reader = apache_avro::reader::datum::GenericDatumReader::builder(&reference).build().unwrap();
    let Avro::Record(fields) = reader.read_value(&mut &value[..]).unwrap() else { panic!("not a record") };
    let line = Avro::Record(vec![("sku".into(), "é".into()), ("price".into(), Avro::Float(0.1))]);
    let expected = [Avro::Long(-7), Avro::Enum(1, "PAID".into()), Avro::Array(vec![line])];
    assert_eq!(fields.iter().take(3).map(|it| it.1.clone()).collect::<Vec<_>>(), expected);
    assert_eq!(
        decoded(&schema, &value, None),
        json!({"id": -7, "state": "PAID", "lines": [{"sku": "é", "price": 0.1}], "tags": {}, "seal": "/w==", "next": null})
    );
}

#[test]
fn an_avro_fault_names_its_field() {
    let schema = compile(Format::Avro, ORDER_AVRO).unwrap();
    assert_eq!(schema.check(b"\x02\0\0\0\0\0"), Ok(()));
    assert_eq!(fault(&schema, b"\x02\x04"), r#"field "state": there is no symbol 2: there are 2"#);
    assert_eq!(fault(&schema, b"\x02\0\x02\x02\xff"), r#"field "lines[0].sku": the string is not UTF-8"#);
    assert_eq!(fault(&schema, b"\x02\0\0\0\0\x02"), r#"field "next.id": the value ends too soon"#);
    assert_eq!(fault(&schema, b"\x02\0\0\0\0\0ab"), "2 bytes are left over after the last field");
    let refused = |json: &str| schema.encode(json.as_bytes()).unwrap_err().to_string();
    assert_eq!(refused(r#"{"id": "7"}"#), r#"field "id": "7" is not of type long"#);
    assert!(refused(r#"{"id": 7, "state": "NEW", "lines": [], "x": 1}"#).starts_with(r#"field "x""#));
}

#[test]
fn protobuf_goes_to_json_and_back() {
    let schema = compile(Format::Protobuf, ORDER_PROTO).unwrap();
    assert_eq!(schema.message(), Some("shop.Order"));
    let order = json!({"order_id": 7, "lines": [{"sku": "a"}], "sizes": [1, 2], "at": "1970-01-01T00:00:01Z"});
    let value = encoded(&schema, &order);
    assert_eq!(value, b"\x08\x07\x12\x03\x0a\x01a\x1a\x02\x01\x02\x22\x02\x08\x01");
    assert_eq!(decoded(&schema, &value, None), order);
    assert_eq!(decoded(&schema, b"", None), json!({"order_id": 0, "lines": [], "sizes": []}));
    assert!(schema.encode(br#"{"order_id": "x"}"#).unwrap_err().to_string().starts_with(r#"field "order_id""#));
}

#[test]
fn a_protobuf_fault_names_its_field() {
    let schema = compile(Format::Protobuf, ORDER_PROTO).unwrap();
    assert_eq!(schema.check(b"\x18\x01\x78\x01"), Ok(()), "an unpacked list, and an unknown field");
    assert_eq!(
        fault(&schema, b"\x0a\x01a"),
        r#"field "order_id": it is sent as a length and bytes, and must be a varint"#
    );
    assert_eq!(fault(&schema, b"\x12\x03\x0a\x01\xff"), r#"field "lines.sku": the string is not UTF-8"#);
    assert_eq!(fault(&schema, b"\x12\x09"), r#"field "lines": the value ends too soon"#);
    assert!(schema.check(br#"{"order_id": 7}"#).is_err());
    let strict = compile(Format::Protobuf, r#"syntax = "proto2"; message M { required int32 n = 1; }"#).unwrap();
    assert_eq!(fault(&strict, b""), r#"field "n": it is required, and missing"#);
}

#[test]
fn a_bad_schema_is_told_why() {
    for (format, text, why) in [
        (Format::Json, "{\n  nope", "line 2 column 3"),
        (Format::Json, r#"{"properties": {"a": {"type": "text"}}}"#, "properties.a.type"),
        (Format::Avro, r#"{"type": "record", "name": "A", "fields": [{"name": "a", "type": "B"}]}"#, "B"),
        (Format::Avro, &ORDER_AVRO.replace(r#""default": {}"#, r#""default": 1"#), "the default of tags"),
        (Format::Protobuf, "syntax = \"proto3\";\nmessage A { int32 a }", "2:21"),
        (Format::Protobuf, r#"syntax = "proto3"; message A {} message B {}"#, "--message: A, B"),
    ] {
        assert!(refusal(format, text).contains(why), "{}", refusal(format, text));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn whatever_passes_the_check_can_be_decoded(values in vec(vec(prop_oneof![0..3_u8, 0..40_u8], 0..9), 200)) {
        for schema in [compile(Format::Avro, ORDER_AVRO).unwrap(), compile(Format::Protobuf, ORDER_PROTO).unwrap()] {
            for value in &values {
                prop_assert_eq!(schema.check(value).is_ok(), schema.to_json(value, None).is_ok(), "{:?}", value);
            }
        }
    }
}
