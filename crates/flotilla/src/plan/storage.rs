//! What a plan's topics are configured to reserve, what their traffic recommends, and what their tenants have left.

use std::{fmt, time::Duration};

use anyhow::Result;
use flotilla_base::{
    TopicName,
    capacity::Traffic,
    settings::{RETENTION_BYTES, RETENTION_MS},
    units::format_round_size,
};
use flotilla_proto::v1::{self, TopicOutline};
use serde::Serialize;

use crate::{
    commands::tenant::{limit, reservation},
    ui::output::{Table, known},
};

/// A declared topic.
pub struct Need {
    pub name: TopicName,
    pub traffic: Option<Traffic>,
    /// `None` while it does not exist.
    pub outline: Option<TopicOutline>,
}

/// The `retention.bytes` that holds this traffic for the topic's retention. No size holds it for ever.
pub fn recommended_bytes(traffic: Traffic, topic: &TopicOutline) -> Result<Option<u64>> {
    let millis = topic.settings.get(RETENTION_MS.name).map(String::as_str).or(RETENTION_MS.default);
    let millis = millis.and_then(|millis| millis.parse().ok()).filter(|millis| *millis < i64::MAX as u64);
    Ok(millis.map(|millis| traffic.recommended_limit(Duration::from_millis(millis), topic.partitions)).transpose()?)
}

/// As it will be after the plan. Every size is over all partitions and replicas.
#[derive(Serialize)]
pub struct Storage {
    topics: Vec<TopicRow>,
    tenants: Vec<TenantRow>,
}

#[derive(Serialize)]
struct TopicRow {
    name: String,
    partitions: u32,
    replication_factor: u32,
    configured_bytes: Option<u64>,
    recommended_bytes: Option<u64>,
}

#[derive(Serialize)]
struct TenantRow {
    name: String,
    quota_bytes: Option<u64>,
    /// With the topics that the file does not name.
    reserved_bytes: u64,
    unbounded_topics: u32,
    available_bytes: Option<u64>,
}

impl Storage {
    pub fn of(needs: Vec<Need>, tenants: impl Iterator<Item = v1::Tenant>) -> Self {
        let topic = |Need { name, traffic, outline }| {
            let outline: TopicOutline = outline?;
            let replicas = u64::from(outline.partitions) * u64::from(outline.replication_factor);
            let each = traffic.and_then(|traffic| recommended_bytes(traffic, &outline).ok()?);
            // A reservation also has room for last batches, which holds none of the traffic.
            let size = outline.reserved_bytes.and(outline.settings.get(RETENTION_BYTES.name));
            Some(TopicRow {
                name: name.full().to_owned(),
                partitions: outline.partitions,
                replication_factor: outline.replication_factor,
                configured_bytes: size.and_then(|size| size.parse().ok()).map(|size| replicas.saturating_mul(size)),
                recommended_bytes: each.map(|each| each.saturating_mul(replicas)),
            })
        };
        let tenant = |tenant: v1::Tenant| TenantRow {
            quota_bytes: tenant.storage_quota_bytes,
            reserved_bytes: tenant.reserved_bytes,
            unbounded_topics: tenant.unbounded_topics,
            available_bytes: tenant.storage_quota_bytes.map(|quota| quota.saturating_sub(tenant.reserved_bytes)),
            name: tenant.name,
        };
        Self { topics: needs.into_iter().filter_map(topic).collect(), tenants: tenants.map(tenant).collect() }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.topics.iter().filter_map(|topic| {
            let (configured, recommended) = (topic.configured_bytes?, topic.recommended_bytes?);
            let (name, sizes) = (&topic.name, [configured, recommended].map(format_round_size));
            (configured < recommended).then(|| {
                format!("topic {name} has {}, and needs {} to hold its traffic for its retention", sizes[0], sizes[1])
            })
        })
    }
}

/// Each table comes after an empty line.
impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.topics.is_empty() {
            let mut table = Table::new(["TOPIC", "PARTITIONS", "REPLICAS", "CONFIGURED", "RECOMMENDED"]);
            for it in &self.topics {
                let recommended = known(it.recommended_bytes.map(format_round_size));
                table.row([
                    &it.name,
                    &it.partitions,
                    &it.replication_factor,
                    &limit(it.configured_bytes),
                    &recommended,
                ]);
            }
            write!(f, "\n\n{table}")?;
        }
        if !self.tenants.is_empty() {
            let mut table = Table::new(["TENANT", "QUOTA", "RESERVED", "AVAILABLE"]);
            for it in &self.tenants {
                let reserved = reservation(it.reserved_bytes, it.unbounded_topics);
                table.row([&it.name, &limit(it.quota_bytes), &reserved, &limit(it.available_bytes)]);
            }
            write!(f, "\n\n{table}")?;
        }
        Ok(())
    }
}
