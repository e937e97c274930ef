//! Where one log's data lies on the disk. Only the jobs of its lane change that, so each finds it as the last left it.

mod damage;
mod lane;
mod writing;

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use flotilla_base::LogId;
use flotilla_host as host;
use parking_lot::Mutex;

pub use self::{
    lane::{Job, Lane},
    writing::{Append, TAIL_OVERHEAD_BYTES},
};
use crate::{
    Error, Flush, Result, Slot,
    chores::Chore,
    engine::{Change, Frame, Reach, SegmentId, Table},
    keys::{self, Series},
    segment::{Content, Segment, State},
    shared::Shared,
    shelf::Shelf,
    topic::Topic,
    writer::Write,
};

pub struct Site {
    pub log: LogId,
    pub topic: Arc<Topic>,
    pub shared: Arc<Shared>,
    /// See [`crate::Log::expect_readers`].
    pub has_readers: AtomicBool,
    /// Taken before `places`.
    pub lane: Mutex<Lane>,
    /// Locked only for a moment. A value is readable in its new place before this says that it is there, and is
    /// deleted from its old place only afterwards.
    pub places: Mutex<Places>,
}

pub struct Places {
    /// Has whatever no segment has. In format 1 that is everything.
    pub table: Table,
    shelves: [Shelf; 3],
    /// The entries that are in the table or on their way there. They follow those of the segments.
    pub tail: Range<u64>,
    pub tail_bytes: u64,
    /// The rows from this key on are in the table.
    pub tail_rows: u64,
    /// Whether a truncation may not be on disk yet. A frame must not get there first.
    pub is_truncating: bool,
    /// Counts the times that the compacted section's items have changed places.
    pub compacted_moves: u64,
    /// Whether the open segment has frames that its record lacks.
    pub is_record_behind: bool,
    pub is_damaged: bool,
    pub is_erased: bool,
}

impl Places {
    pub fn new(table: Table) -> Self {
        Self {
            table,
            shelves: Default::default(),
            tail: 0..0,
            tail_bytes: 0,
            tail_rows: 0,
            is_truncating: false,
            compacted_moves: 0,
            is_record_behind: false,
            is_damaged: false,
            is_erased: false,
        }
    }

    pub fn shelf(&mut self, content: Content) -> &mut Shelf {
        &mut self.shelves[content as usize]
    }

    pub fn segments(&mut self) -> impl Iterator<Item = &mut Segment> {
        self.shelves.iter_mut().flat_map(|shelf| &mut shelf.segments)
    }
}

/// A frame, with the keys and rows that it accounts for.
pub struct Piece {
    pub frame: Frame,
    pub keys: Range<u64>,
    pub rows: Range<u64>,
}

impl Site {
    /// Runs a job that does not block, and returns what waits for the write that it makes.
    pub fn change(self: &Arc<Self>, change: impl FnOnce(&Self, &mut Places, &mut Write) + Send + 'static) -> Flush {
        let (flush, done) = Flush::new();
        let write = Write::default().awaited_by(Box::new(done));
        self.enqueue(Job::Quick(Box::new(|site| site.apply(write, |places, write| change(site, places, write)))));
        flush
    }

    /// Like [`Self::change`], but nobody waits.
    pub fn change_lazily(self: &Arc<Self>, change: impl FnOnce(&Self, &mut Places, &mut Write) + Send + 'static) {
        let job = |site: &Arc<Self>| site.apply(Write::default(), |places, write| change(site, places, write));
        self.enqueue(Job::Quick(Box::new(job)));
    }

