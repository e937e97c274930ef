//! What the parts of a running replica share. It outlives any one instance of openraft.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicUsize},
    },
    time::Duration,
};

use flotilla_base::{LogId, LogIndex, Placement};
use flotilla_host as host;
use flotilla_storage::Flush;
use openraft::{ReadPolicy, raft::linearizable_read::LinearizerOption};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::{
    Raft,
    divergence::Comparisons,
    pipeline::Request,
    sleep::{Sleep, Sleepers, Urge},
    supervisor,
    voting::Loyalty,
};
use crate::{
    machine::AnyView,
    peers::{Peers, Reachable},
    store::Replica,
    timing,
};

/// What a ready leader has acknowledged.
#[derive(Clone)]
pub struct LeaderState {
    /// The term in which it took the group over.
    pub epoch: u64,
    /// The term in which it has fallen asleep, until it has woken and acknowledged an entry.
    pub asleep_in: Option<u64>,
    pub index: LogIndex,
    pub view: AnyView,
    pub in_sync: usize,
}

#[derive(Clone)]
pub enum Phase {
    Starting,
    Running(Raft),
    /// Until its Raft runs again.
    Asleep,
    Failed(String),
    /// It has failed with a damaged segment, and starts once that has been mended.
    Damaged,
    Stopped,
}

pub struct Core {
    pub replica: Arc<Replica>,
    pub(super) peers: Arc<Peers>,
    pub(super) phase: watch::Sender<Phase>,
    pub(super) leader_state: watch::Sender<Option<LeaderState>>,
    /// The latest that the broker knows of.
    pub(super) placement: watch::Sender<Placement>,
    /// Bounded by the budgets that the proposals carry.
    pub(super) requests: mpsc::UnboundedSender<Box<Request>>,
    /// A slow replica is kept in sync if there would otherwise be fewer than this.
    pub(super) min_in_sync: AtomicUsize,
    pub(super) loyalty: Arc<Mutex<Loyalty>>,
    /// Since the last that succeeded. Each stops the group for a moment.
    pub(super) failed_handovers: AtomicU32,
    /// The term in which this replica is to take its group by force, until it has.
    pub(super) forced_term: watch::Sender<Option<u64>>,
    pub(super) comparisons: Arc<Comparisons>,
    pub(super) sleepers: Arc<Sleepers>,
    pub(super) sleep: Mutex<Sleep>,
    /// Fires when the replica may have a reason to wake.
    pub(super) alarm: Notify,
    /// Fires when it has been idle for long enough to sleep.
    pub(super) drowsy: Notify,
    /// It is also cancelled with the node's own tasks.
    pub(super) stopping: CancellationToken,
}

impl Core {
    /// A partition's replica begins asleep. Its log must be on disk.
    pub fn start(replica: Replica, peers: Arc<Peers>, sleepers: Arc<Sleepers>) -> Arc<Self> {
        let is_asleep = replica.log.id().is_partition();
        replica.log.expect_readers(false);
        let (requests, inbox) = mpsc::unbounded_channel();
        let placement = watch::Sender::new(replica.state.read().assignment.placement.clone());
        let core = Arc::new(Self {
            replica: Arc::new(replica),
            stopping: peers.tasks.cancellation(),
            peers,
            phase: watch::Sender::new(if is_asleep { Phase::Asleep } else { Phase::Starting }),
            leader_state: watch::Sender::default(),
            placement,
            requests,
            min_in_sync: AtomicUsize::new(0),
            loyalty: Arc::default(),
            failed_handovers: AtomicU32::new(0),
            forced_term: watch::Sender::default(),
            comparisons: Arc::default(),
            sleepers,
            sleep: Mutex::new(Sleep::new(is_asleep)),
            alarm: Notify::new(),
            drowsy: Notify::new(),
        });
        host::spawn_detached(supervisor::run(core.clone(), inbox));
        core
    }

    pub async fn started(&self) -> Result<(), String> {
        match self.phase.subscribe().wait_for(|phase| !matches!(phase, Phase::Starting)).await.as_deref() {
            Ok(Phase::Failed(cause)) => Err(cause.clone()),
            _ => Ok(()),
        }
    }

