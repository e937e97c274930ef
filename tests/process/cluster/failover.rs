//! Nodes die and come back.

use std::cell::Cell;

use tonic::Code;

use crate::harness::{Cluster, Load, eventually};

#[tokio::test]
async fn nothing_is_lost_doubled_or_reordered_as_each_node_is_killed_and_then_all() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic("events", 6).await;
    let load = Load::start(&cluster, "events").await;

    for id in cluster.ids() {
        load.wait_for_progress().await;
        cluster.kill(id);
        load.wait_for_progress().await;
        cluster.restart(id).await;
        cluster.wait_healthy().await;
    }
    load.wait_for_progress().await;
    cluster.restart_all().await;
    load.wait_for_progress().await;

    load.finish().await.check(&cluster).await;
}

/// A leader sends entries while it is still writing them. Were it to resume its old term after a crash, it would give
/// new entries the ids of those that only its followers got. Frozen followers cannot start a new term meanwhile.
#[tokio::test]
async fn a_leader_that_crashes_with_unflushed_entries_leaves_the_replicas_identical() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;
    let load = Load::start(&cluster, "events").await;

    for _ in 0..3 {
        cluster.wait_settled("events").await;
        load.wait_for_progress().await;
        cluster.kill(1);
        for follower in [2, 3] {
            cluster.pause(follower);
        }
        cluster.spawn(1);
        eventually("node 1 is back", async || cluster.log(1).contains("opened replicas")).await;
        for follower in [2, 3] {
            cluster.resume(follower);
        }
    }
    load.wait_for_progress().await;
    load.finish().await.check(&cluster).await;

    cluster.wait_settled("events").await;
    let original = cluster.copy_on(1, "events").await;
    for follower in [2, 3] {
        cluster.force_election_of(follower, "events").await;
        assert!(cluster.copy_on(follower, "events").await.starts_with(&original), "node {follower} has diverged");
    }
}

#[tokio::test]
async fn writes_stop_while_two_nodes_are_down_and_resume_when_one_returns() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;
    let survivor = cluster.grpc(3);
    survivor.append("events", "before").await.unwrap();

    cluster.kill(1);
    cluster.kill(2);
    assert_eq!(survivor.append("events", "without a majority").await.unwrap_err().code(), Code::Unavailable);
    let status = survivor.cluster().await.unwrap();
    assert_eq!((status.healthy, status.controller, status.leaderless_partitions), (false, None, 1));

    cluster.restart(2).await;
    cluster.wait_settled("events").await;
    survivor.append("events", "after").await.unwrap();
    assert_eq!(survivor.read_values("events").await, ["before", "after"]);
}

#[tokio::test]
async fn a_client_that_never_retries_sees_no_error_when_the_leader_is_terminated() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;
    let grpc = cluster.grpc(3);
    let (written, target) = (Cell::new(0), Cell::new(u64::MAX));

    let write = async {
        while written.get() < target.get() {
            grpc.append("events", written.get().to_string()).await.unwrap();
            written.set(written.get() + 1);
        }
    };
    let stop_the_leader = async {
        eventually("writes are under way", async || written.get() >= 20).await;
        cluster.terminate(1).await;
        target.set(written.get() + 20);
    };
    tokio::join!(write, stop_the_leader);

    let expected: Vec<_> = (0..written.get()).map(|number| number.to_string()).collect();
    assert_eq!(grpc.read_values("events").await, expected);
}

#[tokio::test]
async fn a_frozen_leader_is_replaced_and_wakes_up_as_a_follower() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;
    cluster.grpc(1).append("events", "before").await.unwrap();

    cluster.pause(1);
    cluster.wait_settled("events").await;
    cluster.grpc(2).append("events", "meanwhile").await.unwrap();
    cluster.resume(1);

    let first_answer = eventually("node 1 answers", async || cluster.grpc(1).offsets("events").await).await;
    assert_eq!(first_answer, (0, 2), "the end offset went back");
}

#[tokio::test]
async fn leadership_returns_to_the_preferred_replica_in_a_later_epoch() {
    let mut cluster = Cluster::start(3).await;
    let first = cluster.create_topic_on("events", &[2, 3, 1], &[]).await.partitions.remove(0);

    cluster.kill(2);
    let interim = cluster.wait_settled("events").await.partitions.remove(0);
    cluster.restart(2).await;
    let last = cluster.wait_settled("events").await.partitions.remove(0);

    assert_eq!((first.leader, last.leader), (Some(2), Some(2)));
    assert!(first.leader_epoch < interim.leader_epoch && interim.leader_epoch < last.leader_epoch);
}
