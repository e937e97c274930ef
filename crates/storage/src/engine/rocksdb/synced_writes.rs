//! The number of the last write to the tail that was fsynced, kept both in RocksDB and in a file beside it.
//!
//! RocksDB opens without complaint when its newest WAL file is missing or cut short. The two numbers then differ. The
//! file is written after each fsync and is never synced itself, so a crash can leave it behind, but never ahead.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
};

use crate::{Error, Result, folder::Folder};

/// It lies among RocksDB's files, so that it is copied and deleted with them.
pub const FILE: &str = "SYNCED";

pub struct SyncedWrites(File);

impl SyncedWrites {
    /// The number that the file has, or 0.
    pub fn read(folder: &Folder) -> u64 {
        fs::read(folder.database().join(FILE)).ok().and_then(|bytes| decode(&bytes)).unwrap_or(0)
    }

    /// Fails if a write after the one that RocksDB has `found` was fsynced.
    pub fn check(folder: &Folder, found: u64) -> Result<Self> {
        if found < Self::read(folder) {
            return Err(Error::Corrupt("the WAL lacks its last writes, which were fsynced".into()));
        }
        let file = File::options().create(true).write(true).truncate(false).open(folder.database().join(FILE));
        file.map(Self).map_err(|cause| folder.unusable(cause))
    }

    pub fn note_synced(&self, write: u64) {
        // The write is safe, whatever becomes of this.
        let _ = self.0.write_all_at([write, !write].map(u64::to_be_bytes).as_flattened(), 0);
    }
}

/// The number is followed by its complement, so that damage to this file alone does not condemn the folder.
fn decode(bytes: &[u8]) -> Option<u64> {
    let (&[number, complement], []) = bytes.as_chunks() else { return None };
    Some(u64::from_be_bytes(number)).filter(|number| *number == !u64::from_be_bytes(complement))
}
