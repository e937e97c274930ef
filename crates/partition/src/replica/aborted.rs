//! Finding which batches were aborted. That is in the index, so a partition's state does not grow with its aborts.
//!
//! Every row says whether a transaction was still open after its batch. The row of a marker names the batches that it
//! aborted, and leads back to the last marker before it that aborted any. Take a read that ends at offset 20, while a
//! transaction that began at 15 is open:
//!
//! 1. Read the next rows, which is enough for a short transaction.
//! 2. Search the later rows for the first after which nothing from before 20 is open. Say that it is at 900. That is the
//!    marker of the longest transaction.
//! 3. If another long one has a batch in the read, follow the links from 900 back to 20. That visits only the markers that
//!    aborted something.

use std::collections::BTreeSet;

use flotilla_base::{Offset, Result};
use flotilla_record::Batch;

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
            aborted.extend(Box::pin(self.aborted_across(last.row.next_offset(), unended(batches))).await?);
        }
        aborted.sort_by_key(|it| it.first_offset);
        Ok(aborted)
    }

    /// Those that began before this offset, and whose markers lie at it or later. Of those whose markers are far off, it
    /// looks only for these producers', since the others have no batch to hide.
    async fn aborted_across(&self, cut: Offset, mut producers: BTreeSet<i64>) -> Result<Vec<Aborted>> {
        let end = self.applied().extent.high_watermark;
        let (mut later, is_settled) = (self.index(cut..end), |row: &IndexRow| row.last_stable_offset() >= cut);
        let (next_rows, mut aborted) = (later.next_rows(ROWS_PER_READ).await?, Vec::new());
        for row in &next_rows {
            aborted.extend(row.aborted());
            if let Some(producer) = row.marker_of {
                producers.remove(&producer);
            }
        }
        if !producers.is_empty() && !next_rows.iter().any(is_settled) {
            let mut row = later.search(is_settled).await?.ok_or_else(overtaken)?;
            if row.marker_of.is_some_and(|producer| producers.remove(&producer)) {
                aborted.extend(row.aborted());
            }
            while let Some(link) = row.previous_abort.map(Offset).filter(|link| *link >= cut && !producers.is_empty()) {
                let linked = self.index(link..link + 1).next_rows(1).await?.pop();
                row = linked.filter(|row| Offset(row.offset) == link).ok_or_else(overtaken)?;
                aborted.extend(row.aborted().filter(|it| it.first_offset < cut && producers.remove(&it.producer)));
            }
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

/// The producers that have a transaction's batch among these, and no marker after it.
fn unended(batches: &[Indexed]) -> BTreeSet<i64> {
    let mut producers = BTreeSet::new();
    for Indexed { row, bytes } in batches {
        if let Some(producer) = row.marker_of {
            producers.remove(&producer);
        } else if let Some(batch) = Batch::parse(bytes.clone()).ok().filter(Batch::is_transactional) {
            producers.extend(batch.producer().map(|it| it.id));
        }
    }
    producers
}
