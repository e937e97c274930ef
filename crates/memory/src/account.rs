//! The answers that a connection has yet to write.
//!
//! Records get room before they are read. Other answers, and small ones, cannot wait for it, because their size is known
//! only once they exist. So every answer is also counted until it is written, and while the node holds too many, the
//! connections with the most are closed.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use bytes::Bytes;

use crate::{Hold, Memory, pool::Client, step_bytes};

/// An answer up to this size takes no room in the pool, and so is no reason to evict its client.
const UNPOOLED_BYTES: usize = 16 << 10;

/// The unwritten answers of all of a node's connections.
pub(crate) struct Unread {
    limit: usize,
    bytes: AtomicUsize,
    /// How many connections those belong to.
    holders: AtomicUsize,
}

impl Unread {
    pub fn new(limit: usize) -> Self {
        Self { limit, bytes: AtomicUsize::new(0), holders: AtomicUsize::new(0) }
    }
}

/// One connection's use of the memory for answers.
pub struct Account {
    pub client: Client,
    memory: Memory,
    unread_bytes: AtomicUsize,
}

impl Account {
    pub fn new(memory: Memory) -> Arc<Self> {
        let (client, unread_bytes) = Default::default();
        Arc::new(Self { client, memory, unread_bytes })
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Counts an encoded answer until the last of its bytes is dropped. Drop the records that it was made from after this
    /// call, so that their room is never seen to be free.
    pub fn charge(self: &Arc<Self>, data: Bytes) -> Unsent {
        self.charge_pieces(vec![data])
    }

    /// The same for an answer that lies in several buffers.
    pub fn charge_pieces(self: &Arc<Self>, pieces: Vec<Bytes>) -> Unsent {
        let mut rest = VecDeque::from_iter(pieces.into_iter().filter(|piece| !piece.is_empty()));
        let (size, node) = (rest.iter().map(Bytes::len).sum(), &self.memory.unread);
        let Some(data) = rest.pop_back() else { return Unsent { rest, step: 0, hold: None, account: self.clone() } };
        let before = self.unread_bytes.fetch_add(size, Relaxed);
        let holders = node.holders.fetch_add(usize::from(before == 0), Relaxed) + usize::from(before == 0);
        let total = node.bytes.fetch_add(size, Relaxed) + size;
        if total > node.limit && before + size >= total / holders.max(1) {
            self.client.hang_up.cancel();
        }
        let hold = (size > UNPOOLED_BYTES).then(|| Arc::new(self.memory.answers.force(size)));
        hold.iter().for_each(|hold| hold.expect_progress(hold.reading_limit(), &self.client.hang_up));
        rest.push_back(Bytes::from_owner(Charged { data, size, account: self.clone(), _hold: hold.clone() }));
        Unsent { rest, step: step_bytes(size), hold, account: self.clone() }
    }
}

/// An answer in pieces. Take each when the one before it has been written, because that counts as the client's progress.
pub struct Unsent {
    rest: VecDeque<Bytes>,
    step: usize,
    hold: Option<Arc<Hold>>,
    account: Arc<Account>,
}

impl Iterator for Unsent {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        let first = self.rest.front_mut()?;
        self.hold.iter().for_each(|hold| hold.expect_progress(hold.reading_limit(), &self.account.client.hang_up));
        if first.len() > self.step { Some(first.split_to(self.step)) } else { self.rest.pop_front() }
    }
}

/// The last piece of an answer.
struct Charged {
    data: Bytes,
    /// Of the whole answer.
    size: usize,
    account: Arc<Account>,
    _hold: Option<Arc<Hold>>,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl Drop for Charged {
    fn drop(&mut self) {
        let (node, size) = (&self.account.memory.unread, self.size);
        node.bytes.fetch_sub(size, Relaxed);
        if self.account.unread_bytes.fetch_sub(size, Relaxed) == size {
            node.holders.fetch_sub(1, Relaxed);
        }
    }
}
