//! The `Nodes` service.

use std::collections::BTreeSet;

use flotilla_base::{ErrorKind, NodeId, Result};
use flotilla_broker::{DamagedFile, ForcedRecovery, MendingState, ScrubReport, Session, StrandedLog};
use flotilla_proto::v1::{self, nodes_server::Nodes};
use tonic::Request;

use crate::{
    service::Service,
    status::{Answer, respond},
};

#[tonic::async_trait]
impl Nodes for Service {
    async fn drain_nodes(&self, request: Request<v1::DrainNodesRequest>) -> Answer<v1::DrainNodesResponse> {
        respond(self.session()?.drain_nodes(ids(&request.get_ref().nodes)).await.map(|()| v1::DrainNodesResponse {}))
    }

    async fn cancel_drain(&self, request: Request<v1::CancelDrainRequest>) -> Answer<v1::CancelDrainResponse> {
        respond(self.session()?.cancel_drain(ids(&request.get_ref().nodes)).await.map(|()| v1::CancelDrainResponse {}))
    }

    async fn set_maintenance(&self, request: Request<v1::SetMaintenanceRequest>) -> Answer<v1::SetMaintenanceResponse> {
        let v1::SetMaintenanceRequest { node, on } = request.into_inner();
        respond(self.session()?.set_maintenance(NodeId(node), on).await.map(|()| v1::SetMaintenanceResponse {}))
    }

    async fn declare_lost(&self, request: Request<v1::DeclareLostRequest>) -> Answer<v1::DeclareLostResponse> {
        let outcome = self.session()?.lose_nodes(ids(&request.get_ref().nodes)).await;
        respond(outcome.map(|last_serial| v1::DeclareLostResponse { last_serial }))
    }

    async fn preview_declare_lost(
        &self,
        request: Request<v1::PreviewDeclareLostRequest>,
    ) -> Answer<v1::PreviewDeclareLostResponse> {
        let session = self.session()?;
        let found = session.preview_lost_nodes(ids(&request.get_ref().nodes)).await;
        let describe = |StrandedLog { topic, number, survivors }| v1::StrandedLog {
            topic: topic.map(|topic| session.name_of(&topic).to_owned()).unwrap_or_default(),
            partition: number,
            survivors: survivors.into_iter().map(|node| node.0).collect(),
        };
        respond(found.map(|logs| v1::PreviewDeclareLostResponse { logs: logs.into_iter().map(describe).collect() }))
    }

    async fn upgrade_cluster(&self, request: Request<v1::UpgradeClusterRequest>) -> Answer<v1::UpgradeClusterResponse> {
        let levels = self.session()?.upgrade_cluster(request.get_ref().validate_only).await;
        respond(levels.map(|(from, to)| v1::UpgradeClusterResponse { previous_level: from.0, feature_level: to.0 }))
    }

    async fn scrub_node(&self, request: Request<v1::ScrubNodeRequest>) -> Answer<v1::ScrubNodeResponse> {
        let session = self.session()?;
        respond(scrub(&session, request.into_inner()).await.map(|report| describe_scrub(&session, report)))
    }

    async fn list_recoveries(&self, _: Request<v1::ListRecoveriesRequest>) -> Answer<v1::ListRecoveriesResponse> {
        let session = self.session()?;
        let describe = |ForcedRecovery { topic, number, recovery, emptied }| v1::Recovery {
            serial: recovery.serial,
            time_ms: recovery.time_ms,
            topic: topic.map(|topic| session.name_of(&topic).to_owned()).unwrap_or_default(),
            partition: number,
            node: recovery.by.node.0,
            end_offset: recovery.end.0,
            was_behind: recovery.was_behind,
            emptied,
        };
        let found = session.recoveries();
        respond(found.map(|found| v1::ListRecoveriesResponse { recoveries: found.into_iter().map(describe).collect() }))
    }
}

async fn scrub(session: &Session, request: v1::ScrubNodeRequest) -> Result<ScrubReport> {
    let node = NodeId(request.node);
    if !request.follow {
        return session.start_scrub(node).await;
    }
    session.follow_scrub(node).await?.ok_or_else(|| {
        ErrorKind::NotFound.with(format!("node {node} has no scrub to follow, and a restart ends one: begin another"))
    })
}

fn describe_scrub(session: &Session, report: ScrubReport) -> v1::ScrubNodeResponse {
    let describe = |DamagedFile { topic, partition, cause, mending }| {
        let state = match mending {
            MendingState::Mended => v1::MendingState::Mended,
            MendingState::UnderWay => v1::MendingState::UnderWay,
            MendingState::AwaitsReplica => v1::MendingState::AwaitsReplica,
            MendingState::NoOtherReplica => v1::MendingState::NoOtherReplica,
        };
        v1::DamagedFile { topic: session.name_of(&topic).to_owned(), partition, cause, state: state.into() }
    };
    let ScrubReport { started_ms, finished, segments, bytes, damaged_files, damaged } = report;
    let damaged = damaged.into_iter().map(describe).collect();
    v1::ScrubNodeResponse { started_ms, finished, segments, bytes, damaged_files, damaged }
}

fn ids(nodes: &[u32]) -> BTreeSet<NodeId> {
    nodes.iter().copied().map(NodeId).collect()
}
