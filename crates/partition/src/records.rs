//! What a partition answers with: offsets, batches and positions.

use bytes::Bytes;
use flotilla_base::{Offset, Result, limits::FRAMING_ALLOWANCE_BYTES};
use flotilla_memory::{FREE_BYTES, Hold, Reader};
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

    pub fn size(&self) -> usize {
        self.batches.iter().map(|batch| batch.bytes.len()).sum()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Position {
    Earliest,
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
