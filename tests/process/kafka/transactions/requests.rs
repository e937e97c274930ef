//! The requests of a transactional producer, and of those who read what it wrote.

use bytes::Bytes;
use flotilla_record::{Batch, Compression, Record};
use kafka_protocol::messages::{
    add_partitions_to_txn_request::AddPartitionsToTxnTopic,
    describe_producers_request::TopicRequest,
    txn_offset_commit_request::{TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic},
    write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic},
    *,
};

use super::{Outcome, Place};
use crate::kafka::{
    groups::plain::{self, Seat},
    requests::{self, batch_of, name, valued},
};

/// The group whose offsets go into transactions.
pub const GROUP: &str = "app";

#[derive(Clone, Copy)]
pub enum Isolation {
    Uncommitted,
    Committed,
}

/// What a producer says of itself in each request.
#[derive(Debug, Clone, PartialEq)]
pub struct Identity {
    pub name: String,
    pub id: i64,
    pub epoch: i16,
}

impl Identity {
    /// Of a producer that has just been started.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), id: -1, epoch: -1 }
    }

    fn transactional_id(&self) -> TransactionalId {
        TransactionalId(self.name.clone().into())
    }

    pub fn init(&self, timeout_ms: i32) -> InitProducerIdRequest {
        InitProducerIdRequest::default()
            .with_transactional_id(Some(self.transactional_id()))
            .with_transaction_timeout_ms(timeout_ms)
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
    }

    pub fn add_partitions(&self, places: &[Place]) -> AddPartitionsToTxnRequest {
        let topic = |&(topic, number): &Place| {
            AddPartitionsToTxnTopic::default().with_name(name(topic)).with_partitions(vec![number])
        };
        AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.transactional_id())
            .with_v3_and_below_producer_id(self.id.into())
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(places.iter().map(topic).collect())
    }

    pub fn add_offsets(&self) -> AddOffsetsToTxnRequest {
        AddOffsetsToTxnRequest::default()
            .with_transactional_id(self.transactional_id())
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_group_id(plain::id(GROUP))
    }

    pub fn commit_offset(
        &self,
        (member, generation): &Seat,
        (topic, number): Place,
        offset: i64,
    ) -> TxnOffsetCommitRequest {
        let partition = TxnOffsetCommitRequestPartition::default().with_partition_index(number);
        let topic = TxnOffsetCommitRequestTopic::default().with_name(name(topic));
        TxnOffsetCommitRequest::default()
            .with_transactional_id(self.transactional_id())
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_group_id(plain::id(GROUP))
            .with_member_id(member.clone())
            .with_generation_id(*generation)
            .with_topics(vec![topic.with_partitions(vec![partition.with_committed_offset(offset)])])
    }

    pub fn producer_at(&self, base_sequence: i32) -> flotilla_record::Producer {
        flotilla_record::Producer { id: self.id, epoch: self.epoch, base_sequence }
    }

    pub fn produce(&self, place: Place, sequence: i32, value: &str) -> ProduceRequest {
        let batch = batch(value).in_transaction(self.producer_at(sequence));
        produce(place, batch.into_bytes()).with_transactional_id(Some(self.transactional_id()))
    }

    pub fn end(&self, outcome: Outcome) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(self.transactional_id())
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_committed(outcome == Outcome::Commit)
    }

    pub fn describe(&self) -> DescribeTransactionsRequest {
        DescribeTransactionsRequest::default().with_transactional_ids(vec![self.transactional_id()])
    }

    pub fn write_marker(&self, (topic, number): Place, outcome: Outcome) -> WriteTxnMarkersRequest {
        let topic = WritableTxnMarkerTopic::default().with_name(name(topic)).with_partition_indexes(vec![number]);
        let marker = WritableTxnMarker::default().with_producer_id(self.id.into()).with_producer_epoch(self.epoch);
        let marker = marker.with_transaction_result(outcome == Outcome::Commit).with_topics(vec![topic]);
        WriteTxnMarkersRequest::default().with_markers(vec![marker])
    }
}

/// A batch of one record. If the value has an `=`, then what comes before that is the key too.
pub fn batch(value: &str) -> Batch {
    let key = value.split_once('=').map(|(key, _)| key.to_owned().into());
    batch_of([Record { key, timestamp_ms: 1000, ..valued(value.to_owned()) }], Compression::None)
}

pub fn produce((topic, number): Place, batch: Bytes) -> ProduceRequest {
    let mut request = requests::produce(topic, batch);
    request.topic_data[0].partition_data[0].index = number;
    request
}

pub fn fetch((topic, number): Place, offset: i64, isolation: Isolation) -> FetchRequest {
    let mut request = requests::fetch(topic, offset).with_isolation_level(isolation as i8);
    request.topics[0].partitions[0].partition = number;
    request
}

pub fn list_offsets((topic, number): Place, timestamp: i64, isolation: Isolation) -> ListOffsetsRequest {
    let mut request = requests::list_offsets(topic, timestamp).with_isolation_level(isolation as i8);
    request.topics[0].partitions[0].partition_index = number;
    request
}

pub fn describe_producers((topic, number): Place) -> DescribeProducersRequest {
    let topic = TopicRequest::default().with_name(name(topic)).with_partition_indexes(vec![number]);
    DescribeProducersRequest::default().with_topics(vec![topic])
}
