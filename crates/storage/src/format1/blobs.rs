//! Which values the oldest blob files hold. A migration that takes those first frees whole files as it goes.
//!
//! A blob file is a header of 30 bytes, then records, then a footer. A record is the lengths of its key and its value
//! in 8 bytes each, 16 more bytes, the key, and the value.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};

use flotilla_base::LogId;

use crate::keys::{self, Series};

const HEADER_BYTES: i64 = 30;
const RECORD_HEADER_BYTES: usize = 32;
const KEY_BYTES: usize = 17;

/// For each series of each log, one past the highest number.
pub type Ends = BTreeMap<(LogId, Series), u64>;

/// Goes through a database's blob files, oldest first.
#[derive(Default)]
pub struct Blobs {
    next_number: u64,
}

impl Blobs {
    /// What the next files hold, taking files until they have about this many bytes. `None` after the last.
    pub fn next_group(&mut self, database: &Path, bytes: u64) -> Option<Ends> {
        let (mut ends, mut taken) = (None, 0);
        for (number, path) in files(database).range(self.next_number..) {
            let length = fs::metadata(path).map_or(0, |file| file.len());
            if taken > 0 && taken + length > bytes {
                break;
            }
            (self.next_number, taken) = (number + 1, taken + length);
            // The order only saves space, so a file that cannot be read to its end does no harm here.
            let _ = note_keys(path, ends.get_or_insert_default());
        }
        ends
    }
}

/// A database's blob files, by their numbers.
pub fn files(database: &Path) -> BTreeMap<u64, PathBuf> {
    let paths = fs::read_dir(database).into_iter().flatten().flatten().map(|file| file.path());
    paths.filter_map(|it| Some((it.file_name()?.to_str()?.strip_suffix(".blob")?.parse().ok()?, it))).collect()
}

fn note_keys(path: &Path, ends: &mut Ends) -> io::Result<()> {
    let (mut file, mut record) = (BufReader::new(File::open(path)?), [0; RECORD_HEADER_BYTES + KEY_BYTES]);
    file.seek_relative(HEADER_BYTES)?;
    loop {
        file.read_exact(&mut record)?;
        let (header, key) = record.split_at(RECORD_HEADER_BYTES);
        let [key_bytes, value_bytes] = [0, 1].map(|at| u64::from_le_bytes(header.as_chunks().0[at]));
        let series = Series::ALL.into_iter().find(|series| *series as u8 == key[8]);
        let Some(series) = series.filter(|_| key_bytes == KEY_BYTES as u64) else { return Ok(()) };
        let end = ends.entry((LogId(keys::owner(key)), series)).or_default();
        *end = keys::number(key).saturating_add(1).max(*end);
        file.seek_relative(value_bytes.min(u32::MAX.into()) as i64)?;
    }
}
