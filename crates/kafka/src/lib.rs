//! The Kafka protocol, translated to and from the broker's API.
//!
//! To serve another call, write its handler and add a row to the table in `apis.rs`.
//!
//! - **Requests take effect in order, and are answered in order.** Only produce requests and commits overlap, once they are
//!   queued.
//! - **Nothing is forwarded.** Kafka's clients find a partition's leader and a coordinator themselves.
//! - **No number from the wire sizes an allocation** until the bytes behind it have been seen. [`limits`] and
//!   the node's transport settings bound the rest.
//! - **A client that stops reading holds only what belongs to its own connection.**

mod acls;
mod admin;
mod apis;
mod call;
mod cluster;
mod config;
mod connection;
mod coordinator;
mod gaps;
mod groups;
mod limits;
mod metadata;
mod place;
mod records;
mod refusal;
mod reply;
mod retries;
mod server;
mod targets;
mod transactions;
mod wire;

pub use config::Config;
pub use server::Server;
