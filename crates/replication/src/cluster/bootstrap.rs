//! How an empty node comes to belong to a cluster, and how any node makes sure that it still does.
//!
//! A cluster is founded only when *all* the listed peers answer, are empty, and list the same ids. So however many nodes
//! are wiped, they cannot found a second cluster while one founder of the first still has its data. Nor can they while a
//! later node of the first is running: it keeps calling them, and they join whoever calls.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use flotilla_base::{Address, ClusterId, FeatureLevel, Incarnation, NodeId, ReplicaId};
use flotilla_host as host;
use flotilla_tls::NodeTls;
use futures::future::join_all;
use tokio::time;

use crate::{
    identity::NodeIdentity,
    peers::{self, Clocks, Server, Unreachable},
    timing,
    wire::{self, GreetRequest, Greeting, Hello, Identity, Restoration, Wired},
};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// How a cluster began. Every node stores this, the later ones too.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bootstrap {
    pub cluster: ClusterId,
    pub initial_voters: Vec<ReplicaId>,
    /// The newest that all the founders supported, at which the cluster began.
    pub level: FeatureLevel,
}

impl Wired for Bootstrap {
    type Wire = wire::Bootstrap;

    fn to_wire(&self) -> wire::Bootstrap {
        wire::Bootstrap {
            cluster: self.cluster.into(),
            initial_voters: wire::list(&self.initial_voters),
            level: wire::level_field(self.level),
        }
    }

    fn from_wire(wire: wire::Bootstrap) -> Self {
        Self {
            cluster: wire.cluster.parse().unwrap_or_default(),
            initial_voters: wire::collect(wire.initial_voters),
            level: wire::level(wire.level),
        }
    }
}

/// Asks the listed peers until they have a cluster, or this node may found one. Also returns the feature level that the
/// cluster has by now, which decides the format of this node's first logs.
pub async fn find_cluster(
    me: ReplicaId,
    server: &Server,
    listed: &BTreeMap<NodeId, Address>,
    tls: Option<&NodeTls>,
) -> (Bootstrap, FeatureLevel) {
    let (mut reported, callers_are_in) = (String::new(), host::now() + timing::RECONNECT_DELAY + POLL_INTERVAL);
    loop {
        let may_found = listed.len() <= 1 || callers_are_in <= host::now();
        let mut others = std::mem::take(&mut *server.callers.lock());
        others.extend(listed.clone());
        let others = others.iter().filter(|(node, _)| **node != me.node);
        let answers = join_all(
            others.map(|(&node, address)| async move { (node, greet(address, GreetRequest::default(), tls).await) }),
        )
        .await;
        let fresh = ClusterId::from_random(host::random());
        match decide(me, &listed.keys().copied().collect(), &answers, fresh) {
            Ok(bootstrap) if may_found || bootstrap.cluster != fresh => {
                let level = present_level(&bootstrap, &answers);
                return (bootstrap, level);
            }
            Err(obstacle) if obstacle != reported => {
                tracing::info!("waiting to found or join a cluster: {obstacle}");
                reported = obstacle;
            }
            _ => {}
        }
        time::sleep(POLL_INTERVAL).await;
    }
}

/// The level that every member that answered has reached. A higher one is not taken on the word of some of them, because
/// this node cannot yet tell whether those still belong to the cluster.
fn present_level(bootstrap: &Bootstrap, answers: &[(NodeId, Result<Greeting, Unreachable>)]) -> FeatureLevel {
    let members = answers.iter().filter_map(|(_, answer)| answer.as_ref().ok()).filter(|it| it.bootstrap.is_some());
    let lowest = members.filter_map(|greeting| Some(FeatureLevel(greeting.hello.as_ref()?.level))).min();
    lowest.map_or(bootstrap.level, |level| level.min(FeatureLevel::NEWEST).max(bootstrap.level))
}

