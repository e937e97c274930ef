//! `flotilla apply`: carrying out a plan, once all of it has passed and has the user's consent.

use anyhow::{Result, anyhow, bail};
use clap::Args;

use super::Target;
use crate::{
    commands::topic::losses,
    ui::{
        exit::{ClosedPipe, Usage},
        output::{Output, can_ask, count, print},
    },
};

#[derive(Args)]
pub struct Apply {
    #[command(flatten)]
    target: Target,

    /// Do not ask before deleting records, lowering retention, shrinking a topic, or changing the cluster's environment
    #[arg(long, short)]
    yes: bool,

    #[command(flatten)]
    output: Output,
}

impl Apply {
    pub async fn run(self) -> Result<()> {
        let survey = self.target.survey().await?;
        // A closed pipe ends a command with success, which must not be before the work is done.
        self.output.print(&survey).or_else(|error| error.downcast::<ClosedPipe>().map(drop))?;
        survey.check()?;
        if !self.yes {
            confirm(&survey.risks())?;
        }
        match survey.carry_out().await? {
            made if made == 0 || self.output.is_json() => Ok(()),
            made => print(format_args!("\nMade {}.", count(made, "change"))),
        }
    }
}

fn confirm(risks: &[String]) -> Result<()> {
    if risks.is_empty() {
        return Ok(());
    }
    let risks = risks.join("\n  ");
    if !can_ask() {
        bail!(Usage(anyhow!(
            "nothing was changed: there is no terminal to ask on, so add --yes to accept this:\n  {risks}"
        )));
    }
    losses::confirm(&format!("\nThis needs your consent:\n  {risks}\nGo ahead?"))
}
