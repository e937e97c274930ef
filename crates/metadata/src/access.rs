//! Users, and what each may do. Whatever no grant allows is denied.

mod change;
mod grant;
mod grantee;
mod groups;
mod user;

use std::{collections::BTreeMap, fmt, sync::Arc};

use flotilla_base::{Denial, ErrorKind, Fingerprint, GroupName, Home, Result, TopicName, TransactionalId};
use serde::{Deserialize, Serialize};

pub(crate) use self::change::too_many_grants;
pub use self::{
    change::{Change, MAX_CERTIFICATES_PER_USER, MAX_GRANTS, MAX_GRANTS_PER_USER, MAX_USERS},
    grant::{Grant, Pattern, Right, Scope},
    grantee::Grantee,
    user::{Certificate, Principal, User, UserName},
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Access {
    users: BTreeMap<UserName, Arc<User>>,
    /// Whose each of the users' certificates is.
    holders: BTreeMap<Fingerprint, UserName>,
}

/// What a request acts on.
#[derive(Debug, Clone, Copy)]
pub enum Resource<'a> {
    Cluster,
    Tenant(&'a str),
    Topic(&'a TopicName),
    Group(&'a GroupName),
    TransactionalId(&'a TransactionalId),
}

impl Access {
    pub fn allows(&self, principal: &Principal, right: Right, resource: Resource<'_>) -> bool {
        self.has_grant(principal, |grant| {
            grant.gives(right) && grant.scope.covers(resource) && !self.only_describes(principal, grant, resource)
        })
    }

    /// Whether the principal may know of the resource, which any right on it or within it allows.
    pub fn reveals(&self, principal: &Principal, resource: Resource<'_>) -> bool {
        let is_within = |scope: &Scope| matches!(resource, Resource::Tenant(name) if scope.tenant() == Some(name));
        self.has_grant(principal, |grant| grant.scope.covers(resource) || is_within(&grant.scope))
    }

    fn has_grant(&self, principal: &Principal, is_enough: impl Fn(&Grant) -> bool) -> bool {
        principal.has_every_right() || self.user_of(principal).is_some_and(|user| user.grants.iter().any(is_enough))
    }

    /// Sorted by name.
    pub fn users(&self) -> impl Iterator<Item = &Arc<User>> {
        self.users.values()
    }

    pub fn user(&self, name: &UserName) -> Result<&Arc<User>> {
        self.users.get(name).ok_or_else(|| ErrorKind::NotFound.with(format!("user {name} does not exist")))
    }

    /// `None` for a user who has been revoked, even if another has taken the name.
    pub fn user_of(&self, principal: &Principal) -> Option<&Arc<User>> {
        let Principal::User { name, id } = principal else { return None };
        self.users.get(name).filter(|user| user.id == *id)
    }

    pub fn holder_of(&self, certificate: &Fingerprint) -> Option<&Arc<User>> {
        self.users.get(self.holders.get(certificate)?)
    }

    pub fn home_of(&self, principal: &Principal) -> Home {
        self.user_of(principal).map_or_else(Home::default, |user| user.home.clone())
    }

    /// Whether a user lives in this tenant.
    pub fn has_users_in(&self, tenant: &str) -> bool {
        self.users().any(|user| user.home.tenant() == tenant)
    }

    /// Drops the grants on a tenant that is deleted, so that a later one of the same name does not inherit them.
    pub fn forget_tenant(&mut self, tenant: &str) {
        let is_there = |grant: &Grant| grant.scope.tenant() == Some(tenant);
        for user in self.users.values_mut().filter(|user| user.grants.iter().any(is_there)) {
            Arc::make_mut(user).grants.retain(|grant| !is_there(grant));
        }
    }
}

impl Resource<'_> {
    pub fn denial(self) -> Denial {
        match self {
            Self::Cluster | Self::Tenant(_) => Denial::Cluster,
            Self::Topic(_) => Denial::Topic,
            Self::Group(_) => Denial::Group,
            Self::TransactionalId(_) => Denial::TransactionalId,
        }
    }
}

/// With its full name, which is the one that a grant needs.
impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster => f.write_str("the cluster"),
            Self::Tenant(name) => write!(f, "tenant {}", flotilla_base::quoted(name)),
            Self::Topic(name) => write!(f, "topic {}", name.full()),
            Self::Group(name) => write!(f, "group {:?}", name.full()),
            Self::TransactionalId(id) => write!(f, "transactional id {:?}", id.full()),
        }
    }
}
