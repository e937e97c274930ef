//! Whether a data folder still belongs to its cluster. Every meeting of two nodes checks it, both ways.
//!
//! A folder can stop belonging in three ways, and in each it might vote on what it has missed or forgotten:
//!
//! - **The controller has struck it off**: it was replaced, declared lost or drained.
//! - **The controller was restored without it.** That starts a new *generation*, which names its survivors.
//! - **It is an older copy of itself.** Each answer to a peer says how many writes the node has made durable, and the
//!   peer keeps the highest as a *mark*. A node that starts with fewer writes than a mark has gone back in time.
//!   Any one peer may be the only witness, which is why a known [copy](crate::cluster::copies) waits for them all.

pub mod hello;
mod level;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use flotilla_base::{Address, Incarnation, LogId, NodeId};
use flotilla_host as host;
use flotilla_metadata::{Metadata, nodes::Departure};
use flotilla_storage::{Flush, Slot, Storage};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{SetOnce, watch};

use self::level::FolderLevel;
use crate::{
    Error, Fencing, Result,
    wire::{self, Hello, Identity, Mark, Member, Roll},
};

/// A forced restoration of the controller.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Generation {
    pub number: u32,
    pub survivors: BTreeSet<Incarnation>,
}

pub struct NodeIdentity {
    pub storage: Arc<Storage>,
    pub level: FolderLevel,
    /// What stays the same while the node runs.
    constant: Hello,
    identity: Mutex<Identity>,
    has_new_marks: AtomicBool,
    /// Fires when a peer that belonged may no longer.
    changed: watch::Sender<()>,
    pub fencing: SetOnce<Fencing>,
}

impl NodeIdentity {
    /// Reads the data folder's identity, or gives an empty folder a new one.
    pub async fn open(storage: Arc<Storage>, node: NodeId, address: Option<&Address>) -> Result<Self> {
        let stored = read(&storage)?;
        let is_new = stored.is_none();
        let identity = stored.unwrap_or(Identity { node: node.0, incarnation: host::random(), ..Identity::default() });
        if identity.node != node.0 {
            return Err(Error::WrongNode { stored: NodeId(identity.node), given: node });
        }
        let constant = Hello {
            run: host::random(),
            opened_at: storage.writes_at_opening(),
            ..hello::hello(node, Incarnation(identity.incarnation), None, address)
        };
        let (has_new_marks, changed, fencing) = Default::default();
        let level = FolderLevel::new(storage.clone());
        let identity = Self { storage, level, constant, identity: identity.into(), has_new_marks, changed, fencing };
        if is_new {
            identity.amend(|_| {}).await?;
        }
        Ok(identity)
    }

    pub fn node(&self) -> NodeId {
        NodeId(self.constant.node)
    }

    pub fn incarnation(&self) -> Incarnation {
        Incarnation(self.constant.incarnation)
    }

    /// Random, and new each time that the node starts.
    pub fn run(&self) -> u64 {
        self.constant.run
    }

    pub fn bootstrap(&self) -> Option<wire::Bootstrap> {
        self.identity.lock().bootstrap.clone()
    }

    pub fn generation(&self) -> Generation {
        let roll = self.identity.lock().roll.clone().unwrap_or_default();
        Generation { number: roll.generation, survivors: roll.survivors.into_iter().map(Incarnation).collect() }
    }

    pub fn restoration(&self) -> Option<wire::Restoration> {
        self.identity.lock().restoration.clone()
    }

    pub fn addresses(&self) -> BTreeMap<NodeId, Address> {
        let addresses = &self.identity.lock().addresses;
        addresses.iter().filter_map(|(node, address)| Some((NodeId(*node), address.parse().ok()?))).collect()
    }

    /// The nodes of the metadata, as far as this folder has recorded them.
    pub fn members(&self) -> Vec<Member> {
        let Identity { members, addresses, bootstrap, roll, .. } = &*self.identity.lock();
        if !members.is_empty() {
            return members.clone();
        }
        if !addresses.is_empty() {
            let generation = roll.as_ref().map_or(0, |roll| roll.generation);
            let member = |(&node, address): (&u32, &String)| Member {
                node,
                incarnation: None,
                address: address.clone(),
                generation,
            };
            return addresses.iter().map(member).collect();
        }
        let initial_voters = bootstrap.iter().flat_map(|bootstrap| &bootstrap.initial_voters);
        initial_voters
            .map(|it| Member { node: it.node, incarnation: Some(it.incarnation), ..Member::default() })
            .collect()
    }

