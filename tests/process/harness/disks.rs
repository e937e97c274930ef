//! Disks that lose power, fail, stall and fill up, by way of `tests/preload/disk.c`.
//!
//! A node only appends to its files, apart from one that it never syncs. So a power cut is a matter of lengths: each
//! file goes back to what it had at its last fsync. New names, renames and deletions count as durable at once.

use std::{
    collections::HashMap,
    fs::{self, File, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
    time::UNIX_EPOCH,
};

use super::{Cli, Cluster, repository};

const JOURNAL: &str = "DISK_JOURNAL";
const FAILING: &str = "DISK_FAILING";
const STALLED: &str = "DISK_STALLED";
const FREE: &str = "DISK_FREE";
const INDIRECT: &str = "DISK_INDIRECT";

/// An inode and its time of birth, which follow a file through a rename and are not both reused.
type FileId = (u64, u64);

pub(super) fn compile_library(folder: &Path) -> PathBuf {
    let (source, library) = (repository().join("tests/preload/disk.c"), folder.join("disk.so"));
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-O1", "-Wall", "-Werror", "-o"]).args([&library, &source]);
    assert!(compiler.status().expect("the tests need a C compiler").success(), "{compiler:?} failed");
    library
}

/// These need a cluster that was planned [`with_faulty_disks`](Cluster::with_faulty_disks).
impl Cluster {
    /// Drops what a killed node had not fsynced, and returns how many bytes that was. Of each file's unsynced bytes,
    /// `spared` says how many had reached the disk anyway.
    pub fn drop_unsynced_writes(&self, id: u32, mut spared: impl FnMut(u64) -> u64) -> u64 {
        assert!(!self.up().contains(&id), "node {id} is still running");
        let journal =
            fs::read_to_string(self.control_file(id, JOURNAL)).expect("the node has not run on a faulty disk");
        let synced: HashMap<FileId, u64> = journal.lines().map(parse).collect();
        let (mut dropped, mut durable) = (0, String::new());
        for (path, file) in files_under(&self.data_dir(id)) {
            let (inode, born_ns) = identify(&file);
            let safe = synced.get(&(inode, born_ns)).map_or(0, |&length| length.min(file.len()));
            let kept = safe + spared(file.len() - safe);
            File::options().write(true).open(path).unwrap().set_len(kept).unwrap();
            dropped += file.len() - kept;
            durable += &format!("{inode:020} {born_ns:020} {kept:021}\n");
        }
        fs::write(self.control_file(id, JOURNAL), durable).unwrap();
        dropped
    }

    /// From now on, a node's fsyncs of files whose names end like this fail with `EIO`.
    pub fn fail_fsyncs(&self, id: u32, ending: &str) {
        self.order(id, FAILING, ending);
    }

    /// From now on, a node's fsyncs do not return.
    pub fn stall_fsyncs(&self, id: u32) {
        self.order(id, STALLED, "");
    }

    /// From now on, a node is told that its disk has this much room, whatever it writes or deletes.
    pub fn set_free_space(&self, id: u32, bytes: u64) {
        self.order(id, FREE, &bytes.to_string());
    }

    /// Ends all three of those.
    pub fn mend_disk(&self, id: u32) {
        for order in [FAILING, STALLED, FREE] {
            fs::remove_file(self.control_file(id, order)).ok();
        }
    }

    /// From now on, a node's file system is one that cannot bypass the page cache.
    pub fn refuse_direct_io(&self, id: u32) {
        self.order(id, INDIRECT, "");
    }

    /// Every command that writes to a node's folder must go through this, or a power cut would drop what it synced.
    pub fn on_disk_of(&self, id: u32, command: Cli) -> Cli {
        let Some(library) = self.disk_library() else { return command };
        let named = |command: Cli, variable| command.env(variable, self.control_file(id, variable));
        [JOURNAL, FAILING, STALLED, FREE, INDIRECT].into_iter().fold(command.env("LD_PRELOAD", library), named)
    }

    /// The node never sees half of it.
    fn order(&self, id: u32, variable: &str, text: &str) {
        assert!(self.disk_library().is_some(), "this needs a cluster `with_faulty_disks`");
        let draft = self.control_file(id, "draft");
        fs::write(&draft, text).and_then(|()| fs::rename(draft, self.control_file(id, variable))).unwrap();
    }

    fn control_file(&self, id: u32, variable: &str) -> PathBuf {
        self.data_dir(id).with_extension(variable.to_lowercase())
    }
}

fn parse(line: &str) -> (FileId, u64) {
    let numbers: Vec<u64> = line.split(' ').map(|number| number.parse().unwrap()).collect();
    ((numbers[0], numbers[1]), numbers[2])
}

fn identify(file: &Metadata) -> FileId {
    let born = file.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
    (file.ino(), born.map_or(0, |born| born.as_nanos() as u64))
}

fn files_under(path: &Path) -> Vec<(PathBuf, Metadata)> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(fs::metadata(path).map(|file| (path.to_owned(), file))),
    }
}
