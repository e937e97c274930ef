//! The one table from the kinds of error to the codes that each front end answers with.
//!
//! Clients act on these codes, so a row that has been released does not change. `proto/flotilla/v1/errors.proto`
//! documents gRPC's.

use flotilla_base::{Denial, ErrorKind, GroupFault as Fault, TransactionFault as Txn};
use flotilla_proto::v1::Reason;
use http::StatusCode;
use kafka_protocol::ResponseError;
use tonic::Code;

#[derive(Debug, Clone, Copy)]
pub struct Codes {
    pub grpc: Code,
    /// In the trailer of a failed gRPC call.
    pub reason: Reason,
    /// For a request about a partition. [`for_kafka_admin`] and [`for_kafka_group`] replace some of these.
    pub kafka: ResponseError,
    /// Of the console's page.
    pub http: StatusCode,
}

macro_rules! table {
    ($($kind:pat => $grpc:ident, $reason:ident, $kafka:ident, $http:literal;)*) => {
        impl From<ErrorKind> for Codes {
            fn from(kind: ErrorKind) -> Self {
                use ErrorKind::*;
                let (grpc, reason, kafka, http) = match kind {
                    $($kind => (Code::$grpc, Reason::$reason, ResponseError::$kafka, $http),)*
                };
                Self { grpc, reason, kafka, http: StatusCode::from_u16(http).expect("the table has only HTTP's codes") }
            }
        }
    };
}

// The kind of error => gRPC's code, gRPC's reason, Kafka's code, HTTP's status.
table! {
    InvalidRequest => InvalidArgument, Invalid, InvalidRequest, 400;
    InvalidName => InvalidArgument, Invalid, InvalidTopicException, 400;
    InvalidSetting => InvalidArgument, Invalid, InvalidConfig, 400;
    InvalidPartitions => InvalidArgument, Invalid, InvalidPartitions, 400;
    InvalidReplicationFactor => InvalidArgument, Invalid, InvalidReplicationFactor, 400;
    InvalidAssignment => InvalidArgument, Invalid, InvalidReplicaAssignment, 400;
    NotEnoughNodes => FailedPrecondition, NotEnoughNodes, InvalidReplicationFactor, 400;
    Limit => ResourceExhausted, Limit, PolicyViolation, 400;
    OverQuota => ResourceExhausted, OverQuota, PolicyViolation, 400;
    NotFound => NotFound, NotFound, PolicyViolation, 404;
    AlreadyExists => AlreadyExists, AlreadyExists, PolicyViolation, 400;
    Conflict => FailedPrecondition, Conflict, PolicyViolation, 400;

    TopicExists => AlreadyExists, TopicExists, TopicAlreadyExists, 400;
    UnknownTopic => NotFound, UnknownTopic, UnknownTopicOrPartition, 404;
    UnknownPartition => NotFound, UnknownPartition, UnknownTopicOrPartition, 404;
    ReadOnly => FailedPrecondition, ReadOnly, PolicyViolation, 400;
    Shrinking => FailedPrecondition, Shrinking, PolicyViolation, 400;

    CorruptBatch => InvalidArgument, Invalid, CorruptMessage, 400;
    InvalidRecord | Unfit { .. } => InvalidArgument, Invalid, InvalidRecord, 400;
    InvalidTimestamp => InvalidArgument, Invalid, InvalidTimestamp, 400;
    TooLarge => InvalidArgument, TooLarge, MessageTooLarge, 400;
    OffsetOutOfRange { .. } => OutOfRange, OffsetOutOfRange, OffsetOutOfRange, 400;
    OutOfSequence => FailedPrecondition, OutOfSequence, OutOfOrderSequenceNumber, 400;
    StaleProducer => FailedPrecondition, StaleProducer, InvalidProducerEpoch, 400;

    // `NotLeaderOrFollower` is the one code on which every Kafka client, in every call, looks for the leader again.
    NotLeader | Unavailable => Unavailable, Unavailable, NotLeaderOrFollower, 503;
    OutcomeUnknown => Unavailable, OutcomeUnknown, NotLeaderOrFollower, 503;
    PartitionClosed => Unavailable, PartitionClosed, NotLeaderOrFollower, 503;
    Fenced => Internal, Unspecified, NotLeaderOrFollower, 400;
    NotEnoughReplicas => Unavailable, NotEnoughReplicas, NotEnoughReplicas, 503;
    NotEnoughReplicasAfterAppend => Unavailable, OutcomeUnknown, NotEnoughReplicasAfterAppend, 503;
    DiskFull => Unavailable, DiskFull, KafkaStorageError, 503;
    Internal => Internal, Unspecified, UnknownServerError, 500;

    Denied(Denial::Topic) => PermissionDenied, Denied, TopicAuthorizationFailed, 403;
    Denied(Denial::Group) => PermissionDenied, Denied, GroupAuthorizationFailed, 403;
    Denied(Denial::TransactionalId) => PermissionDenied, Denied, TransactionalIdAuthorizationFailed, 403;
    Denied(Denial::Cluster) => PermissionDenied, Denied, ClusterAuthorizationFailed, 403;
    Unauthenticated => Unauthenticated, Unauthenticated, ClusterAuthorizationFailed, 401;

    Transaction(Txn::InvalidId) => InvalidArgument, Invalid, InvalidRequest, 400;
    Transaction(Txn::InvalidTimeout) => InvalidArgument, Invalid, InvalidTransactionTimeout, 400;
    Transaction(Txn::UnknownId) => NotFound, NotFound, TransactionalIdNotFound, 404;
    Transaction(Txn::UnknownProducer) => Aborted, ProducerFenced, InvalidProducerIdMapping, 400;
    Transaction(Txn::Fenced) => Aborted, ProducerFenced, ProducerFenced, 400;
    Transaction(Txn::InvalidState | Txn::PossiblyLate) => FailedPrecondition, TransactionState, InvalidTxnState, 400;
    Transaction(Txn::NotEnlisted) => FailedPrecondition, TransactionState, TransactionAbortable, 400;
    Transaction(Txn::PartitionLost) => Aborted, PartitionLost, IllegalGeneration, 400;
    Transaction(Txn::StillEnding) => Unavailable, Unavailable, ConcurrentTransactions, 503;

    Group(Fault::InvalidName) => InvalidArgument, Invalid, InvalidGroupId, 400;
    Group(Fault::Unknown) => NotFound, UnknownGroup, GroupIdNotFound, 404;
    Group(Fault::Active) => FailedPrecondition, GroupActive, NonEmptyGroup, 400;
    Group(Fault::Incompatible) => FailedPrecondition, GroupIncompatible, InconsistentGroupProtocol, 400;
    Group(Fault::Taken) => FailedPrecondition, SubscriptionTaken, InconsistentGroupProtocol, 400;
    Group(Fault::Full) => ResourceExhausted, Limit, GroupMaxSizeReached, 400;
    Group(Fault::FencedInstance) => Aborted, Replaced, FencedInstanceId, 400;
    // Over gRPC, each of these is a subscription that has lost its place, and gets one by trying again.
    Group(Fault::UnknownMember) => Unavailable, Unavailable, UnknownMemberId, 400;
    Group(Fault::Rebalancing) => Unavailable, Unavailable, RebalanceInProgress, 400;
    Group(Fault::StaleGeneration | Fault::NotOwner) => Unavailable, Unavailable, IllegalGeneration, 400;
    Group(Fault::StaleEpoch) => Unavailable, Unavailable, StaleMemberEpoch, 400;
    Group(Fault::FencedEpoch) => Unavailable, Unavailable, FencedMemberEpoch, 400;
    Group(Fault::UnreleasedInstance) => Unavailable, Unavailable, UnreleasedInstanceId, 400;
    Group(Fault::Subscribed) => Unavailable, Unavailable, GroupSubscribedToTopic, 400;
    Group(Fault::InvalidSessionTimeout) => Unavailable, Unavailable, InvalidSessionTimeout, 400;
    Group(Fault::InvalidPattern) => Unavailable, Unavailable, InvalidRegularExpression, 400;
    Group(Fault::UnknownAssignor) => Unavailable, Unavailable, UnsupportedAssignor, 400;
    Group(Fault::MetadataTooLarge) => Unavailable, Unavailable, OffsetMetadataTooLarge, 400;
}

