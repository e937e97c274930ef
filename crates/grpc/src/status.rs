//! The broker's errors as gRPC statuses.

use flotilla_base::{Error, ErrorKind};
use flotilla_codes::Codes;
use flotilla_proto::v1;
use futures::stream::BoxStream;
use prost::Message;
use tonic::{Response, Status, metadata::MetadataValue};

pub type Answer<T> = Result<Response<T>, Status>;

pub trait IntoStatus {
    fn into_status(self) -> Status;
}

impl IntoStatus for Error {
    fn into_status(self) -> Status {
        let mut status = Status::new(Codes::from(self.kind).grpc, self.message.clone());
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
    v1::Error { reason: Codes::from(error.kind).reason.into(), message: error.message, start_offset, end_offset }
}

/// The answers of a call that streams.
pub type Answers<T> = BoxStream<'static, Result<T, Status>>;
