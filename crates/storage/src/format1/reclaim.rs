//! Gives back the disk space of deleted data. Left alone, RocksDB does that only as a side effect of new writes.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use flotilla_base::{FeatureLevel, LogId, TopicId};
use flotilla_host::{self as host, Instant};
use parking_lot::Mutex;
use rocksdb::{BottommostLevelCompaction, CompactOptions};

use super::Format1;
use crate::{
    Result,
    engine::{
        Table,
        rocksdb::{Disk, Handle},
    },
    keys::Series,
    logs::Logs,
    shared::Shared,
    writer::Write,
};

pub const TABLE_BYTES: &str = "rocksdb.live-sst-files-size";
pub const BLOB_BYTES: &str = "rocksdb.live-blob-file-size";
/// The rest between two rounds, during which trims gather.
const PAUSE: Duration = Duration::from_secs(5);
/// The rest is cut short once the node has written this much, or a fast writer would fill the disk meanwhile.
const PAUSE_BYTES: u64 = 16 << 20;
/// Letting go of the WAL flushes every family, so trims alone do it only this often.
const WAL_RELEASE_INTERVAL: Duration = Duration::from_secs(30);
/// Each bulk batch starts a WAL file, and leaves it too small for RocksDB's own limit on their size to apply.
const WAL_RELEASE_BYTES: u64 = 256 << 20;
/// Blob files are rewritten only when at least this much of them, and a fifth of the family, is garbage.
const MIN_GARBAGE_BYTES: u64 = 1 << 20;

type Cuts = BTreeMap<(LogId, Series), u64>;

/// What has been deleted since the last round.
#[derive(Default)]
pub struct Trims {
    cuts: Mutex<BTreeMap<TopicId, Cuts>>,
    family_dropped: AtomicBool,
}

impl Trims {
    /// Some or all of what this series held before `cut` has been deleted.
    pub fn note(&self, topic: TopicId, log: LogId, series: Series, cut: u64) {
        let mut cuts = self.cuts.lock();
        let noted = cuts.entry(topic).or_default().entry((log, series)).or_default();
        *noted = cut.max(*noted);
    }

    pub(super) fn note_drop(&self) {
        self.family_dropped.store(true, Relaxed);
    }
}

pub struct Reclaimer {
    last_round: Instant,
    written_at_round: u64,
    written_at_release: u64,
    wal_release_due: Option<Instant>,
}

impl Reclaimer {
    pub fn new() -> Self {
        Self { last_round: host::now(), written_at_round: 0, written_at_release: 0, wal_release_due: None }
    }

    pub fn run_if_due(&mut self, format1: &Format1, logs: &Logs) {
        let shared = &logs.shared;
        let written = shared.writer.bytes.load(Relaxed);
        if self.last_round.elapsed() < PAUSE && written < self.written_at_round + PAUSE_BYTES {
            return;
        }
        if format1.compact_trimmed(shared) {
            self.wal_release_due.get_or_insert(host::now() + WAL_RELEASE_INTERVAL);
        }
        let is_format_1 = format1.engine.disk.folder.level() == FeatureLevel::V1;
        if format1.trims.family_dropped.swap(false, Relaxed)
            || (is_format_1 && written >= self.written_at_release + WAL_RELEASE_BYTES)
            || self.wal_release_due.is_some_and(|due| due <= host::now())
        {
            // RocksDB starts a new WAL file only when it flushes something, and even an empty write has a number.
            shared.report(shared.writer.flush(Write::default()).wait().and_then(|()| logs.tidy_tail()));
            (self.wal_release_due, self.written_at_release) = (None, written);
        }
        (self.last_round, self.written_at_round) = (host::now(), written);
    }
}

impl Format1 {
    /// Release 0.1.0 kept large values of the metadata in blob files too. This brings them into its tables.
    pub(super) fn free_metadata_blobs(&self) -> Result<()> {
        self.engine.tail.writing(|tail| match tail.family(Table::Metadata) {
            Some(metadata) if metadata.property(BLOB_BYTES)? > 0 => collect_garbage(&metadata),
            _ => Ok(()),
        })
    }

    /// Returns whether anything had been trimmed.
    pub(super) fn compact_trimmed(&self, shared: &Shared) -> bool {
        let (mut trims, topics) = (std::mem::take(&mut *self.trims.cuts.lock()), self.topics().unwrap_or_default());
        trims.retain(|topic, _| topics.contains(topic));
        for (topic, cuts) in trims.iter().take_while(|_| !shared.stopping.is_raised()) {
            shared.report(self.engine.tail.writing(|tail| match tail.family(Table::Format1(*topic)) {
                Some(family) => compact(&family, cuts, &self.engine.disk),
                None => Ok(()),
            }));
        }
        !trims.is_empty()
    }
}

fn compact(family: &Handle, cuts: &Cuts, disk: &Disk) -> Result<()> {
    for (&(log, series), &cut) in cuts {
        family.rocks().compact_range_cf(family, Some(series.key(log, 0)), Some(series.key(log, cut)));
    }
    // A blob file holds all the topic's partitions, and stays while any of them needs it.
    let (garbage, blobs) = (family.property("rocksdb.live-blob-file-garbage-size")?, family.property(BLOB_BYTES)?);
    let copied = blobs.saturating_sub(garbage) + family.property(TABLE_BYTES)?;
    // A migration goes by the age of the files, which a collection would mix up.
    if garbage > MIN_GARBAGE_BYTES.max(blobs / 5) && disk.folder.level() == FeatureLevel::V1 && disk.has_room(copied) {
        // Otherwise new records could take the room first.
        disk.claimed_bytes.store(copied, Relaxed);
        let collected = collect_garbage(family);
        disk.claimed_bytes.store(0, Relaxed);
        collected?;
    }
    Ok(())
}

fn collect_garbage(family: &Handle) -> Result<()> {
    let collect = |on| {
        let options = [("enable_blob_garbage_collection", on), ("blob_garbage_collection_age_cutoff", "1.0")];
        family.rocks().set_options_cf(family, &options)
    };
    let mut every_file = CompactOptions::default();
    every_file.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
    collect("true")?;
    family.rocks().compact_range_cf_opt(family, None::<&[u8]>, None::<&[u8]>, &every_file);
    Ok(collect("false")?)
}