    pub fn hello(&self) -> Hello {
        let Identity { bootstrap, roll, marks, .. } = &*self.identity.lock();
        let cluster = bootstrap.as_ref().map(|bootstrap| bootstrap.cluster.clone()).unwrap_or_default();
        Hello { cluster, roll: roll.clone(), marks: marks.clone(), level: self.level.get().0, ..self.constant.clone() }
    }

    /// Learns what a peer knows of this node, and says why the two cannot work together, if they cannot.
    pub fn meet(&self, theirs: &Hello) -> Result<(), String> {
        hello::check(&self.hello(), theirs)?;
        if let Some(roll) = theirs.roll.as_ref().filter(|roll| self.may_follow(roll)) {
            tracing::warn!(by = theirs.node, generation = roll.generation, "the controller has been restored by force");
            // Whatever this node stores from now on follows it through the WAL.
            drop(self.amend(|identity| follow(identity.roll.get_or_insert_default(), roll)));
        }
        let ours = self.hello();
        if let Some(fencing) = verdict(theirs, &ours) {
            let _ = self.fencing.set(fencing);
        }
        self.admit(&ours, theirs)
    }

    /// Ready, with the reason, when a peer that was met no longer belongs.
    pub async fn estranged(&self, theirs: &Hello) -> String {
        let (mut changed, mut level) = (self.changed.subscribe(), self.level.subscribe());
        loop {
            if let Err(why) = self.admit(&self.hello(), theirs) {
                return why;
            }
            tokio::select! {
                _ = changed.changed() => {}
                _ = level.changed() => {}
            }
        }
    }

    /// Takes the controller's word on who has left, and where the others are.
    pub async fn enrol(&self, metadata: &Metadata) -> Result<()> {
        if let Some(former) = metadata.former.get(&self.incarnation()) {
            let _ = self.fencing.set(Fencing::Departed(former.departure));
        }
        let update = |identity: &mut Identity| {
            // Only ever added to, because a restart replays older metadata first.
            for (incarnation, former) in &metadata.former {
                identity.roll.get_or_insert_default().former.insert(incarnation.0, to_wire(former.departure).into());
                identity.marks.remove(&incarnation.0);
            }
            let addresses = metadata.nodes.iter().filter_map(|(id, it)| Some((id.0, it.peer_address.as_ref()?)));
            identity.addresses = addresses.map(|(id, address)| (id, address.to_string())).collect();
            let member = |(id, node): (&NodeId, &flotilla_metadata::Node)| Member {
                node: id.0,
                incarnation: Some(node.incarnation.0),
                address: node.peer_address.as_ref().map(Address::to_string).unwrap_or_default(),
                generation: metadata.generation,
            };
            identity.members = metadata.nodes.iter().map(member).collect();
        };
        let present = self.identity.lock().clone();
        let mut updated = present.clone();
        update(&mut updated);
        if updated != present {
            self.amend(update).await?;
        }
        Ok(())
    }

    /// Notes that a peer has made this many writes durable.
    pub fn witness(&self, theirs: &Hello, writes: u64) {
        let mut identity = self.identity.lock();
        let mark = identity.marks.entry(theirs.incarnation).or_default();
        if writes > mark.writes {
            *mark = Mark { run: theirs.run, writes };
            self.has_new_marks.store(true, Relaxed);
        }
    }

    /// The write does not count towards this node's own marks, or two idle nodes would keep each other writing.
    pub fn save_marks(&self) {
        if self.has_new_marks.swap(false, Relaxed) {
            self.storage.save_identity_unawaited(self.identity.lock().encode_to_vec().into());
        }
    }

    pub fn amend(&self, change: impl FnOnce(&mut Identity)) -> Flush {
        let mut identity = self.identity.lock();
        change(&mut identity);
        self.changed.send_replace(());
        self.storage.save_identity(identity.encode_to_vec().into())
    }

