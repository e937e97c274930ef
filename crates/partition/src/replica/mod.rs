//! This node's replica of a partition. It serves writes and reads while it leads, and says `NotLeader` otherwise.

mod aborted;
mod admission;
mod cleaner;
pub(crate) mod compaction;
mod dating;
mod log_clock;
mod markers;
mod processors;
mod reading;
mod reservation;
mod retention;
#[cfg(test)]
mod tests;

use std::{io, time::Duration};

use flotilla_base::{Error, ErrorKind, NodeId, Offset, Placement, Result, Settings};
use flotilla_host::BlockingPool;
use flotilla_metadata::{data_model::Spans, nodes::Survivor};
use flotilla_replication::{Budget, Lead, Proposal, RaftGroup, Refusal, StateMachine};
use tokio::{sync::watch, time};

pub(crate) use self::cleaner::Cleaner;
pub use self::retention::Retention;
use self::{cleaner::Cleanup, log_clock::LogClock};
use crate::{
    Appended, Extent, Isolation, PartitionState, Position, Prepared, WriteFence,
    command::{Command, Trim},
    index::Index,
    state::View,
};

#[derive(Clone)]
pub struct Replica {
    raft: RaftGroup<PartitionState>,
    cleanup: watch::Sender<Cleanup>,
    /// Measures producers' silence.
    producer_clock: LogClock,
    /// Dates the batches, once the partition has a date that lies in the future.
    future_clock: LogClock,
    decompressors: BlockingPool,
}

impl Replica {
    /// Until it is configured, it keeps every record.
    pub(crate) fn new(raft: RaftGroup<PartitionState>, decompressors: BlockingPool) -> Self {
        let (cleanup, producer_clock, future_clock) = Default::default();
        Self { raft, cleanup, producer_clock, future_clock, decompressors }
    }

    pub(crate) async fn inspect(&self) -> io::Result<Survivor> {
        let found = self.raft.inspect().await?;
        Ok(Survivor { end: found.machine.view().extent.high_watermark, ..found.survivor })
    }

    pub(crate) fn configure(&self, placement: &Placement, settings: &Settings) {
        self.raft.place(placement);
        self.raft.keep_in_sync(settings.stated_min_in_sync().unwrap_or(0));
        let latest = Cleanup::of(settings);
        self.cleanup.send_if_modified(|cleanup| std::mem::replace(cleanup, latest) != latest);
    }

    /// Queues a batch behind the earlier ones, and returns what waits for its acknowledgement.
    pub fn append(
        &self,
        batch: Prepared,
        budget: Option<Budget>,
    ) -> Result<impl Future<Output = Result<Appended>> + use<>> {
        self.propose(self.complete(batch)?, budget)
    }

    /// Adds to a batch's entry what only the leader knows.
    fn complete(&self, batch: Prepared) -> Result<Prepared> {
        let Ok(Some(Command::Append(mut append))) = Command::from_bytes(&batch.command) else { return Ok(batch) };
        let lead = self.lead()?;
        let has_changed = self.admit_producer(&mut append, lead.term)? | self.date(&mut append, &lead);
        Ok(if has_changed { Prepared { command: Command::Append(append).into_bytes(), ..batch } } else { batch })
    }

    fn propose(
        &self,
        batch: Prepared,
        budget: Option<Budget>,
    ) -> Result<impl Future<Output = Result<Appended>> + use<>> {
        let is_closed = self.raft.read(|state, _| state.is_closed());
        let batch = if is_closed { batch.into_inquiry() } else { self.hold_to_reservation(batch)? };
        let Prepared { command, payload, min_in_sync, .. } = batch;
        let refused = move |refusal| refused(refusal, min_in_sync);
        let proposal = Proposal { command, payload, min_in_sync, budget, may_use_reserve: false };
        let acknowledged = self.raft.propose(proposal).map_err(refused)?;
        Ok(async move { acknowledged.await.map_err(refused)? })
    }

    /// Waits until there is something to fetch at `offset`.
    pub async fn await_records(&self, offset: Offset, isolation: Isolation, max_wait: Duration) -> Result<Extent> {
        let changed =
            self.raft.wait_for_lead(|lead| lead.is_none_or(|it| !it.view.extent.has_nothing_at(offset, isolation)));
        let _ = time::timeout(max_wait, changed).await;
        self.acknowledged_extent()
    }

