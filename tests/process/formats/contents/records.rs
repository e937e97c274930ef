//! Records: in every codec, in a trimmed, a compacted and a shrunk topic, and in a payload that skipped the WAL.

use std::fs;

use bytes::Bytes;
use flotilla_record::{Compression, Header, Producer, Record};
use serde_json::{Value, json};

use crate::{
    formats::{kafka, nodes::Nodes, shown::Shown},
    harness::{eventually, keyed, record},
    kafka::{requests, wire::BY_NAME},
};

pub const QUESTIONS: [&str; 4] = [
    "kafka batches codecs",
    "kafka batches compacted",
    "kafka topic-id shrunk",
    "flotilla consume codecs --since 2020-09-13T12:27:10Z",
];

const CODECS: [Compression; 5] =
    [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];
/// Each of these idempotent producers sends a batch in each codec, and five is as many as a partition remembers.
const EARLY_PRODUCER: i64 = 0;
const LATE_PRODUCER: i64 = 1;
const BATCH_RECORDS: i64 = 4;
/// 2020-09-13T12:26:40Z. Each record of `codecs` is a second later than the one before.
const FIRST_TIMESTAMP_MS: i64 = 1_600_000_000_000;

/// Payloads skip the WAL from 4 MiB on. This one repeats a phrase, so that it takes little room in the archive.
const LARGE_BYTES: usize = 4_200_000;
const LARGE_PHRASE: &str = "This payload skips the WAL. ";
const SMALL_VALUES: [&str; 2] = ["The payload before the large one.", "The payload after the large one."];

pub async fn write_early(nodes: &Nodes) {
    nodes
        .administer(&[
            "topic create codecs",
            "topic create trimmed --config message.timestamp.type=LogAppendTime",
            "topic create compacted --config cleanup.policy=compact --config delete.retention.ms=365000d",
            "topic create shrunk --partitions 3",
            "topic create bulk --config max.message.bytes=5MB --config max.write.buffer.number=6",
            "topic create deleted",
            "topic delete deleted --yes",
        ])
        .await;
    write_every_codec(nodes, EARLY_PRODUCER).await;
    write_trimmed(nodes).await;
    write_shrunk(nodes).await;
    write_compacted(nodes).await;
    write_bulk(nodes).await;
}

pub async fn write_late(nodes: &Nodes) {
    // These wait for compaction until `write_on` allows it.
    let supersede = async { nodes.grpc(1).produce("compacted", [keyed("a", "a3"), tombstone("c")]).await.unwrap() };
    tokio::join!(supersede, write_every_codec(nodes, LATE_PRODUCER), nodes.admin("topic trim trimmed --before 5"));
}

/// The large payload is in a blob file and not in the WAL, though the WAL still has the payloads on both sides of it.
pub fn assert_stored_as_intended(nodes: &Nodes) {
    for id in nodes.cluster.ids() {
        let holds = |extension: &str, text: &str| {
            let files = fs::read_dir(nodes.cluster.data_dir(id).join("rocksdb")).unwrap().map(|it| it.unwrap().path());
            let mut files = files.filter(|file| file.extension().is_some_and(|it| it == extension));
            files.any(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).contains(text))
        };
        assert!(SMALL_VALUES.iter().all(|value| holds("log", value)), "node {id} has deleted the WAL of that time");
        assert!(holds("blob", LARGE_PHRASE) && !holds("log", LARGE_PHRASE), "on node {id}, no payload skipped the WAL");
    }
}

pub fn assert_shown_as_intended(shown: &Shown) {
    let codecs = Vec::from_iter(shown.list("kafka batches codecs").iter().map(|batch| &batch["codec"]));
    assert_eq!(codecs, CODECS.map(Compression::name).repeat(2));
    assert_eq!(shown.list("flotilla consume trimmed")[0]["offset"], 5);
    assert_eq!(shown.list("flotilla consume shrunk.retired-1").len(), 4);
    let compacted =
        json!([[2, "c", "c1"], [3, "d", "d1"], [4, "a", "a2"], [5, "b", null], [6, "a", "a3"], [7, "c", null]]);
    assert_eq!(entries(shown.list("flotilla consume compacted")), compacted);
}

