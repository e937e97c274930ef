//! One node's broker: starting it, running it and stopping it.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use flotilla_base::{Address, Listener, NodeId};
use flotilla_host::{Tasks, net::TcpListener};
use flotilla_memory::Memory;
use flotilla_metadata::nodes::Departure;
use flotilla_replication::{self as replication, Fencing, Node, rpc::Router};
use flotilla_storage::{Storage, Tuning};
use flotilla_tls::NodeTls;

use crate::{Authenticator, DataFolder, parts::Parts};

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
    /// Where browsers reach this node's console, as a URL with no path.
    pub console_url: Option<String>,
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
    #[error("its background task \"{0}\" has panicked, which is a bug")]
    Panicked(&'static str),
}

/// Dropping it without [`Self::stop`] ends the node as a crash would.
pub struct Broker {
    pub(crate) parts: Arc<Parts>,
    tasks: Tasks,
}

impl Broker {
    /// Takes a data folder for this process, making it if need be. This blocks.
    pub fn claim(data_dir: &Path, tuning: Tuning) -> Result<DataFolder, Failure> {
        Ok(Storage::open_tuned(data_dir, tuning)?.into())
    }

    /// Opens the folder's replicas, and then lets the authenticator give out sessions. On an empty folder this waits until there is a cluster
    /// to belong to.
    pub async fn start(
        DataFolder(storage): DataFolder,
        config: Config,
        authenticator: &Authenticator,
    ) -> Result<Self, Failure> {
        let peer_address = config.peer_listener.as_ref().map(|(_, address)| address.clone());
        let peering = replication::Config {
            node: config.node,
            peers: config.peers,
            listener: config.peer_listener,
            move_rate: config.move_rate,
            tls: config.tls.clone(),
        };
        let node = match Node::start(storage.clone(), peering).await {
            Err(replication::Error::Fenced(fencing)) => return Err(fence(&storage, config.node, fencing)),
            node => node?,
        };
        let registration = flotilla_metadata::Node {
            incarnation: node.incarnation(),
            peer_address,
            listeners: config.listeners,
            rack: config.rack,
            version: env!("CARGO_PKG_VERSION").to_owned(),
        };
        let parts = Arc::new(Parts::open(node.clone(), registration, config.tls, config.memory).await?);
        let (replicas, replayed) = node.backlog();
        tracing::info!(replicas, replayed, "opened replicas");
        config.console_url.into_iter().for_each(|url| parts.console.announce(url));
        let mut router = Router::default();
        parts.list_calls(&mut router);
        node.serve(router.into_handler());
        authenticator.open(parts.clone());
        Ok(Self { parts, tasks: Tasks::default() })
    }

    /// Joins the cluster and does what the controller says. It returns only when something makes that impossible. The
    /// work goes on if the future is dropped, until [`Self::stop`].
    pub async fn run(&self) -> Failure {
        let node = &self.parts.node;
        tokio::select! {
            biased;
            error = node.storage().failed() => error.into(),
            fencing = node.fenced() => fence(node.storage(), node.id(), fencing),
            task = node.panicked() => Failure::Panicked(task),
            task = self.tasks.panicked() => Failure::Panicked(task),
            failure = self.parts.start(&self.tasks) => match failure {
                flotilla_controller::Failure::Refused(refusal) => refusal.into(),
                flotilla_controller::Failure::Replication(error) => error.into(),
            },
        }
    }

    /// Gives this node's leaderships to its peers. It goes on serving, by forwarding.
    pub async fn hand_over(&self) {
        self.parts.node.hand_over().await;
    }

    /// Stops the background tasks and then the replicas, each of which writes a checkpoint.
    pub async fn stop(self) {
        self.tasks.stop().await;
        self.parts.node.stop().await;
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.parts.node.halt();
    }
}

/// Marks the data folder, so that the next start knows what this one has learned even if no peer can be reached.
fn fence(storage: &Storage, node: NodeId, fencing: Fencing) -> Failure {
    match fencing {
        Fencing::Departed(departure) => match storage.fence(&departure.explain(node)) {
            flotilla_storage::Error::Fenced { .. } if departure == Departure::Drained => Failure::Drained,
            error => error.into(),
        },
        Fencing::Outdated { witness } => {
            storage.mark_outdated().map_or_else(Into::into, |()| Failure::Outdated { witness })
        }
    }
}
