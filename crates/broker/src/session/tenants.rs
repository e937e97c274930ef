//! Tenants, their quotas and shares, and the defaults of their topics.

mod rehearsal;

use std::{collections::BTreeSet, sync::Arc};

use flotilla_base::{ErrorKind, Home, Result, Settings, TopicId, check_scope_name, quoted};
use flotilla_host as host;
use flotilla_metadata::{
    Command, Metadata, Topic,
    access::{Resource, Right},
    tenant::{Action, Change, DefaultsChange, Reservations, Tenant, TenantChange, TopicDefaults, Usage},
};

use crate::parts::Parts;

pub use self::rehearsal::{Effect, Outline, Rehearsal, Step, TopicStep};
use flotilla_partition::Partition;

use super::Session;

#[derive(Debug)]
pub struct TenantSummary {
    pub name: String,
    pub tenant: Arc<Tenant>,
    pub topics: usize,
    pub reserved: Reservations,
    /// How much of each cluster-wide limit it may use, whether that was given or is the default.
    pub share_percent: u32,
    pub usage: Vec<Usage>,
}

#[derive(Debug)]
pub struct TenantContents {
    pub summary: TenantSummary,
    /// Each with what it holds over all replicas, unless a partition has no leader to say.
    pub topics: Vec<(Arc<Topic>, Option<u64>)>,
    /// The components that users live in.
    pub homes: BTreeSet<Home>,
}

/// The environments that `apply` has recorded.
#[derive(Debug)]
pub struct Environments {
    pub cluster: Option<String>,
    pub administers_cluster: bool,
    /// The tenants that the caller administers, each with any environment of its own.
    pub tenants: Vec<(String, Option<String>)>,
}

impl Session {
    /// The tenants that the caller may read, sorted by name.
    pub async fn tenants(&self) -> Result<Vec<TenantSummary>> {
        let metadata = self.permit().list_tenants().controller.current_metadata().await?;
        Ok(self.summaries(&metadata))
    }

    /// The same as this node last heard, which needs no quorum.
    pub fn known_tenants(&self) -> Vec<TenantSummary> {
        self.summaries(&self.permit().list_tenants().controller.metadata())
    }

    pub async fn describe_tenant(&self, name: &str) -> Result<TenantContents> {
        let metadata = self.readable_tenant(name).await?;
        let summary = summarize(&metadata, name)?;
        let partitions: Vec<_> = metadata.topics_of(name).flat_map(Partition::all).collect();
        let mut extents = self.extents(&partitions).await.into_iter();
        let with_use = |topic: &Arc<Topic>| {
            let own: Vec<_> = extents.by_ref().take(topic.partitions.len()).collect();
            let bytes: Option<u64> = own.into_iter().map(|extent| Some(extent?.size_bytes)).sum();
            (topic.clone(), bytes.map(|bytes| bytes * topic.replication_factor as u64))
        };
        let topics = metadata.topics_of(name).map(with_use).collect();
        let homes = metadata.access.users().map(|user| &user.home).filter(|home| home.tenant() == name);
        Ok(TenantContents { summary, topics, homes: homes.cloned().collect() })
    }

    pub async fn create_tenant(&self, name: &str, change: TenantChange) -> Result<TenantSummary> {
        self.act(Action::Create { name: name.to_owned(), change }).await?;
        summarize(&*self.permit().list_tenants().controller.current_metadata().await?, name)
    }

    pub async fn alter_tenant(&self, name: &str, change: TenantChange) -> Result<TenantSummary> {
        self.act(Action::Alter { name: name.to_owned(), change }).await?;
        summarize(&*self.permit().list_tenants().controller.current_metadata().await?, name)
    }

    /// Refused while it has topics or users.
    pub async fn delete_tenant(&self, name: &str) -> Result<()> {
        self.act(Action::Delete { name: name.to_owned() }).await?;
        self.pause_processors_using(name).await
    }

    /// What a tenant, or else the cluster, has set, and then what a new topic there gets.
    pub async fn topic_defaults(&self, tenant: Option<&str>) -> Result<(TopicDefaults, TopicDefaults)> {
        let Some(name) = tenant else {
            let metadata = self.permit().list_tenants().controller.current_metadata().await?;
            return Ok((metadata.tenants.defaults.clone(), metadata.defaults_in(None)));
        };
        let metadata = self.readable_tenant(name).await?;
        let tenant = metadata.tenant(name)?;
        Ok((tenant.defaults.clone(), metadata.defaults_in(Some(tenant))))
    }

    pub async fn alter_cluster_defaults(&self, change: DefaultsChange) -> Result<()> {
        self.act(Action::AlterClusterDefaults(change)).await
    }

    pub async fn environments(&self) -> Result<Environments> {
        let metadata = self.permit().list_tenants().controller.current_metadata().await?;
        let own = metadata.tenants.by_name.iter().filter(|(name, _)| self.may(Right::Admin, Resource::Tenant(name)));
        Ok(Environments {
            cluster: metadata.tenants.environment.clone(),
            administers_cluster: self.may(Right::Admin, Resource::Cluster),
            tenants: own.map(|(name, tenant)| (name.clone(), tenant.environment.clone())).collect(),
        })
    }

