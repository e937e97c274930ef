//! `flotilla bench`. Every run has a bound, and removes what it made even if it is interrupted.

mod consume;
mod disk;
mod latency;
mod payload;
mod produce;
mod target;
mod throughput;

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use flotilla_base::units::{parse_duration, parse_size};

use crate::{config::connection::Connection, ui::signals::stop_requested};

#[derive(Args)]
pub struct Bench {
    #[command(subcommand)]
    measure: Measure,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Measure {
    /// How fast records are stored and acknowledged
    Produce(produce::Produce),
    /// How fast stored records are read
    Consume(consume::Consume),
    /// How long an acknowledgement takes, at a fixed rate
    Latency(latency::Latency),
    /// The baseline: how fast a disk takes three copies of the same bytes, with no cluster
    Disk(disk::Disk),
}

impl Bench {
    pub async fn run(self) -> Result<()> {
        match self.measure {
            Measure::Produce(produce) => produce.run(&self.connection).await,
            Measure::Consume(consume) => consume.run(&self.connection).await,
            Measure::Latency(latency) => latency.run(&self.connection).await,
            Measure::Disk(disk) => disk.run().await,
        }
    }
}

/// From this call on, Ctrl-C ends the measurement and not the process, so that the caller can clean up.
fn interruptible<T>(measurement: impl Future<Output = Result<T>>) -> Result<impl Future<Output = Result<T>>> {
    let stop = stop_requested()?;
    Ok(async {
        tokio::select! {
            outcome = measurement => outcome,
            () = stop => bail!("interrupted before the measurement was complete"),
        }
    })
}

fn positive_size(text: &str) -> Result<u64> {
    let bytes = parse_size(text)?;
    ensure!(bytes > 0, "it must be at least 1 byte");
    Ok(bytes)
}

fn positive_duration(text: &str) -> Result<std::time::Duration> {
    let duration = parse_duration(text)?;
    ensure!(!duration.is_zero(), "it must be longer than 0");
    Ok(duration)
}
