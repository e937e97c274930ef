//! `flotilla bench consume`.

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Args;
use flotilla_client::{Client, ConsumerOptions, Event};

use super::{
    produce::{Load, RECORDS_BETWEEN_CHECKS},
    target::Target,
    throughput::Throughput,
};
use crate::{
    config::connection::Connection,
    ui::{output::Output, progress::Progress},
};

#[derive(Args)]
#[command(after_help = "A temporary topic is filled first. A topic given with --topic is only read.")]
pub struct Consume {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    load: Load,
    #[command(flatten)]
    output: Output,
}

impl Consume {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let client = connection.connect().await?;
        let measurement = async |topic: &str| {
            if self.target.topic.is_none() {
                self.load.produce(&client, topic).await?;
            }
            self.consume(&client, topic).await
        };
        self.output.print(&self.target.measure(&client, measurement).await?)
    }

    async fn consume(&self, client: &Client, topic: &str) -> Result<Throughput> {
        // Fetching begins as the consumer is made, so the clock must be running by then.
        let start = Instant::now();
        let mut consumer = client.consumer(topic, ConsumerOptions { until_end: true, ..Default::default() }).await?;
        ensure!(
            consumer.backlog() > 0,
            "topic {topic} is empty: fill it with `flotilla bench produce --topic {topic}`"
        );
        let progress = Progress::start("Consuming", Some(consumer.backlog()));
        let (mut records, mut bytes) = (0, 0);
        while !self.load.is_met(records, bytes)
            && let Some(event) = consumer.next().await?
        {
            let Event::Record(consumed) = event else { continue };
            records += 1;
            bytes += consumed.record.content_bytes() as u64;
            if records % RECORDS_BETWEEN_CHECKS == 0 {
                progress.set_done(records);
                if start.elapsed() >= self.load.duration {
                    break;
                }
            }
        }
        Ok(Throughput::new("Consumed", records, bytes, start.elapsed()))
    }
}
