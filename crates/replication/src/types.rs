//! openraft's types and configuration, fixed for this crate.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, LazyLock},
};

use bytes::Bytes;
use flotilla_base::{FeatureLevel, Placement, ReplicaId};
use openraft::{SnapshotPolicy, type_config::alias, vote::leader_id_std::CommittedLeaderId};

use crate::{
    machine::{AnyOutcome, AnyView},
    timing,
};

openraft::declare_raft_types!(
    pub(crate) Types:
        D = Data,
        R = Applied,
        NodeId = ReplicaId,
        Node = (),
        // The default allows two leaders in one term, and the term is the leader epoch that clients see.
        LeaderId = openraft::impls::leader_id_std::LeaderId<u64, ReplicaId>,
);

pub type Entry = alias::EntryOf<Types>;
pub type EntryId = openraft::LogId<CommittedLeaderId<u64>>;
pub type Vote = openraft::Vote<openraft::impls::leader_id_std::LeaderId<u64, ReplicaId>>;
pub type Membership = openraft::Membership<ReplicaId, ()>;
pub type StoredMembership = alias::StoredMembershipOf<Types>;
pub type Snapshot = alias::SnapshotOf<Types, flotilla_proto::peer::Checkpoint>;

/// An entry that is not Raft's own.
#[derive(Debug, Clone)]
pub enum Data {
    Command {
        command: Bytes,
        payload: Bytes,
    },
    Assignment(Assignment),
    /// The later entries follow the rules of this level.
    Level(FeatureLevel),
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command { payload, .. } => write!(f, "command with {} bytes", payload.len()),
            Self::Assignment(assignment) => write!(f, "{assignment:?}"),
            Self::Level(level) => write!(f, "feature level {level}"),
        }
    }
}

/// Where a group belongs, and which of its replicas acknowledgements wait for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Assignment {
    pub placement: Placement,
    pub in_sync: BTreeSet<ReplicaId>,
    /// The run of the node that proposed it, or 0. It tells apart two leaders that won the same term.
    pub leader_run: u64,
    /// The earlier term in which its leader took the group over, if that leader has only slept and woken since. Every
    /// leader commits an assignment before any command.
    pub epoch: Option<u64>,
}

/// What applying an entry gives its proposer.
#[derive(Debug)]
pub struct Applied {
    pub outcome: Option<AnyOutcome>,
    pub view: AnyView,
}

pub fn entry_id(term: u64, index: u64) -> EntryId {
    EntryId::new(CommittedLeaderId::new(term), index)
}

pub fn payload_bytes(entry: &Entry) -> usize {
    match &entry.payload {
        openraft::EntryPayload::Normal(Data::Command { payload, .. }) => payload.len(),
        _ => 0,
    }
}

pub fn term_of(id: &EntryId) -> u64 {
    id.leader_id.term
}

/// Whether `counts` holds for a majority of the voters; during a change, of both the old and the new.
pub fn has_majority(membership: &Membership, counts: impl Fn(&ReplicaId) -> bool) -> bool {
    membership.get_joint_config().iter().all(|voters| 2 * voters.iter().filter(|v| counts(v)).count() > voters.len())
}

const CENTURY_MS: u64 = 100 * 365 * 86_400_000;

pub static CONFIG: LazyLock<Arc<openraft::Config>> = LazyLock::new(|| {
    let wait_ms = timing::APPEND_TIMEOUT.as_millis() as u64;
    Arc::new(openraft::Config {
        // Liveness is per node, so a Raft group has no timers.
        enable_tick: false,
        enable_heartbeat: false,
        enable_elect: false,
        // This is openraft's lease, without which a leader takes no writes. It cannot follow what is measured, so it
        // never ends, and `raft/voting.rs` keeps one of its own. No read relies on either.
        election_timeout_max: CENTURY_MS,
        // How long the successor of a leader may take to flush that leader's last entries.
        election_timeout_min: wait_ms,
        heartbeat_interval: wait_ms - 1,
        enable_pre_vote: Some(true),
        // Otherwise every former leader would campaign at the start, all at once.
        enable_leader_restore: Some(false),
        // A leader hands over before it leaves the membership.
        removed_leader_step_down: openraft::StepDownPolicy::Never,
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: 0,
        install_snapshot_timeout: wait_ms,
        max_payload_entries: 1024,
        ..openraft::Config::default()
    })
});
