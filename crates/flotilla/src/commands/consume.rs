//! `flotilla consume`.

mod handover;
mod membership;
mod pipe;
mod printer;
mod retired;
mod source;

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    os::unix::ffi::OsStringExt,
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use clap::{Args, ValueEnum};
use flotilla_base::units::parse_duration;
use flotilla_client::{Client, ConsumerOptions, GroupOptions, Isolation, Start};
use jiff::Timestamp;

use self::{
    handover::Handover,
    membership::Membership,
    pipe::{Pipe, stdout_is_pipe},
    printer::Printer,
    source::Source,
};
use super::schema::Decoder;
use crate::{
    config::connection::Connection,
    ui::{
        exit::Usage,
        line_format::{FormatFlags, LineFormat},
        moment,
        output::note,
        progress::Progress,
    },
};

#[derive(Args)]
#[command(after_help = "Unless told otherwise, it starts at the end and waits for new records until Ctrl-C.")]
pub struct Consume {
    /// A bare name, or tenant/product/component/topic
    topic: String,

    /// Start at the oldest record that is kept
    #[arg(long, group = "start")]
    from_beginning: bool,

    /// Start at this offset, in each partition that is read
    #[arg(long, value_name = "N", group = "start", allow_negative_numbers = true)]
    offset: Option<u64>,

    /// Start at this time: 1h (ago), 2026-03-01, 2026-03-01T12:00:00Z
    #[arg(long, value_name = "TIME", group = "start", value_parser = moment::parse)]
    since: Option<Timestamp>,

    /// Stop at the end offsets found on starting. Unless told where to start, start at the beginning
    #[arg(long)]
    until_end: bool,

    /// Stop after this many records
    #[arg(long, value_name = "N", alias = "max-messages")]
    max: Option<u64>,

    /// Read only this partition
    #[arg(long, value_name = "N")]
    partition: Option<u32>,

    /// Print only the records that have exactly this key
    #[arg(long, value_name = "KEY", conflicts_with = "group", allow_hyphen_values = true)]
    key: Option<OsString>,

    /// Which records of transactions to print
    #[arg(long, value_name = "LEVEL", default_value = "committed", ignore_case = true)]
    isolation: Level,

    #[command(flatten)]
    format: FormatFlags,

    /// Show each value as JSON, by the topic's data model
    #[arg(long)]
    decode: bool,

    /// Warn when a partition has been unreadable for this long, or with --until-end give up
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,

    #[command(flatten)]
    connection: Connection,

    #[command(flatten)]
    membership: Membership,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Level {
    /// Pass over aborted transactions, and wait at an open one
    #[value(alias = "read_committed")]
    Committed,
    /// Every record, whatever becomes of its transaction
    #[value(alias = "read_uncommitted")]
    Uncommitted,
}

impl Consume {
    pub async fn run(self) -> Result<()> {
        ensure!(
            self.isolation == Level::Committed || self.membership.group.is_none(),
            Usage(anyhow!("a group reads only committed records: leave out --isolation or --group"))
        );
        let mut format = self.format.resolve()?;
        let mut group_options =
            GroupOptions { start: self.start(), until_end: self.until_end, ..self.membership.options()? };
        let pipe = self.membership.group.as_ref().and_then(|_| Pipe::of_stdout());
        let handover = pipe.map(|pipe| Handover::new(pipe, &mut group_options));
        let client = self.connection.connect().await?.with_timeout(self.timeout);
        let decoder = if self.decode { Some(Decoder::open(client.clone(), &self.topic).await?) } else { None };
        if matches!(format, LineFormat::Json { .. }) {
            format.set_partitions(client.describe_topic(&self.topic).await?.partitions.len() as u32);
        }
        let source = self.open(&client, group_options).await?;
        if self.start() != Start::Latest {
            retired::mention(&client, &self.topic).await;
        }
        if self.start() == Start::Latest && io::stderr().is_terminal() {
            note(match source {
                Source::Topic(_) => "Waiting for new records. --from-beginning shows the old ones too.",
                Source::Group(_) => {
                    "Waiting for the group's records. `flotilla group reset` takes it back to old ones."
                }
            });
        }
        let progress = self.progress(&source);
        let (key, max) = (self.key.map(OsString::into_vec), self.max.unwrap_or(u64::MAX));
        Printer { source, handover, format, decoder, progress, key, max, outlasts_outages: !self.until_end }.run().await
    }

    async fn open(&self, client: &Client, group_options: GroupOptions) -> Result<Source> {
        let (start, until_end) = (self.start(), self.until_end);
        Ok(match &self.membership.group {
            Some(group) => Source::Group(Box::new(client.subscribe(&self.topic, group, group_options).await?)),
            None => {
                let partitions = self.partition.into_iter().collect();
                let isolation = match self.isolation {
                    Level::Committed => Isolation::Committed,
                    Level::Uncommitted => Isolation::Uncommitted,
                };
                let options = ConsumerOptions { partitions, start, until_end, isolation, ..ConsumerOptions::default() };
                Source::Topic(Box::new(client.consumer(&self.topic, options).await?))
            }
        })
    }

    fn start(&self) -> Start {
        match (self.offset, self.since) {
            (Some(offset), _) => Start::Offset(offset),
            (_, Some(time)) => Start::TimestampMs(time.as_millisecond()),
            // From the end to the end would never print anything.
            _ if self.from_beginning || self.until_end => Start::Earliest,
            _ => Start::Latest,
        }
    }

    /// Progress must not land among the records, and what is tailed into a pipe mostly ends up on the terminal too.
    fn progress(&self, source: &Source) -> Progress {
        let backlog = source.backlog().filter(|_| self.until_end && self.key.is_none());
        let total = backlog.into_iter().chain(self.max).min();
        if io::stdout().is_terminal() || (total.is_none() && stdout_is_pipe()) {
            Progress::hidden()
        } else {
            Progress::start("Consuming", total)
        }
    }
}
