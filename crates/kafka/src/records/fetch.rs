//! Fetch: reads the partitions, a few at a time, and goes on reading as records arrive until there are enough.

use std::time::Duration;

use flotilla_base::{
    Offset,
    limits::{MAX_FETCH_BYTES, MAX_FETCH_WAIT_MS},
};
use flotilla_broker::Session;
use flotilla_host::{self as host, Instant};
use flotilla_memory::{FREE_BYTES, Hold, Pool};
use flotilla_partition::{Aborted, Extent, Fetched, Isolation, Partition};
use flotilla_record::Batch;
use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use kafka_protocol::{
    ResponseError,
    messages::{FetchRequest, fetch_request::FetchPartition},
};
use tokio::time;

use super::fetch_answer::{FetchAnswer, PartitionAnswer, PlacedBatch};
use crate::{
    call::Call,
    refusal::Refusal,
    targets::{ByTopic, Target, TopicKey, check_epoch, resolve_led, without_repeats},
};

/// So many partitions are read side by side, which keeps a disk busy while a consumer catches up.
const READS_AT_ONCE: usize = 4;

pub async fn fetch(call: &Call, request: FetchRequest) -> FetchAnswer {
    // Every answer has session id 0, which tells a client to send full requests. Only those have these epochs.
    if !matches!(request.session_epoch, 0 | -1) {
        return FetchAnswer {
            error: Some(ResponseError::FetchSessionIdNotFound),
            topics: Vec::new(),
            _room: Vec::new(),
        };
    }
    let session = &call.reading(request.isolation_level);
    let deadline = host::now() + Duration::from_millis(MAX_FETCH_WAIT_MS.min(size(request.max_wait_ms) as u64));
    let mut room = Room { max_bytes: size(request.max_bytes).min(MAX_FETCH_BYTES), used_bytes: 0 };
    let min_bytes = size(request.min_bytes).min(room.max_bytes.max(1));

    let number = |request: &FetchPartition| request.partition;
    let topics = request.topics.into_iter().map(|it| (TopicKey::new(it.topic, it.topic_id), it.partitions));
    let mut topics: ByTopic<Cursor> = (resolve_led(session, without_repeats(topics.collect(), number), number).await)
        .into_iter()
        .map(|(key, targets)| (key, targets.into_iter().map(|it| Cursor::new(it, session.isolation())).collect()))
        .collect();
    let mut cursors: Vec<_> = topics.iter_mut().flat_map(|(_, cursors)| cursors).collect();
    let (memory, mut holds) = (call.client.account.memory(), Vec::new());
    loop {
        advance(session, &mut cursors, &memory.answers, &mut room, &mut holds).await;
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
    FetchAnswer { error: None, topics: topics.into_iter().map(answers).collect(), _room: holds }
}

/// Reads what each partition has, as far as there is room.
async fn advance(session: &Session, cursors: &mut [&mut Cursor], pool: &Pool, room: &mut Room, holds: &mut Vec<Hold>) {
    let behind = Vec::from_iter(cursors.iter_mut().filter_map(|cursor| cursor.is_behind(session).then_some(cursor)));
    let mut behind = behind.into_iter().peekable();
    while behind.peek().is_some() {
        // Asked before each read, because other answers fill the pool while this one is gathered.
        room.max_bytes = room.max_bytes.min(pool.answer_limit());
        // An answer that holds records already must not wait for memory, or two could wait for each other's.
        let (at_once, patience) =
            if room.used_bytes == 0 { (1, Duration::MAX) } else { (READS_AT_ONCE, Duration::ZERO) };
        let (mut group, mut spare) = (Vec::new(), room.left());
        while group.len() < at_once
            && let Some(cursor) = behind.next_if(|cursor| cursor.left(room) <= spare)
        {
            spare -= cursor.left(room);
            group.push(cursor);
        }
        let reads = join_all(group.iter().map(|cursor| cursor.read(session, room, patience)).collect::<Vec<_>>()).await;
        for (cursor, read) in group.into_iter().zip(reads) {
            match read.and_then(|read| cursor.take(read, room)) {
                Ok(hold) => holds.extend(hold.filter(|hold| hold.bytes() > FREE_BYTES)),
                Err(refusal) => cursor.partition = Err(refusal.error),
            }
        }
    }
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

enum Read {
    Found(Fetched, Hold),
    /// In the answer.
    NoRoom,
    /// On the node.
    NoMemory,
}

/// How far the request has got in one partition.
struct Cursor {
    number: i32,
    partition: Result<Partition, ResponseError>,
    believed_epoch: i32,
    isolation: Isolation,
    next: Offset,
    room: Room,
    /// The next batch does not fit, or must wait for another answer.
    is_full: bool,
    extent: Extent,
    batches: Vec<PlacedBatch>,
    aborted: Vec<Aborted>,
}

impl Cursor {
    fn new(Target { number, partition, request }: Target<FetchPartition>, isolation: Isolation) -> Self {
        Self {
            number,
            partition,
            believed_epoch: request.current_leader_epoch,
            isolation,
            // A negative offset becomes one far beyond any end, which is out of range just the same.
            next: Offset(request.fetch_offset as u64),
            room: Room { max_bytes: size(request.partition_max_bytes), used_bytes: 0 },
            is_full: false,
            extent: Extent::default(),
            batches: Vec::new(),
            aborted: Vec::new(),
        }
    }

    /// Finds out how far the partition reaches now, and returns whether there is anything to read.
    fn is_behind(&mut self, session: &Session) -> bool {
        let (Ok(partition), false) = (&self.partition, self.is_full) else { return false };
        let checked = check_epoch(session, partition, self.believed_epoch);
        match checked.and_then(|_| session.extent(partition).map_err(|error| Refusal::from(error).error)) {
            Ok(extent) => self.extent = extent,
            Err(error) => self.partition = Err(error),
        }
        self.partition.is_ok() && !self.extent.has_nothing_at(self.next, self.isolation)
    }

    async fn read(&self, session: &Session, shared: &Room, patience: Duration) -> Result<Read, Refusal> {
        let is_in_range = (self.extent.log_start_offset..self.extent.high_watermark).contains(&self.next);
        if is_in_range && shared.used_bytes > 0 && self.left(shared) == 0 {
            return Ok(Read::NoRoom);
        }
        let partition = self.partition.as_ref().map_err(|error| *error)?;
        let found = session.fetch_with_room(partition, self.next, self.left(shared), patience).await;
        Ok(found.map_err(Refusal::of_read)?.map_or(Read::NoMemory, |(fetched, hold)| Read::Found(fetched, hold)))
    }

    /// Adds to the answer what fits of a read, and returns the memory for that.
    fn take(&mut self, read: Read, shared: &mut Room) -> Result<Option<Hold>, Refusal> {
        let Read::Found(fetched, mut hold) = read else {
            if matches!(read, Read::NoMemory) {
                shared.max_bytes = shared.used_bytes;
            }
            self.is_full = true;
            return Ok(None);
        };
        let used_before = shared.used_bytes;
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
        // A client drops a producer's batches until it meets the marker, which compaction could take before the next read.
        self.aborted = fetched.aborted;
        self.aborted.retain(|aborted| aborted.first_offset < self.next);
        self.is_full = self.next < self.extent.end(self.isolation) || !self.aborted.is_empty();
        hold.resize(shared.used_bytes - used_before);
        Ok(Some(hold))
    }

    fn left(&self, shared: &Room) -> usize {
        self.room.left().min(shared.left())
    }

    /// What counts towards `min_bytes`. As in Kafka, a partition with more than fits counts as its whole allowance.
    fn available_bytes(&self) -> usize {
        if self.is_full { self.room.used_bytes.max(self.room.max_bytes) } else { self.room.used_bytes }
    }

    fn into_answer(self) -> PartitionAnswer {
        let outcome = self.partition.map(|_| (self.extent, self.batches));
        PartitionAnswer { number: self.number, outcome, aborted: self.aborted }
    }
}
