//! What a compacted log keeps of its old entries: items that may be rewritten, and that outlive the entries' purge.
//!
//! The items lie in one of two banks. A replacement is built in the other, and one write makes that current. A bank is
//! a shelf of segments, with the edits since they were written lying over them in the tail.

mod folding;
mod reading;

use std::{ops::Range, sync::Arc};

use bytes::{Buf, Bytes};
use flotilla_base::LogIndex;
use parking_lot::Mutex;

use crate::{
    Error, Flush, Parts, Result, Slot,
    chores::Chore,
    engine::{Change, Table},
    keys::Series,
    segment::Content,
    site::{Job, Places, Site},
    writer::Write,
};

/// Giving space back rewrites what stays, so it waits until one part in this many has been freed.
const RECLAIM_SHARE: u64 = 8;

/// Takes the place of a log's row and of the payload that it indexed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Item {
    pub key: u64,
    /// Never empty. It changes whenever the payload does.
    pub row: Bytes,
    pub payload: Bytes,
}

/// Describes a compacted section. It changes in the same write as the items.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Head {
    /// How many times the compacted section has been replaced.
    pub generation: u64,
    /// The compacted section stands in for the log's rows whose keys are below this.
    pub end: u64,
    /// The entries before this one are not needed any more.
    pub released: LogIndex,
    /// The size of the items' payloads.
    pub bytes: u64,
    /// For whoever edits the compacted section.
    pub note: Bytes,
}

impl Head {
    fn encode(&self) -> Bytes {
        let numbers = [self.generation, self.end, self.released.0, self.bytes].map(u64::to_be_bytes);
        [numbers.as_flattened(), &self.note].concat().into()
    }

    fn decode(mut stored: Bytes) -> Option<Self> {
        let mut next = || stored.try_get_u64().ok();
        Some(Self { generation: next()?, end: next()?, released: LogIndex(next()?), bytes: next()?, note: stored })
    }
}

/// Changes to the items, which reach the disk together.
#[derive(Debug, Default)]
pub struct Edit {
    pub put: Vec<Item>,
    pub delete: Vec<u64>,
    /// Deletes every item with a lower key. That drops whole files, and so needs no room.
    pub below: u64,
    /// The size of the payloads that are overwritten or deleted.
    pub freed_bytes: u64,
}

/// The compacted section as of the writes that have been submitted.
struct Pending {
    /// `None` once the log has been deleted.
    generation: Option<u64>,
    /// The number of the one [`Replacement`] that may write to the spare bank.
    replacement: u64,
    /// What has been freed since a format-1 table was last compacted.
    unreclaimed_bytes: u64,
}

/// It has one editor at a time. A replacement may overtake that editor, or a reader, which gets [`Error::Replaced`].
pub struct CompactedSection {
    site: Arc<Site>,
    /// Held while a write is submitted. Taken before `head`.
    pending: Mutex<Pending>,
    head: Arc<Mutex<Head>>,
}

impl CompactedSection {
    pub(crate) fn new(site: Arc<Site>, head: Head) -> Arc<Self> {
        let pending = Mutex::new(Pending { generation: Some(head.generation), replacement: 0, unreclaimed_bytes: 0 });
        Arc::new(Self { site, pending, head: Arc::new(Mutex::new(head)) })
    }

    pub(crate) fn open(site: Arc<Site>) -> Result<Arc<Self>> {
        let (log, engine) = (site.log, &site.shared.engine);
        let head = engine.get(&Slot::CompactedSection.key(log))?.map_or(Some(Head::default()), Head::decode);
        let head = head.ok_or_else(|| Error::Corrupt(format!("the compacted section of log {log} has no head")))?;
        let (table, spare) = (site.places.lock().table, Content::bank(head.generation + 1));
        // A crash may have come during a replacement, or before freed space was reclaimed.
        let has_segments = !site.places.lock().shelf(spare).segments.is_empty();
        if has_segments || !engine.numbers(table, log, spare.series()[0])?.is_empty() {
            site.change_lazily(move |site, places, write| site.clear(spare, places, write));
        }
        if head.end > 0 {
            site.measure_loose_end(Content::bank(head.generation))?;
            let banks = [Content::EvenBank, Content::OddBank];
            banks.into_iter().flat_map(|bank| site.reclaiming(table, bank)).for_each(|chore| site.shared.assign(chore));
        }
        Ok(Self::new(site, head))
    }

