//! How tenants are made, changed and deleted.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use flotilla_base::{ErrorKind, FeatureLevel, Result, check_scope_name, limits::MAX_TENANTS, quoted};

use super::check_description;
use crate::{
    Metadata, Topic,
    tenant::{Action, Change, Convention, DEFAULT_TENANT, DefaultsChange, Tenant, TenantChange},
};

impl Metadata {
    /// Fails with `NotFound` unless the tenant exists.
    pub fn check_tenant(&self, name: &str) -> Result<()> {
        self.tenant(name).map(drop)
    }

    pub fn tenant(&self, name: &str) -> Result<&Arc<Tenant>> {
        check_scope_name("tenant", name)?;
        self.tenants.by_name.get(name).ok_or_else(|| {
            let step = format!("a cluster admin makes it with `flotilla tenant create {name}`");
            ErrorKind::NotFound.with(format!("tenant {name} does not exist: {step}"))
        })
    }

    pub fn topics_of(&self, tenant: &str) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics.values().filter(move |topic| topic.name.tenant() == tenant)
    }

    /// Fails while the cluster is at a feature level that has no shares.
    pub fn require_shares(&self) -> Result<()> {
        self.require_level(FeatureLevel::V2, "a tenant's share")
    }

    pub(super) fn change_tenants(&mut self, Change { token, action }: Change) -> Result<()> {
        if self.recent_changes.contains(&token) {
            return Ok(());
        }
        match action {
            Action::Create { name, change } => {
                self.check_new_tenant(&name)?;
                self.put_tenant(name, Tenant::default(), change)?;
            }
            Action::Alter { name, change } => {
                self.put_tenant(name.clone(), Tenant::clone(self.tenant(&name)?), change)?
            }
            Action::Delete { name } => self.delete_tenant(&name)?,
            Action::AlterClusterDefaults(change) => {
                self.tenants.defaults = self.changed_defaults(&self.tenants.defaults, change, &Default::default())?;
            }
            Action::RecordEnvironment { name, tenants } => self.record_environment(name, tenants)?,
        }
        self.remember(token);
        Ok(())
    }

    fn check_new_tenant(&self, name: &str) -> Result<()> {
        check_scope_name("tenant", name)?;
        if self.tenants.by_name.contains_key(name) {
            let step = "`flotilla tenant alter` changes it";
            return Err(ErrorKind::AlreadyExists.with(format!("tenant {name} already exists: {step}")));
        }
        if self.tenants.by_name.len() >= MAX_TENANTS {
            return Err(ErrorKind::Limit.with(format!("the cluster has its limit of {MAX_TENANTS} tenants")));
        }
        Ok(())
    }

    fn put_tenant(&mut self, name: String, mut tenant: Tenant, change: TenantChange) -> Result<()> {
        if let Some(description) = change.description {
            check_description(&description)?;
            tenant.description = description;
        }
        if let Some(text) = change.convention {
            tenant.convention = if text.is_empty() { None } else { Some(Convention::parse(&text)?) };
        }
        if change.defaults != DefaultsChange::default() {
            tenant.defaults = self.changed_defaults(&tenant.defaults, change.defaults, &self.tenants.defaults)?;
        }
        if let Some(percent) = change.share_percent {
            self.require_shares()?;
            if percent > 100 {
                return Err(ErrorKind::InvalidRequest.with(format!("a share is at most 100%, and not {percent}%")));
            }
            tenant.share_percent = Some(percent).filter(|percent| *percent > 0);
        }
        if change.remove_quota || change.quota_bytes.is_some() {
            tenant.quota_bytes = change.quota_bytes;
            self.impose_quota(&name, tenant.quota_bytes)?;
        }
        self.tenants.by_name.insert(name, Arc::new(tenant));
        Ok(())
    }

    fn delete_tenant(&mut self, name: &str) -> Result<()> {
        self.check_tenant(name)?;
        let refuse = |why: String| Err(ErrorKind::Conflict.with(format!("tenant {name} cannot be deleted: {why}")));
        if name == DEFAULT_TENANT {
            return refuse("bare names lie in it".to_owned());
        }
        if let Some(topic) = self.topics_of(name).next() {
            return refuse(format!("delete its topics first, such as {}", quoted(topic.name.full())));
        }
        if let Some(processor) = self.processors.keys().find(|processor| processor.tenant() == name) {
            return refuse(format!("delete its processors first, such as {}", quoted(processor.full())));
        }
        if self.access.has_users_in(name) {
            return refuse("revoke the users whose home it is first".to_owned());
        }
        Arc::make_mut(&mut self.access).forget_tenant(name);
        self.stop_processors_using(name);
        self.tenants.by_name.remove(name);
        Ok(())
    }

    fn record_environment(&mut self, environment: String, tenants: Option<Vec<String>>) -> Result<()> {
        check_scope_name("environment", &environment)?;
        for (name, tenant) in &mut self.tenants.by_name {
            match &tenants {
                Some(named) if named.contains(name) => Arc::make_mut(tenant).environment = Some(environment.clone()),
                None if tenant.environment.is_some() => Arc::make_mut(tenant).environment = None,
                _ => {}
            }
        }
        if tenants.is_none() {
            self.tenants.environment = Some(environment);
        }
        Ok(())
    }
}
