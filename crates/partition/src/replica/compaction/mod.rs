//! Keeps only the last record for each key.
//!
//! The leader decides when and how far ([`schedule`]), and commits that as an [`Order`]. Each replica then carries the
//! order out by itself ([`pass`]): it moves what survives of the batches below the horizon from the log to the log's
//! compacted section, after which the entries can be purged. Entries are never rewritten, so Raft's log means what it says.
//!
//! **The compacted section holds at most one record for each key**, after every single write. So a tombstone in it
//! hides nothing, and removing one cannot revive its key.

mod keys;
mod pass;
mod progress;
mod schedule;

use std::time::Duration;

use flotilla_base::{ErrorKind, Offset, Result};
use tokio::time;

use self::keys::MAX_KEYS;
pub use self::progress::Progress;
pub(super) use self::{pass::Pass, schedule::Schedule};

use super::{Cleaner, Replica};
use crate::command::Command;

/// The least time between two looks at a busy partition.
const INTERVAL: Duration = Duration::from_secs(1);
/// The wait after a failure doubles up to this. A full disk may soon have room, but a pass that met damage would only
/// meet it again, after the same work.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);

/// Sleeps until the partition, its settings or its leader change, or until something that waits is due.
pub async fn run(replica: &Replica, cleaner: &Cleaner) {
    let (raft, mut schedule, mut settings) = (&replica.raft, Schedule::default(), replica.cleanup.subscribe());
    let (mut time_jumps, mut retry_delay) = (raft.time_jumps(), Duration::ZERO);
    loop {
        settings.mark_unchanged();
        time_jumps.mark_unchanged();
        let (applied, acknowledged) = (raft.read(|_, applied| applied), raft.lead().map(|lead| lead.index));
        // Boxed, so that an idle partition's task is small.
        let outcome = Box::pin(attend(replica, cleaner, &mut schedule)).await;
        retry_delay = if outcome.is_ok() { Duration::ZERO } else { retry_delay };
        match outcome {
            Ok(wait) => tokio::select! {
                () = time::sleep(wait) => {}
                _ = settings.changed() => {}
                _ = time_jumps.changed() => {}
                () = raft.wait_applied(applied + 1) => {}
                () = raft.wait_for_lead(|lead| lead.map(|lead| lead.index) != acknowledged) => {}
            },
            Err(error) if error.kind == ErrorKind::Internal => {
                retry_delay = (2 * retry_delay).clamp(INTERVAL, MAX_RETRY_DELAY);
                time::sleep(retry_delay).await;
            }
            Err(error) => tracing::debug!(log = %raft.log().id(), %error, "compaction will try again"),
        }
        time::sleep(INTERVAL).await;
    }
}

/// Does what has been ordered and, on the leader, orders what is due. Returns how long it is until more may be.
async fn attend(replica: &Replica, cleaner: &Cleaner, schedule: &mut Schedule) -> Result<Duration> {
    let rest = carry_out(replica, cleaner).await?;
    let (Some(settings), Some(lead)) = (replica.cleanup.borrow().compaction, replica.raft.lead()) else {
        return Ok(rest);
    };
    let (order, wait) = schedule.review(replica, &settings, &lead.view, replica.calendar(&lead)).await?;
    if let Some(order) = order {
        replica.commit(Command::Compact(order)).await?;
    }
    Ok(wait.min(rest))
}

/// Returns how long it is until more of the order may be carried out.
///
/// A replica that is late finds a tombstone's end ordered while it still shows readers the value before it. So each
/// replica also gives a tombstone its full time, counted from its own pass.
pub(super) async fn carry_out(replica: &Replica, cleaner: &Cleaner) -> Result<Duration> {
    let (mut pass, time) = (Pass::new(replica, MAX_KEYS)?, replica.raft.time());
    pass.drop_trimmed().await?;
    if !pass.has_work() || time.is_disputed() {
        return Ok(Duration::MAX);
    }
    let (settings, end) = (replica.cleanup.borrow().compaction, replica.raft.log().compacted_section().head().end);
    let (expired, next_expiry_ms) = match settings {
        Some(settings) => match schedule::expired(replica, &settings, &replica.applied(), time.now_ms).await? {
            // With none left to wait for, the pass also forgets the tombstones that a trim has taken.
            (_, None) => (Offset(end), None),
            waiting => waiting,
        },
        None => (Offset(0), None),
    };
    if !pass.sparing_tombstones_from(expired).has_work() {
        return Ok(next_expiry_ms.map_or(Duration::MAX, |at_ms| Duration::from_millis(at_ms.abs_diff(time.now_ms))));
    }
    let _turn = cleaner.compactor.acquire().await;
    Pass::new(replica, MAX_KEYS)?.sparing_tombstones_from(expired).run().await?;
    replica.raft.purge_released();
    Ok(Duration::ZERO)
}
