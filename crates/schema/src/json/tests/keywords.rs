//! Each keyword, reference and format is enforced, or its schema is refused by name.

use super::*;

#[test]
fn a_format_is_enforced_in_every_draft() {
    for (format, good, bad) in [
        ("uuid", r#""0b9f6f4e-5c1d-4a37-9e52-7d0c3a8b1f60""#, r#""0b9f6f4e""#),
        ("uuid4", r#""0b9f6f4e-5c1d-4a37-9e52-7d0c3a8b1f60""#, r#""0b9f6f4e-5c1d-1a37-9e52-7d0c3a8b1f60""#),
        ("duration", r#""PT5M""#, r#""5 minutes""#),
        ("hostname", r#""shop.example""#, r#""shop_example""#),
        ("idn-hostname", r#""bücher.example""#, r#""-bücher.example""#),
        ("idn-email", r#""zoë@bücher.example""#, r#""zoë""#),
        ("ipvanyaddress", r#""::1""#, r#""::x""#),
        ("byte", r#""aGk=""#, r#""aGk""#),
        ("json-string", r#""[1]""#, r#""[1""#),
        ("int32", "-2147483648", "2147483648"),
        ("uint64", "18446744073709551615", "1.5"),
        ("float", "3.4028235e38", "3.5e38"),
    ] {
        for draft in [DRAFT_4, DRAFT_7, DRAFT_2019] {
            assert_verdicts(json!({"$schema": draft, "format": format}), &[good, "null"], &[bad]);
        }
    }
}

#[test]
fn a_format_for_numbers_holds_for_those_that_are_written_as_strings() {
    for (format, good, bad) in [
        ("int64", r#""-9223372036854775808""#, r#""9223372036854775808""#),
        ("uint32", r#""4294967295""#, r#""-1""#),
        ("double", r#""NaN""#, r#""many""#),
        ("decimal", r#""12.30""#, r#""12,30""#),
    ] {
        assert_verdicts(json!({"type": "string", "format": format}), &[good], &[bad]);
        assert_verdicts(json!({"type": ["number", "string"], "format": format}), &[good, "7"], &[bad]);
    }
}

#[test]
fn a_schema_that_the_first_release_refuses_needs_level_2() {
    let level = |text: String| crate::Schema(crate::Compiled::Json(model(text))).level();
    for schema in [
        json!({"$schema": "http://schemas.example/self-describing/1-0-0#"}),
        json!({"$schema": DRAFT_4, "required": []}),
        json!({"examples": {"small": 1}}),
        json!({"$defs": {"unused": {"$ref": "#/$defs/a%3Cb%3E"}, "a<b>": {}}}),
        json!({"$defs": {"unused": {"type": "text"}}}),
    ] {
        assert_eq!(level(schema.to_string()), FeatureLevel::V2, "{schema}");
    }
    assert_eq!(level(r#"{"title": "\ud83d"}"#.into()), FeatureLevel::V2);
    let usual = json!({"$ref": "#/$defs/a", "$defs": {"a": {"examples": [{"id": "x".repeat(3000)}]}}});
    assert_eq!(level(usual.to_string()), FeatureLevel::V1);
}

#[test]
fn what_cannot_be_enforced_is_refused_by_name_unless_it_is_stored() {
    let long_divisor = format!(r#"{{"multipleOf": 0.01{}2}}"#, "0".repeat(40));
    for (schema, why) in [
        (r#"{"properties": {"a": {"format": "iban"}}}"#, r#"field "properties.a.format": the format "iban""#),
        (r#"{"format": "ulid"}"#, "ulid"),
        (r#"{"format": "color"}"#, "color"),
        (&json!({"$schema": DRAFT_4, "const": 1}).to_string(), r#"field "const": draft-04 has no such keyword"#),
        (&json!({"$schema": DRAFT_7, "unevaluatedProperties": false}).to_string(), "name draft/2019-09"),
        (r#"{"prefixItems": [{}], "additionalItems": false}"#, "write items"),
        (r#"{"minimum": 1, "minimum": 2}"#, r#"field "minimum": it is given twice"#),
        (r#"{"minimum": 1e-9999}"#, "at most 400 digits"),
        (&long_divisor, "multipleOf"),
    ] {
        assert_says(vetted(schema), why);
        assert_eq!(Model::compile(schema).unwrap().check(b"300"), Ok(()), "{schema}");
    }
}

#[test]
fn a_fault_that_the_first_release_let_pass_does_not_stop_the_writes() {
    for (keyword, value) in [
        ("allOf", json!([])),
        ("uniqueItems", json!("true")),
        ("multipleOf", json!(0)),
        ("minContains", json!(-1)),
        ("items", json!(null)),
        ("then", json!(5)),
        ("$schema", json!("http://json-schema.org/draft-03/schema#")),
    ] {
        let schema = json!({"$ref": "#/components/a", "components": {"a": {keyword: value, "maximum": 5}}});
        assert_says(vetted(&schema), keyword);
        let stored = Model::compile(&schema.to_string()).unwrap();
        assert_eq!([b"5", b"6"].map(|value| stored.check(value).is_ok()), [true, false], "{schema}");
    }
}

#[test]
fn what_cannot_be_compiled_is_refused_by_name() {
    for (schema, why) in [
        (json!({"$schema": "http://json-schema.org/draft-03/schema#"}), "draft-03"),
        (json!({"$dynamicRef": "#node"}), "$dynamicRef"),
        (json!({"$ref": "#nowhere"}), r##"the $ref "#nowhere" names no part"##),
        (json!({"$ref": "urn:example:other"}), r#"the $ref "urn:example:other" names no part"#),
        (json!({"properties": {"a": {"pattern": r"(a)\1"}}}), r#"field "properties.a.pattern": the pattern"#),
        (json!({"pattern": "^a(?=b)"}), "look-around"),
        (json!({"pattern": "^(?=a)b|c"}), "look-around"),
        (json!({"$ref": "#/$defs/a", "$defs": {"a": {"minimum": "1"}}}), r#"field "$defs.a.minimum""#),
        (json!({"multipleOf": 0}), "multipleOf"),
        (json!({"required": true}), r#"field "required": it must be a list of strings"#),
        (json!({"$id": "a".repeat(60_000), "anyOf": vec![json!({"$id": "b"}); 900]}), "$id"),
    ] {
        assert_says(vetted(schema), why);
    }
}

#[test]
fn a_reference_may_name_any_part_of_its_schema() {
    let text = json!({"type": "string"});
    for (schema, level) in [
        (json!({"$ref": "#/components/schemas/Name", "components": {"schemas": {"Name": text}}}), FeatureLevel::V1),
        (json!({"$ref": "#/definitions/Id<Order>", "definitions": {"Id<Order>": text}}), FeatureLevel::V1),
        (json!({"$ref": "#/definitions/Id%3COrder%3E", "definitions": {"Id<Order>": text}}), FeatureLevel::V2),
        (json!({"$ref": "#name", "$defs": {"a": {"$anchor": "name", "type": "string"}}}), FeatureLevel::V2),
        (json!({"$id": "urn:shop", "$ref": "urn:shop#/$defs/a", "$defs": {"a": text}}), FeatureLevel::V2),
        (
            json!({"$ref": "Name", "$defs": {"a": false, "b": {"$id": "Name", "$ref": "#/$defs/a", "$defs": {"a": text}}}}),
            FeatureLevel::V2,
        ),
    ] {
        assert_verdicts(&schema, &[r#""a""#], &["1"]);
        assert_eq!(model(&schema).level(), level, "{schema}");
    }
}

#[test]
fn each_draft_keeps_its_own_meaning() {
    let draft_4 = json!({"$schema": DRAFT_4, "type": "integer", "minimum": 0, "exclusiveMinimum": true});
    assert_verdicts(draft_4, &["1"], &["0", "1.0"]);
    let beside = |draft| json!({"$schema": draft, "$ref": "#/definitions/a", "maximum": 1, "definitions": {"a": {}}});
    assert_verdicts(beside(DRAFT_7), &["2"], &[]);
    assert_verdicts(beside(DRAFT_2019), &[], &["2"]);
    let encoded =
        |draft| json!({"$schema": draft, "contentEncoding": "base64", "contentMediaType": "application/json"});
    assert_verdicts(encoded(DRAFT_7), &[r#""e30=""#], &[r#""aGk=""#, r#""!""#]);
    assert_verdicts(encoded(DRAFT_2019), &[r#""!""#], &[]);
    assert_verdicts(json!({"contains": true, "unevaluatedItems": false}), &["[1]"], &[]);
    assert_verdicts(json!({"$schema": DRAFT_2019, "contains": true, "unevaluatedItems": false}), &["1"], &["[1]"]);
    let dependent = json!({"$schema": DRAFT_7, "dependencies": {"a": ["b"], "c": {"maxProperties": 1}}});
    assert_verdicts(dependent, &[r#"{"a": 1, "b": 1}"#, r#"{"c": 1}"#], &[r#"{"a": 1}"#, r#"{"b": 1, "c": 1}"#]);
}

#[test]
fn what_generators_write_is_taken() {
    let own_dialect = json!({
        "$schema": "http://schemas.example/self-describing/1-0-0#",
        "self": {"vendor": "com.example", "format": "jsonschema"},
        "items": [{"maximum": 5, "exclusiveMaximum": true}],
        "additionalItems": false,
    });
    assert_verdicts(own_dialect, &["[4]"], &["[5]", "[4, 4]"]);
    let open_api = json!({"type": "string", "nullable": true, "format": "password", "example": 1, "x-order": 2});
    assert_verdicts(open_api, &["null", r#""a""#], &["1"]);
    assert_verdicts(json!({"format": "ulid", "pattern": "^[0-9A-Z]{26}$"}), &[], &[r#""a""#]);
    let no_stray_dots = json!({"pattern": r"^(?!\.)(?!.*\.\.)(?=.*[@)])[a-z.@]+$"});
    assert_verdicts(no_stray_dots, &[r#""a.b@c""#, "1"], &[r#"".a@c""#, r#""a..b@c""#, r#""a.b""#, r#""A@c""#]);
}

#[test]
fn only_ascii_makes_a_word() {
    assert_verdicts(json!({"pattern": r"\bon\B"}), &[r#""éone""#], &[r#""bone""#, r#""oné""#]);
    assert_verdicts(json!({"pattern": r"^[\b]\\b$"}), &[r#""\b\\b""#], &[r#""b""#]);
}

#[test]
fn a_fault_in_an_optional_object_names_the_inner_field() {
    let address = json!({"type": "object", "properties": {"zip": {"type": "string"}}, "additionalProperties": false});
    let model = model(
        json!({"properties": {"to": {"anyOf": [{"$ref": "#/$defs/a"}, {"type": "null"}]}}, "$defs": {"a": address}}),
    );
    assert_says(model.check(br#"{"to": {"zip": 1}}"#), r#"field "to.zip": 1 is not of type"#);
    assert_says(model.check(br#"{"to": {"zap": 1}}"#), r#"field "to.zap": the schema has no such property"#);
}
