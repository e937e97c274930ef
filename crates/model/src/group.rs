//! The names of consumer groups, and the ways in which a request about one is refused.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Home, Result, limits::MAX_GROUP_NAME_BYTES, name::is_scoped, quoted};

/// `tenant/product/component/group`. Kafka allows any text as a group id, so the last part may hold slashes too.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct GroupName(Arc<str>);

impl GroupName {
    /// Reads a full name, or takes anything else as a bare name in `home`.
    pub fn parse(text: &str, home: &Home) -> Result<Self> {
        if text.is_empty() || text.len() > MAX_GROUP_NAME_BYTES || text.contains(char::is_control) {
            let rule = format!("use one line of 1 to {MAX_GROUP_NAME_BYTES} bytes");
            return Err(GroupFault::InvalidName.with(format!("illegal group name {}: {rule}", quoted(text))));
        }
        Ok(Self(if is_scoped(text) { text.into() } else { format!("{home}/{text}").into() }))
    }

    pub fn full(&self) -> &str {
        &self.0
    }

    pub fn tenant(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    /// The name as a caller in `home` knows it.
    pub fn relative_to(&self, home: &Home) -> &str {
        home.strip(&self.0).filter(|bare| !is_scoped(bare)).unwrap_or(&self.0)
    }
}

/// Shows the name, quoted, as a caller in the default home knows it.
impl fmt::Display for GroupName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quoted(self.relative_to(&Home::default())))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum GroupFault {
    InvalidName,
    Unknown,
    /// The request needs a group with no members.
    Active,
    /// The newcomer's protocol, type or durability differs from the group's.
    Incompatible,
    /// An exclusive subscription has its consumer.
    Taken,
    Full,
    UnknownMember,
    /// The member must join again, because a rebalance has begun.
    Rebalancing,
    /// Classic protocol: the member missed a rebalance.
    StaleGeneration,
    /// A commit came with an old member epoch. It may succeed after the next heartbeat.
    StaleEpoch,
    /// The member must give up its partitions and join again.
    FencedEpoch,
    /// A later member has taken this one's instance id.
    FencedInstance,
    /// Another member still has this instance id.
    UnreleasedInstance,
    /// The partition is not the member's.
    NotOwner,
    /// A member is subscribed to the topic whose positions were to be deleted.
    Subscribed,
    InvalidSessionTimeout,
    InvalidPattern,
    UnknownAssignor,
    MetadataTooLarge,
}

impl GroupFault {
    pub fn with(self, message: impl Into<String>) -> Error {
        ErrorKind::Group(self).with(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_kafka_group_id_reads_back_as_it_was_given() {
        let home = Home::default();
        for text in ["app", "my app/v2", "acme/shop/checkout/app", "a b/c/d/e", "default/default/default/a/b/c/d"] {
            assert_eq!(GroupName::parse(text, &home).unwrap().relative_to(&home), text);
        }
        assert_eq!(GroupName::parse("default/default/default/app", &home), GroupName::parse("app", &home));
        assert!(["", "a\nb", &"x".repeat(600)].iter().all(|text| GroupName::parse(text, &home).is_err()));
    }
}