/// Kafka's code for a request that any node can serve. Looking for another leader would not help its client.
pub fn for_kafka_admin(kind: ErrorKind) -> ResponseError {
    if kind.is_retriable() { ResponseError::RequestTimedOut } else { Codes::from(kind).kafka }
}

/// Kafka's code for a read. One that meets damage is worth another try, since a sound replica then takes the lead.
pub fn for_kafka_read(kind: ErrorKind) -> ResponseError {
    if kind == ErrorKind::Internal { ResponseError::KafkaStorageError } else { Codes::from(kind).kafka }
}

/// Kafka's code for a request to a group's coordinator.
pub fn for_kafka_group(kind: ErrorKind) -> ResponseError {
    match kind {
        ErrorKind::NotLeader | ErrorKind::Fenced => ResponseError::NotCoordinator,
        // A full coordinator makes room as groups expire or are deleted. Java's consumer would die of any final code.
        ErrorKind::Limit => ResponseError::CoordinatorLoadInProgress,
        _ if kind.is_retriable() => ResponseError::CoordinatorNotAvailable,
        _ => Codes::from(kind).kafka,
    }
}

/// Kafka's code for a request to a transaction's coordinator. It is never `RequestTimedOut`, on which librdkafka tells its
/// application to abort what may have committed.
pub fn for_kafka_transaction(kind: ErrorKind) -> ResponseError {
    match kind {
        ErrorKind::Transaction(_) | ErrorKind::Limit => Codes::from(kind).kafka,
        _ => for_kafka_group(kind),
    }
}
