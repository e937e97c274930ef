//! Work that would hold up an async thread.

use std::{future, panic, sync::Arc};

use futures::{FutureExt, future::Either};
use tokio::{
    sync::{Semaphore, oneshot},
    task::{self, JoinError},
};

use crate::simulation::world;

/// Runs work on a thread of its own. If the work panics, so does the caller.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match begin(work).await {
        Ok(result) => result,
        Err(Some(panic)) => panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(None) => future::pending().await,
    }
}

/// Like [`blocking`], but the work begins at once, and the result is `None` if it panics or the runtime shuts down.
pub fn try_blocking<T, F>(work: F) -> impl Future<Output = Option<T>>
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    begin(work).map(Result::ok)
}

type Panic = Box<dyn std::any::Any + Send>;

fn begin<T, F>(work: F) -> impl Future<Output = Result<T, Option<Panic>>>
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    let Some(world) = world() else {
        let panic_of = |error: JoinError| error.try_into_panic().ok();
        return Either::Left(task::spawn_blocking(work).map(move |result| result.map_err(panic_of)));
    };
    let (done, result) = oneshot::channel();
    world.spawn_thread(Box::new(|| drop(done.send(work()))));
    Either::Right(result.map(|result| result.map_err(|_| None)))
}

/// Runs only so much blocking work at a time, which bounds the memory and the processor time for it. Clones share the bound.
#[derive(Clone)]
pub struct BlockingPool(Arc<Semaphore>);

impl BlockingPool {
    pub fn new(threads: usize) -> Self {
        Self(Arc::new(Semaphore::new(threads)))
    }

    /// See [`blocking`].
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        blocking(self.admit(work).await).await
    }

    /// See [`try_blocking`].
    pub async fn try_run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        try_blocking(self.admit(work).await).await
    }

    /// Work that has begun keeps its place until it ends, even if the caller stops waiting.
    async fn admit<T, F: FnOnce() -> T>(&self, work: F) -> impl FnOnce() -> T + use<T, F> {
        let place = self.0.clone().acquire_owned().await;
        move || {
            let _place = place;
            work()
        }
    }
}
