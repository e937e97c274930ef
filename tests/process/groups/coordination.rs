//! Where groups are kept, and what they cost.

use std::collections::BTreeSet;

use flotilla_proto::v1::{ListGroupsRequest, Start, SubscriptionType};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Subscriber, TOPIC, cluster_with_topic, fill, of_type, rewind, roles};
use crate::harness::{Cluster, eventually};

async fn proxied_cluster(partitions: u32) -> Cluster {
    let cluster = Cluster::plan(3).logging("flotilla_replication::store=debug").proxied().await.launch().await;
    cluster.create_topic(TOPIC, partitions).await;
    cluster
}

#[tokio::test]
async fn coordination_is_spread_over_the_nodes_that_are_up() {
    let mut cluster = cluster_with_topic(3, 1).await;
    let names = Vec::from_iter((10..40).map(|number| format!("group-{number}")));
    for name in &names {
        rewind(&cluster.any(), name).await.unwrap();
    }

    for victim in [None, Some(1)] {
        victim.inspect(|node| cluster.kill(*node));
        eventually("each node coordinates some", async || {
            let groups = cluster.grpc(2).groups().list_groups(ListGroupsRequest {}).await.unwrap().into_inner().groups;
            assert!(groups.iter().map(|group| &group.name).eq(&names));
            BTreeSet::from_iter(groups.iter().map(|group| group.coordinator)).into_iter().eq(cluster.up())
        })
        .await;
    }
}

/// A node with an empty disk is sent what the others store.
#[tokio::test]
async fn storage_does_not_grow_with_the_number_of_commits() {
    const COMMITS: usize = 3200;
    let mut cluster = proxied_cluster(1).await;
    let group = "g".repeat(500);
    let (coordinator, [follower, _]) = roles(&cluster, &group).await;
    let grpc = cluster.grpc(coordinator);
    let commits = stream::iter(0..COMMITS).map(Ok);
    commits.try_for_each_concurrent(64, |_| rewind(&grpc, &group)).await.unwrap();
    // A log is purged when its checkpoint is written.
    let is_last = |rest: &str| rest.lines().next().and_then(|entries| entries.parse().ok()) >= Some(COMMITS);
    eventually("the last checkpoint", async || cluster.log(coordinator).split("entries=").any(is_last)).await;

    cluster.wipe(follower);
    let before = cluster.peer_traffic_bytes();
    cluster.restart(follower).await;
    cluster.wait_healthy().await;

    // Every commit holds the group's name.
    let (sent, written) = (cluster.peer_traffic_bytes() - before, (COMMITS * group.len()) as u64);
    assert!(sent < written / 2, "refilling took {sent} bytes");
}

#[tokio::test]
async fn idle_subscriptions_are_quiet() {
    let cluster = proxied_cluster(6).await;
    let without = cluster.peer_traffic_in_a_second().await.min(cluster.peer_traffic_in_a_second().await);
    fill(&cluster.any(), 0, 0..2).await;
    let mut subscribers = Vec::new();
    for kind in [SubscriptionType::Balanced, SubscriptionType::Shared] {
        // One has nothing left to read, and the other has no room.
        for max_in_flight in [10, 1] {
            let group = format!("{kind:?} {max_in_flight}");
            let (_, [node, _]) = roles(&cluster, &group).await;
            let mut it = Subscriber::join(&cluster.grpc(node), Start { group, max_in_flight, ..of_type(kind) }).await;
            it.next().await;
            subscribers.push(it);
        }
    }

    // A heartbeat takes about 1,000 bytes.
    let allowance = 2 * without + 8_000;
    eventually(&format!("the traffic falls to {allowance} bytes a second"), async || {
        let traffic = cluster.peer_traffic_in_a_second().await;
        if traffic <= allowance { Ok(()) } else { Err(traffic) }
    })
    .await;
}
