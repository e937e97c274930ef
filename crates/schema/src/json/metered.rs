//! JSON that makes the validator pay for each look at it.
//!
//! A schema whose branches recurse can take exponential time and memory on a short value, and the validator cannot be
//! stopped. So once the steps are spent, everything looks empty, which ends it at once; its verdict is then not used.

use std::{borrow::Cow, cell::Cell, collections::HashSet, ptr, slice, sync::LazyLock};

use flotilla_base::limits::MAX_SCHEMA_STEPS;
use jsonschema::{
    JsonType,
    json::{Array, Json, JsonNumber, Node, NodeIdentity, Object, SerdeJson},
};
use serde_json::{Map, Number, Value, map};

use super::exact::Exact;
use crate::decimal::Decimal;

const BYTES_PER_STEP: usize = 16;
/// An error takes about this much memory, in steps, and an object at least twice that.
const ERROR_STEPS: usize = 16;

static NO_MEMBERS: LazyLock<Map<String, Value>> = LazyLock::new(Map::new);
static ZERO: LazyLock<Number> = LazyLock::new(|| 0.into());

thread_local! {
    /// `None` once they are spent.
    static STEPS: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Gives `work` the steps for a value of this size. `None` if they were not enough.
pub fn within_steps<'a, T>(value: &'a Value, bytes: usize, work: impl FnOnce(Item<'a>) -> T) -> Option<T> {
    STEPS.set(Some((8192 + 32 * bytes).min(MAX_SCHEMA_STEPS)));
    let result = work(Item { value, path_bytes: 0 });
    STEPS.get().map(|_| result)
}

/// Whether there were that many left.
pub fn spend(steps: usize) -> bool {
    STEPS.set(STEPS.get().and_then(|left| left.checked_sub(steps)));
    STEPS.get().is_some()
}

/// Pays for copying or comparing the whole of a value.
fn spend_on(value: &Value) -> bool {
    match value {
        Value::String(text) => spend(2 + text.len() / BYTES_PER_STEP),
        Value::Number(number) => spend(2 + number.as_str().len() / BYTES_PER_STEP),
        Value::Array(items) => spend(2) && items.iter().all(spend_on),
        Value::Object(members) => {
            spend(2 * ERROR_STEPS)
                && members.iter().all(|(name, it)| spend(name.len() / BYTES_PER_STEP) && spend_on(it))
        }
        _ => spend(2),
    }
}

/// Pays for the numbers of a value that comparing it would read, since they can be far longer than those expected.
fn spend_on_numbers(value: &Value, expected: &Value) -> bool {
    match (value, expected) {
        (Value::Number(number), Value::Number(_)) => spend(number.as_str().len() / BYTES_PER_STEP),
        (Value::Array(items), Value::Array(expected)) => {
            items.iter().zip(expected).all(|it| spend_on_numbers(it.0, it.1))
        }
        (Value::Object(members), Value::Object(expected)) => {
            members.values().zip(expected.values()).all(|it| spend_on_numbers(it.0, it.1))
        }
        _ => true,
    }
}

pub struct Metered;

/// A value, or its members or elements. Each error holds a copy of the path to it.
#[derive(Clone, Copy)]
pub struct Part<T> {
    value: T,
    path_bytes: usize,
}

pub type Item<'a> = Part<&'a Value>;

impl<T> Part<T> {
    fn to<U>(&self, value: U, name: &str) -> Part<U> {
        Part { value, path_bytes: self.path_bytes + name.len() }
    }
}

impl Json for Metered {
    type Node<'a> = Item<'a>;
    type PreparedKey = String;
    type StringBuffer = ();

    const KEYS_PER_LOOKUP: usize = SerdeJson::KEYS_PER_LOOKUP;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), text: &str, look: impl FnOnce(Item<'_>) -> T) -> T {
        look(Item { value: &Value::from(text), path_bytes: 0 })
    }
}

