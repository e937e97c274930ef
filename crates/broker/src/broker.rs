//! One node's broker: starting it, what it holds, and stopping it.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
    sync::{Arc, atomic::AtomicU64},
};

use flotilla_base::{Address, Listener, LogId, NodeId};
use flotilla_host::{self as host, net::TcpListener};
use flotilla_metadata::{self as model, Metadata, nodes::Departure};
use flotilla_replication::{self as replication, Expulsion, Group, Node};
use flotilla_storage::{Storage, Tuning};
use flotilla_tls::NodeTls;
use parking_lot::RwLock;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    Memory,
    attention::Concerns,
    calls,
    controller::{self, Controller, LatestAgenda},
    groups::Coordinator,
    login::Console,
    partition::{Replica, Upkeep},
    processing::Workshop,
    schemas::Schemas,
    scrub::LatestScrub,
    telemetry::Telemetry,
};

/// How many compressed batches are expanded at once, which bounds the memory for that.
const DECOMPRESSORS: usize = 2;

pub struct Config {
    pub node: NodeId,
    /// As advertised to clients.
    pub listeners: Vec<Listener>,
    /// The founders. Empty for a cluster of one.
    pub peers: BTreeMap<NodeId, Address>,
    /// The peer port, and the address at which peers reach it.
    pub peer_listener: Option<(TcpListener, Address)>,
    /// The bytes a second that this node sends to fill new replicas.
    pub move_rate: u64,
    pub rack: Option<String>,
    pub tls: Option<NodeTls>,
    pub memory: Memory,
}

