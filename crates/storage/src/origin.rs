//! Tells a data folder that its node wrote from a copy of one, which may be out of date.
//!
//! The folder has an empty file whose name holds the time at which the file system made that very file. No tool can set
//! that time, so in a copy the two differ. A change of owner, mode or path leaves it alone, and a snapshot of the whole
//! disk keeps it.
//!
//! A restore over the old files could leave that file untouched. So its name also holds a serial number, which rises
//! as the node writes: the restore then has to make a file of the earlier name.

use std::{
    fs::{self, File, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use flotilla_base::FeatureLevel;
use parking_lot::Mutex;

use crate::folder::Folder;

const PREFIX: &str = "ORIGIN-";
const DRAFT: &str = "ORIGIN.new";

pub struct Origin {
    /// RocksDB's own, so that the file is copied, restored and set aside with the data.
    directory: PathBuf,
    /// `None` while the folder counts as a copy.
    own: Mutex<Option<Name>>,
}

#[derive(Clone, Copy)]
struct Name {
    birth: u128,
    serial: u64,
}

impl Origin {
    pub fn check(folder: &Folder, is_empty: bool) -> io::Result<Self> {
        let origin = Self { directory: folder.database(), own: Mutex::default() };
        match &origin.files()?[..] {
            _ if is_empty => origin.adopt()?,
            // Release 0.1.0 makes no such file.
            [] if folder.level() == FeatureLevel::V1 && !was_copied(&folder.format_file())? => origin.adopt()?,
            [path] => {
                let file = fs::metadata(path)?;
                // The name has the inode's number if the kernel of that time reported no birth times here.
                let is_own = |name: &Name| name.birth == birth(&file) || name.birth == u128::from(file.ino());
                *origin.own.lock() = Name::of(path).filter(is_own);
            }
            _ => {}
        }
        Ok(origin)
    }

    pub fn is_copy(&self) -> bool {
        self.own.lock().is_none()
    }

    /// Makes the folder the original. After a crash half-way it is still a copy.
    pub fn adopt(&self) -> io::Result<()> {
        let mut own = self.own.lock();
        let (foreign, draft) = (self.files()?, self.directory.join(DRAFT));
        let name = Name { birth: birth(&File::create(&draft)?.metadata()?), serial: 0 };
        let path = self.path(name);
        fs::rename(draft, &path)?;
        foreign.iter().filter(|other| **other != path).try_for_each(fs::remove_file)?;
        File::open(&self.directory)?.sync_all()?;
        *own = Some(name);
        Ok(())
    }

    /// Makes every earlier copy differ from the folder. It needs no sync, because the file is sound under either name.
    pub fn advance(&self) -> io::Result<()> {
        if let Some(name) = &mut *self.own.lock() {
            let next = Name { serial: name.serial.wrapping_add(1), ..*name };
            fs::rename(self.path(*name), self.path(next))?;
            *name = next;
        }
        Ok(())
    }

    fn path(&self, Name { birth, serial }: Name) -> PathBuf {
        self.directory.join(format!("{PREFIX}{birth}-{serial}"))
    }

    fn files(&self) -> io::Result<Vec<PathBuf>> {
        let files = fs::read_dir(&self.directory)?.collect::<io::Result<Vec<_>>>()?;
        Ok(files.iter().filter(|it| it.file_name().to_string_lossy().starts_with(PREFIX)).map(|it| it.path()).collect())
    }
}

impl Name {
    fn of(path: &Path) -> Option<Self> {
        let (birth, serial) = path.file_name()?.to_str()?.strip_prefix(PREFIX)?.split_once('-')?;
        Some(Self { birth: birth.parse().ok()?, serial: serial.parse().ok()? })
    }
}

/// Where the file system keeps no birth times, the inode's number stands in. It is weaker, since numbers are used again.
fn birth(file: &Metadata) -> u128 {
    let age = file.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
    age.filter(|age| !age.is_zero()).map_or(file.ino().into(), |age| age.as_nanos())
}

/// A tool that keeps a file's times makes one that was last written before it was born.
fn was_copied(path: &Path) -> io::Result<bool> {
    let file = fs::metadata(path)?;
    Ok(file.created().ok().zip(file.modified().ok()).is_some_and(|(born, written)| written < born))
}
