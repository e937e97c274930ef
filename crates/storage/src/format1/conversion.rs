//! The steps by which one log leaves format 1. Each runs in the log's lane.

use bytes::Bytes;

use crate::{
    Error, Flush, Log, Result, Slot,
    engine::{Change, Source, Table},
    keys::Series,
    segment::{Content, Segment, State},
    site::Site,
    writer::Write,
};

/// A log with no more than this in any series is copied to the tail at once, so that it needs no file of its own.
const SMALL_BYTES: usize = 64 << 10;

/// Makes the log write in format 2 from now on.
pub fn convert(log: &Log) -> Flush {
    log.site.work(|site| {
        let table = site.places.lock().table;
        if table == Table::Recent {
            return Ok(());
        }
        site.apply_now(|_, _| ())?;
        let source = Source::Table(table, site.log);
        let max_bytes = if site.topic.has_segments() { SMALL_BYTES } else { usize::MAX };
        let (mut copies, engine) = (Vec::new(), &site.shared.engine);
        for series in Series::ALL {
            match engine.take(source, series, 0..u64::MAX, (max_bytes, 0)) {
                Ok((values, u64::MAX)) => {
                    copies.extend(values.into_iter().map(|(key, value)| Change::PutIn(site.log, series, key, value)));
                }
                Err(cause) if !site.topic.has_segments() => return Err(cause),
                _ => return site.leave_in_place(table),
            }
        }
        site.copy_to_tail(copies)
    })
}

impl Site {
    pub fn needs_format_1(&self) -> bool {
        let mut places = self.places.lock();
        places.table != Table::Recent || places.segments().any(|segment| segment.state == State::Format1)
    }

    fn copy_to_tail(&self, copies: Vec<Change>) -> Result<()> {
        let bytes = copies.iter().map(|copy| copy.bytes() as u64).sum();
        self.shared.check_room(bytes)?;
        self.apply_now(|_, write| {
            copies.into_iter().for_each(|copy| write.push(Table::Recent, copy));
            write.put_metadata(Slot::Format.key(self.log), Bytes::new());
        })?;
        self.apply(Write::default(), |places, write| {
            (places.table, places.compacted_moves) = (Table::Recent, places.compacted_moves + 1);
            self.set_tail_bytes(places, if places.tail.is_empty() { 0 } else { bytes });
            self.erase_format_1(write);
        });
        [Content::EvenBank, Content::OddBank].into_iter().try_for_each(|bank| self.measure_loose_end(bank))
    }

    /// Enters what the table has in the catalog, as segments that have no file.
    fn leave_in_place(&self, table: Table) -> Result<()> {
        let numbers = |series| self.shared.engine.numbers(table, self.log, series);
        let (tail, rows) = (self.places.lock().tail.clone(), numbers(Series::Rows)?);
        let mut stand_ins = vec![self.new_segment(Content::Entries, State::Format1, tail.clone(), rows.clone())];
        for bank in [Content::EvenBank, Content::OddBank] {
            stand_ins.push(self.new_segment(bank, State::Format1, numbers(bank.series()[0])?, 0..0));
        }
        self.apply_now(|places, write| {
            for segment in stand_ins.into_iter().filter(|segment| !segment.is_empty()) {
                segment.record(write);
                places.shelf(segment.content).segments.push(segment);
            }
            write.put_metadata(Slot::Format.key(self.log), Bytes::new());
            (places.table, places.tail) = (Table::Recent, tail.end..tail.end);
            (places.tail_rows, places.compacted_moves) = (places.tail_rows.max(rows.end), places.compacted_moves + 1);
        })
    }

    /// Moves some entries with indexes below `end`. Returns how many bytes that was, or `None` if none was left.
    pub fn migrate_entries(&self, end: u64) -> Result<Option<u64>> {
        self.migrate(Content::Entries, end, |segment| self.copy_front(segment, end))
    }

    pub fn migrate_items(&self, bank: Content, end: u64) -> Result<Option<u64>> {
        self.migrate(bank, end, |segment| self.fold_front(segment, end))
    }

    fn migrate(&self, content: Content, end: u64, step: impl FnOnce(&Segment) -> Result<u64>) -> Result<Option<u64>> {
        let is_due = |it: &Segment| it.state == State::Format1 && it.damage.is_none() && it.keys.start < end;
        let Some(segment) = self.find(content, is_due) else { return Ok(None) };
        // Were the node to stop for damage here, it would stop again at every start.
        let blame = |cause: Error| self.blame_in_lane(Some(segment.id), cause);
        step(&segment).map(Some).map_err(blame)
    }
}
