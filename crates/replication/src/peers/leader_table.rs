//! Who leads each group. Every node tells its peers what it leads, so a change of leader needs no controller.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Weak},
};

use flotilla_base::{LogId, NodeId};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, watch};

use crate::wire::{Claim, Pong};

/// A node's claim to lead a group.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Leader {
    pub node: NodeId,
    pub term: u64,
    /// False while it is taking or handing over the group, and refuses reads and writes.
    pub ready: bool,
    pub in_sync: Arc<[NodeId]>,
    /// The last version of the placement that the group has committed.
    pub placement: u32,
    /// The group's members are exactly those of that version.
    pub settled: bool,
    /// The nodes whose replicas hold another history than the leader's. They stay out of sync until a person acts.
    pub diverged: Vec<NodeId>,
}

/// The claims of this node that one peer has yet to hear.
#[derive(Default)]
pub struct Feed {
    unsent: Mutex<HashSet<LogId>>,
    pub news: Notify,
}

pub struct LeaderTable {
    me: NodeId,
    /// Of reachable nodes only.
    by_node: RwLock<BTreeMap<NodeId, HashMap<LogId, Leader>>>,
    feeds: Mutex<Vec<Weak<Feed>>>,
    pub changed: watch::Sender<()>,
}

impl LeaderTable {
    pub fn new(me: NodeId) -> Self {
        Self { me, by_node: RwLock::default(), feeds: Mutex::default(), changed: watch::Sender::default() }
    }

    /// A deposed leader may not know it yet, so the highest term wins.
    pub fn leader(&self, log: LogId) -> Option<Leader> {
        self.by_node.read().values().filter_map(|claims| claims.get(&log)).max_by_key(|claim| claim.term).cloned()
    }

    /// The groups that this node leads.
    pub fn own(&self) -> Vec<LogId> {
        self.by_node.read().get(&self.me).map(|claims| claims.keys().copied().collect()).unwrap_or_default()
    }

    /// Makes, changes or releases a claim of this node.
    pub fn set(&self, log: LogId, claim: Option<Leader>) {
        let mut by_node = self.by_node.write();
        let own = by_node.entry(self.me).or_default();
        match claim {
            Some(claim) => own.insert(log, claim),
            None => own.remove(&log),
        };
        drop(by_node);
        for feed in self.feeds.lock().iter().filter_map(Weak::upgrade) {
            feed.unsent.lock().insert(log);
            feed.news.notify_one();
        }
        self.changed.send_replace(());
    }

    pub(super) fn feed(&self) -> Arc<Feed> {
        let feed = Arc::new(Feed::default());
        let mut feeds = self.feeds.lock();
        feeds.retain(|feed| feed.strong_count() > 0);
        feeds.push(Arc::downgrade(&feed));
        feed.unsent.lock().extend(self.own());
        feed.news.notify_one();
        feed
    }

    pub(super) fn drain(&self, feed: &Feed) -> Pong {
        let unsent = std::mem::take(&mut *feed.unsent.lock());
        let (by_node, mut pong) = (self.by_node.read(), Pong::default());
        for log in unsent {
            match by_node.get(&self.me).and_then(|own| own.get(&log)) {
                Some(&Leader { term, ready, ref in_sync, placement, settled, ref diverged, .. }) => {
                    let diverged = diverged.iter().map(|node| node.0).collect();
                    let in_sync = in_sync.iter().map(|node| node.0).collect();
                    pong.claims.push(Claim { log: log.0, term, ready, in_sync, placement, settled, diverged });
                }
                None => pong.released.push(log.0),
            }
        }
        pong
    }

    pub(super) fn merge(&self, node: NodeId, pong: Pong) {
        if pong.claims.is_empty() && pong.released.is_empty() {
            return;
        }
        let mut by_node = self.by_node.write();
        let theirs = by_node.entry(node).or_default();
        for log in pong.released {
            theirs.remove(&LogId(log));
        }
        for Claim { log, term, ready, in_sync, placement, settled, diverged } in pong.claims {
            let diverged = diverged.into_iter().map(NodeId).collect();
            let in_sync = in_sync.into_iter().map(NodeId).collect();
            theirs.insert(LogId(log), Leader { node, term, ready, in_sync, placement, settled, diverged });
        }
        drop(by_node);
        self.changed.send_replace(());
    }

    pub(super) fn forget(&self, node: NodeId) {
        self.by_node.write().remove(&node);
        self.changed.send_replace(());
    }
}
