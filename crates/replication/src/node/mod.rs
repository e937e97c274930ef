//! One node's share of the cluster: its identity, its groups, and its peers.

mod elections;
mod leaders;
mod watch_self;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use bytes::Bytes;
use flotilla_base::{Address, FeatureLevel, Incarnation, LogId, NodeId, Placement, ReplicaId, TopicId};
use flotilla_host::{Tasks, net::TcpListener};
use flotilla_metadata::Metadata;
use flotilla_storage::{Log, NewLog, Space, Storage};
use flotilla_tls::NodeTls;
use futures::{
    FutureExt,
    future::{self, BoxFuture, join_all, try_join_all},
};
use parking_lot::{Mutex, RwLock};
use prost::Message;
use tokio::{sync::SetOnce, time};
use tokio_util::sync::CancellationToken;

use crate::{
    Bootstrap, ClusterTime, Error, Fencing, Generation, RaftGroup, Result, StateMachine, Undecodable, Unreachable,
    cluster::{bootstrap, copies},
    disk::on_disk,
    identity::NodeIdentity,
    machine,
    peers::{Peers, Presence, Server, Serves},
    raft::{Core, Sleepers},
    store::{Replica, logs_of},
    timing,
    types::Assignment,
    wire::{Checkpoint, Creation, RaftRequest, Wired, request, response},
};

/// With thousands of replicas starting together, pings would wait so long for a thread that the node looked dead.
const OPENED_AT_ONCE: usize = 256;

pub struct Config {
    pub node: NodeId,
    /// The founders. Empty for a cluster of one.
    pub peers: BTreeMap<NodeId, Address>,
    /// The peer port, and the address at which peers reach it.
    pub listener: Option<(TcpListener, Address)>,
    pub tls: Option<NodeTls>,
    /// The bytes a second that this node sends to fill new replicas.
    pub move_rate: u64,
}

/// Answers a peer's call. It is invoked in the order in which that peer made its calls.
pub type CallHandler = Box<dyn Fn(Bytes) -> BoxFuture<'static, Bytes> + Send + Sync>;

/// A replica to make on this node.
pub struct NewReplica<M> {
    pub log: LogId,
    pub topic: TopicId,
    pub replica: ReplicaId,
    /// The group's first voters. If `replica` is not one of them, it waits for the leader to add it.
    pub initial_voters: Vec<ReplicaId>,
    /// The state before the first entry. It must be the same on every replica.
    pub machine: M,
}

impl<M: StateMachine> NewReplica<M> {
    pub(crate) fn into_log(self) -> NewLog {
        let in_sync = self.initial_voters.iter().copied().collect();
        let placement = Placement::first(self.initial_voters);
        let assignment = Assignment { in_sync, placement, ..Assignment::default() };
        let initial = Checkpoint {
            assignment: Some(assignment.to_wire()),
            machine: self.machine.save(),
            ..Checkpoint::default()
        };
        let creation = Creation { replica: Some(self.replica.to_wire()), initial: Some(initial), kind: M::KIND.into() };
        NewLog { id: self.log, topic: self.topic, creation: creation.encode_to_vec().into() }
    }
}

pub struct Node {
    bootstrap: Bootstrap,
    storage: Arc<Storage>,
    groups: RwLock<HashMap<LogId, Arc<Core>>>,
    server: Arc<Server>,
    calls: OnceLock<CallHandler>,
    peers: Arc<Peers>,
    sleepers: Arc<Sleepers>,
    elections: AtomicU64,
    /// Cancelled once the node has begun to hand over its leaderships.
    leaving: CancellationToken,
    tasks: Tasks,
}

