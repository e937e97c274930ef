//! A partition's index: one row for each stored batch, keyed by the batch's last offset.
//!
//! The batches before the end of the log's compacted section are read from there, and the rest from the log's own entries.

use std::ops::Range;

use bytes::Bytes;
use flotilla_base::{Error, ErrorKind, LogIndex, Offset, Result};
use flotilla_record::Batch;
use flotilla_storage::{self as storage, Head, ITEM_OVERHEAD_BYTES, Item, Log, Parts, Row};
use prost::Message;

use crate::Aborted;

/// Rows are read this many at a time.
pub const ROWS_PER_READ: usize = 256;

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct IndexRow {
    /// The log entry whose payload is the batch.
    #[prost(uint64, tag = "1")]
    pub entry: u64,
    #[prost(uint64, tag = "2")]
    pub offset: u64,
    /// How many it had when it was stored, and so how many offsets it spans.
    #[prost(uint32, tag = "3")]
    pub records: u32,
    #[prost(uint32, tag = "4")]
    pub bytes: u32,
    /// The size of this batch and of all before it, as they were stored.
    #[prost(uint64, tag = "5")]
    pub total_bytes: u64,
    #[prost(int64, tag = "6")]
    pub max_timestamp_ms: i64,
    /// The highest timestamp in this batch and all before it.
    #[prost(int64, tag = "7")]
    pub peak_timestamp_ms: i64,
    #[prost(int64, tag = "8")]
    pub stored_ms: i64,
    #[prost(uint32, tag = "9")]
    pub leader_epoch: u32,
    /// If it has been compacted and still holds tombstones: when the records that they delete were removed.
    #[prost(int64, optional, tag = "10")]
    pub tombstones_since_ms: Option<i64>,
    /// The first offset of the oldest transaction that was open after this batch. Compaction clears it.
    #[prost(uint64, optional, tag = "11")]
    pub unstable_since: Option<u64>,
    /// The batch is a marker of this producer.
    #[prost(sfixed64, optional, tag = "12")]
    pub marker_of: Option<i64>,
    /// The first offset of the batches that this marker aborted, if it aborted any.
    #[prost(uint64, optional, tag = "13")]
    pub aborted_since: Option<u64>,
    /// For a marker: the offset of the last one before it that aborted any batches.
    #[prost(uint64, optional, tag = "14")]
    pub previous_abort: Option<u64>,
}

impl IndexRow {
    pub fn next_offset(&self) -> Offset {
        Offset(self.offset) + u64::from(self.records)
    }

    /// The size of all the batches before one that has not been compacted.
    pub fn bytes_before(&self) -> u64 {
        self.total_bytes.saturating_sub(self.bytes.into())
    }

    pub fn has_tombstones(&self) -> bool {
        self.tombstones_since_ms.is_some()
    }

    /// As it was once this batch had been stored. It never falls from one row to the next.
    pub fn last_stable_offset(&self) -> Offset {
        self.unstable_since.map_or(self.next_offset(), Offset)
    }

    pub fn aborted(&self) -> Option<Aborted> {
        let (producer, first_offset) = (self.marker_of?, Offset(self.aborted_since?));
        Some(Aborted { producer, first_offset, marker_offset: Offset(self.offset) })
    }

    pub fn key(&self) -> u64 {
        self.next_offset().0 - 1
    }

    pub fn to_row(self) -> Row {
        Row { key: self.key(), value: self.encode_to_vec().into() }
    }
}

/// A batch with its row.
#[derive(Clone)]
pub struct Indexed {
    pub row: IndexRow,
    pub bytes: Bytes,
}

impl Indexed {
    pub fn is_empty(&self) -> bool {
        Batch::parse(self.bytes.clone()).is_ok_and(|batch| batch.record_count() == 0)
    }

    pub fn into_item(self) -> Item {
        let Row { key, value } = self.row.to_row();
        Item { key, row: value, payload: self.bytes }
    }
}

/// The rows of the batches that hold some of these offsets.
pub struct Index<'a> {
    pub log: &'a Log,
    pub offsets: Range<Offset>,
}

