//! Holds the keys, the values and the files of a data folder to what each release wrote.
//!
//! The files in this crate's `pins` folder list what a folder holds after [`write_one_of_everything`]. A line has a
//! column family or the word `file`, a key or a file's name, and the exact content, percent-encoded. Ids and numbers
//! are made of letters, so that the lines can be read. `UPDATE_PINS=1 scripts/test pins` writes additions to
//! `unreleased.txt`. A release renames that file to `level-N.txt`, after which it must not change.

use std::{collections::BTreeSet, env};

use flotilla_base::Settings;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use rocksdb::{DB, IteratorMode, Options};

use super::*;
use crate::{
    engine::{Frame, Reach, Series},
    segment::{Content, Segment, State},
    writer::Write,
};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/pins");
const UNRELEASED: &str = "unreleased.txt";
const HEADING: &str =
    "# The tests in src/tests/pins.rs wrote this file. Once its level is released, it must not change.";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');

const TOPIC: TopicId = TopicId(u128::from_be_bytes(*b"-the-topic-s-id-"));
/// The first log's compacted section is edited and the second's is replaced, so that both banks of keys are used.
const LOGS: [LogId; 2] = [LogId(u64::from_be_bytes(*b"log-one-")), LogId(u64::from_be_bytes(*b"log-two-"))];
const INDEX: u64 = u64::from_be_bytes(*b"-index-0");
const KEY: u64 = u64::from_be_bytes(*b"-row-key");
const SLOTS: [(Slot, &str); 4] =
    [(Slot::Vote, "vote"), (Slot::Purged, "purged"), (Slot::Checkpoint, "checkpoint"), (Slot::Snapshot, "snapshot")];

fn entries() -> Vec<(LogIndex, Entry)> {
    let entry = |payload: &'static str| Entry { header: "header".into(), payload: payload.into() };
    vec![(LogIndex(INDEX), entry("payload")), (LogIndex(INDEX + 1), entry(""))]
}

fn row() -> Row {
    Row { key: KEY, value: "row".into() }
}

fn item() -> Item {
    Item { key: KEY, row: "archived-row".into(), payload: "archived-payload".into() }
}

fn head(generation: u64, bytes: u64) -> Head {
    Head { generation, end: KEY + 1, released: LogIndex(INDEX), bytes, note: "note".into() }
}

/// Everything is written in each format.
fn written_lines() -> BTreeSet<String> {
    let folders = [FeatureLevel::V1, FeatureLevel::V2].map(write_one_of_everything);
    folders.iter().flat_map(|folder| lines_of(folder.path())).collect()
}

fn write_one_of_everything(level: FeatureLevel) -> TempDir {
    let folder = TempDir::new().unwrap();
    let storage = Storage::open(folder.path()).unwrap();
    storage.raise_level(level).unwrap();
    storage.save_identity("identity".into()).wait().unwrap();
    let mut settings = Settings::default();
    settings.set("write.buffer.size", "1MiB").unwrap();
    storage.tune(&[(TOPIC, settings)]).unwrap();
    let logs = storage.create_logs(LOGS.map(|id| NewLog { id, topic: TOPIC, creation: "creation".into() }).into());
    let logs = logs.unwrap();

    logs[0].append(entries(), Result::unwrap);
    logs[0].put_rows(vec![row()]);
    for (slot, value) in SLOTS {
        logs[0].save(slot, value.into()).wait().unwrap();
    }
    logs[0]
        .compacted_section()
        .edit(&mut head(0, 0), Edit { put: vec![item()], ..Edit::default() })
        .unwrap()
        .wait()
        .unwrap();

    let mut replacement = logs[1].compacted_section().replace().unwrap();
    replacement.put(vec![item()]).unwrap().wait().unwrap();
    replacement.install(head(0, 0), "snapshot".into()).unwrap().wait().unwrap();

    if level >= FeatureLevel::V2 {
        write_a_segment(&storage);
    }

    storage.mark_outdated().unwrap();
    storage.fence("reason");
    folder
}

/// Its id and its frame's number depend on timing, so it is written past the log.
fn write_a_segment(storage: &Storage) {
    let (id, mut write) = (u64::from_be_bytes(*b"-SEGMENT"), Write::default());
    let values = |value: &'static str| vec![(INDEX, Bytes::from(value))];
    let frame = Frame { headers: values("header"), payloads: values("payload"), rows: values("row") };
    let bytes = storage.engine.append(id, Reach { bytes: 0, end: 2, rows_end: 4, write: 5 }, &frame).unwrap();
    storage.engine.seal(&[(id, bytes)]).remove(0).unwrap();
    let segment = storage.logs()[0].site.new_segment(Content::OddBank, State::Closed, 1..2, 3..4);
    Segment { id, bytes, stale_bytes: 6, damage: Some("damage".into()), ..segment }.record(&mut write);
    storage.shared.writer.flush(write).wait().unwrap();
}

fn line(place: &str, key: &[u8], value: &[u8]) -> String {
    format!("{place} {} {}", percent_encode(key, ESCAPED), percent_encode(value, ESCAPED)).trim_end().to_owned()
}

