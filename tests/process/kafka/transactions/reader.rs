//! Looking at partitions and offsets as Kafka's consumers do, and writing outside any transaction.

use std::collections::BTreeSet;

use bytes::Buf;
use flotilla_record::Batch;
use kafka_protocol::messages::{FetchRequest, ProduceRequest, fetch_response::PartitionData};

use super::{
    Client, Place, To,
    client::Answer,
    requests::{self, GROUP, Isolation},
};
use crate::{
    harness::eventually,
    kafka::{
        groups::plain::{self, outsider},
        requests::{EARLIEST, LATEST, batches},
        wire::BY_NAME,
    },
};

/// One partition's part of the answer to a fetch.
pub struct Page(pub PartitionData);

impl Page {
    /// The producer and first offset of each transaction that is said to be aborted, oldest first.
    pub fn aborted(&self) -> Vec<(i64, i64)> {
        let listed = self.0.aborted_transactions.iter().flatten();
        let mut aborted = Vec::from_iter(listed.map(|it| (it.producer_id.0, it.first_offset)));
        aborted.sort_by_key(|(_, first_offset)| *first_offset);
        aborted
    }

    /// Each with its last offset.
    pub fn batches(&self) -> Vec<(i64, Batch)> {
        let placed = |batch: Batch| ((&batch.as_bytes()[..]).get_i64() + i64::from(batch.last_offset_delta()), batch);
        batches(&self.0).into_iter().map(|bytes| placed(Batch::parse(bytes).unwrap())).collect()
    }

    /// Every value, with `COMMIT` or `ABORT` for a marker.
    pub fn everything(&self) -> Vec<String> {
        self.batches().iter().flat_map(|(_, batch)| contents(batch)).collect()
    }

    /// What a consumer hands to its application. It drops the batches of a listed producer until it meets the marker.
    pub fn visible(&self) -> Vec<String> {
        let (mut listed, mut dropping, mut values) = (self.aborted(), BTreeSet::new(), Vec::new());
        for (offset, batch) in self.batches() {
            dropping.extend(listed.extract_if(.., |(_, first)| *first <= offset).map(|(producer, _)| producer));
            match batch.producer().filter(|_| batch.is_transactional()) {
                Some(producer) if batch.is_control() => {
                    dropping.retain(|id| *id != producer.id || contents(&batch) != ["ABORT"]);
                }
                Some(producer) if dropping.contains(&producer.id) => {}
                _ => values.extend(contents(&batch)),
            }
        }
        values
    }
}

fn contents(batch: &Batch) -> Vec<String> {
    let records = batch.records(usize::MAX).unwrap().map(|record| record.unwrap().1);
    let text = |record: flotilla_record::Record| match batch.is_control() {
        true => ["ABORT", "COMMIT"][usize::from(record.key.unwrap()[3])].into(),
        false => String::from_utf8(record.value.unwrap().into()).unwrap(),
    };
    records.map(text).collect()
}

impl Client {
    pub async fn fetch(&mut self, place: Place, offset: i64, isolation: Isolation) -> Page {
        self.page(place, &requests::fetch(place, offset, isolation)).await
    }

    /// A committed fetch that has room for about this many bytes.
    pub async fn fetch_at_most(&mut self, place: Place, offset: i64, bytes: i32) -> Page {
        self.page(place, &requests::fetch(place, offset, Isolation::Committed).with_max_bytes(bytes)).await
    }

    async fn page(&mut self, place: Place, request: &FetchRequest) -> Page {
        Page(self.ask(To::Leader(place), request, BY_NAME).await.unwrap().responses.remove(0).partitions.remove(0))
    }

    /// What a committed reader gets of the whole partition.
    pub async fn read(&mut self, place: Place) -> Vec<String> {
        self.pages(place, Isolation::Committed, i32::MAX).await.iter().flat_map(Page::visible).collect()
    }

    /// All that the partition holds.
    pub async fn log(&mut self, place: Place) -> Vec<String> {
        self.pages(place, Isolation::Uncommitted, i32::MAX).await.iter().flat_map(Page::everything).collect()
    }

    /// From the partition's start, until a fetch brings nothing.
    pub async fn pages(&mut self, place: Place, isolation: Isolation, bytes: i32) -> Vec<Page> {
        let (mut next, mut pages) = (self.offset_at(place, EARLIEST, isolation).await, Vec::new());
        loop {
            let page = self.page(place, &requests::fetch(place, next, isolation).with_max_bytes(bytes)).await;
            let Some((last, _)) = page.batches().pop() else { return pages };
            next = last + 1;
            pages.push(page);
        }
    }

    pub async fn offset_at(&mut self, place: Place, timestamp: i64, isolation: Isolation) -> i64 {
        let request = requests::list_offsets(place, timestamp, isolation);
        self.ask(To::Leader(place), &request, 10).await.unwrap().topics[0].partitions[0].offset
    }

    /// The last stable offset and the high watermark.
    pub async fn ends(&mut self, place: Place) -> (i64, i64) {
        let stable = self.offset_at(place, LATEST, Isolation::Committed).await;
        (stable, self.offset_at(place, LATEST, Isolation::Uncommitted).await)
    }

    pub async fn wait_until_stable(&mut self, place: Place) {
        let look = async || match self.ends(place).await {
            (stable, end) if stable == end => Ok(()),
            ends => Err(ends),
        };
        eventually(&format!("nothing is open in {place:?}"), look).await;
    }

    /// Returns the batch's offset.
    pub async fn produce(&mut self, place: Place, request: &ProduceRequest, version: i16) -> Answer<i64> {
        Ok(self.ask(To::Leader(place), request, version).await?.responses[0].partition_responses[0].base_offset)
    }

    /// Writes a record that is in no transaction.
    pub async fn append(&mut self, place: Place, value: &str) -> i64 {
        self.produce(place, &requests::produce(place, requests::batch(value).into_bytes()), BY_NAME).await.unwrap()
    }

    /// Moves the group in a partition of `events`, in no transaction.
    pub async fn commit(&mut self, (_, number): Place, offset: i64) {
        self.ask(To::Group(GROUP), &plain::commit(GROUP, &outsider(), &[(number, offset)]), 9).await.unwrap();
    }

    /// The group's offset in a partition of `events`, asked for with `require_stable`.
    pub async fn position(&mut self, (_, number): Place) -> Answer<i64> {
        let request = plain::fetch(GROUP, &[number]).with_require_stable(true);
        Ok(self.ask(To::Group(GROUP), &request, 7).await?.topics[0].partitions[0].committed_offset)
    }
}
