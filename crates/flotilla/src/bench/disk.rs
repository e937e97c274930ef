//! `flotilla bench disk`: the most that three replicas on one disk could store, if storing were all that they did.

use std::{
    fmt,
    fs::File,
    io::{self, Write},
    path::PathBuf,
    sync::{Arc, Weak},
    time::Instant,
};

use anyhow::{Context, Result};
use clap::Args;
use futures::future::try_join_all;
use serde::Serialize;
use tempfile::NamedTempFile;
use tokio::task::spawn_blocking;

use super::{interruptible, payload::Payload, positive_size, throughput::MEGABYTE};
use crate::ui::{output::Output, progress::Progress};

const WRITERS: u64 = 3;
const STEP_BYTES: u64 = 1_000_000;

#[derive(Args)]
#[command(after_help = "Three writers each append the same bytes to a file, with an fdatasync after every 1 MB. \
                        The rate is what one of them wrote, over the time that they all took.")]
pub struct Disk {
    /// Where to write. Choose the disk that holds the nodes' data
    #[arg(long, value_name = "DIR", default_value = ".")]
    dir: PathBuf,

    /// How much each writer writes
    #[arg(long, value_name = "SIZE", default_value = "1GB", value_parser = positive_size)]
    size: u64,

    #[command(flatten)]
    output: Output,
}

impl Disk {
    pub async fn run(self) -> Result<()> {
        let measurement =
            async { self.measure().await.with_context(|| format!("cannot write in {}", self.dir.display())) };
        self.output.print(&interruptible(measurement)?.await?)
    }

    async fn measure(&self) -> Result<Report> {
        let create = |_| NamedTempFile::with_prefix_in("flotilla-bench-", &self.dir);
        let files = (0..WRITERS).map(create).collect::<io::Result<Vec<_>>>()?;
        let step = Payload::new(STEP_BYTES as usize).next_value();
        let progress = Arc::new(Progress::start("Writing", Some(self.size)));
        let (start, size) = (Instant::now(), self.size);
        let mut writers = Vec::new();
        for file in &files {
            let (file, step, progress) = (file.reopen()?, step.clone(), Arc::downgrade(&progress));
            let writer = spawn_blocking(move || append(file, &step, size, &progress));
            writers.push(async { writer.await? });
        }
        try_join_all(writers).await?;
        let seconds = start.elapsed().as_secs_f64();
        Ok(Report { writers: WRITERS, bytes: size, seconds, megabytes_per_second: size as f64 / MEGABYTE / seconds })
    }
}

/// Stops early if the progress bar has gone, because then so has the measurement.
fn append(mut file: File, step: &[u8], size: u64, progress: &Weak<Progress>) -> io::Result<()> {
    for written in (0..size).step_by(step.len()) {
        match progress.upgrade() {
            Some(progress) => progress.set_done(written),
            None => break,
        }
        file.write_all(&step[..(size - written).min(STEP_BYTES) as usize])?;
        file.sync_data()?;
    }
    Ok(())
}

#[derive(Serialize)]
struct Report {
    writers: u64,
    /// Of one writer.
    bytes: u64,
    seconds: f64,
    megabytes_per_second: f64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { writers, bytes, seconds, megabytes_per_second } = self;
        let megabytes = *bytes as f64 / MEGABYTE;
        write!(f, "{writers} writers each synced {megabytes:.1} MB in {seconds:.2} s: {megabytes_per_second:.1} MB/s")
    }
}
