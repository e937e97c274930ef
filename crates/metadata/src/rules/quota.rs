//! What topics reserve, and holding that to their tenant's quota.
//!
//! Size limits are exact only to the batch, so under a quota each replica also reserves room for its last batch.
//!
//! **In a tenant with a quota, every topic has a size bound, and the reservations fit the quota.** Each command that
//! could break that is checked when the controller applies it, so it holds however requests race.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_base::{ErrorKind, FeatureLevel, NodeId, Result, units::format_round_size};

use crate::{Metadata, Topic, tenant::Reservations};

impl Reservations {
    pub fn of<'a>(topics: impl IntoIterator<Item = &'a Arc<Topic>>) -> Self {
        let mut total = Self::default();
        for topic in topics {
            match topic.reserved_bytes() {
                Some(bytes) => total.bytes = total.bytes.saturating_add(bytes),
                None => total.unbounded_topics += 1,
            }
        }
        total
    }
}

impl Topic {
    /// Over all its partitions and replicas. `None` if it has no size bound.
    pub fn reserved_bytes(&self) -> Option<u64> {
        let replicas = (self.partitions.len() * self.replication_factor) as u64;
        Some(self.reserved_bytes_per_replica()?.saturating_mul(replicas))
    }

    fn reserved_bytes_per_replica(&self) -> Option<u64> {
        if self.has_expired() { Some(0) } else { self.settings.reservation() }
    }

    /// What the topic would reserve with room for its last batches.
    fn need(&self) -> Option<u64> {
        let mut topic = self.clone();
        topic.settings.reserve_last_batch();
        topic.reserved_bytes()
    }
}

impl Metadata {
    /// What the topics that have a size bound may come to hold on each node.
    pub fn reserved_bytes_by_node(&self) -> BTreeMap<NodeId, u64> {
        let mut by_node = BTreeMap::<_, u64>::new();
        for topic in self.topics.values() {
            let bytes = topic.reserved_bytes_per_replica().unwrap_or(0);
            for replica in topic.partitions.iter().flat_map(|log| log.placement.replicas()) {
                let total = by_node.entry(replica.node).or_default();
                *total = total.saturating_add(bytes);
            }
        }
        by_node
    }

    /// How many topics have no size bound.
    pub fn unbounded_topics(&self) -> usize {
        Reservations::of(self.topics.values()).unbounded_topics
    }

    /// Gives a new or changed topic under a quota room for its last batches. A topic from feature level 1 has none until
    /// it grows, so a tenant whose quota was full then still fits it, and can still change its topics in other ways.
    pub(super) fn reserve_last_batch(&self, topic: &mut Topic) {
        if self.level < FeatureLevel::V2 || !topic.settings.under_quota {
            return;
        }
        let grows = self.topics.get(&topic.name).is_none_or(|present| {
            topic.need() > present.need() || topic.settings.max_message_bytes() > present.settings.max_message_bytes()
        });
        if grows {
            topic.settings.reserve_last_batch();
        }
    }

    /// Refuses a topic that would not fit its tenant's quota, in place of any that has its name now. The retired topics
    /// that follow its retention must fit too.
    pub(super) fn check_reservation(&self, topic: &Topic) -> Result<()> {
        let (name, tenant) = (&topic.name, topic.name.tenant());
        let Some(quota) = self.tenant(tenant)?.quota_bytes else { return Ok(()) };
        let (Some(needed), Some(each)) = (topic.reserved_bytes(), topic.reserved_bytes_per_replica()) else {
            return Err(ErrorKind::OverQuota.with(format!(
                "topic {name} needs a size limit, because tenant {tenant} has a storage quota: set retention.bytes"
            )));
        };
        let retired = self.retired_following(topic);
        let is_replaced = |other: &Topic| other.name == *name || retired.iter().any(|it| it.name == other.name);
        let others = Reservations::of(self.topics_of(tenant).filter(|other| !is_replaced(other)).chain(&retired));
        let left = quota.saturating_sub(others.bytes);
        if needed <= left {
            return Ok(());
        }
        let size = topic.settings.size_bound().unwrap_or(0);
        let (formula, each) = match each.saturating_sub(size) {
            0 => ("retention.bytes", format_round_size(each)),
            room => (
                "(retention.bytes + room for a last batch of max.message.bytes)",
                format!("({} + {})", format_round_size(size), format_round_size(room)),
            ),
        };
        Err(ErrorKind::OverQuota.with(format!(
            "topic {name} needs {}, and tenant {tenant} has {} left for it of its storage quota of {}. It reserves \
             {formula} x partitions x replicas, here {each} x {} x {}: lower one of those, or have the quota raised",
            exactly(needed),
            exactly(left),
            format_round_size(quota),
            topic.partitions.len(),
            topic.replication_factor
        )))
    }

    /// Tells a tenant's topics whether they are under a quota, unless they would not fit it. None is given a size limit
    /// here, because that could delete records.
    pub(super) fn impose_quota(&mut self, tenant: &str, quota: Option<u64>) -> Result<()> {
        let mut topics: Vec<_> = self.topics_of(tenant).cloned().collect();
        for topic in topics.iter_mut().filter(|topic| topic.settings.under_quota != quota.is_some()) {
            let settings = &mut Arc::make_mut(topic).settings;
            (settings.under_quota, settings.reserved_batch_bytes) = (quota.is_some(), None);
            if settings.under_quota && self.level >= FeatureLevel::V2 {
                settings.reserve_last_batch();
            }
        }
        quota.map_or(Ok(()), |quota| check_fit(tenant, &topics, quota))?;
        topics.into_iter().for_each(|topic| self.topics.put(topic));
        Ok(())
    }
}

fn check_fit(tenant: &str, topics: &[Arc<Topic>], quota: u64) -> Result<()> {
    if i64::try_from(quota).is_err() {
        return Err(ErrorKind::InvalidRequest.with(format!("a storage quota is at most {} bytes", i64::MAX)));
    }
    let Reservations { bytes, unbounded_topics } = Reservations::of(topics);
    if let Some(topic) = topics.iter().find(|topic| topic.reserved_bytes().is_none()) {
        let others = if unbounded_topics > 1 { format!(" and {} more", unbounded_topics - 1) } else { String::new() };
        return Err(ErrorKind::Conflict.with(format!(
            "tenant {tenant} cannot have a storage quota while a topic has no size limit: \
             first set retention.bytes on {}{others}",
            topic.name
        )));
    }
    if bytes > quota {
        return Err(ErrorKind::OverQuota.with(format!(
            "the topics of tenant {tenant} reserve {} under a quota, which is more than a storage quota of {}: \
             first delete some, or lower their retention.bytes",
            exactly(bytes),
            exactly(quota)
        )));
    }
    Ok(())
}

/// Two sizes that differ may round to the same text.
fn exactly(bytes: u64) -> String {
    format!("{} ({bytes} bytes)", format_round_size(bytes))
}
