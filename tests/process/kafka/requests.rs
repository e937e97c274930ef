//! Batches, and plain requests about partition 0 of a topic.

use bytes::{Buf, Bytes};
use flotilla_record::{Batch, BatchBuilder, Compression, Producer, Record};
use kafka_protocol::messages::{
    create_topics_request::CreatableTopic,
    delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic},
    fetch_request::{FetchPartition, FetchTopic},
    fetch_response::PartitionData,
    list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic},
    metadata_request::MetadataRequestTopic,
    offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic},
    produce_request::{PartitionProduceData, TopicProduceData},
    *,
};

pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;
pub const MAX_TIMESTAMP: i64 = -3;

pub fn name(topic: &str) -> TopicName {
    TopicName(topic.to_owned().into())
}

pub fn batch_of(records: impl IntoIterator<Item = Record>, codec: Compression) -> Batch {
    let mut builder = BatchBuilder::new();
    records.into_iter().for_each(|record| builder.push(&record));
    builder.finish(codec, None)
}

pub fn valued(value: impl Into<Bytes>) -> Record {
    Record { value: Some(value.into()), ..Record::default() }
}

/// A batch of one record.
pub fn batch(value: impl Into<Bytes>) -> Bytes {
    batch_of([valued(value)], Compression::None).into_bytes()
}

/// An idempotent batch of one record, whose value is its sequence.
pub fn sequenced(id: i64, epoch: i16, base_sequence: i32) -> Bytes {
    let batch = batch_of([valued(base_sequence.to_string())], Compression::None);
    batch.with_producer(Producer { id, epoch, base_sequence }).into_bytes()
}

/// The batches of a fetch's answer.
pub fn batches(answer: &PartitionData) -> Vec<Bytes> {
    let mut rest = answer.records.clone().expect("records are never null");
    let next = || (!rest.is_empty()).then(|| rest.split_to(12 + (&rest[8..]).get_u32() as usize));
    std::iter::from_fn(next).collect()
}

pub fn produce(topic: &str, batch: Bytes) -> ProduceRequest {
    let partition = PartitionProduceData::default().with_records(Some(batch));
    let topic = TopicProduceData::default().with_name(name(topic)).with_partition_data(vec![partition]);
    ProduceRequest::default().with_acks(-1).with_timeout_ms(60_000).with_topic_data(vec![topic])
}

/// It does not wait.
pub fn fetch(topic: &str, offset: i64) -> FetchRequest {
    let partition = FetchPartition::default().with_fetch_offset(offset).with_partition_max_bytes(i32::MAX);
    let topic = FetchTopic::default().with_topic(name(topic)).with_partitions(vec![partition]);
    FetchRequest::default().with_topics(vec![topic])
}

pub fn list_offsets(topic: &str, timestamp: i64) -> ListOffsetsRequest {
    let partitions = vec![ListOffsetsPartition::default().with_timestamp(timestamp)];
    let topic = ListOffsetsTopic::default().with_name(name(topic)).with_partitions(partitions);
    ListOffsetsRequest::default().with_topics(vec![topic])
}

pub fn end_of_epoch(topic: &str, epoch: i32) -> OffsetForLeaderEpochRequest {
    let partitions = vec![OffsetForLeaderPartition::default().with_leader_epoch(epoch)];
    let topic = OffsetForLeaderTopic::default().with_topic(name(topic)).with_partitions(partitions);
    OffsetForLeaderEpochRequest::default().with_topics(vec![topic])
}

pub fn delete_records(topic: &str, offset: i64) -> DeleteRecordsRequest {
    let partitions = vec![DeleteRecordsPartition::default().with_offset(offset)];
    let topic = DeleteRecordsTopic::default().with_name(name(topic)).with_partitions(partitions);
    DeleteRecordsRequest::default().with_topics(vec![topic])
}

pub fn metadata(topic: &str) -> MetadataRequest {
    MetadataRequest::default().with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(name(topic)))]))
}

pub fn create_topic(topic: &str, partitions: i32) -> CreateTopicsRequest {
    let topic = CreatableTopic::default().with_name(name(topic)).with_num_partitions(partitions);
    CreateTopicsRequest::default().with_topics(vec![topic.with_replication_factor(-1)])
}
