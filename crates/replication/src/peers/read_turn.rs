//! Keeps a leader from reading entries much faster than a follower's lane takes them.
//!
//! openraft reads a group's next entries before it hands them to the network. When a follower comes back, thousands of
//! groups would each read a megabyte, or one large record, and then wait for the lane with that in hand. So a read first
//! takes one of the lane's few turns, and keeps it until the lane has room for what was read. openraft does not tell the
//! log's reader which follower it reads for, so the turn reaches the reader through a task-local variable.

use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Entries smaller than this give their turn back as soon as they are read.
const BULKY_BYTES: usize = 64 << 10;

tokio::task_local! {
    static CURRENT: ReadTurn;
}

/// One group's claim on the turns of one lane.
#[derive(Clone)]
pub struct ReadTurn {
    turns: Arc<Semaphore>,
    held: Arc<Mutex<Option<OwnedSemaphorePermit>>>,
}

impl ReadTurn {
    pub(super) fn new(turns: Arc<Semaphore>) -> Self {
        Self { turns, held: Arc::default() }
    }

    /// A turn that no other group competes for.
    pub fn unshared() -> Self {
        Self::new(Arc::new(Semaphore::new(1)))
    }

    /// The same stream, whose reads of the log wait for this turn.
    pub fn govern<S: Stream + Unpin>(self, mut appends: S) -> impl Stream<Item = S::Item> + use<S> {
        stream::poll_fn(move |context| CURRENT.sync_scope(self.clone(), || appends.poll_next_unpin(context)))
    }

    /// Runs a read, in its turn if it is for a governed stream. `size` gives the bytes that it has read.
    pub async fn read<T>(read: impl Future<Output = T>, size: impl FnOnce(&T) -> usize) -> T {
        let Ok(turn) = CURRENT.try_with(Self::clone) else { return read.await };
        turn.release();
        let permit = turn.turns.clone().acquire_owned().await.ok();
        let entries = read.await;
        *turn.held.lock() = permit.filter(|_| size(&entries) >= BULKY_BYTES);
        entries
    }

    pub fn release(&self) {
        self.held.lock().take();
    }
}
