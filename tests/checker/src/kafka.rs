//! What the workloads need of a Kafka client. The chaos tests supply a stock one, and the simulator its own.

pub mod brokers;

use futures::future::LocalBoxFuture;

use crate::record::{Found, Id};

#[derive(Debug, Clone, Copy)]
pub enum Role {
    /// It is idempotent, and never gives up.
    Producer,
    /// Of the group that is named after its `group.protocol`. It commits what it reads.
    Member(&'static str),
}

#[derive(Debug)]
pub struct Report {
    pub outcome: Outcome,
    pub partition: u32,
    pub offset: u64,
}

#[derive(Debug)]
pub enum Outcome {
    Stored(Id),
    Read(Found),
    Committed,
    /// The client may have given up on a request with this commit.
    Doubtful,
}

pub trait KafkaClient {
    /// For a producer.
    fn send(&mut self, id: Id) -> LocalBoxFuture<'_, ()>;

    /// It is safe to cancel.
    fn next(&mut self) -> LocalBoxFuture<'_, Report>;
}
