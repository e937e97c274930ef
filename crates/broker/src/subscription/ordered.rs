//! Delivery for balanced, exclusive and failover subscriptions: whole partitions, in order, acknowledged cumulatively.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Bound,
    time::Duration,
};

use flotilla_base::{ErrorKind, LogId, Offset, Result};
use flotilla_groups::{
    Committer,
    requests::{CommitOffsets, StableOffsets},
};
use flotilla_host::{self as host, Instant};
use flotilla_partition::{Isolation, Partition};
use flotilla_record::Record;

use super::{
    Ack, DELIVERY_BYTES, Verdict,
    driver::Delivery,
    member::{Member, REVOCATION_GRACE},
};
use crate::{Page, Session};

/// Records in the backlog keep their room in the node's memory. After this long they are dropped, and read again later.
const BACKLOG_LIFETIME: Duration = Duration::from_secs(2);
/// While other readers wait for memory, a backlog lasts only this long. Were it dropped at once, a consumer with a small
/// window would have a page read for each acknowledgement.
const CONTENDED_BACKLOG_LIFETIME: Duration = Duration::from_millis(100);

struct Reading {
    partition: Partition,
    /// The group's position. `None` if it has none here, and starts with whatever is oldest.
    committed: Option<Offset>,
    /// Everything before this has been delivered, or does not exist.
    next: Offset,
    unacknowledged: VecDeque<Offset>,
    /// Set once the partition is being taken away.
    release_by: Option<Instant>,
    /// The last recovery that `next` allows for.
    last_recovery: u64,
}

impl Reading {
    /// Goes back to where a recovery has cut the log, if there has been one. The coordinator may hear of it later.
    fn rewind(&mut self, session: &Session) -> bool {
        let (cut, last_recovery) = session.resume(&self.partition, self.next, self.last_recovery);
        self.next = cut;
        self.unacknowledged.truncate(self.unacknowledged.partition_point(|offset| *offset < cut));
        std::mem::replace(&mut self.last_recovery, last_recovery) < last_recovery
    }
}

/// Records that were read and did not fit in the window.
struct Backlog {
    log: LogId,
    records: VecDeque<(Offset, Record)>,
    next: Offset,
    missed: u64,
    read_at: Instant,
}

pub struct Ordered {
    window: usize,
    readings: BTreeMap<LogId, Reading>,
    backlog: Option<Backlog>,
    /// Partitions take turns.
    last_read: LogId,
}

impl Ordered {
    pub fn new(window: usize) -> Self {
        Self { window, readings: BTreeMap::new(), backlog: None, last_read: LogId::default() }
    }

    /// The next partition that has records to deliver. It watches those that have none.
    fn choose(&self, member: &mut Member) -> Option<&Reading> {
        let later = self.readings.range((Bound::Excluded(self.last_read), Bound::Unbounded));
        let mut chosen = None;
        for (log, reading) in later.chain(self.readings.range(..=self.last_read)) {
            match member.extents.get(*log) {
                _ if reading.release_by.is_some() || reading.next >= member.stop(*log) => {}
                Some(extent) if !extent.has_nothing_at(reading.next, Isolation::Committed) => {
                    chosen = chosen.or(Some(reading))
                }
                _ => member.extents.watch(&reading.partition),
            }
        }
        chosen
    }

    /// Fills the backlog, if it can. Returns whether there was a partition to try.
    async fn read(&mut self, member: &mut Member) -> Result<bool> {
        let Some(Reading { partition, next, .. }) = self.choose(member) else { return Ok(false) };
        let log = partition.log().id;
        let page = member.read(partition, *next..member.stop(log), DELIVERY_BYTES).await;
        if self.readings.get_mut(&log).is_some_and(|reading| reading.rewind(&member.session)) {
            return Ok(true);
        }
        self.backlog = page?.map(|Page { records, next, missed, .. }| Backlog {
            log,
            records: records.into(),
            next,
            missed,
            read_at: host::now(),
        });
        self.last_read = log;
        Ok(true)
    }

    /// Delivers as much of the backlog as there is room for.
    async fn hand_out(&mut self, member: &mut Member, mut backlog: Backlog, room: usize) -> Result<()> {
        let (log, Some(reading)) = (backlog.log, self.readings.get_mut(&backlog.log)) else { return Ok(()) };
        let records: Vec<_> = backlog.records.drain(..room.min(backlog.records.len())).collect();
        let next = backlog.records.front().map_or(backlog.next, |(offset, _)| *offset);
        let passed_only_gaps = records.is_empty() && next > reading.next;
        reading.next = next;
        reading.unacknowledged.extend(records.iter().map(|(offset, _)| *offset));
        member.deliver(&reading.partition, records, 0, std::mem::take(&mut backlog.missed));
        self.backlog = Some(backlog).filter(|backlog| !backlog.records.is_empty());
        // No acknowledgement will come for records that were deleted or compacted away.
        if passed_only_gaps {
            self.commit(member, [log].into_iter()).await?;
            member.update_stop_offsets().await?;
        }
        Ok(())
    }