pub async fn write_on(nodes: &Nodes) {
    // These are retries, so each must get the offset that it got the first time. They come before any other write to
    // the topic, because a new producer makes a partition forget those that have been silent for a day.
    write_every_codec(nodes, EARLY_PRODUCER).await;
    write_every_codec(nodes, LATE_PRODUCER).await;
    assert_eq!(write_batch(nodes, LATE_PRODUCER, 5, Compression::None).await, 10 * BATCH_RECORDS);

    nodes.admin("topic alter compacted --reset min.compaction.lag.ms --config min.cleanable.dirty.ratio=0").await;
    wait_for_compaction(nodes, json!([[3, "d", "d1"], [5, "b", null], [6, "a", "a3"], [7, "c", null]])).await;
}

async fn write_every_codec(nodes: &Nodes, producer: i64) {
    for (number, codec) in (0..).zip(CODECS) {
        let offset = write_batch(nodes, producer, number, codec).await;
        assert_eq!(offset, (5 * producer + number) * BATCH_RECORDS, "the offset of batch {number} of {producer}");
    }
}

/// Sends a producer's batch with this number, and returns its offset.
async fn write_batch(nodes: &Nodes, producer: i64, number: i64, codec: Compression) -> i64 {
    let some = |bytes: &'static [u8]| Some(Bytes::from_static(bytes));
    let headers = [("trace", some(b"7")), ("trace", None)].map(|(name, value)| Header { name: name.into(), value });
    let records = [
        Record { key: some(b"key"), headers: headers.into(), ..requests::valued(codec.name()) },
        Record { key: some(b"no value"), ..Record::default() },
        Record { key: some(b""), ..requests::valued("") },
        requests::valued(&b"\xff\x00 no key"[..]),
    ];
    let seconds = (5 * producer + number) * BATCH_RECORDS..;
    let records =
        records.into_iter().zip(seconds).map(|(it, n)| Record { timestamp_ms: FIRST_TIMESTAMP_MS + 1000 * n, ..it });
    let producer = Producer { id: 700 + producer, epoch: 3, base_sequence: (number * BATCH_RECORDS) as i32 };
    let request = requests::produce("codecs", requests::batch_of(records, codec).with_producer(producer).into_bytes());
    let answer = kafka::call(nodes, &request, BY_NAME, |it| it.responses[0].partition_responses[0].error_code).await;
    answer.responses[0].partition_responses[0].base_offset
}

/// This trim makes the replicas save a snapshot and purge their logs. Both it and the late one cut a batch in two.
async fn write_trimmed(nodes: &Nodes) {
    for first in [0, 2, 4, 6] {
        nodes.grpc(1).produce("trimmed", [first, first + 1].map(|n| record(format!("record {n}")))).await.unwrap();
    }
    nodes.admin("topic trim trimmed --before 3").await;
}

/// A group is left behind in the retired topic, and partition 1 is added again at the offset where it ended.
async fn write_shrunk(nodes: &Nodes) {
    for partition in 0..3 {
        nodes.produce(&format!("shrunk --partition {partition}"), format!("{partition}a\n{partition}b\n")).await;
    }
    nodes
        .administer(&[
            "group reset left-behind --topic shrunk --to 1",
            "topic shrink shrunk --partitions 1 --timeout 0s --force",
            "topic alter shrunk --partitions 2",
        ])
        .await;
}

async fn write_compacted(nodes: &Nodes) {
    let grpc = nodes.grpc(1);
    grpc.produce("compacted", ["a", "b", "c", "d"].map(|key| keyed(key, format!("{key}1")))).await.unwrap();
    grpc.produce("compacted", [keyed("a", "a2"), tombstone("b")]).await.unwrap();
    wait_for_compaction(nodes, json!([[2, "c", "c1"], [3, "d", "d1"], [4, "a", "a2"], [5, "b", null]])).await;
    nodes.admin("topic alter compacted --config min.compaction.lag.ms=365000d").await;
}

async fn write_bulk(nodes: &Nodes) {
    let large = LARGE_PHRASE.repeat(LARGE_BYTES / LARGE_PHRASE.len());
    for value in [SMALL_VALUES[0], &large, SMALL_VALUES[1]] {
        nodes.grpc(1).append("bulk", value.to_owned()).await.unwrap();
    }
}

fn tombstone(key: &'static str) -> flotilla_proto::v1::Record {
    flotilla_proto::v1::Record { key: Some(key.into()), ..Default::default() }
}

async fn wait_for_compaction(nodes: &Nodes, expected: Value) {
    eventually(&format!("compaction leaves {expected}"), async || match entries(&nodes.consume("compacted").await) {
        left if left == expected => Ok(()),
        left => Err(left.to_string()),
    })
    .await;
}

/// The offset, key and value of each record.
fn entries(records: &[Value]) -> Value {
    records.iter().map(|record| json!([record["offset"], record["key"], record["value"]])).collect()
}
