//! Partitions. Each is a Raft group whose entries' payloads are its batches.
//!
//! [`Partitions`] has this node's replicas, and takes a request to whichever node leads its partition.
//!
//! - **A batch is validated once**, where it arrives, and is then replicated, stored and served as the same bytes.
//! - **Readers see only what is acknowledged**, so an offset that was ever visible stays, and the high watermark never
//!   falls.
//! - **Offsets and duplicate checks are decided when an entry is applied**, from the log alone, so that every replica
//!   and every later leader comes to the same answer.
//! - **No batch joins a transaction after its marker**, and the last stable offset is in the same view as the high
//!   watermark, so it never falls either.

mod batch;
pub mod checkpoints;
mod command;
mod index;
mod partition;
mod partitions;
mod producers;
mod records;
mod replica;
pub mod schemas;
mod state;
mod transactions;
mod write_fence;

pub use batch::{Prepared, RecordRules};
pub use partition::Partition;
pub use partitions::{Partitions, PendingAppend, calls};
pub use producers::ProducerSummary;
pub use records::{Aborted, Appended, Extent, Fetched, Isolation, Located, Position, StoredBatch};
pub use replica::{Replica, Retention};
pub use state::PartitionState;
pub use transactions::{Enlistment, History, Marker, OpenTransaction, Outcome, Sequences, TransactionKey};
pub use write_fence::WriteFence;

/// The protobuf messages that a partition stores, for the tests that pin their bytes.
pub mod format {
    pub use crate::{
        command::{Append, Command, Envelope, Order, Trim},
        index::IndexRow,
        producers::ProducerSequence,
        replica::compaction::Progress,
    };
}
