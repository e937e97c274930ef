use std::time::Duration;

use flotilla_base::ErrorKind;
use flotilla_host as host;

use super::{rebalance::GATHERING, *};

const SESSION: Duration = Duration::from_secs(10);
const REBALANCE: Duration = Duration::from_secs(60);

struct Story {
    group: Classic,
    now: Instant,
}

impl Story {
    /// A stable group whose first member leads. An id such as `a@1` has the instance `1`.
    fn stable(members: &[&str]) -> Self {
        let mut story = Self { group: Classic::default(), now: host::now() };
        members.iter().for_each(|id| story.join(id).unwrap());
        story.pass(GATHERING);
        story.assign(members);
        story.told();
        story
    }

    fn from(&self, id: &str) -> Credentials {
        Credentials {
            member: id.into(),
            instance: id.split_once('@').map(|it| it.1.into()),
            generation: self.group.generation,
        }
    }

    fn join(&mut self, id: &str) -> Result<()> {
        let protocols = vec![Protocol { name: "range".into(), metadata: Bytes::new() }];
        let join = Join {
            member: id.into(),
            instance: self.from(id).instance,
            session_timeout: SESSION,
            rebalance_timeout: REBALANCE,
            protocol_type: "consumer".into(),
            protocols,
            topics: Some(BTreeSet::new()),
            ..Join::default()
        };
        self.group.join(join, !self.group.members.contains_key(id), self.now)
    }

    /// The first member, as leader, gives the nth its id and log n.
    fn assign(&mut self, members: &[&str]) {
        let allot = |(log, id): (u64, &&str)| {
            (id.to_string(), Allotment { bytes: id.to_string().into(), logs: [LogId(log)].into() })
        };
        let sync = Sync {
            from: self.from(members[0]),
            allotments: (0..).zip(members).map(allot).collect(),
            ..Sync::default()
        };
        self.group.sync(sync, self.now).unwrap();
    }

    fn sync(&mut self, id: &str) {
        self.group.sync(Sync { from: self.from(id), ..Sync::default() }, self.now).unwrap();
    }

    fn heartbeat(&mut self, id: &str) -> Result<(), ErrorKind> {
        self.group.heartbeat(&self.from(id), self.now).map_err(|error| error.kind)
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        self.group.tick(self.now);
    }

    /// Passes time while these members send heartbeats.
    fn pass_with(&mut self, time: Duration, alive: &[&str]) {
        for _ in 0..time.as_secs() {
            for id in alive {
                let _ = self.heartbeat(id);
            }
            self.pass(Duration::from_secs(1));
        }
    }

    fn told(&mut self) -> Vec<String> {
        let tell = |(id, reply)| match reply {
            Reply::Joined(joined) => format!("{id} joined {} led by {}", joined.generation, joined.leader),
            Reply::Synced(synced) => format!("{id} got {}", String::from_utf8_lossy(&synced.assignment)),
            Reply::SyncRefused(error) | Reply::Dismissed(error) => format!("{id} {:?}", error.kind),
        };
        self.group.replies.drain(..).map(tell).collect()
    }
}

#[test]
fn a_newcomer_makes_everyone_join_again() {
    let mut story = Story::stable(&["a"]);
    story.join("b").unwrap();
    assert_eq!(story.heartbeat("a"), Err(ErrorKind::Group(GroupFault::Rebalancing)));
    assert!(story.group.may_commit(&story.from("a"), story.now).is_ok());
    let stale = story.from("a");

    story.join("a").unwrap();
    story.sync("b");
    assert_eq!(story.told(), ["a joined 2 led by a", "b joined 2 led by a"]);
    story.assign(&["a", "b"]);
    assert_eq!(story.told(), ["a got a", "b got b"]);
    assert_eq!(
        story.group.may_commit(&stale, story.now).unwrap_err().kind,
        ErrorKind::Group(GroupFault::StaleGeneration)
    );
    assert!(story.group.is_anothers("a", LogId(1)) && !story.group.is_anothers("a", LogId(0)));
}

#[test]
fn a_silent_member_expires() {
    let mut story = Story::stable(&["a", "b"]);
    story.pass_with(SESSION, &["b"]);
    story.join("b").unwrap();
    assert_eq!(story.told(), ["a Group(UnknownMember)", "b joined 2 led by b"]);
}

#[test]
fn a_member_that_lives_but_never_joins_again_is_dropped() {
    let mut story = Story::stable(&["a"]);
    story.join("b").unwrap();
    story.pass_with(REBALANCE, &["a"]);
    assert_eq!(story.told(), ["a Group(UnknownMember)", "b joined 2 led by b"]);
}

#[test]
fn a_leader_that_never_assigns_is_dropped() {
    let mut story = Story::stable(&["a"]);
    story.join("b").unwrap();
    story.join("a").unwrap();
    story.sync("b");
    story.told();
    story.pass_with(REBALANCE, &["a"]);
    assert_eq!(story.told(), ["a Group(UnknownMember)", "b Group(Rebalancing)"]);
}

#[test]
fn a_static_member_restarts_without_a_rebalance_and_fences_its_old_self() {
    let mut story = Story::stable(&["a@1", "b@2"]);
    story.join("c@1").unwrap();
    story.sync("c@1");
    assert_eq!(story.told(), ["a@1 Group(FencedInstance)", "c@1 joined 1 led by a@1", "c@1 got a@1"]);
    assert_eq!(story.heartbeat("a@1"), Err(ErrorKind::Group(GroupFault::FencedInstance)));
    assert_eq!(story.heartbeat("b@2"), Ok(()));
}

#[test]
fn a_static_member_that_restarts_while_it_waits_for_its_assignment_joins_the_next_round() {
    let mut story = Story::stable(&["a", "b@2"]);
    story.join("a").unwrap();
    story.join("b@2").unwrap();
    story.sync("b@2");
    story.told();
    story.join("c@2").unwrap();
    story.join("a").unwrap();
    assert_eq!(story.told(), ["b@2 Group(FencedInstance)", "a joined 3 led by a", "c@2 joined 3 led by a"]);
}

#[test]
fn a_partition_stays_anothers_when_its_reader_leaves() {
    let mut story = Story::stable(&["a", "b"]);
    story.group.leave("b", None, story.now).unwrap();
    assert!(story.group.is_anothers("a", LogId(1)));
}

#[test]
fn a_partition_on_its_way_between_cooperative_members_is_its_last_readers() {
    let mut story = Story::stable(&["a", "b"]);
    ["a", "b"].iter().for_each(|id| story.join(id).unwrap());
    story.assign(&["a"]);
    ["b", "a"].iter().for_each(|id| story.join(id).unwrap());
    assert!(story.group.is_anothers("a", LogId(1)) && !story.group.is_anothers("b", LogId(1)));
    assert!(!story.group.is_anothers("a", LogId(2)));

    story.group.leave("b", None, story.now).unwrap();
    assert!(!story.group.is_anothers("a", LogId(1)));
}

#[test]
fn a_new_coordinator_carries_on() {
    let mut story = Story::stable(&["a", "b"]);
    story.group = rmp_serde::from_slice(&rmp_serde::to_vec_named(&story.group).unwrap()).unwrap();
    story.group.resume(story.now);
    assert_eq!(story.heartbeat("a"), Ok(()));
    story.pass_with(SESSION, &["a"]);
    assert_eq!(story.told(), ["b Group(UnknownMember)"]);
}
