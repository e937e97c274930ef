//! Why a call failed, and whether to try it again.

use std::{error::Error as _, time::Duration};

use flotilla_base::{Address, units::format_duration};
use flotilla_proto::v1::{self, ERROR_TRAILER, Reason};
use prost::Message;
use tonic::{Code, Status};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message is whole: it includes its causes.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The cluster refused the request, or the client did because the cluster would have.
    #[error("{message}")]
    Refused { reason: Reason, message: String },
    /// The partition holds the offsets from `start` up to, and not including, `end`.
    #[error("{message}")]
    OffsetOutOfRange { message: String, start: u64, end: u64 },
    /// One node did not answer. The request may have taken effect only if it was `sent`.
    #[error("{address}: {cause}")]
    Connection { address: Address, cause: String, sent: bool },
    /// No node answered. There is an error for each address.
    #[error("cannot reach the cluster: {}", list(.0))]
    Unreachable(Vec<Error>),
    /// Retries ran out of time. A write may still have taken effect.
    #[error("gave up after {}: {last}", format_duration(*after))]
    TimedOut { after: Duration, last: Box<Error> },
    /// A record was given up so that it would not overtake one that failed.
    #[error("an earlier record for partition {partition} failed: {cause}")]
    Abandoned { partition: u32, cause: Box<Error> },
    #[error("the batch at offset {offset} of partition {partition} cannot be read: {cause}")]
    BadBatch { partition: u32, offset: u64, cause: flotilla_record::Error },
    /// Acknowledgements came after the consumer had lost the partition, or their answer was lost with a connection.
    #[error("records that were acknowledged may be delivered again, in partitions {partitions:?}")]
    Unconfirmed { partitions: Vec<u32> },
    /// Nothing of the transaction takes effect. Its producer can begin another.
    #[error("the transaction was aborted: {cause}")]
    Aborted { cause: Box<Error> },
    /// Another producer has taken the transactional id, or the id has expired or been through a forced recovery.
    #[error("this producer no longer has its transactional id: {cause}")]
    Fenced { cause: Box<Error> },
    #[error("the transaction may or may not have committed: {cause}")]
    CommitInDoubt { cause: Box<Error> },
}

fn list(errors: &[Error]) -> String {
    errors.iter().map(Error::to_string).collect::<Vec<_>>().join("; ")
}

impl Error {
    /// The reason that the cluster gave, if it answered.
    pub fn reason(&self) -> Option<Reason> {
        match self {
            Self::Refused { reason, .. } => Some(*reason),
            Self::OffsetOutOfRange { .. } => Some(Reason::OffsetOutOfRange),
            Self::TimedOut { last: cause, .. }
            | Self::Abandoned { cause, .. }
            | Self::Aborted { cause }
            | Self::Fenced { cause }
            | Self::CommitInDoubt { cause } => cause.reason(),
            Self::Connection { .. } | Self::Unreachable(_) | Self::BadBatch { .. } | Self::Unconfirmed { .. } => None,
        }
    }

    /// Whether the same request may succeed later. After [`Self::Aborted`], that is the whole transaction.
    pub fn is_retriable(&self) -> bool {
        use Reason::{DiskFull, NotEnoughReplicas, OutcomeUnknown, PartitionClosed, Unavailable};
        if let Self::Aborted { cause } = self {
            return cause.is_retriable()
                || matches!(cause.reason(), Some(Reason::PartitionLost | Reason::ProducerFenced));
        }
        matches!(
            self,
            Self::Refused { reason: Unavailable | NotEnoughReplicas | OutcomeUnknown | PartitionClosed | DiskFull, .. }
                | Self::Connection { .. }
                | Self::Unreachable(_)
                | Self::TimedOut { .. }
        )
    }

    /// Whether one attempt that failed like this may have taken effect all the same.
    pub(crate) fn leaves_doubt(&self) -> bool {
        matches!(self, Self::Connection { sent: true, .. } | Self::Refused { reason: Reason::OutcomeUnknown, .. })
    }

    pub(crate) fn refused(reason: Reason, message: impl Into<String>) -> Self {
        Self::Refused { reason, message: message.into() }
    }

    pub(crate) fn connection(address: &Address, cause: impl Into<String>) -> Self {
        Self::Connection { address: address.clone(), cause: cause.into(), sent: true }
    }

    pub(crate) fn silence(address: &Address, waited: Duration) -> Self {
        Self::connection(address, format!("no answer within {}", format_duration(waited)))
    }

    pub(crate) fn aborted(cause: Self) -> Self {
        Self::Aborted { cause: Box::new(cause) }
    }

    pub(crate) fn timed_out(after: Duration, last: Self) -> Self {
        Self::TimedOut { after, last: Box::new(last) }
    }

    pub(crate) fn from_status(address: &Address, status: &Status) -> Self {
        let trailer = status.metadata().get_bin(ERROR_TRAILER).and_then(|value| value.to_bytes().ok());
        if let Some(error) = trailer.and_then(|bytes| v1::Error::decode(bytes).ok()) {
            return error.into();
        }
        let causes = || std::iter::successors(status.source(), |cause| (*cause).source());
        match (causes().last(), status.code()) {
            // The outer layers say only "transport error" and the like.
            (Some(root), _) => Self::Connection {
                address: address.clone(),
                cause: root.to_string(),
                sent: !causes().any(|cause| cause.is::<tonic::ConnectError>()),
            },
            (None, Code::Unavailable | Code::Cancelled | Code::Unknown | Code::Internal) => {
                Self::connection(address, status.message())
            }
            (None, code) => Self::refused(Reason::Unspecified, format!("{address}: {code:?}: {}", status.message())),
        }
    }
}

impl From<v1::Error> for Error {
    fn from(error: v1::Error) -> Self {
        match error.reason() {
            Reason::OffsetOutOfRange => {
                Self::OffsetOutOfRange { message: error.message, start: error.start_offset, end: error.end_offset }
            }
            reason => Self::Refused { reason, message: error.message },
        }
    }
}

#[cfg(test)]
mod tests {
    use tonic::metadata::MetadataValue;

    use super::*;

    fn translated(status: Status) -> Error {
        Error::from_status(&"node:1".parse().unwrap(), &status)
    }

    #[test]
    fn the_trailer_gives_the_details() {
        let details =
            v1::Error { reason: Reason::OffsetOutOfRange.into(), message: "no".into(), start_offset: 3, end_offset: 9 };
        let mut status = Status::out_of_range("no");
        status.metadata_mut().insert_bin(ERROR_TRAILER, MetadataValue::from_bytes(&details.encode_to_vec()));
        assert_eq!(translated(status), Error::OffsetOutOfRange { message: "no".into(), start: 3, end: 9 });
    }

    #[test]
    fn without_a_trailer_only_transport_trouble_is_retried() {
        let reset = translated(Status::from_error(std::io::Error::other("reset").into()));
        assert_eq!(reset.to_string(), "node:1: reset");
        assert!(reset.is_retriable() && reset.leaves_doubt());
        assert!(translated(Status::unavailable("from a proxy")).is_retriable());
        assert!(!translated(Status::unimplemented("another service")).is_retriable());
    }
}
