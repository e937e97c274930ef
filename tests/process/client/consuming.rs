//! Starting points, failover, trimming and the bound on prefetching.

use flotilla_client::{Error, Reason, Start};
use flotilla_proto::v1::trim_partition_request::Before;

use super::*;
use crate::harness::{eventually, throughout};

async fn numbers_from(client: &Client, start: Start) -> Vec<u64> {
    read(client, ConsumerOptions { start, ..until_end() }).await.iter().map(number).collect()
}

#[tokio::test]
async fn it_starts_where_it_is_told_even_inside_a_batch() {
    let (cluster, client) = start(1, 1).await;
    let producer =
        client.producer(TOPIC, ProducerOptions { linger: Duration::MAX, ..Default::default() }).await.unwrap();
    send_all(&producer, (0..5).map(|number| numbered(number).timestamp_ms(1000 * number as i64))).await;
    flush(&producer).await;
    cluster.any().trim(TOPIC, Before::Offset(1)).await.unwrap();

    assert_eq!(numbers_from(&client, Start::Earliest).await, [1, 2, 3, 4]);
    assert_eq!(numbers_from(&client, Start::Offset(3)).await, [3, 4]);
    assert_eq!(numbers_from(&client, Start::TimestampMs(1500)).await, [2, 3, 4]);
    assert!(numbers_from(&client, Start::Latest).await.is_empty());
    for offset in [0, 6] {
        let outside = client.consumer(TOPIC, ConsumerOptions { start: Start::Offset(offset), ..until_end() }).await;
        assert!(matches!(outside, Err(Error::OffsetOutOfRange { start: 1, end: 5, .. })), "{outside:?}");
    }
}

#[tokio::test]
async fn it_reads_the_chosen_partitions_up_to_the_end_that_it_found() {
    let (_cluster, client) = start(1, 3).await;
    let producer = producer(&client).await;
    let round = |base: u64| (0..3).map(move |partition| numbered(base + u64::from(partition)).partition(partition));
    send_all(&producer, round(0).chain(round(10))).await;
    flush(&producer).await;

    let options = ConsumerOptions { partitions: vec![2, 0, 2], offsets: [(2, 1)].into(), ..until_end() };
    let mut consumer = client.consumer(TOPIC, options).await.unwrap();
    send_all(&producer, round(20)).await;
    flush(&producer).await;
    let mut numbers: Vec<_> = drain(&mut consumer).await.iter().map(number).collect();
    numbers.sort_unstable();
    assert_eq!((consumer.backlog(), numbers), (3, vec![0, 10, 12]));

    let missing = client.consumer(TOPIC, ConsumerOptions { partitions: vec![3], ..until_end() }).await;
    assert_eq!(missing.unwrap_err().reason(), Some(Reason::UnknownPartition));
}

#[tokio::test]
async fn it_follows_a_partition_from_leader_to_leader() {
    let (mut cluster, client) = start(3, 1).await;
    let producer = producer(&client).await;
    let mut consumer = client.consumer(TOPIC, ConsumerOptions::default()).await.unwrap();
    let mut relay = async |numbers: Range<u64>| {
        store(&producer, numbers.clone()).await;
        for expected in numbers {
            assert_eq!(next_record(&mut consumer).await.as_ref().map(number), Some(expected));
        }
    };

    relay(0..100).await;
    let leader = cluster.leader_of(TOPIC, 0).await;
    cluster.kill(leader);
    relay(100..200).await;
    cluster.restart(leader).await;
    cluster.wait_settled(TOPIC).await;
    cluster.pause(leader);
    relay(200..300).await;
}

#[tokio::test]
async fn it_reports_an_outage_and_can_outlast_it() {
    let (mut cluster, client) = start(1, 1).await;
    let impatient = client.with_timeout(Duration::from_secs(2));
    let mut consumer = eventually("it starts", async || impatient.consumer(TOPIC, Default::default()).await).await;
    cluster.kill(1);
    assert!(matches!(next_event(&mut consumer).await, Err(Error::TimedOut { .. })));

    cluster.restart(1).await;
    store(&producer(&client).await, 7..8).await;
    let event = eventually("it reads again", async || consumer.next().await).await;
    assert!(matches!(&event, Some(Event::Record(consumed)) if number(consumed) == 7), "{event:?}");
}

