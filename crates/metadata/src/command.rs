//! The changes that the controller makes to the metadata.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_base::{LogId, NodeId, TopicId, TopicName};
use serde::{Deserialize, Serialize};

use crate::{Node, ShrinkStep};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Command {
    /// A node has started, with these addresses and this data folder.
    Register {
        id: NodeId,
        node: Node,
    },
    CreateTopic {
        name: TopicName,
        spec: TopicSpec,
        entropy: Entropy,
    },
    AlterTopic {
        name: TopicName,
        change: TopicChange,
        entropy: Entropy,
    },
    /// The id keeps a retry from deleting a later topic of the same name.
    DeleteTopic {
        name: TopicName,
        id: TopicId,
    },
    Shrink {
        name: TopicName,
        id: TopicId,
        step: ShrinkStep,
    },
    /// A node has deleted these logs, which were pending deletion.
    ConfirmDeletion {
        node: NodeId,
        logs: BTreeSet<LogId>,
    },
    Nodes(crate::nodes::Change),
    Tenants(crate::tenant::Change),
    Access(crate::access::Change),
    Model(crate::data_model::Change),
    Processor(crate::processor::Change),
}

/// What a command needs from the world outside the metadata.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Entropy {
    /// Random. It names a new topic, and lets a retried command be told from a second one.
    pub topic: TopicId,
    /// Random. New logs are numbered from here.
    pub first_log: u64,
    pub live: BTreeSet<NodeId>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TopicSpec {
    pub partitions: Option<u32>,
    pub replication_factor: Option<u32>,
    /// The nodes of each partition. Empty leaves the choice to the controller.
    pub assignment: Vec<Vec<NodeId>>,
    pub settings: BTreeMap<String, String>,
    pub description: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TopicChange {
    /// The new total.
    pub partitions: Option<u32>,
    pub replication_factor: Option<u32>,
    /// The nodes of each added partition. Empty leaves the choice to the controller.
    pub assignment: Vec<Vec<NodeId>>,
    /// Drops every override before `set` is applied.
    pub reset_all: bool,
    pub reset: Vec<String>,
    pub set: BTreeMap<String, String>,
    pub description: Option<String>,
}
