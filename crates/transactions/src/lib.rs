//! Transactions: writes to several partitions, and commits of groups' offsets, that take effect together or not at all.
//!
//! A transactional id belongs, by its hash, to one of the logs that also hold consumer groups. That log's leader is its
//! coordinator. The partitions and groups that a transaction has touched are its **participants**.
//!
//! - `id_state` has the rules for one id, and `table` is the part of the log's state that holds them all. They do no I/O.
//! - [`Transactions`] takes a request to its coordinator, writes markers, and aborts what has timed out or been abandoned.
//!
//! What holds:
//!
//! - **Every decision is made when its entry is applied**, so a coordinator has nothing in memory that the next one lacks.
//! - **No marker is written before its decision is acknowledged**, and so on every in-sync replica.
//! - **An id opens no transaction until every marker of its last one is acknowledged.**
//! - **A request to end a transaction never ends a later one.**

mod description;
mod id_state;
mod logs;
mod request;
mod room;
mod table;
mod transactions;

pub use description::{Description, State, Statistics};
pub use logs::{CoordinatorLogs, coordinator_log};
pub use request::{Participant, ProducerEpoch};
pub use room::{Limit, Usage};
pub use table::{Applied, Command, Table};
pub use transactions::{Connection, Joining, Protocol, Transactions, Until};

/// What a coordinator answers its peers with, for the tests that pin its bytes.
pub mod format {
    pub use crate::{id_state::Standing, transactions::Fate};
}
