//! Keeps a session with one peer, and decides when that peer is dead.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use flotilla_base::{Address, FeatureLevel, Incarnation, LogId, NodeId};
use flotilla_host::{self as host, Instant};
use tokio::{sync::watch, time};
use tokio_util::sync::CancellationToken;

use super::{Lane, Peers, Presence, Session, Unreachable, delays::RoundTrips};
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

/// A link that has become very slow at once cannot be measured until a handshake gets through. So after this many have
/// timed out in a row, one is given this many times as long.
const PATIENT_ATTEMPT: u32 = 4;

struct Dialer {
    peers: Arc<Peers>,
    node: NodeId,
    round_trips: RoundTrips,
    timed_out_handshakes: u32,
}

pub async fn run(peers: Arc<Peers>, node: NodeId, mut addresses: watch::Receiver<Whereabouts>) {
    let mut dialer = Dialer { peers: peers.clone(), node, round_trips: RoundTrips::default(), timed_out_handshakes: 0 };
    let (mut reported, mut tried) = (BTreeMap::new(), None);
    loop {
        let Whereabouts { known, claimed } = addresses.borrow_and_update().clone();
        let address = claimed.filter(|it| tried.as_ref() != Some(it)).unwrap_or(known);
        let Err(cause) = dialer.hold_session(&address).await;
        if peers.remove(node) {
            peers.disks.set(node, None);
            peers.delays.forget(node);
            tracing::warn!(%node, %cause, "lost a peer");
        } else if reported.get(&address) != Some(&cause) {
            tracing::info!(%node, %address, %cause, "cannot reach a peer");
            reported.insert(address.clone(), cause);
        }
        tried = Some(address);
        let _ = time::timeout(timing::RECONNECT_DELAY, addresses.changed()).await;
    }
}

impl Dialer {
    async fn hold_session(&mut self, address: &Address) -> Result<Infallible, Unreachable> {
        let (peers, began, patience) = (self.peers.clone(), host::now(), self.handshake_patience());
        let open = || Lane::open(address, &peers.identity, peers.tls.as_ref(), patience);
        let opening = time::timeout(patience, async { tokio::try_join!(open(), open(), open()) }).await;
        self.timed_out_handshakes = if began.elapsed() >= patience { self.timed_out_handshakes + 1 } else { 0 };
        let ((control, control_reader, hello), (log, log_reader, _), (calls, calls_reader, _)) =
            opening.map_err(|_| Unreachable("it does not answer".into()))??;
        if hello.node != self.node.0 {
            return Err(Unreachable(format!("node {} answers there", hello.node)));
        }
        // One round trip for TCP, and one for the hellos.
        self.round_trips = RoundTrips::default();
        self.round_trips.add(began.elapsed() / 2);
        let session = Arc::new(Session { control, log, calls, ended: CancellationToken::new() });
        let _ends = session.ended.clone().drop_guard();
        // The bulk lanes get tasks of their own, so that reading them never delays a pong.
        let [log_reader, calls_reader] = [log_reader, calls_reader].map(host::spawn);
        tokio::select! {
            why = peers.identity.estranged(&hello) => Err(Unreachable(why)),
            cause = control_reader => Err(cause),
            cause = log_reader => Err(cause.unwrap_or_else(Unreachable::because)),
            cause = calls_reader => Err(cause.unwrap_or_else(Unreachable::because)),
            result = self.keep_pinging(&hello, &session) => result,
        }
    }

    fn handshake_patience(&self) -> Duration {
        let is_patient = self.timed_out_handshakes % (PATIENT_ATTEMPT + 1) == PATIENT_ATTEMPT;
        timing::HANDSHAKE.given(self.round_trips.usual()) * if is_patient { PATIENT_ATTEMPT } else { 1 }
    }

    async fn keep_pinging(&mut self, hello: &Hello, session: &Arc<Session>) -> Result<Infallible, Unreachable> {
        let (peers, node) = (self.peers.clone(), self.node);
        let (damaged, is_slow) = (
            |pong: &Pong| BTreeSet::from_iter(pong.damaged.iter().copied().map(LogId)),
            |pong: &Pong| pong.timing.is_some_and(|timing| timing.disk_is_slow),
        );
        let first = self.ping(&session.control).await?;
        let presence = Presence {
            incarnation: Incarnation(hello.incarnation),
            newest_level: FeatureLevel(hello.newest_level),
            leaving: first.leaving,
            disk_is_slow: is_slow(&first),
            in_maintenance: false,
            met: host::now(),
            damaged: damaged(&first).into(),
            session: Some(session.clone()),
        };
        // Claims first: a peer that counted as alive without them would make its groups look leaderless.
        peers.leader_table.merge(node, first);
        peers.add(node, presence);
        tracing::info!(%node, "reached a peer");
        loop {
            let pong = self.ping(&session.control).await?;
            peers.set_leaving(node, pong.leaving);
            peers.set_disk_is_slow(node, is_slow(&pong));
            peers.set_damaged(node, damaged(&pong));
            peers.leader_table.merge(node, pong);
        }
    }

    /// Counts intervals and not elapsed time, so that a node that was itself paused does not blame its peers.
    async fn ping(&mut self, control: &Lane) -> Result<Pong, Unreachable> {
        let (asked, mut answer) = (host::now(), pin!(control.send(request::Body::Ping(Ping {}), None)));
        for _ in 0..timing::SILENCE.given(self.round_trips.usual()).as_millis() / timing::PING_INTERVAL.as_millis() {
            if let Ok(answer) = time::timeout(timing::PING_INTERVAL, &mut answer).await {
                let response::Body::Pong(pong) = answer? else { return Err(Unreachable::misunderstood()) };
                self.measure(&pong, asked);
                return Ok(pong);
            }
        }
        Err(Unreachable("it stopped answering pings".into()))
    }

    fn measure(&mut self, pong: &Pong, asked: Instant) {
        let (Self { peers, node, round_trips, .. }, ms) = (self, |millis: u32| Duration::from_millis(millis.into()));
        round_trips.add(asked.elapsed().saturating_sub(pong.timing.map_or(timing::PING_INTERVAL, |it| ms(it.held_ms))));
        peers.delays.set(*node, round_trips.usual(), pong.timing.map(|it| ms(it.sync_ms)));
        peers.clocks.hear(*node, pong.timing.map(|it| it.clock_ms), asked);
        peers.disks.hear(*node, pong.space);
    }
}
