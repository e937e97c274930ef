//! Who is at the other end of a connection.

use std::sync::Arc;

use bytes::Bytes;
use flotilla_base::Fingerprint;
use flotilla_metadata::access::Principal;
use serde::{Deserialize, Serialize};

/// The other end of a connection.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ConnectionIdentity {
    #[serde(rename = "identity")]
    pub credential: Credential,
    /// The name of the listener that it came in by.
    pub listener: Arc<str>,
    /// The certificates that it has shown, in DER. There are none without TLS.
    pub chain: Arc<[Bytes]>,
    /// When its access ends, if it is a user whose certificate was given an end. It can make no access that lasts longer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_ms: Option<i64>,
    /// When its certificate expires. TLS checks that only by this node's own clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_ms: Option<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Credential {
    Known(Principal),
    /// It has the key of this certificate. Only the metadata can say whose that is.
    Holder(Fingerprint),
}
