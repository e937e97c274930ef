//! What has become of a group consumer's acknowledgements.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_proto::v1::{Confirmation, Location};

use crate::{Error, Result};

pub struct AckTracker {
    /// Whether an acknowledgement stands for its partition's earlier records too.
    pub is_cumulative: bool,
    /// The partition and offset of those that were sent and not answered.
    waiting: BTreeSet<(u32, u64)>,
    /// For each partition, the highest offset whose acknowledgement was refused or lost.
    doubtful: BTreeMap<u32, u64>,
}

impl AckTracker {
    pub fn new(is_cumulative: bool) -> Self {
        Self { is_cumulative, waiting: BTreeSet::new(), doubtful: BTreeMap::new() }
    }

    pub fn expect(&mut self, partition: u32, offset: u64) {
        self.waiting.insert((partition, offset));
    }

    pub fn doubt(&mut self, partition: u32, offset: u64) {
        let highest = self.doubtful.entry(partition).or_default();
        *highest = offset.max(*highest);
    }

    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn confirm(&mut self, Confirmation { stored, refused, .. }: Confirmation) {
        for Location { partition, offset } in stored {
            self.strike(partition, offset);
            if self.is_cumulative && self.doubtful.get(&partition).is_some_and(|highest| *highest <= offset) {
                self.doubtful.remove(&partition);
            }
        }
        for Location { partition, offset } in refused {
            // Nobody waits for a transaction's acknowledgement, whose position is stored already.
            if self.strike(partition, offset) {
                self.doubt(partition, offset);
            }
        }
    }

    /// The stream has ended, so no more answers will come.
    pub fn stop_waiting(&mut self) {
        for (partition, offset) in std::mem::take(&mut self.waiting) {
            self.doubt(partition, offset);
        }
    }

    /// Each doubt is reported once.
    pub fn report(&mut self) -> Result<()> {
        let partitions = Vec::from_iter(std::mem::take(&mut self.doubtful).into_keys());
        if partitions.is_empty() { Ok(()) } else { Err(Error::Unconfirmed { partitions }) }
    }

    /// Returns whether the answer was waited for.
    fn strike(&mut self, partition: u32, offset: u64) -> bool {
        let (first, before) = (if self.is_cumulative { 0 } else { offset }, self.waiting.len());
        while let Some(&answered) = self.waiting.range((partition, first)..=(partition, offset)).next() {
            self.waiting.remove(&answered);
        }
        self.waiting.len() < before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(offset: u64) -> Confirmation {
        Confirmation { stored: vec![Location { partition: 1, offset }], ..Default::default() }
    }

    #[test]
    fn a_later_confirmation_stands_for_earlier_records_only_where_acknowledgements_do() {
        for is_cumulative in [true, false] {
            let mut ack_tracker = AckTracker::new(is_cumulative);
            ack_tracker.doubt(1, 3);
            ack_tracker.expect(1, 4);
            ack_tracker.expect(1, 5);
            ack_tracker.confirm(stored(5));
            assert_eq!((ack_tracker.is_waiting(), ack_tracker.report().is_ok()), (!is_cumulative, is_cumulative));
        }
    }

    #[test]
    fn what_a_broken_stream_left_unanswered_is_reported_once() {
        let mut ack_tracker = AckTracker::new(true);
        ack_tracker.expect(1, 9);
        ack_tracker.stop_waiting();
        ack_tracker.confirm(stored(8));
        assert_eq!(
            (ack_tracker.report(), ack_tracker.report()),
            (Err(Error::Unconfirmed { partitions: vec![1] }), Ok(()))
        );
    }
}
