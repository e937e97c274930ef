//! Shrinks that are cut short, and their topics after the loss of a disk.

use flotilla_proto::v1::Edge;

use super::{finish, force, hold_shrink, live::assert_stored_once, move_group, run, stored, write_to};
use crate::harness::{Cluster, Load, eventually};

async fn controller(cluster: &Cluster) -> u32 {
    eventually("there is a controller", async || cluster.any().cluster().await.ok()?.controller).await
}

#[tokio::test]
async fn a_shrink_outlives_the_controller_the_command_and_every_node() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic("t", 6).await;
    let load = Load::start(&cluster, "t").await;
    load.wait_for_progress().await;

    let command = hold_shrink(&cluster, 4).await;
    let victim = controller(&cluster).await;
    cluster.kill(victim);
    move_group(&cluster, "slow", Edge::Latest).await;
    assert!(finish(command).await.success().contains("t.retired-1"));
    cluster.restart(victim).await;
    load.wait_for_progress().await;

    drop(hold_shrink(&cluster, 1).await);
    cluster.kill_all();
    cluster.restart_all().await;
    assert!(write_to(&cluster, 3, "").await.unwrap_err().message().contains("closed"));
    load.wait_for_progress().await;
    move_group(&cluster, "slow", Edge::Latest).await;
    eventually("it is over", async || cluster.any().topic("t.retired-2").await).await;
    load.wait_for_progress().await;

    let acknowledged = load.finish().await.into_locations();
    assert_stored_once(&stored(&cluster, &[4, 1]).await, &acknowledged);
}

#[tokio::test]
async fn a_shrink_that_crashes_with_only_some_partitions_closed_reopens_them_all() {
    let mut cluster = Cluster::start(3).await;
    run(&cluster, "topic create t --partitions 3 --replication-factor 1").await.success();
    let owner = cluster.leader_of("t", 2).await;
    write_to(&cluster, 2, "unread").await.unwrap();
    move_group(&cluster, "slow", Edge::Earliest).await;
    let is_closed = async |cluster: &Cluster| cluster.any().topic("t").await.unwrap().partitions[2].closed;

    cluster.kill(owner);
    let command = cluster.cli("topic shrink t --partitions 1 --timeout 0s").spawn();
    eventually("it has begun", async || is_closed(&cluster).await).await;
    drop(command);
    cluster.restart_all().await;

    eventually("it is over", async || !is_closed(&cluster).await).await;
    for partition in 0..3 {
        write_to(&cluster, partition, "open").await.unwrap();
    }
}

#[tokio::test]
async fn a_wiped_node_refills_both_topics_and_deleting_one_leaves_the_other() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic("t", 3).await;
    for partition in 0..3 {
        write_to(&cluster, partition, &format!("p{partition}")).await.unwrap();
    }
    force(&cluster, 2).await;
    force(&cluster, 1).await;

    // A refilled node keeps the topics apart on disk, and the others keep them together.
    cluster.wipe(1);
    cluster.restart_all().await;
    let mut holdings = vec![("t", "p0"), ("t.retired-2", "p1"), ("t.retired-1", "p2")];
    while let Some(&(doomed, _)) = holdings.last() {
        for (topic, value) in &holdings {
            cluster.wait_settled(topic).await;
            assert_eq!(cluster.any().read_values(topic).await, [*value]);
        }
        run(&cluster, &format!("topic delete {doomed} --yes")).await.success();
        cluster.restart_all().await;
        holdings.pop();
    }
}
