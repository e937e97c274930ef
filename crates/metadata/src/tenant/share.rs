//! Each tenant's share of the limits that the cluster has as a whole, so that no tenant can use up what another needs.

use flotilla_base::{
    ErrorKind, Result,
    limits::{MAX_CLUSTER_SCHEMA_BYTES, MAX_PARTITIONS, MAX_PROCESSORS, MAX_TOPICS},
    quoted,
};

use crate::access::{MAX_GRANTS, MAX_USERS};

/// A limit of the whole cluster on something that the controller counts. The coordinators count groups.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    Topics,
    Partitions,
    Processors,
    SchemaBytes,
    Users,
    Grants,
}

/// How much of one limit a tenant holds, and how much it may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Usage {
    pub limit: Limit,
    pub used: usize,
    pub share: usize,
}

impl Limit {
    pub const ALL: [Self; 6] =
        [Self::Topics, Self::Partitions, Self::Processors, Self::SchemaBytes, Self::Users, Self::Grants];

    /// The name that programs see.
    pub fn name(self) -> &'static str {
        match self {
            Self::Topics => "topics",
            Self::Partitions => "partitions",
            Self::Processors => "processors",
            Self::SchemaBytes => "schema_bytes",
            Self::Users => "users",
            Self::Grants => "grants",
        }
    }

    /// The name in a sentence, after a number.
    pub fn noun(self) -> &'static str {
        if self == Self::SchemaBytes { "bytes of schemas" } else { self.name() }
    }

    pub fn of_cluster(self) -> usize {
        match self {
            Self::Topics => MAX_TOPICS,
            Self::Partitions => MAX_PARTITIONS,
            Self::Processors => MAX_PROCESSORS,
            Self::SchemaBytes => MAX_CLUSTER_SCHEMA_BYTES,
            Self::Users => MAX_USERS,
            Self::Grants => MAX_GRANTS,
        }
    }
}

/// Reads a share as people write it, such as `40%`. `default` gives 0, as in [`super::TenantChange::share_percent`].
pub fn parse_share(text: &str) -> Result<u32> {
    if text.trim().eq_ignore_ascii_case("default") {
        return Ok(0);
    }
    let percent = text.trim().trim_end_matches('%').trim_end().parse().ok().filter(|it| (1..=100).contains(it));
    percent.ok_or_else(|| {
        let rule = "write a whole percentage from 1% to 100%, or default";
        ErrorKind::InvalidRequest.with(format!("{} is not a share: {rule}", quoted(text)))
    })
}
