//! One partition of a shared subscription: which records are out with which member, and which are due again.
//!
//! Only what is done and what has failed is saved. Acquisitions are not, so a new coordinator offers again whatever had
//! not been acknowledged.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use flotilla_base::{LogId, Offset, limits::MAX_OPEN_RECORDS};
use flotilla_host::Instant;
use serde::{Deserialize, Serialize};

use crate::{MemberId, Progress, offset_store::Change};

/// A record that failed rests for this long for each failure, so that a bad one does not spin.
const REST_PER_FAILURE: Duration = Duration::from_millis(200);
const MAX_REST: Duration = Duration::from_secs(10);

/// Records that one member has to itself for a while.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acquisition {
    pub log: LogId,
    pub offsets: Range<Offset>,
    pub attempt: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Acknowledgement {
    Done(Range<Offset>),
    Rejected(Offset),
    /// It was never handed to the consumer, so this is no failure.
    Returned(Range<Offset>),
}

enum Open {
    Acquired { member: MemberId, until: Instant },
    Resting { until: Instant },
    Due,
}

pub struct SharePartition {
    log: LogId,
    /// The offset store's copy, and the changes that are on their way to it.
    progress: Progress,
    /// Every record before this is done or open.
    next: Offset,
    open: BTreeMap<Offset, Open>,
}

impl SharePartition {
    pub fn new(log: LogId, progress: Progress) -> Self {
        Self { log, next: progress.commit.offset, progress, open: BTreeMap::new() }
    }

    /// Gives up the records before `start`, which the partition no longer has. Returns how many were not done.
    pub fn skip_to(&mut self, start: Offset, changes: &mut Vec<Change>) -> u64 {
        let missed = self.progress.lag(Offset(0)..start);
        if start > self.progress.commit.offset {
            self.finish(self.progress.commit.offset..start, changes);
        }
        missed
    }

    /// Whether new records wait until some of the open ones are acknowledged.
    pub fn is_full(&self) -> bool {
        self.open.len() >= MAX_OPEN_RECORDS
    }

    /// About how many records could be acquired now, of those before `end`.
    pub fn available(&self, end: Offset) -> u64 {
        let room = MAX_OPEN_RECORDS.saturating_sub(self.open.len()) as u64;
        self.due(end).count() as u64 + self.progress.lag(self.next..end).min(room)
    }

    /// Acquires up to `wanted` of the records before `end`, oldest first.
    pub fn acquire(&mut self, member: &MemberId, end: Offset, wanted: usize, until: Instant) -> Vec<Acquisition> {
        let mut offsets: Vec<_> = self.due(end).take(wanted).collect();
        for _ in 0..(wanted - offsets.len()).min(MAX_OPEN_RECORDS.saturating_sub(self.open.len())) {
            let Some(offset) = Some(self.progress.next_open(self.next)).filter(|offset| *offset < end) else { break };
            offsets.push(offset);
            self.next = offset + 1;
        }
        let mut acquisitions: Vec<Acquisition> = Vec::new();
        for offset in offsets {
            self.open.insert(offset, Open::Acquired { member: member.clone(), until });
            let attempt = self.progress.failures(offset).saturating_add(1);
            match acquisitions.last_mut() {
                Some(last) if last.offsets.end == offset && last.attempt == attempt => last.offsets.end = offset + 1,
                _ => acquisitions.push(Acquisition { log: self.log, offsets: offset..offset + 1, attempt }),
            }
        }
        acquisitions
    }

    /// That a record is done is a fact, whoever holds it by now. Only its holder can give it back.
    pub fn acknowledge(
        &mut self,
        member: &MemberId,
        acknowledgement: Acknowledgement,
        now: Instant,
        changes: &mut Vec<Change>,
    ) {
        let holds = |open: &Open| matches!(open, Open::Acquired { member: holder, .. } if holder == member);
        match acknowledgement {
            Acknowledgement::Done(offsets) => self.finish(offsets, changes),
            Acknowledgement::Rejected(offset) if self.open.get(&offset).is_some_and(holds) => {
                self.fail(offset, now, changes)
            }
            Acknowledgement::Rejected(_) => {}
            Acknowledgement::Returned(offsets) => {
                self.open
                    .range_mut(offsets)
                    .map(|(_, open)| open)
                    .filter(|open| holds(open))
                    .for_each(|it| *it = Open::Due);
            }
        }
    }

