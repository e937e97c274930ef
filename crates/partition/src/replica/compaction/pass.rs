//! Carries out the committed order on this replica. It may be cut off after any write, and begun again.

use std::sync::Arc;

use flotilla_base::{ErrorKind, Offset, Result, limits::MAX_DECOMPRESSED_BYTES};
use flotilla_host as host;
use flotilla_record::{Batch, Record};
use flotilla_storage::{Edit, Head, Parts};

use super::{Progress, keys::KeyMap};
use crate::{
    command::Order,
    index::{IndexRow, Indexed, failed, overtaken, read_compacted, read_log, unreadable},
    records::Hidden,
    replica::Replica,
};

/// Batches are read, and rewritten, about this many bytes at a time.
const CHUNK_BYTES: usize = 1 << 20;

pub struct Pass<'a> {
    replica: &'a Replica,
    max_keys: usize,
    start: Offset,
    order: Order,
    head: Head,
    progress: Progress,
}

impl<'a> Pass<'a> {
    pub fn new(replica: &'a Replica, max_keys: usize) -> Result<Self> {
        let view = replica.applied();
        let head = replica.raft.log().compacted_section().head();
        let progress = Progress::of(&head)?;
        Ok(Self { replica, max_keys, start: view.extent.log_start_offset, order: view.compaction, head, progress })
    }

    pub fn sparing_tombstones_from(mut self, Offset(first): Offset) -> Self {
        self.order.expired = self.order.expired.min(first);
        self
    }

    /// Deletes the compacted batches that lie before the partition's start.
    pub async fn drop_trimmed(&mut self) -> Result<()> {
        while self.head.bytes > 0 {
            let trimmed = self.read_compacted(Offset(0), self.start, Parts::Headers).await?;
            let Some(last) = trimmed.last() else { break };
            let freed_bytes = trimmed.iter().map(|batch| u64::from(batch.row.bytes)).sum();
            self.save(Edit { below: last.row.key() + 1, freed_bytes, ..Edit::default() }).await?;
        }
        Ok(())
    }

    pub fn has_work(&self) -> bool {
        self.first_dirty() < Offset(self.order.horizon) || self.first_expired().is_some()
    }

    /// Each round takes as many keys as the map holds. Older records go before any newer one enters the compacted section.
    pub async fn run(mut self) -> Result<()> {
        let (mut mapped, mut unfinished) = (self.first_dirty(), None);
        while mapped < Offset(self.order.horizon) {
            let keys = Arc::new(self.map_keys(mapped).await?);
            self.drop_superseded(&keys).await?;
            unfinished = self.move_to_compacted(&keys, unfinished).await?;
            mapped = keys.end;
        }
        self.drop_expired().await?;
        let (log, Head { end, bytes, .. }) = (self.replica.raft.log().id(), self.head);
        tracing::debug!(%log, end, bytes, "compacted");
        Ok(())
    }

    async fn map_keys(&self, start: Offset) -> Result<KeyMap> {
        let mut keys = KeyMap::starting_at(start, self.max_keys);
        while keys.end < Offset(self.order.horizon) && !keys.is_full() {
            let batches = self.read_log(keys.end).await?;
            keys = host::blocking(move || keys.extend(batches).map(|()| keys)).await.map_err(unreadable)?;
        }
        Ok(keys)
    }

    /// Reads the whole compacted section, and rewrites only the batches that lose a record.
    async fn drop_superseded(&mut self, keys: &Arc<KeyMap>) -> Result<()> {
        let (mut next, mut first_tombstone) = (self.start, None);
        loop {
            let batches = self.read_compacted(next, Offset(self.head.end), Parts::Whole).await?;
            let Some(last) = batches.last() else { break };
            next = last.row.next_offset();
            let keys = keys.clone();
            let left = self.rewrite(batches, move |offset, record| keys.keeps(offset, record)).await?;
            first_tombstone = first_tombstone.or(left.iter().find(|row| row.has_tombstones()).map(|row| row.offset));
        }
        self.progress.first_tombstone = first_tombstone;
        Ok(())
    }

    /// Moves the mapped batches to the compacted section. One that is only partly mapped is returned, for the next round.
    async fn move_to_compacted(
        &mut self,
        keys: &Arc<KeyMap>,
        mut unfinished: Option<Indexed>,
    ) -> Result<Option<Indexed>> {
        while self.first_dirty() < keys.end {
            let mut batches = match unfinished.take() {
                Some(batch) => vec![batch],
                None => self.read_log(self.first_dirty()).await?,
            };
            batches.retain(|batch| Offset(batch.row.offset) < keys.end);
            let mapped = keys.clone();
            let mut batches = self.clean(batches, move |offset, record| mapped.keeps(offset, record)).await?;
            unfinished = batches.pop_if(|last| last.row.next_offset() > keys.end);
            self.append(batches).await?;
            if unfinished.is_some() {
                break;
            }
        }
        Ok(unfinished)
    }

    async fn append(&mut self, batches: Vec<Indexed>) -> Result<()> {
        let Some(last) = batches.last() else { return Ok(()) };
        (self.head.end, self.progress.last) = (last.row.next_offset().0, last.row);
        if let Some(first) = batches.iter().find(|batch| batch.row.has_tombstones()) {
            self.progress.note_tombstone(Offset(first.row.offset));
        }
        let put = batches.into_iter().filter(|batch| !batch.is_empty()).map(Indexed::into_item).collect();
        self.save(Edit { put, ..Edit::default() }).await
    }

