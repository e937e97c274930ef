//! Who can make a request.

use std::{collections::BTreeSet, fmt, str::FromStr, sync::Arc};

use flotilla_base::{Error, ErrorKind, Fingerprint, Home, Result, quoted};
use serde::{Deserialize, Serialize};

use super::Grant;

/// The longest common name that X.509 allows.
const MAX_NAME_BYTES: usize = 64;

/// Unique in the cluster.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UserName(Arc<str>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub name: UserName,
    /// Random. It tells the user from an earlier or later one of the same name.
    pub id: u64,
    pub home: Home,
    /// Newest first.
    pub certificates: Vec<Certificate>,
    pub grants: BTreeSet<Grant>,
}

/// What the cluster keeps of a user's certificate. It trusts that very certificate, whoever signed it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Certificate {
    pub fingerprint: Fingerprint,
    pub expires_ms: i64,
    /// Somebody other than the user has set its end, in a renewal. Never so at feature level 1.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_end_imposed: bool,
}

/// On whose behalf something is done.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Principal {
    /// A client of a node without TLS, or the node itself.
    Unchecked,
    /// The holder of an admin certificate from the CA, with the name in it.
    Root(Arc<str>),
    /// The holder of a node's certificate, on a client port. It has no rights, which is enough for a health check.
    Node(Arc<str>),
    User {
        name: UserName,
        id: u64,
    },
}

impl UserName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for UserName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-' | '@');
        let starts_well = text.starts_with(|c: char| c.is_ascii_alphanumeric());
        if !starts_well || text.len() > MAX_NAME_BYTES || !text.chars().all(is_allowed) {
            return Err(ErrorKind::InvalidRequest.with(format!(
                "illegal user name {}: use up to {MAX_NAME_BYTES} ASCII letters, digits, '.', '_', '-' and '@', \
                 and start with a letter or digit",
                quoted(text)
            )));
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for UserName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl User {
    pub fn principal(&self) -> Principal {
        Principal::User { name: self.name.clone(), id: self.id }
    }

    /// The end that an admin's renewal has set. It binds the user whichever of its certificates it shows.
    pub fn imposed_end_ms(&self) -> Option<i64> {
        self.certificates.first().filter(|newest| newest.is_end_imposed).map(|newest| newest.expires_ms)
    }

    /// The tenant that a grant is on, if that is not the user's own.
    pub fn foreign_tenant_of<'a>(&self, grant: &'a Grant) -> Option<&'a str> {
        grant.scope.tenant().filter(|tenant| *tenant != self.home.tenant())
    }
}

impl Principal {
    /// Whether it needs no grants.
    pub fn has_every_right(&self) -> bool {
        matches!(self, Self::Unchecked | Self::Root(_))
    }
}

/// One word, whose first part says which kind it is, so that no user can pass for an admin in a log.
impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unchecked => f.write_str("anonymous"),
            Self::Root(name) => write!(f, "root:{name}"),
            Self::Node(name) => write!(f, "node:{name}"),
            Self::User { name, .. } => write!(f, "user:{name}"),
        }
    }
}
