//! Reads the committed postings of one account as Kafka's clients do, and watches its last stable offset.

use std::{collections::BTreeSet, time::Duration};

use flotilla_base::limits::MAX_DECOMPRESSED_BYTES;
use flotilla_host::{self as host, Instant};
use kafka_protocol::messages::{
    FetchRequest, ListOffsetsRequest,
    fetch_request::{FetchPartition, FetchTopic},
    fetch_response::PartitionData,
    list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic},
};
use tokio::time::{sleep, timeout};

use super::{
    note,
    router::{Router, To, accounts},
};
use crate::{
    kafka::brokers::batches_in,
    stage::{Pulse, Stage},
    transfer::{Step, Transfer},
    wait::PATIENCE,
};

const UNCOMMITTED: i8 = 0;
const COMMITTED: i8 = 1;
const LATEST: i64 = -1;
/// The key of a marker that aborts.
const ABORT: [u8; 4] = [0; 4];
/// A little more than a batch of one posting takes.
const BATCH_BYTES: u64 = 100;
const INTERVAL: Duration = Duration::from_millis(200);
const MAX_INTERVAL: Duration = Duration::from_millis(1500);

pub struct Auditor<'a> {
    stage: &'a Stage,
    router: Router,
    reader: &'static str,
    account: u32,
    next: u64,
}

impl<'a> Auditor<'a> {
    pub fn new(stage: &'a Stage, reader: &'static str, account: u32) -> Self {
        Self { stage, router: Router::new(stage), reader, account, next: 0 }
    }

    /// The pulse beats when every transaction that was open has ended. It is safe to cancel.
    pub async fn follow(&mut self, pulse: &Pulse<'_>) {
        loop {
            let (began, end) = (Instant::now(), self.latest(UNCOMMITTED).await);
            self.read_to(end).await;
            pulse.beat(began);
            self.rest().await;
        }
    }

    /// Reads what is left once the tellers have finished, and returns the account's end.
    pub async fn close(&mut self) -> u64 {
        let end = self.latest(UNCOMMITTED).await;
        // The checker says so, if the stable offset does not get there.
        let _ = timeout(PATIENCE, self.read_to(end)).await;
        note(self.stage, Step::Closed { account: self.account, end });
        end
    }

    pub async fn read_to(&mut self, end: u64) {
        while self.next < end {
            // Of a random length, so that answers begin and end in the middle of transactions.
            let fetched = self.fetch(host::random_range(1..=(end - self.next) * 2 * BATCH_BYTES)).await;
            self.read(fetched);
            let stable = self.latest(COMMITTED).await;
            note(self.stage, Step::Listed { account: self.account, stable });
            if (stable..end).contains(&self.next) {
                self.rest().await;
            }
        }
    }

    async fn latest(&mut self, isolation: i8) -> u64 {
        let wanted = ListOffsetsPartition::default().with_partition_index(self.account as i32).with_timestamp(LATEST);
        let topics = vec![ListOffsetsTopic::default().with_name(accounts()).with_partitions(vec![wanted])];
        let request = ListOffsetsRequest::default().with_isolation_level(isolation).with_topics(topics);
        let to = To::Account(self.account);
        let answer = self.router.ask(&to, &request, 7, |it| it.topics[0].partitions[0].error_code).await.unwrap();
        answer.topics[0].partitions[0].offset as u64
    }

    async fn fetch(&mut self, max_bytes: u64) -> PartitionData {
        let wanted = FetchPartition::default()
            .with_partition(self.account as i32)
            .with_fetch_offset(self.next as i64)
            .with_partition_max_bytes(max_bytes as i32);
        let topics = vec![FetchTopic::default().with_topic(accounts()).with_partitions(vec![wanted])];
        let request = FetchRequest::default().with_isolation_level(COMMITTED).with_topics(topics);
        let to = To::Account(self.account);
        let answer = self.router.ask(&to, &request, 12, |it| it.responses[0].partitions[0].error_code).await;
        answer.unwrap().responses.remove(0).partitions.remove(0)
    }

    /// Drops the batches of a producer from where the answer says that it aborted, until its marker.
    fn read(&mut self, fetched: PartitionData) {
        let Self { stage, reader, account, .. } = *self;
        note(stage, Step::Fetched { account, stable: fetched.last_stable_offset as u64 });
        let (mut aborted, mut aborting) = (fetched.aborted_transactions.unwrap_or_default(), BTreeSet::new());
        for (first, batch) in batches_in(fetched.records.unwrap_or_default()) {
            let (producer, last) = (batch.producer().map(|it| it.id), first + u64::from(batch.last_offset_delta()));
            let begun = aborted.extract_if(.., |it| it.first_offset as u64 <= last);
            aborting.extend(begun.map(|it| Some(it.producer_id.0)));
            for (delta, record) in batch.records(MAX_DECOMPRESSED_BYTES).unwrap().map(Result::unwrap) {
                if batch.is_control() && record.key.as_deref() == Some(&ABORT) {
                    aborting.remove(&producer);
                } else if !batch.is_control() && !aborting.contains(&producer) {
                    let found = Transfer::of(&record.value.unwrap_or_default());
                    note(stage, Step::Read { reader, account, offset: first + u64::from(delta), found });
                }
            }
            self.next = last + 1;
        }
    }

    async fn rest(&self) {
        sleep(self.stage.rest(INTERVAL).min(MAX_INTERVAL)).await;
    }
}
