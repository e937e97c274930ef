//! `topic shrink`. The topic is always `t`, and a group that stays at its beginning keeps a shrink waiting.

mod command;
mod crashes;
mod kafka;
mod live;
mod retired;
mod transactions;

use std::collections::BTreeMap;

use flotilla_proto::v1::{
    DescribeGroupRequest, Edge, Position, ProduceRequest, ResetGroupRequest, groups_client::GroupsClient, position,
};
use tokio::process::Child;
use tonic::Status;

use crate::harness::{Cluster, Output, eventually, promptly, record, values};

/// Values by partition and offset.
type Records = BTreeMap<(u32, u64), String>;

/// Writes one record to a partition of `t`, and returns its offset.
async fn write_to(cluster: &Cluster, partition: u32, value: &str) -> Result<u64, Status> {
    let request = ProduceRequest {
        topic: "t".into(),
        records: vec![record(value.to_owned())],
        partition: Some(partition),
        ..Default::default()
    };
    Ok(cluster.any().records().produce(request).await?.into_inner().locations[0].offset)
}

async fn move_group(cluster: &Cluster, group: &str, to: Edge) {
    let to = Some(Position { position: Some(position::Position::Edge(to.into())) });
    let request = ResetGroupRequest { name: group.into(), topic: "t".into(), to, ..Default::default() };
    let reset = async || GroupsClient::new(cluster.any().channel()).reset_group(request.clone()).await;
    eventually("the group is moved", reset).await;
}

/// A group's committed offsets in one topic.
async fn committed(cluster: &Cluster, group: &str, topic: &str) -> Vec<u64> {
    let request = DescribeGroupRequest { name: group.into() };
    let described = GroupsClient::new(cluster.any().channel()).describe_group(request).await.unwrap().into_inner();
    described.partitions.iter().filter(|it| it.topic == topic).filter_map(|it| it.committed).collect()
}

async fn run(cluster: &Cluster, arguments: &str) -> Output {
    cluster.cli(arguments).run().await
}

/// Starts a shrink that the group `slow` holds up, and waits until the last partition refuses writes. What it takes to
/// find that out is written with an empty value.
async fn hold_shrink(cluster: &Cluster, partitions: u32) -> Child {
    let last = cluster.any().topic("t").await.unwrap().partitions.len() as u32 - 1;
    write_to(cluster, last, "").await.unwrap();
    move_group(cluster, "slow", Edge::Earliest).await;
    let command = cluster.cli(&format!("topic shrink t --partitions {partitions} --timeout 1h")).spawn();
    let is_closed = async || write_to(cluster, last, "").await.is_err_and(|it| it.message().contains("closed"));
    eventually("the partitions are closed", is_closed).await;
    command
}

/// Ends the wait of a running shrink, which then reopens its partitions.
async fn reopen(cluster: &Cluster, partitions: u32) {
    run(cluster, &format!("topic shrink t --partitions {partitions} --timeout 0s")).await.failure(1, &["\"slow\""]);
}

async fn force(cluster: &Cluster, partitions: u32) {
    run(cluster, &format!("topic shrink t --partitions {partitions} --timeout 0s --force")).await.success();
}

async fn finish(command: Child) -> Output {
    promptly("the command to exit", command.wait_with_output()).await.unwrap().into()
}

/// The records of `t` and of its retired topics, by the partitions that they had in `t`. `firsts` has the number that
/// each retired topic's first partition had.
async fn stored(cluster: &Cluster, firsts: &[u32]) -> Records {
    let retired = (1..).zip(firsts).map(|(number, first)| (format!("t.retired-{number}"), *first));
    let mut stored = Records::new();
    for (topic, first) in retired.chain([("t".to_owned(), 0)]) {
        for partition in 0..cluster.any().topic(&topic).await.unwrap().partitions.len() as u32 {
            let records = cluster.any().read(&topic, partition).await.unwrap();
            for (record, value) in records.iter().zip(values(&records)).filter(|(_, value)| !value.is_empty()) {
                assert_eq!(stored.insert((first + partition, record.offset), value), None, "an offset was used again");
            }
        }
    }
    stored
}

/// Says where they differ, and does not print thousands of records.
#[track_caller]
fn assert_same(found: &Records, expected: &Records) {
    assert_eq!(found.iter().zip(expected).find(|(found, expected)| found != expected), None);
    assert_eq!(found.len(), expected.len());
}
