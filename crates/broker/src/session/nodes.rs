//! Setting nodes aside, and taking them out of the cluster.

use std::collections::BTreeSet;

use flotilla_base::{Error, ErrorKind, FeatureLevel, Incarnation, NodeId, Offset, ReplicaId, Result, TopicName};
use flotilla_metadata::{
    Command, Log, Metadata,
    nodes::{Change, Departure, Recovery},
};
use flotilla_partition::Partition;
use flotilla_replication::rpc::ELECTION_PATIENCE;

use super::Session;
use crate::parts::Parts;

/// A log that a loss of nodes leaves without a majority.
#[derive(Debug)]
pub struct StrandedLog {
    /// `None` for a coordinator's log.
    pub topic: Option<TopicName>,
    pub number: u32,
    /// The nodes that still have its records. With none, it starts again empty.
    pub survivors: Vec<NodeId>,
}

/// One time that a log was restored by force.
#[derive(Debug)]
pub struct ForcedRecovery {
    /// `None` for a coordinator's log.
    pub topic: Option<TopicName>,
    pub number: u32,
    pub recovery: Recovery,
    /// None of the partition's records was left.
    pub emptied: bool,
}

impl Session {
    /// Starts to move everything off these nodes. Each leaves when it holds nothing.
    pub async fn drain_nodes(&self, nodes: BTreeSet<NodeId>) -> Result<()> {
        let parts = self.prepare_removal(&nodes).await?;
        self.administer(parts, format!("drain {}", listed(&nodes)), Command::Nodes(Change::Drain(nodes.clone()))).await
    }

    pub async fn cancel_drain(&self, nodes: BTreeSet<NodeId>) -> Result<()> {
        let parts = self.prepare_removal(&nodes).await?;
        let change = Command::Nodes(Change::CancelDrain(nodes.clone()));
        self.administer(parts, format!("stop draining {}", listed(&nodes)), change).await
    }

    /// Moves leadership off a node and keeps it away, or lets it return. The node need not be up.
    pub async fn set_maintenance(&self, node: NodeId, on: bool) -> Result<()> {
        let parts = self.permit().change_cluster()?;
        parts.controller.current_metadata().await?.require_level(FeatureLevel::V2, "maintenance")?;
        let what = format!("{} the maintenance of node {node}", if on { "begin" } else { "end" });
        self.administer(parts, what, Command::Nodes(Change::Maintain { node, on })).await
    }

    /// Gives up on the data of these nodes. Returns a serial that every recovery from now on lies above.
    pub async fn lose_nodes(&self, nodes: BTreeSet<NodeId>) -> Result<u64> {
        let parts = self.prepare_removal(&nodes).await?;
        let metadata = parts.controller.metadata();
        let lost = self.lost_folders(parts, &metadata, &nodes)?;
        self.administer(parts, format!("declare {} lost", listed(&nodes)), Command::Nodes(Change::Lose { lost }))
            .await?;
        Ok(metadata.last_recovery)
    }

    /// The logs that [`Self::lose_nodes`] would restore by force, or empty. That includes those that nodes which are
    /// not named have stranded by coming back with an empty folder.
    pub async fn preview_lost_nodes(&self, nodes: BTreeSet<NodeId>) -> Result<Vec<StrandedLog>> {
        let parts = self.prepare_removal(&nodes).await?;
        let metadata = parts.controller.metadata();
        let lost = self.lost_folders(parts, &metadata, &nodes)?;
        let stranded = numbered_logs(&metadata).filter_map(|(topic, number, log)| {
            let filled = log.holders().filter(|it| !lost.contains(&it.incarnation) && !may_be_unfilled(log, it));
            let survivors: Vec<_> = filled.map(|replica| replica.node).collect();
            let is_led = parts.node.leader(log.id).is_some_and(|it| it.ready && survivors.contains(&it.node));
            let is_affected = log.quorum_loss.is_some() || log.holders().any(|it| lost.contains(&it.incarnation));
            let is_stranded = is_affected && !is_led && 2 * survivors.len() <= log.placement.voters.len();
            is_stranded.then(|| StrandedLog { topic: topic.cloned(), number, survivors })
        });
        Ok(stranded.collect())
    }

