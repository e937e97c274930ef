//! Removing, upgrading, scrubbing and maintaining nodes. [`Client::describe_cluster`] shows how that is going.

use std::sync::Arc;

use flotilla_proto::v1::{
    CancelDrainRequest, DeclareLostRequest, DrainNodesRequest, ListRecoveriesRequest, PreviewDeclareLostRequest,
    Reason, Recovery, ScrubNodeRequest, ScrubNodeResponse, SetMaintenanceRequest, StrandedLog, UpgradeClusterRequest,
    UpgradeClusterResponse,
};
use tonic::{Code, Status};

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

    /// Moves leadership off a node and keeps it away, or lets it return. [`Self::describe_cluster`] shows what it leads.
    pub async fn set_maintenance(&self, node: u32, on: bool) -> Result<()> {
        let set = |node: Arc<Node>, request| async move { node.nodes().set_maintenance(request).await };
        self.call(SetMaintenanceRequest { node, on }, set).await.map(drop)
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

    /// Has a node read and check all that it has stored, or joins the scrub that it is running, and waits for the end.
    ///
    /// That may take hours. [`ClientOptions::timeout`](crate::ClientOptions::timeout) limits only how long the node may be
    /// out of reach meanwhile. The scrub goes on if the future is dropped. Damage is in the answer, and is no error.
    pub async fn scrub_node(&self, node: u32) -> Result<ScrubNodeResponse> {
        // Where every node is of release 0.1, none could give this reason.
        let nodes = self.describe_cluster().await?.nodes;
        if nodes.iter().any(|it| it.id == node && it.newest_feature_level() < 2 && it.version.starts_with("0.1.")) {
            let message = format!("node {node} runs release 0.1, which has no scrub: upgrade it first");
            return Err(Error::refused(Reason::Conflict, message));
        }
        let mut answer = self.call(ScrubNodeRequest { node, follow: false }, scrub).await?;
        while !answer.finished {
            answer = self.call(ScrubNodeRequest { node, follow: true }, scrub).await?;
        }
        Ok(answer)
    }

    pub async fn list_recoveries(&self) -> Result<Vec<Recovery>> {
        let list = |node: Arc<Node>, request| async move { node.nodes().list_recoveries(request).await };
        Ok(self.call(ListRecoveriesRequest {}, list).await?.recoveries)
    }
}

async fn upgrade(node: Arc<Node>, request: UpgradeClusterRequest) -> Answer<UpgradeClusterResponse> {
    node.nodes().upgrade_cluster(request).await
}

/// A node of release 0.1 cannot pass the call on, so it counts as unavailable, and another node is tried.
async fn scrub(node: Arc<Node>, request: ScrubNodeRequest) -> Answer<ScrubNodeResponse> {
    match node.nodes().scrub_node(request).await {
        Err(status) if status.code() == Code::Unimplemented => {
            Err(Status::unavailable("it runs release 0.1, which cannot pass on a scrub"))
        }
        answer => answer,
    }
}
