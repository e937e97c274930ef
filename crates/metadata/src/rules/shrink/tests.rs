use std::collections::{BTreeMap, BTreeSet};

use std::sync::Arc;

use flotilla_base::LogId;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::*;
use crate::{
    Command, TopicChange, TopicSpec,
    rules::tests::{cluster, create, entropy, name, sized},
    tenant::Limit,
};

fn with_topic(partitions: u32) -> Metadata {
    let mut metadata = cluster(1);
    create(&mut metadata, "t", sized(partitions, 1)).unwrap();
    metadata
}

fn topic(metadata: &Metadata, text: &str) -> Arc<Topic> {
    metadata.topic(&name(text)).unwrap().clone()
}

fn command(metadata: &Metadata, text: &str, step: ShrinkStep) -> Command {
    Command::Shrink { name: name(text), id: topic(metadata, text).id, step }
}

fn request(id: u64, partitions: u32) -> ShrinkStep {
    ShrinkStep::Request { id, terms: Terms { partitions, deadline_ms: 0, force: false } }
}

fn ask(metadata: &mut Metadata, text: &str, id: u64, partitions: u32) -> Result<(), ErrorKind> {
    metadata.apply(command(metadata, text, request(id, partitions))).map_err(|error| error.kind)
}

/// What a driver would send now, if each log had taken seven records.
fn retirement(topic: &Topic) -> ShrinkStep {
    let closed = &topic.partitions[topic.open_partitions() as usize..];
    let ends = closed.iter().map(|log| (log.first_offset + 7, log.first_epoch + 1)).collect();
    let attempt = topic.shape.version;
    ShrinkStep::Retire { attempt, laggards: Vec::new(), ends, retired: TopicId(u128::from(attempt) << 64) }
}

fn retire(metadata: &mut Metadata) {
    metadata.apply(command(metadata, "t", retirement(&topic(metadata, "t")))).unwrap();
}

fn alter(metadata: &mut Metadata, text: &str, change: TopicChange) -> Result<(), ErrorKind> {
    let command = Command::AlterTopic { name: name(text), change, entropy: entropy(metadata) };
    metadata.apply(command).map_err(|error| error.kind)
}

fn resize(partitions: u32) -> TopicChange {
    TopicChange { partitions: Some(partitions), ..TopicChange::default() }
}

#[test]
fn what_cannot_be_finished_is_refused_at_the_start() {
    let (mut metadata, long) = (with_topic(3), "x".repeat(240));
    create(&mut metadata, &long, sized(2, 1)).unwrap();
    assert_eq!(ask(&mut metadata, &long, 1, 1), Err(ErrorKind::InvalidName));
    for target in [0, 3, 4] {
        assert_eq!(ask(&mut metadata, "t", 1, target), Err(ErrorKind::InvalidPartitions));
    }
    let filler = topic(&metadata, &long);
    for number in 3..metadata.in_force(Limit::Topics) {
        metadata.topics.put(Topic { name: name(&number.to_string()), ..Topic::clone(&filler) });
    }
    assert_eq!(ask(&mut metadata, "t", 1, 2), Ok(()));
    assert_eq!(create(&mut metadata, "last", sized(1, 1)).unwrap_err().kind, ErrorKind::Limit);
    retire(&mut metadata);
    assert_eq!(ask(&mut metadata, "t", 2, 1), Err(ErrorKind::Limit));
}

#[test]
fn nothing_gets_in_the_way_of_a_running_shrink() {
    let mut metadata = with_topic(3);
    let set = |name: &str, value: &str| TopicChange { set: [(name.into(), value.into())].into(), ..Default::default() };
    ask(&mut metadata, "t", 1, 2).unwrap();

    assert_eq!(ask(&mut metadata, "t", 2, 1), Err(ErrorKind::Shrinking));
    assert_eq!(alter(&mut metadata, "t", resize(4)), Err(ErrorKind::Shrinking));
    assert_eq!(alter(&mut metadata, "t", set("cleanup.policy", "compact")), Err(ErrorKind::Shrinking));
    assert_eq!(create(&mut metadata, "t.retired-1", TopicSpec::default()).unwrap_err().kind, ErrorKind::Shrinking);
    assert_eq!(alter(&mut metadata, "t", set("retention.ms", "1")), Ok(()));
}

#[test]
fn a_retired_topic_takes_the_first_name_that_is_free_and_was_never_used() {
    let mut metadata = with_topic(3);
    create(&mut metadata, "t.retired-1", sized(1, 1)).unwrap();
    ask(&mut metadata, "t", 1, 2).unwrap();
    retire(&mut metadata);
    let id = topic(&metadata, "t.retired-2").id;
    metadata.apply(Command::DeleteTopic { name: name("t.retired-2"), id }).unwrap();
    ask(&mut metadata, "t", 2, 1).unwrap();
    retire(&mut metadata);

    assert!(metadata.topics.keys().eq(&["t", "t.retired-1", "t.retired-3"].map(name)));
}

#[test]
fn a_retired_topic_that_outlived_its_origin_is_not_a_later_topics() {
    let mut metadata = with_topic(2);
    ask(&mut metadata, "t", 1, 1).unwrap();
    retire(&mut metadata);
    let (origin, retired) = (topic(&metadata, "t"), topic(&metadata, "t.retired-1"));
    assert_eq!(metadata.origin_of(&retired), Some(&origin));

    metadata.apply(Command::DeleteTopic { name: name("t"), id: origin.id }).unwrap();
    metadata.put_topic(Topic { id: TopicId(7), ..Topic::clone(&origin) });
    assert_eq!(metadata.origin_of(&topic(&metadata, "t.retired-1")), None);
}

