//! One log: its entries, the rows that index them, its compacted section and its slots.

mod mending;
mod opening;
mod reading;

use std::{
    ops::Range,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use flotilla_base::{LogId, LogIndex, TopicId};
use flotilla_host::{self as host, Instant};
use parking_lot::Mutex;

use crate::{Entry, Row, site::Append};

pub use self::mending::Damage;
use crate::{
    CompactedSection, Flush, Result, Slot,
    cache::{Cached, ITEM_OVERHEAD_BYTES, Ticket},
    engine::Table,
    site::{Job, Site},
    writer::Write,
};

/// A log is busy while it takes this much in one [`BUSY_WINDOW`], in appends that are large enough to be worth an
/// fsync each. A busy log writes straight to its segment.
const BUSY_BYTES: usize = 128 << 10;
const BUSY_WINDOW: Duration = Duration::from_millis(250);
const MIN_BUSY_APPEND_BYTES: usize = 8 << 10;

/// The log as its readers see it, which is ahead of the disk.
#[derive(Default)]
struct Bounds {
    entries: Range<u64>,
    first_row: u64,
    /// How often entries have been replaced or cut off, so that a read from the disk can tell that they were.
    truncations: u64,
    rate: Rate,
}

/// What a log has taken since its present window began.
#[derive(Default)]
struct Rate {
    began: Option<Instant>,
    bytes: usize,
    appends: usize,
    was_busy: bool,
}

impl Rate {
    /// Counts an append, and returns whether the log is busy.
    fn count(&mut self, bytes: usize) -> bool {
        let age = self.began.map_or(Duration::MAX, |began| began.elapsed());
        if age >= BUSY_WINDOW {
            let was_busy = age < 2 * BUSY_WINDOW && self.is_busy();
            *self = Self { began: Some(host::now()), bytes: 0, appends: 0, was_busy };
        }
        (self.bytes, self.appends) = (self.bytes + bytes, self.appends + 1);
        bytes >= BUSY_BYTES || self.was_busy || self.is_busy()
    }

    fn is_busy(&self) -> bool {
        self.bytes >= BUSY_BYTES.max(self.appends * MIN_BUSY_APPEND_BYTES)
    }
}

/// Changes are seen by the next read, and reach the disk in the order in which they were made.
pub struct Log {
    creation: Bytes,
    /// Held while a change is submitted, which orders the changes. Taken before every other lock.
    bounds: Mutex<Bounds>,
    cached: Arc<Mutex<Cached>>,
    compacted_section: Arc<CompactedSection>,
    pub(crate) site: Arc<Site>,
}

impl Log {
    pub fn compacted_section(&self) -> &Arc<CompactedSection> {
        &self.compacted_section
    }

    pub fn id(&self) -> LogId {
        self.site.log
    }

    pub fn topic(&self) -> TopicId {
        self.site.topic.id
    }

    /// The record that the log was created with.
    pub fn creation(&self) -> &Bytes {
        &self.creation
    }

    /// The indexes of the entries that it holds.
    pub fn indexes(&self) -> Range<LogIndex> {
        let entries = &self.bounds.lock().entries;
        LogIndex(entries.start)..LogIndex(entries.end)
    }

    /// Says whether the payloads that it takes from now on are likely to be read. If not, as on a follower, they leave
    /// the node's cache and the kernel's once they are on disk. Until this is called, they are.
    pub fn expect_readers(&self, has_readers: bool) {
        self.site.has_readers.store(has_readers, Relaxed);
    }

    /// Adds entries at the end. `flushed` is called once they are on disk.
    pub fn append(&self, entries: Vec<(LogIndex, Entry)>, flushed: impl FnOnce(Result<()>) + Send + 'static) {
        let site = &self.site;
        if entries.iter().any(|(_, entry)| !entry.payload.is_empty()) {
            site.shared.pacer.note_write();
        }
        let bytes: usize = entries.iter().map(|(_, entry)| entry.size()).sum();
        let mut bounds = self.bounds.lock();
        let mut cached = self.cached.lock();
        cached.writes += 1;
        let serial = cached.writes;
        for (LogIndex(index), entry) in &entries {
            cached.entries.push(*index, serial, entry.clone());
            bounds.entries = if bounds.entries.is_empty() { *index } else { bounds.entries.start }..index + 1;
        }
        drop(cached);
        let is_direct = (bounds.rate.count(bytes) || site.topic.would_overflow(bytes))
            && !entries.is_empty()
            && site.topic.has_segments()
            && site.places.lock().table == Table::Recent;
        let unread = (!site.has_readers.load(Relaxed)).then(|| self.cached.clone());
        let kept_bytes = if unread.is_some() { entries.iter().map(|(_, it)| it.header.len()).sum() } else { bytes };
        let admit = self.admission(false, serial, kept_bytes + entries.len() * ITEM_OVERHEAD_BYTES);
        let done = Box::new(move |result: Result<()>| {
            flushed(result.clone());
            if let Some(cached) = unread.filter(|_| result.is_ok()) {
                cached.lock().strip_through(serial);
            }
            admit(result);
        });
        site.enqueue(Job::Append(Append { entries, bytes, is_direct, done }));
    }

    /// Removes the entries from `start` on.
    pub fn truncate(&self, LogIndex(start): LogIndex) {
        let mut bounds = self.bounds.lock();
        let cut = start.clamp(bounds.entries.start, bounds.entries.end);
        if cut < bounds.entries.end {
            (bounds.entries.end, bounds.truncations) = (cut, bounds.truncations + 1);
            self.cached.lock().entries.truncate(cut);
            self.site.change_lazily(move |site, places, write| site.truncate(cut, places, write));
        }
    }

    /// Removes the entries before `start`, and in the same write sets [`Slot::Purged`].
    pub fn purge(&self, LogIndex(start): LogIndex, marker: Bytes) {
        let mut bounds = self.bounds.lock();
        let cut = start.clamp(bounds.entries.start, bounds.entries.end);
        bounds.entries.start = cut;
        self.cached.lock().entries.trim(cut);
        self.site.change_lazily(move |site, places, write| {
            write.put_metadata(Slot::Purged.key(site.log), marker);
            site.purge(cut, places, write);
        });
    }

    /// Adds rows, with rising keys. Nothing waits for the disk: replaying the log makes them again.
    pub fn put_rows(&self, rows: Vec<Row>) {
        let _order = self.bounds.lock();
        let mut cached = self.cached.lock();
        cached.writes += 1;
        let serial = cached.writes;
        rows.iter().for_each(|row| cached.rows.push(row.key, serial, row.value.clone()));
        drop(cached);
        let admit = self.admission(true, serial, rows.iter().map(|row| row.value.len() + ITEM_OVERHEAD_BYTES).sum());
        self.site.enqueue(Job::Rows(Box::new(|site| site.put_rows(rows, Box::new(admit)))));
    }

    /// Removes the rows whose keys are below `start`.
    pub fn trim_rows(&self, start: u64) {
        let mut bounds = self.bounds.lock();
        if bounds.first_row < start {
            bounds.first_row = start;
            self.cached.lock().rows.trim(start);
            self.site.change_lazily(move |site, places, write| site.trim_rows(start, places, write));
        }
    }

    /// The value that a slot has on disk.
    pub fn load(&self, slot: Slot) -> Result<Option<Bytes>> {
        let shared = &self.site.shared;
        shared.engine.get(&slot.key(self.id())).inspect_err(|cause| shared.note_failure(cause))
    }

    pub fn save(&self, slot: Slot, value: Bytes) -> Flush {
        self.site.change(move |site, _, write| write.put_metadata(slot.key(site.log), value))
    }

    /// Like [`Self::save`], but ahead of what other logs have waiting. For a value that is useless if it comes late.
    pub fn save_first(&self, slot: Slot, value: Bytes) -> Flush {
        self.site.change(move |site, _, write: &mut Write| {
            write.goes_first = true;
            write.put_metadata(slot.key(site.log), value);
        })
    }

    /// Waits until every change so far is on disk.
    pub fn flush(&self) -> Flush {
        self.site.change(|_, _, _| ())
    }

    /// Removes the whole log. Later changes are dropped.
    pub(crate) fn erase(&self) -> Flush {
        self.compacted_section.close();
        self.site.change(Site::erase)
    }

    /// What hands a write's items over to the cache once they are on disk.
    fn admission(&self, is_rows: bool, write: u64, bytes: usize) -> impl FnOnce(Result<()>) + use<> {
        let (shared, topic) = (self.site.shared.clone(), self.site.topic.clone());
        let ticket = Ticket { cached: Arc::downgrade(&self.cached), topic, is_rows, write, bytes };
        move |written| _ = written.map(|()| shared.cache.admit(ticket))
    }
}
