//! `flotilla group reset`.

use std::fmt;

use anyhow::{Result, anyhow, bail};
use clap::Args;
use flotilla_base::quoted;
use flotilla_client::{Client, Reason, Start};
use flotilla_proto::v1::{PartitionReset, ResetGroupRequest};
use serde::Serialize;

use crate::ui::{
    moment,
    output::{Output, Table, known, note},
    progress::Progress,
};

#[derive(Args)]
#[command(after_help = "An offset beyond the end of a partition is refused. A group that does not exist is made.")]
pub struct Reset {
    /// A bare name, or tenant/product/component/group
    group: String,

    /// The topic in which to move it
    #[arg(long)]
    topic: String,

    /// earliest, latest, an offset, or a time: 1h (ago), 2026-03-01, 2026-03-01T12:00:00Z
    #[arg(long, value_name = "POSITION", value_parser = parse_position)]
    to: Start,

    /// Move it only in this partition. It can be repeated [default: all of them]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    partition: Vec<u32>,

    /// Only show what would change
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    output: Output,
}

fn parse_position(text: &str) -> Result<Start> {
    match (text.trim().to_ascii_lowercase().as_str(), text.trim().parse()) {
        ("earliest", _) => Ok(Start::Earliest),
        ("latest", _) => Ok(Start::Latest),
        (_, Ok(offset)) => Ok(Start::Offset(offset)),
        _ => match moment::parse(text) {
            Ok(time) => Ok(Start::TimestampMs(time.as_millisecond())),
            Err(error) => Err(anyhow!("give earliest, latest, an offset or a time; {error}")),
        },
    }
}

impl Reset {
    pub async fn run(self, client: &Client) -> Result<()> {
        let Self { group: name, topic, to, partition: partitions, dry_run, output } = self;
        let is_new = match client.describe_group(&name).await {
            Err(error) if error.reason() == Some(Reason::UnknownGroup) => true,
            described => described.map(|_| false)?,
        };
        let request = ResetGroupRequest { name: name.clone(), topic, partitions, to: Some(to.into()), dry_run };
        let moves = match Progress::during("Resetting the group", client.reset_group(request)).await {
            // The message says what to do, and the usual hint for this reason is about `consume`.
            Err(error) if error.reason() == Some(Reason::OffsetOutOfRange) => bail!("{error}"),
            moves => moves?,
        };
        let moved = |PartitionReset { partition, previous, offset }| Move { partition, previous, offset };
        output.print(&Report(moves.into_iter().map(moved).collect()))?;
        if is_new {
            let outcome = if dry_run { "would be created" } else { "was created" };
            note(format_args!(
                "Group {} did not exist, and {outcome}. `flotilla group list` shows the other groups.",
                quoted(&name)
            ));
        }
        if dry_run {
            note("This was a dry run: nothing was changed.");
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct Report(Vec<Move>);

#[derive(Serialize)]
struct Move {
    partition: u32,
    previous: Option<u64>,
    offset: u64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["PARTITION", "PREVIOUS", "OFFSET"]);
        for Move { partition, previous, offset } in &self.0 {
            table.row([partition, &known(*previous), offset]);
        }
        table.fmt(f)
    }
}
