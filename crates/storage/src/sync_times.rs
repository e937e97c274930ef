//! How long the disk takes over a sync just now.

use std::{collections::VecDeque, time::Duration};

use flotilla_host::{self as host, Instant};
use parking_lot::Mutex;

/// Their median is the usual time, so that one slow sync changes nothing.
const RECENT_SYNCS: usize = 5;
/// A sync is allowed the time to write its bytes at this rate, so that a busy disk does not pass for a slow one.
const BYTES_PER_SECOND: u64 = 20 << 20;

#[derive(Default)]
pub struct SyncTimes(Mutex<Times>);

#[derive(Default)]
struct Times {
    recent: VecDeque<Duration>,
    /// When each began that has not ended.
    running: Vec<Instant>,
}

/// A sync that is under way.
pub struct Running<'a> {
    times: &'a SyncTimes,
    began: Instant,
}

impl SyncTimes {
    pub fn begin(&self) -> Running<'_> {
        let began = host::now();
        self.0.lock().running.push(began);
        Running { times: self, began }
    }

    /// The usual time, or that of a sync that is still running, if that is longer already.
    pub fn present(&self) -> Duration {
        let times = self.0.lock();
        let mut recent = Vec::from(times.recent.clone());
        recent.sort_unstable();
        let usual = recent.get(recent.len() / 2).copied();
        usual.max(times.running.first().map(Instant::elapsed)).unwrap_or_default()
    }
}

impl Running<'_> {
    /// Returns how long it has taken.
    pub fn succeed(self, bytes: u64) -> Duration {
        let (elapsed, recent) = (self.began.elapsed(), &mut self.times.0.lock().recent);
        recent.truncate(RECENT_SYNCS - 1);
        recent.push_front(elapsed.saturating_sub(Duration::from_micros(bytes * 1_000_000 / BYTES_PER_SECOND)));
        elapsed
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let running = &mut self.times.0.lock().running;
        if let Some(at) = running.iter().position(|began| *began == self.began) {
            running.remove(at);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    async fn sync(times: &SyncTimes, millis: u64, bytes: u64) {
        let running = times.begin();
        advance(Duration::from_millis(millis)).await;
        running.succeed(bytes);
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_run_of_slow_syncs_counts_and_a_large_one_is_allowed_its_bytes() {
        let times = SyncTimes::default();
        for (millis, bytes, expected) in
            [(5, 0, 5), (5, 0, 5), (2000, 0, 5), (1005, 20 << 20, 5), (900, 0, 5), (900, 0, 900)]
        {
            sync(&times, millis, bytes).await;
            assert_eq!(times.present().as_millis(), expected, "after a sync of {millis} ms");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_sync_that_hangs_counts_until_it_ends() {
        let times = SyncTimes::default();
        let running = times.begin();
        advance(Duration::from_secs(3)).await;
        assert_eq!(times.present(), Duration::from_secs(3));
        drop(running);
        assert_eq!(times.present(), Duration::ZERO);
    }
}