impl Node {
    /// On an empty data folder, this waits until the node has founded or found its cluster. On a copy of a folder,
    /// it waits until the node has met every peer.
    pub async fn start(storage: Arc<Storage>, config: Config) -> Result<Arc<Self>> {
        let (listener, address) = config.listener.unzip();
        let identity = Arc::new(NodeIdentity::open(storage.clone(), config.node, address.as_ref()).await?);
        let me = ReplicaId { node: config.node, incarnation: identity.incarnation(), placement: 0 };
        let listed = config.peers.keys().copied().collect();
        let server =
            Arc::new(Server { identity: identity.clone(), listed, callers: Mutex::default(), node: SetOnce::new() });
        let tasks = Tasks::default();
        match listener {
            Some(listener) => tasks.spawn("peer port", server.clone().serve(listener, config.tls.clone())),
            None if identity.addresses().keys().any(|node| *node != me.node) => return Err(Error::NeedsPeers),
            None => {}
        }
        if identity.bootstrap().is_none() {
            let (bootstrap, level) = bootstrap::find_cluster(me, &server, &config.peers, config.tls.as_ref()).await;
            let bootstrap = bootstrap.to_wire();
            identity.amend(|identity| identity.bootstrap = Some(bootstrap)).await?;
            identity.level.raise(level).await?;
        }
        let bootstrap = Bootstrap::from_field(identity.bootstrap());
        identity.level.raise(bootstrap.level).await?;
        if storage.is_copy() {
            copies::meet_every_peer(&server, &config.peers, config.tls.as_ref()).await?;
        }
        on_disk(&storage, Storage::outdate_copies).await?;
        let clocks = bootstrap::call_the_roll(&identity, &config.peers, config.tls.as_ref()).await;
        if let Some(fencing) = identity.fencing.get() {
            return Err(Error::Fenced(*fencing));
        }
        if let Some(restoration) = identity.restoration() {
            bootstrap::begin_generation(restoration, &server, &config.peers, config.tls.as_ref()).await?;
        }
        on_disk(&storage, Storage::start_maintenance).await?;
        let peers = Peers::new(identity, clocks, config.move_rate, config.peers, config.tls);
        let (groups, calls, sleepers, elections, leaving) = Default::default();
        Ok(Arc::new(Self { bootstrap, storage, groups, server, calls, peers, sleepers, elections, leaving, tasks }))
    }

    /// Begins to answer peers and hold elections. Open the stored groups first.
    pub fn serve(self: &Arc<Self>, calls: CallHandler) {
        if self.calls.set(calls).is_ok() && self.server.node.set(Arc::<Self>::downgrade(self)).is_ok() {
            self.tasks.spawn("elections", elections::run(self.clone()));
            self.tasks.spawn("alerts", elections::alert_sleepers(self.clone()));
            self.tasks.spawn("checkpoints", self.clone().keep_tidy());
            self.tasks.spawn("marks", self.clone().keep_marks());
            self.tasks.spawn("disk and clock", watch_self::run(self.peers.clone()));
            self.tasks.spawn("disk probe", watch_self::probe_disk(self.peers.clone()));
        }
    }

    pub fn id(&self) -> NodeId {
        self.peers.me
    }

    pub fn incarnation(&self) -> Incarnation {
        self.peers.identity.incarnation()
    }

    /// The latest that this node has heard of. The metadata follows it.
    pub fn generation(&self) -> Generation {
        self.peers.identity.generation()
    }

    /// Ready when this node has learned that its data folder no longer belongs to the cluster.
    pub async fn fenced(&self) -> Fencing {
        *self.peers.identity.fencing.wait().await
    }

    /// Keeps in touch with the metadata's nodes. When this returns, none that has left can be reached.
    pub async fn enrol(&self, metadata: &Metadata) -> Result<()> {
        let tells_the_time = metadata.nodes.iter().filter(|(_, node)| !node.version.starts_with("0.1."));
        self.peers.clocks.set_members(tells_the_time.map(|(id, _)| *id));
        self.peers.set_maintenance(&metadata.maintenance);
        self.peers.identity.enrol(metadata).await?;
        for (id, address) in metadata.nodes.iter().filter_map(|(id, node)| Some((id, node.peer_address.as_ref()?))) {
            self.peers.locate(*id, address);
        }
        let has_left = |presence: &Presence| metadata.former.contains_key(&presence.incarnation);
        let _ = self.peers.reachable.subscribe().wait_for(|reachable| !reachable.0.values().any(has_left)).await;
        Ok(())
    }

    /// Of the nodes that can be reached.
    pub fn disks(&self) -> BTreeMap<NodeId, Space> {
        self.peers.disks.all()
    }

    /// The reachable nodes whose disks are much slower than their peers'.
    pub fn slow_disks(&self) -> BTreeSet<NodeId> {
        self.peers.reachable.borrow().0.iter().filter(|(_, it)| it.disk_is_slow).map(|(node, _)| *node).collect()
    }

    /// Use it in place of this node's own wall clock, which may be wrong.
    pub fn time(&self) -> ClusterTime {
        self.peers.clocks.time()
    }

    /// How far each node's wall clock is ahead of the cluster's time, where that is known.
    pub fn clock_skews_ms(&self) -> BTreeMap<NodeId, i64> {
        self.peers.clocks.skews_ms()
    }

    /// How many elections this node has started.
    pub fn elections(&self) -> u64 {
        self.elections.load(Ordering::Relaxed)
    }

    pub fn awake_replicas(&self) -> usize {
        self.sleepers.count_awake()
    }

