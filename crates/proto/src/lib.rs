//! Code generated from `proto/`, where the messages and calls are documented.

#![allow(clippy::disallowed_methods, reason = "tonic generates a `connect` for each client, which no node calls")]

/// The public API.
pub mod v1 {
    tonic::include_proto!("flotilla.v1");

    /// The API's descriptors, for reflection.
    pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

    /// The trailer of a failed call that holds an encoded [`Error`].
    pub const ERROR_TRAILER: &str = "flotilla-error-bin";
}

/// The protocol between nodes.
#[allow(clippy::large_enum_variant, reason = "generated")]
pub mod peer {
    tonic::include_proto!("flotilla.peer.v1");
}

impl v1::DescribeClusterResponse {
    /// Whether every node is up and every replica in sync. A node of release 0.1.0 says that by `healthy`.
    pub fn is_settled(&self) -> bool {
        self.settled.unwrap_or(self.healthy)
    }
}
