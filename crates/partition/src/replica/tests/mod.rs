//! Trimming and compaction against a naive model, on a real node with real storage.

mod model;

use std::{collections::BTreeMap, future::poll_fn, path::Path, pin::pin, sync::Arc, task::Poll, time::Duration};

use flotilla_base::{Compaction, ErrorKind, LogId, NodeId, Offset, ReplicaId, TopicId};
use flotilla_host::BlockingPool;
use flotilla_record::{Batch, BatchBuilder, Compression, Record};
use flotilla_replication::{Config, NewReplica, Node, RaftGroup, rpc::Router};
use flotilla_storage::Storage;
use futures::future::join_all;
use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use tempfile::TempDir;
use tokio::{runtime::Runtime, time};

use self::model::Model;
use super::{
    Cleaner, Replica,
    compaction::{Pass, Schedule, carry_out},
    dating::Calendar,
    retention::Retention,
};
use crate::{
    Isolation, PartitionState, Position, Prepared,
    command::{Append, Command, Order},
};

const LIMIT: usize = 1 << 20;
/// Scripts run side by side, a partition each, so that they share the waits for an election and for a purge.
const PARTITIONS: usize = 12;

#[derive(Debug, Clone)]
enum Step {
    Append(Vec<Record>, Compression),
    /// To this many offsets past the start.
    Trim(u64),
    Retain {
        age_ms: u64,
        bytes: u64,
    },
    /// All but a few of the newest batches. The first attempt is cut off after a number of waits, as by a crash.
    Compact {
        spared: usize,
        max_keys: usize,
        cut_off_after: usize,
    },
    ExpireTombstones,
}

fn record() -> impl Strategy<Value = Record> {
    let key = prop::option::weighted(0.95, (0..12u8).prop_map(|key| vec![key].into()));
    let value = prop::option::weighted(0.7, (any::<u8>(), 0..900usize).prop_map(|(byte, n)| vec![byte; n].into()));
    (key, value, 0..100i64).prop_map(|(key, value, timestamp_ms)| Record { key, value, timestamp_ms, headers: vec![] })
}

fn trimming_step() -> impl Strategy<Value = Step> {
    let codec = prop::sample::select(&[Compression::None, Compression::Lz4, Compression::Zstd][..]);
    prop_oneof![
        8 => (prop::collection::vec(record(), 1..7), codec).prop_map(|(records, codec)| Step::Append(records, codec)),
        1 => (0..12u64).prop_map(Step::Trim),
        1 => (0..30u64, 0..8000u64).prop_map(|(age_ms, bytes)| Step::Retain { age_ms, bytes }),
    ]
}

fn compacting_step() -> impl Strategy<Value = Step> {
    let compact = (0..3usize, 1..14usize, 0..20usize);
    prop_oneof![
        7 => trimming_step(),
        2 => compact.prop_map(|(spared, max_keys, cut_off_after)| Step::Compact { spared, max_keys, cut_off_after }),
        1 => Just(Step::ExpireTombstones),
    ]
}

#[test]
fn trimming_matches_a_naive_model() {
    play(trimming_step());
}

