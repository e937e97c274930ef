//! Workloads that record what a cluster tells them, and a checker that reads the history for broken promises.
//!
//! The chaos tests run them against real processes, and the simulator in simulated time. So they take their clocks and
//! their connections from `flotilla-host`.

pub mod checker;
pub mod history;
pub mod kafka;
pub mod record;
pub mod stage;
pub mod stored;
pub mod transfer;
pub mod wait;
pub mod workloads;
