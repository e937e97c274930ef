//! Retries in a partition that many short-lived idempotent producers write to.

use crate::{
    harness::Cluster,
    kafka::{
        requests::{self, sequenced},
        wire::{BY_NAME, Kafka, frame},
    },
};

#[tokio::test]
async fn a_retry_is_stored_once_after_ten_thousand_other_producers() {
    const OTHERS: i64 = 10_500;
    const AT_ONCE: usize = 500;
    let mut cluster = Cluster::start(1).await;
    cluster.create_topic("events", 1).await;
    let mut kafka = Kafka::to(&cluster, 1).await;
    assert_eq!(kafka.produce("events", sequenced(0, 0, 0)).await, Ok(0));

    for producers in Vec::from_iter(1..=OTHERS).chunks(AT_ONCE) {
        let request = |producer: &i64| frame(&requests::produce("events", sequenced(*producer, 0, 0)), BY_NAME);
        kafka.send_bytes(&Vec::from_iter(producers.iter().flat_map(request))).await;
        for producer in producers {
            assert_eq!(kafka.acknowledgement().await, Ok(*producer));
        }
    }
    assert_eq!(kafka.produce("events", sequenced(0, 0, 0)).await, Ok(0));

    cluster.terminate(1).await;
    cluster.restart_all().await;
    let mut kafka = Kafka::to(&cluster, 1).await;
    assert_eq!(kafka.produce("events", sequenced(OTHERS + 1, 0, 0)).await, Ok(OTHERS + 1));
    assert_eq!(kafka.produce("events", sequenced(1, 0, 0)).await, Ok(1));
}
