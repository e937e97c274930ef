//! Mends a replica's damaged segments with copies from the other replicas, a step at a time.
//!
//! | What is damaged | What takes its place | Raft |
//! |---|---|---|
//! | Entries that this replica has applied, and rows | The same ones, from any replica that knows them to be committed | Runs |
//! | Entries that the others have purged, or the compacted section | Another replica's snapshot and compacted section | Stopped |
//! | Later entries, if Raft cannot even read their headers | Those of a replica that must have every committed entry | Stopped |
//!
//! The last case needs care. This replica may have acknowledged those entries, so it must not vote as if it never had
//! them. Some may also never have been committed, so the copies need not equal them.

use std::{io, time::Duration};

use flotilla_base::{LogIndex, ReplicaId};
use flotilla_storage::{self as storage, Damage, Head, Parts, Row};
use openraft::async_runtime::WatchReceiver;
use tokio::time;

use super::core::Core;
use crate::{
    store::covers,
    timing, types,
    wire::{
        self, Checkpoint, CompactedItem, Copy, CopyRequest, SnapshotCopy, SnapshotCopyRequest, Wired,
        raft_request::Body, response,
    },
};

const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Step {
    Taken,
    NeedsRaftStopped,
    /// There is no damage, or no replica can help just now.
    Impossible,
}

/// Returns when Raft has to stop for the mending to go on.
pub async fn while_running(core: &Core) {
    let mut damaged = core.peers.damaged_logs.clone();
    loop {
        if damaged.wait_for(|logs| logs.contains(&core.id())).await.is_err() {
            return std::future::pending().await;
        }
        let step = step(core, false).await;
        if step != Step::Taken {
            time::sleep(RETRY_DELAY).await;
        }
        if step == Step::NeedsRaftStopped {
            return;
        }
    }
}

pub async fn while_stopped(core: &Core) {
    while step(core, true).await == Step::Taken {}
}

/// Fails unless the headers of all the entries that Raft has yet to apply can be read.
pub async fn check_unapplied(core: &Core) -> io::Result<()> {
    if core.replica.log.damage().is_empty() { Ok(()) } else { core.replica.history().await.map(drop) }
}

impl Core {
    pub(super) fn answer_copy(&self, request: CopyRequest) -> impl Future<Output = io::Result<Copy>> + use<> {
        let (replica, raft) = (self.replica.clone(), self.raft());
        async move {
            let copy = replica.copy(request).await?;
            let membership = raft.and_then(|raft| *raft.server_metrics().borrow_watched().membership_config.log_id());
            Ok(Copy { membership_id: membership.as_ref().map(Wired::to_wire), ..copy })
        }
    }
}

async fn step(core: &Core, is_stopped: bool) -> Step {
    for damage in core.replica.log.damage() {
        match (Mending { core, damage, is_stopped }).step().await {
            Ok(Step::Impossible) => {}
            Ok(Step::Taken) if core.replica.log.damage().is_empty() => {
                tracing::info!(log = %core.id(), "mended the damaged segments");
                return Step::Taken;
            }
            Ok(step) => return step,
            Err(cause) => tracing::debug!(log = %core.id(), %cause, "a damaged segment cannot be mended yet"),
        }
    }
    Step::Impossible
}

struct Mending<'a> {
    core: &'a Core,
    damage: Damage,
    is_stopped: bool,
}

