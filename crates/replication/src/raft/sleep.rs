//! Whether a replica is awake, what wakes it, and when it may sleep.
//!
//! A sleeping replica has no instance of openraft. To Raft, a sleep is a clean restart, so each replica sleeps and wakes by
//! itself. A request that finds one asleep is held until it has woken. `raft/asleep.rs` has what it does meanwhile.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use flotilla_base::{FeatureLevel, LogId, ReplicaId};
use flotilla_host::{self as host, Instant};
use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{
    sync::{self, Semaphore, oneshot},
    time,
};

use super::{Core, Raft};
use crate::{
    leader::idleness::Idleness,
    timing,
    types::{self, Vote},
    wire::{self, History, HistoryRequest, RaftRequest, raft_request::Body, response},
};

/// How many replicas may be in the middle of waking for clients, and how many more for the cluster's own work.
const URGENT_TURNS: usize = 64;
pub(super) const TURNS: usize = 32;
/// With more replicas awake than this, a node is crowded, and lets fewer linger.
const CROWD: usize = 2048;

/// What all the replicas of a node share.
pub struct Sleepers {
    /// Only these are looked at for elections and checkpoints.
    awake: Mutex<BTreeMap<LogId, Arc<Core>>>,
    /// Each replica that a client waits for takes one of these turns to wake, and so never queues behind the others.
    pub(super) urgent_turns: Semaphore,
    pub(super) turns: Semaphore,
    /// Held while waiting for `turns`. Until this time, the node counts as one that takes records.
    pub(super) queue: sync::Mutex<Option<Instant>>,
    pub wakes: AtomicU64,
}

impl Default for Sleepers {
    fn default() -> Self {
        let (awake, queue, wakes) = Default::default();
        let [urgent_turns, turns] = [URGENT_TURNS, TURNS].map(Semaphore::new);
        Self { awake, urgent_turns, turns, queue, wakes }
    }
}

impl Sleepers {
    pub fn awake(&self) -> Vec<Arc<Core>> {
        self.awake.lock().values().cloned().collect()
    }

    pub fn count_awake(&self) -> usize {
        self.awake.lock().len()
    }

    fn is_crowded(&self) -> bool {
        self.count_awake() > CROWD
    }
}

/// Counts a replica as awake until it is dropped.
pub(super) struct Awake<'a>(&'a Core);

impl<'a> Awake<'a> {
    pub fn new(core: &'a Arc<Core>) -> Self {
        core.sleepers.awake.lock().insert(core.id(), core.clone());
        Self(core)
    }
}

impl Drop for Awake<'_> {
    fn drop(&mut self) {
        self.0.sleepers.awake.lock().remove(&self.0.id());
    }
}

/// What is asked of a sleeping replica, from least to most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urge {
    #[default]
    None,
    /// If it has work to do, a client is waiting for that.
    Hurry,
    /// A client needs its Raft.
    Wake,
    /// Another replica does, or an operator. It takes no turn, because the other replica has taken one.
    WakeAtOnce,
}

