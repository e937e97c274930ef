//! Consumer groups. Each test's topic is `events`, and a stock client's group is usually named after the client.

mod admin;
mod commit_order;
mod failover;
mod lost_answers;
mod member;
mod offsets;
pub mod plain;
mod protocol;
mod rebalancing;
mod room;
mod subscribers;
pub mod versions;

use flotilla_proto::v1::{DescribeGroupRequest, DescribeGroupResponse, ProduceRequest, groups_client::GroupsClient};

use crate::harness::{Cluster, eventually, record};

const PARTITIONS: u32 = 3;

/// KIP-848's members expire as soon as those of `tests/python/kafka_member.py` do in the classic protocol.
async fn cluster_with_events(nodes: u32) -> Cluster {
    let cluster = Cluster::plan(nodes).with_flags("--consumer-session-timeout 10s").launch().await;
    cluster.create_topic("events", PARTITIONS).await;
    cluster
}

/// Adds this many records to each of a topic's first partitions.
async fn fill(cluster: &Cluster, topic: &str, partitions: u32, records: usize) {
    for partition in (0..partitions).map(Some) {
        let request = ProduceRequest {
            topic: topic.into(),
            records: vec![record("value"); records],
            partition,
            ..Default::default()
        };
        cluster.any().records().produce(request).await.unwrap();
    }
}

/// As gRPC's clients see it.
async fn describe(cluster: &Cluster, group: &str) -> DescribeGroupResponse {
    let mut groups = GroupsClient::new(cluster.any().channel());
    let describing = async || groups.describe_group(DescribeGroupRequest { name: group.into() }).await;
    eventually(&format!("{group} is described"), describing).await.into_inner()
}
