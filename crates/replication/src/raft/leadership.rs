//! One spell as a group's leader: taking over, acknowledging, keeping the assignment, and handing over.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use flotilla_base::{FeatureLevel, LogId, LogIndex, NodeId, ReplicaId};
use flotilla_host::{self as host, Instant};
use futures::{FutureExt, future::BoxFuture};
use openraft::{
    LogIdOptionExt, ServerState, async_runtime::WatchReceiver, metrics, type_config::alias::WatchReceiverOf,
};
use tokio::{sync::watch, time};

use super::{
    Raft,
    asleep::{SleepingLeader, Surroundings},
    claim::Claim,
    core::{Core, LeaderState},
    pipeline::{Deposed, Inbox, Item, Pipeline},
};
use crate::{
    Leader,
    leader::{
        acknowledgement::verdict,
        handover::{Action, Handover, Situation, Voter},
        in_sync::{InSync, Member},
        membership::{self, Next},
    },
    peers::Reachable,
    timing,
    types::{self, Assignment, StoredMembership, Types},
};

/// The most proposals in one submission to Raft.
const MAX_SUBMISSION: usize = 512;
/// A steady Raft group is reviewed this often while it is written to, since writes can crowd out its other events.
const STEADY_REVIEW: Duration = Duration::from_millis(50);
const MEMBERSHIP_RETRY: Duration = Duration::from_millis(200);

pub enum End<'a> {
    /// Another replica leads, or this one cannot reach a majority.
    Deposed,
    /// Raft refuses writes and will not recover by itself.
    Stuck,
    /// The group is idle, and Raft is to be stopped.
    Asleep(Box<SleepingLeader<'a>>),
}

/// Why a leader stops taking proposals.
enum Halt {
    Deposed,
    Stuck,
    Transfer(ReplicaId),
    Sleep(Surroundings),
}

impl From<Deposed> for Halt {
    fn from(_: Deposed) -> Self {
        Self::Deposed
    }
}

struct Leadership<'a, 'r> {
    /// First, so that it is withdrawn before any proposer hears of the end.
    claim: Claim<'a>,
    core: &'a Core,
    raft: &'r Raft,
    term: u64,
    /// The term in which this replica took the group over, which is an earlier one if it has slept since.
    epoch: u64,
    server: WatchReceiverOf<Types, metrics::RaftServerMetrics<Types>>,
    data: WatchReceiverOf<Types, metrics::RaftDataMetrics<Types>>,
    reachable: watch::Receiver<Reachable>,
    diverged: watch::Receiver<BTreeSet<ReplicaId>>,
    membership: Arc<StoredMembership>,
    pipeline: Pipeline,
    /// As last committed.
    assignment: Assignment,
    in_sync: InSync,
    /// The highest that the log has reached, or that is on its way there.
    level: FeatureLevel,
    /// `None` until the first entry of this spell has been acknowledged.
    leader_state: Option<LeaderState>,
    handover: Handover,
    membership_change: Option<BoxFuture<'r, ()>>,
    /// The version of the placement that the committed membership matches. Only a later one can change it again.
    settled: Option<u32>,
    /// Until then, a wake-up that only concerns writes needs no review. Each write causes several of those.
    steady_until: Option<Instant>,
}

/// A leader that has `slept` goes on from where it was, and refuses nothing meanwhile.
pub async fn run<'a>(
    core: &'a Core,
    raft: &Raft,
    inbox: &mut Inbox,
    term: u64,
    slept: Option<Box<SleepingLeader<'a>>>,
) -> End<'a> {
    let (claim, confirmed, settled, waiting) = match slept.map(|slept| *slept) {
        Some(SleepingLeader { claim, in_sync, settled, pipeline, .. }) => (claim, in_sync, settled, pipeline),
        None => (Claim::new(core), BTreeSet::new(), None, Pipeline::default()),
    };
    let leader_state = core.leader_state.borrow().clone();
    let mut leadership = Leadership {
        claim,
        core,
        raft,
        term,
        epoch: leader_state.as_ref().map_or(term, |state| state.epoch),
        server: raft.server_metrics(),
        data: raft.data_metrics(),
        reachable: core.peers.reachable.subscribe(),
        diverged: core.comparisons.diverged.subscribe(),
        membership: raft.server_metrics().borrow_watched().membership_config.clone(),
        pipeline: Pipeline::default(),
        assignment: Assignment::default(),
        in_sync: InSync::new([].into()),
        level: FeatureLevel::default(),
        leader_state,
        handover: Handover::default(),
        membership_change: None,
        settled,
        steady_until: None,
    };
    tracing::debug!(log = %core.id(), term, "leading");
    if leadership.is_ready() {
        leadership.adopt_assignment(&confirmed);
    }
    leadership.publish();
    let Err(halt) = leadership.lead(inbox, waiting).await;
    match halt {
        Halt::Deposed => End::Deposed,
        Halt::Stuck => End::Stuck,
        Halt::Transfer(successor) => leadership.transfer(successor, inbox).await,
        Halt::Sleep(surroundings) => {
            let Leadership { claim, in_sync, settled, pipeline, .. } = leadership;
            claim.note_sleep(term);
            let in_sync = in_sync.confirmed().clone();
            End::Asleep(Box::new(SleepingLeader { claim, term, in_sync, settled, surroundings, pipeline }))
        }
    }
}

