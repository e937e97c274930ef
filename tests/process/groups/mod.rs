//! Groups and subscriptions, as a stock generated gRPC client meets them.

mod balanced;
mod coordination;
mod crashes;
mod faults;
mod positions;
mod refusals;
mod resets;
mod shared;
mod single;
pub mod subscriber;

use std::ops::Range;

use flotilla_proto::v1::{
    DescribeGroupRequest, DescribeGroupResponse, Position, ProduceRequest, ResetGroupRequest, Start, SubscriptionType,
    position::Position as At,
};
use tonic::Status;

use self::subscriber::Subscriber;
use crate::harness::{Cluster, Grpc, record};

const TOPIC: &str = "events";
const GROUP: &str = "app";

async fn cluster_with_topic(nodes: u32, partitions: u32) -> Cluster {
    let cluster = Cluster::start(nodes).await;
    cluster.create_topic(TOPIC, partitions).await;
    cluster
}

fn balanced() -> Start {
    Start { topic: TOPIC.into(), group: GROUP.into(), ..Default::default() }
}

fn of_type(kind: SubscriptionType) -> Start {
    Start { r#type: kind.into(), ..balanced() }
}

fn at(position: At) -> Option<Position> {
    Some(Position { position: Some(position) })
}

/// Stores records whose values are these numbers.
async fn fill(grpc: &Grpc, partition: u32, numbers: Range<u64>) {
    let records = numbers.map(|number| record(number.to_string())).collect();
    grpc.records()
        .produce(ProduceRequest { topic: TOPIC.into(), records, partition: Some(partition), ..Default::default() })
        .await
        .unwrap();
}

async fn describe(grpc: &Grpc, group: &str) -> Result<DescribeGroupResponse, Status> {
    Ok(grpc.groups().describe_group(DescribeGroupRequest { name: group.into() }).await?.into_inner())
}

/// By partition.
async fn committed(grpc: &Grpc) -> Vec<u64> {
    describe(grpc, GROUP).await.unwrap().partitions.iter().map(|partition| partition.committed.unwrap()).collect()
}

/// Moves a group to the start of the topic, which makes it if need be.
async fn rewind(grpc: &Grpc, group: &str) -> Result<(), Status> {
    let request = ResetGroupRequest { name: group.into(), topic: TOPIC.into(), ..Default::default() };
    grpc.groups().reset_group(request).await.map(drop)
}

/// Makes a group, and returns the node that coordinates it and two that do not.
async fn roles(cluster: &Cluster, group: &str) -> (u32, [u32; 2]) {
    rewind(&cluster.any(), group).await.unwrap();
    let coordinator = describe(&cluster.any(), group).await.unwrap().group.unwrap().coordinator;
    (coordinator, cluster.others(coordinator).try_into().unwrap())
}
