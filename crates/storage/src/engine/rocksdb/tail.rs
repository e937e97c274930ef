//! The RocksDB that holds the metadata and the newest values of every log, behind one WAL.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use bytes::Bytes;
use flotilla_base::LogId;
use parking_lot::RwLock;
use rocksdb::{
    ColumnFamilyDescriptor, DBRawIteratorWithThreadMode, DBRecoveryMode, DBWithThreadMode, MultiThreaded, Options,
    ReadOptions, WriteBatch, WriteBufferManager, WriteOptions,
};

use super::{
    Disk, Handle, Instance,
    journal::{self, Manifest},
    synced_writes::SyncedWrites,
};
use crate::{
    Error, Result, Tuning,
    engine::{Change, Pace, Table, Visitor},
    format1::{self, Buffers, UnfinishedBlobs},
    keys::{self, Series},
};

const MIB: usize = 1 << 20;
/// Beyond this RocksDB flushes whatever keeps old WAL files alive, which bounds the time to recover.
const WAL_BYTES: usize = 128 * MIB;
/// The files of [`Table::Recent`] are compacted once they take this much more than twice what is live in them.
const SLACK_BYTES: u64 = MIB as u64;
const VERIFIED_AT_ONCE_BYTES: u64 = MIB as u64;

const METADATA_FAMILY: &str = rocksdb::DEFAULT_COLUMN_FAMILY_NAME;
const RECENT_FAMILY: &str = "recent";

pub type Rocks = DBWithThreadMode<MultiThreaded>;
type Cursor<'a> = DBRawIteratorWithThreadMode<'a, Rocks>;

pub struct Tail {
    /// Locked only for a moment.
    pub families: RwLock<BTreeMap<Table, Arc<Handle>>>,
    pub rocks: Arc<Rocks>,
    pub manifest: Manifest,
    pub buffers: Buffers,
    recent_options: Options,
    synced_writes: SyncedWrites,
}

impl Tail {
    pub fn open(disk: &Disk) -> Result<Self> {
        let path = disk.folder.database();
        let manifest = Manifest::check(&path, &disk.folder)?;
        journal::check_wal(&disk.folder, true)?;
        let is_new = !path.join("CURRENT").exists();
        let names = if is_new { vec![METADATA_FAMILY.into()] } else { Rocks::list_cf(&Options::default(), &path)? };
        let tables: Vec<_> = names.into_iter().map(|name| (table_of(&name), name)).collect();
        let buffers = Buffers::load(disk, tables.iter().map(|(table, _)| *table))?;
        let (mut options, recent_options) = (database_options(disk)?, recent_options(disk)?);
        let families = tables.iter().map(|(table, name)| match table {
            Table::Format1(topic) => ColumnFamilyDescriptor::new(name, buffers.options(*topic)),
            Table::Metadata | Table::Recent => ColumnFamilyDescriptor::new(name, recent_options.clone()),
        });
        let unfinished = UnfinishedBlobs::find(&path);
        let rocks = Arc::new(match Rocks::open_cf_descriptors(&options, &path, families.clone()) {
            Err(error) if error.as_ref().contains("Direct I/O is not supported") => {
                options.set_use_direct_io_for_flush_and_compaction(false);
                Rocks::open_cf_descriptors(&options, &path, families)?
            }
            opened => opened?,
        });
        let synced_writes =
            SyncedWrites::check(&disk.folder, rocks.get(keys::WRITES)?.map_or(0, |value| keys::number(&value)))?;
        let handles = tables.into_iter().map(|(table, name)| Ok((table, Arc::new(Handle::opened(&rocks, name)?))));
        let families = RwLock::new(handles.collect::<Result<_>>()?);
        let tail = Self { families, rocks, manifest, buffers, recent_options, synced_writes };
        unfinished.delete(&tail)?;
        Ok(tail)
    }

    pub fn add_recent(&self) -> Result<()> {
        if self.family(Table::Recent).is_none() {
            let made = Handle::make(&self.rocks, vec![RECENT_FAMILY.into()], &self.recent_options)?;
            self.families.write().extend(made.into_iter().map(|handle| (Table::Recent, Arc::new(handle))));
        }
        Ok(())
    }

