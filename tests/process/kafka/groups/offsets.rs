//! Committed offsets, request by request.

use super::{
    cluster_with_events,
    plain::{commit, fetch, fetch_all, outsider},
};
use crate::kafka::{requests::name, wire::Kafka};

#[tokio::test]
async fn odd_commits_are_treated_as_kafka_treats_them() {
    let cluster = cluster_with_events(1).await;
    let mut kafka = Kafka::to(&cluster, 1).await;
    let by_outsider = |offsets| commit("app", &outsider(), offsets);
    assert_eq!(kafka.committed("app").await, Ok(vec![-1, -1, -1]));

    let odd = by_outsider(&[(0, 1), (0, 2), (1, i64::MAX), (2, 5), (3, 1), (-1, 1)]);
    assert_eq!(kafka.commit(&odd).await, [0, 0, 0, 0, 3, 3]);
    assert_eq!(kafka.commit(&by_outsider(&[(2, -1)])).await, [0]);
    assert_eq!(kafka.committed("app").await, Ok(vec![2, i64::MAX, -1]));

    let mut annotated = by_outsider(&[(0, 3), (1, 3)]);
    for (partition, bytes) in annotated.topics[0].partitions.iter_mut().zip([4096, 4097]) {
        (partition.committed_metadata, partition.committed_leader_epoch) = (Some("x".repeat(bytes).into()), 7);
    }
    assert_eq!(kafka.commit(&annotated).await, [0, 12]);
    let repeated = kafka.call(&fetch("app", &[0; 50_000]), 7).await;
    let [found] = &repeated.topics[0].partitions[..] else { panic!("a partition is answered once") };
    assert_eq!(
        (found.committed_offset, found.committed_leader_epoch, found.metadata.as_ref().unwrap().len()),
        (3, 7, 4096)
    );

    let all = kafka.call(&fetch_all(&["app", "nobody", "app"]), 9).await.groups;
    let counts = all.iter().map(|group| Vec::from_iter(group.topics.iter().map(|topic| topic.partitions.len())));
    assert_eq!(Vec::from_iter(counts), [vec![2], vec![]]);
}

#[tokio::test]
async fn a_topic_that_is_deleted_takes_its_offsets_with_it() {
    let cluster = cluster_with_events(1).await;
    let mut kafka = Kafka::to(&cluster, 1).await;
    let mut request = commit("app", &outsider(), &[(0, 5)]);
    assert_eq!(kafka.commit(&request).await, [0]);

    cluster.cli("topic delete events --yes").run().await.success();
    assert_eq!(kafka.commit(&request).await, [3]);
    assert_eq!(kafka.committed("app").await, Ok(vec![-1, -1, -1]));
    cluster.create_topic("events", 3).await;
    assert_eq!(kafka.committed("app").await, Ok(vec![-1, -1, -1]));

    request.topics[0].name = name("not a name");
    assert_eq!(kafka.commit(&request).await, [3]);
}
