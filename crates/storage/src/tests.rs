use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use flotilla_base::{FeatureLevel, LogId, LogIndex, TopicId};
use proptest::{prelude::*, test_runner::RngSeed};
use tempfile::TempDir;

use super::*;

mod bulk;
mod damage;
mod engines;
mod model;
mod pins;
mod segments;

fn with_cache(folder: &Path, cache_bytes: usize) -> Storage {
    let storage = Storage::open(folder).unwrap();
    storage.shared.cache.resize(cache_bytes);
    storage
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Runtime::new().unwrap().block_on(future)
}

fn only_log(storage: &Storage) -> Arc<Log> {
    let log = NewLog { id: LogId(7), topic: TopicId(1), creation: "made".into() };
    storage.create_logs(vec![log]).unwrap().remove(0)
}

fn entry(tag: u64, payload_bytes: usize) -> Entry {
    Entry { header: tag.to_string().into(), payload: vec![tag as u8; payload_bytes].into() }
}

fn files(folder: &Path, name_part: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(folder.join("rocksdb")).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.file_name().unwrap().to_str().unwrap().contains(name_part)).collect()
}

fn newest(folder: &Path, name_part: &str) -> PathBuf {
    files(folder, name_part).into_iter().max().unwrap()
}

async fn read_all(log: &Log) -> BTreeMap<LogIndex, Entry> {
    let (mut all, mut next) = (BTreeMap::new(), LogIndex(0));
    loop {
        let entries = log.read(next..LogIndex(u64::MAX), Parts::Whole, 3000).await.unwrap();
        let Some((last, _)) = entries.last() else { return all };
        next = LogIndex(last.0 + 1);
        all.extend(entries);
    }
}

async fn all_rows(log: &Log) -> Vec<u64> {
    let mut keys = Vec::new();
    loop {
        let rows = log.rows(keys.last().map_or(0, |key| key + 1), 3).await.unwrap();
        if rows.is_empty() {
            return keys;
        }
        keys.extend(rows.iter().map(|row| row.key));
    }
}

fn item(key: u64) -> Item {
    Item { key, row: key.to_string().into(), payload: vec![key as u8; 1000].into() }
}

fn compacted(compacted_section: &CompactedSection) -> Vec<Item> {
    block_on(compacted_section.read(&compacted_section.head(), 0..u64::MAX, Parts::Whole, usize::MAX)).unwrap()
}

fn compacted_items(compacted_section: &CompactedSection, keys: &[u64]) -> Head {
    let mut head = Head { end: 10, ..compacted_section.head() };
    let edit = Edit { put: keys.iter().copied().map(item).collect(), ..Edit::default() };
    compacted_section.edit(&mut head, edit).unwrap().wait().unwrap();
    head
}

#[test]
fn a_compacted_section_is_replaced_whole_or_not_at_all() {
    let folder = TempDir::new().unwrap();
    let storage = Storage::open(folder.path()).unwrap();
    let compacted_section = only_log(&storage).compacted_section().clone();
    let mut old_head = compacted_items(&compacted_section, &[1, 2]);
    let mut overtaken = compacted_section.replace().unwrap();
    overtaken.put(vec![item(3)]).unwrap().wait().unwrap();
    let mut finished = compacted_section.replace().unwrap();
    finished.put(vec![item(4)]).unwrap().wait().unwrap();
    assert!(matches!(overtaken.put(vec![item(5)]), Err(Error::Replaced)));
    drop(overtaken);
    assert_eq!(compacted(&compacted_section), [item(1), item(2)]);

    finished.install(Head { end: 9, ..Head::default() }, "snapshot".into()).unwrap().wait().unwrap();
    assert!(matches!(compacted_section.edit(&mut old_head, Edit::default()), Err(Error::Replaced)));
    let mut unfinished = compacted_section.replace().unwrap();
    unfinished.put(vec![item(6)]).unwrap().wait().unwrap();
    // Closing first keeps the replacement from cleaning up after itself, as a crash would.
    drop((storage, unfinished, compacted_section));

    let storage = Storage::open(folder.path()).unwrap();
    let log = only_log(&storage);
    assert_eq!(log.compacted_section().head(), Head { generation: 1, end: 9, bytes: 1000, ..Head::default() });
    assert_eq!(
        (compacted(log.compacted_section()), log.load(Slot::Snapshot).unwrap()),
        (vec![item(4)], Some("snapshot".into()))
    );
}