    /// A format-1 table is gone once no log needs it. Writes to it are then dropped, and reads find nothing.
    pub fn family(&self, table: Table) -> Option<Arc<Handle>> {
        self.families.read().get(&table).cloned()
    }

    pub fn write(&self, number: u64, changes: &[&(Table, Change)]) -> Result<()> {
        let stored = format1::store_bulk(self, changes);
        let is_stored = |it: &Change| matches!(it, Change::PutIn(log, Series::Payloads, ..) if stored.contains(log));
        let changes = changes.iter().filter(|(_, change)| !is_stored(change));
        let mut batch = WriteBatch::with_capacity_bytes(changes.clone().map(|it| it.1.bytes()).sum::<usize>() + 64);
        let families = self.families.read();
        for (family, change) in changes.filter_map(|(table, change)| Some((&**families.get(table)?, change))) {
            match change {
                Change::Put(key, value) => batch.put_cf(family, key, value),
                Change::Delete(key) => batch.delete_cf(family, key),
                Change::PutIn(log, series, number, value) => batch.put_cf(family, series.key(*log, *number), value),
                Change::DeleteIn(log, series, numbers) => {
                    batch.delete_range_cf(family, series.key(*log, numbers.start), series.key(*log, numbers.end));
                }
                Change::Erase(log) => {
                    let [first, last] = keys::bounds(log.0);
                    batch.delete_range_cf(family, first, last);
                }
            }
        }
        drop(families);
        // Last, because the check of the WAL looks for it there.
        batch.put(keys::WRITES, number.to_be_bytes());
        let mut options = WriteOptions::default();
        // Even if nobody waits for it. A power cut could otherwise take the end of one WAL file and leave the next file.
        options.set_sync(true);
        // Otherwise one write to a family that was just dropped fails every later write.
        options.set_ignore_missing_column_families(true);
        self.rocks.write_opt(batch, &options).map_err(Error::of_write)?;
        self.synced_writes.note_synced(number);
        Ok(())
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        Ok(self.rocks.get(key)?.map(Bytes::from))
    }

    pub fn list(&self, prefix: u8) -> Result<Vec<(Bytes, Bytes)>> {
        let mut options = ReadOptions::default();
        options.set_iterate_range([prefix]..[prefix + 1]);
        let pairs = self.rocks.iterator_opt(rocksdb::IteratorMode::Start, options);
        pairs.map(|pair| Ok(pair.map(|(key, value)| (key.into(), value.into()))?)).collect()
    }

    pub fn scan(&self, table: Table, log: LogId, series: Series, numbers: Range<u64>, visit: Visitor) -> Result<()> {
        self.family(table).map_or(Ok(()), |family| visit_all(self.cursor(&family, log, series, numbers), visit))
    }

    pub fn numbers(&self, table: Table, log: LogId, series: Series) -> Result<Range<u64>> {
        let Some(family) = self.family(table) else { return Ok(0..0) };
        let mut cursor = self.cursor(&family, log, series, 0..u64::MAX);
        cursor.seek_to_first();
        cursor.status()?;
        let Some(first) = cursor.key().map(keys::number) else { return Ok(0..0) };
        cursor.seek_to_last();
        cursor.status()?;
        Ok(first..cursor.key().map_or(first, |key| keys::number(key) + 1))
    }

    /// A flush leaves out what has been deleted, and lets the WAL go. A compaction does the same for earlier flushes.
    pub fn tidy(&self, live_bytes: u64, disk: &Disk) -> Result<()> {
        let families = self.families.read().clone();
        for (table, family) in families {
            // A format-1 family may be dropped meanwhile.
            family.flush().or_else(|cause| self.family(table).map_or(Ok(()), |_| Err(cause)))?;
        }
        // RocksDB overlooks the output of a flush that a drop has overtaken, until something makes it search its folder.
        self.rocks.disable_file_deletions().and_then(|()| self.rocks.enable_file_deletions())?;
        if let Some(recent) = self.family(Table::Recent)
            && recent.property("rocksdb.live-sst-files-size")? > 2 * live_bytes + SLACK_BYTES
            && disk.has_room(live_bytes)
        {
            self.rocks.compact_range_cf(&*recent, None::<&[u8]>, None::<&[u8]>);
        }
        Ok(())
    }

