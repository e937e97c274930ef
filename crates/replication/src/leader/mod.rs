//! The decisions about leadership, each a plain function from a state and what has happened to what must be done.
//!
//! Nothing here does I/O or reads a clock, so every race is a short table in a test. `raft/leadership.rs` and
//! `node/elections.rs` tell these functions what happens, and carry out what they decide. Their invariants are debug
//! assertions, so every test that runs a node checks them too.

pub mod acknowledgement;
pub mod elections;
pub mod handover;
pub mod idleness;
pub mod in_sync;
pub mod membership;
