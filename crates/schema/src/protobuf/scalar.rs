//! The values that are not messages, between their bytes and JSON. No bytes at all stand for a type's zero.

use std::str::FromStr;

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig, general_purpose::STANDARD},
};
use prost::encoding::encode_varint;
use prost_reflect::Kind;
use serde_json::Value;

use crate::{
    number,
    violation::{Checked, Violation, refuse, sketch},
    wire,
};

/// A reader would cut a varint that is too large for its field, and so take it for another number.
pub fn check(kind: &Kind, mut bytes: &[u8]) -> Checked<()> {
    let range = match kind {
        Kind::String => return wire::text(bytes).map(drop),
        Kind::Bool => 0..=1,
        Kind::Int32 | Kind::Enum(_) => i64::from(i32::MIN)..=i64::from(i32::MAX),
        Kind::Uint32 | Kind::Sint32 => 0..=i64::from(u32::MAX),
        _ => return Ok(()),
    };
    match wire::varint(&mut bytes)? as i64 {
        varint if range.contains(&varint) => Ok(()),
        varint => refuse(format!("the varint {varint} is not of type {}", name(kind))),
    }
}

/// The bytes have been checked.
pub fn to_json(kind: &Kind, bytes: &[u8]) -> Checked<Value> {
    let varint = || wire::varint(&mut &*bytes).unwrap_or(0);
    let fixed = || bytes.iter().rev().fold(0, |bits, byte| (bits << 8) | u64::from(*byte));
    Ok(match kind {
        Kind::Bool => (varint() != 0).into(),
        Kind::Int32 | Kind::Int64 => (varint() as i64).into(),
        Kind::Uint32 | Kind::Uint64 => varint().into(),
        Kind::Sint32 | Kind::Sint64 => wire::zigzag(&mut &*bytes).unwrap_or(0).into(),
        Kind::Fixed32 | Kind::Fixed64 => fixed().into(),
        Kind::Sfixed32 => (fixed() as i32).into(),
        Kind::Sfixed64 => (fixed() as i64).into(),
        Kind::Float => number::from_float(f32::from_bits(fixed() as u32)),
        Kind::Double => number::from_double(f64::from_bits(fixed())),
        Kind::String => wire::text(bytes)?.into(),
        Kind::Enum(_) if is_null(kind) => Value::Null,
        Kind::Enum(values) => {
            let number = varint() as i32;
            values.get_value(number).map_or(number.into(), |it| it.name().into())
        }
        Kind::Bytes | Kind::Message(_) => STANDARD.encode(bytes).into(),
    })
}

/// As in Protobuf's own JSON, a number may be given in a string.
pub fn from_json(kind: &Kind, json: &Value) -> Checked<Vec<u8>> {
    let mismatch = || Violation::new(format!("{} is not of type {}", sketch(json), name(kind)));
    let mut out = Vec::new();
    match (kind, json) {
        (Kind::Bool, Value::Bool(it)) => out.push(u8::from(*it)),
        (Kind::String, Value::String(text)) => out.extend(text.as_bytes()),
        (Kind::Bytes, _) => out = binary(json)?,
        (Kind::Enum(_), Value::Null) if is_null(kind) => out.push(0),
        (Kind::Enum(values), Value::String(symbol)) => {
            encode_varint(values.get_value_by_name(symbol).ok_or_else(mismatch)?.number() as u64, &mut out);
        }
        (Kind::Int32 | Kind::Enum(_), _) => encode_varint(integer::<i32>(json).ok_or_else(mismatch)? as u64, &mut out),
        (Kind::Int64, _) => encode_varint(integer::<i64>(json).ok_or_else(mismatch)? as u64, &mut out),
        (Kind::Uint32, _) => encode_varint(integer::<u32>(json).ok_or_else(mismatch)?.into(), &mut out),
        (Kind::Uint64, _) => encode_varint(integer(json).ok_or_else(mismatch)?, &mut out),
        (Kind::Sint32, _) => wire::put_zigzag(integer::<i32>(json).ok_or_else(mismatch)?.into(), &mut out),
        (Kind::Sint64, _) => wire::put_zigzag(integer(json).ok_or_else(mismatch)?, &mut out),
        (Kind::Fixed32, _) => out.extend(integer::<u32>(json).ok_or_else(mismatch)?.to_le_bytes()),
        (Kind::Fixed64, _) => out.extend(integer::<u64>(json).ok_or_else(mismatch)?.to_le_bytes()),
        (Kind::Sfixed32, _) => out.extend(integer::<i32>(json).ok_or_else(mismatch)?.to_le_bytes()),
        (Kind::Sfixed64, _) => out.extend(integer::<i64>(json).ok_or_else(mismatch)?.to_le_bytes()),
        (Kind::Float, _) => out.extend(number::float(digits(json).ok_or_else(mismatch)?)?.to_le_bytes()),
        (Kind::Double, _) => out.extend(number::double(digits(json).ok_or_else(mismatch)?)?.to_le_bytes()),
        _ => return Err(mismatch()),
    }
    Ok(out)
}

/// Protobuf's JSON allows either alphabet of base64, with or without padding.
pub fn binary(json: &Value) -> Checked<Vec<u8>> {
    const CONFIG: GeneralPurposeConfig =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    const ENGINES: [GeneralPurpose; 2] =
        [GeneralPurpose::new(&alphabet::STANDARD, CONFIG), GeneralPurpose::new(&alphabet::URL_SAFE, CONFIG)];
    let bytes = json.as_str().and_then(|text| ENGINES.iter().find_map(|engine| engine.decode(text).ok()));
    bytes.ok_or_else(|| Violation::new("bytes must be given in base64"))
}

/// Whether it is the enum whose one value is JSON's `null`.
pub fn is_null(kind: &Kind) -> bool {
    kind.as_enum().is_some_and(|it| it.full_name() == "google.protobuf.NullValue")
}

pub fn name(kind: &Kind) -> String {
    match kind {
        Kind::Message(message) => message.full_name().into(),
        Kind::Enum(values) => values.full_name().into(),
        scalar => format!("{scalar:?}"),
    }
}

fn integer<T: FromStr>(json: &Value) -> Option<T> {
    digits(json).and_then(number::integer)
}

fn digits(json: &Value) -> Option<&str> {
    json.as_number().map(|it| it.as_str()).or(json.as_str())
}
