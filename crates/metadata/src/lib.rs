//! The cluster's metadata: nodes, topics, tenants, users, data models and processors, and the rules by which they change.
//!
//! Nothing here does I/O, reads a clock or draws a random number. [`Metadata::apply`] is the controller's whole state
//! machine, so every node that applies the same commands holds the same metadata, and a refused command changes nothing.
//!
//! Each subject's types have a module of their own. The methods of [`Metadata`] that use them are in `rules`.

pub mod access;
mod command;
pub mod data_model;
mod metadata;
pub mod nodes;
mod normal_form;
pub mod processor;
mod rules;
mod shape;
mod shrink;
pub mod tenant;
pub mod tightening;
mod topic;
mod topics;

pub use command::{Command, Entropy, TopicChange, TopicSpec};
pub use metadata::{Metadata, Node};
pub use shape::Shape;
pub use shrink::{LaggingGroup, Phase, Shrink, ShrinkStep, Terms};
pub use topic::{Log, Topic};
pub use topics::Topics;
