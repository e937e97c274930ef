//! The one thread that writes. It commits everything that is waiting as one batch, with one fsync.

use std::{
    future::Future,
    ops::Range,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    task::{Context, Poll},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use bytes::Bytes;
use flotilla_model::LogId;
use parking_lot::{Condvar, Mutex};
use rocksdb::{WriteBatch, WriteOptions};
use tokio::sync::{oneshot, watch};

use crate::{
    Error, Histogram, Result, bulk,
    database::Database,
    family::Family,
    keys::{self, Series},
};

/// A batch is closed at this size, so that a burst does not make one huge allocation or one long wait.
const MAX_BATCH_BYTES: usize = 16 << 20;
const KEY_AND_FRAMING_BYTES: usize = 40;
/// How long a write that nobody waits for may wait for one that somebody does.
const LAZY_DELAY: Duration = Duration::from_millis(250);

pub enum Change {
    Put(Vec<u8>, Bytes),
    Delete(Vec<u8>),
    PutIn(LogId, Series, u64, Bytes),
    DeleteIn(LogId, Series, Range<u64>),
}

impl Change {
    fn bytes(&self) -> usize {
        match self {
            Self::Put(_, value) | Self::PutIn(.., value) => KEY_AND_FRAMING_BYTES + value.len(),
            Self::Delete(_) | Self::DeleteIn(..) => KEY_AND_FRAMING_BYTES,
        }
    }
}

/// Changes that reach the disk together or not at all.
#[derive(Default)]
pub struct Write {
    changes: Vec<(Family, Change)>,
    bytes: usize,
    sync: bool,
    /// It is written at once, although nobody waits for it.
    prompt: bool,
    /// The only log whose earlier writes it has to follow, if it may pass the others'.
    follows: Option<LogId>,
    done: Option<Box<dyn FnOnce(Result<()>) + Send>>,
}

impl Write {
    /// A write that is fsynced at once. Others ride along with the next such write.
    pub fn synced() -> Self {
        Self { sync: true, ..Self::default() }
    }

    /// A write that is fsynced at once, and does not count as one that somebody waited for.
    pub fn prompt() -> Self {
        Self { prompt: true, ..Self::default() }
    }

    pub fn push(&mut self, family: &Family, change: Change) {
        // RocksDB takes a reversed range for corruption, and fails every later write.
        if !matches!(&change, Change::DeleteIn(.., numbers) if numbers.is_empty()) {
            self.bytes += change.bytes();
            self.changes.push((family.clone(), change));
        }
    }

    pub fn with(mut self, family: &Family, change: Change) -> Self {
        self.push(family, change);
        self
    }

    pub fn ahead_of_all_but(self, log: LogId) -> Self {
        Self { follows: Some(log), ..self }
    }

    fn touches(&self, log: LogId) -> bool {
        self.follows == Some(log)
            || self
                .changes
                .iter()
                .any(|(_, it)| matches!(it, Change::PutIn(id, ..) | Change::DeleteIn(id, ..) if *id == log))
    }

    /// `done` runs on the writer's thread, in the order of writing.
    pub fn then(self, done: impl FnOnce(Result<()>) + Send + 'static) -> Self {
        Self { done: Some(Box::new(done)), ..self }
    }

    /// Makes it a synced write that somebody waits for.
    pub fn awaited(self) -> (Self, Flush) {
        let (done, flush) = oneshot::channel();
        (Self { sync: true, ..self }.then(|result| drop(done.send(result))), Flush(flush))
    }

    pub fn emptied(self) -> Self {
        Self { changes: Vec::new(), bytes: 0, ..self }
    }

    fn finish(self, result: Result<()>) {
        if let Some(done) = self.done {
            done(result);
        }
    }
}

/// Ready when a write, and every write that it follows, is on disk. Dropping it does not cancel the write.
pub struct Flush(oneshot::Receiver<Result<()>>);

impl Flush {
    pub(crate) fn wait(self) -> Result<()> {
        self.0.blocking_recv().unwrap_or(Err(Error::Closed))
    }
}

impl Future for Flush {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        Pin::new(&mut self.0).poll(cx).map(|result| result.unwrap_or(Err(Error::Closed)))
    }
}

#[derive(Default)]
struct Queue {
    /// Bounded by those who submit: each holds its share of a byte budget until its write is done.
    writes: Vec<Write>,
    urgent: bool,
    closed: bool,
}

