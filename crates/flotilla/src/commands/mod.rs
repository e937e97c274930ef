//! The commands, a module each. `plan`, `apply` and `bench` are large enough to have folders of their own.

pub mod acl;
pub mod capacity;
pub mod catalog;
pub mod cluster;
pub mod completions;
pub mod console;
pub mod consume;
pub mod dev;
pub mod group;
pub mod kafka_topics;
pub mod node;
pub mod processor;
pub mod produce;
pub mod recover;
pub mod schema;
pub mod serve;
pub mod tenant;
pub mod tls;
pub mod topic;
pub mod transaction;
pub mod user;
