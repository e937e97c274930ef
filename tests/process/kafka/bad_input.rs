//! A broken or greedy client costs its own connection, and a bounded amount of memory.

use flotilla_record::Compression;
use kafka_protocol::messages::{
    ApiVersionsRequest, DescribeAclsRequest, DescribeConfigsRequest, MetadataRequest,
    metadata_request::MetadataRequestTopic,
};
use tokio::io::AsyncWriteExt;

use super::{
    leader_of_events,
    requests::{self, batch, batch_of, batches, valued},
    wire::{BY_NAME, Kafka, frame, frame_of},
};
use crate::harness::eventually;

const MB: usize = 1_000_000;

#[tokio::test]
async fn a_bad_frame_costs_only_its_connection() {
    let (cluster, mut bystander) = leader_of_events(1, &[]).await;
    let before = cluster.peak_memory_bytes(1);
    // One resource, with a list of 30 million empty keys.
    let one_byte_elements = [&[2, 2, 1, 0x81, 0x87, 0xa7, 0x0e][..], &vec![1; 30 * MB], &[0; 4]].concat();

    for (bytes, cause) in [
        (vec![0, 0, 0, 3, 0, 3, 0], "declares 3 bytes"),
        (vec![0xff; 8], "declares 4294967295 bytes"),
        (b"\x16\x03\x01\x02\x00\x01".to_vec(), "is the client using TLS?"),
        (frame(&ApiVersionsRequest::default(), 0)[..9].to_vec(), "cut short"),
        (vec![0, 0, 0, 8, 0x7f, 0, 0, 0, 0, 0, 0, 0], "no Kafka request has the key 32512"),
        (frame_of::<DescribeAclsRequest>(&[], 99), "DescribeAcls"),
        (frame_of::<MetadataRequest>(&[], 99), "not 99"),
        (frame_of::<MetadataRequest>(&[0x7f, 0xff, 0xff, 0xff], 1), "a Metadata request of version 1:"),
        (frame_of::<MetadataRequest>(&[0xff, 0xff, 0xff, 0xff, 0x0f], 12), "a Metadata request of version 12:"),
        (frame_of::<DescribeConfigsRequest>(&one_byte_elements, 4), "version 4: it has over 250000 fields"),
    ] {
        let mut kafka = Kafka::to(&cluster, 1).await;
        kafka.send_bytes(&bytes).await;
        kafka.socket.shutdown().await.ok();
        assert_eq!(kafka.receive_frame().await, None, "{cause}");
        eventually(&format!("the log says {cause}"), async || cluster.log(1).contains(cause)).await;
    }

    assert_eq!(bystander.produce("events", batch("value")).await, Ok(0));
    assert!(cluster.peak_memory_bytes(1) - before < 100 * MB);
}

#[tokio::test]
async fn bombs_and_repeats_are_not_multiplied() {
    let (cluster, mut kafka) = leader_of_events(1, &[]).await;
    let before = cluster.peak_memory_bytes(1);
    let bomb = batch_of((0..600).map(|_| valued(vec![0; MB])), Compression::Zstd);
    assert_eq!(kafka.produce("events", bomb.into_bytes()).await, Err(10));
    kafka.produce("events", batch(vec![0; MB])).await.unwrap();

    let mut fetch = requests::fetch("events", 0);
    fetch.topics[0].partitions = vec![fetch.topics[0].partitions[0].clone(); 30_000];
    let answers = kafka.call(&fetch, BY_NAME).await.responses.remove(0).partitions;
    assert_eq!((answers.len(), batches(&answers[0]).len()), (1, 1));
    let mut metadata = requests::metadata("events");
    metadata.topics = metadata.topics.map(|topics| vec![topics[0].clone(); 100_000]);
    assert_eq!(kafka.call(&metadata, 1).await.topics.len(), 1);

    assert!(cluster.peak_memory_bytes(1) - before < 250 * MB);
}

#[tokio::test]
async fn clients_that_stall_hold_up_nobody() {
    let (cluster, mut bystander) = leader_of_events(1, &[]).await;
    bystander.produce("events", batch(vec![0; MB])).await.unwrap();
    let before = cluster.peak_memory_bytes(1);
    let (silent, huge_and_unsent) = (Vec::new(), vec![2, 0, 0, 0, 0, 0, 0, 9]);
    let never_read = frame(&requests::fetch("events", 0), BY_NAME).repeat(200);

    let mut stalled = Vec::new();
    for bytes in [silent, huge_and_unsent, never_read].iter().cycle().take(45) {
        let mut kafka = Kafka::to(&cluster, 1).await;
        kafka.send_bytes(bytes).await;
        stalled.push(kafka);
    }

    assert_eq!(Kafka::to(&cluster, 1).await.produce("events", batch(vec![0; MB])).await, Ok(1));
    assert_eq!(cluster.grpc(1).append("events", "value").await.unwrap(), 2);
    assert!(cluster.peak_memory_bytes(1) - before < 200 * MB);
}

#[tokio::test]
async fn answers_that_nobody_reads_have_a_limit_over_all_connections() {
    let (cluster, mut bystander) = leader_of_events(1, &[]).await;
    let before = cluster.peak_memory_bytes(1);
    // The answer repeats each name.
    let named = |number| MetadataRequestTopic::default().with_name(Some(requests::name(&format!("{number:30000}"))));
    let request = frame(&MetadataRequest::default().with_topics(Some((0..800).map(named).collect())), BY_NAME);

    let mut stalled = Vec::new();
    for _ in 0..30 {
        let mut kafka = Kafka::to(&cluster, 1).await;
        kafka.send_bytes(&request).await;
        stalled.push(kafka);
    }

    eventually("some are closed", async || cluster.log(1).contains("answers that clients have not read")).await;
    assert_eq!(bystander.produce("events", batch(vec![0; MB])).await, Ok(0));
    assert_eq!(batches(&bystander.fetch("events", 0).await).len(), 1);
    assert!(cluster.peak_memory_bytes(1) - before < 550 * MB);
}