#[tokio::test]
async fn it_counts_the_records_that_were_deleted_before_it_reached_them() {
    let (cluster, client) = start(1, 1).await;
    store(&pipelining_producer(&client).await, 0..1000).await;
    let mut consumer = client.consumer(TOPIC, ConsumerOptions { prefetch_bytes: 1, ..until_end() }).await.unwrap();
    cluster.any().trim(TOPIC, Before::Offset(900)).await.unwrap();

    let (mut next, mut missed) = (0, 0);
    while let Some(event) = next_event(&mut consumer).await.unwrap() {
        match event {
            Event::Record(consumed) => {
                assert_eq!(number(&consumed), next);
                next += 1;
            }
            Event::Missed { records, .. } => (next, missed) = (next + records, missed + records),
        }
    }
    assert!(next == 1000 && (850..=900).contains(&missed), "it ended at {next} and missed {missed}");
}

#[tokio::test]
async fn it_picks_up_added_partitions_and_fails_when_the_topic_is_deleted() {
    let (_cluster, client) = start(1, 1).await;
    let mut consumer =
        client.consumer(TOPIC, ConsumerOptions { start: Start::Latest, ..Default::default() }).await.unwrap();
    grow(&client, 2).await;
    send_all(&producer(&client).await, [numbered(7).partition(1)]).await;
    assert_eq!(next_record(&mut consumer).await.map(|consumed| (consumed.partition, number(&consumed))), Some((1, 7)));

    client.delete_topic(TOPIC).await.unwrap();
    for _ in 0..2 {
        assert_eq!(next_event(&mut consumer).await.unwrap_err().to_string(), "topic orders was deleted");
    }
}

#[tokio::test]
async fn many_partitions_share_one_small_prefetch_budget() {
    const PARTITIONS: u32 = 300;
    const BUDGET: usize = 100_000;
    let (_cluster, client) = start(1, PARTITIONS).await;
    let options = ConsumerOptions { prefetch_bytes: BUDGET, ..ConsumerOptions::default() };
    let mut consumer = client.consumer(TOPIC, options).await.unwrap();
    let producer = producer(&client).await;
    for round in 0..2 {
        let padded = |partition| Message::new(format!("{round:<5000}")).partition(partition);
        send_all(&producer, (0..PARTITIONS).map(padded)).await;
        flush(&producer).await;
    }

    // Each partition may have had one answer, which it dropped for want of room.
    let most_fetches = u64::from(PARTITIONS) + (BUDGET / 5000) as u64;
    throughout(Duration::from_millis(300), async || assert!(consumer.stats().fetches <= most_fetches)).await;
    let mut seen = vec![0; PARTITIONS as usize];
    for _ in 0..2 * PARTITIONS {
        let consumed = next_record(&mut consumer).await.unwrap();
        assert_eq!(number(&consumed), seen[consumed.partition as usize]);
        seen[consumed.partition as usize] += 1;
    }
}

#[tokio::test]
async fn a_topic_that_takes_the_name_of_a_deleted_one_is_neither_written_nor_read() {
    let (cluster, admin) = start(1, 1).await;
    let unaware = connect_to(&cluster, &[1], Duration::from_secs(3600)).await;
    let producer = producer(&unaware).await;
    store(&pipelining_producer(&admin).await, 0..100).await;
    // With no room to fetch ahead, it makes no request while the name is unknown.
    let mut consumer = unaware.consumer(TOPIC, ConsumerOptions { prefetch_bytes: 1, ..until_end() }).await.unwrap();
    next_record(&mut consumer).await.unwrap();

    admin.delete_topic(TOPIC).await.unwrap();
    cluster.create_topic(TOPIC, 1).await;
    store(&pipelining_producer(&admin).await, 1000..1100).await;

    let delivery = send_all(&producer, [numbered(0)]).await.remove(0);
    assert_eq!(promptly("the refusal", delivery).await.unwrap_err().reason(), Some(Reason::UnknownTopic));
    assert_eq!(cluster.any().offsets(TOPIC).await.unwrap(), (0, 100));
    let failure = loop {
        match next_event(&mut consumer).await {
            Ok(event) => assert!(matches!(&event, Some(Event::Record(old)) if number(old) < 100), "{event:?}"),
            Err(failure) => break failure,
        }
    };
    assert_eq!(failure.reason(), Some(Reason::UnknownTopic));
}
