//! Consumer groups: who their members are, which partitions each reads, and how far the group has got.
//!
//! A group belongs, by the hash of its name, to one of a few replicated logs. That log's leader is its coordinator.
//!
//! - `ledger` is the log's state machine: positions, and each group's members as they were last saved.
//! - [`classic`], [`assigned`] and `queues` are the protocols. They do no I/O, and are told the time.
//! - `live` joins those for one group, and `coordinator` runs the groups of one log.
//! - `room` has the coordinator's limits, and `expiry` keeps it within them.
//!
//! **No answer leaves a coordinator before what it rests on is acknowledged.** So the next coordinator knows every
//! assignment that a member was given, and a failover neither causes a rebalance nor lets a partition have two readers.

pub mod assigned;
pub mod classic;
mod commit_order;
mod commits;
mod coordinator;
mod description;
mod dispatch;
mod expiry;
mod laggards;
mod ledger;
mod live;
mod member;
mod progress;
mod queue;
mod queues;
mod request;
mod room;
mod slot;

pub use commit_order::Arrival;
pub use commits::PendingCommit;
pub(crate) use coordinator::Coordinator;
pub use description::{GroupDescription, GroupKind, GroupState, GroupSummary, MemberDescription};
pub(crate) use laggards::Survey;
pub(crate) use ledger::{Entry, Ledger};
pub(crate) use live::Members;
pub use member::{Client, MemberId};
pub use progress::{Commit, Progress};
pub(crate) use queue::{Lease, Settlement};
pub use request::Committer;
pub(crate) use request::{Leased, Request};
pub use room::{Table, Usage};