/// Meets every node that can be reached, so that before a node serves anything it knows whether it still belongs, and
/// whether its clock is right.
pub async fn call_the_roll(
    identity: &NodeIdentity,
    listed: &BTreeMap<NodeId, Address>,
    tls: Option<&NodeTls>,
) -> Clocks {
    let others = identity.addresses().into_iter().chain(listed.clone()).filter(|(node, _)| *node != identity.node());
    let (clocks, asked) = (Clocks::new(identity.node()), host::now());
    clocks.set_members(identity.members().iter().map(|member| NodeId(member.node)));
    for Greeting { hello, clock_ms, .. } in greet_all(others.collect(), tls).await {
        // One that cannot be worked with is reported when it is dialed.
        if let Some(hello) = hello.filter(|hello| identity.meet(hello).is_ok()) {
            clocks.hear(NodeId(hello.node), clock_ms, asked);
        }
    }
    clocks
}

/// Starts the generation that `flotilla recover` has asked for. This node may have missed the arrival of others, which
/// survive too, so it first gives them the time to call.
pub async fn begin_generation(
    Restoration { base, lost, mut survivors }: Restoration,
    server: &Server,
    listed: &BTreeMap<NodeId, Address>,
    tls: Option<&NodeTls>,
) -> crate::Result<()> {
    time::sleep(timing::ROLL_CALL).await;
    let (identity, callers) = (&server.identity, server.callers.lock().clone());
    let mut others: BTreeMap<_, _> = identity.addresses().into_iter().chain(callers).chain(listed.clone()).collect();
    others.retain(|node, _| *node != identity.node() && !lost.contains(&node.0));
    let ours = identity.hello();
    let belongs = |theirs: &Hello| {
        let has_left = ours.roll.as_ref().is_some_and(|roll| roll.former.contains_key(&theirs.incarnation));
        theirs.cluster == ours.cluster && !has_left && others.contains_key(&NodeId(theirs.node))
    };
    let answers = greet_all(others.clone(), tls).await.into_iter().filter_map(|greeting| greeting.hello);
    survivors.extend(answers.filter(belongs).map(|it| (it.node, it.incarnation)));
    let begin = |stored: &mut Identity| {
        let roll = stored.roll.get_or_insert_default();
        (roll.generation, roll.base) = (roll.generation.max(base) + 1, base);
        roll.survivors = Vec::from_iter(BTreeSet::from_iter(survivors.into_values()));
        stored.restoration = None;
    };
    Ok(identity.amend(begin).await?)
}

/// What those that answer soon say of themselves.
pub async fn greet_all(nodes: BTreeMap<NodeId, Address>, tls: Option<&NodeTls>) -> Vec<Greeting> {
    greet_each(nodes.into_values().collect(), GreetRequest::default(), tls).await
}

pub async fn greet_each(addresses: BTreeSet<Address>, request: GreetRequest, tls: Option<&NodeTls>) -> Vec<Greeting> {
    let answers =
        join_all(addresses.iter().map(|it| time::timeout(timing::ROLL_CALL, greet(it, request.clone(), tls)))).await;
    answers.into_iter().filter_map(|answer| answer.ok()?.ok()).collect()
}

async fn greet(address: &Address, request: GreetRequest, tls: Option<&NodeTls>) -> Result<Greeting, Unreachable> {
    let greeting = async { peers::connect(address, tls).await?.greet(request).await.map_err(Unreachable::because) };
    let answer = time::timeout(timing::CONNECT_TIMEOUT, greeting).await;
    answer.unwrap_or_else(|_| Err(Unreachable("no answer".into()))).map(tonic::Response::into_inner)
}

