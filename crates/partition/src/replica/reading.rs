//! Serving a partition's records, from its log and its compacted section.

use std::ops::Range;

use flotilla_base::{
    ErrorKind, Offset, Result,
    limits::{MAX_DECOMPRESSED_BYTES, MAX_FETCH_BYTES},
};
use flotilla_record::{Batch, Error};
use flotilla_storage::Parts;

use super::{Replica, compaction::Progress};
use crate::{
    Extent, Fetched, Isolation, Located, Position, StoredBatch,
    index::{IndexRow, Indexed, ROWS_PER_READ, read_compacted, read_log, unreadable},
    state::View,
};

impl Replica {
    /// The committed batches from `offset` on, up to `max_bytes`. Short of the last stable offset there is at least one,
    /// whatever its size.
    pub async fn fetch(&self, offset: Offset, max_bytes: usize) -> Result<Fetched> {
        self.fetch_within(offset, Isolation::Committed, max_bytes, usize::MAX).await.map(Fetched::into_visible)
    }

    /// Like [`Self::fetch`], with the markers and aborted batches left in. If the first batch is larger than `room`, it
    /// reads nothing and gives that batch's size.
    pub async fn fetch_within(
        &self,
        offset: Offset,
        isolation: Isolation,
        max_bytes: usize,
        room: usize,
    ) -> Result<Fetched> {
        let mut extent = self.acknowledged_extent()?;
        if offset > extent.high_watermark {
            // Only a leader that is certain to be current may call an offset too high.
            extent = self.extent(&self.confirmed_lead().await?.view)?;
        }
        check_within(offset, extent)?;
        let wanted = offset..extent.end(isolation);
        if extent.size_bytes > room as u64
            && let Some(first) = self.index(wanted.clone()).next_rows(1).await?.pop()
            && first.bytes as usize > room
        {
            let needs_room = Some(first.bytes as usize);
            return Ok(Fetched { batches: Vec::new(), extent, aborted: Vec::new(), needs_room });
        }
        let batches = self.batches(wanted, max_bytes.min(MAX_FETCH_BYTES)).await?;
        let aborted =
            if isolation == Isolation::Committed { self.aborted_among(&batches).await } else { Ok(Vec::new()) };
        // What a trim took during the read must not pass for something that compaction removed.
        check_within(offset, Extent { log_start_offset: self.applied().extent.log_start_offset, ..extent })?;
        Ok(Fetched { batches: batches.into_iter().map(stored).collect(), extent, aborted: aborted?, needs_room: None })
    }

    pub async fn locate(&self, position: Position, isolation: Isolation) -> Result<Located> {
        let extent = self.extent(&self.confirmed_lead().await?.view)?;
        let end = extent.end(isolation);
        let or_end = |found: Option<(Offset, i64)>| match found {
            Some((offset, time_ms)) if offset < end => (offset, Some(time_ms)),
            _ => (end, None),
        };
        let (offset, timestamp_ms) = match position {
            Position::Earliest => (extent.log_start_offset, None),
            Position::Latest => (end, None),
            Position::Offset(offset) => check_within(offset, extent).map(|()| (offset, None))?,
            Position::Time(time_ms) => or_end(self.first_record_since(time_ms, extent).await?),
            Position::MaxTimestamp => or_end(self.newest_record(extent).await?),
            Position::EndOfEpoch(epoch) => {
                let later = self
                    .index(extent.log_start_offset..extent.high_watermark)
                    .search(|row| row.leader_epoch > epoch)
                    .await?;
                (later.map_or(extent.high_watermark, |row| Offset(row.offset).max(extent.log_start_offset)), None)
            }
        };
        let leader_epoch =
            self.index(offset..extent.high_watermark).next_rows(1).await?.pop().map(|row| row.leader_epoch);
        Ok(Located { offset, timestamp_ms, leader_epoch, extent })
    }

    pub fn acknowledged_extent(&self) -> Result<Extent> {
        self.extent(&self.lead()?.view)
    }

    pub fn applied_extent(&self) -> Extent {
        let view = self.applied();
        self.extent(&view).unwrap_or(view.extent)
    }

    /// The view's extent, with the size that compaction has left on this replica.
    pub(super) fn extent(&self, view: &View) -> Result<Extent> {
        let head = self.raft.log().compacted_section().head();
        if view.extent.log_start_offset >= Offset(head.end) {
            return Ok(view.extent);
        }
        Ok(Extent { size_bytes: head.bytes + Progress::of(&head)?.dirty_bytes(view), ..view.extent })
    }

