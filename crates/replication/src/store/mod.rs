//! A replica on disk, and the two faces that it shows openraft: [`LogStore`] and [`Applier`].
//!
//! A replica saves its state in two places. The **checkpoint** is recent, and is where a restart begins. The **snapshot**
//! is the state at the point up to which the log is purged, and is where a new replica begins. The retained entries reach
//! that replica by ordinary replication, so a snapshot stays small however much data the log holds. A compacted log
//! also has a **compacted section** of what survives of its purged entries, which is sent in chunks ahead of the snapshot.

mod applier;
mod copy;
mod force;
mod history;
mod log_store;
mod replica;
mod state;
mod transfer;

use std::sync::Arc;

use flotilla_storage::{Log, Storage};
use prost::Message;

use crate::{StateMachine, wire::Creation};

pub use applier::Applier;
pub use force::Inspection;
pub use log_store::LogStore;
pub use replica::Replica;
pub use replica::covers;
pub use transfer::Sending;

#[cfg(test)]
mod tests;

/// The stored logs that run this kind of machine.
pub fn logs_of<M: StateMachine>(storage: &Storage) -> Vec<Arc<Log>> {
    let is_kind = |log: &Arc<Log>| Creation::decode(log.creation().clone()).is_ok_and(|it| it.kind == M::KIND);
    storage.logs().into_iter().filter(is_kind).collect()
}
