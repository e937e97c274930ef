//! The broker's errors as gRPC statuses. `proto/flotilla/v1/errors.proto` documents the mapping.

use flotilla_base::{Error, ErrorKind, GroupFault};
use flotilla_proto::v1::{self, Reason};
use prost::Message;
use tonic::{Code, Response, Status, metadata::MetadataValue};

pub type Answer<T> = Result<Response<T>, Status>;

pub trait IntoStatus {
    fn into_status(self) -> Status;
}

impl IntoStatus for Error {
    fn into_status(self) -> Status {
        let mut status = Status::new(classify(self.kind).0, self.message.clone());
        status.metadata_mut().insert_bin(v1::ERROR_TRAILER, MetadataValue::from_bytes(&detail(self).encode_to_vec()));
        status
    }
}

/// Ends a unary call.
pub fn respond<T>(result: Result<T, Error>) -> Answer<T> {
    result.map(Response::new).map_err(IntoStatus::into_status)
}

pub fn detail(error: Error) -> v1::Error {
    let (start_offset, end_offset) = match error.kind {
        ErrorKind::OffsetOutOfRange { start, end } => (start.0, end.0),
        _ => (0, 0),
    };
    v1::Error { reason: classify(error.kind).1.into(), message: error.message, start_offset, end_offset }
}

fn classify(kind: ErrorKind) -> (Code, Reason) {
    use ErrorKind::*;
    match kind {
        InvalidRequest
        | InvalidName
        | InvalidSetting
        | InvalidPartitions
        | InvalidReplicationFactor
        | InvalidAssignment
        | CorruptBatch
        | InvalidRecord
        | Unfit { .. }
        | InvalidTimestamp => (Code::InvalidArgument, Reason::Invalid),
        TooLarge => (Code::InvalidArgument, Reason::TooLarge),
        UnknownTopic => (Code::NotFound, Reason::UnknownTopic),
        UnknownPartition => (Code::NotFound, Reason::UnknownPartition),
        PartitionClosed => (Code::Unavailable, Reason::PartitionClosed),
        ReadOnly => (Code::FailedPrecondition, Reason::ReadOnly),
        Shrinking => (Code::FailedPrecondition, Reason::Shrinking),
        TopicExists => (Code::AlreadyExists, Reason::TopicExists),
        NotEnoughNodes => (Code::FailedPrecondition, Reason::NotEnoughNodes),
        OutOfSequence => (Code::FailedPrecondition, Reason::OutOfSequence),
        StaleProducer => (Code::FailedPrecondition, Reason::StaleProducer),
        OffsetOutOfRange { .. } => (Code::OutOfRange, Reason::OffsetOutOfRange),
        Group(GroupFault::InvalidName) => (Code::InvalidArgument, Reason::Invalid),
        Group(GroupFault::Unknown) => (Code::NotFound, Reason::UnknownGroup),
        Group(GroupFault::Active) => (Code::FailedPrecondition, Reason::GroupActive),
        Group(GroupFault::Incompatible) => (Code::FailedPrecondition, Reason::GroupIncompatible),
        Group(GroupFault::Taken) => (Code::FailedPrecondition, Reason::SubscriptionTaken),
        Group(GroupFault::FencedInstance) => (Code::Aborted, Reason::Replaced),
        Limit | Group(GroupFault::Full) => (Code::ResourceExhausted, Reason::Limit),
        // What is left of the groups' faults is a subscription that lost its place, and gets one by trying again.
        NotLeader | Unavailable | Group(_) => (Code::Unavailable, Reason::Unavailable),
        NotEnoughReplicas => (Code::Unavailable, Reason::NotEnoughReplicas),
        NotEnoughReplicasAfterAppend | OutcomeUnknown => (Code::Unavailable, Reason::OutcomeUnknown),
        DiskFull => (Code::Unavailable, Reason::DiskFull),
        NotFound => (Code::NotFound, Reason::NotFound),
        AlreadyExists => (Code::AlreadyExists, Reason::AlreadyExists),
        Conflict => (Code::FailedPrecondition, Reason::Conflict),
        OverQuota => (Code::ResourceExhausted, Reason::OverQuota),
        Denied(_) => (Code::PermissionDenied, Reason::Denied),
        Unauthenticated => (Code::Unauthenticated, Reason::Unauthenticated),
        Fenced | Internal => (Code::Internal, Reason::Unspecified),
    }
}