#[test]
fn a_folder_has_one_user_at_a_time() {
    let folder = TempDir::new().unwrap();
    let first = Storage::open(folder.path()).unwrap();
    let refusal = Storage::open(folder.path()).err().unwrap().to_string();
    assert!(refusal.contains(&format!("in use by another process (pid {})", std::process::id())), "{refusal}");
    drop(first);
    assert!(Storage::open(folder.path()).is_ok());
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("FORMAT"), "99\n").unwrap();
    assert!(Storage::open(folder.path()).err().unwrap().to_string().contains("has format 99"));
    assert!(!folder.path().join("rocksdb").exists());
}

#[test]
fn the_format_follows_the_feature_level_and_falls_only_when_the_data_is_gone() {
    let folder = TempDir::new().unwrap();
    let format = || fs::read_to_string(folder.path().join("FORMAT")).unwrap();
    let storage = Storage::open(folder.path()).unwrap();
    assert_eq!(format(), "1\n");
    storage.save_identity("node".into()).wait().unwrap();
    storage.raise_level(FeatureLevel::V2).unwrap();
    storage.raise_level(FeatureLevel::V1).unwrap();
    drop(storage);
    assert_eq!(format(), "2\n");
    assert_eq!(Storage::open(folder.path()).unwrap().level(), FeatureLevel::V2);

    fs::remove_dir_all(folder.path().join("rocksdb")).unwrap();
    fs::create_dir(folder.path().join("rocksdb")).unwrap();
    assert_eq!(Storage::open(folder.path()).unwrap().level(), FeatureLevel::V1);
    assert_eq!(format(), "1\n");
}

#[test]
fn a_folder_is_no_copy_when_its_file_system_begins_to_report_birth_times() {
    let folder = TempDir::new().unwrap();
    Storage::open(folder.path()).unwrap().save_identity("node".into()).wait().unwrap();
    let is_copy_with_birth = |birth: u64| {
        let origin = files(folder.path(), "ORIGIN-").remove(0);
        fs::rename(&origin, origin.with_file_name(format!("ORIGIN-{birth}-0"))).unwrap();
        Storage::open(folder.path()).unwrap().is_copy()
    };
    let inode = fs::metadata(files(folder.path(), "ORIGIN-").remove(0)).unwrap().ino();
    assert!(!is_copy_with_birth(inode));
    assert!(is_copy_with_birth(inode + 1));
}

#[test]
fn a_deleted_log_leaves_nothing_behind() {
    let folder = TempDir::new().unwrap();
    let storage = Storage::open(folder.path()).unwrap();
    let log = only_log(&storage);
    log.append(vec![(LogIndex(0), entry(1, 1000))], Result::unwrap);
    log.save(Slot::Vote, "vote".into()).wait().unwrap();
    let mut head = compacted_items(log.compacted_section(), &[1]);
    storage.delete_logs(&[log.id()].into()).unwrap();
    assert!(matches!(log.compacted_section().edit(&mut head, Edit::default()), Err(Error::Replaced)));
    log.save(Slot::Checkpoint, "late".into()).wait().unwrap();
    drop((log, storage));

    let storage = Storage::open(folder.path()).unwrap();
    assert!(storage.logs().is_empty());
    let again = only_log(&storage);
    assert!(again.indexes().is_empty());
    assert_eq!(again.compacted_section().head(), Head::default());
    assert_eq!([Slot::Vote, Slot::Checkpoint].map(|slot| again.load(slot).unwrap()), [None, None]);
}

