//! The peak memory of nodes with the default budget, under loads that would take many times that.

use bytes::Bytes;
use flotilla_proto::v1::{ConsumeRequest, CreateTopicRequest, FetchRequest, ProduceRequest, Replicas};
use flotilla_record::Compression;
use futures::future::join_all;

use super::{metric, plan};
use crate::{
    harness::{Cluster, eventually, record},
    kafka::{
        requests::{self, batch, batch_of, batches, valued},
        wire::{BY_NAME, Kafka, frame},
    },
};

const MIB: usize = 1 << 20;
const BUDGET_MIB: usize = 192;
const LARGE: usize = 30 * MIB;
const WRITERS: usize = 8;
const READERS: usize = 12;
/// What `docs/configuration.md` puts on top of the budget for such records: one request and one answer at twice their
/// size, and a stream's window for each writer that waits.
const LARGE_RECORDS_MIB: usize = 4 * 30 + WRITERS * 4;

/// Node 1 leads `large`, which takes the largest records. Returns each node's peak so far too.
async fn cluster_of(nodes: u32) -> (Cluster, Vec<usize>) {
    let cluster = plan(nodes).launch().await;
    cluster.create_topic_on("large", &cluster.ids(), &[("max.message.bytes", "32MiB")]).await;
    let before = cluster.ids().into_iter().map(|id| cluster.peak_memory_bytes(id)).collect();
    (cluster, before)
}

#[track_caller]
fn assert_grew_less(cluster: &Cluster, before: &[usize], limit_mib: usize) {
    let peaks = Vec::from_iter(cluster.ids().into_iter().map(|id| cluster.peak_memory_bytes(id) / MIB));
    let growth = Vec::from_iter(peaks.iter().zip(before).map(|(peak, before)| peak - before / MIB));
    println!("peaks of {peaks:?} MiB, which is {growth:?} more than before");
    assert!(growth.iter().all(|mib| *mib < limit_mib), "the nodes grew by {growth:?} MiB");
}

/// Writers and readers at once, each on a connection of its own to one of these nodes.
async fn load_over_grpc(cluster: &Cluster, nodes: &[u32]) {
    let value = Bytes::from(vec![7; LARGE]);
    let grpc = |number: usize| cluster.grpc(nodes[number % nodes.len()]);
    let write = async |number| grpc(number).append("large", value.clone()).await.unwrap();
    let read = async |number| {
        let mut stream = grpc(number).records();
        let request = ConsumeRequest { topic: "large".into(), ..Default::default() };
        let mut stream = stream.consume(request).await.unwrap().into_inner();
        for _ in 0..4 {
            assert_eq!(stream.message().await.unwrap().unwrap().records[0].value().len(), LARGE);
        }
    };
    tokio::join!(join_all((0..WRITERS).map(write)), join_all((0..READERS).map(read)));
}

