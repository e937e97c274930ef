//! Seeded properties of changes and of values. `PROPTEST_CASES` makes the runs longer.

use std::{cell::Cell, fmt::Debug};

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{RngSeed, TestRunner},
};

use super::*;
use crate::{Compiled, Schema};

/// Few enough that schemas and values often meet, and with neighbours that only exact arithmetic tells apart.
const NUMBERS: [&str; 11] = [
    "-1",
    "0",
    "0.1",
    "0.100000000000000000001",
    "1",
    "1.0",
    "2",
    "2147483648",
    "9007199254740992",
    "9007199254740993",
    "1e30",
];
const OTHER_SCALARS: [&str; 8] =
    ["null", "true", "false", r#""""#, r#""a""#, r#""ab""#, r#""2026-03-01""#, r#""aGk=""#];
const NAMES: [&str; 3] = ["a", "ab", "b"];
const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];

fn runner(times: u32) -> TestRunner {
    let usual = ProptestConfig::default();
    let cases = times * usual.cases;
    TestRunner::new(ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..usual })
}

fn parsed(texts: &[&str]) -> Vec<Value> {
    texts.iter().map(|text| parse(text.as_bytes()).unwrap()).collect()
}

/// Every scalar, and lists and objects of up to two levels.
fn universe() -> Vec<String> {
    let scalars = [parsed(&NUMBERS), parsed(&OTHER_SCALARS)].concat();
    let few = parsed(&["null", "1", "0.1", r#""a""#, "[]", "{}", "[1]", r#"{"a": 1}"#, r#"{"b": "a"}"#]);
    let mut values = [&scalars[..], &few].concat();
    for it in values.clone() {
        values.extend([json!([it]), json!({"a": it}), json!({"ab": it}), json!({"b": it}), json!({"c": it})]);
    }
    for (one, other) in few.iter().flat_map(|one| few.iter().map(move |other| (one, other))) {
        values.extend([json!([one, other]), json!({"a": one, "b": other})]);
    }
    values.extend([json!([1, 1, "a"]), json!({"a": 1, "ab": 1, "b": 1})]);
    values.iter().map(Value::to_string).collect()
}

/// A schema of one keyword.
fn keyword<T: Into<Value> + Debug + 'static>(
    names: &'static [&'static str],
    values: impl Strategy<Value = T> + 'static,
) -> BoxedStrategy<Value> {
    (select(names), values).prop_map(|member| Value::from_iter([member])).boxed()
}

fn merged(schemas: Vec<Value>) -> Value {
    schemas.iter().filter_map(Value::as_object).flatten().map(|(name, it)| (name.clone(), it.clone())).collect()
}

