use std::{
    io,
    path::{Path, PathBuf},
};

use nix::errno::Errno;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("the data folder {folder} is in use by {holder}; stop that node, or choose another --data-dir")]
    InUse { folder: PathBuf, holder: String },
    #[error("cannot use the data folder {folder}: {cause}")]
    Folder { folder: PathBuf, cause: String },
    #[error(
        "the data folder {folder} has format {found}, and this Flotilla reads up to {}; run the release that wrote it",
        flotilla_base::FeatureLevel::NEWEST
    )]
    NewerFormat { folder: PathBuf, found: u32 },
    #[error(
        "the data folder {folder} is fenced: {reason}. Its data has been left alone. To bring the node back, start it \
         on an empty folder, with the same flags"
    )]
    Fenced { folder: PathBuf, reason: String },
    #[error(
        "stored data is corrupt: {0}. To rebuild this node from its peers, move its data folder aside and start it on \
         an empty one, with the same flags. If the folder holds the only copy of some records, keep it: restore it \
         from a backup or, if the node still starts, trim past the damaged records or delete their topic"
    )]
    Corrupt(String),
    #[error(
        "a write to the disk failed: {0}. Mend the disk, and start the node again; or replace the disk, and start the \
         node on an empty folder with the same flags, to rebuild it from its peers"
    )]
    Unwritable(String),
    /// Unlike [`Self::Corrupt`], it concerns one log, and does not stop the node.
    #[error(
        "stored records are damaged: {0}. The node mends them from another replica. If there is none, restore a \
         backup, delete their topic or, if the partition still has a leader, trim past the damaged records"
    )]
    Damaged(String),
    #[error("the disk is full")]
    Full,
    /// It may pass, as a lack of file descriptors does.
    #[error("cannot use {0}")]
    File(String),
    #[error("RocksDB failed: {0}")]
    Database(rocksdb::Error),
    #[error("the log's compacted section has been replaced or deleted")]
    Replaced,
    #[error("the storage is closed")]
    Closed,
}

impl From<rocksdb::Error> for Error {
    fn from(error: rocksdb::Error) -> Self {
        let is_file_missing = error.as_ref().contains("No such file or directory");
        if error.kind() == rocksdb::ErrorKind::Corruption || is_file_missing {
            Self::Corrupt(error.into_string())
        } else if is_lack_of_space(error.as_ref()) {
            Self::Full
        } else {
            Self::Database(error)
        }
    }
}

/// A sync that fails is never retried, whatever the cause: the kernel may have dropped the pages that it could not write.
fn is_lack_of_space(message: &str) -> bool {
    [Errno::ENOSPC.desc(), "quota exceeded"].iter().any(|cause| message.contains(cause))
        && !["While fsync", "While fdatasync"].iter().any(|call| message.contains(call))
}

impl Error {
    pub(crate) fn of_write(error: rocksdb::Error) -> Self {
        match error.into() {
            Self::Database(error) => Self::Unwritable(error.into_string()),
            damage => damage,
        }
    }

    /// For a message from RocksDB's C interface.
    pub(crate) fn of_failed_write(message: String) -> Self {
        if is_lack_of_space(&message) { Self::Full } else { Self::Unwritable(message) }
    }

    pub(crate) fn of_file_read(path: &Path, cause: &io::Error) -> Self {
        match cause.raw_os_error().map(Errno::from_raw) {
            Some(Errno::ENOENT) => Self::Corrupt(format!("{} is missing", path.display())),
            Some(Errno::EIO | Errno::EBADMSG) => Self::Corrupt(format!("{}: {cause}", path.display())),
            _ => Self::File(format!("{}: {cause}", path.display())),
        }
    }

    pub(crate) fn of_file_write(path: &Path, cause: &io::Error) -> Self {
        match cause.raw_os_error().map(Errno::from_raw) {
            Some(Errno::ENOSPC | Errno::EDQUOT) => Self::Full,
            Some(Errno::EMFILE | Errno::ENFILE) => Self::File(format!("{}: {cause}", path.display())),
            _ => Self::of_sync(path, cause),
        }
    }

    pub(crate) fn of_sync(path: &Path, cause: &io::Error) -> Self {
        Self::Unwritable(format!("{}: {cause}", path.display()))
    }

    /// What went wrong, without the advice.
    pub(crate) fn cause(&self) -> String {
        match self {
            Self::Corrupt(cause) | Self::Damaged(cause) => cause.clone(),
            other => other.to_string(),
        }
    }

    /// Whether a read failed because of the data or the disk, and not for a passing reason such as too many open files.
    pub(crate) fn is_damage(&self) -> bool {
        match self {
            Self::Database(error) => error.as_ref().contains("Input/output error"),
            other => matches!(other, Self::Corrupt(_)),
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
