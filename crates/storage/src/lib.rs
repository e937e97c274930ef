//! A node's logs and metadata. No other crate names RocksDB.
//!
//! A log's newest entries share the **tail** with every other log's, behind one WAL. The rest lie in its **segments**:
//! files that hold one log, are written once, and are dropped whole. `docs/storage.md` has the reasons.
//!
//! - **Each log has one order.** No change to a log is on disk without the earlier ones, in whichever file they went, so
//!   a checkpoint is never there without its entries. Only new entries may go ahead, of rows and of trims.
//! - **One fsync** covers the pending writes of all quiet logs. Busy logs sync their own segments, side by side.
//! - **Reads see every write at once.** A log keeps its newest items in memory until they are written, and after that
//!   for as long as the node's cache has room.
//! - **A full disk makes writes wait.** Any other failed write is final: nothing is written after it, and
//!   [`Storage::failed`] tells the node to stop.
//! - **What was synced is never dropped in silence.** A damaged segment is reported by [`Log::damage`] until it is
//!   mended. Any other damage keeps the folder from opening, or counts as a failed write.
//! - **A copy of a folder says that it is one**, at every opening until it is adopted.

mod cache;
mod chores;
mod compacted_section;
pub mod engine;
mod entry;
mod error;
mod flush;
mod folder;
mod format1;
mod histogram;
mod keys;
mod log;
mod logs;
mod maintenance;
mod origin;
mod pacer;
mod pool;
mod segment;
mod shared;
mod shelf;
mod site;
mod space;
mod statistics;
mod stopping;
mod store;
mod sync_times;
mod topic;
mod tuning;
mod unsynced;
mod writer;

pub use cache::ITEM_OVERHEAD_BYTES;
pub use compacted_section::{CompactedSection, Edit, Head, Item, Replacement};
pub use entry::{Entry, Parts, Row};
pub use error::{Error, Result};
pub use flush::Flush;
pub use format1::migration::Migration;
pub use histogram::Histogram;
pub use keys::Slot;
pub use log::{Damage, Log};
pub use logs::NewLog;
pub use maintenance::scrub::Scrub;
pub use space::Space;
pub use statistics::Statistics;
pub use store::Storage;
pub use tuning::Tuning;

#[cfg(test)]
mod tests;
