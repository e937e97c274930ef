//! The cluster as this node sees it. None of this needs a quorum.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_base::{Address, ClusterId, FeatureLevel, LogId, NodeId};
use flotilla_metadata::{
    Log,
    access::{Resource, Right},
};
use flotilla_partition::Partition;
use flotilla_replication::is_wrong_clock;

use super::Session;
use crate::{Concern, Space, StorageFigures, Subject};

#[derive(Debug, Clone)]
pub struct NodeStatus {
    pub id: NodeId,
    /// On the caller's listener.
    pub address: Option<Address>,
    pub up: bool,
    pub rack: Option<String>,
    pub version: String,
    /// The newest feature level that it supports. Only a running node can say.
    pub newest_level: Option<FeatureLevel>,
    /// It has a vote in the controller.
    pub voter: bool,
    pub draining: bool,
    /// How many of the logs that hold consumer groups it leads, or is handing over.
    pub coordinators: usize,
    pub maintenance: bool,
    /// Its disk is much slower than its peers'.
    pub slow_disk: bool,
    /// How far its wall clock is ahead of the cluster's time, if that is known.
    pub clock_skew_ms: Option<i64>,
}

/// The counts are of the topics that the caller may see.
#[derive(Debug, Clone, Default)]
pub struct ClusterStatus {
    pub topics: usize,
    pub partitions: usize,
    pub leaderless: usize,
    pub under_replicated: usize,
    pub replicas_by_node: BTreeMap<NodeId, usize>,
    pub leaders_by_node: BTreeMap<NodeId, usize>,
    /// Logs whose replicas are moving or are about to, the coordinators' included.
    pub moving: usize,
    /// Logs that have had no leader since a replica of theirs was wiped or lost.
    pub stranded: usize,
    /// Only a cluster admin is told these three.
    pub disks: BTreeMap<NodeId, Space>,
    pub reserved_bytes: BTreeMap<NodeId, u64>,
    pub storage: BTreeMap<NodeId, StorageFigures>,
    /// Every node is up and has room, and every replica is in sync and where it belongs.
    pub settled: bool,
    /// What else needs a person, of the things that the caller may see.
    pub concerns: Vec<Concern>,
}

/// A partition's leader, once it is ready to serve.
#[derive(Debug, Clone)]
pub struct Leadership {
    pub node: NodeId,
    pub epoch: u32,
    /// In the order of the partition's replicas.
    pub in_sync: Vec<NodeId>,
}

impl Session {
    pub fn cluster_id(&self) -> ClusterId {
        self.permit().describe_cluster().node.bootstrap().cluster
    }

    /// The node that serves this session.
    pub fn node_id(&self) -> NodeId {
        self.permit().describe_cluster().node.id()
    }

    /// The cluster's time, for dating things. This node's own wall clock may be wrong.
    pub fn now_ms(&self) -> i64 {
        self.permit().describe_cluster().node.time().now_ms
    }

    pub fn controller(&self) -> Option<NodeId> {
        self.permit().describe_cluster().controller.leader().ok()
    }

    pub fn default_replication_factor(&self) -> usize {
        self.permit().describe_cluster().controller.metadata().default_replication_factor
    }

    pub fn nodes(&self) -> Vec<NodeStatus> {
        let parts = self.permit().describe_cluster();
        let (metadata, reachable) = (parts.controller.metadata(), parts.node.reachable());
        let (levels, slow_disks) = (parts.node.supported_levels(), parts.node.slow_disks());
        let coordinators = Vec::from_iter(metadata.coordinators.iter().filter_map(|log| parts.node.leader(log.id)));
        let clock_skews_ms = parts.node.clock_skews_ms();
        let status = |(&id, node): (&NodeId, &flotilla_metadata::Node)| {
            // What this node says of itself is newer than the controller's record until it has registered.
            let node = if id == self.node_id() { parts.controller.registration() } else { node };
            NodeStatus {
                id,
                address: node.address_on(&self.caller.listener).cloned(),
                up: reachable.get(&id) == Some(&node.incarnation) && !node.listeners.is_empty(),
                rack: node.rack.clone(),
                version: node.version.clone(),
                newest_level: levels.get(&id).copied(),
                voter: metadata.controller.voters.iter().any(|voter| voter.node == id),
                draining: metadata.draining.contains(&id),
                coordinators: coordinators.iter().filter(|leader| leader.node == id).count(),
                maintenance: metadata.maintenance.contains(&id),
                slow_disk: slow_disks.contains(&id),
                clock_skew_ms: clock_skews_ms.get(&id).copied().filter(|_| reachable.contains_key(&id)),
            }
        };
        metadata.nodes.iter().map(status).collect()
    }

    pub fn leadership(&self, partition: &Partition) -> Option<Leadership> {
        self.leadership_of(partition.log())
    }

