//! `flotilla kafka-topics`: the flags and output of `kafka-topics.sh`, for the scripts that rely on them.

mod command_config;
mod describe;
mod selection;

use std::{collections::BTreeMap, path::PathBuf, str::FromStr};

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};
use flotilla_base::{NodeId, TopicId};
use flotilla_client::{Client, Credentials};
use flotilla_proto::v1::{AlterTopicRequest, CreateTopicRequest, Reason, Replicas, TopicSummary};

use self::{command_config::CommandConfig, describe::Filters, selection::Selection};
use super::topic::{losses, note_default_limits};
use crate::{
    config::connection::Connection,
    ui::{
        exit::Usage,
        output::{note, print},
        pair::Pair,
    },
};

#[derive(Args)]
#[command(group = ArgGroup::new("action").args(["create", "list", "describe", "alter", "delete"]).required(true))]
#[command(group = ArgGroup::new("change").args(["partitions", "config"]).multiple(true))]
pub struct KafkaTopics {
    /// Create a topic
    #[arg(long, requires = "topic")]
    create: bool,
    /// List the topics' names
    #[arg(long)]
    list: bool,
    /// Show topics and their partitions
    #[arg(long)]
    describe: bool,
    /// Add partitions or change settings
    #[arg(long, requires = "topic", requires = "change")]
    alter: bool,
    /// Delete topics and their records for good
    #[arg(long, requires = "topic")]
    delete: bool,

    /// A name. Except with --create, also a list, or a regular expression for the whole name
    #[arg(long)]
    topic: Option<String>,
    /// With --describe, the topic that has this id
    #[arg(long, value_name = "ID", conflicts_with_all = ["create", "list", "alter", "delete"])]
    topic_id: Option<TopicId>,
    /// How many partitions in all
    #[arg(long, value_name = "N", allow_negative_numbers = true, conflicts_with_all = ["list", "describe", "delete"])]
    partitions: Option<u32>,
    /// With --create, how many nodes hold each partition
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    #[arg(conflicts_with_all = ["list", "describe", "alter", "delete"])]
    replication_factor: Option<u32>,
    /// The nodes of every partition, preferred leader first
    #[arg(long, value_name = "1:2,2:3", value_delimiter = ',', conflicts_with_all = ["list", "describe", "delete"])]
    replica_assignment: Vec<Nodes>,
    /// A topic setting. It can be repeated
    #[arg(long, value_name = "KEY=VALUE", conflicts_with_all = ["list", "describe", "delete"])]
    config: Vec<Pair>,
    /// Succeed even if no topic matches
    #[arg(long, conflicts_with = "create")]
    if_exists: bool,
    /// With --create, succeed even if the topic exists
    #[arg(long, conflicts_with_all = ["list", "describe", "alter", "delete"])]
    if_not_exists: bool,
    /// With --alter, do not ask, and accept any loss of records that is a side effect of the change
    #[arg(long, short)]
    yes: bool,
    /// Changes nothing, because Flotilla has no internal topics
    #[arg(long)]
    exclude_internal: bool,

    /// A Java properties file with a Kafka client's settings
    #[arg(long, value_name = "FILE")]
    command_config: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    filters: Filters,
}

impl KafkaTopics {
    pub async fn run(self) -> Result<()> {
        if self.create {
            return self.create().await;
        }
        let selection = Selection::new(self.topic.as_deref(), self.topic_id).map_err(Usage)?;
        let client = self.connect().await?;
        for topic in self.select(&client, &selection).await? {
            match self.act_on(&client, &topic).await {
                // A topic may go after it was listed, by someone else's hand or with the topic that it was retired from.
                Err(error) if (!self.alter || self.if_exists) && has_reason(&error, Reason::UnknownTopic) => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn connect(&self) -> Result<Client> {
        let config = self.command_config.as_deref().map(CommandConfig::read).transpose()?.unwrap_or_default();
        let mut connection = match &config.bootstrap_servers {
            Some(servers) => self.connection.or_servers(servers).context("bootstrap.servers in --command-config")?,
            None => self.connection.clone(),
        };
        if let Some((keys, trusted)) = &config.stores {
            connection = connection.with_credentials(Credentials::from_stores(keys, trusted)?);
        }
        ensure!(
            !config.needs_tls || connection.credentials()?.is_some(),
            "security.protocol is SSL in --command-config, which needs ssl.keystore.location there, or --credentials"
        );
        connection.connect().await
    }

    async fn select(&self, client: &Client, selection: &Selection) -> Result<Vec<TopicSummary>> {
        let mut topics = client.list_topics().await?;
        topics.retain(|topic| selection.includes(topic));
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        match selection.unmatched() {
            Some(error) if topics.is_empty() && !self.list && !self.if_exists => Err(error),
            _ => Ok(topics),
        }
    }

    async fn act_on(&self, client: &Client, topic: &TopicSummary) -> Result<()> {
        match self {
            Self { describe: true, .. } => {
                self.filters.lines(&client.describe_topic(&topic.name).await?).into_iter().try_for_each(print)
            }
            Self { alter: true, .. } => self.alter(client, topic).await,
            Self { delete: true, .. } => {
                losses::delete(client, &topic.name).await?;
                note(format_args!("Deleted topic {}.", topic.name));
                Ok(())
            }
            _ => print(&topic.name),
        }
    }

    async fn create(&self) -> Result<()> {
        let request = CreateTopicRequest {
            name: self.topic.clone().unwrap_or_default(),
            partitions: self.partitions,
            replication_factor: self.replication_factor,
            settings: self.settings(),
            assignment: self.assignment_from(0),
            description: String::new(),
        };
        match self.connect().await?.create_topic(request).await.map_err(anyhow::Error::from) {
            Err(error) if self.if_not_exists && has_reason(&error, Reason::TopicExists) => Ok(()),
            created => print(format_args!("Created topic {}.", created.inspect(note_default_limits)?.name)),
        }
    }

    async fn alter(&self, client: &Client, topic: &TopicSummary) -> Result<()> {
        let TopicSummary { name, partitions: present, .. } = topic;
        ensure!(
            self.partitions != Some(*present) || !self.config.is_empty(),
            "topic {name} already has {present} partitions: give a higher number"
        );
        let assigned = self.replica_assignment.len() as u32;
        ensure!(
            assigned == 0 || self.partitions == Some(assigned),
            "--replica-assignment covers {assigned} partitions: list the present ones too, and give --partitions the total"
        );
        let request = AlterTopicRequest {
            name: name.clone(),
            partitions: self.partitions,
            set: self.settings(),
            assignment: self.assignment_from(*present),
            ..AlterTopicRequest::default()
        };
        losses::alter(client, request, self.yes).await.map(drop)
    }

    fn settings(&self) -> BTreeMap<String, String> {
        self.config.iter().map(|pair| (pair.name.clone(), pair.value.clone())).collect()
    }

    fn assignment_from(&self, partition: u32) -> Vec<Replicas> {
        let placed = self.replica_assignment.iter().skip(partition as usize);
        placed.map(|nodes| Replicas { nodes: nodes.0.clone() }).collect()
    }
}

fn has_reason(error: &anyhow::Error, reason: Reason) -> bool {
    error.downcast_ref::<flotilla_client::Error>().is_some_and(|error| error.reason() == Some(reason))
}

/// `1:2:3`.
#[derive(Clone)]
struct Nodes(Vec<u32>);

impl FromStr for Nodes {
    type Err = flotilla_base::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split(':').map(|id| Ok(id.parse::<NodeId>()?.0)).collect::<Result<_, _>>().map(Self)
    }
}
