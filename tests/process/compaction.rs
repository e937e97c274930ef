//! Compacted topics: what stays, who can read it, and the settings that steer it.

mod replicas;

use std::time::Duration;

use bytes::Bytes;
use flotilla_proto::v1::{
    DescribeTopicRequest, FetchRequest, ListOffsetsRequest, Position, ProduceBatchRequest, Reason, Record,
    StoredRecord, position, produce_batch_response::Result as Outcome, trim_partition_request::Before,
};
use flotilla_record::{Batch, BatchBuilder, Compression, Producer};
use futures::stream;

use crate::{
    harness::{Cli, Cluster, Grpc, details, eventually, keyed, promptly, python, record, throughout},
    retention::{SEGMENT_MB, fill, wait_for_free_space},
};

const COMPACT: (&str, &str) = ("cleanup.policy", "compact");
const BRIEF_TOMBSTONES: (&str, &str) = ("delete.retention.ms", "0");

fn tombstone(key: &'static str) -> Record {
    Record { key: Some(key.into()), ..Default::default() }
}

/// Each record as `offset:key=value`, or as `offset:key` if it is a tombstone.
fn lines(records: &[StoredRecord]) -> Vec<String> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let line = |record: &StoredRecord| {
        let value = record.value.as_ref().map_or(String::new(), |value| format!("={}", text(value)));
        format!("{}:{}{value}", record.offset, text(record.key()))
    };
    records.iter().map(line).collect()
}

async fn held(grpc: &Grpc, topic: &str) -> Vec<String> {
    lines(&grpc.read(topic, 0).await.unwrap())
}

async fn wait_until_it_holds(grpc: &Grpc, topic: &str, expected: &[&str]) {
    eventually(&format!("{topic} holds {expected:?}"), async || match held(grpc, topic).await {
        found if found == expected => Ok(()),
        found => Err(found),
    })
    .await;
}

/// A compressed batch from an idempotent producer. The records' timestamps are 1000, 2000 and so on.
fn batch_of(records: &[(Option<&'static str>, &'static str)], base_sequence: i32) -> Bytes {
    let mut builder = BatchBuilder::new();
    for (number, &(key, value)) in (1..).zip(records) {
        let (key, value) = (key.map(Into::into), Some(value.into()));
        builder.push(&flotilla_record::Record { key, value, timestamp_ms: 1000 * number, headers: Vec::new() });
    }
    builder.finish(Compression::Zstd, Some(Producer { id: 42, epoch: 0, base_sequence })).into_bytes()
}

async fn send(grpc: &Grpc, batch: Bytes) -> Outcome {
    let request = ProduceBatchRequest { topic: "table".into(), batch, ..Default::default() };
    let mut answers = grpc.records().produce_batches(stream::iter([request])).await.unwrap().into_inner();
    promptly("the answer", answers.message()).await.unwrap().unwrap().result.unwrap()
}

async fn batches_from(grpc: &Grpc, offset: u64) -> Vec<(u64, Batch)> {
    let request = FetchRequest { topic: "table".into(), offset, batches: true, ..Default::default() };
    let stored = grpc.records().fetch(request).await.unwrap().into_inner().batches;
    stored.into_iter().map(|it| (it.base_offset, Batch::parse(it.batch).unwrap())).collect()
}

async fn offset_at(grpc: &Grpc, timestamp_ms: i64) -> u64 {
    let position = Some(Position { position: Some(position::Position::TimestampMs(timestamp_ms)) });
    let request = ListOffsetsRequest { topic: "table".into(), partitions: vec![0], position, ..Default::default() };
    grpc.records().list_offsets(request).await.unwrap().into_inner().offsets[0].offset
}

async fn size_bytes(grpc: &Grpc) -> u64 {
    let request = DescribeTopicRequest { name: "table".into(), with_extents: true };
    let topic = grpc.admin().describe_topic(request).await.unwrap().into_inner().topic.unwrap();
    topic.partitions[0].extent.unwrap().size_bytes
}

