//! The one thread that writes to the tail. It commits everything that is waiting as one batch, with one fsync.

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use flotilla_base::LogId;
use flotilla_host::Condvar;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    Error, Flush, Histogram, Result,
    chores::Chore,
    engine::{Change, Engine, Table},
    flush::Done,
    keys::Series,
    stopping::Stopping,
    sync_times::{Running, SyncTimes},
};

/// A batch is closed at this size, so that a burst does not make one huge allocation or one long wait.
const MAX_BATCH_BYTES: usize = 16 << 20;
/// How long a write that nobody waits for may wait for one that somebody does.
const LAZY_DELAY: Duration = Duration::from_millis(250);
const WAIT_FOR_ROOM: Duration = Duration::from_millis(200);

/// Changes to the tail that reach the disk together or not at all.
#[derive(Default)]
pub struct Write {
    changes: Vec<(Table, Change)>,
    bytes: usize,
    /// What becomes due once it is on disk.
    chores: Vec<Chore>,
    is_awaited: bool,
    /// It is written at once, although nobody waits for it.
    is_prompt: bool,
    /// The log that it changes, if it is only one.
    pub log: Option<LogId>,
    /// It may pass the writes of other logs.
    pub goes_first: bool,
    done: Option<Done>,
}

impl Write {
    /// A write that is fsynced at once, and does not count as one that somebody waited for.
    pub fn prompt() -> Self {
        Self { is_prompt: true, ..Self::default() }
    }

    pub fn push(&mut self, table: Table, change: Change) {
        // RocksDB takes a reversed range for corruption, and fails every later write.
        if !matches!(&change, Change::DeleteIn(.., numbers) if numbers.is_empty()) {
            self.bytes += change.bytes();
            self.changes.push((table, change));
        }
    }

    pub fn put_metadata(&mut self, key: Vec<u8>, value: Bytes) {
        self.push(Table::Metadata, Change::Put(key, value));
    }

    /// Deletes the oldest values of some series. Each trim must start at the previous one's cut, because overlapping
    /// range deletions make reads far slower.
    pub fn trim(&mut self, table: Table, log: LogId, series: &[Series], numbers: Range<u64>) {
        for &series in series.iter().filter(|_| !numbers.is_empty()) {
            self.push(table, Change::DeleteIn(log, series, numbers.clone()));
            if let Table::Format1(topic) = table {
                self.then_do(Chore::Reclaim { topic, log, series, cut: numbers.end });
            }
        }
    }

    pub fn then_do(&mut self, chore: Chore) {
        self.chores.push(chore);
    }

    /// `done` runs on the writer's thread, in the order of writing. The write still waits to ride along with another.
    pub fn then(self, done: Done) -> Self {
        Self { done: Some(done), ..self }
    }

    /// Makes it a write that somebody waits for, and so is fsynced at once.
    pub fn awaited_by(self, done: Done) -> Self {
        Self { is_awaited: true, ..self }.then(done)
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.chores.is_empty()
    }

    pub fn emptied(self) -> Self {
        Self { changes: Vec::new(), bytes: 0, chores: Vec::new(), ..self }
    }

    fn finish(self, result: Result<()>) {
        if let Some(done) = self.done {
            done(result);
        }
    }
}

#[derive(Default)]
struct Queue {
    /// Bounded by those who submit: each holds its share of a byte budget until its write is done.
    writes: Vec<Write>,
    is_urgent: bool,
    is_closed: bool,
}

/// It also numbers and counts the frames that logs write to their segments.
#[derive(Default)]
pub struct Writer {
    queue: Mutex<Queue>,
    wake: Condvar,
    last_number: AtomicU64,
    /// The highest number of a synced write that somebody waited for.
    pub awaited: AtomicU64,
    pub fsyncs: AtomicU64,
    pub fsync_time: Histogram,
    pub sync_times: SyncTimes,
    pub bytes: AtomicU64,
    /// The part of `bytes` that went to the tail.
    pub tail_bytes: AtomicU64,
    pub failure: watch::Sender<Option<Error>>,
}

