//! Folds a compacted section's edits from the tail into its segments, where that is worth the writing.
//!
//! It goes a frame at a time, and the log's appends take their turns in between.

use std::sync::Arc;

use super::{RECLAIM_SHARE, reading::Merged};
use crate::{
    Error, Flush, Parts, Result,
    engine::{Frame, Source, Table},
    flush::Done,
    segment::{Content, Segment, State},
    shelf::{MAX_FRAME_BYTES, Shelf},
    site::{Job, Piece, Site},
    writer::Write,
};

/// New items stay in the tail until they take this much.
const MIN_LOOSE_BYTES: u64 = 256 << 10;

impl Site {
    /// The segment that has `last_changed` is left for later, since the next edit is likely to change it too.
    pub(super) fn fold(self: &Arc<Self>, bank: Content, last_changed: Option<u64>) -> Flush {
        let (flush, done) = Flush::new();
        self.go_on_folding(bank, last_changed, Box::new(done));
        flush
    }

    fn go_on_folding(self: &Arc<Self>, bank: Content, last_changed: Option<u64>, done: Done) {
        self.enqueue(Job::Blocking(Box::new(move |site| match site.fold_once(bank, last_changed) {
            Ok(true) => site.go_on_folding(bank, last_changed, done),
            // The edit itself holds, whatever has become of the folding.
            outcome => {
                site.shared.report(outcome.map(drop));
                site.apply(Write::default().awaited_by(done), |_, _| ());
            }
        })));
    }

    /// Returns false if there was nothing to do.
    fn fold_once(&self, bank: Content, last_changed: Option<u64>) -> Result<bool> {
        let mut places = self.places.lock();
        if places.table != Table::Recent || self.shared.stopping.is_raised() {
            return Ok(false);
        }
        let shelf = places.shelf(bank);
        let (worth_folding, has_loose_end) =
            (next_to_fold(shelf, bank, last_changed), shelf.loose_bytes >= MIN_LOOSE_BYTES);
        drop(places);
        let has_room = |it: &Segment| self.shared.check_room(it.bytes.saturating_sub(it.stale_bytes)).is_ok();
        match worth_folding.filter(has_room) {
            Some(segment) => self.fold_front(&segment, u64::MAX).map(|_| true),
            None if has_loose_end => self.move_loose_end(bank).map(|()| true),
            None => Ok(false),
        }
    }

    /// Copies some of a segment's items with keys below `end`, as edited. Returns how many bytes that was.
    pub fn fold_front(&self, segment: &Segment, end: u64) -> Result<u64> {
        let (bank, start) = (segment.content, segment.keys.start);
        let Merged { items, until } = self.read_for_frame(bank, start, end.min(segment.keys.end))?;
        let piece = Piece { frame: frame_of(items), keys: start..until, rows: 0..0 };
        let bytes = piece.frame.bytes();
        self.replace_front(bank, segment.id, piece, |places, write| {
            places.compacted_moves += 1;
            write.trim(places.table, self.log, &bank.series(), start..until);
        })?;
        Ok(bytes)
    }

    /// Finds out how much of a bank is in the tail past its last segment.
    pub fn measure_loose_end(&self, bank: Content) -> Result<()> {
        let (mut places, mut bytes) = (self.places.lock(), 0);
        let (table, shelf_end) = (places.table, places.shelf(bank).keys().map_or(0, |keys| keys.end));
        drop(places);
        if table == Table::Recent {
            let source = Source::Table(table, self.log);
            self.shared.engine.scan(source, bank.series()[1], shelf_end..u64::MAX, &mut |_, payload| {
                bytes += payload.len() as u64;
                true
            })?;
        }
        self.places.lock().shelf(bank).loose_bytes = bytes;
        Ok(())
    }

    fn move_loose_end(&self, bank: Content) -> Result<()> {
        let shelf_end = self.places.lock().shelf(bank).keys().map_or(0, |keys| keys.end);
        let Merged { items, until } = self.read_for_frame(bank, shelf_end, u64::MAX)?;
        let (keys, frame) =
            (items.first().zip(items.last()).map(|(first, last)| first.key..last.key + 1), frame_of(items));
        if let Some(keys) = keys {
            let (count, end) = (self.places.lock().shelf(bank).segments.len(), keys.end);
            self.store(bank, State::Filling, count, &Piece { frame, keys, rows: 0..0 })?;
            self.apply(Write::default(), |places, write| {
                let shelf = places.shelf(bank);
                shelf.record_filled(shelf.segments.len() - 1, write);
                places.compacted_moves += 1;
                write.trim(places.table, self.log, &bank.series(), shelf_end..end);
            });
        } else if until != u64::MAX {
            return Err(Error::Corrupt(format!(
                "the compacted section of log {} has deleted items past its end",
                self.log
            )));
        }
        if until == u64::MAX {
            self.places.lock().shelf(bank).loose_bytes = 0;
        }
        Ok(())
    }

    fn read_for_frame(&self, bank: Content, start: u64, end: u64) -> Result<Merged> {
        self.shared.check_room(MAX_FRAME_BYTES as u64)?;
        self.apply_now(|_, _| ())?;
        let (span, _) = self.span(bank, start..end);
        let edits = self.edited_rows(&span, MAX_FRAME_BYTES);
        let merged = edits.and_then(|edits| self.merge(&span, edits, Parts::Whole, MAX_FRAME_BYTES));
        merged.map_err(|(segment, cause)| self.blame_in_lane(segment, cause))
    }
}

/// The first segment that is stale enough, or that is small and can join the one before it.
fn next_to_fold(shelf: &Shelf, bank: Content, last_changed: Option<u64>) -> Option<Segment> {
    let small_bytes = shelf.segment_bytes(bank) / 4;
    let is_worth_it = |(at, segment): &(usize, &Segment)| {
        let can_join = shelf.segments[..*at].last().is_some_and(|previous| previous.state == State::Filling);
        (segment.stale_bytes * RECLAIM_SHARE > segment.bytes || (can_join && segment.bytes < small_bytes))
            && !segment.keys.is_empty()
            && segment.state != State::Format1
            && segment.damage.is_none()
            && last_changed.is_none_or(|key| !segment.keys.contains(&key))
    };
    shelf.segments.iter().enumerate().find(is_worth_it).map(|(_, segment)| segment.clone())
}

fn frame_of(items: Vec<super::Item>) -> Frame {
    let (rows, payloads) = items.into_iter().map(|item| ((item.key, item.row), (item.key, item.payload))).unzip();
    Frame { headers: Vec::new(), payloads, rows }
}
