//! Checking all that one node has stored, through any node.

use flotilla_base::{ErrorKind, FeatureLevel, NodeId, Result};

use super::Session;
use crate::{ScrubReport, parts::Parts, scrub::AskScrub};

impl Session {
    /// Begins a scrub of a node, or joins the one that is running. It waits only a moment for the end, so
    /// [`Self::follow_scrub`] has the outcome of a longer one.
    pub async fn start_scrub(&self, node: NodeId) -> Result<ScrubReport> {
        let parts = self.check_scrub(node, ErrorKind::Conflict)?;
        let report = self
            .audited(format!("scrub node {node}"), parts.node.call(node, AskScrub { start: true }, &parts.scrubber))
            .await?;
        report.ok_or_else(|| ErrorKind::Internal.with(format!("node {node} did not begin a scrub")))
    }

    /// How the node's latest scrub stands, after waiting a moment for its end. `None` if it has had none since it started.
    pub async fn follow_scrub(&self, node: NodeId) -> Result<Option<ScrubReport>> {
        // The scrub goes on through a break in the network, so the caller is to try again.
        let parts = self.check_scrub(node, ErrorKind::Unavailable)?;
        parts.node.call(node, AskScrub { start: false }, &parts.scrubber).await
    }

    fn check_scrub(&self, node: NodeId, if_down: ErrorKind) -> Result<&Parts> {
        let parts = self.permit().change_cluster()?;
        let metadata = parts.controller.metadata();
        match parts.node.supported_levels().get(&node) {
            Some(level) if *level >= FeatureLevel::V2 => Ok(parts),
            Some(_) => {
                Err(ErrorKind::Conflict
                    .with(format!("node {node} runs release 0.1, which has no scrub: upgrade it first")))
            }
            None if metadata.nodes.contains_key(&node) => Err(if_down.with(format!(
                "node {node} is down, so it cannot be scrubbed: start it. If it stopped by itself, its log says why"
            ))),
            None => {
                metadata.check_known(node)?;
                Err(ErrorKind::NotFound.with(format!("node {node} has left the cluster")))
            }
        }
    }
}
