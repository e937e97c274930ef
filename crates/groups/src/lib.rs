//! Consumer groups: who their members are, which partitions each reads, and how far the group has got.
//!
//! A group belongs, by the hash of its name, to one of a few replicated logs. That log's leader is its coordinator.
//!
//! - `offset_store` is the log's state machine: positions, and each group's members as they were last saved. It
//!   also carries the table of the transactional ids that belong to the log, and `pending` has their offsets.
//! - [`classic`], [`consumer`] (KIP-848) and [`share`] are the protocols. They do no I/O, and are told the time.
//! - `live` joins those for one group, and `coordinator` runs the groups of one log.
//! - `room` has the coordinator's limits, and `coordinator/expiry.rs` keeps it within them.
//! - [`Groups`] has this node's coordinators, and takes a request to whichever node coordinates its group.
//!
//! **No answer leaves a coordinator before what it rests on is acknowledged.** So the next coordinator knows every
//! assignment that a member was given, and a failover neither causes a rebalance nor lets a partition have two readers.

pub mod classic;
mod commit_order;
pub mod consumer;
mod coordinator;
mod description;
mod groups;
mod live;
mod member;
mod offset_store;
mod pending;
mod progress;
pub mod requests;
mod room;
pub mod share;
mod slot;
mod subscription;

pub use commit_order::Arrival;
pub use coordinator::{LagSurvey, PendingCommit};
pub use description::{GroupDescription, GroupKind, GroupState, GroupSummary, MemberDescription};
pub use groups::{Groups, list_calls};
pub use live::Committer;
pub use member::{Client, MemberId};
pub use progress::{Commit, Progress};
pub use room::{Table, Usage};

/// What a coordinator stores, for the tests that pin its bytes.
pub mod format {
    pub use crate::{
        live::Members,
        offset_store::{Entry, OffsetStore},
    };
}
