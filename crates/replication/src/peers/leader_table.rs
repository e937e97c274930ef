//! Who leads each group. Every node tells its peers what it leads, so a change of leader needs no controller.

use std::{
    collections::{BTreeMap, HashMap, HashSet, hash_map::Entry},
    sync::{Arc, Weak},
};

use flotilla_base::{LogId, NodeId};
use flotilla_host::{self as host, Instant};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, watch};

use crate::{
    timing,
    wire::{Claim, Pong},
};

/// A node's claim to lead a group.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Leader {
    pub node: NodeId,
    pub term: u64,
    /// The term in which it took the group over. Waking from sleep raises only `term`, so clients see this one.
    pub epoch: u64,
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
    wanted: Mutex<HashSet<LogId>>,
    pub news: Notify,
}

pub struct LeaderTable {
    me: NodeId,
    /// Of reachable nodes only.
    by_node: RwLock<BTreeMap<NodeId, HashMap<LogId, Leader>>>,
    feeds: Mutex<Vec<Weak<Feed>>>,
    /// Since when a client of some node has been waiting for each group that nobody claims.
    wanted: Mutex<HashMap<LogId, Instant>>,
    /// The groups that a peer has released or that have become wanted, which a sleeping replica would not notice.
    alerts: Mutex<HashSet<LogId>>,
    alerted: Notify,
    /// Fires when some group may have come to need an election.
    pub vacated: Notify,
    pub changed: watch::Sender<()>,
}

impl LeaderTable {
    pub fn new(me: NodeId) -> Self {
        let (by_node, feeds, wanted, alerts, alerted, vacated, changed) = Default::default();
        Self { me, by_node, feeds, wanted, alerts, alerted, vacated, changed }
    }

    /// A deposed leader may not know it yet, so the highest term wins. One that wakes may claim its successor's.
    pub fn leader(&self, log: LogId) -> Option<Leader> {
        self.by_node
            .read()
            .values()
            .filter_map(|claims| claims.get(&log))
            .max_by_key(|claim| (claim.term, claim.epoch))
            .cloned()
    }

    /// The groups that this node leads.
    pub fn own(&self) -> Vec<LogId> {
        self.by_node.read().get(&self.me).map(|claims| claims.keys().copied().collect()).unwrap_or_default()
    }

    pub fn own_claim(&self, log: LogId) -> Option<Leader> {
        self.by_node.read().get(&self.me)?.get(&log).cloned()
    }

    /// Makes, changes or releases a claim of this node.
    pub fn set(&self, log: LogId, claim: Option<Leader>) {
        let mut by_node = self.by_node.write();
        let own = by_node.entry(self.me).or_default();
        if own.get(&log) == claim.as_ref() {
            return;
        }
        self.stop_wanting(log);
        match claim {
            Some(claim) => own.insert(log, claim),
            None => own.remove(&log).inspect(|_| self.vacated.notify_one()),
        };
        drop(by_node);
        for feed in self.feeds.lock().iter().filter_map(Weak::upgrade) {
            feed.unsent.lock().insert(log);
            feed.news.notify_one();
        }
        self.changed.send_replace(());
    }

    /// Tells every node that a client is waiting for a group, unless the group is claimed. Returns since when one has.
    ///
    /// It does so each time, because a node that had yet to lose the former leader will have ignored an earlier word.
    pub fn want(&self, log: LogId) -> Option<Instant> {
        if self.note_wanted(log) {
            for feed in self.feeds.lock().iter().filter_map(Weak::upgrade) {
                feed.wanted.lock().insert(log);
                feed.news.notify_one();
            }
        }
        self.wanted_since(log)
    }

    pub fn wanted_since(&self, log: LogId) -> Option<Instant> {
        self.wanted.lock().get(&log).copied()
    }

    pub fn stop_wanting(&self, log: LogId) {
        self.wanted.lock().remove(&log);
    }

    /// A group that has been deleted is never claimed again. If one still has clients, they will ask again.
    pub fn forget_long_wanted(&self) {
        self.wanted.lock().retain(|_, since| *since + timing::WANTED_LIFETIME > host::now());
    }