    /// Commits, for each of these partitions, everything before its first unacknowledged record. Returns those refused.
    async fn commit(&mut self, member: &Member, logs: impl Iterator<Item = LogId>) -> Result<BTreeSet<LogId>> {
        let moved = |log| {
            let reading = self.readings.get(&log)?;
            let position = reading.unacknowledged.front().copied().unwrap_or(reading.next);
            (reading.committed != Some(position)).then_some((log, position))
        };
        let positions = Vec::from_iter(logs.filter_map(moved));
        if positions.is_empty() {
            return Ok(BTreeSet::new());
        }
        let commits = positions.iter().map(|(log, position)| (*log, Some((*position).into()))).collect();
        let request = CommitOffsets { by: Committer::Subscriber(member.id()), commits };
        let results: Vec<Result<()>> = member.ask(request).await?.unwrap_or_default();
        let mut refused = BTreeSet::new();
        for (index, (log, position)) in positions.into_iter().enumerate() {
            match (results.get(index), self.readings.get_mut(&log)) {
                (Some(Ok(())), Some(reading)) => reading.committed = Some(position),
                _ => refused.extend([log]),
            }
        }
        Ok(refused)
    }
}

impl Delivery for Ordered {
    fn owned(&self) -> BTreeSet<LogId> {
        self.readings.keys().copied().collect()
    }

    async fn assign(&mut self, member: &mut Member, logs: BTreeSet<LogId>) -> Result<Vec<u32>> {
        for (log, reading) in &mut self.readings {
            let release_by = reading.release_by.unwrap_or_else(|| host::now() + REVOCATION_GRACE);
            reading.release_by = (!logs.contains(log)).then_some(release_by);
        }
        self.backlog.take_if(|backlog| !logs.contains(&backlog.log));
        // A partition that this node has yet to hear of is picked up at a later heartbeat.
        let is_new = |it: &Partition| logs.contains(&it.log().id) && !self.readings.contains_key(&it.log().id);
        let new: Vec<_> = Partition::all(&member.topic).filter(is_new).collect();
        if !new.is_empty() {
            let StableOffsets { offsets: positions, unstable } =
                member.session.patiently(|| member.session.stable_offsets(&member.group)).await?;
            // So is one whose last reader has a transaction under way that would move its position.
            for partition in new.into_iter().filter(|it| !unstable.contains(&it.log().id)) {
                let (log, first) = (partition.log().id, partition.log().first_offset);
                let committed = positions.get(&log).map(|progress| progress.commit.offset);
                let (next, unacknowledged) = (committed.unwrap_or(first), VecDeque::new());
                let last_recovery = partition.log().last_recovery();
                self.readings.insert(
                    log,
                    Reading { partition, committed, next, unacknowledged, release_by: None, last_recovery },
                );
            }
        }
        let read = self.readings.values().filter(|reading| reading.release_by.is_none());
        Ok(BTreeSet::from_iter(read.map(|reading| reading.partition.number())).into_iter().collect())
    }

    fn clear(&mut self) {
        *self = Self::new(self.window);
    }

    async fn deliver(&mut self, member: &mut Member) -> Result<bool> {
        self.backlog.take_if(|backlog| backlog.read_at.elapsed() > BACKLOG_LIFETIME);
        let room = self.window - self.readings.values().map(|reading| reading.unacknowledged.len()).sum::<usize>();
        if room == 0 {
            return Ok(false);
        }
        match self.backlog.take() {
            Some(backlog) => self.hand_out(member, backlog, room).await.map(|()| true),
            None => self.read(member).await,
        }
    }

    fn check(&self, member: &Member, ack: &Ack) -> Result<()> {
        if ack.verdict != Verdict::Done {
            return Err(ErrorKind::InvalidRequest.with("only a shared subscription can reject or skip a record"));
        }
        member.check(ack)
    }

    async fn acknowledge(&mut self, member: &mut Member, acks: Vec<Ack>) -> Result<()> {
        let (mut accepted, mut refused, mut logs) = (Vec::new(), Vec::new(), BTreeSet::new());
        for ack in acks {
            match member.log_of(&ack).and_then(|log| self.readings.get_mut(&log)).filter(|it| ack.offset < it.next) {
                Some(Reading { partition, unacknowledged, .. }) => {
                    unacknowledged.drain(..unacknowledged.partition_point(|offset| *offset <= ack.offset));
                    logs.insert(partition.log().id);
                    accepted.push(ack);
                }
                None => refused.push(ack),
            }
        }
        let lost = self.commit(member, logs.into_iter()).await?;
        refused.extend(accepted.extract_if(.., |ack| member.log_of(ack).is_some_and(|log| lost.contains(&log))));
        member.confirm(highest(accepted), highest(refused));
        Ok(())
    }

    fn expire(&mut self, now: Instant) -> bool {
        let before = self.readings.len();
        self.readings
            .retain(|_, it| it.release_by.is_none_or(|deadline| now < deadline && !it.unacknowledged.is_empty()));
        self.readings.len() < before
    }

    fn deadline(&self) -> Option<Instant> {
        self.readings.values().filter_map(|reading| reading.release_by).min()
    }

    fn backlog_yields_at(&self) -> Option<Instant> {
        self.backlog.as_ref().map(|backlog| backlog.read_at + CONTENDED_BACKLOG_LIFETIME)
    }

    fn drop_backlog(&mut self) {
        self.backlog = None;
    }

    async fn close(&mut self, _: &mut Member) -> Result<()> {
        Ok(())
    }
}

/// Of each partition's acknowledgements, the one that stands for the others.
fn highest(mut acks: Vec<Ack>) -> Vec<Ack> {
    acks.sort_by_key(|ack| (ack.partition, Reverse(ack.offset)));
    acks.dedup_by_key(|ack| ack.partition);
    acks
}
