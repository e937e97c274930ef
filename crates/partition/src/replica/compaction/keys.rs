//! Where the last record for each key lies, in bounded memory.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use flotilla_base::{Offset, limits::MAX_DECOMPRESSED_BYTES};
use flotilla_record::{Batch, Error, Record};

use crate::index::Indexed;

/// As many as fit in a table of 2^20 slots, which takes 25 MiB.
pub const MAX_KEYS: usize = 917_504;

/// A key is known by 128 bits of a hash whose secret is new each time, so no client can make two keys collide.
pub struct KeyMap {
    last_offsets: HashMap<[u64; 2], Offset>,
    secret: RandomState,
    max_keys: usize,
    /// The offset after the last one that it has taken in.
    pub end: Offset,
}

impl KeyMap {
    pub fn starting_at(start: Offset, max_keys: usize) -> Self {
        Self { last_offsets: HashMap::new(), secret: RandomState::new(), max_keys, end: start }
    }

    pub fn is_full(&self) -> bool {
        self.last_offsets.len() >= self.max_keys
    }

    /// Takes in the records that follow [`Self::end`], until it is full. That may be in the middle of a batch.
    pub fn extend(&mut self, batches: Vec<Indexed>) -> Result<(), Error> {
        for Indexed { row, bytes } in batches {
            let batch = Batch::parse(bytes)?;
            batch.verify_checksum()?;
            for record in batch.records(MAX_DECOMPRESSED_BYTES)? {
                let (delta, record) = record?;
                let offset = Offset(row.offset) + u64::from(delta);
                if offset < self.end {
                    continue;
                }
                if self.is_full() {
                    return Ok(());
                }
                self.last_offsets.extend(record.key.map(|key| (self.digest(&key), offset)));
                self.end = offset + 1;
            }
            self.end = self.end.max(row.next_offset());
        }
        Ok(())
    }

    /// Whether no later record with its key is known. As in Kafka, a record with no key is dropped.
    pub fn keeps(&self, offset: Offset, record: &Record) -> bool {
        let is_last = |key: &[u8]| self.last_offsets.get(&self.digest(key)).is_none_or(|last| *last <= offset);
        record.key.as_deref().is_some_and(is_last)
    }

    fn digest(&self, key: &[u8]) -> [u64; 2] {
        [0u8, 1].map(|half| self.secret.hash_one((half, key)))
    }
}
