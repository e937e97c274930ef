//! Kafka's calls, for the stored state that no `flotilla` command shows.

use bytes::Buf;
use flotilla_record::Batch;
use kafka_protocol::{
    ResponseError,
    messages::{ConsumerGroupDescribeRequest, DescribeGroupsRequest, consumer_group_describe_response::Assignment},
    protocol::Request,
};
use serde_json::{Value, json};

use super::{nodes::Nodes, shown::sha256};
use crate::{
    access::secured::ADMIN,
    harness::eventually,
    kafka::{groups::plain, requests, wire::BY_NAME},
};

/// Tries each node until the leader or the coordinator answers, which must be with no error. `code` finds the error code.
pub async fn call<R: Request>(
    nodes: &Nodes,
    request: &R,
    version: i16,
    code: impl Fn(&R::Response) -> i16,
) -> R::Response {
    let (what, mut ids) = (std::any::type_name::<R>(), nodes.cluster.ids().into_iter().cycle());
    eventually(&format!("a node serves {what}"), async || {
        let response = nodes.kafka(ADMIN, ids.next().unwrap()).await.call(request, version).await;
        match ResponseError::try_from_code(code(&response)) {
            None => Ok(response),
            Some(error) if error.is_retriable() => Err(error),
            Some(error) => panic!("{what} was refused with {error:?}"),
        }
    })
    .await
}

/// The batches of partition 0. The digest covers every byte of a batch.
pub async fn batches(nodes: &Nodes, topic: &str) -> Value {
    let (mut batches, mut next) = (Vec::new(), 0);
    loop {
        let fetch = requests::fetch(topic, next);
        let fetched = call(nodes, &fetch, BY_NAME, |it| it.responses[0].partitions[0].error_code).await;
        let (partition, asked_from) = (&fetched.responses[0].partitions[0], next);
        for bytes in requests::batches(partition) {
            let (offset, leader_epoch, digest) = ((&bytes[..]).get_i64(), (&bytes[12..]).get_i32(), sha256(&bytes));
            let batch = Batch::parse(bytes).unwrap();
            let codec = batch.compression().name();
            batches.push(json!({ "offset": offset, "leader_epoch": leader_epoch, "codec": codec, "sha256": digest }));
            next = offset + i64::from(batch.last_offset_delta()) + 1;
        }
        if next >= partition.high_watermark {
            return batches.into();
        }
        assert!(next > asked_from, "a fetch of {topic} at {asked_from} made no progress");
    }
}

/// A shrink changes the id that Kafka's clients are given.
pub async fn topic_id(nodes: &Nodes, topic: &str) -> Value {
    let found = call(nodes, &requests::metadata(topic), 13, |it| it.topics[0].error_code).await;
    found.topics[0].topic_id.to_string().into()
}

/// A group's committed offsets in `events`, with what the consumer stored beside each.
pub async fn offsets(nodes: &Nodes, group: &str) -> Value {
    let found = call(nodes, &plain::fetch(group, &[0, 1, 2]), 7, |it| it.error_code).await;
    let offsets = found.topics[0].partitions.iter().map(|it| {
        let metadata = it.metadata.as_deref();
        json!({ "offset": it.committed_offset, "leader_epoch": it.committed_leader_epoch, "metadata": metadata })
    });
    offsets.collect()
}

pub async fn classic_group(nodes: &Nodes, group: &str) -> Value {
    let request = DescribeGroupsRequest::default().with_groups(vec![plain::id(group)]);
    let group = call(nodes, &request, 5, |it| it.groups[0].error_code).await.groups.remove(0);
    let members = group.members.iter().map(|it| {
        json!({
            "id": *it.member_id, "instance": it.group_instance_id.as_deref(),
            "subscription": format!("{:x}", it.member_metadata), "assignment": format!("{:x}", it.member_assignment),
        })
    });
    json!({
        "state": *group.group_state, "protocol_type": *group.protocol_type, "protocol": *group.protocol_data,
        "members": Value::from_iter(members),
    })
}

/// A group of the consumer protocol, KIP-848.
pub async fn consumer_group(nodes: &Nodes, group: &str) -> Value {
    let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![plain::id(group)]);
    let group = call(nodes, &request, 0, |it| it.groups[0].error_code).await.groups.remove(0);
    let partitions = |assignment: &Assignment| {
        Value::from_iter(assignment.topic_partitions.iter().map(|it| (it.topic_name.as_str(), it.partitions.clone())))
    };
    let members = group.members.iter().map(|it| {
        json!({
            "id": *it.member_id, "instance": it.instance_id.as_deref(), "epoch": it.member_epoch,
            "topics": Value::from_iter(it.subscribed_topic_names.iter().map(|name| name.as_str())),
            "pattern": it.subscribed_topic_regex.as_deref(),
            "assignment": partitions(&it.assignment), "target": partitions(&it.target_assignment),
        })
    });
    json!({
        "state": *group.group_state, "epoch": group.group_epoch, "assignor": *group.assignor_name,
        "members": Value::from_iter(members),
    })
}
