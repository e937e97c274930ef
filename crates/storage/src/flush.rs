//! Waiting for work that another thread does on the disk.

use std::{
    future::Future,
    pin::Pin,
    task::{Context, Poll},
};

use flotilla_host as host;
use tokio::sync::oneshot;

use crate::{Error, Result};

/// Is called once a write is on disk, or has failed.
pub type Done = Box<dyn FnOnce(Result<()>) + Send>;

/// Ready when a change to a log, and every earlier change to it, is on disk. Dropping it does not cancel the change.
pub struct Flush<T = ()>(oneshot::Receiver<Result<T>>);

impl<T: Send + 'static> Flush<T> {
    /// Also returns the function that makes it ready. If that is dropped, the result is [`Error::Closed`].
    pub(crate) fn new() -> (Self, impl FnOnce(Result<T>) + Send + 'static) {
        let (done, flush) = oneshot::channel();
        (Self(flush), move |result| drop(done.send(result)))
    }

    pub(crate) fn wait(self) -> Result<T> {
        host::block_on(self)
    }
}

impl<T> Future for Flush<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.0).poll(cx).map(|result| result.unwrap_or(Err(Error::Closed)))
    }
}
