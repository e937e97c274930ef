//! What all logs of a node have in common.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use flotilla_base::LogId;
use flotilla_host::BlockingPool;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    Error, Result, Tuning,
    cache::Cache,
    chores::{Chore, Chores},
    engine::Engine,
    format1::{Format1, migration::Migration},
    pacer::Pacer,
    pool::Pool,
    stopping::Stopping,
    writer::Writer,
};

/// Reads that miss the cache run on this many blocking threads at most.
const DISK_READERS: usize = 8;

pub struct Shared {
    pub engine: Arc<dyn Engine>,
    /// `None` with an engine that never had format 1.
    pub format1: Option<Format1>,
    pub tuning: Tuning,
    pub writer: Writer,
    pub pool: Pool,
    pub cache: Cache,
    pub pacer: Pacer,
    pub chores: Chores,
    pub counters: Counters,
    /// The logs that have a damaged segment.
    pub damaged: watch::Sender<BTreeSet<LogId>>,
    pub migration: Mutex<Option<Migration>>,
    pub stopping: Stopping,
    disk_readers: BlockingPool,
}

/// Each counts from the opening of the storage.
#[derive(Default)]
pub struct Counters {
    /// Bytes that have been moved out of the tail, or deleted there.
    pub left_tail_bytes: AtomicU64,
    pub moves: AtomicU64,
    pub disk_reads: AtomicU64,
    pub scrubbed_bytes: AtomicU64,
}

impl Shared {
    pub fn new(engine: Arc<dyn Engine>, format1: Option<Format1>, tuning: Tuning) -> Self {
        Self {
            engine,
            format1,
            writer: Writer::default(),
            pool: Pool::default(),
            cache: Cache::new(tuning.cache_bytes()),
            pacer: Pacer::default(),
            chores: Chores::default(),
            counters: Counters::default(),
            damaged: watch::Sender::default(),
            migration: Mutex::default(),
            stopping: Stopping::default(),
            disk_readers: BlockingPool::new(DISK_READERS),
            tuning,
        }
    }

    /// What the tail's thread does.
    pub fn write_tail(&self) {
        self.writer.run(&*self.engine, &self.stopping, |chore| self.assign(chore));
    }

    pub fn assign(&self, chore: Chore) {
        match chore {
            Chore::Seal(log, segment) => _ = self.chores.to_seal.lock().insert((log, segment)),
            Chore::Drop(segment) => _ = self.chores.to_drop.lock().insert(segment),
            Chore::Move(topic) => _ = self.chores.to_move.lock().insert(topic),
            Chore::Reclaim { topic, log, series, cut } => {
                self.format1.iter().for_each(|format1| format1.trims.note(topic, log, series, cut));
            }
        }
    }

    /// Stops the node if it can no longer tell what is on its disk, so that a sound replica takes over.
    pub fn note_failure(&self, cause: &Error) {
        if cause.is_damage() || matches!(cause, Error::Unwritable(_)) {
            self.writer.fail(cause);
        }
    }

    /// Deals with the outcome of background work, which nobody waits for and which will be tried again.
    pub fn report(&self, outcome: Result<()>) {
        match outcome {
            Ok(()) | Err(Error::Closed | Error::Full | Error::Damaged(_) | Error::Replaced) => {}
            Err(cause) => {
                tracing::warn!(%cause, "the maintenance of the storage failed");
                self.note_failure(&cause);
            }
        }
    }

    pub fn check_room(&self, bytes: u64) -> Result<()> {
        let has_room = self.engine.space().is_none_or(|space| space.has_room(bytes, self.tuning.disk_reserve_bytes));
        if has_room { Ok(()) } else { Err(Error::Full) }
    }

    pub async fn read_disk<T: Send + 'static>(&self, read: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        self.counters.disk_reads.fetch_add(1, Relaxed);
        self.disk_readers.try_run(read).await.unwrap_or(Err(Error::Closed))
    }
}
