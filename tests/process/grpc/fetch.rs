use flotilla_proto::v1::{
    Edge, FetchRequest, ListOffsetsRequest, Position, Reason, Record, position::Position as At,
    trim_partition_request::Before,
};
use tonic::Code;

use super::{assert_refused, follower_of_events};
use crate::harness::{Grpc, details, record, values};

fn fetch_from(offset: u64) -> FetchRequest {
    FetchRequest { topic: "events".into(), offset, ..Default::default() }
}

/// Stores one batch with a record for each timestamp.
async fn produce_at(grpc: &Grpc, timestamps: &[i64]) {
    let records = timestamps.iter().map(|&time| Record { timestamp_ms: Some(time), ..record(time.to_string()) });
    grpc.produce("events", records).await.unwrap();
}

/// The offset of a position, and the timestamp of the record there.
async fn look_up(grpc: &Grpc, position: At) -> (u64, Option<i64>) {
    let position = Some(Position { position: Some(position) });
    let request = ListOffsetsRequest { topic: "events".into(), partitions: Vec::new(), position, ..Default::default() };
    let found = grpc.records().list_offsets(request).await.unwrap().into_inner().offsets[0];
    (found.offset, found.timestamp_ms)
}

#[tokio::test]
async fn a_fetch_starts_at_its_offset_even_inside_a_batch() {
    let (cluster, grpc) = follower_of_events().await;
    grpc.produce("events", ["a", "b", "c"].map(record)).await.unwrap();

    let fetched = grpc.fetch("events", 0, 1).await.unwrap();

    assert_eq!(values(&fetched.records), ["b", "c"]);
    assert_eq!((fetched.start_offset, fetched.next_offset, fetched.end_offset), (0, 3, 3));
    assert!(fetched.forwarded);
    assert!(!cluster.grpc(1).fetch("events", 0, 1).await.unwrap().forwarded);
}

#[tokio::test]
async fn a_fetch_returns_one_record_however_small_its_limit() {
    let (_cluster, grpc) = follower_of_events().await;
    for _ in 0..3 {
        grpc.append("events", vec![0; 1000]).await.unwrap();
    }

    let fetched = grpc.records().fetch(FetchRequest { max_bytes: 1, ..fetch_from(0) }).await.unwrap().into_inner();

    assert_eq!((fetched.records.len(), fetched.next_offset, fetched.end_offset), (1, 1, 3));
}

#[tokio::test]
async fn a_fetch_at_the_end_waits_for_the_next_record() {
    let (_cluster, grpc) = follower_of_events().await;
    let mut records = grpc.records();
    let waiting = records.fetch(FetchRequest { max_wait_ms: 30_000, ..fetch_from(0) });
    let write_later = async {
        let empty = grpc.records().fetch(FetchRequest { max_wait_ms: 100, ..fetch_from(0) }).await.unwrap();
        assert_eq!(empty.into_inner().records, []);
        grpc.append("events", "at last").await.unwrap();
    };

    let (fetched, ()) = tokio::join!(waiting, write_later);

    assert_eq!(values(&fetched.unwrap().into_inner().records), ["at last"]);
}

#[tokio::test]
async fn a_time_finds_the_first_record_that_is_no_earlier() {
    let (_cluster, grpc) = follower_of_events().await;
    produce_at(&grpc, &[1000, 3000]).await;
    produce_at(&grpc, &[2000]).await;
    produce_at(&grpc, &[4000, 5000]).await;

    for (position, found) in [
        (At::TimestampMs(0), (0, Some(1000))),
        (At::TimestampMs(2000), (1, Some(3000))),
        (At::TimestampMs(3001), (3, Some(4000))),
        (At::TimestampMs(5000), (4, Some(5000))),
        (At::TimestampMs(5001), (5, None)),
        (At::Edge(Edge::Earliest.into()), (0, None)),
        (At::Edge(Edge::Latest.into()), (5, None)),
    ] {
        assert_eq!(look_up(&grpc, position).await, found, "{position:?}");
    }
}

#[tokio::test]
async fn a_trim_by_offset_or_time_hides_the_older_records_for_good() {
    let (mut cluster, grpc) = follower_of_events().await;
    produce_at(&grpc, &[1000, 2000]).await;
    produce_at(&grpc, &[3000, 4000]).await;

    assert_eq!(grpc.trim("events", Before::Offset(1)).await.unwrap(), 1);
    assert_eq!(grpc.read_values("events").await, ["2000", "3000", "4000"]);
    assert_eq!(grpc.trim("events", Before::TimestampMs(3500)).await.unwrap(), 3);
    assert_eq!(grpc.trim("events", Before::Offset(2)).await.unwrap(), 3);

    cluster.restart_all().await;
    assert_eq!(cluster.grpc(3).read_values("events").await, ["4000"]);
    assert_eq!(look_up(&cluster.grpc(3), At::TimestampMs(0)).await, (3, Some(4000)));
}

#[tokio::test]
async fn an_offset_out_of_range_is_told_the_range() {
    let (_cluster, grpc) = follower_of_events().await;
    grpc.produce("events", ["a", "b", "c"].map(record)).await.unwrap();
    grpc.trim("events", Before::Offset(1)).await.unwrap();

    for offset in [0, 4, u64::MAX] {
        let answer = grpc.fetch("events", 0, offset).await;
        let error = details(answer.as_ref().unwrap_err());
        assert_eq!((error.start_offset, error.end_offset), (1, 3));
        assert_refused(answer, Code::OutOfRange, Reason::OffsetOutOfRange, &offset.to_string());
    }
    assert_refused(grpc.trim("events", Before::Offset(4)).await, Code::OutOfRange, Reason::OffsetOutOfRange, "4");
    assert_eq!(grpc.offsets("events").await.unwrap(), (1, 3));
}
