//! Between Kafka's ACL bindings and grants.

use flotilla_base::{GroupName, Home};
use flotilla_broker::Session;
use flotilla_metadata::access::{self, Grant, Grantee, Pattern, Right, Scope};
use kafka_protocol::{
    messages::{create_acls_request::AclCreation, delete_acls_request::DeleteAclsFilter},
    protocol::StrBytes,
};

use super::invalid;
use crate::{refusal::Refusal, wire::text};

/// In a filter, for a resource type, a pattern type, an operation or a permission.
const ANY: i8 = 1;
pub const ALLOW: i8 = 3;
pub const ANY_HOST: &str = "*";

// Resource types.
const TOPIC: i8 = 2;
const GROUP: i8 = 3;
const CLUSTER: i8 = 4;
const TRANSACTIONAL_ID: i8 = 5;
const CLUSTER_NAME: &str = "kafka-cluster";
const WILDCARD: &str = "*";

// Pattern types.
const MATCH: i8 = 2;
const LITERAL: i8 = 3;
const PREFIXED: i8 = 4;

// Operations.
const ALL: i8 = 2;
const READ: i8 = 3;
const WRITE: i8 = 4;
const CREATE: i8 = 5;
const DELETE: i8 = 6;
const ALTER: i8 = 7;
const DESCRIBE: i8 = 8;
const CLUSTER_ACTION: i8 = 9;
const DESCRIBE_CONFIGS: i8 = 10;
const ALTER_CONFIGS: i8 = 11;
const IDEMPOTENT_WRITE: i8 = 12;

