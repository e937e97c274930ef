use prost::encoding as put;

use super::*;

const KINDS: [&str; 17] = [
    "int32", "int64", "uint32", "uint64", "sint32", "sint64", "fixed32", "fixed64", "sfixed32", "sfixed64", "float",
    "double", "bool", "string", "bytes", "E", "M",
];
const LABELS: [Label; 6] = [Label::Plain, Label::Plain, Label::Optional, Label::Repeated, Label::Map, Label::Oneof];
/// No generated message has a field of this number.
const UNKNOWN: u32 = 99;

/// The message `M`, which can hold itself and the enum `E`.
#[derive(Clone)]
pub struct Message {
    /// In the order of their numbers.
    fields: Vec<Field>,
    symbols: Vec<&'static str>,
}

#[derive(Clone)]
struct Field {
    number: u32,
    name: usize,
    label: Label,
    kind: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
enum Label {
    Plain,
    Optional,
    Repeated,
    Map,
    Oneof,
}

impl Field {
    fn any(dice: &mut Dice, number: u32) -> Self {
        Self { number, name: dice.below(1 << 30), label: dice.pick(&LABELS), kind: dice.pick(&KINDS) }
    }

    fn text(&self) -> String {
        let Self { number, name, kind, .. } = self;
        match self.label {
            Label::Plain | Label::Oneof => format!("{kind} f{name} = {number};"),
            Label::Optional => format!("optional {kind} f{name} = {number};"),
            Label::Repeated => format!("repeated {kind} f{name} = {number} [packed = false];"),
            Label::Map => format!("map<sint32, {kind}> f{name} = {number};"),
        }
    }
}

impl Message {
    fn write(&self, dice: &mut Dice, depth: usize, out: &mut Vec<u8>) {
        let mut has_chosen = false;
        for field in self.fields.iter().filter(|it| it.kind != "M" || depth > 0) {
            let times = dice.below(if field.label == Label::Repeated { 3 } else { 2 });
            for _ in 0..times {
                let mut bytes = Vec::new();
                self.write_one(
                    field.kind,
                    if field.label == Label::Map { 2 } else { field.number },
                    dice,
                    depth,
                    &mut bytes,
                );
                match field.label {
                    Label::Plain if field.kind != "M" && bytes[1..].iter().all(|byte| *byte == 0) => {}
                    Label::Oneof if std::mem::replace(&mut has_chosen, true) => {}
                    Label::Map => {
                        let mut entry = Vec::new();
                        put::sint32::encode(1, &(dice.integer(32) as i32), &mut entry);
                        put::bytes::encode(field.number, &[entry, bytes].concat(), out);
                    }
                    _ => out.extend(bytes),
                }
            }
        }
        if dice.below(4) == 0 {
            put::int32::encode(UNKNOWN, &7, out);
        }
    }

    fn write_one(&self, kind: &str, number: u32, dice: &mut Dice, depth: usize, out: &mut Vec<u8>) {
        let (short, long) = (dice.integer(32) as i32, dice.integer(64));
        match kind {
            "int32" => put::int32::encode(number, &short, out),
            "int64" => put::int64::encode(number, &long, out),
            "uint32" => put::uint32::encode(number, &(short as u32), out),
            "uint64" => put::uint64::encode(number, &(long as u64), out),
            "sint32" => put::sint32::encode(number, &short, out),
            "sint64" => put::sint64::encode(number, &long, out),
            "fixed32" => put::fixed32::encode(number, &(short as u32), out),
            "fixed64" => put::fixed64::encode(number, &(long as u64), out),
            "sfixed32" => put::sfixed32::encode(number, &short, out),
            "sfixed64" => put::sfixed64::encode(number, &long, out),
            "float" => put::float::encode(number, &dice.float(), out),
            "double" => put::double::encode(number, &dice.double(), out),
            "bool" => put::bool::encode(number, &(short > 0), out),
            "string" => put::bytes::encode(number, &dice.text().to_vec(), out),
            "bytes" => put::bytes::encode(number, &dice.bytes().to_vec(), out),
            "E" => put::int32::encode(number, &dice.pick(&[0, self.symbols.len() as i32 - 1, -5]), out),
            _ => {
                let mut inner = Vec::new();
                self.write(dice, depth - 1, &mut inner);
                put::bytes::encode(number, &inner, out);
            }
        }
    }
}

impl Generated for Message {
    const FORMAT: Format = Format::Protobuf;

    fn new(dice: &mut Dice) -> Self {
        Self { fields: (1..=4).map(|number| Field::any(dice, number)).collect(), symbols: vec!["A", "B"] }
    }

    fn change(&mut self, dice: &mut Dice) {
        let (place, number) = (dice.below(self.fields.len()), 1 + dice.below(7) as u32);
        let field = &mut self.fields[place];
        match dice.below(10) {
            0 => field.kind = dice.pick(&KINDS),
            1 => field.kind = dice.pick(&["int64", "uint64", "sint64", "double", "bytes"]),
            2 => field.label = dice.pick(&LABELS),
            3 => field.number = number,
            4 => self.symbols.push(dice.pick(&["C", "D"])),
            5 => self.symbols.reverse(),
            6 | 7 if self.fields.len() > 1 => _ = self.fields.remove(place),
            _ => self.fields.push(Field::any(dice, number)),
        }
        self.fields.sort_by_key(|field| field.number);
    }

    fn text(&self) -> String {
        let of = |is_oneof| {
            String::from_iter(self.fields.iter().filter(|it| (it.label == Label::Oneof) == is_oneof).map(Field::text))
        };
        let oneof =
            Some(of(true)).filter(|it| !it.is_empty()).map_or(String::new(), |it| format!("oneof o {{ {it} }}"));
        let symbols =
            String::from_iter(self.symbols.iter().enumerate().map(|(number, it)| format!("{it} = {number};")));
        format!(r#"syntax = "proto3"; enum E {{ {symbols} }} message M {{ {oneof} {} }}"#, of(false))
    }

    fn write_value(&self, dice: &mut Dice, out: &mut Vec<u8>) {
        self.write(dice, 2, out);
    }

    fn has_one_spelling(&self) -> bool {
        true
    }
}
