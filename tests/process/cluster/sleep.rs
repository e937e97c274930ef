//! Idle partitions sleep, and no client can tell.

use std::time::Duration;

use flotilla_base::limits::COORDINATORS;
use serde_json::Value;

use crate::{
    console::{console, http::get, http_flag, monitoring::total},
    harness::{Cluster, eventually},
    kafka::{
        requests::{self, LATEST, batch, batches},
        wire::{BY_NAME, Kafka},
    },
};

/// Node 1 leads the one partition of `events`.
async fn cluster_with(settings: &[(&str, &str)]) -> Cluster {
    let cluster = Cluster::plan(3);
    let flag = http_flag(&cluster);
    let cluster = cluster.with_flags(&flag).launch().await;
    cluster.create_topic_on("events", &[1, 2, 3], settings).await;
    cluster
}

/// The controller and the coordinators never sleep.
async fn until_asleep(cluster: &Cluster) {
    let always_awake = (cluster.up().len() * (1 + COORDINATORS)) as f64;
    eventually("every partition sleeps", async || {
        let awake = total(cluster, "awake_replicas").await;
        if awake == always_awake { Ok(()) } else { Err(awake) }
    })
    .await;
}

#[tokio::test]
async fn reads_wake_no_replica_and_a_write_keeps_the_leader_and_its_epoch() {
    let cluster = cluster_with(&[]).await;
    let mut kafka = Kafka::to(&cluster, 1).await;
    let epoch = kafka.topic("events").await.partitions[0].leader_epoch;
    assert_eq!(kafka.produce("events", batch("first")).await, Ok(0));
    until_asleep(&cluster).await;
    let wakes = total(&cluster, "replica_wakes_total").await;

    assert_eq!(batches(&kafka.fetch("events", 0).await).len(), 1);
    assert_eq!(kafka.list_offset("events", LATEST).await.offset, 1);
    assert_eq!(cluster.grpc(2).offsets("events").await.unwrap(), (0, 1));
    assert_eq!(total(&cluster, "replica_wakes_total").await, wakes);

    assert_eq!(kafka.produce("events", batch("second")).await, Ok(1));
    assert!(total(&cluster, "replica_wakes_total").await >= wakes + 3.0);
    let partition = kafka.topic("events").await.partitions.remove(0);
    assert_eq!((partition.leader_id.0, partition.leader_epoch), (1, epoch));
    let stamps = batches(&kafka.fetch("events", 0).await).into_iter().map(|batch| batch[12..16].to_vec());
    assert_eq!(Vec::from_iter(stamps), [epoch.to_be_bytes(); 2]);
}

#[tokio::test]
async fn a_sleeping_leader_reports_a_dead_follower_and_takes_it_back() {
    let mut cluster = cluster_with(&[("min.insync.replicas", "3")]).await;
    cluster.any().append("events", "first").await.unwrap();
    until_asleep(&cluster).await;

    cluster.kill(3);
    assert_eq!(cluster.wait_settled("events").await.partitions[0].in_sync, [1, 2]);
    let not_enough_replicas = 19;
    assert_eq!(Kafka::to(&cluster, 1).await.produce("events", batch("refused")).await, Err(not_enough_replicas));

    cluster.restart(3).await;
    cluster.wait_settled("events").await;
    assert_eq!(cluster.any().append("events", "second").await.unwrap(), 1);
}

#[tokio::test]
async fn a_sleeping_partition_outlives_its_leader_and_goes_back_to_it() {
    let mut cluster = cluster_with(&[]).await;
    cluster.any().append("events", "first").await.unwrap();
    until_asleep(&cluster).await;

    cluster.kill(1);
    cluster.wait_settled("events").await;
    until_asleep(&cluster).await;
    cluster.any().append("events", "second").await.unwrap();
    until_asleep(&cluster).await;

    cluster.restart(1).await;
    assert_eq!(cluster.wait_settled("events").await.partitions[0].leader, Some(1));
    assert_eq!(cluster.grpc(1).read_values("events").await, ["first", "second"]);
    until_asleep(&cluster).await;
}

