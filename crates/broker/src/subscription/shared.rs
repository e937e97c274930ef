//! Delivery for a shared subscription: it acquires records from the coordinator, and acknowledges each by itself.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Range,
    time::Duration,
};

use flotilla_base::{Error, ErrorKind, LogId, Offset, Result};
use flotilla_groups::{
    requests::{Acknowledge, Acquire},
    share::{Acknowledgement, Acquired, Acquisition},
};
use flotilla_host::{self as host, Instant};
use flotilla_partition::Partition;

use super::{Ack, DELIVERY_BYTES, Verdict, dead_letter::DeadLetter, driver::Delivery, member::Member};

/// How much is fetched for each acquired record, so that an acquisition of a few does not fetch a whole delivery's
/// worth.
const BYTES_PER_RECORD: usize = 16 << 10;

pub struct Shared {
    window: usize,
    timeout: Duration,
    dead_letter: Option<DeadLetter>,
    /// Not delivered yet, each with the time at which the coordinator takes it back.
    acquisitions: VecDeque<(Acquisition, Instant)>,
    /// Delivered and not acknowledged. One that has timed out no longer counts against the window.
    outstanding: BTreeMap<(LogId, Offset), Instant>,
    /// Partitions take turns at being asked about first.
    turn: usize,
}

impl Shared {
    pub fn new(window: usize, timeout: Duration, dead_letter: Option<DeadLetter>) -> Self {
        Self { window, timeout, dead_letter, acquisitions: VecDeque::new(), outstanding: BTreeMap::new(), turn: 0 }
    }

    async fn acquire(&mut self, member: &mut Member, wanted: usize) -> Result<()> {
        let mut extents = Vec::new();
        for partition in Partition::all(&member.topic) {
            let log = partition.log().id;
            extents.extend(
                member
                    .extents
                    .get(log)
                    .map(|extent| (log, extent.log_start_offset..extent.last_stable_offset().min(member.stop(log)))),
            );
            member.extents.watch(&partition);
        }
        if extents.is_empty() {
            return Ok(());
        }
        self.turn = (self.turn + 1) % extents.len();
        extents.rotate_left(self.turn);
        let until = host::now() + self.timeout;
        let request = Acquire { member: member.id(), extents, wanted, timeout: self.timeout };
        let acquired: Acquired = member.ask(request).await?.unwrap_or_default();
        self.acquisitions.extend(acquired.acquisitions.into_iter().map(|acquisition| (acquisition, until)));
        for (log, missed) in acquired.missed {
            if let Some(partition) = member.partition(log) {
                member.deliver(&partition, Vec::new(), 0, missed);
            }
        }
        Ok(())
    }

    /// Delivers the first part of an acquisition, or moves it to the dead-letter topic.
    async fn hand_out(&mut self, member: &mut Member, acquisition: Acquisition, until: Instant) -> Result<()> {
        let (Acquisition { log, offsets, attempt }, Some(partition)) =
            (acquisition.clone(), member.partition(acquisition.log))
        else {
            return Ok(());
        };
        let max_bytes = DELIVERY_BYTES.min(BYTES_PER_RECORD * (offsets.end.0 - offsets.start.0) as usize);
        let page = match member.read(&partition, offsets.clone(), max_bytes).await {
            // An acquisition lies within the extent that was known, so a recovery has cut the log since.
            Err(Error { kind: ErrorKind::OffsetOutOfRange { .. }, .. }) => {
                member.extents.forget(log);
                None
            }
            page => page?,
        };
        let Some(page) = page else {
            return send_acknowledgements(member, vec![(log, Acknowledgement::Returned(offsets))]).await.map(drop);
        };
        if page.next < offsets.end {
            self.acquisitions.push_front((Acquisition { offsets: page.next..offsets.end, ..acquisition }, until));
        }
        let done = |offsets| (log, Acknowledgement::Done(offsets));
        if let Some(dead_letter) = self.dead_letter.as_ref().filter(|it| attempt > it.max_attempts) {
            dead_letter.bury(member, &partition, page.records, attempt - 1).await?;
            return send_acknowledgements(member, vec![done(offsets.start..page.next)]).await.map(drop);
        }
        let present: Vec<_> = page.records.iter().map(|(offset, _)| *offset).collect();
        self.outstanding.extend(present.iter().map(|offset| ((log, *offset), until)));
        member.deliver(&partition, page.records, attempt, page.missed);
        send_acknowledgements(member, gaps(offsets.start..page.next, &present).map(done).collect()).await.map(drop)
    }
}

