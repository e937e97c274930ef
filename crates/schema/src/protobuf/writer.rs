//! Making a message from JSON, which has been held to the limits on a value.

use std::collections::HashMap;

use prost::{
    Message as _,
    encoding::{WireType, encode_key, encode_varint},
};
use prost_reflect::{DynamicMessage, Kind};
use serde_json::{Map, Value};

use super::{
    Model, UNKNOWN_KEY,
    layout::{Count, Field, Form, Layout, Message},
    scalar,
    walk::{key, payload},
};
use crate::{
    TYPE_KEY, VALUE_KEY,
    violation::{Checked, Violation, refuse, sketch},
};

impl Model {
    pub fn encode(&self, json: &Value) -> Checked<Vec<u8>> {
        self.layout.message(self.layout.root(), json)
    }
}

impl Layout {
    fn message(&self, message: &Message, json: &Value) -> Checked<Vec<u8>> {
        let only_field = |place: usize| {
            let mut out = Vec::new();
            self.field(&message.fields[place], json, &mut out).map(|()| out)
        };
        match (message.form, json) {
            (Form::Object, Value::Object(given)) => self.object(message, given.iter()),
            (Form::Any, Value::Object(given)) => self.any(message, given),
            (Form::Text, Value::String(text)) => {
                if message.descriptor.name() != "FieldMask" {
                    check_time(text)?;
                }
                let known = DynamicMessage::deserialize(message.descriptor.clone(), json).map_err(Violation::new)?;
                Ok(known.encode_to_vec())
            }
            (Form::Wrapper, _) | (Form::Choice, Value::Null) => only_field(0),
            (Form::Choice, Value::Number(_)) => only_field(1),
            (Form::Choice, Value::String(_)) => only_field(2),
            (Form::Choice, Value::Bool(_)) => only_field(3),
            (Form::Choice, Value::Object(_)) => only_field(4),
            (Form::Choice, Value::Array(_)) => only_field(5),
            _ => refuse(format!("{} is not of type {}", sketch(json), message.descriptor.full_name())),
        }
    }

