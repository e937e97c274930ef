//! The write buffers of each topic's family.
//!
//! RocksDB forgets the options that are changed while it runs, and takes some only when a family is opened. So each
//! topic's settings are kept in a file beside it, which can be read before it opens.

use std::{collections::BTreeMap, io};

use flotilla_base::{ErrorKind, Settings, TopicId, quoted, settings::WriteBuffers};
use parking_lot::Mutex;
use rocksdb::Options;

use crate::{
    Result,
    engine::{
        Table,
        rocksdb::{Disk, Handle},
    },
    folder::Folder,
};

/// Each line has a topic's id, the name of a setting, and its value.
const FILE: &str = "WRITE-BUFFERS";

/// The topics that set any of their write buffers' settings.
type Overrides = BTreeMap<TopicId, Settings>;

pub struct Buffers {
    common: Options,
    defaults: Settings,
    /// Locked only for a moment, like `in_force`.
    overrides: Mutex<Overrides>,
    /// What each topic's family has now.
    in_force: Mutex<BTreeMap<TopicId, WriteBuffers>>,
}

impl Buffers {
    /// For a database that is about to be opened with these tables.
    pub fn load(disk: &Disk, tables: impl Iterator<Item = Table>) -> Result<Self> {
        let mut common = disk.family_options().get_options_from_string("memtable_max_range_deletions=100")?;
        // Payloads go to blob files, which compaction never rewrites, and which are deleted whole once they are trimmed.
        common.set_enable_blob_files(true);
        common.set_min_blob_size(512);
        let overrides = parse(&disk.folder.read(FILE)?.unwrap_or_default()).map_err(|cause| {
            let advice = format!("{FILE}: {cause}; delete that file, and the node writes it again");
            disk.folder.unusable(io::Error::other(advice))
        })?;
        let defaults = disk.tuning.defaults.clone();
        let buffers = Self { common, defaults, overrides: Mutex::new(overrides), in_force: Mutex::default() };
        for table in tables {
            if let Table::Format1(topic) = table {
                buffers.note_made(topic, buffers.wanted(topic));
            }
        }
        buffers.overrides.lock().retain(|topic, _| buffers.in_force(*topic).is_some());
        Ok(buffers)
    }

    pub fn options(&self, topic: TopicId) -> Options {
        let (mut options, buffers) = (self.common.clone(), self.wanted(topic));
        options.set_write_buffer_size(buffers.size_bytes as usize);
        options.set_max_write_buffer_number(buffers.number as i32);
        options.set_min_write_buffer_number_to_merge(buffers.to_merge as i32);
        options.set_max_write_buffer_size_to_maintain(buffers.kept_bytes as i64);
        options
    }

    pub(super) fn wanted(&self, topic: TopicId) -> WriteBuffers {
        self.overrides.lock().get(&topic).unwrap_or(&Settings::default()).write_buffers(&self.defaults)
    }

    pub(super) fn in_force(&self, topic: TopicId) -> Option<WriteBuffers> {
        self.in_force.lock().get(&topic).copied()
    }

    pub(super) fn note_made(&self, topic: TopicId, buffers: WriteBuffers) {
        self.in_force.lock().insert(topic, buffers);
    }

    pub(super) fn forget(&self, topic: TopicId) {
        self.overrides.lock().remove(&topic);
        self.in_force.lock().remove(&topic);
    }

    /// Returns whether anything has changed.
    pub(super) fn store(&self, topics: &[(TopicId, Settings)], folder: &Folder) -> Result<bool> {
        let mut overrides = self.overrides.lock().clone();
        overrides.extend(topics.iter().map(|(topic, settings)| (*topic, settings.of_write_buffers())));
        overrides.retain(|_, settings| *settings != Settings::default());
        if overrides == *self.overrides.lock() {
            return Ok(false);
        }
        let lines = overrides.iter().flat_map(|(topic, settings)| {
            settings.overrides().map(move |(name, value)| format!("{topic} {name} {value}\n"))
        });
        folder.replace(FILE, &lines.collect::<String>())?;
        *self.overrides.lock() = overrides;
        Ok(true)
    }

    pub(super) fn adjust(&self, topic: TopicId, family: &Handle) -> Result<()> {
        let Some(in_force) = self.in_force(topic) else { return Ok(()) };
        let buffers = without_restart(in_force, self.wanted(topic));
        if buffers != in_force {
            let (size, number) = (buffers.size_bytes.to_string(), buffers.number.to_string());
            let options = [("write_buffer_size", size.as_str()), ("max_write_buffer_number", number.as_str())];
            family.rocks().set_options_cf(family, &options)?;
            self.note_made(topic, buffers);
        }
        Ok(())
    }

    pub(super) fn awaiting_restart(&self, topic: TopicId) -> Vec<String> {
        let wanted = self.wanted(topic);
        let reached = self.in_force(topic).map_or(wanted, |in_force| without_restart(in_force, wanted));
        let differing = wanted.values().zip(reached.values()).filter(|(wanted, reached)| wanted != reached);
        differing.map(|((name, _), _)| name.to_owned()).collect()
    }
}

fn parse(text: &str) -> flotilla_base::Result<Overrides> {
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

/// How near to `wanted` a family gets without being opened again.
fn without_restart(in_force: WriteBuffers, wanted: WriteBuffers) -> WriteBuffers {
    // With no more buffers than it waits for before a flush, a family would stop taking writes.
    let number = if wanted.number > in_force.to_merge { wanted.number } else { in_force.number };
    WriteBuffers { size_bytes: wanted.size_bytes, number, ..in_force }
}
