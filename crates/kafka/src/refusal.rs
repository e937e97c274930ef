//! The broker's errors as Kafka's codes.

use flotilla_base::{Denial, Error, ErrorKind, GroupFault};
use kafka_protocol::{ResponseError, protocol::StrBytes};

/// Why part of a request was refused. Only some answers have room for the message.
#[derive(Debug, Clone)]
pub struct Refusal {
    pub error: ResponseError,
    pub message: Option<StrBytes>,
    /// The place in its batch of the record that is to blame.
    pub record: Option<u32>,
}

impl Refusal {
    pub fn new(error: ResponseError, message: impl Into<StrBytes>) -> Self {
        Self { error, message: Some(message.into()), record: None }
    }

    /// For a request that any node can serve. Looking for another leader would not help its client.
    pub fn of_admin(error: Error) -> Self {
        let code = if error.kind.is_retriable() { ResponseError::RequestTimedOut } else { error_for(error.kind) };
        Self::new(code, error.message)
    }

    /// For a request to a group's coordinator.
    pub fn of_group(error: Error) -> Self {
        match error.kind {
            ErrorKind::NotLeader | ErrorKind::Fenced => Self::new(ResponseError::NotCoordinator, error.message),
            // A full coordinator makes room as groups expire or are deleted. Java's consumer would die of any final code.
            ErrorKind::Limit => Self::new(ResponseError::CoordinatorLoadInProgress, error.message),
            kind if kind.is_retriable() => Self::new(ResponseError::CoordinatorNotAvailable, error.message),
            _ => error.into(),
        }
    }

    pub fn code(&self) -> i16 {
        self.error.code()
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let record = if let ErrorKind::Unfit { record } = error.kind { Some(record) } else { None };
        Self { record, ..Self::new(error_for(error.kind), error.message) }
    }
}

impl From<ResponseError> for Refusal {
    fn from(error: ResponseError) -> Self {
        Self { error, message: None, record: None }
    }
}

/// The `error_code` and `error_message` of an answer.
pub fn code_and_message<T>(outcome: &Result<T, Refusal>) -> (i16, Option<StrBytes>) {
    outcome.as_ref().map_or_else(|refusal| (refusal.code(), refusal.message.clone()), |_| (0, None))
}

/// The `error_code` of a coordinator's answer.
pub fn group_code(outcome: Result<(), Error>) -> i16 {
    outcome.map_or_else(|error| Refusal::of_group(error).code(), |()| 0)
}

fn error_for(kind: ErrorKind) -> ResponseError {
    match kind {
        ErrorKind::InvalidRequest => ResponseError::InvalidRequest,
        ErrorKind::InvalidName => ResponseError::InvalidTopicException,
        ErrorKind::InvalidSetting => ResponseError::InvalidConfig,
        ErrorKind::InvalidPartitions => ResponseError::InvalidPartitions,
        ErrorKind::InvalidReplicationFactor | ErrorKind::NotEnoughNodes => ResponseError::InvalidReplicationFactor,
        ErrorKind::InvalidAssignment => ResponseError::InvalidReplicaAssignment,
        ErrorKind::Limit
        | ErrorKind::ReadOnly
        | ErrorKind::Shrinking
        | ErrorKind::NotFound
        | ErrorKind::AlreadyExists
        | ErrorKind::Conflict
        | ErrorKind::OverQuota => ResponseError::PolicyViolation,
        ErrorKind::DiskFull => ResponseError::KafkaStorageError,
        ErrorKind::TopicExists => ResponseError::TopicAlreadyExists,
        ErrorKind::UnknownTopic | ErrorKind::UnknownPartition => ResponseError::UnknownTopicOrPartition,
        ErrorKind::CorruptBatch => ResponseError::CorruptMessage,
        ErrorKind::InvalidRecord | ErrorKind::Unfit { .. } => ResponseError::InvalidRecord,
        ErrorKind::InvalidTimestamp => ResponseError::InvalidTimestamp,
        ErrorKind::TooLarge => ResponseError::MessageTooLarge,
        ErrorKind::OffsetOutOfRange { .. } => ResponseError::OffsetOutOfRange,
        ErrorKind::OutOfSequence => ResponseError::OutOfOrderSequenceNumber,
        ErrorKind::StaleProducer => ResponseError::InvalidProducerEpoch,
        // The one code on which every client, in every call, looks for the leader again and retries.
        ErrorKind::NotLeader
        | ErrorKind::Unavailable
        | ErrorKind::OutcomeUnknown
        | ErrorKind::PartitionClosed
        | ErrorKind::Fenced => ResponseError::NotLeaderOrFollower,
        ErrorKind::NotEnoughReplicas => ResponseError::NotEnoughReplicas,
        ErrorKind::NotEnoughReplicasAfterAppend => ResponseError::NotEnoughReplicasAfterAppend,
        ErrorKind::Group(fault) => error_for_group(fault),
        ErrorKind::Denied(Denial::Topic) => ResponseError::TopicAuthorizationFailed,
        ErrorKind::Denied(Denial::Group) => ResponseError::GroupAuthorizationFailed,
        ErrorKind::Denied(Denial::Cluster) | ErrorKind::Unauthenticated => ResponseError::ClusterAuthorizationFailed,
        ErrorKind::Internal => ResponseError::UnknownServerError,
    }
}

fn error_for_group(fault: GroupFault) -> ResponseError {
    match fault {
        GroupFault::InvalidName => ResponseError::InvalidGroupId,
        GroupFault::Unknown => ResponseError::GroupIdNotFound,
        GroupFault::Active => ResponseError::NonEmptyGroup,
        GroupFault::Incompatible | GroupFault::Taken => ResponseError::InconsistentGroupProtocol,
        GroupFault::Full => ResponseError::GroupMaxSizeReached,
        GroupFault::UnknownMember => ResponseError::UnknownMemberId,
        GroupFault::Rebalancing => ResponseError::RebalanceInProgress,
        GroupFault::StaleGeneration | GroupFault::NotOwner => ResponseError::IllegalGeneration,
        GroupFault::StaleEpoch => ResponseError::StaleMemberEpoch,
        GroupFault::FencedEpoch => ResponseError::FencedMemberEpoch,
        GroupFault::FencedInstance => ResponseError::FencedInstanceId,
        GroupFault::UnreleasedInstance => ResponseError::UnreleasedInstanceId,
        GroupFault::Subscribed => ResponseError::GroupSubscribedToTopic,
        GroupFault::InvalidSessionTimeout => ResponseError::InvalidSessionTimeout,
        GroupFault::InvalidPattern => ResponseError::InvalidRegularExpression,
        GroupFault::UnknownAssignor => ResponseError::UnsupportedAssignor,
        GroupFault::MetadataTooLarge => ResponseError::OffsetMetadataTooLarge,
    }
}