    /// The first batches from these offsets on, or from the start if a trim overtakes the read.
    async fn batches(&self, mut offsets: Range<Offset>, max_bytes: usize) -> Result<Vec<Indexed>> {
        let log = self.raft.log();
        if offsets.is_empty() {
            return Ok(Vec::new());
        }
        loop {
            let head = log.compacted_section().head();
            let mut batches = read_compacted(log, &head, offsets.clone(), Parts::Whole, max_bytes).await?;
            let dirty = offsets.start.max(Offset(head.end))..offsets.end;
            if batches.is_empty() && dirty.is_empty() {
                return Ok(vec![placeholder(offsets.end, Progress::of(&head)?.last.leader_epoch)]);
            }
            if batches.is_empty() {
                batches = read_log(log, dirty.clone(), max_bytes).await?;
            }
            if !batches.is_empty() {
                return Ok(batches);
            }
            offsets.start = offsets.start.max(self.applied().extent.log_start_offset);
            if offsets.start <= dirty.start && Offset(log.compacted_section().head().end) <= dirty.start {
                self.lead()?;
                return Err(unreadable(format_args!("offset {} of log {} is missing", dirty.start, log.id())));
            }
        }
    }

    async fn newest_record(&self, extent: Extent) -> Result<Option<(Offset, i64)>> {
        let last = Offset(extent.high_watermark.0.saturating_sub(1)).max(extent.log_start_offset);
        if let Some(row) = self.index(last..extent.high_watermark).next_rows(1).await?.pop()
            && let Some(found) = self.first_record_since(row.peak_timestamp_ms, extent).await?
        {
            return Ok(Some(found));
        }
        // The peak came from a record that is gone, so only a look at every row can tell.
        let (mut index, mut highest_ms) = (self.index(extent.log_start_offset..extent.high_watermark), i64::MIN);
        // The first row may count records that lie before the start.
        if let Some(first) = self.batches(extent.log_start_offset..extent.high_watermark, 0).await?.pop() {
            index.offsets.start = first.row.next_offset();
            highest_ms =
                self.decompressors.run(move || highest_in(first, extent.log_start_offset)).await.map_err(unreadable)?;
        }
        while !index.offsets.is_empty() {
            let rows = index.next_rows(ROWS_PER_READ).await?;
            highest_ms = rows.iter().map(|row| row.max_timestamp_ms).fold(highest_ms, i64::max);
        }
        self.first_record_since(highest_ms, extent).await
    }

    async fn first_record_since(&self, time_ms: i64, extent: Extent) -> Result<Option<(Offset, i64)>> {
        let mut index = self.index(extent.log_start_offset..extent.high_watermark);
        let Some(earliest) = index.search(|row| row.peak_timestamp_ms >= time_ms).await? else { return Ok(None) };
        // That row has the record, unless the peak came from one that has been removed.
        index.offsets.start = Offset(earliest.offset);
        while !index.offsets.is_empty() {
            for row in index.next_rows(ROWS_PER_READ).await?.into_iter().filter(|row| row.max_timestamp_ms >= time_ms) {
                let Some(batch) = self.batches(Offset(row.offset)..row.next_offset(), 0).await?.pop() else { continue };
                let found = self.decompressors.run(move || find_in(batch, extent.log_start_offset, time_ms)).await;
                if let Some(found) = found.map_err(unreadable)? {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }
}

fn stored(Indexed { row, bytes }: Indexed) -> StoredBatch {
    StoredBatch {
        base_offset: Offset(row.offset),
        next_offset: row.next_offset(),
        leader_epoch: row.leader_epoch,
        bytes,
    }
}

/// Carries a reader to `end`, past records that are all gone. A Kafka consumer moves on only by the batches it gets.
fn placeholder(end: Offset, leader_epoch: u32) -> Indexed {
    let row = IndexRow { offset: end.0 - 1, records: 1, leader_epoch, ..IndexRow::default() };
    Indexed { row, bytes: Batch::placeholder().into_bytes() }
}

/// The offset and the timestamp of each of a batch's records from `start` on. A marker has none.
fn times_in(
    Indexed { row, bytes }: Indexed,
    start: Offset,
) -> Result<impl Iterator<Item = Result<(Offset, i64), Error>>, Error> {
    let records = Batch::parse(bytes)?.records(MAX_DECOMPRESSED_BYTES)?.filter(move |_| row.marker_of.is_none());
    let times = records.map(move |it| it.map(|(delta, it)| (Offset(row.offset) + u64::from(delta), it.timestamp_ms)));
    Ok(times.filter(move |it| !it.as_ref().is_ok_and(|(offset, _)| *offset < start)))
}

fn find_in(batch: Indexed, start: Offset, time_ms: i64) -> Result<Option<(Offset, i64)>, Error> {
    times_in(batch, start)?.find(|it| !it.as_ref().is_ok_and(|(_, found_ms)| *found_ms < time_ms)).transpose()
}

fn highest_in(batch: Indexed, start: Offset) -> Result<i64, Error> {
    times_in(batch, start)?.try_fold(i64::MIN, |highest_ms, it| Ok(highest_ms.max(it?.1)))
}

fn check_within(offset: Offset, Extent { log_start_offset: start, high_watermark: end, .. }: Extent) -> Result<()> {
    if (start..=end).contains(&offset) {
        return Ok(());
    }
    let message = format!("offset {offset} is out of range: the partition starts at {start} and ends at {end}");
    Err(ErrorKind::OffsetOutOfRange { start, end }.with(message))
}
