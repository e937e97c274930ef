//! Flotilla's vocabulary: names, settings, cluster metadata and placement.
//!
//! Nothing here does I/O, reads a clock or draws a random number. [`Metadata::apply`] is the controller's whole state
//! machine, so every node that applies the same commands holds the same metadata, and a refused command changes nothing.

pub mod access;
mod address;
pub mod capacity;
mod command;
pub mod data_model;
mod error;
mod group;
mod id;
mod level;
pub mod limits;
mod metadata;
mod name;
pub mod nodes;
mod placement;
pub mod processor;
pub mod settings;
mod shape;
mod shrink;
pub mod tenant;
pub mod text;
mod transport;
pub mod units;

pub use address::{Address, Listener};
pub use command::{Command, Entropy, TopicChange, TopicSpec};
pub use error::{Error, ErrorKind, Result, one_line, quoted};
pub use group::{GroupFault, GroupName};
pub use id::{ClusterId, Incarnation, LogId, LogIndex, NodeId, Offset, ReplicaId, TopicId};
pub use level::FeatureLevel;
pub use metadata::{Log, Metadata, Node, Topic};
pub use name::{Home, TopicName, check_scope_name};
pub use placement::Placement;
pub use settings::{Compaction, Settings};
pub use shape::Shape;
pub use shrink::{Laggard, Phase, SHRINK_TIMEOUT, Shrink, ShrinkStep, Terms};
pub use transport::Transport;