    pub fn knows_producer(&self, producer: i64) -> Result<bool> {
        self.lead().map(|_| self.raft.read(|state, _| state.knows_producer(producer)))
    }

    /// Which version of the data model checked which records, up to the offset that comes with it.
    pub fn model_spans(&self) -> Result<(Spans, Offset)> {
        let end = self.lead()?.view.extent.high_watermark;
        Ok((self.raft.read(|state, _| state.model_spans.clone()), end))
    }

    /// Deletes the records before a position, and returns the new start.
    pub async fn trim(&self, before: Position) -> Result<Offset> {
        match self.locate(before, Isolation::Uncommitted).await {
            Ok(located) => self.trim_to(located.offset, &self.lead()?).await,
            Err(Error { kind: ErrorKind::OffsetOutOfRange { start, .. }, .. }) if matches!(before, Position::Offset(offset) if offset < start) => {
                Ok(start)
            }
            Err(error) => Err(error),
        }
    }

    async fn trim_to(&self, start: Offset, lead: &Lead<PartitionState>) -> Result<Offset> {
        if start <= lead.view.extent.log_start_offset {
            return Ok(lead.view.extent.log_start_offset);
        }
        let kept = self.index(start..lead.view.extent.high_watermark).next_rows(1).await?.pop();
        let (first_entry, trimmed_bytes) = match kept {
            // Another replica may still have batches before that row, which compaction has removed here.
            _ if start < Offset(self.raft.log().compacted_section().head().end) => (0, 0),
            Some(kept) => (kept.entry, kept.bytes_before()),
            None => (lead.index.0 + 1, lead.view.total_bytes),
        };
        Ok(self.commit(Command::Trim(Trim { start: start.0, first_entry, trimmed_bytes })).await?.start)
    }

    /// Closes or reopens the log, and returns its end.
    pub(crate) async fn set_fence(&self, fence: WriteFence) -> Result<Offset> {
        Ok(self.commit(Command::Fence(fence)).await?.base_offset)
    }

    /// Commits a command that adds no records.
    async fn commit(&self, command: Command) -> Result<Appended> {
        self.append(Prepared { command: command.into_bytes(), ..Prepared::default() }, None)?.await
    }

    /// This replica's own state, which is committed and may not be acknowledged yet.
    fn applied(&self) -> View {
        self.raft.read(|state, _| state.view())
    }

    fn index(&self, offsets: std::ops::Range<Offset>) -> Index<'_> {
        Index { log: self.raft.log(), offsets }
    }

    fn lead(&self) -> Result<Lead<PartitionState>> {
        self.raft.lead().ok_or_else(not_leader)
    }

    async fn confirmed_lead(&self) -> Result<Lead<PartitionState>> {
        self.raft.confirmed_lead().await.ok_or_else(not_leader)
    }
}

pub(crate) fn not_leader() -> Error {
    ErrorKind::NotLeader.with("its leader has changed, or is not ready yet")
}

pub(crate) fn disk_full(node: NodeId) -> Error {
    ErrorKind::DiskFull.with(format!(
        "the disk of node {node} is nearly full; writes resume once retention, a deletion or a larger disk makes room"
    ))
}

fn refused(refusal: Refusal, min_in_sync: usize) -> Error {
    let too_few = |in_sync| format!("only {in_sync} replicas are in sync, and min.insync.replicas is {min_in_sync}");
    match refusal {
        Refusal::NotLeader => not_leader(),
        Refusal::TooFewInSync { in_sync } => ErrorKind::NotEnoughReplicas.with(too_few(in_sync)),
        Refusal::DiskFull { node } => disk_full(node),
        Refusal::TooFewInSyncAfterAppend { in_sync } => {
            ErrorKind::NotEnoughReplicasAfterAppend.with(format!("the write is stored, but {}", too_few(in_sync)))
        }
        Refusal::OutcomeUnknown => {
            ErrorKind::OutcomeUnknown.with("its leader changed during the write, which may or may not be stored")
        }
    }
}
