//! The storage of one node: opening it, and making and deleting its logs.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::{Arc, atomic::Ordering},
    thread::JoinHandle,
};

use bytes::{Buf, Bytes};
use flotilla_model::{FeatureLevel, LogId, Settings, TopicId};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::{
    Error, Flush, Log, Result, Space, Tuning,
    cache::Cache,
    database::{Database, Families},
    family::Family,
    keys::{self, Series},
    pacer::Pacer,
    reclaim::Reclaimer,
    writer::{Change, Write, Writer},
};

/// Reads that miss the cache run on this many blocking threads at most.
const DISK_READERS: usize = 8;

/// What all logs of a node have in common.
pub(crate) struct Shared {
    pub metadata: Family,
    /// The topics' families. Locked only for a moment.
    pub families: Mutex<Families>,
    pub writer: Arc<Writer>,
    pub cache: Cache,
    pub reclaimer: Reclaimer,
    pub disk_readers: Arc<Semaphore>,
    pub pacer: Pacer,
}

impl Shared {
    /// Takes note of why a read failed. A node with damaged data must stop, so that a sound replica takes over.
    pub fn note_failed_read(&self, cause: &Error) {
        if cause.is_damage() {
            self.writer.fail(cause);
        }
    }
}

pub struct NewLog {
    pub id: LogId,
    /// The logs of one topic share a column family.
    pub topic: TopicId,
    pub creation: Bytes,
}

/// Dropping it writes what is pending, and closes it.
pub struct Storage {
    database: Arc<Database>,
    shared: Arc<Shared>,
    /// Held while logs are made or deleted, so that a family is never dropped under a new log.
    logs: Mutex<BTreeMap<LogId, Arc<Log>>>,
    threads: Vec<JoinHandle<()>>,
}

impl Storage {
    /// Opens a data folder with the default tuning.
    pub fn open(folder: &Path) -> Result<Self> {
        Self::open_tuned(folder, Tuning::default())
    }

    /// Opens a data folder, making it if need be. This blocks.
    pub fn open_tuned(folder: &Path, tuning: Tuning) -> Result<Self> {
        let cache_bytes = tuning.tail_cache_bytes();
        Self::around(Database::open(folder, tuning)?, cache_bytes)
    }

    #[cfg(test)]
    pub(crate) fn open_with_cache(folder: &Path, cache_bytes: usize) -> Result<Self> {
        Self::around(Database::open(folder, Tuning::default())?, cache_bytes)
    }

    fn around(database: Arc<Database>, cache_bytes: usize) -> Result<Self> {
        let shared = Arc::new(Shared {
            metadata: database.metadata()?,
            families: Mutex::new(database.opened_families()?),
            writer: Arc::default(),
            cache: Cache::new(cache_bytes),
            reclaimer: Reclaimer::default(),
            disk_readers: Arc::new(Semaphore::new(DISK_READERS)),
            pacer: Pacer::default(),
        });
        let logs = Mutex::new(stored_logs(&shared)?);
        let threads = vec![shared.writer.spawn(database.clone()), Reclaimer::spawn(shared.clone())];
        let storage = Self { database, shared, logs, threads };
        storage.drop_empty_families(&storage.logs.lock())?;
        Ok(storage)
    }

    /// Nothing in the folder follows the rules of a higher level.
    pub fn level(&self) -> FeatureLevel {
        self.database.folder.level()
    }

    /// Durably closes the folder to releases that lack this level. A lower level changes nothing. This blocks.
    pub fn raise_level(&self, level: FeatureLevel) -> Result<()> {
        self.database.folder.raise_level(level)
    }

    pub fn identity(&self) -> Result<Option<Bytes>> {
        Ok(self.shared.metadata.get(keys::IDENTITY)?.map(Bytes::from))
    }

    pub fn save_identity(&self, identity: Bytes) -> Flush {
        let change = Change::Put(keys::IDENTITY.into(), identity);
        self.shared.writer.flush(Write::default().with(&self.shared.metadata, change))
    }

    /// It is written at once, and does not raise [`Self::awaited_writes`].
    pub fn save_identity_unawaited(&self, identity: Bytes) {
        let change = Change::Put(keys::IDENTITY.into(), identity);
        self.shared.writer.submit(Write::prompt().with(&self.shared.metadata, change));
    }

    /// How many durable writes the folder held when it was opened.
    pub fn writes_at_opening(&self) -> u64 {
        self.database.tally.at_opening
    }

    /// How many it holds now, up to the last that somebody waited for. No later opening of the folder finds fewer.
    pub fn awaited_writes(&self) -> u64 {
        self.database.tally.awaited()
    }

    /// Whether the folder was made by copying one. It may then lack writes that its node has promised to keep.
    pub fn is_copy(&self) -> bool {
        self.database.origin.is_copy()
    }

    /// Durably makes a copy the original. This blocks.
    pub fn adopt_copy(&self) -> Result<()> {
        self.database.origin.adopt().map_err(|cause| self.database.folder.unusable(cause))
    }

    /// Makes sure that a copy from before this call is known for one, even if it is restored over this folder's own
    /// files. This blocks.
    pub fn outdate_copies(&self) -> Result<()> {
        self.database.origin.advance().map_err(|cause| self.database.folder.unusable(cause))
    }

    pub fn space(&self) -> Option<Space> {
        Space::of(&self.database.folder.database(), self.tuning().disk_reserve_bytes)
    }

    /// Keeps the folder from being opened again, and returns the error that says so.
    pub fn fence(&self, reason: &str) -> Error {
        self.database.folder.fence(reason)
    }

