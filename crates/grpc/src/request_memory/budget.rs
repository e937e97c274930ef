//! Room for a message in the node's memory for requests.
//!
//! A call that waits for room stops reading, and what its client has sent ahead stays in the connection's HTTP/2 window.
//! A few such calls use that window up, and the calls that do have room can then receive nothing: the connection is
//! *jammed*. Only reading can open the window again, so the calls that wait on a jammed connection overdraw the pool, up
//! to `--request-memory`. Beyond that they are refused.

use std::{sync::Arc, time::Duration};

use flotilla_base::{ErrorKind, Transport};
use flotilla_memory::{Hold, Pool};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::{sleep, timeout},
};
use tonic::Status;

use super::weight;
use crate::status::IntoStatus;

/// About what a call costs anyway. This much needs no share, so large requests never hold up small ones.
pub const FREE_BYTES: usize = 16 << 10;
/// Each call that waits holds a frame of its message.
const MAX_WAITING: usize = 1024;
/// A call that has room and receives nothing for this long is taken to be jammed.
const JAM_SILENCE: Duration = Duration::from_millis(20);
/// How long a jam may last with nothing left to overdraw. It must end before the pool evicts the call that has room.
const JAM_PATIENCE: Duration = Duration::from_secs(2);

pub struct Budget {
    pool: Arc<Pool>,
    overdraft: Arc<Semaphore>,
    /// For what decoding adds. Were that waited for in the pool, messages could fill it and then all wait for more.
    decoded: Arc<Semaphore>,
    waiting: Semaphore,
    /// How long a call waits while no other request gets anywhere.
    patience: Duration,
}

/// Given back when it is dropped.
#[derive(Default)]
pub struct Share {
    /// The first is for the message as it was sent.
    pub holds: Vec<Hold>,
    permits: Vec<OwnedSemaphorePermit>,
}

/// How many of a connection's calls have room, and are receiving nothing.
#[derive(Clone, Default)]
pub struct Jam(watch::Sender<usize>);

impl Budget {
    pub fn new(pool: Arc<Pool>, transport: &Transport) -> Self {
        Self {
            overdraft: Arc::new(Semaphore::new(transport.request_memory_bytes.saturating_sub(pool.capacity()))),
            decoded: Arc::new(Semaphore::new(weight::BUDGET_BYTES)),
            waiting: Semaphore::new(MAX_WAITING),
            patience: transport.receive_timeout / 3,
            pool,
        }
    }

    /// Room for a message as it is sent, in turn with the others who wait.
    pub async fn receive(&self, bytes: usize, jam: &Jam) -> Result<Share, Status> {
        if bytes <= FREE_BYTES {
            return Ok(Share::default());
        }
        let _place = self.waiting.try_acquire().map_err(|_| full())?;
        tokio::select! {
            biased;
            hold = self.pool.take(bytes, None) => Ok(Share { holds: vec![hold], permits: Vec::new() }),
            overdrawn = self.overdraw(bytes, jam) => overdrawn,
            () = self.standstill() => Err(full()),
        }
    }

    /// Adds room for what decoding the message takes.
    pub async fn decode(&self, bytes: usize, share: &mut Share) -> Result<(), Status> {
        if bytes > FREE_BYTES {
            let _place = self.waiting.try_acquire().map_err(|_| full())?;
            let permit = timeout(self.patience, self.decoded.clone().acquire_many_owned(bytes as u32)).await;
            share.permits.push(permit.ok().and_then(Result::ok).ok_or_else(full)?);
            share.holds.push(self.pool.force(bytes));
        }
        Ok(())
    }

    async fn overdraw(&self, bytes: usize, jam: &Jam) -> Result<Share, Status> {
        let mut silent = jam.0.subscribe();
        loop {
            let _ = silent.wait_for(|calls| *calls > 0).await;
            tokio::select! {
                biased;
                Ok(permit) = self.overdraft.clone().acquire_many_owned(bytes as u32) => {
                    return Ok(Share { holds: vec![self.pool.force(bytes)], permits: vec![permit] });
                }
                _ = silent.wait_for(|calls| *calls == 0) => {}
                () = sleep(JAM_PATIENCE) => return Err(full()),
            }
        }
    }

    /// Ready when no request has got anywhere for a while, as when the disk stands still.
    async fn standstill(&self) {
        let mut seen = None;
        while let progress = Some(self.pool.progress())
            && progress != seen
        {
            seen = progress;
            sleep(self.patience).await;
        }
    }
}

impl Jam {
    /// Never ready. Await it beside the data of a call that has room, so that a long silence marks the connection.
    pub async fn mark_after_silence(&self) {
        struct Silent<'a>(&'a Jam);
        impl Drop for Silent<'_> {
            fn drop(&mut self) {
                self.0.0.send_modify(|calls| *calls -= 1);
            }
        }
        sleep(JAM_SILENCE).await;
        self.0.send_modify(|calls| *calls += 1);
        let _silent = Silent(self);
        std::future::pending().await
    }
}

fn full() -> Status {
    ErrorKind::Unavailable.with("the node has no room for a large request just now: try again").into_status()
}
