//! Work queues.

use flotilla_proto::v1::{Start, SubscriptionType, Verdict};

use super::{
    GROUP, Subscriber, cluster_with_topic, committed, describe, fill, of_type, roles, subscriber::receive_any,
};
use crate::harness::{PATIENCE, values};

/// Nothing times out, however slow the machine is.
fn shared() -> Start {
    Start { ack_timeout_ms: 10 * PATIENCE.as_millis() as u32, ..of_type(SubscriptionType::Shared) }
}

#[tokio::test]
async fn more_consumers_than_partitions_all_get_work_and_each_record_goes_to_one() {
    let cluster = cluster_with_topic(3, 1).await;
    let mut workers = Vec::new();
    for node in 1..=3 {
        workers.push(Subscriber::join(&cluster.grpc(node), Start { max_in_flight: 5, ..shared() }).await);
    }
    fill(&cluster.any(), 0, 0..200).await;
    for worker in &mut workers {
        worker.until(|it| it.records.len() == 5).await;
    }

    let mut done = Vec::new();
    while workers.iter().map(|worker| worker.stored.len()).sum::<usize>() < 200 {
        for worker in &mut workers {
            assert!(worker.records.len() <= 5);
            while let Some(record) = worker.records.pop_back() {
                worker.settle(record.at, Verdict::Done);
                done.push((record.number, record.attempt));
            }
        }
        receive_any(&mut workers).await;
    }

    done.sort_unstable();
    assert_eq!(done, Vec::from_iter((0..200).map(|number| (number, 1))));
    assert_eq!(committed(&cluster.any()).await, [200]);
}

#[tokio::test]
async fn a_rejected_record_is_tried_again_and_then_dead_lettered_and_a_skipped_one_is_not() {
    let cluster = cluster_with_topic(1, 1).await;
    let grpc = cluster.any();
    cluster.create_topic("failed", 1).await;
    fill(&grpc, 0, 10..13).await;
    let start = Start { dead_letter_topic: "failed".into(), max_attempts: 3, until_end: true, ..shared() };
    let mut worker = Subscriber::join(&grpc, start).await;

    for (record, verdict) in worker.take(3).await.iter().zip([Verdict::Done, Verdict::Reject, Verdict::Skip]) {
        worker.settle(record.at, verdict);
    }
    for attempt in [2, 3] {
        let again = worker.next().await;
        assert_eq!((again.number, again.attempt), (11, attempt));
        assert_eq!(describe(&grpc, GROUP).await.unwrap().partitions[0].lag, Some(1));
        worker.settle(again.at, Verdict::Reject);
    }

    assert_eq!(worker.drain().await, [0; 0]);
    let buried = grpc.read("failed", 0).await.unwrap();
    assert_eq!(values(&buried), ["11"]);
    let headers = buried[0].headers.iter().map(|it| format!("{}={}", it.name, String::from_utf8_lossy(it.value())));
    let origin = ["topic=events", "partition=0", "offset=1", "group=app", "attempts=3"];
    assert_eq!(Vec::from_iter(headers), origin.map(|header| format!("flotilla.{header}")));
}

#[tokio::test]
async fn a_timeout_or_a_death_counts_as_an_attempt_and_leaving_does_not() {
    let cluster = cluster_with_topic(1, 1).await;
    let grpc = cluster.any();
    fill(&grpc, 0, 0..1).await;

    let mut polite = Subscriber::join(&grpc, shared()).await;
    assert_eq!(polite.next().await.attempt, 1);
    polite.leave().await;

    let (mut mortal, life) = Subscriber::join_mortal(cluster.address(1), shared()).await;
    assert_eq!(mortal.next().await.attempt, 1);
    let mut slow = Subscriber::join(&grpc, Start { ack_timeout_ms: 2000, max_in_flight: 1, ..shared() }).await;
    life.abort();

    let (first, again) = (slow.next().await, slow.next().await);
    assert_eq!((first.attempt, again.attempt, again.at), (2, 3, first.at));
    assert!(slow.commit(again).await);
    assert_eq!(committed(&grpc).await, [1]);
}

#[tokio::test]
async fn acknowledged_records_are_not_delivered_again_by_the_next_coordinator() {
    let mut cluster = cluster_with_topic(3, 1).await;
    let (coordinator, [node, _]) = roles(&cluster, GROUP).await;
    let grpc = cluster.grpc(node);
    fill(&grpc, 0, 0..16).await;
    let mut worker = Subscriber::join(&grpc, Start { until_end: true, ..shared() }).await;
    for record in worker.take(16).await.into_iter().filter(|record| record.number % 4 != 0) {
        assert!(worker.commit(record).await);
    }

    cluster.kill(coordinator);

    assert_eq!(worker.drain().await, [0, 4, 8, 12]);
    assert_eq!(committed(&grpc).await, [16]);
}
