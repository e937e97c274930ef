//! Making a log, and finding a stored one as a crash has left it.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use flotilla_base::LogId;
use parking_lot::Mutex;

use super::{Bounds, Log};
use crate::{
    CompactedSection, Error, Head, Result, Slot,
    chores::Chore,
    engine::{Change, Reach, Recovered, Source, Table},
    keys::Series,
    segment::{Content, Segment, State},
    shared::Shared,
    site::{Places, Site, TAIL_OVERHEAD_BYTES},
    topic::Topic,
    writer::Write,
};

impl Log {
    pub(crate) fn new(id: LogId, topic: Arc<Topic>, creation: Bytes, table: Table, shared: Arc<Shared>) -> Self {
        let (lane, places) = (Mutex::default(), Places::new(table).into());
        let site = Arc::new(Site { log: id, topic, shared, has_readers: true.into(), lane, places });
        let compacted_section = CompactedSection::new(site.clone(), Head::default());
        Self { creation, bounds: Mutex::default(), cached: Arc::default(), compacted_section, site }
    }

    /// Fills a new log with what the disk has of it. Whatever needs tidying is added to `write`.
    pub(crate) fn restore(self, mut segments: Vec<Segment>, write: &mut Write) -> Result<Self> {
        let site = &self.site;
        let mut places = site.places.lock();
        segments.sort_by_key(|segment| (segment.keys.end, segment.rows.end, segment.id));
        for mut segment in segments {
            segment.topic = site.topic.id;
            if site.recover(&mut segment, write)? {
                places.shelf(segment.content).segments.push(segment);
            }
        }
        site.find_tail(&mut places, write)?;
        site.announce_damage(&mut places);
        let (tail, tail_rows) = (places.tail.clone(), places.tail_rows);
        let first_row = places.shelf(Content::Entries).row_holder(0).map_or(tail_rows, |first| first.rows.start);
        let entries = match places.shelf(Content::Entries).keys() {
            None => tail,
            Some(shelved) if tail.is_empty() => shelved,
            Some(shelved) if shelved.end == tail.start => shelved.start..tail.end,
            Some(shelved) => return Err(Error::Corrupt(format!("log {} lacks entry {}", site.log, shelved.end))),
        };
        drop(places);
        let (bounds, compacted_section) =
            (Bounds { entries, first_row, ..Bounds::default() }, CompactedSection::open(site.clone())?);
        Ok(Self { bounds: bounds.into(), compacted_section, ..self })
    }
}

impl Site {
    /// Returns false if the segment holds nothing, and is to be dropped.
    fn recover(&self, segment: &mut Segment, write: &mut Write) -> Result<bool> {
        if segment.state == State::Open {
            let known = Reach { bytes: segment.bytes, end: segment.keys.end, rows_end: segment.rows.end, write: 0 };
            let Recovered { reach, damage } = self.shared.engine.recover(segment.id, known)?;
            self.shared.writer.note_found(reach.write);
            (segment.bytes, segment.keys.end) = (reach.bytes, reach.end);
            segment.rows.end = segment.rows.end.max(reach.rows_end);
            if let Some(cause) = damage {
                tracing::error!(log = %self.log, %cause, "a segment is damaged");
                segment.damage = Some(cause);
                segment.close(write);
            } else if reach != known {
                segment.record(write);
            }
        }
        if segment.is_empty() {
            segment.drop_file(write);
        } else if segment.state == State::Closed {
            // Sealing it again checks that its file is there.
            self.shared.assign(Chore::Seal(self.log, segment.id));
        }
        Ok(!segment.is_empty())
    }

    fn find_tail(&self, places: &mut Places, write: &mut Write) -> Result<()> {
        let (engine, table, log) = (&self.shared.engine, places.table, self.log);
        let last = places.shelf(Content::Entries).segments.last();
        let (shelf_end, rows_end) = last.map_or((0, 0), |last| (last.keys.end, last.rows.end));
        let (entries, rows) = (engine.numbers(table, log, Series::Headers)?, engine.numbers(table, log, Series::Rows)?);
        // A crash may have come between a move and the deletion of what was moved.
        (places.tail, places.tail_rows) = (entries.clone(), rows_end.max(rows.start));
        self.trim_tail(shelf_end, places, write);
        write.trim(table, log, &[Series::Rows], rows.start..rows_end.min(rows.end));
        let Table::Format1(topic) = table else {
            let mut bytes = 0;
            if !places.tail.is_empty() {
                engine.scan(
                    Source::Table(table, log),
                    Series::Headers,
                    places.tail.clone(),
                    &mut |_, mut header| {
                        bytes +=
                            u64::from(header.try_get_u32().unwrap_or(0)) + header.len() as u64 + TAIL_OVERHEAD_BYTES;
                        true
                    },
                )?;
            }
            self.set_tail_bytes(places, bytes);
            return Ok(());
        };
        // Or between a trim and the reclaiming of its space.
        if engine.get(&Slot::Purged.key(log))?.is_some() {
            for (series, kept) in [(Series::Headers, &entries), (Series::Payloads, &entries), (Series::Rows, &rows)] {
                let cut = if kept.is_empty() { u64::MAX } else { kept.start };
                self.shared.assign(Chore::Reclaim { topic, log, series, cut });
            }
        }
        // Or between a bulk batch's payloads and their headers.
        let (mut has_strays, past_the_end) = (false, entries.end..u64::MAX);
        engine.scan(Source::Table(table, log), Series::Payloads, past_the_end.clone(), &mut |_, _| {
            has_strays = true;
            false
        })?;
        if has_strays {
            write.push(table, Change::DeleteIn(log, Series::Payloads, past_the_end));
        }
        Ok(())
    }
}
