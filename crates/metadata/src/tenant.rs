//! Tenants, and the changes to them.

mod convention;
mod defaults;
mod share;

use std::{collections::BTreeMap, sync::Arc};

use flotilla_base::TopicId;
use serde::{Deserialize, Serialize};

pub use self::{
    convention::Convention,
    defaults::{DefaultsChange, TopicDefaults},
    share::{Limit, Usage, parse_share},
};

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
    /// How much of each cluster-wide limit it may use, if a cluster admin has said. See [`crate::Metadata::share_of`].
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

/// What some topics reserve together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Reservations {
    pub bytes: u64,
    /// These have no size bound, and so may take any amount on top.
    pub unbounded_topics: usize,
}
