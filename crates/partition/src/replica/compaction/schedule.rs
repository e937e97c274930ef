//! When there is enough to remove. Only the leader asks.
//!
//! A pass reads all that is clean, so it is ordered when the dirty batches have paid for that, by reaching
//! `min.cleanable.dirty.ratio`. A partition that falls quiet short of it gets a **sweep** anyway, and then rests for a
//! time that grows with its size, so that a trickle of writes cannot keep a large partition being read.

use std::time::Duration;

use flotilla_base::{Compaction, Offset, Result};

use super::Progress;
use crate::{
    command::Order,
    index::ROWS_PER_READ,
    replica::{Replica, dating::Calendar},
    state::View,
};

/// How long writes gather before a pass, and how long a partition must be without any to count as quiet.
const GATHER_MS: i64 = 5000;
/// What sweeps may read of one partition, on average: 2 MB a second.
const SWEEP_BYTES_PER_MS: u64 = 2000;

#[derive(Default)]
pub struct Schedule {
    rested_at_ms: i64,
}

/// The batches that are old enough to be compacted, and have not been.
struct Backlog {
    dirty_bytes: u64,
    clean_bytes: u64,
    oldest_ms: i64,
    last_write_ms: i64,
}

impl Schedule {
    /// The order that is due, if any, and how long it is until another may be.
    pub async fn review(
        &mut self,
        replica: &Replica,
        settings: &Compaction,
        view: &View,
        calendar: Calendar,
    ) -> Result<(Option<Order>, Duration)> {
        let now_ms = calendar.now_ms;
        let (horizon, next_pass_ms) = self.horizon(replica, settings, view, calendar).await?;
        let (expired, next_expiry_ms) = expired(replica, settings, view, now_ms).await?;
        let mut order = view.compaction;
        order.merge_with(Order { horizon: horizon.0, expired: expired.0 });
        let wait_ms = next_pass_ms.min(next_expiry_ms.unwrap_or(i64::MAX)).saturating_sub(now_ms).max(0);
        Ok(((order != view.compaction).then_some(order), Duration::from_millis(wait_ms as u64)))
    }

    /// How far to compact now, and when to look again.
    async fn horizon(
        &mut self,
        replica: &Replica,
        settings: &Compaction,
        view: &View,
        calendar: Calendar,
    ) -> Result<(Offset, i64)> {
        let (ordered, now_ms) = (Offset(view.compaction.horizon), calendar.now_ms);
        let dirty = replica.index(ordered.max(view.extent.log_start_offset)..view.extent.high_watermark);
        let Some(oldest) = dirty.search(|_| true).await? else { return Ok((ordered, i64::MAX)) };
        let ripe_at = |stored_ms: i64| calendar.stored_by(stored_ms).saturating_add(settings.min_lag_ms);
        // Nobody knows yet whether the records of an open transaction will replace any.
        let stable = view.extent.last_stable_offset();
        let unripe = match ripe_at(view.stored_ms) > now_ms || stable < view.extent.high_watermark {
            true => dirty.search(|row| ripe_at(row.stored_ms) > now_ms || row.next_offset() > stable).await?,
            false => None,
        };
        let (horizon, total_bytes, ripening_ms) = match unripe {
            Some(row) if row.next_offset() > stable => (Offset(row.offset), row.bytes_before(), i64::MAX),
            Some(row) => (Offset(row.offset), row.bytes_before(), ripe_at(row.stored_ms)),
            None => (view.extent.high_watermark, view.total_bytes, i64::MAX),
        };
        if horizon == Offset(oldest.offset) {
            return Ok((ordered, ripening_ms));
        }
        let backlog = Backlog {
            dirty_bytes: total_bytes.saturating_sub(oldest.bytes_before()),
            clean_bytes: replica.raft.log().compacted_section().head().bytes,
            oldest_ms: calendar.stored_by(oldest.stored_ms),
            last_write_ms: calendar.stored_by(view.stored_ms),
        };
        Ok(self.wait(&backlog, settings, now_ms).map_or((horizon, ripening_ms), |due| (ordered, due.min(ripening_ms))))
    }

