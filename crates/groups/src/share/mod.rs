//! A shared subscription's queues, one for each partition that its members have asked about.

mod partition;

use std::{collections::BTreeMap, ops::Range, time::Duration};

use flotilla_base::{LogId, Offset};
use flotilla_host::Instant;
use serde::{Deserialize, Serialize};

use self::partition::SharePartition;
pub use self::partition::{Acknowledgement, Acquisition};
use crate::{
    MemberId,
    offset_store::{Change, StoredGroup},
};

/// A new coordinator lets no record be acquired for this long, so that acknowledgements that were on their way arrive
/// first.
const ACQUIRE_GRACE: Duration = Duration::from_secs(1);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Acquired {
    #[serde(rename = "leases")]
    pub acquisitions: Vec<Acquisition>,
    /// Records that were deleted before the group reached them.
    pub missed: Vec<(LogId, u64)>,
}

#[derive(Default)]
pub struct SharePartitions {
    share_partitions: BTreeMap<LogId, SharePartition>,
    paused_until: Option<Instant>,
    /// What the offset store has yet to hear.
    pub changes: Vec<Change>,
    /// There may be records for members that found none.
    pub has_news: bool,
}

impl SharePartitions {
    pub fn taken_over(now: Instant) -> Self {
        Self { paused_until: Some(now + ACQUIRE_GRACE), ..Self::default() }
    }

    /// A member gets no more than its share of what is waiting, so that a short queue is spread too.
    pub fn acquire(
        &mut self,
        (member, members): (&MemberId, usize),
        extents: Vec<(LogId, Range<Offset>)>,
        first_offset: impl Fn(LogId) -> Offset,
        mut wanted: usize,
        stored: Option<&StoredGroup>,
        until: Instant,
    ) -> Acquired {
        let mut acquired = Acquired::default();
        for (log, Range { start, end }) in extents.into_iter().filter(|_| self.paused_until.is_none()) {
            let partition = self.share_partitions.entry(log).or_insert_with(|| {
                // A partition that was added again never had the offsets below its first, so those were not missed.
                let mut partition = open(log, stored);
                partition.skip_to(first_offset(log), &mut self.changes);
                partition
            });
            let missed = partition.skip_to(start, &mut self.changes);
            acquired.missed.extend((missed > 0).then_some((log, missed)));
            let share = wanted.min(partition.available(end).div_ceil(members as u64) as usize);
            let acquisitions = partition.acquire(member, end, share, until);
            wanted -= acquisitions
                .iter()
                .map(|acquisition| (acquisition.offsets.end.0 - acquisition.offsets.start.0) as usize)
                .sum::<usize>();
            acquired.acquisitions.extend(acquisitions);
        }
        acquired
    }

    pub fn acknowledge(
        &mut self,
        member: &MemberId,
        acknowledgements: Vec<(LogId, Acknowledgement)>,
        stored: Option<&StoredGroup>,
        now: Instant,
    ) {
        for (log, acknowledgement) in acknowledgements {
            let partition = self.share_partitions.entry(log).or_insert_with(|| open(log, stored));
            self.has_news |= partition.is_full() || matches!(acknowledgement, Acknowledgement::Returned(_));
            partition.acknowledge(member, acknowledgement, now, &mut self.changes);
        }
    }

    pub fn tick(&mut self, is_member: impl Fn(&MemberId) -> bool, now: Instant) {
        for partition in self.share_partitions.values_mut() {
            self.has_news |= partition.tick(&is_member, now, &mut self.changes);
        }
        self.has_news |= self.paused_until.take_if(|at| *at <= now).is_some();
    }

    /// What the last member left unacknowledged has failed once more, which is how a record that crashes it is caught.
    pub fn close(&mut self, now: Instant) {
        self.tick(|_| false, now);
        self.share_partitions.clear();
    }
}

fn open(log: LogId, stored: Option<&StoredGroup>) -> SharePartition {
    SharePartition::new(log, stored.and_then(|stored| stored.offsets.get(&log)).cloned().unwrap_or_default())
}
