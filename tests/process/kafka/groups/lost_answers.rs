//! KIP-848 members that miss the answer to a heartbeat. Like stock clients, they list their partitions only after a change.

use kafka_protocol::messages::{ConsumerGroupHeartbeatResponse, consumer_group_heartbeat_request::TopicPartitions};

use super::{cluster_with_events, describe, plain::beat, protocol::share};
use crate::{harness::Cluster, kafka::wire::Kafka};

struct Member {
    kafka: Kafka,
    id: &'static str,
    epoch: i32,
    reads: Vec<i32>,
    has_news: bool,
}

impl Member {
    async fn join(cluster: &Cluster, id: &'static str) -> Self {
        let mut member = Self { kafka: Kafka::to(cluster, 1).await, id, epoch: 0, reads: Vec::new(), has_news: true };
        member.beat().await;
        member.beat().await;
        member
    }

    /// Sends a heartbeat, and takes nothing from its answer.
    async fn beat_unheard(&mut self) -> ConsumerGroupHeartbeatResponse {
        let events = TopicPartitions::default().with_topic_id(self.kafka.topic("events").await.topic_id);
        let owned = self.has_news.then(|| vec![events.with_partitions(self.reads.clone())]);
        let answer = self.kafka.call(&beat("app", &(self.id.into(), self.epoch)).with_topic_partitions(owned), 1).await;
        assert_eq!(answer.error_code, 0, "{answer:?}");
        answer
    }

    async fn beat(&mut self) {
        let answer = self.beat_unheard().await;
        let reads = if answer.assignment.is_some() { share(&answer) } else { self.reads.clone() };
        (self.has_news, self.epoch) = (reads != self.reads, answer.member_epoch);
        self.reads = reads;
    }
}

async fn state(cluster: &Cluster) -> String {
    describe(cluster, "app").await.group.unwrap().state
}

#[tokio::test]
async fn an_assignment_is_repeated_until_the_member_reports_it() {
    let cluster = cluster_with_events(1).await;
    let mut first = Member::join(&cluster, "first").await;
    let mut second = Member::join(&cluster, "second").await;

    first.beat_unheard().await;
    first.beat().await;
    assert_eq!(first.reads.len(), 2);
    first.beat().await;

    second.beat_unheard().await;
    assert_eq!(state(&cluster).await, "rebalancing");
    second.beat().await;
    assert_eq!(second.reads.len(), 1);
    second.beat().await;
    assert_eq!(state(&cluster).await, "stable");
    assert_eq!(second.beat_unheard().await.assignment, None);
}

#[tokio::test]
async fn a_partition_that_is_given_unheard_and_taken_back_reaches_its_next_member() {
    let cluster = cluster_with_events(1).await;
    let mut members = [Member::join(&cluster, "first").await, Member::join(&cluster, "second").await];
    settle(&mut members).await;
    let [mut first, mut second] = members;
    second.epoch = -1;
    second.beat_unheard().await;
    first.beat_unheard().await;

    let mut members = [first, Member::join(&cluster, "third").await];
    settle(&mut members).await;

    assert_eq!(members.each_ref().map(|member| member.reads.len()), [2, 1]);
    assert_eq!(state(&cluster).await, "stable");
}

async fn settle(members: &mut [Member]) {
    for _ in 0..5 {
        for member in &mut *members {
            member.beat().await;
        }
    }
}

#[tokio::test]
async fn the_interval_that_librdkafka_takes_as_its_timeout_outlasts_a_silent_replica() {
    let cluster = cluster_with_events(1).await;
    let _holder = Member::join(&cluster, "first").await;
    assert!(Member::join(&cluster, "waiting").await.beat_unheard().await.heartbeat_interval_ms >= 2000);
}