    /// For some tenants, or with none for the whole cluster.
    pub async fn record_environment(&self, name: String, tenants: Vec<String>) -> Result<()> {
        let tenants = Some(Vec::from_iter(BTreeSet::from_iter(tenants))).filter(|tenants| !tenants.is_empty());
        self.act(Action::RecordEnvironment { name, tenants }).await
    }

    /// A topic that is not trimmed to its size may not give up a reservation that its records still take. The
    /// controller cannot check that, because only leaders know sizes.
    pub(super) async fn check_holdings(&self, topic: &Arc<Topic>, before: &Settings, after: &Settings) -> Result<()> {
        let is_lower = |new: &u64| before.size_bound().is_some_and(|old| *new < old);
        let Some(limit) = after.full_at_bytes().filter(is_lower) else { return Ok(()) };
        let metadata = self.permit().find_topics().controller.metadata();
        let topics = metadata.retired_of(topic).into_iter().chain([topic]);
        let partitions: Vec<_> = topics.flat_map(Partition::all).collect();
        let extents = self.extents(&partitions).await;
        match extents.into_iter().flatten().map(|extent| extent.size_bytes).max() {
            Some(size) if size > limit => Err(ErrorKind::Conflict.with(format!(
                "a partition of topic {} holds {size} bytes, and this topic is not trimmed to fit: \
                 trim it or delete keys before lowering retention.bytes to {limit}",
                topic.name
            ))),
            _ => Ok(()),
        }
    }

    async fn act(&self, action: Action) -> Result<()> {
        let parts = self.authorize_action(&action)?;
        // A node of the last release would drop the share and apply the rest, so the entry must not be proposed.
        if matches!(&action, Action::Create { change, .. } | Action::Alter { change, .. } if change.share_percent.is_some())
        {
            parts.controller.current_metadata().await?.require_shares()?;
        }
        self.administer(parts, in_words(&action), command_for(action.normalized()?)).await
    }

    /// Rights are checked before existence, so that a refusal tells nothing about a tenant.
    fn authorize_action(&self, action: &Action) -> Result<&Parts> {
        let admin_of = |name: &String| {
            check_scope_name("tenant", name)?;
            self.permit().change_tenant(name)
        };
        let moves_limits = |change: &TenantChange| {
            change.quota_bytes.is_some() || change.remove_quota || change.share_percent.is_some()
        };
        match action {
            Action::Alter { name, change } if !moves_limits(change) => admin_of(name),
            Action::RecordEnvironment { tenants: Some(tenants), .. } => {
                // `None` stands for the whole cluster. An empty list is taken to need the same right.
                let mut permits = tenants.iter().map(admin_of);
                let first = permits.next().unwrap_or_else(|| self.permit().change_cluster())?;
                permits.try_fold(first, |_, next| next)
            }
            _ => self.permit().change_cluster(),
        }
    }

    async fn readable_tenant(&self, name: &str) -> Result<Arc<Metadata>> {
        check_scope_name("tenant", name)?;
        let parts = self.permit().describe_tenant(name)?;
        parts.controller.current_metadata().await
    }

    fn summaries(&self, metadata: &Metadata) -> Vec<TenantSummary> {
        let all = metadata.usage_by_tenant().into_iter();
        let readable = all.filter(|(name, _)| self.may(Right::Read, Resource::Tenant(name)));
        readable.filter_map(|(name, usage)| summarize_with(metadata, name, usage).ok()).collect()
    }
}

fn summarize(metadata: &Metadata, name: &str) -> Result<TenantSummary> {
    summarize_with(metadata, name, metadata.usage_by_tenant().remove(name).unwrap_or_default())
}

fn summarize_with(metadata: &Metadata, name: &str, usage: Vec<Usage>) -> Result<TenantSummary> {
    let (tenant, topics) = (metadata.tenant(name)?.clone(), Vec::from_iter(metadata.topics_of(name)));
    let (name, share_percent) = (name.to_owned(), metadata.share_percent(name));
    Ok(TenantSummary { name, tenant, topics: topics.len(), reserved: Reservations::of(topics), share_percent, usage })
}

fn command_for(action: Action) -> Command {
    Command::Tenants(Change { token: TopicId::from_random(host::random()), action })
}

fn in_words(action: &Action) -> String {
    let quota = |change: &TenantChange| match (change.quota_bytes, change.remove_quota) {
        (Some(bytes), _) => format!(", with a storage quota of {bytes} bytes"),
        (None, true) => ", with no storage quota".to_owned(),
        (None, false) => String::new(),
    };
    let share = |change: &TenantChange| match change.share_percent {
        Some(0) => ", with the default share".to_owned(),
        Some(percent) => format!(", with a share of {percent}%"),
        None => String::new(),
    };
    match action {
        Action::Create { name, change } => format!("create tenant {}{}{}", quoted(name), quota(change), share(change)),
        Action::Alter { name, change } => format!("alter tenant {}{}{}", quoted(name), quota(change), share(change)),
        Action::Delete { name } => format!("delete tenant {}", quoted(name)),
        Action::AlterClusterDefaults(_) => "alter the cluster's topic defaults".to_owned(),
        Action::RecordEnvironment { name, .. } => format!("record the environment {}", quoted(name)),
    }
}
