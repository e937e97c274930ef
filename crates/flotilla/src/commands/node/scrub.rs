//! `flotilla node scrub`.

use std::fmt;

use anyhow::{Result, ensure};
use clap::Args;
use flotilla_base::units::format_size;
use flotilla_client::Client;
use flotilla_proto::v1::{self, MendingState};
use serde::Serialize;

use crate::ui::{
    output::{Output, Table, count},
    progress::Progress,
};

#[derive(Args)]
pub struct Scrub {
    /// The node whose data is read and checked
    #[arg(value_name = "ID")]
    node: u32,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Report {
    node: u32,
    segments: u64,
    bytes: u64,
    /// It is more than the length of `damaged` if there were too many to list.
    damaged_files: u64,
    damaged: Vec<DamagedFile>,
}

#[derive(Serialize)]
struct DamagedFile {
    topic: String,
    partition: u32,
    cause: String,
    state: &'static str,
    #[serde(skip)]
    state_in_words: &'static str,
}

impl Scrub {
    pub async fn run(self, client: &Client) -> Result<()> {
        let Self { node, output } = self;
        let found = Progress::during(&format!("Scrubbing node {node}"), client.scrub_node(node)).await?;
        let damaged = found.damaged.into_iter().map(DamagedFile::from).collect();
        let report =
            Report { node, segments: found.segments, bytes: found.bytes, damaged_files: found.damaged_files, damaged };
        // A closed pipe must not turn a verdict of damage into success.
        let printed = output.print(&report);
        ensure!(report.damaged_files == 0, "the scrub found {} on node {node}: {}", report.verdict(), report.advice());
        printed
    }
}

impl Report {
    fn verdict(&self) -> String {
        match self.damaged_files {
            0 => "no damage".to_owned(),
            files => count(files, "damaged file"),
        }
    }

    fn advice(&self) -> &'static str {
        let any = |state: &str| self.damaged.iter().any(|file| file.state == state);
        if any("no_other_replica") {
            "what has no other replica cannot be mended, so restore the node's folder from a backup, or trim past the \
             damaged records"
        } else if any("awaits_replica") {
            "start the nodes that are down, so that it can be mended, and check this node's disk"
        } else {
            "check its disk. `flotilla cluster status` names each partition until it is mended"
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (segments, size) = (count(self.segments, "segment"), format_size(self.bytes));
        write!(f, "Checked {segments} and {size} on node {}, and found {}", self.node, self.verdict())?;
        if self.damaged.is_empty() {
            return Ok(());
        }
        let mut table = Table::new(["TOPIC", "PARTITION", "STATE", "DAMAGE"]);
        for file in &self.damaged {
            table.row([&file.topic, &file.partition, &file.state_in_words, &file.cause]);
        }
        write!(f, "\n\n{table}")?;
        match self.damaged_files.saturating_sub(self.damaged.len() as u64) {
            0 => Ok(()),
            rest => write!(f, "\nand {rest} more"),
        }
    }
}

impl From<v1::DamagedFile> for DamagedFile {
    fn from(file: v1::DamagedFile) -> Self {
        let (state, state_in_words) = match file.state() {
            MendingState::UnderWay => ("mending", "being mended"),
            MendingState::Mended => ("mended", "mended"),
            MendingState::AwaitsReplica => ("awaits_replica", "waits for a replica that is down"),
            MendingState::NoOtherReplica => ("no_other_replica", "cannot be mended"),
        };
        Self { topic: file.topic, partition: file.partition, cause: file.cause, state, state_in_words }
    }
}
