//! The storage of one node: its data folder, and the logs in it.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::{Arc, Once, atomic::Ordering},
    time::Duration,
};

use bytes::Bytes;
use flotilla_base::{FeatureLevel, LogId, Settings, TopicId};
use tokio::sync::watch;

use crate::{
    Error, Flush, Log, NewLog, Result, Scrub, Space, Statistics, Tuning,
    engine::{Engine, rocksdb::RocksEngine},
    format1::{Format1, migration},
    keys,
    logs::Logs,
    maintenance::{self, scrub},
    shared::Shared,
    writer::Write,
};

/// Dropping it writes what is pending, and closes it.
pub struct Storage {
    pub(crate) logs: Arc<Logs>,
    pub(crate) shared: Arc<Shared>,
    pub(crate) engine: Arc<dyn Engine>,
    maintenance: Once,
}

impl Storage {
    /// Opens a data folder with the default tuning.
    pub fn open(folder: &Path) -> Result<Self> {
        Self::open_tuned(folder, Tuning::default())
    }

    /// Opens a data folder, making it if need be. This blocks.
    pub fn open_tuned(path: &Path, tuning: Tuning) -> Result<Self> {
        let engine = Arc::new(RocksEngine::open(path, tuning.clone())?);
        Self::open_formats(engine.clone(), Some(Format1::new(engine)), tuning)
    }

    /// Opens what another engine holds. Its logs never have format 1. This blocks.
    pub fn open_on(engine: impl Engine + 'static, tuning: Tuning) -> Result<Self> {
        Self::open_formats(Arc::new(engine), None, tuning)
    }

    fn open_formats(engine: Arc<dyn Engine>, format1: Option<Format1>, tuning: Tuning) -> Result<Self> {
        let logs = Arc::new(Logs::open(engine.clone(), format1, tuning)?);
        let storage = Self { shared: logs.shared.clone(), logs, engine, maintenance: Once::new() };
        storage.choose_format()?;
        Ok(storage)
    }

    /// Begins to seal and drop segments, to scrub and to migrate. Until then, the folder changes only as it is told to.
    /// When this returns, a segment whose file is missing counts as damaged. This blocks.
    pub fn start_maintenance(&self) -> Result<()> {
        self.maintenance.call_once(|| maintenance::begin(&self.logs));
        self.shared.writer.check()
    }

    /// Nothing in the folder follows the rules of a higher level.
    pub fn level(&self) -> FeatureLevel {
        self.engine.level()
    }

    /// Durably closes the folder to releases that lack this level. A lower level changes nothing. This blocks.
    pub fn raise_level(&self, level: FeatureLevel) -> Result<()> {
        self.engine.raise_level(level).and_then(|()| self.choose_format())
    }

    pub fn identity(&self) -> Result<Option<Bytes>> {
        self.engine.get(keys::IDENTITY)
    }

    pub fn save_identity(&self, identity: Bytes) -> Flush {
        let mut write = Write::default();
        write.put_metadata(keys::IDENTITY.into(), identity);
        self.shared.writer.flush(write)
    }

    /// It is written at once, and does not raise [`Self::awaited_writes`].
    pub fn save_identity_unawaited(&self, identity: Bytes) {
        let mut write = Write::prompt();
        write.put_metadata(keys::IDENTITY.into(), identity);
        self.shared.writer.submit(write);
    }

    /// How many durable writes the folder held when it was opened.
    pub fn writes_at_opening(&self) -> u64 {
        self.logs.writes_at_opening
    }

    /// How many it holds now, up to the last that somebody waited for. No later opening of the folder finds fewer.
    pub fn awaited_writes(&self) -> u64 {
        self.shared.writer.awaited.load(Ordering::Relaxed)
    }

    /// Whether a record has been appended just now.
    pub fn is_taking_records(&self) -> bool {
        self.shared.pacer.is_busy()
    }

    /// Whether the folder was made by copying one. It may then lack writes that its node has promised to keep.
    pub fn is_copy(&self) -> bool {
        self.engine.is_copy()
    }

    /// Durably makes a copy the original. This blocks.
    pub fn adopt_copy(&self) -> Result<()> {
        self.engine.adopt_copy()
    }

