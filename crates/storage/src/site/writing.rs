//! What a log's changes do on the disk. All of it runs in the log's lane.
//!
//! A quiet log's entries go to the tail, and move to its open segment once enough have gathered. A busy log's go
//! straight there. Rows always go to the tail first, and move along with entries or when the segment is closed.

use std::{ops::Range, sync::atomic::Ordering::Relaxed};

use flotilla_base::LogIndex;

use super::{Piece, Places, Site};
use crate::{
    Entry, Parts, Result, Row,
    chores::Chore,
    engine::{Change, Frame, Source, Table, Values},
    entry::{frame_of, indexes_of, read_entries},
    flush::Done,
    keys::Series,
    segment::{Content, State},
    shelf::MAX_FRAME_BYTES,
    writer::Write,
};

/// About what the keys of an entry and its row take in the tail.
pub const TAIL_OVERHEAD_BYTES: u64 = 128;

pub struct Append {
    pub entries: Vec<(LogIndex, Entry)>,
    pub bytes: usize,
    /// Whether it goes straight to the log's segment.
    pub is_direct: bool,
    pub done: Done,
}

impl Site {
    pub fn append_to_tail(&self, Append { entries, bytes, done, .. }: Append) {
        self.apply(Write::default().awaited_by(done), |places, write| {
            let Some(keys) = indexes_of(&entries) else { return };
            places.tail = if places.tail.is_empty() { keys.start } else { places.tail.start }..keys.end;
            self.set_tail_bytes(places, places.tail_bytes + bytes as u64 + entries.len() as u64 * TAIL_OVERHEAD_BYTES);
            let frame = frame_of(&entries);
            for (series, values) in [(Series::Headers, frame.headers), (Series::Payloads, frame.payloads)] {
                for (index, value) in values {
                    write.push(places.table, Change::PutIn(self.log, series, index, value));
                }
            }
            if self.topic.has_segments() && self.topic.is_due_to_move() {
                write.then_do(Chore::Move(self.topic.id));
            }
        });
    }

    /// If the segment cannot take them, the tail does: it waits for room on a full disk, and reports a failed one.
    pub fn append_directly(&self, appends: Vec<Append>) {
        let entries = Vec::from_iter(appends.iter().flat_map(|append| append.entries.iter().cloned()));
        match self.move_tail().and_then(|()| self.add_to_open_segment(&entries, Values::new())) {
            Ok(()) => {
                appends.into_iter().for_each(|append| (append.done)(Ok(())));
                self.shared.report(self.close_if_complete());
            }
            failed => {
                self.shared.report(failed);
                appends.into_iter().for_each(|append| self.append_to_tail(append));
            }
        }
    }

    /// Moves all the log's entries from the tail to its open segment.
    pub fn move_tail(&self) -> Result<()> {
        let (table, tail, is_truncating) = {
            let places = &mut *self.places.lock();
            (places.table, places.tail.clone(), std::mem::take(&mut places.is_truncating))
        };
        if is_truncating || !tail.is_empty() {
            self.apply_now(|_, _| ())?;
        }
        let mut next = tail.start;
        while next < tail.end && table == Table::Recent {
            let source = Source::Table(table, self.log);
            let entries =
                read_entries(&*self.shared.engine, self.log, source, next..tail.end, Parts::Whole, MAX_FRAME_BYTES)?;
            self.add_to_open_segment(&entries, self.rows_in_tail()?)?;
            next += entries.len() as u64;
            self.shared.counters.moves.fetch_add(1, Relaxed);
            self.close_if_complete()?;
        }
        Ok(())
    }

