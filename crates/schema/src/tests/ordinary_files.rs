//! Schemas as other tools write them.

use super::*;

#[test]
fn avro_as_java_takes_it() {
    let text = r#"// Written by a connector.
        {"type": "record", "name": "Envelope", "namespace": "shop-db.public.orders", "aliases": ["order-row"],
         "doc": "http://example.com/* \" é", /* é */ "fields": [
            {"name": "before", "type": ["null", {"type": "record", "name": "Value", "fields": [
                {"name": "größe", "type": {"type": "int", "connect.default": 0}, "default": 0}]}], "default": null},
            {"name": "after", "type": ["null", "Value"], "default": null}]} // The end."#;
    let schema = compile(Format::Avro, text).unwrap();
    assert_eq!(encoded(&schema, &json!({"after": {"größe": 1}})), b"\0\x02\x02");
    assert_eq!(schema.level(), FeatureLevel::V2);
    assert_eq!(compile(Format::Avro, ORDER_AVRO).unwrap().level(), FeatureLevel::V1);
    assert!(refusal(Format::Avro, "/* a\n b */ nope").contains("line 2"));
    assert!(refusal(Format::Avro, r#"["int", "int"]"#).contains("two branches"));
    assert!(refusal(Format::Avro, &record(r#"{"name": "@type", "type": "int"}"#)).contains("not a name"));
}

#[test]
fn an_edition_has_its_features() {
    let text = r#"// A note.
        edition = "2024"; package shop; import option "other/options.proto";
        option features.field_presence = IMPLICIT;
        export message Ping {
            reserved old, older; reserved 8 to 9, 20 to max;
            int32 plain = 1 [(other.rule) = { min: 1 }, json_name = "p"];
            int32 kept = 2 [features.field_presence = EXPLICIT];
            repeated int32 packed = 3;
            repeated int32 spread = 4 [features = { repeated_field_encoding: EXPANDED }];
            map<string, .shop.Ping> more = 5;
            oneof choice { State state = 6; }
            local enum State { option features.enum_type = CLOSED; NEW = 0; }
            Ping next = 7;
        }"#;
    let schema = compile(Format::Protobuf, text).unwrap();
    let ping = json!({"plain": 0, "kept": 0, "packed": [1], "spread": [1], "more": {}, "state": "NEW"});
    assert_eq!(encoded(&schema, &ping), b"\x10\0\x1a\x01\x01\x20\x01\x30\0");
    assert_eq!(decoded(&schema, b"", None), json!({"plain": 0, "packed": [], "spread": [], "more": {}}));
    let strict = r#"edition = "2023"; message M { int32 n = 1 [features.field_presence = LEGACY_REQUIRED]; }"#;
    assert!(fault(&compile(Format::Protobuf, strict).unwrap(), b"").contains("required"));
    assert!(refusal(Format::Protobuf, &strict.replace("2023", "2099")).contains("2099"));
    let delimited = r#"edition = "2023"; message M { M m = 1 [features.message_encoding = DELIMITED]; }"#;
    assert!(refusal(Format::Protobuf, delimited).contains("DELIMITED"));
}

#[test]
fn common_types_are_built_in_and_options_need_no_file() {
    let names = "calendar_period color date datetime dayofweek decimal expr fraction interval latlng localized_text \
                 money month phone_number postal_address quaternion timeofday";
    let imports = String::from_iter(names.split(' ').map(|name| format!(r#"import "google/type/{name}.proto";"#)));
    let types = "CalendarPeriod Color Date DateTime DayOfWeek Decimal Expr Fraction Interval LatLng LocalizedText Money \
                 Month PhoneNumber PostalAddress Quaternion TimeOfDay";
    let fields = String::from_iter(types.split(' ').zip(4..).map(|(it, n)| format!("google.type.{it} f{n} = {n};")));
    let text = format!(
        r#"syntax = "proto3"; {imports} import "buf/validate/validate.proto"; import "google/rpc/status.proto";
           import "confluent/type/decimal.proto";
           message M {{ string id = 1 [(buf.validate.field).string.uuid = true]; google.rpc.Status status = 2;
                        confluent.type.Decimal amount = 3; {fields} }}
           service S {{ rpc Get(M) returns (M) {{ option (google.api.http) = {{ get: "/m" }}; }} }}"#
    );
    let schema = compile(Format::Protobuf, &text).unwrap();
    assert_eq!(encoded(&schema, &json!({"f15": {"currency_code": "E", "units": 2}})), b"\x7a\x05\x0a\x01E\x10\x02");
    assert_eq!(schema.level(), FeatureLevel::V2);
    assert_eq!(compile(Format::Protobuf, ORDER_PROTO).unwrap().level(), FeatureLevel::V1);
    let lacking = r#"syntax = "proto3"; import "shop/line.proto"; message M { shop.Line line = 1; }"#;
    assert!(refusal(Format::Protobuf, lacking).contains("shop/line.proto"));
}

#[test]
fn an_extension_is_a_field() {
    let text = r#"syntax = "proto2"; message M { extensions 1 to 9; } extend M { optional int32 n = 1; }"#;
    let schema = compile(Format::Protobuf, text).unwrap();
    assert_eq!(encoded(&schema, &json!({"[n]": 7})), b"\x08\x07");
    assert_eq!(decoded(&schema, b"\x08\x07", None), json!({"[n]": 7}));
}

#[test]
fn avro_is_of_the_first_level_only_if_the_first_release_takes_it() {
    let level = |field: &str| compile(Format::Avro, &record(field)).unwrap().level();
    assert_eq!(level(r#"{"name": "a", "doc": "One.", "type": "int", "doc": "Two."}"#), FeatureLevel::V1);
    assert_eq!(level(r#"{"name": "a", "type": "int", "doc": null}"#), FeatureLevel::V2);
    assert_eq!(level(r#"{"name": "a", "type": "int", "aliases": null}"#), FeatureLevel::V2);
    assert_eq!(level(r#"{"name": "a", "type": {"type": "int", "logicalType": null}}"#), FeatureLevel::V2);
    let wrapped = record(r#"{"name": "a", "type": ["int", "null"], "default": {"int": 1}}"#);
    assert!(refusal(Format::Avro, &wrapped).contains("the default of a"));
}

#[test]
fn a_decimal_may_have_its_precision_and_scale_in_quotes() {
    let text = r#"{"type": "bytes", "logicalType": "decimal", "precision": "6", "scale": "2"}"#;
    assert_eq!(encoded(&compile(Format::Avro, text).unwrap(), &json!(12.34)), b"\x04\x04\xd2");
}
