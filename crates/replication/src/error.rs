use flotilla_base::{FeatureLevel, LogId, NodeId};
use flotilla_metadata::nodes::Departure;

use crate::Undecodable;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a node or one of its groups cannot start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Storage(#[from] flotilla_storage::Error),
    #[error("log {0} cannot be opened: {1}")]
    Log(LogId, Undecodable),
    #[error("the node's identity cannot be read: {0}")]
    Identity(Undecodable),
    #[error(
        "this data folder belongs to node {stored}, not to node {given}; pass --node-id {stored}, or another folder"
    )]
    WrongNode { stored: NodeId, given: NodeId },
    #[error("this data folder belongs to a cluster of several nodes; pass --peers as before")]
    NeedsPeers,
    #[error("this data folder no longer belongs to its cluster")]
    Fenced(Fencing),
    #[error("this release does not support feature level {0}")]
    UnsupportedLevel(FeatureLevel),
}

/// Why this node may not go on with its data folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fencing {
    Departed(Departure),
    /// The `witness` has seen it hold more.
    Outdated {
        witness: NodeId,
    },
}

/// Why a proposal was not acknowledged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    /// This replica does not lead, is not ready yet, or cannot reach a majority. Nothing was stored.
    NotLeader,
    /// Nothing was stored.
    TooFewInSync { in_sync: usize },
    /// This node holds an in-sync replica, and is short of space. Nothing was stored.
    DiskFull { node: NodeId },
    /// The entry is stored, on fewer replicas than were asked for.
    TooFewInSyncAfterAppend { in_sync: usize },
    /// Leadership ended first. The entry may or may not be stored.
    OutcomeUnknown,
}
