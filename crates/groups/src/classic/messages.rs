//! What the members of a classic group ask, and are told.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    time::Duration,
};

use bytes::Bytes;
use flotilla_base::{Error, GroupFault, LogId, Result, TopicName};
use serde::{Deserialize, Serialize};

use crate::{Client, MemberId, member};

const SESSION_TIMEOUTS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(1800);
const MAX_PROTOCOLS: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Protocol {
    pub name: String,
    pub metadata: Bytes,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Join {
    /// Empty, or from a `MintMemberId` request, the first time.
    pub member: MemberId,
    pub instance: Option<String>,
    pub client: Client,
    pub session_timeout: Duration,
    pub rebalance_timeout: Duration,
    pub protocol_type: String,
    /// In order of preference.
    pub protocols: Vec<Protocol>,
    /// What the member subscribes to, if its metadata is a consumer's.
    pub topics: Option<BTreeSet<TopicName>>,
    /// The client understands [`Joined::skip_assignment`].
    pub may_skip_assignment: bool,
    /// Filled in by the coordinator.
    pub weight: usize,
}

impl Join {
    pub(crate) fn checked(self) -> Result<Self> {
        if !SESSION_TIMEOUTS.contains(&self.session_timeout) {
            return Err(GroupFault::InvalidSessionTimeout.with("the session timeout must be from 1 s to 30 minutes"));
        }
        if self.protocol_type.is_empty() || !(1..=MAX_PROTOCOLS).contains(&self.protocols.len()) {
            return Err(
                GroupFault::Incompatible.with(format!("give a protocol type and 1 to {MAX_PROTOCOLS} protocols"))
            );
        }
        let weight = member::weigh(&self.member, self.instance.as_deref(), &self.client)?
            + member::weigh(&self.protocol_type, None, &Client::default())?
            + self.protocols.iter().map(|protocol| protocol.name.len() + protocol.metadata.len()).sum::<usize>()
            + self.topics.iter().flatten().map(|topic| topic.full().len()).sum::<usize>();
        Ok(Self { weight, ..self })
    }

    pub(super) fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        self.protocols.iter().find(|candidate| candidate.name == protocol).map(|found| &found.metadata)
    }

    /// Whether the present assignment still serves a member that joins again. After a restart its metadata differs,
    /// because it no longer lists what it owns.
    pub(super) fn is_like(&self, again: &Self, has_restarted: bool, protocol: &str) -> bool {
        self.protocol_type == again.protocol_type
            && match has_restarted {
                true => self.topics == again.topics && again.metadata(protocol).is_some(),
                false => self.protocols == again.protocols,
            }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Joined {
    pub member: MemberId,
    pub generation: i32,
    pub protocol_type: String,
    pub protocol: String,
    pub leader: MemberId,
    /// Only the leader is told.
    pub members: Vec<JoinedMember>,
    /// The leader has restarted, and the assignment stands.
    pub skip_assignment: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JoinedMember {
    pub member: MemberId,
    pub instance: Option<String>,
    pub metadata: Bytes,
}

/// Who a request is from.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Credentials {
    pub member: MemberId,
    pub instance: Option<String>,
    /// In a server-assigned group, the member epoch.
    pub generation: i32,
}

/// What the leader gives one member.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Allotment {
    pub bytes: Bytes,
    /// The partitions in it, if it is a consumer's.
    pub logs: BTreeSet<LogId>,
}

impl Allotment {
    pub(crate) fn weight(&self) -> usize {
        self.bytes.len() + 16 * self.logs.len()
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sync {
    pub from: Credentials,
    pub protocol_type: Option<String>,
    pub protocol: Option<String>,
    /// From the leader only.
    pub allotments: BTreeMap<MemberId, Allotment>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Synced {
    pub protocol_type: String,
    pub protocol: String,
    pub assignment: Bytes,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Reply {
    Joined(Joined),
    Synced(Synced),
    SyncRefused(Error),
    /// It is no longer a member, whatever it was waiting for.
    Dismissed(Error),
}