    /// The time until which a backlog has to wait. `None` means that it is taken on now.
    fn wait(&mut self, backlog: &Backlog, settings: &Compaction, now_ms: i64) -> Option<i64> {
        let Backlog { dirty_bytes, clean_bytes, oldest_ms, last_write_ms } = *backlog;
        let has_paid = dirty_bytes as f64 >= settings.min_dirty_ratio * (dirty_bytes + clean_bytes) as f64;
        let gathered_ms = oldest_ms.saturating_add(settings.min_lag_ms).saturating_add(GATHER_MS);
        let pass_ms =
            if has_paid { gathered_ms } else { oldest_ms.saturating_add(settings.max_lag_ms).max(gathered_ms) };
        // The clock may have been set back since the last sweep.
        let rest_ms = (clean_bytes / SWEEP_BYTES_PER_MS) as i64;
        self.rested_at_ms = self.rested_at_ms.min(now_ms + rest_ms);
        let sweep_ms = (last_write_ms + GATHER_MS).max(self.rested_at_ms).max(gathered_ms);
        if sweep_ms <= now_ms && pass_ms > now_ms {
            self.rested_at_ms = now_ms + rest_ms;
        }
        Some(pass_ms.min(sweep_ms)).filter(|due_ms| *due_ms > now_ms)
    }
}

/// The offset before which every tombstone has had its time, and when the next will have, if one is waiting.
pub async fn expired(
    replica: &Replica,
    settings: &Compaction,
    view: &View,
    now_ms: i64,
) -> Result<(Offset, Option<i64>)> {
    let head = replica.raft.log().compacted_section().head();
    let mut expired = Offset(0);
    let Some(first) = Progress::of(&head)?.first_tombstone else { return Ok((expired, None)) };
    let mut index = replica.index(view.extent.log_start_offset.max(Offset(first))..Offset(head.end));
    while !index.offsets.is_empty() {
        for row in index.next_rows(ROWS_PER_READ).await? {
            match row.tombstones_since_ms.map(|since| since.saturating_add(settings.delete_retention_ms)) {
                Some(expiry_ms) if expiry_ms > now_ms => return Ok((expired, Some(expiry_ms))),
                Some(_) => expired = row.next_offset(),
                None => {}
            }
        }
    }
    Ok((expired, None))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GB: u64 = 1_000_000_000;
    const DEFAULTS: Compaction =
        Compaction { delete_retention_ms: 0, min_lag_ms: 0, max_lag_ms: i64::MAX, min_dirty_ratio: 0.5 };

    fn beside_a_gigabyte(dirty_bytes: u64, oldest_ms: i64, last_write_ms: i64) -> Backlog {
        Backlog { dirty_bytes, clean_bytes: GB, oldest_ms, last_write_ms }
    }

    #[test]
    fn a_busy_partition_waits_for_the_ratio_or_the_greatest_lag() {
        let wait = |dirty, settings| Schedule::default().wait(&beside_a_gigabyte(dirty, 0, 60_000), &settings, 60_000);
        assert_eq!(wait(GB - 1, DEFAULTS), Some(65_000));
        assert_eq!(wait(GB, DEFAULTS), None);
        assert_eq!(wait(GB / 4, Compaction { min_dirty_ratio: 0.2, ..DEFAULTS }), None);
        assert_eq!(wait(1, Compaction { max_lag_ms: 61_000, ..DEFAULTS }), Some(61_000));
        assert_eq!(wait(1, Compaction { max_lag_ms: 60_000, ..DEFAULTS }), None);
    }

    #[test]
    fn a_quiet_partition_is_swept_and_then_rests_by_its_size() {
        let mut schedule = Schedule::default();
        assert_eq!(schedule.wait(&beside_a_gigabyte(1, 0, 0), &DEFAULTS, 4999), Some(5000));
        assert_eq!(schedule.wait(&beside_a_gigabyte(1, 0, 0), &DEFAULTS, 5000), None);
        assert_eq!(schedule.wait(&beside_a_gigabyte(1, 6000, 6000), &DEFAULTS, 11_000), Some(505_000));
        assert_eq!(schedule.wait(&beside_a_gigabyte(GB, 6000, 7000), &DEFAULTS, 11_000), None);
    }
}
