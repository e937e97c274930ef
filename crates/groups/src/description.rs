//! A group as its coordinator reports it.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use flotilla_base::{GroupName, LogId, NodeId};
use serde::{Deserialize, Serialize};

use crate::{
    Client, MemberId, Progress,
    subscription::{GroupType, Interest},
};

/// How a group's members, or its last members, share the work.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum GroupKind {
    /// It has only ever had its positions set from outside.
    #[default]
    Memberless,
    Classic {
        protocol_type: String,
    },
    #[serde(rename = "Assigned")]
    ConsumerProtocol(GroupType),
}

impl GroupKind {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Memberless => "",
            Self::Classic { .. } => "kafka-classic",
            Self::ConsumerProtocol(GroupType::Kafka) => "kafka-consumer",
            Self::ConsumerProtocol(GroupType::Balanced) => "balanced",
            Self::ConsumerProtocol(GroupType::Exclusive) => "exclusive",
            Self::ConsumerProtocol(GroupType::Failover) => "failover",
            Self::ConsumerProtocol(GroupType::Shared) => "shared",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum GroupState {
    #[default]
    Empty,
    /// Classic: waiting for the members to join again.
    Joining,
    /// Classic: waiting for the leader's assignment.
    Syncing,
    /// Server-assigned: some partitions are on their way from one member to another.
    Reconciling,
    Stable,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GroupSummary {
    pub name: GroupName,
    pub kind: GroupKind,
    pub state: GroupState,
    pub members: usize,
    pub ephemeral: bool,
    pub coordinator: NodeId,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GroupDescription {
    pub summary: GroupSummary,
    /// The generation, or the group epoch.
    pub epoch: i32,
    /// The classic protocol that was chosen, or the assignor in use.
    pub protocol: String,
    pub members: Vec<MemberDescription>,
    /// The committed offsets.
    #[serde(rename = "positions")]
    pub offsets: BTreeMap<LogId, Progress>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct MemberDescription {
    pub id: MemberId,
    pub instance: Option<String>,
    pub client: Client,
    pub epoch: i32,
    pub interest: Interest,
    pub assigned: BTreeSet<LogId>,
    /// What it will have when the group is stable.
    pub target: BTreeSet<LogId>,
    /// Classic only: its metadata for the chosen protocol, and its assignment, as its clients wrote them.
    pub metadata: Bytes,
    pub assignment: Bytes,
}
