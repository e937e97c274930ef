//! How long to pause between attempts.

/// An election takes about half a second, and a longer pause would add to every failover.
pub type Backoff = flotilla_host::Backoff<20, 500>;
