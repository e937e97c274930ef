//! MessagePack with field names, for what is not written once per batch. A release can add a field with a default, and
//! still read and be read by the release before it.
//!
//! The names of fields and variants are therefore part of the format. The broker's `pins` tests hold every [`Stored`]
//! type, and every call between nodes, to the bytes of each release.

use std::sync::Arc;

use bytes::Bytes;
use flotilla_metadata::{Command, Metadata};
use serde::{Serialize, de::DeserializeOwned};

use crate::Undecodable;

/// A type that is written to a log or a checkpoint as one whole value. A test fails until a new one has been pinned.
pub trait Stored: Serialize + DeserializeOwned {}

impl Stored for Metadata {}
impl Stored for Command {}
impl<T: Stored> Stored for Arc<T> {}

pub fn encode(value: &impl Stored) -> Bytes {
    to_bytes(value)
}

pub fn decode<T: Stored>(bytes: &[u8]) -> Result<T, Undecodable> {
    from_bytes(bytes)
}

pub(crate) fn to_bytes(value: &impl Serialize) -> Bytes {
    rmp_serde::to_vec_named(value).expect("plain data always has a MessagePack form").into()
}

pub(crate) fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Undecodable> {
    rmp_serde::from_slice(bytes).map_err(|error| Undecodable(error.to_string()))
}
