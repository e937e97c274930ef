//! A topic's settings as the nodes have them. Those of its write buffers depend on each node's own options.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use flotilla_base::{NodeId, Result, Settings, settings::Effective};
use flotilla_metadata::Topic;
use flotilla_replication::rpc;
use futures::future::join_all;

use super::Session;
use crate::telemetry::calls::AwaitingRestart;

/// A node that is frozen must not hold up a description.
const ANSWER_PATIENCE: Duration = Duration::from_secs(3);

impl Session {
    /// Every setting, sorted by name, with this node's defaults.
    pub fn settings(&self, topic: &Topic) -> Vec<Effective> {
        topic
            .settings
            .effective(topic.replication_factor, &self.permit().describe_cluster().node.storage().tuning().defaults)
    }

    /// By the name of a setting, the nodes that take its value only when they start again. One that is down cannot say.
    /// Only a node that still holds the topic in format 1 has to wait.
    pub async fn awaiting_restart(&self, topic: &Topic) -> BTreeMap<String, Vec<NodeId>> {
        let replicas = topic.partitions.iter().flat_map(|log| log.holders());
        let parts = self.permit().find_topics();
        let ask = async |node| {
            let asking = parts.node.call(node, AwaitingRestart { topic: topic.id }, &parts.telemetry);
            (node, rpc::within(ANSWER_PATIENCE, node, asking).await.unwrap_or_default())
        };
        let nodes: BTreeSet<_> = replicas.map(|replica| replica.node).collect();
        let mut waiting = BTreeMap::<_, Vec<_>>::new();
        for (node, names) in join_all(nodes.into_iter().map(ask)).await {
            names.into_iter().for_each(|name| waiting.entry(name).or_default().push(node));
        }
        waiting
    }

    /// Checks new write buffers against this node's memory, which the controller does not know.
    pub(super) fn affordable(&self, topic: Topic, before: &Settings) -> Result<Topic> {
        let tuning = self.permit().describe_cluster().node.storage().tuning();
        let buffers = topic.settings.write_buffers(&tuning.defaults);
        if buffers != before.write_buffers(&tuning.defaults) {
            buffers.check_fits(tuning.write_buffer_bytes() as u64)?;
        }
        Ok(topic)
    }
}
