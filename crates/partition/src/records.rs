//! What a partition answers with: offsets, batches and positions.

use std::{collections::BTreeMap, ops::Range};

use bytes::Bytes;
use flotilla_base::{Offset, Result, limits::FRAMING_ALLOWANCE_BYTES};
use flotilla_memory::{FREE_BYTES, Hold, Reader};
use flotilla_record::Batch;
use serde::{Deserialize, Serialize};

/// The largest batch of a topic with default settings. A read asks for this much room at least, to need no second try.
const USUAL_BATCH_BYTES: usize = (1 << 20) + FRAMING_ALLOWANCE_BYTES;

/// What a partition holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// The first offset that has not been deleted.
    #[serde(rename = "start")]
    pub log_start_offset: Offset,
    /// The offset after the last acknowledged record. Readers see nothing from here on.
    #[serde(rename = "end")]
    pub high_watermark: Offset,
    pub size_bytes: u64,
    /// The first offset of the oldest open transaction, which may have been deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unstable_since: Option<Offset>,
    /// From this offset on, the partition holds only markers and aborted batches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trailing_since: Option<Offset>,
}

impl Extent {
    /// Every transaction before this offset has ended.
    pub fn last_stable_offset(&self) -> Offset {
        self.unstable_since.map_or(self.high_watermark, |since| since.max(self.log_start_offset))
    }

    /// How far a reader may go.
    pub fn end(&self, isolation: Isolation) -> Offset {
        match isolation {
            Isolation::Uncommitted => self.high_watermark,
            Isolation::Committed => self.last_stable_offset(),
        }
    }

    /// Whether a reader at this offset has to wait. One that is beyond the partition's end has an error to fetch.
    pub fn has_nothing_at(&self, offset: Offset, isolation: Isolation) -> bool {
        (self.end(isolation)..=self.high_watermark).contains(&offset)
    }

    /// The offsets that count towards a group's lag. A consumer commits the offset after its last record, and so may never
    /// pass the markers and aborted batches behind that.
    pub fn consumable(&self) -> Range<Offset> {
        self.log_start_offset..self.trailing_since.map_or(self.high_watermark, |since| since.max(self.log_start_offset))
    }
}

/// What a reader is shown of transactions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Isolation {
    /// Every acknowledged record, whatever becomes of its transaction. A node of release 0.1.0 asks for this.
    #[default]
    Uncommitted,
    /// Nothing from the last stable offset on, and no record of a transaction that was aborted.
    Committed,
}

/// The batches of one transaction that was aborted: those of its producer between these two offsets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Aborted {
    pub producer: i64,
    pub first_offset: Offset,
    pub marker_offset: Offset,
}

/// What a reader of committed records is not shown: the markers, and the batches of some aborted transactions.
pub(crate) struct Hidden {
    /// By producer and first offset. One read may cover a hundred thousand.
    marker_offsets: BTreeMap<(i64, Offset), Offset>,
}

impl Hidden {
    pub fn new(aborted: Vec<Aborted>) -> Self {
        Self {
            marker_offsets: aborted.into_iter().map(|it| ((it.producer, it.first_offset), it.marker_offset)).collect(),
        }
    }

    pub fn covers(&self, batch: &Bytes, offset: Offset) -> bool {
        let Some(batch) = Batch::parse(batch.clone()).ok().filter(Batch::is_transactional) else { return false };
        let latest_of =
            |producer: i64| self.marker_offsets.range((producer, Offset(0))..=(producer, offset)).next_back();
        batch.is_control()
            || batch.producer().and_then(|it| latest_of(it.id)).is_some_and(|(_, marker)| offset < *marker)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Appended {
    /// For a retry, the offset that the batch got the first time.
    pub base_offset: Offset,
    pub start: Offset,
    /// The timestamp that the records were given, in a topic that uses log-append time.
    pub append_time_ms: Option<i64>,
}

/// A batch as its producer sent it, less what compaction has removed, which may be every record. The offset and epoch
/// inside it mean nothing: these take their place.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredBatch {
    pub base_offset: Offset,
    pub next_offset: Offset,
    pub leader_epoch: u32,
    pub bytes: Bytes,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fetched {
    /// The first may begin before the offset that was asked for. Compaction leaves gaps before and between them.
    pub batches: Vec<StoredBatch>,
    pub extent: Extent,
    /// For a reader of committed records: the aborted transactions that overlap the batches, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aborted: Vec<Aborted>,
    /// The size of the first batch, if nothing was read because it is larger than the room that the reader has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) needs_room: Option<usize>,
}

impl Fetched {
    /// Reads within the node's memory, by calling `fetch` with the bytes to read and the room for the first batch.
    ///
    /// It takes what room the pool can spare, and returns no more than fits in it. Only if the first batch does not fit
    /// does it wait, for exactly that batch's size. `None` if there was no room in time.
    pub async fn within_memory<F: Future<Output = Result<Self>>>(
        reader: Reader<'_>,
        max_bytes: usize,
        fetch: impl Fn(usize, usize) -> F,
    ) -> Result<Option<(Self, Hold)>> {
        let mut hold = reader.pool.take_up_to(max_bytes.max(USUAL_BATCH_BYTES));
        loop {
            let room = hold.bytes().max(FREE_BYTES);
            let fetched = fetch(max_bytes.min(room), room.min(reader.max_batch_bytes)).await?;
            let Some(needed) = fetched.needs_room.filter(|needed| *needed <= reader.max_batch_bytes) else {
                hold.resize(fetched.size());
                return Ok(Some((fetched, hold)));
            };
            drop(hold);
            let Some(granted) = reader.take(needed).await else { return Ok(None) };
            hold = granted;
        }
    }

    /// Leaves out the markers and the aborted batches. Only Kafka's clients do that for themselves.
    pub fn into_visible(mut self) -> Self {
        let Some(&StoredBatch { next_offset: end, leader_epoch, .. }) = self.batches.last() else { return self };
        let hidden = Hidden::new(std::mem::take(&mut self.aborted));
        self.batches.retain(|batch| !hidden.covers(&batch.bytes, batch.base_offset));
        if self.batches.last().is_none_or(|last| last.next_offset < end) {
            let (base_offset, bytes) = (Offset(end.0 - 1), Batch::placeholder().into_bytes());
            self.batches.push(StoredBatch { base_offset, next_offset: end, leader_epoch, bytes });
        }
        self
    }

    pub fn size(&self) -> usize {
        self.batches.iter().map(|batch| batch.bytes.len()).sum()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Position {
    Earliest,
    /// As far as the reader may go.
    Latest,
    Offset(Offset),
    /// The first record with this timestamp or a later one, or the end if there is none.
    Time(i64),
    /// The first record with the highest timestamp, or the end if there is none.
    MaxTimestamp,
    /// The first record of a later leader epoch than this, or the end if there is none.
    EndOfEpoch(u32),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Located {
    pub offset: Offset,
    /// The record's timestamp, if one was found by time.
    pub timestamp_ms: Option<i64>,
    /// The epoch in which the record was stored. The end has none.
    pub leader_epoch: Option<u32>,
    pub extent: Extent,
}
