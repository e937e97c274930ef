//! Copies records to standard output: in large writes while there is a backlog, and at once when there is none.

use std::{pin::pin, time::Duration};

use anyhow::{Result, bail};
use flotilla_client::{ConsumedRecord, Error, Event, Receipt};
use futures::future::OptionFuture;
use tokio::{
    io::{AsyncWriteExt, Stdout, stdout},
    time::timeout,
};

use super::{
    handover::{FINAL_HOLD, Handover, Line, RecordId},
    pipe::stdout_closed,
    source::{Item, Source},
};
use crate::{
    commands::schema::Decoder,
    ui::{
        exit::ClosedPipe,
        line_format::LineFormat,
        output::{count, write_failure},
        progress::Progress,
        signals::stop_requested,
    },
};

const WRITE_BYTES: usize = 512 << 10;
/// A page also ends after this many records with other keys, so that a long search shows its finds and heeds Ctrl-C.
const MAX_PASSED_OVER: usize = 10_000;
/// After Ctrl-C, how long a slow reader is given to take the rest of a write, so that its last line is whole.
const GRACE: Duration = Duration::from_secs(1);

pub struct Printer {
    pub source: Source,
    /// Present when a group's records go to another process.
    pub handover: Option<Handover>,
    pub format: LineFormat,
    pub decoder: Option<Decoder>,
    pub progress: Progress,
    /// Only records with this key are printed. A group is never read that way.
    pub key: Option<Vec<u8>>,
    pub max: u64,
    /// Whether a partition that stays unreadable is a warning, and not a failure.
    pub outlasts_outages: bool,
}

#[derive(Default)]
struct Page {
    text: Vec<u8>,
    /// Empty unless the records are a group's.
    lines: Vec<Line>,
    /// On this page and all before it.
    records: u64,
    is_last: bool,
}

impl Printer {
    pub async fn run(mut self) -> Result<()> {
        let printed = self.print().await;
        drop(self.progress);
        let has_closed_early = printed.as_ref().is_err_and(|error| error.is::<ClosedPipe>());
        match self.handover {
            Some(handover) if has_closed_early => handover.abandon(&mut self.source)?,
            Some(handover) => handover.finish(&mut self.source),
            None => {}
        }
        let closed = self.source.close().await;
        // A closed pipe is no failure, and must not hide one.
        if has_closed_early { closed } else { printed.and(closed) }
    }

    async fn print(&mut self) -> Result<()> {
        let (mut stop, mut closed) = (pin!(stop_requested()?), pin!(stdout_closed()));
        let (mut page, mut stdout) = (Page::default(), stdout());
        loop {
            if page.is_last || page.records >= self.max {
                return Ok(());
            }
            if let Some(handover) = &mut self.handover {
                handover.acknowledge_due(&mut self.source)?;
            }
            let first = tokio::select! {
                biased;
                () = &mut closed => bail!(ClosedPipe),
                () = &mut stop => break,
                Some(()) = OptionFuture::from(self.handover.as_ref().map(Handover::due)) => continue,
                first = self.source.next() => first,
            };
            let filled = tokio::select! {
                filled = self.fill(first, &mut page) => filled,
                () = &mut stop => break,
            };
            let ending = {
                let mut writing = pin!(self.write(&page, &mut stdout));
                tokio::select! {
                    written = &mut writing => written.map(|()| None)?,
                    () = &mut stop => Some(timeout(GRACE, writing).await),
                }
            };
            if let Some(ending) = ending {
                match (ending, &mut self.handover) {
                    (Ok(written), _) => written?,
                    (Err(_), Some(handover)) => _ = handover.forget_last(),
                    (Err(_), None) => {}
                }
                break;
            }
            // Only now, because the records before a failure are good.
            filled.or_else(|error| self.tolerate(error))?;
            self.progress.set_done(page.records);
            self.progress.set_message(format!("{} read", count(page.records, "record")));
        }
        // Ctrl-C goes to the whole pipeline, so the reader may be about to die with its last lines unused.
        if self.handover.as_ref().is_some_and(Handover::is_holding) && timeout(FINAL_HOLD, closed).await.is_ok() {
            bail!(ClosedPipe);
        }
        Ok(())
    }

    /// Starts the page afresh with one event, and then takes as many more as are at hand.
    async fn fill(&mut self, first: Result<Option<Item>, Error>, page: &mut Page) -> Result<()> {
        page.text.clear();
        page.lines.clear();
        let (mut next, mut passed_over) = (first?, 0);
        page.is_last = next.is_none();
        while let Some((event, receipt)) = next {
            match event {
                Event::Record(record) if !self.wants(&record) => passed_over += 1,
                Event::Record(record) => self.add(record, receipt, page).await?,
                Event::Missed { partition, records } => self.progress.note(&format!(
                    "warning: missed {} in partition {partition}, deleted before they could be read",
                    count(records, "record")
                )),
            }
            let is_full = page.text.len() >= WRITE_BYTES || page.records == self.max || passed_over == MAX_PASSED_OVER;
            next = if is_full { None } else { self.source.try_next()? };
        }
        Ok(())
    }

    fn wants(&self, consumed: &ConsumedRecord) -> bool {
        self.key.is_none() || consumed.record.key.as_deref() == self.key.as_deref()
    }

    async fn add(&mut self, record: ConsumedRecord, receipt: Option<Receipt>, page: &mut Page) -> Result<()> {
        let (id, start) = (RecordId::of(&record), page.text.len());
        if self.handover.as_mut().zip(receipt).is_some_and(|(handover, receipt)| handover.renew(id, receipt)) {
            return Ok(());
        }
        self.format_line(record, &mut page.text).await?;
        let bytes = page.text.len() - start;
        page.lines.extend(receipt.map(|receipt| Line { id, receipt, bytes }));
        page.records += 1;
        Ok(())
    }

    async fn format_line(&mut self, record: ConsumedRecord, text: &mut Vec<u8>) -> Result<()> {
        // The topic may have grown since its partitions were counted.
        if self.format.partitions().is_some_and(|partitions| record.partition >= partitions) {
            self.format.set_partitions(record.partition + 1);
        }
        let Some(decoder) = &mut self.decoder else { return self.format.write(record, text) };
        match decoder.decode(&record).await? {
            Ok(Some(value)) => return self.format.write_decoded(record, value.get(), text),
            Ok(None) => {}
            Err(why) => self.progress.note(&format!(
                "warning: offset {} of partition {} cannot be decoded, and is shown as it is: {why}",
                record.offset, record.partition
            )),
        }
        self.format.write(record, text)
    }

    async fn write(&mut self, page: &Page, stdout: &mut Stdout) -> Result<()> {
        if let Some(handover) = &mut self.handover {
            return handover.write(&page.text, &page.lines, &mut self.source).await;
        }
        stdout.write_all(&page.text).await.map_err(write_failure)?;
        stdout.flush().await.map_err(write_failure)?;
        self.source.acknowledge(page.lines.iter().map(|line| line.receipt));
        Ok(())
    }

    fn tolerate(&self, error: anyhow::Error) -> Result<()> {
        match error.downcast_ref() {
            Some(Error::TimedOut { last, .. }) if self.outlasts_outages => {
                self.progress.note(&format!("warning: {last}; still trying"));
                Ok(())
            }
            _ => Err(error),
        }
    }
}