#[derive(Default)]
pub struct Writer {
    queue: Mutex<Queue>,
    wake: Condvar,
    pub fsyncs: AtomicU64,
    pub fsync_time: Histogram,
    pub bytes: AtomicU64,
    /// The batches whose payloads skipped the WAL.
    pub bulk_batches: AtomicU64,
    pub failure: watch::Sender<Option<Error>>,
}

impl Writer {
    pub fn spawn(self: &Arc<Self>, database: Arc<Database>) -> JoinHandle<()> {
        let writer = self.clone();
        thread::spawn(move || writer.run(&database))
    }

    pub fn submit(&self, write: Write) {
        let mut queue = self.queue.lock();
        if queue.closed {
            drop(queue);
            return write.finish(Err(Error::Closed));
        }
        if write.sync || write.prompt {
            queue.urgent = true;
            self.wake.notify_one();
        }
        let after_own = |log| queue.writes.iter().rposition(|earlier| earlier.touches(log)).map_or(0, |last| last + 1);
        let place = write.follows.map_or(queue.writes.len(), after_own);
        queue.writes.insert(place, write);
    }

    pub fn flush(&self, write: Write) -> Flush {
        let (write, flush) = write.awaited();
        self.submit(write);
        flush
    }

    /// The thread ends once it has written what was submitted before.
    pub fn close(&self) {
        self.queue.lock().closed = true;
        self.wake.notify_one();
    }

    /// Refuses every write from now on. The first cause is the one that is kept.
    pub fn fail(&self, cause: &Error) {
        self.failure.send_modify(|failure| _ = failure.get_or_insert_with(|| cause.clone()));
    }

    fn run(&self, database: &Database) {
        while let Some(writes) = self.next_batch() {
            let (failure, began) = (self.failure.borrow().clone(), Instant::now());
            let result = failure.map_or_else(|| self.commit(database, &writes), Err);
            self.fsync_time.observe(began.elapsed());
            self.fsyncs.fetch_add(1, Ordering::Relaxed);
            self.bytes.fetch_add(writes.iter().map(|write| write.bytes as u64).sum(), Ordering::Relaxed);
            if let Err(error) = &result {
                self.fail(error);
            }
            writes.into_iter().for_each(|write| write.finish(result.clone()));
        }
    }

    fn next_batch(&self) -> Option<Vec<Write>> {
        let mut queue = self.queue.lock();
        loop {
            if !queue.urgent && !queue.closed {
                self.wake.wait_for(&mut queue, LAZY_DELAY);
            }
            match (queue.writes.is_empty(), queue.closed) {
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
        queue.urgent = count < queue.writes.len();
        Some(queue.writes.drain(..count).collect())
    }

    fn commit(&self, database: &Database, writes: &[Write]) -> Result<()> {
        let changes = writes.iter().flat_map(|write| &write.changes);
        let stored = bulk::store(database, changes.clone());
        self.bulk_batches.fetch_add(u64::from(!stored.is_empty()), Ordering::Relaxed);
        let is_stored = |it: &Change| matches!(it, Change::PutIn(log, Series::Payloads, ..) if stored.contains(log));
        let mut batch = encode(changes.filter(|(_, change)| !is_stored(change)));
        let number = database.tally.next();
        batch.put(keys::BATCHES, number.to_be_bytes());
        let mut options = WriteOptions::default();
        // Even if nobody waits for it. A power cut could otherwise take the end of one WAL file and leave the next file.
        options.set_sync(true);
        // Otherwise one write to a family that was just dropped fails every later write.
        options.set_ignore_missing_column_families(true);
        database.rocks.write_opt(batch, &options).map_err(Error::of_write)?;
        database.tally.note_synced(number, writes.iter().any(|write| write.sync));
        Ok(())
    }
}

/// With room for one more small change.
fn encode<'a>(changes: impl Iterator<Item = &'a (Family, Change)> + Clone) -> WriteBatch {
    let bytes: usize = changes.clone().map(|(_, change)| change.bytes()).sum();
    let mut batch = WriteBatch::with_capacity_bytes(bytes + KEY_AND_FRAMING_BYTES);
    for (family, change) in changes {
        let family = family.handle();
        match change {
            Change::Put(key, value) => batch.put_cf(family, key, value),
            Change::Delete(key) => batch.delete_cf(family, key),
            Change::PutIn(log, series, number, value) => batch.put_cf(family, series.key(*log, *number), value),
            Change::DeleteIn(log, series, numbers) => {
                batch.delete_range_cf(family, series.key(*log, numbers.start), series.key(*log, numbers.end));
            }
        }
    }
    batch
}
