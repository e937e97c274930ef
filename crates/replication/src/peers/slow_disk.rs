//! When a node counts its disk as slow, and as well again. It does no I/O and reads no clock.
//!
//! A disk is slow only beside another: where all are alike, nothing is gained by setting one aside.

use std::time::Duration;

use flotilla_host::Instant;

/// A sync that takes less than this is never slow, and nor is one that takes less than [`FACTOR`] times a peer's.
pub const SLOW_SYNC: Duration = Duration::from_millis(500);
const FACTOR: u32 = 5;
/// How long syncs must have been slow without a break.
const ONSET: Duration = Duration::from_secs(10);
/// How long they must then have been fast. It doubles with each relapse, so that a disk that comes and goes stays aside.
const RECOVERY: Duration = Duration::from_secs(15);
const MAX_DOUBLINGS: u32 = 5;
/// A disk that has been well for this long starts afresh.
const RELAPSE_MEMORY: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct SlowDisk {
    is_slow: bool,
    /// Since when the syncs have said otherwise.
    disputed_since: Option<Instant>,
    recovered_at: Option<Instant>,
    relapses: u32,
}

impl SlowDisk {
    /// Takes this node's time for a sync and the fastest peer's, and returns whether the disk counts as slow.
    pub fn judge(&mut self, own: Duration, fastest_peer: Option<Duration>, now: Instant) -> bool {
        let seems_slow = own >= SLOW_SYNC && fastest_peer.is_some_and(|theirs| own >= theirs * FACTOR);
        self.disputed_since = (seems_slow != self.is_slow).then(|| self.disputed_since.unwrap_or(now));
        let proof = if self.is_slow { RECOVERY * (1 << self.relapses.min(MAX_DOUBLINGS)) } else { ONSET };
        if self.disputed_since.take_if(|since| *since + proof <= now).is_some() {
            self.is_slow = seems_slow;
            let is_relapse = self.recovered_at.is_some_and(|at| now < at + RELAPSE_MEMORY);
            match self.is_slow {
                true => self.relapses = if is_relapse { self.relapses + 1 } else { 0 },
                false => self.recovered_at = Some(now),
            }
        }
        self.is_slow
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step has its time in seconds, the syncs of this node and of its peer in milliseconds, and the verdict.
    #[track_caller]
    fn play(steps: &[(u64, u64, u64, bool)]) {
        let (mut disk, start, ms) = (SlowDisk::default(), flotilla_host::now(), Duration::from_millis);
        for &(seconds, own, theirs, expected) in steps {
            assert_eq!(disk.judge(ms(own), Some(ms(theirs)), start + ms(1000 * seconds)), expected, "at {seconds} s");
        }
    }

    #[test]
    fn a_disk_is_slow_only_beside_a_faster_one_and_only_if_that_lasts() {
        play(&[(0, 600, 600, false), (60, 600, 600, false)]);
        play(&[(0, 400, 1, false), (60, 400, 1, false)]);
        play(&[(0, 2000, 5, false), (9, 5, 5, false), (10, 2000, 5, false), (19, 2000, 5, false), (20, 2000, 5, true)]);
    }

    #[test]
    fn each_relapse_doubles_the_time_to_recover_until_the_disk_has_been_well_for_long() {
        let spell = |at: u64, recovery: u64| {
            let slow = [(at, 2000, 5, false), (at + 10, 2000, 5, true)];
            let fast = [(at + 11, 5, 5, true), (at + 10 + recovery, 5, 5, true), (at + 11 + recovery, 5, 5, false)];
            [&slow[..], &fast].concat()
        };
        play(&[spell(0, 15), spell(100, 30), spell(200, 60), spell(1000, 15)].concat());
    }
}
