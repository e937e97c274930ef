//! The flags for a node's storage.

use anyhow::{Context, Result};
use clap::Args;
use flotilla_base::{
    Settings,
    settings::{
        Setting, WRITE_BUFFER_NUMBER, WRITE_BUFFER_SIZE, WRITE_BUFFERS_KEPT, WRITE_BUFFERS_TO_MERGE, WriteBuffers,
    },
    units::parse_size,
};
use flotilla_server::Tuning;

use super::ranges::{GIB, KIB, count, size};

const MIN_MEMORY_BYTES: usize = 24 * KIB * KIB;
const MAX_THREADS: u32 = 256;

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Storage")]
pub struct StorageFlags {
    /// The memory for requests, answers, write buffers and caches, over all topics and clients [default: 192MiB]
    #[arg(long, value_name = "SIZE", value_parser = size(MIN_MEMORY_BYTES..=4096 * GIB))]
    memory_budget: Option<usize>,

    /// Refuse records while the disk has less free space than this [default: 1GiB, or a third of a small disk]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    disk_reserve: Option<u64>,

    /// How many of RocksDB's flushes run at once. Three more threads than this write segments [default: 1]
    #[arg(long, value_name = "N", value_parser = count(1..=MAX_THREADS))]
    flush_threads: Option<u32>,

    /// How many of RocksDB's compactions run at once [default: 3]
    #[arg(long, value_name = "N", value_parser = count(1..=MAX_THREADS))]
    compaction_threads: Option<u32>,

    /// The size of a write buffer, for topics that do not set it [default: 16MiB]
    #[arg(long, value_name = "SIZE", value_parser = value_of(&WRITE_BUFFER_SIZE))]
    write_buffer_size: Option<String>,

    /// How many write buffers such a topic may have [default: 4]
    #[arg(long, value_name = "N", value_parser = value_of(&WRITE_BUFFER_NUMBER))]
    max_write_buffer_number: Option<String>,

    /// How many of them move to segments together [default: 1]
    #[arg(long, value_name = "N", value_parser = value_of(&WRITE_BUFFERS_TO_MERGE))]
    min_write_buffer_number_to_merge: Option<String>,

    /// How much of such a topic stays cached in preference to other topics [default: 0]
    #[arg(long, value_name = "SIZE", value_parser = value_of(&WRITE_BUFFERS_KEPT))]
    max_write_buffer_size_to_maintain: Option<String>,
}

impl StorageFlags {
    pub fn resolve(self) -> Result<Tuning> {
        let default = Tuning::default();
        let mut tuning = Tuning {
            memory_bytes: self.memory_budget.unwrap_or(default.memory_bytes),
            flush_threads: self.flush_threads.unwrap_or(default.flush_threads),
            compaction_threads: self.compaction_threads.unwrap_or(default.compaction_threads),
            disk_reserve_bytes: self.disk_reserve,
            ..default
        };
        let given = [
            self.write_buffer_size,
            self.max_write_buffer_number,
            self.min_write_buffer_number_to_merge,
            self.max_write_buffer_size_to_maintain,
        ];
        for (setting, value) in WriteBuffers::SETTINGS.iter().zip(given) {
            value.map_or(Ok(()), |value| tuning.defaults.set(setting.name, &value))?;
        }
        check(&tuning).context("the write buffer options")?;
        Ok(tuning)
    }
}

fn check(tuning: &Tuning) -> flotilla_base::Result<()> {
    tuning.defaults.check_write_buffers()?;
    Settings::default().write_buffers(&tuning.defaults).check_fits(tuning.write_buffer_bytes() as u64)
}

fn value_of(setting: &'static Setting) -> impl Fn(&str) -> flotilla_base::Result<String> + Clone {
    move |text| setting.normalize(text)
}