impl<'a: 'r, 'r> Leadership<'a, 'r> {
    /// `waiting` has the proposal that has woken it, if one has.
    async fn lead(&mut self, inbox: &mut Inbox, waiting: Pipeline) -> Result<Infallible, Halt> {
        let mut folder_level = self.core.peers.identity.level.subscribe();
        self.take_over(inbox).await?;
        self.pipeline.append(waiting);
        let (mut placement, mut requests) = (self.core.placement.subscribe(), Vec::new());
        loop {
            self.check_mandate()?;
            let now = host::now();
            self.acknowledge(now);
            if self.steady_until.is_none_or(|until| until <= now)
                && let Some(successor) = self.review(now)
            {
                return Err(Halt::Transfer(successor));
            }
            if self.pipeline.has_queued() {
                self.pipeline.submit(self.raft).await?;
            }
            let deadlines = [self.in_sync.next_stall(now), self.handover.deadline()];
            let deadline = deadlines.into_iter().flatten().filter(|at| *at > now).min();
            let must_resubmit = self.pipeline.has_queued();
            let is_routine = tokio::select! {
                biased;
                applied = self.pipeline.next_applied() => applied?.map(|assignment| self.note_committed(assignment)).is_none(),
                _ = self.reachable.changed() => {
                    self.greet_followers().await;
                    false
                }
                _ = inbox.recv_many(&mut requests, MAX_SUBMISSION) => true,
                changed = self.data.changed() => changed.map(|()| true).map_err(|_| Halt::Stuck)?,
                _ = self.server.changed() => false,
                _ = self.diverged.changed() => {
                    self.publish();
                    false
                }
                _ = placement.changed() => false,
                _ = folder_level.changed() => false,
                () = or_never(self.membership_change.as_mut()) => {
                    self.membership_change = None;
                    false
                }
                () = or_never(deadline.map(time::sleep_until)) => false,
                () = self.core.drowsy.notified() => self.stay_awake().map(|()| true)?,
                () = tokio::task::yield_now(), if must_resubmit => true,
            };
            if !is_routine {
                self.steady_until = None;
                self.core.note_activity();
            }
            self.record_level();
            for request in requests.drain(..) {
                if self.is_ready() { self.pipeline.push(Item::Request(request)) } else { request.refuse() }
            }
        }
    }

    /// Applies all that earlier leaders left, since it may change the assignment, and queues this spell's first entry.
    async fn take_over(&mut self, inbox: &mut Inbox) -> Result<(), Halt> {
        self.greet_followers().await;
        let end =
            self.raft.with_raft_state(|state| state.log_ids.last().next_index()).await.map_err(|_| Halt::Stuck)?;
        let mut applied = self.core.replica.applied.subscribe();
        loop {
            self.check_mandate()?;
            if *applied.borrow_and_update() >= end {
                break;
            }
            tokio::select! {
                _ = applied.changed() => {}
                _ = self.diverged.changed() => self.publish(),
                _ = self.reachable.changed() => {}
                changed = self.server.changed() => changed.map_err(|_| Halt::Stuck)?,
                Some(request) = inbox.recv(), if !self.is_ready() => request.refuse(),
            }
        }
        self.adopt_assignment(&self.in_sync.confirmed().clone());
        self.propose(self.wanted_assignment(host::now()));
        self.level = self.core.replica.state.read().level;
        self.record_level();
        Ok(())
    }

    /// Takes the assignment that has been applied. Those of these replicas that are alive are known to be in sync.
    fn adopt_assignment(&mut self, confirmed: &BTreeSet<ReplicaId>) {
        self.assignment = self.core.replica.state.read().assignment.clone();
        self.in_sync = InSync::new(self.assignment.in_sync.clone());
        let reachable = self.reachable.borrow();
        self.in_sync.confirm(&confirmed.iter().filter(|replica| reachable.is_alive(replica)).copied().collect());
    }

    /// Fails if it is time to sleep: nothing is under way, and nothing will be until the surroundings change.
    fn stay_awake(&mut self) -> Result<(), Halt> {
        // They are noted before the review, so that a change in between counts as news.
        let surroundings = Surroundings::of(self.core, self.membership.membership(), &self.reachable.borrow());
        if let Some(successor) = self.review(host::now()) {
            return Err(Halt::Transfer(successor));
        }
        // One that has yet to flush its last entries would not be taken into the in-sync set before the next write.
        let is_awaited = |member: &ReplicaId| {
            let is_alive = self.reachable.borrow().is_alive(member);
            is_alive && !self.in_sync.has_flushed_all(member) && !self.core.may_leave_behind(member)
        };
        let is_quiet = self.is_ready()
            && !self.membership.nodes().any(|(member, ())| is_awaited(member))
            && self.pipeline.is_empty()
            && self.membership_change.is_none()
            && self.handover.deadline().is_none()
            && self.core.unapplied() == 0;
        if is_quiet && self.core.try_to_fall_asleep() { Err(Halt::Sleep(surroundings)) } else { Ok(()) }
    }

    /// Brings the log up to the data folder's level. It goes ahead of the requests, which may rely on that level's rules.
    fn record_level(&mut self) {
        let level = self.core.peers.identity.level.get();
        if level > self.level {
            self.level = level;
            self.pipeline.push(Item::Level(level));
        }
    }

    fn check_mandate(&mut self) -> Result<(), Halt> {
        let server = self.server.borrow_and_update();
        if !Arc::ptr_eq(&self.membership, &server.membership_config) {
            (self.membership, self.steady_until) = (server.membership_config.clone(), None);
        }
        let leads = server.state == ServerState::Leader && server.vote.leader_id.term == self.term;
        let reachable = self.reachable.borrow();
        let has_majority = types::has_majority(self.membership.membership(), |replica| reachable.is_alive(replica));
        if leads && has_majority { Ok(()) } else { Err(Halt::Deposed) }
    }

    /// Tells a follower that has just come back what is committed, and finds out whether this leader has been replaced.
    async fn greet_followers(&mut self) {
        let _ = self.raft.trigger().heartbeat().await;
    }

    fn note_committed(&mut self, assignment: Assignment) {
        tracing::debug!(log = %self.core.id(), ?assignment, "committed an assignment");
        self.assignment = assignment;
        self.in_sync.commit();
        self.publish();
    }

    /// Answers the proposals that every in-sync replica has flushed, and shows them to readers.
    fn acknowledge(&mut self, now: Instant) {
        let data = self.data.borrow_and_update();
        for (replica, flushed) in data.replication.iter().flatten() {
            self.in_sync.observe(*replica, flushed.next_index(), data.last_log.next_index(), now);
        }
        drop(data);
        let Some(acknowledged) = self.pipeline.acknowledge(&self.in_sync) else { return };
        if let Some(assignment) = &acknowledged.assignment {
            self.in_sync.confirm(&assignment.in_sync);
        }
        let (index, in_sync) = (LogIndex(acknowledged.index), acknowledged.copies);
        tracing::trace!(
            log = %self.core.id(), term = self.term, %index, in_sync = ?self.in_sync_nodes(),
            voters = self.membership.membership().get_joint_config().iter().map(BTreeSet::len).min(),
            "acknowledged"
        );
        let view = acknowledged.view;
        self.leader_state = Some(LeaderState { epoch: self.epoch, asleep_in: None, index, view, in_sync });
        match acknowledged.replies.is_empty() {
            true => self.core.note_activity(),
            false => self.core.sleep.lock().idleness.note_use(now),
        }
        if acknowledged.assignment.is_some() {
            self.publish()
        } else {
            self.publish_state()
        }
        for (request, outcome) in acknowledged.replies {
            let _ = request.reply.send(verdict(in_sync, request.proposal.min_in_sync).map(|()| outcome));
        }
    }

    /// Starts whichever change the group needs: of its assignment, its membership, or its leader. Returns the
    /// successor, once it is time for the transfer.
    fn review(&mut self, now: Instant) -> Option<ReplicaId> {
        self.note_delays();
        if !self.in_sync.is_changing() {
            let wanted = self.wanted_assignment(now);
            if wanted != self.assignment {
                self.propose(wanted);
            }
        }
        let situation = self.situation(now);
        while let Some(action) = self.handover.step(&situation, now) {
            match action {
                Action::RefuseWrites => self.publish(),
                Action::Transfer(successor) => return Some(successor),
            }
        }
        if self.is_ready() && self.membership_change.is_none() && !self.is_settled() {
            self.follow_placement();
        }
        let next_review = now + STEADY_REVIEW;
        let next_review = self.in_sync.next_stall(now).map_or(next_review, |stall| stall.min(next_review));
        self.steady_until = self.is_steady().then_some(next_review);
        None
    }

    /// A replica that is known to be slow, and is in sync because it is needed, gets the time that its disk takes.
    fn note_delays(&mut self) {
        let (usual, reachable) = (self.core.delay(), self.reachable.borrow());
        let own =
            |replica: &ReplicaId| self.core.peers.delays.of(replica.node).filter(|_| reachable.has_slow_disk(replica));
        self.in_sync.set_delays(|replica| usual.max(own(replica).unwrap_or_default()));
    }

    /// Whether every member is in sync and where it belongs, so that writes alone can call for no change.
    fn is_steady(&self) -> bool {
        self.is_settled()
            && self.membership_change.is_none()
            && self.handover.deadline().is_none()
            && !self.in_sync.is_changing()
            && self.in_sync.confirmed().iter().eq(self.membership.nodes().map(|(member, ())| member))
    }

    fn follow_placement(&mut self) {
        let (me, placement) = (self.core.replica.id, &self.assignment.placement);
        match membership::next(self.membership.membership(), placement, me, self.in_sync.confirmed()) {
            Next::Step(step) => self.membership_change = Some(change_membership(self.core, self.raft, step).boxed()),
            Next::Done if self.core.replica.state.read().membership.log_id() == self.membership.log_id() => {
                self.settled = Some(placement.version);
                self.publish();
            }
            Next::Done | Next::Wait => {}
        }
    }

    fn is_settled(&self) -> bool {
        self.settled == Some(self.assignment.placement.version)
    }

    fn wanted_assignment(&self, now: Instant) -> Assignment {
        let latest = self.core.placement.borrow();
        let placement =
            if latest.version > self.assignment.placement.version { &*latest } else { &self.assignment.placement };
        let reachable = self.reachable.borrow();
        let (me, is_damaged) = (self.core.replica.id, |replica: &_| reachable.is_damaged(replica, self.core.id()));
        // A damaged leader hands over if it can. If it cannot, followers that are no worse may as well take new records.
        let is_fit = |member: &_| reachable.is_alive(member) && (!is_damaged(member) || is_damaged(&me));
        let describe = |id: ReplicaId| {
            let is_voter = self.membership.voter_ids().any(|voter| voter == id);
            // One that is to become a voter has to be in sync for a moment, however slow it is.
            let is_slow = reachable.has_slow_disk(&id) && (is_voter || !placement.voters.contains(&id));
            Member { id, delay: self.core.peers.delays.of(id.node).unwrap_or_default(), is_slow, is_voter }
        };
        let members = Vec::from_iter(self.membership.nodes().map(|(member, ())| *member).filter(is_fit).map(describe));
        let majority = placement.voters.len().max(self.membership.voter_ids().count()) / 2 + 1;
        let in_sync = self.in_sync.wanted(me, &members, majority.max(self.core.min_in_sync.load(Relaxed)), now);
        let (leader_run, epoch) = (self.core.peers.identity.run(), (self.epoch != self.term).then_some(self.epoch));
        Assignment { placement: placement.clone(), in_sync, leader_run, epoch }
    }

    fn propose(&mut self, assignment: Assignment) {
        self.in_sync.propose(assignment.in_sync.clone());
        self.pipeline.push(Item::Assignment(assignment));
    }

    fn situation(&self, now: Instant) -> Situation {
        let is_unused = self.core.sleep.lock().idleness.is_unused();
        let (leader, reachable) = (self.core.replica.id, self.reachable.borrow());
        let is_fit = |replica: &ReplicaId| {
            reachable.may_lead(replica)
                && !self.in_sync.is_stalled(replica, now)
                && !reachable.is_damaged(replica, self.core.id())
        };
        let (must_step_down, is_set_aside) = (!is_fit(&leader), reachable.is_set_aside(&leader));
        let voter = |&id: &ReplicaId| Voter {
            id,
            is_eligible: self.assignment.in_sync.contains(&id)
                && is_fit(&id)
                && self.membership.voter_ids().any(|it| it == id),
            is_set_aside: reachable.is_set_aside(&id) || (is_set_aside && !reachable.respects_setting_aside(&id)),
            is_confirmed: self.in_sync.confirmed().contains(&id),
            needs_no_trial: is_unused && reachable.met(&id).is_some_and(|met| met + timing::SETTLE <= now),
        };
        Situation {
            leader,
            must_step_down,
            is_set_aside,
            delay: if must_step_down { self.core.delay() } else { self.core.own_delay() },
            voters: self.assignment.placement.voters.iter().map(voter).collect(),
            returns_to_preferred: self.core.id() != LogId::CONTROLLER,
            failed_handovers: self.core.failed_handovers.load(Relaxed),
            has_writes_in_flight: !self.pipeline.is_empty(),
        }
    }

    /// A transfer that fails leaves Raft refusing writes for good, so it is given only so long.
    async fn transfer(mut self, successor: ReplicaId, inbox: &mut Inbox) -> End<'a> {
        tracing::debug!(log = %self.core.id(), to = %successor.node, "handing over a Raft group");
        // It counts as failed until this replica hears from another leader.
        self.core.failed_handovers.fetch_add(1, Relaxed);
        let _ = self.raft.trigger().transfer_leader(successor).await;
        // The others need not wait for as long as this node's own disk may take to record their new term.
        let after = |delay| host::now() + timing::HANDOVER_STEP.given(delay);
        let (mut release, deadline) = (Some(after(self.core.delay())), after(self.core.own_delay()));
        while self.server.borrow_and_update().vote.leader_id.term == self.term {
            tokio::select! {
                Ok(()) = self.server.changed() => {}
                Some(request) = inbox.recv() => request.refuse(),
                () = or_never(release.map(time::sleep_until)) => {
                    self.core.peers.leader_table.set(self.core.id(), None);
                    release = None;
                }
                () = time::sleep_until(deadline) => {
                    tracing::debug!(log = %self.core.id(), "a handover has failed");
                    return End::Stuck;
                }
            }
        }
        // Give the successor the time to win, before this replica campaigns again.
        self.core.loyalty.lock().back_candidate();
        End::Deposed
    }

    fn is_ready(&self) -> bool {
        self.leader_state.is_some() && !self.handover.has_begun()
    }

    /// Tells this node's readers and every peer how the group stands.
    fn publish(&self) {
        self.publish_state();
        let in_sync = self.in_sync_nodes();
        let (node, placement) = (self.core.replica.id.node, self.assignment.placement.version);
        let members = self.membership.nodes().map(|(member, ())| member);
        let diverged = members.filter(|member| self.diverged.borrow().contains(member)).map(|it| it.node).collect();
        let (ready, settled) = (self.is_ready(), self.is_settled());
        let claim = Leader { node, term: self.term, epoch: self.epoch, ready, in_sync, placement, settled, diverged };
        self.core.peers.leader_table.set(self.core.id(), Some(claim));
    }

    fn in_sync_nodes(&self) -> Arc<[NodeId]> {
        self.in_sync.confirmed().iter().map(|replica| replica.node).collect()
    }

    fn publish_state(&self) {
        let leader_state = self.leader_state.clone().filter(|_| self.is_ready());
        self.core
            .leader_state
            .send_replace(leader_state.map(|it| LeaderState { in_sync: self.in_sync.confirmed().len(), ..it }));
    }
}

async fn change_membership(core: &Core, raft: &Raft, step: membership::Step) {
    core.confirm_leadership(raft).await;
    if let Err(error) = raft.change_membership(step, true).await {
        tracing::debug!(%error, "a change of membership will be retried");
        time::sleep(MEMBERSHIP_RETRY).await;
    }
}

async fn or_never(future: Option<impl Future<Output = ()>>) {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}