    /// Takes back the records of members that are too slow or gone. Returns whether any record has become due.
    pub fn tick(&mut self, is_member: impl Fn(&MemberId) -> bool, now: Instant, changes: &mut Vec<Change>) -> bool {
        let (mut lapsed, mut any_due) = (Vec::new(), false);
        for (offset, open) in &mut self.open {
            match open {
                Open::Acquired { member, until } if *until <= now || !is_member(member) => lapsed.push(*offset),
                Open::Resting { until } if *until <= now => (*open, any_due) = (Open::Due, true),
                _ => {}
            }
        }
        lapsed.into_iter().for_each(|offset| self.fail(offset, now, changes));
        any_due
    }

    fn due(&self, end: Offset) -> impl Iterator<Item = Offset> {
        self.open.range(..end).filter(|(_, open)| matches!(open, Open::Due)).map(|(offset, _)| *offset)
    }

    fn finish(&mut self, offsets: Range<Offset>, changes: &mut Vec<Change>) {
        while let Some((&offset, _)) = self.open.range(offsets.clone()).next() {
            self.open.remove(&offset);
        }
        self.progress.finish(offsets.clone());
        changes.push(Change::Finish(self.log, offsets));
    }

    fn fail(&mut self, offset: Offset, now: Instant, changes: &mut Vec<Change>) {
        self.progress.fail(offset);
        let rest = MAX_REST.min(REST_PER_FAILURE.saturating_mul(self.progress.failures(offset)));
        self.open.insert(offset, Open::Resting { until: now + rest });
        changes.push(Change::Fail(self.log, offset));
    }
}

#[cfg(test)]
mod tests {
    use flotilla_host as host;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(30);

    /// Each acquisition's first offset, end and attempt.
    fn acquire(partition: &mut SharePartition, member: &str, wanted: usize, now: Instant) -> Vec<(u64, u64, u32)> {
        let acquisitions = partition.acquire(&member.into(), Offset(6), wanted, now + TIMEOUT);
        acquisitions.into_iter().map(|it| (it.offsets.start.0, it.offsets.end.0, it.attempt)).collect()
    }

    fn acknowledge(partition: &mut SharePartition, member: &str, acknowledgement: Acknowledgement, now: Instant) {
        partition.acknowledge(&member.into(), acknowledgement, now, &mut Vec::new());
    }

    #[test]
    fn a_record_is_out_with_one_member_until_it_is_rejected_or_times_out() {
        let (mut partition, start) = (SharePartition::new(LogId(1), Progress::default()), host::now());
        assert_eq!(acquire(&mut partition, "a", 4, start), [(0, 4, 1)]);
        assert_eq!(acquire(&mut partition, "b", 4, start), [(4, 6, 1)]);
        acknowledge(&mut partition, "a", Acknowledgement::Done(Offset(2)..Offset(4)), start);
        acknowledge(&mut partition, "a", Acknowledgement::Rejected(Offset(1)), start);
        acknowledge(&mut partition, "a", Acknowledgement::Rejected(Offset(4)), start);
        acknowledge(&mut partition, "b", Acknowledgement::Returned(Offset(5)..Offset(6)), start);

        assert!(partition.tick(|_| true, start + REST_PER_FAILURE, &mut Vec::new()));
        assert_eq!(acquire(&mut partition, "c", 9, start + TIMEOUT), [(1, 2, 2), (5, 6, 1)]);
        partition.tick(|_| true, start + TIMEOUT, &mut Vec::new());
        partition.tick(|_| true, start + TIMEOUT + REST_PER_FAILURE, &mut Vec::new());
        assert_eq!(acquire(&mut partition, "c", 9, start + TIMEOUT), [(0, 1, 2), (4, 5, 2)]);
    }

    #[test]
    fn a_new_coordinator_offers_only_what_was_not_acknowledged() {
        let (mut partition, now) = (SharePartition::new(LogId(1), Progress::default()), host::now());
        acquire(&mut partition, "a", 5, now);
        acknowledge(&mut partition, "a", Acknowledgement::Done(Offset(1)..Offset(3)), now);
        acknowledge(&mut partition, "a", Acknowledgement::Rejected(Offset(3)), now);

        let mut successor = SharePartition::new(LogId(1), partition.progress);
        assert_eq!(successor.available(Offset(6)), 4);
        assert_eq!(acquire(&mut successor, "b", 9, now), [(0, 1, 1), (3, 4, 2), (4, 6, 1)]);
    }
}
