//! The monotonic clock, which measures durations, and the wall clock, which gives dates.

use std::time::{Duration, SystemTime};

pub use tokio::time::Instant;

use crate::simulation::world;

pub fn now() -> Instant {
    Instant::now()
}

/// The wall clock. It can jump, and differs between machines.
pub fn system_time() -> SystemTime {
    world().map_or_else(SystemTime::now, |world| world.system_time())
}

/// The wall clock in milliseconds since 1970, as record timestamps count them.
pub fn now_ms() -> i64 {
    since_epoch().as_millis() as i64
}

/// The wall clock, as the time since 1970.
pub fn since_epoch() -> Duration {
    system_time().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}