    /// Makes the next opening set the data aside, and begin empty.
    pub fn mark_outdated(&self) -> Result<()> {
        self.database.folder.mark_outdated()
    }

    pub fn logs(&self) -> Vec<Arc<Log>> {
        self.logs.lock().values().cloned().collect()
    }

    /// Makes empty logs, durably. One that exists already is returned as it is. This blocks.
    pub fn create_logs(&self, new: Vec<NewLog>) -> Result<Vec<Arc<Log>>> {
        let mut logs = self.logs.lock();
        let families = self.families_for(new.iter().map(|log| log.topic).collect())?;
        let (mut write, mut made) = (Write::default(), Vec::new());
        for NewLog { id, topic, creation } in new {
            if let Some(existing) = logs.get(&id) {
                made.push(existing.clone());
                continue;
            }
            let record = [&topic.0.to_be_bytes(), &creation[..]].concat();
            write.push(&self.shared.metadata, Change::Put(keys::catalog(id), record.into()));
            made.push(Arc::new(Log::open(id, topic, creation, families[&topic].clone(), self.shared.clone())?));
        }
        self.shared.writer.flush(write).wait()?;
        logs.extend(made.iter().map(|log| (log.id(), log.clone())));
        Ok(made)
    }

    /// Deletes logs, durably. Later writes to them are dropped. Their space comes back once nothing holds them.
    /// This blocks.
    pub fn delete_logs(&self, ids: &BTreeSet<LogId>) -> Result<()> {
        let mut logs = self.logs.lock();
        let deleted: Vec<_> = ids.iter().filter_map(|id| logs.remove(id)).collect();
        let mut write = Write::default();
        deleted.iter().for_each(|log| log.erase(&mut write));
        self.shared.writer.flush(write).wait()?;
        deleted.iter().for_each(|log| self.shared.reclaimer.note_trim(log.topic, log.id(), &Series::ALL, u64::MAX));
        self.drop_empty_families(&logs)
    }

    pub fn tuning(&self) -> &Tuning {
        &self.database.tuning
    }

    /// Gives topics the write buffers that their settings ask for, durably. A topic that has no log yet gets all of
    /// them with its first. This blocks.
    pub fn tune(&self, topics: &[(TopicId, Settings)]) -> Result<()> {
        let _no_family_comes_or_goes = self.logs.lock();
        let families = self.shared.families.lock().clone();
        self.database.tune(topics, &families)
    }

    /// The names of a topic's settings that take effect only when the storage is opened again.
    pub fn awaiting_restart(&self, topic: TopicId) -> Vec<String> {
        self.database.awaiting_restart(topic)
    }

    /// Ready when a write has failed, or a read has found damage. The node must stop, because it can no longer tell what
    /// is on its disk.
    pub async fn failed(&self) -> Error {
        let mut failure = self.shared.writer.failure.subscribe();
        failure.wait_for(Option::is_some).await.ok().and_then(|failure| failure.clone()).unwrap_or(Error::Closed)
    }

    /// How many times the WAL has been synced since the storage was opened.
    pub fn fsyncs(&self) -> u64 {
        self.shared.writer.fsyncs.load(Ordering::Relaxed)
    }

    /// How long each of those took, with the write before it.
    pub fn fsync_time(&self) -> &crate::Histogram {
        &self.shared.writer.fsync_time
    }

    pub fn written_bytes(&self) -> u64 {
        self.shared.writer.bytes.load(Ordering::Relaxed)
    }

    /// Makes those that are missing, and returns all that there are.
    fn families_for(&self, mut topics: BTreeSet<TopicId>) -> Result<Families> {
        topics.retain(|topic| !self.shared.families.lock().contains_key(topic));
        let made = self.database.create_families(topics.into_iter().collect())?;
        let mut families = self.shared.families.lock();
        families.extend(made);
        Ok(families.clone())
    }

    /// Having no log is not enough for a family to go: all of its data must have been deleted too.
    fn drop_empty_families(&self, logs: &BTreeMap<LogId, Arc<Log>>) -> Result<()> {
        let in_use: BTreeSet<_> = logs.values().map(|log| log.topic).collect();
        let mut unused = self.shared.families.lock().clone();
        unused.retain(|topic, _| !in_use.contains(topic));
        for (topic, family) in unused {
            let first = family.scan(..);
            if !first.valid() && first.status().is_ok() {
                self.shared.families.lock().remove(&topic);
                self.database.drop_family(topic, &family)?;
                self.shared.reclaimer.note_drop();
            }
        }
        Ok(())
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.shared.writer.close();
        self.shared.reclaimer.close();
        for thread in self.threads.drain(..) {
            if thread.join().is_err() {
                tracing::error!("a storage thread panicked");
            }
        }
    }
}

fn stored_logs(shared: &Arc<Shared>) -> Result<BTreeMap<LogId, Arc<Log>>> {
    let mut cursor = shared.metadata.scan([keys::CATALOG]..[keys::CATALOG + 1]);
    let mut logs = BTreeMap::new();
    while let Some((key, mut record)) = cursor.item() {
        let id = LogId(keys::number(key));
        let lost = || Error::Corrupt(format!("log {id} has lost its column family"));
        let topic = TopicId(record.try_get_u128().map_err(|_| lost())?);
        let family = shared.families.lock().get(&topic).cloned().ok_or_else(lost)?;
        logs.insert(id, Arc::new(Log::open(id, topic, Bytes::copy_from_slice(record), family, shared.clone())?));
        cursor.next();
    }
    cursor.status()?;
    Ok(logs)
}
