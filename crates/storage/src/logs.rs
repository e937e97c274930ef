//! All the logs on one engine: finding them at a start, and making and deleting them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{
            AtomicBool,
            Ordering::{Acquire, Relaxed},
        },
    },
};

use bytes::{Buf, Bytes};
use flotilla_base::{LogId, Settings, TopicId};
use flotilla_host::{self as host, Thread};
use parking_lot::{Mutex, RwLock};
use tokio::sync;

use crate::{
    Error, Log, Result, Slot, Tuning,
    chores::Chore,
    engine::{Engine, Table},
    format1::Format1,
    keys,
    segment::{Segment, State},
    shared::Shared,
    topic::Topic,
    writer::Write,
};

pub struct NewLog {
    pub id: LogId,
    /// The logs of one topic share its write-buffer settings.
    pub topic: TopicId,
    pub creation: Bytes,
}

pub struct Logs {
    pub shared: Arc<Shared>,
    /// The number of the last write that the disk had when it was opened.
    pub writes_at_opening: u64,
    /// Locked only for a moment.
    registry: RwLock<Registry>,
    changing: sync::Mutex<()>,
    pub has_format_2: AtomicBool,
    writer_thread: Mutex<Option<Thread>>,
    threads: Mutex<Vec<Thread>>,
}

#[derive(Default)]
struct Registry {
    logs: BTreeMap<LogId, Arc<Log>>,
    topics: BTreeMap<TopicId, (Arc<Topic>, BTreeSet<LogId>)>,
}

impl Registry {
    fn topic(&mut self, id: TopicId, tuning: &Tuning) -> &mut (Arc<Topic>, BTreeSet<LogId>) {
        self.topics.entry(id).or_insert_with(|| (Arc::new(Topic::new(id, &tuning.defaults)), BTreeSet::new()))
    }

    fn add(&mut self, log: Arc<Log>) {
        let (topic, siblings) = self.topic(log.topic(), &log.site.shared.tuning);
        siblings.insert(log.id());
        topic.logs.store(siblings.len() as u64, Relaxed);
        self.logs.insert(log.id(), log);
    }

    /// Also returns whether it was the last of its topic.
    fn remove(&mut self, id: LogId) -> Option<(Arc<Log>, bool)> {
        let log = self.logs.remove(&id)?;
        let (topic, siblings) = self.topics.get_mut(&log.topic())?;
        siblings.remove(&id);
        topic.logs.store(siblings.len() as u64, Relaxed);
        let was_last = siblings.is_empty() && self.topics.remove(&log.topic()).is_some();
        Some((log, was_last))
    }
}

impl Logs {
    /// This blocks. Call [`Self::close`] at the end.
    pub fn open(engine: Arc<dyn Engine>, format1: Option<Format1>, tuning: Tuning) -> Result<Self> {
        let shared = Arc::new(Shared::new(engine, format1, tuning));
        shared.writer.note_found(shared.engine.get(keys::WRITES)?.map_or(0, |number| keys::number(&number)));
        let mut tidying = Write::default();
        let registry = RwLock::new(stored_logs(&shared, &mut tidying)?);
        let (writes_at_opening, writer) = (shared.writer.awaited.load(Relaxed), shared.clone());
        if !tidying.is_empty() {
            shared.writer.submit(tidying);
        }
        let writer_thread = Mutex::new(Some(spawn("tail", move || writer.write_tail())));
        let logs = Self {
            shared,
            writes_at_opening,
            registry,
            changing: sync::Mutex::default(),
            has_format_2: false.into(),
            writer_thread,
            threads: Mutex::default(),
        };
        for _ in 0..logs.shared.tuning.segment_threads() {
            let shared = logs.shared.clone();
            logs.spawn("segments", move || shared.pool.run());
        }
        Ok(logs)
    }

    /// Starts a thread that must end once the storage is stopping.
    pub fn spawn(&self, name: &str, work: impl FnOnce() + Send + 'static) {
        let mut threads = self.threads.lock();
        threads.retain(|thread| !thread.is_finished());
        threads.push(spawn(name, work));
    }

    /// Writes what is pending, and ends the threads.
    pub fn close(&self) {
        self.shared.stopping.raise();
        self.shared.pool.close();
        std::mem::take(&mut *self.threads.lock()).into_iter().for_each(join);
        self.shared.writer.close();
        self.writer_thread.lock().take().into_iter().for_each(join);
        self.shared.engine.maintain();
    }

