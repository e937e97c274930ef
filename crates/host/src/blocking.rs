//! Work that would hold up an async thread.

use std::{future, io, num::NonZero, panic, sync::Arc, thread, time::Duration};

use futures::FutureExt;
use tokio::{
    sync::Semaphore,
    task::{self, JoinError},
};

/// Runs work on a thread of its own. If the work panics, so does the caller.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match task::spawn_blocking(work).await.map_err(JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => future::pending().await,
    }
}

/// Like [`blocking`], but the work begins at once, and the result is `None` if it panics or the runtime shuts down.
pub fn try_blocking<T, F>(work: F) -> impl Future<Output = Option<T>>
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    task::spawn_blocking(work).map(Result::ok)
}

/// Runs only so much blocking work at a time, which bounds the memory and the processor time for it. Clones share the bound.
#[derive(Clone)]
pub struct BlockingPool(Arc<Semaphore>);

impl BlockingPool {
    pub fn new(threads: usize) -> Self {
        Self(Arc::new(Semaphore::new(threads)))
    }

    /// Work that has begun keeps its place until it ends, even if the caller stops waiting.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let place = self.0.clone().acquire_owned().await;
        blocking(move || {
            let _place = place;
            work()
        })
        .await
    }
}

/// For work that blocks for as long as its owner lives.
pub fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<thread::JoinHandle<()>> {
    thread::Builder::new().name(name.to_owned()).spawn(work)
}

pub fn sleep_thread(duration: Duration) {
    thread::sleep(duration);
}

/// How many threads can run at once.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}
