//! Making a binary value from JSON.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Map, Value};

use super::{BYTES_PER_ITEM, Field, Model, Names, Record, Type, TypeId, decimal, short};
use crate::{
    TYPE_KEY, number,
    violation::{Allowance, Checked, Violation, deeper, refuse, sketch},
    wire,
};

impl Model {
    pub fn encode(&self, json: &Value) -> Checked<Vec<u8>> {
        let mut writer = Writer { model: self, out: Vec::new(), allowance: &mut Allowance::full(), in_default: false };
        writer.write(self.root, json, 0).map(|()| writer.out)
    }

    pub(super) fn default_of(&self, field: &Field, allowance: &mut Allowance) -> Option<Checked<Vec<u8>>> {
        let mut writer = Writer { model: self, out: Vec::new(), allowance, in_default: true };
        Some(writer.write(field.of, field.default.as_ref()?, 0).map(|()| writer.out))
    }
}

pub struct Writer<'a> {
    pub model: &'a Model,
    pub out: Vec<u8>,
    pub allowance: &'a mut Allowance,
    /// A default follows the rules of a schema: bytes and decimals have a character for each byte, a union takes the
    /// first branch that fits, and a number is rounded to its type.
    pub in_default: bool,
}

impl Writer<'_> {
    pub fn write(&mut self, id: TypeId, json: &Value, depth: usize) -> Checked<()> {
        let (model, digits) = (self.model, json.as_number().map(|it| it.as_str()));
        self.allowance.take(1 + json.as_str().or(digits).map_or(0, str::len) / BYTES_PER_ITEM)?;
        let mismatch = || Violation::new(format!("{} is not of type {}", sketch(json), model.describe(id)));
        let real = || number::real_text(json).ok_or_else(mismatch);
        if let Some(kind) = model.decimal(id).filter(|_| !self.in_default) {
            match model.types[id] {
                Type::Fixed(_, size) => self.out.extend(decimal::from_json(kind, Some(size), json)?),
                _ => self.bytes(&decimal::from_json(kind, None, json)?),
            }
            return Ok(());
        }
        match (&model.types[id], json) {
            (Type::Null, Value::Null) => {}
            (Type::Boolean, Value::Bool(it)) => self.out.push(u8::from(*it)),
            (Type::Int, _) => self.long(digits.and_then(number::integer::<i32>).ok_or_else(mismatch)?.into()),
            (Type::Long, _) => self.long(digits.and_then(number::integer).ok_or_else(mismatch)?),
            (Type::Float, _) => {
                let float =
                    if self.in_default { real()?.parse().map_err(Violation::new) } else { number::float(real()?) };
                self.out.extend(float?.to_le_bytes());
            }
            (Type::Double, _) => {
                let double =
                    if self.in_default { real()?.parse().map_err(Violation::new) } else { number::double(real()?) };
                self.out.extend(double?.to_le_bytes());
            }
            (Type::String, Value::String(text)) => self.bytes(text.as_bytes()),
            (Type::Bytes, Value::String(text)) => self.bytes(&self.binary(text)?),
            (Type::Fixed(_, size), Value::String(text)) => {
                self.out.extend(Some(self.binary(text)?).filter(|it| it.len() == *size).ok_or_else(mismatch)?);
            }
            (Type::Enum(_, symbols), Value::String(symbol)) => {
                self.long(symbols.iter().position(|it| it == symbol).ok_or_else(mismatch)? as i64);
            }
            (Type::Union(branches), _) => self.union(branches, json, depth)?,
            (Type::Array(item), Value::Array(items)) => {
                self.block(items.iter().enumerate(), |this, (index, json)| {
                    this.write(*item, json, deeper(depth)?).map_err(|it| it.in_item(index))
                })?;
            }
            (Type::Map(item), Value::Object(entries)) => self.block(entries.iter(), |this, (key, json)| {
                this.allowance.take(key.len() / BYTES_PER_ITEM)?;
                this.bytes(key.as_bytes());
                this.write(*item, json, deeper(depth)?).map_err(|it| it.in_field(key))
            })?,
            (Type::Record(names, record), Value::Object(given)) => self.record(names, record, given, deeper(depth)?)?,
            _ => return Err(mismatch()),
        }
        Ok(())
    }

    fn record(&mut self, names: &Names, record: &Record, given: &Map<String, Value>, depth: usize) -> Checked<()> {
        if let Some(label) = given.get(TYPE_KEY).filter(|it| it.as_str().map(short) != Some(short(&names.name))) {
            return refuse(format!("it is of type {}, and must be {}", sketch(label), names.name));
        }
        for field in &record.fields {
            let written = match (given.get(&field.names.name), &field.default) {
                (Some(json), _) => self.write(field.of, json, depth),
                (None, Some(default)) => {
                    let before = std::mem::replace(&mut self.in_default, true);
                    let written = self.write(field.of, default, depth);
                    self.in_default = before;
                    written
                }
                (None, None) => refuse("it is required, and missing"),
            };
            written.map_err(|it| it.in_field(&field.names.name))?;
        }
        let unknown = given.keys().find(|name| *name != TYPE_KEY && record.field(name).is_none());
        unknown.map_or(Ok(()), |name| Err(Violation::new("the model has no such field").in_field(name)))
    }

    fn block<T>(
        &mut self,
        mut items: impl ExactSizeIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Checked<()>,
    ) -> Checked<()> {
        if items.len() > 0 {
            self.long(items.len() as i64);
        }
        items.try_for_each(|item| write(self, item))?;
        self.long(0);
        Ok(())
    }

    fn binary(&self, text: &str) -> Checked<Vec<u8>> {
        if self.in_default {
            return text.chars().map(|it| u8::try_from(it).or_else(|_| refuse("a character is above 255"))).collect();
        }
        STANDARD.decode(text).or_else(|_| refuse("bytes must be given in base64"))
    }

    fn bytes(&mut self, bytes: &[u8]) {
        wire::put_avro_bytes(bytes, &mut self.out);
    }

    pub fn long(&mut self, long: i64) {
        wire::put_zigzag(long, &mut self.out);
    }
}
