//! The changes to users and grants. Each is safe to repeat.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_base::{Error, ErrorKind, FeatureLevel, Home, Result};
use serde::{Deserialize, Serialize};

use super::{Access, Certificate, Grant, User, UserName};

pub const MAX_USERS: usize = 5_000;
/// Over all users.
pub const MAX_GRANTS: usize = 20_000;
/// Every request goes through its user's grants. Those on each other tenant than the user's own are counted apart, so
/// that no tenant can fill the user of another.
pub const MAX_GRANTS_PER_USER: usize = 500;
/// A renewal beyond this many ends the oldest.
pub const MAX_CERTIFICATES_PER_USER: usize = 4;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Change {
    CreateUser {
        name: UserName,
        id: u64,
        home: Home,
        certificate: Certificate,
    },
    /// With `replace`, the earlier certificates end at once.
    RenewUser {
        name: UserName,
        id: u64,
        certificate: Certificate,
        replace: bool,
    },
    RevokeUser {
        name: UserName,
        id: u64,
    },
    /// All of them, or none.
    Grant(Vec<(UserName, Grant)>),
    Withdraw(Vec<(UserName, Grant)>),
    /// A `Grant` that fails if a user does not have the given id, because another has taken the name since the request
    /// was authorized. It needs feature level 2.
    GrantByIds {
        grants: Vec<(UserName, Grant)>,
        ids: BTreeMap<UserName, u64>,
    },
}

impl Access {
    pub(crate) fn create(&mut self, user: User, certificate: Certificate) -> Result<()> {
        let (name, id) = (user.name.clone(), user.id);
        match self.users.get(&name) {
            // With the same certificate, it is a client that did not get its answer.
            Some(present)
                if present.id == id || (present.home == user.home && present.certificates == [certificate.clone()]) =>
            {
                Ok(())
            }
            Some(_) => Err(ErrorKind::AlreadyExists.with(format!("user {name} already exists"))),
            None if self.users.len() >= MAX_USERS => {
                Err(ErrorKind::Limit.with(format!("the cluster has its limit of {MAX_USERS} users")))
            }
            None => {
                self.users.insert(name.clone(), Arc::new(user));
                self.certify(&name, id, certificate, 1)
            }
        }
    }

    pub(crate) fn certify(&mut self, name: &UserName, id: u64, certificate: Certificate, keep: usize) -> Result<()> {
        if self.holders.insert(certificate.fingerprint.clone(), name.clone()).is_some_and(|holder| holder != *name) {
            return Err(ErrorKind::Conflict.with("the certificate belongs to another user"));
        }
        self.check_id(name, id)?;
        let user = self.edit(name)?;
        user.certificates.retain(|earlier| earlier.fingerprint != certificate.fingerprint);
        user.certificates.insert(0, certificate);
        for ended in user.certificates.split_off(keep.min(user.certificates.len())) {
            self.holders.remove(&ended.fingerprint);
        }
        Ok(())
    }

    pub(crate) fn revoke(&mut self, name: &UserName, id: u64) {
        if self.users.get(name).is_some_and(|user| user.id == id) {
            self.users.remove(name);
            self.holders.retain(|_, holder| holder != name);
        }
    }

    /// Returns whether the grant is new.
    pub(crate) fn grant(&mut self, name: &UserName, grant: &Grant, level: FeatureLevel) -> Result<bool> {
        let user = self.edit(name)?;
        let is_new = user.grants.insert(grant.clone());
        let budget = user.foreign_tenant_of(grant);
        let counts = |other: &&Grant| level < FeatureLevel::V2 || user.foreign_tenant_of(other) == budget;
        if user.grants.len() > MAX_GRANTS_PER_USER && user.grants.iter().filter(counts).count() > MAX_GRANTS_PER_USER {
            return Err(too_many_grants(&format!("user {name}"), MAX_GRANTS_PER_USER));
        }
        Ok(is_new)
    }

    pub(crate) fn check_id(&self, name: &UserName, id: u64) -> Result<()> {
        if self.user(name)?.id != id {
            return Err(ErrorKind::NotFound.with(format!("user {name} was revoked, and another has taken the name")));
        }
        Ok(())
    }

    pub(crate) fn edit(&mut self, name: &UserName) -> Result<&mut User> {
        self.user(name)?;
        Ok(Arc::make_mut(self.users.get_mut(name).expect("it was just found")))
    }
}

pub(crate) fn too_many_grants(who: &str, limit: usize) -> Error {
    ErrorKind::Limit.with(format!("{who} would pass the limit of {limit} grants: grant on prefixes"))
}
