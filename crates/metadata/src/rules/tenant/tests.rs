use std::collections::BTreeMap;

use flotilla_base::{FeatureLevel, NodeId, TopicId};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{
    Command, Entropy, ShrinkStep, Terms, TopicChange, TopicSpec,
    rules::tests::{cluster, name, sized},
    tenant::{Limit, Reservations},
};

const MIB: u64 = 1 << 20;

/// A cluster of three with the tenant `acme`, whose topics are known here by their last parts.
struct Acme {
    metadata: Metadata,
    tokens: u64,
}

fn full(topic: &str) -> flotilla_base::TopicName {
    name(&format!("acme/p/c/{topic}"))
}

fn pairs(settings: &[(&str, &str)]) -> BTreeMap<String, String> {
    settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
}

impl Acme {
    fn with_quota(quota_bytes: Option<u64>) -> Self {
        let mut acme = Self { metadata: cluster(3), tokens: 0 };
        let change = TenantChange { quota_bytes, ..TenantChange::default() };
        acme.act(Action::Create { name: "acme".into(), change }).unwrap();
        acme
    }

    fn apply(&mut self, command: impl FnOnce(Entropy) -> Command) -> Result<()> {
        self.tokens += 1;
        let entropy =
            Entropy { topic: TopicId(self.tokens.into()), first_log: self.tokens << 16, ..Entropy::default() };
        let before = self.metadata.clone();
        self.metadata.apply(command(entropy)).inspect_err(|_| assert_eq!(self.metadata, before))
    }

    fn act(&mut self, action: Action) -> Result<()> {
        self.apply(|entropy| Command::Tenants(Change { token: entropy.topic, action }))
    }

    fn change(&mut self, change: TenantChange) -> Result<()> {
        self.act(Action::Alter { name: "acme".into(), change })
    }

    fn set_quota(&mut self, quota_bytes: Option<u64>) -> Result<()> {
        self.change(TenantChange { quota_bytes, remove_quota: quota_bytes.is_none(), ..TenantChange::default() })
    }

    fn create(&mut self, topic: &str, spec: TopicSpec, settings: &[(&str, &str)]) -> Result<()> {
        let spec = TopicSpec { settings: pairs(settings), ..spec };
        self.apply(|entropy| Command::CreateTopic { name: full(topic), spec, entropy })
    }

    fn alter(&mut self, topic: &str, change: TopicChange) -> Result<()> {
        self.apply(|entropy| Command::AlterTopic { name: full(topic), change, entropy })
    }

    fn step(&mut self, topic: &str, step: ShrinkStep) -> Result<()> {
        let id = self.metadata.topic(&full(topic))?.id;
        self.apply(|_| Command::Shrink { name: full(topic), id, step })
    }

    fn shrink(&mut self, topic: &str, partitions: u32) -> Result<()> {
        let terms = Terms { partitions, deadline_ms: 0, force: true };
        self.step(topic, ShrinkStep::Request { id: self.tokens, terms })?;
        let (attempt, retired) = (self.topic(topic).shape.version, TopicId(self.tokens.into()));
        self.step(topic, ShrinkStep::Retire { attempt, laggards: vec![], ends: vec![], retired })
    }

    fn topic(&self, topic: &str) -> &Topic {
        self.metadata.topic(&full(topic)).unwrap()
    }

    fn reserved(&self) -> Reservations {
        Reservations::of(self.metadata.topics_of("acme"))
    }
}

#[test]
fn a_refusal_says_what_is_needed_and_what_is_left() {
    let mut acme = Acme::with_quota(Some(2000 * MIB));
    acme.create("a", TopicSpec::default(), &[]).unwrap();
    assert_eq!(acme.reserved().bytes, 1500 * MIB);
    assert_eq!(acme.metadata.reserved_bytes_by_node()[&NodeId(2)], 500 * MIB);

    let error = acme.create("b", sized(2, 2), &[("retention.bytes", "200MB")]).unwrap_err();
    assert_eq!(error.kind, ErrorKind::OverQuota);
    assert!(error.message.contains("needs 800 MB (800000000 bytes), and tenant acme has 500 MiB ("), "{error}");
    assert!(acme.create("b", sized(1, 1), &[("retention.bytes", "-1")]).unwrap_err().message.contains("size limit"));
    assert!(acme.create("b", sized(4, 1), &[("retention.bytes", "4611686018427387904")]).is_err());
    acme.create("b", sized(1, 1), &[]).unwrap();
}

#[test]
fn retired_partitions_count_until_they_expire() {
    let mut acme = Acme::with_quota(Some(400));
    acme.create("t", sized(4, 1), &[("retention.bytes", "100")]).unwrap();
    acme.shrink("t", 1).unwrap();
    acme.step("t", ShrinkStep::Expire).unwrap();
    assert_eq!(acme.reserved().bytes, 400);
    acme.step("t.retired-1", ShrinkStep::Expire).unwrap();
    assert_eq!(acme.reserved().bytes, 100);
}

