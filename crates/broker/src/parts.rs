//! The parts of one node. Each is built from those before it, and is handed only what it needs.

use std::sync::{Arc, atomic::AtomicU32};

use flotilla_controller::{Controller, Reconciler};
use flotilla_groups::Groups;
use flotilla_host::{BlockingPool, Tasks};
use flotilla_memory::Memory;
use flotilla_partition::Partitions;
use flotilla_processors::Processors;
use flotilla_replication::{Node, Result, rpc::Registry};
use flotilla_storage::Storage;
use flotilla_tls::NodeTls;
use flotilla_transactions::Transactions;
use tokio::sync::Semaphore;

use crate::{
    audit::AuditLog,
    login::{AskLoginLink, LoginLinks},
    scrub::{AskScrub, Scrubber},
    shrinker::Shrinker,
    telemetry::Telemetry,
};

/// A data folder that this process has locked.
pub struct DataFolder(pub(crate) Arc<Storage>);

impl From<Storage> for DataFolder {
    fn from(storage: Storage) -> Self {
        Self(Arc::new(storage))
    }
}

pub struct Parts {
    pub(crate) node: Arc<Node>,
    pub(crate) controller: Arc<Controller>,
    pub(crate) partitions: Arc<Partitions>,
    pub(crate) groups: Arc<Groups>,
    pub(crate) transactions: Arc<Transactions>,
    pub(crate) processors: Arc<Processors>,
    pub(crate) reconciler: Arc<Reconciler>,
    pub(crate) scrubber: Arc<Scrubber>,
    pub(crate) console: Arc<LoginLinks>,
    pub(crate) telemetry: Arc<Telemetry>,
    pub(crate) audit: AuditLog,
    pub(crate) budgets: Budgets,
    /// See [`crate::Session::next_turn`].
    pub(crate) turns: AtomicU32,
}

/// What all the sessions of a node share, and must wait their turn for.
pub(crate) struct Budgets {
    pub memory: Memory,
    /// For the batches that are not yet acknowledged, including those of requests too small to need room in `memory`.
    pub writes: Arc<Semaphore>,
    /// Compiling a schema or an expression is slow beside anything else that a request can ask for, so one runs at a time.
    pub compiler: BlockingPool,
    /// A rehearsal takes a copy of all the metadata, so one runs at a time.
    pub rehearsals: Arc<Semaphore>,
}

impl Parts {
    /// Opens the replicas that the node has stored.
    pub(crate) async fn open(
        node: Arc<Node>,
        registration: flotilla_metadata::Node,
        tls: Option<NodeTls>,
        memory: Memory,
    ) -> Result<Self> {
        let controller = Controller::open(node.clone(), registration).await?;
        let partitions = Partitions::open(controller.clone(), memory.forwarded.clone()).await?;
        let groups = Groups::open(controller.clone(), partitions.clone()).await?;
        let transactions = Transactions::new(controller.clone(), partitions.clone(), groups.clone());
        let processors = Processors::new(controller.clone(), partitions.clone(), tls.clone());
        let reconciler = Reconciler::new(controller.clone(), vec![groups.clone(), partitions.clone()]);
        let (scrubber, console) = (Arc::new(Scrubber::new(controller.clone())), Arc::<LoginLinks>::default());
        let telemetry = Arc::new(Telemetry::new(
            controller.clone(),
            partitions.clone(),
            groups.clone(),
            processors.clone(),
            scrubber.clone(),
            console.clone(),
            tls,
        ));
        let budgets = Budgets {
            writes: Arc::new(Semaphore::new(memory.requests.capacity())),
            memory,
            compiler: BlockingPool::new(1),
            rehearsals: Arc::new(Semaphore::new(1)),
        };
        let (audit, turns) = Default::default();
        Ok(Self {
            node,
            controller,
            partitions,
            groups,
            transactions,
            processors,
            reconciler,
            scrubber,
            console,
            telemetry,
            audit,
            budgets,
            turns,
        })
    }

    /// Every call that a peer can make of this node.
    pub(crate) fn list_calls(&self, calls: &mut impl Registry) {
        flotilla_partition::calls::list(&self.partitions, calls);
        flotilla_groups::list_calls(&self.groups, calls);
        flotilla_controller::list_calls(&self.reconciler, calls);
        self.transactions.list_calls(calls);
        self.processors.list_calls(calls);
        self.telemetry.list_calls(calls);
        calls.add::<AskScrub>(&self.scrubber);
        calls.add::<AskLoginLink>(&self.console);
    }

    /// Starts the parts' background tasks. The future is ready if the node cannot do what the controller says.
    pub(crate) fn start(&self, tasks: &Tasks) -> impl Future<Output = flotilla_controller::Failure> + use<> {
        self.telemetry.start(tasks);
        self.transactions.start(tasks);
        self.processors.start(tasks);
        Shrinker::new(self.controller.clone(), self.partitions.clone(), self.groups.clone(), self.transactions.clone())
            .start(tasks);
        flotilla_controller::start(&self.reconciler, tasks)
    }
}
