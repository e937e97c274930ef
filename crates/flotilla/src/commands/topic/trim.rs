//! `flotilla topic trim`.

use std::fmt;

use anyhow::{Context, Result, bail};
use clap::Args;
use flotilla_client::Client;
use flotilla_proto::v1::{
    Edge, Isolation, ListOffsetsRequest, PartitionOffset, Position, TrimPartitionRequest, position,
    trim_partition_request::Before,
};
use serde::Serialize;

use super::losses::confirm;
use crate::{
    config::connection::Connection,
    ui::{
        moment,
        output::{Output, Table, can_ask, count, note},
        progress::Progress,
    },
};

#[derive(Args)]
pub struct Trim {
    /// A bare name, or tenant/product/component/topic
    name: String,

    /// Delete the records before this offset, or this time: 7d (ago), 6 months ago, 2026-03-01, 2026-03-01T12:00:00Z
    #[arg(long, value_name = "OFFSET_OR_TIME", value_parser = parse_before)]
    before: Before,

    /// Trim only this partition [default: all of them]
    #[arg(long, value_name = "N")]
    partition: Option<u32>,

    /// Do not ask first. Only a terminal is ever asked
    #[arg(long, short)]
    yes: bool,

    #[command(flatten)]
    output: Output,
}

fn parse_before(text: &str) -> Result<Before> {
    match text.trim().parse() {
        Ok(offset) => Ok(Before::Offset(offset)),
        Err(_) => Ok(Before::TimestampMs(moment::parse(text)?.as_millisecond())),
    }
}

impl Trim {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let client = connection.connect().await?;
        let mut report = Report(self.survey(&client, None).await?);
        if self.partition.is_none() {
            for retired in client.describe_topic(&self.name).await?.retired_topics {
                match self.before {
                    Before::TimestampMs(_) => report.0.extend(self.survey(&client, Some(retired)).await?),
                    Before::Offset(_) => note(format_args!(
                        "warning: an offset does not reach the partitions that a shrink has retired: trim topic \
                         {retired} too"
                    )),
                }
            }
        }
        let doomed: u64 = report.0.iter().map(|partition| partition.deleted).sum();
        if doomed > 0 && !self.yes && can_ask() {
            confirm(&format!("{report}\n\nDelete {} of topic {} for good?", count(doomed, "record"), self.name))?;
        }
        let progress = Progress::start("Trimming", Some(report.0.len() as u64));
        for (done, partition) in (1..).zip(&mut report.0) {
            self.trim(&client, partition).await?;
            progress.set_done(done);
        }
        drop(progress);
        self.output.print(&report)
    }

    /// Finds where each partition will start, so that a refusal or a question comes before anything is deleted.
    async fn survey(&self, client: &Client, retired_topic: Option<String>) -> Result<Vec<Trimmed>> {
        let position = match self.before {
            Before::Offset(_) => position::Position::Edge(Edge::Earliest.into()),
            Before::TimestampMs(time_ms) => position::Position::TimestampMs(time_ms),
        };
        let request = ListOffsetsRequest {
            topic: retired_topic.clone().unwrap_or_else(|| self.name.clone()),
            partitions: self.partition.into_iter().collect(),
            position: Some(Position { position: Some(position) }),
            // A trim may pass an open transaction.
            isolation: Isolation::Uncommitted.into(),
        };
        let partitions = client.list_offsets(request).await?;
        if let Before::Offset(offset) = self.before
            && let Some(short) = partitions.iter().find(|partition| partition.end_offset < offset)
        {
            let or_one = if partitions.len() > 1 { ", or choose one partition with --partition" } else { "" };
            bail!(
                "offset {offset} is out of range: partition {} ends at offset {}, so nothing was deleted. \
                 Give a lower offset{or_one}",
                short.partition,
                short.end_offset
            );
        }
        let planned = |found: PartitionOffset| {
            let before = if let Before::Offset(offset) = self.before { offset } else { found.offset };
            let start_offset = before.max(found.start_offset);
            let deleted = start_offset - found.start_offset;
            Trimmed { retired_topic: retired_topic.clone(), partition: found.partition, deleted, start_offset }
        };
        Ok(partitions.into_iter().map(planned).collect())
    }

    /// It goes by the surveyed offset, so that no record is deleted that came after the question.
    async fn trim(&self, client: &Client, planned: &mut Trimmed) -> Result<()> {
        let (partition, before) = (planned.partition, Some(Before::Offset(planned.start_offset)));
        let topic = planned.retired_topic.clone().unwrap_or_else(|| self.name.clone());
        let request = TrimPartitionRequest { topic, partition, before };
        planned.start_offset = (client.trim_partition(request).await)
            .with_context(|| format!("stopped at partition {partition}; it is safe to run this again"))?;
        Ok(())
    }
}

#[derive(Serialize)]
struct Report(Vec<Trimmed>);

#[derive(Serialize)]
struct Trimmed {
    /// Where the partition is, if a shrink has retired it.
    #[serde(skip_serializing_if = "Option::is_none")]
    retired_topic: Option<String>,
    partition: u32,
    deleted: u64,
    start_offset: u64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["PARTITION", "DELETED", "START"]);
        for Trimmed { retired_topic, partition, deleted, start_offset } in &self.0 {
            let place = retired_topic.as_ref().map_or(String::new(), |topic| format!(" of {topic}"));
            table.row([&format!("{partition}{place}"), deleted, start_offset]);
        }
        table.fmt(f)
    }
}
