//! One page of records from several partitions, merged by time, in either direction.
//!
//! A search stops after a bounded effort, and its cursor says where. So paging on skips no record and repeats none. It reads
//! committed records, so each partition ends for it at the last stable offset.

use std::{collections::VecDeque, fmt, ops::Range, str::FromStr, sync::Arc, time::Duration};

use flotilla_base::{Error, ErrorKind, Offset, Result};
use flotilla_host as host;
use flotilla_partition::{Extent, Partition, Position};
use futures::{StreamExt, TryStreamExt, stream};
use maud::Markup;

use super::{off_thread, row::Shown};
use crate::{pages::transactions, viewer::Viewer};

const PAGE_RECORDS: usize = 50;
const EFFORT: Duration = Duration::from_secs(2);
/// What all partitions together look ahead by, when there is a filter.
const LOOKAHEAD_RECORDS: usize = 2048;
const READ_BYTES: usize = 1 << 20;
const CONCURRENT_READS: usize = 4;

/// An offset for each partition that is searched, where one is known.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Cursor(Vec<Option<Offset>>);

pub enum Start {
    /// Backwards, from there or else from the end.
    Before(Cursor),
    /// Backwards from the end, and no further than there.
    Since(Cursor),
    From(Cursor),
    At(Position),
}

/// Both parts are looked for without regard to letter case.
pub struct Filter {
    key: String,
    text: String,
    /// `text` as it stands in JSON that escapes every character beyond ASCII, as Python's does.
    escaped_text: Option<String>,
}

pub struct Found {
    pub rows: Vec<Markup>,
    pub searched: usize,
    /// Where to go on, unless there is no more.
    pub rest: Option<Cursor>,
    pub ends: Cursor,
    /// The partitions that have no leader.
    pub unread: Vec<u32>,
    /// How many of the partitions have records behind an open transaction.
    pub held_back: usize,
}

pub struct Search<'a> {
    pub viewer: &'a Viewer,
    pub filter: Arc<Filter>,
}

/// A search's way through one partition.
struct Lane {
    partition: Partition,
    is_backward: bool,
    /// What is neither on the page nor in `ahead`.
    unread: Range<Offset>,
    /// In the order of the search.
    ahead: VecDeque<Entry>,
    /// How many offsets the next backward read spans.
    stride: u64,
}

struct Entry {
    offset: Offset,
    time_ms: i64,
    /// `None` if the filter does not want it.
    row: Option<Markup>,
}

