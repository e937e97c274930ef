//! The gRPC front end: package `flotilla.v1`, with reflection and health.
//!
//! It only translates. Every rule about topics and records is the broker's, and every session here forwards, so that a
//! client needs one address.

mod access;
mod admin;
mod connection;
mod consume;
mod detached;
mod fetch;
mod groups;
mod nodes;
mod processors;
mod produce;
mod records;
mod request_memory;
mod response_memory;
mod schemas;
mod selection;
mod server;
mod service;
mod status;
mod subscribe;
mod tenants;
mod transactions;
mod transactor;

pub use connection::{Socket, refuse};
pub use request_memory::RequestMemory;
pub use server::Server;