/// The founding rule. An error says what there is to wait for.
fn decide(
    me: ReplicaId,
    listed: &BTreeSet<NodeId>,
    answers: &[(NodeId, Result<Greeting, Unreachable>)],
    fresh: ClusterId,
) -> Result<Bootstrap, String> {
    let mut existing = answers.iter().filter_map(|(_, answer)| answer.as_ref().ok()?.bootstrap.clone());
    if let Some(bootstrap) = existing.next() {
        return match existing.all(|other| other.cluster == bootstrap.cluster) {
            true => Ok(Bootstrap::from_wire(bootstrap)),
            false => Err("the nodes in --peers belong to different clusters".into()),
        };
    }
    let (mut initial_voters, mut level) = (vec![me], FeatureLevel::NEWEST);
    for (node, answer) in answers {
        let greeting = answer.as_ref().map_err(|cause| format!("node {node} cannot be reached: {cause}"))?;
        let hello = greeting.hello.clone().unwrap_or_default();
        if hello.node != node.0 {
            return Err(format!("node {} answers at the address of node {node}", hello.node));
        }
        if !greeting.listed.iter().copied().map(NodeId).eq(listed.iter().copied()) {
            return Err(format!("node {node} lists other ids in --peers: {:?}", greeting.listed));
        }
        initial_voters.push(ReplicaId { node: *node, incarnation: Incarnation(hello.incarnation), placement: 0 });
        level = level.min(FeatureLevel(hello.newest_level));
    }
    initial_voters.sort();
    match listed.first() {
        Some(first) if *first != me.node => Err(format!("node {first} has yet to found it")),
        _ => Ok(Bootstrap { cluster: fresh, initial_voters, level }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::identity::hello;

    type Answer = (NodeId, Result<Greeting, Unreachable>);

    fn answer(node: u32, listed: &[u32], cluster: Option<u128>) -> Answer {
        let hello = Some(hello::hello(NodeId(node), Incarnation(0), None, None));
        let bootstrap = cluster.map(|id| wire::Bootstrap { cluster: ClusterId(id).into(), ..Default::default() });
        (NodeId(node), Ok(Greeting { hello, listed: listed.to_vec(), bootstrap, ..Greeting::default() }))
    }

    fn empty(node: u32) -> Answer {
        answer(node, &[1, 2, 3], None)
    }

    fn down(node: u32) -> Answer {
        (NodeId(node), Err(Unreachable::closed()))
    }

    fn decision(me: u64, answers: &[Answer]) -> Result<Bootstrap, String> {
        decide(me.into(), &[1, 2, 3].map(NodeId).into(), answers, ClusterId(7))
    }

    #[test]
    fn the_lowest_id_founds_when_all_are_empty() {
        let initial_voters = [1, 2, 3].map(ReplicaId::from).to_vec();
        assert_eq!(
            decision(1, &[empty(2), empty(3)]),
            Ok(Bootstrap { cluster: ClusterId(7), initial_voters, level: FeatureLevel::NEWEST })
        );
        assert!(decision(2, &[empty(1), empty(3)]).unwrap_err().contains("node 1 has yet to found"));
    }

    #[test]
    fn a_cluster_starts_at_the_newest_level_that_all_founders_support() {
        let mut old = empty(3);
        old.1.as_mut().unwrap().hello.as_mut().unwrap().newest_level = 1;
        assert_eq!(decision(1, &[empty(2), old]).unwrap().level, FeatureLevel::V1);
    }

    #[test]
    fn a_majority_is_not_enough() {
        assert!(decision(1, &[empty(2), down(3)]).unwrap_err().contains("node 3 cannot be reached"));
    }

    #[test]
    fn the_lists_must_agree() {
        assert!(decision(1, &[empty(2), answer(3, &[1, 3], None)]).unwrap_err().contains("lists other ids"));
    }

    #[test]
    fn an_existing_cluster_is_joined() {
        assert_eq!(decision(1, &[down(2), answer(3, &[], Some(9))]).unwrap().cluster, ClusterId(9));
        assert!(decision(1, &[answer(2, &[], Some(8)), answer(3, &[], Some(9))]).is_err());
    }
}
