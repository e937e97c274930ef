//! One replica of one Raft group, as a part uses it.

mod asleep;
mod claim;
mod core;
mod divergence;
mod inbound;
mod leadership;
mod mending;
mod outbound;
mod piggyback;
mod pipeline;
mod sleep;
mod supervisor;
mod voting;

use std::{
    any::Any,
    io,
    marker::PhantomData,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use bytes::Bytes;
use flotilla_base::{FeatureLevel, LogIndex, Placement, ReplicaId};
use flotilla_storage::Log;
use tokio::sync::{oneshot, watch};

use crate::{ClusterTime, store::Applier, types::Types};

pub(crate) use self::{core::Core, sleep::Sleepers};
use self::{core::LeaderState, pipeline::Request, sleep::Urge};
use crate::{Inspection, Refusal, Result, StateMachine};

type Raft = openraft::Raft<Types, Applier>;

const SAME_MACHINE: &str = "a group is opened with the machine that its handle names";

/// An entry to add to a group's log.
#[derive(Default)]
pub struct Proposal {
    /// For the state machine.
    pub command: Bytes,
    /// Stored and replicated with the command, and never interpreted.
    pub payload: Bytes,
    /// How many replicas must have it for it to be acknowledged. A majority is needed in any case.
    pub min_in_sync: usize,
    /// Held until the entry is done with, even if the proposer stops waiting.
    pub budget: Option<Budget>,
    /// Its payload is taken even if a replica's disk is down to its reserve.
    pub may_use_reserve: bool,
}

/// Whatever gives a proposal's memory back when it is dropped.
pub type Budget = Box<dyn Send + Sync>;

/// A ready leader's group, as of its last acknowledged proposal. Changes of membership may follow that in the log.
pub struct Lead<M: StateMachine> {
    /// The term in which it took the group over, as [`crate::Committed`] has it.
    pub term: u64,
    pub index: LogIndex,
    pub view: Arc<M::View>,
}

pub struct RaftGroup<M> {
    core: Arc<Core>,
    machine: PhantomData<fn() -> M>,
}

impl<M> Clone for RaftGroup<M> {
    fn clone(&self) -> Self {
        Self { core: self.core.clone(), machine: PhantomData }
    }
}

impl<M: StateMachine> RaftGroup<M> {
    pub(crate) fn new(core: Arc<Core>) -> Self {
        Self { core, machine: PhantomData }
    }

    pub fn log(&self) -> &Log {
        &self.core.replica.log
    }

    pub fn replica(&self) -> ReplicaId {
        self.core.replica.id
    }

    /// What this replica holds, committed or not, once it has taken in all that its peers have sent.
    pub async fn inspect(&self) -> io::Result<Inspection<M>> {
        if let Some(raft) = self.core.woken_raft().await {
            raft.with_raft_state(|_| ()).await.map_err(io::Error::other)?;
        }
        self.core.replica.inspect().await
    }

    /// Queues an entry behind those proposed before it, and returns what waits for its acknowledgement.
    pub fn propose(
        &self,
        proposal: Proposal,
    ) -> Result<impl Future<Output = Result<M::Outcome, Refusal>> + use<M>, Refusal> {
        let in_sync = self.core.leader_state.borrow().as_ref().ok_or(Refusal::NotLeader)?.in_sync;
        if in_sync < proposal.min_in_sync {
            // A sleeping leader may have yet to take back a replica that has returned.
            self.core.urge(Urge::Hurry);
            return Err(Refusal::TooFewInSync { in_sync });
        }
        if !proposal.payload.is_empty()
            && !proposal.may_use_reserve
            && let Some(node) = self.core.peers.full_node_of(self.core.id())
        {
            return Err(Refusal::DiskFull { node });
        }
        let (reply, replied) = oneshot::channel();
        self.core.requests.send(Box::new(Request { proposal, reply })).map_err(|_| Refusal::NotLeader)?;
        Ok(async { Ok(*replied.await.unwrap_or(Err(Refusal::OutcomeUnknown))?.downcast().expect(SAME_MACHINE)) })
    }

    /// `None` unless this replica leads the group and is ready.
    pub fn lead(&self) -> Option<Lead<M>> {
        self.core.leader_state.borrow().as_ref().map(Self::typed)
    }

    /// Waits until [`Self::lead`] is something that `wanted` accepts.
    pub async fn wait_for_lead(&self, mut wanted: impl FnMut(Option<Lead<M>>) -> bool) {
        let _ = self
            .core
            .leader_state
            .subscribe()
            .wait_for(|leader_state| wanted(leader_state.as_ref().map(Self::typed)))
            .await;
    }

    /// Like [`Self::lead`], after checking with a majority that no other replica has taken over.
    pub async fn confirmed_lead(&self) -> Option<Lead<M>> {
        let (term, asleep_in) = self.core.leader_state.borrow().as_ref().map(|it| (it.epoch, it.asleep_in))?;
        let is_confirmed = match asleep_in {
            Some(asleep_in) if self.core.has_latest_term(asleep_in).await => true,
            _ => self.core.confirm_awake().await,
        };
        self.lead().filter(|lead| is_confirmed && lead.term == term)
    }

    /// Reads this replica's state, and the number of entries that it covers. On a follower it may be old, and on a
    /// leader it may hold what is not acknowledged yet.
    pub fn read<T>(&self, read: impl FnOnce(&M, u64) -> T) -> T {
        let state = self.core.replica.state.read();
        read((&*state.machine as &dyn Any).downcast_ref().expect(SAME_MACHINE), state.next_index())
    }

    /// Waits until this replica has applied at least this many entries.
    pub async fn wait_applied(&self, entries: u64) {
        let _ = self.core.replica.applied.subscribe().wait_for(|applied| *applied >= entries).await;
    }

    /// Makes sure that no restart will see an earlier state than the present one.
    pub async fn checkpoint(&self) -> Result<()> {
        Ok(self.core.replica.save_all().await?)
    }

    /// Says where the group belongs. Whichever replica leads will change the membership to match.
    pub fn place(&self, placement: &Placement) {
        let is_newer = self.core.placement.send_if_modified(|current| {
            let is_newer = placement.version > current.version;
            if is_newer {
                *current = placement.clone();
            }
            is_newer
        });
        if is_newer {
            self.core.nudge();
        }
    }

    /// Says how many replicas its proposals need, so that a slow one is not dropped below that.
    pub fn keep_in_sync(&self, replicas: usize) {
        if self.core.min_in_sync.swap(replicas, Relaxed) != replicas {
            // This makes a leader look at its in-sync set again.
            self.core.placement.send_modify(|_| {});
            self.core.nudge();
        }
    }

    /// Says that the log's compacted section has released more entries, which can now be purged.
    pub fn purge_released(&self) {
        self.core.replica.trimmed.notify_one();
        self.core.nudge();
    }

    /// The level whose rules apply to a proposal that is made now. The state may have yet to reach it.
    pub fn level(&self) -> FeatureLevel {
        self.core.peers.identity.level.get()
    }

    /// See [`crate::Node::time`].
    pub fn time(&self) -> ClusterTime {
        self.core.peers.clocks.time()
    }

    /// Fires when the agreed time has jumped, and a wait for a date has to be worked out again.
    pub fn time_jumps(&self) -> watch::Receiver<()> {
        self.core.peers.clocks.jumped.subscribe()
    }

    /// Ready when the replica has been stopped or deleted.
    pub async fn stopped(&self) {
        self.core.stopping.cancelled().await;
    }

    fn typed(leader_state: &LeaderState) -> Lead<M> {
        Lead {
            term: leader_state.epoch,
            index: leader_state.index,
            view: leader_state.view.clone().downcast().expect(SAME_MACHINE),
        }
    }
}