#[tokio::test]
async fn writers_and_readers_of_large_records_take_turns_over_grpc() {
    let (cluster, before) = cluster_of(3).await;
    load_over_grpc(&cluster, &[1]).await;
    assert_grew_less(&cluster, &before, BUDGET_MIB + LARGE_RECORDS_MIB);
    assert!(metric(&cluster, r#"memory_waits_total{pool="answers"}"#).await > 0);
    let is_free = async |pool| metric(&cluster, &format!("memory_pool_used_bytes{{pool=\"{pool}\"}}")).await == 0;
    eventually("all room is given back", async || is_free("requests").await && is_free("answers").await).await;
}

#[tokio::test]
async fn they_do_so_through_other_nodes_too() {
    let (cluster, before) = cluster_of(3).await;
    load_over_grpc(&cluster, &[2, 3]).await;
    assert_grew_less(&cluster, &before, BUDGET_MIB + LARGE_RECORDS_MIB);
}

#[tokio::test]
async fn writers_and_readers_of_large_records_take_turns_over_kafka() {
    let (cluster, before) = cluster_of(3).await;
    let request = frame(&requests::produce("large", batch(vec![7; LARGE])), BY_NAME);
    let write = async |_| {
        let mut kafka = Kafka::to(&cluster, 1).await;
        kafka.send_bytes(&request).await;
        kafka.acknowledgement().await.unwrap();
    };
    let read = async |_| {
        let mut kafka = Kafka::to(&cluster, 1).await;
        for offset in 0..4 {
            let next = eventually("a record", async || batches(&kafka.fetch("large", offset).await).pop()).await;
            assert!(next.len() > LARGE);
        }
    };
    tokio::join!(join_all((0..WRITERS).map(write)), join_all((0..READERS).map(read)));
    assert_grew_less(&cluster, &before, BUDGET_MIB + LARGE_RECORDS_MIB);
}

#[tokio::test]
async fn a_leader_reads_for_a_follower_that_returns_no_faster_than_it_can_send() {
    const PARTITIONS: u32 = 48;
    let (mut cluster, before) = cluster_of(3).await;
    let request = CreateTopicRequest {
        name: "wide".into(),
        assignment: vec![Replicas { nodes: vec![1, 2, 3] }; PARTITIONS as usize],
        settings: [("max.message.bytes".into(), "32MiB".into())].into(),
        ..Default::default()
    };
    cluster.grpc(1).admin().create_topic(request).await.unwrap();
    cluster.wait_settled("wide").await;
    cluster.kill(3);
    let (grpc, value) = (cluster.grpc(1), Bytes::from(vec![7; 10 * MIB]));
    for partition in 0..PARTITIONS {
        let request = ProduceRequest {
            topic: "wide".into(),
            records: vec![record(value.clone())],
            partition: Some(partition),
            ..Default::default()
        };
        grpc.records().produce(request).await.unwrap();
    }

    cluster.restart(3).await;
    cluster.wait_healthy().await;
    assert_grew_less(&cluster, &before, BUDGET_MIB + LARGE_RECORDS_MIB);
}

#[tokio::test]
async fn a_small_batch_that_expands_to_a_large_record_is_read_in_turns() {
    let (cluster, before) = cluster_of(1).await;
    let small = batch_of([valued(vec![7; LARGE])], Compression::Zstd).into_bytes();
    Kafka::to(&cluster, 1).await.produce("large", small).await.unwrap();
    let read =
        async |_| assert_eq!(cluster.grpc(1).fetch("large", 0, 0).await.unwrap().records[0].value().len(), LARGE);
    join_all((0..READERS).map(read)).await;
    assert_grew_less(&cluster, &before, BUDGET_MIB + LARGE_RECORDS_MIB);
}

#[tokio::test]
async fn the_largest_record_passes_through_the_smallest_budget() {
    let cluster = Cluster::plan(3).with_flags("--memory-budget 24MiB --write-buffer-size 1MiB").launch().await;
    cluster.create_topic_on("large", &[1, 2, 3], &[("max.message.bytes", "32MiB")]).await;
    cluster.grpc(2).append("large", vec![7; 32 * MIB]).await.unwrap();
    assert_eq!(cluster.grpc(3).read("large", 0).await.unwrap()[0].value().len(), 32 * MIB);
    assert_eq!(batches(&Kafka::to(&cluster, 1).await.fetch("large", 0).await).len(), 1);
}

#[tokio::test]
async fn clients_that_stall_lose_their_room_to_those_that_wait() {
    let (cluster, _) = cluster_of(1).await;
    let value = Bytes::from(vec![7; LARGE]);
    cluster.grpc(1).append("large", value.clone()).await.unwrap();
    let (mut sender, mut reader) = (Kafka::to(&cluster, 1).await, Kafka::to(&cluster, 1).await);
    sender.send_bytes(&frame(&requests::produce("large", batch(value.clone())), BY_NAME)[..MIB]).await;
    reader.send(&requests::fetch("large", 0), BY_NAME).await;
    for pool in ["requests", "answers"] {
        let used = format!("memory_pool_used_bytes{{pool=\"{pool}\"}}");
        eventually("it holds room", async || metric(&cluster, &used).await >= LARGE as u64).await;
    }
    let evictions = async |pool| metric(&cluster, &format!("memory_evictions_total{{pool=\"{pool}\"}}")).await;

    // Ordinary records pass beside them.
    let grpc = cluster.grpc(1);
    assert_eq!(grpc.append("large", vec![7; MIB]).await.unwrap(), 1);
    assert_eq!(grpc.fetch("large", 0, 1).await.unwrap().records.len(), 1);
    assert_eq!((evictions("requests").await, evictions("answers").await), (0, 0));

    let (written, read) = tokio::join!(grpc.append("large", value), grpc.fetch("large", 0, 0));
    assert_eq!((written.unwrap(), read.unwrap().records.len()), (2, 1));
    assert_eq!((evictions("requests").await, evictions("answers").await), (1, 1));
    assert_eq!(sender.receive_frame().await, None);
}

#[tokio::test]
async fn more_calls_on_one_connection_than_the_pool_holds_all_get_through() {
    let (cluster, _) = cluster_of(1).await;
    let (grpc, value) = (cluster.grpc(1), Bytes::from(vec![7; MIB]));
    let offsets = join_all((0..100).map(async |_| grpc.append("large", value.clone()).await.unwrap())).await;
    let read = async |offset| {
        let request = FetchRequest { topic: "large".into(), offset, batches: true, ..Default::default() };
        assert_eq!(grpc.records().fetch(request).await.unwrap().into_inner().batches.len(), 1);
    };
    join_all(offsets.into_iter().map(read)).await;
}

#[tokio::test]
async fn what_topics_ask_to_keep_in_memory_stays_within_the_budget() {
    let (cluster, before) = cluster_of(1).await;
    let settings = [("write.buffer.size", "16MiB"), ("max.write.buffer.size.to.maintain", "60MiB")];
    let records = batch(vec![7; 200_000]);
    let mut kafka = Kafka::to(&cluster, 1).await;
    for topic in (0..6).map(|number| format!("greedy-{number}")) {
        cluster.create_topic_on(&topic, &[1], &settings).await;
        for _ in 0..330 {
            kafka.produce(&topic, records.clone()).await.unwrap();
        }
    }
    assert_grew_less(&cluster, &before, BUDGET_MIB);
}
