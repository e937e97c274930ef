//! The pieces that the binary forms of Avro and Protobuf are made of.

use crate::violation::{Checked, Violation, refuse};

pub fn take<'a>(input: &mut &'a [u8], bytes: u64) -> Checked<&'a [u8]> {
    let taken = usize::try_from(bytes).ok().and_then(|bytes| input.split_off(..bytes));
    taken.ok_or_else(|| Violation::new("the value ends too soon"))
}

pub fn varint(input: &mut &[u8]) -> Checked<u64> {
    if input.is_empty() {
        return refuse("the value ends too soon");
    }
    prost::encoding::decode_varint(input).or_else(|_| refuse("a number is cut short or too long"))
}

pub fn text(bytes: &[u8]) -> Checked<&str> {
    str::from_utf8(bytes).or_else(|_| refuse("the string is not UTF-8"))
}

/// A signed varint, as Avro's `long` and Protobuf's `sint64` are.
pub fn zigzag(input: &mut &[u8]) -> Checked<i64> {
    varint(input).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

pub fn put_zigzag(number: i64, out: &mut Vec<u8>) {
    prost::encoding::encode_varint(((number << 1) ^ (number >> 63)) as u64, out);
}

pub fn avro_bytes<'a>(input: &mut &'a [u8]) -> Checked<&'a [u8]> {
    let length = zigzag(input)?.try_into().or_else(|_| refuse("its length is negative"))?;
    take(input, length)
}

pub fn put_avro_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_zigzag(bytes.len() as i64, out);
    out.extend(bytes);
}
