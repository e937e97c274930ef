//! Paces what a node sends to fill new replicas, so that a move leaves room for clients.

use std::time::Duration;

use flotilla_host::{self as host, Instant};
use parking_lot::Mutex;
use tokio::time;

/// Unused time counts for this long, which makes up for timers that fire late.
const BURST: Duration = Duration::from_millis(50);

pub struct Throttle {
    bytes_per_second: u64,
    /// When all that has passed so far is paid for.
    paid_at: Mutex<Instant>,
}

impl Throttle {
    pub fn new(bytes_per_second: u64) -> Self {
        Self { bytes_per_second, paid_at: Mutex::new(host::now()) }
    }

    pub async fn pass(&self, bytes: usize) {
        if bytes == 0 {
            return;
        }
        let turn = {
            let (mut paid_at, now) = (self.paid_at.lock(), host::now());
            let turn = (*paid_at).max(now.checked_sub(BURST).unwrap_or(now));
            *paid_at = turn + Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64);
            turn
        };
        time::sleep_until(turn).await;
    }
}
