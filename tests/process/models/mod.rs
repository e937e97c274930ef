//! Data models: each type of schema, over each way in.

mod commands;
mod json_schema;
mod ordinary_files;
mod values;
mod versions;

use std::fs;

use bytes::Bytes;
use flotilla_proto::v1::{ProduceBatchRequest, Reason, produce_batch_response};
use flotilla_record::{Compression, Record};
use futures::stream;
use tonic::Code;

use crate::{
    harness::{Cli, Cluster, Output, promptly, record},
    kafka::{
        requests::{batch_of, produce, valued},
        wire::{BY_NAME, Kafka},
    },
};

const INVALID_RECORD: i16 = 87;

pub const JSON: &str =
    r#"{"type": "object", "required": ["id"], "properties": {"id": {"type": "integer"}, "name": {"type": "string"}}}"#;
pub const AVRO: &str = r#"{"type": "record", "name": "Order", "fields": [
    {"name": "id", "type": "long"}, {"name": "name", "type": "string"}]}"#;
pub const PROTOBUF: &str = r#"syntax = "proto3"; package shop; message Order { int64 id = 1; string name = 2; }"#;

/// A type, its schema, a value with id 7 and name "ab", and one whose name is wrong.
const KINDS: [(&str, &str, &[u8], &[u8]); 3] = [
    ("json", JSON, br#"{"id":7,"name":"ab"}"#, br#"{"id":7,"name":1}"#),
    ("avro", AVRO, b"\x0e\x04ab", b"\x0e\x04a"),
    ("protobuf", PROTOBUF, b"\x08\x07\x12\x02ab", b"\x08\x07\x12\x02a\xff"),
];

/// Runs `schema set` with these arguments, on a file that holds this.
pub async fn set_schema(cluster: &Cluster, arguments: &str, text: impl AsRef<[u8]>) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    cluster.cli(&format!("schema set {arguments} --file")).arg(file.path()).run().await
}

#[track_caller]
fn assert_blames_the_name(message: &str) {
    assert!(message.starts_with("record 2 of the") && message.contains(r#"field "name": "#), "{message}");
}

#[tokio::test]
async fn a_batch_with_a_bad_value_is_refused_whole_over_both_protocols() {
    let mut cluster = Cluster::start(3).await;
    for (topic, schema, good, bad) in KINDS {
        cluster.create_topic_on(topic, &[1, 2, 3], &[]).await;
        set_schema(&cluster, &format!("{topic} --type {topic}"), schema).await.success();
        let (grpc, mut kafka) = (cluster.grpc(2), Kafka::to(&cluster, 1).await);
        let mut stored = 0;
        for codec in ["none", "gzip", "snappy", "lz4", "zstd"].map(|name| name.parse::<Compression>().unwrap()) {
            let batch =
                |last: &'static [u8]| batch_of([valued(good), Record::default(), valued(last)], codec).into_bytes();

            let refused = kafka.call(&produce(topic, batch(bad)), BY_NAME).await;
            let refused = &refused.responses[0].partition_responses[0];
            assert_eq!((refused.error_code, refused.record_errors[0].batch_index), (INVALID_RECORD, 2));
            assert_blames_the_name(refused.error_message.as_ref().unwrap());
            assert_eq!(kafka.produce(topic, batch(good)).await, Ok(stored));

            let request = |batch: Bytes| ProduceBatchRequest { topic: topic.into(), batch, ..Default::default() };
            let send = async |batch| {
                let answers = grpc.records().produce_batches(stream::iter([request(batch)])).await;
                promptly("the answer", answers.unwrap().into_inner().message()).await.unwrap().unwrap().result.unwrap()
            };
            let produce_batch_response::Result::Error(refused) = send(batch(bad)).await else {
                panic!("it was stored")
            };
            assert_eq!(refused.reason(), Reason::Invalid);
            assert_blames_the_name(&refused.message);
            assert_eq!(send(batch(good)).await, produce_batch_response::Result::BaseOffset(stored as u64 + 3));
            stored += 6;
        }
        let refused = grpc.produce(topic, [record(good), Default::default(), record(bad)]).await.unwrap_err();
        assert_eq!(refused.code(), Code::InvalidArgument);
        assert_blames_the_name(refused.message());
        assert_eq!(grpc.append(topic, good).await.unwrap(), stored as u64);
    }

    cluster.restart_all().await;
    for (topic, _, _, bad) in KINDS {
        assert_eq!(cluster.grpc(3).append(topic, bad).await.unwrap_err().code(), Code::InvalidArgument);
        let decoded = cluster.cli(&format!("consume {topic} --offset 30 --until-end --decode")).run().await.success();
        assert_eq!(decoded, "{\"id\":7,\"name\":\"ab\"}\n");
    }
}

#[tokio::test]
async fn a_stock_client_is_told_and_can_go_on() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("orders", 1).await;
    set_schema(&cluster, "orders --type json", JSON).await.success();
    let kcat = |line: &str| Cli::new("kcat").args(["-P", "-b", &cluster.bootstrap(), "-t", "orders"]).stdin(line);
    kcat("{}\n").run().await.failure(1, &["failed to validate record"]);
    kcat("{\"id\": 1}\n").run().await.success();
    assert_eq!(cluster.any().read_values("orders").await, [r#"{"id": 1}"#]);
}
