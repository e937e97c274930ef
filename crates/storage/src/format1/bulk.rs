//! Writes a batch's payloads to the disk once, when there are enough of them.
//!
//! The usual way writes them twice: to the WAL, and later to a blob file. Here they skip the WAL, and their family is
//! flushed before the rest of the batch is written. An entry exists only once its header does, so a crash in between
//! loses nothing that was acknowledged. It leaves payloads past the end of their log, which [`crate::Log`] deletes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use flotilla_base::{LogId, TopicId, settings::WriteBuffers};
use flotilla_host as host;
use rocksdb::WriteOptions;

use crate::{
    engine::{
        Change, Table,
        rocksdb::{Handle, tail::Tail},
    },
    keys::Series,
};

/// A flush takes several fsyncs and makes two files, which less than this does not pay for.
const MIN_BYTES: usize = 4 << 20;
const PATIENCE_MS: u32 = 10;
/// Near 20, RocksDB makes a flush wait for compaction, however long that takes.
const MAX_LEVEL_0_FILES: u32 = 16;

/// What one batch adds to the logs of one topic.
type Payloads<'a> = Vec<(LogId, u64, &'a [u8])>;

/// Returns the logs whose new payloads are on disk now. The WAL has to take those of the others.
pub fn store_bulk(tail: &Tail, changes: &[&(Table, Change)]) -> BTreeSet<LogId> {
    let mut stored = BTreeSet::new();
    for (topic, payloads) in by_topic(changes) {
        let is_worth_it = tail.buffers.in_force(topic).is_some_and(|buffers| fill_enough_of(&payloads, buffers));
        // If the disk has failed, the write to the WAL says so.
        if let Some(family) = tail.family(Table::Format1(topic)).filter(|_| is_worth_it)
            && compaction_keeps_up(&family)
            && flushes_end_soon(&family)
            && write(&payloads, &family).is_ok()
        {
            stored.extend(payloads.iter().map(|(log, ..)| *log));
        }
    }
    stored
}

/// Leaves out the logs that replace entries in this batch: a new payload must not be on disk under an old header.
fn by_topic<'a>(changes: &[&'a (Table, Change)]) -> BTreeMap<TopicId, Payloads<'a>> {
    let mut deleted_below = BTreeMap::new();
    for (table, change) in changes {
        if let (Table::Format1(_), Change::DeleteIn(log, Series::Payloads, indexes)) = (table, change) {
            let end = deleted_below.entry(*log).or_default();
            *end = indexes.end.max(*end);
        }
    }
    let new = changes.iter().filter_map(|change| match change {
        (Table::Format1(topic), Change::PutIn(log, Series::Payloads, index, payload)) => {
            Some((*topic, (*log, *index, &payload[..])))
        }
        _ => None,
    });
    let is_deleted = |log: LogId, index: u64| deleted_below.get(&log).is_some_and(|end| index < *end);
    let replacing: BTreeSet<_> =
        new.clone().filter_map(|(_, (log, index, _))| is_deleted(log, index).then_some(log)).collect();
    let mut topics = BTreeMap::<_, Payloads>::new();
    for (topic, item) in new.filter(|(_, (log, ..))| !replacing.contains(log)) {
        topics.entry(topic).or_default().push(item);
    }
    topics
}

fn compaction_keeps_up(family: &Handle) -> bool {
    let files = family.rocks().property_value_cf(family, "rocksdb.num-files-at-level0").ok().flatten();
    files.and_then(|files| files.parse::<u32>().ok()).is_some_and(|files| files < MAX_LEVEL_0_FILES)
}

/// Whether the running flushes, of any column family, end soon. The writer must not queue behind them, since there may
/// be a thousand. It does wait a moment, because the previous batch's flush counts as running until it has tidied up.
fn flushes_end_soon(family: &Handle) -> bool {
    for _ in 0..PATIENCE_MS {
        if matches!(family.property("rocksdb.num-running-flushes"), Ok(0)) {
            return true;
        }
        host::sleep_thread(Duration::from_millis(1));
    }
    false
}

/// A topic that asks for larger buffers, or to merge them, wants fewer files.
fn fill_enough_of(payloads: &Payloads, buffers: WriteBuffers) -> bool {
    let bytes: usize = payloads.iter().map(|(.., payload)| payload.len()).sum();
    buffers.to_merge == 1 && bytes >= MIN_BYTES.max(buffers.size_bytes as usize / 4)
}

fn write(payloads: &Payloads, family: &Handle) -> Result<(), rocksdb::Error> {
    let mut options = WriteOptions::default();
    options.disable_wal(true);
    options.set_ignore_missing_column_families(true);
    // One at a time, so that each is copied through the same small buffer.
    for (log, index, payload) in payloads {
        family.rocks().put_cf_opt(family, Series::Payloads.key(*log, *index), payload, &options)?;
    }
    family.rocks().flush_cf(family)
}
