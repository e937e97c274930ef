//! One suite for both engines. The simulator runs on the one in memory, and proves something only as far as that behaves
//! like RocksDB. So each test gives both the same calls, and compares all that they answer.

use std::ops::Range;

use super::*;
use crate::{
    engine::{
        Change, Engine, Frame, Reach, SegmentId, Series, Source, Table,
        memory::{Flawless, MemoryDisk, MemoryEngine},
        rocksdb::RocksEngine,
    },
    keys,
};

const LOGS: [LogId; 2] = [LogId(1), LogId(2)];
const TAIL_SERIES: [Series; 2] = [Series::Headers, Series::EvenRows];

enum Disk {
    Real(TempDir),
    Memory(MemoryDisk),
}

impl Disk {
    fn open(&self) -> Result<Arc<dyn Engine>> {
        Ok(match self {
            Self::Real(folder) => Arc::new(RocksEngine::open(folder.path(), Tuning::default())?),
            Self::Memory(disk) => Arc::new(MemoryEngine::open(disk.clone(), Arc::new(Flawless))?),
        })
    }

    /// Damages the payload of a segment's entry, which is the only one in its frame, or deletes the segment's file.
    fn harm(&self, segment: SegmentId, entry: u64, deletes: bool) {
        let folder = match self {
            Self::Real(folder) => folder.path().join("rocksdb"),
            Self::Memory(disk) if deletes => return disk.lose_segment(segment),
            Self::Memory(disk) => return disk.damage_frame(segment, entry as usize),
        };
        let files = ["open", "segments"].into_iter().flat_map(|kind| fs::read_dir(folder.join(kind)).unwrap());
        let mut contents = files.map(|file| file.unwrap().path()).map(|path| (fs::read(&path).unwrap(), path));
        let find = |bytes: &[u8]| memchr::memmem::find(bytes, &payload(segment, entry));
        let (mut bytes, path) = contents.find(|(bytes, _)| find(bytes).is_some()).unwrap();
        let at = find(&bytes).unwrap();
        bytes[at] ^= 1;
        if deletes { fs::remove_file(path).unwrap() } else { fs::write(path, bytes).unwrap() }
    }
}

fn payload(segment: SegmentId, entry: u64) -> Bytes {
    format!("entry {entry} of segment {segment};").repeat(300).into()
}

/// An engine, and what it has answered so far.
struct Subject {
    engine: Option<Arc<dyn Engine>>,
    disk: Disk,
    writes: u64,
    /// The reach of each segment before its first frame, and after each.
    segments: BTreeMap<SegmentId, Vec<Reach>>,
    answers: Vec<String>,
}

#[track_caller]
fn assert_alike(script: impl Fn(&mut Subject)) -> Vec<String> {
    let [real, memory] = [Disk::Real(TempDir::new().unwrap()), Disk::Memory(MemoryDisk::default())].map(|disk| {
        let engine = disk.open().unwrap();
        engine.raise_level(FeatureLevel::V2).and_then(|()| engine.add_format_2()).unwrap();
        let mut subject =
            Subject { engine: Some(engine), disk, writes: 0, segments: BTreeMap::new(), answers: Vec::new() };
        subject.write(Vec::new());
        script(&mut subject);
        subject.answers
    });
    real.iter().zip(&memory).for_each(|(real, memory)| assert_eq!(real, memory, "RocksDB is on the left"));
    assert_eq!(real.len(), memory.len());
    real
}

impl Subject {
    fn engine(&self) -> &dyn Engine {
        self.engine.as_deref().unwrap()
    }

    /// Of an error, only the kind counts.
    fn note<T: std::fmt::Debug>(&mut self, what: &str, answer: Result<T>) {
        let kind = |error: Error| format!("{error:?}").split(['(', ' ']).next().unwrap().to_owned();
        self.answers.push(format!("{what}: {}", answer.map_or_else(kind, |answer| format!("{answer:?}"))));
    }

    fn reopen_after(&mut self, harm: impl FnOnce(&Disk)) {
        self.engine = None;
        harm(&self.disk);
        let engine = self.disk.open();
        self.engine = engine.clone().ok();
        self.note("opening", engine.map(|engine| (engine.level(), engine.is_copy())));
    }

    fn write(&mut self, changes: Vec<(Table, Change)>) {
        self.writes += 1;
        self.engine().write(self.writes, &Vec::from_iter(&changes)).unwrap();
    }

    fn append(&mut self, id: SegmentId) {
        if !self.segments.contains_key(&id) {
            // A record whose fields all have their defaults is empty.
            self.write(vec![(Table::Metadata, Change::Put(keys::segment_record(id), Bytes::new()))]);
        }
        let last = *self.segments.entry(id).or_insert(vec![Reach::default()]).last().unwrap();
        let (headers, payloads) = (vec![(last.end, "header".into())], vec![(last.end, payload(id, last.end))]);
        let frame = Frame { headers, payloads, rows: vec![(3 * last.end, "row".into())] };
        self.writes += 1;
        let reach = Reach { end: last.end + 1, rows_end: 3 * last.end + 1, write: self.writes, ..last };
        let bytes = self.engine().append(id, reach, &frame).unwrap();
        self.segments.get_mut(&id).unwrap().push(Reach { bytes, ..reach });
    }

    fn length(&self, id: SegmentId) -> (SegmentId, u64) {
        (id, self.segments[&id].last().unwrap().bytes)
    }

