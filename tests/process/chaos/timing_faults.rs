//! The faults of timing. The cluster has to go on serving while they last, and not only afterwards.

use std::time::Duration;

use flotilla_checker::{record::TOPIC, stage::Stage};
use rand::prelude::*;

use crate::harness::{Cluster, eventually};

const YEAR_SECONDS: i64 = 365 * 86_400;

pub async fn slow_every_fsync(cluster: &Cluster, stage: &Stage) {
    cluster.ids().into_iter().for_each(|node| cluster.slow_fsyncs(node, Duration::from_millis(600)));
    keeps_serving(stage).await;
}

pub async fn slow_every_link(cluster: &Cluster, stage: &Stage) {
    cluster.set_round_trip(Duration::from_millis(450));
    keeps_serving(stage).await;
}

pub async fn starve_every_node(cluster: &Cluster, stage: &Stage) {
    let _starving =
        Vec::from_iter(cluster.ids().into_iter().map(|node| cluster.starve(node, Duration::from_millis(600))));
    keeps_serving(stage).await;
}

pub async fn slow_one_disk(cluster: &Cluster, victim: u32, stage: &Stage) {
    stage.wait_healthy().await;
    cluster.slow_fsyncs(victim, Duration::from_secs(2));
    eventually("the node with the slow disk is set aside", async || {
        let partitions = stage.client.describe_topic(TOPIC).await.unwrap().partitions;
        partitions.iter().all(|it| it.leader.is_some_and(|leader| leader != victim) && !it.in_sync.contains(&victim))
    })
    .await;
    stage.wait_for_pulses_of("writes").await;
}

/// The topic under load keeps seven days, so the checker reports whatever the clock makes a node delete.
pub async fn restart_with_wrong_clock(cluster: &mut Cluster, victim: u32, dice: &mut StdRng, stage: &Stage) {
    cluster.set_clock_ahead(victim, if dice.random() { YEAR_SECONDS } else { -YEAR_SECONDS });
    cluster.restart(victim).await;
    stage.wait_healthy().await;
    cluster.wait_settled(TOPIC).await;
    stage.wait_for_pulses().await;
    cluster.set_clock_ahead(victim, 0);
}

/// The second round of writes begins once the first, which may have been ahead of the fault, is through.
async fn keeps_serving(stage: &Stage) {
    for activity in ["writes", "writes", "commits"] {
        stage.wait_for_pulses_of(activity).await;
    }
}
