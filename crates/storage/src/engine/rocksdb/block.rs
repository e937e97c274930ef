//! The blocks of RocksDB's table format.
//!
//! A block is a run of items, then the positions at which a search may begin and their count, then a byte that says
//! "not compressed" and a checksum. An item is three varints (the bytes shared with the previous key, which here are
//! none, the length of the key, and the length of the value), the key and the value.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use crc_fast::{CrcAlgorithm::Crc32Iscsi, Digest};
use prost::encoding::{decode_varint, encode_varint};

use crate::{
    engine::SegmentId,
    keys::{self, Series},
};

pub const TRAILER_BYTES: usize = 5;
const ITEMS_PER_RESTART: u32 = 16;
/// A larger value goes to the file from the buffer that it arrived in.
const MAX_COPIED_BYTES: usize = 2048;
/// RocksDB ends a key with its sequence number, which is 0 in an external file, and the type "value".
const KEY_SUFFIX: [u8; 8] = 1_u64.to_le_bytes();

/// Bytes on their way to a file, in pieces for one `writev`.
#[derive(Default)]
pub struct Output {
    pieces: Vec<Bytes>,
    copied: BytesMut,
    length: u64,
}

impl Output {
    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn copy(&mut self, bytes: &[u8]) {
        self.copied.put_slice(bytes);
        self.length += bytes.len() as u64;
    }

    fn share(&mut self, bytes: &Bytes) {
        if bytes.len() <= MAX_COPIED_BYTES {
            return self.copy(bytes);
        }
        self.pieces.extend([self.copied.split().freeze(), bytes.clone()]);
        self.length += bytes.len() as u64;
    }

    pub fn into_pieces(mut self) -> Vec<Bytes> {
        self.pieces.push(self.copied.freeze());
        self.pieces
    }
}

/// Adds a block of these keys and values, and returns its length with the trailer.
pub fn write<K: AsRef<[u8]>>(output: &mut Output, items: impl IntoIterator<Item = (K, Bytes)>) -> u64 {
    let (start, mut digest) = (output.length, Digest::new(Crc32Iscsi));
    let (mut restarts, mut scratch) = (Vec::new(), Vec::new());
    for (count, (key, value)) in (0..).zip(items) {
        if count % ITEMS_PER_RESTART == 0 {
            restarts.push((output.length - start) as u32);
        }
        scratch.clear();
        for length in [0, key.as_ref().len(), value.len()] {
            encode_varint(length as u64, &mut scratch);
        }
        scratch.extend_from_slice(key.as_ref());
        digest.update(&scratch);
        digest.update(&value);
        output.copy(&scratch);
        output.share(&value);
    }
    scratch.clear();
    scratch.extend(restarts.iter().chain([&(restarts.len() as u32)]).flat_map(|number| number.to_le_bytes()));
    scratch.push(0);
    digest.update(&scratch);
    output.copy(&scratch);
    output.copy(&masked(digest.finalize() as u32).to_le_bytes());
    output.length - start
}

/// The numbers and values of a block, with its trailer. `None` if it is damaged.
pub fn read(block: &[u8]) -> Option<impl Iterator<Item = (u64, &[u8])>> {
    let (covered, stored) = block.split_last_chunk()?;
    if masked(crc_fast::crc32_iscsi(covered)) != u32::from_le_bytes(*stored) {
        return None;
    }
    let (rest, restarts) = covered.split_last()?.1.split_last_chunk()?;
    let mut items = rest.get(..rest.len().checked_sub(4 * u32::from_le_bytes(*restarts) as usize)?)?;
    Some(std::iter::from_fn(move || {
        if !items.has_remaining() {
            return None;
        }
        let mut length = || decode_varint(&mut items).ok().map(|length| length as usize);
        let (_, key_bytes, value_bytes) = (length()?, length()?, length()?);
        let (key, value) = (items.split_off(..key_bytes)?, items.split_off(..value_bytes)?);
        Some((keys::number(key.strip_suffix(&KEY_SUFFIX)?), value))
    }))
}

/// A value's key as RocksDB has it in a table.
pub fn internal_key(segment: SegmentId, series: Series, number: u64) -> [u8; 25] {
    let mut key = [0; 25];
    key[..17].copy_from_slice(&series.key_under(segment, number));
    key[17..].copy_from_slice(&KEY_SUFFIX);
    key
}

/// How RocksDB stores a CRC-32C, so that the CRC of data that holds CRCs stays useful.
pub fn masked(crc: u32) -> u32 {
    crc.rotate_right(15).wrapping_add(0xa282_ead8)
}