    /// Reads no further than the first tombstone that stays.
    async fn drop_expired(&mut self) -> Result<()> {
        while let Some(first) = self.first_expired() {
            let rows = self.read_compacted(first, Offset(self.head.end), Parts::Headers).await?;
            let tombstone = rows.iter().map(|batch| batch.row).find(IndexRow::has_tombstones);
            let mut next = tombstone.map(|row| row.offset).or(rows.last().map(|last| last.row.next_offset().0));
            if let Some(row) = tombstone.filter(|row| row.offset < self.order.expired) {
                let batches = self.read_compacted(Offset(row.offset), Offset(self.order.expired), Parts::Whole).await?;
                next = Some(batches.last().map_or(self.order.expired, |last| last.row.next_offset().0));
                self.rewrite(batches, |_, record| record.value.is_some()).await?;
            }
            self.progress.first_tombstone = next;
            if self.first_expired().is_none() {
                self.save(Edit::default()).await?;
            }
        }
        Ok(())
    }

    /// Cleans compacted batches in place, and returns their new rows.
    async fn rewrite(&mut self, batches: Vec<Indexed>, keep: impl Keep) -> Result<Vec<IndexRow>> {
        let (mut edit, before) = (Edit::default(), batches.clone());
        let after = self.clean(batches, keep).await?;
        let rows = after.iter().map(|batch| batch.row).collect();
        for (old, new) in before.into_iter().zip(after).filter(|(old, new)| old.bytes != new.bytes) {
            edit.freed_bytes += old.bytes.len() as u64;
            if new.is_empty() { edit.delete.push(new.row.key()) } else { edit.put.push(new.into_item()) }
        }
        if edit.freed_bytes > 0 {
            self.save(edit).await?;
        }
        Ok(rows)
    }

    async fn clean(&self, batches: Vec<Indexed>, keep: impl Keep) -> Result<Vec<Indexed>> {
        // It dates the tombstones that it leaves, and a wrong date would end them early, or keep all later ones.
        let time = Some(self.replica.raft.time()).filter(|time| !time.is_disputed());
        let now_ms = time.ok_or_else(|| ErrorKind::Unavailable.with("the nodes' clocks disagree"))?.now_ms;
        let cleaning =
            move || batches.into_iter().map(|batch| clean_batch(batch, &keep, now_ms)).collect::<Result<_, _>>();
        host::blocking(cleaning).await.map_err(unreadable)
    }

    async fn save(&mut self, edit: Edit) -> Result<()> {
        let remaining_bytes = self.head.bytes - edit.freed_bytes;
        self.progress.record(&mut self.head, remaining_bytes);
        let saving = self.replica.raft.log().compacted_section().edit(&mut self.head, edit);
        saving.map_err(failed)?.await.map_err(unreadable)
    }

    fn first_dirty(&self) -> Offset {
        self.start.max(Offset(self.head.end))
    }

    fn first_expired(&self) -> Option<Offset> {
        self.progress.first_tombstone.filter(|first| *first < self.order.expired).map(Offset)
    }

    async fn read_compacted(&self, from: Offset, until: Offset, parts: Parts) -> Result<Vec<Indexed>> {
        read_compacted(self.replica.raft.log(), &self.head, from..until, parts, CHUNK_BYTES).await
    }

    /// Markers and aborted batches come with no records, so that they replace no key's value, and are dropped.
    async fn read_log(&self, from: Offset) -> Result<Vec<Indexed>> {
        let mut batches = read_log(self.replica.raft.log(), from..Offset(self.order.horizon), CHUNK_BYTES).await?;
        let hidden = Hidden::new(self.replica.aborted_among(&batches).await?);
        for Indexed { row, bytes } in &mut batches {
            row.unstable_since = None;
            if hidden.covers(bytes, Offset(row.offset)) {
                *bytes = Batch::placeholder().into_bytes();
            }
        }
        if batches.is_empty() { Err(overtaken()) } else { Ok(batches) }
    }
}

trait Keep: Fn(Offset, &Record) -> bool + Send + 'static {}

impl<F: Fn(Offset, &Record) -> bool + Send + 'static> Keep for F {}

fn clean_batch(
    Indexed { mut row, bytes }: Indexed,
    keep: &impl Keep,
    now_ms: i64,
) -> Result<Indexed, flotilla_record::Error> {
    let mut has_tombstones = false;
    let batch = Batch::parse(bytes)?.retaining(MAX_DECOMPRESSED_BYTES, |delta, record| {
        let is_kept = keep(Offset(row.offset) + u64::from(delta), record);
        has_tombstones |= is_kept && record.value.is_none();
        is_kept
    })?;
    row.tombstones_since_ms = has_tombstones.then(|| row.tombstones_since_ms.unwrap_or(now_ms));
    (row.bytes, row.max_timestamp_ms) = (batch.size() as u32, batch.max_timestamp_ms());
    Ok(Indexed { row, bytes: batch.into_bytes() })
}
