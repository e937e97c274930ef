//! The cluster's state, as `cluster status` shows it.

use std::fmt;

use flotilla_proto::v1::DescribeClusterResponse;
use serde::Serialize;

use super::Nodes;
use crate::ui::output::{Table, count, or_dash};

#[derive(Serialize)]
pub struct Status {
    cluster_id: String,
    healthy: bool,
    /// Every node is up and has room, and every replica is in sync and in place.
    pub settled: bool,
    needs_attention: Vec<String>,
    controller: Option<u32>,
    topics: u32,
    partitions: u32,
    leaderless_partitions: u32,
    under_replicated_partitions: u32,
    moving_logs: u32,
    stranded_logs: u32,
    feature_level: u32,
    upgrade_waiting: bool,
    nodes: Nodes,
}

impl Status {
    /// Why the cluster is not settled.
    pub fn problems(&self) -> String {
        let mut problems: Vec<_> = self.nodes.problems().collect();
        if self.controller.is_none() {
            problems.push("there is no controller".to_owned());
        }
        if self.leaderless_partitions > 0 {
            problems.push(format!("{} without a leader", count(self.leaderless_partitions, "partition")));
        }
        if self.under_replicated_partitions > 0 {
            problems
                .push(format!("{} with a replica out of sync", count(self.under_replicated_partitions, "partition")));
        }
        if self.stranded_logs > 0 {
            let stranded = count(self.stranded_logs, "log");
            problems.push(format!(
                "{stranded} with no majority since a loss (if that lasts, see `flotilla node remove --lost`)"
            ));
        } else if self.moving_logs > 0 {
            problems.push(format!("{} with replicas on the move", count(self.moving_logs, "log")));
        }
        if problems.is_empty() { "a node is still joining or catching up".to_owned() } else { problems.join(", ") }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let health = match (self.healthy, self.settled) {
            (true, _) => "healthy".to_owned(),
            (false, true) => "needs attention".to_owned(),
            (false, false) => format!("degraded: {}", self.problems()),
        };
        let mut summary = Table::without_headings();
        summary.row([&"Cluster", &or_dash(&self.cluster_id)]);
        summary.row([&"Health", &health]);
        for concern in &self.needs_attention {
            summary.row([&"Attention", concern]);
        }
        summary.row([&"Controller", &self.controller.map_or("none".to_owned(), |id| format!("node {id}"))]);
        summary.row([&"Feature level", &self.feature_level]);
        if self.upgrade_waiting {
            summary
                .row([&"Upgrade", &"waiting: every node supports a higher level, so run `flotilla cluster upgrade`"]);
        }
        for migration in self.nodes.migrations() {
            summary.row([&"Migration", &migration]);
        }
        summary.row([&"Topics", &self.topics]);
        summary.row([&"Partitions", &self.partitions]);
        if let Some(storage) = self.nodes.storage() {
            summary.row([&"Storage", &storage]);
        }
        for node in self.nodes.overbooked() {
            summary.row([&"Warning", &format!("topics have reserved more on node {node} than its disk holds")]);
        }
        write!(f, "{summary}\n\n{}", self.nodes)
    }
}

impl From<DescribeClusterResponse> for Status {
    fn from(cluster: DescribeClusterResponse) -> Self {
        Self {
            settled: cluster.is_settled(),
            cluster_id: cluster.cluster_id,
            healthy: cluster.healthy,
            needs_attention: cluster.needs_attention,
            controller: cluster.controller,
            topics: cluster.topics,
            partitions: cluster.partitions,
            leaderless_partitions: cluster.leaderless_partitions,
            under_replicated_partitions: cluster.under_replicated_partitions,
            moving_logs: cluster.moving_logs,
            stranded_logs: cluster.stranded_logs,
            feature_level: cluster.feature_level.unwrap_or(1),
            upgrade_waiting: cluster.upgrade_waiting,
            nodes: cluster.nodes.into(),
        }
    }
}
