//! If the rehearsal let a large count through, these tests would abort, or see more fields than the limit.

use std::env;

use bytes::{BufMut, BytesMut};
use flotilla_base::limits::MAX_DECOMPRESSED_BYTES;
use flotilla_record::{Batch, BatchBuilder, Compression, Header, Record};
use kafka_protocol::{
    messages::{
        fetch_request::{FetchPartition, FetchTopic},
        produce_request::{PartitionProduceData, TopicProduceData},
        *,
    },
    protocol::{Encodable, Request},
};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::*;

const MAX_FIELDS: u32 = 300;
/// Counts and lengths at their extremes, in both encodings.
const EDGES: [&[u8]; 8] = [
    &[0x7f, 0xff, 0xff, 0xff],
    &[0xff, 0xff, 0xff, 0xff],
    &[0, 0, 0, 1],
    &[0, 0, 1, 45],
    &[0xff, 0xff, 0xff, 0xff, 0x0f],
    &[0x80, 0x80, 0x80, 0x80, 0x80],
    &[0xad, 0x02],
    &[2],
];

fn encoded(message: &impl Encodable, version: i16) -> Bytes {
    let mut bytes = BytesMut::new();
    message.encode(&mut bytes, version).unwrap();
    bytes.freeze()
}

fn decode<M: Decodable>(bytes: impl Into<Bytes>, version: i16) -> Result<M> {
    Decoder::new(bytes.into(), MAX_FIELDS).decode(version)
}

fn produce(records: Bytes) -> ProduceRequest {
    let partition = PartitionProduceData::default().with_index(i32::MAX).with_records(Some(records));
    let topic = TopicProduceData::default().with_partition_data(vec![partition.clone(), partition]);
    ProduceRequest::default().with_timeout_ms(i32::MAX).with_topic_data(vec![topic])
}

#[test]
fn large_numbers_and_lengths_are_decoded_unchanged() {
    for version in 3..=13 {
        for size in (0..2).chain(295..305).chain([3 << 20]) {
            let mut request = produce(vec![0xff; size].into());
            if version >= 9 {
                request.unknown_tagged_fields.insert(9, vec![0xff; size].into());
            }
            assert!(decode::<ProduceRequest>(encoded(&request, version), version).unwrap() == request);
        }
    }
}

#[test]
fn a_false_count_is_refused() {
    assert!(decode::<MetadataRequest>(EDGES[0], 1).is_err());
    assert!(decode::<MetadataRequest>(EDGES[4], 12).is_err());
    // Were the count taken for what the rehearsal shows in its place, this would be a whole request.
    let one_topic = encoded(&MetadataRequest::default().with_topics(Some(vec![Default::default()])), 12);
    assert!(decode::<MetadataRequest>([EDGES[4], &one_topic[1..]].concat(), 12).is_err());
}

#[test]
fn a_true_count_is_refused_beyond_the_limit() {
    for version in [4, 12] {
        let fetch = |partitions| {
            let topic = FetchTopic::default().with_partitions(vec![FetchPartition::default(); partitions]);
            decode::<FetchRequest>(encoded(&FetchRequest::default().with_topics(vec![topic]), version), version)
        };
        assert!(fetch(30).is_ok());
        for partitions in [100, 100_000] {
            assert_eq!(fetch(partitions).unwrap_err().to_string(), "it has over 300 fields");
        }
    }
}

#[test]
fn a_small_field_does_not_keep_its_frame_alive() {
    let mut request = produce(vec![1; 10].into());
    request.unknown_tagged_fields.insert(9, vec![0; 10_000].into());
    let frame = encoded(&request, 9);
    let decoded: ProduceRequest = decode(frame.clone(), 9).unwrap();
    let records = decoded.topic_data[0].partition_data[0].records.as_ref().unwrap();
    assert!(!frame.as_ptr_range().contains(&records.as_ptr()));
}

/// Damages inputs at random. `FUZZ_ITERATIONS` and `FUZZ_SEED` make a longer run, or another one.
struct Fuzzer {
    random: SmallRng,
    iterations: u64,
}

impl Fuzzer {
    fn new() -> Self {
        let variable = |name, default| env::var(name).map_or(default, |text| text.parse().expect(name));
        Self {
            random: SmallRng::seed_from_u64(variable("FUZZ_SEED", 1)),
            iterations: variable("FUZZ_ITERATIONS", 2000),
        }
    }

