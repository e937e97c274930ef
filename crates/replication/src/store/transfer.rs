//! Carrying a log's compacted section to another replica, ahead of the snapshot that it belongs to.
//!
//! The compacted section is sent as far as the snapshot reaches, and may be edited meanwhile. That is sound because an
//! edit only removes what has been trimmed, has expired, or is superseded by an entry after the snapshot, which the
//! receiver gets by ordinary replication before it can lead.

use std::{io, sync::Arc};

use flotilla_base::LogIndex;
use flotilla_host::{self as host, Instant};
use flotilla_storage::{Flush, Head, Parts, Replacement};
use parking_lot::Mutex;

use super::{Replica, replica::covers};
use crate::{
    timing,
    wire::{self, Checkpoint, CompactedChunk, CompactedSummary},
};

/// The most in one message, unless a single item is larger.
pub(super) const CHUNK_BYTES: usize = 1 << 20;

/// While there is one, its replica postpones snapshots: the receiver will need the entries after this one's.
pub struct Sending {
    replica: Arc<Replica>,
    _postponing: Arc<()>,
    head: Head,
    summary: CompactedSummary,
    next_key: u64,
}

impl Sending {
    /// `None` if the log has never had a compacted section.
    pub fn begin(replica: &Arc<Replica>, snapshot: &Checkpoint) -> io::Result<Option<Self>> {
        let head = replica.log.compacted_section().head();
        if head.end == 0 {
            return Ok(None);
        }
        let summary = CompactedSummary {
            transfer: host::random(),
            chunks: 0,
            end: head.end.min(replica.next_row_after(snapshot)?),
            note: head.note.clone(),
        };
        Ok(Some(Self { replica: replica.clone(), _postponing: replica.senders.clone(), head, summary, next_key: 0 }))
    }

    /// There is at least one, even for an empty compacted section.
    pub async fn next_chunk(&mut self) -> io::Result<Option<CompactedChunk>> {
        let CompactedSummary { transfer, chunks: number, end, .. } = self.summary;
        let items = self
            .replica
            .log
            .compacted_section()
            .read(&self.head, self.next_key..end, Parts::Whole, CHUNK_BYTES)
            .await?;
        if items.is_empty() && number > 0 {
            return Ok(None);
        }
        self.next_key = items.last().map_or(end, |last| last.key + 1);
        self.summary.chunks += 1;
        Ok(Some(CompactedChunk { transfer, number, items: wire::send_items(items) }))
    }

    /// An empty one, which shows the receiver that the transfer is still alive.
    pub fn filler(&mut self) -> CompactedChunk {
        self.summary.chunks += 1;
        CompactedChunk { transfer: self.summary.transfer, number: self.summary.chunks - 1, items: Vec::new() }
    }

    /// What has been sent so far.
    pub fn summary(&self) -> CompactedSummary {
        self.summary.clone()
    }
}

struct Transfer {
    id: u64,
    term: u64,
    chunks: u64,
    heard: Instant,
    replacement: Replacement,
}

/// The compacted section that a leader is sending to this replica, if any.
#[derive(Default)]
pub struct Receiving(Mutex<Option<Transfer>>);

impl Receiving {
    /// Stores a chunk from the leader of `term`.
    pub fn accept(&self, replica: &Replica, term: u64, chunk: CompactedChunk) -> io::Result<Flush> {
        let mut current = self.0.lock();
        if chunk.number == 0 && current.as_ref().is_none_or(|other| other.term <= term) {
            let replacement = replica.log.compacted_section().replace()?;
            *current = Some(Transfer { id: chunk.transfer, term, chunks: 0, heard: host::now(), replacement });
        }
        let transfer = current.as_mut().filter(|it| it.is_at(chunk.transfer, chunk.number)).ok_or_else(interrupted)?;
        (transfer.chunks, transfer.heard) = (transfer.chunks + 1, host::now());
        Ok(transfer.replacement.put(wire::receive_items(chunk.items))?)
    }

    /// Whether all that a snapshot needs has arrived.
    pub fn check(&self, snapshot: &Checkpoint) -> io::Result<()> {
        let has_arrived = |sent: &CompactedSummary| {
            self.0.lock().as_ref().is_some_and(|transfer| transfer.is_at(sent.transfer, sent.chunks))
        };
        if snapshot.compacted_section.as_ref().is_none_or(has_arrived) { Ok(()) } else { Err(interrupted()) }
    }

    /// Takes the compacted section that has arrived for a snapshot, with the head to install it under.
    pub(super) fn take(&self, snapshot: &Checkpoint) -> io::Result<Option<(Replacement, Head)>> {
        let Some(sent) = &snapshot.compacted_section else { return Ok(None) };
        let transfer = self.0.lock().take_if(|it| it.is_at(sent.transfer, sent.chunks)).ok_or_else(interrupted)?;
        tracing::debug!(chunks = sent.chunks, "received a compacted section");
        let released = LogIndex(covers(snapshot));
        Ok(Some((transfer.replacement, Head { end: sent.end, released, note: sent.note.clone(), ..Head::default() })))
    }

    pub fn is_under_way(&self) -> bool {
        self.0.lock().is_some()
    }

    /// Deletes what came from a sender that has gone silent.
    pub fn drop_abandoned(&self) {
        self.0.lock().take_if(|transfer| transfer.heard.elapsed() > 3 * timing::APPEND_TIMEOUT);
    }
}

impl Transfer {
    fn is_at(&self, id: u64, chunks: u64) -> bool {
        (self.id, self.chunks) == (id, chunks)
    }
}

fn interrupted() -> io::Error {
    io::Error::other("the transfer of its snapshot was interrupted")
}
