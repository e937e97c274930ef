//! An ephemeral group's positions, kept outside the group.
//!
//! The coordinator forgets such a group as soon as its last member is dropped, which a pause or a failed node is enough
//! for. A member that then joins again brings these positions along, so that the group does not start afresh.

use std::collections::BTreeMap;

use flotilla_base::{LogId, Offset, TopicId};
use flotilla_groups::Progress;
use flotilla_metadata::Topic;
use flotilla_partition::{Located, Partition};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GroupPositions {
    pub topic: TopicId,
    /// By partition number.
    pub partitions: BTreeMap<u32, GroupPosition>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GroupPosition {
    /// The offset that the group reads next.
    pub offset: Offset,
    /// The last forced recovery that `offset` allows for.
    pub last_recovery: u64,
}

impl GroupPositions {
    /// `None` if the group has no position in the topic.
    pub(super) fn of(topic: &Topic, stored: &BTreeMap<LogId, Progress>) -> Option<Self> {
        let partitions = BTreeMap::from_iter((0..).zip(&topic.partitions).filter_map(|(number, log)| {
            let offset = stored.get(&log.id)?.commit.offset;
            Some((number, GroupPosition { offset, last_recovery: log.last_recovery() }))
        }));
        (!partitions.is_empty()).then_some(Self { topic: topic.id, partitions })
    }

    /// Where the group carries on in a partition, given the partition's `earliest` record. A position that retention
    /// has passed stays as it is, so that the consumer is told how many records it missed.
    pub(super) fn start_in(&self, partition: &Partition, earliest: &Located) -> Offset {
        let log = partition.log();
        self.partitions.get(&partition.number()).map_or(earliest.offset, |position| {
            log.resume(position.offset, position.last_recovery)
                .max(log.first_offset)
                .min(earliest.extent.high_watermark)
        })
    }
}
