//! What a replica sends to one that has a damaged segment.

use std::{io, sync::atomic::Ordering::SeqCst};

use flotilla_storage::{Parts, Row};

use super::{Replica, replica::covers, transfer::CHUNK_BYTES};
use crate::wire::{self, CompactedItem, CompactedSummary, Copy, CopyRequest, SnapshotCopy};

const MAX_ROWS: usize = 4096;

impl Replica {
    /// Whatever this replica cannot read either is left out.
    pub async fn copy(&self, request: CopyRequest) -> io::Result<Copy> {
        let truncations = self.truncations.load(SeqCst);
        let (applied, next_row) = {
            let state = self.state.read();
            (state.next_index(), state.machine.next_row())
        };
        let (terms, end) = self.terms().await?;
        let term_at = async |index: Option<u64>| self.term_at(&terms, index.filter(|it| *it < end)?).await.ok()?;
        let mut committed = applied;
        if let Some(theirs) = request.applied
            && term_at(Some(theirs.index)).await == Some(theirs.term)
        {
            committed = committed.max(theirs.index + 1);
        }
        let entries = self.sound_entries(request.start, request.end.min(end)).await;
        let (rows, rows_end) = self.sound_rows(request.rows_start, request.rows_end.min(next_row)).await;
        let mut copy = Copy {
            previous_term: term_at(request.start.checked_sub(1)).await,
            next_term: term_at(Some(request.start + entries.len() as u64)).await,
            last_term: term_at(end.checked_sub(1)).await.unwrap_or(0),
            entries,
            committed,
            end,
            rows,
            rows_end,
            ..Copy::default()
        };
        // Last, because a snapshot is saved before anything is purged for it.
        if let Some(snapshot) = self.snapshot().map_err(io::Error::other)? {
            let first_row = self.next_row_after(&snapshot)?;
            if request.rows_start < first_row.min(request.rows_end) {
                (copy.rows, copy.rows_end, copy.is_purged) = (Vec::new(), request.rows_start, true);
            }
            copy.is_purged |= copy.entries.is_empty() && request.start < covers(&snapshot).min(request.end);
        }
        match self.truncations.load(SeqCst) == truncations {
            true => Ok(copy),
            false => Err(io::Error::other("its log changed while it was being read")),
        }
    }

    async fn sound_entries(&self, start: u64, end: u64) -> Vec<wire::Entry> {
        let entries = match self.read(start, end, Parts::Whole).await {
            // Two replicas may be damaged in places that are near each other.
            Err(_) => self.read(start, end.min(start + 1), Parts::Whole).await.unwrap_or_default(),
            Ok(entries) => entries,
        };
        let in_sequence = (start..).zip(entries).take_while(|(index, entry)| entry.log_id.index == *index);
        let packed = in_sequence.map(|(_, entry)| wire::pack(entry));
        packed.map(|entry| wire::Entry { header: entry.header, payload: entry.payload }).collect()
    }

    /// The first rows with these keys, and the key up to which none has been left out.
    async fn sound_rows(&self, start: u64, end: u64) -> (Vec<CompactedItem>, u64) {
        if start >= end {
            return (Vec::new(), start);
        }
        let Ok(rows) = self.log.rows(start, MAX_ROWS).await else { return (Vec::new(), start) };
        let until = rows.last().map_or(end, |last| end.min(last.key + 1));
        let item = |Row { key, value }| CompactedItem { key, row: value, payload: Default::default() };
        (rows.into_iter().filter(|row| row.key < until).map(item).collect(), until)
    }

    pub async fn snapshot_copy(&self, start: u64) -> io::Result<SnapshotCopy> {
        let snapshot = self.snapshot().map_err(io::Error::other)?;
        let mut snapshot = snapshot.ok_or_else(|| io::Error::other("it has no snapshot"))?;
        let head = self.log.compacted_section().head();
        let end = head.end.min(self.next_row_after(&snapshot)?);
        let items = self.log.compacted_section().read(&head, start..end, Parts::Whole, CHUNK_BYTES).await?;
        snapshot.compacted_section =
            Some(CompactedSummary { transfer: head.generation, chunks: 0, end, note: head.note });
        Ok(SnapshotCopy { snapshot: Some(snapshot), items: wire::send_items(items), compacted_bytes: head.bytes })
    }
}
