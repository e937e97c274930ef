//! Writing the folders that nodes and clients are given.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use crate::{
    Bundle, CredentialFile, Details, Error, Result, Role,
    bundle::{CA_CERTIFICATE, CA_KEY, CLIENT_STEM, NODE_STEM},
    error, pem, stores,
};

/// Files that are on the disk under other names. Dropping it leaves the folder as it was.
#[must_use]
pub struct Staged {
    folder: PathBuf,
    files: Vec<(&'static str, NamedTempFile)>,
    made_folder: bool,
}

impl Bundle {
    /// Prepares a node's folder or a credentials folder, where there is none yet.
    pub fn stage_new(&self, folder: &Path) -> Result<Staged> {
        if let Some(present) = holder_in(folder) {
            return Err(error!("{} already holds {present}: choose another folder", folder.display()));
        }
        self.stage_renewal(folder)
    }

    /// The same, and it may take the place of an earlier one of the same holder.
    pub fn stage_renewal(&self, folder: &Path) -> Result<Staged> {
        let (name, own) = (folder.display(), &self.details);
        // A node is named after its first host, and its hosts may change.
        let is_other = |it: &Details| it.role != own.role || (it.role != Role::Node && it.name != own.name);
        if let Some(present) = holder_in(folder).filter(is_other) {
            return Err(error!("{name} holds {present}, which would be lost: choose another folder"));
        }
        if folder.join(CA_KEY).exists() {
            return Err(error!("{name} holds the CA's key, which must not be handed out: choose another folder"));
        }
        let mut staged = Staged::new(folder)?;
        for file in self.files_with(staged.folder(), stores::password_in(folder))? {
            staged.add_with_mode(file.name, &file.content, file.mode())?;
        }
        Ok(staged)
    }

    /// What a new folder holds, without touching the disk. Its settings name their neighbours as lying in `folder`.
    pub fn files(&self, folder: &Path) -> Result<Vec<CredentialFile>> {
        self.files_with(folder, None)
    }

    fn files_with(&self, folder: &Path, password: Option<String>) -> Result<Vec<CredentialFile>> {
        let [certificate, key] = match self.details.role {
            Role::Node => ["node.crt", "node.key"],
            Role::Admin | Role::User => ["client.crt", "client.key"],
        };
        let mut files = vec![
            CredentialFile::public(CA_CERTIFICATE, pem::encode_certificates(&self.authorities.0)),
            CredentialFile::secret(key, pem::encode_key(&self.key)),
            CredentialFile::public(certificate, self.certificate()),
        ];
        if self.details.role != Role::Node {
            files.extend(stores::files(self, folder, password)?);
        }
        Ok(files)
    }
}

fn holder_in(folder: &Path) -> Option<Details> {
    let read = |stem| pem::read_certificates(&folder.join(stem).with_extension("crt")).ok();
    Details::of(&[CLIENT_STEM, NODE_STEM].into_iter().find_map(read)?[0]).ok()
}

impl Staged {
    pub(crate) fn new(folder: &Path) -> Result<Self> {
        let made_folder = !folder.exists();
        let making = || {
            folder.parent().map_or(Ok(()), fs::create_dir_all)?;
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            folder.canonicalize()
        };
        Ok(Self { folder: making().map_err(|cause| unwritable(folder, cause))?, files: Vec::new(), made_folder })
    }

    /// An absolute path.
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn add(&mut self, name: &'static str, content: impl AsRef<[u8]>) -> Result<()> {
        self.add_with_mode(name, content.as_ref(), 0o644)
    }

    /// Only its owner can read it, from its first byte on.
    pub(crate) fn add_secret(&mut self, name: &'static str, content: impl AsRef<[u8]>) -> Result<()> {
        self.add_with_mode(name, content.as_ref(), 0o600)
    }

    fn add_with_mode(&mut self, name: &'static str, content: &[u8], mode: u32) -> Result<()> {
        let writing = || {
            let mut file =
                tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(&self.folder)?;
            file.write_all(content).and_then(|()| file.as_file().sync_all()).map(|()| file)
        };
        let file = writing().map_err(|cause| unwritable(&self.folder, cause))?;
        self.files.push((name, file));
        Ok(())
    }

    /// Gives the files their names. A reader sees each one whole.
    pub fn commit(mut self) -> Result<()> {
        for (name, file) in std::mem::take(&mut self.files) {
            let path = self.folder.join(name);
            file.persist(&path).map_err(|failure| unwritable(&path, failure.error))?;
        }
        self.made_folder = false;
        File::open(&self.folder).and_then(|it| it.sync_all()).map_err(|cause| unwritable(&self.folder, cause))
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        self.files.clear();
        if self.made_folder {
            // This fails, as it should, if anything else has been put there.
            let _ = fs::remove_dir(&self.folder);
        }
    }
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    error!("cannot write {}: {cause}", path.display())
}
