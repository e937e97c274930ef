//! Reads RocksDB's WAL and MANIFEST before RocksDB does, to tell a torn end from damage.
//!
//! A power cut can leave anything in the part of a file that was not synced: zeros, old bytes, or later pages without
//! earlier ones. RocksDB either refuses such a file, or in its other mode drops synced records without a word. So a
//! torn end is cut off here, and damage is refused by name, before RocksDB has changed anything.
//!
//! Both files are runs of 32 KiB blocks, and a block holds fragments: a CRC of the type and the body, the body's
//! length, the type, and the body. A record is one fragment, or a first, any number of middle ones, and a last.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use super::{block::masked, hints::Hints, open, sealed, synced_writes::SyncedWrites};
use crate::{Error, Result, folder::Folder, keys};

const BLOCK_BYTES: usize = 32 << 10;
const HEADER_BYTES: usize = 7;
const WHOLE: u8 = 1;
const FIRST: u8 = 2;
const LAST: u8 = 4;
/// How a write to the tail ends, before its number: a put to the default family, the key, and the value's length.
const NUMBER_PUT: [u8; 4] = [1, 1, keys::WRITES[0], 8];
/// Says how much of which MANIFEST has been synced.
const EXTENT: &str = "EXTENT";

#[derive(Default)]
struct Reading {
    length: u64,
    /// Where the last of the unbroken run of whole records ends.
    sound_bytes: u64,
    /// The number of the last write among them.
    last_write: Option<u64>,
    /// Whether a record begins after the first fragment that is not sound.
    goes_on: bool,
}

impl Reading {
    fn of(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let mut reading = Self { length: file.metadata()?.len(), ..Self::default() };
        let (mut file, mut block, mut start) = (file.take(reading.length), Vec::with_capacity(BLOCK_BYTES), 0);
        let (mut ending, mut is_broken) = (Vec::new(), false);
        while !reading.goes_on && (&mut file).take(BLOCK_BYTES as u64).read_to_end(&mut block)? > 0 {
            let mut at = 0;
            while !is_broken && block.len() - at >= HEADER_BYTES {
                let Some((kind, body)) = fragment(&block[at..], |kind| (WHOLE..=LAST).contains(&kind)) else {
                    is_broken = true;
                    break;
                };
                at += HEADER_BYTES + body.len();
                ending.extend_from_slice(&body[body.len().saturating_sub(12)..]);
                ending.drain(..ending.len().saturating_sub(12));
                if kind == WHOLE || kind == LAST {
                    reading.sound_bytes = start + at as u64;
                    reading.last_write = ending.strip_prefix(&NUMBER_PUT).map(keys::number).or(reading.last_write);
                }
            }
            let begins_record = |at| fragment(&block[at..], |kind| kind == WHOLE || kind == FIRST).is_some();
            reading.goes_on = is_broken && (at..block.len()).any(begins_record);
            start += block.len() as u64;
            block.clear();
        }
        Ok(reading)
    }

    fn is_whole(&self) -> bool {
        self.sound_bytes == self.length
    }

    fn damage(&self, path: &Path) -> Error {
        Error::Corrupt(format!("the record at byte {} of {} is damaged", self.sound_bytes, path.display()))
    }

    /// Also syncs the file, since after a crash of the process alone its last record may be only in the page cache.
    fn cut_torn_end(&self, path: &Path) -> Result<()> {
        let cutting = || {
            let file = File::options().write(true).open(path)?;
            if !self.is_whole() {
                tracing::info!(file = %path.display(), "cut off a write that had not been synced");
                file.set_len(self.sound_bytes)?;
            }
            file.sync_all()
        };
        cutting().map_err(|cause| Error::of_sync(path, &cause))
    }
}

/// The type and the body of the fragment that these bytes begin with, if it is sound.
fn fragment(bytes: &[u8], is_wanted: impl Fn(u8) -> bool) -> Option<(u8, &[u8])> {
    let &[crc @ .., low, high, kind] = bytes.first_chunk::<HEADER_BYTES>()?;
    let covered = bytes.get(HEADER_BYTES - 1..HEADER_BYTES + usize::from(u16::from_le_bytes([low, high])))?;
    let is_sound = is_wanted(kind) && masked(crc_fast::crc32_iscsi(covered)) == u32::from_le_bytes(crc);
    is_sound.then(|| (kind, &covered[1..]))
}

