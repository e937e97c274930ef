//! What an operator sets: the node's memory and threads, and each topic's write buffers.
//!
//! RocksDB forgets the options that are changed while it runs, and takes some only when a family is opened. So each
//! topic's settings are kept in a file beside it, which can be read before it opens.

use std::{collections::BTreeMap, io};

use flotilla_model::{ErrorKind, Settings, TopicId, quoted, settings::WriteBuffers};

use crate::{Result, folder::Folder};

/// Each line has a topic's id, the name of a setting, and its value.
const FILE: &str = "WRITE-BUFFERS";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tuning {
    /// The memtables, the block cache and the tail cache together.
    pub memory_bytes: usize,
    /// The file descriptors that storage may use in all.
    pub open_files: usize,
    pub flush_threads: u32,
    pub compaction_threads: u32,
    /// The free space below which records are refused. By default it depends on the size of the disk.
    pub disk_reserve_bytes: Option<u64>,
    /// The write buffers of topics that do not set their own.
    pub defaults: Settings,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            memory_bytes: 192 << 20,
            open_files: 4096,
            flush_threads: 1,
            compaction_threads: 3,
            disk_reserve_bytes: None,
            defaults: Settings::default(),
        }
    }
}

impl Tuning {
    /// For requests and answers.
    pub fn in_flight_bytes(&self) -> usize {
        self.memory_bytes / 3
    }

    /// For all families together.
    pub fn memtable_bytes(&self) -> usize {
        self.memory_bytes - self.block_cache_bytes() - self.tail_cache_bytes()
    }

    pub(crate) fn block_cache_bytes(&self) -> usize {
        self.memory_bytes / 12
    }

    pub(crate) fn tail_cache_bytes(&self) -> usize {
        self.memory_bytes / 4
    }
}

/// The topics that set any of their write buffers' settings.
pub(crate) type Overrides = BTreeMap<TopicId, Settings>;

pub(crate) fn load(folder: &Folder) -> Result<Overrides> {
    parse(&folder.read(FILE)?.unwrap_or_default()).map_err(|cause| {
        folder.unusable(io::Error::other(format!("{FILE}: {cause}; delete that file, and the node writes it again")))
    })
}

fn parse(text: &str) -> flotilla_model::Result<Overrides> {
    let mut overrides = Overrides::new();
    for line in text.lines() {
        let [topic, name, value] = *line.split(' ').collect::<Vec<_>>() else {
            return Err(ErrorKind::InvalidSetting.with(format!("{} is not a topic's setting", quoted(line))));
        };
        overrides.entry(topic.parse()?).or_default().set(name, value)?;
    }
    overrides.values().try_for_each(Settings::check_write_buffers)?;
    Ok(overrides)
}

pub(crate) fn save(folder: &Folder, overrides: &Overrides) -> Result<()> {
    let lines = overrides.iter().flat_map(|(topic, settings)| {
        settings.overrides().map(move |(name, value)| format!("{topic} {name} {value}\n"))
    });
    folder.replace(FILE, &lines.collect::<String>())
}

/// How near to `wanted` a family gets without being opened again.
pub(crate) fn without_restart(in_force: WriteBuffers, wanted: WriteBuffers) -> WriteBuffers {
    // With no more buffers than it waits for before a flush, a family would stop taking writes.
    let number = if wanted.number > in_force.to_merge { wanted.number } else { in_force.number };
    WriteBuffers { size_bytes: wanted.size_bytes, number, ..in_force }
}
