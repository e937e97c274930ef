//! Translation between this crate's types and the protobuf messages in which they travel and are stored.

use bytes::Bytes;
use flotilla_base::{FeatureLevel, Incarnation, LogId, NodeId, Placement, ReplicaId};
pub use flotilla_proto::peer::*;
use flotilla_storage as storage;
use openraft::{EntryPayload, impls::leader_id_std::LeaderId};
use prost::Message;

use crate::{
    Undecodable,
    types::{self, Data},
};

/// A type with a protobuf form. A missing field reads as its default, as it does in protobuf.
pub trait Wired: Sized {
    type Wire: Message + Default;

    fn to_wire(&self) -> Self::Wire;

    fn from_wire(wire: Self::Wire) -> Self;

    fn from_field(field: Option<Self::Wire>) -> Self {
        Self::from_wire(field.unwrap_or_default())
    }

    fn encode(&self) -> Bytes {
        self.to_wire().encode_to_vec().into()
    }

    fn decode(bytes: Bytes) -> Result<Self, Undecodable> {
        Ok(Self::from_wire(Self::Wire::decode(bytes)?))
    }
}

pub fn list<'a>(replicas: impl IntoIterator<Item = &'a ReplicaId>) -> Vec<flotilla_proto::peer::ReplicaId> {
    replicas.into_iter().map(Wired::to_wire).collect()
}

pub fn collect<C: FromIterator<ReplicaId>>(replicas: Vec<flotilla_proto::peer::ReplicaId>) -> C {
    replicas.into_iter().map(Wired::from_wire).collect()
}

pub fn raft_request_to(
    log: LogId,
    replica: &ReplicaId,
    vote: Option<&types::Vote>,
    body: raft_request::Body,
) -> request::Body {
    let (to, vote) = (Some(replica.to_wire()), vote.map(Wired::to_wire));
    request::Body::Raft(RaftRequest { log: log.0, to, vote, body: Some(body) })
}

/// Level 1 is left out, as release 0.1.0 leaves it.
pub fn level_field(level: FeatureLevel) -> Option<u32> {
    (level > FeatureLevel::V1).then_some(level.0)
}

pub fn level(field: Option<u32>) -> FeatureLevel {
    field.map(FeatureLevel).unwrap_or_default()
}

pub fn send_items(items: Vec<storage::Item>) -> Vec<CompactedItem> {
    items.into_iter().map(|storage::Item { key, row, payload }| CompactedItem { key, row, payload }).collect()
}

pub fn receive_items(items: impl IntoIterator<Item = CompactedItem>) -> Vec<storage::Item> {
    items.into_iter().map(|CompactedItem { key, row, payload }| storage::Item { key, row, payload }).collect()
}

impl Wired for ReplicaId {
    type Wire = flotilla_proto::peer::ReplicaId;

    fn to_wire(&self) -> Self::Wire {
        Self::Wire { node: self.node.0, incarnation: self.incarnation.0, placement: self.placement }
    }

    fn from_wire(wire: Self::Wire) -> Self {
        Self { node: NodeId(wire.node), incarnation: Incarnation(wire.incarnation), placement: wire.placement }
    }
}

impl Wired for types::Vote {
    type Wire = Vote;

    fn to_wire(&self) -> Vote {
        let LeaderId { term, voted_for } = self.leader_id;
        Vote { term, candidate: Some(voted_for.to_wire()), committed: self.committed }
    }

    fn from_wire(wire: Vote) -> Self {
        let leader_id = LeaderId { term: wire.term, voted_for: Wired::from_field(wire.candidate) };
        Self { leader_id, committed: wire.committed }
    }
}

impl Wired for types::EntryId {
    type Wire = EntryId;

    fn to_wire(&self) -> EntryId {
        EntryId { term: types::term_of(self), index: self.index }
    }

    fn from_wire(wire: EntryId) -> Self {
        types::entry_id(wire.term, wire.index)
    }
}

impl Wired for types::Membership {
    type Wire = Membership;

    fn to_wire(&self) -> Membership {
        let configs = self.get_joint_config().iter().map(|voters| Voters { voters: list(voters) }).collect();
        Membership { configs, members: list(self.nodes().map(|(member, ())| member)) }
    }

    fn from_wire(wire: Membership) -> Self {
        let configs = wire.configs.into_iter().map(|config| collect(config.voters)).collect();
        Self::new_with_defaults(configs, collect::<Vec<_>>(wire.members))
    }
}

impl Wired for types::Assignment {
    type Wire = Assignment;

    fn to_wire(&self) -> Assignment {
        let Placement { version, voters, learners } = &self.placement;
        let (in_sync, leader_run, epoch) = (list(&self.in_sync), self.leader_run, self.epoch);
        Assignment { version: *version, voters: list(voters), learners: list(learners), in_sync, leader_run, epoch }
    }

    fn from_wire(wire: Assignment) -> Self {
        let placement =
            Placement { version: wire.version, voters: collect(wire.voters), learners: collect(wire.learners) };
        Self { placement, in_sync: collect(wire.in_sync), leader_run: wire.leader_run, epoch: wire.epoch }
    }
}

/// An entry as it is stored and sent. Its index travels beside it.
pub fn pack(entry: types::Entry) -> storage::Entry {
    let (kind, payload) = match entry.payload {
        EntryPayload::Blank => (None, Bytes::new()),
        EntryPayload::Normal(Data::Command { command, payload }) => {
            (Some(entry_header::Kind::Command(command)), payload)
        }
        EntryPayload::Normal(Data::Assignment(assignment)) => {
            (Some(entry_header::Kind::Assignment(assignment.to_wire())), Bytes::new())
        }
        EntryPayload::Normal(Data::Level(level)) => (Some(entry_header::Kind::Level(level.0)), Bytes::new()),
        EntryPayload::Membership(members) => (Some(entry_header::Kind::Membership(members.to_wire())), Bytes::new()),
    };
    storage::Entry { header: EntryHeader { term: types::term_of(&entry.log_id), kind }.encode_to_vec().into(), payload }
}

pub fn unpack(index: u64, storage::Entry { header, payload }: storage::Entry) -> Result<types::Entry, Undecodable> {
    let header = EntryHeader::decode(header)?;
    let payload = match header.kind {
        None => EntryPayload::Blank,
        Some(entry_header::Kind::Command(command)) => EntryPayload::Normal(Data::Command { command, payload }),
        Some(entry_header::Kind::Assignment(assignment)) => {
            EntryPayload::Normal(Data::Assignment(Wired::from_wire(assignment)))
        }
        Some(entry_header::Kind::Level(level)) => EntryPayload::Normal(Data::Level(FeatureLevel(level))),
        Some(entry_header::Kind::Membership(members)) => EntryPayload::Membership(Wired::from_wire(members)),
    };
    Ok(types::Entry { log_id: types::entry_id(header.term, index), payload })
}

pub fn snapshot(checkpoint: Checkpoint) -> types::Snapshot {
    let last_log_id = checkpoint.applied.map(Wired::from_wire);
    let meta = openraft::SnapshotMeta { last_log_id, last_membership: stored_membership(&checkpoint) };
    types::Snapshot { meta, snapshot: checkpoint }
}

pub fn stored_membership(checkpoint: &Checkpoint) -> types::StoredMembership {
    let membership = Wired::from_field(checkpoint.membership.clone());
    types::StoredMembership::new(checkpoint.membership_id.map(Wired::from_wire), membership)
}