#[test]
fn a_compacted_topic_is_trimmed_only_to_a_size_that_it_asked_for() {
    let mut acme = Acme::with_quota(Some(5000 * MIB));
    for (topic, settings, trimmed_to, full_at) in [
        ("a", &[("cleanup.policy", "compact"), ("retention.bytes", "9")][..], None, Some(9)),
        ("b", &[("cleanup.policy", "compact,delete")], None, Some(500 * MIB)),
        ("c", &[("cleanup.policy", "compact,delete"), ("retention.bytes", "9")], Some(9), None),
    ] {
        acme.create(topic, sized(1, 1), settings).unwrap();
        let settings = &acme.topic(topic).settings;
        assert_eq!((settings.retention_bytes(), settings.full_at_bytes()), (trimmed_to, full_at));
    }
    acme.set_quota(None).unwrap();
    assert_eq!((acme.topic("a").settings.full_at_bytes(), acme.metadata.unbounded_topics()), (None, 2));
}

#[test]
fn defaults_are_copied_at_creation_and_at_a_reset() {
    let mut acme = Acme::with_quota(None);
    let set = pairs(&[("retention.ms", "2s"), ("max.message.bytes", "7")]);
    acme.act(Action::AlterClusterDefaults(DefaultsChange { partitions: Some(2), set, ..Default::default() })).unwrap();
    acme.create("old", TopicSpec::default(), &[]).unwrap();
    let set = pairs(&[("retention.ms", "1s")]);
    let defaults = DefaultsChange { replication_factor: Some(1), set, ..DefaultsChange::default() };
    acme.change(TenantChange { defaults, ..TenantChange::default() }).unwrap();
    acme.create("new", TopicSpec::default(), &[]).unwrap();
    acme.alter("old", TopicChange { reset_all: true, ..TopicChange::default() }).unwrap();

    let values = |it: &Topic| {
        let seconds = it.settings.retention().unwrap().as_secs();
        (it.partitions.len(), it.replication_factor, seconds, it.settings.max_message_bytes())
    };
    assert_eq!([values(acme.topic("old")), values(acme.topic("new"))], [(2, 3, 2, 7), (2, 1, 1, 7)]);
    acme.alter("old", TopicChange { reset: vec!["retention.ms".into()], ..TopicChange::default() }).unwrap();
    assert_eq!(values(acme.topic("old")), (2, 3, 1, 7));
}

#[test]
fn a_late_retry_does_not_delete_a_later_tenant() {
    let mut acme = Acme::with_quota(None);
    let delete = Command::Tenants(Change { token: TopicId(99), action: Action::Delete { name: "acme".into() } });
    acme.metadata.apply(delete.clone()).unwrap();
    assert_eq!(acme.create("t", TopicSpec::default(), &[]).unwrap_err().kind, ErrorKind::NotFound);
    acme.act(Action::Create { name: "acme".into(), change: TenantChange::default() }).unwrap();
    acme.metadata.apply(delete).unwrap();
    assert_eq!(acme.metadata.check_tenant("acme"), Ok(()));
}

#[test]
fn a_topic_from_the_first_level_reserves_its_last_batches_once_it_grows() {
    const BATCH: u64 = MIB + 1024;
    let set = |name, value| TopicChange { set: pairs(&[(name, value)]), ..TopicChange::default() };
    let mut acme = Acme::with_quota(Some(400));
    acme.create("old", sized(4, 1), &[("retention.bytes", "100")]).unwrap();
    acme.metadata.level = FeatureLevel::V2;
    acme.alter("old", set("retention.bytes", "50")).unwrap();
    assert_eq!(acme.reserved().bytes, 200);
    assert_eq!(acme.alter("old", set("retention.bytes", "51")).unwrap_err().kind, ErrorKind::OverQuota);

    acme.set_quota(Some(5 * MIB)).unwrap();
    acme.alter("old", set("retention.bytes", "51")).unwrap();
    acme.alter("old", set("max.message.bytes", "1")).unwrap();
    assert_eq!(acme.reserved().bytes, 4 * (51 + BATCH));
}

