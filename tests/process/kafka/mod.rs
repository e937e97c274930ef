//! The Kafka protocol: as stock clients meet it, and request by request where they would hide what happened.

mod bad_input;
mod clients;
mod failover;
mod fetch;
pub mod groups;
mod losses;
mod metadata;
mod produce;
pub mod requests;
pub mod transactions;
mod transport;
mod versions;
pub mod wire;

use self::wire::Kafka;
use crate::harness::Cluster;

/// A cluster in which node 1 leads the one partition of `events`, and a connection to that node.
async fn leader_of_events(nodes: u32, settings: &[(&str, &str)]) -> (Cluster, Kafka) {
    let cluster = Cluster::start(nodes).await;
    cluster.create_topic_on("events", &cluster.ids(), settings).await;
    let mut kafka = Kafka::to(&cluster, 1).await;
    // A node soon closes a connection that has not said which protocol it speaks.
    kafka.brokers().await;
    (cluster, kafka)
}
