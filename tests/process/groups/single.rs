//! Subscriptions with one active consumer.

use flotilla_proto::v1::{Reason, Start, SubscriptionType, subscribe_request::Request};
use tonic::Code;

use super::{Subscriber, cluster_with_topic, fill, of_type};
use crate::grpc::assert_refused;

#[tokio::test]
async fn an_exclusive_subscription_refuses_a_second_consumer_unless_it_has_the_same_id() {
    let cluster = cluster_with_topic(1, 2).await;
    let (grpc, exclusive) = (cluster.any(), of_type(SubscriptionType::Exclusive));
    let named = Start { consumer_id: "worker".into(), ..exclusive.clone() };
    fill(&grpc, 0, 0..1).await;
    let mut first = Subscriber::join(&grpc, named.clone()).await;
    let record = first.next().await;
    assert_eq!(first.assignment, [0, 1]);

    let second = Subscriber::open(&grpc, Request::Start(exclusive.clone())).await;
    assert_refused(second, Code::FailedPrecondition, Reason::SubscriptionTaken, "exclusive");

    let mut successor = Subscriber::join(&grpc, named).await;
    first.settle(record.at, Default::default());
    assert_refused(first.end().await, Code::Aborted, Reason::Replaced, "worker");
    assert_eq!((first.stored, successor.next().await), (vec![], record));

    successor.leave().await;
    assert_eq!(Subscriber::join(&grpc, exclusive).await.next().await, record);
}

#[tokio::test]
async fn a_standby_takes_over_after_the_last_acknowledged_record() {
    let cluster = cluster_with_topic(3, 2).await;
    let failover = || of_type(SubscriptionType::Failover);
    fill(&cluster.any(), 1, 0..10).await;
    let (mut active, life) = Subscriber::join_mortal(cluster.address(1), failover()).await;
    let mut standby = Subscriber::join(&cluster.grpc(2), failover()).await;
    let mut last = Subscriber::join(&cluster.grpc(3), failover()).await;
    let records = active.take(10).await;
    assert!(active.commit(records[3]).await);
    assert_eq!([&active, &standby, &last].map(|it| it.assignment.len()), [2, 0, 0]);

    life.abort();

    assert_eq!(standby.take(6).await, records[4..]);
    assert_eq!(standby.assignment, [0, 1]);
    standby.settle(records[7].at, Default::default());
    standby.leave().await;
    assert_eq!(last.take(2).await, records[8..]);
}
