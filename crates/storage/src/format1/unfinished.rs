//! Deletes the blob files that a crash has left unfinished. RocksDB keeps for ever any that has no footer.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use super::blobs;
use crate::{Result, engine::rocksdb::tail::Tail};

const FOOTER_BYTES: u64 = 32;
/// What a footer begins with.
const MAGIC: u32 = 2_395_959;

/// The blob files that have no footer, each with its number.
pub struct UnfinishedBlobs(Vec<(u64, PathBuf)>);

impl UnfinishedBlobs {
    /// Only while the database is closed, because a file that is being written has no footer either.
    pub fn find(database: &Path) -> Self {
        let is_unfinished = |(_, path): &(u64, PathBuf)| has_footer(path).is_ok_and(|has| !has);
        Self(blobs::files(database).into_iter().filter(is_unfinished).collect())
    }

    /// Keeps any that a column family uses, because that one was finished and damaged later.
    pub fn delete(mut self, tail: &Tail) -> Result<()> {
        for family in tail.families.read().values() {
            if !self.0.is_empty() {
                let Some(used) = tail.rocks.property_value_cf(&**family, "rocksdb.sstables")? else { return Ok(()) };
                self.0.retain(|(number, _)| !used.contains(&format!("blob_file_number: {number} ")));
            }
        }
        for (_, path) in self.0 {
            if let Err(cause) = fs::remove_file(&path) {
                tracing::warn!(file = %path.display(), %cause, "an unfinished blob file cannot be deleted");
            }
        }
        Ok(())
    }
}

fn has_footer(path: &Path) -> io::Result<bool> {
    let (mut file, mut magic) = (File::open(path)?, [0; 4]);
    let Some(start) = file.metadata()?.len().checked_sub(FOOTER_BYTES) else { return Ok(false) };
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(&mut magic)?;
    Ok(u32::from_le_bytes(magic) == MAGIC)
}
