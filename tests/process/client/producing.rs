//! Batching, ordering, retries and limits.

use flotilla_base::limits::REMEMBERED_BATCHES;
use flotilla_client::{Compression, Error, Location, Reason, Record};
use flotilla_proto::v1::FetchRequest;
use flotilla_record::Batch;

use super::*;
use crate::harness::eventually;

async fn delivered(producer: &Producer, message: Message) -> flotilla_client::Result<Location> {
    promptly("the delivery", producer.send(message).await?).await
}

async fn assert_offsets_count_up(deliveries: Vec<Delivery>) {
    for (delivery, offset) in deliveries.into_iter().zip(0..) {
        assert_eq!(promptly("the delivery", delivery).await, Ok(Location { partition: 0, offset }));
    }
}

#[tokio::test]
async fn records_share_batches_and_each_learns_its_offset() {
    let (_cluster, client) = start(1, 1).await;
    let producer = producer(&client).await;
    assert_offsets_count_up(send_all(&producer, (0..5000).map(numbered)).await).await;
    assert!(producer.stats().batches < 500, "{:?}", producer.stats());
    assert_holds(&client, 0..5000).await;
}

#[tokio::test]
async fn full_batches_are_pipelined_within_a_bounded_buffer() {
    let (mut cluster, client) = start(1, 1).await;
    let options = ProducerOptions { batch_bytes: 200, buffer_bytes: 10_000, ..ProducerOptions::default() };
    let producer = client.producer(TOPIC, options).await.unwrap();
    store(&producer, 0..1).await;

    cluster.pause(1);
    let sending = store(&producer, 1..2000);
    let watching = async {
        eventually("the pipeline and the buffer are full", async || {
            producer.stats().deepest_pipeline == REMEMBERED_BATCHES && producer.stats().buffered_bytes >= 10_000
        })
        .await;
        assert!(producer.stats().buffered_bytes < 10_500);
        cluster.resume(1);
    };
    tokio::join!(sending, watching);
    assert_holds(&client, 0..2000).await;
}

#[tokio::test]
async fn keys_go_where_java_puts_them_and_other_records_are_spread() {
    let (_cluster, client) = start(1, 12).await;
    let producer = pipelining_producer(&client).await;
    for (key, partition) in [("21", 0), ("foobar", 6), ("abc", 3)] {
        assert_eq!(delivered(&producer, numbered(0).key(key)).await.unwrap().partition, partition);
    }
    store(&producer, 0..1000).await;
    let records = read(&client, until_end()).await;
    assert!((0..12).all(|partition| records.iter().filter(|consumed| consumed.partition == partition).count() > 1));
}

#[tokio::test]
async fn every_field_survives_every_codec() {
    let (cluster, client) = start(1, 1).await;
    let message = Message::new(vec![0xff; 1000]).key("").header("h", "1").header("h", "2").timestamp_ms(1234);
    for (compression, offset) in Compression::ALL.into_iter().zip(0..) {
        let producer = client.producer(TOPIC, ProducerOptions { compression, ..Default::default() }).await.unwrap();
        delivered(&producer, message.clone()).await.unwrap();

        let fetch = FetchRequest { topic: TOPIC.into(), offset, batches: true, ..Default::default() };
        let stored = cluster.any().records().fetch(fetch).await.unwrap().into_inner().batches.remove(0);
        assert_eq!(Batch::parse(stored.batch).unwrap().compression(), compression);
    }
    let records: Vec<Record> = read(&client, until_end()).await.into_iter().map(|consumed| consumed.record).collect();
    assert_eq!(records.into_iter().map(Message::from).collect::<Vec<_>>(), vec![message; Compression::ALL.len()]);
}

/// Sends until batches are in flight, does something to the leader, and checks that nothing is lost or doubled.
async fn survives(fault: impl FnOnce(&mut Cluster, u32)) {
    let mut cluster = Cluster::plan(3).proxied().await.launch().await;
    cluster.create_topic_on(TOPIC, &[1, 2, 3], &[]).await;
    let client = connect_to(&cluster, &[1], PATIENCE).await;
    let producer = pipelining_producer(&client).await;

    let mut deliveries = send_all(&producer, (0..5000).map(numbered)).await;
    promptly("some deliveries", &mut deliveries[100]).await.unwrap();
    fault(&mut cluster, 1);
    deliveries.extend(send_all(&producer, (5000..6000).map(numbered)).await);

    assert_offsets_count_up(deliveries).await;
    assert!(producer.stats().failed_attempts > 0);
    assert_holds(&client, 0..6000).await;
}

#[tokio::test]
async fn nothing_is_lost_or_doubled_when_the_leader_is_killed() {
    survives(Cluster::kill).await;
}

