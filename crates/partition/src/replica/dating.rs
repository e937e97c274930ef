//! The date of each batch, and so its age, where a clock may be wrong.
//!
//! Batches are dated by the cluster's time, and a partition's dates never fall. So a date in the future would stay, and
//! stop retention until then. That can still come about: two nodes may disagree while the third is down, or a lone node's
//! clock may be set back. Nothing tells a date that is too late from a clock that is too early, so no date is ever
//! corrected. The partition goes on from its latest date by the leader's monotonic clock, and ages those batches by that.
//! Either way, a batch never seems older than it is.

use flotilla_base::{FeatureLevel, Result};
use flotilla_host as host;
use flotilla_replication::{CLOSE_MS, ClusterTime, Lead};

use super::Replica;
use crate::{
    command::{Append, Command},
    state::PartitionState,
};

/// The date at which another node received a batch stands, if it is this close to the leader's.
const FORWARDING_MS: u64 = 1000;
/// How much of its own time a partition may lose with its leader, while nothing is written to it.
const UNRECORDED_MS: i64 = 60_000;

/// The time, for deciding what is old enough to go.
#[derive(Debug, Clone, Copy)]
pub struct Calendar {
    /// A majority of the nodes say that this time has come. If none does, it lies before every date.
    pub now_ms: i64,
    future: Option<Future>,
}

/// How to age the batches whose dates lie in the future.
#[derive(Debug, Clone, Copy)]
struct Future {
    from_ms: i64,
    /// The partition's own time.
    clock_ms: i64,
    /// The dates may have jumped here, so an earlier one that lies in the future counts as this.
    disputed_ms: i64,
}

impl Calendar {
    pub fn at(now_ms: i64) -> Self {
        Self { now_ms, future: None }
    }

    /// When a batch with this date was stored, at the latest.
    pub fn stored_by(&self, stored_ms: i64) -> i64 {
        match self.future.filter(|future| stored_ms > future.from_ms) {
            Some(Future { clock_ms, disputed_ms, .. }) => {
                self.now_ms.saturating_sub(clock_ms - stored_ms.max(disputed_ms))
            }
            None => stored_ms,
        }
    }
}

impl Replica {
    pub(super) fn calendar(&self, lead: &Lead<PartitionState>) -> Calendar {
        let time = self.raft.time();
        let Some(now_ms) = time.agreed_ms else { return Calendar::at(0) };
        let future =
            |clock_ms| Future { from_ms: time.now_ms + CLOSE_MS, clock_ms, disputed_ms: lead.view.disputed_ms };
        Calendar { now_ms, future: self.own_time_ms(lead, time).map(future) }
    }

    /// Returns whether it has changed the entry.
    pub(super) fn date(&self, append: &mut Append, lead: &Lead<PartitionState>) -> bool {
        let time = self.raft.time();
        let own_time_ms = self.own_time_ms(lead, time);
        let is_disputed = own_time_ms.is_none() && time.is_disputed();
        let stands = own_time_ms.is_none() && !is_disputed && append.time_ms.abs_diff(time.now_ms) <= FORWARDING_MS;
        if stands || !self.can_date() {
            return false;
        }
        (append.stored_ms, append.is_date_disputed) = (Some(own_time_ms.unwrap_or(time.now_ms)), is_disputed);
        true
    }

    /// Records the partition's own time, if it has one, so that the next leader goes on from there.
    pub(super) async fn keep_own_time(&self, lead: &Lead<PartitionState>) -> Result<()> {
        match self.own_time_ms(lead, self.raft.time()).filter(|time_ms| *time_ms > lead.view.stored_ms + UNRECORDED_MS)
        {
            Some(time_ms) => self.commit(Command::Date(time_ms)).await.map(drop),
            None => Ok(()),
        }
    }

    /// At level 1 every batch after a future date gets that same date, and so none of them can be aged.
    fn can_date(&self) -> bool {
        self.raft.level() >= FeatureLevel::V2
    }

    /// `None` unless the partition's latest date lies in the future.
    fn own_time_ms(&self, lead: &Lead<PartitionState>, time: ClusterTime) -> Option<i64> {
        let stored_ms =
            Some(lead.view.stored_ms).filter(|stored_ms| *stored_ms > time.now_ms + CLOSE_MS && self.can_date())?;
        Some(self.future_clock.read(lead.term, stored_ms as u64, host::now()) as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_in_the_future_is_aged_by_the_partitions_own_clock_from_its_last_jump() {
        let future = Some(Future { from_ms: 1005, clock_ms: 9050, disputed_ms: 9000 });
        let calendar = Calendar { now_ms: 1000, future };
        assert_eq!([900, 2000, 9000, 9040].map(|stored_ms| calendar.stored_by(stored_ms)), [900, 950, 950, 990]);
    }
}