#[test]
fn topics_that_are_made_together_keep_their_own_buffers_and_go_one_by_one() {
    let folder = TempDir::new().unwrap();
    let storage = Storage::open(folder.path()).unwrap();
    let mut merging = flotilla_base::Settings::default();
    merging.set("min.write.buffer.number.to.merge", "2").unwrap();
    storage.tune(&[(TopicId(1), merging)]).unwrap();
    let new = (0..4).map(|id| NewLog { id: LogId(id), topic: TopicId(id.into()), creation: Bytes::new() });
    for log in storage.create_logs(new.collect()).unwrap() {
        log.append(vec![(LogIndex(log.id().0), entry(0, 10))], Result::unwrap);
    }
    assert!((0..4).all(|topic| storage.awaiting_restart(TopicId(topic)).is_empty()));
    storage.delete_logs(&[LogId(2)].into()).unwrap();
    drop(storage);

    let families = rocksdb::DB::list_cf(&Default::default(), folder.path().join("rocksdb")).unwrap();
    assert_eq!(families.len(), 1 + 3);
    let storage = Storage::open(folder.path()).unwrap();
    assert_eq!(Vec::from_iter(storage.logs().iter().map(|log| log.indexes().start.0)), [0, 1, 3]);
}

#[test]
fn the_pending_writes_of_all_logs_share_one_batch() {
    let folder = TempDir::new().unwrap();
    let storage = Storage::open(folder.path()).unwrap();
    let new = (0..50).map(|id| NewLog { id: LogId(id), topic: TopicId(id as u128 % 2), creation: Bytes::new() });
    let logs = storage.create_logs(new.collect()).unwrap();

    let resume = hold_writer(&logs[0]);
    let before = storage.fsyncs();
    logs.iter().for_each(|log| log.append(vec![(LogIndex(0), entry(0, 1000))], Result::unwrap));
    let flush = logs[0].flush();
    drop(resume);
    flush.wait().unwrap();
    assert_eq!(storage.fsyncs() - before, 1);
}

#[test]
fn a_vote_passes_the_writes_of_other_logs() {
    let folder = TempDir::new().unwrap();
    let storage = Storage::open(folder.path()).unwrap();
    let new = (0..2).map(|id| NewLog { id: LogId(id), topic: TopicId(0), creation: Bytes::new() });
    let [voter, busy] = &storage.create_logs(new.collect()).unwrap()[..] else { panic!() };

    let resume = hold_writer(busy);
    voter.append(vec![(LogIndex(0), entry(0, 10))], Result::unwrap);
    // The writer is held again by this one, and so must have written the vote before it.
    let (release, held) = std::sync::mpsc::channel::<()>();
    busy.append(vec![(LogIndex(0), entry(0, 17 << 20))], move |_| assert!(held.recv().is_err()));
    let vote = voter.save_first(Slot::Vote, "vote".into());
    drop(resume);
    vote.wait().unwrap();
    assert_eq!(voter.load(Slot::Vote).unwrap().unwrap(), "vote");
    drop(release);
}

/// Keeps the writer inside a callback until the result is dropped.
fn hold_writer(log: &Log) -> std::sync::mpsc::Sender<()> {
    let (entered, resume) = (std::sync::mpsc::channel(), std::sync::mpsc::channel());
    log.append(Vec::new(), move |_| {
        entered.0.send(()).unwrap();
        resume.1.recv().unwrap_err();
    });
    entered.1.recv().unwrap();
    resume.0
}

#[test]
fn payloads_that_nobody_is_expected_to_read_leave_the_cache_and_are_read_from_the_disk() {
    let folder = TempDir::new().unwrap();
    let storage = Storage::open(folder.path()).unwrap();
    let (log, entries) = (only_log(&storage), Vec::from_iter((0..3).map(|tag| (LogIndex(tag), entry(tag, 50_000)))));
    for (entry, has_readers) in entries.iter().zip([false, false, true]) {
        log.expect_readers(has_readers);
        log.append(vec![entry.clone()], drop);
    }
    block_on(log.flush()).unwrap();
    assert!((50_000..60_000).contains(&storage.statistics().cached_bytes));

    let disk_reads = storage.statistics().disk_reads;
    assert_eq!(block_on(log.read(log.indexes(), Parts::Headers, usize::MAX)).unwrap().len(), 3);
    assert_eq!(storage.statistics().disk_reads, disk_reads);
    assert_eq!(Vec::from_iter(block_on(read_all(&log))), entries);
}
