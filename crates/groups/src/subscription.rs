//! What the members of a group ask for: how they share the work, and which topics they read.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_base::{GroupFault, Home, Result, TopicName, limits::MAX_MEMBER_TEXT_BYTES, quoted};
use flotilla_metadata::{
    Metadata, Topic,
    access::{Principal, Resource, Right},
};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

const MAX_COMPILED_PATTERN_BYTES: usize = 256 << 10;

/// All the members of a group have the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum GroupType {
    /// Kafka's consumer protocol. The others are the gRPC subscription types.
    Kafka,
    #[default]
    Balanced,
    Exclusive,
    Failover,
    Shared,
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

pub fn compile(pattern: &str) -> Result<Regex> {
    let refuse = |why: &str| GroupFault::InvalidPattern.with(format!("the pattern {} is {why}", quoted(pattern)));
    if pattern.len() > MAX_MEMBER_TEXT_BYTES {
        return Err(refuse("too long"));
    }
    let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_COMPILED_PATTERN_BYTES).build();
    // Alone first, so that a stray parenthesis cannot pair with one of those added here.
    build(pattern).and_then(|_| build(&format!("^(?:{pattern})$"))).map_err(|_| refuse("not valid RE2, or too complex"))
}
