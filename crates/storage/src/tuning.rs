//! What an operator sets: the node's memory, descriptors and threads, and the defaults for topics' write buffers.

use flotilla_base::Settings;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tuning {
    /// The node's one budget, of which the methods below give the shares.
    pub memory_bytes: usize,
    /// The file descriptors that storage may use.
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
            open_files: 256,
            flush_threads: 1,
            compaction_threads: 3,
            disk_reserve_bytes: None,
            defaults: Settings::default(),
        }
    }
}

impl Tuning {
    /// For the requests and answers that are under way.
    pub fn in_flight_bytes(&self) -> usize {
        self.memory_bytes / 3
    }

    /// All that storage itself has. One topic's write buffers may not ask for more.
    pub fn write_buffer_bytes(&self) -> usize {
        self.memory_bytes - self.in_flight_bytes()
    }

    pub(crate) fn memtable_bytes(&self) -> usize {
        self.memory_bytes / 3
    }

    pub(crate) fn cache_bytes(&self) -> usize {
        self.memory_bytes / 4
    }

    pub(crate) fn block_cache_bytes(&self) -> usize {
        self.memory_bytes / 12
    }

    /// How many segments are written and synced side by side.
    pub(crate) fn segment_threads(&self) -> usize {
        3 + self.flush_threads as usize
    }
}
