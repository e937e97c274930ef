//! Batches whose payloads skip the WAL.

use flotilla_host as host;

use super::*;
use crate::engine::rocksdb::synced_writes;

const MIB: usize = 1 << 20;

/// Of a mebibyte each, in one write.
fn append(log: &Log, tag: u64, indexes: std::ops::Range<u64>) {
    log.append(indexes.map(|index| (LogIndex(index), entry(tag, MIB))).collect(), Result::unwrap);
}

fn mebibytes(folder: &Path, name_part: &str) -> usize {
    files(folder, name_part).iter().map(|path| fs::metadata(path).unwrap().len() as usize).sum::<usize>() / MIB
}

/// The first byte of each payload, after the folder is opened again.
fn stored_tags(folder: &Path) -> Vec<u8> {
    let storage = Storage::open(folder).unwrap();
    let entries = tokio::runtime::Runtime::new().unwrap().block_on(read_all(&storage.logs()[0]));
    entries.values().map(|entry| entry.payload[0]).collect()
}

#[test]
fn a_large_batch_is_written_once_and_a_small_one_goes_to_the_wal() {
    let folder = TempDir::new().unwrap();
    let storage = Storage::open(folder.path()).unwrap();
    let log = only_log(&storage);
    append(&log, 1, 0..5);
    log.flush().wait().unwrap();
    append(&log, 2, 5..7);
    log.flush().wait().unwrap();
    assert_eq!([".blob", ".log"].map(|kind| mebibytes(folder.path(), kind)), [5, 2]);
    drop((log, storage));
    assert_eq!(stored_tags(folder.path()), [1, 1, 1, 1, 1, 2, 2]);
}

#[test]
fn a_topic_with_large_buffers_keeps_to_the_wal() {
    let folder = TempDir::new().unwrap();
    let storage = Storage::open(folder.path()).unwrap();
    let mut settings = flotilla_base::Settings::default();
    settings.set("write.buffer.size", "64MiB").unwrap();
    storage.tune(&[(TopicId(1), settings)]).unwrap();
    let log = only_log(&storage);
    append(&log, 1, 0..5);
    log.flush().wait().unwrap();
    assert_eq!([".blob", ".log"].map(|kind| mebibytes(folder.path(), kind)), [0, 5]);
}

#[test]
fn entries_that_replace_others_in_the_same_batch_are_kept() {
    let folder = TempDir::new().unwrap();
    let storage = Storage::open(folder.path()).unwrap();
    let log = only_log(&storage);
    append(&log, 1, 0..2);
    let resume = hold_writer(&log);
    log.truncate(LogIndex(1));
    append(&log, 2, 1..6);
    drop(resume);
    drop((log, storage));
    assert_eq!(stored_tags(folder.path()), [1, 2, 2, 2, 2, 2]);
}

/// A closed folder with a bulk batch of five entries, and the count of synced writes and the MANIFEST as they were
/// before it.
fn after_a_bulk_batch() -> (TempDir, [(PathBuf, Vec<u8>); 2]) {
    let folder = TempDir::new().unwrap();
    let storage = Storage::open(folder.path()).unwrap();
    let log = only_log(&storage);
    let paths = [synced_writes::FILE, "MANIFEST-"].map(|name| newest(folder.path(), name));
    let before = paths.map(|path| (path.clone(), fs::read(path).unwrap()));
    append(&log, 1, 0..5);
    log.flush().wait().unwrap();
    (folder, before)
}

#[tokio::test]
async fn payloads_whose_headers_a_crash_took_are_deleted() {
    let (folder, [(synced_writes, count), _]) = host::blocking(after_a_bulk_batch).await;
    fs::write(newest(folder.path(), ".log"), "").unwrap();
    fs::write(synced_writes, count).unwrap();

    let storage = Storage::open(folder.path()).unwrap();
    let log = storage.logs().remove(0);
    assert!(log.indexes().is_empty());
    log.flush().await.unwrap();
    assert!(log.payloads(vec![LogIndex(0)]).await.unwrap().is_empty());
}

#[tokio::test]
async fn payloads_that_a_shortened_manifest_has_lost_are_damage() {
    let (folder, [_, (manifest, earlier)]) = host::blocking(after_a_bulk_batch).await;
    fs::write(manifest, earlier).unwrap();
    assert!(matches!(Storage::open(folder.path()), Err(Error::Corrupt(cause)) if cause.contains("MANIFEST-")));

    // A folder of release 0.1.0 has no note of the file's length.
    fs::remove_file(newest(folder.path(), "EXTENT")).unwrap();
    let storage = Storage::open(folder.path()).unwrap();
    assert!(matches!(storage.logs()[0].payloads(vec![LogIndex(0)]).await, Err(Error::Corrupt(_))));
    assert!(matches!(storage.failed().await, Error::Corrupt(_)));
}

#[tokio::test]
async fn a_reader_that_is_no_longer_polled_holds_up_no_other() {
    let (folder, _) = host::blocking(after_a_bulk_batch).await;
    let storage = Storage::open(folder.path()).unwrap();
    let log = storage.logs().remove(0);
    append(&log, 2, 5..6);
    let mut frozen = Vec::from_iter((0..64).map(|_| Box::pin(log.payloads(vec![LogIndex(0)]))));
    for read in &mut frozen {
        let _ = read.as_mut().poll(&mut std::task::Context::from_waker(std::task::Waker::noop()));
    }
    let read = tokio::time::timeout(std::time::Duration::from_secs(60), log.payloads(vec![LogIndex(1)])).await;
    assert_eq!(read.unwrap().unwrap(), [entry(1, MIB).payload]);
}
