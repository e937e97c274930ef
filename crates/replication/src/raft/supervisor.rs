//! A replica's one task: it runs openraft, stops it while the replica sleeps, restarts it when it dies, and leads whenever
//! it may.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use openraft::{ServerState, async_runtime::WatchReceiver};
use tokio::{
    sync::{Mutex, OwnedMutexGuard, SemaphorePermit},
    time,
};

use super::{
    Raft,
    asleep::{Asleep, SleepingLeader},
    core::{Core, Phase},
    leadership::{self, End},
    mending,
    outbound::Outbound,
    pipeline::Inbox,
    sleep::Awake,
};
use crate::{
    store::{Applier, LogStore},
    timing, types,
};

const RESTART_DELAY: Duration = Duration::from_secs(1);

pub async fn run(core: Arc<Core>, mut inbox: Inbox) {
    let mut asleep = core.id().is_partition().then(|| Asleep::at_first(&core));
    while !core.stopping.is_cancelled() {
        let mut turn = None;
        if let Some(asleep) = &mut asleep {
            let Some(taken) = core.stopping.run_until_cancelled(asleep.wait(&core, &mut inbox)).await else { break };
            if taken.is_some()
                && core.stopping.run_until_cancelled(Box::pin(asleep.claim_if_new(&core))).await != Some(false)
            {
                continue;
            }
            tracing::trace!(log = %core.id(), "waking");
            core.sleepers.wakes.fetch_add(1, Relaxed);
            turn = taken;
        }
        // Boxed, so that a sleeping replica's task is small.
        asleep = Box::pin(stay_awake(&core, &mut inbox, asleep.and_then(|it| it.leader), turn)).await;
    }
    drop(asleep);
    core.enter(Phase::Stopped);
}

/// Returns once the replica has fallen asleep, or with `None` once it has been stopped. Nothing writes to its log then.
async fn stay_awake<'a>(
    core: &'a Arc<Core>,
    inbox: &mut Inbox,
    mut slept: Option<Box<SleepingLeader<'a>>>,
    mut turn: Option<SemaphorePermit<'a>>,
) -> Option<Asleep<'a>> {
    let (_awake, instances, mut last_failure) = (Awake::new(core), Arc::new(Mutex::new(())), None);
    while !core.stopping.is_cancelled() {
        let instance = instances.clone().lock_owned().await;
        let outcome = run_once(core, inbox, instance, slept.take(), turn.take()).await;
        match &outcome {
            Ok(Some(_)) => {}
            Ok(None) => core.enter(Phase::Starting),
            Err(cause) => {
                if last_failure.as_ref() != Some(cause) {
                    tracing::error!(log = %core.id(), %cause, "a replica failed, and will be restarted");
                }
                let is_sound = core.replica.log.damage().is_empty();
                core.enter(if is_sound { Phase::Failed(cause.clone()) } else { Phase::Damaged });
            }
        }
        drop(instances.lock().await);
        match outcome {
            Ok(Some(asleep)) => {
                // A failed write stops the whole node.
                core.stopping.run_until_cancelled(core.replica.save_all()).await;
                return Some(asleep);
            }
            outcome => last_failure = outcome.err(),
        }
        let pause = async {
            mending::while_stopped(core).await;
            while core.replica.log.flush().await.is_err() {
                time::sleep(RESTART_DELAY).await;
            }
            if last_failure.is_some() {
                time::sleep(RESTART_DELAY).await;
            }
        };
        core.stopping.run_until_cancelled(pause).await;
    }
    None
}

/// Runs one instance of openraft, until it dies or must be restarted, or until the replica falls asleep.
async fn run_once<'a>(
    core: &'a Core,
    inbox: &mut Inbox,
    instance: OwnedMutexGuard<()>,
    mut slept: Option<Box<SleepingLeader<'a>>>,
    turn: Option<SemaphorePermit<'a>>,
) -> Result<Option<Asleep<'a>>, String> {
    let (replica, mut forced_term) = (&core.replica, core.forced_term.subscribe());
    mending::check_unapplied(core).await.map_err(|error| error.to_string())?;
    let term = *forced_term.borrow();
    if let Some(term) = term {
        slept = None;
        core.enter(Phase::Starting);
        replica.force_membership(term).await.map_err(|error| error.to_string())?;
        core.forced_term.send_replace(None);
    }
    let network =
        Outbound { source: replica.clone(), peers: core.peers.clone(), comparisons: core.comparisons.clone() };
    let (store, applier) = (LogStore(replica.clone()), Applier::new(replica.clone(), instance));
    let raft =
        Raft::new(replica.id, types::CONFIG.clone(), network, store, applier).await.map_err(|e| e.to_string())?;
    let (vote, was_asleep) =
        (raft.server_metrics().borrow_watched().vote, matches!(*core.phase.borrow(), Phase::Asleep));
    if let Some(slept) = &slept {
        // Ahead of the held requests. After one of a later leader's, this would depose that leader.
        slept.claim.extend_to(slept.term + 1);
        let _ = raft.trigger().elect(false).await;
    } else if vote.leader_id.voted_for != replica.id && !was_asleep {
        // The leader that it followed is given a moment to call.
        core.loyalty.lock().hear_leader(&vote);
    }
    core.enter(Phase::Running(raft.clone()));
    if core.current_leader().is_none() {
        core.peers.leader_table.vacated.notify_one();
    }

    // A crash may have come between a snapshot and its purge.
    if let Ok(Some(snapshot)) = replica.snapshot()
        && let Some(last) = snapshot.applied
    {
        replica.trim_rows_to(&snapshot);
        let _ = raft.trigger().purge_log(last.index).await;
    }
    let asleep = tokio::select! {
        () = core.stopping.cancelled() => None,
        asleep = follow_and_lead(core, &raft, inbox, slept) => asleep,
        () = keep_turn(core, turn) => None,
        () = core.watch_idleness(&raft) => None,
        () = purge_promptly(core) => None,
        () = mending::while_running(core) => None,
        _ = forced_term.wait_for(Option::is_some) => None,
    };

    core.phase.send_replace(if asleep.is_some() { Phase::Asleep } else { Phase::Starting });
    // Its metrics do not show a panic, but it cannot answer after one.
    let health = raft.with_raft_state(|_| ()).await;
    raft.shutdown().await.map_err(|error| error.to_string())?;
    health.map(|()| asleep).map_err(|error| error.to_string())
}

