//! What has been fetched and not yet handed to the application, and the bound on it.

use std::{ops::Range, sync::Arc, vec};

use flotilla_base::limits::MAX_DECOMPRESSED_BYTES;
use flotilla_proto::v1::StoredBatch;
use flotilla_record::{Batch, Records};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{ConsumedRecord, Event};
use crate::{Error, Result};

/// The least that an answer holds on to, which is the size of tonic's receive buffer.
const ANSWER_OVERHEAD_BYTES: usize = 8 << 10;

/// An item of the consumer's queue.
pub type Prefetched = Result<Chunk>;

/// A share of the budget, which goes back when this is dropped.
pub type Room = OwnedSemaphorePermit;

/// An answer that is larger than the whole budget is let in alone.
#[derive(Debug)]
pub struct Budget {
    free: Arc<Semaphore>,
    total_bytes: usize,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        let total_bytes = bytes.clamp(1, u32::MAX as usize).min(Semaphore::MAX_PERMITS);
        Self { free: Arc::new(Semaphore::new(total_bytes)), total_bytes }
    }

    pub fn used_bytes(&self) -> usize {
        self.total_bytes - self.free.available_permits()
    }

    /// Partitions get room in the order in which they asked.
    pub async fn reserve(&self, bytes: usize) -> Room {
        Arc::clone(&self.free).acquire_many_owned(self.cost(bytes) as u32).await.expect("it is never closed")
    }

    /// Room for an answer that has arrived, out of what was reserved for it or else out of what is free just now.
    pub fn settle(&self, reserved: Option<Room>, bytes: usize) -> Option<Room> {
        let cost = self.cost(bytes);
        match reserved {
            Some(mut room) => room.split(cost.min(room.num_permits())),
            None => Arc::clone(&self.free).try_acquire_many_owned(cost as u32).ok(),
        }
    }

    fn cost(&self, bytes: usize) -> usize {
        bytes.saturating_add(ANSWER_OVERHEAD_BYTES).min(self.total_bytes)
    }
}

/// The events that come of one answer. Only one of its batches is decompressed at a time.
#[derive(Debug)]
pub struct Chunk {
    partition: u32,
    missed: Option<u64>,
    /// A batch may begin before these offsets or end after them.
    wanted: Range<u64>,
    batches: vec::IntoIter<StoredBatch>,
    base_offset: u64,
    records: Records,
    _room: Room,
}

impl Chunk {
    pub fn of_batches(partition: u32, wanted: Range<u64>, batches: Vec<StoredBatch>, room: Room) -> Self {
        let (batches, records) = (batches.into_iter(), Records::default());
        Self { partition, missed: None, wanted, batches, base_offset: 0, records, _room: room }
    }

    pub fn of_missed(partition: u32, offsets: Range<u64>, room: Room) -> Self {
        Self { missed: Some(offsets.end - offsets.start), ..Self::of_batches(partition, offsets, Vec::new(), room) }
    }

    fn next_record(&mut self) -> Result<Option<ConsumedRecord>, flotilla_record::Error> {
        loop {
            if let Some((delta, record)) = self.records.next().transpose()? {
                let offset = self.base_offset + u64::from(delta);
                if self.wanted.contains(&offset) {
                    return Ok(Some(ConsumedRecord { partition: self.partition, offset, record }));
                }
                continue;
            }
            let Some(stored) = self.batches.next() else { return Ok(None) };
            self.base_offset = stored.base_offset;
            let batch = Batch::parse(stored.batch)?;
            batch.verify_checksum()?;
            self.records = batch.records(MAX_DECOMPRESSED_BYTES)?;
        }
    }
}

impl Iterator for Chunk {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Result<Event>> {
        let partition = self.partition;
        if let Some(records) = self.missed.take() {
            return Some(Ok(Event::Missed { partition, records }));
        }
        let record = self.next_record().transpose()?;
        Some(record.map(Event::Record).map_err(|cause| Error::BadBatch { partition, offset: self.base_offset, cause }))
    }
}

#[cfg(test)]
mod tests {
    use flotilla_record::{BatchBuilder, Compression, Record};

    use super::*;

    fn stored(base_offset: u64) -> StoredBatch {
        let mut builder = BatchBuilder::new();
        (0..3).for_each(|_| builder.push(&Record::default()));
        StoredBatch { base_offset, batch: builder.finish(Compression::Lz4, None).into_bytes() }
    }

    fn chunk(wanted: Range<u64>, batches: Vec<StoredBatch>) -> Chunk {
        Chunk::of_batches(0, wanted, batches, Budget::new(1).settle(None, 0).unwrap())
    }

    #[test]
    fn batches_are_cut_to_the_wanted_offsets() {
        let expected = (12..15).map(|offset| ConsumedRecord { partition: 0, offset, record: Record::default() });
        assert!(chunk(12..15, vec![stored(10), stored(13)]).eq(expected.map(Event::Record).map(Ok)));
    }

    #[test]
    fn a_damaged_batch_is_named() {
        let mut damaged = stored(7).batch.to_vec();
        *damaged.last_mut().unwrap() ^= 1;
        let first = chunk(7..10, vec![StoredBatch { base_offset: 7, batch: damaged.into() }]).next();
        assert!(matches!(first, Some(Err(Error::BadBatch { offset: 7, .. }))), "{first:?}");
    }

    #[tokio::test]
    async fn room_that_was_not_needed_goes_back() {
        let budget = Budget::new(100_000);
        let reserved = budget.reserve(usize::MAX).await;
        assert!(budget.settle(None, 1).is_none());
        let room = budget.settle(Some(reserved), 1000);
        assert_eq!(budget.used_bytes(), 1000 + ANSWER_OVERHEAD_BYTES);
        drop(room);
        assert_eq!(budget.used_bytes(), 0);
    }
}
