//! When a replica has been idle for long enough to sleep.
//!
//! One that is used once sleeps again at once, so that a pass over all partitions leaves few awake. One that is soon used
//! again stays awake for twice that gap, so a partition that is written to every minute is woken only twice.

use std::time::Duration;

use flotilla_host::Instant;

use crate::timing::{MAX_LINGER, QUIET};

/// A replica that has been woken early this often costs less awake, since each waking adds a term to its log.
const REGULAR_USE: u32 = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Idleness {
    /// When it last did anything, for a client or not.
    active: Instant,
    /// When it last stored something for a client.
    used: Option<Instant>,
    has_slept_since_use: bool,
    /// How many uses in a row have come soon enough for it to have lingered, and have found it asleep.
    early_wakes: u32,
    /// How long it stays awake after a use.
    linger: Duration,
}

impl Idleness {
    pub fn new(now: Instant) -> Self {
        Self { active: now, used: None, has_slept_since_use: false, early_wakes: 0, linger: Duration::ZERO }
    }

    pub fn note_activity(&mut self, now: Instant) {
        self.active = now;
    }

    pub fn note_use(&mut self, now: Instant) {
        if let Some(used) = self.used.filter(|_| self.has_slept_since_use) {
            self.linger = Some(2 * (now - used)).filter(|linger| *linger <= MAX_LINGER).unwrap_or_default();
            self.early_wakes = if self.linger.is_zero() { 0 } else { self.early_wakes + 1 };
        }
        (self.active, self.used, self.has_slept_since_use) = (now, Some(now), false);
    }

    pub fn note_sleep(&mut self) {
        self.has_slept_since_use = true;
    }

    /// Whether no client has used it since it last woke.
    pub fn is_unused(&self) -> bool {
        self.used.is_none() || self.has_slept_since_use
    }

    /// A node that `is_crowded` has so many replicas awake that it lets only those in regular use linger.
    pub fn sleeps_at(&self, delay: Duration, is_crowded: bool) -> Instant {
        let quiet_at = self.active + QUIET.given(delay);
        let may_linger = !is_crowded || self.early_wakes >= REGULAR_USE;
        self.used.filter(|_| may_linger).map_or(quiet_at, |used| quiet_at.max(used + self.linger))
    }
}

#[cfg(test)]
mod tests {
    use flotilla_host as host;

    use super::*;

    /// How many of the uses, which come at these seconds, find the replica asleep.
    fn wakes(seconds: impl IntoIterator<Item = u64>, is_crowded: bool) -> usize {
        let start = host::now();
        let mut idleness = Idleness::new(start);
        let finds_it_asleep = |second: &u64| {
            let now = start + Duration::from_secs(*second);
            let is_asleep = idleness.sleeps_at(Duration::ZERO, is_crowded) < now;
            if is_asleep {
                idleness.note_sleep();
            }
            idleness.note_use(now);
            is_asleep
        };
        seconds.into_iter().filter(finds_it_asleep).count()
    }

    #[test]
    fn regular_writes_keep_a_replica_awake_unless_they_are_rare() {
        let every = |seconds: u64| (1..=100).map(move |step| step * seconds);
        assert_eq!(wakes(every(60), false), 2);
        assert_eq!(wakes(every(60), true), 9);
        assert_eq!(wakes(every(86_400), false), 100);
    }

    #[test]
    fn a_single_use_or_the_clusters_own_work_keeps_a_replica_awake_only_for_a_moment() {
        let (start, second) = (host::now(), Duration::from_secs(1));
        let mut idleness = Idleness::new(start);
        idleness.note_sleep();
        idleness.note_use(start + second);
        assert_eq!(idleness.sleeps_at(Duration::ZERO, false), start + second * 3 / 2);
        idleness.note_sleep();
        idleness.note_activity(start + 9 * second);
        assert!(idleness.is_unused());
        assert_eq!(idleness.sleeps_at(second, false), start + 13 * second);
    }
}
