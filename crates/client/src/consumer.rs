//! Reading a topic.
//!
//! A task for each partition fetches batches into one queue, within one budget of bytes. Records are decoded only as
//! the application asks for them.

mod cursor;
mod prefetch;
mod reader;

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use flotilla_host::{self as host, Task};
use flotilla_proto::v1::{self, Edge, Isolation, position::Position};
use flotilla_record::Record;
use tokio::sync::mpsc;

use self::{
    prefetch::{Chunk, Prefetched},
    reader::Readers,
};
use crate::{Client, Error, Result, routes::Router};

/// Where to begin in a partition.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Start {
    /// The oldest record that is kept.
    #[default]
    Earliest,
    /// After the last acknowledged record, or for a reader of committed records, at the oldest open transaction.
    Latest,
    /// It must lie between the partition's start and its end, both included.
    Offset(u64),
    /// The first record whose timestamp is this or later, or the end if there is none.
    TimestampMs(i64),
}

impl From<Start> for v1::Position {
    fn from(start: Start) -> Self {
        let position = match start {
            Start::Earliest => Position::Edge(Edge::Earliest.into()),
            Start::Latest => Position::Edge(Edge::Latest.into()),
            Start::Offset(offset) => Position::Offset(offset),
            Start::TimestampMs(time) => Position::TimestampMs(time),
        };
        Self { position: Some(position) }
    }
}

#[derive(Debug, Clone)]
pub struct ConsumerOptions {
    /// Default: all of them, and those that are added later, which are read from their beginning. One that a
    /// shrink removes is read to its end.
    pub partitions: Vec<u32>,
    pub start: Start,
    /// Offsets by partition, which take the place of `start`. To resume, give each one's last offset plus one.
    pub offsets: BTreeMap<u32, u64>,
    /// Stop at the end offsets that were found on starting.
    pub until_end: bool,
    /// Default: committed, which passes over aborted transactions and waits at the first record of an open one.
    pub isolation: Isolation,
    /// How much to ask for at a time from one partition. Default: 1 MiB.
    pub fetch_bytes: usize,
    /// How much may be fetched ahead of the application, over all partitions. Default: 32 MiB.
    pub prefetch_bytes: usize,
}

impl Default for ConsumerOptions {
    fn default() -> Self {
        Self {
            partitions: Vec::new(),
            start: Start::default(),
            offsets: BTreeMap::new(),
            until_end: false,
            isolation: Isolation::Committed,
            fetch_bytes: 1 << 20,
            prefetch_bytes: 32 << 20,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    Record(ConsumedRecord),
    /// Records were deleted before the consumer reached them. It goes on from the oldest one that is kept.
    Missed {
        partition: u32,
        records: u64,
    },
}

/// Its key and value share the buffer that they were fetched in: copy them if a few are to be kept for long.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConsumedRecord {
    pub partition: u32,
    pub offset: u64,
    pub record: Record,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConsumerStats {
    /// Fetches that were answered.
    pub fetches: u64,
    /// The fetches that went to a node that was not the leader.
    pub forwarded: u64,
    /// The part of [`ConsumerOptions::prefetch_bytes`] that is in use.
    pub prefetched_bytes: usize,
}

/// Gives each partition's records in order and once, across changes of leader. Dropping it stops the fetching.
#[derive(Debug)]
pub struct Consumer {
    queue: mpsc::UnboundedReceiver<Prefetched>,
    current: Option<Chunk>,
    failure: Option<Error>,
    backlog: u64,
    readers: Arc<Readers>,
    task: Task,
}

impl Client {
    /// When this returns, the starting offsets are fixed: [`Start::Latest`] sees every record that is sent afterwards.
    pub async fn consumer(&self, topic: &str, options: ConsumerOptions) -> Result<Consumer> {
        let router = Router::open(self, topic).await?;
        let cursors = cursor::starting(self, topic, router.latest()?.shape.version, &options).await?;
        let backlog = cursors.iter().map(cursor::Cursor::backlog).sum();
        let readers = Arc::new(Readers::new(router, options));
        let (sender, queue) = mpsc::unbounded_channel();
        let task = host::spawn(Arc::clone(&readers).run(cursors, sender));
        Ok(Consumer { queue, current: None, failure: None, backlog, readers, task })
    }
}

impl Consumer {
    /// Waits for the next event. `None` means that [`ConsumerOptions::until_end`] was set and the end is reached.
    ///
    /// [`Error::TimedOut`] reports a partition that has been unreadable for the client's timeout; call again to keep
    /// waiting for it. Any other error is final. It is safe to cancel this future: no record is lost.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        tokio::task::coop::consume_budget().await;
        loop {
            if let Some(event) = self.try_next()? {
                return Ok(Some(event));
            }
            let Some(prefetched) = self.queue.recv().await else { return Ok(None) };
            self.current = Some(prefetched.map_err(|error| self.fail(error))?);
        }
    }

    /// The next event if it has been fetched already. `None` is a good moment to flush output.
    pub fn try_next(&mut self) -> Result<Option<Event>> {
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        loop {
            if let Some(event) = self.current.as_mut().and_then(Chunk::next) {
                return event.map(Some).map_err(|error| self.fail(error));
            }
            self.current = None;
            let Ok(prefetched) = self.queue.try_recv() else { return Ok(None) };
            self.current = Some(prefetched.map_err(|error| self.fail(error))?);
        }
    }

    fn fail(&mut self, error: Error) -> Error {
        if !error.is_retriable() {
            self.task.abort();
            self.failure = Some(error.clone());
        }
        error
    }

    /// How many offsets lay between the starting offsets and the ends when it started. Not every offset has a record.
    pub fn backlog(&self) -> u64 {
        self.backlog
    }

    pub fn stats(&self) -> ConsumerStats {
        ConsumerStats {
            fetches: self.readers.fetches.load(Relaxed),
            forwarded: self.readers.forwarded.load(Relaxed),
            prefetched_bytes: self.readers.budget.used_bytes(),
        }
    }
}
