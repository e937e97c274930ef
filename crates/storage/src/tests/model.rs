//! Random changes to a log and its compacted section, compared with plain maps: on RocksDB through a migration, and in
//! memory with a crash at every call to the engine.

use super::*;
use crate::{
    engine::memory::{Drive, MemoryDisk, MemoryEngine, Unsynced},
    format1::migration,
    logs::Logs,
    maintenance::{drop_and_seal, mover},
};

#[derive(Debug, Clone)]
enum Step {
    Append(Vec<usize>),
    Truncate(u64),
    Purge(u64),
    AddRow(u64),
    TrimRows(u64),
    CompactedSection(Vec<usize>),
    /// Shrinks or deletes each item whose key is a multiple of this.
    Clean(u64),
    TrimCompacted(usize),
    Replace(Vec<usize>),
    Checkpoint,
    Move,
    Seal,
    Fill(bool),
    /// Each takes the folder further: to level 2, and then through the migration.
    Upgrade,
    Reopen,
}

fn steps(max: usize) -> impl Strategy<Value = Vec<Step>> {
    let sizes =
        || prop::collection::vec(prop_oneof![1 => Just(0), 3 => 1..2000usize, 2 => 100_000..500_000usize], 1..5);
    let step = prop_oneof![
        8 => sizes().prop_map(Step::Append),
        2 => (0..5u64).prop_map(Step::Truncate),
        2 => (0..7u64).prop_map(Step::Purge),
        4 => (1..9u64).prop_map(Step::AddRow),
        1 => (0..20u64).prop_map(Step::TrimRows),
        3 => sizes().prop_map(Step::CompactedSection),
        2 => (1..5u64).prop_map(Step::Clean),
        1 => (1..5usize).prop_map(Step::TrimCompacted),
        1 => sizes().prop_map(Step::Replace),
        3 => Just(Step::Checkpoint),
        2 => Just(Step::Move),
        2 => Just(Step::Seal),
        1 => any::<bool>().prop_map(Step::Fill),
        2 => Just(Step::Upgrade),
        1 => Just(Step::Reopen),
    ];
    prop::collection::vec(step, 1..max)
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Contents {
    entries: BTreeMap<LogIndex, Entry>,
    rows: Vec<u64>,
    items: Vec<Item>,
}

impl Contents {
    async fn of(log: &Log) -> Self {
        let (entries, head, mut items) = (read_all(log).await, log.compacted_section().head(), Vec::<Item>::new());
        let with_payloads = entries.iter().filter(|(_, entry)| !entry.payload.is_empty());
        let (indexes, payloads): (Vec<_>, Vec<_>) =
            with_payloads.map(|(index, it)| (*index, it.payload.clone())).unzip();
        assert!(log.payloads(indexes).await.unwrap() == payloads);
        loop {
            let next = items.last().map_or(0, |last| last.key + 1);
            match log.compacted_section().read(&head, next..u64::MAX, Parts::Whole, 300_000).await.unwrap() {
                more if more.is_empty() => break,
                more => items.extend(more),
            }
        }
        assert_eq!(head.bytes, items.iter().map(|item| item.payload.len() as u64).sum::<u64>());
        Self { entries, rows: all_rows(log).await, items }
    }
}

#[derive(Default)]
struct Model {
    contents: Contents,
    indexes: std::ops::Range<u64>,
    next_row: u64,
    next_key: u64,
}

impl Model {
    /// Returns whether the step, and so all before it, has been acknowledged.
    fn apply(&mut self, tag: u64, step: &Step, log: &Log, logs: &Logs) -> Result<bool> {
        let (indexes, contents) = (&mut self.indexes, &mut self.contents);
        match step {
            Step::Append(sizes) => {
                let new = Vec::from_iter((indexes.end..).zip(sizes).map(|(i, size)| (LogIndex(i), entry(tag, *size))));
                indexes.end += new.len() as u64;
                contents.entries.extend(new.clone());
                log.append(new, drop);
            }
            Step::Truncate(count) => {
                indexes.end = indexes.start.max(indexes.end.saturating_sub(*count));
                log.truncate(LogIndex(indexes.end));
            }
            Step::Purge(count) => {
                *indexes = indexes.start + count..indexes.end.max(indexes.start + count);
                log.purge(LogIndex(indexes.start), Bytes::new());
            }
            Step::AddRow(gap) => {
                self.next_row += gap;
                contents.rows.push(self.next_row);
                log.put_rows(vec![Row { key: self.next_row, value: "row".into() }]);
            }
            Step::TrimRows(keep) => {
                contents.rows.retain(|key| *key >= self.next_row.saturating_sub(*keep));
                log.trim_rows(self.next_row.saturating_sub(*keep));
            }
            Step::Checkpoint => return log.save(Slot::Checkpoint, tag.to_string().into()).wait().map(|()| true),
            Step::Move => mover::move_out(logs, logs.all(), 1),
            Step::Seal => drop_and_seal(logs),
            Step::Fill(_) | Step::Upgrade | Step::Reopen => {}
            _ => return self.edit(tag, step, log.compacted_section()).map(|()| true),
        }
        contents.entries.retain(|index, _| indexes.contains(&index.0));
        Ok(false)
    }

    fn edit(&mut self, tag: u64, step: &Step, compacted_section: &Arc<CompactedSection>) -> Result<()> {
        let item = |key, bytes| Item { key, row: tag.to_string().into(), payload: vec![tag as u8; bytes].into() };
        let (mut edit, items) = (Edit::default(), &mut self.contents.items);
        let mut new = |sizes: &[usize]| {
            let first = self.next_key;
            self.next_key += 3 * sizes.len() as u64;
            Vec::from_iter((first..).step_by(3).zip(sizes).map(|(key, size)| item(key, *size)))
        };
        let before: u64 = items.iter().map(|item| item.payload.len() as u64).sum();
        match step {
            Step::Replace(sizes) => {
                *items = new(sizes);
                let mut replacement = compacted_section.replace()?;
                replacement.put(items.clone())?.wait()?;
                return replacement.install(Head { end: u64::MAX, ..Head::default() }, Bytes::new())?.wait();
            }
            Step::CompactedSection(sizes) => edit.put = new(sizes),
            Step::Clean(every) => {
                for old in items.extract_if(.., |old| old.key % every == 0) {
                    if old.key % 2 == 0 {
                        edit.delete.push(old.key)
                    } else {
                        edit.put.push(item(old.key, old.payload.len() / 2))
                    }
                }
            }
            Step::TrimCompacted(count) => {
                edit.below = items.drain(..items.len().min(*count)).last().map_or(0, |it| it.key + 1)
            }
            _ => unreachable!(),
        }
        edit.freed_bytes = before - items.iter().map(|item| item.payload.len() as u64).sum::<u64>();
        items.extend(edit.put.clone());
        items.sort_by_key(|item| item.key);
        compacted_section.edit(&mut Head { end: u64::MAX, ..compacted_section.head() }, edit)?.wait()
    }
}

#[derive(Default)]
struct Failing {
    /// After this many more syncs, the next takes effect but reports a failure, and the rest have no effect.
    crash_after: Option<usize>,
    has_crashed: bool,
    /// Frames find no room. The tail still does, as it would with the ballast gone.
    is_full: bool,
}

impl Drive for parking_lot::Mutex<Failing> {
    fn sync(&self, change: &Unsynced) -> Result<()> {
        let mut drive = self.lock();
        if drive.is_full && matches!(change, Unsynced::Frame { .. }) {
            return Err(Error::Full);
        }
        drive.has_crashed |= drive.crash_after == Some(0);
        drive.crash_after = drive.crash_after.and_then(|left| left.checked_sub(1));
        if drive.has_crashed { Err(Error::Unwritable("the power is off".into())) } else { Ok(()) }
    }
}

fn in_memory(disk: &MemoryDisk, drive: &Arc<parking_lot::Mutex<Failing>>) -> Logs {
    let engine = MemoryEngine::open(disk.clone(), drive.clone()).unwrap();
    Logs::open(Arc::new(engine), None, Tuning { memory_bytes: 8000, ..Tuning::default() }).unwrap()
}

/// Returns false if the steps ended before the crash came.
fn survives_a_crash_after(calls: usize, steps: &[Step], runtime: &tokio::runtime::Runtime) -> bool {
    let (disk, drive) = Default::default();
    let (logs, mut model) = (in_memory(&disk, &drive), Model::default());
    let log = logs.create(vec![NewLog { id: LogId(7), topic: TopicId(1), creation: Bytes::new() }]).unwrap().remove(0);
    drive.lock().crash_after = Some(calls);
    let (mut history, mut acknowledged) = (vec![Contents::default()], 0);
    for (tag, step) in (1..).zip(steps) {
        if let Step::Fill(is_full) = step {
            drive.lock().is_full = *is_full;
        }
        let outcome = model.apply(tag, step, &log, &logs);
        history.push(model.contents.clone());
        match outcome {
            Ok(is_acknowledged) => acknowledged = if is_acknowledged { tag } else { acknowledged },
            Err(_) => break,
        }
    }
    logs.close();
    let had_crashed = std::mem::take(&mut drive.lock().has_crashed);
    drive.lock().crash_after = None;
    let mut is_first = true;
    disk.cut_power(|_| std::mem::take(&mut is_first));

    let logs = in_memory(&disk, &drive);
    let log = logs.all().remove(0);
    let checkpoint =
        log.load(Slot::Checkpoint).unwrap().map_or(0, |tag| str::from_utf8(&tag).unwrap().parse().unwrap());
    let floor = if had_crashed { acknowledged.max(checkpoint) as usize } else { history.len() - 1 };
    let (found, possible) = (runtime.block_on(Contents::of(&log)), &history[floor..]);
    // Entries may reach their segment ahead of an earlier purge, and ahead of earlier rows.
    let has_start = possible.iter().any(|it| it.entries.keys().next() == found.entries.keys().next());
    let has_end = |it: &Contents| it.entries.iter().rev().eq(found.entries.iter().rev().take(it.entries.len()));
    let all_were_held =
        found.entries.iter().all(|(index, entry)| possible.iter().any(|it| it.entries.get(index) == Some(entry)));
    let has_entries = possible.iter().any(|it| has_end(it) && it.entries.is_empty() == found.entries.is_empty());
    assert!(has_start && has_entries && all_were_held, "the entries after {calls} calls");
    assert!(possible.iter().any(|it| it.rows == found.rows), "the rows after {calls} calls");
    assert!(possible.iter().any(|it| it.items == found.items), "the compacted section after {calls} calls");

    logs.delete(&[log.id()].into()).unwrap();
    drop_and_seal(&logs);
    logs.close();
    assert!(log.damage().is_empty() && disk.segments().is_empty(), "the files after {calls} calls");
    had_crashed
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 200, ..Default::default()
    })]

    /// The cache is small, so that reads cross from disk to memory at every possible point.
    #[test]
    fn a_log_behaves_like_a_map_in_each_format(steps in steps(60), cache_bytes in 0..8000usize) {
        let (folder, runtime) = (TempDir::new().unwrap(), tokio::runtime::Runtime::new().unwrap());
        let open = || with_cache(folder.path(), cache_bytes);
        let (mut storage, mut model) = (open(), Model::default());
        let mut log = only_log(&storage);
        for (tag, step) in (0..).zip(steps) {
            model.apply(tag, &step, &log, &storage.logs).unwrap();
            match step {
                Step::Upgrade if storage.level() == FeatureLevel::V1 => {
                    storage.raise_level(FeatureLevel::V2).unwrap();
                    crate::format1::conversion::convert(&log).wait().unwrap();
                    log.site.work(|site| site.migrate_entries(3)).wait().unwrap();
                }
                Step::Upgrade => {
                    let format1 = storage.shared.format1.as_ref().unwrap();
                    migration::run(format1, &storage.logs).unwrap();
                    prop_assert!(format1.topics().unwrap().is_empty() && storage.statistics().migration.is_none());
                    prop_assert_eq!(files(folder.path(), ".blob"), [] as [PathBuf; 0]);
                }
                Step::Reopen => {
                    drop((log, storage));
                    storage = open();
                    log = storage.logs().remove(0);
                }
                _ => {}
            }
            prop_assert!(runtime.block_on(Contents::of(&log)) == model.contents, "after step {}", tag);
        }
        prop_assert_eq!(storage.scrub().wait().unwrap().damaged, []);
    }

    #[test]
    fn a_crash_at_any_point_keeps_all_that_was_acknowledged_and_leaks_no_file(steps in steps(40)) {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        (0..).find(|calls| !survives_a_crash_after(*calls, &steps, &runtime));
    }
}
