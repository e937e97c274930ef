//! Disks that fail, stall and fill up, by way of `tests/preload/disk.c`. The module `power` cuts their power.

use std::{
    collections::HashMap,
    fs::{self, Metadata},
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use super::{Cli, Cluster, repository};

/// The unit in which a file takes room, and in which a power cut tears it.
pub(super) const PAGE_BYTES: u64 = 4096;

// The library's variables, which the top of `disk.c` describes.
pub(super) const JOURNAL: &str = "DISK_JOURNAL";
pub(super) const ATTIC: &str = "DISK_ATTIC";
const COUNTERS: &str = "DISK_COUNTERS";
const SIZE: &str = "DISK_SIZE";
const TAKEN: &str = "DISK_TAKEN";
const FREE: &str = "DISK_FREE";
const FAILING: &str = "DISK_FAILING";
const STALLED: &str = "DISK_STALLED";
const STUCK: &str = "DISK_STUCK";
const SLOW: &str = "DISK_SLOW";
const CLOCK: &str = "DISK_CLOCK";
const INDIRECT: &str = "DISK_INDIRECT";
const DESCRIPTORS: &str = "DISK_DESCRIPTORS";
/// The orders that [`Cluster::mend_disk`] ends.
const FAULTS: [&str; 7] = [TAKEN, FREE, FAILING, STALLED, STUCK, SLOW, DESCRIPTORS];

/// The contents of `DISK_COUNTERS`.
#[derive(Default)]
struct Counters {
    used_bytes: u64,
    written_bytes: u64,
    refused_calls: u64,
}

pub(super) fn compile_library(folder: &Path) -> PathBuf {
    let (source, library) = (repository().join("tests/preload/disk.c"), folder.join("disk.so"));
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-O1", "-Wall", "-Werror", "-o"]).args([&library, &source]);
    assert!(compiler.status().expect("the tests need a C compiler").success(), "{compiler:?} failed");
    library
}

/// Space. These need a cluster that was planned [`with_faulty_disks`](Cluster::with_faulty_disks).
impl Cluster {
    /// Gives a node's disk this size. `statvfs` reports it, and a write that does not fit fails with `ENOSPC`.
    pub fn limit_disk(&self, id: u32, bytes: u64) {
        self.order(id, SIZE, bytes);
    }

    /// The room that is left on a limited disk, in whole pages.
    pub fn disk_free(&self, id: u32) -> u64 {
        let taken = self.ordered(id, TAKEN).unwrap_or(0);
        self.disk_size(id).saturating_sub(self.disk_used(id) + taken) / PAGE_BYTES * PAGE_BYTES
    }

    /// Another program takes all that is free on a limited disk. The node can use whatever it frees afterwards.
    pub fn fill_disk(&self, id: u32) {
        self.order(id, TAKEN, self.disk_size(id).saturating_sub(self.disk_used(id)));
    }

    /// The same, but the other program also takes whatever the node frees.
    pub fn keep_disk_full(&self, id: u32) {
        self.order(id, TAKEN, self.disk_size(id));
    }

    /// The other program gives back what it took.
    pub fn unfill_disk(&self, id: u32) {
        self.order(id, TAKEN, 0);
    }

    /// From now on, a node is told that its disk has this much room, whatever it writes or deletes. No write fails.
    pub fn set_free_space(&self, id: u32, bytes: u64) {
        self.order(id, FREE, bytes);
    }

    /// What a node has written to the files in its data folder, over all its runs.
    pub fn bytes_written(&self, id: u32) -> u64 {
        self.counters(id).written_bytes
    }

    /// How many of a node's calls have failed with `ENOSPC`, over all its runs.
    pub fn writes_refused(&self, id: u32) -> u64 {
        self.counters(id).refused_calls
    }

    fn disk_size(&self, id: u32) -> u64 {
        self.ordered(id, SIZE).expect("this needs `limit_disk` first")
    }

    /// For a stopped node, this counts as the library will at the node's next start.
    fn disk_used(&self, id: u32) -> u64 {
        if self.up().contains(&id) {
            return self.counters(id).used_bytes;
        }
        let room = |file: &Metadata| file.len().max(file.blocks() * 512).next_multiple_of(PAGE_BYTES);
        let files = files_under(&self.data_dir(id));
        let by_inode: HashMap<_, _> = files.iter().map(|(_, file)| (file.ino(), room(file))).collect();
        by_inode.values().sum()
    }

    fn counters(&self, id: u32) -> Counters {
        assert!(self.disk_library().is_some(), "this needs a cluster `with_faulty_disks`");
        let bytes = fs::read(self.control_file(id, COUNTERS)).unwrap_or_default();
        let &[used, written, refused] = bytes.as_chunks().0 else { return Counters::default() };
        let [used_bytes, written_bytes, refused_calls] = [used, written, refused].map(u64::from_ne_bytes);
        Counters { used_bytes, written_bytes, refused_calls }
    }
}

/// Other faults, which need the same.
impl Cluster {
    /// From now on, a node's fsyncs of files whose paths end like this fail with `EIO`. A `*` matches anything.
    pub fn fail_fsyncs(&self, id: u32, ending: &str) {
        self.order(id, FAILING, format!("*{ending}"));
    }

    /// From now on, a node's fsyncs do not return.
    pub fn stall_fsyncs(&self, id: u32) {
        self.stall_fsyncs_of_at_least(id, 0);
    }

    /// The same, only for an fsync that has this many bytes to sync.
    pub fn stall_fsyncs_of_at_least(&self, id: u32, bytes: u64) {
        self.order(id, STALLED, bytes);
    }

    /// From now on, each of a node's fsyncs takes this much longer.
    pub fn slow_fsyncs(&self, id: u32, delay: Duration) {
        self.order(id, SLOW, delay.as_millis());
    }

    /// From now on, a node's wall clock is this far ahead. With 0 it is right again.
    pub fn set_clock_ahead(&self, id: u32, seconds: i64) {
        self.order(id, CLOCK, seconds);
    }

    /// A node that starts from now on has this soft and hard limit on descriptors, until it stops.
    pub fn cap_descriptors(&self, id: u32, limit: u64) {
        self.order(id, DESCRIPTORS, limit);
    }

    /// Ends every fault of a node's disk. The disk keeps its size and its file system.
    pub fn mend_disk(&self, id: u32) {
        for order in FAULTS {
            fs::remove_file(self.control_file(id, order)).ok();
        }
    }

    /// From now on, a node's file system is one that cannot bypass the page cache.
    pub fn refuse_direct_io(&self, id: u32) {
        self.order(id, INDIRECT, "yes");
    }

    /// Every command that writes to a node's folder must go through this, or a power cut would drop what it synced.
    pub fn on_disk_of(&self, id: u32, command: Cli) -> Cli {
        let Some(library) = self.disk_library() else { return command };
        let command = command.env("LD_PRELOAD", library).env("DISK_FOLDER", self.data_dir(id));
        let named = |command: Cli, variable| command.env(variable, self.control_file(id, variable));
        [JOURNAL, ATTIC, COUNTERS, SIZE, CLOCK, INDIRECT].into_iter().chain(FAULTS).fold(command, named)
    }

    /// An order is a symbolic link, which a rename replaces in one step.
    fn order(&self, id: u32, variable: &str, value: impl ToString) {
        assert!(self.disk_library().is_some(), "this needs a cluster `with_faulty_disks`");
        let (draft, order) = (self.control_file(id, "draft"), self.control_file(id, variable));
        symlink(value.to_string(), &draft).and_then(|()| fs::rename(draft, order)).unwrap();
    }

    fn ordered(&self, id: u32, variable: &str) -> Option<u64> {
        fs::read_link(self.control_file(id, variable)).ok()?.to_str()?.parse().ok()
    }

    pub(super) fn control_file(&self, id: u32, variable: &str) -> PathBuf {
        self.data_dir(id).with_extension(variable.to_lowercase())
    }
}

/// The files and the directories in and below a directory, in the order of their paths. Any that vanish are left out.
pub(super) fn tree(path: &Path) -> Vec<(PathBuf, Metadata)> {
    let mut children = Vec::from_iter(fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()));
    children.sort();
    let itself = fs::metadata(path).map(|found| (path.to_owned(), found));
    itself.into_iter().chain(children.iter().flat_map(|child| tree(child))).collect()
}

pub(super) fn files_under(path: &Path) -> Vec<(PathBuf, Metadata)> {
    tree(path).into_iter().filter(|(_, found)| found.is_file()).collect()
}
