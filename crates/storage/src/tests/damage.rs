//! Damage to the WAL and the MANIFEST, at the places where RocksDB alone would not notice it.

use super::*;
use crate::engine::rocksdb::synced_writes;

const HEADER_BYTES: usize = 7;

fn append(log: &Log, index: u64) {
    log.append(vec![(LogIndex(index), entry(index, 1000))], Result::unwrap);
    log.flush().wait().unwrap();
}

/// A closed folder with ten synced entries in its WAL.
fn written() -> TempDir {
    let folder = TempDir::new().unwrap();
    let storage = Storage::open(folder.path()).unwrap();
    let log = only_log(&storage);
    (0..10).for_each(|index| append(&log, index));
    folder
}

#[track_caller]
fn assert_refused(folder: &Path, damage: &str) {
    let refusal = Storage::open(folder).err();
    assert!(matches!(refusal, Some(Error::Corrupt(_))), "{damage}: {refusal:?}");
}

/// Where each record of a file of one block begins.
fn records(file: &[u8]) -> Vec<usize> {
    let next = |at: &usize| Some(at + HEADER_BYTES + usize::from(u16::from_le_bytes([file[at + 4], file[at + 5]])));
    std::iter::successors(Some(0), |at| next(at).filter(|next| *next < file.len())).collect()
}

#[test]
fn damage_to_any_bit_of_a_header_is_refused_and_the_folder_is_left_as_it_was() {
    let folder = written();
    for path in [newest(folder.path(), ".log"), newest(folder.path(), "MANIFEST-")] {
        let sound = fs::read(&path).unwrap();
        let records = records(&sound);
        for start in [records[0], records[records.len() / 2], records[records.len() - 1]] {
            // From the last byte of the CRC to the first of the body.
            for bit in 3 * 8..(HEADER_BYTES + 1) * 8 {
                let mut damaged = sound.clone();
                damaged[start + bit / 8] ^= 1 << (bit % 8);
                fs::write(&path, damaged).unwrap();
                assert_refused(folder.path(), &format!("bit {bit} of the record at {start} of {}", path.display()));
            }
        }
        fs::write(path, sound).unwrap();
    }
    assert_eq!(Storage::open(folder.path()).unwrap().logs()[0].indexes(), LogIndex(0)..LogIndex(10));
}

#[test]
fn damage_that_shortens_the_wal_is_refused_every_time() {
    let folder = written();
    let wal = newest(folder.path(), ".log");
    let sound = fs::read(&wal).unwrap();
    fs::write(wal, &sound[..*records(&sound).last().unwrap()]).unwrap();
    assert_refused(folder.path(), "the first start");
    assert_refused(folder.path(), "the second start");
}

#[test]
fn damage_to_the_count_of_synced_writes_alone_is_harmless() {
    let folder = written();
    let path = newest(folder.path(), synced_writes::FILE);
    let mut synced_writes = fs::read(&path).unwrap();
    synced_writes[0] ^= 1;
    fs::write(path, synced_writes).unwrap();
    assert_eq!(Storage::open(folder.path()).unwrap().logs()[0].indexes(), LogIndex(0)..LogIndex(10));
}

#[test]
fn a_torn_last_write_is_dropped() {
    for kept_bytes in [1, HEADER_BYTES, 500] {
        let folder = written();
        let storage = Storage::open(folder.path()).unwrap();
        let (wal, synced_writes) = (newest(folder.path(), ".log"), newest(folder.path(), synced_writes::FILE));
        let (synced_bytes, count) = (fs::read(&wal).unwrap().len(), fs::read(&synced_writes).unwrap());
        append(&storage.logs()[0], 10);
        drop(storage);

        // The power failed before that write's fsync returned.
        fs::write(&wal, &fs::read(&wal).unwrap()[..synced_bytes + kept_bytes]).unwrap();
        fs::write(synced_writes, count).unwrap();
        assert_eq!(Storage::open(folder.path()).unwrap().logs()[0].indexes(), LogIndex(0)..LogIndex(10));
    }
}
