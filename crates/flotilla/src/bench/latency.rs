//! `flotilla bench latency`.
//!
//! Each record has a due time on a fixed schedule, and its latency is counted from then. So a stall is charged to every
//! record that it held up, and not only to the one that met it.

use std::{
    fmt, thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::Args;
use flotilla_client::{Client, Delivery, Message, Producer};
use hdrhistogram::Histogram;
use serde::Serialize;
use tokio::{runtime::Handle, sync::mpsc, task::spawn_blocking};

use super::{payload::Payload, positive_duration, produce::Writing, target::Target};
use crate::{
    config::connection::Connection,
    ui::{
        output::{Output, count},
        progress::Progress,
    },
};

const SIGNIFICANT_DIGITS: u8 = 3;

#[derive(Args)]
pub struct Latency {
    #[command(flatten)]
    target: Target,

    /// Records a second
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    rate: u32,

    /// How long to send for
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = positive_duration)]
    duration: Duration,

    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    output: Output,
}

impl Latency {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let client = connection.connect().await?;
        self.output.print(&self.target.measure(&client, async |topic| self.measure(&client, topic).await).await?)
    }

    async fn measure(&self, client: &Client, topic: &str) -> Result<Report> {
        let (producer, payload) = self.writing.open(client, topic).await?;
        let schedule = Schedule { rate: self.rate, duration: self.duration };
        let progress = Progress::start("Measuring", Some(schedule.records()));
        let (timings, mut results) = mpsc::unbounded_channel();
        let sender = spawn_blocking(move || schedule.send(&producer, payload, &timings));
        let mut micros = Histogram::new(SIGNIFICANT_DIGITS)?;
        while let Some(latency) = results.recv().await {
            micros.record(latency?.as_micros() as u64)?;
            progress.set_done(micros.len());
        }
        sender.await??;
        Ok(Report::new(self.rate, &micros))
    }
}

type Timings = mpsc::UnboundedSender<flotilla_client::Result<Duration>>;

#[derive(Clone, Copy)]
struct Schedule {
    rate: u32,
    duration: Duration,
}

impl Schedule {
    fn records(self) -> u64 {
        ((self.duration.as_secs_f64() * f64::from(self.rate)).round() as u64).max(1)
    }

    /// Runs on a thread of its own, because Tokio's timers fire up to a millisecond late.
    fn send(self, producer: &Producer, mut payload: Payload, timings: &Timings) -> Result<()> {
        let (runtime, start) = (Handle::current(), Instant::now());
        let allowance = self.duration + self.duration.max(Duration::from_secs(10));
        for index in (0..self.records()).take_while(|_| !timings.is_closed()) {
            let due = start + Duration::from_secs(index) / self.rate;
            thread::sleep(due.saturating_duration_since(Instant::now()));
            ensure!(
                start.elapsed() < allowance,
                "only {index} of {} records were sent in time: try a lower --rate",
                self.records()
            );
            let delivery = runtime.block_on(producer.send(Message::new(payload.next_value())))?;
            runtime.spawn(time(delivery, due, timings.clone()));
        }
        Ok(())
    }
}

async fn time(delivery: Delivery, due: Instant, timings: Timings) {
    // Nobody listens once the measurement has failed or been interrupted.
    let _ = timings.send(delivery.await.map(|_| due.elapsed()));
}

#[derive(Serialize)]
struct Report {
    records: u64,
    records_per_second: u32,
    p50_ms: f64,
    p90_ms: f64,
    p99_ms: f64,
    p999_ms: f64,
    max_ms: f64,
}

impl Report {
    fn new(records_per_second: u32, micros: &Histogram<u64>) -> Self {
        let [p50_ms, p90_ms, p99_ms, p999_ms, max_ms] =
            [0.5, 0.9, 0.99, 0.999, 1.0].map(|quantile| micros.value_at_quantile(quantile) as f64 / 1000.0);
        Self { records: micros.len(), records_per_second, p50_ms, p90_ms, p99_ms, p999_ms, max_ms }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { records, records_per_second, p50_ms, p90_ms, p99_ms, p999_ms, max_ms } = self;
        writeln!(f, "Acknowledged {} at {records_per_second} a second", count(*records, "record"))?;
        write!(
            f,
            "p50 {p50_ms:.2} ms, p90 {p90_ms:.2} ms, p99 {p99_ms:.2} ms, p99.9 {p999_ms:.2} ms, max {max_ms:.2} ms"
        )
    }
}