    /// An input that `accepts` takes becomes a starting point too, which leads into the deeper parts of a format.
    fn run(&mut self, mut corpus: Vec<Vec<u8>>, mut accepts: impl FnMut(&mut Vec<u8>) -> bool) {
        for _ in 0..self.iterations {
            let mut input = corpus[self.random.random_range(0..corpus.len())].clone();
            (0..self.random.random_range(1..4)).for_each(|_| self.mutate(&mut input));
            if accepts(&mut input) {
                corpus.truncate(self.random.random_range(100..2000));
                corpus.push(input);
            }
        }
    }

    fn mutate(&mut self, input: &mut Vec<u8>) {
        let start = self.random.random_range(0..=input.len());
        let span = start..input.len().min(start + self.random.random_range(0..40));
        let edge = EDGES[self.random.random_range(0..EDGES.len())];
        match self.random.random_range(0..6) {
            0 => drop(input.drain(span)),
            1 => input.extend_from_within(span),
            2 => drop(input.splice(start..start, edge.iter().copied())),
            3 => input[start..].iter_mut().zip(edge).for_each(|(byte, new)| *byte = *new),
            4 => input[span].iter_mut().take(1).for_each(|byte| *byte = self.random.random()),
            _ => input.put_bytes(self.random.random_range(0..2), span.len()),
        }
    }

    /// Whatever is accepted must be what the crate's own decoder makes of it.
    fn request<R: Request + Default + PartialEq + std::fmt::Debug>(&mut self) {
        let valid = R::VERSIONS.min..=R::VERSIONS.max;
        let empty = |version: i16| [&[version as u8], &encoded(&R::default(), version)[..]].concat();
        self.run(valid.map(empty).collect(), |input| {
            let Some((&version, mut body)) = input.split_first() else { return false };
            let mut decoder = Decoder::new(Bytes::copy_from_slice(body), MAX_FIELDS);
            let Ok(request) = decoder.decode::<R>(version.into()) else { return false };
            assert_eq!(request, R::decode(&mut body, version.into()).unwrap());
            assert!(decoder.fields() <= MAX_FIELDS && decoder.remaining() == body.len());
            true
        });
    }
}

#[test]
fn fuzzed_requests_are_decoded_or_refused() {
    let mut fuzzer = Fuzzer::new();
    macro_rules! fuzz {
        ($($request:ty),*) => { $(fuzzer.request::<$request>();)* };
    }
    fuzz!(ProduceRequest, FetchRequest, ListOffsetsRequest, OffsetForLeaderEpochRequest, DeleteRecordsRequest);
    fuzz!(ApiVersionsRequest, MetadataRequest, DescribeClusterRequest, FindCoordinatorRequest, InitProducerIdRequest);
    fuzz!(CreateTopicsRequest, DeleteTopicsRequest, CreatePartitionsRequest, DescribeLogDirsRequest);
    fuzz!(DescribeConfigsRequest, AlterConfigsRequest, IncrementalAlterConfigsRequest);
    fuzz!(JoinGroupRequest, SyncGroupRequest, HeartbeatRequest, LeaveGroupRequest, ConsumerGroupHeartbeatRequest);
    fuzz!(OffsetCommitRequest, OffsetFetchRequest, OffsetDeleteRequest, ListGroupsRequest, DeleteGroupsRequest);
    fuzz!(DescribeGroupsRequest, ConsumerGroupDescribeRequest);
    fuzz!(AddPartitionsToTxnRequest, AddOffsetsToTxnRequest, TxnOffsetCommitRequest, EndTxnRequest);
    fuzz!(ListTransactionsRequest, DescribeTransactionsRequest, DescribeProducersRequest, WriteTxnMarkersRequest);
}

#[test]
fn fuzzed_batches_that_pass_validation_can_be_read() {
    let batch = |codec| {
        let headers = vec![Header { name: "h".into(), value: None }];
        let record = Record { key: Some("key".into()), value: Some(vec![7; 50].into()), headers, timestamp_ms: 5 };
        let mut builder = BatchBuilder::new();
        (0..3).for_each(|_| builder.push(&record));
        builder.finish(codec, None).into_bytes().to_vec()
    };
    Fuzzer::new().run(Compression::ALL.map(batch).into(), |input| {
        // With a true length and checksum, the damage reaches the codecs and the records.
        let length = (input.len() as i32 - 12).to_be_bytes();
        input.iter_mut().skip(8).zip(length).for_each(|(byte, new)| *byte = new);
        let Ok(batch) = Batch::parse(input.clone().into()) else { return false };
        let batch = batch.with_create_time(0);
        let is_valid = batch.validate(MAX_DECOMPRESSED_BYTES).is_ok();
        let readable = batch.records(MAX_DECOMPRESSED_BYTES).map_or(0, |records| records.flatten().count());
        assert!(!is_valid || readable == batch.record_count() as usize);
        is_valid
    });
}
