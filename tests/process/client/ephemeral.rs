//! An ephemeral group that the cluster forgets while its consumer is away.

use flotilla_client::{Client, GroupConsumer, GroupEvent, GroupOptions, Reason, Start, SubscriptionType};
use flotilla_proto::v1::trim_partition_request::Before;

use super::{TOPIC, number, producer, start, store};
use crate::harness::{Cluster, eventually, promptly};

async fn subscribe(client: &Client, group: &str, kind: SubscriptionType) -> GroupConsumer {
    let options = GroupOptions { kind, ephemeral: true, start: Start::Latest, ..Default::default() };
    client.subscribe(TOPIC, group, options).await.unwrap()
}

/// Acknowledges the next record, and returns its number and how many records were missed before it.
async fn process(consumer: &mut GroupConsumer) -> (u64, u64) {
    let mut missed = 0;
    loop {
        match promptly("a record", consumer.next()).await.unwrap().unwrap() {
            GroupEvent::Record { consumed, receipt, .. } => {
                consumer.acknowledge(receipt);
                return (number(&consumed), missed);
            }
            GroupEvent::Missed { records, .. } => missed += records,
            GroupEvent::Assigned(_) => {}
        }
    }
}

/// A consumer subscribes again only while it is waited on, so its session runs out.
async fn forget_groups(cluster: &mut Cluster, client: &Client) {
    cluster.restart(1).await;
    eventually("the groups are forgotten", async || client.list_groups().await.is_ok_and(|it| it.is_empty())).await;
}

#[tokio::test]
async fn its_consumer_carries_on_from_its_own_positions_and_is_told_what_it_missed() {
    let (mut cluster, client) = start(1, 1).await;
    let writer = producer(&client).await;
    store(&writer, 0..5).await;
    let mut behind = subscribe(&client, "behind", SubscriptionType::Balanced).await;
    store(&writer, 5..8).await;
    let mut ordered = subscribe(&client, "ordered", SubscriptionType::Balanced).await;
    let mut shared = subscribe(&client, "shared", SubscriptionType::Shared).await;
    store(&writer, 8..10).await;
    for consumer in [&mut ordered, &mut shared] {
        assert_eq!([process(consumer).await, process(consumer).await], [(8, 0), (9, 0)]);
    }
    assert_eq!(process(&mut behind).await, (5, 0));
    // It takes in the other records, and leaves them unacknowledged.
    for _ in 6..10 {
        assert!(matches!(promptly("a record", behind.next()).await, Ok(Some(GroupEvent::Record { .. }))));
    }

    forget_groups(&mut cluster, &client).await;
    store(&writer, 10..12).await;
    cluster.any().trim(TOPIC, Before::Offset(8)).await.unwrap();

    assert_eq!(process(&mut ordered).await, (10, 0));
    assert_eq!(process(&mut shared).await, (10, 0));
    assert_eq!(process(&mut behind).await, (8, 2));
}

#[tokio::test]
async fn its_positions_do_not_carry_over_to_another_topic_of_the_same_name() {
    let (mut cluster, client) = start(1, 1).await;
    let mut consumer = subscribe(&client, "g", SubscriptionType::Balanced).await;
    store(&producer(&client).await, 0..1).await;
    process(&mut consumer).await;

    cluster.restart(1).await;
    cluster.cli(&format!("topic delete {TOPIC} --yes")).run().await.success();
    cluster.create_topic(TOPIC, 1).await;

    assert_eq!(promptly("the refusal", consumer.next()).await.unwrap_err().reason(), Some(Reason::UnknownTopic));
}
