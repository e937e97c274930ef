//! The work that a storage does in the background: sealing and dropping segments, emptying the tail, and scrubbing.

pub mod mover;
pub mod scrub;

use std::{sync::Arc, time::Duration};

use flotilla_host as host;

use crate::{
    Error, Result,
    chores::Chore,
    engine::{Change, Table},
    format1::migration,
    keys,
    logs::Logs,
    segment::{Segment, State},
    writer::Write,
};

/// Chores gather for this long, since one ingest of many files costs little more than one of a single file.
const TICK: Duration = Duration::from_millis(100);
/// An ingest takes longer the more files there are, and may take one part in this many of the time.
const SEALING_SHARE: u32 = 10;
const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(1);

pub fn begin(logs: &Arc<Logs>) {
    let start = |name, run: fn(&Logs) -> Result<()>| {
        let own = logs.clone();
        logs.spawn(name, move || own.shared.report(run(&own)));
    };
    drop_and_seal(logs);
    start("sealer", keep_segments);
    start("mover", mover::run);
    start("scrubber", scrub::run);
    start("migrator", migration::run_when_due);
}

fn keep_segments(logs: &Logs) -> Result<()> {
    let (shared, mut maintained, mut next_sealing) = (&logs.shared, host::now(), host::now());
    loop {
        shared.stopping.sleep(TICK)?;
        drop_segments(logs);
        let began = host::now();
        if began >= next_sealing {
            seal_segments(logs);
            next_sealing = began + began.elapsed() * SEALING_SHARE;
        }
        if maintained.elapsed() >= MAINTENANCE_INTERVAL {
            shared.engine.maintain();
            maintained = host::now();
        }
    }
}

/// One call at a time, so that a segment is never sealed while it is dropped.
pub fn drop_and_seal(logs: &Logs) {
    drop_segments(logs);
    seal_segments(logs);
}

fn drop_segments(logs: &Logs) {
    let (shared, mut forgetting) = (&logs.shared, Write::default());
    let to_drop = std::mem::take(&mut *shared.chores.to_drop.lock());
    for id in to_drop.into_iter().take_while(|_| !shared.stopping.is_raised()) {
        match shared.engine.drop_segment(id) {
            Ok(()) => forgetting.push(Table::Metadata, Change::Delete(keys::segment_record(id))),
            Err(cause) => retry(logs, Chore::Drop(id), cause),
        }
    }
    if !forgetting.is_empty() {
        shared.writer.submit(forgetting);
    }
}

fn seal_segments(logs: &Logs) {
    let shared = &logs.shared;
    let find = |(log, id)| {
        let log = logs.get(log)?;
        let is_due = |it: &&mut Segment| it.id == id && it.state == State::Closed && it.damage.is_none();
        let bytes = log.site.places.lock().segments().find(is_due)?.bytes;
        Some((log, (id, bytes)))
    };
    let to_seal = std::mem::take(&mut *shared.chores.to_seal.lock());
    let (owners, segments): (Vec<_>, Vec<_>) = to_seal.into_iter().filter_map(find).unzip();
    for ((log, &(id, _)), sealed) in owners.iter().zip(&segments).zip(shared.engine.seal(&segments)) {
        match sealed.map_err(|cause| log.site.blame(Some(id), cause)) {
            Ok(()) | Err(Error::Damaged(_)) => {}
            Err(cause) => retry(logs, Chore::Seal(log.id(), id), cause),
        }
    }
}

fn retry(logs: &Logs, chore: Chore, cause: Error) {
    logs.shared.assign(chore);
    logs.shared.report(Err(cause));
}
