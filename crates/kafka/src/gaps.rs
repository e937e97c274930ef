//! Keeps a producer's first batch from being overtaken.
//!
//! A partition takes any sequence from a producer that it does not know. If that producer's first batch is lost and the
//! one behind it is stored, the first can never be. So a connection follows each such batch until it is settled.

use std::{collections::HashMap, time::Duration};

use flotilla_base::limits::{MAX_PARTITIONS, PRODUCER_RETRY_WINDOW_MS};
use flotilla_host::{self as host, Instant};
use flotilla_record::Producer;

use crate::place::{Place, Stream};

/// A batch that has not come again for this long was given up, or went to another leader. Its gap must end before the
/// partition can forget the producer, whose next batch would otherwise wait for it for good.
const LIFETIME: Duration = Duration::from_millis(PRODUCER_RETRY_WINDOW_MS as u64 / 2);

/// The earliest unsettled batch of each producer and partition.
#[derive(Default)]
pub struct Gaps(HashMap<Stream, Earliest>);

struct Earliest {
    producer: Producer,
    /// The leader epoch in which it was queued, unless it has been refused. Within an epoch, a log keeps its order.
    queued_in: Option<u32>,
    noted: Instant,
}

/// The sequence of the batch that has to be stored first.
#[derive(Debug, PartialEq)]
pub enum Gap {
    Refused(i32),
    /// It was queued in an earlier leader epoch, and may or may not be stored.
    InDoubt(i32),
}

impl Gaps {
    /// Lets in a batch whose producer the partition does not know, unless another has to come first.
    pub fn admit(&mut self, place: &Place, leader_epoch: u32) -> Result<(), Gap> {
        let Earliest { producer, queued_in, .. } = self.note(place, Some(leader_epoch));
        match *queued_in {
            Some(epoch) if epoch == leader_epoch => Ok(()),
            Some(_) => Err(Gap::InDoubt(producer.base_sequence)),
            None => Err(Gap::Refused(producer.base_sequence)),
        }
    }

    /// The batch was refused, and its client will send it again.
    pub fn await_retry(&mut self, place: &Place) {
        self.note(place, None);
    }

    /// The batch is stored, or will not be sent again.
    pub fn settle(&mut self, place: &Place) {
        if self.0.get(&place.stream()).is_some_and(|earliest| earliest.producer == place.producer) {
            self.forget(place);
        }
    }

    /// The partition knows the producer, and so finds gaps by itself.
    pub fn forget(&mut self, place: &Place) {
        self.0.remove(&place.stream());
    }

    /// Dropping a gap is not safe, and ending the connection is: the client then sends everything again, in order.
    pub fn are_too_many(&self) -> bool {
        self.0.len() > MAX_PARTITIONS
    }

    fn note(&mut self, place: &Place, queued_in: Option<u32>) -> &Earliest {
        let this = || Earliest { producer: place.producer, queued_in, noted: host::now() };
        let earliest = self.0.entry(place.stream()).or_insert_with(this);
        if !place.follows(earliest.producer) || earliest.noted.elapsed() > LIFETIME {
            *earliest = this();
        }
        earliest
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::targets::TopicKey;

    fn place(epoch: i16, base_sequence: i32) -> Place {
        let topic = TopicKey::Name(Default::default());
        Place { topic, partition: 0, producer: Producer { id: 7, epoch, base_sequence } }
    }

    #[test]
    fn a_gap_lasts_until_its_earliest_batch_is_retried() {
        let mut gaps = Gaps::default();
        gaps.await_retry(&place(0, i32::MAX));
        gaps.await_retry(&place(0, 3));
        gaps.settle(&place(0, 4));

        assert_eq!(gaps.admit(&place(0, 3), 1), Err(Gap::Refused(i32::MAX)));
        assert_eq!(gaps.admit(&Place { partition: 1, ..place(0, 3) }, 1), Ok(()));
        assert_eq!(gaps.admit(&place(0, i32::MAX), 1), Ok(()));
        assert_eq!(gaps.admit(&place(0, 3), 1), Ok(()));
    }

    #[test]
    fn a_batch_that_was_queued_under_an_earlier_leader_may_be_lost() {
        let mut gaps = Gaps::default();
        assert_eq!(gaps.admit(&place(0, 0), 1), Ok(()));
        assert_eq!(gaps.admit(&place(0, 1), 2), Err(Gap::InDoubt(0)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_gap_ends_before_the_partition_can_forget_its_producer() {
        let mut gaps = Gaps::default();
        gaps.await_retry(&place(0, 0));
        assert_eq!(gaps.admit(&place(0, 1), 1), Err(Gap::Refused(0)));
        tokio::time::advance(Duration::from_millis(PRODUCER_RETRY_WINDOW_MS.into())).await;
        assert_eq!(gaps.admit(&place(0, 1), 1), Ok(()));
    }

    #[test]
    fn nothing_waits_for_a_batch_that_was_given_up() {
        let mut gaps = Gaps::default();
        gaps.await_retry(&place(0, 0));
        assert_eq!(gaps.admit(&place(1, 5), 1), Ok(()));
        gaps.settle(&place(1, 5));
        assert!(gaps.0.is_empty());
    }
}
