//! How far one replica has compacted. It is the note in the head of the log's compacted section.

use flotilla_base::{LogIndex, Offset, Result};
use flotilla_storage::Head;
use prost::Message;

use crate::{
    index::{IndexRow, unreadable},
    state::View,
};

/// Entries that have been copied to the compacted section stay in the log until they amount to one part in this many of
/// it. Otherwise a follower that missed a few records would have to be sent the whole section.
const RELEASE_SHARE: u64 = 8;

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Progress {
    /// The row of the last batch that left the log, whether or not any of it survived.
    #[prost(message, required, tag = "1")]
    pub last: IndexRow,
    /// The size of all the batches whose entries have been released.
    #[prost(uint64, tag = "2")]
    pub released_bytes: u64,
    /// The compacted section has no tombstone before this offset. If it is absent, there is none at all.
    #[prost(uint64, optional, tag = "3")]
    pub first_tombstone: Option<u64>,
}

impl Progress {
    pub fn of(head: &Head) -> Result<Self> {
        Self::decode(head.note.clone()).map_err(unreadable)
    }

    /// The size of the batches that have yet to leave the log.
    pub fn dirty_bytes(&self, view: &View) -> u64 {
        view.total_bytes.saturating_sub(self.last.total_bytes)
    }

    pub fn note_tombstone(&mut self, Offset(offset): Offset) {
        self.first_tombstone = Some(self.first_tombstone.map_or(offset, |first| first.min(offset)));
    }

    /// Writes itself into the head of a compacted section that has `compacted_bytes`.
    pub fn record(&mut self, head: &mut Head, compacted_bytes: u64) {
        // A snapshot brings its sender's note, which may be ahead of the part of the compacted section that it brings.
        let is_current = self.last.next_offset() == Offset(head.end);
        if is_current && self.last.total_bytes.saturating_sub(self.released_bytes) >= compacted_bytes / RELEASE_SHARE {
            (head.released, self.released_bytes) = (LogIndex(self.last.entry + 1), self.last.total_bytes);
        }
        head.note = self.encode_to_vec().into();
    }
}
