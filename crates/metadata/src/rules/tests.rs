use flotilla_base::{ClusterId, Home, Incarnation, ReplicaId};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

pub fn cluster(nodes: u32) -> Metadata {
    let founder = |id| ReplicaId { node: NodeId(id), incarnation: Incarnation(id.into()), placement: 0 };
    Metadata::found(ClusterId(1), &(1..=nodes).map(founder).collect::<Vec<_>>())
}

pub fn name(text: &str) -> TopicName {
    TopicName::parse(text, &Home::default()).unwrap()
}

pub fn entropy(metadata: &Metadata) -> Entropy {
    let unique = metadata.logs().count() as u64;
    Entropy { topic: TopicId(unique.into()), first_log: unique, live: metadata.nodes.keys().copied().collect() }
}

pub fn create(metadata: &mut Metadata, topic: &str, spec: TopicSpec) -> Result<()> {
    metadata.apply(Command::CreateTopic { name: name(topic), spec, entropy: entropy(metadata) })
}

pub fn sized(partitions: u32, replicas: u32) -> TopicSpec {
    TopicSpec { partitions: Some(partitions), replication_factor: Some(replicas), ..TopicSpec::default() }
}

pub fn register(metadata: &mut Metadata, id: u32, incarnation: u64) -> Result<()> {
    let node = Node { incarnation: Incarnation(incarnation), ..Node::default() };
    metadata.apply(Command::Register { id: NodeId(id), node })
}

/// The gap between the busiest node and the idlest, counting the first `ranks` replicas of each log.
fn spread(metadata: &Metadata, ranks: usize) -> usize {
    let held =
        |node| metadata.logs().filter(|log| log.initial_voters.iter().take(ranks).any(|r| r.node == node)).count();
    let counts: Vec<_> = metadata.nodes.keys().copied().map(held).collect();
    counts.iter().max().unwrap() - counts.iter().min().unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_topic_is_spread_evenly(nodes in 1..9u32, replicas in 1..6u32, partitions in 1..60u32) {
        let mut metadata = cluster(nodes);
        create(&mut metadata, "t", sized(partitions, replicas.min(nodes))).unwrap();
        prop_assert!(spread(&metadata, 1) <= 1);
        prop_assert!(spread(&metadata, usize::MAX) <= 1);
    }

    #[test]
    fn small_topics_are_spread_over_the_cluster(nodes in 3..9u32, topics in 1..40usize) {
        let mut metadata = cluster(nodes);
        for topic in 0..topics {
            create(&mut metadata, &topic.to_string(), TopicSpec::default()).unwrap();
        }
        prop_assert!(spread(&metadata, 1) <= 1);
        prop_assert!(spread(&metadata, usize::MAX) <= 2);
    }
}

#[test]
fn replicas_go_to_different_racks() {
    let mut metadata = cluster(6);
    for (id, node) in &mut metadata.nodes {
        node.rack = Some(((id.0 - 1) / 2).to_string());
    }
    create(&mut metadata, "t", sized(12, 3)).unwrap();
    for log in metadata.logs() {
        assert_eq!(BTreeSet::from_iter(log.initial_voters.iter().map(|r| &metadata.nodes[&r.node].rack)).len(), 3);
    }
}

#[test]
fn a_node_that_is_down_is_used_only_when_needed() {
    let metadata = cluster(3);
    let entropy = Entropy { live: [NodeId(1), NodeId(3)].into(), ..Entropy::default() };
    let uses_node_2 = |replicas| {
        let topic = metadata.created(name("t"), sized(6, replicas), &entropy).unwrap();
        topic.partitions.iter().any(|log| log.placement.on(NodeId(2)).is_some())
    };
    assert!(!uses_node_2(2));
    assert!(uses_node_2(3));
}

#[test]
fn a_refused_command_changes_nothing() {
    let mut metadata = cluster(3);
    create(&mut metadata, "t", sized(2, 3)).unwrap();
    let before = metadata.clone();
    let setting = |name: &str, value: &str| BTreeMap::from([(name.to_owned(), value.to_owned())]);
    let assigned = |nodes: &[u32]| vec![nodes.iter().copied().map(NodeId).collect()];

    assert_eq!(create(&mut metadata, "t", sized(1, 1)).unwrap_err().kind, ErrorKind::TopicExists);
    for (spec, kind) in [
        (sized(1, 4), ErrorKind::NotEnoughNodes),
        (sized(1, 0), ErrorKind::InvalidReplicationFactor),
        (sized(0, 3), ErrorKind::InvalidPartitions),
        (sized(u32::MAX, 3), ErrorKind::Limit),
        (TopicSpec { settings: setting("min.insync.replicas", "4"), ..sized(1, 3) }, ErrorKind::InvalidSetting),
        (TopicSpec { assignment: assigned(&[1, 1]), ..TopicSpec::default() }, ErrorKind::InvalidAssignment),
        (TopicSpec { assignment: assigned(&[9]), ..TopicSpec::default() }, ErrorKind::InvalidAssignment),
        (TopicSpec { description: "a\nb".into(), ..TopicSpec::default() }, ErrorKind::InvalidRequest),
    ] {
        assert_eq!(create(&mut metadata, "u", spec).unwrap_err().kind, kind);
    }
    let change = TopicChange { set: setting("retention.ms", "1"), partitions: Some(1), ..TopicChange::default() };
    assert!(metadata.apply(Command::AlterTopic { name: name("t"), change, entropy: entropy(&before) }).is_err());
    assert_eq!(metadata, before);
}

#[test]
fn a_retried_creation_succeeds_and_does_nothing() {
    let mut metadata = cluster(3);
    let command = Command::CreateTopic { name: name("t"), spec: sized(2, 3), entropy: entropy(&metadata) };
    assert_eq!(metadata.apply(command.clone()), Ok(()));
    assert_eq!(metadata.apply(command.clone()), Ok(()));
    assert_eq!(metadata.logs().count(), 2);

    // Making it again would reuse the ids of logs that nodes are deleting.
    metadata.apply(Command::DeleteTopic { name: name("t"), id: TopicId(0) }).unwrap();
    assert_eq!(metadata.apply(command), Ok(()));
    assert!(metadata.topics.is_empty());
}

#[test]
fn a_wiped_node_replaces_its_old_self_for_good() {
    let mut metadata = cluster(3);
    create(&mut metadata, "t", sized(1, 3)).unwrap();
    register(&mut metadata, 2, 22).unwrap();

    let successor = ReplicaId { node: NodeId(2), incarnation: Incarnation(22), placement: 0 };
    let log = metadata.logs().next().unwrap();
    assert_eq!(log.placement.on(NodeId(2)), Some(successor));
    assert!(!log.initial_voters.contains(&successor));
    assert_eq!(metadata.controller.on(NodeId(2)), Some(successor));
    assert_eq!(register(&mut metadata, 2, 2).unwrap_err().kind, ErrorKind::Fenced);
}

#[test]
fn deleted_logs_stay_pending_until_each_node_confirms() {
    let mut metadata = cluster(2);
    create(&mut metadata, "t", sized(1, 2)).unwrap();
    let logs = BTreeSet::from_iter(metadata.logs().map(|log| log.id));
    metadata.apply(Command::DeleteTopic { name: name("t"), id: TopicId(0) }).unwrap();
    metadata.apply(Command::ConfirmDeletion { node: NodeId(1), logs: logs.clone() }).unwrap();
    assert_eq!(metadata.pending_deletion, BTreeMap::from([(NodeId(2), logs)]));
}
