//! RocksDB's options, and which column families it has. `docs/architecture.md` has the measurements behind the options.

use std::{collections::BTreeMap, fs, io, path::Path, sync::Arc};

use flotilla_model::{FeatureLevel, Settings, TopicId, settings::WriteBuffers};
use parking_lot::Mutex;
use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamilyDescriptor, DBCompressionType, DBRecoveryMode, DBWithThreadMode, LogLevel,
    MultiThreaded, Options, WriteBufferManager,
};

use crate::{
    Error, Result, Tuning, checksum,
    family::Family,
    folder::Folder,
    framing,
    handle::Handle,
    origin::Origin,
    tally::Tally,
    tuning::{self, Overrides},
};

const MIB: usize = 1 << 20;
/// Beyond this RocksDB flushes whatever keeps old WAL files alive, which bounds the time to recover.
const WAL_BYTES: usize = 128 * MIB;

const METADATA_FAMILY: &str = rocksdb::DEFAULT_COLUMN_FAMILY_NAME;
const TOPIC_FAMILY_PREFIX: &str = "topic-";

pub type Rocks = DBWithThreadMode<MultiThreaded>;
pub type Families = BTreeMap<TopicId, Family>;

pub struct Database {
    pub rocks: Rocks,
    pub tuning: Tuning,
    pub tally: Tally,
    pub origin: Origin,
    family_options: Options,
    /// Locked only for a moment, like `in_force`.
    overrides: Mutex<Overrides>,
    /// What each topic's family has now.
    in_force: Mutex<BTreeMap<TopicId, WriteBuffers>>,
    /// Last, so that the lock outlasts RocksDB.
    pub folder: Folder,
}

impl Database {
    pub fn open(path: &Path, tuning: Tuning) -> Result<Arc<Self>> {
        let folder = Folder::claim(path)?;
        check_files(&folder)?;
        let (mut options, family_options) = (database_options(&tuning)?, family_options(&tuning)?);
        let (names, mut overrides) = (family_names(&folder)?, tuning::load(&folder)?);
        let topics = names.iter().filter_map(|name| topic_of(name));
        let in_force: BTreeMap<_, _> = topics.map(|topic| (topic, wanted(topic, &overrides, &tuning))).collect();
        overrides.retain(|topic, _| in_force.contains_key(topic));
        let standard = Settings::default().write_buffers(&Settings::default());
        let families = names.iter().map(|name| {
            let buffers = topic_of(name).map_or(standard, |topic| in_force[&topic]);
            ColumnFamilyDescriptor::new(name, with_buffers(&family_options, buffers))
        });
        let rocks = match Rocks::open_cf_descriptors(&options, folder.database(), families.clone()) {
            Err(error) if error.as_ref().contains("Direct I/O is not supported") => {
                options.set_use_direct_io_for_flush_and_compaction(false);
                Rocks::open_cf_descriptors(&options, folder.database(), families)?
            }
            opened => opened?,
        };
        checksum::log_implementation();
        let tally = Tally::check(&folder, &rocks)?;
        // An emptied folder may join a cluster that has not been upgraded, and would raise that cluster to its own level.
        if tally.at_opening == 0 && folder.level() > FeatureLevel::V1 {
            folder.reset_level()?;
        }
        let origin = Origin::check(&folder, tally.at_opening == 0).map_err(|cause| folder.unusable(cause))?;
        let (overrides, in_force) = (Mutex::new(overrides), Mutex::new(in_force));
        Ok(Arc::new(Self { rocks, tuning, tally, origin, family_options, overrides, in_force, folder }))
    }

    pub fn metadata(self: &Arc<Self>) -> Result<Family> {
        Ok(Family::new(Handle::opened(self, METADATA_FAMILY.to_owned())?, None))
    }

    /// The topics' families. Only for use before any is made.
    pub fn opened_families(self: &Arc<Self>) -> Result<Families> {
        let family = |&topic| Ok((topic, Family::new(Handle::opened(self, family_name(topic))?, Some(topic))));
        self.in_force.lock().keys().map(family).collect()
    }

    /// It takes longer the more families there are already, so ask for many at once.
    pub fn create_families(self: &Arc<Self>, mut topics: Vec<TopicId>) -> Result<Families> {
        let mut families = Families::new();
        while let Some(buffers) = topics.first().map(|topic| self.wanted(*topic)) {
            let alike: Vec<_> = topics.extract_if(.., |topic| self.wanted(*topic) == buffers).collect();
            let names = alike.iter().copied().map(family_name).collect();
            let handles = Handle::make(self, names, &with_buffers(&self.family_options, buffers))?;
            for (topic, handle) in alike.into_iter().zip(handles) {
                self.in_force.lock().insert(topic, buffers);
                families.insert(topic, Family::new(handle, Some(topic)));
            }
        }
        Ok(families)
    }

    /// The files go when the last [`Family`] of the topic is dropped.
    pub fn drop_family(&self, topic: TopicId, family: &Family) -> Result<()> {
        self.overrides.lock().remove(&topic);
        self.in_force.lock().remove(&topic);
        family.handle().drop_family()
    }

    /// Stores the topics' settings, and gives open families what they can take. One call at a time.
    pub fn tune(&self, topics: &[(TopicId, Settings)], families: &Families) -> Result<()> {
        let mut overrides = self.overrides.lock().clone();
        overrides.extend(topics.iter().map(|(topic, settings)| (*topic, settings.of_write_buffers())));
        overrides.retain(|_, settings| *settings != Settings::default());
        if overrides == *self.overrides.lock() {
            return Ok(());
        }
        tuning::save(&self.folder, &overrides)?;
        *self.overrides.lock() = overrides;
        families.iter().try_for_each(|(topic, family)| self.adjust(*topic, family))
    }

