//! A partition as a list of batches, which is trimmed and compacted in the most obvious way.

use std::collections::HashMap;

use flotilla_record::{Batch, Record};

use super::LIMIT;

pub struct ModelBatch {
    pub offset: u64,
    pub next_offset: u64,
    pub stored_ms: i64,
    pub records: Vec<(u64, Record)>,
    sent: Batch,
}

impl ModelBatch {
    fn bytes(&self) -> u64 {
        let is_kept = |delta, _: &_| self.records.iter().any(|(offset, _)| *offset == self.offset + u64::from(delta));
        self.sent.retaining(LIMIT, is_kept).unwrap().size() as u64
    }
}

#[derive(Default)]
pub struct Model {
    pub start: u64,
    pub end: u64,
    pub horizon: u64,
    pub batches: Vec<ModelBatch>,
}

impl Model {
    pub fn append(&mut self, records: Vec<Record>, sent: Batch, stored_ms: i64) {
        let offset = self.end;
        self.end += records.len() as u64;
        let records = (offset..).zip(records).collect();
        self.batches.push(ModelBatch { offset, next_offset: self.end, stored_ms, records, sent });
    }

    pub fn trim(&mut self, start: u64) {
        self.start = self.start.max(start);
        self.batches.retain(|batch| batch.next_offset > self.start);
    }

    /// Drops the oldest batch for as long as it is too old, or enough remains without it.
    pub fn retain(&mut self, stored_after_ms: i64, floor_bytes: u64) {
        while let Some(oldest) = self.batches.first()
            && (oldest.stored_ms <= stored_after_ms || self.bytes() - oldest.bytes() >= floor_bytes)
        {
            self.trim(oldest.next_offset);
        }
    }

    pub fn compact(&mut self, horizon: u64) {
        if horizon <= self.horizon.max(self.start) {
            return;
        }
        self.horizon = horizon;
        let dirty = self.records_from(self.start).into_iter().filter(|(offset, _)| *offset < horizon);
        let last: HashMap<_, _> = dirty.map(|(offset, record)| (record.key, offset)).collect();
        self.remove(|offset, record| {
            offset < horizon && (record.key.is_none() || last.get(&record.key).is_some_and(|last| *last > offset))
        });
    }

    pub fn expire_tombstones(&mut self, before: u64) {
        self.remove(|offset, record| offset < before && record.value.is_none());
    }

    pub fn records_from(&self, start: u64) -> Vec<(u64, Record)> {
        self.batches.iter().flat_map(|batch| batch.records.clone()).filter(|(offset, _)| *offset >= start).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.batches.iter().map(ModelBatch::bytes).sum()
    }

    fn remove(&mut self, is_removed: impl Fn(u64, &Record) -> bool) {
        for batch in &mut self.batches {
            batch.records.retain(|(offset, record)| !is_removed(*offset, record));
        }
        self.batches.retain(|batch| !batch.records.is_empty());
    }
}
