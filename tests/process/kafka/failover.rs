//! What a new leader says, before and after it is current.

use bytes::Buf;

use super::{
    leader_of_events,
    requests::{self, EARLIEST, LATEST, batch, batches},
    wire::{BY_NAME, Kafka},
};
use crate::harness::eventually;

const NOT_LEADER: i16 = 6;

#[tokio::test]
async fn a_new_leader_gives_a_retriable_error_or_the_truth_and_has_a_higher_epoch() {
    let (mut cluster, mut kafka) = leader_of_events(3, &[]).await;
    for _ in 0..3 {
        kafka.produce("events", batch("before")).await.unwrap();
    }
    let old_epoch = kafka.topic("events").await.partitions[0].leader_epoch;
    let mut survivors = [Kafka::to(&cluster, 2).await, Kafka::to(&cluster, 3).await];

    cluster.kill(1);
    eventually("a survivor serves", async || {
        let mut serves = false;
        for kafka in &mut survivors {
            let (fetched, end) = (kafka.fetch("events", 3).await, kafka.list_offset("events", LATEST).await);
            for answer in [(fetched.error_code, fetched.high_watermark), (end.error_code, end.offset)] {
                assert!(matches!(answer, (NOT_LEADER, -1) | (0, 3)), "{answer:?}");
            }
            serves |= end.error_code == 0;
        }
        serves
    })
    .await;

    let leader = cluster.wait_settled("events").await.partitions[0].leader.unwrap();
    let mut kafka = Kafka::to(&cluster, leader).await;
    kafka.produce("events", batch("after")).await.unwrap();
    let new_epoch = kafka.topic("events").await.partitions[0].leader_epoch;
    assert!(new_epoch > old_epoch);
    assert_epochs(&mut kafka, old_epoch, new_epoch).await;
}

/// Offsets 0 to 2 were written in the old epoch, and offset 3 in the new.
async fn assert_epochs(kafka: &mut Kafka, old: i32, new: i32) {
    let stamps =
        batches(&kafka.fetch("events", 2).await).into_iter().map(|it| ((&it[..]).get_i64(), (&it[12..]).get_i32()));
    assert_eq!(Vec::from_iter(stamps), [(2, old), (3, new)]);
    assert_eq!(kafka.list_offset("events", EARLIEST).await.leader_epoch, old);
    assert_eq!(kafka.list_offset("events", LATEST).await.leader_epoch, new);

    for (epoch, end) in [(old, 3), (new, 4), (new + 1, -1)] {
        assert_eq!(
            kafka.call(&requests::end_of_epoch("events", epoch), 4).await.topics[0].partitions[0].end_offset,
            end
        );
    }
    for (believed, code) in [(old, 74), (new, 0), (new + 1, 75)] {
        let mut fetch = requests::fetch("events", 0);
        fetch.topics[0].partitions[0].current_leader_epoch = believed;
        assert_eq!(kafka.call(&fetch, BY_NAME).await.responses[0].partitions[0].error_code, code);
        let mut list = requests::list_offsets("events", LATEST);
        list.topics[0].partitions[0].current_leader_epoch = believed;
        assert_eq!(kafka.call(&list, 7).await.topics[0].partitions[0].error_code, code);
    }
}
