//! The group consumer.

use std::time::Duration;

use flotilla_client::{
    Error, GroupConsumer, GroupEvent, GroupOptions, Reason, Receipt, Start, SubscriptionType, proto::ResetGroupRequest,
};

use super::{TOPIC, connect_to, number, producer, start, store};
use crate::harness::{PATIENCE, promptly};

const GROUP: &str = "billing";

/// The next record's number, receipt and attempt.
async fn next(consumer: &mut GroupConsumer) -> Option<(u64, Receipt, u32)> {
    loop {
        if let GroupEvent::Record { consumed, receipt, attempt } =
            promptly("a record", consumer.next()).await.unwrap()?
        {
            return Some((number(&consumed), receipt, attempt));
        }
    }
}

async fn process(consumer: &mut GroupConsumer, expected: impl IntoIterator<Item = u64>) {
    for expected in expected {
        let (number, receipt, _) = next(consumer).await.unwrap();
        assert_eq!(number, expected);
        consumer.acknowledge(receipt);
    }
}

#[tokio::test]
async fn every_type_resumes_after_what_was_acknowledged() {
    use SubscriptionType::*;
    let (_cluster, client) = start(1, 1).await;
    store(&producer(&client).await, 0..50).await;
    for kind in [Balanced, Exclusive, Failover, Shared] {
        let group = format!("{kind:?}");
        let options = GroupOptions { kind, start: Start::Offset(5), until_end: true, ..Default::default() };
        let committed = async || client.describe_group(&group).await.unwrap().partitions[0].committed;
        let mut consumer = client.subscribe(TOPIC, &group, options.clone()).await.unwrap();
        assert_eq!(consumer.try_next(), Some(GroupEvent::Assigned(vec![0])));

        process(&mut consumer, 5..10).await;
        promptly("the flush", consumer.flush()).await.unwrap();
        assert_eq!(committed().await, Some(10));
        process(&mut consumer, 10..12).await;
        promptly("the close", consumer.close()).await.unwrap();
        assert_eq!(committed().await, Some(12));

        let mut consumer = client.subscribe(TOPIC, &group, options).await.unwrap();
        process(&mut consumer, 12..50).await;
        assert_eq!(next(&mut consumer).await, None);
        consumer.close().await.unwrap();
    }
}

#[tokio::test]
async fn only_a_shared_consumer_rejects_and_skips() {
    let (cluster, client) = start(1, 1).await;
    cluster.create_topic("failed", 1).await;
    store(&producer(&client).await, 0..2).await;
    let options = GroupOptions {
        kind: SubscriptionType::Shared,
        until_end: true,
        ack_timeout: Some(PATIENCE),
        dead_letter_topic: Some("failed".into()),
        max_attempts: Some(2),
        ..Default::default()
    };

    let (mut worker, mut seen) = (client.subscribe(TOPIC, GROUP, options).await.unwrap(), Vec::new());
    while let Some((number, receipt, attempt)) = next(&mut worker).await {
        seen.push((number, attempt));
        if number == 0 { worker.skip(receipt) } else { worker.reject(receipt) }.unwrap();
    }
    worker.close().await.unwrap();
    assert_eq!(seen, [(0, 1), (1, 1), (1, 2)]);
    assert_eq!(cluster.any().read_values("failed").await, ["1"]);

    let mut ordered = client.subscribe(TOPIC, "ordered", GroupOptions::default()).await.unwrap();
    let (_, receipt, _) = next(&mut ordered).await.unwrap();
    assert_eq!(ordered.reject(receipt).unwrap_err().reason(), Some(Reason::Invalid));
    let no_room = client.subscribe(TOPIC, GROUP, GroupOptions { max_in_flight: Some(0), ..Default::default() }).await;
    assert!(no_room.unwrap_err().to_string().contains("max_in_flight"));
}

#[tokio::test]
async fn it_takes_its_place_back_through_another_node() {
    let (mut cluster, client) = start(3, 1).await;
    store(&producer(&client).await, 0..10).await;
    // Exclusive, so it would be refused if it came back as a stranger.
    let options = GroupOptions { kind: SubscriptionType::Exclusive, ..Default::default() };
    let through_one = connect_to(&cluster, &[1], Duration::MAX).await;
    let mut consumer = through_one.subscribe(TOPIC, GROUP, options).await.unwrap();
    process(&mut consumer, 0..9).await;
    promptly("the flush", consumer.flush()).await.unwrap();
    let (_, unlucky, _) = next(&mut consumer).await.unwrap();

    cluster.kill(1);
    consumer.acknowledge(unlucky);

    assert_eq!(promptly("the flush", consumer.flush()).await, Err(Error::Unconfirmed { partitions: vec![0] }));
    process(&mut consumer, [9]).await;
    promptly("the close", consumer.close()).await.unwrap();
    assert_eq!(client.describe_group(GROUP).await.unwrap().partitions[0].committed, Some(10));
}

#[tokio::test]
async fn groups_are_listed_reset_and_deleted() {
    let (_cluster, client) = start(1, 1).await;
    store(&producer(&client).await, 0..10).await;
    let to = Some(Start::Offset(7).into());
    let reset = ResetGroupRequest { name: GROUP.into(), topic: TOPIC.into(), to, ..Default::default() };
    assert_eq!(client.reset_group(reset).await.unwrap()[0].offset, 7);

    let mut consumer = client.subscribe(TOPIC, GROUP, GroupOptions::default()).await.unwrap();
    process(&mut consumer, 7..10).await;
    assert_eq!(client.list_groups().await.unwrap()[0].members, 1);
    assert_eq!(client.delete_group(GROUP).await.unwrap_err().reason(), Some(Reason::GroupActive));
    consumer.close().await.unwrap();

    client.delete_group(GROUP).await.unwrap();
    assert_eq!(client.list_groups().await.unwrap(), []);
}
