//! The transport settings, as a Kafka client meets them.

use std::{mem::MaybeUninit, time::Duration};

use kafka_protocol::messages::FetchRequest;
use socket2::SockRef;

use super::{
    Kafka,
    requests::{self, batch},
    wire::{BY_NAME, frame},
};
use crate::harness::{Cluster, eventually, throughout};

async fn leader_with(nodes: u32, flags: &str, settings: &[(&str, &str)]) -> (Cluster, Kafka) {
    let cluster = Cluster::plan(nodes).with_flags(flags).launch().await;
    cluster.create_topic_on("events", &cluster.ids(), settings).await;
    let kafka = Kafka::to(&cluster, 1).await;
    (cluster, kafka)
}

/// It asks the kernel, because tokio may not have heard yet.
fn has_answer(kafka: &Kafka) -> bool {
    SockRef::from(&kafka.socket).peek(&mut [MaybeUninit::uninit()]).is_ok()
}

#[tokio::test]
async fn an_idle_connection_is_closed_but_not_while_a_fetch_waits_on_it() {
    let (_cluster, mut kafka) = leader_with(1, "--idle-timeout 2s", &[]).await;
    let waiting = requests::fetch("events", 0).with_min_bytes(1).with_max_wait_ms(3000);
    kafka.call::<FetchRequest>(&waiting, BY_NAME).await;
    assert_eq!(kafka.produce("events", batch("late")).await, Ok(0));
    assert_eq!(kafka.receive_frame().await, None);
}

#[tokio::test]
async fn a_request_that_is_too_large_or_too_slow_closes_its_connection() {
    let (cluster, mut kafka) = leader_with(1, "--max-request-size 100kB --receive-timeout 3s", &[]).await;
    assert_eq!(kafka.produce("events", batch(vec![0; 99_000])).await, Ok(0));

    for (value_bytes, why) in [(100_000, "must have 8 to 100000"), (99_000, "took over 3s to arrive")] {
        let mut kafka = Kafka::to(&cluster, 1).await;
        kafka.send_bytes(&frame(&requests::produce("events", batch(vec![0; value_bytes])), BY_NAME)[..1000]).await;
        assert_eq!(kafka.receive_frame().await, None);
        eventually(&format!("the log says {why}"), async || cluster.log(1).contains(why)).await;
    }
}

#[tokio::test]
async fn the_node_reads_no_further_while_too_many_requests_await_their_answers() {
    assert_one_write_fills_the_connection("--max-kafka-requests-in-flight 1", 5).await;
}

#[tokio::test]
async fn a_large_write_counts_as_several_requests_in_flight() {
    assert_one_write_fills_the_connection("--max-kafka-requests-in-flight 4", 16 << 10).await;
}

async fn assert_one_write_fills_the_connection(flags: &str, value_bytes: usize) {
    let (mut cluster, mut kafka) = leader_with(3, flags, &[("min.insync.replicas", "3")]).await;
    cluster.create_topic_on("alone", &[1], &[]).await;
    cluster.pause(3);

    // The first awaits node 3 and the second its turn, so the third is not begun. It would need no other node.
    let write = |topic| frame(&requests::produce(topic, batch(vec![0; value_bytes])), BY_NAME);
    let requests = ["events", "events", "alone"].map(write);
    kafka.send_bytes(&requests.concat()).await;
    let grpc = cluster.grpc(1);
    throughout(Duration::from_millis(500), async || {
        let is_stored = grpc.offsets("alone").await.unwrap() == (0, 1);
        assert!(!is_stored || has_answer(&kafka), "the third request overtook the answer to the first");
    })
    .await;
    for _ in 0..2 {
        kafka.acknowledgement().await.unwrap_err();
    }
    assert_eq!(kafka.acknowledgement().await, Ok(0));
}
