//! A topic, and the logs that serve as its partitions.

use flotilla_base::{ErrorKind, LogId, Offset, Placement, ReplicaId, Result, Settings, TopicId, TopicName};
use serde::{Deserialize, Serialize};

use crate::{
    Shape,
    data_model::Models,
    nodes::{QuorumLoss, Recovery},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    pub id: TopicId,
    pub name: TopicName,
    pub description: String,
    pub replication_factor: usize,
    /// Nobody has named its replication factor, so that rises with the cluster's default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follows_default_factor: bool,
    pub settings: Settings,
    /// The log that serves as each partition.
    pub partitions: Vec<Log>,
    #[serde(default)]
    pub shape: Shape,
    #[serde(default)]
    pub models: Models,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Log {
    pub id: LogId,
    pub first_offset: Offset,
    /// The leader epoch is this plus the Raft term in which the leader took the log over.
    pub first_epoch: u32,
    /// The first placement's voters. Only they start the Raft group; any later replica is added by its leader.
    #[serde(rename = "founders")]
    pub initial_voters: Vec<ReplicaId>,
    pub placement: Placement,
    /// The last version of the placement that its leader has carried out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settled: u32,
    /// Replicas that are no longer placed, and that the group may need until then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub leaving: Vec<ReplicaId>,
    /// A user chose its nodes, so it is not moved for the sake of balance.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pinned: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(rename = "doubt")]
    pub quorum_loss: Option<QuorumLoss>,
    /// It was restored with no operator's word, so it takes records only once a majority of its replicas is in sync.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaits_majority: bool,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recoveries: Vec<Recovery>,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Topic {
    pub fn partition(&self, partition: u32) -> Result<&Log> {
        self.partitions.get(partition as usize).ok_or_else(|| {
            let (name, last) = (&self.name, self.partitions.len() - 1);
            ErrorKind::UnknownPartition.with(format!("topic {name} has no partition {partition}: its last is {last}"))
        })
    }
}
