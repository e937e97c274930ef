//! The data folder: who holds it, and which format it has.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use flotilla_base::FeatureLevel;
use parking_lot::Mutex;

use crate::{Error, Result};

/// A file that holds the folder's feature level, which is also the number of its format. It covers the keys here and the
/// values that other crates store. It is a plain file, so that a later release's folder is refused before RocksDB touches it.
const FORMAT: &str = "FORMAT";
/// RocksDB's folder.
const DATABASE: &str = "rocksdb";
/// With a number after it, an older database that was set aside.
const SET_ASIDE: &str = "outdated-";
/// A file that says why the folder no longer belongs to its cluster.
const FENCED: &str = "FENCED";
/// A file that says that the data is an older copy of what the node once had.
const OUTDATED: &str = "OUTDATED";

/// A data folder that this process has to itself. The lock goes with the process, however that ends.
pub struct Folder {
    path: PathBuf,
    /// Held while the `FORMAT` file is replaced.
    level: Mutex<FeatureLevel>,
    _lock: File,
}

impl Folder {
    pub fn claim(path: &Path) -> Result<Self> {
        let folder = Self { path: path.to_owned(), level: Mutex::default(), _lock: lock(path)? };
        let found = folder.read_level()?;
        if let Some(found) = found.filter(|found| *found > FeatureLevel::NEWEST) {
            return Err(Error::NewerFormat { folder: folder.path, found: found.0 });
        }
        match found {
            Some(found) => *folder.level.lock() = found,
            None => folder.reset_level()?,
        }
        folder.heed_marks()?;
        close_data(path).map_err(|cause| folder.unusable(cause))?;
        Ok(folder)
    }

    pub fn level(&self) -> FeatureLevel {
        *self.level.lock()
    }

    pub fn raise_level(&self, level: FeatureLevel) -> Result<()> {
        let mut current = self.level.lock();
        if level > *current {
            self.write_level(level)?;
            *current = level;
        }
        Ok(())
    }

    /// Only for a folder that holds no data.
    pub fn reset_level(&self) -> Result<()> {
        let mut current = self.level.lock();
        self.write_level(FeatureLevel::V1).map(|()| *current = FeatureLevel::V1)
    }

    pub fn fence(&self, reason: &str) -> Error {
        self.replace(FENCED, &format!("{reason}\n")).err().unwrap_or_else(|| self.fenced(reason))
    }

