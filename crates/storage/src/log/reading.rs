//! Reading a log: from the cache if that has the values, and otherwise from wherever they lie on the disk.
//!
//! Nothing holds values in place while they are read. A read that finds them moved afterwards is made again.

use std::ops::Range;

use bytes::Bytes;
use flotilla_base::LogIndex;
use tokio::task::JoinSet;

use super::{Bounds, Log};
use crate::{
    Entry, Error, Parts, Result, Row,
    engine::{Engine, SegmentId, Source},
    entry::{read_entries, read_payloads, read_rows},
    keys::Series,
    segment::{Content, Segment},
};

/// A read from disk makes copies, and every log of a node may be catching up at once, so it is kept small.
const MAX_DISK_READ_BYTES: usize = 256 << 10;

/// Where the first of some wanted values lie.
#[derive(Clone)]
struct Place {
    series: Series,
    source: Source,
    segment: Option<SegmentId>,
    numbers: Range<u64>,
    truncations: u64,
    is_erased: bool,
}

impl Log {
    /// The first of the wanted entries that the log holds: at least one if there is any, and about `max_bytes` at most.
    pub async fn read(&self, want: Range<LogIndex>, parts: Parts, max_bytes: usize) -> Result<Vec<(LogIndex, Entry)>> {
        loop {
            let place = {
                let (bounds, cached) = (self.bounds.lock(), self.cached.lock());
                let held = want.start.0.max(bounds.entries.start)..want.end.0.min(bounds.entries.end);
                let cached_from = cached.first_entry(parts).unwrap_or(u64::MAX);
                if held.is_empty() || held.start >= cached_from {
                    let found = cached.entries.from(held.start).take_while(|(index, _)| *index < held.end);
                    return Ok(up_to(max_bytes, found.map(|(index, entry)| (LogIndex(index), part_of(entry, parts)))));
                }
                drop(cached);
                self.locate(&bounds, Series::Headers, held.start..held.end.min(cached_from))
            };
            if place.is_erased {
                return Ok(Vec::new());
            }
            let (id, max_bytes) = (self.id(), max_bytes.min(MAX_DISK_READ_BYTES));
            let read =
                move |engine: &dyn Engine, it: Place| read_entries(engine, id, it.source, it.numbers, parts, max_bytes);
            if let Some(entries) = self.read_at(place, read).await? {
                return Ok(entries);
            }
        }
    }

    /// The payloads of these entries, given in rising order. It stops short at one that the log no longer holds.
    pub async fn payloads(&self, indexes: Vec<LogIndex>) -> Result<Vec<Bytes>> {
        let mut found = Vec::with_capacity(indexes.len());
        while let missing @ [LogIndex(first), ..] = &indexes[found.len()..] {
            let place = {
                let (bounds, cached) = (self.bounds.lock(), self.cached.lock());
                let cached_from = cached.first_entry(Parts::Whole).unwrap_or(u64::MAX);
                if *first >= cached_from || !bounds.entries.contains(first) {
                    let find = |index| cached.entries.from(index).next().filter(|(found, _)| *found == index);
                    found.extend(missing.iter().map_while(|index| Some(find(index.0)?.1.payload.clone())));
                    break;
                }
                drop(cached);
                self.locate(&bounds, Series::Payloads, *first..bounds.entries.end.min(cached_from))
            };
            if place.is_erased {
                break;
            }
            let (id, end) = (self.id(), place.numbers.end);
            let wanted = Vec::from_iter(missing.iter().map(|index| index.0).take_while(|index| *index < end));
            let read = move |engine: &dyn Engine, place: Place| read_payloads(engine, id, place.source, &wanted);
            found.extend(self.read_at(place, read).await?.into_iter().flatten());
        }
        Ok(found)
    }

    /// The first rows whose keys are `start` or above: at least one if there is any, and at most `max_rows`.
    pub async fn rows(&self, mut start: u64, max_rows: usize) -> Result<Vec<Row>> {
        loop {
            let place = {
                let (bounds, cached) = (self.bounds.lock(), self.cached.lock());
                start = start.max(bounds.first_row);
                let cached_from = cached.rows.first().unwrap_or(u64::MAX);
                if start >= cached_from {
                    let found = cached.rows.from(start).take(max_rows);
                    return Ok(found.map(|(key, value)| Row { key, value: value.clone() }).collect());
                }
                drop(cached);
                self.locate(&bounds, Series::Rows, start..cached_from)
            };
            let end = place.numbers.end;
            let read = move |engine: &dyn Engine, it: Place| read_rows(engine, it.source, it.numbers, max_rows);
            match self.read_at(place, read).await? {
                Some(rows) if rows.is_empty() => start = end,
                Some(rows) => return Ok(rows),
                None => {}
            }
        }
    }

    fn locate(&self, bounds: &Bounds, series: Series, want: Range<u64>) -> Place {
        let mut places = self.site.places.lock();
        let (table, is_erased, tail_rows) =
            (Source::Table(places.table, self.id()), places.is_erased, places.tail_rows);
        let shelf = places.shelf(Content::Entries);
        let (holder, held) = match series {
            Series::Rows => {
                shelf.row_holder(want.start).map_or((None, tail_rows..u64::MAX), |it| (Some(it), it.rows.clone()))
            }
            _ => shelf.holder(want.start).map_or((None, 0..u64::MAX), |it| (Some(it), it.keys.clone())),
        };
        let (source, segment) = (holder.map_or(table, Segment::source), holder.map(|segment| segment.id));
        let numbers = want.start.max(held.start)..want.end.min(held.end);
        Place { series, source, segment, numbers, truncations: bounds.truncations, is_erased }
    }

    /// `None` if the values have moved or gone meanwhile.
    async fn read_at<T: Send + 'static>(
        &self,
        place: Place,
        read: impl FnOnce(&dyn Engine, Place) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let (shared, engine, copy) = (self.site.shared.clone(), self.site.shared.engine.clone(), place.clone());
        let read = move || read(&*engine, copy);
        let result = if place.series == Series::Payloads {
            // In a task, so that a caller that is not polled, because its own reader has frozen, cannot keep its turn.
            let mut reading = JoinSet::new();
            reading.spawn(async move { shared.pacer.give_way(shared.read_disk(read)).await });
            reading.join_next().await.and_then(Result::ok).unwrap_or(Err(Error::Closed))
        } else {
            shared.read_disk(read).await
        };
        let bounds = self.bounds.lock();
        let first = if place.series == Series::Rows { bounds.first_row } else { bounds.entries.start };
        let now = self.locate(&bounds, place.series, place.numbers.clone());
        drop(bounds);
        let is_unmoved = now.source.is_same_place(place.source)
            && (now.numbers.start, now.truncations, now.is_erased)
                == (place.numbers.start, place.truncations, place.is_erased);
        match is_unmoved && first <= place.numbers.start {
            true => result.map(Some).map_err(|cause| self.site.blame(place.segment, cause)),
            false => Ok(None),
        }
    }
}

fn part_of(entry: &Entry, parts: Parts) -> Entry {
    let payload = if parts == Parts::Whole { entry.payload.clone() } else { Bytes::new() };
    Entry { header: entry.header.clone(), payload }
}

fn up_to(max_bytes: usize, entries: impl Iterator<Item = (LogIndex, Entry)>) -> Vec<(LogIndex, Entry)> {
    let mut bytes = 0;
    let has_room = |(_, entry): &(LogIndex, Entry)| {
        let before = bytes;
        bytes += entry.size();
        before == 0 || before < max_bytes
    };
    entries.take_while(has_room).collect()
}
