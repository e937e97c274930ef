//! Keeps the tail small: it moves logs' entries to their segments, and then lets RocksDB forget them.
//!
//! The memtable is flushed only after the moves, and a flush leaves out what has been deleted. So a quiet log's entries
//! are written twice, to the WAL and to its segment. Only a log with too little to be worth a frame has them flushed.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use flotilla_host as host;

use super::TICK;
use crate::{Log, Result, format1::reclaim::Reclaimer, logs::Logs, topic::MIN_MOVE_BYTES, writer::Write};

/// Moves take their turns with busy logs, and each holds a frame in memory.
const MOVES_AT_ONCE: usize = 2;
/// Between cycles, the tail is tidied only to free at least this much, and four times what that would write.
const MIN_FREED_BYTES: u64 = 1 << 20;
const FREEING_INTERVAL: Duration = Duration::from_secs(5);

pub fn run(logs: &Logs) -> Result<()> {
    let (shared, mut reclaimer) = (&logs.shared, Reclaimer::new());
    let (mut written_at_tidying, mut left_at_tidying, mut looked) = (0, 0, host::now());
    loop {
        shared.stopping.sleep(TICK)?;
        if let Some(format1) = &shared.format1 {
            reclaimer.run_if_due(format1, logs);
        }
        move_due_topics(logs);
        let written = shared.writer.tail_bytes.load(Relaxed);
        let is_cycle_due = written - written_at_tidying >= shared.tuning.memtable_bytes() as u64 / 2;
        if (!is_cycle_due && looked.elapsed() < FREEING_INTERVAL) || logs.format_1_in_force().is_some() {
            continue;
        }
        looked = host::now();
        if is_cycle_due {
            move_out(logs, logs.all(), MIN_MOVE_BYTES);
        }
        let left = shared.counters.left_tail_bytes.load(Relaxed);
        if is_cycle_due || is_worth_freeing(logs, left - left_at_tidying) {
            (written_at_tidying, left_at_tidying) = (shared.writer.tail_bytes.load(Relaxed), left);
            shared.report(shared.writer.flush(Write::default()).wait().and_then(|()| logs.tidy_tail()));
        }
    }
}

fn is_worth_freeing(logs: &Logs, freed_bytes: u64) -> bool {
    let is_full = || logs.shared.engine.space().is_some_and(|space| space.full);
    let kept_bytes = || logs.all().iter().map(|log| log.site.places.lock().tail_bytes).sum::<u64>();
    freed_bytes >= MIN_FREED_BYTES && freed_bytes >= kept_bytes() * if is_full() { 1 } else { 4 }
}

pub fn move_due_topics(logs: &Logs) {
    let topics = std::mem::take(&mut *logs.shared.chores.to_move.lock());
    for siblings in topics.into_iter().map(|topic| logs.of_topic(topic)) {
        if let Some(topic) = siblings.first().map(|log| &log.site.topic).filter(|topic| topic.is_due_to_move()) {
            let average_bytes = topic.tail_bytes.load(Relaxed) / siblings.len() as u64;
            move_out(logs, siblings, MIN_MOVE_BYTES.min(average_bytes));
        }
    }
}

/// Moves the entries of those logs that have at least `min_bytes` in the tail.
pub fn move_out(logs: &Logs, mut candidates: Vec<Arc<Log>>, min_bytes: u64) {
    candidates.retain(|log| log.site.topic.has_segments() && log.site.places.lock().tail_bytes >= min_bytes.max(1));
    for some in candidates.chunks(MOVES_AT_ONCE).take_while(|_| !logs.shared.stopping.is_raised()) {
        let start = |log: &Arc<Log>| {
            log.site.work(|site| {
                let bytes = site.places.lock().tail_bytes;
                site.shared.check_room(bytes).and_then(|()| site.move_tail())
            })
        };
        Vec::from_iter(some.iter().map(start)).into_iter().for_each(|moving| logs.shared.report(moving.wait()));
    }
}
