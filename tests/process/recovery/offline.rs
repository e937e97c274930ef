//! `flotilla recover`, after the controller has lost its majority.

use super::{committed, consume, lines, produce};
use crate::harness::{Cluster, Load, eventually, flotilla};

async fn destroy_all_but(survivor: u32) {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic("events", 6).await;
    cluster.cli("topic create notes --retention 36h --description kept").run().await.success();
    produce(&cluster, "notes", 0..10).await;
    assert_eq!(consume(&cluster, "notes --group readers --from-beginning --max 4").await, lines(0..4));
    let load = Load::start(&cluster, "events").await;
    load.wait_for_progress().await;

    let lost = cluster.others(survivor);
    lost.iter().for_each(|id| cluster.wipe(*id));
    cluster.kill(survivor);
    let report = cluster.recover(survivor, "--yes").run().await.success();
    assert!(report.contains(&format!("Lost nodes  {},{}", lost[0], lost[1])), "{report}");
    assert!(report.lines().any(|line| line.split_whitespace().take(3).eq(["notes", "0", "10"])), "{report}");
    cluster.restart(survivor).await;

    load.wait_for_progress().await;
    assert_eq!(committed(&cluster, "readers").await, Some(4));
    let notes = cluster.cli("topic describe notes").run().await.success();
    assert!(notes.contains("36h") && notes.contains("kept"), "{notes}");

    lost.iter().for_each(|id| cluster.spawn(*id));
    cluster.wait_healthy().await;
    // Only the refilled nodes can vouch for the data now.
    cluster.wipe(survivor);
    load.wait_for_progress().await;
    load.finish().await.check(&cluster).await;
    assert_eq!(consume(&cluster, "notes --group readers --until-end").await, lines(4..10));
}

#[tokio::test]
async fn nothing_acknowledged_is_lost_with_nodes_2_and_3() {
    destroy_all_but(1).await;
}

#[tokio::test]
async fn nothing_acknowledged_is_lost_with_nodes_1_and_3() {
    destroy_all_but(2).await;
}

#[tokio::test]
async fn nothing_acknowledged_is_lost_with_nodes_1_and_2() {
    destroy_all_but(3).await;
}

#[tokio::test]
async fn it_asks_first_and_can_be_run_again() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic("events", 1).await;
    produce(&cluster, "events", 0..5).await;
    cluster.recover(1, "--yes").run().await.failure(1, &["is in use"]);
    cluster.wipe(2);
    cluster.wipe(3);
    cluster.kill(1);

    let nowhere = cluster.folder().join("nowhere");
    flotilla("recover --yes --data-dir").arg(&nowhere).run().await.failure(1, &["is not a data folder"]);
    assert!(!nowhere.exists());
    cluster.recover(1, "--yes --lost 2,9").run().await.failure(1, &["there is no node 9"]);
    cluster.recover(1, "--yes --lost 1").run().await.failure(1, &["the folder of node 1"]);
    let declined = cluster.recover(1, "").stdin("n\n").run().await;
    declined.failure(1, &["Go on without the lost nodes?", "nothing was changed"]);
    assert!(String::from_utf8_lossy(&declined.stdout).contains("while this node was out of sync cannot be here"));

    // As compose would: the empty nodes are there before anyone has run `recover`.
    [1, 2, 3].into_iter().for_each(|id| cluster.spawn(id));
    eventually("the empty nodes reach the survivor", async || cluster.log(1).matches("reached a peer").count() == 2)
        .await;
    // A node dials its peers before it has opened its replicas, and answers clients only after that.
    let status = eventually("the survivor answers", async || cluster.grpc(1).cluster().await).await;
    assert_eq!(status.controller, None);
    // Were they up, they could join before the crash below, and would then rightly count as running with their data.
    cluster.kill_all();
    cluster.recover(1, "").stdin("y\n").run().await.success();
    cluster.spawn(1);
    eventually("the recovery has begun", async || cluster.log(1).contains("restoring the controller")).await;
    cluster.kill(1);
    cluster.recover(1, "--yes --lost 2,3").run().await.success();

    [2, 3].into_iter().for_each(|id| cluster.spawn(id));
    cluster.restart(1).await;
    cluster.wait_healthy().await;
    produce(&cluster, "events", 5..8).await;
    assert_eq!(consume(&cluster, "events --from-beginning --until-end").await, lines(0..8));

    // By now the same command would give up on two sound nodes.
    cluster.kill(1);
    cluster.recover(1, "--yes --lost 2,3").run().await.failure(1, &["node 2 is running with its data"]);
}

#[tokio::test]
async fn a_node_that_the_survivor_never_heard_of_survives_too() {
    let mut cluster = Cluster::start(3).await;
    cluster.kill(1);
    cluster.restart(4).await;
    cluster.create_topic_on("events", &[2, 3, 4], &[]).await;
    produce(&cluster, "events", 0..5).await;
    cluster.kill_together(&[2, 3]);

    cluster.recover(1, "--yes --lost 2,3").run().await.success();
    cluster.restart(1).await;

    produce(&cluster, "events", 5..8).await;
    assert_eq!(consume(&cluster, "events --from-beginning --until-end").await, lines(0..8));
}

#[tokio::test]
async fn five_nodes_lose_two_voters_under_load() {
    let mut cluster = Cluster::start(5).await;
    cluster.create_topic("events", 10).await;
    let load = Load::start(&cluster, "events").await;
    load.wait_for_progress().await;

    cluster.kill_together(&[1, 2]);
    [1, 2].into_iter().for_each(|id| cluster.wipe(id));
    cluster.cli("node remove 1 2 --lost").run().await.failure(1, &["flotilla recover"]);
    cluster.terminate(3).await;
    assert!(cluster.recover(3, "--yes").run().await.success().contains("Survivors   3,4,5"));
    cluster.restart(3).await;

    load.wait_for_progress().await;
    [1, 2].into_iter().for_each(|id| cluster.forget(id));
    cluster.wait_healthy().await;
    load.finish().await.check(&cluster).await;
}

#[tokio::test]
async fn the_metadata_outlives_all_three_voters() {
    let mut cluster = Cluster::start(3).await;
    cluster.restart(4).await;
    cluster.wait_healthy().await;
    cluster.create_topic_on("kept", &[1, 2, 4], &[("retention.ms", "123456789")]).await;
    cluster.create_topic_on("gone", &[1, 2, 3], &[]).await;
    produce(&cluster, "kept", 0..5).await;
    produce(&cluster, "gone", 0..5).await;
    let cluster_id = cluster.any().cluster().await.unwrap().cluster_id;

    cluster.kill_all();
    [1, 2, 3].into_iter().for_each(|id| cluster.wipe(id));
    let report = cluster.recover(4, "--yes").run().await.success();
    assert!(report.contains("NO REPLICA LEFT"), "{report}");
    cluster.restart(4).await;
    // All the founders are empty, and must not found a cluster of their own.
    cluster.restart(1).await;
    [2, 3].into_iter().for_each(|id| cluster.spawn(id));
    cluster.wait_healthy().await;

    assert_eq!(cluster.grpc(1).cluster().await.unwrap().cluster_id, cluster_id);
    assert!(cluster.cli("topic describe kept").run().await.success().contains("123456789"));
    assert_eq!(consume(&cluster, "kept --from-beginning --until-end").await, lines(0..5));
    produce(&cluster, "gone", 5..7).await;
    assert_eq!(consume(&cluster, "gone --from-beginning --until-end").await, lines(5..7));
}
