//! The transport between nodes, and what it tells about them: who is alive, and who leads which group.
//!
//! Each node dials every peer three times. Pings, heartbeats and votes have one connection, log entries another, and
//! forwarded calls the third, so that a node busy with data does not look dead. They stand and fall together as
//! one [`Session`].

mod clocks;
mod delays;
mod dialer;
mod disks;
mod framing;
pub mod handshake;
mod lane;
mod leader_table;
mod pieces;
mod read_turn;
mod received;
mod server;
pub mod slow_disk;
mod throttle;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_base::{Address, FeatureLevel, Incarnation, LogId, NodeId, ReplicaId};
use flotilla_host::{self as host, Instant, Tasks};
use flotilla_tls::NodeTls;

use self::delays::Delays;
pub use clocks::{CLOSE_MS, Clocks, ClusterTime, MAX_SKEW_MS, is_wrong_clock};
pub use handshake::connect;
pub use lane::{Lane, Unreachable};
pub use leader_table::{Leader, LeaderTable};
use parking_lot::Mutex;
pub use read_turn::ReadTurn;
pub use server::{Server, Serves};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::{dialer::Whereabouts, disks::Disks, throttle::Throttle};
use crate::{identity::NodeIdentity, wire::Hello};

/// A working set of connections to a peer.
pub struct Session {
    pub control: Lane,
    pub log: Lane,
    pub calls: Lane,
    pub ended: CancellationToken,
}

#[derive(Clone)]
pub struct Presence {
    pub incarnation: Incarnation,
    /// The newest level that its release supports.
    pub newest_level: FeatureLevel,
    /// The node is stopping, and should be given nothing to lead.
    pub leaving: bool,
    /// Its disk is much slower than its peers'. It leads, and is in sync, only where it is needed.
    pub disk_is_slow: bool,
    /// The operator wants it to lead only where it is needed.
    pub in_maintenance: bool,
    /// When either node last connected to the other. Until then it may have restarted, or voted for other leaders.
    pub met: Instant,
    /// The logs that have a damaged segment on the node.
    pub damaged: Arc<BTreeSet<LogId>>,
    /// `None` for this node itself.
    pub session: Option<Arc<Session>>,
}

/// The nodes that can be reached just now, this one included.
#[derive(Clone, Default)]
pub struct Reachable(pub BTreeMap<NodeId, Presence>);

impl Reachable {
    fn host(&self, replica: &ReplicaId) -> Option<&Presence> {
        self.0.get(&replica.node).filter(|presence| presence.incarnation == replica.incarnation)
    }

    pub fn is_alive(&self, replica: &ReplicaId) -> bool {
        self.host(replica).is_some()
    }

    pub fn met(&self, replica: &ReplicaId) -> Option<Instant> {
        self.host(replica).map(|presence| presence.met)
    }

    pub fn may_lead(&self, replica: &ReplicaId) -> bool {
        self.host(replica).is_some_and(|presence| !presence.leaving)
    }

    /// Whether it leads only for want of another.
    pub fn is_set_aside(&self, replica: &ReplicaId) -> bool {
        self.host(replica).is_some_and(|presence| presence.disk_is_slow || presence.in_maintenance)
    }

    /// The lowest goes first: the voters in the order of their placement, with those that are set aside last.
    pub fn turn_to_lead(&self, replica: &ReplicaId, voters: &[ReplicaId]) -> (bool, usize) {
        (self.is_set_aside(replica), voters.iter().take_while(|voter| *voter != replica).count())
    }

    /// Release 0.1.0 knows nothing of that, and would hand a Raft group straight back to a node that is set aside.
    pub fn respects_setting_aside(&self, replica: &ReplicaId) -> bool {
        self.host(replica).is_some_and(|presence| presence.newest_level >= FeatureLevel::V2)
    }

    pub fn has_slow_disk(&self, replica: &ReplicaId) -> bool {
        self.host(replica).is_some_and(|presence| presence.disk_is_slow)
    }

    pub fn is_damaged(&self, replica: &ReplicaId, log: LogId) -> bool {
        self.host(replica).is_some_and(|presence| presence.damaged.contains(&log))
    }

    pub fn session(&self, replica: &ReplicaId) -> Option<Arc<Session>> {
        self.host(replica)?.session.clone()
    }
}

pub struct Peers {
    pub me: NodeId,
    pub identity: Arc<NodeIdentity>,
    pub disks: Disks,
    pub delays: Delays,
    pub clocks: Clocks,
    /// The nodes that the metadata has in maintenance. Taken before `reachable`.
    maintenance: Mutex<BTreeSet<NodeId>>,
    /// Of this node.
    pub damaged_logs: watch::Receiver<BTreeSet<LogId>>,
    pub throttle: Throttle,
    pub reachable: watch::Sender<Reachable>,
    pub leader_table: LeaderTable,
    /// The operator's word on where a node is. It outranks what the node says of itself.
    configured: BTreeMap<NodeId, Address>,
    /// Where each dialer calls. Touching one makes it try again at once.
    dialers: Mutex<BTreeMap<NodeId, watch::Sender<Whereabouts>>>,
    tls: Option<NodeTls>,
    /// One dialer for each peer.
    pub tasks: Tasks,
}