    /// Returns whether the group is unclaimed.
    fn note_wanted(&self, log: LogId) -> bool {
        let (by_node, mut wanted) = (self.by_node.read(), self.wanted.lock());
        let is_unclaimed = by_node.values().all(|claims| !claims.contains_key(&log));
        if is_unclaimed && let Entry::Vacant(place) = wanted.entry(log) {
            place.insert(host::now());
            self.alert(log);
        }
        is_unclaimed
    }

    fn alert(&self, log: LogId) {
        self.alerts.lock().insert(log);
        self.alerted.notify_one();
        self.vacated.notify_one();
    }

    pub async fn next_alerts(&self) -> HashSet<LogId> {
        self.alerted.notified().await;
        std::mem::take(&mut *self.alerts.lock())
    }

    /// A peer has come, so a group that could not get a leader may now be able to. Its clients will ask again.
    pub(super) fn forget_wanted(&self) {
        self.wanted.lock().clear();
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
        let wanted = std::mem::take(&mut *feed.wanted.lock()).into_iter().map(|log| log.0).collect();
        let (by_node, mut pong) = (self.by_node.read(), Pong { wanted, ..Pong::default() });
        for log in unsent {
            match by_node.get(&self.me).and_then(|own| own.get(&log)) {
                Some(&Leader { term, epoch, ready, ref in_sync, placement, settled, ref diverged, .. }) => {
                    let diverged = diverged.iter().map(|node| node.0).collect();
                    let in_sync = in_sync.iter().map(|node| node.0).collect();
                    let epoch = (epoch != term).then_some(epoch);
                    pong.claims.push(Claim { log: log.0, term, epoch, ready, in_sync, placement, settled, diverged });
                }
                None => pong.released.push(log.0),
            }
        }
        pong
    }

    pub(super) fn merge(&self, node: NodeId, pong: Pong) {
        if !pong.claims.is_empty() || !pong.released.is_empty() {
            self.merge_claims(node, pong.claims, pong.released);
        }
        pong.wanted.into_iter().for_each(|log| _ = self.note_wanted(LogId(log)));
    }

    fn merge_claims(&self, node: NodeId, claims: Vec<Claim>, released: Vec<u64>) {
        let mut by_node = self.by_node.write();
        let theirs = by_node.entry(node).or_default();
        for log in released.into_iter().map(LogId) {
            theirs.remove(&log);
            self.alert(log);
        }
        for Claim { log, term, epoch, ready, in_sync, placement, settled, diverged } in claims {
            let (log, epoch) = (LogId(log), epoch.unwrap_or(term));
            self.stop_wanting(log);
            let diverged = diverged.into_iter().map(NodeId).collect();
            let in_sync = in_sync.into_iter().map(NodeId).collect();
            theirs.insert(log, Leader { node, term, epoch, ready, in_sync, placement, settled, diverged });
        }
        drop(by_node);
        self.changed.send_replace(());
    }

    pub(super) fn forget(&self, node: NodeId) {
        self.by_node.write().remove(&node);
        self.changed.send_replace(());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_peer_that_loses_the_leader_late_still_hears_of_a_client_and_forgets_it_in_the_end() {
        let ([early, late], log) = ([2, 3].map(|node| LeaderTable::new(NodeId(node))), LogId(77));
        late.merge(NodeId(1), Pong { claims: vec![Claim { log: log.0, ..Claim::default() }], ..Pong::default() });
        let feed = early.feed();
        let ask = || {
            early.want(log);
            late.merge(NodeId(2), early.drain(&feed));
            late.forget_long_wanted();
            late.wanted_since(log)
        };
        assert_eq!(ask(), None);
        late.forget(NodeId(1));
        assert_eq!(ask(), Some(host::now()));

        tokio::time::advance(timing::WANTED_LIFETIME).await;
        late.forget_long_wanted();
        assert_eq!(late.wanted_since(log), None);
    }
}
