//! Values, compared by what they mean.

use std::{
    hash::{Hash, Hasher},
    mem,
};

use serde_json::Value;

use crate::decimal::Decimal;

/// A value that is equal to another if JSON Schema says so: `1` is `1.0`.
#[derive(Clone, Copy)]
pub struct Exact<'a>(pub &'a Value);

impl PartialEq for Exact<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self.0, other.0) {
            (Value::Number(one), Value::Number(other)) => one == other || Decimal::of(one) == Decimal::of(other),
            (Value::Array(one), Value::Array(other)) => one.iter().map(Exact).eq(other.iter().map(Exact)),
            // Members are kept sorted by name.
            (Value::Object(one), Value::Object(other)) => {
                one.keys().eq(other.keys()) && one.values().map(Exact).eq(other.values().map(Exact))
            }
            (one, other) => one == other,
        }
    }
}

impl Eq for Exact<'_> {}

impl Hash for Exact<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        mem::discriminant(self.0).hash(state);
        match self.0 {
            Value::Number(number) => Decimal::of(number).hash(state),
            Value::Array(items) => {
                items.len().hash(state);
                items.iter().for_each(|item| Exact(item).hash(state));
            }
            Value::Object(members) => {
                members.len().hash(state);
                members.iter().for_each(|(name, value)| (name, Exact(value)).hash(state));
            }
            other => other.hash(state),
        }
    }
}
