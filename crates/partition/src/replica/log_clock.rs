//! A clock whose readings a partition keeps in its log.

use std::sync::Arc;

use flotilla_host::Instant;
use parking_lot::Mutex;

/// Each leader goes on from the last reading in the log, by its own monotonic clock. So this clock never runs fast,
/// whatever the nodes' dates are, and it stands still while the partition has no leader.
#[derive(Clone, Default)]
pub struct LogClock(Arc<Mutex<Option<Start>>>);

#[derive(Clone, Copy)]
struct Start {
    term: u64,
    at: Instant,
    clock_ms: u64,
}

impl LogClock {
    pub fn read(&self, term: u64, logged_ms: u64, now: Instant) -> u64 {
        let mut start = self.0.lock();
        let reading = |start: &Start| start.clock_ms + now.duration_since(start.at).as_millis() as u64;
        start.take_if(|start| start.term != term || reading(start) < logged_ms);
        reading(start.get_or_insert(Start { term, at: now, clock_ms: logged_ms }))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use flotilla_host as host;

    use super::*;

    #[test]
    fn the_clock_does_not_count_the_time_between_two_spells_as_leader() {
        let (clock, start) = (LogClock::default(), host::now());
        let read = |term, logged_ms, seconds| clock.read(term, logged_ms, start + Duration::from_secs(seconds));
        assert_eq!([read(1, 500, 0), read(1, 500, 2)], [500, 2500]);
        assert_eq!([read(3, 2500, 9000), read(3, 2500, 9001)], [2500, 3500]);
    }
}
