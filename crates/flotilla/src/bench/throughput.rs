//! The result of producing or consuming at full speed.

use std::{fmt, time::Duration};

use serde::Serialize;

use crate::ui::output::count;

pub const MEGABYTE: f64 = 1e6;

/// Bytes are the records' own contents, without framing, before compression and before replication.
#[derive(Serialize)]
pub struct Throughput {
    #[serde(skip)]
    verb: &'static str,
    records: u64,
    bytes: u64,
    seconds: f64,
    records_per_second: f64,
    megabytes_per_second: f64,
}

impl Throughput {
    pub fn new(verb: &'static str, records: u64, bytes: u64, elapsed: Duration) -> Self {
        let seconds = elapsed.as_secs_f64();
        let (records_per_second, megabytes_per_second) = (records as f64 / seconds, bytes as f64 / MEGABYTE / seconds);
        Self { verb, records, bytes, seconds, records_per_second, megabytes_per_second }
    }
}

impl fmt::Display for Throughput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (records, megabytes) = (count(self.records, "record"), self.bytes as f64 / MEGABYTE);
        write!(f, "{} {records} ({megabytes:.1} MB) in {:.2} s: ", self.verb, self.seconds)?;
        write!(f, "{:.1} MB/s, {:.0} records/s", self.megabytes_per_second, self.records_per_second)
    }
}
