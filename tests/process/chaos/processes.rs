//! The faults of a cluster of local processes, behind the harness's proxy and on its faulty disks.

use std::{
    fs,
    net::SocketAddr,
    ops::Range,
    path::{Path, PathBuf},
    time::Duration,
};

use flotilla_checker::{history::Event, stage::Stage};
use rand::prelude::*;
use tokio::{net::TcpStream, time::sleep};

use super::{runner::Target, storage_faults, surroundings::open_stored, timing_faults};
use crate::harness::{Cli, Cluster, eventually};

/// From well below the time in which silence is noticed to well above it.
pub const OUTAGE_MS: Range<u64> = 200..3500;
/// The same for a disk that flushes nothing.
const STALL_MS: Range<u64> = 1000..7000;
/// Long enough for writes to pile up behind a stalled fsync, and too short to put a replica out of sync.
const LAG: Duration = Duration::from_millis(300);
/// Too little for a replica to catch up, and too little only for new records.
const FREE_BYTES: [u64; 2] = [0, 900_000_000];
const STORM_STEP_MS: Range<u64> = 0..1200;

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    Kill,
    KillMajority,
    Pause,
    Isolate,
    CutLink,
    /// A node hears its peers, and they do not hear it.
    Mute,
    /// The reverse.
    Deafen,
    RollingRestart,
    Wipe,
    PowerLoss,
    StalledDisk,
    FailedFsync,
    /// A node is told that its disk is full, and no write fails.
    FullDisk,
    /// Another program fills a node's disk, and writes fail with `ENOSPC`.
    NoSpace,
    /// Some nodes, or all, lose power, and what they had not synced is torn in any way.
    TornPowerLoss,
    /// A node with a low limit on descriptors gets more idle clients than that.
    FewDescriptors,
    /// A segment of one replica is damaged or deleted, and has to be mended from a peer.
    DamagedSegment,
    /// Every fsync of every node takes 600 ms.
    SlowFsyncs,
    /// Every round trip between nodes takes 450 ms.
    SlowLinks,
    /// Each node gets the processor only every 600 ms.
    Starvation,
    /// One node's fsyncs take 2 s.
    SlowDisk,
    /// A node starts with its clock a year ahead or behind.
    WrongClock,
    /// A fault for each node, one on top of the other.
    Storm,
    /// Every node loses power, and every disk is searched for the acknowledged records.
    Blackout,
    /// The same blackout, after which two disks are gone, and the cluster is recovered from the one that lagged.
    DestroyTwo,
}

use Fault::*;

/// Only a node that has storage format 2 has to survive these.
pub const FORMAT_2_FAULTS: [Fault; 4] = [NoSpace, TornPowerLoss, FewDescriptors, DamagedSegment];

/// Release 0.1 does not survive these either.
const TIMING_FAULTS: [Fault; 5] = [SlowFsyncs, SlowLinks, Starvation, SlowDisk, WrongClock];

pub struct Processes {
    pub cluster: Cluster,
    paused: Vec<u32>,
    /// Connections that say nothing, until the fault heals.
    idle_clients: Vec<TcpStream>,
    /// Whether the deck has the [`FORMAT_2_FAULTS`] and the [`TIMING_FAULTS`].
    has_format_2: bool,
}

impl Processes {
    pub async fn start(nodes: u32) -> Self {
        // With small buffers the workloads' records reach segments within seconds, so faults find them on the way too.
        let planned = Cluster::plan(nodes).with_flags("--write-buffer-size 64KiB");
        Self { has_format_2: true, ..Self::launch(planned).await }
    }

    /// For a cluster that may start at feature level 1.
    pub async fn launch(planned: Cluster) -> Self {
        let cluster = planned.with_faulty_disks().proxied().await.launch().await;
        Self { cluster, paused: Vec::new(), idle_clients: Vec::new(), has_format_2: false }
    }

    /// The first of the `nodes` is the victim.
    async fn inject(&mut self, fault: Fault, nodes: &[u32], dice: &mut StdRng, stage: &Stage) {
        let (cluster, victim, others) = (&mut self.cluster, nodes[0], &nodes[1..]);
        stage.say(&format!("  {fault:?}, with the nodes in the order {nodes:?}"));
        match fault {
            Kill => cluster.kill(victim),
            KillMajority => cluster.kill_together(&nodes[..=nodes.len() / 2]),
            Pause => {
                cluster.pause(victim);
                self.paused.push(victim);
            }
            Isolate => cluster.isolate(victim),
            CutLink => cluster.cut(victim, others[0]),
            Mute => others.iter().for_each(|&other| cluster.cut_one_way(victim, other)),
            Deafen => others.iter().for_each(|&other| cluster.cut_one_way(other, victim)),
            RollingRestart => {
                for &node in nodes {
                    cluster.terminate(node).await;
                    cluster.restart(node).await;
                }
            }
            Wipe => {
                // An earlier wipe must have been made good, or this one would destroy a majority.
                stage.wait_healthy().await;
                cluster.wipe(victim);
            }
            PowerLoss => {
                cluster.stall_fsyncs(victim);
                sleep(LAG).await;
                cluster.kill(victim);
                cluster.drop_unsynced_writes(victim, |unsynced| dice.random_range(0..=unsynced));
            }
            StalledDisk => cluster.stall_fsyncs(victim),
            FailedFsync => {
                cluster.fail_fsyncs(victim, ".log");
                cluster.wait_for_failure(victim).await;
                cluster.drop_unsynced_writes(victim, |_| 0);
            }
            FullDisk => cluster.set_free_space(victim, *FREE_BYTES.choose(dice).unwrap()),
            NoSpace => storage_faults::fill_disk(cluster, victim, dice),
            TornPowerLoss => {
                let victims = &nodes[..dice.random_range(1..=nodes.len())];
                victims.iter().for_each(|&node| cluster.stall_fsyncs(node));
                sleep(LAG).await;
                cluster.kill_together(victims);
                victims.iter().for_each(|&node| cluster.tear_unsynced_writes(node, dice.random()));
            }
            FewDescriptors => self.idle_clients = storage_faults::use_up_descriptors(cluster, victim).await,
            DamagedSegment => storage_faults::damage_segment(cluster, nodes, dice, stage).await,
            SlowFsyncs => timing_faults::slow_every_fsync(cluster, stage).await,
            SlowLinks => timing_faults::slow_every_link(cluster, stage).await,
            Starvation => timing_faults::starve_every_node(cluster, stage).await,
            SlowDisk => timing_faults::slow_one_disk(cluster, victim, stage).await,
            WrongClock => timing_faults::restart_with_wrong_clock(cluster, victim, dice, stage).await,
            Storm => self.storm(nodes, dice, stage).await,
            Blackout => {
                self.cut_all_power(victim, stage).await;
                self.search_disks(stage).await;
            }
            DestroyTwo => {
                self.cut_all_power(victim, stage).await;
                self.cluster.mend_disk(victim);
                others.iter().for_each(|&other| self.cluster.wipe(other));
                stage.remark(&self.cluster.recover(victim, "--yes").run().await.success());
            }
        }
    }

