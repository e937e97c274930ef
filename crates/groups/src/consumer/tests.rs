use flotilla_base::{ClusterId, Home, TopicId};
use flotilla_host as host;
use flotilla_metadata::{Command, Entropy, TopicChange, TopicSpec};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const SESSION: Duration = Duration::from_secs(10);

fn name(topic: &str) -> TopicName {
    TopicName::parse(topic, &Home::default()).unwrap()
}

/// A consumer as it sees itself.
#[derive(Default)]
struct Consumer {
    epoch: i32,
    topics: BTreeSet<TopicName>,
    /// What it reads. It may be slow to give up what it has been told to.
    owned: BTreeSet<LogId>,
    told: BTreeSet<LogId>,
    /// When it sent the last heartbeat that was answered. It stops reading a session later.
    answered: Option<Instant>,
}

struct World {
    group: ConsumerProtocol,
    metadata: Metadata,
    consumers: BTreeMap<u8, Consumer>,
    now: Instant,
}

impl World {
    fn new(group_type: GroupType, topics: &[(&str, u32)]) -> Self {
        let metadata = Metadata::found(ClusterId(1), &[1.into()]);
        let mut world =
            Self { group: ConsumerProtocol::new(group_type), metadata, consumers: BTreeMap::new(), now: host::now() };
        topics.iter().for_each(|(topic, partitions)| world.grow(topic, *partitions));
        world
    }

    fn grow(&mut self, topic: &str, added: u32) {
        let (name, unique) = (name(topic), self.metadata.logs().count() as u64);
        let entropy = Entropy { topic: TopicId(unique.into()), first_log: unique, ..Entropy::default() };
        let command = match self.metadata.topics.get(&name).map(|topic| topic.partitions.len() as u32) {
            Some(present) => Command::AlterTopic {
                name,
                change: TopicChange { partitions: Some(present + added), ..Default::default() },
                entropy,
            },
            None => Command::CreateTopic {
                name,
                spec: TopicSpec { partitions: Some(added), ..Default::default() },
                entropy,
            },
        };
        self.metadata.apply(command).unwrap();
        self.group.refresh(&self.metadata);
    }

    fn request(&self, id: u8) -> Heartbeat {
        let consumer = &self.consumers[&id];
        Heartbeat {
            group_type: self.group.group_type,
            member: id.to_string(),
            epoch: consumer.epoch,
            session_timeout: SESSION,
            revocation_timeout: Some(1000 * SESSION),
            topics: Some(consumer.topics.clone()),
            owned: Some(consumer.owned.clone()),
            ..Heartbeat::default()
        }
    }

    fn send(&mut self, beat: Heartbeat) -> Result<Assignment, ErrorKind> {
        self.group.heartbeat(beat, &self.metadata, self.now).map_err(|error| error.kind)
    }

    fn subscribe(&mut self, id: u8, topics: &[&str]) {
        self.consumers.entry(id).or_default().topics = topics.iter().copied().map(name).collect();
    }

    fn beat(&mut self, id: u8, is_answer_lost: bool) {
        let answer = self.send(self.request(id));
        let consumer = self.consumers.get_mut(&id).unwrap();
        match answer {
            _ if is_answer_lost => {}
            Ok(Assignment { epoch, logs, .. }) => {
                (consumer.epoch, consumer.told, consumer.answered) = (epoch, logs.unwrap(), Some(self.now));
                consumer.owned.extend(&consumer.told);
            }
            Err(_) => *consumer = Consumer { topics: consumer.topics.clone(), ..Consumer::default() },
        }
    }

    fn let_go(&mut self, id: u8) {
        self.consumers.entry(id).and_modify(|consumer| consumer.owned = consumer.told.clone());
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        for consumer in self.consumers.values_mut().filter(|it| it.answered.is_some_and(|at| self.now >= at + SESSION))
        {
            *consumer = Consumer { topics: consumer.topics.clone(), ..Consumer::default() };
        }
        self.group.tick(self.now);
    }

