//! What a storage holds and has done, for metrics and the console.

use std::{sync::atomic::Ordering::Relaxed, time::SystemTime};

use crate::{Migration, logs::Logs, maintenance::scrub, segment::State};

/// Counts run from the opening of the storage.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Statistics {
    pub segments: u64,
    pub segment_bytes: u64,
    pub damaged_segments: u64,
    /// About how much of the logs' entries is in the tail.
    pub tail_bytes: u64,
    /// How many frames have been moved from the tail to a segment.
    pub moves: u64,
    pub disk_reads: u64,
    pub cached_bytes: u64,
    pub scrubbed_bytes: u64,
    pub last_scrub: Option<SystemTime>,
    /// `None` before the upgrade, and once all has migrated.
    pub migration: Option<Migration>,
}

impl Statistics {
    pub(crate) fn of(logs: &Logs) -> Self {
        let (shared, counters) = (&logs.shared, &logs.shared.counters);
        let mut statistics = Self {
            moves: counters.moves.load(Relaxed),
            disk_reads: counters.disk_reads.load(Relaxed),
            cached_bytes: shared.cache.bytes() as u64,
            scrubbed_bytes: counters.scrubbed_bytes.load(Relaxed),
            last_scrub: scrub::last_finished(logs),
            migration: *shared.migration.lock(),
            ..Self::default()
        };
        for log in logs.all() {
            let mut places = log.site.places.lock();
            statistics.tail_bytes += places.tail_bytes;
            for segment in places.segments() {
                statistics.segments += u64::from(segment.state != State::Format1);
                statistics.segment_bytes += segment.bytes;
                statistics.damaged_segments += u64::from(segment.damage.is_some());
            }
        }
        statistics
    }
}