fn schemas() -> BoxedStrategy<Value> {
    let literals = [parsed(&NUMBERS), parsed(&OTHER_SCALARS), parsed(&["[1]", r#"{"a": 1}"#])].concat();
    let plain = prop_oneof![
        4 => keyword(&["type"], vec(select(&TYPES[..]), 1..3)),
        1 => keyword(&["enum"], vec(select(literals.clone()), 1..4)),
        1 => keyword(&["const"], select(literals)),
        2 => keyword(&["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], select(parsed(&NUMBERS))),
        1 => keyword(&["multipleOf"], select(parsed(&NUMBERS[2..]))),
        1 => keyword(&["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"], 0..3),
        1 => keyword(&["minContains", "maxContains"], 0..3),
        1 => keyword(&["uniqueItems", "nullable", "exclusiveMinimum"], any::<bool>()),
        1 => keyword(&["pattern"], select(&["^a", "b$", "^(?!ab)a"][..])),
        1 => keyword(&["format"], select(&["date", "int32", "int64", "byte", "uri", "uri-reference"][..])),
        1 => keyword(&["contentEncoding"], Just("base64")),
        2 => keyword(&["required"], vec(select(&NAMES[..]), 1..3)),
        1 => keyword(&["dependentRequired", "dependencies"], select(vec![json!({"a": ["b"]}), json!({"b": ["a"]})])),
        2 => keyword(&["additionalProperties", "unevaluatedProperties", "items", "unevaluatedItems"], Just(false)),
        1 => keyword(&["$ref"], select(&["#", "#/definitions/shared"][..])),
    ]
    .boxed();
    let leaves = prop_oneof![9 => vec(plain.clone(), 0..3).prop_map(merged), 1 => any::<bool>().prop_map(Value::from)];
    let nested = leaves.prop_recursive(2, 12, 3, move |inner| {
        let named =
            |names: &'static [&'static str]| vec((select(names), inner.clone()), 1..3).prop_map(Value::from_iter);
        let keywords = prop_oneof![
            4 => plain.clone(),
            3 => keyword(&["properties"], named(&NAMES)),
            1 => keyword(&["patternProperties"], named(&["^a", "b$"])),
            1 => keyword(&["dependentSchemas", "dependencies"], named(&NAMES)),
            4 => keyword(&["anyOf", "oneOf", "allOf", "prefixItems", "items"], vec(inner.clone(), 1..4)),
            2 => keyword(&["additionalProperties", "unevaluatedProperties", "propertyNames"], inner.clone()),
            2 => keyword(&["items", "additionalItems", "unevaluatedItems", "contains", "not"], inner.clone()),
            1 => vec(inner.clone(), 3).prop_map(|it| json!({"if": it[0], "then": it[1], "else": it[2]})),
        ];
        vec(keywords, 1..4).prop_map(merged)
    });
    nested.boxed()
}

fn dialects() -> impl Strategy<Value = Value> {
    prop_oneof![3 => Just(json!({})), 2 => keyword(&["$schema"], select(&[DRAFT_4, DRAFT_7, DRAFT_2019][..]))]
}

fn pointers_to_objects(value: &Value, pointer: String) -> Vec<String> {
    let parts: Vec<_> = match value {
        Value::Array(items) => items.iter().enumerate().map(|(index, it)| (index.to_string(), it)).collect(),
        Value::Object(members) => members.iter().map(|(name, it)| (name.clone(), it)).collect(),
        _ => Vec::new(),
    };
    let inner = parts.into_iter().flat_map(|(step, it)| pointers_to_objects(it, format!("{pointer}/{step}")));
    inner.chain(value.is_object().then(|| pointer.clone())).collect()
}

/// Two versions that differ in one place, or in their dialect.
fn changes() -> impl Strategy<Value = (Value, Value)> {
    let edit = (0..7, any::<Index>(), any::<Index>(), schemas(), dialects());
    (schemas(), schemas(), dialects(), edit, any::<bool>()).prop_map(|(root, shared, dialect, edit, is_reversed)| {
        let old = merged(vec![root, json!({"definitions": {"shared": shared}}), dialect]);
        let ((kind, place, member, other, other_dialect), mut new) = (edit, old.clone());
        let part = new.pointer_mut(place.get(&pointers_to_objects(&old, String::new())).as_str()).unwrap();
        let name = part.as_object().filter(|it| !it.is_empty()).and_then(|it| it.keys().nth(member.index(it.len())));
        match (kind, name.cloned()) {
            (0 | 1, Some(name)) => _ = part.as_object_mut().unwrap().remove(&name),
            (2, _) => *part = other,
            (3, _) => *part = json!({"anyOf": [part, other]}),
            (4, _) => *part = json!({"oneOf": [part, other]}),
            (5, _) => new = merged(vec![new, other_dialect]),
            _ => *part = merged(vec![part.take(), other]),
        }
        if is_reversed { (new, old) } else { (old, new) }
    })
}

#[test]
fn a_change_that_is_taken_accepts_every_old_value() {
    let (universe, compared, taken) = (universe(), Cell::new(0), Cell::new(0));
    let check = |(old, new): (Value, Value)| {
        let [Ok(earlier), Ok(later)] = [&old, &new].map(|it| Model::compile(&it.to_string())) else { return Ok(()) };
        prop_assert_eq!(earlier.check_reads(&Model::compile(&old.to_string()).unwrap()), Ok(()));
        if earlier.0.form == later.0.form {
            return Ok(());
        }
        compared.set(compared.get() + 1);
        if later.check_reads(&earlier).is_ok() {
            taken.set(taken.get() + 1);
            let is_lost = |it: &&String| earlier.check(it.as_bytes()).is_ok() && later.check(it.as_bytes()).is_err();
            prop_assert_eq!(universe.iter().find(is_lost), None, "from {} to {}", old, new);
        } else if later.check_reads_apart_from_additions(&earlier).is_ok() {
            // Only a value with a member can be one that the stored values are searched for.
            let is_lost = |it: &&String| earlier.check(it.as_bytes()).is_ok() && later.check(it.as_bytes()).is_err();
            prop_assert_eq!(
                universe.iter().filter(|it| !it.contains(':')).find(is_lost),
                None,
                "from {} to {}",
                old,
                new
            );
        }
        Ok(())
    };
    runner(3).run(&changes(), check).unwrap();
    let (compared, taken) = (compared.get(), taken.get());
    assert!(compared > 120 && taken > compared / 4 && taken < compared * 9 / 10, "{taken} of {compared} were taken");
}

#[test]
fn a_value_keeps_its_text_and_its_digits() {
    let whole = (any::<bool>(), any::<u128>(), 0..128)
        .prop_map(|(sign, bits, shift)| format!("{}{}", if sign { "-" } else { "" }, bits >> shift));
    let fraction = prop_oneof![Just(String::new()), any::<u128>().prop_map(|digits| format!(".{digits}0"))];
    let exponent = prop_oneof![Just(String::new()), any::<i32>().prop_map(|power| format!("e{power:+}"))];
    let numbers = (whole, fraction, exponent).prop_map(|(whole, fraction, exponent)| whole + &fraction + &exponent);
    let strings = vec(any::<char>(), 0..5).prop_map(|text| Value::from(String::from_iter(text)).to_string());
    let values = prop_oneof![3 => numbers, 1 => strings].prop_recursive(3, 20, 4, |inner| {
        let members =
            |values: Vec<String>| Vec::from_iter(values.iter().zip(0..).map(|(it, n)| format!(r#""{n}":{it}"#)));
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(|items| format!("[{}]", items.join(","))),
            vec(inner, 0..4).prop_map(move |values| format!("{{{}}}", members(values).join(","))),
        ]
    });
    let schema = Schema(Compiled::Json(model("true")));
    let check = |text: String| {
        let stored = schema.encode(text.as_bytes()).unwrap();
        prop_assert_eq!(schema.to_json(&stored, None).unwrap(), text.as_bytes());
        prop_assert_eq!(parse(&stored).unwrap().to_string(), &*text);
        prop_assert_eq!(model(format!(r#"{{"const": {text}}}"#)).check(&stored), Ok(()));
        Ok(())
    };
    runner(1).run(&values, check).unwrap();
}
