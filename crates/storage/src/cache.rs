//! The newest items of every log, kept in memory under one budget for the node.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Weak},
};

use bytes::Bytes;
use flotilla_base::TopicId;
use parking_lot::Mutex;

use crate::{Entry, Parts, topic::Topic};

/// What an item costs beyond its bytes: its place in a run, its ticket, and its allocations.
pub const ITEM_OVERHEAD_BYTES: usize = 256;

/// The end of one log. Whatever precedes its runs is on disk.
#[derive(Default)]
pub struct Cached {
    pub entries: Run<Entry>,
    pub rows: Run<Bytes>,
    /// Counts the log's writes. Unlike an index, it never repeats after a truncation.
    pub writes: u64,
    /// The entries of this write and all earlier ones have only their headers here.
    stripped_write: u64,
}

impl Cached {
    /// The index from which it has these parts of every entry.
    pub fn first_entry(&self, parts: Parts) -> Option<u64> {
        let stripped = if parts == Parts::Whole { self.entries.count_through(self.stripped_write) } else { 0 };
        self.entries.0.get(stripped).map(|(index, ..)| *index)
    }

    /// Lets go of the payloads of a write that is on disk, and of all before it.
    pub fn strip_through(&mut self, write: u64) {
        let [start, end] = [self.stripped_write, write].map(|write| self.entries.count_through(write));
        self.entries.0.range_mut(start..end.max(start)).for_each(|(.., entry)| entry.payload = Bytes::new());
        self.stripped_write = self.stripped_write.max(write);
    }
}

/// Numbered items in order, each with the write that brought it.
pub struct Run<T>(VecDeque<(u64, u64, T)>);

impl<T> Default for Run<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Run<T> {
    pub fn push(&mut self, number: u64, write: u64, item: T) {
        self.truncate(number);
        self.0.push_back((number, write, item));
    }

    pub fn first(&self) -> Option<u64> {
        self.0.front().map(|(number, ..)| *number)
    }

    pub fn from(&self, start: u64) -> impl Iterator<Item = (u64, &T)> {
        self.0.range(self.position(start)..).map(|(number, _, item)| (*number, item))
    }

    /// Drops the items from `start` on.
    pub fn truncate(&mut self, start: u64) {
        self.0.truncate(self.position(start));
    }

    /// Drops the items before `start`.
    pub fn trim(&mut self, start: u64) {
        self.0.drain(..self.position(start));
    }

    fn count_through(&self, last_write: u64) -> usize {
        self.0.partition_point(|(_, write, _)| *write <= last_write)
    }

    fn evict_through(&mut self, last_write: u64) {
        self.0.drain(..self.count_through(last_write));
        if self.0.capacity() > 4 * self.0.len() {
            self.0.shrink_to(2 * self.0.len());
        }
    }

    fn position(&self, start: u64) -> usize {
        self.0.partition_point(|(number, ..)| *number < start)
    }
}

/// Stands for the items of one write. A log's entries and its rows reach the disk apart, so each has its own tickets.
pub struct Ticket {
    pub cached: Weak<Mutex<Cached>>,
    pub topic: Arc<Topic>,
    pub is_rows: bool,
    pub write: u64,
    pub bytes: usize,
}

impl Ticket {
    fn evict(self) {
        match self.cached.upgrade() {
            Some(cached) if self.is_rows => cached.lock().rows.evict_through(self.write),
            Some(cached) => cached.lock().entries.evict_through(self.write),
            None => {}
        }
    }
}

/// Oldest first.
#[derive(Default)]
struct Tickets {
    queue: VecDeque<Ticket>,
    bytes: usize,
}

impl Tickets {
    fn push(&mut self, ticket: Ticket) {
        self.bytes += ticket.bytes;
        self.queue.push_back(ticket);
    }

    fn pop_if_over(&mut self, max_bytes: usize) -> Option<Ticket> {
        let oldest = if self.bytes > max_bytes { self.queue.pop_front() } else { None };
        oldest.inspect(|ticket| self.bytes -= ticket.bytes)
    }
}

/// Evicts the oldest writes first, whichever log they belong to. A topic that asks to stay cached gets a second queue
/// for what would have been evicted, and all such queues together may take half of the cache.
pub struct Cache {
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    capacity_bytes: usize,
    common: Tickets,
    favored: BTreeMap<TopicId, Tickets>,
    favored_bytes: usize,
}

impl Cache {
    pub fn new(capacity_bytes: usize) -> Self {
        Self { held: Mutex::new(Held { capacity_bytes, ..Held::default() }) }
    }

    #[cfg(test)]
    pub fn resize(&self, capacity_bytes: usize) {
        self.held.lock().capacity_bytes = capacity_bytes;
    }

    /// Takes charge of a write's items. They must be on disk by now, because they may be evicted at once.
    pub fn admit(&self, ticket: Ticket) {
        let held = &mut *self.held.lock();
        held.common.push(ticket);
        while let Some(oldest) = held.common.pop_if_over(held.capacity_bytes - held.favored_bytes) {
            match oldest.topic.favored_bytes() {
                0 => oldest.evict(),
                wanted_bytes => held.favor(oldest, wanted_bytes),
            }
        }
    }

    pub fn bytes(&self) -> usize {
        let held = self.held.lock();
        held.common.bytes + held.favored_bytes
    }
}

impl Held {
    fn favor(&mut self, ticket: Ticket, wanted_bytes: usize) {
        let topic = ticket.topic.id;
        self.favored_bytes += ticket.bytes;
        self.favored.entry(topic).or_default().push(ticket);
        self.shrink(topic, wanted_bytes);
        while self.favored_bytes > self.capacity_bytes / 2
            && let Some((&largest, tickets)) = self.favored.iter().max_by_key(|(_, tickets)| tickets.bytes)
        {
            self.shrink(largest, tickets.bytes - 1);
        }
    }

    fn shrink(&mut self, topic: TopicId, max_bytes: usize) {
        let tickets = self.favored.entry(topic).or_default();
        while let Some(oldest) = tickets.pop_if_over(max_bytes) {
            self.favored_bytes -= oldest.bytes;
            oldest.evict();
        }
        if tickets.queue.is_empty() {
            self.favored.remove(&topic);
        }
    }
}
