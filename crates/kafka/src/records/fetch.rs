//! Fetch: reads each partition in turn, and goes on reading as records arrive until there are enough.

use std::time::Duration;

use flotilla_base::{
    Offset,
    limits::{MAX_FETCH_BYTES, MAX_FETCH_WAIT_MS},
};
use flotilla_broker::Session;
use flotilla_host::{self as host, Instant};
use flotilla_memory::Pool;
use flotilla_partition::{Extent, Partition};
use flotilla_record::Batch;
use futures::{StreamExt, stream::FuturesUnordered};
use kafka_protocol::{
    ResponseError,
    messages::{FetchRequest, fetch_request::FetchPartition},
};
use tokio::time;

use super::fetch_answer::{FetchAnswer, PartitionAnswer, PlacedBatch};
use crate::{
    call::Call,
    refusal::Refusal,
    targets::{ByTopic, Target, TopicKey, check_epoch, resolve, without_repeats},
};

pub async fn fetch(call: &Call, request: FetchRequest) -> FetchAnswer {
    // Every answer has session id 0, which tells a client to send full requests. Only those have these epochs.
    if !matches!(request.session_epoch, 0 | -1) {
        return FetchAnswer { error: Some(ResponseError::FetchSessionIdNotFound), topics: Vec::new() };
    }
    let session = call.session();
    let deadline = host::now() + Duration::from_millis(MAX_FETCH_WAIT_MS.min(size(request.max_wait_ms) as u64));
    let mut room = Room { max_bytes: size(request.max_bytes).min(MAX_FETCH_BYTES), used_bytes: 0 };
    let min_bytes = size(request.min_bytes).min(room.max_bytes.max(1));

    let number = |request: &FetchPartition| request.partition;
    let topics = request.topics.into_iter().map(|it| (TopicKey::new(it.topic, it.topic_id), it.partitions));
    let mut topics: ByTopic<Cursor> = (resolve(session, without_repeats(topics.collect(), number), number).await)
        .into_iter()
        .map(|(key, targets)| (key, targets.into_iter().map(Cursor::new).collect()))
        .collect();
    let mut cursors: Vec<_> = topics.iter_mut().flat_map(|(_, cursors)| cursors).collect();
    let memory = call.client.account.memory();
    loop {
        for cursor in &mut cursors {
            cursor.advance(session, &memory.answers, &mut room).await;
        }
        let has_failed = cursors.iter().any(|cursor| cursor.partition.is_err());
        let available_bytes: usize = cursors.iter().map(|cursor| cursor.available_bytes()).sum();
        if cursors.is_empty() || has_failed || available_bytes >= min_bytes || host::now() >= deadline {
            break;
        }
        // Waiting for more is no reason to keep memory that others need.
        tokio::select! {
            () = await_news(session, &cursors, deadline) => {}
            () = memory.answers.contended(), if room.used_bytes > 0 => break,
            () = memory.requests.contended(), if call.room.is_some() => break,
        }
    }
    let answers = |(key, cursors): (_, Vec<Cursor>)| (key, cursors.into_iter().map(Cursor::into_answer).collect());
    FetchAnswer { error: None, topics: topics.into_iter().map(answers).collect() }
}

async fn await_news(session: &Session, cursors: &[&mut Cursor], deadline: Instant) {
    let max_wait = deadline.saturating_duration_since(host::now());
    let mut waits = FuturesUnordered::new();
    for cursor in cursors.iter().filter(|cursor| !cursor.is_full) {
        waits.extend(cursor.partition.iter().map(|it| session.await_records(it, cursor.next, max_wait)));
    }
    if waits.next().await.is_none() {
        time::sleep_until(deadline).await;
    }
}

fn size(number: i32) -> usize {
    number.max(0) as usize
}

/// Space for records.
struct Room {
    max_bytes: usize,
    used_bytes: usize,
}

impl Room {
    fn left(&self) -> usize {
        self.max_bytes.saturating_sub(self.used_bytes)
    }
}

/// How far the request has got in one partition.
struct Cursor {
    number: i32,
    partition: Result<Partition, ResponseError>,
    believed_epoch: i32,
    next: Offset,
    room: Room,
    /// The next batch does not fit.
    is_full: bool,
    extent: Extent,
    batches: Vec<PlacedBatch>,
}

impl Cursor {
    fn new(Target { number, partition, request }: Target<FetchPartition>) -> Self {
        Self {
            number,
            partition,
            believed_epoch: request.current_leader_epoch,
            // A negative offset becomes one far beyond any end, which is out of range just the same.
            next: Offset(request.fetch_offset as u64),
            room: Room { max_bytes: size(request.partition_max_bytes), used_bytes: 0 },
            is_full: false,
            extent: Extent::default(),
            batches: Vec::new(),
        }
    }

    async fn advance(&mut self, session: &Session, pool: &Pool, shared: &mut Room) {
        if let Ok(partition) = self.partition.clone()
            && !self.is_full
            && let Err(refusal) = self.read(session, &partition, pool, shared).await
        {
            self.partition = Err(refusal.error);
        }
    }

    async fn read(
        &mut self,
        session: &Session,
        partition: &Partition,
        pool: &Pool,
        shared: &mut Room,
    ) -> Result<(), Refusal> {
        check_epoch(session, partition, self.believed_epoch)?;
        self.extent = session.extent(partition)?;
        if self.next == self.extent.high_watermark {
            return Ok(());
        }
        // Asked before each read, because other answers fill the pool while this one is gathered.
        shared.max_bytes = shared.max_bytes.min(pool.answer_limit());
        let is_in_range = (self.extent.log_start_offset..self.extent.high_watermark).contains(&self.next);
        if !is_in_range || shared.used_bytes == 0 || self.left(shared) > 0 {
            // An answer that holds records already must not wait for memory, or two could wait for each other's.
            let patience = if shared.used_bytes == 0 { Duration::MAX } else { Duration::ZERO };
            let Some(fetched) = session.fetch_in_time(partition, self.next, self.left(shared), patience).await? else {
                (self.is_full, shared.max_bytes) = (true, shared.used_bytes);
                return Ok(());
            };
            self.extent = fetched.extent;
            for stored in fetched.batches {
                // The answer's first batch is sent whatever its size, or its reader could never get past it.
                if shared.used_bytes > 0 && stored.bytes.len() > self.left(shared) {
                    // So that the partitions after this one do not each read a batch only to drop it.
                    if stored.bytes.len() > shared.left() {
                        shared.max_bytes = shared.used_bytes;
                    }
                    break;
                }
                let batch = Batch::parse(stored.bytes).map_err(|_| ResponseError::CorruptMessage)?;
                self.room.used_bytes += batch.size();
                shared.used_bytes += batch.size();
                self.next = stored.next_offset;
                self.batches.push(PlacedBatch {
                    base_offset: stored.base_offset,
                    leader_epoch: stored.leader_epoch,
                    batch,
                });
            }
        }
        self.is_full = self.next < self.extent.high_watermark;
        Ok(())
    }

    fn left(&self, shared: &Room) -> usize {
        self.room.left().min(shared.left())
    }

    /// What counts towards `min_bytes`. As in Kafka, a partition with more than fits counts as its whole allowance.
    fn available_bytes(&self) -> usize {
        if self.is_full { self.room.used_bytes.max(self.room.max_bytes) } else { self.room.used_bytes }
    }

    fn into_answer(self) -> PartitionAnswer {
        PartitionAnswer { number: self.number, outcome: self.partition.map(|_| (self.extent, self.batches)) }
    }
}
