//! How much room the disk has, and when that is too little for more records.

use std::path::Path;

use nix::sys::statvfs::statvfs;

const DEFAULT_RESERVE_BYTES: u64 = 1 << 30;

/// The file system that holds a data folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Space {
    pub total_bytes: u64,
    pub free_bytes: u64,
    /// What is left is kept for the writes that are under way, and for flushing, deleting and restarting, all of which
    /// need room before they make any.
    pub full: bool,
    /// Half of that reserve is gone too, so even a replica that is catching up has to wait.
    pub exhausted: bool,
}

impl Space {
    /// `None` if the file system does not say. `claimed_bytes` are free, but work under way is going to take them.
    pub(crate) fn of(folder: &Path, reserve_bytes: Option<u64>, claimed_bytes: u64) -> Option<Self> {
        let disk = statvfs(folder).ok().filter(|disk| disk.blocks() > 0)?;
        // These types are narrower on some platforms.
        #[allow(clippy::useless_conversion)]
        let [total_bytes, free_bytes] =
            [disk.blocks(), disk.blocks_available()].map(|blocks| u64::from(blocks) * u64::from(disk.fragment_size()));
        let space = Self { total_bytes, free_bytes, full: false, exhausted: false };
        let (unclaimed, reserve) = (free_bytes.saturating_sub(claimed_bytes), space.reserve_bytes(reserve_bytes));
        Some(Self { full: unclaimed < reserve, exhausted: unclaimed < reserve / 2, ..space })
    }

    pub(crate) fn reserve_bytes(self, chosen: Option<u64>) -> u64 {
        chosen.unwrap_or(DEFAULT_RESERVE_BYTES.min(self.total_bytes / 3))
    }

    /// Whether this much may be copied. Work that frees space in the end may use all but a quarter of the reserve.
    pub(crate) fn has_room(self, bytes: u64, reserve_bytes: Option<u64>) -> bool {
        self.free_bytes >= bytes.saturating_add(self.reserve_bytes(reserve_bytes) / 4)
    }
}
