//! Whether a caller may use a resource, and how users and grants change.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_base::{FeatureLevel, Result};

use crate::{
    Metadata, Topic,
    access::{
        Access, Change, Grant, MAX_CERTIFICATES_PER_USER, MAX_GRANTS, Principal, Resource, Right, User, UserName,
        too_many_grants,
    },
    tenant::Limit,
};

impl Metadata {
    /// [`Access::allows`], where a right on a topic also holds for the partitions that shrinks have retired from it.
    pub fn allows(&self, principal: &Principal, right: Right, resource: Resource<'_>) -> bool {
        self.also_for_origin(resource, |resource| self.access.allows(principal, right, resource))
    }

    /// [`Access::reveals`], extended likewise.
    pub fn reveals(&self, principal: &Principal, resource: Resource<'_>) -> bool {
        self.also_for_origin(resource, |resource| self.access.reveals(principal, resource))
    }

    /// [`Self::allows`] for the controller's state machine. At feature level 1 a retired topic's origin is whichever
    /// topic has the origin's name, and an entry of that level must have the same outcome on every node.
    pub(super) fn allows_at_level(&self, principal: &Principal, right: Right, resource: Resource<'_>) -> bool {
        let by_name = || {
            let origin = self.topic_that_is(resource).and_then(|topic| topic.name_of_origin());
            origin.is_some_and(|origin| self.access.allows(principal, right, Resource::Topic(&origin)))
        };
        self.allows(principal, right, resource) || (self.level < FeatureLevel::V2 && by_name())
    }

    fn also_for_origin(&self, resource: Resource<'_>, holds: impl Fn(Resource<'_>) -> bool) -> bool {
        let origin = || self.origin_of(self.topic_that_is(resource)?);
        holds(resource) || origin().is_some_and(|origin| holds(Resource::Topic(&origin.name)))
    }

    fn topic_that_is(&self, resource: Resource<'_>) -> Option<&Arc<Topic>> {
        let Resource::Topic(name) = resource else { return None };
        self.topics.get(name)
    }

    pub(super) fn change_access(&mut self, change: Change) -> Result<()> {
        // On a copy, so that a refusal halfway changes nothing.
        let mut access = Access::clone(&self.access);
        match change {
            Change::CreateUser { name, id, home, certificate } => {
                self.check_tenant(home.tenant())?;
                self.check_share(home.tenant(), Limit::Users, usize::from(access.user(&name).is_err()))?;
                access
                    .create(User { name, id, home, certificates: Vec::new(), grants: BTreeSet::new() }, certificate)?;
            }
            Change::RenewUser { name, id, certificate, replace } => {
                access.certify(&name, id, certificate, if replace { 1 } else { MAX_CERTIFICATES_PER_USER })?;
            }
            Change::RevokeUser { name, id } => access.revoke(&name, id),
            Change::Grant(grants) => self.grant_in(&mut access, grants)?,
            Change::GrantByIds { grants, ids } => {
                ids.iter().try_for_each(|(name, id)| access.check_id(name, *id))?;
                self.grant_in(&mut access, grants)?;
            }
            Change::Withdraw(grants) => {
                for (name, grant) in grants {
                    access.edit(&name).map(|user| user.grants.remove(&grant)).ok();
                }
            }
        }
        self.access = Arc::new(access);
        Ok(())
    }

    fn grant_in(&self, access: &mut Access, grants: Vec<(UserName, Grant)>) -> Result<()> {
        let mut tenants = grants.iter().filter_map(|(_, grant)| grant.scope.tenant());
        tenants.try_for_each(|tenant| self.check_tenant(tenant))?;
        let mut added = BTreeMap::<_, usize>::new();
        for (name, grant) in &grants {
            if access.grant(name, grant, self.level)?
                && let Some(tenant) = grant.scope.tenant()
            {
                *added.entry(tenant).or_default() += 1;
            }
        }
        if access.users().map(|user| user.grants.len()).sum::<usize>() > MAX_GRANTS {
            return Err(too_many_grants("the cluster", MAX_GRANTS));
        }
        added.into_iter().try_for_each(|(tenant, added)| self.check_share(tenant, Limit::Grants, added))
    }
}