impl Peers {
    pub fn new(
        identity: Arc<NodeIdentity>,
        clocks: Clocks,
        move_rate: u64,
        configured: BTreeMap<NodeId, Address>,
        tls: Option<NodeTls>,
    ) -> Arc<Self> {
        let me = identity.node();
        let damaged_logs = identity.storage.damaged_logs();
        let myself = Presence {
            damaged: Arc::new(damaged_logs.borrow().clone()),
            incarnation: identity.incarnation(),
            newest_level: FeatureLevel::NEWEST,
            leaving: false,
            disk_is_slow: false,
            in_maintenance: false,
            met: host::now(),
            session: None,
        };
        let reachable = watch::Sender::new(Reachable([(me, myself)].into()));
        let (leader_table, disks, throttle) = (LeaderTable::new(me), Disks::default(), Throttle::new(move_rate));
        let peers = Arc::new(Self {
            me,
            identity,
            disks,
            delays: Delays::default(),
            clocks,
            maintenance: Mutex::default(),
            damaged_logs,
            throttle,
            reachable,
            leader_table,
            configured,
            dialers: Mutex::default(),
            tls,
            tasks: Tasks::default(),
        });
        peers.configured.iter().for_each(|(node, address)| peers.locate(*node, address));
        peers
    }

    /// A node that a log's acknowledgements wait for, and that has no room for records.
    pub fn full_node_of(&self, log: LogId) -> Option<NodeId> {
        let disks = Some(&self.disks).filter(|disks| disks.any_full())?;
        self.leader_table.leader(log)?.in_sync.iter().copied().find(|node| disks.is_full(*node))
    }

    /// Keeps a session with `node` from now on.
    pub fn locate(self: &Arc<Self>, node: NodeId, address: &Address) {
        if node == self.me {
            return;
        }
        let address = self.configured.get(&node).unwrap_or(address);
        let mut dialers = self.dialers.lock();
        let dialer = dialers.entry(node).or_insert_with(|| {
            let (dialer, addresses) = watch::channel(Whereabouts { known: address.clone(), claimed: None });
            self.tasks.spawn("dialer", dialer::run(self.clone(), node, addresses));
            dialer
        });
        dialer.send_if_modified(|current| std::mem::replace(&mut current.known, address.clone()) != *address);
    }

    /// A peer has dialed this node, so it is worth dialing back now.
    fn heard_from(self: &Arc<Self>, hello: &Hello) {
        let node = NodeId(hello.node);
        let claimed = hello.address.parse().ok().filter(|_| !self.configured.contains_key(&node));
        let known =
            self.dialers.lock().get(&node).map(|it| it.send_modify(|it| it.claimed = claimed.clone())).is_some();
        // It had lost sight of this node, and may have voted for other leaders. This makes ours check.
        self.reachable
            .send_modify(|reachable| reachable.0.get_mut(&node).into_iter().for_each(|it| it.met = host::now()));
        if let (false, Some(address)) = (known, claimed) {
            self.locate(node, &address);
        }
    }

    fn add(&self, node: NodeId, presence: Presence) {
        let maintenance = self.maintenance.lock();
        let presence = Presence { in_maintenance: maintenance.contains(&node), ..presence };
        self.leader_table.forget_wanted();
        self.reachable.send_modify(|reachable| drop(reachable.0.insert(node, presence)));
    }

    /// Returns whether it was reachable. Whoever sees that it is gone finds its claims gone too.
    fn remove(&self, node: NodeId) -> bool {
        self.reachable.send_if_modified(|reachable| {
            reachable.0.remove(&node).inspect(|_| self.leader_table.forget(node)).is_some()
        })
    }

    pub fn set_leaving(&self, node: NodeId, leaving: bool) {
        self.set_flag(node, |presence| &mut presence.leaving, leaving);
    }

    /// Returns whether that is news.
    pub fn set_disk_is_slow(&self, node: NodeId, is_slow: bool) -> bool {
        self.set_flag(node, |presence| &mut presence.disk_is_slow, is_slow)
    }

    pub fn set_maintenance(&self, nodes: &BTreeSet<NodeId>) {
        let mut maintenance = self.maintenance.lock();
        for node in maintenance.symmetric_difference(nodes) {
            self.set_flag(*node, |presence| &mut presence.in_maintenance, nodes.contains(node));
        }
        maintenance.clone_from(nodes);
    }

    fn set_flag(&self, node: NodeId, flag: fn(&mut Presence) -> &mut bool, value: bool) -> bool {
        let change = |presence: &mut Presence| std::mem::replace(flag(presence), value) != value;
        self.reachable.send_if_modified(|reachable| reachable.0.get_mut(&node).is_some_and(change))
    }

    pub fn set_damaged(&self, node: NodeId, logs: BTreeSet<LogId>) {
        self.reachable.send_if_modified(|reachable| {
            let changed = reachable.0.get_mut(&node).filter(|presence| *presence.damaged != logs);
            changed.map(|presence| presence.damaged = Arc::new(logs)).is_some()
        });
    }

    /// This node's own.
    pub fn presence(&self) -> Presence {
        self.reachable.borrow().0[&self.me].clone()
    }
}
