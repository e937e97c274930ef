//! Tenants and what lies in them, to people and as JSON.

use std::{collections::BTreeMap, fmt};

use anyhow::{Result, ensure};
use flotilla_base::units::format_round_size;
use flotilla_metadata::tenant::Limit;
use flotilla_proto::v1::{self, DescribeTenantResponse, TopicStorage};
use serde::Serialize;

use super::Scope;
use crate::ui::output::{Table, count, known, or_dash};

/// A tenant, or a product or component with its tenant's quota and convention.
#[derive(Serialize)]
pub struct Summary {
    name: String,
    description: String,
    naming_convention: Option<String>,
    naming_example: Option<String>,
    topics: u32,
    quota_bytes: Option<u64>,
    reserved_bytes: u64,
    /// These have no size limit, and are not in `reserved_bytes`.
    unbounded_topics: u32,
    /// What the tenant's topics have not reserved.
    available_bytes: Option<u64>,
    /// How much of each limit of the whole cluster the tenant may use. A node of release 0.1 does not say.
    share_percent: Option<u32>,
    /// By the name of the limit.
    usage: BTreeMap<String, Usage>,
}

#[derive(Serialize)]
struct Usage {
    used: u64,
    share: u64,
}

impl From<v1::Tenant> for Summary {
    fn from(tenant: v1::Tenant) -> Self {
        let unless_empty = |text: String| Some(text).filter(|text| !text.is_empty());
        Self {
            name: tenant.name,
            description: tenant.description,
            naming_convention: unless_empty(tenant.naming_convention),
            naming_example: unless_empty(tenant.naming_example),
            topics: tenant.topics,
            quota_bytes: tenant.storage_quota_bytes,
            reserved_bytes: tenant.reserved_bytes,
            unbounded_topics: tenant.unbounded_topics,
            available_bytes: tenant.storage_quota_bytes.map(|quota| quota.saturating_sub(tenant.reserved_bytes)),
            share_percent: Some(tenant.share_percent).filter(|percent| *percent > 0),
            usage: tenant.usage.into_iter().map(|it| (it.limit, Usage { used: it.used, share: it.share })).collect(),
        }
    }
}

impl Summary {
    fn table(&self, used: Option<String>) -> Table<2> {
        let mut table = Table::without_headings();
        table.row([&"Name", &self.name]);
        if !self.description.is_empty() {
            table.row([&"Description", &self.description]);
        }
        if let Some((convention, example)) = self.naming_convention.as_ref().zip(self.naming_example.as_ref()) {
            table.row([&"Naming convention", &format_args!("{convention}, as in {example}")]);
        }
        table.row([&"Topics", &self.topics]);
        table.row([&"Quota", &limit(self.quota_bytes)]);
        table.row([&"Reserved", &reservation(self.reserved_bytes, self.unbounded_topics)]);
        if let Some(used) = used {
            table.row([&"Used", &used]);
        }
        table.row([&"Available", &limit(self.available_bytes)]);
        if let Some(percent) = self.share_percent {
            table.row([&"Share", &format_args!("{percent}% of each of the cluster's limits")]);
        }
        for (limit, usage) in Limit::ALL.iter().filter_map(|limit| Some((limit, self.usage.get(limit.name())?))) {
            table.row([&"", &format_args!("{} of {} {}", usage.used, usage.share, limit.noun())]);
        }
        table
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table(None).fmt(f)
    }
}

#[derive(Serialize)]
pub struct Listing(Vec<Summary>);

impl From<Vec<v1::Tenant>> for Listing {
    fn from(tenants: Vec<v1::Tenant>) -> Self {
        Self(tenants.into_iter().map(Summary::from).collect())
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["NAME", "TOPICS", "QUOTA", "RESERVED", "AVAILABLE", "CONVENTION", "DESCRIPTION"]);
        for tenant in &self.0 {
            table.row([
                &tenant.name,
                &tenant.topics,
                &limit(tenant.quota_bytes),
                &reservation(tenant.reserved_bytes, tenant.unbounded_topics),
                &limit(tenant.available_bytes),
                &or_dash(tenant.naming_convention.as_deref().unwrap_or_default()),
                &tenant.description,
            ]);
        }
        table.fmt(f)
    }
}

#[derive(Serialize)]
pub struct Description {
    #[serde(flatten)]
    summary: Summary,
    /// Unknown while a partition has no leader.
    used_bytes: Option<u64>,
    pub contents: Contents,
}

impl Description {
    pub fn of(scope: &Scope, DescribeTenantResponse { tenant, topics, homes }: DescribeTenantResponse) -> Result<Self> {
        let (mut whole, mut children) = (Totals::named(&scope.to_string()), BTreeMap::new());
        for topic in &topics {
            if let Some(child) = scope.child_holding(&topic.full_name) {
                children.entry(child).or_insert_with(|| Totals::named(child)).add(topic);
                whole.add(topic);
            }
        }
        for child in homes.iter().filter_map(|home| scope.child_holding(home)) {
            children.entry(child).or_insert_with(|| Totals::named(child));
        }
        ensure!(
            scope.is_tenant() || !children.is_empty() || homes.contains(&whole.name),
            "{} {scope} does not exist: it appears with its first topic or user",
            scope.level()
        );
        let Totals { name, topics, reserved_bytes, unbounded_topics, used_bytes } = whole;
        Ok(Self {
            summary: Summary { name, topics, reserved_bytes, unbounded_topics, ..tenant.unwrap_or_default().into() },
            used_bytes,
            contents: Contents { level: scope.level_below(), totals: children.into_values().collect() },
        })
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summary.table(Some(known(self.used_bytes.map(format_round_size)))).fmt(f)?;
        if self.contents.is_empty() { Ok(()) } else { write!(f, "\n\n{}", self.contents) }
    }
}

/// What lies directly in a scope.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Contents {
    #[serde(skip)]
    level: &'static str,
    totals: Vec<Totals>,
}

impl Contents {
    pub fn is_empty(&self) -> bool {
        self.totals.is_empty()
    }
}

impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new([&self.level.to_uppercase(), "TOPICS", "RESERVED", "USED"]);
        for Totals { name, topics, reserved_bytes, unbounded_topics, used_bytes } in &self.totals {
            let used = known(used_bytes.map(format_round_size));
            table.row([name, topics, &reservation(*reserved_bytes, *unbounded_topics), &used]);
        }
        table.fmt(f)
    }
}

/// The sums over the topics under one name.
#[derive(Serialize)]
struct Totals {
    name: String,
    topics: u32,
    reserved_bytes: u64,
    unbounded_topics: u32,
    used_bytes: Option<u64>,
}

impl Totals {
    fn named(name: &str) -> Self {
        Self { name: name.to_owned(), topics: 0, reserved_bytes: 0, unbounded_topics: 0, used_bytes: Some(0) }
    }

    fn add(&mut self, topic: &TopicStorage) {
        self.topics += 1;
        self.reserved_bytes = self.reserved_bytes.saturating_add(topic.reserved_bytes());
        self.unbounded_topics += u32::from(topic.reserved_bytes.is_none());
        self.used_bytes = self.used_bytes.zip(topic.used_bytes).map(|(sum, bytes)| sum + bytes);
    }
}

pub fn limit(bytes: Option<u64>) -> String {
    bytes.map_or("unlimited".to_owned(), format_round_size)
}

pub fn reservation(bytes: u64, unbounded_topics: u32) -> String {
    match unbounded_topics {
        0 => format_round_size(bytes),
        topics => format!("{} + {}", format_round_size(bytes), count(topics, "unbounded topic")),
    }
}
