//! Deletes a partition's oldest batches once they pass its limits. It sleeps until one can, so waiting costs nothing.

use std::time::Duration;

use flotilla_base::{Offset, Result};
use flotilla_storage::{Head, Log, Parts};
use serde::{Deserialize, Serialize};
use tokio::time;

use super::{Replica, compaction::Progress, dating::Calendar};
use crate::{
    index::{IndexRow, Indexed, failed, overtaken, read_compacted},
    state::View,
};

/// The time between two trims, so that a busy partition does not get one for every batch.
const INTERVAL: Duration = Duration::from_secs(1);
/// It is cut short once this much has been written, so that a fast writer does not get far past the size limit.
const INTERVAL_BYTES: u64 = 4 << 20;
/// A sleep is measured by a clock that does not follow the calendar, so a long one is cut short and worked out again.
const MAX_SLEEP: Duration = Duration::from_secs(3600);
/// The compacted section's rows are read a few at a time, because the first is the usual answer.
const READ_BYTES: usize = 16 << 10;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    pub age: Option<Duration>,
    pub bytes: Option<u64>,
}

impl Retention {
    /// Where the partition should start, and the oldest batch that it keeps then.
    pub(super) async fn cut(
        &self,
        replica: &Replica,
        view: &View,
        calendar: Calendar,
    ) -> Result<(Offset, Option<IndexRow>)> {
        let log = replica.raft.log();
        let head = log.compacted_section().head();
        let (start, kept) = self.cut_compacted(log, &head, view, calendar).await?;
        if self.bytes.is_some() && start > view.extent.log_start_offset {
            // Had compaction shrunk the compacted section during the read, more would go than the floor allows.
            log.flush().await.map_err(failed)?;
            if log.compacted_section().head() != head {
                return Err(overtaken());
            }
        }
        if kept.is_some() {
            return Ok((start, kept));
        }
        let dirty = replica.index(start.max(Offset(head.end))..view.extent.high_watermark);
        let kept = dirty.search(|row| self.keeps(row, view.total_bytes - row.total_bytes, calendar)).await?;
        // Offsets that compaction has emptied are no reason to move the start.
        let first_kept = kept.map_or(view.extent.high_watermark, |row| Offset(row.offset));
        Ok((if first_kept > dirty.offsets.start { first_kept } else { start }, kept))
    }

    /// Compaction changes the sizes of compacted batches, so they have no running total to search by.
    async fn cut_compacted(
        &self,
        log: &Log,
        head: &Head,
        view: &View,
        calendar: Calendar,
    ) -> Result<(Offset, Option<IndexRow>)> {
        let mut bytes_after = head.bytes + Progress::of(head)?.dirty_bytes(view);
        let (mut start, mut unread) = (view.extent.log_start_offset, Offset(0)..view.extent.high_watermark);
        loop {
            let batches = read_compacted(log, head, unread.clone(), Parts::Headers, READ_BYTES).await?;
            if batches.is_empty() {
                return Ok((start, None));
            }
            for Indexed { row, .. } in batches {
                bytes_after = bytes_after.saturating_sub(row.bytes.into());
                if row.next_offset() > start && self.keeps(&row, bytes_after, calendar) {
                    return Ok((start, Some(row)));
                }
                (start, unread.start) = (start.max(row.next_offset()), row.next_offset());
            }
        }
    }

    /// The size is a floor: a batch goes only if that much remains without it.
    fn keeps(&self, row: &IndexRow, bytes_after: u64, calendar: Calendar) -> bool {
        self.time_left(row, calendar) != Some(Duration::ZERO) && self.bytes.is_none_or(|floor| bytes_after < floor)
    }

    fn time_left(&self, row: &IndexRow, calendar: Calendar) -> Option<Duration> {
        let age =
            Duration::from_millis(calendar.now_ms.saturating_sub(calendar.stored_by(row.stored_ms)).max(0) as u64);
        Some(self.age?.saturating_sub(age))
    }
}

impl Replica {
    /// Where the partition would start if it had these limits now. It deletes nothing.
    pub async fn retention_cut(&self, retention: Retention) -> Result<Offset> {
        let lead = self.lead()?;
        Ok(retention.cut(self, &lead.view, self.calendar(&lead)).await?.0)
    }
}

pub async fn enforce(replica: &Replica) {
    loop {
        replica.raft.wait_for_lead(|lead| lead.is_some()).await;
        if let Err(error) = trim_and_wait(replica).await {
            tracing::debug!(log = %replica.raft.log().id(), %error, "retention will try again");
        }
        let next_at_bytes = replica.applied().total_bytes + INTERVAL_BYTES;
        let has_grown = replica.raft.wait_for_lead(|lead| lead.is_some_and(|it| it.view.total_bytes >= next_at_bytes));
        let _ = time::timeout(INTERVAL, has_grown).await;
    }
}

/// Trims what is due. If nothing is, waits until something may be.
async fn trim_and_wait(replica: &Replica) -> Result<()> {
    let (mut changes, mut time_jumps) = (replica.cleanup.subscribe(), replica.raft.time_jumps());
    let (retention, lead) = (changes.borrow_and_update().retention, replica.lead()?);
    if retention == Retention::default() {
        let _ = changes.changed().await;
        return Ok(());
    }
    let (extent, calendar) = (lead.view.extent, replica.calendar(&lead));
    // Each step is boxed, so that an idle partition's task is small.
    let (start, oldest_kept) = Box::pin(retention.cut(replica, &lead.view, calendar)).await?;
    if start > extent.log_start_offset {
        return Box::pin(replica.trim_to(start, &lead)).await.map(drop);
    }
    if oldest_kept.is_some() {
        Box::pin(replica.keep_own_time(&lead)).await?;
    }
    let expiry = oldest_kept.and_then(|row| retention.time_left(&row, calendar)).unwrap_or(MAX_SLEEP).min(MAX_SLEEP);
    let writes_matter = retention.bytes.is_some() || oldest_kept.is_none();
    let written = replica.raft.wait_for_lead(|now| now.is_none_or(|now| now.view.extent != extent));
    tokio::select! {
        _ = changes.changed() => {}
        _ = time_jumps.changed() => {}
        () = time::sleep(expiry) => {}
        () = written, if writes_matter => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which of five batches are kept. Each has 100 bytes, and they were stored a second apart, from time 0.
    fn kept(retention: Retention, now_ms: i64) -> Vec<u64> {
        let row = |n: u64| IndexRow { stored_ms: 1000 * n as i64, ..IndexRow::default() };
        (0..5).filter(|n| retention.keeps(&row(*n), 400 - 100 * n, Calendar::at(now_ms))).collect()
    }

    #[test]
    fn size_is_a_floor() {
        assert_eq!(kept(Retention { age: None, bytes: Some(200) }, 0), [3, 4]);
        assert_eq!(kept(Retention { age: None, bytes: Some(201) }, 0), [2, 3, 4]);
        assert_eq!(kept(Retention { age: None, bytes: Some(0) }, 0), [0; 0]);
    }

    #[test]
    fn age_is_exact_to_the_batch() {
        let age = |millis| Retention { age: Some(Duration::from_millis(millis)), bytes: None };
        assert_eq!(kept(age(3000), 4999), [2, 3, 4]);
        assert_eq!(kept(age(3000), 5000), [3, 4]);
        assert_eq!(kept(age(i64::MAX as u64), 5000), [0, 1, 2, 3, 4]);
    }
}