/// Each write is synced before the next begins. So a record that is not sound was torn, unless a later record or the
/// count of synced writes shows that it had been synced. With `cut` the torn end is removed.
pub fn check_wal(folder: &Folder, cut: bool) -> Result<()> {
    let (synced, mut readings) = (SyncedWrites::read(folder), Vec::new());
    for path in files(&folder.database(), folder)?.into_iter().filter(|path| has_extension(path, "log")) {
        match Reading::of(&path) {
            Ok(reading) => readings.push((path, reading)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            Err(cause) => return Err(Error::of_file_read(&path, &cause)),
        }
    }
    let last_write = readings.iter().filter_map(|(_, reading)| reading.last_write).max();
    for (at, (path, reading)) in readings.iter().enumerate().filter(|(_, (_, reading))| !reading.is_whole()) {
        // While the node runs, the older file may have been read during its last write.
        let has_successor = cut && readings[at + 1..].iter().any(|(_, later)| later.last_write.is_some());
        if reading.goes_on || has_successor || last_write.is_some_and(|last| last < synced) {
            return Err(reading.damage(path));
        }
    }
    readings.iter().filter(|_| cut).try_for_each(|(path, reading)| reading.cut_torn_end(path))
}

/// One instance's MANIFEST, and the note of how long it is. Without the note, a lost end would look like no loss.
pub struct Manifest {
    directory: PathBuf,
    /// The file's number and length when it was last noted.
    noted: Mutex<[u64; 2]>,
}

impl Manifest {
    /// Runs before RocksDB opens the directory, because it then deletes whatever it has taken for leftovers.
    pub fn check(directory: &Path, folder: &Folder) -> Result<Self> {
        let manifest = Self { directory: directory.to_owned(), noted: Mutex::default() };
        if directory.join("CURRENT").exists() {
            let (path, reading) = manifest.read()?;
            reading.cut_torn_end(&path)?;
            return Ok(manifest);
        }
        let holds_data = |path: &PathBuf| {
            has_extension(path, "log")
                || has_extension(path, "sst")
                || [open::FOLDER, sealed::FOLDER].iter().any(|name| path.ends_with(name))
        };
        match files(directory, folder)?.iter().any(holds_data) {
            true => Err(Error::Corrupt(format!("{} is missing", directory.join("CURRENT").display()))),
            false => Ok(manifest),
        }
    }

    /// Checks it while RocksDB is open.
    pub fn verify(&self) -> Result<()> {
        let before = self.current()?;
        // RocksDB may begin a new file and delete the old one at any time.
        self.read().map(drop).or_else(|error| if self.current()? == before { Err(error) } else { Ok(()) })
    }

    pub fn note_length(&self) -> Result<()> {
        let ((path, number), mut noted) = (self.current()?, self.noted.lock());
        let mut noting = || -> io::Result<()> {
            if *noted != [number, fs::metadata(&path)?.len()] {
                let (reading, extent) = (Reading::of(&path)?, Hints::open(&self.directory.join(EXTENT))?);
                File::open(&path)?.sync_data()?;
                // A file that has shrunk must not erase the evidence.
                if extent.read(0).is_none_or(|earlier| earlier < [number, reading.sound_bytes]) {
                    extent.write(0, [number, reading.sound_bytes]);
                }
                *noted = [number, reading.length];
            }
            Ok(())
        };
        noting().map_err(|cause| Error::of_file_read(&path, &cause))
    }

    /// One sync may cover several records, so only the note can say what was synced. A file of release 0.1.0 has none.
    fn read(&self) -> Result<(PathBuf, Reading)> {
        let (path, number) = self.current()?;
        let extent = Hints::open(&self.directory.join(EXTENT)).ok().and_then(|extent| extent.read(0));
        let reading = Reading::of(&path).map_err(|cause| Error::of_file_read(&path, &cause))?;
        match extent.filter(|[noted, _]| *noted == number) {
            Some([_, synced]) if reading.length < synced => {
                Err(Error::Corrupt(format!("{} has lost its end", path.display())))
            }
            Some([_, synced]) if reading.sound_bytes < synced => Err(reading.damage(&path)),
            None if reading.goes_on || reading.sound_bytes == 0 => Err(reading.damage(&path)),
            _ => Ok((path, reading)),
        }
    }

    fn current(&self) -> Result<(PathBuf, u64)> {
        let pointer = self.directory.join("CURRENT");
        let name = fs::read(&pointer).map_err(|cause| Error::of_file_read(&pointer, &cause))?;
        let name = String::from_utf8_lossy(&name);
        let number = name.trim_end().strip_prefix("MANIFEST-").and_then(|number| number.parse().ok());
        let number = number.ok_or_else(|| Error::Corrupt(format!("{} is damaged", pointer.display())))?;
        Ok((self.directory.join(name.trim_end()), number))
    }
}

/// In the order of RocksDB's numbers. There are none if the directory is missing.
fn files(directory: &Path, folder: &Folder) -> Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = match fs::read_dir(directory) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        files => files.and_then(|files| files.map(|file| Ok(file?.path())).collect()),
    }
    .map_err(|cause| folder.unusable(cause))?;
    paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    Ok(paths)
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}
