//! `flotilla topic`.

mod defaults;
pub mod flags;
pub mod losses;
mod report;
mod shrink;
mod storage;
mod trim;

use anyhow::{Result, anyhow, bail};
use clap::{Args, Subcommand};
use flotilla_client::Client;
use flotilla_proto::v1::{self, AlterTopicRequest, DeleteTopicRequest, step};

use self::{
    defaults::Defaults,
    flags::TopicFlags,
    report::{Description, Listing},
    shrink::Shrink,
    trim::Trim,
};
use super::tenant::Scope;
use crate::{
    config::connection::Connection,
    ui::{
        exit::Usage,
        output::{Output, can_ask, note, print},
        progress::Progress,
    },
};

#[derive(Args)]
pub struct Topic {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// Create a topic, and print the values in effect
    Create(Create),
    /// List the topics
    List(List),
    /// Show a topic's settings and partitions
    Describe(Describe),
    /// Add partitions or change settings
    Alter(Alter),
    /// Remove partitions, and lose no record
    Shrink(Shrink),
    /// Delete a topic and its records for good
    Delete(Delete),
    /// Delete a topic's oldest records for good
    Trim(Trim),
    /// Show or change what new topics get, in the cluster or in one tenant
    Defaults(Defaults),
}

impl Topic {
    pub async fn run(self) -> Result<()> {
        let connection = &self.connection;
        match self.action {
            Action::Create(create) => create.run(connection).await,
            Action::List(list) => list.run(connection).await,
            Action::Describe(describe) => describe.run(connection).await,
            Action::Alter(alter) => alter.run(connection).await,
            Action::Shrink(shrink) => shrink.run(connection).await,
            Action::Delete(delete) => delete.run(connection).await,
            Action::Trim(trim) => trim.run(connection).await,
            Action::Defaults(defaults) => defaults.run(connection).await,
        }
    }
}

#[derive(Args)]
#[command(after_help = "Unless told otherwise, a topic has 1 partition and 3 replicas, and keeps records for 7 days. \
`flotilla topic defaults` shows and changes that.")]
struct Create {
    /// A bare name, or tenant/product/component/topic
    name: String,
    #[command(flatten)]
    flags: TopicFlags,
    #[command(flatten)]
    output: Output,
}

impl Create {
    async fn run(self, connection: &Connection) -> Result<()> {
        let request = self.flags.creation(self.name).map_err(Usage)?;
        let client = connection.connect().await?;
        let topic = Progress::during("Creating the topic", client.create_topic(request)).await?;
        note_default_limits(&topic);
        announce("Created", &topic.into(), &self.output)
    }
}

/// Tells a topic's creator if it is trimmed to a size that they did not name.
pub fn note_default_limits(topic: &v1::Topic) {
    if !topic.default_limits_note.is_empty() {
        note(format_args!("note: {}", topic.default_limits_note));
    }
}

fn announce(deed: &str, topic: &Description, output: &Output) -> Result<()> {
    if output.is_json() {
        output.print(topic)
    } else {
        let storage = if topic.storage.is_notable() { format!("\n\n{}", topic.storage) } else { String::new() };
        print(format_args!("{deed} topic {}.\n\n{}{storage}", topic.name, topic.summary()))
    }
}

#[derive(Args)]
struct List {
    /// Only those in a tenant, tenant/product or tenant/product/component
    scope: Option<Scope>,
    #[command(flatten)]
    output: Output,
}

impl List {
    async fn run(self, connection: &Connection) -> Result<()> {
        let mut topics = connection.connect().await?.list_topics().await?;
        topics.retain(|topic| self.scope.as_ref().is_none_or(|scope| scope.child_holding(&topic.full_name).is_some()));
        if topics.is_empty() && !self.output.is_json() {
            let place = self.scope.map_or(String::new(), |scope| format!(" in {scope}"));
            note(format_args!("There are no topics{place}. `flotilla topic create NAME` makes one."));
            return Ok(());
        }
        self.output.print(&Listing::from(topics))
    }
}

#[derive(Args)]
struct Describe {
    /// A bare name, or tenant/product/component/topic
    name: String,
    #[command(flatten)]
    output: Output,
}

impl Describe {
    async fn run(self, connection: &Connection) -> Result<()> {
        let topic = connection.connect().await?.describe_topic_with_extents(&self.name).await?;
        self.output.print(&Description::from(topic))
    }
}

#[derive(Args)]
struct Alter {
    /// A bare name, or tenant/product/component/topic
    name: String,
    #[command(flatten)]
    flags: TopicFlags,
    /// Put a setting back to its default. It can be repeated
    #[arg(long, value_name = "KEY", value_delimiter = ',', alias = "delete-config")]
    reset: Vec<String>,
    /// Do not ask, and accept any loss of records that is a side effect of the change
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    output: Output,
}

impl Alter {
    async fn run(self, connection: &Connection) -> Result<()> {
        let request = self.flags.alteration(self.name.clone(), self.reset).map_err(Usage)?;
        if request == (AlterTopicRequest { name: self.name.clone(), ..AlterTopicRequest::default() }) {
            bail!(Usage(anyhow!("nothing to change: give a flag such as --partitions or --retention")));
        }
        let client = connection.connect().await?;
        let before = client.describe_topic(&self.name).await?.partitions.len();
        let topic = losses::alter(&client, request, self.yes).await?;
        if topic.partitions.len() > before {
            note(format_args!(
                "warning: keys map to other partitions now that there are {} and not {before}, \
                 so a key's new records may be read before its old ones",
                topic.partitions.len()
            ));
        }
        announce("Changed", &topic.into(), &self.output)
    }
}

#[derive(Args)]
struct Delete {
    /// A bare name, or tenant/product/component/topic
    name: String,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Delete {
    async fn run(self, connection: &Connection) -> Result<()> {
        if !self.yes && !can_ask() {
            bail!(Usage(anyhow!("deleting a topic cannot be undone, and there is no terminal to ask on: add --yes")));
        }
        let client = connection.connect().await?;
        if !self.yes {
            self.confirm(&client).await?;
        }
        losses::delete(&client, &self.name).await?;
        print(format_args!("Deleted topic {}.", self.name))
    }

    async fn confirm(&self, client: &Client) -> Result<()> {
        let deletion = step::Action::DeleteTopic(DeleteTopicRequest { name: self.name.clone() });
        let records = losses::contents(&losses::preview(client, deletion).await?);
        losses::confirm(&format!("Delete topic {} and its {records} for good?", self.name))
    }
}
