//! The nodes that a client knows of, and which of them to use.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

use flotilla_base::Address;
use flotilla_host as host;
use flotilla_proto::v1::{Attempt, DescribeClusterRequest, DescribeClusterResponse, Reason};
use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use parking_lot::Mutex;

use crate::{
    Credentials, Error, Result,
    node::{Answer, Health, Node},
};

/// How long to wait for a new node's first answer before going on without it.
const INTRODUCTION: Duration = Duration::from_millis(500);
const SECOND_OPINION_INTERVAL: Duration = Duration::from_millis(150);

/// Only a node that is [`Health::Up`] is handed out. So a request never waits on an advertised address that leads
/// nowhere from here, and is never sent to one that leads to another cluster.
#[derive(Debug)]
pub struct Cluster {
    id: OnceLock<String>,
    /// In order of preference.
    nodes: Mutex<Vec<Arc<Node>>>,
    probing: Mutex<BTreeSet<Address>>,
    credentials: Option<Credentials>,
    connect_timeout: Duration,
    last_attempt: Mutex<Attempt>,
}

impl Cluster {
    pub fn new(bootstrap: &[Address], credentials: Option<Credentials>, connect_timeout: Duration) -> Result<Self> {
        let cluster = Self {
            id: OnceLock::new(),
            nodes: Mutex::default(),
            probing: Mutex::default(),
            credentials,
            connect_timeout,
            last_attempt: Mutex::new(Attempt { client: host::random(), number: 0 }),
        };
        for address in bootstrap {
            cluster.node(address)?;
        }
        Ok(cluster)
    }

    fn node(&self, address: &Address) -> Result<Arc<Node>> {
        let mut nodes = self.nodes.lock();
        if let Some(known) = nodes.iter().find(|node| node.address == *address) {
            return Ok(Arc::clone(known));
        }
        let node = Arc::new(self.dial(address)?);
        nodes.push(Arc::clone(&node));
        Ok(node)
    }

    /// Numbers a subscription, so that a group can tell it from an earlier one that arrives late.
    pub fn next_attempt(&self) -> Attempt {
        let mut attempt = self.last_attempt.lock();
        attempt.number += 1;
        *attempt
    }

    /// A connection that is shared with nobody.
    pub fn dial(&self, address: &Address) -> Result<Node> {
        Node::new(address.clone(), self.credentials.as_ref(), self.connect_timeout)
    }

    /// The node at `wanted` if it is up. Otherwise any that is, which will forward the request.
    pub fn pick(&self, wanted: Option<&Address>) -> Result<Arc<Node>> {
        let nodes = self.nodes.lock();
        let up = || nodes.iter().filter(|node| node.is_up());
        let found = up().find(|node| Some(&node.address) == wanted).or_else(|| up().next());
        found.cloned().ok_or_else(|| unreachable(&nodes))
    }

    /// Any node that is up. If none is known to be, it tries them all.
    pub async fn reach(self: &Arc<Self>) -> Result<Arc<Node>> {
        if let Ok(node) = self.pick(None) {
            return Ok(node);
        }
        let nodes = self.nodes.lock().clone();
        // As tasks, so that the slower nodes still get to answer after the first one has.
        let probe = |node| host::spawn_detached(Arc::clone(self).probe(node));
        let mut probes: FuturesUnordered<_> = nodes.into_iter().map(probe).collect();
        while probes.next().await.is_some() && self.pick(None).is_err() {}
        self.pick(None)
    }

    /// Makes one attempt at a call, and blames the node if it fails.
    pub async fn attempt<T>(&self, node: &Node, timeout: Duration, call: impl Future<Output = Answer<T>>) -> Result<T> {
        node.answer(timeout, call).await.inspect_err(|error| self.blame(node, error))
    }

    /// Takes note of how a request to a node failed. If it is worth retrying, other nodes are preferred from now on.
    pub fn blame(&self, node: &Node, error: &Error) {
        if matches!(error, Error::Connection { .. }) {
            node.set_health(Health::Down(error.clone()));
        }
        if error.is_retriable() {
            tracing::debug!(node = %node.address, %error, "a request failed");
            self.nodes.lock().sort_by_key(|other| other.address == node.address);
        }
    }

    /// Ready when the cluster has given up on a node that is silent. Its peers notice a frozen node long before its
    /// connection times out here.
    pub async fn disowned(&self, silent: &Node) -> Error {
        loop {
            let other = self.nodes.lock().iter().find(|node| node.is_up() && node.address != silent.address).cloned();
            if let Some(other) = other
                && let Ok(cluster) =
                    other.answer(INTRODUCTION, other.admin().describe_cluster(DescribeClusterRequest {})).await
                && cluster.nodes.iter().any(|node| !node.up && node.address == silent.address.to_string())
                && 2 * cluster.nodes.iter().filter(|node| node.up).count() > cluster.nodes.len()
            {
                return Error::connection(&silent.address, "it is silent, and the other nodes have lost it too");
            }
            tokio::time::sleep(SECOND_OPINION_INTERVAL).await;
        }
    }

    /// Learns the advertised addresses, and tries in the background those that are not known to be up.
    pub async fn meet(self: &Arc<Self>, description: &DescribeClusterResponse) {
        let mut introductions = Vec::new();
        for node in self.learn(description) {
            let health = node.health();
            if health != Health::Up && self.probing.lock().insert(node.address.clone()) {
                let probe = host::spawn_detached(Arc::clone(self).probe(node));
                introductions.extend((health == Health::Unknown).then_some(probe));
            }
        }
        let _ = tokio::time::timeout(INTRODUCTION, join_all(introductions)).await;
    }

    fn learn(&self, description: &DescribeClusterResponse) -> Vec<Arc<Node>> {
        let addresses = description.nodes.iter().filter(|node| node.up).filter_map(|node| node.address.parse().ok());
        addresses.filter_map(|address| self.node(&address).ok()).collect()
    }

    async fn probe(self: Arc<Self>, node: Arc<Node>) {
        let answer = node.answer(self.connect_timeout, node.admin().describe_cluster(DescribeClusterRequest {})).await;
        node.set_health(match answer {
            Ok(description) if *self.id.get_or_init(|| description.cluster_id.clone()) == description.cluster_id => {
                self.learn(&description);
                Health::Up
            }
            Ok(_) => Health::Down(Error::connection(&node.address, "it belongs to another cluster")),
            Err(error) => Health::Down(error),
        });
        self.probing.lock().remove(&node.address);
    }
}

/// A node that answers "not yet" or "not you" says more about the cluster than those that do not answer at all.
fn unreachable(nodes: &[Arc<Node>]) -> Error {
    let mut causes = Vec::new();
    for node in nodes {
        match node.health() {
            Health::Down(error @ Error::Refused { .. }) if error.is_retriable() => return error,
            Health::Down(error) => causes.push(error),
            Health::Unknown | Health::Up => {}
        }
    }
    let refusal = causes.iter().find(|cause| cause.reason() == Some(Reason::Unauthenticated)).cloned();
    refusal.unwrap_or(Error::Unreachable(causes))
}
