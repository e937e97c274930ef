use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use flotilla_proto::v1::{Header, ProduceRequest, Reason, Record, StoredRecord};
use futures::{TryStreamExt, stream};
use tonic::Code;

use super::{assert_refused, follower_of_events};
use crate::harness::{Cluster, keyed, promptly, record};

const MIB: usize = 1 << 20;

fn request(topic: &str, value: impl ToString) -> ProduceRequest {
    ProduceRequest { topic: topic.into(), records: vec![record(value.to_string())], ..Default::default() }
}

fn header(name: &str, value: Option<&'static [u8]>) -> Header {
    Header { name: name.into(), value: value.map(Bytes::from_static) }
}

fn as_sent(StoredRecord { key, value, headers, timestamp_ms, .. }: StoredRecord) -> Record {
    Record { key, value, headers, timestamp_ms: Some(timestamp_ms) }
}

fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

#[tokio::test]
async fn records_come_back_as_they_were_sent() {
    let (_cluster, grpc) = follower_of_events().await;
    let headers = vec![header("a", Some(b"1")), header("a", Some(b"")), header("é", None), header("", Some(b"\xff"))];
    let sent = [
        Record { headers, timestamp_ms: Some(1_700_000_000_123), ..keyed(&b"\0key"[..], &b"\xfe\nvalue"[..]) },
        Record { timestamp_ms: Some(0), ..keyed("", "") },
        Record { key: None, value: None, headers: Vec::new(), timestamp_ms: Some(7) },
    ];

    let locations = grpc.produce("events", sent.clone()).await.unwrap();

    assert_eq!(locations.iter().map(|location| location.offset).collect::<Vec<_>>(), [0, 1, 2]);
    let stored = grpc.read("events", 0).await.unwrap();
    assert_eq!(stored.into_iter().map(as_sent).collect::<Vec<_>>(), sent);
}

#[tokio::test]
async fn a_record_gets_the_time_of_its_arrival_by_default_or_by_setting() {
    let (cluster, grpc) = follower_of_events().await;
    cluster.create_topic_on("stamped", &[1, 2, 3], &[("message.timestamp.type", "LogAppendTime")]).await;

    for (topic, timestamp_ms) in [("events", None), ("stamped", Some(7))] {
        let before = now_ms();
        grpc.produce(topic, [Record { timestamp_ms, ..record("tick") }]).await.unwrap();
        let stored = grpc.read(topic, 0).await.unwrap()[0].timestamp_ms;
        assert!((before..=now_ms()).contains(&stored), "{topic}: {stored} is not just after {before}");
    }
}

#[tokio::test]
async fn keys_go_where_kafkas_java_client_puts_them() {
    let cluster = Cluster::start(3).await;
    cluster.create_topic("events", 12).await;

    for id in cluster.ids() {
        let records = ["21", "foobar", "abc"].map(|key| keyed(key, "value"));
        let locations = cluster.grpc(id).produce("events", records).await.unwrap();
        let offset = u64::from(id) - 1;
        let found: Vec<_> = locations.iter().map(|location| (location.partition, location.offset)).collect();
        assert_eq!(found, [(0, offset), (6, offset), (3, offset)]);
    }
}

#[tokio::test]
async fn requests_without_keys_take_turns_unless_they_name_a_partition() {
    let cluster = Cluster::start(3).await;
    cluster.create_topic("events", 3).await;
    let grpc = cluster.any();

    for number in 0..6 {
        grpc.records().produce(request("events", number)).await.unwrap();
    }
    grpc.records().produce(ProduceRequest { partition: Some(2), ..request("events", "named") }).await.unwrap();

    for (partition, records) in [(0, 2), (1, 2), (2, 3)] {
        assert_eq!(grpc.read("events", partition).await.unwrap().len(), records, "partition {partition}");
    }
}

#[tokio::test]
async fn a_record_of_exactly_one_mib_passes_and_one_byte_more_does_not() {
    let (_cluster, grpc) = follower_of_events().await;
    let of_size = |bytes: usize| Record {
        headers: vec![header("name", Some(b"value"))],
        ..keyed("key", vec![b'x'; bytes - "key".len() - "name".len() - "value".len()])
    };

    grpc.produce("events", [of_size(MIB), of_size(MIB)]).await.unwrap();
    let answer = grpc.produce("events", [record("innocent"), of_size(MIB + 1)]).await;

    assert_refused(answer, Code::InvalidArgument, Reason::TooLarge, "max.message.bytes");
    let stored = grpc.read("events", 0).await.unwrap();
    assert_eq!(stored.len(), 2, "a request with a bad record must store nothing");
    assert!(stored.iter().all(|record| record.value == of_size(MIB).value));
}

#[tokio::test]
async fn a_topic_can_raise_the_size_limit() {
    let cluster = Cluster::start(3).await;
    cluster.create_topic_on("large", &[1, 2, 3], &[("max.message.bytes", "8MiB")]).await;

    cluster.grpc(3).append("large", vec![7; 8 * MIB]).await.unwrap();

    assert_eq!(cluster.grpc(2).read("large", 0).await.unwrap()[0].value().len(), 8 * MIB);
}

#[tokio::test]
async fn an_unknown_topic_or_partition_is_not_found() {
    let (_cluster, grpc) = follower_of_events().await;

    assert_refused(grpc.append("missing", "lost").await, Code::NotFound, Reason::UnknownTopic, "missing");
    let answer = grpc.records().produce(ProduceRequest { partition: Some(5), ..request("events", "lost") }).await;
    assert_refused(answer, Code::NotFound, Reason::UnknownPartition, "partition 5");
}

#[tokio::test]
async fn a_stream_is_stored_and_answered_in_order() {
    let (_cluster, grpc) = follower_of_events().await;
    let requests = stream::iter((0..500).map(|number| request("events", number)));

    let answers = grpc.records().produce_stream(requests).await.unwrap().into_inner();
    let offsets = answers.map_ok(|answer| answer.locations[0].offset).try_collect::<Vec<_>>();

    assert_eq!(promptly("the answers", offsets).await.unwrap(), Vec::from_iter(0..500));
    assert_eq!(grpc.read_values("events").await, (0..500).map(|number| number.to_string()).collect::<Vec<_>>());
}

#[tokio::test]
async fn the_first_failure_ends_a_stream() {
    let (_cluster, grpc) = follower_of_events().await;
    let requests = [request("events", "before"), request("missing", "bad"), request("events", "after")];

    let mut answers = grpc.records().produce_stream(stream::iter(requests)).await.unwrap().into_inner();

    assert_eq!(promptly("an answer", answers.message()).await.unwrap().unwrap().locations[0].offset, 0);
    assert_refused(promptly("an answer", answers.message()).await, Code::NotFound, Reason::UnknownTopic, "missing");
    assert_eq!(grpc.read_values("events").await, ["before"]);
}
