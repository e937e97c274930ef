//! JSON numbers to and from the binary types, with no digit lost.

use std::{fmt::LowerExp, str::FromStr};

use serde_json::{Number, Value};

use crate::{
    decimal::Decimal,
    violation::{Checked, Violation, refuse, sketch},
};

/// Whether a binary number gives these digits back, in its shortest form or when it is printed with as many.
fn is_held_by(number: &Decimal, binary: impl LowerExp) -> bool {
    /// The longest double has 767 significant digits.
    const MAX_DIGITS: usize = 767;
    let is_same = |text: String| Decimal::parse(&text).as_ref() == Some(number);
    let decimals = number.significant_digits().clamp(1, MAX_DIGITS) - 1;
    is_same(format!("{binary:e}")) || is_same(format!("{binary:.decimals$e}"))
}

/// The integer that a text such as `12`, `12.0` or `1.2e1` stands for, if the type holds it.
pub fn integer<T: FromStr>(text: &str) -> Option<T> {
    const MAX_DIGITS: usize = 20;
    text.parse().ok().or_else(|| Decimal::parse(text)?.unscaled(0, MAX_DIGITS)?.parse().ok())
}

/// The text of a number, or of one of the three names that stand for what JSON has no number for.
pub fn real_text(json: &Value) -> Option<&str> {
    match json {
        Value::Number(number) => Some(number.as_str()),
        Value::String(name) if is_name(name) => Some(name),
        _ => None,
    }
}

pub fn double(text: &str) -> Checked<f64> {
    let nearest: f64 = text.parse().map_err(Violation::new)?;
    let is_held = is_name(text) || Decimal::parse(text).is_some_and(|it| is_held_by(&it, nearest));
    if is_held { Ok(nearest) } else { inexact(text, "double", from_double(nearest)) }
}

pub fn float(text: &str) -> Checked<f32> {
    let nearest: f32 = text.parse().map_err(Violation::new)?;
    // A language that has only doubles prints the float 0.1 as 0.10000000149011612.
    let gives_back = |it: Decimal| is_held_by(&it, nearest) || is_held_by(&it, f64::from(nearest));
    let is_held = is_name(text) || Decimal::parse(text).is_some_and(gives_back);
    if is_held { Ok(nearest) } else { inexact(text, "float", from_float(nearest)) }
}

/// JSON has no numbers for three values, so they are spelled as Protobuf's JSON spells them.
pub fn from_double(value: f64) -> Value {
    match Number::from_f64(value) {
        Some(number) => number.into(),
        None if value.is_nan() => "NaN".into(),
        None if value > 0.0 => "Infinity".into(),
        None => "-Infinity".into(),
    }
}

/// It goes by way of its text, so that 0.1 does not come out as 0.10000000149011612.
pub fn from_float(value: f32) -> Value {
    from_double(value.to_string().parse().unwrap_or(f64::NAN))
}

fn is_name(text: &str) -> bool {
    matches!(text, "NaN" | "Infinity" | "-Infinity")
}

fn inexact<T>(text: &str, kind: &str, nearest: Value) -> Checked<T> {
    let given = sketch(&text.parse::<Number>().map_or_else(|_| text.into(), Value::Number));
    match nearest {
        Value::Number(nearest) => refuse(format!("a {kind} cannot hold {given}: the nearest is {nearest}")),
        _ => refuse(format!("a {kind} cannot hold {given}: it is out of range")),
    }
}
