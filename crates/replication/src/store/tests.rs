use std::sync::Arc;

use bytes::Bytes;
use flotilla_base::{FeatureLevel, LogId, LogIndex, ReplicaId, TopicId};
use flotilla_storage::{Row, Storage};
use futures::stream;
use openraft::{
    EntryPayload, RaftLogReader, StorageError,
    storage::{IOFlushed, RaftLogStorage, RaftStateMachine},
    testing::log::{StoreBuilder, Suite},
};
use tempfile::TempDir;
use tokio::sync::Mutex;

use super::*;
use crate::{
    Committed, NewReplica, StateMachine, Undecodable,
    machine::loader,
    types::{self, Data, Entry, Types},
};

/// Counts its commands, and adds a row for each. A command that is not empty names the first entry to keep. From level 2
/// on, a command counts ten times.
#[derive(Default)]
struct Counter {
    count: u8,
    is_raised: bool,
    keep_from: Option<u8>,
}

impl StateMachine for Counter {
    const KIND: &'static str = "counter";
    type Outcome = ();
    type View = ();

    fn apply(&mut self, entry: Committed<'_>) -> Result<((), Option<Row>), Undecodable> {
        self.keep_from = entry.command.first().copied().or(self.keep_from);
        self.count += if self.is_raised { 10 } else { 1 };
        Ok(((), Some(Row { key: u64::from(self.count) - 1, value: Bytes::new() })))
    }

    fn raise_level(&mut self, _: FeatureLevel) {
        self.is_raised = true;
    }

    fn view(&self) {}

    fn first_needed(&self) -> Option<LogIndex> {
        self.keep_from.map(|index| LogIndex(index.into()))
    }

    fn next_row(&self) -> u64 {
        self.count.into()
    }

    fn save(&self) -> Bytes {
        [self.count, self.is_raised.into()].into_iter().chain(self.keep_from).collect()
    }

    fn load(saved: &[u8]) -> Result<Self, Undecodable> {
        Ok(Self { count: saved[0], is_raised: saved[1] == 1, keep_from: saved.get(2).copied() })
    }
}

async fn open(folder: &TempDir) -> (Storage, LogStore, Applier) {
    let storage = Storage::open(folder.path()).unwrap();
    let replica = ReplicaId::default();
    let new =
        NewReplica { log: LogId(1), topic: TopicId(1), replica, initial_voters: vec![], machine: Counter::default() };
    let (log, storage) =
        flotilla_host::blocking(|| (storage.create_logs(vec![new.into_log()]).unwrap().remove(0), storage)).await;
    let replica = Arc::new(Replica::open(log, loader::<Counter>()).unwrap());
    (storage, LogStore(replica.clone()), Applier::new(replica, Arc::new(Mutex::new(())).lock_owned().await))
}

struct Builder;

impl StoreBuilder<Types, LogStore, Applier, (Storage, TempDir)> for Builder {
    async fn build(&self) -> Result<((Storage, TempDir), LogStore, Applier), StorageError<Types>> {
        let folder = TempDir::new().unwrap();
        let (storage, store, applier) = open(&folder).await;
        Ok(((storage, folder), store, applier))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_store_passes_openrafts_suite() {
    Suite::test_all(Builder).await.unwrap();
}

async fn commit(store: &mut LogStore, applier: &mut Applier, commands: &[&'static [u8]]) {
    for &command in commands {
        commit_data(store, applier, Data::Command { command: command.into(), payload: "payload".into() }).await;
    }
}

async fn commit_data(store: &mut LogStore, applier: &mut Applier, data: Data) {
    let entry = Entry { log_id: types::entry_id(1, store.0.log.indexes().end.0), payload: EntryPayload::Normal(data) };
    store.append([entry.clone()], IOFlushed::noop()).await.unwrap();
    applier.apply(stream::iter([Ok((entry, None))])).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_changes_rules_at_the_same_entry_and_a_checkpoint_keeps_the_level() {
    let folder = TempDir::new().unwrap();
    let (storage, mut store, mut applier) = open(&folder).await;
    commit(&mut store, &mut applier, &[&[], &[]]).await;
    commit_data(&mut store, &mut applier, Data::Level(FeatureLevel::V2)).await;
    commit(&mut store, &mut applier, &[&[], &[2]]).await;
    assert_eq!(store.0.inspect::<Counter>().await.unwrap().machine.count, 22);

    // Each snapshot is replayed from the one before. The first ends before the level's entry, and the second after it.
    let snapshot = store.0.build_snapshot().await.unwrap();
    assert_eq!((snapshot.level, Counter::load(&snapshot.machine).unwrap().count), (None, 2));
    commit(&mut store, &mut applier, &[&[4]]).await;
    let snapshot = store.0.build_snapshot().await.unwrap();
    assert_eq!((snapshot.level, Counter::load(&snapshot.machine).unwrap().count), (Some(2), 12));
    drop((store, applier, storage));

    let (_storage, store, _) = open(&folder).await;
    assert_eq!(store.0.state.read().level, FeatureLevel::V2);
    assert_eq!(store.0.inspect::<Counter>().await.unwrap().machine.count, 32);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_holds_the_state_at_the_purge_point() {
    let folder = TempDir::new().unwrap();
    let (_storage, mut store, mut applier) = open(&folder).await;
    for (commands, keep_from) in [([&[][..], &[], &[], &[2]], 2), ([&[], &[], &[], &[5]], 5)] {
        commit(&mut store, &mut applier, &commands).await;
        assert!(store.0.snapshot_is_due());
        let snapshot = store.0.build_snapshot().await.unwrap();
        store.purge(types::entry_id(1, keep_from - 1)).await.unwrap();

        assert_eq!(snapshot.applied.unwrap().index, keep_from - 1);
        assert_eq!(u64::from(Counter::load(&snapshot.machine).unwrap().count), keep_from);
        assert_eq!(store.0.log.rows(0, 1).await.unwrap()[0].key, keep_from);
        assert!(!store.0.snapshot_is_due());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_entry_of_every_term_is_found_among_short_and_long_ones() {
    let folder = TempDir::new().unwrap();
    let (_storage, mut store, _) = open(&folder).await;
    let mut last_ids = Vec::new();
    for (term, length) in (1..).zip([1, 3, 500, 1, 1, 70, 2, 2, 2, 1000, 64, 65, 1]) {
        let start = store.0.log.indexes().end.0;
        let blank = |index| Entry { log_id: types::entry_id(term, index), payload: EntryPayload::Blank };
        store.append((start..start + length).map(blank), IOFlushed::noop()).await.unwrap();
        last_ids.push(types::entry_id(term, start + length - 1));
    }
    let all = types::entry_id(1, 0)..=*last_ids.last().unwrap();
    assert_eq!(store.get_key_log_ids(all).await.unwrap(), last_ids);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_begins_at_the_checkpoint() {
    let folder = TempDir::new().unwrap();
    let (storage, mut store, mut applier) = open(&folder).await;
    commit(&mut store, &mut applier, &[&[], &[], &[1]]).await;
    store.0.build_snapshot().await.unwrap();
    store.0.checkpoint().unwrap().await.unwrap();
    commit(&mut store, &mut applier, &[&[]]).await;
    drop((store, applier, storage));

    let (_storage, store, mut applier) = open(&folder).await;
    assert_eq!(applier.applied_state().await.unwrap().0, Some(types::entry_id(1, 2)));
    assert_eq!(store.0.log.indexes().end, LogIndex(4));
}
