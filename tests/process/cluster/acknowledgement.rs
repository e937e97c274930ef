//! An acknowledged record is on every in-sync replica, and on enough of them.

use flotilla_proto::v1::{FetchRequest, Reason};
use tonic::Code;

use crate::harness::{Cluster, details, eventually};

#[tokio::test]
async fn a_frozen_follower_holds_back_acknowledgements_and_reads_until_it_is_ejected() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;
    let leader = cluster.grpc(1);
    let in_sync = async || leader.partition("events", 0).await.unwrap().in_sync;

    cluster.pause(3);
    let when_acknowledged = async {
        leader.append("events", "held back").await.unwrap();
        in_sync().await
    };
    let when_readable = async {
        let fetch = FetchRequest { topic: "events".into(), max_wait_ms: 30_000, ..Default::default() };
        assert_eq!(leader.records().fetch(fetch).await.unwrap().into_inner().records.len(), 1);
        in_sync().await
    };

    assert_eq!(tokio::join!(when_acknowledged, when_readable), (vec![1, 2], vec![1, 2]));
    cluster.resume(3);
    eventually("node 3 is in sync again", async || in_sync().await == [1, 2, 3]).await;
}

#[tokio::test]
async fn too_few_in_sync_replicas_stop_writes_but_not_reads() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("events", &[1, 2, 3], &[("min.insync.replicas", "3")]).await;
    let grpc = cluster.grpc(2);
    grpc.append("events", "on three disks").await.unwrap();

    cluster.kill(1);
    cluster.wait_settled("events").await;

    let refusal = grpc.append("events", "refused").await.unwrap_err();
    assert_eq!((refusal.code(), details(&refusal).reason()), (Code::Unavailable, Reason::NotEnoughReplicas));
    assert_eq!(grpc.read_values("events").await, ["on three disks"]);

    cluster.restart(1).await;
    cluster.wait_settled("events").await;
    assert_eq!(grpc.append("events", "on three disks again").await.unwrap(), 1);
}

#[tokio::test]
async fn a_write_that_loses_a_required_replica_on_the_way_is_not_acknowledged() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("events", &[1, 2, 3], &[("min.insync.replicas", "3")]).await;

    cluster.pause(3);
    let refusal = cluster.grpc(1).append("events", "on two disks at most").await.unwrap_err();

    assert_eq!(refusal.code(), Code::Unavailable, "{refusal:?}");
}
