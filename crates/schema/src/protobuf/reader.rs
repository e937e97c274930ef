//! Turning a message into JSON. It is read by the version that checked it, and a later one only gives it its shape.

use std::{borrow::Cow, collections::HashMap, ptr};

use base64::{Engine, engine::general_purpose::STANDARD};
use prost_reflect::DynamicMessage;
use serde_json::{Map, Value};

use super::{
    Model, UNKNOWN_KEY,
    layout::{Count, Field, Form, Layout, Message},
    scalar,
    walk::{key, payload},
};
use crate::{
    Extras, TYPE_KEY, VALUE_KEY,
    violation::{Allowance, Checked, Violation, deeper, refuse},
    wire,
};

impl Model {
    /// A value that was written by this model, in the shape of another.
    pub fn to_json(&self, value: &[u8], shape: &Self, extras: Extras) -> Checked<Value> {
        self.check(value)?;
        let mut reader = Reader { written: &self.layout, shape: &shape.layout, extras, allowance: Allowance::full() };
        reader.message(self.layout.root(), Some(shape.layout.root()), value, 0)
    }
}

/// Where a function takes a `later` message or field, that is the shape's counterpart of the written one.
struct Reader<'a> {
    written: &'a Layout,
    shape: &'a Layout,
    extras: Extras,
    allowance: Allowance,
}

/// A message's bytes, sorted by field.
struct Parts<'v> {
    /// For each field, the values that were sent.
    values: Vec<Vec<&'v [u8]>>,
    /// The numbers of the fields that the message lacks, each with all of its bytes.
    unknown: Vec<(u32, &'v [u8])>,
}