    /// Adds a frame, and deletes from the tail whatever that has.
    fn add_to_open_segment(&self, entries: &[(LogIndex, Entry)], rows: Values) -> Result<()> {
        let (count, end, first_row) = {
            let mut places = self.places.lock();
            let segments = &places.shelf(Content::Entries).segments;
            (segments.len(), segments.last().map_or(0, |last| last.keys.end), places.tail_rows)
        };
        let keys = indexes_of(entries).unwrap_or(end..end);
        let rows_end = rows.last().map_or(first_row, |(key, _)| key + 1);
        let piece = Piece { frame: Frame { rows, ..frame_of(entries) }, keys, rows: first_row..rows_end };
        self.store(Content::Entries, State::Open, count, &piece)?;
        if rows_end > first_row || !self.places.lock().tail.is_empty() {
            self.apply(Write::default(), |places, write| {
                self.trim_tail(piece.keys.end, places, write);
                self.trim_tail_rows(rows_end, places, write);
            });
        }
        Ok(())
    }

    fn rows_in_tail(&self) -> Result<Values> {
        let (source, first) = (Source::Table(Table::Recent, self.log), self.places.lock().tail_rows);
        Ok(self.shared.engine.take(source, Series::Rows, first..u64::MAX, (MAX_FRAME_BYTES, 0))?.0)
    }

    fn close_if_complete(&self) -> Result<()> {
        let is_complete = {
            let mut places = self.places.lock();
            let shelf = places.shelf(Content::Entries);
            let open = shelf.segments.last().filter(|last| last.state == State::Open);
            open.is_some_and(|open| shelf.is_complete(open, self.topic.retention_bytes()))
        };
        if is_complete {
            let rows = self.rows_in_tail()?;
            if !rows.is_empty() {
                self.add_to_open_segment(&[], rows)?;
            }
            self.apply(Write::default(), |places, write| {
                places.shelf(Content::Entries).segments.last_mut().into_iter().for_each(|open| open.close(write));
            });
        }
        Ok(())
    }

    /// A replay makes rows again that a segment has already.
    pub fn put_rows(&self, rows: Vec<Row>, done: Done) {
        self.apply(Write::default().then(done), |places, write| {
            for Row { key, value } in rows.into_iter().filter(|row| row.key >= places.tail_rows) {
                write.push(places.table, Change::PutIn(self.log, Series::Rows, key, value));
            }
        });
    }

    pub fn truncate(&self, cut: u64, places: &mut Places, write: &mut Write) {
        places.shelf(Content::Entries).clip(0..cut, 0, write);
        for series in Content::Entries.series() {
            write.push(places.table, Change::DeleteIn(self.log, series, cut.max(places.tail.start)..places.tail.end));
        }
        self.narrow_tail(places.tail.start.min(cut)..places.tail.end.min(cut), places);
        places.is_truncating = true;
    }

    pub fn purge(&self, cut: u64, places: &mut Places, write: &mut Write) {
        places.shelf(Content::Entries).clip(cut..u64::MAX, 0, write);
        self.trim_tail(cut, places, write);
    }

    pub fn trim_rows(&self, start: u64, places: &mut Places, write: &mut Write) {
        places.shelf(Content::Entries).clip(0..u64::MAX, start, write);
        self.trim_tail_rows(start, places, write);
    }

    pub fn trim_tail(&self, cut: u64, places: &mut Places, write: &mut Write) {
        let cut = cut.clamp(places.tail.start, places.tail.end);
        write.trim(places.table, self.log, &Content::Entries.series(), places.tail.start..cut);
        self.narrow_tail(cut..places.tail.end, places);
    }

    fn trim_tail_rows(&self, cut: u64, places: &mut Places, write: &mut Write) {
        write.trim(places.table, self.log, &[Series::Rows], places.tail_rows..cut);
        places.tail_rows = places.tail_rows.max(cut);
    }

    /// Takes the entries to be of one size, which is near enough for deciding when to move them.
    fn narrow_tail(&self, kept: Range<u64>, places: &mut Places) {
        let [before, after] = [&places.tail, &kept].map(|range| range.end - range.start);
        self.set_tail_bytes(places, places.tail_bytes / before.max(1) * after);
        places.tail = kept;
    }
}