    /// Refuses a node that is up, unless it has come back with an empty folder.
    fn lost_folders(
        &self,
        parts: &Parts,
        metadata: &Metadata,
        nodes: &BTreeSet<NodeId>,
    ) -> Result<BTreeSet<Incarnation>> {
        let reachable = parts.node.reachable();
        let was_wiped = |id| metadata.former.values().any(|it| it.node == id && it.departure == Departure::Replaced);
        let mut lost = BTreeSet::new();
        for (id, node) in metadata.nodes.iter().filter(|(id, _)| nodes.contains(id)) {
            if reachable.get(id) != Some(&node.incarnation) {
                lost.insert(node.incarnation);
            } else if !was_wiped(*id) {
                return Err(ErrorKind::Conflict.with(format!(
                    "node {id} is up, so it is not lost: remove it without --lost, which first moves its replicas"
                )));
            }
        }
        Ok(lost)
    }

    pub fn recoveries(&self) -> Result<Vec<ForcedRecovery>> {
        let parts = self.permit().change_cluster()?;
        let (metadata, mut found) = (parts.controller.metadata(), Vec::new());
        for (topic, number, log) in numbered_logs(&metadata) {
            found.extend(log.recoveries.iter().map(|recovery| ForcedRecovery {
                topic: topic.cloned(),
                number,
                emptied: topic.is_some() && recovery.was_behind && recovery.end <= log.first_offset,
                recovery: recovery.clone(),
            }));
        }
        Ok(found)
    }

    /// Where a reader goes on that had reached `offset` as of the `known` recovery, and which is the last now.
    pub fn resume(&self, partition: &Partition, offset: Offset, known: u64) -> (Offset, u64) {
        let topic = self.latest(partition.topic()).unwrap_or_else(|_| partition.topic().clone());
        let latest = topic.partitions.get(partition.number() as usize).filter(|log| log.id == partition.log().id);
        let log = latest.unwrap_or(partition.log());
        (log.resume(offset, known), log.last_recovery())
    }

    async fn prepare_removal(&self, nodes: &BTreeSet<NodeId>) -> Result<&Parts> {
        let parts = self.permit().change_cluster()?;
        if nodes.is_empty() {
            return Err(ErrorKind::InvalidRequest.with("no node was named"));
        }
        let advise = |error: Error| {
            error.kind.with(format!("{error}; if they are gone for good, run `flotilla recover` on a surviving node"))
        };
        parts.controller.catch_up(ELECTION_PATIENCE).await.map_err(advise)?;
        let metadata = parts.controller.metadata();
        nodes.iter().try_for_each(|node| metadata.check_known(*node)).map(|()| parts)
    }
}

/// Whether a replica is the target of a move that has not ended, or has taken the place of one that was wiped.
fn may_be_unfilled(log: &Log, replica: &ReplicaId) -> bool {
    let replaces_wiped = replica.placement == 0 && !log.initial_voters.contains(replica);
    replica.placement > log.settled || (replaces_wiped && log.quorum_loss.is_some())
}

/// Each log with its topic and partition, or else its coordinator's number.
fn numbered_logs(metadata: &Metadata) -> impl Iterator<Item = (Option<&TopicName>, u32, &Log)> {
    let topics = metadata.topics.values().map(|topic| (Some(&topic.name), &topic.partitions));
    let owners = topics.chain([(None, &metadata.coordinators)]);
    owners.flat_map(|(topic, logs)| (0..).zip(logs).map(move |(number, log)| (topic, number, log)))
}

fn listed(nodes: &BTreeSet<NodeId>) -> String {
    nodes.iter().map(|node| format!("node {node}")).collect::<Vec<_>>().join(", ")
}