/// The count of batches is left out, since it depends on timing. So are the lock, the ballast and the format.
fn lines_of(folder: &Path) -> BTreeSet<String> {
    let (options, path) = (Options::default(), folder.join("rocksdb"));
    let families = DB::list_cf(&options, &path).unwrap();
    let rocks = DB::open_cf_for_read_only(&options, &path, &families, false).unwrap();
    let mut lines = BTreeSet::new();
    for family in families {
        let rows = rocks.iterator_cf(&rocks.cf_handle(&family).unwrap(), IteratorMode::Start).map(Result::unwrap);
        lines.extend(rows.filter(|(key, _)| **key != *keys::WRITES).map(|(key, value)| line(&family, &key, &value)));
    }
    for file in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        if !["rocksdb", "LOCK", "FORMAT", "BALLAST"].iter().any(|name| file.file_name() == *name) {
            lines.insert(line("file", file.file_name().as_encoded_bytes(), &fs::read(file.path()).unwrap()));
        }
    }
    for file in fs::read_dir(path.join("segments")).into_iter().flatten().map(|file| file.unwrap().path()) {
        if file.extension().is_some_and(|extension| extension == "sst") {
            lines.insert(line("file", b"segment", &fs::read(file).unwrap()));
        }
    }
    lines
}

fn pinned(is_wanted: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let files = fs::read_dir(FOLDER).unwrap().map(Result::unwrap);
    let wanted = files.filter(|file| is_wanted(&file.file_name().to_string_lossy()));
    let text: String = wanted.map(|file| fs::read_to_string(file.path()).unwrap()).collect();
    text.lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect()
}

/// A folder whose RocksDB holds exactly the released keys and values.
fn released_folder() -> TempDir {
    let (folder, bytes) = (TempDir::new().unwrap(), |text: &str| percent_decode_str(text).collect::<Vec<_>>());
    let (mut options, lines) = (Options::default(), pinned(|name| name != UNRELEASED));
    options.create_if_missing(true);
    let rocks = DB::open_cf(&options, folder.path().join("rocksdb"), ["default"]).unwrap();
    for line in lines.iter().filter(|line| !line.starts_with("file ")) {
        let [family, key, value] = *line.split(' ').collect::<Vec<_>>() else { panic!("a bad pin: {line}") };
        if rocks.cf_handle(family).is_none() {
            rocks.create_cf(family, &Options::default()).unwrap();
        }
        rocks.put_cf(&rocks.cf_handle(family).unwrap(), bytes(key), bytes(value)).unwrap();
    }
    folder
}

#[test]
fn a_folder_is_written_as_it_is_pinned() {
    let (written, released) = (written_lines(), pinned(|name| name != UNRELEASED));
    let (lost, added) = (&released - &written, &written - &released);
    assert!(
        lost.is_empty(),
        "a release needs {lost:#?}, but {added:#?} is written. Change the code, and leave the pins"
    );

    if env::var_os("UPDATE_PINS").is_some() {
        let text = added.iter().fold(format!("{HEADING}\n"), |text, line| text + line + "\n");
        fs::write(Path::new(FOLDER).join(UNRELEASED), text).unwrap();
    }
    let advice = "if you mean it, run `UPDATE_PINS=1 scripts/test pins`, and commit pins/unreleased.txt";
    assert_eq!(added, pinned(|name| name == UNRELEASED), "the additions to the layout have changed; {advice}");
}

#[test]
fn every_slot_and_series_is_written() {
    let written = written_lines();
    let is_written = |key: &[u8]| written.iter().any(|line| line.contains(&percent_encode(key, ESCAPED).to_string()));
    for slot in Slot::ALL {
        assert!(is_written(&slot.key(LOGS[0])), "add the slot {slot:?} to write_one_of_everything");
    }
    for series in Series::ALL {
        let is_in = |log| [INDEX, KEY].iter().any(|number| is_written(&series.key(log, *number)));
        assert!(LOGS.into_iter().any(is_in), "add the series {series:?} to write_one_of_everything");
    }
}

#[tokio::test]
async fn what_was_released_is_still_read() {
    let folder = released_folder();
    let storage = Storage::open(folder.path()).unwrap();
    let logs = storage.logs();

    assert_eq!(storage.identity().unwrap(), Some("identity".into()));
    assert_eq!(logs.iter().map(|log| log.id()).collect::<Vec<_>>(), LOGS);
    assert_eq!((logs[0].topic(), &logs[0].creation()[..]), (TOPIC, &b"creation"[..]));
    assert_eq!(read_all(&logs[0]).await, entries().into_iter().collect());
    assert_eq!(logs[0].rows(0, 10).await.unwrap(), [row()]);
    for (slot, value) in SLOTS {
        assert_eq!(logs[0].load(slot).unwrap(), Some(value.into()), "the slot {slot:?}");
    }
    for (log, generation) in logs.iter().zip(0..) {
        let head = head(generation, item().payload.len() as u64);
        assert_eq!(log.compacted_section().head(), head);
        assert_eq!(log.compacted_section().read(&head, 0..u64::MAX, Parts::Whole, 1000).await.unwrap(), [item()]);
    }
}

#[test]
fn the_count_of_batches_is_stored_as_it_was_released() {
    let folder = TempDir::new().unwrap();
    let storage = Storage::open(folder.path()).unwrap();
    storage.save_identity("identity".into()).wait().unwrap();
    drop(storage);

    let path = folder.path().join("rocksdb");
    let rocks = DB::open_for_read_only(&Options::default(), &path, false).unwrap();
    assert_eq!(rocks.get("n").unwrap().unwrap(), b"\0\0\0\0\0\0\0\x01");
    assert_eq!(fs::read(path.join("SYNCED")).unwrap(), b"\0\0\0\0\0\0\0\x01\xff\xff\xff\xff\xff\xff\xff\xfe");
}