impl Index<'_> {
    /// Takes the next few rows: at least one while there is any.
    pub async fn next_rows(&mut self, max_rows: usize) -> Result<Vec<IndexRow>> {
        while !self.offsets.is_empty() {
            let (head, start) = (self.log.compacted_section().head(), self.offsets.start);
            if start < Offset(head.end) {
                let max_bytes = max_rows * ITEM_OVERHEAD_BYTES;
                let compacted =
                    read_compacted(self.log, &head, start..Offset(head.end), Parts::Headers, max_bytes).await?;
                if !compacted.is_empty() {
                    return Ok(self.pass(compacted.into_iter().map(|batch| batch.row).collect()));
                }
                self.offsets.start = Offset(head.end);
                continue;
            }
            let rows = read_rows(self.log, start, max_rows).await?;
            // Otherwise the first of them have moved to the compacted section during the read.
            if start >= Offset(self.log.compacted_section().head().end) {
                return Ok(self.pass(rows));
            }
        }
        Ok(Vec::new())
    }

    /// Moves past those of the rows that are wanted, and returns them.
    fn pass(&mut self, mut rows: Vec<IndexRow>) -> Vec<IndexRow> {
        rows.retain(|row| Offset(row.offset) < self.offsets.end);
        self.offsets.start = rows.last().map_or(self.offsets.end, IndexRow::next_offset);
        rows
    }

    /// The first row that `is_wanted`, which must also hold for every row after it.
    pub async fn search(&self, is_wanted: impl Fn(&IndexRow) -> bool) -> Result<Option<IndexRow>> {
        let (Range { start: mut low, end: mut high }, mut found) = (self.offsets.clone(), None);
        // The first row is tried first, because it is the usual answer.
        let mut probe = low;
        while low < high {
            match (Index { log: self.log, offsets: probe..high }).next_rows(1).await?.pop() {
                Some(row) if is_wanted(&row) => (high, found) = (Offset(row.offset).min(probe), Some(row)),
                Some(row) => low = row.next_offset(),
                None => high = probe,
            }
            probe = Offset(low.0.midpoint(high.0));
        }
        Ok(found)
    }
}

/// The first of the compacted batches whose last offsets are among these.
pub async fn read_compacted(
    log: &Log,
    head: &Head,
    offsets: Range<Offset>,
    parts: Parts,
    max_bytes: usize,
) -> Result<Vec<Indexed>> {
    let items =
        log.compacted_section().read(head, offsets.start.0..offsets.end.0, parts, max_bytes).await.map_err(failed)?;
    let decode = |item: Item| Ok(Indexed { row: IndexRow::decode(item.row).map_err(unreadable)?, bytes: item.payload });
    items.into_iter().map(decode).collect()
}

/// The log's first batches for these offsets, without a gap. There are none if the first has been trimmed or purged.
pub async fn read_log(log: &Log, offsets: Range<Offset>, max_bytes: usize) -> Result<Vec<Indexed>> {
    let rows = rows_within(log, offsets, max_bytes).await?;
    let payloads = log.payloads(rows.iter().map(|row| LogIndex(row.entry)).collect()).await.map_err(failed)?;
    Ok(rows.into_iter().zip(payloads).map(|(row, bytes)| Indexed { row, bytes }).collect())
}

async fn rows_within(log: &Log, offsets: Range<Offset>, max_bytes: usize) -> Result<Vec<IndexRow>> {
    let (mut next, mut rows, mut bytes) = (offsets.start, Vec::new(), 0);
    while next < offsets.end {
        let read = read_rows(log, next, ROWS_PER_READ).await?;
        if read.is_empty() {
            break;
        }
        for row in read {
            bytes += row.bytes as usize;
            if next >= offsets.end || Offset(row.offset) > next || (bytes > max_bytes && !rows.is_empty()) {
                return Ok(rows);
            }
            next = row.next_offset();
            rows.push(row);
        }
    }
    Ok(rows)
}

async fn read_rows(log: &Log, start: Offset, max_rows: usize) -> Result<Vec<IndexRow>> {
    let stored = log.rows(start.0, max_rows).await.map_err(failed)?;
    stored.into_iter().map(|row| IndexRow::decode(row.value).map_err(unreadable)).collect()
}

pub fn failed(cause: storage::Error) -> Error {
    if matches!(cause, storage::Error::Replaced) { overtaken() } else { unreadable(cause) }
}

pub fn overtaken() -> Error {
    ErrorKind::Unavailable.with("a trim or a snapshot has overtaken the read")
}

pub fn unreadable(cause: impl std::fmt::Display) -> Error {
    tracing::error!(%cause, "a partition cannot be read");
    ErrorKind::Internal.with(format!("the partition cannot be read: {cause}"))
}
