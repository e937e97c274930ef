//! Slow is only slow, one slow disk holds nobody up, and one wrong clock deletes nothing.

use flotilla_checker::{
    record::TOPIC,
    wait::{eventually, throughout},
};
use flotilla_proto::v1::Partition;
use tokio::time::{sleep, timeout};

use super::{client_of, ms};
use crate::{
    cluster::{Cluster, Shape, perform},
    world::{self, Condition, Machine, impose},
};

const NODES: [Machine; 3] = [1, 2, 3];
const YEAR_MS: i64 = 365 * 86_400_000;

pub async fn every_fsync_is_slow() {
    serves_and_fails_over(NODES.map(|node| Condition::SlowDisk(node, ms(600)))).await;
}

pub async fn every_link_is_slow() {
    serves_and_fails_over(NODES.map(|from| NODES.map(|to| Condition::Lag(from, to, ms(225)))).concat()).await;
}

pub async fn every_node_is_starved() {
    serves_and_fails_over(NODES.map(|node| Condition::Starved(node, ms(600)))).await;
}

/// Under these conditions every activity goes on, a node's loss is survived, and the node comes back into sync.
async fn serves_and_fails_over(conditions: impl IntoIterator<Item = Condition>) {
    perform(Shape::of(3), async |cluster| {
        let _slow = Vec::from_iter(conditions.into_iter().map(impose));
        for victim in NODES {
            cluster.stage.wait_for_pulses_of("writes").await;
            let down = cluster.node(victim).kill();
            cluster.stage.wait_for_pulses_of("writes").await;
            cluster.stage.wait_for_pulses_of("commits").await;
            cluster.stage.wait_for_pulses_of("admin").await;
            drop(down);
            eventually("all are in sync", async || partitions(cluster).await.iter().all(|it| it.in_sync.len() == 3))
                .await;
        }
    })
    .await;
}

pub async fn a_healthy_cluster_fails_over_fast() {
    perform(Shape::of(3), async |cluster| {
        // A death closes the connections. A freeze shows only as silence.
        for (victim, is_frozen) in NODES.into_iter().flat_map(|node| [(node, false), (node, true)]) {
            cluster.stage.wait_healthy().await;
            let witness = client_of(victim % 3 + 1).await;
            let leaders = async || {
                Vec::from_iter(witness.describe_topic(TOPIC).await.unwrap().partitions.iter().map(|it| it.leader))
            };
            eventually("the victim leads", async || leaders().await.contains(&Some(victim))).await;
            let (_fault, limit) = if is_frozen {
                (impose(Condition::Frozen(victim)), ms(2000))
            } else {
                (cluster.node(victim).kill(), ms(1200))
            };
            let began = world::now();
            let is_led = |leader: &Option<Machine>| leader.is_some_and(|leader| leader != victim);
            eventually("every partition has a leader", async || leaders().await.iter().all(is_led)).await;
            assert!(world::now() - began < limit, "the failover has taken {:?}", world::now() - began);
        }
    })
    .await;
}

pub async fn one_disk_is_slow() {
    perform(Shape::of(3), async |cluster| {
        let is_aside =
            async || partitions(cluster).await.iter().all(|it| it.leader != Some(2) && !it.in_sync.contains(&2));
        let slow = impose(Condition::SlowDisk(2, ms(2000)));
        timeout(ms(30_000), eventually("node 2 is set aside", is_aside)).await.expect("it takes over 30 s");
        throughout(ms(30_000), async || assert!(is_aside().await, "node 2 flaps")).await;

        // With another node gone, it is needed again.
        let down = cluster.node(3).kill();
        cluster.stage.wait_for_pulses_of("writes").await;
        eventually("node 2 is in sync", async || partitions(cluster).await.iter().all(|it| it.in_sync.contains(&2)))
            .await;
        drop(down);
        eventually("node 2 is set aside again", is_aside).await;

        drop(slow);
        eventually("node 2 leads", async || partitions(cluster).await.iter().any(|it| it.leader == Some(2))).await;
    })
    .await;
}

/// The workloads check that nothing is deleted early, and that retention and compaction go on afterwards.
pub async fn one_clock_is_a_year_ahead() {
    perform(Shape::of(3), async |cluster| {
        for (victim, skew_ms) in NODES.into_iter().zip([YEAR_MS, -YEAR_MS, YEAR_MS]) {
            let _wrong = impose(Condition::Skewed(victim, skew_ms));
            drop(cluster.node(victim).kill());
            sleep(ms(15_000)).await;
        }
    })
    .await;
}

/// Neither can tell which of them is right, so records get the later date, and have to age all the same.
pub async fn two_nodes_start_and_disagree_on_the_date() {
    perform(Shape::of(3), async |cluster| {
        for skew_ms in [YEAR_MS, -YEAR_MS] {
            let (_wrong, _down) = (impose(Condition::Skewed(1, skew_ms)), cluster.node(3).kill());
            drop([1, 2].map(|node| cluster.node(node).kill()));
            sleep(ms(15_000)).await;
        }
    })
    .await;
}

async fn partitions(cluster: &Cluster) -> Vec<Partition> {
    cluster.stage.client.describe_topic(TOPIC).await.unwrap().partitions
}
