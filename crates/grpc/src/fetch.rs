//! Reading one partition, as stored batches or as plain records.

use std::time::Duration;

use flotilla_base::{
    Error, ErrorKind, Offset, Result,
    limits::{MAX_FETCH_BYTES, MAX_FETCH_WAIT_MS},
};
use flotilla_broker::{Page, Session};
use flotilla_host as host;
use flotilla_partition::{Extent, Fetched, Partition, Position};
use flotilla_proto::v1;
use flotilla_record::Record;

/// Well under the 4 MiB that a stock gRPC client accepts.
pub const DEFAULT_MAX_BYTES: usize = 1 << 20;
/// How often a fetch starts over because the leader changed while its records waited for memory to expand in. Each new
/// start waits out one election.
const MAX_RESTARTS: u32 = 3;

pub async fn answer(session: &Session, request: v1::FetchRequest) -> Result<v1::FetchResponse> {
    let topic_id = request.topic_id.map(|id| id.parse()).transpose()?;
    let (topic, number) = (session.identified_topic(&request.topic, topic_id).await?, request.partition);
    let gone =
        || ErrorKind::UnknownPartition.with(format!("partition {number} of topic {} has been removed", topic.name));
    let partition = session.partition_as_of(&topic, number, request.shape_version).await?.ok_or_else(gone)?;
    let offset = Offset(request.offset);
    let max_bytes =
        if request.max_bytes == 0 { DEFAULT_MAX_BYTES } else { MAX_FETCH_BYTES.min(request.max_bytes as usize) };
    let deadline = host::now() + Duration::from_millis(MAX_FETCH_WAIT_MS.min(request.max_wait_ms.into()));
    let resume = || session.resume(&partition, offset, request.last_recovery.unwrap_or(u64::MAX));
    let mut restarts = 0;
    loop {
        let (cut, last_recovery) = resume();
        if cut < offset {
            let extent = session.patiently(|| session.locate(&partition, Position::Latest)).await?.extent;
            return Ok(v1::FetchResponse {
                partition: number,
                last_recovery,
                ..empty(session, &partition, cut, extent)
            });
        }
        let fetched = session.patiently(|| session.fetch(&partition, offset, max_bytes)).await;
        // The records could be from either side of a recovery that came during the fetch.
        if resume().1 != last_recovery {
            continue;
        }
        let fetched = fetched?;
        if partition.topic().id != topic.id && offset == fetched.extent.high_watermark {
            return Err(gone());
        }
        let wait = deadline.saturating_duration_since(host::now());
        if !fetched.batches.is_empty() || wait.is_zero() {
            let response = match request.batches {
                true => Ok(as_batches(session, &partition, offset, fetched)),
                false => {
                    let page = session.unpack(&partition, fetched, offset..Offset(u64::MAX), max_bytes).await;
                    page.map(|page| as_records(session, &partition, page))
                }
            };
            // Unpacking may have fetched the records again.
            if resume().1 != last_recovery {
                continue;
            }
            if let Err(Error { kind: ErrorKind::NotLeader | ErrorKind::Unavailable, .. }) = response
                && restarts < MAX_RESTARTS
            {
                restarts += 1;
                continue;
            }
            // A retired partition has another number in its new topic.
            return Ok(v1::FetchResponse { partition: number, last_recovery, ..response? });
        }
        // Whatever ends the wait, the next fetch finds out.
        let _ = session.await_records(&partition, offset, wait).await;
    }
}

fn empty(session: &Session, partition: &Partition, next_offset: Offset, extent: Extent) -> v1::FetchResponse {
    v1::FetchResponse {
        partition: partition.number(),
        next_offset: next_offset.0,
        start_offset: extent.log_start_offset.0,
        end_offset: extent.end(session.isolation()).0,
        forwarded: session.forwards(partition),
        ..Default::default()
    }
}

fn as_batches(session: &Session, partition: &Partition, offset: Offset, fetched: Fetched) -> v1::FetchResponse {
    let response =
        empty(session, partition, fetched.batches.last().map_or(offset, |last| last.next_offset), fetched.extent);
    let batches =
        fetched.batches.into_iter().map(|it| v1::StoredBatch { base_offset: it.base_offset.0, batch: it.bytes });
    v1::FetchResponse { batches: batches.collect(), ..response }
}

pub fn as_records(session: &Session, partition: &Partition, page: Page) -> v1::FetchResponse {
    let response = empty(session, partition, page.next, page.extent);
    v1::FetchResponse { records: stored(page.records), missed: page.missed, ..response }
}

pub fn stored(records: Vec<(Offset, Record)>) -> Vec<v1::StoredRecord> {
    let stored = |(offset, Record { key, value, headers, timestamp_ms }): (Offset, Record)| {
        let headers = headers.into_iter().map(|header| v1::Header { name: header.name, value: header.value }).collect();
        v1::StoredRecord { offset: offset.0, key, value, headers, timestamp_ms }
    };
    records.into_iter().map(stored).collect()
}