impl Search<'_> {
    pub async fn run(&self, partitions: Vec<Partition>, start: Start) -> Result<Found> {
        let (began, extents) = (host::now(), self.viewer.extents(&partitions).await);
        let is_filtered = !(self.filter.key.is_empty() && self.filter.text.is_empty());
        let lookahead =
            if is_filtered { LOOKAHEAD_RECORDS } else { 2 * PAGE_RECORDS }.div_ceil(partitions.len()).max(4);
        let given = |index: usize| match &start {
            Start::Before(cursor) | Start::Since(cursor) | Start::From(cursor) => {
                cursor.0.get(index).copied().flatten()
            }
            Start::At(_) => None,
        };
        let (mut lanes, mut unread) = (Vec::new(), Vec::new());
        for (index, (partition, extent)) in partitions.into_iter().zip(&extents).enumerate() {
            unread.extend(extent.is_none().then_some(partition.number()));
            lanes.push(match extent {
                Some(extent) => Some(self.open(partition, *extent, &start, given(index), lookahead).await?),
                None => None,
            });
        }
        let (mut rows, mut searched) = (Vec::new(), 0);
        while rows.len() < PAGE_RECORDS {
            let dry: Vec<_> = lanes.iter_mut().flatten().filter(|lane| lane.is_dry()).collect();
            if !dry.is_empty() {
                let reads: Vec<_> = dry.into_iter().map(|lane| self.read(lane, lookahead)).collect();
                stream::iter(reads).buffer_unordered(CONCURRENT_READS).try_collect::<()>().await?;
                // A lane that is still dry has moved its cursor on, as it does through a long run of aborted batches.
                let has_moved = searched > 0 || lanes.iter().flatten().any(Lane::is_dry);
                if has_moved && began.elapsed() > EFFORT {
                    break;
                }
                continue;
            }
            let next =
                lanes.iter_mut().flatten().filter_map(|lane| Some((lane.urgency()?, lane))).min_by_key(|it| it.0);
            let Some(entry) = next.and_then(|(_, lane)| lane.ahead.pop_front()) else { break };
            searched += 1;
            rows.extend(entry.row);
        }
        let has_more = lanes.iter().flatten().any(|lane| !lane.is_done());
        let or_given = |(index, offset): (usize, Option<Offset>)| offset.or(given(index));
        let rest = lanes.iter().map(|lane| lane.as_ref().map(Lane::position)).enumerate().map(or_given);
        let ends = extents.iter().map(|extent| extent.map(|it| it.last_stable_offset())).enumerate().map(or_given);
        Ok(Found {
            rows,
            searched,
            rest: has_more.then(|| Cursor(rest.collect())),
            ends: Cursor(ends.collect()),
            unread,
            held_back: extents.iter().flatten().filter(|it| transactions::holds_back(it)).count(),
        })
    }

    async fn open(
        &self,
        partition: Partition,
        extent: Extent,
        start: &Start,
        given: Option<Offset>,
        lookahead: usize,
    ) -> Result<Lane> {
        let (first, end) = (extent.log_start_offset, extent.last_stable_offset());
        let within = |offset: Offset| offset.clamp(first, end);
        let unread = match *start {
            Start::Before(_) => first..given.map_or(end, within),
            Start::Since(_) | Start::From(_) => given.map_or(first, within)..end,
            Start::At(Position::Offset(offset)) => within(offset)..end,
            Start::At(Position::Earliest) => first..end,
            Start::At(position) => within(self.viewer.locate(&partition, position).await?.offset)..end,
        };
        let average_bytes = extent.size_bytes / (extent.high_watermark.0 - extent.log_start_offset.0).max(1);
        let stride = (READ_BYTES as u64 / average_bytes.max(1)).clamp(1, lookahead as u64);
        let is_backward = matches!(start, Start::Before(_) | Start::Since(_));
        Ok(Lane { partition, is_backward, unread, ahead: VecDeque::new(), stride })
    }

    /// A log is read only forwards. So going backwards means reading a whole stretch, and keeping its last records.
    async fn read(&self, lane: &mut Lane, lookahead: usize) -> Result<()> {
        let Range { start, end } = lane.unread;
        if !lane.is_backward {
            let (entries, next) = self.entries(&lane.partition, start..end, lookahead).await?;
            (lane.ahead, lane.unread.start) = (entries.into(), next);
            return Ok(());
        }
        let first = Offset(end.0.saturating_sub(lane.stride)).max(start);
        let mut next = first;
        lane.unread.end = first;
        while next < end {
            let (entries, after) = self.entries(&lane.partition, next..end, LOOKAHEAD_RECORDS).await?;
            entries.into_iter().for_each(|entry| lane.ahead.push_front(entry));
            if let Some(dropped) = lane.ahead.get(lookahead) {
                lane.unread.end = dropped.offset + 1;
                lane.ahead.truncate(lookahead);
            }
            next = after;
        }
        // Compaction and aborted transactions can leave long stretches with nothing in them.
        lane.stride = if lane.ahead.is_empty() {
            lane.stride.saturating_mul(2)
        } else {
            lane.stride.min(LOOKAHEAD_RECORDS as u64)
        };
        Ok(())
    }

    /// Up to `limit` of the first records with these offsets, and the offset to read next.
    async fn entries(
        &self,
        partition: &Partition,
        offsets: Range<Offset>,
        limit: usize,
    ) -> Result<(Vec<Entry>, Offset)> {
        let mut page = self.viewer.read(partition, offsets.clone(), READ_BYTES).await?;
        // Only a forced recovery takes a stable offset back. Reading again would get no further.
        if page.next <= offsets.start {
            return Err(ErrorKind::Unavailable.with(format!("{partition} has changed meanwhile: search again")));
        }
        let next = page.records.get(limit).map_or(page.next, |(offset, _)| *offset);
        page.records.truncate(limit);
        let (filter, decoder, partition) =
            (self.filter.clone(), self.viewer.decoder(partition).await?, partition.clone());
        let entry = move |(offset, record)| {
            let shown = Shown::new(&partition, offset, record, &decoder);
            Entry { offset, time_ms: shown.record.timestamp_ms, row: filter.wants(&shown).then(|| shown.row()) }
        };
        Ok((off_thread(move || page.records.into_iter().map(entry).collect()).await?, next))
    }
}

impl Lane {
    fn is_done(&self) -> bool {
        self.ahead.is_empty() && self.unread.is_empty()
    }

    fn is_dry(&self) -> bool {
        self.ahead.is_empty() && !self.unread.is_empty()
    }

    /// The lane with the lowest has the page's next record.
    fn urgency(&self) -> Option<i64> {
        self.ahead.front().map(|entry| if self.is_backward { !entry.time_ms } else { entry.time_ms })
    }

    fn position(&self) -> Offset {
        match (self.ahead.front(), self.is_backward) {
            (Some(entry), is_backward) => entry.offset + u64::from(is_backward),
            (None, true) => self.unread.end,
            (None, false) => self.unread.start,
        }
    }
}

impl Filter {
    pub fn new(key: &str, text: &str) -> Self {
        let escape = |unit: u16| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => char::from(byte.to_ascii_lowercase()).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        let escaped_text = (!text.is_ascii()).then(|| text.encode_utf16().map(escape).collect());
        Self { key: key.to_lowercase(), text: text.to_lowercase(), escaped_text }
    }

    fn wants(&self, shown: &Shown) -> bool {
        let has = |bytes: &[u8], sought: &str| String::from_utf8_lossy(bytes).to_lowercase().contains(sought);
        let (key, headers) = (shown.record.key.as_deref(), shown.record.headers.iter());
        let headers = headers.flat_map(|header| [Some(header.name.as_bytes()), header.value.as_deref()]);
        let mut anywhere = [shown.value(), key].into_iter().chain(headers).flatten();
        let has_text =
            |bytes: &[u8]| has(bytes, &self.text) || self.escaped_text.as_ref().is_some_and(|it| has(bytes, it));
        (self.key.is_empty() || key.is_some_and(|key| has(key, &self.key)))
            && (self.text.is_empty() || anywhere.any(has_text))
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let offsets: Vec<_> = self.0.iter().map(|it| it.map(|offset| offset.to_string()).unwrap_or_default()).collect();
        f.write_str(&offsets.join("."))
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let offset = |part: &str| (!part.is_empty()).then(|| part.parse().map(Offset)).transpose();
        let offsets: Result<_, _> = text.split('.').map(offset).collect();
        offsets.map(Self).map_err(|_| ErrorKind::InvalidRequest.with("the link is damaged: search again"))
    }
}
