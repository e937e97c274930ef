//! A file of notes that say how much of some other file has been synced.
//!
//! A note is written after the sync that it speaks of, and is never synced itself. So a crash can leave it behind the
//! truth, but never ahead. It has a checksum, so that damage to the note alone condemns nothing.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

/// Each note has `N` numbers.
pub struct Hints<const N: usize>(File);

impl<const N: usize> Hints<N> {
    const SLOT_BYTES: usize = 8 * (N + 1);

    pub fn open(path: &Path) -> io::Result<Self> {
        File::options().create(true).read(true).write(true).truncate(false).open(path).map(Self)
    }

    pub fn read(&self, slot: u64) -> Option<[u64; N]> {
        let mut bytes = vec![0; Self::SLOT_BYTES];
        self.0.read_exact_at(&mut bytes, slot * Self::SLOT_BYTES as u64).ok()?;
        let numbers = std::array::from_fn(|at| u64::from_be_bytes(bytes.as_chunks().0[at]));
        (encode(numbers) == bytes).then_some(numbers)
    }

    /// What was synced is safe, whatever becomes of this.
    pub fn write(&self, slot: u64, numbers: [u64; N]) {
        let _ = self.0.write_all_at(&encode(numbers), slot * Self::SLOT_BYTES as u64);
    }
}

fn encode<const N: usize>(numbers: [u64; N]) -> Vec<u8> {
    let mut bytes = numbers.map(u64::to_be_bytes).concat();
    bytes.extend(u64::from(crc_fast::crc32_iscsi(&bytes)).to_be_bytes());
    bytes
}
