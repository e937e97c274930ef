//! From JSON's text to a tree that says exactly what the text does.
//!
//! `serde_json`'s own tree keeps only the last of two members with one name, and takes an object with one of its private
//! names for a number or for embedded JSON. Either would have a schema check one value while consumers get another.

use std::fmt;

use flotilla_base::limits::MAX_VALUE_ITEMS;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Number, Value, map::Entry};

use crate::{
    decimal::{MAX_EXPONENT_DIGITS, exponent_fits},
    violation::{Allowance, Checked, Violation, deeper, refuse},
};

pub struct Document {
    pub value: Value,
    /// The first thing in the text on whose meaning readers would disagree.
    pub ambiguity: Option<Violation>,
}

impl Document {
    pub fn read(json: &[u8]) -> Checked<Self> {
        measure(json)?;
        let (mut builder, mut text) = (Builder::default(), serde_json::Deserializer::from_slice(json));
        let value = builder.deserialize(&mut text).and_then(|value| text.end().map(|()| value));
        let value = value.or_else(|cause| refuse(format!("it is not JSON: {cause}")))?;
        Ok(Self { value, ambiguity: builder.ambiguity })
    }

    /// Like [`Self::read`], but half of a surrogate pair counts as U+FFFD. That is JSON, and is what JavaScript writes for
    /// a string that was cut in the middle of an emoji.
    pub fn read_lossy(json: &[u8]) -> Checked<Self> {
        Self::read(json).or_else(|_| Self::read(&without_lone_surrogates(json)))
    }

    pub fn unambiguous(self) -> Checked<Value> {
        self.ambiguity.map_or(Ok(self.value), Err)
    }
}

/// Reads JSON that is within the limits on a value.
pub fn parse(json: &[u8]) -> Checked<Value> {
    Document::read(json)?.unambiguous()
}

/// Holds JSON to the limits on a value before it is parsed, as an item can take a hundred times the size of its text.
pub fn measure(json: &[u8]) -> Checked<()> {
    let is_small = json.len() < MAX_VALUE_ITEMS;
    if is_small && deeper(json.iter().filter(|byte| matches!(byte, b'[' | b'{')).count()).is_ok() {
        return Ok(());
    }
    let (mut allowance, mut depth, mut in_string) = (Allowance::full(), 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => depth = allowance.take(1).and(deeper(depth))?,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            (b',', false) => allowance.take(1)?,
            _ => {}
        }
    }
    Ok(())
}

/// The length stays, so an error's column is still right.
fn without_lone_surrogates(json: &[u8]) -> Vec<u8> {
    let code_unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (json.to_vec(), 0);
    while at < json.len() {
        at += match code_unit(at) {
            Some(0xd800..=0xdbff) if matches!(code_unit(at + 6), Some(0xdc00..=0xdfff)) => 12,
            Some(0xd800..=0xdfff) => {
                mended[at..at + 6].copy_from_slice(b"\\ufffd");
                6
            }
            _ if json[at] == b'\\' => 2,
            _ => 1,
        };
    }
    mended
}

#[derive(Default)]
struct Builder {
    /// A number on its way from `visit_string` to the `visit_map` that called it.
    number: Option<Number>,
    ambiguity: Option<Violation>,
}

impl Builder {
    /// Reads a member or an item. If the first ambiguity is in there, `place` adds the step to its path.
    fn part<T>(&mut self, read: impl FnOnce(&mut Self) -> T, place: impl FnOnce(Violation) -> Violation) -> T {
        let was_clear = self.ambiguity.is_none();
        let part = read(self);
        if was_clear && self.ambiguity.is_some() {
            self.ambiguity = self.ambiguity.take().map(place);
        }
        part
    }
}

impl<'de> DeserializeSeed<'de> for &mut Builder {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    /// Any other number comes as a map with its digits in an owned string. A string of the text is only ever lent.
    fn visit_string<E: Error>(self, digits: String) -> Result<Value, E> {
        self.number = Some(digits.parse().map_err(E::custom)?);
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = self.part(|this| access.next_element_seed(this), |it| it.in_item(items.len()))? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some(name) = access.next_key::<String>()? {
            let value = self.part(|this| access.next_value_seed(this), |it| it.in_field(&name))?;
            if let Some(number) = self.number.take() {
                if !exponent_fits(&number) && self.ambiguity.is_none() {
                    self.ambiguity =
                        Some(Violation::new(format!("its exponent has over {MAX_EXPONENT_DIGITS} digits")));
                }
                return Ok(number.into());
            }
            match members.entry(name) {
                Entry::Vacant(member) => _ = member.insert(value),
                Entry::Occupied(mut member) => {
                    self.ambiguity.get_or_insert_with(|| Violation::new("it is given twice").in_field(member.key()));
                    member.insert(value);
                }
            }
        }
        Ok(members.into())
    }
}
