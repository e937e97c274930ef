//! Walking a binary value: to check it, or to turn it into JSON.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Map, Value};

use super::{Model, Record, Type, TypeId, decimal};
use crate::{
    Extras, number,
    violation::{Allowance, Checked, Violation, deeper, refuse},
    wire,
};

impl Model {
    pub fn check(&self, value: &[u8]) -> Checked<()> {
        let allowance = &mut Allowance::for_bytes(value.len());
        let mut reader = Reader { model: self, input: value, allowance, extras: Extras::Drop };
        reader.skip(self.root, 0)?;
        reader.finish()
    }

    /// A value that was written by this model, in the shape of another.
    pub fn to_json(&self, value: &[u8], shape: &Self, extras: Extras) -> Checked<Value> {
        let mut reader = Reader { model: self, input: value, allowance: &mut Allowance::full(), extras };
        let json = reader.read(self.root, shape, shape.root, 0)?;
        reader.finish().map(|()| json)
    }

    fn binary(&self, id: TypeId, bytes: &[u8]) -> Checked<Value> {
        self.decimal(id).map_or_else(|| Ok(STANDARD.encode(bytes).into()), |kind| decimal::to_json(kind, bytes))
    }
}

struct Reader<'a> {
    model: &'a Model,
    input: &'a [u8],
    allowance: &'a mut Allowance,
    extras: Extras,
}

impl<'a> Reader<'a> {
    fn skip(&mut self, id: TypeId, depth: usize) -> Checked<()> {
        self.allowance.take(1)?;
        match &self.model.types[id] {
            Type::Null => Ok(()),
            Type::Boolean => self.boolean().map(drop),
            Type::Int => self.int().map(drop),
            Type::Long => self.long().map(drop),
            Type::Float => self.array::<4>().map(drop),
            Type::Double => self.array::<8>().map(drop),
            Type::Bytes => self.bytes().map(drop),
            Type::String => wire::text(self.bytes()?).map(drop),
            Type::Fixed(_, size) => wire::take(&mut self.input, *size as u64).map(drop),
            Type::Enum(_, symbols) => self.one_of(symbols, "symbol").map(drop),
            Type::Union(branches) => self.one_of(branches, "branch").and_then(|branch| self.skip(*branch, depth)),
            Type::Array(item) => self.items(|this| this.skip(*item, deeper(depth)?)),
            Type::Map(item) => self.entries(|this, _| this.skip(*item, deeper(depth)?)),
            Type::Record(_, record) => {
                let depth = deeper(depth)?;
                record
                    .fields
                    .iter()
                    .try_for_each(|field| self.skip(field.of, depth).map_err(|it| it.in_field(&field.names.name)))
            }
        }
    }

    fn read(&mut self, id: TypeId, shape: &Model, wanted: TypeId, depth: usize) -> Checked<Value> {
        self.allowance.take(1)?;
        let written = match &self.model.types[id] {
            Type::Union(branches) => *self.one_of(branches, "branch")?,
            _ => id,
        };
        let branch =
            if std::ptr::eq(self.model, shape) { written } else { shape.reader_of(self.model, written, wanted)? };
        let Type::Union(branches) = &shape.types[wanted] else { return self.read_as(written, shape, branch, depth) };
        let has_double = || branches.iter().any(|it| matches!(shape.types[*it], Type::Double));
        let json = match shape.types[branch] {
            // Beside a double, the float that is nearest to 0.1 needs all its digits, or it would be the double 0.1.
            Type::Float if has_double() => number::from_double(f32::from_le_bytes(self.array()?).into()),
            _ => self.read_as(written, shape, branch, depth)?,
        };
        shape.label((branches, branch), json, self.extras, self.allowance)
    }