    /// Runs for longer than a session with nothing going wrong, and returns how many partitions each consumer reads.
    fn acknowledge(&mut self) -> Vec<usize> {
        for _ in 0..SESSION.as_secs() + 5 {
            for id in self.consumers.keys().copied().collect::<Vec<_>>() {
                self.let_go(id);
                self.beat(id, false);
            }
            self.pass(Duration::from_secs(1));
        }
        assert_ne!(self.group.state(), GroupState::Reconciling);
        self.consumers.values().map(|consumer| consumer.owned.len()).collect()
    }

    fn has_two_owners(&self) -> bool {
        let mut seen = BTreeSet::new();
        !self.consumers.values().flat_map(|consumer| &consumer.owned).all(|log| seen.insert(log))
    }
}

#[derive(Debug, Clone)]
enum Event {
    Subscribe(u8, &'static [&'static str]),
    Beat(u8, bool),
    LetGo(u8),
    Leave(u8),
    Crash(u8),
    Grow(&'static str),
    Pass(u64),
    Failover,
}

fn event() -> impl Strategy<Value = Event> {
    let (id, topics) = (|| 0..6u8, prop::sample::select(vec![&["a"][..], &["b"], &["a", "b"]]));
    prop_oneof![
        4 => (id(), topics).prop_map(|(id, topics)| Event::Subscribe(id, topics)),
        16 => (id(), prop::bool::weighted(0.2)).prop_map(|(id, lost)| Event::Beat(id, lost)),
        6 => id().prop_map(Event::LetGo),
        1 => id().prop_map(Event::Leave),
        1 => id().prop_map(Event::Crash),
        1 => prop::sample::select(&["a", "b"][..]).prop_map(Event::Grow),
        3 => (0..6u64).prop_map(Event::Pass),
        1 => Just(Event::Failover),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_partition_ever_has_two_owners(
        group_type in prop::sample::select(&[GroupType::Kafka, GroupType::Balanced, GroupType::Failover, GroupType::Exclusive][..]),
        events in prop::collection::vec(event(), 0..200),
    ) {
        let mut world = World::new(group_type, &[("a", 3)]);
        let mut saved = rmp_serde::to_vec_named(&world.group).unwrap();
        for event in events {
            match event {
                Event::Subscribe(id, topics) => world.subscribe(id, topics),
                Event::Beat(id, lost) if world.consumers.contains_key(&id) => world.beat(id, lost),
                Event::LetGo(id) => world.let_go(id),
                Event::Leave(id) if world.consumers.contains_key(&id) => {
                    let _ = world.send(Heartbeat { epoch: Heartbeat::LEAVE, ..world.request(id) });
                    world.consumers.remove(&id);
                }
                Event::Crash(id) => drop(world.consumers.remove(&id)),
                Event::Grow(topic) => world.grow(topic, 2),
                Event::Pass(seconds) => world.pass(Duration::from_secs(seconds)),
                Event::Failover => {
                    world.group = rmp_serde::from_slice(&saved).unwrap();
                    world.group.resume(world.now);
                    world.group.refresh(&world.metadata);
                }
                Event::Beat(..) | Event::Leave(_) => {}
            }
            if std::mem::take(&mut world.group.changed) {
                saved = rmp_serde::to_vec_named(&world.group).unwrap();
            }
            prop_assert!(!world.has_two_owners());
        }
        let owned: usize = world.acknowledge().iter().sum();
        let wanted: BTreeSet<_> = world.consumers.iter().filter(|(id, _)| world.group.contains(&id.to_string())).flat_map(|(_, it)| &it.topics).collect();
        let partitions = wanted.iter().filter_map(|name| world.metadata.topics.get(name)).map(|it| it.partitions.len());
        prop_assert!(!world.has_two_owners());
        prop_assert_eq!(owned, partitions.sum::<usize>());
    }
}

#[test]
fn a_member_that_missed_several_epochs_keeps_its_place_and_is_told_again() {
    let mut world = World::new(GroupType::Kafka, &[("a", 1)]);
    world.subscribe(0, &["a"]);
    world.acknowledge();
    for partitions in 2..5 {
        world.grow("a", 1);
        for _ in 0..2 {
            let unheard = world.send(Heartbeat { owned: None, ..world.request(0) }).unwrap();
            assert_eq!(unheard.logs.unwrap().len(), partitions);
        }
    }
    assert_eq!(world.group.state(), GroupState::Reconciling);
    assert_eq!(world.acknowledge(), [4]);
}

#[test]
fn partitions_are_even_and_move_as_little_as_they_can() {
    let mut world = World::new(GroupType::Balanced, &[("a", 6)]);
    (0..2).for_each(|id| world.subscribe(id, &["a"]));
    assert_eq!(world.acknowledge(), [3, 3]);
    let before = world.consumers[&0].owned.clone();
    world.subscribe(2, &["a"]);
    assert_eq!(world.acknowledge(), [2, 2, 2]);
    assert!(world.consumers[&0].owned.is_subset(&before));
    (3..7).for_each(|id| world.subscribe(id, &["a"]));
    assert_eq!(world.acknowledge().into_iter().filter(|owned| *owned == 1).count(), 6);
}

#[test]
fn a_commit_may_cross_a_heartbeat_but_not_a_handover() {
    let mut world = World::new(GroupType::Kafka, &[("a", 2)]);
    world.subscribe(0, &["a"]);
    world.acknowledge();
    let (epoch, before) = (world.consumers[&0].epoch, world.consumers[&0].owned.clone());
    let refused = |world: &World| before.iter().filter(|log| world.group.is_anothers("0", **log)).count();
    world.subscribe(1, &["a"]);
    world.beat(1, false);
    world.beat(0, false);
    assert_eq!(refused(&world), 0);

    world.let_go(0);
    world.beat(0, false);
    assert_eq!((world.consumers[&0].epoch, refused(&world)), (epoch + 1, 1));
    assert!(world.group.may_commit("0", Some(epoch)).is_ok());
    assert!([epoch - 1, epoch + 2].iter().all(|other| world.group.may_commit("0", Some(*other)).is_err()));
}

#[test]
fn the_eldest_is_active_in_failover() {
    let mut world = World::new(GroupType::Failover, &[("a", 3)]);
    for id in [2, 1, 0] {
        world.subscribe(id, &["a"]);
        world.beat(id, false);
    }
    assert_eq!(world.acknowledge(), [0, 0, 3]);
    world.consumers.remove(&2);
    assert_eq!(world.acknowledge(), [0, 3]);
}

#[test]
fn a_pattern_matches_whole_names_and_later_topics() {
    let mut world = World::new(GroupType::Kafka, &[("log.a", 1), ("blog.a", 2)]);
    world.subscribe(0, &[]);
    let with = |world: &World, pattern: &str| Heartbeat {
        pattern: Some((pattern.into(), Home::default())),
        ..world.request(0)
    };
    assert_eq!(world.send(with(&world, "a)(b")), Err(ErrorKind::Group(GroupFault::InvalidPattern)));
    world.consumers.get_mut(&0).unwrap().epoch = world.send(with(&world, r"log\..*")).unwrap().epoch;
    assert_eq!(world.acknowledge(), [1]);
    world.grow("log.b", 4);
    assert_eq!(world.acknowledge(), [5]);
}

#[test]
fn a_static_member_gets_its_partitions_back_once_it_has_paused() {
    let mut world = World::new(GroupType::Kafka, &[("a", 2)]);
    (0..2).for_each(|id| world.subscribe(id, &["a"]));
    let beat = |world: &World, id, epoch| Heartbeat { instance: Some("i".into()), epoch, ..world.request(id) };
    let first = world.send(beat(&world, 0, Heartbeat::JOIN)).unwrap();
    assert_eq!(world.send(beat(&world, 1, Heartbeat::JOIN)), Err(ErrorKind::Group(GroupFault::UnreleasedInstance)));
    world.send(beat(&world, 0, Heartbeat::PAUSE)).unwrap();
    assert_eq!(world.send(beat(&world, 1, Heartbeat::JOIN)).unwrap().logs, first.logs);
    assert_eq!(world.send(beat(&world, 0, first.epoch)), Err(ErrorKind::Group(GroupFault::FencedInstance)));
}