/// Gives up the turn that the replica took to wake once its group has got going: it has applied an entry, and if it leads,
/// has acknowledged one.
async fn keep_turn(core: &Core, turn: Option<SemaphorePermit<'_>>) {
    if turn.is_some() {
        let (mut leader_state, mut applied) = (core.leader_state.subscribe(), core.replica.applied.subscribe());
        let is_over = async {
            let _ = applied.changed().await;
            if core.peers.leader_table.own_claim(core.id()).is_some() {
                let _ = leader_state.wait_for(|state| state.as_ref().is_some_and(|it| it.asleep_in.is_none())).await;
            }
        };
        let _ = time::timeout(timing::WAKING_TURN.given(core.own_delay()), is_over).await;
    }
    drop(turn);
    std::future::pending().await
}

/// The node's sweep would get to it too, but by then a fast writer has taken much more disk than its topic may.
async fn purge_promptly(core: &Core) {
    loop {
        core.replica.trimmed.notified().await;
        core.snapshot_if_due();
    }
}

/// Returns `None` when openraft has died or must be restarted.
async fn follow_and_lead<'a>(
    core: &'a Core,
    raft: &Raft,
    inbox: &mut Inbox,
    mut slept: Option<Box<SleepingLeader<'a>>>,
) -> Option<Asleep<'a>> {
    if let Some(term) = slept.as_ref().map(|slept| slept.term + 1)
        && !wins(core, raft, term).await
    {
        tracing::debug!(log = %core.id(), term, "a waking leader has lost its group");
        slept = None;
    }
    let leader = loop {
        let term = match &slept {
            Some(slept) => slept.term + 1,
            None => match follow(core, raft, inbox).await? {
                Next::Lead(term) => term,
                Next::Sleep => break None,
            },
        };
        let end = leadership::run(core, raft, inbox, term, slept.take()).await;
        core.replica.deposed.notify_waiters();
        match end {
            End::Deposed => {}
            End::Stuck => return None,
            End::Asleep(leader) => break Some(leader),
        }
    };
    tracing::trace!(log = %core.id(), leads = leader.is_some(), "falling asleep");
    let membership = raft.server_metrics().borrow_watched().membership_config.membership().clone();
    Some(Asleep { membership, leader, is_unsure: false })
}

/// Whether a waking leader wins the term after its own, in which case no other can have led since it fell asleep.
async fn wins(core: &Core, raft: &Raft, term: u64) -> bool {
    let mut server = raft.server_metrics();
    let outcome = async {
        loop {
            let (state, voted) = {
                let metrics = server.borrow_and_update();
                (metrics.state, metrics.vote.leader_id.term)
            };
            if voted > term || (voted == term && state != ServerState::Candidate) {
                return voted == term && state == ServerState::Leader;
            }
            if server.changed().await.is_err() {
                return false;
            }
        }
    };
    // The others do not campaign while it has its claim, so they must not be kept waiting for this node's disk.
    time::timeout(timing::RENEWAL.given(core.delay()), outcome).await.unwrap_or(false)
}

enum Next {
    /// In this term.
    Lead(u64),
    Sleep,
}

/// Refuses proposals until this replica is Raft's leader and can reach a majority, or falls asleep.
async fn follow(core: &Core, raft: &Raft, inbox: &mut Inbox) -> Option<Next> {
    let (mut server, mut reachable) = (raft.server_metrics(), core.peers.reachable.subscribe());
    loop {
        let metrics = server.borrow_and_update().clone();
        let is_leader = metrics.state == ServerState::Leader;
        let membership = metrics.membership_config.membership();
        if is_leader && types::has_majority(membership, |replica| reachable.borrow().is_alive(replica)) {
            return Some(Next::Lead(metrics.vote.leader_id.term));
        }
        tokio::select! {
            changed = server.changed() => changed.ok()?,
            _ = reachable.changed(), if is_leader => {}
            Some(request) = inbox.recv() => request.refuse(),
            () = core.drowsy.notified() => {
                let has_work = match core.current_leader() {
                    Some(_) => core.has_backlog(),
                    None => core.rank_among(membership, &reachable.borrow()).is_some(),
                };
                if !has_work && core.try_to_fall_asleep() {
                    return Some(Next::Sleep);
                }
            }
        }
    }
}
