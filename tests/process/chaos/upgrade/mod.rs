//! Upgrades from the previous release to the binary under test. `scripts/test-upgrade` runs these tests.

mod leaders;
mod level;
mod releases;
mod snapshots;

use rand::prelude::*;

use self::releases::{Release, Releases};
use super::{
    option,
    processes::{FORMAT_2_FAULTS, Processes},
    runner::{self, Plan, Rerun},
    seed,
};
use crate::harness::Cluster;

/// The three mixed stages and the two others then use up one deck of faults.
const FAULTS_WHILE_MIXED: usize = 4;
const FAULTS_WHILE_ALL_ARE_NEW: usize = 2;
/// A node that the cluster has never had.
const NEWCOMER: u32 = 4;

type Rounds<'a> = runner::Rounds<'a, Processes>;

#[derive(Debug)]
enum Stop {
    Sigterm,
    Sigkill,
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "scripts/test-upgrade runs it"]
async fn a_cluster_is_upgraded_under_load_and_faults() {
    let (releases, plan) = (Releases::find().await, Plan::each_fault_once(seed()));
    let _rerun = Rerun(format!("scripts/test-upgrade --seed {} --from {}", plan.seed, option("UPGRADE_FROM")));
    let mut nodes = [1, 2, 3];
    nodes.shuffle(&mut StdRng::seed_from_u64(plan.seed));
    let mut cluster = Cluster::plan(3).logging(&snapshots::log_filter());
    nodes.iter().for_each(|&node| cluster.set_binary(node, &releases.old.binary));

    runner::perform(Processes::launch(cluster).await, &plan, async |rounds| {
        rounds.stage.has_first_release.set(true);
        replace_the_binaries(rounds, &releases, nodes).await;
        raise_the_level(rounds, &releases, nodes[0]).await;
    })
    .await;
}

#[tokio::test]
#[ignore = "scripts/test-upgrade runs it"]
async fn a_cluster_founded_by_both_releases_starts_at_the_old_level() {
    let releases = Releases::find().await;
    // Node 1 founds the cluster, so each release has a turn at that.
    for old_node in [1, 3] {
        let mut cluster = Cluster::plan(3);
        cluster.set_binary(old_node, &releases.old.binary);
        cluster.restart_all().await;
        cluster.create_topic("events", 1).await;
        cluster.any().append("events", "kept").await.unwrap();
        level::assert_at(&releases.old, &cluster, &releases).await;
        level::assert_old_nodes_prevent_raising(&cluster, &releases).await;

        cluster.set_binary(old_node, &releases.new.binary);
        cluster.restart_all().await;
        level::assert_at(&releases.old, &cluster, &releases).await;
        level::raise(&cluster, old_node).await.success();
        cluster.restart_all().await;

        level::assert_at(&releases.new, &cluster, &releases).await;
        assert_eq!(cluster.any().read_values("events").await, ["kept"]);
    }
}

/// The two that were declared lost are a majority, and would go on as a second cluster if they did not learn of it.
#[tokio::test]
#[ignore = "scripts/test-upgrade runs it"]
async fn old_nodes_that_were_declared_lost_are_fenced_after_an_upgrade() {
    let (releases, mut cluster) = (Releases::find().await, Cluster::plan(3));
    [2, 3].into_iter().for_each(|node| cluster.set_binary(node, &releases.old.binary));
    cluster.restart_all().await;
    cluster.kill_all();
    cluster.recover(1, "--yes").run().await.success();
    [2, 3].into_iter().for_each(|node| cluster.forget(node));
    cluster.restart_all().await;
    level::raise(&cluster, 1).await.success();

    for node in [2, 3] {
        cluster.spawn(node);
        assert!(cluster.wait_for_failure(node).await.contains("is fenced"));
    }
}

