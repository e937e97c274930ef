//! `flotilla topic shrink`.

use std::{fmt, time::Duration};

use anyhow::{Result, bail, ensure};
use clap::Args;
use flotilla_base::{
    quoted,
    units::{format_duration, parse_duration},
};
use flotilla_proto::v1::{ShrinkTopicRequest, ShrinkTopicResponse};
use serde::Serialize;

use crate::{
    config::connection::Connection,
    ui::{
        output::{Output, count, note},
        progress::Progress,
    },
};

#[derive(Args)]
#[command(after_help = "The highest partitions are closed to writes. When the topic's groups have finished them, and \
no transaction is open in them, they move, with their records and committed offsets, to a read-only topic \
NAME.retired-N, which follows the topic's retention and is deleted with it. Keys map differently afterwards.")]
pub struct Shrink {
    /// A bare name, or tenant/product/component/topic
    name: String,

    /// How many partitions are to remain
    #[arg(long, value_name = "N")]
    partitions: u32,

    /// How long groups and open transactions have to finish, after which the partitions are reopened
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,

    /// Go ahead after the timeout, even if groups have not finished, and abort the transactions that are still open
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    output: Output,
}

impl Shrink {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let (client, timeout) = (connection.connect().await?, format_duration(self.timeout));
        let request = ShrinkTopicRequest {
            name: self.name.clone(),
            partitions: self.partitions,
            timeout_ms: Some(self.timeout.as_millis().try_into().unwrap_or(u64::MAX)),
            force: self.force,
            request_id: None,
        };
        let waiting = format!("Closing partitions, and giving groups and open transactions {timeout} to finish them");
        let report = Report::from(Progress::during(&waiting, client.shrink_topic(request)).await?);
        let laggards = Vec::from_iter(report.laggards.iter().map(LaggingGroup::to_string)).join(", ");
        let Some(retired) = &report.retired_topic else {
            let (name, partitions) = (&report.name, count(report.partitions, "partition"));
            // A shrink that no group has held up gives up only for an open transaction.
            ensure!(
                !laggards.is_empty(),
                "topic {name} still has {partitions}, all open again, because a transaction in a closed partition did \
                 not end in time. `flotilla transaction list` shows the open ones. Give a longer --timeout, or add \
                 --force, which aborts it"
            );
            bail!(
                "topic {name} still has {partitions}, all open again, because these groups did not finish in time: \
                 {laggards}. Let them catch up, delete those that are no longer used, give a longer --timeout, or add \
                 --force, which also aborts any transaction that is open in the closed partitions"
            );
        };
        note("warning: keys map to other partitions now, so a key's new records may be read before its old ones");
        if !laggards.is_empty() {
            note(format_args!("warning: these groups had not finished, and can go on in topic {retired}: {laggards}"));
        }
        self.output.print(&report)
    }
}

#[derive(Serialize)]
struct Report {
    name: String,
    partitions: u32,
    retired_topic: Option<String>,
    laggards: Vec<LaggingGroup>,
}

#[derive(Serialize)]
struct LaggingGroup {
    group: String,
    lag: u64,
}

impl From<ShrinkTopicResponse> for Report {
    fn from(ShrinkTopicResponse { topic, retired_topic, laggards }: ShrinkTopicResponse) -> Self {
        let topic = topic.unwrap_or_default();
        let laggards = laggards.into_iter().map(|it| LaggingGroup { group: it.group, lag: it.lag }).collect();
        Self { name: topic.name, partitions: topic.partitions.len() as u32, retired_topic, laggards }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Shrank topic {} to {}.", self.name, count(self.partitions, "partition"))?;
        self.retired_topic.iter().try_for_each(|retired| write!(f, " The rest are now the read-only topic {retired}."))
    }
}

impl fmt::Display for LaggingGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} left)", quoted(&self.group), count(self.lag, "record"))
    }
}
