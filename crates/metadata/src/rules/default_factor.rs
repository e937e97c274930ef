//! The default replication factor: three, or the most nodes that the cluster has had at once if that is fewer.
//!
//! It never falls, so the loss of a node cannot make new topics less safe. A topic that took it follows it up, as far as
//! its tenant's quota allows. At level 1 it stays the number of founders.

use std::{collections::BTreeMap, sync::Arc};

use flotilla_base::{FeatureLevel, TopicName};

use crate::{Command, Metadata, Topic, TopicSpec, nodes::FULL_DEFAULT_FACTOR, tenant::Reservations};

impl Metadata {
    /// The topics that took the default and have fewer replicas, because their tenant's quota has no room for more.
    pub fn topics_below_default(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics.following_below(self.default_replication_factor)
    }

    /// The controller cannot raise its default at level 1, so there the node that proposes a topic names the factor.
    pub fn name_default_factor(&self, command: &mut Command) {
        if let Command::CreateTopic { name, spec, .. } = command
            && self.level < FeatureLevel::V2
            && self.takes_default_factor(name, spec)
            && self.due_default_factor() > self.default_replication_factor
        {
            spec.replication_factor = Some(self.due_default_factor() as u32);
        }
    }

    /// Whether neither the request, nor the defaults of its tenant or the cluster, name a number of replicas.
    pub(super) fn takes_default_factor(&self, name: &TopicName, spec: &TopicSpec) -> bool {
        spec.replication_factor.is_none() && spec.assignment.is_empty() && !self.has_named_default_factor(name)
    }

    /// Level 1 does not record which topics took the default, so any that could have is taken to have. A wrong guess
    /// costs disk, and the opposite guess would cost records.
    pub(super) fn infer_followers_of_default(&mut self) {
        let could_have = |topic: &Topic| {
            topic.replication_factor == self.default_replication_factor
                && topic.replication_factor < FULL_DEFAULT_FACTOR
                && !topic.partitions[0].pinned
                && !self.has_named_default_factor(&topic.name)
        };
        for mut topic in Vec::from_iter(self.topics.values().filter(|topic| could_have(topic)).cloned()) {
            Arc::make_mut(&mut topic).follows_default_factor = true;
            self.topics.put(topic);
        }
    }

    /// Raises the default to what the nodes allow, and the topics that follow it. The reassignment loop then adds the
    /// replicas.
    pub(super) fn raise_default_factor(&mut self) {
        if self.level < FeatureLevel::V2 {
            return;
        }
        self.default_replication_factor = self.due_default_factor();
        // Every topic of a tenant gets its second replica before any gets a third.
        for factor in 2..=self.default_replication_factor {
            self.raise_followers_to(factor);
        }
    }

    fn raise_followers_to(&mut self, factor: usize) {
        let behind = self.topics.following_below(factor);
        let mut room_by_tenant = BTreeMap::new();
        for topic in Vec::from_iter(behind.cloned()) {
            let raised = Topic { replication_factor: factor, ..Topic::clone(&topic) };
            let tenant = topic.name.tenant();
            if let Some(room) = room_by_tenant.entry(tenant.to_owned()).or_insert_with(|| self.room_in_quota(tenant)) {
                let growth = raised.reserved_bytes().unwrap_or(0) - topic.reserved_bytes().unwrap_or(0);
                let Some(left) = room.checked_sub(growth) else { continue };
                *room = left;
            }
            self.topics.put(raised);
        }
    }

    /// `None` if the tenant has no quota.
    fn room_in_quota(&self, tenant: &str) -> Option<u64> {
        let quota_bytes = self.tenants.by_name.get(tenant)?.quota_bytes?;
        Some(quota_bytes.saturating_sub(Reservations::of(self.topics_of(tenant)).bytes))
    }

    fn due_default_factor(&self) -> usize {
        self.default_replication_factor.max(self.staying().count().min(FULL_DEFAULT_FACTOR))
    }

    fn has_named_default_factor(&self, topic: &TopicName) -> bool {
        let tenant = self.tenants.by_name.get(topic.tenant()).map(|tenant| &tenant.defaults);
        tenant.into_iter().chain([&self.tenants.defaults]).any(|defaults| defaults.replication_factor.is_some())
    }
}