#[tokio::test]
async fn nothing_is_lost_or_doubled_when_the_leader_freezes() {
    survives(Cluster::pause).await;
}

#[tokio::test]
async fn nothing_is_lost_or_doubled_when_the_leader_is_cut_off_from_its_peers() {
    survives(|cluster, leader| cluster.isolate(leader)).await;
}

#[tokio::test]
async fn a_record_may_be_as_large_as_the_limit_and_no_larger() {
    const LIMIT: usize = 1 << 20;
    let (_cluster, client) = start(1, 1).await;
    let producer = producer(&client).await;
    let error = producer.send(Message::new(vec![0; LIMIT]).key("k")).await.unwrap_err();
    assert_eq!(error.reason(), Some(Reason::TooLarge));
    assert!(error.to_string().contains("1048577 bytes") && error.to_string().contains("max.message.bytes"), "{error}");
    assert_eq!(delivered(&producer, Message::new(vec![0; LIMIT])).await.unwrap().offset, 0);

    set(&client, "max.message.bytes", &(8 * LIMIT).to_string()).await;
    assert_eq!(delivered(&producer, Message::new(vec![0; 8 * LIMIT])).await.unwrap().offset, 1);
    let sizes: Vec<_> = read(&client, until_end()).await.iter().map(|read| read.record.content_bytes()).collect();
    assert_eq!(sizes, [LIMIT, 8 * LIMIT]);
}

#[tokio::test]
async fn queued_records_outlive_a_lowered_limit() {
    let (_cluster, client) = start(1, 1).await;
    let producer =
        client.producer(TOPIC, ProducerOptions { linger: Duration::MAX, ..Default::default() }).await.unwrap();
    let deliveries = send_all(&producer, (0..500).map(numbered)).await;
    set(&client, "max.message.bytes", "500").await;
    flush(&producer).await;
    assert!(producer.stats().batches > 1);
    assert_offsets_count_up(deliveries).await;
    assert_holds(&client, 0..500).await;
}

#[tokio::test]
async fn a_refused_batch_is_not_overtaken_and_does_not_wedge_the_partition() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic_on(TOPIC, &[1], &[("message.timestamp.before.max.ms", "3600000")]).await;
    let client = connect(&cluster).await;
    let producer = client.producer(TOPIC, ProducerOptions { batch_bytes: 1, ..Default::default() }).await.unwrap();
    store(&producer, 0..1).await;

    let mut deliveries = send_all(&producer, [numbered(1).timestamp_ms(5), numbered(2), numbered(3)]).await;
    assert_eq!(promptly("the flush", producer.flush()).await.unwrap_err().reason(), Some(Reason::Invalid));
    assert!(matches!(deliveries[2].try_result(), Some(Err(Error::Abandoned { .. }))));

    store(&producer, 1..4).await;
    assert_holds(&client, 0..4).await;
}

#[tokio::test]
async fn delivery_has_a_deadline_and_the_producer_recovers_with_the_cluster() {
    let (mut cluster, client) = start(1, 1).await;
    let options = ProducerOptions { delivery_timeout: Duration::from_secs(2), ..ProducerOptions::default() };
    let producer = client.producer(TOPIC, options).await.unwrap();
    cluster.kill(1);
    let error = delivered(&producer, numbered(0)).await.unwrap_err();
    assert!(matches!(error, Error::TimedOut { .. }) && error.to_string().contains(&cluster.bootstrap()), "{error}");

    cluster.restart(1).await;
    eventually("a record is stored", async || delivered(&producer, numbered(1)).await).await;
    assert!(read(&client, until_end()).await.iter().all(|consumed| number(consumed) == 1));
}

#[tokio::test]
async fn added_partitions_are_used_and_a_deleted_topic_is_an_error() {
    let (_cluster, client) = start(1, 1).await;
    let producer = producer(&client).await;
    assert_eq!(producer.send(numbered(0).partition(1)).await.unwrap_err().reason(), Some(Reason::UnknownPartition));
    grow(&client, 12).await;
    eventually("the producer notices", async || producer.partitions() == 12).await;
    assert_eq!(delivered(&producer, numbered(0).key("foobar")).await.unwrap().partition, 6);

    client.delete_topic(TOPIC).await.unwrap();
    assert_eq!(delivered(&producer, numbered(1)).await.unwrap_err().reason(), Some(Reason::UnknownTopic));
}

#[tokio::test]
async fn a_dropped_producer_still_delivers() {
    let (_cluster, client) = start(1, 1).await;
    let producer =
        client.producer(TOPIC, ProducerOptions { linger: Duration::MAX, ..Default::default() }).await.unwrap();
    let deliveries = send_all(&producer, (0..10).map(numbered)).await;
    drop(producer);
    assert_offsets_count_up(deliveries).await;
}
