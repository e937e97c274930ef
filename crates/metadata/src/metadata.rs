//! What the controller knows. Every node holds a copy.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use flotilla_base::{
    Address, ClusterId, ErrorKind, FeatureLevel, Incarnation, Listener, LogId, NodeId, Placement, ReplicaId, Result,
    TopicId, TopicName,
};
use serde::{Deserialize, Serialize};

use crate::{
    Log, Topic, Topics,
    access::Access,
    nodes::Former,
    processor::{Processor, ProcessorName},
    tenant::Tenants,
    topic::is_default,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Metadata {
    pub cluster: ClusterId,
    /// The level whose rules apply to the next command. The controller's log raises it, and no command does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub level: FeatureLevel,
    /// What a topic gets if nobody names a number. It rises as nodes join, and never falls.
    pub default_replication_factor: usize,
    pub nodes: BTreeMap<NodeId, Node>,
    /// Data folders that were replaced, lost or drained. A node that comes back with one is refused.
    pub former: BTreeMap<Incarnation, Former>,
    /// Nodes that leave once their replicas have moved.
    pub draining: BTreeSet<NodeId>,
    /// Nodes that lead only where no other can.
    #[serde(default, skip_serializing_if = "is_default")]
    pub maintenance: BTreeSet<NodeId>,
    /// Rises each time that the controller is restored by force.
    pub generation: u32,
    /// No [`serial`](crate::nodes::Recovery::serial) of a recovery is above this.
    pub last_recovery: u64,
    /// The controller's own group. Every node is in it, as a voter or a learner.
    pub controller: Placement,
    /// The logs that hold consumer groups.
    pub coordinators: Vec<Log>,
    pub topics: Topics,
    pub tenants: Tenants,
    pub access: Arc<Access>,
    #[serde(default)]
    pub processors: BTreeMap<ProcessorName, Arc<Processor>>,
    /// The logs that each node has yet to delete. A node deletes no log that is not named here.
    #[serde(rename = "condemned")]
    pub pending_deletion: BTreeMap<NodeId, BTreeSet<LogId>>,
    /// The tokens of the latest changes to topics, so that a retry of one does nothing.
    pub(crate) recent_changes: VecDeque<TopicId>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub incarnation: Incarnation,
    /// Absent for a founder that has not registered yet.
    pub peer_address: Option<Address>,
    /// As advertised to clients.
    pub listeners: Vec<Listener>,
    pub rack: Option<String>,
    /// The version of Flotilla that it last ran.
    pub version: String,
}

impl Metadata {
    pub fn topic(&self, name: &TopicName) -> Result<&Arc<Topic>> {
        self.topics.get(name).ok_or_else(|| ErrorKind::UnknownTopic.with(format!("topic {name} does not exist")))
    }

    pub(crate) fn new_log(&self, id: LogId, nodes: &[NodeId]) -> Log {
        let founder = |&node| ReplicaId { node, incarnation: self.nodes[&node].incarnation, placement: 0 };
        let initial_voters: Vec<_> = nodes.iter().map(founder).collect();
        Log { id, placement: Placement::first(initial_voters.clone()), initial_voters, ..Log::default() }
    }

    /// The logs of all topics.
    pub fn logs(&self) -> impl Iterator<Item = &Log> {
        self.topics.values().flat_map(|topic| &topic.partitions)
    }

    /// The coordinators' logs too.
    pub fn all_logs(&self) -> impl Iterator<Item = &Log> {
        self.logs().chain(&self.coordinators)
    }
}

impl Node {
    /// Where clients of the listener with this name reach the node.
    pub fn address_on(&self, listener: &str) -> Option<&Address> {
        self.listeners.iter().find(|candidate| candidate.name == listener).map(|found| &found.address)
    }
}
