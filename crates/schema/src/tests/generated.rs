//! Generated schemas, changes and values. The values are made as bytes, by code that shares nothing with the writers.

mod avro;
mod protobuf;

use std::sync::Arc;

use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::decimal::Decimal;

const SCHEMAS: usize = 250;
const VALUES: usize = 12;

/// A schema that can be made, changed and given values at random. A change never renames a field.
trait Generated: Clone {
    const FORMAT: Format;

    fn new(dice: &mut Dice) -> Self;
    fn change(&mut self, dice: &mut Dice);
    fn text(&self) -> String;
    fn write_value(&self, dice: &mut Dice, out: &mut Vec<u8>);

    /// Whether encoding a value's JSON must give its very bytes.
    fn has_one_spelling(&self) -> bool;

    fn value(&self, dice: &mut Dice) -> Vec<u8> {
        let mut value = Vec::new();
        self.write_value(dice, &mut value);
        value
    }
}

struct Dice(TestRng);

impl Dice {
    fn seeded() -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]))
    }

    fn below(&mut self, bound: usize) -> usize {
        self.0.next_u64() as usize % bound
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// A signed integer of so many bits, mostly at an edge: of the type, or of what a float or a double holds.
    fn integer(&mut self, bits: u32) -> i64 {
        let any = self.0.next_u64() as i64;
        let edge =
            self.pick(&[0, 1, -1, 2, (1 << 24) + 1, (1 << 53) + 1, 1 << 31, (1 << 31) - 1, i64::MAX, i64::MIN, any]);
        edge << (64 - bits) >> (64 - bits)
    }

    fn float(&mut self) -> f32 {
        let any = Some(f32::from_bits(self.0.next_u32())).filter(|it| !it.is_nan()).unwrap_or(1.0);
        self.pick(&[0.0, -0.0, 0.1, f32::MAX, f32::MIN_POSITIVE, 1e-45, f32::NAN, f32::NEG_INFINITY, any, any])
    }

    fn double(&mut self) -> f64 {
        let any = Some(f64::from_bits(self.0.next_u64())).filter(|it| !it.is_nan()).unwrap_or(1.0);
        self.pick(&[
            0.0,
            -0.0,
            0.1,
            2.0,
            48.137154321,
            f64::MAX,
            f64::MIN_POSITIVE,
            5e-324,
            f64::NAN,
            f64::INFINITY,
            any,
        ])
    }

    /// Mostly one that could be taken for a symbol, for base64 or for a number.
    fn text(&mut self) -> &'static [u8] {
        self.pick(&["", "A", "test", "NaN", "12", "é\n\0"]).as_bytes()
    }

    fn bytes(&mut self) -> &'static [u8] {
        self.pick(&[&b""[..], b"\0", b"\xff\xfe", b"abc"])
    }
}

fn shown(schema: &Schema, value: &[u8], later: Option<&Schema>) -> Value {
    serde_json::from_slice(&schema.decode(value, later).unwrap()).unwrap()
}

/// Whether two values agree in the fields that both have. Either may name its branch where the other need not.
fn agree(old: &Value, new: &Value) -> bool {
    match (old.get(VALUE_KEY).unwrap_or(old), new.get(VALUE_KEY).unwrap_or(new)) {
        (Value::Number(old), Value::Number(new)) => {
            let is_widened = |float: &str, double: &str| float.parse::<f32>().map(f64::from) == double.parse();
            let (old, new) = (old.as_str(), new.as_str());
            let is_real = |text: &str| text.contains(['.', 'e']);
            Decimal::parse(old) == Decimal::parse(new)
                || (is_real(old) && (is_widened(old, new) || is_widened(new, old)))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(a, b)| agree(a, b))
        }
        (Value::Object(old), Value::Object(new)) => {
            old.iter().all(|(key, old)| key == "@unknown" || new.get(key).is_none_or(|new| agree(old, new)))
        }
        (old, new) => old == new,
    }
}

/// The fields of a record or message, less those that only help to encode it.
fn fields(json: &Value) -> Vec<&String> {
    json.as_object().unwrap().keys().filter(|key| !key.starts_with('@')).collect()
}

fn values_go_to_json_and_back<G: Generated>() {
    let dice = &mut Dice::seeded();
    for _ in 0..SCHEMAS {
        let generated = G::new(dice);
        let (text, schema) = (generated.text(), compile(G::FORMAT, &generated.text()).unwrap());
        for value in (0..VALUES).map(|_| generated.value(dice)) {
            let json = shown(&schema, &value, None);
            let again = schema.encode(json.to_string().as_bytes()).map(Vec::from);
            let again = again.unwrap_or_else(|why| panic!("{text}: {json}: {why}"));
            assert!(agree(&json, &shown(&schema, &again, None)), "{text}: {json}");
            assert!(again == value || !generated.has_one_spelling(), "{text}: {json}: {value:?} became {again:?}");
            if schema.check_whole(&value).is_ok() {
                assert_eq!(decoded(&schema, &value, None), json, "{text}");
            }
        }
    }
}

fn a_change_that_is_taken_keeps_every_meaning<G: Generated>() {
    let (dice, mut taken, mut refused) = (&mut Dice::seeded(), 0, 0);
    for _ in 0..SCHEMAS {
        let mut history = vec![G::new(dice)];
        let mut kept = vec![Arc::new(compile(G::FORMAT, &history[0].text()).unwrap())];
        for _ in 0..6 {
            let mut next = history[history.len() - 1].clone();
            next.change(dice);
            let is_new = history.iter().all(|it| it.text() != next.text());
            let Some(new) = compile(G::FORMAT, &next.text()).ok().filter(|_| is_new) else { continue };
            if !new.conflicts(&kept).is_empty() {
                refused += 1;
                continue;
            }
            for (generated, old) in history.iter().zip(&kept) {
                let change = format!("{} to {}", generated.text(), next.text());
                (0..VALUES).for_each(|_| assert_same_meaning(old, &new, &generated.value(dice), &change));
            }
            taken += 1;
            history.push(next);
            kept.push(Arc::new(new));
        }
    }
    assert!(taken > SCHEMAS && refused > SCHEMAS / 2 && taken * 3 > refused, "{taken} taken, {refused} refused");
}

fn assert_same_meaning(old: &Schema, new: &Schema, value: &[u8], change: &str) {
    let (meant, stored) = (shown(old, value, None), shown(old, value, Some(new)));
    assert!(agree(&meant, &stored), "{change}: the stored {meant} reads as {stored}");
    assert!(new.check(value).is_ok() || !new.takes_bytes_of(old), "{change}: {meant} is not taken");
    if new.check(value).is_ok() {
        let produced = shown(new, value, None);
        assert!(agree(&meant, &produced), "{change}: an old producer's {meant} reads as {produced}");
        for name in fields(&produced) {
            let is_same = stored.get(name).is_some_and(|it| agree(it, &produced[name]));
            assert!(is_same, "{change}: {meant} reads as {stored} if it is stored, and else as {produced}");
        }
    }
}

#[test]
fn avro_values_go_to_json_and_back() {
    values_go_to_json_and_back::<avro::Type>();
}

#[test]
fn protobuf_values_go_to_json_and_back() {
    values_go_to_json_and_back::<protobuf::Message>();
}

#[test]
fn an_avro_change_that_is_taken_keeps_every_meaning() {
    a_change_that_is_taken_keeps_every_meaning::<avro::Type>();
}

#[test]
fn a_protobuf_change_that_is_taken_keeps_every_meaning() {
    a_change_that_is_taken_keeps_every_meaning::<protobuf::Message>();
}
