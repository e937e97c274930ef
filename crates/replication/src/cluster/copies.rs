//! A node that starts from a copy of its data folder opens no log until it has met every peer.
//!
//! The copy may be up to date, as after a move to a new disk, or it may have forgotten votes and entries. Only a peer
//! that saw the later state can tell, and any one peer may be the only one that did. While the node waits it writes next
//! to nothing, so its count of writes stays below that peer's mark, however often it is restarted.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_base::{Address, NodeId};
use flotilla_host as host;
use flotilla_tls::NodeTls;
use tokio::time;

use super::bootstrap;
use crate::{
    Error, Result,
    disk::on_disk,
    peers::Server,
    timing,
    wire::{GreetRequest, Member, Roll},
};

/// What the copy and its peers have said so far.
#[derive(Default)]
struct Meetings {
    /// By node and incarnation. They include those that joined after the copy was made.
    members: BTreeMap<(u32, Option<u64>), Member>,
    /// Every address that a node is said to have. A copy may have moved to another machine, so any could be the true one.
    addresses: BTreeSet<(u32, Address)>,
    /// The nodes and incarnations that have answered.
    met: BTreeSet<(u32, u64)>,
    /// The latest of each node that this one can work with, its own included.
    rolls: BTreeMap<u32, Roll>,
}

/// Returns once the folder has been adopted as the original. Peers answer this even while they wait themselves, so a
/// cluster whose folders are all copies starts as soon as all its nodes run.
pub async fn meet_every_peer(server: &Server, listed: &BTreeMap<NodeId, Address>, tls: Option<&NodeTls>) -> Result<()> {
    let identity = &server.identity;
    let request = GreetRequest { node: identity.node().0, address: identity.hello().address };
    let mut given_up = identity.restoration().map(|restoration| restoration.lost).unwrap_or_default();
    given_up.push(identity.node().0);
    let (mut meetings, mut reported) = (Meetings::default(), (BTreeSet::new(), host::now()));
    meetings.learn(identity.node().0, identity.hello().roll, identity.members());
    loop {
        meetings.locate(server.greeting().callers);
        let others = meetings.addresses_to_greet(identity.node(), listed);
        for greeting in bootstrap::greet_each(others, request.clone(), tls).await {
            let Some(theirs) = greeting.hello.filter(|theirs| theirs.cluster == identity.hello().cluster) else {
                continue;
            };
            meetings.met.insert((theirs.node, theirs.incarnation));
            if identity.meet(&theirs).is_ok() {
                meetings.learn(theirs.node, theirs.roll, greeting.members);
                meetings.locate(greeting.callers);
            }
        }
        if let Some(fencing) = identity.fencing.get() {
            return Err(Error::Fenced(*fencing));
        }
        let awaited: BTreeSet<_> = meetings.awaited().filter(|node| !given_up.contains(node)).collect();
        if awaited.is_empty() {
            tracing::info!(
                "the data folder is a copy, and no node has seen a later state of it, so it is taken into use"
            );
            return on_disk(&identity.storage, |storage| storage.adopt_copy()).await;
        }
        if awaited != reported.0 || reported.1.elapsed() >= timing::REMINDER_INTERVAL {
            report(&awaited);
            reported = (awaited, host::now());
        }
        time::sleep(timing::RECONNECT_DELAY).await;
    }
}

fn report(awaited: &BTreeSet<u32>) {
    let noun = if awaited.len() == 1 { "node" } else { "nodes" };
    let ids = Vec::from_iter(awaited.iter().map(u32::to_string)).join(",");
    tracing::warn!(
        "the data folder is a copy, which may be out of date, so this node takes no part until it has met {noun} {ids}; \
         if that data is gone for good, stop this node and run `flotilla recover --data-dir DIR --lost {ids}`"
    );
}

impl Meetings {
    fn learn(&mut self, from: u32, roll: Option<Roll>, members: Vec<Member>) {
        self.rolls.insert(from, roll.unwrap_or_default());
        self.locate(members.iter().map(|member| (member.node, member.address.clone())));
        for member in members {
            let known = self.members.entry((member.node, member.incarnation)).or_insert_with(|| member.clone());
            known.generation = known.generation.max(member.generation);
        }
    }

    fn locate(&mut self, addresses: impl IntoIterator<Item = (u32, String)>) {
        let parse = |(node, address): (u32, String)| Some((node, address.parse::<Address>().ok()?));
        self.addresses.extend(addresses.into_iter().filter_map(parse));
    }

    /// A node that is in `--peers` is sought only there.
    fn addresses_to_greet(&self, me: NodeId, listed: &BTreeMap<NodeId, Address>) -> BTreeSet<Address> {
        let is_staying = |node: u32| self.members.values().any(|member| member.node == node && !self.has_left(member));
        let heard_of = self.addresses.iter().filter(|it| is_staying(it.0) && !listed.contains_key(&NodeId(it.0)));
        let candidates = heard_of.map(|it| (NodeId(it.0), it.1.clone())).chain(listed.clone());
        candidates.filter(|it| it.0 != me).map(|it| it.1).collect()
    }

    /// A node that has come back empty is still awaited, because it has forgotten what it saw of this one.
    fn awaited(&self) -> impl Iterator<Item = u32> {
        let has_met = |member: &Member| {
            self.met.iter().any(|(node, met)| *node == member.node && member.incarnation.is_none_or(|it| it == *met))
        };
        self.members.values().filter(move |member| !has_met(member) && !self.has_left(member)).map(|member| member.node)
    }

    /// Whether the controller has struck the member off, or has been restored without it.
    fn has_left(&self, member: &Member) -> bool {
        let Some(incarnation) = member.incarnation else { return false };
        self.rolls.values().any(|roll| {
            let is_left_behind = roll.generation > member.generation && !roll.survivors.contains(&incarnation);
            is_left_behind || roll.former.contains_key(&incarnation)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each has ten times its id as its incarnation.
    fn members(nodes: &[u32], generation: u32) -> Vec<Member> {
        let member =
            |&node: &u32| Member { node, incarnation: Some(u64::from(node) * 10), generation, address: "".into() };
        nodes.iter().map(member).collect()
    }

    fn awaited(meetings: &Meetings) -> Vec<u32> {
        meetings.awaited().collect()
    }

    #[test]
    fn a_later_member_is_awaited_too_and_a_wiped_one_does_not_count() {
        let mut meetings = Meetings::default();
        meetings.learn(3, None, members(&[1, 2], 0));
        meetings.met.extend([(1, 11), (2, 20)]);
        meetings.learn(2, None, members(&[1, 2, 4], 0));
        assert_eq!(awaited(&meetings), [1, 4]);

        meetings.learn(2, Some(Roll { former: [(10, 0)].into(), ..Roll::default() }), Vec::new());
        assert_eq!(awaited(&meetings), [4]);
    }

    #[test]
    fn a_recovery_excuses_the_members_that_it_left_behind() {
        let mut meetings = Meetings::default();
        meetings.learn(3, None, members(&[1, 2], 0));
        meetings.learn(1, Some(Roll { generation: 1, survivors: vec![10, 30], ..Roll::default() }), members(&[4], 1));
        assert_eq!(awaited(&meetings), [1, 4]);
    }
}
