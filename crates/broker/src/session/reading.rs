//! Reading a partition as plain records, for callers that do not deal in batches.

use std::{ops::Range, time::Duration};

use bytes::Bytes;
use flotilla_base::{ErrorKind, Offset, Result, limits::MAX_DECOMPRESSED_BYTES};
use flotilla_partition::{Extent, Fetched, Partition, StoredBatch};
use flotilla_record::{Batch, Compression, Header, Record};

use super::Session;

/// What a record or header counts for beyond its own bytes, so that a page cannot hold millions of empty ones.
const ITEM_OVERHEAD_BYTES: usize = 64;

#[derive(Debug, Default)]
pub struct Page {
    pub records: Vec<(Offset, Record)>,
    /// Where to read from next.
    pub next: Offset,
    pub extent: Extent,
    /// How many of the wanted records had been deleted.
    pub missed: u64,
}

impl Session {
    /// The first of the records with these offsets, up to `max_bytes`. It passes over those that have been deleted.
    pub async fn read(&self, partition: &Partition, wanted: Range<Offset>, max_bytes: usize) -> Result<Page> {
        self.read_in_time(partition, wanted, max_bytes, Duration::MAX).await
    }

    /// Like [`Self::read`], but fails retriably if it has to wait longer than `patience` for memory.
    pub(crate) async fn read_in_time(
        &self,
        partition: &Partition,
        wanted: Range<Offset>,
        max_bytes: usize,
        patience: Duration,
    ) -> Result<Page> {
        let mut from = wanted.start;
        loop {
            let first = from.min(wanted.end);
            let reading = async {
                let fetched = self.fetch_in_time(partition, from, max_bytes, patience).await?;
                let fetched = fetched.ok_or_else(flotilla_memory::no_room)?;
                self.unpack_in_time(partition, fetched, first..wanted.end, max_bytes, patience).await
            };
            match reading.await {
                Ok(page) => return Ok(Page { missed: first.0 - wanted.start.0, ..page }),
                Err(error) => match error.kind {
                    ErrorKind::OffsetOutOfRange { start, .. } if start > from => from = start,
                    _ => return Err(error),
                },
            }
        }
    }

    /// The fetched records with these offsets, up to `max_bytes` once they are expanded; the first whatever its size. If
    /// there is no memory for the expanded records, it waits for some, and then fetches them again.
    pub async fn unpack(
        &self,
        partition: &Partition,
        fetched: Fetched,
        wanted: Range<Offset>,
        max_bytes: usize,
    ) -> Result<Page> {
        self.unpack_in_time(partition, fetched, wanted, max_bytes, Duration::MAX).await
    }

    async fn unpack_in_time(
        &self,
        partition: &Partition,
        fetched: Fetched,
        wanted: Range<Offset>,
        max_bytes: usize,
        patience: Duration,
    ) -> Result<Page> {
        let damaged = |cause| ErrorKind::Internal.with(format!("{partition} holds a damaged batch: {cause}"));
        let is_compressed =
            |it: &StoredBatch| Batch::parse(it.bytes.clone()).is_ok_and(|it| it.compression() != Compression::None);
        if !fetched.batches.iter().any(is_compressed) {
            return unpack(fetched, wanted, max_bytes).map_err(damaged);
        }
        let expand = |fetched| {
            let wanted = wanted.clone();
            self.decompressing(move || unpack(fetched, wanted, max_bytes))
        };
        let (reader, stored_bytes) = (self.reader(patience), fetched.size());
        let mut page = expand(fetched).await.map_err(damaged)?;
        let expanded_bytes = page.size();
        let mut hold = match reader.take_at_once(expanded_bytes) {
            Some(hold) => hold,
            None => {
                // Many readers may be waiting, so each waits with nothing in hand.
                drop(page);
                let hold = reader.take(stored_bytes + expanded_bytes).await.ok_or_else(flotilla_memory::no_room)?;
                let fetched = self.fetch_within(partition, wanted.start, stored_bytes, None).await?.into_visible();
                page = expand(fetched).await.map_err(damaged)?;
                hold
            }
        };
        hold.resize(page.size());
        reader.attach(hold, page.last_bytes());
        Ok(page)
    }
}

impl Page {
    fn size(&self) -> usize {
        self.records.iter().map(|(_, record)| cost(record)).sum()
    }

    /// The last key, value or header's value. Records are sent in order, so it is the last of them to be dropped.
    fn last_bytes(&mut self) -> Option<&mut Bytes> {
        self.records.iter_mut().rev().find_map(|(_, Record { key, value, headers, .. })| {
            [value, key].into_iter().chain(headers.iter_mut().map(|header| &mut header.value)).find_map(Option::as_mut)
        })
    }
}

fn cost(record: &Record) -> usize {
    record.content_bytes() + ITEM_OVERHEAD_BYTES * (1 + record.headers.len())
}

fn unpack(fetched: Fetched, wanted: Range<Offset>, max_bytes: usize) -> Result<Page, flotilla_record::Error> {
    let (mut page, mut bytes) = (Page { next: wanted.start, extent: fetched.extent, ..Page::default() }, 0);
    for stored in fetched.batches {
        // Compaction may have removed all that was wanted, and the reader must get past that too.
        if stored.base_offset >= wanted.end {
            return Ok(Page { next: wanted.end, ..page });
        }
        let batch = Batch::parse(stored.bytes)?;
        for record in batch.records(MAX_DECOMPRESSED_BYTES)? {
            let (delta, record) = record?;
            let offset = stored.base_offset + u64::from(delta);
            if offset >= wanted.end {
                break;
            }
            if offset >= wanted.start {
                bytes += cost(&record);
                if bytes > max_bytes && !page.records.is_empty() {
                    return Ok(Page { next: offset, ..page });
                }
                page.records
                    .push((offset, if batch.compression() == Compression::None { record } else { copied(record) }));
            }
        }
        page.next = stored.next_offset.min(wanted.end);
    }
    Ok(page)
}

/// A slice of an expanded batch would keep all of it alive for as long as the client takes to read.
fn copied(record: Record) -> Record {
    let copy = |bytes: Option<Bytes>| bytes.map(|bytes| Bytes::copy_from_slice(&bytes));
    let headers = record.headers.into_iter().map(|header| Header { value: copy(header.value), ..header }).collect();
    Record { key: copy(record.key), value: copy(record.value), headers, ..record }
}
