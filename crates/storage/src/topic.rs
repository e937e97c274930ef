//! What the logs of one topic have in common on a node: their settings, and their share of the tail.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use flotilla_base::{Settings, TopicId, settings::WriteBuffers};
use parking_lot::Mutex;

/// A frame costs an fsync and the rest of a page, which less than this does not pay for.
pub const MIN_MOVE_BYTES: u64 = 32 << 10;
/// A topic's write buffers are meant for up to this many logs. Each further one adds room for a frame of its own.
const LOGS_PER_BUFFER: u64 = 32;

pub struct Topic {
    pub id: TopicId,
    limits: Mutex<(WriteBuffers, Option<u64>)>,
    /// About how much of its entries is in the tail.
    pub tail_bytes: AtomicU64,
    pub logs: AtomicU64,
}

impl Topic {
    pub fn new(id: TopicId, defaults: &Settings) -> Self {
        let limits = Mutex::new((Settings::default().write_buffers(defaults), None));
        Self { id, limits, tail_bytes: 0.into(), logs: 0.into() }
    }

    pub fn tune(&self, settings: &Settings, defaults: &Settings) {
        *self.limits.lock() = (settings.write_buffers(defaults), settings.retention_bytes());
    }

    /// The cluster's own logs are short, and stay in the tail. So they need no new file on a full disk.
    pub fn has_segments(&self) -> bool {
        self.id != TopicId::default()
    }

    /// Whether enough has gathered in the tail to be moved.
    pub fn is_due_to_move(&self) -> bool {
        let (buffers, _) = *self.limits.lock();
        self.tail_bytes.load(Relaxed) >= self.buffer_bytes(buffers).saturating_mul(buffers.to_merge)
    }

    /// Whether the tail would have more of it than may wait there, if it took this much more.
    pub fn would_overflow(&self, bytes: usize) -> bool {
        let (buffers, _) = *self.limits.lock();
        self.tail_bytes.load(Relaxed) + bytes as u64 > self.buffer_bytes(buffers).saturating_mul(buffers.number)
    }

    fn buffer_bytes(&self, buffers: WriteBuffers) -> u64 {
        buffers.size_bytes.saturating_add(self.logs.load(Relaxed).saturating_sub(LOGS_PER_BUFFER) * MIN_MOVE_BYTES)
    }

    /// How much of it the cache keeps in preference to other topics' entries.
    pub fn favored_bytes(&self) -> usize {
        self.limits.lock().0.kept_bytes as usize
    }

    pub fn retention_bytes(&self) -> Option<u64> {
        self.limits.lock().1
    }
}