#[cfg(test)]
mod tests {
    use flotilla_base::{Incarnation, NodeId, TopicId};

    use super::*;
    use crate::{
        Entropy, TopicChange,
        nodes::Change,
        rules::tests::{cluster, create, entropy, name, register, sized},
        tenant::{self, Action, TenantChange},
    };

    fn one_node() -> Metadata {
        let mut metadata = cluster(1);
        metadata.raise_level(FeatureLevel::V2);
        metadata
    }

    fn join(metadata: &mut Metadata, nodes: &[u32]) {
        nodes.iter().for_each(|id| register(metadata, *id, u64::from(*id)).unwrap());
    }

    /// By the topics' names.
    fn factors(metadata: &Metadata) -> Vec<usize> {
        metadata.topics.values().map(|topic| topic.replication_factor).collect()
    }

    fn set_quota(metadata: &mut Metadata, bytes: u64) {
        let change = TenantChange { quota_bytes: Some(bytes), ..TenantChange::default() };
        let action = Action::Alter { name: tenant::DEFAULT_TENANT.into(), change };
        metadata.apply(Command::Tenants(tenant::Change { token: TopicId(bytes.into()), action })).unwrap();
    }

    #[test]
    fn only_topics_that_took_the_default_follow_it_up() {
        let mut metadata = one_node();
        create(&mut metadata, "a", TopicSpec::default()).unwrap();
        create(&mut metadata, "b", sized(1, 1)).unwrap();
        create(&mut metadata, "c", TopicSpec { assignment: vec![vec![NodeId(1)]], ..TopicSpec::default() }).unwrap();
        create(&mut metadata, "d", TopicSpec::default()).unwrap();
        let change = TopicChange { replication_factor: Some(1), ..TopicChange::default() };
        let entropy = Entropy { topic: TopicId(100), ..entropy(&metadata) };
        metadata.apply(Command::AlterTopic { name: name("d"), change, entropy }).unwrap();

        join(&mut metadata, &[2]);
        assert_eq!(factors(&metadata), [2, 1, 1, 1]);
        join(&mut metadata, &[3, 4]);
        assert_eq!(factors(&metadata), [3, 1, 1, 1]);
        metadata.apply(Command::Nodes(Change::Lose { lost: [3, 4].map(Incarnation).into() })).unwrap();
        assert_eq!((metadata.default_replication_factor, factors(&metadata)), (3, vec![3, 1, 1, 1]));
    }

    #[test]
    fn a_quota_holds_topics_back_until_it_has_room() {
        const GIB: u64 = 1 << 30;
        let mut metadata = one_node();
        for topic in ["a", "b"] {
            let settings = [("retention.bytes".to_owned(), GIB.to_string())].into();
            create(&mut metadata, topic, TopicSpec { settings, ..TopicSpec::default() }).unwrap();
        }
        set_quota(&mut metadata, 4 * GIB + GIB / 2);

        join(&mut metadata, &[2, 3]);
        assert_eq!((factors(&metadata), metadata.topics_below_default().count()), (vec![2, 2], 2));
        set_quota(&mut metadata, 7 * GIB);
        assert_eq!((factors(&metadata), metadata.topics_below_default().count()), (vec![3, 3], 0));
    }

    #[test]
    fn at_level_1_a_proposal_names_the_factor_and_older_topics_wait_for_the_upgrade() {
        let mut metadata = cluster(1);
        create(&mut metadata, "a", TopicSpec::default()).unwrap();
        join(&mut metadata, &[2, 3]);
        let mut command =
            Command::CreateTopic { name: name("b"), spec: TopicSpec::default(), entropy: entropy(&metadata) };
        metadata.name_default_factor(&mut command);
        metadata.apply(command).unwrap();
        create(&mut metadata, "c", sized(1, 2)).unwrap();
        assert_eq!((metadata.default_replication_factor, factors(&metadata)), (1, vec![1, 3, 2]));

        metadata.raise_level(FeatureLevel::V2);
        assert_eq!((metadata.default_replication_factor, factors(&metadata)), (3, vec![3, 3, 2]));
    }
}
