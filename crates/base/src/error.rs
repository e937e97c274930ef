//! Why a request was refused, in terms that every front end can translate.

use serde::{Deserialize, Serialize};

use crate::Offset;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal: its kind for programs, and for people a message that names the cause.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    InvalidRequest,
    InvalidName,
    InvalidSetting,
    InvalidPartitions,
    InvalidReplicationFactor,
    InvalidAssignment,
    /// More replicas than the cluster has nodes.
    NotEnoughNodes,
    /// A bound in [`crate::limits`] that applies to the cluster as a whole.
    Limit,
    TopicExists,
    UnknownTopic,
    UnknownPartition,
    /// A shrink has closed the partition, and may yet reopen it. The batch is not stored.
    PartitionClosed,
    /// The topic holds retired partitions.
    ReadOnly,
    /// A change must wait until a shrink is over.
    Shrinking,
    /// A batch whose bytes do not match its checksum or its length.
    CorruptBatch,
    /// A batch that arrived intact and breaks a rule.
    InvalidRecord,
    /// The value of this record of a batch or request, counted from 0, does not fit the topic's data model.
    Unfit {
        record: u32,
    },
    InvalidTimestamp,
    TooLarge,
    OffsetOutOfRange {
        start: Offset,
        end: Offset,
    },
    OutOfSequence,
    StaleProducer,
    Group(GroupFault),
    Transaction(TransactionFault),
    /// This node does not lead the partition, or coordinate the group. Nothing was stored.
    NotLeader,
    /// No leader or no quorum. Nothing was stored.
    Unavailable,
    /// Too few replicas are in sync. Nothing was stored.
    NotEnoughReplicas,
    /// Too few replicas were still in sync when the write had been stored.
    NotEnoughReplicasAfterAppend,
    /// A write was not acknowledged, and may or may not be stored.
    OutcomeUnknown,
    /// A node that holds the partition is short of disk space. Nothing was stored.
    DiskFull,
    /// A tenant, user or node that does not exist.
    NotFound,
    /// A tenant or user of that name exists.
    AlreadyExists,
    /// The request is well formed, and the present state rules it out.
    Conflict,
    /// It would pass a tenant's storage quota, or a topic's share of it.
    OverQuota,
    /// The caller lacks a right.
    Denied(Denial),
    /// The caller has no certificate that the cluster accepts.
    Unauthenticated,
    /// The node may not be part of this cluster.
    Fenced,
    Internal,
}

impl ErrorKind {
    pub fn with(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into() }
    }

    /// Whether the same request may succeed later.
    pub fn is_retriable(self) -> bool {
        matches!(
            self,
            Self::NotLeader
                | Self::Unavailable
                | Self::NotEnoughReplicas
                | Self::NotEnoughReplicasAfterAppend
                | Self::OutcomeUnknown
                | Self::PartitionClosed
                | Self::DiskFull
                | Self::Transaction(TransactionFault::StillEnding)
        )
    }
}

/// A user's text as it may appear in a message: quoted, escaped and cut short, so that it cannot forge a log line or
/// overflow a header.
pub fn quoted(text: &str) -> String {
    const MAX_CHARS: usize = 80;
    match text.char_indices().nth(MAX_CHARS) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}

/// A library's message, which may repeat any of a user's text, as one short line.
pub fn one_line(message: &str) -> String {
    const MAX_CHARS: usize = 300;
    let mut chars = message.chars().map(|it| if it.is_control() { ' ' } else { it });
    let line: String = chars.by_ref().take(MAX_CHARS).collect();
    if chars.next().is_some() { line + "..." } else { line }
}

/// What a denied request was about. Kafka has a code for each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Denial {
    Cluster,
    Topic,
    Group,
    TransactionalId,
}

/// Why a request about a consumer group was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum GroupFault {
    InvalidName,
    Unknown,
    /// The request needs a group with no members.
    Active,
    /// The newcomer's protocol, type or durability differs from the group's.
    Incompatible,
    /// An exclusive subscription has its consumer.
    Taken,
    Full,
    UnknownMember,
    /// The member must join again, because a rebalance has begun.
    Rebalancing,
    /// Classic protocol: the member missed a rebalance.
    StaleGeneration,
    /// A commit came with an old member epoch. It may succeed after the next heartbeat.
    StaleEpoch,
    /// The member must give up its partitions and join again.
    FencedEpoch,
    /// A later member has taken this one's instance id.
    FencedInstance,
    /// Another member still has this instance id.
    UnreleasedInstance,
    /// The partition is not the member's.
    NotOwner,
    /// A member is subscribed to the topic whose positions were to be deleted.
    Subscribed,
    InvalidSessionTimeout,
    InvalidPattern,
    UnknownAssignor,
    MetadataTooLarge,
}

impl GroupFault {
    pub fn with(self, message: impl Into<String>) -> Error {
        ErrorKind::Group(self).with(message)
    }
}

/// Why a request about a transaction was refused. None of these changes anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum TransactionFault {
    InvalidId,
    InvalidTimeout,
    /// The transactional id was never used, or has expired.
    UnknownId,
    /// The producer id is not the one that the transactional id has.
    UnknownProducer,
    /// A later producer has taken the id, or the coordinator has aborted this one's transaction.
    Fenced,
    /// The call is out of order, such as a commit with nothing open.
    InvalidState,
    /// The partition or group has not been added to the transaction.
    NotEnlisted,
    /// The producer's last transaction is decided, and its markers are still being written.
    StillEnding,
    /// The request to end a transaction may have been meant for an earlier one. It must come again on a new connection.
    PossiblyLate,
    /// The offsets are for records that another consumer has been given, or has processed.
    PartitionLost,
}

impl TransactionFault {
    pub fn with(self, message: impl Into<String>) -> Error {
        ErrorKind::Transaction(self).with(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_is_one_short_line() {
        assert_eq!(quoted("a\nb\u{1b}[31m"), r#""a\nb\u{1b}[31m""#);
        assert_eq!(quoted(&"é".repeat(1000)), format!("\"{}\"...", "é".repeat(80)));
    }
}
