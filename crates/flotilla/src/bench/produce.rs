//! `flotilla bench produce`, and the flags that shape records for the other measurements too.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use flotilla_base::{
    limits::MAX_MESSAGE_BYTES,
    units::{format_size, parse_duration},
};
use flotilla_client::{Client, Compression, Message, Producer, ProducerOptions};

use super::{payload::Payload, positive_duration, positive_size, target::Target, throughput::Throughput};
use crate::{
    config::connection::Connection,
    ui::{output::Output, progress::Progress},
};

/// Looking at the clock and moving the progress bar for every record would show in the result.
pub const RECORDS_BETWEEN_CHECKS: u64 = 64;

#[derive(Args)]
pub struct Produce {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    load: Load,
    #[command(flatten)]
    output: Output,
}

impl Produce {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let client = connection.connect().await?;
        self.output.print(&self.target.measure(&client, async |topic| self.load.produce(&client, topic).await).await?)
    }
}

#[derive(Args)]
pub struct Load {
    /// How much to move in all
    #[arg(long, value_name = "SIZE", default_value = "1GB", value_parser = positive_size)]
    size: u64,

    /// How many records to move, instead of --size
    #[arg(long, value_name = "N", conflicts_with = "size", value_parser = clap::value_parser!(u64).range(1..))]
    records: Option<u64>,

    /// Stop after this long, even if there is more to move
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = positive_duration)]
    pub duration: Duration,

    #[command(flatten)]
    writing: Writing,
}

impl Load {
    /// The clock stops when the last record is acknowledged.
    pub async fn produce(&self, client: &Client, topic: &str) -> Result<Throughput> {
        let (producer, mut payload) = self.writing.open(client, topic).await?;
        let record_size = self.writing.record_size as u64;
        let wanted = self.records.unwrap_or(self.size.div_ceil(record_size));
        let progress = Progress::start("Producing", Some(wanted));
        let (start, mut sent) = (Instant::now(), 0);
        while sent < wanted && start.elapsed() < self.duration {
            for _ in 0..RECORDS_BETWEEN_CHECKS.min(wanted - sent) {
                producer.send(Message::new(payload.next_value())).await?;
                sent += 1;
            }
            progress.set_done(sent);
        }
        producer.flush().await?;
        Ok(Throughput::new("Produced", sent, sent * record_size, start.elapsed()))
    }

    /// Whether this much is all that was asked for.
    pub fn is_met(&self, records: u64, bytes: u64) -> bool {
        self.records.map_or(bytes >= self.size, |wanted| records >= wanted)
    }
}

#[derive(Args)]
pub struct Writing {
    /// The size of each record's value, which is random bytes
    #[arg(long, value_name = "SIZE", default_value = "1kB", value_parser = message_size)]
    record_size: usize,

    /// The size of a full batch [default: 256KiB]
    #[arg(long, value_name = "SIZE", value_parser = message_size)]
    batch_size: Option<usize>,

    /// How long a batch waits for more records
    #[arg(long, value_name = "TIME", default_value = "0", value_parser = parse_duration)]
    linger: Duration,

    /// none, gzip, snappy, lz4 or zstd
    #[arg(long, value_name = "CODEC", default_value = "none")]
    compression: Compression,
}

impl Writing {
    pub async fn open(&self, client: &Client, topic: &str) -> Result<(Producer, Payload)> {
        let defaults = ProducerOptions::default();
        let batch_bytes = self.batch_size.unwrap_or(defaults.batch_bytes);
        let options = ProducerOptions { batch_bytes, linger: self.linger, compression: self.compression, ..defaults };
        Ok((client.producer(topic, options).await?, Payload::new(self.record_size)))
    }
}

fn message_size(text: &str) -> Result<usize> {
    let (bytes, limit) = (positive_size(text)?, MAX_MESSAGE_BYTES as u64);
    ensure!(bytes <= limit, "no topic takes more than {}", format_size(limit));
    Ok(bytes as usize)
}
