//! A shared subscription's workers that die of the record that they were given.

use flotilla_client::{Client, GroupEvent, GroupOptions, SubscriptionType};
use tempfile::TempDir;

use super::{GROUP, Subscriber, TOPIC, cluster_with_topic, fill, of_type};
use crate::{
    grpc::discovery::generate_stubs,
    harness::{eventually, promptly, python},
};

#[tokio::test]
async fn a_record_that_kills_python_workers_is_dead_lettered() {
    let stubs = TempDir::new().unwrap();
    generate_stubs(stubs.path()).await;
    let cluster = cluster_with_topic(1, 1).await;
    cluster.create_topic("failed", 1).await;
    fill(&cluster.any(), 0, 7..8).await;
    let address = cluster.address(1).to_string();
    let worker = || {
        python().env("PYTHONPATH", stubs.path()).args(["tests/python/crashing_worker.py", &address, TOPIC, "failed"])
    };

    for attempt in [1, 2] {
        worker().run().await.failure(1, &[&format!("RuntimeError: attempt {attempt}")]);
    }

    worker().run().await.success();
    eventually("it is dead-lettered", async || cluster.any().read_values("failed").await == ["7"]).await;
}

#[tokio::test]
async fn a_rust_consumer_that_is_dropped_without_being_closed_has_failed_its_records() {
    let cluster = cluster_with_topic(1, 1).await;
    fill(&cluster.any(), 0, 0..1).await;
    let client = Client::connect(&[cluster.address(1).to_string().parse().unwrap()]).await.unwrap();
    let options = GroupOptions { kind: SubscriptionType::Shared, ..GroupOptions::default() };
    let mut worker = client.subscribe(TOPIC, GROUP, options).await.unwrap();
    while !matches!(promptly("a record", worker.next()).await.unwrap(), Some(GroupEvent::Record { .. })) {}

    drop(worker);

    let mut successor = Subscriber::join(&cluster.any(), of_type(SubscriptionType::Shared)).await;
    assert_eq!(successor.next().await.attempt, 2);
}
