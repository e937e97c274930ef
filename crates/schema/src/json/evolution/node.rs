//! A part of a schema in the normal form.

use std::{collections::HashSet, ptr, slice};

use serde_json::{Number, Value};

use crate::{decimal::Decimal, json::exact::Exact};

const BYTES_PER_STEP: usize = 64;

static ANYTHING: Value = Value::Bool(true);

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub schema: &'a Value,
    /// The whole, in which references are looked up.
    document: &'a Value,
}

impl<'a> Node<'a> {
    pub fn root(document: &'a Value) -> Self {
        Self { schema: document, document }.target().unwrap_or(Self::anything())
    }

    pub fn anything() -> Self {
        Self { schema: &ANYTHING, document: &ANYTHING }
    }

    pub fn address(self) -> usize {
        ptr::from_ref(self.schema).addr()
    }

    pub fn get(self, keyword: &str) -> Option<Self> {
        self.schema.get(keyword).map(|schema| Self { schema, ..self })
    }

    pub fn has(self, keyword: &str) -> bool {
        self.schema.get(keyword).is_some()
    }

    pub fn number(self, keyword: &str) -> Option<Decimal> {
        self.schema.get(keyword)?.as_number().map(Decimal::of)
    }

    /// The keyword's list, which for `type` may be written as its only item.
    pub fn values(self, keyword: &str) -> &'a [Value] {
        match self.schema.get(keyword) {
            Some(Value::Array(values)) => values,
            one => one.map_or(&[], slice::from_ref),
        }
    }

    pub fn list(self, keyword: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.values(keyword).iter().map(move |schema| Self { schema, ..self })
    }

    pub fn named(self, keyword: &str) -> impl Iterator<Item = (&'a str, Self)> + use<'a> {
        let members = self.schema.get(keyword).and_then(Value::as_object).into_iter().flatten();
        members.map(move |(name, schema)| (name.as_str(), Self { schema, ..self }))
    }

    pub fn target(self) -> Option<Self> {
        let pointer = self.schema.get("$ref")?.as_str()?.strip_prefix('#')?;
        self.document.pointer(pointer).map(|schema| Self { schema, ..self })
    }

    /// This schema and those that it takes in by `$ref` and `allOf`. A value fits it by fitting their other keywords.
    pub fn conjuncts(self) -> Vec<Self> {
        let (mut all, mut next) = (vec![self], 0);
        while let Some(&node) = all.get(next) {
            all.extend(node.target().into_iter().chain(node.list("allOf")));
            next += 1;
        }
        all
    }

    /// Whether the two are written alike, and so is all that they refer to. `pay` is told the cost of each look, and may refuse.
    pub fn is_same(self, other: Self, mut pay: impl FnMut(usize) -> bool) -> bool {
        let (mut pending, mut followed) = (vec![(self, other)], HashSet::new());
        while let Some((one, other)) = pending.pop() {
            let pair = |(left, right)| (Self { schema: left, ..one }, Self { schema: right, ..other });
            match (one.schema, other.schema) {
                (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
                    if !pay(left.len()) {
                        return false;
                    }
                    pending.extend(left.iter().zip(right).map(pair));
                }
                (Value::Object(left), Value::Object(right)) if left.len() == right.len() => {
                    for ((keyword, left), (other_keyword, right)) in left.iter().zip(right) {
                        match (keyword.as_str(), one.target_of(keyword).zip(other.target_of(keyword))) {
                            _ if !pay(1 + keyword.len() / BYTES_PER_STEP) || keyword != other_keyword => return false,
                            (_, Some((one, other))) if !followed.insert((one.address(), other.address())) => {}
                            (_, Some(targets)) => pending.push(targets),
                            // A `$ref` in there is only data.
                            ("enum", _) if left.is_array() => {
                                if !pay(weight(left)) || Exact(left) != Exact(right) {
                                    return false;
                                }
                            }
                            _ => pending.push(pair((left, right))),
                        }
                    }
                }
                (Value::Array(_) | Value::Object(_), _) => return false,
                (left, right) if pay(weight(left)) && Exact(left) == Exact(right) => {}
                _ => return false,
            }
        }
        true
    }

    fn target_of(self, keyword: &str) -> Option<Self> {
        if keyword == "$ref" { self.target() } else { None }
    }
}

/// The steps that it takes to hash or compare a value.
pub fn weight(value: &Value) -> usize {
    1 + match value {
        Value::Number(number) => number.as_str().len() / BYTES_PER_STEP,
        Value::String(text) => text.len() / BYTES_PER_STEP,
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(members) => members.iter().map(|(name, it)| name.len() / BYTES_PER_STEP + weight(it)).sum(),
        Value::Null | Value::Bool(_) => 0,
    }
}

pub fn decimal(count: usize) -> Decimal {
    Decimal::of(&Number::from(count))
}