/// A request, and the way to hand over what waits for its answer.
pub(super) type Held = (RaftRequest, oneshot::Sender<BoxFuture<'static, response::Body>>);

pub(super) struct Sleep {
    pub idleness: Idleness,
    pub urge: Urge,
    /// The requests that wait for it to wake, in order. `None` while it is awake.
    pub held: Option<Vec<Held>>,
    /// Each request that is being answered holds a clone.
    pub open_requests: Arc<()>,
}

impl Sleep {
    pub fn new(is_asleep: bool) -> Self {
        let (idleness, held) = (Idleness::new(host::now()), is_asleep.then(Vec::new));
        Self { idleness, urge: Urge::None, held, open_requests: Arc::default() }
    }
}

impl Core {
    /// Has a sleeping replica look at whether it has work to do.
    pub fn nudge(&self) {
        self.alarm.notify_one();
    }

    /// Only a greater urge is news. A repeated one would cost the replica its place in the queue for a turn.
    pub(super) fn urge(&self, urge: Urge) {
        let mut sleep = self.sleep.lock();
        if sleep.held.is_none() {
            sleep.idleness.note_activity(host::now());
        } else if urge > sleep.urge {
            sleep.urge = urge;
            self.nudge();
        }
    }

    pub(super) fn note_activity(&self) {
        self.sleep.lock().idleness.note_activity(host::now());
    }

    /// Whether it is awake for more than the cluster's own work.
    pub fn is_in_demand(&self) -> bool {
        let is_used = !self.sleep.lock().idleness.is_unused();
        is_used || !self.id().is_partition() || self.peers.leader_table.wanted_since(self.id()).is_some()
    }

    fn sleeps_at(&self, idleness: Idleness) -> Instant {
        idleness.sleeps_at(self.own_delay(), self.sleepers.is_crowded())
    }

    /// Begins to hold requests back, unless the replica has been busy or has work left. Its Raft may be stopped then.
    pub(super) fn try_to_fall_asleep(&self) -> bool {
        let idleness = self.sleep.lock().idleness;
        if self.sleeps_at(idleness) > host::now() || !self.replica.is_at_rest() {
            return false;
        }
        let mut sleep = self.sleep.lock();
        let is_unasked = Arc::strong_count(&sleep.open_requests) == 1 && sleep.idleness == idleness;
        if is_unasked {
            sleep.idleness.note_sleep();
            (sleep.held, sleep.urge) = (Some(Vec::new()), Urge::None);
        }
        is_unasked
    }

    /// Fires [`Core::drowsy`] whenever the replica has been idle for long enough. If that does not put it to sleep, it
    /// tries ever less often.
    pub(super) async fn watch_idleness(&self, raft: &Raft) {
        let (shortest, longest) = timing::SLEEP_RETRY;
        let mut pause = shortest;
        while self.id().is_partition() {
            let idleness = self.sleep.lock().idleness;
            let sleeps_at = self.sleeps_at(idleness);
            if sleeps_at > host::now() {
                pause = shortest;
                time::sleep_until(sleeps_at.min(host::now() + longest)).await;
                continue;
            }
            let leads = self.leader_state.borrow().is_some();
            if !leads || (self.may_leave_followers(raft).await && self.sleep.lock().idleness == idleness) {
                self.drowsy.notify_waiters();
            }
            time::sleep(pause).await;
            pause = longest.min(pause * 2);
        }
        std::future::pending().await
    }

    /// A follower that had yet to hear of the last commit would not learn of it before the next write.
    async fn may_leave_followers(&self, raft: &Raft) -> bool {
        // Release 0.1.0 would take each election that wakes a leader for a new leader epoch.
        if self.replica.state.read().level < FeatureLevel::V2 {
            return false;
        }
        let (applied, mut histories) = (*self.replica.applied.borrow(), self.ask_for_histories());
        while let Some((member, history)) = histories.next().await {
            let is_behind = history.and_then(|it| it.applied).is_none_or(|last| last.index + 1 < applied);
            if is_behind && !self.may_leave_behind(&member) {
                let _ = raft.trigger().heartbeat().await;
                return false;
            }
        }
        true
    }

    /// Otherwise one disk that hangs would keep every leader awake that has once been woken. The member catches up when its
    /// disk is well again, which wakes the leader.
    pub(super) fn may_leave_behind(&self, member: &ReplicaId) -> bool {
        let has_slow_disk = self.peers.reachable.borrow().has_slow_disk(member);
        let is_in_sync = self.replica.state.read().assignment.in_sync.contains(member);
        has_slow_disk && !is_in_sync && self.sleepers.is_crowded()
    }

    /// Replicas on a disk that hangs cannot go back to sleep, so its node lets other replicas wake only so many.
    pub(super) fn has_room_to_wake(&self) -> bool {
        !self.sleepers.is_crowded() || !self.peers.reachable.borrow().has_slow_disk(&self.replica.id)
    }

    /// Whether a majority says that it has voted in no later term. It wakes no replica, so that a tool that asks for the
    /// end of every partition costs little.
    pub(super) async fn has_latest_term(&self, term: u64) -> bool {
        let (membership, mut agreed) = (self.replica.applied_or_first_membership(), vec![self.replica.id]);
        let mut histories = self.ask_for_histories();
        while !types::has_majority(&membership, |replica| agreed.contains(replica)) {
            let Some((replica, history)) = histories.next().await else { return false };
            agreed.extend(history.filter(|history| history.voted <= term).map(|_| replica));
        }
        self.replica.term.load(Relaxed) <= term
    }

    /// Asks the other members that are alive.
    fn ask_for_histories(&self) -> FuturesUnordered<impl Future<Output = (ReplicaId, Option<History>)>> {
        let members = Vec::from_iter(self.replica.applied_or_first_membership().nodes().map(|(member, ())| *member));
        let vote = Vote::new_committed(self.replica.term.load(Relaxed), self.replica.id);
        let (patience, reachable) = (timing::CONFIRMATION.given(self.delay()), self.peers.reachable.borrow());
        let ask = |member| {
            let request = wire::raft_request_to(self.id(), &member, Some(&vote), Body::History(HistoryRequest {}));
            let asking = time::timeout(patience, reachable.session(&member)?.control.send(request, None));
            Some(async move {
                let Ok(Ok(response::Body::History(history))) = asking.await else { return (member, None) };
                (member, Some(history))
            })
        };
        members.into_iter().filter_map(ask).collect()
    }
}