    fn may_follow(&self, roll: &Roll) -> bool {
        let generation = self.generation().number;
        let is_named = generation >= roll.base && roll.survivors.contains(&self.constant.incarnation);
        roll.generation > generation && (is_named || self.is_blank())
    }

    /// Whether the cluster has yet to tell this folder anything, so that it has nothing to be wrong about.
    fn is_blank(&self) -> bool {
        let controller = self.storage.logs().into_iter().find(|log| log.id() == LogId::CONTROLLER);
        controller.is_none_or(|log| log.indexes().is_empty() && matches!(log.load(Slot::Snapshot), Ok(None)))
    }

    fn admit(&self, ours: &Hello, theirs: &Hello) -> Result<(), String> {
        let (us, them) = (ours.node, theirs.node);
        match verdict(ours, theirs) {
            _ if self.fencing.initialized() => Err(format!("node {us} no longer belongs to the cluster")),
            Some(Fencing::Departed(departure)) => Err(departure.explain(NodeId(them))),
            Some(Fencing::Outdated { .. }) => Err(format!("node {them} has started from an older copy of its data")),
            None if roll(ours).survivors != roll(theirs).survivors => Err(format!(
                "nodes {us} and {them} were recovered apart, with different nodes named as lost; stop one of them, \
                 and run `flotilla recover` on it again"
            )),
            None => hello::check_levels(ours, theirs),
        }
    }
}

pub fn read(storage: &Storage) -> Result<Option<Identity>> {
    storage.identity()?.map(Identity::decode).transpose().map_err(|error| Error::Identity(error.into()))
}

fn follow(ours: &mut Roll, theirs: &Roll) {
    (ours.generation, ours.base, ours.survivors) = (theirs.generation, theirs.base, theirs.survivors.clone());
}

fn roll(hello: &Hello) -> Roll {
    hello.roll.clone().unwrap_or_default()
}

/// What the `judge` knows against the `other` node. One of an earlier generation is in no position to know.
fn verdict(judge: &Hello, other: &Hello) -> Option<Fencing> {
    let known = roll(judge);
    if known.generation < roll(other).generation {
        return None;
    }
    if let Some(departure) = known.former.get(&other.incarnation) {
        return Some(Fencing::Departed(from_wire((*departure).try_into().unwrap_or_default())));
    }
    if known.generation > roll(other).generation {
        return Some(Fencing::Departed(Departure::Lost));
    }
    let mark = judge.marks.get(&other.incarnation)?;
    (mark.run != other.run && mark.writes > other.opened_at)
        .then_some(Fencing::Outdated { witness: NodeId(judge.node) })
}

fn to_wire(departure: Departure) -> wire::Departure {
    match departure {
        Departure::Lost => wire::Departure::Lost,
        Departure::Replaced => wire::Departure::Replaced,
        Departure::Drained => wire::Departure::Drained,
    }
}

fn from_wire(departure: wire::Departure) -> Departure {
    match departure {
        wire::Departure::Lost => Departure::Lost,
        wire::Departure::Replaced => Departure::Replaced,
        wire::Departure::Drained => Departure::Drained,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(id: u32, generation: u32) -> Hello {
        let roll = Some(Roll { generation, ..Roll::default() });
        Hello { node: id, incarnation: id.into(), roll, run: 7, opened_at: 100, ..Hello::default() }
    }

    #[test]
    fn a_node_of_an_earlier_generation_is_lost_and_cannot_fence_anyone() {
        let mut left_behind = node(2, 0);
        left_behind.roll.get_or_insert_default().former.insert(1, wire::Departure::Lost.into());
        assert_eq!(verdict(&node(1, 1), &left_behind), Some(Fencing::Departed(Departure::Lost)));
        assert_eq!(verdict(&left_behind, &node(1, 1)), None);
    }

    #[test]
    fn only_a_higher_mark_from_another_run_shows_an_older_copy() {
        let judged =
            |run, writes| verdict(&Hello { marks: [(2, Mark { run, writes })].into(), ..node(1, 0) }, &node(2, 0));
        assert_eq!([judged(6, 100), judged(7, 101)], [None, None]);
        assert_eq!(judged(6, 101), Some(Fencing::Outdated { witness: NodeId(1) }));
    }
}