    /// Neither type is a union, and the wanted one can read the other.
    fn read_as(&mut self, id: TypeId, shape: &Model, wanted: TypeId, depth: usize) -> Checked<Value> {
        let model = self.model;
        Ok(match (&model.types[id], &shape.types[wanted]) {
            (Type::Boolean, _) => self.boolean()?.into(),
            (Type::Int, Type::Double) => number::from_double(self.int()?.into()),
            (Type::Int, _) => self.int()?.into(),
            (Type::Long, _) => self.long()?.into(),
            (Type::Float, _) => number::from_float(f32::from_le_bytes(self.array()?)),
            (Type::Double, _) => number::from_double(f64::from_le_bytes(self.array()?)),
            (Type::String, _) => wire::text(self.bytes()?)?.into(),
            (Type::Bytes, _) => model.binary(id, self.bytes()?)?,
            (Type::Fixed(_, size), _) => model.binary(id, wire::take(&mut self.input, *size as u64)?)?,
            (Type::Enum(_, symbols), Type::Enum(_, known)) => {
                let symbol = Some(self.one_of(symbols, "symbol")?).filter(|it| known.contains(it));
                symbol.ok_or_else(|| Violation::new("its symbol is gone"))?.as_str().into()
            }
            (Type::Array(item), Type::Array(wanted)) => {
                let mut items = Vec::new();
                self.items(|this| this.read(*item, shape, *wanted, deeper(depth)?).map(|it| items.push(it)))?;
                items.into()
            }
            (Type::Map(item), Type::Map(wanted)) => {
                let mut entries = Map::new();
                self.entries(|this, key| {
                    entries.insert(key.into(), this.read(*item, shape, *wanted, deeper(depth)?)?);
                    Ok(())
                })?;
                entries.into()
            }
            (Type::Record(_, written), Type::Record(_, wanted)) => {
                self.record(written, shape, wanted, deeper(depth)?)?
            }
            _ => Value::Null,
        })
    }

    fn record(&mut self, written: &Record, shape: &Model, wanted: &Record, depth: usize) -> Checked<Value> {
        let mut record = Map::new();
        for field in &written.fields {
            let read = match wanted.successor(field) {
                Some(new) if record.contains_key(&new.names.name) => refuse("another field has taken its place"),
                Some(new) => {
                    self.read(field.of, shape, new.of, depth).map(|it| _ = record.insert(new.names.name.clone(), it))
                }
                None => self.skip(field.of, depth),
            };
            read.map_err(|it| it.in_field(&field.names.name))?;
        }
        for field in &wanted.fields {
            if !record.contains_key(&field.names.name) {
                let missing = || Violation::new("it has no default").in_field(&field.names.name);
                let default = shape.default_of(field, self.allowance).ok_or_else(missing)??;
                let mut reader =
                    Reader { model: shape, input: &default, allowance: self.allowance, extras: self.extras };
                record.insert(field.names.name.clone(), reader.read(field.of, shape, field.of, depth)?);
            }
        }
        Ok(record.into())
    }

    fn finish(self) -> Checked<()> {
        match self.input.len() {
            0 => Ok(()),
            bytes => refuse(format!("{bytes} bytes are left over after the last field")),
        }
    }

    fn items(&mut self, mut item: impl FnMut(&mut Self) -> Checked<()>) -> Checked<()> {
        let mut index = 0..;
        self.blocks(|this| {
            let index = index.next().unwrap_or(0_usize);
            item(this).map_err(|it| it.in_item(index))
        })
    }

    fn entries(&mut self, mut entry: impl FnMut(&mut Self, &str) -> Checked<()>) -> Checked<()> {
        self.blocks(|this| {
            let key = wire::text(this.bytes()?)?;
            entry(this, key).map_err(|it| it.in_field(key))
        })
    }

    fn blocks(&mut self, mut item: impl FnMut(&mut Self) -> Checked<()>) -> Checked<()> {
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(());
            }
            // A negative count is followed by the block's size, by which other readers may skip it.
            let size = if count < 0 { Some(self.long()?) } else { None };
            let before = self.input.len();
            (0..count.unsigned_abs()).try_for_each(|_| item(self))?;
            if size.is_some_and(|size| size != (before - self.input.len()) as i64) {
                return refuse("a block is not of the size that it declares");
            }
        }
    }

    fn one_of<'t, T>(&mut self, choices: &'t [T], what: &str) -> Checked<&'t T> {
        let index = self.long()?;
        let choice = usize::try_from(index).ok().and_then(|index| choices.get(index));
        choice.ok_or_else(|| Violation::new(format!("there is no {what} {index}: there are {}", choices.len())))
    }

    fn boolean(&mut self) -> Checked<bool> {
        match self.array()? {
            [byte @ (0 | 1)] => Ok(byte == 1),
            [byte] => refuse(format!("{byte} is not a boolean")),
        }
    }

    fn int(&mut self) -> Checked<i32> {
        let long = self.long()?;
        long.try_into().or_else(|_| refuse(format!("{long} does not fit an int")))
    }

    fn long(&mut self) -> Checked<i64> {
        wire::zigzag(&mut self.input)
    }

    fn bytes(&mut self) -> Checked<&'a [u8]> {
        wire::avro_bytes(&mut self.input)
    }

    fn array<const N: usize>(&mut self) -> Checked<[u8; N]> {
        wire::take(&mut self.input, N as u64)?.try_into().map_err(Violation::new)
    }
}
