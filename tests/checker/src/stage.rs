//! What the runner, the faults and the workloads of one run share. They are all polled by one task.

use std::{
    cell::{Cell, Ref, RefCell},
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::SocketAddr,
    time::Duration,
};

use flotilla_base::TopicId;
use flotilla_client::{Client, ClientOptions};
use flotilla_host::{self as host, Instant};
use flotilla_proto::v1::{
    CreateTopicRequest, DescribeClusterRequest, DescribeClusterResponse, Partition, admin_client::AdminClient,
};
use futures::future::join_all;
use tokio::time::sleep;
use tonic::transport::{Channel, Endpoint};

use crate::{
    checker::Checker,
    history::Event,
    kafka::{KafkaClient, Role},
    record::{PARTITIONS, TOPIC},
    stored::Stored,
    wait::{PATIENCE, eventually, promptly},
};

/// Clients never give up. It is the runner that decides when something has taken too long.
pub const FOR_EVER: Duration = Duration::MAX;
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// What differs between a run with real processes and a simulated one.
pub trait Surroundings {
    /// Adds a line to the history's file.
    fn remark(&self, text: fmt::Arguments);

    /// Tells the user too.
    fn say(&self, text: &str);

    fn start_kafka_client(&self, role: Role) -> Box<dyn KafkaClient>;
}

pub struct Setup {
    /// The client addresses of all the nodes that the cluster may ever have, from node 1.
    pub addresses: Vec<SocketAddr>,
    /// The cluster never has fewer nodes than this.
    pub min_nodes: u32,
    /// How many times longer than usual the workloads rest between operations.
    pub slowdown: u32,
    pub surroundings: Box<dyn Surroundings>,
}

pub struct Stage {
    pub client: Client,
    pub setup: Setup,
    /// The nodes that belong to the cluster just now.
    pub members: RefCell<BTreeSet<u32>>,
    /// The topic that the history is about.
    pub topic: TopicId,
    /// Some nodes run release 0.1, whose coordinators let a Kafka commit land after a later one.
    pub has_first_release: Cell<bool>,
    checker: RefCell<Checker>,
    /// For each activity, when the latest operation that it has completed was begun.
    pulses: RefCell<BTreeMap<String, Option<Instant>>>,
    awaits_health: Cell<bool>,
    is_ending: Cell<bool>,
}

/// An activity that has to go on after every fault.
pub struct Pulse<'a> {
    stage: &'a Stage,
    name: String,
}

impl Pulse<'_> {
    /// An operation has succeeded. Only one that `began` after a fault healed shows that the cluster is over it.
    pub fn beat(&self, began: Instant) {
        let mut pulses = self.stage.pulses.borrow_mut();
        let latest = pulses.get_mut(&self.name).unwrap();
        *latest = Some(began).max(*latest);
    }
}

impl Stage {
    pub async fn new(setup: Setup, members: BTreeSet<u32>) -> Self {
        let bootstrap: Vec<_> = setup.addresses.iter().map(|address| address.to_string().parse().unwrap()).collect();
        let connect =
            async || Client::connect_with(&bootstrap, ClientOptions { timeout: FOR_EVER, ..Default::default() }).await;
        let client = eventually("a node answers", connect).await;
        let topic = CreateTopicRequest { name: TOPIC.into(), partitions: Some(PARTITIONS), ..Default::default() };
        Self {
            topic: promptly("the topic", client.create_topic(topic)).await.unwrap().id.parse().unwrap(),
            client,
            setup,
            members: members.into(),
            has_first_release: false.into(),
            checker: RefCell::default(),
            pulses: RefCell::default(),
            awaits_health: false.into(),
            is_ending: false.into(),
        }
    }

    /// A connection of its own to one node. It connects on first use, and retries no call.
    pub fn channel(&self, node: u32) -> Channel {
        let endpoint = Endpoint::from_shared(format!("http://{}", self.setup.addresses[node as usize - 1])).unwrap();
        endpoint.timeout(PATIENCE).connect_with_connector_lazy(host::net::connector(PATIENCE))
    }

    /// How long a workload rests, that would rest for `usual` among real processes.
    pub fn rest(&self, usual: Duration) -> Duration {
        usual * self.setup.slowdown
    }

