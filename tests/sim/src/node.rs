//! One node: its disk, its process, and the service manager that starts it again whenever it ends.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use flotilla_base::{Address, NodeId};
use flotilla_broker::{DataFolder, OfflineRecovery};
use flotilla_server::{Config, Failure, Server, Tuning};
use flotilla_storage::{
    Error::{Fenced, Unwritable},
    Storage,
    engine::memory::{MemoryDisk, MemoryEngine},
};
use tokio::{sync::Notify, time::sleep};

use crate::{
    drive::SimulatedDrive,
    invariants::{self, Holdings},
    rare_paths, trace,
    world::{self, Condition, Imposed, Machine, chance, holds, impose, roll_ms},
};

pub const CLIENT_PORT: u16 = 9092;
const PEER_PORT: u16 = 9093;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What the seed has chosen for every node.
#[derive(Debug, Clone, Copy)]
pub struct Hardware {
    pub sync_ms: u64,
    pub write_buffer: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Membership {
    Absent,
    Member,
    /// It may find that it has been removed.
    Draining,
}

#[derive(Default)]
pub struct Backup {
    disk: MemoryDisk,
    holdings: Holdings,
}

pub struct Node {
    pub id: Machine,
    pub membership: Cell<Membership>,
    disk: RefCell<MemoryDisk>,
    hardware: Hardware,
    /// Each start has one of its own.
    sigterm: RefCell<Rc<Notify>>,
    /// From a start until the disk has settled after the process's end.
    is_up: Cell<bool>,
}

impl Node {
    pub fn new(id: Machine, membership: Membership, hardware: Hardware) -> Self {
        let (disk, sigterm, is_up) = Default::default();
        Self { id, membership: membership.into(), disk, hardware, sigterm, is_up }
    }

    pub fn disk(&self) -> MemoryDisk {
        self.disk.borrow().clone()
    }

    pub fn back_up(&self, how: fn(&MemoryDisk) -> MemoryDisk) -> Backup {
        Backup { disk: how(&self.disk()), holdings: invariants::holdings(self.id) }
    }

    /// Only while it is down.
    pub fn restore(&self, Backup { disk, holdings }: Backup) {
        assert!(!self.is_up.get());
        *self.disk.borrow_mut() = disk;
        invariants::note_disk_replaced(self.id, holdings);
    }

    pub fn wipe(&self) {
        self.restore(Backup::default());
    }

    /// `kill -9`. It stays down until the result is dropped.
    pub fn kill(&self) -> Imposed {
        world::halt(self.id);
        impose(Condition::Down(self.id))
    }

    /// Asks it to stop, and waits until it has.
    pub async fn terminate(&self) -> Imposed {
        let down = impose(Condition::Down(self.id));
        self.sigterm.borrow().notify_one();
        self.until_down().await;
        down
    }

    pub async fn until_down(&self) {
        until(|| !self.is_up.get()).await;
    }

    /// Keeps it running while it belongs to the cluster. `peers` gives the nodes that it is told of at each start.
    pub async fn manage(&self, peers: impl Fn() -> BTreeSet<Machine>) {
        loop {
            sleep(roll_ms(50..500)).await;
            if self.membership.get() == Membership::Absent || holds(Condition::Down(self.id)) || self.is_up.get() {
                continue;
            }
            let (config, claim, sigterm) = (self.config(peers()), self.claim(), Rc::<Notify>::default());
            self.sigterm.replace(sigterm.clone());
            let serving = async move {
                let server = Server::bind_with(config, |_, tuning| claim(tuning)).await?;
                server.run(sigterm.notified()).await
            };
            if let Some(Err(error)) = self.run("serve", serving).await {
                self.note_failure(&error);
            }
        }
    }

    /// `flotilla recover`, while it is down. It fails if the disk does, or a fault ends it.
    pub async fn recover(&self, lost: &[Machine]) -> Result<(), String> {
        let (claim, lost) = (self.claim(), lost.iter().copied().map(NodeId).collect());
        let recovering = async move {
            let folder = claim(Tuning::default()).map_err(|error| error.to_string())?;
            let recovery = OfflineRecovery::inspect(folder, lost, None).await.map_err(|error| error.to_string())?;
            recovery.decide().await.map_err(|error| error.to_string())
        };
        self.run("recover", recovering).await.unwrap_or_else(|| Err("it was killed".into()))
    }

    /// `None` if the process is killed.
    async fn run<T: 'static>(&self, name: &str, program: impl Future<Output = T> + 'static) -> Option<T> {
        trace::line(format_args!("node {} runs `{name}`", self.id));
        self.is_up.set(true);
        let outcome = world::start(self.id, program).await.ok();
        world::halt(self.id);
        until(|| !world::is_running(self.id)).await;
        self.disk().cut_power(|change| chance(0.5).then(|| invariants::note_synced(self.id, change)).is_some());
        self.is_up.set(false);
        trace::line(format_args!("node {} has ended", self.id));
        outcome
    }

    fn note_failure(&self, error: &flotilla_server::Error) {
        trace::line(format_args!("node {} has failed: {error:?}", self.id));
        match error.failure() {
            Some(Failure::Drained | Failure::Storage(Fenced { .. }))
                if self.membership.get() == Membership::Draining =>
            {
                self.membership.set(Membership::Absent);
            }
            Some(Failure::Outdated { .. }) => {
                rare_paths::note("the data folder is an older copy");
                invariants::note_disk_replaced(self.id, Holdings::new());
            }
            // Only a fault makes a sync fail, and any layer may be the first to pass that on.
            Some(failure) if failure.to_string().contains(&Unwritable("input/output error".into()).to_string()) => {}
            _ => panic!("node {} has stopped by itself: {error:?}", self.id),
        }
    }

    fn claim(&self) -> impl Fn(Tuning) -> Result<DataFolder, Failure> + use<> {
        let (disk, drive) = (self.disk(), Arc::new(SimulatedDrive { node: self.id, sync_ms: self.hardware.sync_ms }));
        move |tuning| Ok(Storage::open_on(MemoryEngine::open(disk.clone(), drive.clone())?, tuning)?.into())
    }

    fn config(&self, peers: BTreeSet<Machine>) -> Config {
        let peer = |node| world::address(node, PEER_PORT).to_string().parse::<Address>().unwrap();
        let listen = vec![world::address(self.id, CLIENT_PORT).to_string().parse().unwrap()];
        let mut tuning = Tuning::default();
        tuning.defaults.set("write.buffer.size", self.hardware.write_buffer).unwrap();
        Config {
            node: NodeId(self.id),
            data_dir: "/simulated".into(),
            advertise: Vec::clone(&listen),
            listen,
            peer_listen: Some(peer(self.id)),
            peers: peers.into_iter().map(|node| (NodeId(node), peer(node))).collect(),
            tuning,
            consumer_session_timeout: Duration::from_secs(10),
            ..Config::default()
        }
    }
}

pub async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        sleep(POLL_INTERVAL).await;
    }
}
