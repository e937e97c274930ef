//! Waiting for conditions.

use std::{fmt::Debug, time::Duration};

use tokio::time::{Instant, sleep, timeout, timeout_at};

/// How long anything may take. It only ends tests that hang, so it is far above what a busy machine needs.
pub const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The result of looking at a condition once: a `bool`, an `Option`, or a `Result` whose error says what was seen.
pub trait Observation {
    type Found;

    fn found(self) -> Result<Self::Found, String>;
}

impl Observation for bool {
    type Found = ();

    fn found(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".to_owned())
    }
}

impl<T> Observation for Option<T> {
    type Found = T;

    fn found(self) -> Result<T, String> {
        self.ok_or_else(|| "none".to_owned())
    }
}

impl<T, E: Debug> Observation for Result<T, E> {
    type Found = T;

    fn found(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:?}"))
    }
}

/// Looks until the condition holds, and returns what it found.
pub async fn eventually<O: Observation>(condition: &str, mut look: impl AsyncFnMut() -> O) -> O::Found {
    let deadline = Instant::now() + PATIENCE;
    let mut last_seen = "no answer".to_owned();
    while Instant::now() < deadline {
        match timeout_at(deadline, look()).await.map(O::found) {
            Ok(Ok(found)) => return found,
            Ok(Err(seen)) => last_seen = seen,
            Err(_) => break,
        }
        sleep(POLL_INTERVAL).await;
    }
    panic!("gave up waiting until {condition}; last seen: {last_seen}");
}

/// Repeats assertions for a while, to show that something does not happen. A slow machine can only make it pass.
pub async fn throughout(window: Duration, mut check: impl AsyncFnMut()) {
    let end = Instant::now() + window;
    while Instant::now() < end {
        promptly("a check", check()).await;
        sleep(POLL_INTERVAL).await;
    }
}

/// Awaits something that must not hang.
pub async fn promptly<T>(what: &str, future: impl IntoFuture<Output = T>) -> T {
    timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}
