//! A segment's file while it grows: a run of frames, each of which was written and synced as one.
//!
//! A frame is [`MAGIC`], the length of its directory, a CRC-32C, the directory, and then the table blocks that the
//! directory lists. RocksDB finds blocks only through a table's index, so it never looks at what lies between them.
//! The CRC covers the segment's id and the frame's position too, so that bytes from elsewhere never pass for a frame.

use std::{
    fs::File,
    io::{self, IoSlice, Seek, SeekFrom, Write},
    ops::Range,
    os::unix::fs::FileExt,
    path::PathBuf,
};

use bytes::Bytes;
use crc_fast::{CrcAlgorithm::Crc32Iscsi, Digest};
use nix::fcntl::{
    PosixFadviseAdvice::{POSIX_FADV_DONTNEED, POSIX_FADV_RANDOM},
    posix_fadvise,
};
use prost::Message;

use super::block::{self, Output};
use crate::{
    Error, Result,
    engine::{Frame, Pace, Reach, SegmentId, Values},
    keys::Series,
};

const MAGIC: &[u8; 4] = b"\xf1Frm";
const PREFIX_BYTES: usize = 12;
/// Small values are packed into blocks of about this size, so that a table's index stays small.
const BLOCK_BYTES: usize = 32 << 10;
/// Far more than the directory of any frame. It bounds what a damaged length can make a reader allocate.
const MAX_DIRECTORY_BYTES: usize = 4 << 20;
const SEARCH_BYTES: usize = 1 << 20;
const PAGE_BYTES: u64 = 4 << 10;
/// Linux caches a file in aligned runs of pages up to this size, and drops a run only if it is asked to drop all of it.
const MAX_FOLIO_BYTES: u64 = 2 << 20;

#[derive(Clone, PartialEq, Message)]
struct Directory {
    #[prost(uint64, tag = "1")]
    write: u64,
    #[prost(uint64, tag = "2")]
    end: u64,
    #[prost(uint64, tag = "3")]
    rows_end: u64,
    #[prost(message, repeated, tag = "4")]
    blocks: Vec<Block>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Block {
    #[prost(uint32, tag = "1")]
    pub series: u32,
    /// The number of its last value.
    #[prost(uint64, tag = "2")]
    pub last: u64,
    /// With the trailer.
    #[prost(uint32, tag = "3")]
    pub bytes: u32,
    #[prost(uint32, tag = "4")]
    pub values: u32,
    /// Where in the file it begins. It follows from the lengths, and so is stored as 0.
    #[prost(uint64, tag = "5")]
    pub offset: u64,
}

/// Adds values to `output` in blocks, and lists those, with offsets that count from the start of `output`.
pub fn pack(output: &mut Output, segment: SegmentId, series: Series, mut values: &[(u64, Bytes)]) -> Vec<Block> {
    let mut blocks = Vec::new();
    while !values.is_empty() {
        let mut bytes = 0;
        let fits = |(_, value): &&(u64, Bytes)| {
            bytes += value.len() + 28;
            bytes <= BLOCK_BYTES
        };
        let (packed, rest) = values.split_at(values.iter().take_while(fits).count().max(1));
        let items = packed.iter().map(|(number, value)| (block::internal_key(segment, series, *number), value.clone()));
        let (offset, last) = (output.length(), packed[packed.len() - 1].0);
        let bytes = block::write(output, items) as u32;
        blocks.push(Block { series: series as u32, last, bytes, values: packed.len() as u32, offset });
        values = rest;
    }
    blocks
}

/// The bytes of a frame that is to follow the first `reach.bytes` of a segment.
pub fn encode(segment: SegmentId, reach: Reach, frame: &Frame) -> Vec<Bytes> {
    let mut output = Output::default();
    let blocks = frame.series().into_iter().flat_map(|(series, values)| pack(&mut output, segment, series, values));
    let blocks = blocks.map(|block| Block { offset: 0, ..block }).collect();
    let directory = Directory { write: reach.write, end: reach.end, rows_end: reach.rows_end, blocks }.encode_to_vec();
    let [length, crc] = [directory.len() as u32, checksum(segment, reach.bytes, &directory)].map(u32::to_le_bytes);
    let prefix = [MAGIC, &length, &crc, &directory[..]].concat();
    [prefix.into()].into_iter().chain(output.into_pieces()).collect()
}

fn checksum(segment: SegmentId, offset: u64, directory: &[u8]) -> u32 {
    let mut digest = Digest::new(Crc32Iscsi);
    digest.update([segment, offset].map(u64::to_le_bytes).as_flattened());
    digest.update(directory);
    digest.finalize() as u32
}

pub struct SegmentFile {
    pub id: SegmentId,
    pub path: PathBuf,
    pub file: File,
}

impl SegmentFile {
    /// The blocks of the frame that begins here, and how far it reaches.
    pub fn frame_at(&self, offset: u64) -> Result<(Vec<Block>, Reach)> {
        let damaged = || self.damaged("the frame", offset);
        let prefix = self.read(offset, PREFIX_BYTES)?;
        let ([magic, length, crc], []) = prefix.as_chunks() else { return Err(damaged()) };
        let length = u32::from_le_bytes(*length) as usize;
        if magic != MAGIC || length > MAX_DIRECTORY_BYTES {
            return Err(damaged());
        }
        let stored = self.read(offset + PREFIX_BYTES as u64, length)?;
        if checksum(self.id, offset, &stored) != u32::from_le_bytes(*crc) {
            return Err(damaged());
        }
        let Directory { write, end, rows_end, mut blocks } = Directory::decode(&stored[..]).map_err(|_| damaged())?;
        let mut bytes = offset + (PREFIX_BYTES + length) as u64;
        for block in &mut blocks {
            block.offset = bytes;
            bytes += u64::from(block.bytes);
        }
        Ok((blocks, Reach { bytes, end, rows_end, write }))
    }

