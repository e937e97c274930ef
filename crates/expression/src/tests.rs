use flotilla_base::limits::{MAX_EXPRESSION_BYTES, MAX_EXPRESSION_DEPTH};
use flotilla_record::Header;
use serde_json::json;

use super::*;

fn program(filter: &str, map: &str, key: &str) -> Result<Program> {
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    Program::compile(&Expressions { filter: given(filter), map: given(map), key: given(key) })
}

fn record(value: &str) -> Record {
    let headers = vec![Header { name: "h".into(), value: Some("v".into()) }];
    Record { key: Some("k".into()), value: Some(value.to_owned().into()), headers, timestamp_ms: 86_400_000 }
}

/// The value that a map gives, or why it gives none.
fn mapped(map: &str, value: &str) -> String {
    match program("", map, "").unwrap_or_else(|why| panic!("{map}: {why}")).apply(&record(value)) {
        Ok(output) => String::from_utf8(output.unwrap().value.unwrap().into()).unwrap(),
        Err(failure) => failure,
    }
}

#[test]
fn a_record_is_filtered_mapped_and_keyed() {
    let program = program("value.total > 100", r#"{"id": value.id}"#, "value.id").unwrap();
    assert_eq!(program.apply(&record(r#"{"id": 1, "total": 100}"#)), Ok(None));
    let expected = Record { key: Some("7".into()), ..record(r#"{"id":7}"#) };
    assert_eq!(program.apply(&record(r#"{"id": 7, "total": 100.5}"#)), Ok(Some(expected)));
    assert!(program.apply(&record("plain")).unwrap_err().starts_with("the value is not JSON"));
    assert!(program.apply(&record("{}")).unwrap_err().starts_with(r#"filter: there is no field "total""#));
}

#[test]
fn the_language_has_what_the_manual_lists() {
    let value =
        r#"{"n": 3, "s": "Ab,c\n", "l": [1, 2, 3], "m": {"z": 1, "a": 2, "k": 3}, "big": 18446744073709551615}"#;
    for (map, expected) in [
        ("[key, headers.h, timestamp]", r#"["k","v",86400000]"#),
        ("[value.n * 1.5, value.n / 2, value.n % 2, 0.5 + value.n, -value.n]", "[4.5,1,1,3.5,-3]"),
        ("[value.big, value.m]", r#"[18446744073709551615,{"a":2,"k":3,"z":1}]"#),
        ("value.m.map(k, k)", r#"["a","k","z"]"#),
        ("value.l.filter(x, x > 1).map(x, x * value.l[0])", "[2,3]"),
        ("[value.l.all(x, x > 0), value.l.exists(x, x > 3), value.l.exists_one(x, x == 2)]", "[true,false,true]"),
        (
            "[has(value.x), 'n' in value, value.?x.orValue(0), size(value.l), type(key) == string]",
            "[false,true,0,3,true]",
        ),
        ("value.s.trim().lowerAscii().split(',').join('-').replace('a', 'x') + '!'", r#""xb-c!""#),
        (r"[value.s.matches('^A\\w'), matches(key, 'x'), value.s.substring(1, 2)]", r#"[true,false,"b"]"#),
        ("[timestamp(timestamp / 1000) + duration('1h'), duration('90s')]", r#"["1970-01-02T01:00:00Z","90s"]"#),
        ("value.n > 1 ? b'\\xff' : null", r#""/w==""#),
        ("value.s + 1", "map: found no matching overload for '_+_' applied to '(string, int)'"),
        ("1.0 / 0", "map: it gave inf, which JSON cannot hold"),
    ] {
        assert_eq!(mapped(map, value), expected, "{map}");
    }
}

#[test]
fn numbers_are_compared_and_computed_with_all_their_digits() {
    let value = r#"{"id": 31415926535897932384, "next": 31415926535897932385, "odd": 9007199254740993, "price": 12.30,
        "amount": 98765432109876.543211, "u": 18446744073709551615, "huge": 1e999999999, "c": 0.10000000000000001,
        "zero": -0, "one": 1.0, "m": {"$serde_json::private::Number": "1"}}"#;
    for (map, expected) in [
        ("[value.id == value.next, value.id < value.next, value.id in [value.next]]", "[false,true,false]"),
        (
            "[value.odd == 9007199254740992.0, [value.price] == [12.3], {1: value.price} != {1: 12.3}]",
            "[false,true,false]",
        ),
        ("[value.amount == 98765432109876.543211, value.amount > 98765432109876.54321]", "[true,true]"),
        ("[-value.amount == -98765432109876.543211, value.huge > value.id, value.one in {1: 2}]", "[true,true,true]"),
        (
            "[value.id + 1, value.id % 10, value.id / 1000, value.u - 5]",
            "[31415926535897932385,4,31415926535897932,18446744073709551610]",
        ),
        (
            "[value.amount * 2, value.odd / 1e3, value.odd * 1.0]",
            "[197530864219753.086422,9007199254740.993,9007199254740993.0]",
        ),
        ("[value.price * 2, value.c * 2, -value.price, value.zero, [5, 6][value.one]]", "[24.6,0.2,-12.30,-0,6]"),
        (
            "[string(value.id), int(value.amount), int(value.price), double(value.amount)]",
            r#"["31415926535897932384",98765432109876,12,98765432109876.55]"#,
        ),
        (
            "[type(value.price) == double, value.?price == value.?price, value.m]",
            r#"[true,true,{"$serde_json::private::Number":"1"}]"#,
        ),
    ] {
        assert_eq!(mapped(map, value), expected, "{map}");
    }
    for (map, cause) in [("value.huge + 1", "1000 digits"), ("value.id / 0", "by zero"), ("int(value.id)", "too large")]
    {
        assert!(mapped(map, value).contains(cause), "{map}: {}", mapped(map, value));
    }
}

#[test]
fn a_duration_is_read_whole_and_exactly() {
    let map = "[duration('1.001s'), duration('-1h30m'), duration('0'), duration('1000000h1ns')]";
    assert_eq!(mapped(map, "0"), r#"["1.001s","-5400s","0s","3600000000.000000001s"]"#);
    for text in ["1month", "1h30", "", "1d"] {
        assert!(mapped(&format!("duration('{text}')"), "0").contains("is not like 1h30m"), "{text}");
    }
}

#[test]
fn a_lone_surrogate_is_carried_or_fails() {
    assert_eq!(mapped("[value]", r#"{"\udc00": "\ud83d\ude00\ud83d\n"}"#), r#"[{"\udc00":"😀\ud83d\n"}]"#);
    assert_eq!(mapped("[value]", r#""\udbff\udfff""#), "[\"\u{10ffff}\"]");
    assert!(mapped("[value]", r#"["\udbff\udfff", "\ud83d"]"#).contains("both a lone surrogate"));
    assert!(program("", "", "value").unwrap().apply(&record(r#""\ud83d""#)).unwrap_err().contains("UTF-8 cannot hold"));
}

#[test]
fn a_value_is_parsed_only_where_it_is_read() {
    let apply = |filter| program(filter, "", "").unwrap().apply(&record("plain"));
    for filter in ["key == 'k'", "key == 'k' || value.x", "value != null && headers.h == 'v'"] {
        assert_eq!(apply(filter), Ok(Some(record("plain"))), "{filter}");
    }
    assert!(apply("key == 'k' && has(value.x)").unwrap_err().starts_with("the value is not JSON"));
    assert!(mapped("value", "plain").starts_with("the value is not JSON"));
}

#[test]
fn a_tombstone_stays_one_unless_the_filter_says_no() {
    let tombstone = Record { value: None, ..record("") };
    let apply = |filter| program(filter, "value.id", "").unwrap().apply(&tombstone);
    assert_eq!(apply("value.total > 100"), Ok(Some(tombstone.clone())));
    assert_eq!(apply("value != null"), Ok(None));
    assert_eq!(apply("key == 'other'"), Ok(None));
}

#[test]
fn a_fault_has_its_position() {
    for (filter, expected) in [
        ("value.total >", "line 1, column 14"),
        ("true &&\n  vaule.x", "line 2, column 3: there is no vaule"),
        ("'é' == vaule", "line 1, column 8: there is no vaule"),
        ("key.format([])", "there is no function format"),
        ("key.matches(value.p)", "must be written out"),
        ("key.matches('(')", "line 1, column 13: the pattern is wrong"),
        ("key.matches('(a{1000}){1000}')", "the pattern is wrong"),
        ("{}", "true or false"),
        (&format!("{}1{}", "(".repeat(2000), ")".repeat(2000)), "not valid"),
        (&format!("1{}", "+1".repeat(2000)), "not valid"),
        (&format!("value{}", ".a".repeat(MAX_EXPRESSION_DEPTH)), "not valid"),
        (&"1".repeat(MAX_EXPRESSION_BYTES + 1), "limit"),
    ] {
        let refusal = program(filter, "", "").err().unwrap_or_else(|| panic!("{filter} was accepted")).message;
        assert!(refusal.starts_with("the filter") && refusal.contains(expected), "{filter:.40}: {refusal}");
    }
}

#[test]
fn no_expression_runs_for_long() {
    let value = json!({"l": vec![1; 5000], "s": "a".repeat(100_000)}).to_string();
    let ten = "[0,1,2,3,4,5,6,7,8,9]";
    for map in [
        "value.l.map(a, value.l.map(b, a))".to_owned(),
        "value.l.exists(a, value.l.exists(b, value.l.exists(c, false))) || true".to_owned(),
        format!("{}true{}", format!("{ten}.all(x, ").repeat(12), ")".repeat(12)),
        format!("[value.s]{}", ".map(x, x + x + x + x)".repeat(20)),
        format!("[1]{}", ".map(x, [x, x, x, x])".repeat(20)),
        format!("[{}]", "value,".repeat(600)),
        "value.s.replace('a', value.s)".to_owned(),
        "value.s.split('').join(value.s)".to_owned(),
        "value.l.all(x, !value.s.matches('b'))".to_owned(),
    ] {
        assert_eq!(mapped(&map, &value), "map: it takes over 1000000 steps for this record", "{map:.60}");
    }
    assert_eq!(mapped("size(value.l.map(x, x + value.l[x]).filter(x, x == 2))", &value), "5000");
}

#[test]
fn the_deepest_expression_fits_the_stack() {
    let terms = MAX_EXPRESSION_DEPTH - 2;
    assert_eq!(mapped(&format!("value{}", " + value".repeat(terms)), "1"), (terms + 1).to_string());
}
