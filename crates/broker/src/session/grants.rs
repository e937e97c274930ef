//! Grants, as far as the caller may see and change them.
//!
//! A caller knows itself, and the users of the tenants that it is an admin of, by their bare names. Any other user it
//! knows as `TENANT/NAME`.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_base::{ErrorKind, FeatureLevel, Result};
use flotilla_metadata::{
    Command, Metadata,
    access::{Change, Grant, Grantee, MAX_GRANTS_PER_USER, Resource, Right, Scope, User, UserName},
};

use super::Session;

impl Session {
    /// All of them, or none.
    pub async fn grant(&self, grants: Vec<(Grantee, Grant)>) -> Result<()> {
        let parts = self.permit().manage_users();
        let command = self.vet_grants(&*parts.controller.current_metadata().await?, &grants)?;
        self.administer(parts, format!("grant {}", listed(&grants)), command).await
    }

    /// All of them, or none. One that does not exist is an error, because a slip would leave the right in place.
    pub async fn withdraw(&self, grants: Vec<(Grantee, Grant)>) -> Result<()> {
        let parts = self.permit().manage_users();
        let command = self.vet_withdrawals(&*parts.controller.current_metadata().await?, &grants)?;
        self.administer(parts, format!("withdraw {}", listed(&grants)), command).await
    }

    /// Refuses a caller who may not withdraw all of these.
    pub fn check_withdrawal(&self, grants: &[(Grantee, Grant)]) -> Result<()> {
        let metadata = self.permit().manage_users().controller.metadata();
        grants.iter().try_for_each(|(grantee, grant)| {
            let may_drop = user_named(&metadata, grantee).is_some_and(|user| self.may_drop(user, grant));
            if may_drop { Ok(()) } else { self.permit().change_grants(&grant.scope).map(drop) }
        })
    }

    /// The caller's own, and those that it could withdraw.
    pub async fn grants(&self) -> Vec<(Grantee, Grant)> {
        self.permit()
            .manage_users()
            .controller
            .recent_metadata()
            .await
            .access
            .users()
            .flat_map(|user| self.visible_grants(user))
            .collect()
    }

    /// The same user as [`Self::grants`] spells it, which is without its tenant if the caller needs none.
    pub fn as_listed(&self, grantee: Grantee) -> Grantee {
        let is_own = user_named(&self.permit().manage_users().controller.metadata(), &grantee)
            .is_some_and(|user| self.manages(user));
        if is_own { grantee.name.into() } else { grantee }
    }

    pub(super) fn visible_grants(&self, user: &User) -> Vec<(Grantee, Grant)> {
        let grantee = if self.manages(user) { user.name.clone().into() } else { Grantee::with_tenant(user) };
        let is_visible =
            |grant: &&Grant| self.is(user) || self.may(Right::Admin, grant.scope.owner()) || self.may_drop(user, grant);
        user.grants.iter().filter(is_visible).map(|grant| (grantee.clone(), grant.clone())).collect()
    }

    /// The command that gives grants, if the caller may.
    pub(super) fn vet_grants(&self, metadata: &Metadata, grants: &[(Grantee, Grant)]) -> Result<Command> {
        check_count(grants)?;
        grants.iter().try_for_each(|(_, grant)| self.permit().change_grants(&grant.scope).map(drop))?;
        // A node of the last release could not read the command.
        if grants.iter().any(|(_, grant)| matches!(grant.scope, Scope::TransactionalIds(_))) {
            metadata.require_level(FeatureLevel::V2, "a grant on a transactional id")?;
        }
        let identify =
            |(grantee, _): &(Grantee, Grant)| self.id_of(metadata, grantee).map(|id| (grantee.name.clone(), id));
        let ids = grants.iter().map(identify).collect::<Result<BTreeMap<_, _>>>()?;
        let (grants, has_ids) = (by_name(grants), metadata.level >= FeatureLevel::V2);
        Ok(Command::Access(if has_ids { Change::GrantByIds { grants, ids } } else { Change::Grant(grants) }))
    }

    /// The command that withdraws grants, if the caller may. A bare name will do for any user, since that gives nothing.
    pub(super) fn vet_withdrawals(&self, metadata: &Metadata, grants: &[(Grantee, Grant)]) -> Result<Command> {
        check_count(grants)?;
        self.check_withdrawal(grants)?;
        for (grantee, grant) in grants {
            if !user_named(metadata, grantee).is_some_and(|user| user.grants.contains(grant)) {
                return Err(ErrorKind::NotFound.with(format!("user {grantee} has no grant of {grant}")));
            }
        }
        Ok(Command::Access(Change::Withdraw(by_name(grants))))
    }

    /// A bare name of another tenant's user is refused in the same words as a name that nobody has.
    fn id_of(&self, metadata: &Metadata, grantee: &Grantee) -> Result<u64> {
        let is_bare = grantee.tenant.is_none();
        let user = user_named(metadata, grantee).filter(|user| !is_bare || self.manages(user));
        user.map(|user| user.id).ok_or_else(|| {
            let advice = match is_bare && !self.may(Right::Admin, Resource::Cluster) {
                true => format!(" in your tenant: write another tenant's user as TENANT/{grantee}"),
                false => String::new(),
            };
            ErrorKind::NotFound.with(format!("user {grantee} does not exist{advice}"))
        })
    }

    /// The admin of a user's home sees, and may drop, what other tenants have granted to that user.
    fn may_drop(&self, user: &User, grant: &Grant) -> bool {
        user.foreign_tenant_of(grant).is_some() && self.may(Right::Admin, Resource::Tenant(user.home.tenant()))
    }
}

fn user_named<'a>(metadata: &'a Metadata, grantee: &Grantee) -> Option<&'a Arc<User>> {
    metadata.access.user(&grantee.name).ok().filter(|user| grantee.finds(&Grantee::with_tenant(user)))
}

fn check_count(grants: &[(Grantee, Grant)]) -> Result<()> {
    if !(1..=MAX_GRANTS_PER_USER).contains(&grants.len()) {
        return Err(ErrorKind::InvalidRequest.with(format!("a request takes 1 to {MAX_GRANTS_PER_USER} grants")));
    }
    Ok(())
}

fn by_name(grants: &[(Grantee, Grant)]) -> Vec<(UserName, Grant)> {
    grants.iter().map(|(grantee, grant)| (grantee.name.clone(), grant.clone())).collect()
}

fn listed(grants: &[(Grantee, Grant)]) -> String {
    grants.iter().map(|(user, grant)| format!("{user} {grant}")).collect::<Vec<_>>().join(", ")
}
