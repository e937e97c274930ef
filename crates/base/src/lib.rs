//! The words that every other crate uses: ids, names, units, limits, topic settings and errors.
//!
//! Nothing here does I/O, reads a clock or draws a random number.

mod address;
pub mod capacity;
mod error;
mod fingerprint;
mod group;
mod id;
mod level;
pub mod limits;
mod name;
mod number;
mod placement;
pub mod settings;
pub mod text;
mod transport;
pub mod units;

pub use address::{Address, Listener};
pub use error::{Denial, Error, ErrorKind, GroupFault, Result, TransactionFault, one_line, quoted};
pub use fingerprint::Fingerprint;
pub use group::{GroupName, TransactionalId};
pub use id::{ClusterId, ReplicaId, TopicId};
pub use level::FeatureLevel;
pub use name::{Home, TopicName, check_scope_name, is_scoped};
pub use number::{Incarnation, LogId, LogIndex, NodeId, Offset};
pub use placement::Placement;
pub use settings::{Compaction, Settings};
pub use transport::Transport;