    pub fn note(&self, event: Event) {
        self.setup.surroundings.remark(format_args!("{event}"));
        self.checker.borrow_mut().note(event);
    }

    /// Adds a line to the history's file, for whoever reads it after a failure.
    pub fn remark(&self, text: &str) {
        self.setup.surroundings.remark(format_args!("{text}"));
    }

    /// Tells the user too.
    pub fn say(&self, text: &str) {
        self.setup.surroundings.say(text);
    }

    pub fn checker(&self) -> Ref<'_, Checker> {
        self.checker.borrow()
    }

    /// Returns at the first violation, so that the logs end near their cause.
    pub async fn until_violation(&self) {
        while self.checker().findings.is_empty() {
            sleep(CHECK_INTERVAL).await;
        }
    }

    #[track_caller]
    pub fn assert_sound(&self) {
        let findings = &self.checker().findings;
        assert!(findings.is_empty(), "the checker rejects the history:\n{findings}");
    }

    /// The partitions of the topic that the history is about, in a healthy cluster.
    pub async fn placement(&self) -> Vec<Partition> {
        let topic = promptly("the topic's description", self.client.describe_topic(TOPIC)).await.unwrap();
        let is_whole = topic.partitions.iter().all(|it| it.replicas.len() == topic.replication_factor as usize);
        assert!(is_whole, "{} replicas were asked for: {:?}", topic.replication_factor, topic.partitions);
        topic.partitions
    }

    /// Adds to the history what a stopped node has of the partitions that are placed on it.
    pub async fn note_replicas(&self, node: u32, stored: &Stored, placement: &[Partition]) {
        let mut copies = stored.partitions().await;
        for partition in placement.iter().filter(|it| it.replicas.contains(&node)).map(|it| it.partition) {
            self.note(Event::Replica { node, partition, records: copies.remove(&partition).unwrap_or_default() });
        }
    }

    /// From now on, the runner waits for this activity before each fault.
    pub fn pulse(&self, name: impl Into<String>) -> Pulse<'_> {
        let name = name.into();
        self.pulses.borrow_mut().entry(name.clone()).or_default();
        Pulse { stage: self, name }
    }

    /// Waits until every activity has completed something that it began after this call.
    pub async fn wait_for_pulses(&self) {
        self.wait_for_pulses_of("").await;
    }

    /// The same, for the activities that have this word in their names.
    pub async fn wait_for_pulses_of(&self, word: &str) {
        let now = Some(Instant::now());
        eventually("every activity has resumed", async || {
            let pulses = self.pulses.borrow();
            let stuck = pulses.iter().filter(|(name, began)| name.contains(word) && **began < now);
            let stuck = Vec::from_iter(stuck.map(|(name, _)| name.clone()));
            if stuck.is_empty() { Ok(()) } else { Err(stuck) }
        })
        .await;
    }

    /// Whether the last fault has healed, and the workloads are to make their last checks and return.
    pub fn is_ending(&self) -> bool {
        self.is_ending.get()
    }

    pub fn end(&self) {
        self.is_ending.set(true);
    }

    /// Whether every node says that every replica is in sync.
    pub async fn is_healthy(&self) -> bool {
        let members = self.members.borrow().clone();
        let is_settled = async |&node| {
            let cluster = self.describe_cluster(node).await;
            cluster.is_some_and(|it| it.is_settled() && it.nodes.len() == members.len())
        };
        join_all(members.iter().map(is_settled)).await.into_iter().all(|is_settled| is_settled)
    }

    /// As one node sees it.
    pub async fn describe_cluster(&self, node: u32) -> Option<DescribeClusterResponse> {
        let answer = AdminClient::new(self.channel(node)).describe_cluster(DescribeClusterRequest {}).await;
        answer.ok().map(tonic::Response::into_inner)
    }

    pub async fn wait_healthy(&self) {
        self.awaits_health.set(true);
        eventually("the cluster is healthy", async || self.is_healthy().await).await;
        self.awaits_health.set(false);
    }

    /// Changes that make or move replicas must hold off meanwhile, or the wait might never end.
    pub fn awaits_health(&self) -> bool {
        self.awaits_health.get()
    }
}
