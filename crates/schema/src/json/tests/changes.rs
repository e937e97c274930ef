//! The changes that `docs/json-schema.md` lists as allowed and as refused.

use super::*;

/// With an empty phrase, the change must be taken.
#[track_caller]
fn assert_change(old: impl ToString, new: impl ToString, phrase: &str) {
    assert_says(model(new).check_reads(&model(old)), phrase);
}

fn closed(properties: Value) -> Value {
    json!({"type": "object", "additionalProperties": false, "properties": properties})
}

#[test]
fn an_added_property_is_proven_safe_only_where_no_record_can_have_it() {
    let (v1, v2) =
        (json!({"city": {"type": "string"}}), json!({"city": {"type": "string"}, "zip": {"type": "string"}}));
    assert_change(closed(v1.clone()), closed(v2.clone()), "");
    assert_change(closed(v2.clone()), closed(v1.clone()), r#"field "zip": it is no longer allowed"#);
    assert_change(
        json!({"properties": v1}),
        json!({"properties": v2}),
        r#"field "zip": the earlier version let it be"#,
    );
    assert_change(json!({"additionalProperties": {"type": "string"}}), json!({"properties": v2}), "");
    let by_pattern = json!({"patternProperties": {"^z": {"type": "integer"}}, "additionalProperties": false});
    assert_change(by_pattern, json!({"properties": v2}), "can no longer be integer");

    let extending = |base: &Value| json!({"allOf": [{"properties": base}], "unevaluatedProperties": false});
    assert_change(extending(&v1), extending(&v2), "");
    assert_change(extending(&v2), extending(&v1), "zip");
    let optional = |address: &Value| json!({"properties": {"to": {"oneOf": [{"type": "null"}, {"$ref": "#/$defs/a"}]}}, "$defs": {"a": closed(address.clone())}});
    assert_change(optional(&v1), optional(&v2), "");
    assert_change(optional(&v2), optional(&v1), r#"field "to.zip""#);
}

#[test]
fn only_a_property_that_was_not_named_is_left_to_the_stored_values() {
    let apart = |old: &Value, new: &Value| model(new).check_reads_apart_from_additions(&model(old));
    let open = |properties: Value| json!({"type": "object", "properties": properties});
    let v1 = open(json!({"qty": {"type": "number"}}));
    let added = open(json!({"qty": {"type": "number"}, "zip": {"type": "string"}}));
    let narrowed = open(json!({"qty": {"type": "integer"}, "zip": {"type": "string"}}));
    let places: [fn(&Value) -> Value; 4] = [
        |it| it.clone(),
        |it| json!({"properties": {"to": it}}),
        |it| json!({"items": it}),
        |it| json!({"oneOf": [{"type": "null"}, {"$ref": "#/$defs/a"}], "$defs": {"a": it}}),
    ];
    for place in places {
        assert!(model(place(&added)).check_reads(&model(place(&v1))).is_err());
        assert_says(apart(&place(&v1), &place(&added)), "");
        assert_says(apart(&place(&v1), &place(&narrowed)), "qty");
    }
    assert_says(apart(&v1, &json!({"properties": {"zip": {"type": "string"}}, "required": ["zip"]})), "newly required");
    assert_says(apart(&open(json!({"qty": {}})), &v1), "qty");
}

#[test]
fn a_tagged_union_can_grow() {
    let union = |events: usize, amount: &str| {
        let event = |n| json!({"type": "object", "required": ["kind"], "properties": {"kind": {"const": n}, "amount": {"type": amount}}});
        json!({"oneOf": Vec::from_iter((0..events).map(event))})
    };
    assert_change(union(100, "integer"), union(101, "number"), "");
    assert_change(union(3, "integer"), union(2, "integer"), "kind");
    let overlapping = json!({"oneOf": [{"type": "integer"}, {"type": "number"}]});
    assert_change(json!({"type": "integer"}), overlapping, "several branches");
    assert_change(json!({"enum": ["a", "b"]}), json!({"oneOf": [{"const": "a"}, {"const": "b"}, {"const": "c"}]}), "");
}

#[test]
fn conditions_are_compared_branch_by_branch() {
    let rules = |most: u32| {
        let rule = |n: u32| json!({"if": {"required": [n.to_string()]}, "then": {"maxProperties": if n == 29 { most } else { 5 }}});
        json!({"allOf": Vec::from_iter((0..30).map(rule))})
    };
    assert_change(rules(5), rules(6), "");
    assert_change(rules(5), rules(4), "maxProperties");
    assert_change(json!({"not": {"enum": [1, 2]}}), json!({"not": {"const": 1}}), "");
    assert_change(json!({"not": {"const": 1}}), json!({"not": {"enum": [1, 2]}}), "not has changed");
    assert_change(json!({"if": {"minimum": 1}, "then": false}), json!({"if": {"minimum": 1}}), "");
}

#[test]
fn numbers_are_compared_exactly() {
    assert_change(r#"{"maximum": 9007199254740993}"#, r#"{"maximum": 9007199254740992}"#, "maximum has changed");
    assert_change(r#"{"minimum": 0.1}"#, r#"{"minimum": 0.100000000000000000001}"#, "minimum has changed");
    assert_change(r#"{"exclusiveMinimum": 0}"#, r#"{"minimum": 0.0}"#, "");
    assert_change(r#"{"minimum": 0}"#, r#"{"exclusiveMinimum": 0}"#, "exclusiveMinimum is new");
    assert_change(r#"{"multipleOf": 0.1}"#, r#"{"multipleOf": 0.01}"#, "");
    assert_change(r#"{"enum": [1.0]}"#, r#"{"type": "integer", "const": 1}"#, "");
    assert_change(r#"{"format": "int32"}"#, r#"{"format": "int64"}"#, "");
    assert_change(r#"{"format": "int64"}"#, r#"{"format": "int32"}"#, "maximum has changed");
}

#[test]
fn a_change_of_dialect_is_judged_by_its_effect() {
    let integer = |draft| json!({"$schema": draft, "type": "integer"});
    assert_change(integer(DRAFT_4), integer(DRAFT_7), "");
    assert_change(integer(DRAFT_7), integer(DRAFT_4), "1.0");
    let beside = |draft| json!({"$schema": draft, "$ref": "#/definitions/a", "maximum": 1, "definitions": {"a": {}}});
    assert_change(beside(DRAFT_7), beside(DRAFT_2019), "maximum is new");
    let tuple = json!({"$schema": DRAFT_7, "items": [{"type": "string"}], "additionalItems": false});
    assert_change(&tuple, json!({"prefixItems": [{"type": "string"}, {"type": "null"}], "items": false}), "");
    assert_change(json!({"format": "date"}), json!({"format": "date-time"}), "format has changed");
    assert_change(json!({"contentEncoding": "base64"}), json!({"contentEncoding": "base32"}), "contentEncoding");
}

#[test]
fn data_is_not_mistaken_for_annotations_or_references() {
    let not = |value: Value| json!({"not": {"const": value}});
    assert_change(not(json!({"title": "a"})), not(json!({"title": "b"})), "not has changed");
    assert_change(not(json!({"$ref": "#/$defs/0"})), not(json!({"$ref": "#/$defs/00"})), "not has changed");
}

#[test]
fn a_comparison_is_bounded() {
    let chain = |link: &dyn Fn(Value) -> Value, end: Value| {
        let links = (0..300).map(|n| (n.to_string(), link(json!({"$ref": format!("#/$defs/{}", n + 1)}))));
        json!({"$ref": "#/$defs/0", "$defs": Value::from_iter(links.chain([("300".into(), end)]))})
    };
    let link = |next| json!({"anyOf": [{"properties": {"a": next}}, {"properties": {"a": next, "b": next}}]});
    assert_change(chain(&link, json!({})), chain(&link, json!(false)), "too intricate");
}
