//! Finding a cluster, and the admin calls.

use flotilla_client::{Error, Reason, proto::CreateTopicRequest};
use tokio::net::TcpListener;

use super::*;
use crate::harness::{Addresses, eventually};

fn creation() -> CreateTopicRequest {
    CreateTopicRequest { name: TOPIC.into(), replication_factor: Some(1), ..Default::default() }
}

#[tokio::test]
async fn an_unreachable_cluster_is_an_error_that_names_each_address_and_cause() {
    let addresses = Addresses::claim();
    let (closed, silent) = (addresses.client(1), addresses.client(2));
    let _never_accepts = TcpListener::bind(silent).await.unwrap();
    let options = ClientOptions { connect_timeout: Duration::from_secs(2), ..ClientOptions::default() };
    let error = Client::connect_with(&[closed, silent].map(address), options).await.unwrap_err().to_string();
    assert!(error.contains(&format!("{closed}: Connection refused")), "{error}");
    assert!(error.contains(&format!("{silent}: no answer within 2s")), "{error}");
}

#[tokio::test]
async fn refusals_come_with_their_reason() {
    let cluster = Cluster::start(1).await;
    // Node 2 does not exist.
    let client = connect_to(&cluster, &[2, 1], PATIENCE).await;
    let reason = |error: Error| error.reason().unwrap();

    assert_eq!(client.create_topic(creation()).await.unwrap().name, TOPIC);
    assert_eq!(client.create_topic(creation()).await.map_err(reason), Err(Reason::TopicExists));
    assert_eq!(client.describe_topic("no way").await.map_err(reason), Err(Reason::Invalid));
    assert_eq!(client.delete_topic(TOPIC).await, Ok(()));
    assert_eq!(client.delete_topic(TOPIC).await.map_err(reason), Err(Reason::UnknownTopic));
    assert_eq!(client.list_topics().await, Ok(Vec::new()));
    let no_topic = client.producer(TOPIC, ProducerOptions::default()).await;
    assert_eq!(no_topic.map(drop).map_err(reason), Err(Reason::UnknownTopic));
}

#[tokio::test]
async fn calls_move_to_another_node_and_give_up_at_their_deadline() {
    let mut cluster = Cluster::start(3).await;
    let client = connect_to(&cluster, &[1], PATIENCE).await;
    cluster.kill(1);
    assert_eq!(client.create_topic(creation()).await.unwrap().name, TOPIC);

    cluster.kill_all();
    let error = client.with_timeout(Duration::from_secs(2)).list_topics().await.unwrap_err().to_string();
    assert!(error.starts_with("gave up after 2s: cannot reach the cluster"), "{error}");
}

#[tokio::test]
async fn records_go_straight_to_leaders_that_the_client_was_not_told_of() {
    let cluster = Cluster::start(3).await;
    cluster.create_topic(TOPIC, 3).await;
    let client = connect_to(&cluster, &[1], PATIENCE).await;
    let producer = producer(&client).await;

    eventually("nothing is forwarded", async || {
        let before = producer.stats().forwarded;
        send_all(&producer, (0..3).map(|partition| numbered(0).partition(partition))).await;
        flush(&producer).await;
        let mut consumer = client.consumer(TOPIC, until_end()).await.unwrap();
        assert!(drain(&mut consumer).await.len() >= 3);
        producer.stats().forwarded == before && consumer.stats().forwarded == 0
    })
    .await;
}

#[tokio::test]
async fn an_advertised_address_that_leads_nowhere_or_to_another_cluster_is_not_used() {
    let (other, other_client) = start(1, 1).await;
    for advertised in [other.address(2), other.address(1)] {
        let planned = Cluster::plan(1);
        let _node = planned.serve(1).arg("--advertise").arg(advertised.to_string()).spawn();
        eventually("the node serves", async || planned.grpc(1).is_serving().await).await;
        let client = connect(&planned).await;
        client.create_topic(creation()).await.unwrap();

        store(&producer(&client).await, 0..10).await;
        assert_holds(&client, 0..10).await;
    }
    assert_holds(&other_client, 0..0).await;
}
