//! `flotilla group`.

mod report;
mod reset;

use anyhow::Result;
use clap::{Args, Subcommand};
use flotilla_base::quoted;
use serde_json::json;

use self::{
    report::{Description, Listing},
    reset::Reset,
};
use crate::{
    config::connection::Connection,
    ui::{
        output::{Output, note, print},
        progress::Progress,
    },
};

#[derive(Args)]
pub struct Group {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// List the groups
    List(Output),
    /// Show a group's members, and its position and lag in each partition
    Describe(Named),
    /// Move the positions of a group that has no members
    Reset(Reset),
    /// Forget a group that has no members, and its positions
    Delete(Named),
}

#[derive(Args)]
struct Named {
    /// A bare name, or tenant/product/component/group
    group: String,
    #[command(flatten)]
    output: Output,
}

impl Group {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.connect().await?;
        match self.action {
            Action::List(output) => {
                let groups = client.list_groups().await?;
                if groups.is_empty() && !output.is_json() {
                    note("There are no groups. `flotilla consume TOPIC --group NAME` makes one.");
                    return Ok(());
                }
                output.print(&Listing::from(groups))
            }
            Action::Describe(Named { group, output }) => {
                output.print(&Description::from(client.describe_group(&group).await?))
            }
            Action::Reset(reset) => reset.run(&client).await,
            Action::Delete(Named { group, output }) => {
                Progress::during("Deleting the group", client.delete_group(&group)).await?;
                match output.is_json() {
                    true => print(format_args!("{:#}", json!({ "deleted": group }))),
                    false => print(format_args!("Deleted group {}.", quoted(&group))),
                }
            }
        }
    }
}
