//! Watches this node's own disk and clock, and tells the rest of the node what it finds. Pongs tell the peers.

use std::{sync::Arc, time::Duration};

use flotilla_host as host;
use flotilla_storage::Space;
use tokio::time;

use crate::{
    peers::{
        ClusterTime, Peers, is_wrong_clock,
        slow_disk::{SLOW_SYNC, SlowDisk},
    },
    timing,
};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// A change of the cluster's time by less than this is no reason to work out any wait again.
const JUMP_MS: u64 = 2000;

pub async fn run(peers: Arc<Peers>) {
    let (mut slow_disk, mut clock) = (SlowDisk::default(), ClockWatch::new());
    loop {
        watch_space(&peers);
        watch_speed(&peers, &mut slow_disk);
        clock.look(&peers);
        let damaged = peers.damaged_logs.borrow().clone();
        peers.set_damaged(peers.me, damaged);
        time::sleep(timing::WATCH_INTERVAL).await;
    }
}

/// Keeps a disk syncing for as long as it seems slow, since one that nothing is written to would seem so for ever.
pub async fn probe_disk(peers: Arc<Peers>) {
    let storage = &peers.identity.storage;
    loop {
        time::sleep(PROBE_INTERVAL).await;
        if storage.sync_time() >= SLOW_SYNC || peers.presence().disk_is_slow {
            let _ = storage.probe_disk().await;
        }
    }
}

fn watch_space(peers: &Peers) {
    let space = peers.identity.storage.space();
    match (peers.disks.is_full(peers.me), space) {
        (false, Some(Space { full: true, free_bytes, .. })) => {
            tracing::warn!(free_bytes, "the disk is nearly full, so records are refused until there is room");
        }
        (true, Some(Space { full: false, free_bytes, .. })) => tracing::info!(free_bytes, "the disk has room again"),
        _ => {}
    }
    peers.disks.set(peers.me, space);
}

fn watch_speed(peers: &Peers, slow_disk: &mut SlowDisk) {
    let sync_time = peers.identity.storage.sync_time();
    peers.delays.set(peers.me, Duration::ZERO, Some(sync_time));
    let fastest_peer = peers.delays.syncs().into_iter().filter(|(node, _)| *node != peers.me).map(|it| it.1).min();
    let is_slow = slow_disk.judge(sync_time, fastest_peer, host::now());
    match peers.set_disk_is_slow(peers.me, is_slow) {
        true if is_slow => {
            tracing::warn!(
                ?sync_time,
                "the disk is slow, so this node leads and stays in sync only where it is needed"
            );
        }
        true => tracing::info!(?sync_time, "the disk is fast again"),
        false => {}
    }
}

struct ClockWatch {
    began: host::Instant,
    /// What each of the cluster's two times was then, going by what it was at the last jump.
    origins_ms: [Option<i64>; 2],
    is_wrong: bool,
}

impl ClockWatch {
    fn new() -> Self {
        Self { began: host::now(), origins_ms: [None; 2], is_wrong: false }
    }

    fn look(&mut self, peers: &Peers) {
        peers.clocks.forget_wrong(|node| !peers.reachable.borrow().0.contains_key(&node));
        let (ClusterTime { now_ms, agreed_ms }, elapsed_ms) =
            (peers.clocks.time(), self.began.elapsed().as_millis() as i64);
        let origins_ms = [Some(now_ms), agreed_ms].map(|time_ms| Some(time_ms? - elapsed_ms));
        let has_jumped = |(new, old): (Option<i64>, Option<i64>)| {
            new.zip(old).map_or(new != old, |it| it.0.abs_diff(it.1) > JUMP_MS)
        };
        if origins_ms.into_iter().zip(self.origins_ms).any(has_jumped) {
            self.origins_ms = origins_ms;
            peers.clocks.jumped.send_replace(());
        }
        let skew_ms = peers.clocks.skews_ms()[&peers.me];
        match (std::mem::replace(&mut self.is_wrong, is_wrong_clock(skew_ms)), self.is_wrong) {
            (false, true) => tracing::warn!(skew_ms, "this node's clock disagrees with its peers' clocks"),
            (true, false) => tracing::info!("this node's clock agrees with its peers' clocks again"),
            _ => {}
        }
    }
}
