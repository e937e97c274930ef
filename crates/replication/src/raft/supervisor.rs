//! A replica's one task: it runs openraft, restarts it when it dies, and leads whenever it may.

use std::{sync::Arc, time::Duration};

use openraft::{ServerState, async_runtime::WatchReceiver};
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time,
};

use super::{
    Raft,
    core::{Core, Phase},
    leadership::{self, End},
    mending,
    outbound::Outbound,
    pipeline::Inbox,
};
use crate::{
    store::{Applier, LogStore},
    types,
};

const RESTART_DELAY: Duration = Duration::from_secs(1);

pub async fn run(core: Arc<Core>, mut inbox: Inbox) {
    let (turns, mut last_failure) = (Arc::new(Mutex::new(())), None);
    core.replica.found();
    while !core.stopping.is_cancelled() {
        let turn = turns.clone().lock_owned().await;
        let outcome = run_once(&core, &mut inbox, turn).await;
        if let Err(cause) = &outcome {
            if last_failure.as_ref() != Some(cause) {
                tracing::error!(log = %core.id(), %cause, "a replica failed, and will be restarted");
            }
            let is_sound = core.replica.log.damage().is_empty();
            core.phase.send_replace(if is_sound { Phase::Failed(cause.clone()) } else { Phase::Damaged });
        }
        last_failure = outcome.err();
        let pause = async {
            drop(turns.lock().await);
            mending::while_stopped(&core).await;
            if last_failure.is_some() {
                time::sleep(RESTART_DELAY).await;
            }
        };
        core.stopping.run_until_cancelled(pause).await;
    }
    drop(turns.lock().await);
    core.phase.send_replace(Phase::Stopped);
}

async fn run_once(core: &Core, inbox: &mut Inbox, turn: OwnedMutexGuard<()>) -> Result<(), String> {
    let (replica, mut forced_term) = (&core.replica, core.forced_term.subscribe());
    mending::check_unapplied(core).await.map_err(|error| error.to_string())?;
    let term = *forced_term.borrow();
    if let Some(term) = term {
        replica.force_membership(term).await.map_err(|error| error.to_string())?;
        core.forced_term.send_replace(None);
    }
    let network =
        Outbound { source: replica.clone(), peers: core.peers.clone(), comparisons: core.comparisons.clone() };
    let (store, applier) = (LogStore(replica.clone()), Applier::new(replica.clone(), turn));
    let raft =
        Raft::new(replica.id, types::CONFIG.clone(), network, store, applier).await.map_err(|e| e.to_string())?;
    let vote = raft.server_metrics().borrow_watched().vote;
    if vote.committed && vote.leader_id.voted_for != replica.id {
        // The leader that it followed is given a moment to call.
        core.loyalty.lock().hear_leader();
    }
    core.phase.send_replace(Phase::Running(raft.clone()));

    // A crash may have come between a snapshot and its purge.
    if let Ok(Some(snapshot)) = replica.snapshot()
        && let Some(last) = snapshot.applied
    {
        replica.trim_rows_to(&snapshot);
        let _ = raft.trigger().purge_log(last.index).await;
    }
    tokio::select! {
        () = core.stopping.cancelled() => {}
        () = follow_and_lead(core, &raft, inbox) => {}
        () = purge_promptly(core) => {}
        () = mending::while_running(core) => {}
        _ = forced_term.wait_for(Option::is_some) => {}
    }

    core.phase.send_replace(Phase::Starting);
    // Its metrics do not show a panic, but it cannot answer after one.
    let health = raft.with_raft_state(|_| ()).await;
    raft.shutdown().await.map_err(|error| error.to_string())?;
    health.map_err(|error| error.to_string())
}

/// The node's sweep would get to it too, but by then a fast writer has taken much more disk than its topic may.
async fn purge_promptly(core: &Core) {
    loop {
        core.replica.trimmed.notified().await;
        core.snapshot_if_due();
    }
}

/// Returns when openraft has died or must be restarted.
async fn follow_and_lead(core: &Core, raft: &Raft, inbox: &mut Inbox) {
    while let Some(term) = wait_to_lead(core, raft, inbox).await {
        let end = leadership::run(core, raft, inbox, term).await;
        core.replica.deposed.notify_waiters();
        if end == End::Stuck {
            return;
        }
    }
}

/// Refuses proposals until this replica is Raft's leader and can reach a majority.
async fn wait_to_lead(core: &Core, raft: &Raft, inbox: &mut Inbox) -> Option<u64> {
    let (mut server, mut reachable) = (raft.server_metrics(), core.peers.reachable.subscribe());
    loop {
        let metrics = server.borrow_and_update().clone();
        let is_leader = metrics.state == ServerState::Leader;
        let membership = metrics.membership_config.membership();
        if is_leader && types::has_majority(membership, |replica| reachable.borrow().is_alive(replica)) {
            return Some(metrics.vote.leader_id.term);
        }
        tokio::select! {
            changed = server.changed() => changed.ok()?,
            _ = reachable.changed(), if is_leader => {}
            Some(request) = inbox.recv() => request.refuse(),
        }
    }
}