#[tokio::test]
async fn the_last_record_for_each_key_stays_and_every_reader_reaches_the_end() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("table", &[1, 2, 3], &[COMPACT, BRIEF_TOMBSTONES]).await;
    let grpc = cluster.grpc(3);
    let first = batch_of(&[(Some("a"), "1"), (Some("b"), "1"), (Some("a"), "2"), (Some("c"), "1")], 0);
    assert_eq!(send(&grpc, first.clone()).await, Outcome::BaseOffset(0));
    grpc.produce("table", [keyed("d", "1")]).await.unwrap();
    grpc.produce("table", [tombstone("c"), tombstone("d")]).await.unwrap();

    wait_until_it_holds(&grpc, "table", &["1:b=1", "2:a=2"]).await;

    assert_eq!(grpc.offsets("table").await.unwrap(), (0, 7));
    assert_eq!(lines(&grpc.fetch("table", 0, 0).await.unwrap().records), ["1:b=1", "2:a=2"]);
    assert_eq!(grpc.fetch("table", 0, 4).await.unwrap().next_offset, 7);
    let (base_offset, tail) = batches_from(&grpc, 4).await.remove(0);
    assert_eq!((base_offset + u64::from(tail.last_offset_delta()), tail.record_count()), (6, 0));
    assert_eq!(cluster.cli("consume table --from-beginning --until-end").run().await.success(), "1\n2\n");
    let bootstrap = cluster.bootstrap();
    let kcat = Cli::new("kcat").args(["-b", &bootstrap]).args("-C -t table -e -Xcheck.crcs=true -f%o,".split(' '));
    assert_eq!(kcat.run().await.success(), "1,2,");
    assert_eq!(
        python().args(["tests/python/kafka_until_end.py", &bootstrap, "table"]).run().await.success(),
        "1 2\n1 2\n"
    );
    assert_eq!([offset_at(&grpc, 0).await, offset_at(&grpc, 2500).await, offset_at(&grpc, 3500).await], [1, 2, 7]);
    let (_, thinned) = batches_from(&grpc, 0).await.remove(0);
    assert_eq!((thinned.compression(), size_bytes(&grpc).await), (Compression::Zstd, thinned.size() as u64));

    cluster.restart_all().await;
    cluster.wait_settled("table").await;
    let grpc = cluster.grpc(3);
    assert_eq!(send(&grpc, first).await, Outcome::BaseOffset(0), "a retry is still known for one");
    assert_eq!(send(&grpc, batch_of(&[(Some("e"), "1")], 4)).await, Outcome::BaseOffset(7));
    assert_eq!(grpc.trim("table", Before::Offset(2)).await.unwrap(), 2);
    assert_eq!(held(&grpc, "table").await, ["2:a=2", "7:e=1"]);
}

#[tokio::test]
async fn a_record_with_no_key_is_refused() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic_on("table", &[1], &[COMPACT]).await;
    let grpc = cluster.any();

    let plain = details(&grpc.produce("table", [keyed("a", "1"), record("2")]).await.unwrap_err());
    let Outcome::Error(batched) = send(&grpc, batch_of(&[(Some("a"), "1"), (None, "2")], 0)).await else {
        panic!("the batch was stored");
    };

    for error in [plain, batched] {
        assert_eq!(error.reason(), Reason::Invalid);
        assert!(error.message.contains("has no key") && error.message.contains("cleanup.policy"), "{error:?}");
    }
    cluster.cli("produce table").stdin("value\n").run().await.failure(1, &["has no key"]);
    assert_eq!(grpc.produce("table", [keyed("", "an empty key is a key")]).await.unwrap()[0].offset, 0);
}

#[tokio::test]
async fn the_settings_say_what_goes_and_can_be_changed_on_a_live_topic() {
    let cluster = Cluster::plan(3).logging("flotilla_partition=debug").launch().await;
    let grpc = cluster.any();
    let alter = async |change: &str| cluster.cli(&format!("topic alter {change}")).run().await.success();
    let everything = ["0:a=1", "1:b=1", "2:a=2", "3:b"];
    for (topic, settings) in [
        ("plain", &[][..]),
        ("lagging", &[COMPACT, ("min.compaction.lag.ms", "1h")]),
        ("both", &[("cleanup.policy", "delete, compact")]),
        ("table", &[COMPACT, ("retention.ms", "1"), ("retention.bytes", "0")]),
    ] {
        cluster.create_topic_on(topic, &[1, 2, 3], settings).await;
        grpc.produce(topic, [keyed("a", "1"), keyed("b", "1"), keyed("a", "2"), tombstone("b")]).await.unwrap();
    }

    wait_until_it_holds(&grpc, "both", &everything[2..]).await;
    wait_until_it_holds(&grpc, "table", &everything[2..]).await;
    let passes = || cluster.log(1).matches("compacted").count();
    eventually("both passes have ended", async || passes() == 2).await;
    throughout(Duration::from_secs(2), async || {
        assert_eq!([held(&grpc, "plain").await, held(&grpc, "lagging").await], [everything; 2]);
        assert_eq!(held(&grpc, "table").await, everything[2..]);
        assert_eq!(passes(), 2, "an idle partition is compacted again");
    })
    .await;
    assert!(cluster.cli("topic describe table").run().await.success().contains("forever"));

    grpc.append("plain", "stored while no key was needed").await.unwrap();
    alter("plain --config cleanup.policy=compact --config delete.retention.ms=1s --yes").await;
    alter("lagging --config min.compaction.lag.ms=3s").await;
    alter("both --retention 1ms").await;
    alter("table --config cleanup.policy=delete --yes").await;

    wait_until_it_holds(&grpc, "plain", &["2:a=2"]).await;
    wait_until_it_holds(&grpc, "lagging", &everything[2..]).await;
    for topic in ["both", "table"] {
        eventually("the records expire", async || grpc.offsets(topic).await.unwrap() == (4, 4)).await;
    }
    assert_eq!(grpc.append("table", "needs no key now").await.unwrap(), 4);
}

#[tokio::test]
async fn the_space_of_superseded_records_comes_back() {
    let cluster = Cluster::start(3).await;
    cluster.create_topic_on("table", &[1, 2, 3], &[COMPACT, ("min.compaction.lag.ms", "1h")]).await;
    fill(&cluster, "table").await;

    cluster.any().alter("table", &[("min.compaction.lag.ms", "0")]).await;

    for id in cluster.ids() {
        wait_for_free_space(&cluster, id, SEGMENT_MB).await;
    }
    assert_eq!(cluster.any().read("table", 0).await.unwrap().len(), 1);
}