    pub fn mark_outdated(&self) -> Result<()> {
        self.replace(OUTDATED, "")
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn database(&self) -> PathBuf {
        self.path.join(DATABASE)
    }

    pub fn format_file(&self) -> PathBuf {
        self.path.join(FORMAT)
    }

    /// The text of a file in the folder, if there is one.
    pub fn read(&self, name: &str) -> Result<Option<String>> {
        match fs::read_to_string(self.path.join(name)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            text => text.map(Some).map_err(|cause| unusable(&self.path, cause)),
        }
    }

    /// Writes a file durably, whole or not at all.
    pub fn replace(&self, name: &str, text: &str) -> Result<()> {
        let path = self.path.join(name);
        let draft = path.with_extension("new");
        let writing = || {
            fs::write(&draft, text)?;
            File::open(&draft)?.sync_all()?;
            fs::rename(&draft, &path)?;
            File::open(&self.path)?.sync_all()
        };
        writing().map_err(|cause| unusable(&self.path, cause))
    }

    pub fn unusable(&self, cause: io::Error) -> Error {
        unusable(&self.path, cause)
    }

    fn heed_marks(&self) -> Result<()> {
        if let Some(reason) = self.read(FENCED)? {
            return Err(self.fenced(reason.trim()));
        }
        match self.read(OUTDATED)? {
            Some(_) => self.set_data_aside().map_err(|cause| self.unusable(cause)),
            None => Ok(()),
        }
    }

    fn fenced(&self, reason: &str) -> Error {
        Error::Fenced { folder: self.path.clone(), reason: reason.to_owned() }
    }

    fn set_data_aside(&self) -> io::Result<()> {
        let sync = || File::open(&self.path)?.sync_all();
        let mut names = (1..).map(|number| self.path.join(format!("{SET_ASIDE}{number}")));
        if let Some(aside) = names.find(|name| !name.exists()).filter(|_| self.database().exists()) {
            fs::rename(self.database(), &aside)?;
            sync()?;
            tracing::warn!(folder = %aside.display(), "set the older data aside; delete it once the cluster is healthy");
        }
        fs::remove_file(self.path.join(OUTDATED))?;
        sync()
    }

    fn read_level(&self) -> Result<Option<FeatureLevel>> {
        let no_number = |_| self.unusable(io::Error::other("its FORMAT file holds no number"));
        self.read(FORMAT)?.map(|text| text.trim().parse().map(FeatureLevel).map_err(no_number)).transpose()
    }

    fn write_level(&self, level: FeatureLevel) -> Result<()> {
        self.replace(FORMAT, &format!("{level}\n"))
    }
}

fn lock(folder: &Path) -> Result<File> {
    let unusable = |cause| unusable(folder, cause);
    let path = folder.join("LOCK");
    fs::create_dir_all(folder).and_then(|()| make_private(folder)).map_err(unusable)?;
    let mut file = File::options().create(true).append(true).open(&path).map_err(unusable)?;
    match file.try_lock() {
        // The id serves only a message, so a full disk may lose it.
        Ok(()) => _ = file.set_len(0).and_then(|()| write!(file, "{}", std::process::id())),
        Err(TryLockError::Error(cause)) => return Err(unusable(cause)),
        Err(TryLockError::WouldBlock) => {
            let pid = fs::read_to_string(&path).ok().and_then(|text| text.parse::<u32>().ok());
            let holder = pid.map_or("another process".to_owned(), |pid| format!("another process (pid {pid})"));
            return Err(Error::InUse { folder: folder.to_owned(), holder });
        }
    }
    Ok(file)
}

/// Shuts other accounts out, whatever modes the files inside have. Where it may not, [`close_data`] does.
fn make_private(folder: &Path) -> io::Result<()> {
    const STICKY: u32 = 0o1000;
    // Closing a folder such as /tmp would break every other program. A new tmpfs has the same mode, and is empty.
    if is_open(folder)? && folder.metadata()?.permissions().mode() & STICKY != 0 && folder.read_dir()?.next().is_some()
    {
        if folder.join(FORMAT).exists() {
            return Ok(());
        }
        return Err(io::Error::other("it is shared with other accounts, so give the node a folder inside it"));
    }
    match close(folder) {
        // Another account owns it, as root owns a volume that Kubernetes shares through a group.
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        result => result,
    }
}

/// In a data folder that has to stay open, this closes the folders that hold records.
fn close_data(folder: &Path) -> io::Result<()> {
    if !is_open(folder)? {
        return Ok(());
    }
    fs::create_dir_all(folder.join(DATABASE))?;
    for entry in folder.read_dir()? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name == DATABASE || name.strip_prefix(SET_ASIDE).is_some_and(|number| number.parse::<u32>().is_ok()) {
            close(&folder.join(&name)).map_err(|cause| {
                io::Error::other(format!(
                    "other accounts can open it, and the mode of {name} in it cannot be changed to 700 ({cause}): make \
                     this account the owner of the folder"
                ))
            })?;
        }
    }
    Ok(())
}

fn is_open(folder: &Path) -> io::Result<bool> {
    Ok(folder.metadata()?.permissions().mode() & 0o077 != 0)
}

fn close(folder: &Path) -> io::Result<()> {
    if is_open(folder)? { fs::set_permissions(folder, Permissions::from_mode(0o700)) } else { Ok(()) }
}

fn unusable(folder: &Path, cause: io::Error) -> Error {
    Error::Folder { folder: folder.to_owned(), cause: cause.to_string() }
}
