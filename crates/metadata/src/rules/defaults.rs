//! Filling in the settings that a topic does not ask for.

use flotilla_base::{ErrorKind, Result, Settings, TopicName, settings::RETENTION_BYTES};

use crate::{
    Metadata, Topic, TopicSpec,
    tenant::Limit,
    tenant::{DefaultsChange, Tenant, TopicDefaults},
};

impl Metadata {
    /// What a topic that is created now gets, with both numbers filled in. With no tenant, what the cluster gives.
    pub fn defaults_in(&self, tenant: Option<&Tenant>) -> TopicDefaults {
        let own = tenant.map(|tenant| tenant.defaults.clone()).unwrap_or_default();
        let mut defaults = own.over(&self.tenants.defaults);
        defaults.partitions.get_or_insert(1);
        defaults.replication_factor.get_or_insert(self.default_replication_factor as u32);
        defaults.settings.under_quota = tenant.is_some_and(|tenant| tenant.quota_bytes.is_some());
        if defaults.settings.under_quota && defaults.settings.size_bound().is_none() {
            let mut bounded = Settings::default();
            bounded.set(RETENTION_BYTES.name, &Settings::DEFAULT_RESERVATION_BYTES.to_string()).expect("it is a size");
            defaults.settings.reset_to(RETENTION_BYTES.name, &bounded).expect("it is a setting");
        }
        defaults
    }

    /// Lets a new topic into its tenant. Returns its request with the gaps filled, and the settings that it starts from.
    pub(super) fn admit(&self, name: &TopicName, mut spec: TopicSpec) -> Result<(TopicSpec, Settings)> {
        let tenant = self.tenant(name.tenant())?;
        tenant.convention.iter().try_for_each(|convention| convention.check(name))?;
        let defaults = self.defaults_in(Some(tenant));
        if spec.assignment.is_empty() {
            spec.partitions = spec.partitions.or(defaults.partitions);
            spec.replication_factor = spec.replication_factor.or(defaults.replication_factor);
        }
        Ok((spec, defaults.settings))
    }

    /// Gives some of a topic's settings, or all that it has set, today's defaults.
    pub(super) fn reset_settings(&self, topic: &mut Topic, all: bool, names: &[String]) -> Result<()> {
        let defaults = self.defaults_in(Some(self.tenant(topic.name.tenant())?)).settings;
        let own = if all { topic.settings.own_names() } else { Vec::new() };
        own.iter().chain(names).try_for_each(|name| topic.settings.reset_to(name, &defaults))
    }

    /// Refuses defaults that, with those below them, would make no valid topic.
    pub(super) fn changed_defaults(
        &self,
        present: &TopicDefaults,
        change: DefaultsChange,
        lower: &TopicDefaults,
    ) -> Result<TopicDefaults> {
        let mut defaults = if change.reset_all { TopicDefaults::default() } else { present.clone() };
        change.reset.iter().try_for_each(|name| defaults.reset(name))?;
        change.set.iter().try_for_each(|(name, value)| defaults.settings.set(name, value))?;
        let limit = self.in_force(Limit::Partitions);
        if change.partitions.is_some_and(|partitions| !(1..=limit).contains(&(partitions as usize))) {
            return Err(ErrorKind::InvalidPartitions.with(format!("a topic has from 1 to {limit} partitions")));
        }
        change.replication_factor.iter().try_for_each(|factor| self.check_replication_factor(*factor as usize))?;
        defaults.partitions = change.partitions.or(defaults.partitions);
        defaults.replication_factor = change.replication_factor.or(defaults.replication_factor);
        let whole = defaults.over(lower);
        whole.settings.check(whole.replication_factor.map_or(self.default_replication_factor, |it| it as usize))?;
        Ok(defaults)
    }
}