#[tokio::test]
async fn a_disk_that_hangs_wakes_only_the_partitions_that_it_leads_and_they_get_other_leaders() {
    let cluster = crate::timing::start().await;
    cluster.create_topic_on("led", &[1, 2, 3], &[]).await;
    cluster.create_topic_on("followed", &[2, 1, 3], &[]).await;
    cluster.create_topic_on("busy", &[2, 1, 3], &[]).await;
    for topic in ["led", "followed"] {
        cluster.grpc(2).append(topic, "first").await.unwrap();
    }
    until_asleep(&cluster).await;
    let partition = async |topic| cluster.grpc(2).partition(topic, 0).await.unwrap();

    cluster.stall_fsyncs(1);
    // An idle node would not notice.
    cluster.grpc(2).append("busy", "first").await.unwrap();

    eventually("another node leads", async || partition("led").await.leader.is_some_and(|it| it != 1)).await;
    assert_eq!(partition("followed").await.in_sync.len(), 3);
    for topic in ["led", "followed"] {
        assert_eq!(cluster.grpc(2).append(topic, "second").await.unwrap(), 1);
    }
    cluster.mend_disk(1);
    eventually("node 1 leads again", async || partition("led").await.leader == Some(1)).await;
    until_asleep(&cluster).await;
}

#[tokio::test]
async fn a_leader_stays_awake_until_a_follower_that_returns_has_flushed_and_is_in_sync() {
    let mut cluster = crate::timing::start().await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;
    cluster.kill(3);
    cluster.grpc(1).append("events", "missed").await.unwrap();
    // Its flushes outlast the time for which a leader has to be idle.
    cluster.slow_fsyncs(3, Duration::from_millis(400));

    cluster.restart(3).await;

    assert_eq!(cluster.wait_settled("events").await.partitions[0].in_sync, [1, 2, 3]);
}

#[tokio::test]
async fn the_command_line_and_the_console_count_the_replicas_that_are_awake() {
    let cluster = cluster_with(&[]).await;
    let (page, always_awake) = (format!("{}/node?id=1", console(&cluster, 1).await), 1 + COORDINATORS);

    eventually("the command line counts them", async || {
        let nodes = cluster.cli("node list --output json").run().await.success();
        serde_json::from_str::<Value>(&nodes).unwrap()[0]["storage"]["awake_replicas"] == always_awake
    })
    .await;
    let figure = format!(r#"<span id="awake">{always_awake}</span>"#);
    eventually("the page counts them", async || get(&page).expect(200).await.contains(&figure)).await;
}

#[tokio::test]
async fn retention_wakes_a_sleeping_partition() {
    let cluster = cluster_with(&[]).await;
    cluster.any().append("events", "old").await.unwrap();
    until_asleep(&cluster).await;

    cluster.any().alter("events", &[("retention.ms", "1")]).await;

    eventually("the record is deleted", async || cluster.any().offsets("events").await.is_ok_and(|it| it == (1, 1)))
        .await;
}

#[tokio::test]
async fn new_partitions_have_leaders_without_an_election() {
    let cluster = cluster_with(&[]).await;
    let wakes = total(&cluster, "replica_wakes_total").await;

    cluster.create_topic("many", 300).await;

    // A node that is slow to make its replicas can still cause a few.
    assert!(total(&cluster, "replica_wakes_total").await < wakes + 450.0);
    until_asleep(&cluster).await;
}

#[tokio::test]
async fn a_kafka_client_is_sent_to_the_next_leader_of_an_idle_partition() {
    let mut cluster = Cluster::plan(3).proxied().await.launch().await;
    cluster.create_topic("many", 1500).await;
    let mut kafka = Kafka::to(&cluster, 2).await;
    kafka.brokers().await;
    // The elections of the idle partitions then take seconds.
    cluster.set_round_trip(Duration::from_millis(100));

    cluster.kill(1);

    let unelected = eventually("a next leader is named", async || {
        kafka.topic("many").await.partitions.into_iter().rfind(|it| it.leader_epoch == -1 && it.leader_id.0 == 2)
    })
    .await;
    let mut request = requests::produce("many", batch("first"));
    request.topic_data[0].partition_data[0].index = unelected.partition_index;
    let stored = eventually("it takes the write", async || {
        let answer = kafka.call(&request, BY_NAME).await.responses.remove(0).partition_responses.remove(0);
        (answer.error_code == 0).then_some(answer.base_offset)
    });
    assert_eq!(stored.await, 0);
}
