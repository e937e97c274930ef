//! Segment files: what RocksDB makes of them, and what a start makes of a torn or damaged one.

use super::*;
use crate::{
    engine::{Engine, Frame, Reach, Series, Source},
    format1::migration,
    maintenance::{drop_and_seal, scrub},
};

const BUSY_BYTES: usize = 200_000;

fn format_2(folder: &Path) -> (Storage, Arc<Log>) {
    let storage = with_cache(folder, 0);
    storage.raise_level(FeatureLevel::V2).unwrap();
    let log = only_log(&storage);
    (storage, log)
}

fn append(log: &Log, index: u64) {
    let (flush, done) = Flush::new();
    log.append(vec![(LogIndex(index), entry(index, BUSY_BYTES))], done);
    flush.wait().unwrap();
}

fn open_segment(folder: &Path) -> PathBuf {
    let files = fs::read_dir(folder.join("rocksdb/open")).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some()).max().unwrap()
}

/// A folder whose log has three frames, none of which the catalog knows of, with its file's lengths after each.
fn three_frames() -> (TempDir, [usize; 3]) {
    let folder = TempDir::new().unwrap();
    let (_storage, log) = format_2(folder.path());
    let lengths = [0, 1, 2].map(|index| {
        append(&log, index);
        fs::metadata(open_segment(folder.path())).unwrap().len() as usize
    });
    (folder, lengths)
}

fn edit(folder: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(open_segment(folder)).unwrap();
    change(&mut bytes);
    fs::write(open_segment(folder), bytes).unwrap();
}

/// The hints are never synced, so a power cut may take them.
fn lose_hints(folder: &Path) {
    fs::remove_file(folder.join("rocksdb/open/SYNCED")).unwrap();
}

#[test]
fn a_last_frame_that_is_torn_in_any_way_is_cut_off() {
    let tears: [fn(&mut Vec<u8>, usize); 4] = [
        |bytes, start| bytes.truncate(start + 5),
        |bytes, start| bytes.truncate(start + 9000),
        |bytes, start| bytes[start..start + 4096].fill(0),
        |bytes, start| bytes[start + 8192..start + 12_288].fill(0),
    ];
    for tear in tears {
        let (folder, lengths) = three_frames();
        lose_hints(folder.path());
        edit(folder.path(), |bytes| tear(bytes, lengths[1]));
        let (_storage, log) = format_2(folder.path());
        assert_eq!((log.indexes(), log.damage()), (LogIndex(0)..LogIndex(2), vec![]));
        append(&log, 2);
        assert_eq!(block_on(read_all(&log)).len(), 3);
    }
}

#[test]
fn a_synced_frame_that_is_damaged_or_lost_is_reported_until_it_is_mended() {
    for (has_hints, damaged_frame, is_cut) in [(true, 2, false), (true, 1, true), (false, 1, false)] {
        let (folder, lengths) = three_frames();
        let at = lengths[damaged_frame] - 100;
        edit(folder.path(), |bytes| if is_cut { bytes.truncate(at) } else { bytes[at] ^= 1 });
        if !has_hints {
            lose_hints(folder.path());
        }
        drop(format_2(folder.path()));
        let (storage, log) = format_2(folder.path());
        let [damage] = &log.damage()[..] else { panic!("{:?}", log.damage()) };
        assert_eq!(damage.entries, LogIndex(0)..LogIndex(3));
        assert!(damage.cause.contains(".sst") && storage.damaged_logs().borrow().contains(&log.id()));
        let index = LogIndex(damaged_frame as u64);
        assert!(matches!(block_on(log.payloads(vec![index])), Err(Error::Damaged(_))));

        append(&log, 3);
        let entries = BTreeMap::from_iter((0..4).map(|index| (LogIndex(index), entry(index, BUSY_BYTES))));
        for copy in entries.clone().into_iter().take(3) {
            block_on(log.mend(damage.segment, vec![copy], Vec::new(), 0)).unwrap();
        }
        assert!(block_on(read_all(&log)) == entries && storage.damaged_logs().borrow().is_empty());
        drop_and_seal(&storage.logs);
        assert_eq!(storage.scrub().wait().unwrap().damaged, []);
    }
}

#[test]
fn a_folder_counts_its_frames_among_its_writes() {
    let folder = TempDir::new().unwrap();
    let (storage, log) = format_2(folder.path());
    append(&log, 0);
    let before = storage.awaited_writes();
    append(&log, 1);
    let after = storage.awaited_writes();
    drop((storage, log));
    assert!(before < after && after <= format_2(folder.path()).0.writes_at_opening());
}

/// Appends enough to close the open segment, and waits until that is on disk.
fn close_segment(storage: &Storage, log: &Log) {
    let mut settings = flotilla_base::Settings::default();
    settings.set("retention.bytes", "8MiB").unwrap();
    storage.tune(&[(log.topic(), settings)]).unwrap();
    let is_open = || log.site.places.lock().segments().last().is_none_or(|last| last.is_growing());
    for index in log.indexes().end.0.. {
        append(log, index);
        log.flush().wait().unwrap();
        if !is_open() {
            return;
        }
    }
}

