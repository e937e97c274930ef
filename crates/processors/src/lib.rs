//! Event processors at work. Each source partition has a worker on the node that leads it.
//!
//! A worker reads some records and transforms them. Before it writes any output, it commits a **plan** to the source's
//! own log: the range of input, and a **recipe** of all else that the output depends on. Whoever finds a plan
//! unfinished works it out again, and gets the same records for the same logs. Each batch carries the **sequences** of
//! its first and last input, and a target log refuses one that does not lie beyond the last that it took from that
//! source.
//!
//! So a worker may be stopped at any point, and two may run at once.

mod delivery;
mod processors;
mod redirect;
mod rights;
mod status;
mod transform;
mod values;
mod worker;
mod workers;

pub use flotilla_partition::checkpoints::{Fault, RecordCounts};
pub use processors::{Backlog, Processors};
pub use status::{Hold, Standing};
