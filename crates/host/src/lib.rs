//! The outside world: clocks, randomness, the network, tasks and blocking work.
//!
//! No other library crate reaches these by itself, which `crates/clippy.toml` enforces. So a simulation replaces them all
//! by installing a [`simulation::World`]. Tokio's `sleep`, `timeout` and `Instant::elapsed` may be used anywhere, since they go
//! by the same clock as [`now`].

#![expect(clippy::disallowed_methods, reason = "this crate is where they are allowed")]

mod backoff;
mod blocking;
mod clock;
pub mod net;
mod random;
pub mod simulation;
mod tasks;
mod threads;

pub use backoff::Backoff;
pub use blocking::{BlockingPool, blocking, try_blocking};
pub use clock::{Instant, now, now_ms, since_epoch, system_time};
pub use random::{random, random_range};
pub use tasks::{Task, Tasks, spawn, spawn_detached};
pub use threads::{Condvar, Thread, block_on, cores, sleep_thread, spawn_thread};
