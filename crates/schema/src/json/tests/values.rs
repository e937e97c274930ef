//! The value that is checked is the one that consumers get, to the last digit.

use super::*;

#[test]
fn numbers_are_compared_exactly() {
    assert_verdicts(r#"{"maximum": 9007199254740992}"#, &["9007199254740992.0"], &["9007199254740992.5"]);
    assert_verdicts(r#"{"maximum": 0.1}"#, &["1e-1", "-1e999999999"], &["0.100000000000000000001", "1e999999999"]);
    assert_verdicts(r#"{"exclusiveMinimum": 0}"#, &["1e-999999999"], &["-0.0", "0e9", "-1e-999999999"]);
    assert_verdicts(r#"{"multipleOf": 0.01}"#, &["19.99", "0", "1e999999999"], &["0.010000000000000000001", "1e-999"]);
    assert_verdicts(r#"{"multipleOf": 1024}"#, &["1e10", "-2048.0"], &["1e9"]);
    assert_verdicts(r#"{"multipleOf": 3}"#, &["3e999999999"], &["1e999999999"]);
    assert_verdicts(r#"{"type": "integer"}"#, &["1.0", "12.5e1", "1e999999999"], &["1.00000000000000000001", "1e-400"]);
    assert_verdicts(r#"{"const": 31415926535897932384}"#, &["3.1415926535897932384e19"], &["31415926535897932385"]);
    assert_verdicts(r#"{"enum": [1, 2]}"#, &["2.0"], &["2.00000000000000000001"]);
    assert_verdicts(r#"{"uniqueItems": true}"#, &["[1e400, 2e400]"], &["[[10], [1.0e1]]", "[0, -0.0]"]);
    assert_says(model("true").check(b"[1e1000000000000000000]"), r#"field "[0]": its exponent has over 18 digits"#);
}

/// With arithmetic that expands exponents, or a hash of the nearest double, these would not end.
#[test]
fn huge_numbers_cost_no_more_than_their_text() {
    let many = format!("[{}]", Vec::from_iter((1..5_000).map(|n| format!("{n}1e9990"))).join(","));
    let schema = r#"{"uniqueItems": true, "items": {"type": "integer", "minimum": 0.5, "multipleOf": 0.2, "not": {"const": 1.5}}}"#;
    assert_eq!(model(schema).check(many.as_bytes()), Ok(()));
    let long = format!("[{}]", "7".repeat(1 << 17));
    assert_eq!(model(schema).check(long.as_bytes()), Ok(()));
    // A value's steps pay for about 512 looks at all of it, and these take 800.
    let long = format!("[{}]", "7".repeat(1 << 13));
    for keyword in [
        json!({"multipleOf": 7}),
        json!({"minimum": 1, "exclusiveMinimum": 0}),
        json!({"minimum": 1, "not": {"const": 1}}),
    ] {
        assert_says(model(json!({"items": {"allOf": vec![keyword; 400]}})).check(long.as_bytes()), "too many steps");
    }
}

#[test]
fn an_object_is_never_taken_for_something_else() {
    for disguise in [r#"{"$serde_json::private::Number": "1"}"#, r#"{"$serde_json::private::RawValue": "1"}"#] {
        assert_verdicts(r#"{"type": "number"}"#, &[], &[disguise]);
        assert_verdicts(r#"{"type": "object", "additionalProperties": {"const": "1"}}"#, &[disguise], &[]);
    }
    assert!(parse(br#"{"$serde_json::private::Number": 1.5}"#).unwrap().is_object());
}

#[test]
fn a_member_that_is_given_twice_is_refused() {
    let twice = br#"{"lines": [{"qty": 1}, {"qty": "x", "q\u0074y": 1}]}"#;
    assert_says(model("true").check(twice), r#"field "lines[1].qty": it is given twice"#);
    assert_says(parse(twice), "twice");
}

#[test]
fn half_an_emoji_is_one_character() {
    let good = [r#""a\ud83d""#, r#""\ude00\ud83d""#, r#""\ud83d\ud83d\ude00""#, r#""\\\ud83d""#];
    assert_verdicts(r#"{"minLength": 2, "maxLength": 2}"#, &good, &[r#""\ud83d""#, r#""\ud83d\u12""#]);
    assert_verdicts(r#"{"prefixItems": [{"pattern": "d83d"}]}"#, &[r#"["\\ud83d", "\ud83d"]"#], &[]);
    assert_says(parse(br#""\ud83d""#), "not JSON");
}

#[test]
fn a_public_field_has_nothing_of_the_value() {
    let schema = r#"{"additionalProperties": {"items": {"properties": {"qty": {"type": "integer"}}}}}"#;
    let why = model(schema).check(br#"{"ada@example.com": [{"qty": "secret"}]}"#).unwrap_err();
    assert_eq!(why.public_field(schema), "*[].qty");
}
