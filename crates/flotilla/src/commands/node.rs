//! `flotilla node`.

mod interrupted;
mod lost;
mod maintenance;
mod recoveries;
mod removal;
mod scrub;

use anyhow::Result;
use clap::{Args, Subcommand};

use self::{maintenance::Maintenance, recoveries::ListRecoveries, removal::Remove, scrub::Scrub};
use super::cluster::Nodes;
use crate::{config::connection::Connection, ui::output::Output};

#[derive(Args)]
pub struct Node {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// Show each node, what it holds, and its disk
    List(Output),
    /// Move leadership off a node and keep it away, or let it return
    Maintenance(Maintenance),
    /// Move everything off some nodes, and take them out of the cluster
    Remove(Remove),
    /// Show the partitions that have been restored by force, where each was cut, and the transactions under way
    Recoveries(ListRecoveries),
    /// Read and check all that a node has stored, and fail if any of it is damaged
    Scrub(Scrub),
}

impl Node {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.connect().await?;
        match self.action {
            Action::List(output) => output.print(&Nodes::from(client.describe_cluster().await?.nodes)),
            Action::Maintenance(maintenance) => maintenance.run(&client).await,
            Action::Remove(remove) => remove.run(&client).await,
            Action::Scrub(scrub) => scrub.run(&client).await,
            Action::Recoveries(recoveries) => recoveries.run(&client).await,
        }
    }
}