    fn cursor(&self, family: &Handle, log: LogId, series: Series, numbers: Range<u64>) -> Cursor<'_> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(series.key(log, numbers.start)..series.key(log, numbers.end));
        self.rocks.raw_iterator_cf_opt(family, options)
    }

    /// Reads some of a table, from this key on. Returns how much that was, and the key to go on from.
    fn verify_part(&self, table: Table, from: &[u8]) -> Result<(u64, Option<Vec<u8>>)> {
        let Some(family) = self.family(table) else { return Ok((0, None)) };
        let mut options = ReadOptions::default();
        options.fill_cache(false);
        let (mut cursor, mut bytes) = (self.rocks.raw_iterator_cf_opt(&*family, options), 0);
        cursor.seek(from);
        while let Some((key, value)) = cursor.item().filter(|_| bytes < VERIFIED_AT_ONCE_BYTES) {
            bytes += (key.len() + value.len()) as u64;
            cursor.next();
        }
        cursor.status()?;
        Ok((bytes, cursor.key().map(<[u8]>::to_vec)))
    }
}

/// Reads the whole tail, a part at a time, so that the pauses hold up nothing.
pub fn verify(instance: &Instance<Tail>, pace: Pace) -> Result<()> {
    instance.reading(|tail| tail.manifest.verify().and_then(|()| journal::check_wal(&instance.disk.folder, false)))?;
    for table in instance.reading(|tail| Ok(Vec::from_iter(tail.families.read().keys().copied())))? {
        let mut next = Some(Vec::new());
        while let Some(from) = next {
            let bytes;
            (bytes, next) = instance.reading(|tail| tail.verify_part(table, &from))?;
            pace(bytes)?;
        }
    }
    Ok(())
}

pub fn visit_all(mut cursor: Cursor<'_>, visit: Visitor) -> Result<()> {
    cursor.seek_to_first();
    while cursor.item().is_some_and(|(key, value)| visit(keys::number(key), value)) {
        cursor.next();
    }
    Ok(cursor.status()?)
}

fn table_of(family: &str) -> Table {
    match format1::topic_of(family) {
        Some(topic) => Table::Format1(topic),
        None if family == METADATA_FAMILY => Table::Metadata,
        None => Table::Recent,
    }
}

fn database_options(disk: &Disk) -> Result<Options> {
    let Tuning { flush_threads, compaction_threads, .. } = disk.tuning;
    let threads = format!("max_background_flushes={flush_threads};max_background_compactions={compaction_threads}");
    let mut options = disk.database_options()?.get_options_from_string(threads)?;
    // After a write that skipped the WAL it would flush every family, though that write was flushed at once.
    options = options.get_options_from_string("avoid_flush_during_shutdown=true")?;
    if disk.space().is_some_and(|space| space.exhausted) {
        options = options.get_options_from_string("avoid_flush_during_recovery=true")?;
    }
    // The default mode stops at the first damaged record, and silently drops the synced entries after it.
    options.set_wal_recovery_mode(DBRecoveryMode::TolerateCorruptedTailRecords);
    // Otherwise a missing WAL file goes unnoticed if a newer one is there.
    options.set_track_and_verify_wals_in_manifest(true);
    let memtables = WriteBufferManager::new_write_buffer_manager(disk.tuning.memtable_bytes(), false);
    options.set_write_buffer_manager(&memtables);
    options.set_max_total_wal_size(WAL_BYTES as u64);
    // The page cache is for what is read. Most of what a node flushes is a follower's copy, which nobody reads.
    options.set_use_direct_io_for_flush_and_compaction(true);
    options.set_bytes_per_sync(MIB as u64);
    Ok(options)
}

fn recent_options(disk: &Disk) -> Result<Options> {
    // Each read after a range deletion sorts all those of the memtable again.
    let mut options = disk.family_options().get_options_from_string("memtable_max_range_deletions=4000")?;
    // The node flushes before RocksDB would, once it has moved out what is worth moving.
    options.set_write_buffer_size(disk.tuning.memtable_bytes());
    options.set_max_write_buffer_number(3);
    Ok(options)
}