    /// How often a replica has woken since the node started.
    pub fn wakes(&self) -> u64 {
        self.sleepers.wakes.load(Ordering::Relaxed)
    }

    pub fn bootstrap(&self) -> &Bootstrap {
        &self.bootstrap
    }

    /// Starts the stored replicas that run this kind of machine.
    pub async fn open_stored<M: StateMachine>(&self) -> Result<Vec<RaftGroup<M>>> {
        self.open(logs_of::<M>(&self.storage)).await
    }

    /// Makes replicas, durably, and starts them.
    pub async fn create<M: StateMachine>(&self, groups: Vec<NewReplica<M>>) -> Result<Vec<RaftGroup<M>>> {
        let logs = groups.into_iter().map(NewReplica::into_log).collect();
        self.open(on_disk(&self.storage, |storage| storage.create_logs(logs)).await?).await
    }

    /// Stops replicas and deletes their data.
    pub async fn delete(&self, logs: BTreeSet<LogId>) -> Result<()> {
        let groups: Vec<_> = logs.iter().filter_map(|log| self.groups.write().remove(log)).collect();
        join_all(groups.iter().map(|group| group.stop())).await;
        logs.iter().for_each(|log| self.peers.leader_table.stop_wanting(*log));
        on_disk(&self.storage, move |storage| storage.delete_logs(&logs)).await
    }

    /// The replica of a log that this node holds.
    pub fn replica_of(&self, log: LogId) -> Option<ReplicaId> {
        self.groups.read().get(&log).map(|group| group.replica.id)
    }

    /// Makes this node's replica the only member of its Raft group, unless its log has reached this term. It is safe only
    /// if no other replica can ever win an election.
    pub async fn force_membership(&self, log: LogId, term: u64) {
        let group = self.groups.read().get(&log).cloned();
        if let Some(group) = group {
            group.force_membership(term).await;
        }
    }

    /// The storage that the replicas lie in.
    pub fn storage(&self) -> &Arc<Storage> {
        &self.storage
    }

    /// How many replicas are open, and how many of their entries have yet to be applied.
    pub fn backlog(&self) -> (usize, u64) {
        let groups = self.groups.read();
        (groups.len(), groups.values().map(|group| group.unapplied()).sum())
    }

    /// The nodes that can be reached, this one included.
    pub fn reachable(&self) -> BTreeMap<NodeId, Incarnation> {
        self.peers.reachable.borrow().0.iter().map(|(node, presence)| (*node, presence.incarnation)).collect()
    }

    /// The newest feature level that each of those nodes supports.
    pub fn supported_levels(&self) -> BTreeMap<NodeId, FeatureLevel> {
        self.peers.reachable.borrow().0.iter().map(|(node, presence)| (*node, presence.newest_level)).collect()
    }

    /// Raises this node's feature level for good, and with it that of every node and log of the cluster. A node that
    /// does not support the level is cut off.
    pub async fn raise_level(&self, level: FeatureLevel) -> Result<()> {
        self.peers.identity.level.raise(level).await
    }

    /// Sends a call to a peer's [`CallHandler`], and returns what waits for the answer. An error from this first step
    /// means that nothing was sent.
    pub(crate) async fn send_bytes(
        &self,
        node: NodeId,
        call: Bytes,
    ) -> Result<impl Future<Output = Result<Bytes, Unreachable>> + use<>, Unreachable> {
        let session = self.peers.reachable.borrow().0.get(&node).and_then(|presence| presence.session.clone());
        let session = session.ok_or_else(|| Unreachable("there is no connection".into()))?;
        let room = session.calls.reserve(call.len()).await;
        Ok(session.calls.send(request::Body::Call(call), room).map(|answer| match answer? {
            response::Body::Call(answer) => Ok(answer),
            _ => Err(Unreachable::misunderstood()),
        }))
    }

    /// Gives away every group that another node can lead, and takes no more.
    pub async fn hand_over(&self) {
        let mut changed = self.leaders_changed();
        self.leaving.cancel();
        self.peers.set_leaving(self.id(), true);
        let mut led = self.peers.leader_table.own();
        let is_pending = |log: &LogId| {
            let has_successor = self.groups.read().get(log).is_some_and(|group| group.has_successor());
            has_successor && self.leader(*log).is_none_or(|leader| leader.node == self.id() || !leader.ready)
        };
        let handed_over = async {
            while let Some(log) = led.pop() {
                while is_pending(&log) {
                    let _ = time::timeout(timing::PING_INTERVAL, changed.changed()).await;
                }
            }
        };
        let delay = self.peers.delays.of_majority(self.reachable().into_keys());
        if time::timeout(4 * timing::HANDOVER_STEP.given(delay), handed_over).await.is_err() {
            tracing::warn!("some groups could not be handed over, and will hold elections");
        }
    }

