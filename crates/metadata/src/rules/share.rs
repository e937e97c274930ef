//! Working out each tenant's share of the cluster's limits, and holding it to that.
//!
//! A share only refuses additions. A tenant that holds more, because its share was lowered or because it was filled at
//! feature level 1, keeps all of that.

use std::collections::BTreeMap;

use flotilla_base::{ErrorKind, FeatureLevel, Result};

use crate::{
    Metadata, Topic,
    tenant::{DEFAULT_TENANT, Limit, Usage},
};

/// The share of a tenant that has not been given another.
const DEFAULT_PERCENT: u32 = 25;

/// Four default shares would fill the cluster. So this much of each limit is kept for the tenants that hold little.
const HEADROOM_PERCENT: u32 = 10;

/// A tenant holds little until it has this much of a limit.
const LITTLE_PERCENT: u32 = 1;

impl Metadata {
    /// How much of a cluster-wide limit a tenant may use. It is all of it at feature level 1, which enforces no shares.
    pub fn share_of(&self, tenant: &str, limit: usize) -> usize {
        if self.level < FeatureLevel::V2 { limit } else { percent_of(limit, self.share_percent(tenant)) }
    }

    /// The default tenant has the whole cluster for as long as there is no other tenant.
    pub fn share_percent(&self, tenant: &str) -> u32 {
        let is_alone = tenant == DEFAULT_TENANT && self.tenants.by_name.len() == 1;
        let by_default = if is_alone { 100 } else { DEFAULT_PERCENT };
        self.given_share(tenant).unwrap_or(by_default)
    }

    /// What every tenant holds of each limit, in the order of [`Limit::ALL`]. At feature level 1 it gives the shares
    /// that will hold after the upgrade, so that an operator can see which tenants they will stop.
    pub fn usage_by_tenant(&self) -> BTreeMap<&str, Vec<Usage>> {
        let mut by_tenant = BTreeMap::<_, Vec<_>>::new();
        for limit in Limit::ALL {
            let mut held = BTreeMap::<_, usize>::new();
            self.holdings(limit).for_each(|(tenant, amount)| *held.entry(tenant).or_default() += amount);
            for tenant in self.tenants.by_name.keys().map(String::as_str) {
                let (used, share) = (
                    held.get(tenant).copied().unwrap_or(0),
                    percent_of(limit.of_cluster(), self.share_percent(tenant)),
                );
                by_tenant.entry(tenant).or_default().push(Usage { limit, used, share });
            }
        }
        by_tenant
    }

    /// The limits of which only the headroom is left, or less.
    pub fn nearly_reached_limits(&self) -> impl Iterator<Item = Limit> {
        Limit::ALL.into_iter().filter(move |limit| {
            let used: usize = self.holdings(*limit).map(|(_, amount)| amount).sum();
            used >= percent_of(self.in_force(*limit), 100 - HEADROOM_PERCENT)
        })
    }

    /// Refuses to let a tenant hold `added` more of a limit than it does, if that would pass its share.
    pub(super) fn check_share(&self, tenant: &str, limit: Limit, added: usize) -> Result<()> {
        let (percent, whole, noun) = (self.share_percent(tenant), limit.of_cluster(), limit.noun());
        if added == 0 || percent == 100 || self.level < FeatureLevel::V2 {
            return Ok(());
        }
        let (used, used_by_all) = self.holdings(limit).fold((0, 0), |(own, all), (holder, amount)| {
            (if holder == tenant { own + amount } else { own }, all + amount)
        });
        let refuse = |why: String| {
            Err(ErrorKind::Limit.with(format!(
                "tenant {tenant} has {used} {noun}, and {added} more would {why}. Delete some, or have a cluster admin \
                 run `flotilla tenant alter {tenant} --share PERCENT`"
            )))
        };
        let share = percent_of(whole, percent);
        if used + added > share {
            return refuse(format!("pass its share of {share}, which is {percent}% of the cluster's limit of {whole}"));
        }
        let takes_headroom = used_by_all + added > percent_of(whole, 100 - HEADROOM_PERCENT);
        if takes_headroom && used + added > percent_of(whole, LITTLE_PERCENT) && self.given_share(tenant).is_none() {
            return refuse(format!(
                "reach into the last {HEADROOM_PERCENT}% of the cluster's limit of {whole}, which a default share \
                 leaves to the tenants that hold little"
            ));
        }
        Ok(())
    }

    /// Refuses a topic that would pass its tenant's share, in place of any that has its name.
    pub(super) fn check_shares_for(&self, topic: &Topic) -> Result<()> {
        let (tenant, present) = (topic.name.tenant(), self.topics.get(&topic.name));
        self.check_share(tenant, Limit::Topics, usize::from(present.is_none()))?;
        let had = present.map_or(0, |present| present.partitions.len());
        self.check_share(tenant, Limit::Partitions, topic.partitions.len().saturating_sub(had))
    }

    fn given_share(&self, tenant: &str) -> Option<u32> {
        self.tenants.by_name.get(tenant)?.share_percent
    }

    /// Each thing that counts against a limit, as its tenant and its amount.
    fn holdings(&self, limit: Limit) -> Box<dyn Iterator<Item = (&str, usize)> + '_> {
        // A running shrink is about to make a retired topic, which gets a copy of the schemas.
        let schema_bytes = |topic: &Topic| topic.models.bytes() * (1 + usize::from(topic.running_shrink().is_some()));
        match limit {
            Limit::Topics => Box::new(self.topics.topics_by_tenant()),
            Limit::Partitions => Box::new(self.topics.partitions_by_tenant()),
            Limit::SchemaBytes => Box::new(self.topics.values().map(move |it| (it.name.tenant(), schema_bytes(it)))),
            Limit::Processors => Box::new(self.processors.keys().map(|name| (name.tenant(), 1))),
            Limit::Users => Box::new(self.access.users().map(|user| (user.home.tenant(), 1))),
            // A grant counts for the tenant that it is on, whose admin gave it, and not for its holder's home.
            Limit::Grants => {
                let grants = self.access.users().flat_map(|user| &user.grants);
                Box::new(grants.filter_map(|grant| Some((grant.scope.tenant()?, 1))))
            }
        }
    }
}

fn percent_of(whole: usize, percent: u32) -> usize {
    whole.saturating_mul(percent as usize) / 100
}
