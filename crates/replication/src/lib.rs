//! Raft groups that share one disk writer and a few streams between nodes. No other crate names openraft.
//!
//! - **An acknowledgement means every in-sync replica has flushed the entry**, and so does anything that a leader shows
//!   to readers. Raft's own commit, at a majority, is never visible outside this crate.
//! - **Idle groups are silent.** Nodes ping each other and tell each other which groups they lead. A group holds an
//!   election only when no reachable node claims it.
//! - **An idle partition's replicas sleep**, without an instance of openraft. Its leader keeps its claim and its epoch.
//! - **Slow is only slow.** Time-outs follow the round trips and syncs that are measured, and no guarantee rests on one.
//! - **A replica id is never reused**, so a node that lost its disk cannot vote on what it forgot.
//! - **A copy of a data folder takes no part** until it has met every peer, any of which may know it to be out of date.
//! - **A leader sends nothing to a replica that holds another history**, so such a replica is never in sync.
//! - **Proposals to one group take effect in the order in which they were made.**
//! - **A node stores nothing of a feature level that its data folder does not name**, and each log records where a
//!   level's rules begin.
//!
//! A [`Node`] hosts [`RaftGroup`]s, each of which runs a [`StateMachine`], and carries [`rpc`] calls to its peers.

mod cluster;
pub mod codec;
mod disk;
mod error;
mod identity;
mod leader;
mod machine;
mod node;
mod peers;
mod raft;
pub mod rpc;
mod store;
mod timing;
mod types;
mod wire;

pub use cluster::{bootstrap::Bootstrap, offline::Offline};
pub use error::{Error, Fencing, Refusal, Result};
pub use identity::Generation;
pub use machine::{Committed, StateMachine, Undecodable};
pub use node::{CallHandler, Config, NewReplica, Node};
pub use peers::{CLOSE_MS, ClusterTime, Leader, MAX_SKEW_MS, Unreachable, is_wrong_clock};
pub use raft::{Budget, Lead, Proposal, RaftGroup};
pub use store::Inspection;
