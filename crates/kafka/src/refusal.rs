//! The broker's errors as Kafka's codes.

use flotilla_base::{Error, ErrorKind};
use flotilla_codes::Codes;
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

    /// For a request that any node can serve.
    pub fn of_admin(error: Error) -> Self {
        Self::new(flotilla_codes::for_kafka_admin(error.kind), error.message)
    }

    /// For a request to a group's coordinator.
    pub fn of_group(error: Error) -> Self {
        Self::new(flotilla_codes::for_kafka_group(error.kind), error.message)
    }

    /// For a request that reads a partition's records or its index.
    pub fn of_read(error: Error) -> Self {
        Self::new(flotilla_codes::for_kafka_read(error.kind), error.message)
    }

    /// For a request to a transaction's coordinator.
    pub fn of_transaction(error: Error) -> Self {
        Self::new(flotilla_codes::for_kafka_transaction(error.kind), error.message)
    }

    pub fn code(&self) -> i16 {
        self.error.code()
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let record = if let ErrorKind::Unfit { record } = error.kind { Some(record) } else { None };
        Self { record, ..Self::new(Codes::from(error.kind).kafka, error.message) }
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
