//! Keeps a session with one peer, and decides when that peer is dead.

use std::{collections::BTreeMap, convert::Infallible, pin::pin, sync::Arc};

use flotilla_base::{Address, FeatureLevel, Incarnation, LogId, NodeId};
use flotilla_host as host;
use tokio::{sync::watch, time};
use tokio_util::sync::CancellationToken;

use super::{Lane, Peers, Presence, Session, Unreachable};
use crate::{
    timing,
    wire::{Hello, Ping, Pong, request, response},
};

/// Where a peer may be. The two are tried in turn.
#[derive(Clone)]
pub struct Whereabouts {
    pub known: Address,
    /// What it said when it last dialed this node. While a majority has moved, the controller cannot record that.
    pub claimed: Option<Address>,
}

pub async fn run(peers: Arc<Peers>, node: NodeId, mut addresses: watch::Receiver<Whereabouts>) {
    let (mut reported, mut tried) = (BTreeMap::new(), None);
    loop {
        let Whereabouts { known, claimed } = addresses.borrow_and_update().clone();
        let address = claimed.filter(|it| tried.as_ref() != Some(it)).unwrap_or(known);
        let Err(cause) = hold_session(&peers, node, &address).await;
        if peers.reachable.send_if_modified(|reachable| reachable.0.remove(&node).is_some()) {
            peers.leader_table.forget(node);
            peers.disks.set(node, None);
            tracing::warn!(%node, %cause, "lost a peer");
        } else if reported.get(&address) != Some(&cause) {
            tracing::info!(%node, %address, %cause, "cannot reach a peer");
            reported.insert(address.clone(), cause);
        }
        tried = Some(address);
        let _ = time::timeout(timing::RECONNECT_DELAY, addresses.changed()).await;
    }
}

async fn hold_session(peers: &Peers, node: NodeId, address: &Address) -> Result<Infallible, Unreachable> {
    let open = || Lane::open(address, &peers.identity, peers.tls.as_ref());
    let opening = time::timeout(timing::CONNECT_TIMEOUT, async { tokio::try_join!(open(), open(), open()) });
    let ((control, control_reader, hello), (log, log_reader, _), (calls, calls_reader, _)) =
        opening.await.map_err(|_| Unreachable("it does not answer".into()))??;
    if hello.node != node.0 {
        return Err(Unreachable(format!("node {} answers there", hello.node)));
    }
    let session = Arc::new(Session { control, log, calls, ended: CancellationToken::new() });
    let _ends = session.ended.clone().drop_guard();
    // The bulk lanes get tasks of their own, so that reading them never delays a pong.
    let [log_reader, calls_reader] = [log_reader, calls_reader].map(host::spawn);
    tokio::select! {
        why = peers.identity.estranged(&hello) => Err(Unreachable(why)),
        cause = control_reader => Err(cause),
        cause = log_reader => Err(cause.unwrap_or_else(Unreachable::because)),
        cause = calls_reader => Err(cause.unwrap_or_else(Unreachable::because)),
        result = keep_pinging(peers, node, &hello, &session) => result,
    }
}

async fn keep_pinging(
    peers: &Peers,
    node: NodeId,
    hello: &Hello,
    session: &Arc<Session>,
) -> Result<Infallible, Unreachable> {
    // Claims first: a peer that counted as alive without them would make its groups look leaderless.
    let first = ping(&session.control).await?;
    let (incarnation, newest_level) = (Incarnation(hello.incarnation), FeatureLevel(hello.newest_level));
    let (leaving, damaged) = (first.leaving, Arc::new(first.damaged.iter().copied().map(LogId).collect()));
    let presence = Presence { incarnation, newest_level, leaving, damaged, session: Some(session.clone()) };
    peers.disks.hear(node, first.space);
    peers.leader_table.merge(node, first);
    peers.reachable.send_modify(|reachable| drop(reachable.0.insert(node, presence)));
    tracing::info!(%node, "reached a peer");
    loop {
        let pong = ping(&session.control).await?;
        peers.set_leaving(node, pong.leaving);
        peers.set_damaged(node, pong.damaged.iter().copied().map(LogId).collect());
        peers.disks.hear(node, pong.space);
        peers.leader_table.merge(node, pong);
    }
}

/// Counts intervals and not elapsed time, so that a node that was itself paused does not blame its peers.
async fn ping(control: &Lane) -> Result<Pong, Unreachable> {
    let mut answer = pin!(control.send(request::Body::Ping(Ping {}), None));
    for _ in 0..timing::MISSED_PINGS {
        if let Ok(answer) = time::timeout(timing::PING_INTERVAL, &mut answer).await {
            let response::Body::Pong(pong) = answer? else { return Err(Unreachable::misunderstood()) };
            return Ok(pong);
        }
    }
    Err(Unreachable("it stopped answering pings".into()))
}
