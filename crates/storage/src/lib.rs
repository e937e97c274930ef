//! A node's logs and metadata, in one RocksDB. No other crate names RocksDB.
//!
//! - **One order.** Every write passes through one writer and one WAL, so a crash keeps a prefix of what was submitted.
//!   Whatever is submitted after an entry is never on disk without it. Only payloads may go ahead of their headers.
//! - **One fsync** covers the pending writes of all logs.
//! - **Reads see every write at once.** A log keeps its newest items in memory until they are written, and after that
//!   for as long as the node's cache has room.
//! - **A failed write is final.** Nothing is written after it, and [`Storage::failed`] tells the node to stop.
//! - **So is damage.** A folder that has lost anything that was fsynced does not open, and a read that finds damage
//!   counts as a failed write.
//! - **A copy of a folder says that it is one**, at every opening until it is adopted.

mod archive;
mod bulk;
mod cache;
mod checksum;
mod database;
mod error;
mod family;
mod folder;
mod framing;
mod handle;
mod histogram;
mod keys;
mod log;
mod origin;
mod pacer;
mod reclaim;
mod space;
mod store;
mod tally;
mod tuning;
mod writer;

pub use archive::{Archive, Edit, Head, Item, Replacement};
pub use cache::ITEM_OVERHEAD_BYTES;
pub use error::{Error, Result};
pub use histogram::Histogram;
pub use keys::Slot;
pub use log::{Entry, Log, Parts, Row};
pub use space::Space;
pub use store::{NewLog, Storage};
pub use tuning::Tuning;
pub use writer::Flush;

#[cfg(test)]
mod tests;
