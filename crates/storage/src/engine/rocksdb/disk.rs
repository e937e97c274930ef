//! What the two RocksDB instances share: the folder, the block cache, and the free space.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use nix::fcntl::posix_fallocate;
use parking_lot::Mutex;
use rocksdb::{BlockBasedOptions, Cache, DBCompressionType, LogLevel, Options};

use crate::{Result, Space, Tuning, folder::Folder};

/// Starting, deleting and committing all write before they free anything. This file is deleted to let them.
const BALLAST: &str = "BALLAST";
const MAX_BALLAST_BYTES: u64 = 64 << 20;
/// Opening RocksDB writes a few small files.
const OPENING_BYTES: u64 = 256 << 10;

pub struct Disk {
    pub tuning: Tuning,
    /// Space that work under way is going to take.
    pub claimed_bytes: AtomicU64,
    cache: Cache,
    ballast: Mutex<PathBuf>,
    pub folder: Folder,
}

impl Disk {
    pub fn claim(path: &Path, tuning: Tuning) -> Result<Self> {
        let (folder, ballast) = (Folder::claim(path)?, Mutex::new(path.join(BALLAST)));
        let cache = Cache::new_lru_cache(tuning.block_cache_bytes());
        let disk = Self { tuning, claimed_bytes: AtomicU64::new(0), cache, ballast, folder };
        disk.adjust_ballast();
        Ok(disk)
    }

    pub fn space(&self) -> Option<Space> {
        Space::of(self.folder.path(), self.tuning.disk_reserve_bytes, self.claimed_bytes.load(Relaxed))
    }

    pub fn has_room(&self, bytes: u64) -> bool {
        self.space().is_none_or(|space| space.has_room(bytes, self.tuning.disk_reserve_bytes))
    }

    /// Gives up the ballast after a write has found no space. Returns whether RocksDB could be opened now.
    pub fn make_room(&self) -> bool {
        if fs::remove_file(&*self.ballast.lock()).is_ok() {
            tracing::warn!("the disk is full, so the node has deleted its ballast file to go on");
        }
        self.space().is_none_or(|space| space.free_bytes >= OPENING_BYTES)
    }

    /// Deletes the ballast before the disk is quite full, and makes it again once that takes no room from records.
    pub fn adjust_ballast(&self) {
        let Some(space) = self.space() else { return };
        let reserve_bytes = space.reserve_bytes(self.tuning.disk_reserve_bytes);
        let ballast_bytes = MAX_BALLAST_BYTES.min(reserve_bytes / 4);
        if space.free_bytes < OPENING_BYTES.max(ballast_bytes / 2) {
            self.make_room();
        } else if space.free_bytes >= reserve_bytes.saturating_add(2 * ballast_bytes) {
            let path = self.ballast.lock();
            if fs::metadata(&*path).map_or(0, |file| file.len()) < ballast_bytes {
                let _ = File::create(&*path).map(|file| posix_fallocate(file, 0, ballast_bytes as i64));
            }
        }
    }

    pub fn database_options(&self) -> Result<Options> {
        // Each WAL file would take a memtable's worth of the disk at once.
        let mut options = Options::default().get_options_from_string("allow_fallocate=false")?;
        options.create_if_missing(true);
        // Half for each instance. More shards would each round their share up.
        options.set_max_open_files((self.tuning.open_files / 2).min(4096) as i32);
        options.set_table_cache_num_shard_bits(2);
        options.set_advise_random_on_open(false);
        options.set_log_level(LogLevel::Warn);
        // It is read and checked whenever it has grown.
        options.set_max_manifest_file_size(4 << 20);
        options.set_keep_log_file_num(3);
        options.set_max_log_file_size(16 << 20);
        options.set_stats_dump_period_sec(0);
        Ok(options)
    }

    /// What all column families have in common.
    pub fn family_options(&self) -> Options {
        let mut table = BlockBasedOptions::default();
        table.set_block_cache(&self.cache);
        table.set_cache_index_and_filter_blocks(true);
        let mut options = Options::default();
        options.set_block_based_table_factory(&table);
        options.set_arena_block_size(64 << 10);
        options.set_compression_type(DBCompressionType::None);
        options
    }
}
