//! Background tasks. Each has an owner, and ends with it, unless it is expressly detached.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use tokio::{sync::SetOnce, task::JoinHandle};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

/// One task, which is cancelled when this is dropped. Awaiting it gives the task's result.
pub type Task<T = ()> = AbortOnDropHandle<T>;

/// For a task that serves one thing, such as a replica or a request, and is kept with that thing.
pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Task<T> {
    Task::new(tokio::spawn(work))
}

/// For work that ends by itself, and must not be cut short when whoever began it goes away.
pub fn spawn_detached<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    tokio::spawn(work)
}

/// The tasks that run for as long as a node does. Its parts add theirs when they start. Dropping it cancels them all.
#[derive(Default)]
pub struct Tasks {
    running: TaskTracker,
    cancelled: CancellationToken,
    panicked: Arc<SetOnce<&'static str>>,
}

impl Tasks {
    /// The name is what [`Self::panicked`] reports. After [`Self::cancel`], the work is never begun.
    pub fn spawn(&self, name: &'static str, work: impl Future + Send + 'static) {
        let (cancelled, panicked) = (self.cancelled.clone(), self.panicked.clone());
        let work = AssertUnwindSafe(work.map(drop).boxed()).catch_unwind();
        self.running.spawn(async move {
            if let Some(Err(_)) = cancelled.run_until_cancelled(work).await {
                let _ = panicked.set(name);
            }
        });
    }

    /// Ready when a task has panicked, with its name. A node must not go on without one of these.
    pub async fn panicked(&self) -> &'static str {
        self.panicked.wait().await
    }

    /// Ends each task at its next `await`.
    pub fn cancel(&self) {
        self.cancelled.cancel();
    }

    /// Is cancelled with the tasks, for work that some library runs on a task of its own.
    pub fn cancellation(&self) -> CancellationToken {
        self.cancelled.child_token()
    }

    /// Cancels the tasks, and waits until they have let go of all that they hold.
    pub async fn stop(&self) {
        self.cancel();
        self.running.close();
        self.running.wait().await;
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        self.cancel();
    }
}

#[cfg(test)]
mod tests {
    use std::future;

    use tokio::sync::oneshot;

    use super::*;

    /// A task that never ends, and what fails once that task has been dropped.
    fn endless() -> (impl Future + Send, oneshot::Receiver<()>) {
        let (held, released) = oneshot::channel();
        (future::pending::<()>().map(|()| drop(held)), released)
    }

    #[tokio::test]
    async fn stopping_waits_until_the_tasks_hold_nothing() {
        let (tasks, (work, mut released)) = (Tasks::default(), endless());
        tasks.spawn("endless", work);
        tasks.stop().await;
        assert_eq!(released.try_recv(), Err(oneshot::error::TryRecvError::Closed));
    }

    #[tokio::test]
    async fn tasks_end_with_their_owner() {
        let (tasks, (work, released)) = (Tasks::default(), endless());
        tasks.spawn("endless", work);
        drop(tasks);
        assert!(released.await.is_err());
    }

    #[tokio::test]
    async fn a_panic_is_reported_by_name() {
        let tasks = Tasks::default();
        tasks.spawn("sound", async {});
        tasks.spawn("faulty", async { panic!("on purpose") });
        assert_eq!(tasks.panicked().await, "faulty");
    }
}