    /// The names of the settings that a topic's family takes only when it is opened again.
    pub fn awaiting_restart(&self, topic: TopicId) -> Vec<String> {
        let wanted = self.wanted(topic);
        let reached = self.in_force(topic).map_or(wanted, |in_force| tuning::without_restart(in_force, wanted));
        let differing = wanted.values().zip(reached.values()).filter(|(wanted, reached)| wanted != reached);
        differing.map(|((name, _), _)| name.to_owned()).collect()
    }

    fn adjust(&self, topic: TopicId, family: &Family) -> Result<()> {
        let Some(in_force) = self.in_force(topic) else { return Ok(()) };
        let buffers = tuning::without_restart(in_force, self.wanted(topic));
        if buffers != in_force {
            let (size, number) = (buffers.size_bytes.to_string(), buffers.number.to_string());
            let options = [("write_buffer_size", size.as_str()), ("max_write_buffer_number", number.as_str())];
            self.rocks.set_options_cf(family.handle(), &options)?;
            self.in_force.lock().insert(topic, buffers);
        }
        Ok(())
    }

    pub fn in_force(&self, topic: TopicId) -> Option<WriteBuffers> {
        self.in_force.lock().get(&topic).copied()
    }

    fn wanted(&self, topic: TopicId) -> WriteBuffers {
        wanted(topic, &self.overrides.lock(), &self.tuning)
    }
}

fn family_name(topic: TopicId) -> String {
    format!("{TOPIC_FAMILY_PREFIX}{topic}")
}

fn topic_of(family: &str) -> Option<TopicId> {
    family.strip_prefix(TOPIC_FAMILY_PREFIX)?.parse().ok()
}

fn wanted(topic: TopicId, overrides: &Overrides, tuning: &Tuning) -> WriteBuffers {
    overrides.get(&topic).unwrap_or(&Settings::default()).write_buffers(&tuning.defaults)
}

/// Runs before RocksDB opens the folder, because it then deletes whatever it has taken for leftovers.
fn check_files(folder: &Folder) -> Result<()> {
    let files = match fs::read_dir(folder.database()) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
        files => files.and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(|cause| folder.unusable(cause))?,
    };
    let is_new = !folder.database().join("CURRENT").exists();
    for (path, name) in files.iter().map(|file| (file.path(), file.file_name().to_string_lossy().into_owned())) {
        if is_new && (name.ends_with(".log") || name.ends_with(".sst")) {
            return Err(Error::Corrupt(format!("{} is missing", path.with_file_name("CURRENT").display())));
        }
        if framing::is_framed(&name)
            && let Some(position) = framing::find_damage(&path).map_err(|cause| folder.unusable(cause))?
        {
            return Err(Error::Corrupt(format!("the record at byte {position} of {} is damaged", path.display())));
        }
    }
    Ok(())
}

fn family_names(folder: &Folder) -> Result<Vec<String>> {
    if !folder.database().join("CURRENT").exists() {
        return Ok(vec![METADATA_FAMILY.to_owned()]);
    }
    Ok(Rocks::list_cf(&Options::default(), folder.database())?)
}

fn database_options(tuning: &Tuning) -> Result<Options> {
    let Tuning { flush_threads, compaction_threads, .. } = tuning;
    let threads = format!("max_background_flushes={flush_threads};max_background_compactions={compaction_threads}");
    let mut options = Options::default().get_options_from_string(threads)?;
    // After a write that skipped the WAL it would flush every family, though that write was flushed at once.
    options = options.get_options_from_string("avoid_flush_during_shutdown=true")?;
    options.create_if_missing(true);
    // The default mode stops at the first damaged record, and silently drops the synced entries after it.
    options.set_wal_recovery_mode(DBRecoveryMode::TolerateCorruptedTailRecords);
    // Otherwise a missing WAL file goes unnoticed if a newer one is there.
    options.set_track_and_verify_wals_in_manifest(true);
    options.set_write_buffer_manager(&WriteBufferManager::new_write_buffer_manager(tuning.memtable_bytes(), false));
    options.set_max_total_wal_size(WAL_BYTES as u64);
    options.set_max_open_files(tuning.open_files as i32);
    options.set_advise_random_on_open(false);
    // The page cache is for what is read. Most of what a node writes is a follower's copy, which nobody reads.
    options.set_use_direct_io_for_flush_and_compaction(true);
    options.set_bytes_per_sync(MIB as u64);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(3);
    options.set_max_log_file_size(16 * MIB);
    options.set_stats_dump_period_sec(0);
    Ok(options)
}

/// What all families have in common, which includes the one block cache.
fn family_options(tuning: &Tuning) -> Result<Options> {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(&Cache::new_lru_cache(tuning.block_cache_bytes()));
    table.set_cache_index_and_filter_blocks(true);

    let mut options = Options::default().get_options_from_string("memtable_max_range_deletions=100")?;
    options.set_block_based_table_factory(&table);
    options.set_arena_block_size(64 << 10);
    options.set_compression_type(DBCompressionType::None);
    // Payloads go to blob files, which compaction never rewrites, and which are deleted whole once they are trimmed.
    options.set_enable_blob_files(true);
    options.set_min_blob_size(512);
    Ok(options)
}

fn with_buffers(common: &Options, buffers: WriteBuffers) -> Options {
    let mut options = common.clone();
    options.set_write_buffer_size(buffers.size_bytes as usize);
    options.set_max_write_buffer_number(buffers.number as i32);
    options.set_min_write_buffer_number_to_merge(buffers.to_merge as i32);
    options.set_max_write_buffer_size_to_maintain(buffers.kept_bytes as i64);
    options
}
