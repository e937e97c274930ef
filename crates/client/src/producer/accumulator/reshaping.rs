//! Following a topic whose partitions are added, closed, reopened and removed.
//!
//! Each queue sends its batches under the version of the shape that it began them in, so the cluster takes them to the
//! same log even after that has been retired. When the log says that it is closed to the oldest, none of them is stored
//! and none ever will be: the queue is stranded, and its records are routed afresh.

use flotilla_host::Instant;
use flotilla_record::Record;

use super::Accumulator;
use crate::{
    producer::{Delivery, delivery::Outcome, queue::Queue},
    routes::Shape,
};

impl Accumulator {
    /// Takes the topic's present shape and size limit.
    pub fn reshape(&mut self, shape: Shape, max_message_bytes: usize, now: Instant) {
        for partition in self.queues.len() as u32..shape.partitions {
            let mut queue = Queue::new(partition, self.options.clone(), self.producer_id);
            self.transaction.iter().for_each(|transaction| queue.begin(transaction));
            self.queues.push(queue);
            self.deadlines.by_partition.push(None);
        }
        if shape.version >= self.latest.version {
            (self.latest, self.max_message_bytes) = (shape, max_message_bytes);
        }
        self.reroute(now);
    }

    /// Keys keep their old partitions until nothing is in doubt in those that close. Then the stranded records move and
    /// the keys change at one stroke, so that a key's newer records never get to a partition ahead of its older ones.
    pub(super) fn reroute(&mut self, now: Instant) {
        let mut closing = (self.latest.open..self.routing.open).map(|partition| &self.queues[partition as usize]);
        if closing.any(|queue| queue.buffered_bytes() > 0 && !queue.is_stranded()) {
            return;
        }
        if std::mem::replace(&mut self.routing, self.latest) != self.latest {
            self.sticky %= self.routing.open;
            for partition in self.busy_partitions() {
                self.rescue(partition, now);
            }
        }
    }

    /// Moves a stranded queue's records, if there is a later shape to route them by.
    pub(super) fn rescue(&mut self, partition: u32, now: Instant) {
        let queue = &self.queues[partition as usize];
        if !queue.is_stranded() || queue.shape_version == self.routing.version || self.routing != self.latest {
            return;
        }
        for batch in self.change(partition, now, Queue::restart) {
            let records =
                batch.unpack().map(|(record, is_named)| self.resend(is_named.then_some(partition), &record, now));
            batch.completion.resolve(Outcome::Moved(records.collect()));
        }
        self.moves += 1;
        // They have lingered once, and a flush may be waiting for them.
        self.hurry(now);
    }

    /// A record that named its partition waits there while it is closed, and fails if it is gone.
    fn resend(&mut self, named: Option<u32>, record: &Record, now: Instant) -> Delivery {
        match self.check_partition(named) {
            Ok(()) => {
                let (partition, capacity) = self.make_room(named, record, now);
                self.push(partition, record, named.is_some(), capacity, now)
            }
            Err(error) => {
                self.failure.get_or_insert_with(|| error.clone());
                Delivery::failed(error)
            }
        }
    }

    /// The version under which a partition's records are sent, if they are the first in its queue.
    pub(super) fn version_for(&self, partition: u32) -> u64 {
        if partition < self.routing.partitions { self.routing.version } else { self.latest.version }
    }

    /// How often stranded records have been moved.
    pub fn moves(&self) -> u64 {
        self.moves
    }
}
