//! Calls between nodes: their types, finding the node to ask, retries and deadlines.
//!
//! A part declares each of its calls as a type that implements [`Call`], and lists it for the [`Router`]. A call to this
//! node itself runs the same handler, without being encoded, so no caller has to tell the two cases apart.
//!
//! The node that a client called has authorized the request. Its peer only carries it out.

mod router;
mod variant;

use std::{collections::BTreeMap, fmt::Display, sync::Arc, time::Duration};

use bytes::Bytes;
use flotilla_base::{Error, ErrorKind, LogId, NodeId, Result};
use flotilla_host as host;
use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::time;

pub use self::{
    router::{Registry, Router},
    variant::Variant,
};
use crate::{Leader, Node, Undecodable, codec};

/// How long a request waits for an election before it fails.
pub const ELECTION_PATIENCE: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// A request that one node can make of another. Its fields' names are part of the wire format.
pub trait Call: Serialize + DeserializeOwned + Send + 'static {
    /// Its name on the wire, which stays when the type is renamed.
    const NAME: &'static str;
    /// Whether it changes something. If so, a lost answer means `OutcomeUnknown`, and otherwise `Unavailable`.
    const IS_WRITE: bool = false;
    /// A call without fields is sent as its name alone.
    const HAS_FIELDS: bool = size_of::<Self>() > 0;
    /// The part of a node that answers it.
    type Part: Send + Sync + 'static;
    type Answer: Serialize + DeserializeOwned + Send + 'static;

    fn answer(self, part: &Self::Part) -> impl Future<Output = Result<Self::Answer>> + Send;

    /// Returns the encoded answer. It is invoked in the order in which the peer sent its calls, so a call whose order
    /// matters does its first step here, before it returns the future.
    fn answer_peer(self, part: Arc<Self::Part>) -> BoxFuture<'static, Bytes> {
        async move { encode_answer::<Self>(&self.answer(&part).await) }.boxed()
    }
}

/// A call that only asks what a node has measured. On the wire, these share one name and have their own within it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "C: Call")]
pub struct Observe<C>(Variant<C>);

impl<C> Observe<C> {
    pub fn new(call: C) -> Self {
        Self(Variant(call))
    }
}

impl<C: Call> Call for Observe<C> {
    const NAME: &'static str = "Observe";
    const HAS_FIELDS: bool = true;
    type Part = C::Part;
    type Answer = C::Answer;

    fn answer(self, part: &C::Part) -> impl Future<Output = Result<C::Answer>> + Send {
        self.0.0.answer(part)
    }
}

pub fn encode_call(call: impl Call) -> Bytes {
    codec::to_bytes(&Variant(call))
}

pub fn decode_call<C: Call>(bytes: &[u8]) -> Result<C, Undecodable> {
    codec::from_bytes(bytes).map(|Variant(call)| call)
}

pub fn encode_answer<C: Call>(answer: &Result<C::Answer>) -> Bytes {
    codec::to_bytes(answer)
}

/// What becomes of a request for a log that another node leads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Routing {
    Forward,
    /// It fails with `NotLeader`.
    LeaderOnly,
}

/// Why a request for a log has no node to go to. Each part puts this into its own words.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoRoute {
    NoLeader,
    /// The request may not be forwarded.
    LedBy(NodeId),
}

impl NoRoute {
    /// The error for a request to the coordinator of a group or of a transactional id.
    pub fn to_coordinator(self) -> Error {
        match self {
            Self::LedBy(node) => ErrorKind::NotLeader.with(format!("node {node} coordinates it")),
            Self::NoLeader => ErrorKind::Unavailable
                .with("there is no coordinator: it needs a majority of its nodes to be up and connected"),
        }
    }
}

impl Node {
    /// The node that serves a log's requests, which is its leader once that is ready.
    pub fn route(&self, log: LogId, routing: Routing) -> Result<NodeId, NoRoute> {
        let Some(Leader { node: leader, ready: true, .. }) = self.leader(log) else {
            self.want_leader(log);
            return Err(NoRoute::NoLeader);
        };
        if leader == self.id() || routing == Routing::Forward { Ok(leader) } else { Err(NoRoute::LedBy(leader)) }
    }

    /// Asks one node. `part` answers if that is this node.
    pub fn call<'a, C: Call>(&'a self, node: NodeId, call: C, part: &'a C::Part) -> BoxFuture<'a, Result<C::Answer>> {
        if node == self.id() {
            call.answer(part).boxed()
        } else {
            async move { self.send(node, call).await?.await }.boxed()
        }
    }

    /// Asks every node that can be reached, this one included, and leaves out those that give no answer.
    pub async fn call_all<C: Call + Clone>(&self, call: C, part: &C::Part) -> BTreeMap<NodeId, C::Answer> {
        let ask = |node| self.call(node, call.clone(), part).map(move |answer| Some((node, answer.ok()?)));
        let asking = Vec::from_iter(self.reachable().into_keys().map(ask));
        join_all(asking).await.into_iter().flatten().collect()
    }

    /// Sends a call to a peer, and returns what waits for its answer. A peer takes calls in the order in which they were
    /// sent. After an error from this first step, nothing was sent.
    pub async fn send<C: Call>(
        &self,
        peer: NodeId,
        call: C,
    ) -> Result<impl Future<Output = Result<C::Answer>> + use<C>> {
        let lost = move |kind: ErrorKind, cause| kind.with(format!("node {peer} did not answer: {cause}"));
        let unanswered = if C::IS_WRITE { ErrorKind::OutcomeUnknown } else { ErrorKind::Unavailable };
        let answer = self.send_bytes(peer, encode_call(call)).await;
        Ok(answer.map_err(|cause| lost(ErrorKind::Unavailable, cause))?.map(move |answer| {
            let answer = answer.map_err(|cause| lost(unanswered, cause))?;
            codec::from_bytes(&answer)
                .map_err(|cause| ErrorKind::Internal.with(format!("node {peer}'s answer: {cause}")))?
        }))
    }

    /// Repeats an attempt, as leaders change, until it ends other than with an error that `is_passing`.
    pub async fn retrying<T, F: Future<Output = Result<T>>>(
        &self,
        patience: Duration,
        is_passing: impl Fn(ErrorKind) -> bool,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T> {
        let (deadline, mut leaders) = (host::now() + patience, self.leaders_changed());
        loop {
            match attempt().await {
                Err(error) if is_passing(error.kind) && host::now() < deadline => {
                    let _ = time::timeout(RETRY_INTERVAL, leaders.changed()).await;
                    // Thousands of Raft groups may be changing leader, one after another.
                    time::sleep(RETRY_INTERVAL / 20).await;
                }
                result => return result,
            }
        }
    }

    /// Repeats an attempt while it finds no leader, for long enough to see out an election. It never repeats a write
    /// that may have been stored.
    pub async fn patiently<T, F: Future<Output = Result<T>>>(&self, attempt: impl FnMut() -> F) -> Result<T> {
        let is_passing = |kind| matches!(kind, ErrorKind::NotLeader | ErrorKind::Unavailable);
        self.retrying(ELECTION_PATIENCE, is_passing, attempt).await
    }
}

/// Gives a call a deadline. Without one, a call ends with its answer or when the peer is found to be dead.
pub async fn within<T>(limit: Duration, asked: impl Display, call: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Err(ErrorKind::OutcomeUnknown.with(format!("{asked} did not answer in time")));
    time::timeout(limit, call).await.unwrap_or_else(late)
}
