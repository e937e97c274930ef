//! The ids of clusters, topics and replicas, and ids as text.

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Incarnation, NodeId, quoted};

impl FromStr for NodeId {
    type Err = Error;

    /// Kafka's protocol has node ids as signed 32-bit numbers, which sets the range.
    fn from_str(text: &str) -> Result<Self, Error> {
        let id = text.trim().parse().ok().filter(|id| i32::try_from(*id).is_ok());
        id.map(Self).ok_or_else(|| {
            ErrorKind::InvalidRequest.with(format!("{} is not a node id: use 0 to {}", quoted(text), i32::MAX))
        })
    }
}

macro_rules! uuid {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// It is written as Kafka writes ids, in 22 characters of URL-safe base64.
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        pub struct $name(pub u128);

        impl $name {
            /// Makes an id of random bits. Its text never starts with `-`, which would read as a flag.
            pub fn from_random(bits: u128) -> Self {
                Self(bits >> 1)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&URL_SAFE_NO_PAD.encode(self.0.to_be_bytes()))
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                parse_uuid(text).map(Self)
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self, Error> {
                text.parse()
            }
        }
    };
}

uuid! {
    /// A cluster, from its founding on.
    ClusterId
}
uuid! {
    /// A topic, from its creation to its deletion.
    TopicId
}

fn parse_uuid(text: &str) -> Result<u128, Error> {
    let bytes = URL_SAFE_NO_PAD.decode(text).ok().and_then(|bytes| bytes.try_into().ok());
    bytes.map(u128::from_be_bytes).ok_or_else(|| {
        ErrorKind::InvalidRequest.with(format!("{} is not an id: expected 22 characters of base64", quoted(text)))
    })
}

/// A member of a Raft group. None is ever reused, so a replica that lost its data cannot vote as its former self.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReplicaId {
    pub node: NodeId,
    pub incarnation: Incarnation,
    /// Tells a replica from an earlier one of the same log in the same data folder. The first is 0.
    pub placement: u32,
}

/// The first replica on the node with this number. openraft's storage suite names its nodes this way.
impl From<u64> for ReplicaId {
    fn from(node: u64) -> Self {
        Self { node: NodeId(node as u32), ..Self::default() }
    }
}

impl fmt::Display for ReplicaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.node, self.incarnation, self.placement)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_reads_back_from_its_text() {
        let id = TopicId::from_random(u128::MAX);
        assert_eq!(id.to_string(), "f____________________w");
        assert_eq!(id.to_string().parse(), Ok(id));
        assert!("short".parse::<TopicId>().is_err());
    }

    #[test]
    fn node_ids_fit_kafka() {
        assert_eq!(" 7".parse(), Ok(NodeId(7)));
        assert!("2147483648".parse::<NodeId>().is_err());
        assert!("-1".parse::<NodeId>().is_err());
    }
}