impl<'a> Node<'a, Metered> for Item<'a> {
    type Object = Part<&'a Map<String, Value>>;
    type Array = Part<&'a [Value]>;
    type Number = Digits<'a>;

    fn as_object(&self) -> Option<Self::Object> {
        let is_paid = spend(1);
        Value::as_object(self.value).map(|members| self.to(if is_paid { members } else { &*NO_MEMBERS }, ""))
    }

    fn as_array(&self) -> Option<Self::Array> {
        let is_paid = spend(1);
        Value::as_array(self.value).map(|items| self.to(if is_paid { &items[..] } else { &[] }, ""))
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        let text = self.value.as_str();
        let is_paid = spend(1 + text.map_or(0, str::len) / BYTES_PER_STEP);
        text.map(|text| Cow::Borrowed(if is_paid { text } else { "" }))
    }

    fn as_number(&self) -> Option<Digits<'a>> {
        let number = Value::as_number(self.value);
        let is_paid = spend(1 + number.map_or(0, |it| it.as_str().len()) / BYTES_PER_STEP);
        number.map(|number| Digits(if is_paid { number } else { &ZERO }))
    }

    fn as_boolean(&self) -> Option<bool> {
        spend(1);
        self.value.as_bool()
    }

    fn is_null(&self) -> bool {
        self.json_type() == JsonType::Null
    }

    fn json_type(&self) -> JsonType {
        spend(1);
        <&Value as Node<'a, SerdeJson>>::json_type(&self.value)
    }

    fn equals_value(&self, expected: &Value) -> bool {
        spend_on(expected) && spend_on_numbers(self.value, expected) && Exact(self.value) == Exact(expected)
    }

    fn to_value(&self) -> Cow<'a, Value> {
        let is_paid = spend(ERROR_STEPS + self.path_bytes / BYTES_PER_STEP) && spend_on(self.value);
        if is_paid { Cow::Borrowed(self.value) } else { Cow::Owned(Value::Null) }
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(ptr::from_ref(self.value).addr()))
    }
}

/// A number that the validator does no arithmetic on.
pub struct Digits<'a>(pub &'a Number);

impl JsonNumber for Digits<'_> {
    fn as_u64(&self) -> Option<u64> {
        self.0.as_u64()
    }

    fn as_i64(&self) -> Option<i64> {
        self.0.as_i64()
    }

    fn as_f64(&self) -> Option<f64> {
        self.0.as_f64()
    }

    fn as_str(&self) -> Cow<'_, str> {
        self.0.as_str().into()
    }

    fn to_number(&self) -> Cow<'_, Number> {
        Cow::Borrowed(self.0)
    }

    fn is_integer(&self) -> bool {
        self.is_written_as_integer() || Decimal::of(self.0).is_integer()
    }
}

impl<'a> Object<'a, Metered> for Part<&'a Map<String, Value>> {
    type Node = Item<'a>;
    type MemberName = &'a str;
    type MembersIter = Part<map::Iter<'a>>;

    fn len(&self) -> usize {
        Map::len(self.value)
    }

    fn get(&self, name: &String) -> Option<Item<'a>> {
        spend(1);
        Map::get(self.value, name).map(|value| self.to(value, name))
    }

    fn members(&self) -> Self::MembersIter {
        self.to(self.value.iter(), "")
    }
}

impl<'a> Array<'a, Metered> for Part<&'a [Value]> {
    type Node = Item<'a>;
    type ElementsIter = Part<slice::Iter<'a, Value>>;

    fn len(&self) -> usize {
        <[Value]>::len(self.value)
    }

    fn elements(&self) -> Self::ElementsIter {
        self.to(self.value.iter(), "")
    }

    fn is_unique(&self) -> bool {
        let mut seen = HashSet::new();
        self.value.iter().all(|item| spend_on(item) && seen.insert(Exact(item)))
    }
}

impl<'a> Iterator for Part<map::Iter<'a>> {
    type Item = (&'a str, Item<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let (name, value) = self.value.next().filter(|(name, _)| spend(1 + name.len() / BYTES_PER_STEP))?;
        Some((name.as_str(), self.to(value, name)))
    }
}

impl<'a> Iterator for Part<slice::Iter<'a, Value>> {
    type Item = Item<'a>;

    fn next(&mut self) -> Option<Item<'a>> {
        let value = self.value.next().filter(|_| spend(1))?;
        Some(self.to(value, ""))
    }
}
