//! The faults that heal by themselves, and take nothing that was synced.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use self::Passing::*;
use super::Storm;
use crate::{
    trace,
    world::{self, CLIENTS, Condition, Imposed, Machine, chance, impose, pick, roll, roll_ms, shuffled},
};

const YEAR_MS: i64 = 365 * 86_400_000;
const SKEWS_MS: [i64; 6] = [YEAR_MS, -YEAR_MS, 3_600_000, -3_600_000, 20_000, -20_000];
/// Too little for a replica to catch up, and too little only for new records.
const FREE_BYTES: [u64; 2] = [0, 900_000_000];

/// How often a fault waits for a node to be in the middle of something, and then strikes that node.
const AMBUSHES: f64 = 0.6;
const AMBUSH_PATIENCE: Duration = Duration::from_secs(4);
/// The log messages that show such a moment.
const MOMENTS: [&str; 13] = [
    "falling asleep",
    "waking",
    "leading",
    "acknowledged",
    "committed an assignment",
    "handing over a Raft group",
    "installed a snapshot",
    "purged",
    "opened replicas",
    "lost a peer",
    "moving replicas",
    "restoring",
    "writing a transaction's markers",
];

#[derive(Debug, Clone, Copy)]
pub enum Passing {
    Kill,
    KillMajority,
    /// Of some nodes or all. Their peers hear nothing, and each sync that was under way may or may not count.
    PowerLoss,
    CrashAtWrite,
    Restart,
    RollingRestart,
    Pause,
    Starve,
    Isolate,
    /// Into two sides.
    Split,
    CutLink,
    /// A node hears its peers, and they do not hear it.
    Mute,
    /// The reverse.
    Deafen,
    CutClients,
    SlowLinks,
    ResetConnections,
    SlowDisks,
    StalledDisk,
    FailedFsync,
    FullDisk,
    NoSpace,
    FewDescriptors,
    ClockJump,
    ClockDrift,
    Maintenance,
}

impl Passing {
    #[rustfmt::skip]
    pub const ALL: [Self; 25] = [
        Kill, KillMajority, PowerLoss, CrashAtWrite, Restart, RollingRestart, Pause, Starve, Isolate, Split, CutLink, Mute,
        Deafen, CutClients, SlowLinks, ResetConnections, SlowDisks, StalledDisk, FailedFsync, FullDisk, NoSpace,
        FewDescriptors, ClockJump, ClockDrift, Maintenance,
    ];
}

impl Storm {
    pub(super) async fn pass(&self, fault: Passing) {
        let cluster = &self.cluster;
        let caught =
            if chance(AMBUSHES) { timeout(AMBUSH_PATIENCE, trace::next(pick(&MOMENTS))).await.ok() } else { None };
        let mut nodes = shuffled(cluster.members());
        nodes.sort_by_key(|node| Some(*node) != caught);
        let (victim, others) = (nodes[0], &nodes[1..]);
        let some = &nodes[..pick(&[1, 1, 2, nodes.len()])];
        cluster.stage.say(&format!("fault {fault:?}, with the nodes in the order {nodes:?}"));
        let kill = |nodes: &[Machine]| Vec::from_iter(nodes.iter().map(|node| cluster.node(*node).kill()));
        let each = |condition: &dyn Fn(Machine) -> Condition| all(some.iter().copied().map(condition));
        let _imposed = match fault {
            Kill => kill(&[victim]),
            KillMajority => kill(&nodes[..=nodes.len() / 2]),
            PowerLoss => each(&Condition::Dark).into_iter().chain(kill(some)).collect(),
            CrashAtWrite => each(&|node| Condition::CrashingDisk(node, pick(&[0.02, 0.1, 0.3]))),
            Restart => join_all(some.iter().map(|node| cluster.node(*node).terminate())).await,
            RollingRestart => return self.restart_in_turn(&nodes).await,
            Pause => all([Condition::Frozen(victim)]),
            Starve => each(&|node| Condition::Starved(node, roll_ms(100..900))),
            Isolate => all(cuts(&[victim], others).chain(cuts(others, &[victim]))),
            Split => all(cuts(&nodes[..2], &nodes[2..]).chain(cuts(&nodes[2..], &nodes[..2]))),
            CutLink => all(cuts(&[victim], &others[..1]).chain(cuts(&others[..1], &[victim]).filter(|_| chance(0.7)))),
            Mute => all(cuts(&[victim], others)),
            Deafen => all(cuts(others, &[victim])),
            CutClients => all([pick(&[Condition::Cut(CLIENTS, victim), Condition::Cut(victim, CLIENTS)])]),
            SlowLinks => {
                let (lag, receivers) = (roll_ms(20..600), [&nodes[..], &[CLIENTS]].concat());
                all(some.iter().flat_map(|from| receivers.iter().map(move |to| Condition::Lag(*from, *to, lag))))
            }
            ResetConnections => return world::reset_connections(victim, pick(&[0.2, 1.0])),
            SlowDisks => {
                let delay = roll_ms(100..2500);
                let _slow = each(&|node| Condition::SlowDisk(node, delay));
                return self.last(roll_ms(pick(&[1000, 15_000])..30_000)).await;
            }
            StalledDisk => all([Condition::StalledDisk(victim)]),
            FailedFsync => all([Condition::FailingDisk(victim)]),
            FullDisk => all([Condition::FreeSpace(victim, pick(&FREE_BYTES))]),
            NoSpace => all([Condition::NoSpace(victim)]),
            FewDescriptors => all([Condition::NoDescriptors(victim)]),
            ClockJump => return self.set_clock_wrong(victim).await,
            ClockDrift => each(&|node| Condition::Drifting(node, roll(0.95..1.05))),
            Maintenance => return self.maintain(victim).await,
        };
        self.outage().await;
    }

    async fn restart_in_turn(&self, nodes: &[Machine]) {
        for node in nodes {
            drop(self.cluster.node(*node).terminate().await);
            self.last(roll_ms(200..2500)).await;
        }
    }

    async fn set_clock_wrong(&self, victim: Machine) {
        let Ok(_only_one) = self.clocks.try_lock() else { return };
        let skewed = impose(Condition::Skewed(victim, pick(&SKEWS_MS)));
        if chance(0.5) {
            drop(self.cluster.node(victim).kill());
        }
        self.last(roll_ms(2000..20_000)).await;
        // A peer that is cut off goes on believing what it last heard, until it notices the silence.
        drop(skewed);
        self.last(Duration::from_secs(5)).await;
    }

    /// The node may have been removed meanwhile, and the call is then refused.
    async fn maintain(&self, victim: Machine) {
        let client = &self.cluster.stage.client;
        let _ = client.set_maintenance(victim, true).await;
        self.outage().await;
        let _ = client.set_maintenance(victim, false).await;
    }
}

fn all(conditions: impl IntoIterator<Item = Condition>) -> Vec<Imposed> {
    conditions.into_iter().map(impose).collect()
}

fn cuts(from: &[Machine], to: &[Machine]) -> impl Iterator<Item = Condition> {
    from.iter().flat_map(move |from| to.iter().map(move |to| Condition::Cut(*from, *to)))
}