    /// Like [`Self::frame_at`], but it checks every block too.
    pub fn whole_frame_at(&self, offset: u64) -> Result<Reach> {
        let (blocks, reach) = self.frame_at(offset)?;
        blocks.iter().try_for_each(|block| self.visit(block, &mut |_, _| false).map(drop))?;
        Ok(reach)
    }

    /// The last frame that begins after this position and whose directory is sound.
    pub fn last_frame_after(&self, offset: u64) -> Result<Option<Reach>> {
        let (length, mut last) = (self.length()?, None);
        for start in (offset + 1..length).step_by(SEARCH_BYTES) {
            let bytes = self.read(start, (SEARCH_BYTES + MAGIC.len() - 1).min((length - start) as usize))?;
            for found in memchr::memmem::find_iter(&bytes, MAGIC) {
                last = self.frame_at(start + found as u64).map(|(_, reach)| reach).ok().or(last);
            }
        }
        Ok(last)
    }

    /// Shows a block's values to `visit`. Returns false if that did.
    pub fn visit(&self, block: &Block, visit: &mut dyn FnMut(u64, &[u8]) -> bool) -> Result<bool> {
        let bytes = self.read(block.offset, block.bytes as usize)?;
        let mut values = block::read(&bytes).ok_or_else(|| self.damaged("the block", block.offset))?;
        Ok(values.all(|(number, value)| visit(number, value)))
    }

    pub fn values(&self, blocks: &[Block]) -> Result<Values> {
        let mut values = Values::new();
        for block in blocks {
            self.visit(block, &mut |number, value| {
                values.push((number, Bytes::copy_from_slice(value)));
                true
            })?;
        }
        Ok(values)
    }

    /// Checks the frames in the first `bytes` of the file, as the disk has them and not as the page cache does.
    pub fn verify(&self, bytes: u64, pace: Pace) -> Result<()> {
        let uncache = || _ = posix_fadvise(&self.file, 0, 0, POSIX_FADV_DONTNEED);
        uncache();
        let mut offset = 0;
        while offset < bytes {
            let end = self.whole_frame_at(offset)?.bytes;
            pace(end - offset)?;
            offset = end;
        }
        uncache();
        Ok(())
    }

    /// Replaces all that follows `offset`, and syncs the file. Returns its new length.
    pub fn write_at(&self, offset: u64, pieces: &[Bytes]) -> Result<u64> {
        let length = self.length()?;
        if length < offset {
            return Err(self.cut_short());
        }
        let writing = || {
            if length > offset {
                self.file.set_len(offset)?;
            }
            (&self.file).seek(SeekFrom::Start(offset))?;
            let mut slices: Vec<_> = pieces.iter().filter(|it| !it.is_empty()).map(|it| IoSlice::new(it)).collect();
            let mut slices = &mut slices[..];
            while !slices.is_empty() {
                match (&self.file).write_vectored(slices)? {
                    0 => return Err(io::ErrorKind::WriteZero.into()),
                    written => IoSlice::advance_slices(&mut slices, written),
                }
            }
            Ok(())
        };
        if let Err(cause) = writing() {
            self.file.set_len(offset).map_err(|cause| Error::of_sync(&self.path, &cause))?;
            return Err(Error::of_file_write(&self.path, &cause));
        }
        self.file.sync_data().map_err(|cause| Error::of_sync(&self.path, &cause))?;
        Ok(offset + pieces.iter().map(|piece| piece.len() as u64).sum::<u64>())
    }

    /// Gives synced pages back to the kernel, which then reuses them for the next write and need not find others.
    ///
    /// The last page stays, or the next write would have to read it from the disk. That write gives it back in turn.
    pub fn uncache(&self, written: Range<u64>) {
        let start = written.start - written.start % MAX_FOLIO_BYTES;
        let end = written.end - written.end % PAGE_BYTES;
        // A length of 0 would mean all the rest of the file.
        if start < end {
            let _ = posix_fadvise(&self.file, start as i64, (end - start) as i64, POSIX_FADV_DONTNEED);
        }
    }

    /// For reading only each frame's directory and headers. Reading ahead would fetch all the payloads between them.
    pub fn expect_scattered_reads(&self) {
        let _ = posix_fadvise(&self.file, 0, 0, POSIX_FADV_RANDOM);
    }

    pub fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        match self.file.read_exact_at(&mut bytes, offset) {
            Ok(()) => Ok(bytes),
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Err(self.cut_short()),
            Err(cause) => Err(Error::of_file_read(&self.path, &cause)),
        }
    }

    pub fn length(&self) -> Result<u64> {
        Ok(self.file.metadata().map_err(|cause| Error::of_file_read(&self.path, &cause))?.len())
    }

    pub fn damaged(&self, part: &str, offset: u64) -> Error {
        Error::Corrupt(format!("{part} at byte {offset} of {} is damaged", self.path.display()))
    }

    pub fn cut_short(&self) -> Error {
        Error::Corrupt(format!("{} has lost its end", self.path.display()))
    }
}
