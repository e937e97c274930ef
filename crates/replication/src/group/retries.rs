//! The delays between attempts to reach a follower.
//!
//! openraft reads the entries of an append first, and sleeps its backoff afterwards. A group would then sleep with a
//! [read turn](crate::peers::ReadTurn) that other groups need. So openraft is given no delays for appends, and a stream
//! that follows a failure sleeps here, before it reads anything.

use std::{
    iter,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use futures::{FutureExt, Stream, StreamExt};
use tokio::time;

/// Short, because the usual cause is a follower that is still making its replica of a new group.
pub fn delays() -> impl Iterator<Item = Duration> {
    [10, 20, 50, 100, 200].into_iter().chain(iter::repeat(300)).map(Duration::from_millis)
}

/// The backoff of one group's appends to one follower.
#[derive(Default)]
pub struct Retries {
    /// How many streams have failed since the follower last answered an append.
    failures: AtomicUsize,
}

impl Retries {
    /// The same stream, which is not polled until the delay for the earlier failures has passed.
    pub fn pace<T, E>(&self, answers: impl Stream<Item = Result<T, E>>) -> impl Stream<Item = Result<T, E>> {
        let delayed = async move {
            if let Some(delay) = self.failures.load(Relaxed).checked_sub(1).and_then(|earlier| delays().nth(earlier)) {
                time::sleep(delay).await;
            }
            answers
        };
        delayed.flatten_stream().inspect(move |answer| {
            self.failures.store(if answer.is_ok() { 0 } else { self.failures.load(Relaxed) + 1 }, Relaxed);
        })
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::stream;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test]
    async fn after_a_failure_nothing_is_read_until_the_delay_has_passed() {
        let retries = Retries::default();
        let time_to_read = async |answer: Result<(), ()>| {
            let (began, mut waited) = (Instant::now(), Duration::ZERO);
            let read = stream::iter([answer]).inspect(|_| waited = began.elapsed());
            retries.pace(read).count().await;
            waited
        };
        time_to_read(Err(())).await;
        assert!(time_to_read(Err(())).await >= Duration::from_millis(10));
        assert!(time_to_read(Ok(())).await >= Duration::from_millis(20));
        assert!(pin!(retries.pace(stream::iter([Ok::<_, ()>(())]))).next().now_or_never().is_some());
    }
}
