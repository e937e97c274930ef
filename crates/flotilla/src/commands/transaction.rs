//! `flotilla transaction`.

mod report;

use anyhow::{Result, anyhow, bail};
use clap::{Args, Subcommand};
use flotilla_client::Client;
use flotilla_proto::v1::TransactionState;
use serde_json::json;

use self::report::{Description, Listing};
use super::topic::losses::confirm;
use crate::{
    config::connection::Connection,
    ui::{
        exit::Usage,
        moment,
        output::{Output, can_ask, in_quotes, note, print},
        progress::Progress,
    },
};

#[derive(Args)]
pub struct Transaction {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// List the transactions that have not ended, oldest first
    List(List),
    /// Show a transactional id, and the partitions and groups of its transaction
    Describe(Named),
    /// Abort an id's open transaction, and fence its producer
    Abort(Abort),
}

#[derive(Args)]
struct List {
    /// Also list the ids that have no such transaction
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
struct Named {
    /// The transactional id: a bare name, or tenant/product/component/id
    id: String,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
struct Abort {
    #[command(flatten)]
    named: Named,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Transaction {
    pub async fn run(self) -> Result<()> {
        match self.action {
            Action::List(list) => list.run(&self.connection.connect().await?).await,
            Action::Describe(Named { id, output }) => {
                output.print(&Description::from(self.connection.connect().await?.describe_transaction(&id).await?))
            }
            Action::Abort(abort) => abort.run(&self.connection).await,
        }
    }
}

impl List {
    async fn run(self, client: &Client) -> Result<()> {
        let listed = client.list_transactions(self.all).await?;
        if listed.is_empty() && !self.output.is_json() {
            note(match self.all {
                true => "There are no transactional ids. One appears when a transactional producer starts.",
                false => "No transaction is open. --all lists the idle transactional ids too.",
            });
            return Ok(());
        }
        self.output.print(&Listing::from(listed))
    }
}

impl Abort {
    async fn run(self, connection: &Connection) -> Result<()> {
        if !self.yes && !can_ask() {
            bail!(Usage(anyhow!("an abort cannot be undone, and there is no terminal to ask on: add --yes")));
        }
        let (client, Named { id, output }) = (connection.connect().await?, self.named);
        let found = client.describe_transaction(&id).await?.transaction.unwrap_or_default();
        if !self.yes && found.state() == TransactionState::Open {
            let (name, started) = (in_quotes(&id), moment::format_ms(found.started_ms()));
            confirm(&format!("Discard what {name} has written since {started}, and fence its producer?"))?;
        }
        Progress::during("Aborting the transaction", client.abort_transaction(&found)).await?;
        match output.is_json() {
            true => print(format_args!("{:#}", json!({ "aborted": id }))),
            false => print(format_args!("Aborted the transaction of {}.", in_quotes(&id))),
        }
    }
}
