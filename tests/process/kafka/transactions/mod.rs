//! Transactions, request by request, in Kafka's old protocol (KIP-98) and in version 2 (KIP-890).

/// Makes two tests of each function, one for each protocol.
macro_rules! in_both_protocols {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::kafka::transactions::Protocol;

            #[tokio::test]
            async fn old() {
                super::$test(Protocol::Old).await;
            }

            #[tokio::test]
            async fn version_2() {
                super::$test(Protocol::Version2).await;
            }
        }
    )+};
}

mod admin;
mod atomicity;
pub mod client;
mod clients;
mod failover;
mod fencing;
mod late;
mod offsets;
mod order;
pub mod producer;
mod reader;
mod reading;
mod recovery;
pub mod requests;
mod resizing;
mod storage;
pub mod versions;

use self::{
    client::{Client, To},
    producer::{Outcome, Producer, Protocol},
};
use crate::harness::Cluster;

/// A topic, and the number of one of its partitions.
type Place = (&'static str, i32);

const FIRST: Place = ("events", 0);
const SECOND: Place = ("events", 1);
const THIRD: Place = ("events", 2);
const NOTHING: [&str; 0] = [];

/// A cluster whose topic `events` has three partitions, and a client of it.
async fn start(nodes: u32) -> (Cluster, Client) {
    launch(Cluster::plan(nodes)).await
}

async fn launch(plan: Cluster) -> (Cluster, Client) {
    let cluster = plan.launch().await;
    cluster.create_topic("events", 3).await;
    let client = Client::of(&cluster);
    (cluster, client)
}
