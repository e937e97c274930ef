//! Event processors, as the controller knows them. How far each has come is kept in the logs that it reads.

use std::{fmt, str::FromStr};

use flotilla_base::{
    Error, ErrorKind, Fingerprint, Home, Result, TopicId, TopicName, limits::MAX_EXPRESSION_BYTES, quoted,
};
use serde::{Deserialize, Serialize};

use crate::access::{Principal, Right};

/// Spelled and scoped like a topic's name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ProcessorName(TopicName);

/// Random, so that a processor never takes over the positions of an earlier one of its name.
pub type ProcessorId = u64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Processor {
    pub id: ProcessorId,
    pub name: ProcessorName,
    pub spec: Spec,
    /// Rises with each update, from 1.
    pub revision: u32,
    pub is_paused: bool,
    /// Its source at its creation, and the version of that topic's shape.
    pub(crate) born: (TopicId, u64),
    /// A tenant of its topics that has been deleted since its last update. A later one of that name is somebody else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) deleted_tenant: Option<String>,
}

/// Topics go by name, as rights do. So a processor goes on with one that is deleted and made again in its tenant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub source: TopicName,
    pub target: TopicName,
    pub dead_letter: Option<TopicName>,
    pub expressions: Expressions,
    /// Whoever created it or last updated it. It runs with their rights.
    pub owner: Principal,
    /// The key in the certificate that the owner showed. `revoked.crt` goes by keys, and admins' names are not unique.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner_key: Option<Fingerprint>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tombstones: Option<Tombstones>,
    /// It dates from feature level 2 or later. An older one decodes Avro and Protobuf for a target that has no model.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_bytes: bool,
}

/// What becomes of a record that has no value. By default they pass, unless a filter feeds another tenant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tombstones {
    /// They are left out only if the filter says `false`.
    Pass,
    Drop,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expressions {
    pub filter: Option<String>,
    pub map: Option<String>,
    pub key: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    /// Random. It tells a retry from a second change.
    pub token: TopicId,
    pub name: ProcessorName,
    /// The processor that the change was authorized for, or the new one.
    pub id: ProcessorId,
    pub action: Action,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Action {
    Create(Spec),
    Update { revision: u32, spec: Spec },
    SetPaused(bool),
    Delete,
}

impl Processor {
    /// Whether the tenant of one of its topics has been deleted, so that the topic's name now stands for somebody else's.
    pub fn has_outlived(&self, topic: &TopicName) -> bool {
        self.deleted_tenant.as_deref() == Some(topic.tenant())
    }
}

impl ProcessorName {
    pub fn parse(text: &str, home: &Home) -> Result<Self> {
        let reworded = |it: flotilla_base::Error| it.kind.with(it.message.replacen("topic name", "processor name", 1));
        TopicName::parse(text, home).map(Self).map_err(reworded)
    }

    pub fn full(&self) -> &str {
        self.0.full()
    }

    pub fn tenant(&self) -> &str {
        self.0.tenant()
    }

    pub fn relative_to(&self, home: &Home) -> &str {
        self.0.relative_to(home)
    }

    pub fn lies_in(&self, home: &Home) -> bool {
        home.strip(self.full()).is_some()
    }
}

impl fmt::Display for ProcessorName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Tombstones {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Drop => "drop",
        }
    }
}

impl FromStr for Tombstones {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        [Self::Pass, Self::Drop].into_iter().find(|it| it.name() == text).ok_or_else(|| {
            ErrorKind::InvalidRequest.with(format!("tombstones must be pass or drop, and not {}", quoted(text)))
        })
    }
}

impl Expressions {
    pub fn named(&self) -> [(&'static str, Option<&str>); 3] {
        [("filter", self.filter.as_deref()), ("map", self.map.as_deref()), ("key", self.key.as_deref())]
    }

    pub fn check(&self) -> Result<()> {
        match self.named().into_iter().find(|(_, text)| text.is_some_and(|text| text.len() > MAX_EXPRESSION_BYTES)) {
            Some((role, _)) => Err(ErrorKind::InvalidRequest
                .with(format!("the {role} is longer than the limit of {MAX_EXPRESSION_BYTES} bytes"))),
            None => Ok(()),
        }
    }
}

impl Spec {
    pub fn outputs(&self) -> impl Iterator<Item = &TopicName> {
        [&self.target].into_iter().chain(&self.dead_letter)
    }

    pub fn uses_tenant(&self, tenant: &str) -> bool {
        self.needs().any(|(_, topic)| topic.tenant() == tenant)
    }

    /// What its owner must be allowed.
    pub fn needs(&self) -> impl Iterator<Item = (Right, &TopicName)> {
        [(Right::Read, &self.source)].into_iter().chain(self.outputs().map(|topic| (Right::Write, topic)))
    }
}