    /// Cancelled once [`Self::hand_over`] has been called. Whatever waits for long should give up then.
    pub fn leaving(&self) -> &CancellationToken {
        &self.leaving
    }

    /// Ready when one of the node's own tasks has panicked, with its name.
    pub async fn panicked(&self) -> &'static str {
        tokio::select! {
            name = self.tasks.panicked() => name,
            name = self.peers.tasks.panicked() => name,
        }
    }

    /// Ends every task and Raft group without a checkpoint, as a crash would, and does not wait for them. Dropping the
    /// node does that too, but once it serves, its own tasks keep it from being dropped.
    pub fn halt(&self) {
        self.tasks.cancel();
        self.peers.tasks.cancel();
    }

    /// Stops every group, with a checkpoint, and closes the peer port.
    pub async fn stop(&self) {
        tokio::join!(self.tasks.stop(), self.peers.tasks.stop());
        self.peers.identity.save_marks();
        let groups = std::mem::take(&mut *self.groups.write());
        join_all(groups.values().map(|group| group.stop())).await;
        join_all(groups.values().filter_map(|group| group.replica.checkpoint())).await;
        self.outdate_copies().await;
    }

    async fn open<M: StateMachine>(&self, logs: Vec<Arc<Log>>) -> Result<Vec<RaftGroup<M>>> {
        let mut groups = Vec::new();
        for logs in logs.chunks(OPENED_AT_ONCE) {
            let open = |log: &Arc<Log>| Replica::open(log.clone(), machine::loader::<M>()).inspect(Replica::found);
            let replicas = logs.iter().map(open).collect::<Result<Vec<_>>>()?;
            try_join_all(logs.iter().map(|log| log.flush())).await?;
            let start = |replica| Core::start(replica, self.peers.clone(), self.sleepers.clone());
            let cores = Vec::from_iter(replicas.into_iter().map(start));
            self.groups.write().extend(cores.iter().map(|core| (core.id(), core.clone())));
            for core in cores {
                core.started().await.map_err(|cause| Error::Log(core.id(), Undecodable(cause)))?;
                groups.push(RaftGroup::new(core));
            }
        }
        Ok(groups)
    }

    async fn keep_tidy(self: Arc<Self>) {
        let mut writes = self.storage.awaited_writes();
        loop {
            time::sleep(timing::CHECKPOINT_INTERVAL).await;
            if std::mem::replace(&mut writes, self.storage.awaited_writes()) != writes {
                self.outdate_copies().await;
            }
            self.peers.leader_table.forget_long_wanted();
            // Waiting for them keeps checkpoints from piling up behind a slow disk.
            join_all(self.sleepers.awake().iter().filter_map(|group| group.tidy())).await;
        }
    }

    async fn outdate_copies(&self) {
        if let Err(error) = on_disk(&self.storage, Storage::outdate_copies).await {
            tracing::warn!(%error, "a copy that is restored over the data folder may not be known for one");
        }
    }

    /// While a peer is away, this node may be the only one that sees another's writes, so it saves its marks at once.
    async fn keep_marks(self: Arc<Self>) {
        let mut reachable = self.peers.reachable.subscribe();
        loop {
            self.peers.identity.save_marks();
            let present = reachable.borrow_and_update().clone();
            let is_whole = self.peers.identity.addresses().keys().all(|node| present.0.contains_key(node));
            let pause = if is_whole { timing::CHECKPOINT_INTERVAL } else { timing::MARK_INTERVAL };
            let _ = time::timeout(pause, reachable.changed()).await;
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.halt();
    }
}

impl Serves for Node {
    fn peers(&self) -> &Arc<Peers> {
        &self.peers
    }

    fn answer_raft(&self, request: RaftRequest) -> BoxFuture<'static, response::Body> {
        match self.groups.read().get(&LogId(request.log)) {
            Some(group) if request.to == Some(group.replica.id.to_wire()) => group.answer(request),
            _ => future::ready(response::Body::Refusal("it has no such replica".into())).boxed(),
        }
    }

    fn answer_call(&self, call: Bytes) -> BoxFuture<'static, response::Body> {
        match self.calls.get() {
            Some(handler) => handler(call).map(response::Body::Call).boxed(),
            None => future::ready(response::Body::Refusal("it is starting".into())).boxed(),
        }
    }
}