    /// Runs a job that blocks. It fails with [`Error::Replaced`] if the log has been erased before its turn.
    pub fn work<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> Result<T> + Send + 'static,
    ) -> Flush<T> {
        let (flush, done) = Flush::new();
        self.enqueue(Job::Blocking(Box::new(|site| {
            let is_erased = site.places.lock().is_erased;
            let outcome = if is_erased { Err(Error::Replaced) } else { work(site) };
            done(outcome.inspect_err(|cause| site.shared.note_failure(cause)));
        })));
        flush
    }

    /// Changes the places, and submits the write that records that. Only for a job of the lane.
    ///
    /// Once the log is erased, writes are dropped: a replica that moves away may come back under the same id, and must
    /// not find a straggler's checkpoint there.
    pub fn apply(&self, mut write: Write, change: impl FnOnce(&mut Places, &mut Write)) {
        let places = &mut *self.places.lock();
        write.log = Some(self.log);
        if places.is_erased {
            return self.shared.writer.submit(write.emptied());
        }
        // Whatever the write says of the log's entries, the catalog must then know of them.
        if std::mem::take(&mut places.is_record_behind) {
            places.shelf(Content::Entries).segments.last().inspect(|open| open.record(&mut write));
        }
        change(places, &mut write);
        if places.is_damaged {
            self.announce_damage(places);
        }
        self.shared.writer.submit(write);
    }

    /// Like [`Self::apply`], but it waits until this write and all earlier ones are on disk.
    pub fn apply_now(&self, change: impl FnOnce(&mut Places, &mut Write)) -> Result<()> {
        let (flush, done) = Flush::new();
        self.apply(Write::default().awaited_by(Box::new(done)), change);
        flush.wait()
    }

    pub fn new_segment(&self, content: Content, state: State, keys: Range<u64>, rows: Range<u64>) -> Segment {
        let (id, log, topic, began) = (self.shared.writer.next_number(), self.log, self.topic.id, host::now());
        Segment { id, log, topic, content, state, keys, rows, bytes: 0, stale_bytes: 0, damage: None, began, frames: 0 }
    }

    /// Adds a piece to the segment before this position, or to a new one if that does not take it. Only for a
    /// blocking job.
    pub fn store(&self, content: Content, state: State, before: usize, piece: &Piece) -> Result<()> {
        self.shared.writer.check()?;
        let at = self.growing_segment(content, state, before, piece)?;
        let Segment { id, bytes, .. } = self.places.lock().shelf(content).segments[at];
        let (writer, sync) = (&self.shared.writer, self.shared.writer.sync_times.begin());
        let reach = Reach { bytes, end: piece.keys.end, rows_end: piece.rows.end, write: writer.next_number() };
        let appended = self.shared.engine.append(id, reach, &piece.frame);
        let length = appended.map_err(|cause| self.blame_in_lane(Some(id), cause))?;
        writer.note_synced(length - bytes, sync);
        if state != State::Open || !self.has_readers.load(Relaxed) {
            self.shared.engine.uncache(id, bytes..length);
        }
        if state == State::Open {
            writer.awaited.fetch_max(reach.write, Relaxed);
        }
        let places = &mut *self.places.lock();
        let segment = &mut places.shelf(content).segments[at];
        (segment.bytes, segment.keys.end, segment.rows.end) = (length, reach.end, reach.rows_end);
        segment.frames += 1;
        places.is_record_behind |= state == State::Open;
        Ok(())
    }

    fn growing_segment(&self, content: Content, state: State, before: usize, piece: &Piece) -> Result<usize> {
        let mut places = self.places.lock();
        if places.is_erased {
            return Err(Error::Replaced);
        }
        // Entries have no gaps between them, and a compacted section's items may.
        let is_next = |it: &Segment| content != Content::Entries || it.keys.end == piece.keys.start;
        if places.shelf(content).segments[..before].last().is_some_and(|it| it.state == state && is_next(it)) {
            return Ok(before - 1);
        }
        drop(places);
        let [keys, rows] = [&piece.keys, &piece.rows].map(|range| range.start..range.start);
        let segment = self.new_segment(content, state, keys, rows);
        self.apply_now(|places, write| {
            let segments = &mut places.shelf(content).segments;
            if let Some(previous) = segments[..before].last_mut().filter(|it| it.is_growing()) {
                previous.close(write);
            }
            segment.record(write);
            segments.insert(before, segment);
        })?;
        Ok(before)
    }

    /// Takes the front off a segment, and puts this copy of it into a sound one. An empty frame only removes the front.
    /// Migrating, mending and folding all go by such steps. Only for a blocking job.
    pub fn replace_front(
        &self,
        content: Content,
        id: SegmentId,
        piece: Piece,
        also: impl FnOnce(&mut Places, &mut Write),
    ) -> Result<()> {
        let (rest, first_row) = (piece.keys.end..u64::MAX, piece.rows.end);
        let position = || self.places.lock().shelf(content).position(id).ok_or(Error::Replaced);
        let has_values = piece.frame.series().iter().any(|(_, values)| !values.is_empty());
        if has_values {
            self.store(content, State::Filling, position()?, &piece)?;
        }
        let at = position()?;
        self.apply_now(|places, write| {
            let shelf = places.shelf(content);
            let is_used_up = !shelf.segments[at].clip(&rest, first_row, write);
            if is_used_up {
                shelf.segments.remove(at);
            }
            // A compacted section's segment stays open to what is folded next, so that small ones merge.
            if has_values && is_used_up && content == Content::Entries {
                shelf.segments[at - 1].close(write);
            } else if has_values {
                shelf.record_filled(at - 1, write);
            }
            also(places, write);
        })
    }

    /// Adds the changes that remove the whole log.
    pub fn erase(&self, places: &mut Places, write: &mut Write) {
        places.segments().for_each(|segment| segment.drop_file(write));
        // A later job that looked for these would take their absence for damage.
        (places.shelves, places.tail) = Default::default();
        self.set_tail_bytes(places, 0);
        places.is_erased = true;
        places.compacted_moves += 1;
        for key in Slot::ALL.map(|slot| slot.key(self.log)).into_iter().chain([keys::log_record(self.log)]) {
            write.push(Table::Metadata, Change::Delete(key));
        }
        write.push(Table::Recent, Change::Erase(self.log));
        self.erase_format_1(write);
    }

    pub fn erase_format_1(&self, write: &mut Write) {
        write.push(Table::Format1(self.topic.id), Change::Erase(self.log));
        for series in Series::ALL {
            write.then_do(Chore::Reclaim { topic: self.topic.id, log: self.log, series, cut: u64::MAX });
        }
    }

    /// About how much the tail has of the log's entries, and of its compacted section's items and edits.
    pub fn live_tail_bytes(&self) -> u64 {
        let mut places = self.places.lock();
        let loose_bytes: u64 = places.shelves.iter().map(|shelf| shelf.loose_bytes).sum();
        places.tail_bytes + loose_bytes + places.segments().map(|segment| segment.stale_bytes).sum::<u64>()
    }

    pub fn set_tail_bytes(&self, places: &mut Places, bytes: u64) {
        if places.table == Table::Recent {
            let before = std::mem::replace(&mut places.tail_bytes, bytes);
            self.topic.tail_bytes.fetch_add(bytes.wrapping_sub(before), Relaxed);
            self.shared.counters.left_tail_bytes.fetch_add(before.saturating_sub(bytes), Relaxed);
        }
    }
}
