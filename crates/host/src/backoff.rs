//! How long to pause between attempts.
//!
//! The crates for this draw their jitter from a generator of their own, which a simulation could not seed.

use std::time::Duration;

use crate::random_range;

/// Pauses that double, from `FIRST_MS` up to `LONGEST_MS`. The default has seen no failure.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Backoff<const FIRST_MS: u64, const LONGEST_MS: u64> {
    last_ms: u64,
}

impl<const FIRST_MS: u64, const LONGEST_MS: u64> Backoff<FIRST_MS, LONGEST_MS> {
    pub fn pause(&mut self) -> Duration {
        self.last_ms = (2 * self.last_ms).clamp(FIRST_MS, LONGEST_MS);
        Duration::from_millis(self.last_ms)
    }

    /// Sleeps for about the next pause. The jitter keeps those who failed together from retrying together.
    pub async fn sleep(&mut self) {
        tokio::time::sleep(self.pause().mul_f64(random_range(0.75..1.25))).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest() {
        let mut backoff = Backoff::<20, 100>::default();
        assert_eq!([(); 5].map(|()| backoff.pause().as_millis()), [20, 40, 80, 100, 100]);
    }
}