    /// Every item that it describes can be read.
    pub fn head(&self) -> Head {
        self.head.lock().clone()
    }

    /// The first items with these keys: at least one if there is any, and no more than fit in `max_bytes` of memory.
    pub async fn read(&self, head: &Head, keys: Range<u64>, parts: Parts, max_bytes: usize) -> Result<Vec<Item>> {
        let (site, bank, keys) =
            (self.site.clone(), Content::bank(head.generation), keys.start..keys.end.min(head.end));
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let items = self.site.shared.read_disk(move || site.read_items(bank, keys, parts, max_bytes)).await?;
        self.pending.lock().check(head.generation).map(|()| items)
    }

    /// Changes items, and saves the head that goes with the result. Its size is brought up to date here. An edit that
    /// adds anything fails with [`Error::Full`] if the disk has no room for that.
    pub fn edit(&self, head: &mut Head, edit: Edit) -> Result<Flush> {
        let (mut pending, added_bytes) = (self.pending.lock(), payload_bytes(&edit.put));
        pending.check(head.generation)?;
        if added_bytes > 0 {
            self.site.shared.check_room(added_bytes)?;
        }
        head.bytes = head.bytes + added_bytes - edit.freed_bytes;
        pending.unreclaimed_bytes += edit.freed_bytes;
        let reclaims = pending.unreclaimed_bytes > head.bytes / RECLAIM_SHARE;
        if reclaims {
            pending.unreclaimed_bytes = 0;
        }
        let bank = Content::bank(head.generation);
        let last_changed = edit.put.iter().map(|item| item.key).chain(edit.delete.iter().copied()).max();
        self.save(head.clone(), move |site, places, write| {
            site.edit(bank, edit, places, write);
            site.reclaiming(places.table, bank).filter(|_| reclaims).for_each(|chore| write.then_do(chore));
        });
        Ok(self.site.fold(bank, last_changed))
    }

    /// Begins to build another compacted section beside this one. An earlier replacement that is not finished can no
    /// longer be.
    pub fn replace(self: &Arc<Self>) -> Result<Replacement> {
        let mut pending = self.pending.lock();
        let generation = pending.generation.ok_or(Error::Replaced)? + 1;
        pending.replacement += 1;
        self.site.change_lazily(move |site, places, write| site.clear(Content::bank(generation), places, write));
        Ok(Replacement { compacted_section: self.clone(), number: pending.replacement, generation, bytes: 0 })
    }

    /// Fails with [`Error::Full`] unless a replacement of this size fits beside it.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        self.site.shared.check_room(bytes)
    }

    /// Refuses every write from now on.
    pub(crate) fn close(&self) {
        self.pending.lock().generation = None;
    }

    /// Saves a head in one write with other changes, and shows it once that is on disk.
    fn save(&self, head: Head, change: impl FnOnce(&Site, &mut Places, &mut Write) + Send + 'static) {
        let (mut write, shown) = (Write::default(), self.head.clone());
        write.put_metadata(Slot::CompactedSection.key(self.site.log), head.encode());
        let write = write.then(Box::new(move |written| _ = written.map(|()| *shown.lock() = head)));
        self.site.enqueue(Job::Quick(Box::new(|site| site.apply(write, |places, write| change(site, places, write)))));
    }
}

