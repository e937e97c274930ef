//! A replica on disk, and the two faces that it shows openraft: [`LogStore`] and [`Applier`].
//!
//! A replica saves its state in two places. The **checkpoint** is recent, and is where a restart begins. The **snapshot**
//! is the state at the point up to which the log is purged, and is where a new replica begins. The retained entries reach
//! that replica by ordinary replication, so a snapshot stays small however much data the log holds. A compacted log
//! also has an **archive** of what survives of its purged entries, which is sent in chunks ahead of the snapshot.

mod applier;
mod copy;
mod force;
mod history;
mod log_store;
mod replica;
mod state;
mod transfer;

use std::sync::Arc;

use flotilla_host as host;
use flotilla_storage::Storage;

pub use applier::Applier;
pub use force::Inspection;
pub use log_store::LogStore;
pub use replica::Replica;
pub use replica::covers;
pub use transfer::Sending;

#[cfg(test)]
mod tests;

/// Runs work that blocks on the disk, off the async threads.
pub async fn on_disk<T: Send + 'static>(
    storage: &Arc<Storage>,
    work: impl FnOnce(&Storage) -> flotilla_storage::Result<T> + Send + 'static,
) -> crate::Result<T> {
    let storage = storage.clone();
    Ok(host::try_blocking(move || work(&storage)).await.unwrap_or(Err(flotilla_storage::Error::Closed))?)
}