    fn object<'a>(&self, message: &Message, given: impl Iterator<Item = (&'a String, &'a Value)>) -> Checked<Vec<u8>> {
        let (mut fields, mut unknown) = (Vec::new(), Vec::new());
        for (name, json) in given {
            match message.keyed(name) {
                Some(field) if json.is_null() && !self.has_null(field) => {}
                Some(field) => fields.push((field, json)),
                None if name == UNKNOWN_KEY => {
                    unknown = unknown_fields(message, json).map_err(|it| it.in_field(name))?
                }
                None => return Err(Violation::new("the model has no such field").in_field(name)),
            }
        }
        fields.sort_by_key(|(field, _)| field.number);
        if let Some(pair) = fields.windows(2).find(|pair| pair[0].0.number == pair[1].0.number) {
            return Err(Violation::new("it is given under two names").in_field(&pair[0].0.name));
        }
        let (mut out, mut chosen) = (Vec::new(), HashMap::new());
        for (field, json) in fields {
            let written = match field.oneof.and_then(|oneof| chosen.insert(oneof, &field.name)) {
                Some(other) => refuse(format!("it is in a oneof with {other}, which is given too")),
                None => self.field(field, json, &mut out),
            };
            written.map_err(|it| it.in_field(&field.name))?;
        }
        out.extend(unknown);
        Ok(out)
    }

    /// Whether `null` is a value of the field. For any other, it means that the field is not set.
    fn has_null(&self, field: &Field) -> bool {
        !field.is_list()
            && (scalar::is_null(&field.kind) || self.held_by(field).is_some_and(|it| it.form == Form::Choice))
    }

    fn field(&self, field: &Field, json: &Value, out: &mut Vec<u8>) -> Checked<()> {
        match (field.count, json, self.held_by(field)) {
            (Count::Optional, ..) => put(field.number, field.wire_type, &self.value(field, json)?, out),
            (Count::Implicit, ..) => {
                let bytes = self.value(field, json)?;
                let is_number = field.wire_type != WireType::LengthDelimited;
                if bytes.iter().any(|byte| *byte != 0 || !is_number) {
                    put(field.number, field.wire_type, &bytes, out);
                }
            }
            (Count::List { is_packed }, Value::Array(items), _) => {
                let mut packed = Vec::new();
                for (index, item) in items.iter().enumerate() {
                    let bytes = self.value(field, item).map_err(|it| it.in_item(index))?;
                    if is_packed { packed.extend(bytes) } else { put(field.number, field.wire_type, &bytes, out) }
                }
                if !packed.is_empty() {
                    put(field.number, WireType::LengthDelimited, &packed, out);
                }
            }
            (Count::Map, Value::Object(entries), Some(entry)) => {
                for (key, json) in entries {
                    let bytes = self.entry(entry, key, json).map_err(|it| it.in_field(key))?;
                    put(field.number, field.wire_type, &bytes, out);
                }
            }
            (Count::List { .. }, ..) => return refuse(format!("{} is not a list", sketch(json))),
            (Count::Map, ..) => return refuse(format!("{} is not an object", sketch(json))),
        }
        Ok(())
    }

    fn value(&self, field: &Field, json: &Value) -> Checked<Vec<u8>> {
        self.held_by(field).map_or_else(|| scalar::from_json(&field.kind, json), |message| self.message(message, json))
    }

    fn entry(&self, entry: &Message, key: &str, json: &Value) -> Checked<Vec<u8>> {
        let key = match (&entry.fields[0].kind, key.parse()) {
            (Kind::Bool, Ok(truth)) => Value::Bool(truth),
            _ => key.into(),
        };
        let mut out = Vec::new();
        self.field(&entry.fields[0], &key, &mut out)?;
        self.field(&entry.fields[1], json, &mut out).map(|()| out)
    }

    fn any(&self, any: &Message, given: &Map<String, Value>) -> Checked<Vec<u8>> {
        let mut out = Vec::new();
        let Some(url) = given.get(TYPE_KEY) else {
            return if given.is_empty() { Ok(out) } else { refuse(format!("an Any needs its {TYPE_KEY:?}")) };
        };
        let only = |key: &str| given.get(key).filter(|_| given.len() == 2);
        let bytes = match (only(VALUE_KEY), url.as_str().and_then(|url| self.at_url(url))) {
            (Some(bytes), _) => scalar::binary(bytes)?,
            (None, Some(message)) if message.form == Form::Object => {
                self.object(message, given.iter().filter(|(name, _)| *name != TYPE_KEY))?
            }
            (None, Some(message)) => {
                self.message(message, only("value").ok_or_else(|| Violation::new(r#"it needs just a "value""#))?)?
            }
            (None, None) => {
                let url = sketch(url);
                return refuse(format!("the model has no type {url}: give its bytes in base64, under {VALUE_KEY:?}"));
            }
        };
        self.field(&any.fields[0], url, &mut out)?;
        if !bytes.is_empty() {
            put(any.fields[1].number, WireType::LengthDelimited, &bytes, &mut out);
        }
        Ok(out)
    }
}

/// The parser of a `Timestamp` or a `Duration` would cut the digits after the ninth, and take a leap second for the one
/// before it.
fn check_time(text: &str) -> Checked<()> {
    let fraction = text.split_once('.').map_or("", |it| it.1);
    if fraction.bytes().take_while(u8::is_ascii_digit).skip(9).any(|digit| digit != b'0') {
        return refuse("a time cannot hold less than a nanosecond");
    }
    if text.get(16..19) == Some(":60") { refuse("a Timestamp cannot hold a leap second") } else { Ok(()) }
}

/// They may come from another model, so none may have a number that this one would read as a field of its own.
fn unknown_fields(message: &Message, json: &Value) -> Checked<Vec<u8>> {
    let bytes = scalar::binary(json)?;
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        let (number, wire_type) = key(&mut rest)?;
        if let Some(field) = message.numbered(number) {
            return refuse(format!("it has the number {number}, which would be read as {}", field.name));
        }
        payload(wire_type, &mut rest)?;
    }
    Ok(bytes)
}

fn put(number: u32, wire_type: WireType, bytes: &[u8], out: &mut Vec<u8>) {
    encode_key(number, wire_type, out);
    if wire_type == WireType::LengthDelimited {
        encode_varint(bytes.len() as u64, out);
    }
    out.extend(bytes);
}