impl Mending<'_> {
    async fn step(&self) -> io::Result<Step> {
        let (start, applied) = (self.damage.entries.start.0, *self.core.replica.applied.borrow());
        let (mut copies, me) = (Vec::new(), self.core.replica.id);
        // This replica comes last. It can still read most of the segment, and the others may have lost that part.
        for replica in self.others().into_iter().chain([me]).filter(|_| !self.damage.is_in_compacted) {
            let Some(mut copy) = self.ask_for_copy(replica, start, self.damage.entries.end.0).await else { continue };
            let usable = copy.committed.min(applied).saturating_sub(start).min(copy.entries.len() as u64);
            if usable > 0 || copy.rows_end > self.damage.rows.start {
                copy.entries.truncate(usable as usize);
                return self.install(copy).await;
            }
            copies.extend((replica != me).then_some((replica, copy)));
        }
        if self.damage.is_in_compacted || copies.iter().any(|(_, copy)| copy.is_purged) {
            return self.take_snapshot().await;
        }
        let is_unapplied = start >= applied && !self.damage.entries.is_empty();
        if is_unapplied
            && self.is_stopped
            && check_unapplied(self.core).await.is_err()
            && let Some(copy) = self.complete_log(copies)
        {
            return self.replace_unapplied(copy, applied).await;
        }
        Ok(Step::Impossible)
    }

    /// The copy from a log that has every committed entry that this replica may have had.
    fn complete_log(&self, mut copies: Vec<(ReplicaId, Copy)>) -> Option<Copy> {
        let (end, membership) =
            (self.core.replica.log.indexes().end.0, self.core.replica.state.read().membership.clone());
        if let Some(at) = copies.iter().position(|(_, copy)| copy.committed >= end && !copy.entries.is_empty()) {
            return Some(copies.swap_remove(at).1);
        }
        // Every majority includes another voter, so the newest of their logs lacks nothing. A majority of them would
        // not do: a leader that is not heard may yet commit an entry on the strength of this replica's acknowledgement.
        let membership_id = membership.log_id().as_ref().map(Wired::to_wire);
        copies.retain(|(_, copy)| copy.membership_id.is_some() && copy.membership_id == membership_id);
        let is_heard = |voter: ReplicaId| voter == self.core.replica.id || copies.iter().any(|(it, _)| *it == voter);
        let is_alone = types::has_majority(membership.membership(), |replica| *replica == self.core.replica.id);
        if is_alone || !membership.voter_ids().all(is_heard) {
            return None;
        }
        copies.into_iter().map(|(_, copy)| copy).max_by_key(|copy| (copy.last_term, copy.end))
    }

    /// An entry that the complete log lacks was never committed, so it goes, with all after it.
    async fn replace_unapplied(&self, copy: Copy, applied: u64) -> io::Result<Step> {
        let (replica, start) = (&self.core.replica, self.damage.entries.start.0);
        let is_lacking = async |index: u64, theirs: Option<u64>| {
            index >= copy.end || theirs.zip(self.own_term(index).await).is_some_and(|(theirs, own)| theirs != own)
        };
        let (next, end) = (start + copy.entries.len() as u64, replica.log.indexes().end.0);
        let cut = match start > applied && is_lacking(start - 1, copy.previous_term).await {
            true => Some(start - 1),
            false => (next < end && is_lacking(next, copy.next_term).await).then_some(next),
        };
        if let Some(cut) = cut {
            replica.truncate(cut);
            replica.log.flush().await?;
        }
        match cut {
            Some(cut) if cut <= start => Ok(Step::Taken),
            _ if next == start => Ok(Step::Impossible),
            _ => self.install(copy).await,
        }
    }

    async fn install(&self, Copy { entries, rows, rows_end, .. }: Copy) -> io::Result<Step> {
        let entries = entries.into_iter().map(|entry| storage::Entry { header: entry.header, payload: entry.payload });
        let entries = (self.damage.entries.start.0..).map(LogIndex).zip(entries).collect();
        let rows = rows.into_iter().map(|CompactedItem { key, row, .. }| Row { key, value: row }).collect();
        self.core.replica.log.mend(self.damage.segment, entries, rows, rows_end).await?;
        Ok(Step::Taken)
    }

    async fn take_snapshot(&self) -> io::Result<Step> {
        let own = self.core.replica.snapshot().map_err(io::Error::other)?.as_ref().map_or(0, covers);
        for replica in self.others() {
            let Some(SnapshotCopy { snapshot: Some(snapshot), items, compacted_bytes }) =
                self.ask_for_snapshot(replica, 0).await
            else {
                continue;
            };
            // The log must go on from it, and one that replaces entries must get past them.
            if covers(&snapshot) >= own + u64::from(!self.damage.is_in_compacted) {
                self.core.replica.log.compacted_section().check_room(compacted_bytes)?;
                if !self.is_stopped {
                    return Ok(Step::NeedsRaftStopped);
                }
                if self.adopt(replica, snapshot, items).await? {
                    return Ok(Step::Taken);
                }
            }
        }
        Ok(Step::Impossible)
    }

    /// Returns false if the sender could not see it through.
    async fn adopt(
        &self,
        sender: ReplicaId,
        mut snapshot: Checkpoint,
        mut items: Vec<CompactedItem>,
    ) -> io::Result<bool> {
        let (replica, summary) = (&self.core.replica, snapshot.compacted_section.take().unwrap_or_default());
        let mut replacement = replica.log.compacted_section().replace()?;
        while let Some(next) = items.last().map(|last| last.key + 1) {
            let wanted = items.into_iter().filter(|item| item.key < summary.end);
            replacement.put(wire::receive_items(wanted))?.await?;
            let is_same_section =
                |it: &Checkpoint| it.compacted_section.as_ref().is_some_and(|it| it.transfer == summary.transfer);
            items = match self.ask_for_snapshot(sender, next).await {
                _ if next >= summary.end => Vec::new(),
                Some(SnapshotCopy { snapshot: Some(later), items, .. }) if is_same_section(&later) => items,
                _ => return Ok(false),
            };
        }
        let Some(follows) = self.log_follows(sender, &snapshot).await else { return Ok(false) };
        if !follows {
            replica.truncate(covers(&snapshot));
        }
        let released = LogIndex(if summary.end > 0 { covers(&snapshot) } else { 0 });
        let head = Head { end: summary.end, released, note: summary.note, ..Head::default() };
        replica.adopt_snapshot(&snapshot, (replacement, head)).await.map(|()| true)
    }

    /// Whether this replica's entries after a snapshot may stay. `None` if that cannot be told yet.
    async fn log_follows(&self, sender: ReplicaId, snapshot: &Checkpoint) -> Option<bool> {
        let (last, next) = (snapshot.applied?, covers(snapshot));
        if next <= *self.core.replica.applied.borrow() {
            return Some(true);
        }
        match (self.own_term(last.index).await, self.own_term(next).await) {
            (Some(term), _) => Some(term == last.term),
            // There is no such entry, or it is damaged too, and is compared when it is mended.
            (None, None) => Some(true),
            (None, Some(term)) => {
                let copy = self.ask_for_copy(sender, next, next).await.filter(|copy| copy.committed > next)?;
                Some(copy.next_term? == term)
            }
        }
    }

    async fn own_term(&self, index: u64) -> Option<u64> {
        let entries = self.core.replica.read(index, index + 1, Parts::Headers).await.ok()?;
        entries.first().map(|entry| types::term_of(&entry.log_id))
    }

    /// The other voters, beginning with those that report no damage.
    fn others(&self) -> Vec<ReplicaId> {
        let mut others = self.core.placement.borrow().voters.clone();
        others.extend(self.core.replica.state.read().membership.nodes().map(|(member, ())| *member));
        others.retain(|replica| *replica != self.core.replica.id);
        let reachable = self.core.peers.reachable.borrow();
        others.sort_by_key(|replica| (reachable.is_damaged(replica, self.core.id()), *replica));
        others.dedup();
        others
    }

    async fn ask_for_copy(&self, replica: ReplicaId, start: u64, end: u64) -> Option<Copy> {
        let (applied, rows) = (self.core.replica.state.read().applied.as_ref().map(Wired::to_wire), &self.damage.rows);
        let request = CopyRequest { applied, start, end, rows_start: rows.start, rows_end: rows.end };
        if replica == self.core.replica.id {
            return self.core.answer_copy(request).await.ok();
        }
        let response::Body::Copy(copy) = self.ask(replica, Body::Copy(request)).await? else { return None };
        Some(copy)
    }

    async fn ask_for_snapshot(&self, replica: ReplicaId, start: u64) -> Option<SnapshotCopy> {
        match self.ask(replica, Body::SnapshotCopy(SnapshotCopyRequest { start })).await? {
            response::Body::SnapshotCopy(copy) => Some(copy),
            _ => None,
        }
    }

    async fn ask(&self, replica: ReplicaId, body: Body) -> Option<response::Body> {
        let session = self.core.peers.reachable.borrow().session(&replica)?;
        let request = wire::raft_request_to(self.core.id(), &replica, None, body);
        time::timeout(timing::APPEND_TIMEOUT, session.calls.send(request, None)).await.ok()?.ok()
    }
}
