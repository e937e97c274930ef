//! Sends lines, and keeps count of which are acknowledged, so that a failure can say where to carry on.

use std::collections::VecDeque;

use anyhow::{Context, Result, anyhow};
use flotilla_client::{Delivery, Error, Header, Producer, Reason};

use super::{
    account::{self, Fate},
    input::Blocks,
    lines::{Line, Overlong},
    rules::{Rules, Subject},
};
use crate::ui::{line_format::LineFormat, output::count, progress::Progress};

/// The producer bounds the bytes that are unacknowledged, which for short lines would be millions of [`Pending`].
const MAX_PENDING: usize = 250_000;
/// Bounds the values that are kept behind one line that is slow to be acknowledged.
const MAX_PENDING_BYTES: u64 = 64 << 20;

/// What the command line says about every record.
pub struct Template {
    pub partition: Option<u32>,
    pub headers: Vec<Header>,
    pub is_binary: bool,
}

pub struct Upload {
    producer: Producer,
    format: LineFormat,
    template: Template,
    rules: Rules,
    progress: Progress,
    /// From the first line that is not known to be acknowledged. One that failed stays at the front.
    pending: VecDeque<Pending>,
    first_unsent_line: u64,
    sent_bytes: u64,
    acknowledged_bytes: u64,
}

struct Pending {
    line: u64,
    input_bytes: u64,
    subject: Subject,
    delivery: Delivery,
}

impl Upload {
    pub fn new(producer: Producer, format: LineFormat, template: Template, rules: Rules, progress: Progress) -> Self {
        let pending = VecDeque::new();
        Self {
            producer,
            format,
            template,
            rules,
            progress,
            pending,
            first_unsent_line: 1,
            sent_bytes: 0,
            acknowledged_bytes: 0,
        }
    }

    /// Returns at the end of the input, at a bad line, or as soon as a line fails. It is safe to cancel.
    pub async fn send_all(&mut self, mut blocks: Blocks) -> Result<()> {
        loop {
            let has_room =
                self.pending.len() < MAX_PENDING && self.sent_bytes - self.acknowledged_bytes < MAX_PENDING_BYTES;
            tokio::select! {
                block = blocks.recv(), if has_room => {
                    let Some(block) = block else { return Ok(()) };
                    self.format.set_partitions(self.producer.open_partitions());
                    for line in block.map_err(|error| self.explain(error))? {
                        let number = line.number;
                        self.send(line).await.with_context(|| format!("line {number}"))?;
                        self.first_unsent_line = number + 1;
                    }
                }
                () = answer(&mut self.pending), if !self.pending.is_empty() => {}
            }
            self.take_answers()?;
        }
    }

    /// Waits for the lines that were sent, and returns how many records they made. `sent` is how sending ended.
    pub async fn finish(mut self, sent: Result<()>, abort: impl Future<Output = ()>) -> Result<u64> {
        let settled = tokio::select! {
            settled = self.settle() => settled,
            () = abort => Err(anyhow!("interrupted")),
        };
        if let Err(error) = settled.and(sent) {
            let account = self.account();
            self.progress.note(&account);
            return Err(error);
        }
        Ok(self.producer.stats().records)
    }

    fn account(&mut self) -> String {
        let fates = Vec::from_iter(self.pending.iter_mut().map(|it| (it.line, Fate::of(it.delivery.try_result()))));
        let records = count(self.producer.stats().records, "record");
        format!("Stopped with {records} acknowledged. {}", account::describe(&fates, self.first_unsent_line))
    }

    async fn send(&mut self, Line { number, text }: Line) -> Result<()> {
        // It may be part of a binary value, or the line end of an old Mac file, whose lines would all become one.
        if number == 1 && !self.template.is_binary && text.contains(&b'\r') {
            self.progress
                .note(r"warning: line 1 holds a CR, which does not end it; if it should, use tr '\r' '\n' first");
        }
        if self.rules.wants_json() && text.trim_ascii_start().is_empty() {
            return Ok(());
        }
        let input_bytes = text.len() as u64 + 1;
        let Some(mut message) = self.format.read(text)? else { return Ok(()) };
        message.value = self.rules.admit(&Subject::of(&message)).await?;
        message.partition = self.template.partition.or(message.partition);
        message.headers.extend_from_slice(&self.template.headers);
        let subject = Subject::of(&message);
        let delivery = self.producer.send(message).await?;
        self.pending.push_back(Pending { line: number, input_bytes, subject, delivery });
        self.sent_bytes += input_bytes;
        Ok(())
    }

    async fn settle(&mut self) -> Result<()> {
        let mut answers = self.take_answers();
        while answers.is_ok() && !self.pending.is_empty() {
            answer(&mut self.pending).await;
            answers = self.take_answers();
        }
        // After a failure, other partitions' lines are still on their way, and belong in the count.
        let flushed = self.producer.flush().await;
        if let Err(error) = &answers
            && error.downcast_ref().and_then(Error::reason) == Some(Reason::Invalid)
        {
            self.find_bad_line().await?;
        }
        answers.and(flushed.map_err(Into::into))
    }

    /// The cluster has refused a whole batch, so the topic's rules must have changed. Fails with the line at fault.
    async fn find_bad_line(&mut self) -> Result<()> {
        self.rules.refresh().await;
        for Pending { line, subject, delivery, .. } in &mut self.pending {
            if Fate::of(delivery.try_result()) == Fate::NotStored {
                self.rules.check(subject).with_context(|| format!("line {line}"))?;
            }
        }
        Ok(())
    }

    fn take_answers(&mut self) -> Result<()> {
        while let Some(oldest) = self.pending.front_mut() {
            let Some(answer) = oldest.delivery.try_result() else { break };
            answer.with_context(|| format!("line {} was not acknowledged", oldest.line))?;
            self.acknowledged_bytes += oldest.input_bytes;
            self.pending.pop_front();
        }
        self.progress.set_done(self.acknowledged_bytes);
        self.progress.set_message(format!("{} acknowledged", count(self.producer.stats().records, "record")));
        Ok(())
    }

    /// To the user, a line that is too long to read is a record that is too large.
    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let Some(Overlong { number }) = error.downcast_ref() else { return error };
        let limit = self.producer.max_message_bytes();
        let message =
            format!("it is too large: the topic takes records of up to {limit} bytes (its max.message.bytes)");
        anyhow!(Error::Refused { reason: Reason::TooLarge, message }).context(format!("line {number}"))
    }
}

/// Waits until the oldest line has its answer, and leaves that to be taken.
async fn answer(pending: &mut VecDeque<Pending>) {
    if let Some(oldest) = pending.front_mut() {
        let _ = (&mut oldest.delivery).await;
    }
}
