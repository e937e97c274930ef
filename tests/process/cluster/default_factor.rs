//! The default replication factor, in a cluster that grows from one node.

use kafka_protocol::messages::CreateTopicsResponse;

use crate::{
    harness::{Cluster, eventually},
    kafka::{requests, wire::Kafka},
};

async fn run(cluster: &Cluster, command: &str) -> String {
    cluster.cli(command).run().await.success()
}

async fn factor(cluster: &Cluster, topic: &str) -> u32 {
    cluster.any().topic(topic).await.unwrap().replication_factor
}

async fn join(cluster: &mut Cluster, nodes: &[u32]) {
    for id in nodes {
        cluster.restart(*id).await;
    }
}

#[tokio::test]
async fn topics_that_took_the_default_outlive_the_first_node() {
    let mut cluster = Cluster::start(1).await;
    let records: String = (0..300).map(|number| format!("{number}\n")).collect();
    run(&cluster, "topic create early").await;
    run(&cluster, "topic create scratch --replication-factor 1").await;
    run(&cluster, "topic create shrunk --partitions 2").await;
    run(&cluster, "topic shrink shrunk --partitions 1").await;
    let created: CreateTopicsResponse = Kafka::to(&cluster, 1).await.call(&requests::create_topic("kafka", 1), 7).await;
    assert_eq!(created.topics[0].error_code, 0);
    cluster.cli("produce early").stdin(records.clone()).run().await.success();
    run(&cluster, "consume early --group readers --from-beginning --max 299").await;

    join(&mut cluster, &[2]).await;
    assert_eq!(factor(&cluster, "early").await, 2);
    join(&mut cluster, &[3]).await;
    run(&cluster, "topic create late").await;
    cluster.wait_healthy().await;

    for topic in ["early", "kafka", "shrunk", "late"] {
        assert_eq!(cluster.any().partition(topic, 0).await.unwrap().in_sync.len(), 3, "{topic}");
    }
    assert_eq!(factor(&cluster, "scratch").await, 1);
    let settings = cluster.any().topic("early").await.unwrap().settings;
    assert_eq!(settings.iter().find(|it| it.name == "min.insync.replicas").unwrap().value, "2");

    cluster.wipe(1);
    assert_eq!(run(&cluster, "consume early --from-beginning --until-end").await, records);
    assert_eq!(run(&cluster, "consume early --group readers --until-end").await, "299\n");

    run(&cluster, "topic delete scratch --yes").await;
    run(&cluster, "node remove 1 --lost --yes").await;
    cluster.cli("topic create after").run().await.failure(1, &["a replication factor of 3 needs 3 nodes"]);
}

#[tokio::test]
async fn a_topic_follows_the_default_as_far_as_its_quota_allows() {
    let mut cluster = Cluster::start(1).await;
    run(&cluster, "tenant create acme --storage-quota 2500MB").await;
    run(&cluster, "topic create acme/p/c/orders --retention-bytes 1GB").await;

    join(&mut cluster, &[2, 3]).await;
    assert_eq!(factor(&cluster, "acme/p/c/orders").await, 2);
    let is_named = async || run(&cluster, "cluster status").await.contains("orders has a replication factor of 2");
    eventually("the status names it", is_named).await;

    let is_named = async || run(&cluster, "cluster status").await.contains("orders has a replication factor of 2");
    eventually("the status says that the topic is held back", is_named).await;

    run(&cluster, "tenant alter acme --storage-quota 4GB").await;
    let has_three = async || cluster.any().partition("acme/p/c/orders", 0).await.is_ok_and(|it| it.in_sync.len() == 3);
    eventually("the topic has its third replica", has_three).await;
}
