//! Where a subscription with `until_end` stops.

use std::collections::BTreeMap;

use flotilla_base::{GroupName, LogId, Offset, Result};
use flotilla_metadata::Topic;
use flotilla_partition::{Partition, Position};

use crate::Session;

/// The end offsets that were found on starting, of the partitions in which the group has yet to reach them.
pub struct StopOffsets(BTreeMap<LogId, Offset>);

impl StopOffsets {
    pub async fn find(session: &Session, partitions: Vec<Partition>) -> Result<Self> {
        let mut ends = session.locate_all(partitions, |_| Position::Latest).await?;
        ends.retain(|(partition, end)| end.offset > partition.log().first_offset);
        Ok(Self(ends.into_iter().map(|(partition, end)| (partition.log().id, end.offset)).collect()))
    }

    /// Nothing from this offset on is delivered: its acknowledgement could come after the stream has ended.
    pub fn stop(&self, log: LogId) -> Offset {
        self.0.get(&log).copied().unwrap_or_default()
    }

    pub fn is_reached(&self) -> bool {
        self.0.is_empty()
    }

    /// Asks the coordinator, because other members may be doing the work.
    pub async fn update(&mut self, session: &Session, group: &GroupName, topic: &Topic) -> Result<()> {
        // What a shrink has removed will not be delivered.
        self.0.retain(|log, _| topic.has_log(*log));
        let positions = session.patiently(|| session.committed_offsets(group)).await?;
        self.0.retain(|log, end| positions.get(log).is_none_or(|progress| progress.commit.offset < *end));
        Ok(())
    }
}
