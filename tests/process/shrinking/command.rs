//! The command, its outcomes, and what it leaves behind.

use flotilla_proto::v1::{Edge, Reason};
use serde_json::{Value, json};

use super::{committed, finish, hold_shrink, move_group, run, write_to};
use crate::harness::{Cluster, details};

async fn filled(nodes: u32, partitions: u32) -> Cluster {
    let cluster = Cluster::start(nodes).await;
    cluster.create_topic("t", partitions).await;
    for partition in 0..partitions {
        for _ in 0..=partition {
            write_to(&cluster, partition, &format!("p{partition}")).await.unwrap();
        }
    }
    cluster
}

async fn json(cluster: &Cluster, arguments: &str) -> Value {
    serde_json::from_str(&run(cluster, &format!("{arguments} --output json")).await.success()).unwrap()
}

#[tokio::test]
async fn partitions_retire_with_their_records_and_offsets_and_can_be_added_again() {
    let cluster = filled(3, 4).await;
    move_group(&cluster, "done", Edge::Latest).await;
    let epoch = cluster.any().partition("t", 2).await.unwrap().leader_epoch;

    for _ in 0..2 {
        let output = run(&cluster, "topic shrink t --partitions 2").await;
        assert_eq!(
            output.success(),
            "Shrank topic t to 2 partitions. The rest are now the read-only topic t.retired-1.\n"
        );
        assert!(output.stderr.contains("warning: keys map to other partitions"));
    }

    for node in cluster.ids() {
        assert_eq!(cluster.grpc(node).topic("t").await.unwrap().partitions.len(), 2);
    }
    assert_eq!(
        run(&cluster, "consume t.retired-1 --partition 1 --from-beginning --until-end").await.success(),
        "p3\n".repeat(4)
    );
    assert_eq!(committed(&cluster, "done", "t").await, [1, 2]);
    assert_eq!(committed(&cluster, "done", "t.retired-1").await, [3, 4]);
    assert!(run(&cluster, "topic describe t.retired-1").await.success().contains("Read-only"));
    assert_eq!(details(&cluster.any().append("t.retired-1", "x").await.unwrap_err()).reason(), Reason::ReadOnly);
    cluster.cli("produce t.retired-1").stdin("x\n").run().await.failure(1, &["read-only"]);

    run(&cluster, "topic alter t --partitions 3").await.success();
    assert_eq!(write_to(&cluster, 2, "again").await.unwrap(), 3);
    assert!(cluster.wait_settled("t").await.partitions[2].leader_epoch > epoch);
    move_group(&cluster, "done", Edge::Latest).await;
    assert_eq!(json(&cluster, "topic shrink t --partitions 1").await["retired_topic"], "t.retired-2");
    run(&cluster, "topic alter t --partitions 4").await.success();
    for (partition, offset) in [(1, 2), (2, 4), (3, 4)] {
        assert_eq!(write_to(&cluster, partition, "later").await.unwrap(), offset);
    }
}

#[tokio::test]
async fn groups_that_do_not_finish_are_named_and_only_force_goes_past_them() {
    let cluster = filled(3, 3).await;
    move_group(&cluster, "done", Edge::Latest).await;
    move_group(&cluster, "slow", Edge::Earliest).await;

    let output = run(&cluster, "topic shrink t --partitions 1 --timeout 300ms").await;
    output.failure(1, &["still has 3 partitions", "in time: \"slow\" (5 records left).", "--force"]);
    assert_eq!(write_to(&cluster, 2, "reopened").await.unwrap(), 3);

    let report = json(&cluster, "topic shrink t --partitions 1 --timeout 300ms --force").await;
    assert_eq!(report["laggards"], json!([{"group": "slow", "lag": 6}, {"group": "done", "lag": 1}]));
    assert_eq!(committed(&cluster, "slow", "t.retired-1").await, [0, 0]);
    assert_eq!(committed(&cluster, "done", "t.retired-1").await, [2, 3]);
}

#[tokio::test]
async fn a_shrink_waits_for_its_groups_and_lets_nothing_interfere() {
    let cluster = filled(1, 3).await;
    let command = hold_shrink(&cluster, 2).await;

    assert!(run(&cluster, "topic describe t").await.success().contains("Closed by a shrink"));
    assert_eq!(json(&cluster, "topic describe t").await["partitions"][2]["closed"], true);
    assert_eq!(details(&write_to(&cluster, 2, "x").await.unwrap_err()).reason(), Reason::PartitionClosed);
    for meddling in ["alter t --partitions 5", "alter t --config cleanup.policy=compact", "shrink t --partitions 1"] {
        run(&cluster, &format!("topic {meddling}")).await.failure(1, &["is being shrunk"]);
    }
    move_group(&cluster, "slow", Edge::Latest).await;
    assert!(finish(command).await.success().contains("t.retired-1"));

    run(&cluster, "topic create table --partitions 2 --config cleanup.policy=compact").await.success();
    for (arguments, cause) in [
        ("shrink table --partitions 1", "is compacted"),
        ("shrink t.retired-1 --partitions 1", "read-only"),
        ("alter t.retired-1 --partitions 2", "read-only"),
        ("alter t --partitions 1", "flotilla topic shrink"),
        ("shrink t --partitions 0", "at least 1"),
        ("shrink t --partitions 3", "it has 2"),
        ("shrink missing --partitions 1", "does not exist"),
    ] {
        run(&cluster, &format!("topic {arguments}")).await.failure(1, &[cause]);
    }
}