/// Takes every node to the new release, and the first of them back and forward again.
async fn replace_the_binaries(rounds: &mut Rounds<'_>, releases: &Releases, [first, second, third]: [u32; 3]) {
    let Releases { old, new } = releases;
    // Each wiped node is the only one of its release, so its snapshots must come from the other release.
    switch(rounds, first, Stop::Sigterm, new).await;
    snapshots::wipe_and_refill(rounds, first).await;
    work_while_mixed(rounds, releases).await;

    switch(rounds, second, Stop::Sigkill, new).await;
    snapshots::wipe_and_refill(rounds, third).await;
    work_while_mixed(rounds, releases).await;

    switch(rounds, third, Stop::Sigterm, new).await;
    work_at_level_of(old, rounds, releases, FAULTS_WHILE_ALL_ARE_NEW).await;

    // Since the wipe, this node has had a folder that the new release made.
    switch(rounds, first, Stop::Sigkill, old).await;
    work_while_mixed(rounds, releases).await;

    switch(rounds, first, Stop::Sigterm, new).await;
}

/// Raises the level of a cluster whose nodes all run the new release, and then tries the old one on `node`.
async fn raise_the_level(rounds: &mut Rounds<'_>, releases: &Releases, node: u32) {
    rounds.stage.say(&format!("raising the level from {} to {}", releases.old.level, releases.new.level));
    rounds.target.cluster.kill(node);
    level::assert_a_dead_node_prevents_raising(&rounds.target.cluster, releases, node).await;
    recover(rounds).await;
    level::assert_at(&releases.old, &rounds.target.cluster, releases).await;

    // The first call raises it, and the others must do no harm.
    for called in rounds.target.cluster.ids() {
        level::raise(&rounds.target.cluster, called).await.success();
        level::assert_at(&releases.new, &rounds.target.cluster, releases).await;
    }
    rounds.stage.wait_for_pulses().await;

    rounds.stage.say(&format!("trying the old release on node {node}"));
    rounds.target.cluster.terminate(node).await;
    level::assert_the_old_release_is_shut_out(&mut rounds.target.cluster, releases, node).await;
    recover(rounds).await;

    rounds.stage.say("killing every node");
    rounds.target.cluster.kill_all();
    recover(rounds).await;
    level::assert_the_old_release_cannot_join(&mut rounds.target.cluster, releases, NEWCOMER).await;
    snapshots::wipe_and_refill(rounds, node).await;
    for fault in FORMAT_2_FAULTS {
        rounds.strike_with(fault).await;
    }
    work_at_level_of(&releases.new, rounds, releases, FAULTS_WHILE_ALL_ARE_NEW).await;
}

async fn switch(rounds: &mut Rounds<'_>, node: u32, stop: Stop, release: &Release) {
    rounds.stage.say(&format!("node {node} gets {stop:?}, and starts again as {}", release.version));
    let cluster = &mut rounds.target.cluster;
    match stop {
        Stop::Sigterm => cluster.terminate(node).await,
        Stop::Sigkill => cluster.kill(node),
    }
    cluster.set_binary(node, &release.binary);
    recover(rounds).await;
}

/// Starts the nodes that are down, and waits until the cluster is healthy and every workload has got further.
async fn recover(rounds: &mut Rounds<'_>) {
    rounds.target.heal().await;
    rounds.stage.wait_healthy().await;
    rounds.stage.wait_for_pulses().await;
}

async fn work_while_mixed(rounds: &mut Rounds<'_>, releases: &Releases) {
    for release in leaders::current_controller_first(rounds, releases).await {
        leaders::work_under_controller_of(release, rounds).await;
        level::assert_old_nodes_prevent_raising(&rounds.target.cluster, releases).await;
    }
    work_at_level_of(&releases.old, rounds, releases, FAULTS_WHILE_MIXED).await;
}

/// Lets faults strike, after which the cluster must be at the newest level of `release`, and serve the old command line.
async fn work_at_level_of(release: &Release, rounds: &mut Rounds<'_>, releases: &Releases, faults: usize) {
    for _ in 0..faults {
        rounds.strike().await;
    }
    rounds.stage.wait_healthy().await;
    let cluster = &rounds.target.cluster;
    level::assert_at(release, cluster, releases).await;
    releases.old.assert_its_commands_work(cluster, releases.new.nodes(cluster)[0]).await;
}
