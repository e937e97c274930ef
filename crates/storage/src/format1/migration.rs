//! Takes a folder from format 1 to format 2, while its node serves.
//!
//! First each log is **converted**, in one write: what its topic's family holds of it is entered in the catalog as if
//! it were a segment, and new entries go where format 2 has them. Then those stand-ins are **drained** into real
//! segments, a step at a time, oldest blob file first. Each step is one synced frame and one write to the tail, so the
//! catalog alone says where to resume after a crash.

use std::{collections::BTreeSet, time::Duration};

use flotilla_base::TopicId;

use super::{Format1, blobs::Blobs, conversion};
use crate::{
    Error, Log, Result,
    engine::{Change, Table},
    keys::Series,
    logs::Logs,
    segment::Content,
    shared::Shared,
    shelf::MAX_FRAME_BYTES,
    writer::Write,
};

/// The most that is copied before the space of the originals is given back.
const MAX_ROUND_BYTES: u64 = 64 << 20;
const WAIT_FOR_UPGRADE: Duration = Duration::from_millis(250);
const WAIT_TO_RETRY: Duration = Duration::from_secs(10);
const WAIT_FOR_ROOM: Duration = Duration::from_secs(1);

/// How much of a folder is still in format 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Migration {
    pub logs_left: usize,
    pub bytes_left: u64,
    pub is_waiting_for_room: bool,
}

/// Works out how the migration stands, for [`crate::Statistics`].
pub fn note_progress(format1: &Format1, logs: &Logs, is_waiting_for_room: bool) -> Result<()> {
    let logs_left = logs.all().iter().filter(|log| log.site.needs_format_1()).count();
    let migration = Migration { logs_left, bytes_left: format1.bytes()?, is_waiting_for_room };
    *logs.shared.migration.lock() = (logs_left > 0).then_some(migration);
    Ok(())
}

/// Waits for the upgrade, and then migrates until no format-1 table is left.
pub fn run_when_due(logs: &Logs) -> Result<()> {
    let Some(format1) = &logs.shared.format1 else { return Ok(()) };
    while logs.format_1_in_force().is_some() {
        logs.shared.stopping.sleep(WAIT_FOR_UPGRADE)?;
    }
    while !format1.topics().is_ok_and(|topics| topics.is_empty()) {
        logs.shared.report(run(format1, logs));
        logs.shared.stopping.sleep(WAIT_TO_RETRY)?;
    }
    Ok(())
}

pub fn run(format1: &Format1, logs: &Logs) -> Result<()> {
    let (shared, mut blobs) = (&logs.shared, Blobs::default());
    let mut migrator = Migrator { format1, logs, shared, copied_bytes: 0 };
    for log in logs.all() {
        shared.stopping.check()?;
        while let Err(cause) = conversion::convert(&log).wait() {
            match cause {
                Error::Full => migrator.wait_for_room()?,
                Error::Replaced => break,
                _ => return Err(cause),
            }
        }
    }
    migrator.free_originals()?;
    while let Some(ends) = blobs.next_group(&format1.engine.disk.folder.database(), migrator.round_bytes()) {
        for ((log, series), end) in ends {
            logs.get(log).map_or(Ok(()), |log| migrator.drain(&log, series, end))?;
        }
        migrator.free_originals()?;
    }
    for log in logs.all() {
        for series in [Series::Payloads, Series::EvenPayloads, Series::OddPayloads] {
            migrator.drain(&log, series, u64::MAX)?;
        }
    }
    format1.free_metadata_blobs()?;
    migrator.drop_families()?;
    note_progress(format1, logs, false)?;
    if shared.migration.lock().is_none() {
        tracing::info!("all the data has migrated to format 2");
    }
    Ok(())
}

struct Migrator<'a> {
    format1: &'a Format1,
    logs: &'a Logs,
    shared: &'a Shared,
    /// Since the space of the originals was last given back.
    copied_bytes: u64,
}

impl Migrator<'_> {
    /// Moves a log's entries, or the items of its compacted section, whose payloads in this series have numbers below
    /// `end`.
    fn drain(&mut self, log: &Log, series: Series, end: u64) -> Result<()> {
        loop {
            self.shared.stopping.check()?;
            let step = match series {
                Series::Payloads => log.site.work(move |site| site.migrate_entries(end)),
                Series::EvenPayloads => log.site.work(move |site| site.migrate_items(Content::EvenBank, end)),
                Series::OddPayloads => log.site.work(move |site| site.migrate_items(Content::OddBank, end)),
                _ => return Ok(()),
            };
            match step.wait() {
                // A damaged log is mended from another replica, and the next run goes on with it.
                Ok(None) | Err(Error::Damaged(_) | Error::Replaced) => return Ok(()),
                Ok(Some(bytes)) => self.copied_bytes += bytes,
                Err(Error::Full) if self.copied_bytes > 0 => self.free_originals()?,
                Err(Error::Full) => self.wait_for_room()?,
                Err(other) => return Err(other),
            }
            if self.copied_bytes > 2 * MAX_ROUND_BYTES {
                self.free_originals()?;
            }
        }
    }

    fn round_bytes(&self) -> u64 {
        let free_bytes = self.shared.engine.space().map_or(u64::MAX, |space| space.free_bytes);
        (free_bytes / 8).clamp(MAX_FRAME_BYTES as u64, MAX_ROUND_BYTES)
    }

    fn free_originals(&mut self) -> Result<()> {
        self.shared.writer.flush(Write::default()).wait()?;
        self.format1.compact_trimmed(self.shared);
        // The WAL may hold a second copy of the originals.
        self.logs.tidy_tail()?;
        self.copied_bytes = 0;
        note_progress(self.format1, self.logs, false)
    }

    /// Retention and trims go on meanwhile, and may make some.
    fn wait_for_room(&self) -> Result<()> {
        note_progress(self.format1, self.logs, true)?;
        self.shared.stopping.sleep(WAIT_FOR_ROOM)?;
        self.format1.compact_trimmed(self.shared);
        Ok(())
    }

    fn drop_families(&self) -> Result<()> {
        let (logs, topics) = (self.logs.all(), self.format1.topics()?);
        let needed: BTreeSet<TopicId> =
            logs.iter().filter(|it| it.site.needs_format_1()).map(|it| it.topic()).collect();
        let mut write = Write::default();
        // A crash may have come between a conversion and the deletion of what it copied.
        for log in logs.iter().filter(|log| topics.contains(&log.topic()) && !needed.contains(&log.topic())) {
            write.push(Table::Format1(log.topic()), Change::Erase(log.id()));
        }
        self.shared.writer.flush(write).wait()?;
        topics.difference(&needed).try_for_each(|topic| {
            self.shared.stopping.check()?;
            self.format1.drop_empty_families([*topic])
        })
    }
}
