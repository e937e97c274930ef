//! Reads a topic straight from a stopped node's folder, since only a leader would serve it.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use bytes::Bytes;
use flotilla_base::{LogIndex, TopicId, limits::MAX_DECOMPRESSED_BYTES};
use flotilla_record::Batch;
use flotilla_storage::{Log, Parts, Storage};
use prost::Message;

use crate::{
    history::Records,
    record::{Found, Id},
};

const ROWS_PER_READ: usize = 1024;

/// The first two fields of a row of a partition's index.
#[derive(Message)]
struct IndexRow {
    #[prost(uint64, tag = "1")]
    entry: u64,
    #[prost(uint64, tag = "2")]
    offset: u64,
}

pub struct Stored {
    logs: Vec<Arc<Log>>,
    _storage: Storage,
}

impl Stored {
    pub fn new(storage: Storage, topic: TopicId) -> Self {
        Self { logs: storage.logs().into_iter().filter(|log| log.topic() == topic).collect(), _storage: storage }
    }

    /// The records in the logs' entries, whether or not the node had applied them.
    pub async fn ids(&self) -> HashSet<Id> {
        let mut ids = HashSet::new();
        for log in &self.logs {
            let mut unread = log.indexes();
            while !unread.is_empty() {
                let entries = log.read(unread.clone(), Parts::Whole, usize::MAX).await.unwrap();
                unread.start = LogIndex(entries.last().expect("the log has a hole").0.0 + 1);
                let payloads = entries.into_iter().map(|(_, entry)| entry.payload).filter(|it| !it.is_empty());
                ids.extend(payloads.flat_map(unpack).flat_map(|(_, found)| found));
            }
        }
        ids
    }

    /// What the node would serve as the leader. A log does not know its partition's number, but its records do.
    pub async fn partitions(&self) -> BTreeMap<u32, Records> {
        let mut partitions = BTreeMap::new();
        for log in &self.logs {
            let records = indexed(log).await;
            if let Some((_, Ok(first))) = records.first() {
                partitions.insert(first.partition, records);
            }
        }
        partitions
    }
}

async fn indexed(log: &Log) -> Records {
    let (mut records, mut next_key) = (Records::new(), 0);
    loop {
        let rows = log.rows(next_key, ROWS_PER_READ).await.unwrap();
        let Some(last) = rows.last() else { return records };
        next_key = last.key + 1;
        let rows: Vec<_> = rows.into_iter().map(|row| IndexRow::decode(row.value).unwrap()).collect();
        let payloads = log.payloads(rows.iter().map(|row| LogIndex(row.entry)).collect()).await.unwrap();
        for (row, payload) in rows.iter().zip(payloads) {
            records.extend(unpack(payload).map(|(delta, found)| (row.offset + u64::from(delta), found)));
        }
    }
}

fn unpack(payload: Bytes) -> impl Iterator<Item = (u32, Found)> {
    let records = Batch::parse(payload).unwrap().records(MAX_DECOMPRESSED_BYTES).unwrap();
    records.map(Result::unwrap).map(|(delta, record)| (delta, Id::of(&record.value.unwrap_or_default())))
}
