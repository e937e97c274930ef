//! A new version against all that a topic keeps, and against producers that have not moved to it.

use std::sync::Arc;

use super::*;

fn versions<const N: usize>(format: Format, texts: [String; N]) -> [Arc<Schema>; N] {
    texts.map(|text| Arc::new(compile(format, &text).unwrap()))
}

fn payments<const N: usize>(fields: [&str; N]) -> [Arc<Schema>; N] {
    versions(Format::Protobuf, fields.map(|it| format!(r#"syntax = "proto3"; message P {{ string id = 1; {it} }}"#)))
}

#[test]
fn old_avro_bytes_keep_their_meaning_or_are_refused() {
    let field = |name: &str, kind: &str| format!(r#"{{"name": "{name}", "type": {kind}}}"#);
    let (a, b) = (field("a", r#""int""#), field("b", r#""int""#));
    let added = r#"{"name": "z", "type": ["null", "string"], "default": null}"#;
    let inner = |fields: &str| field("r", &format!(r#"["null", {}]"#, record(fields).replace(r#""R""#, r#""I""#)));
    let symbols = |list| field("e", &format!(r#"{{"type": "enum", "name": "E", "symbols": {list}}}"#));
    for (old, new, expected) in [
        (format!("{a}, {b}"), format!("{b}, {a}"), "it has the place that a had"),
        (a.clone(), format!("{a}, {added}"), ""),
        (format!("{a}, {b}"), b.clone(), ""),
        (a.clone(), field("a", r#""long""#), ""),
        (a.clone(), field("a", r#""double""#), "int would be taken for double"),
        (a.clone(), field("a", r#"["null", "int"]"#), "would be taken for"),
        (a.clone(), r#"{"name": "b", "type": "int", "default": 0}"#.into(), "the place that a had"),
        (inner(&a), inner(&format!("{a}, {added}")), ""),
        (format!("{}, {b}", inner(&a)), format!("{}, {b}", inner(&format!("{a}, {added}"))), "bytes that follow"),
        (symbols(r#"["A"]"#), symbols(r#"["A", "B"]"#), ""),
        (symbols(r#"["A"]"#), symbols(r#"["B", "A"]"#), "A would be taken for B"),
    ] {
        let [earlier, later] = versions(Format::Avro, [record(&old), record(&new)]);
        match &later.conflicts(&[earlier])[..] {
            [] => assert_eq!(expected, "", "{old} to {new}"),
            [(0, Conflict::Produced(why))] if !expected.is_empty() => {
                assert!(why.to_string().contains(expected), "{why}")
            }
            other => panic!("{old} to {new}: {other:?}"),
        }
    }
}

#[test]
fn a_number_that_was_out_of_use_is_not_given_to_another_field() {
    let [first, second, third, restored] = payments(["int64 cents = 2;", "", "int64 points = 2;", "int64 cents = 2;"]);
    let kept = [first.clone(), second];
    assert!(matches!(third.conflicts(&kept)[..], [(0, Conflict::Stored(_))]));
    assert!(!third.reads_since(&kept));
    assert_eq!(restored.conflicts(&kept), []);
    assert_eq!(third.conflicts(&[first]), [], "with no gap, it is a renaming");
}

#[test]
fn a_break_is_forced_once() {
    let [first, forced, next] = payments(["int64 cents = 2;", "bool paid = 2;", "bool paid = 2; bool late = 3;"]);
    assert_eq!(decoded(&first, b"\x10\x01", Some(&forced)), json!({"id": "", "cents": 1}));
    assert_eq!(next.conflicts(&[first, forced]), []);
}

#[test]
fn a_field_that_its_own_version_lacks_is_not_read_by_a_later_one() {
    let [own, later] = payments(["", "bool refunded = 2;"]);
    assert_eq!(decoded(&own, b"\x10\xe2\x09", Some(&later)), json!({"id": ""}));
}

#[test]
fn bytes_are_taken_only_with_the_same_meaning() {
    let [cents, wider, points, optional] = payments([
        "int32 cents = 2;",
        "int64 cents = 2; bool b = 3;",
        "int32 points = 2;",
        "optional int32 cents = 2;",
    ]);
    assert_eq!([&cents, &wider, &points, &optional].map(|it| it.takes_bytes_of(&cents)), [true, true, false, false]);
    let a = r#"{"name": "a", "type": "int"}"#;
    let texts = [a, &a.replace("int", "long"), &format!(r#"{a}, {{"name": "b", "type": "int", "default": 0}}"#)];
    let [int, long, longer] = versions(Format::Avro, texts.map(record));
    assert_eq!([&int, &long, &longer, &cents].map(|it| it.takes_bytes_of(&int)), [true, true, false, false]);
}

#[test]
fn a_default_that_older_values_read_as_cannot_change() {
    let id = r#"{"name": "id", "type": "int"}"#;
    let with = |default: &str| format!(r#"{id}, {{"name": "rate", "type": "double", "default": {default}}}"#);
    let texts = [id.to_owned(), with("1"), with("1.0"), with("2")].map(|fields| record(&fields));
    let [first, added, respelled, changed] = versions(Format::Avro, texts);
    let kept = [first, added];
    assert_eq!(respelled.conflicts(&kept), []);
    assert!(matches!(changed.conflicts(&kept)[..], [(0, Conflict::Stored(_))]));
    assert_eq!(changed.conflicts(&kept[1..]), [], "every value of that version has the field");
}
