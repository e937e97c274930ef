//! Turns a segment's frames into a table that RocksDB can ingest, by adding an ending to the file.
//!
//! RocksDB's own writer cannot sync a file before it is finished, which is why the format is written here. It is the
//! block-based format, version 5. The ending is a CRC-32C of all that follows, the headers and the rows once more in
//! full blocks, the index, the properties, the meta-index and the footer.

use bytes::Bytes;
use prost::encoding::encode_varint;

use super::{
    block::{self, Output, TRAILER_BYTES},
    frame::{self, Block, SegmentFile},
};
use crate::{Result, keys::Series};

const CRC_BYTES: u64 = 4;
/// Headers or rows that take more than this are already in well-filled blocks.
const MAX_REPACKED_BYTES: u64 = 2 << 20;
const CHECKSUM_IS_CRC32C: u8 = 1;
const FOOTER_HANDLES_BYTES: usize = 41;
const FORMAT_VERSION: u32 = 5;
const TABLE_MAGIC: u64 = 0x88e2_41b7_85f4_cff7;

/// What follows the first `start` bytes of a file, which hold these blocks. They are given in the order of their keys.
pub fn ending(file: &SegmentFile, start: u64, series: &[(Series, Vec<Block>)]) -> Result<Vec<Bytes>> {
    let (mut output, base, mut index) = (Output::default(), start + CRC_BYTES, Vec::new());
    let (mut values, mut value_bytes) = (0, 0);
    for (series, blocks) in series {
        let bytes: u64 = blocks.iter().map(|block| u64::from(block.bytes)).sum();
        values += blocks.iter().map(|block| u64::from(block.values)).sum::<u64>();
        value_bytes += bytes;
        // A purge replays the headers. Scattered among the payloads, they would take a read for each frame.
        let blocks = if *series != Series::Payloads && blocks.len() > 1 && bytes <= MAX_REPACKED_BYTES {
            let packed = frame::pack(&mut output, file.id, *series, &file.values(blocks)?);
            packed.into_iter().map(|block| Block { offset: base + block.offset, ..block }).collect()
        } else {
            blocks.clone()
        };
        let entry = |it: &Block| (block::internal_key(file.id, *series, it.last), handle(it.offset, it.bytes.into()));
        index.extend(blocks.iter().map(entry));
    }

    let (data_blocks, index_offset) = (index.len() as u64, base + output.length());
    let index_bytes = block::write(&mut output, index);
    let properties = [
        ("rocksdb.block.based.table.index.type", fixed(0_u32.to_le_bytes())),
        ("rocksdb.comparator", Bytes::from("leveldb.BytewiseComparator")),
        ("rocksdb.compression", Bytes::from("NoCompression")),
        ("rocksdb.data.size", varint(index_offset)),
        ("rocksdb.external_sst_file.global_seqno", fixed(0_u64.to_le_bytes())),
        ("rocksdb.external_sst_file.version", fixed(2_u32.to_le_bytes())),
        ("rocksdb.index.size", varint(index_bytes)),
        ("rocksdb.num.data.blocks", varint(data_blocks)),
        ("rocksdb.num.entries", varint(values)),
        // RocksDB divides by the sum of these two.
        ("rocksdb.raw.key.size", varint(25 * values)),
        ("rocksdb.raw.value.size", varint(value_bytes)),
        ("rocksdb.tail.start.offset", varint(index_offset)),
    ];
    let properties = handle(base + output.length(), block::write(&mut output, properties));
    let meta_index = handle(base + output.length(), block::write(&mut output, [("rocksdb.properties", properties)]));

    let mut footer = [&[CHECKSUM_IS_CRC32C][..], &meta_index, &handle(index_offset, index_bytes)].concat();
    footer.resize(FOOTER_HANDLES_BYTES, 0);
    footer.extend(FORMAT_VERSION.to_le_bytes().into_iter().chain(TABLE_MAGIC.to_le_bytes()));
    output.copy(&footer);
    let ending = output.into_pieces().concat();
    Ok(vec![fixed(crc_fast::crc32_iscsi(&ending).to_le_bytes()), ending.into()])
}

/// Checks the ending that follows the first `start` bytes of a file.
pub fn verify(file: &SegmentFile, start: u64) -> Result<()> {
    let stored = file.read(start, file.length()?.saturating_sub(start) as usize)?;
    match stored.split_first_chunk() {
        Some((crc, rest)) if !rest.is_empty() && u32::from_le_bytes(*crc) == crc_fast::crc32_iscsi(rest) => Ok(()),
        _ => Err(file.damaged("the index", start)),
    }
}

/// Points to a block, whose length is given with its trailer.
fn handle(offset: u64, bytes: u64) -> Bytes {
    [varint(offset), varint(bytes - TRAILER_BYTES as u64)].concat().into()
}

fn varint(number: u64) -> Bytes {
    let mut bytes = Vec::new();
    encode_varint(number, &mut bytes);
    bytes.into()
}

fn fixed<const N: usize>(bytes: [u8; N]) -> Bytes {
    Bytes::copy_from_slice(&bytes)
}
