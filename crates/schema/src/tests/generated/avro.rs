use num_bigint::BigInt;

use super::*;

const PRIMITIVES: [&str; 8] = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];

/// A named type has a number for its name.
#[derive(Clone)]
pub enum Type {
    Primitive(&'static str),
    Time(&'static str),
    Decimal { precision: u32, scale: u32 },
    Fixed(usize),
    Enum(usize, Vec<&'static str>),
    Array(Box<Type>),
    Map(Box<Type>),
    Union(Vec<Type>),
    Record(usize, Vec<(usize, Type)>),
}

impl Type {
    fn any(dice: &mut Dice, depth: usize) -> Self {
        let name = dice.below(1 << 30);
        match dice.below(if depth == 0 { 9 } else { 15 }) {
            0..5 => Self::Primitive(dice.pick(&PRIMITIVES)),
            5 => Self::Time(dice.pick(&["timestamp-millis", "timestamp-micros"])),
            6 => Self::Decimal { precision: dice.pick(&[4, 19, 38]), scale: dice.pick(&[0, 2, 4]) },
            7 => Self::Fixed(name),
            8 => Self::Enum(name, vec!["A", "B"]),
            9 => Self::Array(Self::any(dice, depth - 1).into()),
            10 => Self::Map(Self::any(dice, depth - 1).into()),
            11 => Self::record(dice, depth - 1),
            _ => {
                let mut branches = Vec::new();
                for _ in 0..3 {
                    let is_record = dice.below(4) == 0;
                    let branch = if is_record { Self::record(dice, 0) } else { Self::any(dice, depth - 1) };
                    if branch.kind() != "union" && branches.iter().all(|it: &Self| it.kind() != branch.kind()) {
                        branches.push(branch);
                    }
                }
                if branches.is_empty() { Self::Primitive("int") } else { Self::Union(branches) }
            }
        }
    }

    fn record(dice: &mut Dice, depth: usize) -> Self {
        Self::Record(dice.below(1 << 30), (0..=dice.below(3)).map(|name| (name, Self::any(dice, depth))).collect())
    }

    /// What no two branches of a union may share.
    fn kind(&self) -> String {
        let json = self.json();
        json.get("name").or(json.get("type")).unwrap_or(&json).as_str().unwrap_or("union").into()
    }

    fn json(&self) -> Value {
        match self {
            Self::Primitive(name) => json!(name),
            Self::Time(unit) => json!({"type": "long", "logicalType": unit}),
            Self::Decimal { precision, scale } => {
                json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
            }
            Self::Fixed(name) => json!({"type": "fixed", "name": format!("n{name}.Same"), "size": 3}),
            Self::Enum(name, symbols) => {
                json!({"type": "enum", "name": format!("E{name}"), "symbols": symbols, "default": symbols[0]})
            }
            Self::Array(item) => json!({"type": "array", "items": item.json()}),
            Self::Map(item) => json!({"type": "map", "values": item.json()}),
            Self::Union(branches) => branches.iter().map(Self::json).collect(),
            Self::Record(name, fields) => {
                let fields = fields.iter().map(|(name, kind)| match kind {
                    Self::Primitive("int") => json!({"name": format!("f{name}"), "type": "int", "default": 9}),
                    _ => json!({"name": format!("f{name}"), "type": kind.json()}),
                });
                json!({"type": "record", "name": format!("n{name}.Same"), "fields": Value::from_iter(fields)})
            }
        }
    }
}

impl Generated for Type {
    const FORMAT: Format = Format::Avro;

    fn new(dice: &mut Dice) -> Self {
        Self::record(dice, 2)
    }

    fn change(&mut self, dice: &mut Dice) {
        let roll = dice.below(8);
        match self {
            Self::Record(_, fields) => {
                let (place, added) = (dice.below(fields.len()), (dice.below(6), Self::Primitive("int")));
                match roll {
                    0 => fields.push(added),
                    1 => fields.insert(place, added),
                    2 if fields.len() > 1 => drop(fields.remove(place)),
                    3 => fields.swap(0, place),
                    _ => fields[place].1.change(dice),
                }
            }
            Self::Union(branches) => {
                let place = dice.below(branches.len());
                match roll {
                    0..3 => branches.push(Self::any(dice, 0)),
                    3 => branches.swap(0, place),
                    4 if branches.len() > 1 => drop(branches.remove(place)),
                    _ => branches[place].change(dice),
                }
            }
            Self::Enum(_, symbols) => match roll {
                0..4 => symbols.push(dice.pick(&["C", "NaN", "test"])),
                4 if symbols.len() > 1 => _ = symbols.pop(),
                _ => symbols.reverse(),
            },
            Self::Array(item) | Self::Map(item) => item.change(dice),
            Self::Decimal { precision, .. } if roll < 4 => *precision = dice.pick(&[4, 19, 38]),
            Self::Decimal { scale, .. } => *scale = dice.pick(&[0, 2, 4]),
            Self::Primitive("int" | "long" | "float") if roll < 6 => {
                *self = Self::Primitive(dice.pick(&["long", "float", "double"]));
            }
            _ if roll == 7 => *self = Self::Union(vec![Self::Primitive("null"), self.clone()]),
            _ => *self = Self::any(dice, 0),
        }
    }

    fn text(&self) -> String {
        self.json().to_string()
    }

    fn write_value(&self, dice: &mut Dice, out: &mut Vec<u8>) {
        match self {
            Self::Primitive("null") => {}
            Self::Primitive("boolean") => out.push(dice.pick(&[0, 1])),
            Self::Primitive("int") => long(dice.integer(32), out),
            Self::Primitive("long") | Self::Time(_) => long(dice.integer(64), out),
            Self::Primitive("float") => out.extend(dice.float().to_le_bytes()),
            Self::Primitive("double") => out.extend(dice.double().to_le_bytes()),
            Self::Primitive("bytes") => sized(dice.bytes(), out),
            Self::Primitive(_) => sized(dice.text(), out),
            Self::Decimal { precision, .. } => {
                let most = 10_i128.pow(*precision) - 1;
                sized(&BigInt::from(dice.pick(&[0, -1, 128, -129, 1200, most, -most])).to_signed_bytes_be(), out);
            }
            Self::Fixed(_) => out.extend(dice.pick(&[b"abc", b"\0\xff\0"])),
            Self::Enum(_, symbols) => long(dice.below(symbols.len()) as i64, out),
            Self::Array(item) | Self::Map(item) => {
                let count = dice.below(3);
                if count > 0 {
                    long(count as i64, out);
                }
                for key in [dice.pick(&[&b"@type"[..], b"f0"]), b"f1"].into_iter().take(count) {
                    if matches!(self, Self::Map(_)) {
                        sized(key, out);
                    }
                    item.write_value(dice, out);
                }
                out.push(0);
            }
            Self::Union(branches) => {
                let index = dice.below(branches.len());
                long(index as i64, out);
                branches[index].write_value(dice, out);
            }
            Self::Record(_, fields) => fields.iter().for_each(|(_, kind)| kind.write_value(dice, out)),
        }
    }

    /// A number that two plain branches of a union hold may come back in the other.
    fn has_one_spelling(&self) -> bool {
        let is_number = |it: &&Self| matches!(it, Self::Primitive("int" | "long" | "float" | "double"));
        match self {
            Self::Union(all) => all.iter().filter(is_number).count() < 2 && all.iter().all(Self::has_one_spelling),
            Self::Array(item) | Self::Map(item) => item.has_one_spelling(),
            Self::Record(_, fields) => fields.iter().all(|(_, kind)| kind.has_one_spelling()),
            _ => true,
        }
    }
}

fn long(number: i64, out: &mut Vec<u8>) {
    let zigzag = if number < 0 { (!number as u64) * 2 + 1 } else { number as u64 * 2 };
    prost::encoding::encode_varint(zigzag, out);
}

fn sized(bytes: &[u8], out: &mut Vec<u8>) {
    long(bytes.len() as i64, out);
    out.extend(bytes);
}
