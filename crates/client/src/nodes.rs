//! Removing and upgrading nodes. [`Client::describe_cluster`] shows how that is going.

use std::sync::Arc;

use flotilla_proto::v1::{
    CancelDrainRequest, DeclareLostRequest, DrainNodesRequest, ListRecoveriesRequest, PreviewDeclareLostRequest,
    Reason, Recovery, StrandedLog, UpgradeClusterRequest, UpgradeClusterResponse,
};

use crate::{
    Client, Error, Result,
    node::{Answer, Node},
};

impl Client {
    /// Starts to move everything off these nodes. Each leaves the cluster once it holds nothing.
    pub async fn drain_nodes(&self, nodes: &[u32]) -> Result<()> {
        let drain = |node: Arc<Node>, request| async move { node.nodes().drain_nodes(request).await };
        self.call(DrainNodesRequest { nodes: nodes.to_vec() }, drain).await.map(drop)
    }

    pub async fn cancel_drain(&self, nodes: &[u32]) -> Result<()> {
        let cancel = |node: Arc<Node>, request| async move { node.nodes().cancel_drain(request).await };
        self.call(CancelDrainRequest { nodes: nodes.to_vec() }, cancel).await.map(drop)
    }

    /// Gives up on these nodes' data for good. The recoveries that follow have serials above the one returned.
    pub async fn declare_lost(&self, nodes: &[u32]) -> Result<u64> {
        let declare = |node: Arc<Node>, request| async move { node.nodes().declare_lost(request).await };
        Ok(self.call(DeclareLostRequest { nodes: nodes.to_vec() }, declare).await?.last_serial)
    }

    /// The logs that [`Self::declare_lost`] would restore by force, or empty. It changes nothing.
    pub async fn preview_declare_lost(&self, nodes: &[u32]) -> Result<Vec<StrandedLog>> {
        let preview = |node: Arc<Node>, request| async move { node.nodes().preview_declare_lost(request).await };
        Ok(self.call(PreviewDeclareLostRequest { nodes: nodes.to_vec() }, preview).await?.logs)
    }

    /// Raises the cluster's feature level, once every node supports that. No node can go back to an earlier release then.
    pub async fn upgrade_cluster(&self) -> Result<UpgradeClusterResponse> {
        match self.call_noting_doubt(UpgradeClusterRequest { validate_only: false }, upgrade).await {
            // The node whose answer was lost may have raised its own level, and would spread that when it returns.
            (Err(error), true) => Err(Error::refused(
                Reason::OutcomeUnknown,
                format!("the upgrade may have begun, so take no node back, and repeat it until it succeeds: {error}"),
            )),
            (outcome, _) => outcome,
        }
    }

    /// What [`Self::upgrade_cluster`] would answer. It changes nothing.
    pub async fn preview_upgrade(&self) -> Result<UpgradeClusterResponse> {
        self.call(UpgradeClusterRequest { validate_only: true }, upgrade).await
    }

    pub async fn list_recoveries(&self) -> Result<Vec<Recovery>> {
        let list = |node: Arc<Node>, request| async move { node.nodes().list_recoveries(request).await };
        Ok(self.call(ListRecoveriesRequest {}, list).await?.recoveries)
    }
}

async fn upgrade(node: Arc<Node>, request: UpgradeClusterRequest) -> Answer<UpgradeClusterResponse> {
    node.nodes().upgrade_cluster(request).await
}