    /// Makes sure that a copy from before this call is known for one, even if it is restored over this folder's own
    /// files. This blocks.
    pub fn outdate_copies(&self) -> Result<()> {
        self.engine.outdate_copies()
    }

    pub fn space(&self) -> Option<Space> {
        self.engine.space()
    }

    /// Keeps the folder from being opened again, and returns the error that says so.
    pub fn fence(&self, reason: &str) -> Error {
        self.engine.fence(reason)
    }

    /// Makes the next opening set the data aside, and begin empty.
    pub fn mark_outdated(&self) -> Result<()> {
        self.engine.mark_outdated()
    }

    pub fn logs(&self) -> Vec<Arc<Log>> {
        self.logs.all()
    }

    /// Makes empty logs, durably. One that exists already is returned as it is. This blocks.
    pub fn create_logs(&self, new: Vec<NewLog>) -> Result<Vec<Arc<Log>>> {
        self.logs.create(new)
    }

    /// Deletes logs, durably. Later writes to them are dropped, and their space comes back soon after. This blocks.
    pub fn delete_logs(&self, ids: &BTreeSet<LogId>) -> Result<()> {
        self.logs.delete(ids)
    }

    pub fn tuning(&self) -> &Tuning {
        &self.shared.tuning
    }

    /// Gives topics the write buffers and the segment sizes that their settings ask for. Call it before a topic's first
    /// log is made. This blocks.
    pub fn tune(&self, topics: &[(TopicId, Settings)]) -> Result<()> {
        let _no_family_comes_or_goes = self.logs.hold_changes();
        self.logs.tune(topics);
        self.logs.format_1_in_force().map_or(Ok(()), |format1| format1.tune(topics))
    }

    /// The names of a topic's settings that take effect only when the storage is opened again. Only format 1 has any.
    pub fn awaiting_restart(&self, topic: TopicId) -> Vec<String> {
        self.logs.format_1_in_force().map_or(Vec::new(), |format1| format1.awaiting_restart(topic))
    }

    /// The logs that have a damaged segment. See [`Log::damage`].
    pub fn damaged_logs(&self) -> watch::Receiver<BTreeSet<LogId>> {
        self.shared.damaged.subscribe()
    }

    /// Reads everything back from the disk, at full speed. Dropping the result does not end the scrub.
    pub fn scrub(&self) -> Flush<Scrub> {
        let ((scrub, done), logs) = (Flush::new(), self.logs.clone());
        self.logs.spawn("scrubber", move || done(scrub::all_now(&logs)));
        scrub
    }

    pub fn statistics(&self) -> Statistics {
        Statistics::of(&self.logs)
    }

    /// Ready when a write has failed, or there is damage outside the segments. The node must stop, because it can no
    /// longer tell what is on its disk.
    pub async fn failed(&self) -> Error {
        let mut failure = self.shared.writer.failure.subscribe();
        failure.wait_for(Option::is_some).await.ok().and_then(|failure| failure.clone()).unwrap_or(Error::Closed)
    }

    /// How many times the WAL or a segment has been synced since the storage was opened.
    pub fn fsyncs(&self) -> u64 {
        self.shared.writer.fsyncs.load(Ordering::Relaxed)
    }

    /// How long each of those took, with the write before it.
    pub fn fsync_time(&self) -> &crate::Histogram {
        &self.shared.writer.fsync_time
    }

    /// How long a small write takes to sync just now. One that hangs counts while it does.
    pub fn sync_time(&self) -> Duration {
        self.shared.writer.sync_times.present()
    }

    /// Syncs a write that changes nothing, so that an idle node learns whether its disk is still slow.
    pub fn probe_disk(&self) -> Flush {
        let (flush, done) = Flush::new();
        self.shared.writer.submit(Write::prompt().then(Box::new(done)));
        flush
    }

    pub fn written_bytes(&self) -> u64 {
        self.shared.writer.bytes.load(Ordering::Relaxed)
    }

    fn choose_format(&self) -> Result<()> {
        let _no_log_is_made = self.logs.hold_changes();
        if self.level() == FeatureLevel::V1 {
            return Ok(());
        }
        self.engine.add_format_2()?;
        self.logs.has_format_2.store(true, Ordering::Release);
        self.shared.format1.as_ref().map_or(Ok(()), |format1| migration::note_progress(format1, &self.logs, false))
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.logs.close();
    }
}
