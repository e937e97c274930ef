//! The faults that take space, descriptors or stored bytes from a node.

use std::{fs, time::Duration};

use flotilla_checker::{record::PARTITIONS, stage::Stage};
use futures::future::join_all;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rand::prelude::*;
use tokio::{net::TcpStream, time::timeout};

use crate::{
    disks::files::{Damage, OPEN_SEGMENTS, SEALED_SEGMENTS, Spot},
    harness::{Cluster, eventually},
};

/// No run fills this by itself.
const DISK_BYTES: u64 = 1 << 40;
/// The usual `ulimit -n`.
const DESCRIPTORS: u64 = 1024;
const IDLE_CLIENTS: usize = 1100;
/// A node may turn clients away by leaving them in its backlog, and a connection hangs once that is full.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub fn fill_disk(cluster: &Cluster, victim: u32, dice: &mut StdRng) {
    cluster.limit_disk(victim, DISK_BYTES);
    if dice.random() { cluster.fill_disk(victim) } else { cluster.keep_disk_full(victim) }
}

/// Returns the idle clients. The node keeps its limit until it next stops.
pub async fn use_up_descriptors(cluster: &mut Cluster, victim: u32) -> Vec<TcpStream> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    assert!(most >= 2 * DESCRIPTORS, "the idle clients need a hard limit of {} descriptors", 2 * DESCRIPTORS);
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    cluster.cap_descriptors(victim, DESCRIPTORS);
    cluster.restart(victim).await;
    let connect = |_| timeout(CONNECT_TIMEOUT, TcpStream::connect(cluster.address(victim)));
    join_all((0..IDLE_CLIENTS).map(connect)).await.into_iter().flatten().flatten().collect()
}

/// Damages a segment of the topic under load, on the first of the nodes that has one, and waits until it is mended. That
/// topic has at least three replicas, and all are sound before and after, so no later fault meets a damaged one.
pub async fn damage_segment(cluster: &mut Cluster, nodes: &[u32], dice: &mut StdRng, stage: &Stage) {
    let damage = *[Damage::FlipBit, Damage::ZeroEnd, Damage::CutEnd, Damage::Delete].choose(dice).unwrap();
    // A value repeats "PARTITION-PRODUCER-NUMBER-", so this is in every tenth record of producer 1.
    let text = format!("0-{}-1-", dice.random_range(0..PARTITIONS));
    let segments = |cluster: &Cluster, node| {
        let kinds = [OPEN_SEGMENTS, SEALED_SEGMENTS].into_iter();
        Vec::from_iter(kinds.flat_map(|kind| Spot::in_each_file(cluster, node, kind, &text)))
    };
    let has_segment = |node: &u32| !segments(cluster, *node).is_empty();
    let victim = eventually("a node has a segment", async || nodes.iter().copied().find(has_segment)).await;
    stage.wait_healthy().await;
    cluster.kill(victim);

    // With over three nodes, the replica may have moved away meanwhile.
    if let Some(spot) = segments(cluster, victim).choose_mut(dice) {
        spot.position = dice.random_range(spot.position..fs::metadata(&spot.path).unwrap().len());
        stage.say(&format!("  {damage:?} at byte {} of {}", spot.position, spot.path.display()));
        spot.damage(damage);
    }

    cluster.restart(victim).await;
    eventually("a scrub finds no damage", async || {
        let output = cluster.cli(&format!("node scrub {victim}")).run().await;
        if output.code == Some(0) { Ok(()) } else { Err(output.stderr) }
    })
    .await;
    stage.wait_healthy().await;
}
