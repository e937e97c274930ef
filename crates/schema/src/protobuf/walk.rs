//! Checking a message's bytes without building it, and naming the field at fault.

use prost::encoding::{WireType, decode_key};

use super::{
    layout::{Field, Layout, Message},
    scalar,
};
use crate::{
    violation::{Allowance, Checked, Violation, deeper, refuse},
    wire,
};

impl Layout {
    pub fn check(&self, message: &Message, value: &[u8]) -> Checked<()> {
        Walk { layout: self, allowance: Allowance::full() }.message(message, value, 0)
    }
}

struct Walk<'a> {
    layout: &'a Layout,
    allowance: Allowance,
}

impl Walk<'_> {
    fn message(&mut self, message: &Message, mut input: &[u8], depth: usize) -> Checked<()> {
        let depth = deeper(depth)?;
        let mut missing = Vec::from_iter(message.fields.iter().filter(|it| it.is_required));
        while !input.is_empty() {
            self.allowance.take(1)?;
            let (number, wire_type) = key(&mut input)?;
            match message.numbered(number) {
                Some(field) => {
                    self.field(field, wire_type, &mut input, depth).map_err(|it| it.in_field(&field.name))?
                }
                // As every reader does, so that a producer may be a version ahead or behind.
                None => _ = payload(wire_type, &mut input).map_err(|it| it.in_field(&number.to_string()))?,
            }
            missing.retain(|it| it.number != number);
        }
        missing.first().map_or(Ok(()), |it| Err(Violation::new("it is required, and missing").in_field(&it.name)))
    }

    fn field(&mut self, field: &Field, wire_type: WireType, input: &mut &[u8], depth: usize) -> Checked<()> {
        let is_packed = field.is_list() && wire_type == WireType::LengthDelimited && wire_type != field.wire_type;
        if wire_type != field.wire_type && !is_packed {
            return refuse(format!("it is sent as {}, and must be {}", name(wire_type), name(field.wire_type)));
        }
        let mut bytes = payload(wire_type, input)?;
        match self.layout.held_by(field) {
            Some(message) => self.message(message, bytes, depth),
            None if is_packed => {
                while !bytes.is_empty() {
                    self.allowance.take(1)?;
                    scalar::check(&field.kind, payload(field.wire_type, &mut bytes)?)?;
                }
                Ok(())
            }
            None => scalar::check(&field.kind, bytes),
        }
    }
}

pub fn key(input: &mut &[u8]) -> Checked<(u32, WireType)> {
    decode_key(input).or_else(|_| refuse("it is not a Protobuf message"))
}

/// The bytes of a field's value, without their length.
pub fn payload<'a>(wire_type: WireType, input: &mut &'a [u8]) -> Checked<&'a [u8]> {
    let length = match wire_type {
        WireType::Varint => {
            let mut rest = *input;
            wire::varint(&mut rest)?;
            (input.len() - rest.len()) as u64
        }
        WireType::ThirtyTwoBit => 4,
        WireType::SixtyFourBit => 8,
        WireType::LengthDelimited => wire::varint(input)?,
        WireType::StartGroup | WireType::EndGroup => return refuse("it is not a Protobuf field"),
    };
    wire::take(input, length)
}

fn name(wire_type: WireType) -> &'static str {
    match wire_type {
        WireType::Varint => "a varint",
        WireType::ThirtyTwoBit => "4 bytes",
        WireType::SixtyFourBit => "8 bytes",
        WireType::LengthDelimited => "a length and bytes",
        WireType::StartGroup | WireType::EndGroup => "a group",
    }
}
