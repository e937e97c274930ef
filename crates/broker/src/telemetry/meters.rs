//! Counts of what clients write and read through this node, whichever node leads the partition.

use std::{
    collections::{HashMap, HashSet},
    ops::{AddAssign, Sub},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use flotilla_base::{Offset, TopicId};
use flotilla_host::{self as host, Instant};
use flotilla_partition::Fetched;
use flotilla_record::Batch;
use flotilla_storage::Histogram;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

/// Bytes are those of batches as they are stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    pub produced_records: u64,
    pub produced_bytes: u64,
    pub consumed_records: u64,
    pub consumed_bytes: u64,
}

#[derive(Default)]
pub struct Meters {
    /// From a batch's arrival to its acknowledgement.
    pub produce_time: Histogram,
    /// Of the reads that found records.
    pub fetch_time: Histogram,
    failed_batches: AtomicU64,
    total: TrafficCounters,
    by_topic: RwLock<HashMap<TopicId, TrafficCounters>>,
}

#[derive(Default)]
struct TrafficCounters {
    produced: Counter,
    consumed: Counter,
}

#[derive(Default)]
struct Counter {
    records: AtomicU64,
    bytes: AtomicU64,
}

/// A batch on its way in. It is counted when this is dropped, because a producer need not wait for its answer.
pub(crate) struct Receipt {
    meters: Arc<Meters>,
    topic: TopicId,
    records: u64,
    bytes: u64,
    arrived: Instant,
    is_taken: bool,
}

impl Meters {
    pub fn total(&self) -> Traffic {
        self.total.read()
    }

    /// `None` if nothing of the topic has passed through this node.
    pub fn of_topic(&self, topic: TopicId) -> Option<Traffic> {
        self.by_topic.read().get(&topic).map(TrafficCounters::read)
    }

    pub fn failed_batches(&self) -> u64 {
        self.failed_batches.load(Relaxed)
    }

    pub(crate) fn receive(self: &Arc<Self>, topic: TopicId, batch: &Batch) -> Receipt {
        let (records, bytes) = (batch.record_count().into(), batch.size() as u64);
        Receipt { meters: self.clone(), topic, records, bytes, arrived: host::now(), is_taken: false }
    }

    pub(crate) fn note_fetch(&self, topic: TopicId, from: Offset, Fetched { batches, .. }: &Fetched, began: Instant) {
        let Some(last) = batches.last() else { return };
        let records = last.next_offset.0.saturating_sub(from.0);
        let bytes = batches.iter().map(|batch| batch.bytes.len() as u64).sum();
        self.fetch_time.observe(began.elapsed());
        self.count(topic, |counters| counters.consumed.add(records, bytes));
    }

    pub(super) fn forget_others(&self, existing: &HashSet<TopicId>) {
        self.by_topic.write().retain(|topic, _| existing.contains(topic));
    }

    fn count(&self, topic: TopicId, add: impl Fn(&TrafficCounters)) {
        add(&self.total);
        let is_known = self.by_topic.read().get(&topic).map(&add).is_some();
        if !is_known {
            add(self.by_topic.write().entry(topic).or_default());
        }
    }
}

impl Receipt {
    pub fn queued(mut self) -> Self {
        self.is_taken = true;
        self
    }

    pub fn answered(mut self, is_acknowledged: bool) {
        self.is_taken = is_acknowledged;
        if is_acknowledged {
            self.meters.produce_time.observe(self.arrived.elapsed());
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if self.is_taken {
            self.meters.count(self.topic, |counters| counters.produced.add(self.records, self.bytes));
        } else {
            self.meters.failed_batches.fetch_add(1, Relaxed);
        }
    }
}

impl TrafficCounters {
    fn read(&self) -> Traffic {
        Traffic {
            produced_records: self.produced.records.load(Relaxed),
            produced_bytes: self.produced.bytes.load(Relaxed),
            consumed_records: self.consumed.records.load(Relaxed),
            consumed_bytes: self.consumed.bytes.load(Relaxed),
        }
    }
}

impl Counter {
    fn add(&self, records: u64, bytes: u64) {
        self.records.fetch_add(records, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
    }
}

impl Traffic {
    fn zip(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        Self {
            produced_records: join(self.produced_records, other.produced_records),
            produced_bytes: join(self.produced_bytes, other.produced_bytes),
            consumed_records: join(self.consumed_records, other.consumed_records),
            consumed_bytes: join(self.consumed_bytes, other.consumed_bytes),
        }
    }
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        *self = self.zip(other, u64::wrapping_add);
    }
}

impl Sub for Traffic {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        self.zip(earlier, u64::wrapping_sub)
    }
}