#[test]
fn a_paced_scrub_resumes_where_it_stopped_and_finds_damage_but_none_in_a_segment_that_grows_under_it() {
    let folder = TempDir::new().unwrap();
    let (storage, log) = format_2(folder.path());
    close_segment(&storage, &log);
    let first_bytes = storage.statistics().segment_bytes;
    close_segment(&storage, &log);
    edit(folder.path(), |bytes| bytes[300_000] ^= 1);
    append(&log, log.indexes().end.0);

    let scrubbed = || storage.statistics().scrubbed_bytes;
    let mut rested = std::time::Duration::ZERO;
    let mut stop_in_the_second = |rest| {
        rested += rest;
        if scrubbed() > first_bytes { Err(Error::Closed) } else { Ok(()) }
    };
    assert!(scrub::pass_if_due(&storage.logs, &mut stop_in_the_second).is_err());
    assert_eq!(rested.as_millis() as u64, scrubbed() * 1000 / (8 << 20));
    log.flush().wait().unwrap();
    assert_eq!((log.damage(), storage.statistics().last_scrub), (vec![], None));

    let mut has_grown = false;
    let mut seal_the_third = |_| {
        if !std::mem::replace(&mut has_grown, true) {
            close_segment(&storage, &log);
            drop_and_seal(&storage.logs);
        }
        Ok(())
    };
    scrub::pass_if_due(&storage.logs, &mut seal_the_third).unwrap();
    log.flush().wait().unwrap();
    assert_eq!(Vec::from_iter(log.damage().iter().map(|damage| damage.entries.start)), [LogIndex(6)]);
    assert!(scrubbed() < storage.statistics().segment_bytes && storage.statistics().last_scrub.is_some());
    scrub::pass_if_due(&storage.logs, &mut |_| panic!("the next pass is due in a day")).unwrap();
}

#[test]
fn damage_that_a_migration_meets_stops_no_node_and_is_mended_like_any_other() {
    let folder = TempDir::new().unwrap();
    let storage = with_cache(folder.path(), 0);
    (0..3).for_each(|index| append(&only_log(&storage), index));
    drop(storage);
    drop(Storage::open(folder.path()).unwrap());
    let mut blob = fs::read(newest(folder.path(), ".blob")).unwrap();
    blob[300_000] ^= 1;
    fs::write(newest(folder.path(), ".blob"), blob).unwrap();

    let (storage, log) = format_2(folder.path());
    let migrate = || migration::run(storage.shared.format1.as_ref().unwrap(), &storage.logs).unwrap();
    migrate();
    let [damage] = &log.damage()[..] else { panic!("{:?}", log.damage()) };
    assert!(matches!(block_on(log.payloads(vec![LogIndex(1)])), Err(Error::Damaged(_))));
    assert_eq!(storage.statistics().migration.unwrap().logs_left, 1);

    let entries = Vec::from_iter((0..3).map(|index| (LogIndex(index), entry(index, BUSY_BYTES))));
    block_on(log.mend(damage.segment, entries.clone(), Vec::new(), 0)).unwrap();
    migrate();
    assert!(storage.statistics().migration.is_none() && block_on(read_all(&log)).into_iter().eq(entries));
}

#[test]
fn a_replacement_of_a_compacted_section_is_refused_when_the_disk_has_no_room_for_it() {
    let folder = TempDir::new().unwrap();
    let storage =
        Storage::open_tuned(folder.path(), Tuning { disk_reserve_bytes: Some(u64::MAX), ..Tuning::default() });
    let storage = storage.unwrap();
    assert!(matches!(only_log(&storage).compacted_section().replace().unwrap().put(vec![item(1)]), Err(Error::Full)));
}

fn values() -> impl Strategy<Value = Vec<(u64, usize)>> {
    prop::collection::vec((1..300u64, prop_oneof![8 => 0..200usize, 1 => 0..70_000usize]), 0..40)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    /// The file is written here, and after the sealing it is RocksDB that reads it.
    #[test]
    fn rocksdb_reads_a_sealed_segment_as_it_was_written(
        frames in prop::collection::vec([values(), values(), values()], 1..5),
        wanted in (0..9000u64, 1..9000u64),
    ) {
        let folder = TempDir::new().unwrap();
        let (storage, _) = format_2(folder.path());
        let (engine, mut all, mut bytes): (&dyn Engine, [Vec<(u64, Bytes)>; 3], _) = (&*storage.engine, Default::default(), 0);
        for mut series in frames {
            series[0].push((1, 10));
            let [headers, payloads, rows] = std::array::from_fn(|at| {
                let first = all[at].len();
                for (gap, size) in &series[at] {
                    let number = all[at].last().map_or(0, |(last, _)| *last) + gap;
                    all[at].push((number, vec![number as u8; *size].into()));
                }
                all[at][first..].to_vec()
            });
            bytes = engine.append(99, Reach { bytes, ..Reach::default() }, &Frame { headers, payloads, rows }).unwrap();
        }
        for is_sealed in [false, true] {
            if is_sealed {
                engine.seal(&[(99, bytes)]).remove(0).unwrap();
            }
            engine.verify(Some((99, bytes)), &mut |_| Ok(())).unwrap();
            for numbers in [0..u64::MAX, wanted.0..wanted.0 + wanted.1] {
                for (series, written) in [Series::Headers, Series::Payloads, Series::Rows].into_iter().zip(&all) {
                    let mut read = Vec::new();
                    engine.scan(Source::Segment(99, bytes), series, numbers.clone(), &mut |number, value| {
                        read.push((number, Bytes::copy_from_slice(value)));
                        true
                    }).unwrap();
                    prop_assert!(read.iter().eq(written.iter().filter(|(number, _)| numbers.contains(number))));
                }
            }
        }
    }
}

#[test]
fn work_that_comes_after_a_deletion_finds_no_damage() {
    let folder = TempDir::new().unwrap();
    let (storage, log) = format_2(folder.path());
    log.append(vec![(LogIndex(0), entry(0, 1000))], Result::unwrap);
    storage.delete_logs(&[log.id()].into()).unwrap();

    assert!(matches!(log.site.work(|site| site.move_tail()).wait(), Err(Error::Replaced)));
    // A busy log's append first moves its tail.
    append(&log, 1);
    append(&only_log(&storage), 0);
}