    async fn storm(&mut self, nodes: &[u32], dice: &mut StdRng, stage: &Stage) {
        let mut nodes = nodes.to_vec();
        let faults = [Kill, Pause, Isolate, CutLink, Mute, Deafen, PowerLoss, StalledDisk];
        // Rolled first, because how often a power loss rolls depends on the files that it finds.
        let steps: Vec<_> = nodes.iter().map(|_| (*faults.choose(dice).unwrap(), roll(STORM_STEP_MS, dice))).collect();
        for (fault, pause) in steps {
            Box::pin(self.inject(fault, &nodes, dice, stage)).await;
            sleep(pause).await;
            nodes.rotate_left(1);
        }
    }

    /// Strikes at the worst moment: when one node is in sync, and yet lacks entries that a majority has committed.
    async fn cut_all_power(&mut self, laggard: u32, stage: &Stage) {
        let cluster = &mut self.cluster;
        eventually("the cluster is healthy with a stalled disk", async || {
            cluster.mend_disk(laggard);
            stage.wait_healthy().await;
            cluster.stall_fsyncs(laggard);
            sleep(LAG).await;
            stage.is_healthy().await
        })
        .await;
        cluster.kill_all();
        for node in cluster.ids() {
            cluster.drop_unsynced_writes(node, |_| 0);
        }
    }

    async fn search_disks(&self, stage: &Stage) {
        let copy = self.cluster.folder().join("copy");
        for node in self.cluster.ids() {
            Cli::new("cp").arg("--recursive").args([&self.cluster.data_dir(node), &copy]).run().await.success();
            let holds = open_stored(&copy, stage).ids().await;
            stage.note(Event::Disk { node, holds });
            fs::remove_dir_all(&copy).unwrap();
        }
        stage.assert_sound();
    }

    /// Ends every fault, starts the nodes that are down, and waits until all of them serve.
    pub async fn heal(&mut self) {
        let cluster = &mut self.cluster;
        cluster.heal();
        self.idle_clients.clear();
        self.paused.drain(..).for_each(|node| cluster.resume(node));
        for node in cluster.ids() {
            cluster.mend_disk(node);
            if !cluster.up().contains(&node) {
                cluster.spawn(node);
            }
        }
        for node in cluster.ids() {
            cluster.wait_serving(node).await;
        }
    }
}

pub fn roll(milliseconds: Range<u64>, dice: &mut StdRng) -> Duration {
    Duration::from_millis(dice.random_range(milliseconds))
}

impl Target for Processes {
    type Fault = Fault;

    fn faults(&self) -> Vec<Fault> {
        let mut faults = vec![Kill, KillMajority, Pause, RollingRestart, Isolate, CutLink, Mute, Deafen, Storm];
        faults.extend([Wipe, PowerLoss, StalledDisk, FailedFsync, FullDisk]);
        if self.has_format_2 {
            faults.extend(FORMAT_2_FAULTS);
            faults.extend(TIMING_FAULTS);
        }
        // Only in a cluster of three does every node hold every record.
        if self.cluster.ids().len() == 3 {
            faults.extend([Blackout, DestroyTwo]);
        }
        faults
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        self.cluster.ids().into_iter().map(|node| self.cluster.address(node)).collect()
    }

    fn folder(&self) -> &Path {
        self.cluster.folder()
    }

    fn options(&self) -> String {
        format!("--nodes {}", self.cluster.ids().len())
    }

    async fn strike(&mut self, fault: Fault, dice: &mut StdRng, stage: &Stage) {
        let mut nodes = self.cluster.ids();
        nodes.shuffle(dice);
        let length = match fault {
            RollingRestart | DamagedSegment | Blackout | DestroyTwo => Duration::ZERO,
            SlowFsyncs | SlowLinks | Starvation | SlowDisk | WrongClock => Duration::ZERO,
            StalledDisk => roll(STALL_MS, dice),
            _ => roll(OUTAGE_MS, dice),
        };
        self.inject(fault, &nodes, dice, stage).await;
        sleep(length).await;
        self.heal().await;
    }

    async fn stop(&mut self) -> Vec<PathBuf> {
        for node in self.cluster.ids() {
            self.cluster.terminate(node).await;
        }
        self.cluster.ids().into_iter().map(|node| self.cluster.data_dir(node)).collect()
    }
}
