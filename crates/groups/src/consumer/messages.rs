//! What the members of a server-assigned group ask, and are told.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use flotilla_base::{ErrorKind, GroupFault, Home, LogId, Result, TopicName, limits::MAX_MEMBER_TEXT_BYTES, quoted};
use flotilla_metadata::{
    Metadata, Topic,
    access::{Principal, Resource, Right},
};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::{Client, MemberId, member};

const MAX_COMPILED_PATTERN_BYTES: usize = 256 << 10;

/// All the members of a group have the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Style {
    /// Kafka's consumer protocol. The others are the gRPC subscription types.
    Kafka,
    #[default]
    Balanced,
    Exclusive,
    Failover,
    Shared,
}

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

/// The topics that a member wants.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Interest {
    pub topics: BTreeSet<TopicName>,
    /// It must match the whole of a name, as that is known in this home.
    pub pattern: Option<(String, Home)>,
    /// Whose member it is. It gets only what they may read.
    pub reader: Option<Principal>,
}

impl Interest {
    pub(crate) fn resolve(&self, metadata: &Metadata) -> Vec<Arc<Topic>> {
        let wanted: Vec<_> = match self.pattern.as_ref().map(|(pattern, home)| (compile(pattern), home)) {
            Some((Ok(pattern), home)) => {
                let is_wanted =
                    |name| self.topics.contains(name) || pattern.is_match(TopicName::relative_to(name, home));
                metadata.topics.values().filter(|topic| is_wanted(&topic.name)).collect()
            }
            _ => self.topics.iter().filter_map(|name| metadata.topics.get(name)).collect(),
        };
        let is_readable = |name| self.reader.iter().all(|it| metadata.allows(it, Right::Read, Resource::Topic(name)));
        wanted.into_iter().filter(|topic| is_readable(&topic.name)).cloned().collect()
    }

    pub(super) fn weight(&self) -> usize {
        self.topics.iter().map(|topic| 32 + topic.full().len()).sum::<usize>()
            + self.pattern.as_ref().map_or(0, |it| it.0.len())
    }
}

/// Fields that are `None` are as they were in the member's last heartbeat.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Heartbeat {
    pub style: Style,
    pub ephemeral: bool,
    /// Chosen by the member, and never empty.
    pub member: MemberId,
    /// The last that it was given, or one of the constants here.
    pub epoch: i32,
    pub instance: Option<String>,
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

fn compile(pattern: &str) -> Result<Regex> {
    let refuse = |why: &str| GroupFault::InvalidPattern.with(format!("the pattern {} is {why}", quoted(pattern)));
    if pattern.len() > MAX_MEMBER_TEXT_BYTES {
        return Err(refuse("too long"));
    }
    let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_COMPILED_PATTERN_BYTES).build();
    // Alone first, so that a stray parenthesis cannot pair with one of those added here.
    build(pattern).and_then(|_| build(&format!("^(?:{pattern})$"))).map_err(|_| refuse("not valid RE2, or too complex"))
}
