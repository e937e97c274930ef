//! Rights, and the names that they hold for.

use std::{fmt, str::FromStr, sync::Arc};

use flotilla_base::{Error, ErrorKind, GroupName, Home, Result, TopicName, TransactionalId, is_scoped, quoted};
use serde::{Deserialize, Serialize};

use super::Resource;

/// `Admin` includes the other two. Neither of those includes the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Right {
    Read,
    Write,
    Admin,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Grant {
    pub scope: Scope,
    pub right: Right,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Scope {
    /// The cluster itself, and everything in it.
    Cluster,
    /// A tenant, and its topics, groups and transactional ids.
    Tenant(Arc<str>),
    Topics(Pattern),
    Groups(Pattern),
    /// It needs feature level 2.
    TransactionalIds(Pattern),
}

/// A full name, or the start of one. Unless it is empty, it lies within one tenant.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pattern {
    text: Arc<str>,
    is_prefix: bool,
}

impl Right {
    pub const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Admin];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        }
    }
}

impl FromStr for Right {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|right| right.name().eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| invalid(format!("{} is not a right: use read, write or admin", quoted(text))))
    }
}

impl Grant {
    /// Whether it gives this right within its scope. Members both read and write their group, so there either will do.
    pub fn gives(&self, right: Right) -> bool {
        [right, Right::Admin].contains(&self.right) || (right != Right::Admin && matches!(self.scope, Scope::Groups(_)))
    }
}

impl Scope {
    pub fn of_tenant(name: &str) -> Result<Self> {
        if name.contains('/') || !is_scoped(&format!("{name}/-/-/-")) {
            return Err(invalid(format!("{} is not the name of a tenant", quoted(name))));
        }
        Ok(Self::Tenant(name.into()))
    }

    /// Reads a full name, or the start of one followed by `*`.
    pub fn of_topics(text: &str) -> Result<Self> {
        Pattern::parse(text, |full| TopicName::parse(full, &Home::default()).map(drop)).map(Self::Topics)
    }

    /// Reads a full name, or the start of one followed by `*`.
    pub fn of_groups(text: &str) -> Result<Self> {
        Pattern::parse(text, |full| GroupName::parse(full, &Home::default()).map(drop)).map(Self::Groups)
    }

    /// Reads a full name, or the start of one followed by `*`.
    pub fn of_transactional_ids(text: &str) -> Result<Self> {
        let check_name = |full: &str| TransactionalId::parse(full, &Home::default()).map(drop);
        Pattern::parse(text, check_name).map(Self::TransactionalIds)
    }

    pub fn covers(&self, resource: Resource<'_>) -> bool {
        let lies_in = |tenant: &str, full: &str| full.strip_prefix(tenant).is_some_and(|rest| rest.starts_with('/'));
        match (self, resource) {
            (Self::Cluster, _) => true,
            (Self::Tenant(tenant), Resource::Tenant(name)) => **tenant == *name,
            (Self::Tenant(tenant), Resource::Topic(name)) => lies_in(tenant, name.full()),
            (Self::Tenant(tenant), Resource::Group(name)) => lies_in(tenant, name.full()),
            (Self::Tenant(tenant), Resource::TransactionalId(id)) => lies_in(tenant, id.full()),
            (Self::Topics(pattern), Resource::Topic(name)) => pattern.matches(name.full()),
            (Self::Groups(pattern), Resource::Group(name)) => pattern.matches(name.full()),
            (Self::TransactionalIds(pattern), Resource::TransactionalId(id)) => pattern.matches(id.full()),
            _ => false,
        }
    }

    /// `None` if it reaches into every tenant.
    pub fn tenant(&self) -> Option<&str> {
        match self {
            Self::Cluster => None,
            Self::Tenant(name) => Some(name),
            Self::Topics(pattern) | Self::Groups(pattern) | Self::TransactionalIds(pattern) => {
                pattern.text.split_once('/').map(|(tenant, _)| tenant)
            }
        }
    }

    /// What one must be an admin of, to grant or withdraw a right here.
    pub fn owner(&self) -> Resource<'_> {
        self.tenant().map_or(Resource::Cluster, Resource::Tenant)
    }
}

impl Pattern {
    fn parse(text: &str, check_name: impl Fn(&str) -> Result<()>) -> Result<Self> {
        let illegal = |why: &str| invalid(format!("cannot grant on {}: {why}", quoted(text)));
        let (stem, is_prefix) = text.strip_suffix('*').map_or((text, false), |stem| (stem, true));
        let slashes = stem.matches('/').count();
        // A prefix is legal if some name starts with it.
        let example = match is_prefix {
            true => format!("{stem}-{}", "/-".repeat(3usize.saturating_sub(slashes))),
            false => stem.to_owned(),
        };
        if stem.contains('*') {
            return Err(illegal("a * can only come last"));
        }
        if !is_scoped(&example) || (slashes == 0 && !stem.is_empty()) {
            return Err(illegal(
                "names in a grant are full names, such as default/default/default/orders or acme/shop/*",
            ));
        }
        check_name(&example).map_err(|error| illegal(&error.message))?;
        Ok(Self { text: stem.into(), is_prefix })
    }

    pub fn matches(&self, full: &str) -> bool {
        if self.is_prefix { full.starts_with(&*self.text) } else { full == &*self.text }
    }

    /// Without its `*`.
    pub fn stem(&self) -> &str {
        &self.text
    }

    pub fn is_prefix(&self) -> bool {
        self.is_prefix
    }
}

fn invalid(message: String) -> Error {
    ErrorKind::InvalidRequest.with(message)
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.text, if self.is_prefix { "*" } else { "" })
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let right = self.right;
        match &self.scope {
            Scope::Cluster => write!(f, "{right} on the cluster"),
            Scope::Tenant(name) => write!(f, "{right} on tenant {name}"),
            Scope::Topics(pattern) => write!(f, "{right} on topic {pattern}"),
            Scope::Groups(pattern) => write!(f, "{right} on group {:?}", pattern.to_string()),
            Scope::TransactionalIds(pattern) => write!(f, "{right} on transactional id {:?}", pattern.to_string()),
        }
    }
}
