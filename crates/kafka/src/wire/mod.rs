//! From bytes to requests, and from answers to bytes.

mod decode;
mod frame;

use anyhow::Result;
pub use decode::Decoder;
use flotilla_base::{NodeId, TopicId};
pub use frame::{FrameBudget, Prefix};
use kafka_protocol::{
    messages::{BrokerId, ResponseHeader, TopicName},
    protocol::{Encodable, HeaderVersion, StrBytes},
};
use uuid::Uuid;

const LENGTH_BYTES: usize = size_of::<i32>();

/// A whole frame: its length, its header and the answer.
pub fn encode<A: Encodable + HeaderVersion>(answer: &A, correlation_id: i32, version: i16) -> Result<Vec<u8>> {
    let (header, header_version) =
        (ResponseHeader::default().with_correlation_id(correlation_id), A::header_version(version));
    let mut frame =
        Vec::with_capacity(LENGTH_BYTES + header.compute_size(header_version)? + answer.compute_size(version)?);
    frame.resize(LENGTH_BYTES, 0);
    header.encode(&mut frame, header_version)?;
    answer.encode(&mut frame, version)?;
    let length = i32::try_from(frame.len() - LENGTH_BYTES)?;
    frame[..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

pub fn text(text: impl ToString) -> StrBytes {
    text.to_string().into()
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}

pub fn topic_uuid(id: TopicId) -> Uuid {
    Uuid::from_u128(id.0)
}

pub fn broker_id(node: NodeId) -> BrokerId {
    BrokerId(node.0 as i32)
}
