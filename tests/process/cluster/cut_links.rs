//! The network fails while every node stays up.

use std::time::Duration;

use tonic::Code;

use crate::harness::{Cluster, eventually, throughout};

#[tokio::test]
async fn an_isolated_leader_is_replaced_and_drops_what_it_could_not_replicate() {
    let cluster = Cluster::plan(3).proxied().await.launch().await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;
    let (isolated, majority) = (cluster.grpc(1), cluster.grpc(2));
    isolated.append("events", "before").await.unwrap();

    cluster.isolate(1);
    assert_eq!(isolated.append("events", "doomed").await.unwrap_err().code(), Code::Unavailable);
    eventually("the others elect a leader", async || {
        majority.partition("events", 0).await.unwrap().leader.is_some_and(|leader| leader != 1)
    })
    .await;
    majority.append("events", "meanwhile").await.unwrap();
    cluster.heal();
    cluster.wait_settled("events").await;

    isolated.append("events", "after").await.unwrap();
    assert_eq!(isolated.read_values("events").await, ["before", "meanwhile", "after"]);
}

#[tokio::test]
async fn one_cut_link_does_not_move_the_leader() {
    let cluster = Cluster::plan(3).proxied().await.launch().await;
    let before = cluster.create_topic_on("events", &[1, 2, 3], &[]).await.partitions.remove(0);
    let bystander = cluster.grpc(3);

    // Nothing is written at first, so node 2's log is as good as any, and only the leader's claim stands in its way.
    cluster.cut(1, 2);
    eventually("node 2 misses node 1", async || !cluster.grpc(2).cluster().await.unwrap().nodes[0].up).await;
    throughout(Duration::from_secs(4), async || {
        let now = bystander.partition("events", 0).await.unwrap();
        assert_eq!((now.leader, now.leader_epoch), (Some(1), before.leader_epoch));
    })
    .await;
    bystander.append("events", "still writable").await.unwrap();
    cluster.heal();

    let after = cluster.wait_settled("events").await.partitions.remove(0);
    assert_eq!(after.leader_epoch, before.leader_epoch);
}