#[test]
fn compaction_matches_a_naive_model() {
    play(compacting_step());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_is_late_gives_a_tombstone_its_full_time() {
    let folder = TempDir::new().unwrap();
    let (node, stored) = start(folder.path()).await;
    let mut subject = Subject { replica: replica(&node, &stored, LogId(100)).await, model: &mut Model::default() };
    subject.replica.raft.wait_for_lead(|lead| lead.is_some()).await;
    let record = |value| Record { key: Some("key".into()), value, timestamp_ms: 0, headers: vec![] };
    for value in [Some("value".into()), None] {
        subject.append(vec![record(value)], Compression::None).await;
    }
    subject.replica.commit(Command::Compact(Order { horizon: 2, expired: 2 })).await.unwrap();

    let (cleaner, kept) = (Cleaner::once(Default::default()), vec![(1, record(None))]);
    for (delete_retention_ms, left) in [(3_600_000, kept.clone()), (i64::MAX, kept), (0, vec![])] {
        let settings = Compaction { delete_retention_ms, min_lag_ms: 0, max_lag_ms: 0, min_dirty_ratio: 0.0 };
        subject.replica.cleanup.send_modify(|cleanup| cleanup.compaction = Some(settings));
        while carry_out(&subject.replica, &cleaner).await.unwrap().is_zero() {}
        assert_eq!(subject.read_from(0, LIMIT).await, left);
    }
    node.stop().await;
}

/// Runs a node three times on one folder, with a seeded script for each partition. Shrinking those would take too long.
fn play(step: impl Strategy<Value = Step>) {
    let scripts = prop::collection::vec(prop::collection::vec(step, 0..25), PARTITIONS);
    let mut runner = TestRunner::deterministic();
    let (folder, mut models) = (TempDir::new().unwrap(), [(); PARTITIONS].map(|()| Model::default()));
    for _ in 0..3 {
        let scripts = scripts.new_tree(&mut runner).unwrap().current();
        Runtime::new().unwrap().block_on(async {
            let (node, stored) = start(folder.path()).await;
            let partitions = (100..).zip(&mut models).zip(scripts);
            let playing = partitions.map(async |((id, model), steps)| {
                Subject { replica: replica(&node, &stored, LogId(id)).await, model }.play(steps).await;
            });
            time::timeout(Duration::from_secs(120), join_all(playing)).await.expect("a script hangs");
            node.stop().await;
        });
    }
}

/// A node that is nothing but Raft and storage. No cleaner runs on its replicas.
async fn start(folder: &Path) -> (Arc<Node>, Vec<RaftGroup<PartitionState>>) {
    let config = Config { node: NodeId(1), peers: BTreeMap::new(), listener: None, move_rate: 1, tls: None };
    let node = Node::start(Arc::new(Storage::open(folder).unwrap()), config).await.unwrap();
    let stored = node.open_stored().await.unwrap();
    node.serve(Router::default().into_handler());
    (node, stored)
}

async fn replica(node: &Node, stored: &[RaftGroup<PartitionState>], log: LogId) -> Replica {
    let me = ReplicaId { node: node.id(), incarnation: node.incarnation(), placement: 0 };
    let machine = PartitionState::new(Offset(0), 0);
    let new = NewReplica { log, topic: TopicId(1), replica: me, initial_voters: vec![me], machine };
    let raft = match stored.iter().find(|raft| raft.log().id() == log) {
        Some(raft) => raft.clone(),
        None => node.create(vec![new]).await.unwrap().remove(0),
    };
    Replica::new(raft, BlockingPool::new(1))
}

struct Subject<'a> {
    replica: Replica,
    model: &'a mut Model,
}

