//! Kafka's record batch, format 2: the unit that Flotilla sends, replicates, stores and serves.
//!
//! Nothing here does I/O or reads a clock.
//!
//! - A [`Batch`] has a whole header, and is as long as that header says. Only [`Batch::validate`] vouches for the rest.
//! - No input causes a panic, and no count read from a batch sizes an allocation. Decompression stops at the caller's
//!   limit, and a record has at most [`MAX_HEADERS`] headers.
//! - The base offset and the leader epoch lie outside the checksum, so they can be stamped on the way out.

mod batch;
mod builder;
mod cleaning;
mod codecs;
mod compression;
mod error;
mod layout;
mod partitioner;
mod record;
mod records;
#[cfg(test)]
mod tests;
mod transactional;
mod varint;

pub use batch::{Batch, Summary};
pub use builder::BatchBuilder;
pub use compression::{Compression, UnknownCompression};
pub use error::{Error, Fault};
pub use layout::HEADER_BYTES;
pub use layout::MAX_HEADERS;
pub use layout::Producer;
pub use partitioner::partition_for_key;
pub use record::{Header, Record};
pub use records::Records;
