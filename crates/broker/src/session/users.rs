//! Users, as far as the caller may see and change them.

use std::sync::Arc;

use flotilla_base::{Denial, FeatureLevel, Fingerprint, Home, Result};
use flotilla_host as host;
use flotilla_metadata::{
    Command, Topic,
    access::{Certificate, Change, Grant, Grantee, Principal, Resource, Right, User, UserName},
};
use flotilla_replication::rpc::ELECTION_PATIENCE;

use super::Session;

/// What one principal may use.
pub struct Catalog {
    pub principal: Principal,
    pub home: Home,
    /// Sorted by the names that the principal knows.
    pub topics: Vec<(Arc<Topic>, Vec<Right>)>,
    pub grants: Vec<(Grantee, Grant)>,
}

/// A certificate that is to become a user's.
pub struct NewCertificate {
    pub fingerprint: Fingerprint,
    pub expires_ms: i64,
    /// Whether its holder's access ends with it. Otherwise the holder may renew it for ever.
    pub is_end_set: bool,
}

impl Session {
    /// When the caller's access ends, if an end was set for it.
    pub fn end_ms(&self) -> Option<i64> {
        let imposed = self
            .permit()
            .manage_users()
            .controller
            .metadata()
            .access
            .user_of(self.principal())
            .and_then(|user| user.imposed_end_ms());
        self.end_ms.into_iter().chain(imposed).min()
    }

    /// With no home, the user gets the caller's.
    pub async fn create_user(
        &self,
        name: UserName,
        home: Option<Home>,
        certificate: NewCertificate,
    ) -> Result<Arc<User>> {
        let home = home.unwrap_or_else(|| self.home().clone());
        self.permit().change_tenant(home.tenant())?;
        let certificate = self.vouch_for(certificate)?;
        let what = format!("create user {name} in {home}, with certificate {}", certificate.fingerprint);
        self.change(what, Change::CreateUser { name: name.clone(), id: host::random(), home, certificate }).await?;
        self.managed_user(&name).await
    }

    /// The caller, and the users of the tenants that it is an admin of.
    pub async fn users(&self) -> Vec<Arc<User>> {
        self.permit()
            .manage_users()
            .controller
            .recent_metadata()
            .await
            .access
            .users()
            .filter(|user| self.manages(user))
            .cloned()
            .collect()
    }

    pub async fn renew_user(&self, name: &UserName, certificate: NewCertificate, replace: bool) -> Result<Arc<User>> {
        let parts = self.permit().manage_users();
        let user = self.managed_user(name).await?;
        // Whoever renews a user can act as it.
        if !self.is(&user) && !user.grants.iter().all(|grant| self.may(Right::Admin, grant.scope.owner())) {
            let advice = format!(
                "the user can renew itself, or `flotilla acl list --user {name}` shows the grants from other tenants, \
                 which `flotilla acl revoke` drops"
            );
            return Err(
                self.deny(Denial::Cluster, format_args!("renewing user {name}, who has rights elsewhere: {advice}"))
            );
        }
        // A node of the last release would not store the mark.
        let is_end_imposed = certificate.is_end_set
            && (!self.is(&user) || user.imposed_end_ms().is_some())
            && parts.controller.metadata().level >= FeatureLevel::V2;
        let certificate = Certificate { is_end_imposed, ..self.vouch_for(certificate)? };
        let what = format!("renew user {name}, with certificate {}", certificate.fingerprint);
        self.change(what, Change::RenewUser { name: name.clone(), id: user.id, certificate, replace }).await?;
        parts.controller.catch_up(ELECTION_PATIENCE).await?;
        parts.controller.metadata().access.user(name).cloned()
    }

    pub async fn revoke_user(&self, name: &UserName) -> Result<()> {
        let user = self.managed_user(name).await?;
        let is_cluster_wide = user.grants.iter().any(|grant| grant.scope.tenant().is_none());
        if is_cluster_wide { self.permit().change_cluster() } else { self.permit().change_tenant(user.home.tenant()) }?;
        self.change(format!("revoke user {name}"), Change::RevokeUser { name: name.clone(), id: user.id }).await
    }

    /// The caller's own, or that part of another user's which the caller may see too.
    pub async fn catalog(&self, user: Option<&UserName>) -> Result<Catalog> {
        let principal = match user {
            Some(name) => self.managed_user(name).await?.principal(),
            None => self.principal().clone(),
        };
        let (mut topics, metadata) = (self.topics().await, self.permit().manage_users().controller.metadata());
        let home = metadata.access.home_of(&principal);
        topics.sort_by(|a, b| a.name.relative_to(&home).cmp(b.name.relative_to(&home)));
        let with_rights = |topic: Arc<Topic>| {
            let is_held = |right: &Right| metadata.allows(&principal, *right, Resource::Topic(&topic.name));
            let rights: Vec<_> = Right::ALL.into_iter().filter(is_held).collect();
            (!rights.is_empty()).then_some((topic, rights))
        };
        let topics = topics.into_iter().filter_map(with_rights).collect();
        let grants = metadata.access.user_of(&principal).into_iter().flat_map(|it| self.visible_grants(it)).collect();
        Ok(Catalog { principal, home, topics, grants })
    }

    /// Whoever registers a certificate may hold its key. So a caller whose access ends can register none that outlasts
    /// that end, for itself or for another user, whatever its rights.
    fn vouch_for(&self, certificate: NewCertificate) -> Result<Certificate> {
        let NewCertificate { fingerprint, expires_ms, is_end_set } = certificate;
        if self.end_ms().is_some_and(|end_ms| expires_ms > end_ms || !is_end_set) {
            let advice =
                "use the newest credentials and leave out --valid-for, or ask an admin whose access lasts longer";
            let what = format!("a certificate that outlasts the end that was set for its own: {advice}");
            return Err(self.deny(Denial::Cluster, what));
        }
        Ok(Certificate { fingerprint, expires_ms, is_end_imposed: false })
    }

    /// Only a cluster admin learns whether a user whom it cannot have exists.
    async fn managed_user(&self, name: &UserName) -> Result<Arc<User>> {
        let parts = self.permit().manage_users();
        parts.controller.catch_up(ELECTION_PATIENCE).await?;
        match parts.controller.metadata().access.user(name) {
            Ok(user) if self.manages(user) => Ok(user.clone()),
            Err(unknown) if self.may(Right::Admin, Resource::Cluster) => Err(unknown),
            _ => Err(self.deny(Denial::Cluster, format_args!("access to user {name}, if there is one"))),
        }
    }

    pub(super) fn manages(&self, user: &User) -> bool {
        self.is(user) || self.may(Right::Admin, Resource::Tenant(user.home.tenant()))
    }

    pub(super) fn is(&self, user: &User) -> bool {
        *self.principal() == user.principal()
    }

    async fn change(&self, what: String, change: Change) -> Result<()> {
        self.administer(self.permit().manage_users(), what, Command::Access(change)).await
    }
}