/// Why a node cannot start, or cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Storage(#[from] flotilla_storage::Error),
    #[error(transparent)]
    Replication(#[from] replication::Error),
    #[error("the cluster refuses this node: {0}")]
    Refused(#[from] flotilla_base::Error),
    /// It has been drained, which is no fault.
    #[error("the node has been removed from its cluster")]
    Drained,
    /// The next claim of the data folder sets its contents aside, and the node can then start as an empty one.
    #[error("node {witness} has seen this node hold more than it does, so its data folder is an older copy")]
    Outdated { witness: NodeId },
}

pub struct DataFolder(pub(crate) Arc<Storage>);

pub struct Broker {
    pub(crate) storage: Arc<Storage>,
    pub(crate) node: Arc<Node>,
    pub(crate) controller: Group<Controller>,
    /// What this node tells the controller about itself.
    pub(crate) registration: model::Node,
    pub(crate) replicas: RwLock<HashMap<LogId, Replica>>,
    pub(crate) coordinators: RwLock<HashMap<LogId, Arc<Coordinator>>>,
    /// How many of the controller's entries this node has acted on, by making and deleting replicas.
    pub(crate) reconciled: watch::Sender<u64>,
    /// How many topics it has looked at for that.
    pub(crate) reconciled_topics: AtomicU64,
    /// How many of the controller's entries there were when it registered this run of the node.
    pub(crate) registered_at: watch::Sender<Option<u64>>,
    pub(crate) latest_agenda: LatestAgenda,
    pub(crate) joined: CancellationToken,
    pub(crate) stopping: CancellationToken,
    pub(crate) upkeep: Upkeep,
    pub(crate) telemetry: Telemetry,
    pub(crate) concerns: Concerns,
    pub(crate) latest_scrub: LatestScrub,
    pub(crate) tls: Option<NodeTls>,
    pub(crate) console: Console,
    pub(crate) schemas: Schemas,
    pub(crate) workshop: Workshop,
    pub(crate) memory: Memory,
    /// For the batches that are not yet acknowledged, including those of requests too small to need room in `memory`.
    pub(crate) write_budget: Arc<Semaphore>,
    pub(crate) decompressors: Arc<Semaphore>,
}

impl Broker {
    /// Takes a data folder for this process, making it if need be. This blocks.
    pub fn claim(data_dir: &Path, tuning: Tuning) -> Result<DataFolder, Failure> {
        Ok(DataFolder(Arc::new(Storage::open_tuned(data_dir, tuning)?)))
    }

    /// Opens the folder's replicas. On an empty folder this waits until there is a cluster to belong to.
    pub async fn start(DataFolder(storage): DataFolder, config: Config) -> Result<Arc<Self>, Failure> {
        let peer_address = config.peer_listener.as_ref().map(|(_, address)| address.clone());
        let peering = replication::Config {
            node: config.node,
            peers: config.peers,
            listener: config.peer_listener,
            move_rate: config.move_rate,
            tls: config.tls.clone(),
        };
        let node = match Node::start(storage.clone(), peering).await {
            Err(replication::Error::Expelled(expulsion)) => return Err(expel(&storage, config.node, expulsion)),
            node => node?,
        };
        let controller = controller::open(&node).await?;
        let joined = CancellationToken::new();
        let upkeep = Upkeep::once(joined.clone());
        let replicas =
            node.open_stored().await?.into_iter().map(|group| (group.log().id(), Replica::start(group, &upkeep)));
        let broker = Arc::new(Self {
            registration: model::Node {
                incarnation: node.incarnation(),
                peer_address,
                listeners: config.listeners,
                rack: config.rack,
                version: env!("CARGO_PKG_VERSION").to_owned(),
            },
            replicas: RwLock::new(replicas.collect()),
            reconciled: watch::Sender::new(0),
            reconciled_topics: AtomicU64::new(0),
            registered_at: watch::Sender::new(None),
            stopping: CancellationToken::new(),
            coordinators: RwLock::default(),
            latest_agenda: LatestAgenda::default(),
            joined,
            upkeep,
            telemetry: Telemetry::default(),
            concerns: Concerns::default(),
            latest_scrub: LatestScrub::default(),
            tls: config.tls,
            console: Console::default(),
            schemas: Schemas::default(),
            workshop: Workshop::default(),
            write_budget: Arc::new(Semaphore::new(config.memory.requests.capacity())),
            memory: config.memory,
            decompressors: Arc::new(Semaphore::new(DECOMPRESSORS)),
            storage,
            node,
            controller,
        });
        broker.adopt_coordinators(broker.node.open_stored().await?);
        let (replicas, replayed) = broker.node.backlog();
        tracing::info!(replicas, replayed, "opened replicas");
        broker.node.serve(calls::handler(Arc::downgrade(&broker)));
        Ok(broker)
    }

    /// Joins the cluster and does what the controller says, until something makes that impossible.
    pub async fn run(self: &Arc<Self>) -> Failure {
        let joining = async {
            self.join().await?;
            tracing::info!(node = %self.node.id(), cluster = %self.node.founding().cluster, "joined the cluster");
            self.joined.cancel();
            std::future::pending().await
        };
        tokio::select! {
            error = self.storage.failed() => error.into(),
            expulsion = self.node.expelled() => expel(&self.storage, self.node.id(), expulsion),
            Err(failure) = self.reconcile() => failure,
            never = self.keep_history() => match never {},
            never = self.gather_concerns() => match never {},
            never = self.gather_storage_figures() => match never {},
            never = self.steward() => match never {},
            never = self.restore_controller() => match never {},
            never = self.drive_shrinks() => match never {},
            never = self.drive_processors() => match never {},
            Err::<(), flotilla_base::Error>(refusal) = joining => refusal.into(),
        }
    }

    /// Gives this node's leaderships to its peers. It goes on serving, by forwarding.
    pub async fn hand_over(&self) {
        self.stopping.cancel();
        self.node.hand_over().await;
    }

    pub async fn stop(&self) {
        self.node.stop().await;
    }

    /// This node's copy, which may be a moment behind the controller's.
    pub(crate) fn metadata(&self) -> Arc<Metadata> {
        self.controller.read(|controller, _| controller.metadata.clone())
    }

    /// Runs work that expands a compressed batch or parses its values, off the async threads and a few at a time.
    pub(crate) async fn decompressing<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let turn = self.decompressors.clone().acquire_owned().await;
        host::blocking(move || {
            let _turn = turn;
            work()
        })
        .await
    }
}

/// Marks the data folder, so that the next start knows what this one has learned even if no peer can be reached.
fn expel(storage: &Storage, node: NodeId, expulsion: Expulsion) -> Failure {
    match expulsion {
        Expulsion::Departed(departure) => match storage.fence(&departure.explain(node)) {
            flotilla_storage::Error::Fenced { .. } if departure == Departure::Drained => Failure::Drained,
            error => error.into(),
        },
        Expulsion::Outdated { witness } => {
            storage.mark_outdated().map_or_else(Into::into, |()| Failure::Outdated { witness })
        }
    }
}
