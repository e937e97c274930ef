//! A stock client in a group: `tests/python/kafka_member.py`, and what it has said so far.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::Child,
    sync::watch,
};

use super::{PARTITIONS, describe};
use crate::harness::{Cluster, Output, eventually, promptly, python};

/// The group protocols of confluent-kafka.
pub const PROTOCOLS: [&str; 3] = ["eager", "cooperative", "kip-848"];
pub const CLIENTS: [&str; 5] = ["eager", "cooperative", "kip-848", "kafka-python", "aiokafka"];

/// A topic, and the number of one of its partitions.
pub type Place = (String, u32);

#[derive(Default, Clone)]
pub struct History {
    pub holds: BTreeSet<Place>,
    /// How often it has given up a partition.
    pub drops: usize,
    pub read: BTreeSet<(Place, u64)>,
    /// The latest commits that were acknowledged.
    pub committed: BTreeMap<Place, u64>,
}

impl History {
    fn note(&mut self, line: &str) {
        let [event, topic, partition, offset] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let (place, offset) = ((topic.to_owned(), partition.parse().unwrap()), offset.parse().unwrap());
        match event {
            "gained" => drop(self.holds.insert(place)),
            "dropped" => self.drops += usize::from(self.holds.remove(&place)),
            "read" => drop(self.read.insert((place, offset))),
            "committed" => drop(self.committed.insert(place, offset)),
            _ => panic!("{line}"),
        }
    }
}

/// Dropping it is `kill -9`.
pub struct Member {
    process: Child,
    history: watch::Receiver<History>,
}

impl Member {
    /// It reads `events`, in the group that has the client's name.
    pub fn start(cluster: &Cluster, client: &str) -> Self {
        Self::with(cluster, client, &[client, "events"])
    }

    /// The arguments are a group, a topic and perhaps an instance id.
    pub fn with(cluster: &Cluster, client: &str, arguments: &[&str]) -> Self {
        let driver = python().args(["tests/python/kafka_member.py", client, &cluster.bootstrap()]);
        let (mut process, (noted, history)) = (driver.args(arguments).spawn(), watch::channel(History::default()));
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                noted.send_modify(|history| history.note(&line));
            }
        });
        Self { process, history }
    }

    pub fn history(&self) -> watch::Ref<'_, History> {
        self.history.borrow()
    }

    pub async fn wait_until(&mut self, what: &str, condition: impl FnMut(&History) -> bool) {
        if promptly(what, self.history.wait_for(condition)).await.is_err() {
            let mut stderr = String::new();
            self.process.stderr.take().unwrap().read_to_string(&mut stderr).await.unwrap();
            panic!("a member ended before {what}:\n{stderr}");
        }
    }

    /// Waits until its commits add up to this.
    pub async fn wait_for_commits(&mut self, total: u64) {
        self.wait_until("its commits", |history| history.committed.values().sum::<u64>() == total).await;
    }

    pub async fn leave(mut self) -> History {
        drop(self.process.stdin.take());
        let history = self.last_words().await;
        self.output().await.success();
        history
    }

    pub async fn kill(mut self) -> History {
        self.process.start_kill().unwrap();
        self.last_words().await
    }

    /// Asserts that it ends by itself, with this error.
    pub async fn fails_with(mut self, cause: &str) {
        self.last_words().await;
        self.output().await.failure(1, &[cause]);
    }

    async fn last_words(&mut self) -> History {
        let _ = promptly("a member to end", self.history.wait_for(|_| false)).await;
        self.history().clone()
    }

    async fn output(self) -> Output {
        promptly("a member's exit", self.process.wait_with_output()).await.unwrap().into()
    }
}

/// Waits until these members make up a stable group, and hold this many partitions each, in any order and none twice.
pub async fn wait_for_shares(cluster: &Cluster, group: &str, members: &[Member], expected: &[usize]) {
    eventually(&format!("the members of {group} hold {expected:?}"), async || {
        let summary = describe(cluster, group).await.group.unwrap();
        let holdings: Vec<_> = members.iter().map(|member| member.history().holds.clone()).collect();
        let mut shares: Vec<_> = holdings.iter().map(BTreeSet::len).collect();
        shares.sort_unstable();
        let is_shared_out = BTreeSet::from_iter(holdings.iter().flatten()).len() == expected.iter().sum::<usize>();
        let is_stable = summary.state == "stable" && summary.members as usize == members.len();
        if is_stable && is_shared_out && shares == expected { Ok(()) } else { Err((summary, holdings)) }
    })
    .await;
}

/// Every record of `events` at these offsets.
pub fn records(offsets: Range<u64>) -> BTreeSet<(Place, u64)> {
    let of_partition = |number| offsets.clone().map(move |offset| (("events".to_owned(), number), offset));
    (0..PARTITIONS).flat_map(of_partition).collect()
}