#[test]
fn retired_topics_follow_their_origin_from_the_second_level_on() {
    let retention = |value| TopicChange { set: pairs(&[("retention.ms", value)]), ..TopicChange::default() };
    let seconds = |acme: &Acme| acme.topic("t.retired-1").settings.retention().unwrap().as_secs();
    let mut acme = Acme::with_quota(None);
    acme.create("t", sized(2, 1), &[("retention.ms", "10s")]).unwrap();
    acme.shrink("t", 1).unwrap();
    acme.alter("t", retention("20s")).unwrap();
    assert_eq!(seconds(&acme), 10);

    acme.metadata.level = FeatureLevel::V2;
    for (topic, value, expected) in
        [("t", "30s", 30), ("t", "5s", 5), ("t.retired-1", "60s", 60), ("t", "40s", 60), ("t", "90s", 90)]
    {
        acme.alter(topic, retention(value)).unwrap();
        assert_eq!(seconds(&acme), expected, "after {topic} got {value}");
    }
}

#[test]
fn a_retired_topic_that_is_kept_for_ever_is_not_cut_by_another_limit_of_its_origin() {
    let set = |name, value| TopicChange { set: pairs(&[(name, value)]), ..TopicChange::default() };
    let mut acme = Acme::with_quota(None);
    acme.metadata.level = FeatureLevel::V2;
    acme.create("t", sized(2, 1), &[]).unwrap();
    acme.shrink("t", 1).unwrap();
    acme.alter("t.retired-1", set("retention.ms", "-1")).unwrap();
    acme.alter("t", set("retention.bytes", "100")).unwrap();
    assert_eq!(acme.topic("t.retired-1").settings.retention_bytes(), None);
}

#[test]
fn a_limit_is_nearly_reached_where_default_shares_stop() {
    let mut acme = Acme::with_quota(None);
    acme.create("t", sized(17_999, 1), &[]).unwrap();
    assert_eq!(acme.metadata.nearly_reached_limits().count(), 0);
    acme.create("more", sized(1, 1), &[]).unwrap();
    assert_eq!(Vec::from_iter(acme.metadata.nearly_reached_limits()), [Limit::Partitions]);
}

#[test]
fn default_shares_leave_room_for_a_tenant_that_holds_little() {
    let mut acme = Acme::with_quota(None);
    acme.metadata.level = FeatureLevel::V2;
    let share = |percent| TenantChange { share_percent: Some(percent), ..TenantChange::default() };
    acme.change(share(26)).unwrap();
    acme.create("t", sized(25_001, 1), &[]).unwrap();
    acme.change(share(0)).unwrap();
    acme.alter("t", TopicChange { description: Some("It stays".into()), ..TopicChange::default() }).unwrap();
    assert_eq!(acme.create("more", sized(1, 1), &[]).unwrap_err().kind, ErrorKind::Limit);

    let mut create_in = |tenant: &str, partitions| {
        acme.act(Action::Create { name: tenant.into(), change: TenantChange::default() }).unwrap();
        let (name, spec) = (name(&format!("{tenant}/p/c/t")), sized(partitions, 1));
        acme.apply(|entropy| Command::CreateTopic { name, spec, entropy }).is_ok()
    };
    let outcomes = [("a", 25_000), ("b", 25_000), ("c", 24_999), ("d", 14_999), ("e", 1001), ("f", 1000)];
    assert_eq!(
        outcomes.map(|(tenant, partitions)| create_in(tenant, partitions)),
        [true, true, false, true, false, true]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_commands_take_a_tenant_past_its_quota(
        steps in prop::collection::vec((0..10u8, 0..3u8, 1..4u32, -1..600i64), 0..40)
    ) {
        let mut acme = Acme::with_quota(Some(2000 * MIB));
        for (kind, topic, n, mebibytes) in steps {
            let (topic, none) = (topic.to_string(), TopicChange::default());
            let bytes = (mebibytes << 20).max(-1).to_string();
            let policy = ["delete", "compact", "compact,delete"][n as usize - 1];
            let _ = match kind {
                0 => acme.create(&topic, sized(n, 2), &[("retention.bytes", &bytes)]),
                1 => acme.create(&topic, sized(1, n), &[]),
                2 => acme.alter(&topic, TopicChange { partitions: Some(n + 1), ..none }),
                3 => acme.alter(&topic, TopicChange { replication_factor: Some(n), ..none }),
                4 => acme.alter(&topic, TopicChange { set: pairs(&[("retention.bytes", &bytes)]), ..none }),
                5 => acme.alter(&topic, TopicChange { set: pairs(&[("cleanup.policy", policy)]), ..none }),
                6 => acme.alter(&topic, TopicChange { reset_all: true, ..none }),
                7 => acme.shrink(&topic, n),
                8 => {
                    acme.metadata.level = FeatureLevel::V2;
                    Ok(())
                }
                _ => acme.set_quota((n > 1).then_some(mebibytes.unsigned_abs() * 8 * MIB)),
            };
            if let Some(quota) = acme.metadata.tenant("acme").unwrap().quota_bytes {
                prop_assert!(acme.reserved().bytes <= quota && acme.reserved().unbounded_topics == 0);
            }
        }
    }
}
