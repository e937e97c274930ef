//! `flotilla cluster`.

mod nodes;
mod status;
mod upgrade;

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::{Args, Subcommand};
use flotilla_base::units::{format_duration, parse_duration};
use tokio::time::{Instant, sleep_until, timeout_at};

use self::upgrade::Upgrade;
pub use self::{nodes::Nodes, status::Status};
use crate::{
    config::connection::Connection,
    ui::{output::Output, progress::Progress},
};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Even the shortest wait gives the cluster this long to answer once.
const FIRST_ANSWER: Duration = Duration::from_secs(2);
/// A node that waits for its fellow founders says so, and that is worth more here than a long silence.
const STARTING_NODE: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Cluster {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// Show the nodes and the health of the partitions
    Status {
        /// Wait this long for every node to be up and every replica in sync, and fail if they are not
        #[arg(long, value_name = "TIME", value_parser = parse_duration, num_args = 0..=1, default_missing_value = "60s")]
        wait: Option<Duration>,
        #[command(flatten)]
        output: Output,
    },
    /// Raise the feature level, once every node runs the new release
    Upgrade(Upgrade),
}

impl Cluster {
    pub async fn run(self) -> Result<()> {
        match self.action {
            Action::Status { wait: None, output } => output.print(&look(&self.connection).await?),
            Action::Status { wait: Some(limit), output } => {
                let status = watch(&self.connection, limit).await?;
                // A closed pipe must not turn a verdict of ill health into success.
                let printed = output.print(&status);
                require_settled(&status, limit).and(printed)
            }
            Action::Upgrade(upgrade) => upgrade.run(&self.connection.connect().await?).await,
        }
    }
}

pub async fn wait_until_settled(connection: &Connection, limit: Duration) -> Result<()> {
    require_settled(&watch(connection, limit).await?, limit)
}

fn require_settled(status: &Status, waited: Duration) -> Result<()> {
    if !status.settled {
        let waited = format_duration(waited);
        bail!(
            "the cluster is not healthy after {waited}: {}. Look at the nodes' logs, or wait longer",
            status.problems()
        );
    }
    Ok(())
}

/// Looks until the cluster is settled or the time is up, and returns what it saw last.
async fn watch(connection: &Connection, limit: Duration) -> Result<Status> {
    let progress = Progress::start("Waiting for the cluster", None);
    let (deadline, first_answer) = (Instant::now() + limit, Instant::now() + FIRST_ANSWER);
    let mut last = Err(anyhow!("no node at {connection} answered; check that one is running there"));
    while let Ok(seen) = timeout_at(deadline.max(first_answer), look(connection)).await {
        match &seen {
            Ok(status) if status.settled => return seen,
            Ok(status) => progress.set_message(format!("Waiting: {}", status.problems())),
            Err(_) => progress.set_message("Waiting for a node to answer".to_owned()),
        }
        last = seen;
        sleep_until(deadline.min(Instant::now() + POLL_INTERVAL)).await;
        if Instant::now() >= deadline {
            break;
        }
    }
    last.map_err(|error| error.context(format!("the cluster is not up after {}", format_duration(limit))))
}

async fn look(connection: &Connection) -> Result<Status> {
    Ok(connection.connect_within(STARTING_NODE).await?.describe_cluster().await?.into())
}