impl Site {
    fn edit(&self, bank: Content, edit: Edit, places: &mut Places, write: &mut Write) {
        let (table, [rows, payloads]) = (places.table, bank.series());
        if edit.below > 0 {
            places.shelf(bank).clip(edit.below..u64::MAX, 0, write);
            places.compacted_moves += 1;
            for series in [rows, payloads] {
                write.push(table, Change::DeleteIn(self.log, series, 0..edit.below));
            }
        }
        let shelf = places.shelf(bank);
        let shelf_end = shelf.keys().map_or(0, |keys| keys.end);
        let changed = Vec::from_iter(edit.put.iter().map(|item| item.key).chain(edit.delete.iter().copied()));
        for segment in &mut shelf.segments {
            let hits = changed.iter().filter(|key| segment.keys.contains(key)).count() as u64;
            if hits > 0 {
                segment.stale_bytes += (edit.freed_bytes * hits).div_ceil(changed.len() as u64);
                segment.record(write);
            }
        }
        for Item { key, row, payload } in edit.put {
            shelf.loose_bytes += if key >= shelf_end { (row.len() + payload.len()) as u64 } else { 0 };
            write.push(table, Change::PutIn(self.log, rows, key, row));
            write.push(table, Change::PutIn(self.log, payloads, key, payload));
        }
        for key in edit.delete {
            let delete = |series: Series| Change::Delete(series.key(self.log, key).into());
            write.push(
                table,
                if key < shelf_end { Change::PutIn(self.log, rows, key, Bytes::new()) } else { delete(rows) },
            );
            write.push(table, delete(payloads));
        }
    }

    fn clear(&self, bank: Content, places: &mut Places, write: &mut Write) {
        places.shelf(bank).clip(u64::MAX..u64::MAX, 0, write);
        places.shelf(bank).loose_bytes = 0;
        places.compacted_moves += 1;
        write.trim(places.table, self.log, &bank.series(), 0..u64::MAX);
    }

    /// The chores that give back what has been freed of a bank in a format-1 table.
    fn reclaiming(&self, table: Table, bank: Content) -> impl Iterator<Item = Chore> {
        let (topic, log) = (self.topic.id, self.log);
        let series = bank.series().into_iter().filter(move |_| table != Table::Recent);
        series.map(move |series| Chore::Reclaim { topic, log, series, cut: u64::MAX })
    }
}

impl Pending {
    fn check(&self, generation: u64) -> Result<()> {
        if self.generation == Some(generation) { Ok(()) } else { Err(Error::Replaced) }
    }
}

/// A compacted section that is being built, and that nothing reads yet. Dropping it deletes what it holds.
pub struct Replacement {
    compacted_section: Arc<CompactedSection>,
    number: u64,
    generation: u64,
    bytes: u64,
}

impl Replacement {
    pub fn put(&mut self, put: Vec<Item>) -> Result<Flush> {
        let (pending, site, bank) =
            (self.compacted_section.pending.lock(), &self.compacted_section.site, Content::bank(self.generation));
        self.check(&pending)?;
        site.shared.check_room(payload_bytes(&put))?;
        self.bytes += payload_bytes(&put);
        site.change_lazily(move |site, places, write| site.edit(bank, Edit { put, ..Edit::default() }, places, write));
        Ok(site.fold(bank, None))
    }

    /// Makes it current, and in the same write sets [`Slot::Snapshot`]. The head's generation and size are filled in.
    pub fn install(self, head: Head, snapshot: Bytes) -> Result<Flush> {
        let (compacted_section, generation) = (&self.compacted_section, self.generation);
        let mut pending = compacted_section.pending.lock();
        self.check(&pending)?;
        (pending.generation, pending.unreclaimed_bytes) = (Some(generation), 0);
        compacted_section.save(Head { generation, bytes: self.bytes, ..head }, move |site, places, write| {
            write.put_metadata(Slot::Snapshot.key(site.log), snapshot);
            site.clear(Content::bank(generation - 1), places, write);
        });
        Ok(compacted_section.site.change(|_, _, _| ()))
    }

    fn check(&self, pending: &Pending) -> Result<()> {
        if pending.replacement == self.number { pending.check(self.generation - 1) } else { Err(Error::Replaced) }
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        let (pending, bank) = (self.compacted_section.pending.lock(), Content::bank(self.generation));
        if self.check(&pending).is_ok() {
            self.compacted_section.site.change_lazily(move |site, places, write| site.clear(bank, places, write));
        }
    }
}

fn payload_bytes(items: &[Item]) -> u64 {
    items.iter().map(|item| item.payload.len() as u64).sum()
}
