//! Makes the reading of old records give way to the writing of new ones.
//!
//! One consumer that catches up at full speed takes every core and all of the disk. So while records are being written,
//! such reads run on half the cores at most, and rest between turns. On a node that takes no records, nothing waits.

use std::time::Duration;

use flotilla_host::{self as host, Instant};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time};

/// For this long after a write, more are expected.
const BUSY: Duration = Duration::from_millis(100);
/// The rest after a read, as a multiple of the time that it took. So it grows as the node gets busier.
const REST: u32 = 3;
/// Shorter rests are saved up, since no timer is that exact.
const MIN_REST: Duration = Duration::from_millis(1);
const MAX_REST: Duration = Duration::from_millis(100);

pub struct Pacer {
    readers: u32,
    turns: Semaphore,
    busy_until: Mutex<Instant>,
    rest_until: Mutex<Instant>,
}

impl Default for Pacer {
    fn default() -> Self {
        Self::new(host::cores().div_ceil(2))
    }
}

impl Pacer {
    fn new(readers: usize) -> Self {
        let [busy_until, rest_until] = [host::now(); 2].map(Mutex::new);
        Self { readers: readers as u32, turns: Semaphore::new(readers), busy_until, rest_until }
    }

    pub fn note_write(&self) {
        *self.busy_until.lock() = host::now() + BUSY;
    }

    pub fn is_busy(&self) -> bool {
        *self.busy_until.lock() > host::now()
    }

    pub async fn give_way<T>(&self, read: impl Future<Output = T>) -> T {
        if !self.is_busy() {
            return read.await;
        }
        let _turn = self.turns.acquire().await;
        let rested = *self.rest_until.lock();
        if rested > host::now() + MIN_REST {
            time::sleep_until(rested).await;
        }
        let began = host::now();
        let result = read.await;
        let mut rest_until = self.rest_until.lock();
        *rest_until = rest_until.max(host::now()) + MAX_REST.min(began.elapsed() * REST) / self.readers;
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On the test's own clock, with each read taking 5 ms.
    async fn ms_for_four_reads(pacer: &Pacer) -> u128 {
        let read = || pacer.give_way(async { time::sleep(Duration::from_millis(5)).await });
        let began = host::now();
        tokio::join!(read(), read(), read(), read());
        began.elapsed().as_millis()
    }

    #[tokio::test(start_paused = true)]
    async fn reads_take_turns_and_rest_only_while_records_are_written() {
        let pacer = Pacer::new(1);
        assert_eq!(ms_for_four_reads(&pacer).await, 5);
        pacer.note_write();
        assert_eq!(ms_for_four_reads(&pacer).await, 4 * 5 + 3 * 15);
        time::sleep(BUSY).await;
        assert_eq!(ms_for_four_reads(&pacer).await, 5);
    }
}