impl Subject<'_> {
    async fn play(mut self, steps: Vec<Step>) {
        self.replica.raft.wait_for_lead(|lead| lead.is_some()).await;
        self.check().await;
        for step in steps {
            self.take(step).await;
            Pass::new(&self.replica, 1).unwrap().drop_trimmed().await.unwrap();
            self.check().await;
        }
        let log = self.replica.raft.log();
        while log.indexes().start < log.compacted_section().head().released && !log.indexes().is_empty() {
            time::sleep(Duration::from_millis(50)).await;
        }
        self.check().await;
    }

    async fn take(&mut self, step: Step) {
        match step {
            Step::Append(records, codec) => self.append(records, codec).await,
            Step::Trim(count) => {
                self.model.trim(self.model.end.min(self.model.start + count));
                self.replica.trim(Position::Offset(Offset(self.model.start))).await.unwrap();
            }
            Step::Retain { age_ms, bytes } => {
                let retention = Retention { age: Some(Duration::from_millis(age_ms)), bytes: Some(bytes) };
                let (lead, now_ms) = (self.replica.lead().unwrap(), self.now_ms());
                let (start, _) = retention.cut(&self.replica, &lead.view, Calendar::at(now_ms)).await.unwrap();
                self.replica.trim_to(start, &lead).await.unwrap();
                self.model.retain(now_ms - age_ms as i64, bytes);
            }
            Step::Compact { spared, max_keys, cut_off_after } => {
                let horizon = self.model.batches.iter().rev().nth(spared).map_or(0, |batch| batch.next_offset);
                self.model.compact(horizon);
                self.carry_out(Order { horizon, expired: 0 }, max_keys, cut_off_after).await;
            }
            Step::ExpireTombstones => {
                let never = i64::MAX;
                let settings =
                    Compaction { delete_retention_ms: 0, min_lag_ms: never, max_lag_ms: never, min_dirty_ratio: 1.0 };
                let view = self.replica.applied();
                let (order, _) =
                    Schedule::default().review(&self.replica, &settings, &view, Calendar::at(never - 1)).await.unwrap();
                self.model.expire_tombstones(self.model.horizon);
                self.carry_out(order.unwrap_or_default(), 1, 2).await;
            }
        }
    }

    /// The clock goes on by a millisecond with each offset.
    fn now_ms(&self) -> i64 {
        self.model.end as i64
    }

    async fn append(&mut self, records: Vec<Record>, codec: Compression) {
        let mut builder = BatchBuilder::new();
        records.iter().for_each(|record| builder.push(record));
        let (batch, time_ms) = (builder.finish(codec, None), self.now_ms());
        let (bytes, max_timestamp_ms) = (batch.size() as u32, batch.max_timestamp_ms());
        let append = Append { records: batch.record_count(), bytes, max_timestamp_ms, time_ms, ..Append::default() };
        let (command, payload) = (Command::Append(append).into_bytes(), batch.as_bytes().clone());
        self.replica
            .propose(Prepared { command, payload, min_in_sync: 1, full_at_bytes: None }, None)
            .unwrap()
            .await
            .unwrap();
        self.model.append(records, batch, time_ms);
    }

    async fn carry_out(&self, order: Order, max_keys: usize, mut waits: usize) {
        self.replica.commit(Command::Compact(order)).await.unwrap();
        let pass = || Pass::new(&self.replica, max_keys).unwrap().run();
        {
            let mut first = pin!(pass());
            let cut_off = poll_fn(|context| match waits.checked_sub(1) {
                Some(left) => {
                    waits = left;
                    first.as_mut().poll(context)
                }
                None => Poll::Ready(Ok(())),
            });
            cut_off.await.unwrap();
        }
        self.replica.raft.log().flush().await.unwrap();
        let expected = latest_values(self.model.records_from(self.model.start));
        assert_eq!(latest_values(self.read_from(self.model.start, LIMIT).await), expected, "after a partial pass");
        pass().await.unwrap();
        assert!(!Pass::new(&self.replica, max_keys).unwrap().has_work());
    }

    async fn check(&self) {
        let Model { start, end, .. } = *self.model;
        for (from, max_bytes) in [(start, LIMIT), (start.midpoint(end), 0), (end.saturating_sub(1).max(start), 0)] {
            assert_eq!(self.read_from(from, max_bytes).await, self.model.records_from(from));
        }
        if start > 0 {
            let refusal = self.replica.fetch(Offset(start - 1), 0).await.unwrap_err();
            assert_eq!(refusal.kind, ErrorKind::OffsetOutOfRange { start: Offset(start), end: Offset(end) });
        }
        let newest_ms = self.model.records_from(start).iter().map(|(_, it)| it.timestamp_ms).max().unwrap_or(0);
        let by_time = [0, 70, 95].map(|time_ms| (Position::Time(time_ms), time_ms));
        for (position, time_ms) in by_time.into_iter().chain([(Position::MaxTimestamp, newest_ms)]) {
            let found = self.replica.locate(position, Isolation::Committed).await.unwrap();
            let first = self.model.records_from(start).into_iter().find(|(_, it)| it.timestamp_ms >= time_ms);
            assert_eq!(found.offset.0, first.map_or(end, |(offset, _)| offset));
            assert_eq!((found.extent.log_start_offset.0, found.extent.high_watermark.0), (start, end));
            assert_eq!(found.extent.size_bytes, self.model.bytes());
        }
    }

    /// Moves on as a Kafka consumer does: only by the batches that it is given.
    async fn read_from(&self, from: u64, max_bytes: usize) -> Vec<(u64, Record)> {
        let (mut next, mut records) = (from, Vec::new());
        while next < self.model.end {
            let batches = self.replica.fetch(Offset(next), max_bytes).await.unwrap().batches;
            assert!(!batches.is_empty(), "the fetch at {next} does not move on");
            for stored in batches {
                let (base, batch) = (stored.base_offset.0, Batch::parse(stored.bytes).unwrap());
                batch.verify_checksum().unwrap();
                let decoded = batch.records(LIMIT).unwrap().map(Result::unwrap);
                records.extend(decoded.map(|(delta, record)| (base + u64::from(delta), record)));
                next = base + u64::from(batch.last_offset_delta()) + 1;
            }
        }
        records.retain(|(offset, _)| *offset >= from);
        records
    }
}

/// The table that a consumer would build.
fn latest_values(records: Vec<(u64, Record)>) -> BTreeMap<bytes::Bytes, bytes::Bytes> {
    let latest: BTreeMap<_, _> = records.into_iter().filter_map(|(_, it)| Some((it.key?, it.value))).collect();
    latest.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}