impl Writer {
    /// Takes note of a write that a start has found on the disk.
    pub fn note_found(&self, number: u64) {
        self.last_number.fetch_max(number, Relaxed);
        self.awaited.fetch_max(number, Relaxed);
    }

    pub fn next_number(&self) -> u64 {
        self.last_number.fetch_add(1, Relaxed) + 1
    }

    pub fn note_synced(&self, bytes: u64, sync: Running) {
        self.fsync_time.observe(sync.succeed(bytes));
        self.fsyncs.fetch_add(1, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
    }

    pub fn submit(&self, write: Write) {
        let mut queue = self.queue.lock();
        if queue.is_closed {
            drop(queue);
            return write.finish(Err(Error::Closed));
        }
        if write.is_awaited || write.is_prompt {
            queue.is_urgent = true;
            self.wake.notify_one();
        }
        let after_own = || queue.writes.iter().rposition(|earlier| earlier.log == write.log).map_or(0, |last| last + 1);
        let place = if write.goes_first { after_own() } else { queue.writes.len() };
        queue.writes.insert(place, write);
    }

    pub fn flush(&self, write: Write) -> Flush {
        let (flush, done) = Flush::new();
        self.submit(write.awaited_by(Box::new(done)));
        flush
    }

    /// The thread ends once it has written what was submitted before.
    pub fn close(&self) {
        self.queue.lock().is_closed = true;
        self.wake.notify_one();
    }

    /// Refuses every write from now on. The first cause is the one that is kept.
    pub fn fail(&self, cause: &Error) {
        self.failure.send_modify(|failure| _ = failure.get_or_insert_with(|| cause.clone()));
    }

    pub fn check(&self) -> Result<()> {
        self.failure.borrow().clone().map_or(Ok(()), Err)
    }

    /// What its thread does. It passes on the chores of each write that is on disk.
    pub fn run(&self, engine: &dyn Engine, stopping: &Stopping, assign: impl Fn(Chore)) {
        while let Some(writes) = self.next_batch() {
            let result =
                self.commit_when_there_is_room(engine, stopping, &writes).inspect_err(|cause| self.fail(cause));
            for mut write in writes {
                write.chores.drain(..).filter(|_| result.is_ok()).for_each(&assign);
                write.finish(result.clone());
            }
        }
    }

    fn next_batch(&self) -> Option<Vec<Write>> {
        let mut queue = self.queue.lock();
        loop {
            if !queue.is_urgent && !queue.is_closed {
                self.wake.wait_for(&mut queue, LAZY_DELAY);
            }
            match (queue.writes.is_empty(), queue.is_closed) {
                (false, _) => break,
                (true, true) => return None,
                (true, false) => {}
            }
        }
        let mut bytes = 0;
        let fits = |write: &&Write| {
            bytes += write.bytes;
            bytes <= MAX_BATCH_BYTES
        };
        let count = queue.writes.iter().take_while(fits).count().max(1);
        queue.is_urgent = count < queue.writes.len();
        Some(queue.writes.drain(..count).collect())
    }

    fn commit_when_there_is_room(&self, engine: &dyn Engine, stopping: &Stopping, writes: &[Write]) -> Result<()> {
        let mut has_waited = false;
        loop {
            match self.check().and_then(|()| self.commit(engine, writes)) {
                Err(Error::Full) if has_waited => stopping.sleep(WAIT_FOR_ROOM)?,
                Err(Error::Full) => {
                    tracing::warn!("a write found the disk full, and is tried again until there is room");
                    has_waited = true;
                }
                result => return result,
            }
        }
    }

    fn commit(&self, engine: &dyn Engine, writes: &[Write]) -> Result<()> {
        let (number, sync) = (self.next_number(), self.sync_times.begin());
        engine.write(number, &Vec::from_iter(writes.iter().flat_map(|write| &write.changes)))?;
        let bytes = writes.iter().map(|write| write.bytes as u64).sum();
        self.note_synced(bytes, sync);
        self.tail_bytes.fetch_add(bytes, Relaxed);
        if writes.iter().any(|write| write.is_awaited) {
            self.awaited.fetch_max(number, Relaxed);
        }
        Ok(())
    }
}
