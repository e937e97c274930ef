//! The gRPC API, as a stock generated client meets it. Calls go to a node that must forward them.

mod admin;
mod batches;
mod consume;
pub mod discovery;
mod fetch;
mod isolation;
mod memory;
mod produce;
mod transactions;
mod transport;

use std::fmt::Debug;

use flotilla_proto::v1::Reason;
use tonic::{Code, Status};

use crate::harness::{Cluster, Grpc, details};

/// A cluster in which node 1 leads the one partition of `events`, and a client of node 3.
async fn follower_of_events() -> (Cluster, Grpc) {
    let cluster = Cluster::start(3).await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;
    let follower = cluster.grpc(3);
    (cluster, follower)
}

/// Asserts that a call failed with this code and reason, and that its message names the cause.
#[track_caller]
pub fn assert_refused<T: Debug>(answer: Result<T, Status>, code: Code, why: Reason, cause: &str) {
    let status = answer.unwrap_err();
    assert_eq!((status.code(), details(&status).reason()), (code, why), "{status:?}");
    assert!(status.message().contains(cause), "{cause:?} is missing from {:?}", status.message());
}
