//! The changes to nodes, and the moves of logs.
//!
//! A placement says where a log belongs, and the log's own leader takes it there. The replicas that it leaves behind
//! are kept until the leader reports that the move is [settled](Change::Settle).

mod recovery;

use std::collections::BTreeSet;

use flotilla_base::{Incarnation, LogId, NodeId};
use serde::{Deserialize, Serialize};

pub(crate) use self::recovery::LEAP;
pub use self::recovery::{Prospect, QuorumLoss, Recovery, Rescue, Survivor};

/// More would make every change to the metadata slower, and fewer would not outlast the loss of one.
pub const CONTROLLER_VOTERS: usize = 3;
/// The fewest replicas that go on serving after the loss of one.
pub const FULL_DEFAULT_FACTOR: usize = 3;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Change {
    /// Moves every replica off these nodes, which then leave.
    Drain(BTreeSet<NodeId>),
    CancelDrain(BTreeSet<NodeId>),
    /// A drained node leaves.
    Retire(NodeId),
    /// The operator says that data is gone for good: all of the `lost` folders', and whatever wiped nodes once had.
    Lose {
        lost: BTreeSet<Incarnation>,
    },
    /// The controller was restored by force, and only these data folders are left.
    Recover {
        generation: u32,
        survivors: BTreeSet<Incarnation>,
    },
    Move(Vec<Move>),
    /// Each log's leader has committed this version of its placement.
    Settle(Vec<Progress>),
    Rescue {
        time_ms: i64,
        logs: Vec<Rescue>,
    },
    ChooseVoters(Vec<NodeId>),
    /// From level 2 on.
    Maintain {
        node: NodeId,
        on: bool,
    },
}

/// New nodes for a log, preferred leader first. It is void unless the placement still has this version.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub log: LogId,
    pub version: u32,
    pub nodes: Vec<NodeId>,
}

/// How far a log's leader has got with a version of the placement.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Progress {
    pub log: LogId,
    pub version: u32,
    /// The placed replicas are the group's only members. Otherwise the leader has only heard of them.
    pub settled: bool,
}

/// Why a data folder is no longer part of the cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Departure {
    Replaced,
    Lost,
    Drained,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Former {
    pub node: NodeId,
    pub departure: Departure,
}

impl Departure {
    /// What the node is told if it starts on that folder.
    pub fn explain(self, node: NodeId) -> String {
        match self {
            Self::Replaced => {
                format!("another data folder has since taken the place of node {node}, so this one is out of date")
            }
            Self::Lost => format!("node {node} was declared lost, and the cluster has gone on without its data"),
            Self::Drained => format!("node {node} was removed from the cluster, after its replicas had moved"),
        }
    }
}

/// What the metadata cannot know.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Conditions {
    pub live: BTreeSet<NodeId>,
    /// Live, with a disk that is nearly full.
    pub full: BTreeSet<NodeId>,
}
