//! The part of a node's memory budget that is for requests and answers.
//!
//! - **Room is taken before the bytes are read**, from a socket or from the disk. Work that finds none waits.
//! - **Nothing waits for a pool while it holds room in that pool**, and a read for a peer has a pool of its own. So
//!   neither the calls on one node nor two nodes that forward to each other can deadlock.
//! - **A client cannot keep room that others wait for.** If it stops sending or reading, it loses its call or its
//!   connection.

mod account;
mod pool;
mod reads;

use std::sync::Arc;

use flotilla_base::{Error, ErrorKind, limits::MAX_DECOMPRESSED_BYTES};

use self::account::Unread;
pub use self::{
    account::{Account, Unsent},
    pool::{Client, Hold, Pool, STALL_LIMIT, step_bytes},
    reads::{FREE_BYTES, Reader},
};

/// One for a node, shared by all of its listeners and both protocols.
#[derive(Clone)]
pub struct Memory {
    /// For requests, from their first byte until their batches are acknowledged.
    pub requests: Arc<Pool>,
    /// For answers, from the read of their records until they have been written to the client.
    pub answers: Arc<Pool>,
    /// For the records that this node reads for a peer's client.
    pub forwarded: Arc<Pool>,
    unread: Arc<Unread>,
}

impl Memory {
    /// Divides `bytes` among the pools. Requests get no more than `max_request_bytes` of it.
    pub fn new(bytes: usize, max_request_bytes: usize) -> Self {
        Self {
            requests: Pool::new((bytes / 2).min(max_request_bytes)),
            answers: Pool::new(bytes / 8 * 3),
            forwarded: Pool::new(bytes / 8),
            // The largest answer, which is one record that fills an expanded batch, must fit beside a full pool.
            unread: Arc::new(Unread::new(bytes + MAX_DECOMPRESSED_BYTES)),
        }
    }

    /// Each pool with its name in the metrics.
    pub fn pools(&self) -> [(&'static str, &Pool); 3] {
        [("requests", &self.requests), ("answers", &self.answers), ("forwarded", &self.forwarded)]
    }
}

/// For a read whose patience has run out.
pub fn no_room() -> Error {
    ErrorKind::Unavailable.with("the node has no memory for a large read just now: try again")
}
