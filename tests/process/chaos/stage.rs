//! What the runner, the faults and the workloads of one run share. They are all polled by one task.

use std::{
    cell::{Cell, Ref, RefCell},
    collections::BTreeMap,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use flotilla_base::TopicId;
use flotilla_client::{Client, ClientOptions};
use flotilla_proto::v1::CreateTopicRequest;
use futures::future::join_all;

use super::{
    checker::Checker,
    history::{Event, Journal, time_of_day},
    record::{PARTITIONS, TOPIC},
};
use crate::harness::{Grpc, eventually, promptly};

/// Clients never give up. It is the runner that decides when something has taken too long.
pub const FOR_EVER: Duration = Duration::MAX;

pub struct Stage {
    pub client: Client,
    /// The nodes' client addresses, from node 1.
    pub addresses: Vec<SocketAddr>,
    /// For logs. It is kept if the run fails.
    pub folder: PathBuf,
    /// The topic that the history is about.
    pub topic: TopicId,
    /// Some nodes run release 0.1, whose coordinators let a Kafka commit land after a later one.
    pub has_first_release: Cell<bool>,
    journal: RefCell<Journal>,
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
    pub async fn new(addresses: Vec<SocketAddr>, folder: &Path) -> Self {
        let bootstrap: Vec<_> = addresses.iter().map(|address| address.to_string().parse().unwrap()).collect();
        let options = ClientOptions { timeout: FOR_EVER, ..Default::default() };
        let client = Client::connect_with(&bootstrap, options).await.unwrap();
        let topic = CreateTopicRequest { name: TOPIC.into(), partitions: Some(PARTITIONS), ..Default::default() };
        Self {
            topic: promptly("the topic", client.create_topic(topic)).await.unwrap().id.parse().unwrap(),
            client,
            addresses,
            folder: folder.to_owned(),
            journal: Journal::create(&folder.join("history.log")).into(),
            has_first_release: false.into(),
            checker: RefCell::default(),
            pulses: RefCell::default(),
            awaits_health: false.into(),
            is_ending: false.into(),
        }
    }

    /// As Kafka's `bootstrap.servers`.
    pub fn bootstrap(&self) -> String {
        self.addresses.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join(",")
    }

    pub fn note(&self, event: Event) {
        self.journal.borrow_mut().record(&event);
        self.checker.borrow_mut().note(event);
    }

    /// Adds a line to the history's file, for whoever reads it after a failure.
    pub fn remark(&self, text: &str) {
        self.journal.borrow_mut().remark(format_args!("{text}"));
    }

    /// Tells the user too.
    pub fn say(&self, text: &str) {
        self.remark(text);
        eprintln!("{} {text}", time_of_day());
    }

    pub fn checker(&self) -> Ref<'_, Checker> {
        self.checker.borrow()
    }

    /// From now on, the runner waits for this activity before each fault.
    pub fn pulse(&self, name: impl Into<String>) -> Pulse<'_> {
        let name = name.into();
        self.pulses.borrow_mut().entry(name.clone()).or_default();
        Pulse { stage: self, name }
    }

    /// Waits until every activity has completed something that it began after this call.
    pub async fn wait_for_pulses(&self) {
        let now = Some(Instant::now());
        eventually("every activity has resumed", async || {
            let pulses = self.pulses.borrow();
            let stuck: Vec<_> =
                pulses.iter().filter(|(_, began)| **began < now).map(|(name, _)| name.clone()).collect();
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
        let ask = async |&address| Grpc::to(address).cluster().await.is_ok_and(|cluster| cluster.is_settled());
        join_all(self.addresses.iter().map(ask)).await.into_iter().all(|is_healthy| is_healthy)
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
