//! Where a group starts and stops, and how long it is kept.

use flotilla_proto::v1::{
    DeleteGroupRequest, Edge, Reason, Record, Start, SubscriptionType, position::Position as At,
    trim_partition_request::Before,
};
use tonic::Code;

use super::{GROUP, Subscriber, TOPIC, at, balanced, cluster_with_topic, describe, fill, of_type, rewind};
use crate::{
    grpc::assert_refused,
    harness::{Cluster, eventually, keyed, record},
};

const KINDS: [SubscriptionType; 2] = [SubscriptionType::Balanced, SubscriptionType::Shared];

#[tokio::test]
async fn only_a_new_group_starts_where_it_is_told() {
    let cluster = cluster_with_topic(1, 1).await;
    let grpc = cluster.any();
    let dated = |number: i64| Record { timestamp_ms: Some(1000 * number), ..record(number.to_string()) };
    grpc.produce(TOPIC, (0..3).map(dated)).await.unwrap();
    let starts =
        [(None, 0), (at(At::TimestampMs(500)), 1), (at(At::Offset(2)), 2), (at(At::Edge(Edge::Latest.into())), 3)];
    let groups = KINDS.into_iter().flat_map(|kind| starts.map(|(from, first)| (kind, from, first)));
    let groups =
        Vec::from_iter(groups.map(|(kind, from, first)| {
            (Start { group: format!("{kind:?} from {first}"), from, ..of_type(kind) }, first)
        }));
    for (start, _) in &groups {
        Subscriber::join(&grpc, start.clone()).await.leave().await;
    }

    fill(&grpc, 0, 3..4).await;

    for (start, first) in groups {
        let again = Start { from: at(At::Offset(4)), until_end: true, ..start };
        assert_eq!(Subscriber::join(&grpc, again).await.drain().await, Vec::from_iter(first..4));
    }
}

#[tokio::test]
async fn until_end_leaves_later_records_for_the_next_time() {
    let cluster = cluster_with_topic(1, 3).await;
    let grpc = cluster.any();
    let start = |kind| Start { group: format!("{kind:?}"), until_end: true, max_in_flight: 4, ..of_type(kind) };
    fill(&grpc, 0, 0..10).await;
    let mut subscribers = Vec::new();
    for kind in KINDS {
        subscribers.push((kind, Subscriber::join(&grpc, start(kind)).await));
    }

    fill(&grpc, 0, 10..15).await;
    fill(&grpc, 1, 15..20).await;

    for (kind, mut subscriber) in subscribers {
        assert_eq!(subscriber.drain().await, Vec::from_iter(0..10));
        assert_eq!(Subscriber::join(&grpc, start(kind)).await.drain().await, Vec::from_iter(10..20));
        assert_eq!(Subscriber::join(&grpc, start(kind)).await.drain().await, [0; 0]);
    }
}

#[tokio::test]
async fn a_group_that_fell_behind_the_start_is_told_how_many_it_missed() {
    let cluster = cluster_with_topic(1, 1).await;
    let grpc = cluster.any();
    let groups = |cut| KINDS.map(|kind| Start { group: format!("{kind:?} {cut}"), until_end: true, ..of_type(kind) });
    fill(&grpc, 0, 0..100).await;
    for start in [70, 100].into_iter().flat_map(groups) {
        rewind(&grpc, &start.group).await.unwrap();
    }

    for cut in [70, 100] {
        grpc.trim(TOPIC, Before::Offset(cut)).await.unwrap();
        for start in groups(cut) {
            let mut subscriber = Subscriber::join(&grpc, start).await;
            assert_eq!((subscriber.drain().await, subscriber.missed), (Vec::from_iter(cut..100), cut));
        }
    }

    let mut newcomer = Subscriber::join(&grpc, Start { until_end: true, ..balanced() }).await;
    assert_eq!((newcomer.drain().await, newcomer.missed), (vec![], 0));
}

#[tokio::test]
async fn a_group_gets_past_what_compaction_removed() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic_on(TOPIC, &[1], &[("cleanup.policy", "compact")]).await;
    let grpc = cluster.any();
    // A gap that is longer than a shared consumer's lease, and then a batch of its own.
    grpc.produce(TOPIC, (0..40).map(|number| keyed("key", number.to_string()))).await.unwrap();
    grpc.produce(TOPIC, [keyed("key", "40")]).await.unwrap();
    eventually("one record is left", async || grpc.read_values(TOPIC).await == ["40"]).await;

    for kind in KINDS {
        let start = Start { group: format!("{kind:?}"), until_end: true, ..of_type(kind) };
        let mut subscriber = Subscriber::join(&grpc, start).await;
        assert_eq!((subscriber.drain().await, subscriber.missed), (vec![40], 0));
    }
}

#[tokio::test]
async fn an_ephemeral_group_goes_with_its_last_consumer_and_a_durable_one_when_it_is_deleted() {
    let cluster = cluster_with_topic(1, 1).await;
    let grpc = cluster.any();
    fill(&grpc, 0, 0..2).await;

    for (ephemeral, resumes_at) in [(true, 0), (false, 1)] {
        let start = Start { ephemeral, ..balanced() };
        let mut first = Subscriber::join(&grpc, start.clone()).await;
        let mut second = Subscriber::join(&grpc, start.clone()).await;
        let record = first.next().await;
        assert!(first.commit(record).await);
        first.leave().await;
        assert_eq!(second.next().await.number, 1);
        second.leave().await;
        assert_eq!(describe(&grpc, GROUP).await.is_err(), ephemeral);

        let mut later = Subscriber::join(&grpc, start).await;
        assert_eq!(later.next().await.number, resumes_at);
        later.leave().await;
    }

    grpc.groups().delete_group(DeleteGroupRequest { name: GROUP.into() }).await.unwrap();
    assert_refused(describe(&grpc, GROUP).await, Code::NotFound, Reason::UnknownGroup, GROUP);
}
