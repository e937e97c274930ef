//! Where each thing lies in RocksDB. Numbers are big-endian, so that keys sort by them.
//!
//! | Table | Key | Value |
//! |---|---|---|
//! | metadata | `i` | the node's identity |
//! | metadata | `n` | the number of the last write |
//! | metadata | `c` | how far the scrub has come |
//! | metadata | `l` log | the log's topic id, then its creation record |
//! | metadata | `s` log slot | one of the log's [`Slot`]s |
//! | metadata | `g` segment | the segment's record in the catalog |
//! | recent | log `h` index | the payload's length in 4 bytes, then the entry's header |
//! | recent | log `p` index | the entry's payload, unless it is empty |
//! | recent | log `r` key | a row of the log's index |
//! | recent | log `a` or `c` key | the row of an item in one of the compacted section's two banks; empty if the item is deleted |
//! | recent | log `b` or `d` key | that item's payload |
//! | a segment | segment `h`, `p` or `r` number | as in the recent table; a compacted section's items use `r` and `p` |
//!
//! In format 1 a topic's own table has the keys of the recent one.

use flotilla_base::LogId;

/// No two segments of a data folder ever have the same.
pub type SegmentId = u64;

pub const IDENTITY: &[u8] = b"i";
pub const WRITES: &[u8] = b"n";
pub const SCRUB: &[u8] = b"c";
pub const LOGS: u8 = b'l';
pub const SEGMENTS: u8 = b'g';

/// A small value that a log keeps beside its entries.
#[derive(Debug, Clone, Copy)]
#[repr(u8)]
pub enum Slot {
    Vote = b'v',
    Purged = b'p',
    Checkpoint = b'c',
    Snapshot = b's',
    CompactedSection = b'a',
    /// Present, and empty, once the log has format 2.
    Format = b'f',
}

impl Slot {
    pub(crate) const ALL: [Self; 6] =
        [Self::Vote, Self::Purged, Self::Checkpoint, Self::Snapshot, Self::CompactedSection, Self::Format];

    pub(crate) fn key(self, log: LogId) -> Vec<u8> {
        [b"s", &log.0.to_be_bytes()[..], &[self as u8]].concat()
    }
}

pub fn log_record(log: LogId) -> Vec<u8> {
    [&[LOGS], &log.0.to_be_bytes()[..]].concat()
}

pub fn segment_record(segment: SegmentId) -> Vec<u8> {
    [&[SEGMENTS], &segment.to_be_bytes()[..]].concat()
}

/// One of a log's runs of numbered values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Series {
    Headers = b'h',
    Payloads = b'p',
    Rows = b'r',
    EvenRows = b'a',
    EvenPayloads = b'b',
    OddRows = b'c',
    OddPayloads = b'd',
}

impl Series {
    pub const ALL: [Self; 7] = [
        Self::Headers,
        Self::Payloads,
        Self::Rows,
        Self::EvenRows,
        Self::EvenPayloads,
        Self::OddRows,
        Self::OddPayloads,
    ];

    /// Where one generation of the compacted section has its rows and its payloads.
    pub fn bank(generation: u64) -> [Self; 2] {
        if generation.is_multiple_of(2) {
            [Self::EvenRows, Self::EvenPayloads]
        } else {
            [Self::OddRows, Self::OddPayloads]
        }
    }

    pub(crate) fn key(self, log: LogId, number: u64) -> [u8; 17] {
        self.key_under(log.0, number)
    }

    /// `owner` is the id of a log or of a segment.
    pub(crate) fn key_under(self, owner: u64, number: u64) -> [u8; 17] {
        let mut key = [self as u8; 17];
        key[..8].copy_from_slice(&owner.to_be_bytes());
        key[9..].copy_from_slice(&number.to_be_bytes());
        key
    }
}

/// Keys below and above all those of one log or segment.
pub fn bounds(owner: u64) -> [Vec<u8>; 2] {
    [u8::MIN, u8::MAX].map(|last| [&owner.to_be_bytes()[..], &[last]].concat())
}

/// The id of the log or segment that a series key belongs to.
pub fn owner(key: &[u8]) -> u64 {
    key.first_chunk().copied().map_or(0, u64::from_be_bytes)
}

/// The number that ends a key.
pub fn number(key: &[u8]) -> u64 {
    key.last_chunk().copied().map_or(0, u64::from_be_bytes)
}