#[test]
fn a_retry_keeps_its_outcome_and_a_new_request_begins_again() {
    let mut metadata = with_topic(3);
    ask(&mut metadata, "t", 1, 2).unwrap();
    ask(&mut metadata, "t", 2, 2).unwrap();
    let attempt = topic(&metadata, "t").shape.version;
    for step in [ShrinkStep::GiveUp { attempt, laggards: Vec::new() }, ShrinkStep::Resume { attempt }] {
        metadata.apply(command(&metadata, "t", step)).unwrap();
    }
    for (request, open) in [(1, 3), (2, 3), (3, 2)] {
        ask(&mut metadata, "t", request, 2).unwrap();
        assert_eq!(topic(&metadata, "t").open_partitions(), open);
    }
}

#[derive(Debug, Clone)]
enum Happening {
    Request(u32),
    Grow(u32),
    /// A driver decides on a step, which arrives some time later, and maybe more than once.
    Retire,
    GiveUp,
    Resume,
    Arrive(prop::sample::Index),
}

fn any_happening() -> impl Strategy<Value = Happening> {
    prop_oneof![
        2 => (0..5u32).prop_map(Happening::Request),
        1 => (1..7u32).prop_map(Happening::Grow),
        2 => Just(Happening::Retire),
        1 => Just(Happening::GiveUp),
        2 => Just(Happening::Resume),
        8 => any::<prop::sample::Index>().prop_map(Happening::Arrive),
    ]
}

struct World {
    metadata: Metadata,
    network: Vec<Command>,
    /// Every state that the topic has been in.
    history: Vec<Arc<Topic>>,
}

impl World {
    fn play(&mut self, happening: Happening) {
        let now = topic(&self.metadata, "t");
        let attempt = now.shape.version;
        let step = match (happening, now.phase_of(attempt)) {
            (Happening::Request(target), _) => Some(request(self.history.len() as u64, target)),
            (Happening::Retire, Some(Phase::Closing)) => Some(retirement(&now)),
            (Happening::GiveUp, Some(Phase::Closing)) => Some(ShrinkStep::GiveUp { attempt, laggards: Vec::new() }),
            (Happening::Resume, Some(Phase::Reopening { .. })) => Some(ShrinkStep::Resume { attempt }),
            (Happening::Grow(total), _) => alter(&mut self.metadata, "t", resize(total)).ok().and(None),
            (Happening::Arrive(which), _) if !self.network.is_empty() => {
                let (before, recent) = (self.metadata.clone(), &self.network[self.network.len().saturating_sub(4)..]);
                assert!(self.metadata.apply(which.get(recent).clone()).is_ok() || self.metadata == before);
                None
            }
            _ => None,
        };
        self.network.extend(step.map(|step| command(&self.metadata, "t", step)));
        self.history.push(topic(&self.metadata, "t"));
    }

    /// The log that a client reaches when it names a partition and a version of the shape.
    fn log_for(&self, partition: u32, version: u64) -> LogId {
        let now = topic(&self.metadata, "t");
        match self.metadata.retired_partition(now.id, partition, version) {
            Some((retired, number)) if now.has_removed(partition, version) => retired.partitions[number as usize].id,
            _ => now.partitions[partition as usize].id,
        }
    }
}

fn check_step(before: &Topic, after: &Topic) {
    let outline = |topic: &Topic| (topic.partitions.clone(), topic.open_partitions());
    assert_eq!(after.shape.version > before.shape.version, outline(before) != outline(after));
    let Some(earlier) = &before.shape.shrink else { return };
    let is_allowed = match (&earlier.phase, after.phase_of(earlier.attempt)) {
        (_, None) => !earlier.is_running(),
        (Phase::Closing, Some(Phase::Reopening { .. } | Phase::Retired { .. })) => true,
        (Phase::Reopening { .. }, Some(Phase::Reopened { .. })) => true,
        (from, Some(to)) => from == to,
    };
    assert!(is_allowed, "{earlier:?} became {:?}", after.shape.shrink);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn late_and_repeated_steps_lose_no_log_and_reuse_no_offset(story in vec(any_happening(), 0..120)) {
        let metadata = with_topic(5);
        let mut world = World { history: vec![topic(&metadata, "t")], metadata, network: Vec::new() };
        story.into_iter().for_each(|happening| world.play(happening));

        world.history.windows(2).for_each(|pair| check_step(&pair[0], &pair[1]));
        let (mut every_log, mut last_served) = (BTreeSet::new(), BTreeMap::new());
        for state in &world.history {
            for (number, log) in (0..).zip(&state.partitions) {
                every_log.insert(log.id);
                prop_assert_eq!(world.log_for(number, state.shape.version), log.id);
                if let Some(former) = last_served.insert(number, log).filter(|former| former.id != log.id) {
                    prop_assert_eq!(log.first_offset, former.first_offset + 7);
                    prop_assert!(log.first_epoch > former.first_epoch + 1);
                }
            }
        }
        prop_assert_eq!(world.metadata.logs().count(), every_log.len());
    }
}
