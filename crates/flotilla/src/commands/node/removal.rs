//! `flotilla node remove`. The cluster does the work, so the command can be stopped, and run again to watch.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use anyhow::{Result, anyhow, bail};
use clap::Args;
use flotilla_base::NodeId;
use flotilla_client::Client;
use flotilla_proto::v1::DescribeClusterResponse;
use tokio::time::{Instant, sleep};

use super::{lost::Preview, recoveries::Recoveries};
use crate::{
    commands::{cluster::Status, topic::losses::confirm},
    ui::{
        exit::Usage,
        output::{self, can_ask, comma_list, count, note},
        progress::Progress,
    },
};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How long to watch a removal that makes no progress while a node is down or full.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Remove {
    #[arg(value_name = "ID", required = true, value_delimiter = ',')]
    nodes: Vec<NodeId>,

    /// They are gone for good. A partition that has lost its majority is restored from a survivor, or else emptied
    #[arg(long)]
    lost: bool,

    /// Let nodes that are being removed stay after all
    #[arg(long, conflicts_with = "lost")]
    cancel: bool,

    /// Start the removal, and do not watch it
    #[arg(long)]
    no_wait: bool,

    /// Do not ask before giving up on lost nodes. Without a terminal, --lost needs it
    #[arg(long, short)]
    yes: bool,
}

impl Remove {
    pub async fn run(self, client: &Client) -> Result<()> {
        let ids: Vec<_> = self.nodes.iter().map(|node| node.0).collect();
        let named = format!("{} {}", if ids.len() == 1 { "node" } else { "nodes" }, comma_list(&ids));
        if self.cancel {
            client.cancel_drain(&ids).await?;
            return output::print(format_args!("Stopped removing {named}"));
        }
        if self.lost {
            return self.declare_lost(client, &ids, &named).await;
        }
        client.drain_nodes(&ids).await?;
        if self.no_wait {
            return output::print(format_args!("Started to remove {named}; `flotilla node list` shows what is left"));
        }
        let replicas_left = |cluster: &DescribeClusterResponse| {
            let draining = cluster.nodes.iter().filter(|node| ids.contains(&node.id) && node.draining);
            draining.map(|node| node.replicas).reduce(|a, b| a + b)
        };
        let cluster = watch(client, "replica", "to move", &ids, replicas_left).await?;
        if let Some(node) = cluster.nodes.iter().find(|node| ids.contains(&node.id)) {
            bail!("node {} is staying: its removal was cancelled, or another node was lost meanwhile", node.id);
        }
        output::print(format_args!("Removed {named}"))
    }

    async fn declare_lost(&self, client: &Client, ids: &[u32], named: &str) -> Result<()> {
        let preview = Preview::fetch(client, ids).await?;
        note(&preview);
        if !self.yes {
            let stake = format!("for good on the data of {named}, and on any write that no other node has");
            if !can_ask() {
                bail!(Usage(anyhow!(
                    "nothing was changed: there is no terminal to ask on, so add --yes to give up {stake}"
                )));
            }
            confirm(&format!("Give up {stake}?"))?;
        }
        let last_serial = client.declare_lost(ids).await?;
        if self.no_wait {
            return output::print(format_args!(
                "Declared {named} lost; `flotilla node recoveries` shows what becomes of each partition"
            ));
        }
        watch(client, "log", "without a leader", ids, |cluster| Some(cluster.stranded_logs).filter(|logs| *logs > 0))
            .await?;
        output::print(format_args!("Went on without the data of {named}"))?;
        let (emptied, restored) = Recoveries::since(last_serial, client).await?.split_off_emptied(&preview);
        if !(emptied.is_empty() && restored.is_empty()) {
            note("Any transactional producers are fenced. `flotilla node recoveries` lists what they had under way.");
        }
        if !emptied.is_empty() {
            output::print(format_args!("\nThese had no replica left, and have started again empty.\n\n{emptied}"))?;
        }
        if !restored.is_empty() {
            output::print(format_args!(
                "\nThese partitions had lost their majority, and were restored from their most complete survivors. \
                 Writes that were acknowledged while a survivor was out of sync cannot be there.\n\n{restored}"
            ))?;
        }
        Ok(())
    }
}

/// Shows the count of what is `left` until there is none.
async fn watch(
    client: &Client,
    noun: &str,
    state: &str,
    leaving: &[u32],
    left: impl Fn(&DescribeClusterResponse) -> Option<u32>,
) -> Result<DescribeClusterResponse> {
    let mut cluster = client.describe_cluster().await?;
    let total = left(&cluster).unwrap_or(0);
    let (progress, mut last) = (Progress::start("", Some(total.into())), (None, Instant::now()));
    while let Some(now_left) = left(&cluster) {
        let message = format!("{} {state}", count(now_left, noun));
        if last.0 != Some(now_left) {
            last = (Some(now_left), Instant::now());
            progress.set_message(message.clone());
            progress.set_done(total.saturating_sub(now_left).into());
            if !io::stderr().is_terminal() {
                note(&message);
            }
        }
        let mut needed = cluster.nodes.iter().filter(|node| !leaving.contains(&node.id) || node.replicas > 0);
        if last.1.elapsed() > PATIENCE && needed.any(|node| !node.up || node.disk.is_some_and(|disk| disk.full)) {
            bail!(
                "there has been no progress with {message}: {}. The removal goes on once that is mended; if a node is \
                 gone for good, remove it with --lost",
                Status::from(cluster).problems()
            );
        }
        sleep(POLL_INTERVAL).await;
        cluster = client.describe_cluster().await?;
    }
    Ok(cluster)
}