    /// The node that will lead a partition which has no leader, as soon as a request for the partition comes there.
    pub fn next_leader(&self, partition: &Partition) -> Option<NodeId> {
        self.permit().describe_cluster().node.next_leader(partition.log().id, &partition.log().placement)
    }

    /// Waits a moment for the elections of those of the partitions that this node is to lead next.
    pub fn await_leaders(
        &self,
        partitions: &mut dyn Iterator<Item = &Partition>,
    ) -> impl Future<Output = ()> + use<'_> {
        let node = &self.permit().describe_cluster().node;
        let due_here = partitions.filter(|partition| self.next_leader(partition) == Some(node.id()));
        node.await_leaders(due_here.map(|partition| partition.log().id).collect())
    }

    pub fn cluster_status(&self) -> ClusterStatus {
        let parts = self.permit().describe_cluster();
        let (metadata, plan) = (parts.controller.metadata(), parts.controller.plan());
        let mut status = ClusterStatus::default();
        for topic in self.visible_topics(&metadata) {
            status.topics += 1;
            topic
                .partitions
                .iter()
                .for_each(|log| status.count(log, self.leadership_of(log), topic.replication_factor));
        }
        status.moving = plan.moves.len() + metadata.all_logs().filter(|log| log.is_moving()).count();
        status.stranded = metadata.all_logs().filter(|log| log.quorum_loss.is_some()).count();
        if self.may(Right::Admin, Resource::Cluster) {
            (status.disks, status.reserved_bytes) = (parts.node.disks(), metadata.reserved_bytes_by_node());
            status.storage = parts.telemetry.storage_by_node();
        }
        let is_whole = |log: &Log, replicas| self.leadership_of(log).is_some_and(|it| it.in_sync.len() >= replicas);
        let controller = parts.node.leader(LogId::CONTROLLER).filter(|it| it.ready && it.settled);
        status.concerns = self.concerns();
        status.settled = parts.controller.has_joined()
            && controller.is_some_and(|it| {
                (it.placement, it.in_sync.len()) == (metadata.controller.version, metadata.nodes.len())
            })
            && self.nodes().iter().all(|node| node.up && !node.draining)
            && plan.conditions.full.is_empty()
            && metadata.next_voters(&plan.conditions.live, &BTreeSet::new()).is_none()
            && status.moving + status.stranded == 0
            && metadata.coordinators.iter().all(|log| is_whole(log, log.holders().count()))
            && metadata
                .topics
                .values()
                .all(|topic| topic.partitions.iter().all(|log| is_whole(log, topic.replication_factor)));
        status
    }

    /// What needs a person, of the things that the caller may see.
    pub fn concerns(&self) -> Vec<Concern> {
        self.permit()
            .describe_cluster()
            .telemetry
            .concerns()
            .iter()
            .filter(|it| self.is_told_of(&it.subject))
            .cloned()
            .collect()
    }

    fn is_told_of(&self, subject: &Subject) -> bool {
        match subject {
            Subject::Certificate
            | Subject::Limit(_)
            | Subject::Divergence
            | Subject::Migration(_)
            | Subject::SlowDisk(_)
            | Subject::Clock(_)
            | Subject::Groups(None) => true,
            Subject::Groups(Some(tenant)) => self.sees(Resource::Tenant(tenant)),
            Subject::Processor(name) => self
                .permit()
                .describe_cluster()
                .controller
                .metadata()
                .processors
                .get(name)
                .is_some_and(|it| self.sees_processor(it)),
            Subject::Topic(topic) | Subject::Damage(topic, _) => self.sees(Resource::Topic(topic)),
        }
    }

    fn leadership_of(&self, log: &Log) -> Option<Leadership> {
        let leader = self.permit().describe_cluster().node.leader(log.id).filter(|leader| leader.ready)?;
        let in_sync = log.holders().map(|replica| replica.node).filter(|node| leader.in_sync.contains(node));
        Some(Leadership { node: leader.node, epoch: log.first_epoch + leader.epoch as u32, in_sync: in_sync.collect() })
    }
}

impl NodeStatus {
    pub fn has_wrong_clock(&self) -> bool {
        self.clock_skew_ms.is_some_and(is_wrong_clock)
    }
}

impl ClusterStatus {
    /// Nothing needs a person.
    pub fn is_healthy(&self) -> bool {
        self.settled && self.concerns.is_empty()
    }

    fn count(&mut self, log: &Log, leadership: Option<Leadership>, replication_factor: usize) {
        self.partitions += 1;
        log.holders().for_each(|replica| *self.replicas_by_node.entry(replica.node).or_default() += 1);
        match leadership {
            Some(Leadership { node, in_sync, .. }) => {
                *self.leaders_by_node.entry(node).or_default() += 1;
                self.under_replicated += usize::from(in_sync.len() < replication_factor);
            }
            None => self.leaderless += 1,
        }
    }
}
