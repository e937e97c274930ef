//! `flotilla capacity`.

use std::{fmt, num::NonZeroU32, time::Duration};

use anyhow::Result;
use clap::Args;
use flotilla_base::{
    capacity::{Estimate, Traffic},
    units::{format_decimal_size, parse_count, parse_duration, parse_size},
};
use serde::Serialize;

use crate::ui::{
    exit::Usage,
    output::{Output, Table},
};

#[derive(Args)]
#[command(after_help = "It needs no cluster.")]
pub struct Capacity {
    /// Over all partitions: 100000, 2.5M
    #[arg(long, value_name = "N", value_parser = parse_count, allow_negative_numbers = true)]
    messages_per_day: u64,

    /// Of a message's key, value and headers, after any compression: 5kB
    #[arg(long, value_name = "SIZE", value_parser = parse_size, allow_negative_numbers = true)]
    average_size: u64,

    /// How long messages are kept: 12h, 3 days
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = parse_duration)]
    retention: Duration,

    /// How many partitions share the messages
    #[arg(long, value_name = "N", default_value = "1", allow_negative_numbers = true)]
    partitions: NonZeroU32,

    /// How many nodes hold each partition
    #[arg(long, value_name = "N", default_value = "3", allow_negative_numbers = true)]
    replication_factor: NonZeroU32,

    #[command(flatten)]
    output: Output,
}

impl Capacity {
    pub fn run(self) -> Result<()> {
        let traffic = Traffic { messages_per_day: self.messages_per_day, average_size: self.average_size };
        let estimate = traffic.estimate(self.retention, self.partitions, self.replication_factor);
        self.output.print(&Report(estimate.map_err(|error| Usage(error.into()))?))
    }
}

#[derive(Serialize)]
struct Report(Estimate);

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::without_headings();
        for (name, bytes, meaning) in self.0.figures() {
            table.row([&name, &format_decimal_size(bytes), &meaning]);
        }
        table.fmt(f)
    }
}
