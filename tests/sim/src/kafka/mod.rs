//! A small Kafka client. A stock one has threads and a clock of its own, and so cannot run in the simulation.
//!
//! Its requests may arrive after their retries, and it repeats some batches on purpose.

mod member;
mod membership;
mod producer;

use std::time::Duration;

use flotilla_checker::{
    kafka::{KafkaClient, Report, Role, brokers::Brokers},
    record::{Id, TOPIC},
};
use futures::{
    FutureExt,
    future::{self, LocalBoxFuture},
};
use kafka_protocol::messages::TopicName;
use tokio::{sync::mpsc, task::JoinSet};

use crate::{cluster::MAX_NODES, node::CLIENT_PORT, world};

/// Between two polls of a member, before it is slowed down.
const POLL_INTERVAL: Duration = Duration::from_millis(150);

type Reports = mpsc::UnboundedSender<Report>;

pub struct Client {
    /// One for each partition.
    queues: Vec<mpsc::UnboundedSender<Id>>,
    reports: mpsc::UnboundedReceiver<Report>,
    _tasks: JoinSet<()>,
}

impl Client {
    pub fn start(role: Role, slowdown: u32) -> Self {
        let ((reporting, reports), mut tasks) = (mpsc::unbounded_channel(), JoinSet::new());
        let queues = match role {
            Role::Producer => producer::start(&mut tasks, &reporting),
            Role::Member(group) => {
                tasks.spawn_local(member::run(group, POLL_INTERVAL * slowdown, reporting));
                Vec::new()
            }
        };
        Self { queues, reports, _tasks: tasks }
    }
}

impl KafkaClient for Client {
    fn send(&mut self, id: Id) -> LocalBoxFuture<'_, ()> {
        self.queues[id.partition as usize].send(id).unwrap();
        future::ready(()).boxed_local()
    }

    fn next(&mut self) -> LocalBoxFuture<'_, Report> {
        self.reports.recv().map(Option::unwrap).boxed_local()
    }
}

fn brokers() -> Brokers {
    Brokers::new((1..=MAX_NODES).map(|node| world::address(node, CLIENT_PORT)).collect())
}

fn topic() -> TopicName {
    TopicName(TOPIC.into())
}
