//! How a leader keeps the table of producers within its bound, without forgetting one that could still retry.
//!
//! A full table lets go of the producers that have been silent for the retry window. While there are none, it refuses
//! new producers, retriably. The leader does that before it proposes, so a refused batch takes no disk, and a front end
//! hears of the refusal before it queues the same producer's next batch. The batches that are in flight can take the
//! table a little past its bound.

use flotilla_base::{
    ErrorKind, FeatureLevel, Result,
    limits::{MAX_PRODUCERS_PER_PARTITION, PRODUCER_LIFETIME_MS, PRODUCER_RETRY_WINDOW_MS},
};
use flotilla_host as host;

use super::Replica;
use crate::{command::Append, producers::ProducerTable};

impl Replica {
    /// Puts the time, and how long a silent producer is kept, in the entry of a batch that has one. Returns whether it has.
    pub(super) fn admit_producer(&self, append: &mut Append, term: u64) -> Result<bool> {
        let Some(producer) = append.producer() else { return Ok(false) };
        self.raft.read(|state, _| {
            if self.raft.level() >= FeatureLevel::V2 {
                append.producer_clock_ms = self.producer_clock.read(term, state.producers.clock_ms(), host::now());
                append.producer_lifetime_ms = lifetime_ms(&state.producers, producer, append.producer_clock_ms)?;
            }
            Ok(true)
        })
    }
}

/// The silence after which other producers may be forgotten for the sake of this one.
fn lifetime_ms(table: &ProducerTable, producer: i64, clock_ms: u64) -> Result<u32> {
    if table.count() < MAX_PRODUCERS_PER_PARTITION || table.knows(producer) {
        return Ok(PRODUCER_LIFETIME_MS);
    }
    if table.has_silent(PRODUCER_RETRY_WINDOW_MS, clock_ms) {
        return Ok(PRODUCER_RETRY_WINDOW_MS);
    }
    Err(ErrorKind::Unavailable.with(format!(
        "{MAX_PRODUCERS_PER_PARTITION} idempotent producers have written to it within {} minutes, which is its limit, so \
         a new one must wait: reuse producers, or turn idempotence off for those that write once",
        PRODUCER_RETRY_WINDOW_MS / 60_000
    )))
}

#[cfg(test)]
mod tests {
    use flotilla_base::Offset;

    use super::*;
    use crate::producers::{BatchMetadata, ProducerSequence};

    fn write(table: &mut ProducerTable, producer: i64, clock_ms: u64) -> Result<(), ErrorKind> {
        let lifetime_ms = lifetime_ms(table, producer, clock_ms).map_err(|error| error.kind)?;
        let batch = BatchMetadata { sequence: 0, records: 1, offset: Offset(0), time_ms: 0 };
        table.hear(producer, clock_ms);
        table.make_room_for(producer, clock_ms, lifetime_ms, &Default::default());
        table.remember(ProducerSequence { producer, epoch: 0, sequence: 0 }, batch, clock_ms);
        Ok(())
    }

    #[test]
    fn a_full_table_refuses_new_producers_until_others_are_past_their_retries() {
        let (mut table, window) = (ProducerTable::default(), u64::from(PRODUCER_RETRY_WINDOW_MS));
        (0..MAX_PRODUCERS_PER_PARTITION as i64).for_each(|producer| write(&mut table, producer, 0).unwrap());

        assert!(write(&mut table, -1, window).unwrap_err().is_retriable());
        assert_eq!(write(&mut table, 7, window), Ok(()));
        assert_eq!(write(&mut table, -1, window + 1), Ok(()));
        assert_eq!([-1, 7, 8].map(|producer| table.knows(producer)), [true, true, false]);
    }
}
