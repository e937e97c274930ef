//! What clients are told about topics and brokers.

use tokio::net::TcpStream;

use super::{Kafka, leader_of_events, requests};
use crate::harness::{Cluster, eventually};

#[tokio::test]
async fn every_node_knows_a_topic_once_it_is_created_and_none_creates_one_unasked() {
    let cluster = Cluster::start(3).await;
    let mut kafka = Kafka::to(&cluster, 2).await;
    assert_eq!(kafka.topic("events").await.error_code, 3);
    assert_eq!(kafka.topic("a b").await.error_code, 17);

    let created = kafka.call(&requests::create_topic("events", -1), 7).await.topics.remove(0);

    assert_eq!((created.error_code, created.num_partitions, created.replication_factor), (0, 1, 3));
    for node in cluster.ids() {
        let topic = Kafka::to(&cluster, node).await.topic("events").await;
        assert_eq!((topic.error_code, topic.topic_id), (0, created.topic_id));
    }
}

#[tokio::test]
async fn a_node_can_be_set_to_create_topics_on_first_use() {
    let cluster = Cluster::plan(1);
    let _node = cluster.serve(1).arg("--auto-create-topics").spawn();
    eventually("the node serves", async || cluster.grpc(1).is_serving().await).await;
    let mut kafka = Kafka::to(&cluster, 1).await;

    let only_asking = requests::metadata("events").with_allow_auto_topic_creation(false);
    assert_eq!(kafka.call(&only_asking, 13).await.topics[0].error_code, 3);
    assert_eq!(kafka.topic("events").await.partitions[0].leader_id, 1);
}

#[tokio::test]
async fn a_dead_node_leaves_the_broker_list_and_the_in_sync_set() {
    let (mut cluster, mut kafka) = leader_of_events(3, &[]).await;
    assert_eq!(kafka.brokers().await, [1, 2, 3]);

    cluster.kill(3);
    cluster.wait_settled("events").await;

    eventually("node 3 is not listed", async || kafka.brokers().await == [1, 2]).await;
    let partition = kafka.topic("events").await.partitions.remove(0);
    assert_eq!(
        [partition.replica_nodes, partition.isr_nodes, partition.offline_replicas],
        [&[1, 2, 3][..], &[1, 2], &[3]]
    );
}

#[tokio::test]
async fn a_node_that_is_cut_off_sends_clients_elsewhere_and_calls_nothing_unknown() {
    let cluster = Cluster::plan(3).proxied().await.launch().await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;
    let mut kafka = Kafka::to(&cluster, 1).await;

    cluster.isolate(1);
    eventually("node 1 lists only the others", async || kafka.brokers().await == [2, 3]).await;
    let mut majority = Kafka::to(&cluster, 2).await;
    eventually("the others have a controller", async || {
        matches!(majority.call(&requests::create_topic("unheard-of", 1), 7).await.topics[0].error_code, 0 | 36)
    })
    .await;

    assert_eq!(kafka.topic("events").await.partitions[0].error_code, 5);
    assert_eq!(kafka.topic("unheard-of").await.error_code, 5);
    assert_eq!(kafka.fetch("events", 99).await.error_code, 6);
}

#[tokio::test]
async fn a_node_that_has_no_cluster_yet_turns_clients_away() {
    let mut cluster = Cluster::plan(3);
    cluster.spawn(1);
    let socket = eventually("the port opens", async || TcpStream::connect(cluster.address(1)).await).await;
    let mut kafka = Kafka { socket };

    kafka.send(&requests::metadata("events"), 13).await;

    assert_eq!(kafka.receive_frame().await, None);
}
