//! Tenants, and the rules that their topics must pass.
//!
//! **In a tenant with a quota, every topic has a size bound, and the reservations fit the quota.** Each command that
//! could break that is checked when the controller applies it, so it holds however requests race.

mod convention;
mod defaults;
mod quota;
mod share;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

pub use self::{
    convention::Convention,
    defaults::{DefaultsChange, TopicDefaults},
    quota::Reservations,
    share::{Limit, Usage, parse_share},
};
use flotilla_base::{ErrorKind, FeatureLevel, Result, TopicId, check_scope_name, limits::MAX_TENANTS, quoted};

use crate::{Metadata, Topic, command::check_description};

/// It exists from the founding, and holds the bare names of callers who have no home of their own.
pub const DEFAULT_TENANT: &str = "default";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tenants {
    pub by_name: BTreeMap<String, Arc<Tenant>>,
    /// The cluster's, which a tenant's own come before.
    pub defaults: TopicDefaults,
    /// What `apply` last gave the cluster.
    pub environment: Option<String>,
}

impl Default for Tenants {
    fn default() -> Self {
        let by_name = [(DEFAULT_TENANT.to_owned(), Arc::default())].into();
        Self { by_name, defaults: TopicDefaults::default(), environment: None }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tenant {
    pub description: String,
    pub quota_bytes: Option<u64>,
    pub convention: Option<Convention>,
    pub defaults: TopicDefaults,
    /// What its own admin has applied since the cluster's environment was recorded.
    pub environment: Option<String>,
    /// How much of each cluster-wide limit it may use, if a cluster admin has said. See [`Metadata::share_of`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share_percent: Option<u32>,
}

/// What is `None` stays as it is.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TenantChange {
    pub description: Option<String>,
    pub quota_bytes: Option<u64>,
    pub remove_quota: bool,
    /// Empty removes it.
    pub convention: Option<String>,
    pub defaults: DefaultsChange,
    /// 0 goes back to the default share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share_percent: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    /// Random. It lets a retried command be told from a second one.
    pub token: TopicId,
    pub action: Action,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Action {
    Create {
        name: String,
        change: TenantChange,
    },
    Alter {
        name: String,
        change: TenantChange,
    },
    Delete {
        name: String,
    },
    AlterClusterDefaults(DefaultsChange),
    /// For some tenants, or with `None` for the whole cluster.
    RecordEnvironment {
        name: String,
        tenants: Option<Vec<String>>,
    },
}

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

    pub(crate) fn change_tenants(&mut self, Change { token, action }: Change) -> Result<()> {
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
