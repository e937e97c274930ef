//! A shared subscription's queues, one for each partition that its members have asked about.

mod partition;

use std::{collections::BTreeMap, ops::Range, time::Duration};

use flotilla_base::{LogId, Offset};
use flotilla_host::Instant;
use serde::{Deserialize, Serialize};

use self::partition::Queue;
pub use self::partition::{Lease, Settlement};
use crate::{
    MemberId,
    offset_store::{Change, StoredGroup},
};

/// A new coordinator leases nothing for this long, so that acknowledgements that were on their way arrive first.
const LEASE_GRACE: Duration = Duration::from_secs(1);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Leased {
    pub leases: Vec<Lease>,
    /// Records that were deleted before the group reached them.
    pub missed: Vec<(LogId, u64)>,
}

#[derive(Default)]
pub struct Queues {
    queues: BTreeMap<LogId, Queue>,
    leases_resume: Option<Instant>,
    /// What the ledger has yet to hear.
    pub changes: Vec<Change>,
    /// There may be records for members that found none.
    pub has_news: bool,
}

impl Queues {
    pub fn taken_over(now: Instant) -> Self {
        Self { leases_resume: Some(now + LEASE_GRACE), ..Self::default() }
    }

    /// A member gets no more than its share of what is waiting, so that a short queue is spread too.
    pub fn lease(
        &mut self,
        (member, members): (&MemberId, usize),
        extents: Vec<(LogId, Range<Offset>)>,
        first_offset: impl Fn(LogId) -> Offset,
        mut wanted: usize,
        stored: Option<&StoredGroup>,
        until: Instant,
    ) -> Leased {
        let mut leased = Leased::default();
        for (log, Range { start, end }) in extents.into_iter().filter(|_| self.leases_resume.is_none()) {
            let queue = self.queues.entry(log).or_insert_with(|| {
                // A partition that was added again never had the offsets below its first, so those were not missed.
                let mut queue = open(log, stored);
                queue.skip_to(first_offset(log), &mut self.changes);
                queue
            });
            let missed = queue.skip_to(start, &mut self.changes);
            leased.missed.extend((missed > 0).then_some((log, missed)));
            let share = wanted.min(queue.available(end).div_ceil(members as u64) as usize);
            let leases = queue.lease(member, end, share, until);
            wanted -= leases.iter().map(|lease| (lease.offsets.end.0 - lease.offsets.start.0) as usize).sum::<usize>();
            leased.leases.extend(leases);
        }
        leased
    }

    pub fn settle(
        &mut self,
        member: &MemberId,
        settlements: Vec<(LogId, Settlement)>,
        stored: Option<&StoredGroup>,
        now: Instant,
    ) {
        for (log, settlement) in settlements {
            let queue = self.queues.entry(log).or_insert_with(|| open(log, stored));
            self.has_news |= queue.is_full() || matches!(settlement, Settlement::Returned(_));
            queue.settle(member, settlement, now, &mut self.changes);
        }
    }

    pub fn tick(&mut self, is_member: impl Fn(&MemberId) -> bool, now: Instant) {
        for queue in self.queues.values_mut() {
            self.has_news |= queue.tick(&is_member, now, &mut self.changes);
        }
        self.has_news |= self.leases_resume.take_if(|at| *at <= now).is_some();
    }

    /// What the last member left unsettled has failed once more, which is how a record that crashes it is caught.
    pub fn close(&mut self, now: Instant) {
        self.tick(|_| false, now);
        self.queues.clear();
    }
}

fn open(log: LogId, stored: Option<&StoredGroup>) -> Queue {
    Queue::new(log, stored.and_then(|stored| stored.positions.get(&log)).cloned().unwrap_or_default())
}
