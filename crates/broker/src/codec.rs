//! MessagePack with field names, for what is not written once per batch. A release can add a field with a default, and
//! still read and be read by the release before it.
//!
//! The names of fields and variants are therefore part of the format. Only the types that are listed in [`roots`] can
//! be encoded, and the tests in `pins` hold each of those to the bytes of every release.

#[cfg(test)]
pub(crate) mod pins;
mod roots;

use bytes::Bytes;
use flotilla_replication::Undecodable;

pub use self::roots::Pinned;

pub fn encode(value: &impl Pinned) -> Bytes {
    rmp_serde::to_vec_named(value).expect("plain data always has a MessagePack form").into()
}

pub fn decode<T: Pinned>(bytes: &[u8]) -> Result<T, Undecodable> {
    rmp_serde::from_slice(bytes).map_err(|error| Undecodable(error.to_string()))
}
