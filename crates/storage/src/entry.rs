//! A log's entries and the rows that index them, and how an engine holds both.

use std::ops::Range;

use bytes::{Buf, Bytes};
use flotilla_base::{LogId, LogIndex};

use crate::{
    Error, Result,
    engine::{Engine, Frame, Source},
    keys::Series,
};

/// An entry is stored in two parts, so that the log can be replayed without reading the bulk of it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Entry {
    pub header: Bytes,
    pub payload: Bytes,
}

impl Entry {
    pub fn size(&self) -> usize {
        self.header.len() + self.payload.len()
    }
}

/// What to read of each entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Parts {
    /// Payloads are left empty.
    Headers,
    Whole,
}

/// A row of a log's index. Its state machine gives it meaning.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    pub key: u64,
    pub value: Bytes,
}

pub fn indexes_of(entries: &[(LogIndex, Entry)]) -> Option<Range<u64>> {
    entries.first().zip(entries.last()).map(|((first, _), (last, _))| first.0..last.0 + 1)
}

pub fn frame_of(entries: &[(LogIndex, Entry)]) -> Frame {
    let mut frame = Frame::default();
    for (LogIndex(index), Entry { header, payload }) in entries {
        frame.headers.push((*index, [&(payload.len() as u32).to_be_bytes(), &header[..]].concat().into()));
        frame.payloads.extend((!payload.is_empty()).then(|| (*index, payload.clone())));
    }
    frame
}

/// The first of these entries, all of which the source must have.
pub fn read_entries(
    engine: &dyn Engine,
    log: LogId,
    source: Source,
    indexes: Range<u64>,
    parts: Parts,
    max_bytes: usize,
) -> Result<Vec<(LogIndex, Entry)>> {
    let (mut entries, mut payload_lengths, mut bytes) = (Vec::new(), Vec::new(), 0);
    engine.scan(source, Series::Headers, indexes.clone(), &mut |index, mut header| {
        let is_next = index == indexes.start + entries.len() as u64;
        let Some(length) = header.try_get_u32().ok().filter(|_| is_next) else { return false };
        if parts == Parts::Whole && length > 0 {
            payload_lengths.push((index, length as usize));
            bytes += length as usize;
        }
        bytes += header.len();
        entries.push((LogIndex(index), Entry { header: Bytes::copy_from_slice(header), payload: Bytes::new() }));
        bytes < max_bytes
    })?;
    let wanted = Vec::from_iter(payload_lengths.iter().map(|(index, _)| *index));
    for ((index, length), payload) in payload_lengths.into_iter().zip(read_payloads(engine, log, source, &wanted)?) {
        if payload.len() != length {
            return Err(incomplete(log, index));
        }
        entries[(index - indexes.start) as usize].1.payload = payload;
    }
    if entries.is_empty() { Err(incomplete(log, indexes.start)) } else { Ok(entries) }
}

/// The source must have them all.
pub fn read_payloads(engine: &dyn Engine, log: LogId, source: Source, indexes: &[u64]) -> Result<Vec<Bytes>> {
    let mut payloads = Vec::with_capacity(indexes.len());
    if let Some((first, last)) = indexes.first().zip(indexes.last()) {
        engine.scan(source, Series::Payloads, *first..last + 1, &mut |index, payload| {
            payloads.extend((index == indexes[payloads.len()]).then(|| Bytes::copy_from_slice(payload)));
            indexes.get(payloads.len()).is_some_and(|next| index < *next)
        })?;
    }
    indexes.get(payloads.len()).map_or(Ok(payloads), |missing| Err(incomplete(log, *missing)))
}

pub fn read_rows(engine: &dyn Engine, source: Source, keys: Range<u64>, max_rows: usize) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    if !keys.is_empty() {
        engine.scan(source, Series::Rows, keys, &mut |key, value| {
            rows.push(Row { key, value: Bytes::copy_from_slice(value) });
            rows.len() < max_rows
        })?;
    }
    Ok(rows)
}

fn incomplete(log: LogId, index: u64) -> Error {
    Error::Corrupt(format!("entry {index} of log {log} is incomplete"))
}