/// A bit for each of Kafka's operations that the caller may do.
pub fn authorized_operations(session: &Session, resource: access::Resource<'_>) -> i32 {
    use Right::{Admin, Read, Write};
    // `None` stands for whoever can ask.
    let needs: &[(Option<Right>, &[i8])] = match resource {
        access::Resource::Topic(_) => &[
            (None, &[DESCRIBE, DESCRIBE_CONFIGS]),
            (Some(Read), &[READ]),
            (Some(Write), &[WRITE]),
            (Some(Admin), &[CREATE, DELETE, ALTER, ALTER_CONFIGS]),
        ],
        access::Resource::Group(_) => &[(None, &[DESCRIBE]), (Some(Read), &[READ]), (Some(Admin), &[DELETE])],
        _ => &[
            (None, &[IDEMPOTENT_WRITE]),
            (Some(Read), &[DESCRIBE, DESCRIBE_CONFIGS]),
            (Some(Admin), &[CREATE, ALTER, CLUSTER_ACTION, ALTER_CONFIGS]),
        ],
    };
    let held = needs.iter().filter(|(right, _)| right.is_none_or(|right| session.may(right, resource)));
    held.flat_map(|(_, operations)| *operations).map(|operation| 1 << operation).sum()
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub kind: i8,
    /// In full.
    name: String,
    pub pattern: i8,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Binding {
    pub resource: Resource,
    user: Grantee,
    pub operation: i8,
}

impl Resource {
    fn of(kind: i8, pattern: &Pattern) -> Self {
        match (pattern.stem(), pattern.is_prefix()) {
            ("", _) => Self { kind, name: WILDCARD.into(), pattern: LITERAL },
            (stem, is_prefix) => Self { kind, name: stem.into(), pattern: if is_prefix { PREFIXED } else { LITERAL } },
        }
    }

    /// Bare if that would be read back as the same.
    pub fn name_in(&self, home: &Home) -> StrBytes {
        let bare = self.name.strip_prefix(&format!("{home}/")).filter(|bare| !bare.is_empty());
        text(bare.filter(|bare| full_name(self.kind, bare, self.pattern, home) == self.name).unwrap_or(&self.name))
    }
}

/// As everywhere in this protocol, a bare name lies in the caller's home.
fn full_name(kind: i8, name: &str, pattern: i8, home: &Home) -> String {
    match GroupName::parse(name, home) {
        _ if kind == CLUSTER || name == WILDCARD => name.into(),
        // A transactional id has the same form as a group's name.
        Ok(group) if [GROUP, TRANSACTIONAL_ID].contains(&kind) && pattern == LITERAL => group.full().into(),
        _ if name.contains('/') => name.into(),
        _ => format!("{home}/{name}"),
    }
}

impl Binding {
    /// Kafka has no tenants, so a grant on one shows as a prefix of topics, of groups and of transactional ids.
    pub fn of((user, grant): &(Grantee, Grant)) -> Vec<Self> {
        let resources = match &grant.scope {
            Scope::Cluster => vec![Resource { kind: CLUSTER, name: CLUSTER_NAME.into(), pattern: LITERAL }],
            Scope::Tenant(name) => {
                let prefix = |kind| Resource { kind, name: format!("{name}/"), pattern: PREFIXED };
                [TOPIC, GROUP, TRANSACTIONAL_ID].map(prefix).into()
            }
            Scope::Topics(pattern) => vec![Resource::of(TOPIC, pattern)],
            Scope::Groups(pattern) => vec![Resource::of(GROUP, pattern)],
            Scope::TransactionalIds(pattern) => vec![Resource::of(TRANSACTIONAL_ID, pattern)],
        };
        let bind = |resource: Resource| {
            let operation = operation_of(grant.right, resource.kind);
            Self { resource, user: user.clone(), operation }
        };
        resources.into_iter().map(bind).collect()
    }

    pub fn principal(&self) -> StrBytes {
        text(format_args!("User:{}", self.user))
    }
}

fn operation_of(right: Right, kind: i8) -> i8 {
    match right {
        // Kafka has no Read on a transactional id, and describing one is all that `read` allows.
        Right::Read if kind == TRANSACTIONAL_ID => DESCRIBE,
        Right::Read => READ,
        Right::Write => WRITE,
        Right::Admin => ALL,
    }
}

/// Kafka names the holder of a certificate by its subject, unless it is told otherwise.
fn user_in(principal: &str) -> Option<&str> {
    let name = principal.strip_prefix("User:")?;
    Some(name.strip_prefix("CN=").unwrap_or(name))
}

/// What a request to create an ACL comes to.
pub enum Wish {
    Grant(Grantee, Grant),
    /// An operation that only comes with a right.
    PartOf {
        user: Grantee,
        scope: Scope,
        needs_admin: bool,
    },
    /// An operation that needs no grant.
    Needless,
}

impl Wish {
    pub fn read(creation: &AclCreation, home: &Home) -> Result<Self, Refusal> {
        let refuse = |why: &str| Err(invalid(why.to_owned()));
        let (kind, name, pattern) = (creation.resource_type, &*creation.resource_name, creation.resource_pattern_type);
        if creation.permission_type != ALLOW {
            return refuse("Flotilla has no Deny: whatever is not granted is denied");
        }
        if creation.host.as_str() != ANY_HOST {
            return refuse("Flotilla's grants hold for every host: give * as the host");
        }
        let Some(user) = user_in(&creation.principal) else {
            return refuse("write the principal as User:NAME, or User:TENANT/NAME");
        };
        let full = full_name(kind, name, pattern, home);
        let names = match pattern {
            _ if name.is_empty() => return refuse("the resource has no name"),
            LITERAL if name != WILDCARD && name.contains('*') => return refuse("a * must be the whole of a name"),
            LITERAL => full,
            PREFIXED => full + "*",
            _ => return refuse("the pattern type must be literal or prefixed"),
        };
        let scope = match kind {
            TOPIC => Scope::of_topics(&names)?,
            GROUP => Scope::of_groups(&names)?,
            TRANSACTIONAL_ID => Scope::of_transactional_ids(&names)?,
            CLUSTER if names == CLUSTER_NAME => Scope::Cluster,
            _ => {
                return refuse(
                    "Flotilla has grants on topics, groups, transactional ids and the cluster, kafka-cluster",
                );
            }
        };
        let user = user.parse()?;
        let right = Right::ALL.into_iter().find(|right| operation_of(*right, kind) == creation.operation);
        match (right, creation.operation) {
            // Flotilla's would reach every topic, which in Kafka they do not.
            (Some(Right::Read | Right::Write), _) if kind == CLUSTER => refuse("on the cluster, grant All"),
            (Some(right), _) => Ok(Self::Grant(user, Grant { scope, right })),
            _ if kind == TRANSACTIONAL_ID => refuse("on a transactional id, grant Describe, Write or All"),
            (_, IDEMPOTENT_WRITE) => Ok(Self::Needless),
            (_, DESCRIBE | DESCRIBE_CONFIGS) => Ok(Self::PartOf { user, scope, needs_admin: false }),
            (_, CREATE..=ALTER_CONFIGS) => Ok(Self::PartOf { user, scope, needs_admin: true }),
            _ => refuse("Flotilla grants Read, Write and All"),
        }
    }
}

pub struct Filter {
    given: DeleteAclsFilter,
    /// Whom the filter's principal names. `None` if it has no principal, or one that can be no user's.
    user: Option<Grantee>,
    home: Home,
}

impl Filter {
    pub fn new(given: &DeleteAclsFilter, session: &Session) -> Self {
        let user = given.principal_filter.as_deref().and_then(user_in).and_then(|user| user.parse().ok());
        Self { given: given.clone(), user: user.map(|user| session.as_listed(user)), home: session.home().clone() }
    }

    pub fn matches(&self, Binding { resource, user, operation }: &Binding) -> bool {
        let given = &self.given;
        [ANY, resource.kind].contains(&given.resource_type_filter)
            && [ANY, MATCH, resource.pattern].contains(&given.pattern_type_filter)
            && [ANY, *operation].contains(&given.operation)
            && [ANY, ALLOW].contains(&given.permission_type)
            && given.host_filter.as_deref().is_none_or(|host| host == ANY_HOST)
            && (given.principal_filter.is_none() || self.user.as_ref().is_some_and(|wanted| wanted.finds(user)))
            && given.resource_name_filter.as_deref().is_none_or(|name| self.names(resource, name))
    }

    fn names(&self, resource: &Resource, name: &str) -> bool {
        // No name of a resource is this long, and each comparison copies it.
        const MAX_NAME_BYTES: usize = 1024;
        let full = |pattern| full_name(resource.kind, name, pattern, &self.home);
        match (self.given.pattern_type_filter, resource.pattern) {
            _ if name.len() > MAX_NAME_BYTES => false,
            (MATCH, PREFIXED) => full(LITERAL).starts_with(&resource.name),
            (MATCH, _) if resource.name == WILDCARD => true,
            (_, pattern) => full(pattern) == resource.name,
        }
    }
}
