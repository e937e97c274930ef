//! Runs real `flotilla` processes, injects faults into them, and watches what they do.
//!
//! The faults are those of a machine: a process is killed, stopped politely, frozen or given an empty disk, and a link
//! between two nodes goes silent. `kill -9` does not drop writes that reached the kernel, so power loss, like a failed
//! fsync, needs the library that `disks` preloads.
//!
//! Every wait has a deadline, every process ends with its test, and a panic in a node fails the test.

mod addresses;
mod cli;
mod cluster;
mod disks;
mod grpc;
mod load;
mod network;
mod node;
mod observe;
mod power;
mod replicas;
mod running;
mod starving;
mod transactor;

pub use addresses::Addresses;
pub use cli::{Cli, Output, binary, flotilla, python, repository};
pub use cluster::Cluster;
pub use flotilla_checker::wait::{PATIENCE, eventually, promptly, throughout};
pub use grpc::{Grpc, details, keyed, record, values};
pub use load::Load;
pub use running::Running;
pub use transactor::Transactor;
