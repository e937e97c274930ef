use flotilla_proto::v1::{
    AlterTopicRequest, ConsumeRequest, DeleteTopicRequest, FetchResponse, Position, ProduceRequest, Reason,
    position::Position as At, trim_partition_request::Before,
};
use tonic::{Code, Status, Streaming};

use super::{assert_refused, follower_of_events};
use crate::harness::{Cluster, Grpc, promptly, record, values};

struct Consumer(Streaming<FetchResponse>);

impl Consumer {
    async fn open(grpc: &Grpc, request: ConsumeRequest) -> Self {
        let request = ConsumeRequest { topic: "events".into(), ..request };
        Self(grpc.records().consume(request).await.unwrap().into_inner())
    }

    /// The values of the next message that has any, or none once the stream has ended.
    async fn next(&mut self) -> Result<Vec<String>, Status> {
        while let Some(message) = promptly("a message", self.0.message()).await? {
            if !message.records.is_empty() {
                return Ok(values(&message.records));
            }
        }
        Ok(Vec::new())
    }

    /// What is left of the stream, sorted.
    async fn rest(mut self) -> Vec<String> {
        let mut all = Vec::new();
        while let values @ [_, ..] = &self.next().await.unwrap()[..] {
            all.extend_from_slice(values);
        }
        all.sort();
        all
    }
}

async fn produce_to(grpc: &Grpc, partition: u32, values: &[&'static str]) {
    let records = values.iter().copied().map(record).collect();
    grpc.records()
        .produce(ProduceRequest { topic: "events".into(), records, partition: Some(partition), ..Default::default() })
        .await
        .unwrap();
}

#[tokio::test]
async fn a_stream_gets_the_old_records_and_is_pushed_the_new() {
    let (_cluster, grpc) = follower_of_events().await;
    grpc.append("events", "old").await.unwrap();
    let mut consumer = Consumer::open(&grpc, ConsumeRequest::default()).await;
    assert_eq!(consumer.next().await.unwrap(), ["old"]);

    for value in ["new", "newer"] {
        grpc.append("events", value).await.unwrap();
        assert_eq!(consumer.next().await.unwrap(), [value]);
    }
}

#[tokio::test]
async fn a_stream_carries_on_when_the_leader_is_killed() {
    let (mut cluster, grpc) = follower_of_events().await;
    let mut consumer = Consumer::open(&grpc, ConsumeRequest::default()).await;
    grpc.append("events", "before").await.unwrap();
    assert_eq!(consumer.next().await.unwrap(), ["before"]);

    cluster.kill(1);
    cluster.wait_settled("events").await;
    grpc.append("events", "after").await.unwrap();

    assert_eq!(consumer.next().await.unwrap(), ["after"]);
}

#[tokio::test]
async fn a_stream_picks_up_partitions_that_are_added() {
    let (_cluster, grpc) = follower_of_events().await;
    let mut consumer = Consumer::open(&grpc, ConsumeRequest::default()).await;
    grpc.append("events", "in the first").await.unwrap();
    assert_eq!(consumer.next().await.unwrap(), ["in the first"]);

    let grow = AlterTopicRequest { name: "events".into(), partitions: Some(2), ..Default::default() };
    grpc.admin().alter_topic(grow).await.unwrap();
    produce_to(&grpc, 1, &["in the second"]).await;

    assert_eq!(consumer.next().await.unwrap(), ["in the second"]);
}

#[tokio::test]
async fn a_stream_reads_the_partitions_and_offsets_that_it_names() {
    let cluster = Cluster::start(3).await;
    cluster.create_topic("events", 3).await;
    let grpc = cluster.any();
    for (partition, values) in [(0, ["a0", "a1", "a2"]), (1, ["b0", "b1", "b2"]), (2, ["c0", "c1", "c2"])] {
        produce_to(&grpc, partition, &values).await;
    }

    let request = ConsumeRequest {
        partitions: vec![0, 2],
        from: Some(Position { position: Some(At::Offset(1)) }),
        offsets: [(2, 2)].into(),
        until_end: true,
        ..Default::default()
    };

    assert_eq!(Consumer::open(&grpc, request).await.rest().await, ["a1", "a2", "c2"]);
}

#[tokio::test]
async fn a_stream_counts_the_records_that_were_deleted_before_it_reached_them() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("events", 1).await;
    let grpc = cluster.any();
    // Far more than the buffers between a node and a client that is not reading.
    for _ in 0..30 {
        grpc.append("events", vec![0; 900_000]).await.unwrap();
    }
    let Consumer(mut stream) =
        Consumer::open(&cluster.any(), ConsumeRequest { until_end: true, ..Default::default() }).await;

    grpc.trim("events", Before::Offset(29)).await.unwrap();

    let (mut read, mut missed) = (0, 0);
    while let Some(message) = promptly("a message", stream.message()).await.unwrap() {
        (read, missed) = (read + message.records.len() as u64, missed + message.missed);
    }
    assert!(missed > 0 && read + missed == 30, "{read} were read, and {missed} missed");
}

#[tokio::test]
async fn deleting_the_topic_ends_its_streams() {
    let (_cluster, grpc) = follower_of_events().await;
    let mut consumer = Consumer::open(&grpc, ConsumeRequest::default()).await;
    grpc.append("events", "last").await.unwrap();
    assert_eq!(consumer.next().await.unwrap(), ["last"]);

    grpc.admin().delete_topic(DeleteTopicRequest { name: "events".into() }).await.unwrap();

    assert_refused(consumer.next().await, Code::NotFound, Reason::UnknownTopic, "events");
}
