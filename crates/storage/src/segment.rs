//! A segment's record in the catalog, which says what the segment's file is for.
//!
//! The record is written before the file is made, and marked as dropped before the file is deleted. So no file is ever
//! unaccounted for, and a file that should be there and is not counts as damage. A trim or a truncation changes only
//! the record's ranges: whatever the file has outside them is never read.

use std::ops::Range;

use flotilla_base::{LogId, TopicId};
use flotilla_host::{self as host, Instant};
use prost::Message;

use crate::{
    Error, Result,
    chores::Chore,
    engine::{Change, SegmentId, Source, Table},
    keys::{self, Series},
    writer::Write,
};

/// What a log keeps in a run of segments.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
pub enum Content {
    /// With the rows that index them.
    Entries = 0,
    /// The items of the compacted section's even generations.
    EvenBank = 1,
    OddBank = 2,
}

impl Content {
    pub fn bank(generation: u64) -> Self {
        if generation.is_multiple_of(2) { Self::EvenBank } else { Self::OddBank }
    }

    /// Where a table has the small part of each entry or item, and where its payload.
    pub fn series(self) -> [Series; 2] {
        match self {
            Self::Entries => [Series::Headers, Series::Payloads],
            Self::EvenBank => Series::bank(0),
            Self::OddBank => Series::bank(1),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
pub enum State {
    /// It takes the log's newest entries. Its file may be ahead of its record, and a start looks for more frames.
    Open = 0,
    /// It takes what is copied from elsewhere. A frame counts only once the record has it.
    Filling = 1,
    /// It will not grow again, and is sealed in the background.
    Closed = 2,
    Dropped = 3,
    /// It has no file, and stands in for what the topic's format-1 table still has of the log.
    Format1 = 4,
}

#[derive(Debug, Clone)]
pub struct Segment {
    pub id: SegmentId,
    pub log: LogId,
    pub topic: TopicId,
    pub content: Content,
    pub state: State,
    /// The indexes of its entries, or the keys of its items.
    pub keys: Range<u64>,
    /// The keys of its entries' rows. They may be a little ahead of its entries or behind them.
    pub rows: Range<u64>,
    /// The length of its frames.
    pub bytes: u64,
    /// About how much of it has been overwritten or deleted by edits of the compacted section.
    pub stale_bytes: u64,
    pub damage: Option<String>,
    /// When it was made or loaded, and how many frames it has taken since.
    pub began: Instant,
    pub frames: u32,
}

#[derive(Clone, PartialEq, Message)]
struct Record {
    #[prost(uint64, tag = "1")]
    log: u64,
    #[prost(enumeration = "Content", tag = "2")]
    content: i32,
    #[prost(enumeration = "State", tag = "3")]
    state: i32,
    #[prost(uint64, tag = "4")]
    start: u64,
    #[prost(uint64, tag = "5")]
    end: u64,
    #[prost(uint64, tag = "6")]
    rows_start: u64,
    #[prost(uint64, tag = "7")]
    rows_end: u64,
    #[prost(uint64, tag = "8")]
    bytes: u64,
    #[prost(uint64, tag = "9")]
    stale_bytes: u64,
    #[prost(string, optional, tag = "10")]
    damage: Option<String>,
}

impl Segment {
    /// The topic is left for the log to fill in.
    pub fn decode(id: SegmentId, stored: &[u8]) -> Result<Self> {
        let unreadable = || Error::Corrupt(format!("the record of segment {id} cannot be read"));
        let record = Record::decode(stored).map_err(|_| unreadable())?;
        Ok(Self {
            id,
            log: LogId(record.log),
            topic: TopicId::default(),
            content: record.content.try_into().map_err(|_| unreadable())?,
            state: record.state.try_into().map_err(|_| unreadable())?,
            keys: record.start..record.end,
            rows: record.rows_start..record.rows_end,
            bytes: record.bytes,
            stale_bytes: record.stale_bytes,
            damage: record.damage,
            began: host::now(),
            frames: 0,
        })
    }

    pub fn record(&self, write: &mut Write) {
        let record = Record {
            log: self.log.0,
            content: self.content.into(),
            state: self.state.into(),
            start: self.keys.start,
            end: self.keys.end,
            rows_start: self.rows.start,
            rows_end: self.rows.end,
            bytes: self.bytes,
            stale_bytes: self.stale_bytes,
            damage: self.damage.clone(),
        };
        write.put_metadata(keys::segment_record(self.id), record.encode_to_vec().into());
    }

    pub fn is_growing(&self) -> bool {
        matches!(self.state, State::Open | State::Filling)
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.rows.is_empty()
    }

    pub fn source(&self) -> Source {
        match self.state {
            State::Format1 => Source::Table(Table::Format1(self.topic), self.log),
            _ => Source::Segment(self.id, self.bytes),
        }
    }

    pub fn close(&mut self, write: &mut Write) {
        if self.is_growing() {
            self.state = State::Closed;
            write.then_do(Chore::Seal(self.log, self.id));
        }
        self.record(write);
    }

    /// Narrows it to what lies within these bounds. Returns false if nothing is left, and it has been dropped.
    pub fn clip(&mut self, keys: &Range<u64>, first_row: u64, write: &mut Write) -> bool {
        let within = |key: u64| key.clamp(keys.start, keys.end);
        let kept = within(self.keys.start)..within(self.keys.end);
        let rows = self.rows.start.max(first_row)..self.rows.end.max(first_row);
        if self.state == State::Format1 {
            let (table, series) = (Table::Format1(self.topic), self.content.series());
            write.trim(table, self.log, &series, self.keys.start..kept.start.min(self.keys.end));
            write.trim(table, self.log, &[Series::Rows], self.rows.start..rows.start.min(self.rows.end));
            for series in series {
                write.push(table, Change::DeleteIn(self.log, series, kept.end.max(self.keys.start)..self.keys.end));
            }
        }
        let (is_changed, has_lost_its_end) = ((&kept, &rows) != (&self.keys, &self.rows), kept.end != self.keys.end);
        (self.keys, self.rows) = (kept, rows);
        if self.is_empty() {
            self.drop_file(write);
        } else if has_lost_its_end {
            self.close(write);
        } else if is_changed {
            self.record(write);
        }
        !self.is_empty()
    }

    pub fn drop_file(&mut self, write: &mut Write) {
        self.state = State::Dropped;
        self.record(write);
        write.then_do(Chore::Drop(self.id));
    }
}
