//! Where an ephemeral group stands, for when the cluster has forgotten it while this consumer was away.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_proto::v1::{GroupPosition, GroupPositions};

/// A record that another member is stuck on holds a shared position back for any length of time. Acknowledgements
/// beyond this many are not remembered, so at worst their records come again.
const MAX_AHEAD: usize = 100_000;

/// The positions that the node has reported, moved on by this consumer's own acknowledgements.
#[derive(Default)]
pub struct Positions {
    /// `None` until the first report. The node makes none for a durable group.
    topic_id: Option<String>,
    partitions: BTreeMap<u32, GroupPosition>,
    /// Shared only: the partition and offset of acknowledged records that lie beyond their partition's position.
    ahead: BTreeSet<(u32, u64)>,
}

impl Positions {
    pub fn learn(&mut self, GroupPositions { topic_id, partitions }: GroupPositions) {
        self.topic_id = Some(topic_id);
        for reported in partitions {
            let known = self.partitions.entry(reported.partition).or_insert(reported);
            // After a forced recovery, other records have the offsets that were acknowledged before it.
            let is_cut = reported.last_recovery > known.last_recovery;
            if is_cut || reported.offset > known.offset {
                *known = reported;
            }
            let first_kept = if is_cut { u64::MAX } else { known.offset };
            let stale = (reported.partition, 0)..(reported.partition, first_kept);
            while let Some(&passed) = self.ahead.range(stale.clone()).next() {
                self.ahead.remove(&passed);
            }
            self.catch_up(reported.partition);
        }
    }

    /// Notes that the application is done with a record, whether or not the cluster gets to hear of it.
    pub fn acknowledge(&mut self, partition: u32, offset: u64, is_cumulative: bool) {
        if self.topic_id.is_none() {
            return;
        }
        let known = self.partitions.entry(partition).or_insert(GroupPosition { partition, ..Default::default() });
        if is_cumulative || offset <= known.offset {
            known.offset = known.offset.max(offset + 1);
            self.catch_up(partition);
        } else if self.ahead.len() < MAX_AHEAD {
            self.ahead.insert((partition, offset));
        }
    }

    pub fn to_resume(&self) -> Option<GroupPositions> {
        let topic_id = self.topic_id.clone()?;
        Some(GroupPositions { topic_id, partitions: self.partitions.values().copied().collect() })
    }

    fn catch_up(&mut self, partition: u32) {
        let Some(known) = self.partitions.get_mut(&partition) else { return };
        while self.ahead.remove(&(partition, known.offset)) {
            known.offset += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(offset: u64, last_recovery: u64) -> GroupPositions {
        let position = GroupPosition { partition: 1, offset, last_recovery };
        GroupPositions { topic_id: "id".into(), partitions: vec![position] }
    }

    #[test]
    fn only_a_forced_recovery_takes_a_position_back() {
        let mut positions = Positions::default();
        positions.learn(at(5, 0));
        positions.acknowledge(1, 8, true);
        positions.learn(at(7, 0));
        assert_eq!(positions.to_resume(), Some(at(9, 0)));
        positions.learn(at(6, 1));
        assert_eq!(positions.to_resume(), Some(at(6, 1)));
    }

    #[test]
    fn a_shared_position_stops_at_the_first_record_that_is_not_done() {
        let mut positions = Positions::default();
        positions.learn(at(5, 0));
        [6, 5, 8, 10].into_iter().for_each(|offset| positions.acknowledge(1, offset, false));
        assert_eq!(positions.to_resume(), Some(at(7, 0)));
        positions.learn(at(10, 0));
        assert_eq!((positions.to_resume(), positions.ahead.len()), (Some(at(11, 0)), 0));
    }
}
