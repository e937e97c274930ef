//! The topic that a measurement runs on.

use anyhow::{Context, Result};
use clap::Args;
use flotilla_client::Client;
use flotilla_proto::v1::{CreateTopicRequest, ListOffsetsRequest};

use super::interruptible;
use crate::ui::{output::note, progress::Progress};

/// If the process is killed before it deletes its topic, the records go by themselves after an hour.
const RETENTION: (&str, &str) = ("retention.ms", "3600000");

#[derive(Args)]
pub struct Target {
    /// Use this topic and leave it in place, instead of a temporary one
    #[arg(long, value_name = "NAME")]
    pub topic: Option<String>,

    /// How many partitions the temporary topic has
    #[arg(long, value_name = "N", default_value_t = 12, conflicts_with = "topic")]
    partitions: u32,

    /// How many replicas it has [default: the cluster's default]
    #[arg(long, value_name = "N", conflicts_with = "topic")]
    replication_factor: Option<u32>,
}

impl Target {
    /// Runs a measurement on the topic, once every partition has a leader.
    pub async fn measure<T>(&self, client: &Client, measurement: impl AsyncFnOnce(&str) -> Result<T>) -> Result<T> {
        let name = self.topic.clone().unwrap_or_else(|| format!("flotilla-bench-{:08x}", rand::random::<u32>()));
        let run = interruptible(async {
            let leaders = client.list_offsets(ListOffsetsRequest { topic: name.clone(), ..Default::default() });
            Progress::during("Waiting for leaders", leaders).await?;
            measurement(&name).await
        })?;
        if self.topic.is_some() {
            return run.await;
        }
        Progress::during("Creating a topic", self.create(client, &name)).await?;
        let outcome = run.await;
        if let Err(error) = Progress::during("Deleting the topic", client.delete_topic(&name)).await {
            note(format_args!("warning: cannot delete the topic ({error}); run `flotilla topic delete {name}`"));
        }
        outcome
    }

    async fn create(&self, client: &Client, name: &str) -> Result<()> {
        let request = CreateTopicRequest {
            name: name.to_owned(),
            partitions: Some(self.partitions),
            replication_factor: self.replication_factor,
            settings: [(RETENTION.0.to_owned(), RETENTION.1.to_owned())].into(),
            description: "Temporary, for flotilla bench".to_owned(),
            assignment: Vec::new(),
        };
        client.create_topic(request).await.map(drop).context("cannot create a topic to measure on")
    }
}