    pub async fn force_membership(&self, term: u64) {
        if !self.replica.has_applied_term(term) {
            self.forced_term.send_replace(Some(term));
            self.urge(Urge::WakeAtOnce);
            let _ = self.forced_term.subscribe().wait_for(Option::is_none).await;
            if self.started().await.is_ok() {
                self.campaign();
            }
        }
    }

    /// When this returns, nothing writes to the replica's log any more.
    pub async fn stop(&self) {
        self.stopping.cancel();
        let _ = self.phase.subscribe().wait_for(|phase| matches!(phase, Phase::Stopped)).await;
    }

    pub fn id(&self) -> LogId {
        self.replica.log.id()
    }

    pub(super) fn raft(&self) -> Option<Raft> {
        match &*self.phase.borrow() {
            Phase::Running(raft) => Some(raft.clone()),
            _ => None,
        }
    }

    /// The same, once it has taken in any requests that are held for it.
    pub(super) async fn woken_raft(&self) -> Option<Raft> {
        let is_waking = || self.sleep.lock().held.as_ref().is_some_and(|held| !held.is_empty());
        let mut phase = self.phase.subscribe();
        while is_waking() && phase.changed().await.is_ok() {}
        self.raft()
    }

    pub fn unapplied(&self) -> u64 {
        self.replica.log.indexes().end.0.saturating_sub(*self.replica.applied.borrow())
    }

    /// Whether it has entries to apply. A new group's first does not count, since only its first write commits that.
    pub(super) fn has_backlog(&self) -> bool {
        self.unapplied() > 0 && !self.is_new()
    }

    /// Whether the group has never had a leader, as far as this replica knows.
    pub fn is_new(&self) -> bool {
        self.replica.log.indexes().end <= LogIndex(1) && *self.replica.applied.borrow() == 0
    }

    /// How long the fastest majority of its voters takes to sync something and say so.
    pub fn delay(&self) -> Duration {
        self.peers.delays.of_majority(self.placement.borrow().voters.iter().map(|voter| voter.node))
    }

    /// The same, for work that this replica has to take part in.
    pub fn own_delay(&self) -> Duration {
        self.delay().max(self.peers.delays.of(self.peers.me).unwrap_or_default())
    }

    /// Has a majority confirm that this replica leads, and applies all that is committed.
    pub(super) async fn confirm_leadership(&self, raft: &Raft) -> bool {
        let patience = timing::CONFIRMATION.given(self.delay());
        raft.ensure_linearizable(LinearizerOption::from(ReadPolicy::ReadIndex).with_wait_timeout(patience))
            .await
            .is_ok()
    }

    /// The same, but it first wakes a sleeping leader.
    pub(super) async fn confirm_awake(&self) -> bool {
        self.urge(Urge::Wake);
        let is_awake = |state: &Option<LeaderState>| state.as_ref().is_none_or(|state| state.asleep_in.is_none());
        let _ = self.leader_state.subscribe().wait_for(is_awake).await;
        let Some(raft) = self.raft() else { return false };
        self.confirm_leadership(&raft).await
    }

    /// Whether the group can go on without this replica.
    pub fn has_successor(&self) -> bool {
        self.has_successor_among(&self.peers.reachable.borrow())
    }

    pub(super) fn has_successor_among(&self, reachable: &Reachable) -> bool {
        let (membership, state) = (self.replica.applied_or_first_membership(), self.replica.state.read());
        let is_heir = |replica: &_| *replica != self.replica.id && reachable.may_lead(replica);
        membership.voter_ids().any(|voter| is_heir(&voter) && state.assignment.in_sync.contains(&voter))
    }

    /// Starts a snapshot and a checkpoint, if they are due.
    pub fn tidy(&self) -> Option<Flush> {
        self.replica.receiving.drop_abandoned();
        self.snapshot_if_due();
        self.replica.checkpoint_if_due()
    }

    pub(super) fn snapshot_if_due(&self) {
        if self.replica.snapshot_is_due()
            && let Some(raft) = self.raft()
        {
            let replica = self.replica.clone();
            host::spawn_detached(async move {
                // A snapshot is built from the entries' headers, and Raft would stop if one could not be read.
                if replica.log.damage().is_empty() || replica.build_snapshot().await.is_ok() {
                    let _ = raft.trigger().snapshot().await;
                }
            });
        }
    }
}
