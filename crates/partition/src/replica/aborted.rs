//! Finding which batches were aborted. That is in the index, so a partition's state does not grow with its aborts.
//!
//! Every row says whether a transaction was still open after its batch. The row of a marker names the batches that it
//! aborted, and leads back to the last marker before it that aborted any. Take a read that ends at offset 20, while a
//! transaction that began at 15 is open:
//!
//! 1. Search the later rows for the first after which nothing from before 20 is open. Say that it is at 900.
//! 2. Follow the links from there back to 20. That visits only the markers that aborted something.

use flotilla_base::{Offset, Result};

use super::Replica;
use crate::{
    Aborted,
    index::{IndexRow, Indexed, ROWS_PER_READ, overtaken},
};

impl Replica {
    /// The aborted transactions that overlap these batches, which lie below the last stable offset. Oldest first.
    pub(super) async fn aborted_among(&self, batches: &[Indexed]) -> Result<Vec<Aborted>> {
        let mut aborted = Vec::from_iter(batches.iter().filter_map(|batch| batch.row.aborted()));
        if let Some(last) = batches.last().filter(|last| last.row.unstable_since.is_some()) {
            aborted.extend(Box::pin(self.aborted_across(last.row.next_offset())).await?);
        }
        aborted.sort_by_key(|it| it.first_offset);
        Ok(aborted)
    }

    /// Those that began before this offset, and whose markers lie at it or later.
    async fn aborted_across(&self, cut: Offset) -> Result<Vec<Aborted>> {
        let end = self.applied().extent.high_watermark;
        let (mut later, is_settled) = (self.index(cut..end), |row: &IndexRow| row.last_stable_offset() >= cut);
        // Most transactions are short, and one read finds their end.
        let mut row = match later.next_rows(ROWS_PER_READ).await?.into_iter().find(is_settled) {
            Some(row) => row,
            None => later.search(is_settled).await?.ok_or_else(overtaken)?,
        };
        let mut aborted = Vec::from_iter(row.aborted());
        while let Some(link) = row.previous_abort.map(Offset).filter(|link| *link >= cut) {
            let linked = self.index(link..link + 1).next_rows(1).await?.pop();
            row = linked.filter(|row| Offset(row.offset) == link).ok_or_else(overtaken)?;
            aborted.extend(row.aborted());
        }
        // A trim or a compaction may have taken one of those markers during the search.
        let compacted_end = Offset(self.raft.log().compacted_section().head().end);
        if self.applied().extent.log_start_offset.max(compacted_end) > cut {
            return Err(overtaken());
        }
        aborted.retain(|it| it.first_offset < cut);
        Ok(aborted)
    }
}
