//! The controller: one Raft group, replicated on every node, whose state is the cluster's metadata.
//!
//! [`Controller`] is how the other parts of a node read and change the metadata. [`Reconciler`] makes this node's
//! replicas match it, and does the work of the controller's leader while this node is that.
//!
//! - **A log is deleted only when the controller has committed its deletion.**
//! - **The leader keeps nothing that is not in the metadata**, so any node can take over from it.

mod client;
mod plan;
mod reassignment;
mod reconciler;
mod state;
mod tasks;

pub use client::Controller;
pub use plan::Plan;
pub use reconciler::{Reconciler, ReplicaOwner};
pub use state::ControllerState;
pub use tasks::{Failure, list_calls, start};