    fn scan(&mut self, source: Source, series: Series, numbers: Range<u64>, max_values: usize) {
        let mut seen = Vec::new();
        let scanned = self.engine().scan(source, series, numbers.clone(), &mut |number, value| {
            seen.push((number, Bytes::copy_from_slice(&value[..value.len().min(24)])));
            seen.len() < max_values
        });
        self.note(&format!("{series:?} {numbers:?}"), scanned.map(|()| seen));
    }

    /// As a start does that knew of this many frames. Each engine has lengths of its own, so they are left out.
    fn recover(&mut self, id: SegmentId, known_frames: usize) {
        let recovered = self.engine().recover(id, self.segments[&id][known_frames]);
        self.note("recovery", recovered.map(|it| (Reach { bytes: 0, ..it.reach }, it.damage.is_some())));
    }

    fn seal(&mut self, id: SegmentId) {
        self.note("sealing", self.engine().seal(&[self.length(id)]).remove(0));
    }

    fn read_segment(&mut self, id: SegmentId) {
        self.scan(Source::Segment(id, self.length(id).1), Series::Payloads, 0..u64::MAX, usize::MAX);
        self.note("verifying", self.engine().verify(Some(self.length(id)), &mut |_| Ok(())));
    }
}

fn change() -> impl Strategy<Value = (Table, Change)> {
    let (place, value) =
        (|| (prop::sample::select(&LOGS[..]), prop::sample::select(&TAIL_SERIES[..]), 0..8u64), || ".{0,3}");
    let key = || (b'x'..=b'y', 0..3u8).prop_map(|(prefix, number)| vec![prefix, number]);
    let in_recent = prop_oneof![
        4 => (place(), value()).prop_map(|((log, series, number), value)| Change::PutIn(log, series, number, value.into())),
        1 => (place(), value()).prop_map(|((log, series, at), value)| Change::Put(series.key(log, at).into(), value.into())),
        1 => place().prop_map(|(log, series, number)| Change::Delete(series.key(log, number).into())),
        1 => (place(), 1..5u64).prop_map(|((log, series, start), count)| Change::DeleteIn(log, series, start..start + count)),
        1 => place().prop_map(|(log, ..)| Change::Erase(log)),
    ];
    let in_metadata = prop_oneof![
        (key(), value()).prop_map(|(key, value)| Change::Put(key, value.into())),
        key().prop_map(Change::Delete)
    ];
    prop_oneof![3 => in_recent.prop_map(|it| (Table::Recent, it)), 1 => in_metadata.prop_map(|it| (Table::Metadata, it))]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_tails_hold_the_same(writes in prop::collection::vec((prop::collection::vec(change(), 0..8), 0..8u64), 1..12)) {
        assert_alike(|it| {
            for (changes, start) in writes.clone() {
                it.write(changes);
                if start == 0 {
                    it.reopen_after(|_| {});
                }
                it.note("the last write", it.engine().get(keys::WRITES));
                it.note("a value", it.engine().get(b"y\x01"));
                it.note("a list", it.engine().list(b'x'));
                for (log, series) in LOGS.into_iter().flat_map(|log| TAIL_SERIES.map(|series| (log, series))) {
                    it.note("the numbers", it.engine().numbers(Table::Recent, log, series));
                    it.scan(Source::Table(Table::Recent, log), series, 0..u64::MAX, usize::MAX);
                    it.scan(Source::Table(Table::Recent, log), series, start..start + 4, 2);
                }
            }
        });
    }

    #[test]
    fn segments_hold_the_same_while_open_and_once_sealed(frames in 1..7usize, known in 0..7usize, start in 0..6u64) {
        assert_alike(|it| {
            let read = |it: &mut Subject| {
                it.read_segment(9);
                for series in [Series::Headers, Series::Payloads, Series::Rows] {
                    it.scan(Source::Segment(9, it.length(9).1), series, start..start + 5, 3);
                }
            };
            (0..frames).for_each(|_| it.append(9));
            read(it);
            it.reopen_after(|_| {});
            it.recover(9, known.min(frames));
            it.append(9);
            read(it);
            it.seal(9);
            it.reopen_after(|_| {});
            it.seal(9);
            read(it);
            for _ in 0..2 {
                it.note("dropping", it.engine().drop_segment(9));
                it.read_segment(9);
            }
        });
    }
}

#[test]
fn damage_and_loss_are_reported_by_the_same_calls() {
    for (is_sealed, deletes, known_frames) in
        [(false, false, 1), (false, false, 3), (false, true, 1), (true, false, 3), (true, true, 3)]
    {
        let answers = assert_alike(|it| {
            (0..3).for_each(|_| it.append(9));
            if is_sealed {
                it.seal(9);
            }
            it.reopen_after(|disk| disk.harm(9, 1, deletes));
            if is_sealed {
                it.seal(9)
            } else {
                it.recover(9, known_frames)
            }
            it.scan(Source::Segment(9, it.length(9).1), Series::Payloads, 0..1, 1);
            it.read_segment(9);
        });
        assert_eq!(answers.last().unwrap(), "verifying: Corrupt");
    }
}

#[test]
fn a_fenced_folder_stays_shut_and_an_outdated_one_begins_empty() {
    let answers = assert_alike(|it| {
        it.engine().raise_level(FeatureLevel::V1).unwrap();
        it.reopen_after(|_| {});
        it.engine().mark_outdated().unwrap();
        it.reopen_after(|_| {});
        it.note("the last write", it.engine().get(keys::WRITES));
        it.note::<()>("fencing", Err(it.engine().fence("it has left")));
        it.reopen_after(|_| {});
    });
    assert_eq!(answers[2..], ["the last write: None", "fencing: Fenced", "opening: Fenced"]);
}