impl Delivery for Shared {
    fn owned(&self) -> BTreeSet<LogId> {
        BTreeSet::new()
    }

    async fn assign(&mut self, member: &mut Member, _: BTreeSet<LogId>) -> Result<Vec<u32>> {
        Ok(Partition::all(&member.topic).map(|partition| partition.number()).collect())
    }

    fn clear(&mut self) {
        self.acquisitions.clear();
        self.outstanding.clear();
    }

    async fn deliver(&mut self, member: &mut Member) -> Result<bool> {
        let room = self.window.saturating_sub(self.outstanding.len());
        if self.acquisitions.is_empty() && room > 0 {
            self.acquire(member, room).await?;
        }
        let Some((acquisition, until)) = self.acquisitions.pop_front() else { return Ok(false) };
        self.hand_out(member, acquisition, until).await.map(|()| true)
    }

    fn check(&self, member: &Member, ack: &Ack) -> Result<()> {
        member.check(ack)
    }

    async fn acknowledge(&mut self, member: &mut Member, acks: Vec<Ack>) -> Result<()> {
        let mut acknowledgements: Vec<(LogId, Acknowledgement)> = Vec::new();
        for (log, Ack { offset, verdict, .. }) in acks.iter().filter_map(|ack| Some((member.log_of(ack)?, *ack))) {
            self.outstanding.remove(&(log, offset));
            match (verdict, acknowledgements.last_mut()) {
                (Verdict::Reject, _) => acknowledgements.push((log, Acknowledgement::Rejected(offset))),
                (_, Some((last, Acknowledgement::Done(run)))) if *last == log && run.end == offset => {
                    run.end = offset + 1
                }
                _ => acknowledgements.push((log, Acknowledgement::Done(offset..offset + 1))),
            }
        }
        let finished = acks.into_iter().filter(|ack| ack.verdict != Verdict::Reject).collect();
        match send_acknowledgements(member, acknowledgements).await? {
            true => member.confirm(finished, Vec::new()),
            false => member.confirm(Vec::new(), finished),
        }
        Ok(())
    }

    fn expire(&mut self, now: Instant) -> bool {
        self.acquisitions.retain(|(_, until)| now < *until);
        self.outstanding.retain(|_, until| now < *until);
        false
    }

    fn deadline(&self) -> Option<Instant> {
        self.outstanding.values().min().copied()
    }

    /// What a consumer leaves on purpose has not failed.
    async fn close(&mut self, member: &mut Member) -> Result<()> {
        let everything =
            |partition: Partition| (partition.log().id, Acknowledgement::Returned(Offset(0)..Offset(u64::MAX)));
        send_acknowledgements(member, Partition::all(&member.topic).map(everything).collect()).await.map(drop)
    }
}

/// Returns whether they were stored, which they are not if the member has been dropped.
async fn send_acknowledgements(member: &Member, acknowledgements: Vec<(LogId, Acknowledgement)>) -> Result<bool> {
    Ok(acknowledgements.is_empty()
        || member.ask(Acknowledge { member: member.id(), acknowledgements }).await?.is_some())
}

/// The runs of offsets that have no record, because it was deleted or compacted away.
fn gaps(offsets: Range<Offset>, present: &[Offset]) -> impl Iterator<Item = Range<Offset>> {
    let starts = [offsets.start].into_iter().chain(present.iter().map(|offset| *offset + 1));
    let ends = present.iter().copied().chain([offsets.end]);
    starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty())
}
