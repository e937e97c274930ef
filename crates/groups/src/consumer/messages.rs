//! What the members of a server-assigned group ask, and are told.

use std::{collections::BTreeSet, time::Duration};

use flotilla_base::{ErrorKind, GroupFault, Home, LogId, Result, TopicName, quoted};
use flotilla_metadata::access::Principal;
use serde::{Deserialize, Serialize};

use crate::{
    Client, MemberId, member,
    subscription::{GroupType, Interest, compile},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Assignor {
    /// Evens out the number of partitions, and moves as few as it can.
    Uniform,
    /// Gives a member the same partition numbers of every topic, for joins.
    Range,
}

impl Assignor {
    pub fn named(name: &str) -> Result<Self> {
        [Self::Uniform, Self::Range].into_iter().find(|assignor| assignor.name() == name).ok_or_else(|| {
            GroupFault::UnknownAssignor.with(format!("there is no assignor {}: use uniform or range", quoted(name)))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }
}

/// Orders the subscriptions that one gRPC client has begun.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Attempt {
    pub client: u64,
    pub number: u64,
}

impl Attempt {
    pub fn is_before(self, other: Self) -> bool {
        self.client == other.client && self.number < other.number
    }
}

/// Fields that are `None` are as they were in the member's last heartbeat.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Heartbeat {
    #[serde(rename = "style")]
    pub group_type: GroupType,
    pub ephemeral: bool,
    /// Chosen by the member, and never empty.
    pub member: MemberId,
    /// The last that it was given, or one of the constants here.
    pub epoch: i32,
    pub instance: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Attempt>,
    pub client: Client,
    pub session_timeout: Duration,
    pub revocation_timeout: Option<Duration>,
    pub topics: Option<BTreeSet<TopicName>>,
    /// An empty pattern takes the last one back.
    pub pattern: Option<(String, Home)>,
    /// The session fills it in.
    pub reader: Option<Principal>,
    pub assignor: Option<Assignor>,
    /// The partitions that it still reads or may commit for.
    pub owned: Option<BTreeSet<LogId>>,
}

impl Heartbeat {
    pub const JOIN: i32 = 0;
    pub const LEAVE: i32 = -1;
    /// A static member is restarting, and wants its partitions kept.
    pub const PAUSE: i32 = -2;

    pub(super) fn check(&self) -> Result<()> {
        member::weigh(&self.member, self.instance.as_deref(), &self.client)?;
        self.pattern.as_ref().map(|(pattern, _)| compile(pattern)).transpose()?;
        let says_enough = self.revocation_timeout.is_some() && (self.topics.is_some() || self.pattern.is_some());
        if self.member.is_empty() || self.epoch < Self::PAUSE || (self.epoch == Self::JOIN && !says_enough) {
            let rule =
                "a heartbeat needs a member id and an epoch; the first also a rebalance timeout and a subscription";
            return Err(ErrorKind::InvalidRequest.with(rule));
        }
        Ok(())
    }

    pub(super) fn revise(&self, interest: &Interest) -> Interest {
        let pattern = self.pattern.as_ref().or(interest.pattern.as_ref()).filter(|it| !it.0.is_empty()).cloned();
        Interest {
            topics: self.topics.as_ref().unwrap_or(&interest.topics).clone(),
            reader: self.reader.clone(),
            pattern,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub epoch: i32,
    /// `None` if it is what the member has reported. The member must stop reading any other partition, and say when it has.
    pub logs: Option<BTreeSet<LogId>>,
    /// It is to get partitions that have yet to come free.
    #[serde(default)]
    pub has_more_coming: bool,
}