    /// Is held while logs are made or deleted, so that no format-1 table is dropped under a new one. This blocks.
    pub fn hold_changes(&self) -> sync::MutexGuard<'_, ()> {
        host::block_on(self.changing.lock())
    }

    /// `None` once new logs get format 2.
    pub fn format_1_in_force(&self) -> Option<&Format1> {
        self.shared.format1.as_ref().filter(|_| !self.has_format_2.load(Acquire))
    }

    pub fn all(&self) -> Vec<Arc<Log>> {
        self.registry.read().logs.values().cloned().collect()
    }

    pub fn get(&self, id: LogId) -> Option<Arc<Log>> {
        self.registry.read().logs.get(&id).cloned()
    }

    pub fn of_topic(&self, topic: TopicId) -> Vec<Arc<Log>> {
        let registry = self.registry.read();
        let ids = registry.topics.get(&topic).into_iter().flat_map(|(_, ids)| ids);
        ids.map(|id| registry.logs[id].clone()).collect()
    }

    pub fn create(&self, new: Vec<NewLog>) -> Result<Vec<Arc<Log>>> {
        let (shared, _changing) = (&self.shared, self.hold_changes());
        let format1 = self.format_1_in_force();
        if let Some(format1) = format1 {
            format1.create_families(BTreeSet::from_iter(new.iter().map(|log| log.topic)).into_iter().collect())?;
        }
        let (mut write, mut made) = (Write::default(), Vec::new());
        for NewLog { id, topic, creation } in new {
            made.push(self.get(id).unwrap_or_else(|| {
                write.put_metadata(keys::log_record(id), [&topic.0.to_be_bytes(), &creation[..]].concat().into());
                let table = if format1.is_some() { Table::Format1(topic) } else { Table::Recent };
                if table == Table::Recent {
                    write.put_metadata(Slot::Format.key(id), Bytes::new());
                }
                let topic = self.registry.write().topic(topic, &shared.tuning).0.clone();
                Arc::new(Log::new(id, topic, creation, table, shared.clone()))
            }));
        }
        shared.writer.flush(write).wait()?;
        made.iter().for_each(|log| self.registry.write().add(log.clone()));
        Ok(made)
    }

    pub fn delete(&self, ids: &BTreeSet<LogId>) -> Result<()> {
        let _changing = self.hold_changes();
        let deleted = Vec::from_iter(ids.iter().filter_map(|id| self.registry.write().remove(*id)));
        Vec::from_iter(deleted.iter().map(|(log, _)| log.erase()))
            .into_iter()
            .try_for_each(|erasure| erasure.wait())?;
        let unused = deleted.iter().filter(|(_, was_last)| *was_last).map(|(log, _)| log.topic());
        self.shared.format1.as_ref().map_or(Ok(()), |format1| format1.drop_empty_families(unused))
    }

    pub fn tune(&self, topics: &[(TopicId, Settings)]) {
        let (mut registry, tuning) = (self.registry.write(), &self.shared.tuning);
        topics.iter().for_each(|(id, settings)| registry.topic(*id, tuning).0.tune(settings, &tuning.defaults));
    }

    /// Frees the space of what has left the tail.
    pub fn tidy_tail(&self) -> Result<()> {
        self.shared.engine.tidy_tail(self.all().iter().map(|log| log.site.live_tail_bytes()).sum())
    }
}

fn stored_logs(shared: &Arc<Shared>, tidying: &mut Write) -> Result<Registry> {
    let (engine, mut segments) = (&shared.engine, BTreeMap::<_, Vec<_>>::new());
    for (key, record) in engine.list(keys::SEGMENTS)? {
        match Segment::decode(keys::number(&key), &record)? {
            Segment { state: State::Dropped, id, .. } => shared.assign(Chore::Drop(id)),
            segment => segments.entry(segment.log).or_default().push(segment),
        }
    }
    let families = shared.format1.as_ref().map_or(Ok(BTreeSet::new()), Format1::topics)?;
    let mut registry = Registry::default();
    for (key, mut record) in engine.list(keys::LOGS)? {
        let id = LogId(keys::number(&key));
        let lost = || Error::Corrupt(format!("log {id} has lost its column family"));
        let topic = TopicId(record.try_get_u128().map_err(|_| lost())?);
        let table = engine.get(&Slot::Format.key(id))?.map_or(Table::Format1(topic), |_| Table::Recent);
        let log = Log::new(id, registry.topic(topic, &shared.tuning).0.clone(), record, table, shared.clone());
        let log = log.restore(segments.remove(&id).unwrap_or_default(), tidying)?;
        if log.site.needs_format_1() && !families.contains(&topic) {
            return Err(lost());
        }
        registry.add(Arc::new(log));
    }
    if let Some(format1) = &shared.format1 {
        format1.drop_empty_families(families.into_iter().filter(|topic| !registry.topics.contains_key(topic)))?;
    }
    Ok(registry)
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Thread {
    host::spawn_thread(name, work).expect("a thread can be started")
}

fn join(thread: Thread) {
    if thread.join().is_err() {
        tracing::error!("a storage thread panicked");
    }
}
