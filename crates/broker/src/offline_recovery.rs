//! `flotilla recover`: what a stopped survivor holds, and the decision to go on from it.
//!
//! Nothing here touches a log. The decision is one write, so it cannot be left half made, and the node carries it out
//! when it starts, together with the other survivors.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_base::{ClusterId, ErrorKind, NodeId, Offset, Result, TopicName};
use flotilla_controller::ControllerState;
use flotilla_metadata::{Log, Metadata};
use flotilla_partition::PartitionState;
use flotilla_replication::{Offline, StateMachine};
use flotilla_tls::NodeTls;

use crate::DataFolder;

pub struct OfflineRecovery {
    folder: Offline,
    metadata: Arc<Metadata>,
    pub cluster: ClusterId,
    pub node: NodeId,
    pub lost: BTreeSet<NodeId>,
    /// This node's own log shows that it had missed changes to the metadata.
    pub metadata_is_behind: bool,
    /// The folder was made by copying one, so the node may have held more since.
    pub is_copy: bool,
    /// How many of the logs that hold consumer groups have no replica left.
    pub lost_coordinators: usize,
    pub partitions: Vec<SurvivingPartition>,
}

pub struct SurvivingPartition {
    pub topic: TopicName,
    pub partition: u32,
    /// `None` if this node has no replica of it.
    pub copy: Option<SurvivingReplica>,
    /// The other nodes that have one, and are not lost.
    pub elsewhere: Vec<NodeId>,
}

pub struct SurvivingReplica {
    pub end: Offset,
    pub last_write_ms: Option<i64>,
    /// By its own log. A replica that was dropped after it had lost touch cannot know it.
    pub is_behind: bool,
}

impl OfflineRecovery {
    /// With no `lost` given, they are the controller's other voters.
    pub async fn inspect(
        DataFolder(storage): DataFolder,
        lost: BTreeSet<NodeId>,
        tls: Option<&NodeTls>,
    ) -> Result<Self> {
        let folder = Offline::open(storage).map_err(failed)?.ok_or_else(empty)?;
        let controller = folder.inspect::<ControllerState>().await.map_err(failed)?.pop().ok_or_else(empty)?;
        let (node, metadata) = (folder.node(), controller.machine.metadata);
        let is_member = metadata.nodes.get(&node).is_some_and(|it| it.incarnation == folder.incarnation());
        if !is_member || controller.survivor.last.is_none() {
            return Err(empty());
        }
        lost.iter().try_for_each(|node| metadata.check_known(*node))?;
        if lost.contains(&node) {
            return Err(
                ErrorKind::InvalidRequest.with(format!("this is the folder of node {node}, so that is not lost"))
            );
        }
        let voters = metadata.controller.voters.iter().map(|voter| voter.node).filter(|voter| *voter != node);
        let mut lost = if lost.is_empty() { voters.collect() } else { lost };
        lost.retain(|node| metadata.nodes.contains_key(node));
        if let Some(running) = Offline::running(&metadata, &lost, tls).await.first() {
            return Err(ErrorKind::Conflict.with(format!(
                "node {running} is running with its data, so it is not lost; start this node as usual, or name with \
                 --lost only the nodes that are gone"
            )));
        }

        let mut copies = BTreeMap::new();
        for found in folder.inspect::<PartitionState>().await.map_err(failed)? {
            let (view, is_behind) = (found.machine.view(), !found.survivor.in_sync);
            let last_write_ms = Some(view.stored_ms).filter(|time_ms| *time_ms > 0);
            copies.insert(found.log, SurvivingReplica { end: view.extent.high_watermark, last_write_ms, is_behind });
        }
        let elsewhere =
            |log: &Log| log.holders().map(|it| it.node).filter(|it| *it != node && !lost.contains(it)).collect();
        let mut partitions = Vec::new();
        for topic in metadata.topics.values() {
            for (partition, log) in (0..).zip(&topic.partitions) {
                let (topic, copy) = (topic.name.clone(), copies.remove(&log.id));
                partitions.push(SurvivingPartition { topic, partition, copy, elsewhere: elsewhere(log) });
            }
        }
        let is_gone = |log: &&Log| log.holders().all(|replica| lost.contains(&replica.node));
        let lost_coordinators = metadata.coordinators.iter().filter(is_gone).count();
        let (cluster, metadata_is_behind) = (metadata.cluster, !controller.survivor.in_sync);
        let is_copy = folder.is_copy();
        Ok(Self { folder, metadata, cluster, node, lost, metadata_is_behind, is_copy, lost_coordinators, partitions })
    }

    /// This node too.
    pub fn survivors(&self) -> impl Iterator<Item = NodeId> {
        self.metadata.nodes.keys().copied().filter(|node| !self.lost.contains(node))
    }

    pub async fn decide(self) -> Result<()> {
        self.folder.restore(&self.metadata, &self.lost).await.map_err(failed)
    }
}

fn empty() -> flotilla_base::Error {
    ErrorKind::InvalidRequest.with("it holds no cluster's data; run this on the folder of a node that survived")
}

fn failed(cause: flotilla_replication::Error) -> flotilla_base::Error {
    ErrorKind::Internal.with(cause.to_string())
}