impl Reader<'_> {
    fn message(&mut self, message: &Message, later: Option<&Message>, bytes: &[u8], depth: usize) -> Checked<Value> {
        let (later, depth) = (later.filter(|it| !ptr::eq(*it, message)), deeper(depth)?);
        if later.is_some_and(|it| it.form != message.form) {
            return refuse("its type has changed");
        }
        let parts = self.split(message, bytes)?;
        let last = |place: usize| parts.values[place].last().copied().unwrap_or_default();
        match message.form {
            Form::Object => self.object(message, later, &parts, depth).map(Value::Object),
            Form::Text => {
                // The library would print 1 second and -500,000,000 nanoseconds as -0.5 seconds.
                let sign = |place: usize| (wire::varint(&mut last(place)).unwrap_or(0) as i64).signum();
                if message.descriptor.name() == "Duration" && sign(0) * sign(1) < 0 {
                    return refuse("the seconds and the nanos of a Duration differ in sign");
                }
                let known = DynamicMessage::decode(message.descriptor.clone(), bytes).map_err(Violation::new)?;
                serde_json::to_value(&known).map_err(Violation::new)
            }
            Form::Wrapper => self.field(&message.fields[0], None, &parts.values[0], depth),
            Form::Choice => match message.fields.iter().zip(&parts.values).find(|(_, values)| !values.is_empty()) {
                Some((field, values)) => match self.field(field, None, values, depth)? {
                    Value::String(name) if field.name == "number_value" => refuse(format!("JSON has no number {name}")),
                    json => Ok(json),
                },
                None => Ok(Value::Null),
            },
            Form::Any => self.any(wire::text(last(0))?, last(1), depth).map(Value::Object),
        }
    }

    fn object(
        &mut self,
        message: &Message,
        later: Option<&Message>,
        parts: &Parts<'_>,
        depth: usize,
    ) -> Checked<Map<String, Value>> {
        let mut object = Map::new();
        for (field, values) in message.fields.iter().zip(&parts.values) {
            let successor = later.and_then(|it| it.numbered(field.number));
            successor.map_or(Ok(()), |it| it.check_holds(field))?;
            let is_removed = later.is_some() && successor.is_none();
            if is_removed && later.is_some_and(|it| it.named(&field.name).is_some()) {
                return refuse("another field has taken its name");
            }
            if (is_removed && self.extras == Extras::Drop)
                || (values.is_empty() && (is_removed || field.count == Count::Optional))
            {
                continue;
            }
            let json = self.field(field, successor, values, depth).map_err(|it| it.in_field(&field.name))?;
            object.insert(successor.unwrap_or(field).name.clone(), json);
        }
        if let Some(later) = later {
            // Nothing says that those bytes were meant for the field which has their number in the later version.
            if parts.unknown.iter().any(|(number, _)| later.numbered(*number).is_some()) {
                return refuse("it has a field that only the later version knows");
            }
            self.allowance.take(later.fields.len())?;
            for added in
                later.fields.iter().filter(|it| it.count != Count::Optional && message.numbered(it.number).is_none())
            {
                object.insert(added.name.clone(), self.field(added, None, &[], depth)?);
            }
        }
        if self.extras == Extras::Show && !parts.unknown.is_empty() {
            let bytes = Vec::from_iter(parts.unknown.iter().flat_map(|(_, bytes)| bytes.iter().copied()));
            object.insert(UNKNOWN_KEY.into(), STANDARD.encode(bytes).into());
        }
        Ok(object)
    }

    fn field(&mut self, field: &Field, later: Option<&Field>, values: &[&[u8]], depth: usize) -> Checked<Value> {
        match field.count {
            Count::Map => values.iter().map(|entry| self.entry(field, later, entry, depth)).collect(),
            Count::List { .. } => {
                let item = |(index, bytes): (usize, &&[u8])| {
                    self.value(field, later, bytes, depth).map_err(|it| it.in_item(index))
                };
                values.iter().enumerate().map(item).collect()
            }
            // A message that is sent twice is merged, and of any other value the last counts.
            Count::Implicit | Count::Optional => {
                let bytes = match values {
                    [_, _, ..] if field.message.is_some() => Cow::Owned(values.concat()),
                    _ => Cow::Borrowed(values.last().copied().unwrap_or_default()),
                };
                self.value(field, later, &bytes, depth)
            }
        }
    }

    fn value(&mut self, field: &Field, later: Option<&Field>, bytes: &[u8], depth: usize) -> Checked<Value> {
        let (written, shape) = (self.written, self.shape);
        match written.held_by(field) {
            Some(message) => self.message(message, later.and_then(|it| shape.held_by(it)), bytes, depth),
            None => scalar::to_json(&field.kind, bytes),
        }
    }

    fn entry(&mut self, map: &Field, later: Option<&Field>, bytes: &[u8], depth: usize) -> Checked<(String, Value)> {
        let (written, shape) = (self.written, self.shape);
        let entry = written.held_by(map).ok_or_else(|| Violation::new("it is not a map"))?;
        let later = later.and_then(|it| shape.held_by(it)?.fields.get(1));
        later.map_or(Ok(()), |it| it.check_holds(&entry.fields[1]))?;
        let parts = self.split(entry, bytes)?;
        let key = match self.field(&entry.fields[0], None, &parts.values[0], depth)? {
            Value::String(text) => text,
            other => other.to_string(),
        };
        let value = self.field(&entry.fields[1], later, &parts.values[1], depth).map_err(|it| it.in_field(&key))?;
        Ok((key, value))
    }

    /// A message that the model has is shown as Protobuf's JSON shows it, and any other as its bytes.
    fn any(&mut self, url: &str, bytes: &[u8], depth: usize) -> Checked<Map<String, Value>> {
        let (written, shape) = (self.written, self.shape);
        let only = |key: &str, json| Map::from_iter([(key.to_owned(), json)]);
        let mut object = match written.at_url(url).filter(|it| written.check(it, bytes).is_ok()) {
            Some(message) => match self.message(message, shape.at_url(url), bytes, depth)? {
                Value::Object(fields) if message.form == Form::Object => fields,
                json => only("value", json),
            },
            None if url.is_empty() && bytes.is_empty() => return Ok(Map::new()),
            None => only(VALUE_KEY, STANDARD.encode(bytes).into()),
        };
        object.insert(TYPE_KEY.into(), url.into());
        Ok(object)
    }

    fn split<'v>(&mut self, message: &Message, mut input: &'v [u8]) -> Checked<Parts<'v>> {
        self.allowance.take(message.fields.len())?;
        let mut parts = Parts { values: vec![Vec::new(); message.fields.len()], unknown: Vec::new() };
        let mut chosen = HashMap::new();
        while !input.is_empty() {
            self.allowance.take(1)?;
            let (start, (number, wire_type)) = (input, key(&mut input)?);
            let mut bytes = payload(wire_type, &mut input)?;
            let Some(place) = message.place_of(number) else {
                parts.unknown.push((number, &start[..start.len() - input.len()]));
                continue;
            };
            let field = &message.fields[place];
            // Of the fields of a oneof, the last that is sent counts.
            if let Some(earlier) = field.oneof.and_then(|oneof| chosen.insert(oneof, place)).filter(|it| *it != place) {
                parts.values[earlier].clear();
            }
            if wire_type == field.wire_type {
                parts.values[place].push(bytes);
                continue;
            }
            while !bytes.is_empty() {
                self.allowance.take(1)?;
                parts.values[place].push(payload(field.wire_type, &mut bytes)?);
            }
        }
        let has_place = message.form == Form::Object && !message.descriptor.is_map_entry();
        match (parts.unknown.first(), self.extras, has_place) {
            (Some((number, _)), Extras::Refuse, _) | (Some((number, _)), Extras::Show, false) => {
                refuse(format!("it has a field with the number {number}, which the model lacks"))
            }
            _ => Ok(parts),
        }
    }
}
