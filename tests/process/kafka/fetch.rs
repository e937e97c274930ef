//! Reading: waiting, limits, ranges and finding offsets.

use std::time::{Duration, Instant};

use flotilla_record::{Compression, Record};
use kafka_protocol::messages::{FetchRequest, fetch_request::FetchPartition};

use super::{
    leader_of_events,
    requests::{self, EARLIEST, LATEST, MAX_TIMESTAMP, batch, batch_of, batches, valued},
    wire::BY_NAME,
};
use crate::harness::eventually;

#[tokio::test]
async fn a_fetch_waits_for_min_bytes_or_max_wait_and_writes_wake_it() {
    let (cluster, mut kafka) = leader_of_events(1, &[]).await;
    let (waiting, start) = (requests::fetch("events", 0).with_min_bytes(1500), Instant::now());

    let response = kafka.call(&waiting.clone().with_max_wait_ms(200), BY_NAME).await;
    assert!(start.elapsed() >= Duration::from_millis(200));
    assert_eq!((response.session_id, response.responses[0].partitions[0].records.as_deref()), (0, Some(&[][..])));

    kafka.send(&waiting.with_max_wait_ms(i32::MAX), BY_NAME).await;
    for _ in 0..2 {
        cluster.grpc(1).append("events", vec![0; 1000]).await.unwrap();
    }
    let answer = &kafka.receive::<FetchRequest>(BY_NAME).await.responses[0].partitions[0];
    assert_eq!((batches(answer).len(), answer.high_watermark, answer.last_stable_offset), (2, 2, 2));

    let incremental = requests::fetch("events", 0).with_session_id(7).with_session_epoch(1);
    assert_eq!(kafka.call(&incremental, BY_NAME).await.error_code, 70);
}

#[tokio::test]
async fn limits_in_bytes_hold_but_for_the_first_batch() {
    let (cluster, mut kafka) = leader_of_events(1, &[]).await;
    cluster.create_topic("wide", 3).await;
    let stored = batch(vec![0; 1000]);
    for partition in [1, 1, 1, 2, 2, 2] {
        let mut request = requests::produce("wide", stored.clone());
        request.topic_data[0].partition_data[0].index = partition;
        kafka.call(&request, BY_NAME).await;
    }

    let size = stored.len() as i32;
    for (max_bytes, partition_max_bytes, expected) in
        [(1, 1, [0, 1, 0]), (9 * size, 1, [0, 1, 0]), (9 * size, 2 * size, [0, 2, 2]), (4 * size, 9 * size, [0, 3, 1])]
    {
        let mut request = requests::fetch("wide", 0).with_max_bytes(max_bytes);
        let partition = FetchPartition::default().with_partition_max_bytes(partition_max_bytes);
        request.topics[0].partitions = (0..3).map(|number| partition.clone().with_partition(number)).collect();
        let answers = kafka.call(&request, BY_NAME).await.responses.remove(0).partitions;

        assert_eq!(Vec::from_iter(answers.iter().map(|answer| batches(answer).len())), expected);
        assert_eq!(Vec::from_iter(answers.iter().map(|answer| answer.high_watermark)), [0, 3, 3]);
    }
}

#[tokio::test]
async fn offsets_are_found_by_time_and_end_where_records_were_deleted() {
    let (_cluster, mut kafka) = leader_of_events(1, &[]).await;
    for times in [[100, 900], [300, 200], [500, 400]] {
        let records = times.map(|timestamp_ms| Record { timestamp_ms, ..valued("value") });
        kafka.produce("events", batch_of(records, Compression::Gzip).into_bytes()).await.unwrap();
    }
    let whole = [(EARLIEST, (0, -1)), (LATEST, (6, -1)), (MAX_TIMESTAMP, (1, 900)), (150, (1, 900)), (901, (-1, -1))];
    let trimmed = [(EARLIEST, (3, -1)), (LATEST, (6, -1)), (MAX_TIMESTAMP, (4, 500)), (150, (3, 200)), (600, (-1, -1))];

    for (start, expected) in [(0, whole), (3, trimmed)] {
        let deleted = kafka.call(&requests::delete_records("events", start), 2).await;
        assert_eq!(deleted.topics[0].partitions[0].low_watermark, start);
        for (timestamp, expected) in expected {
            let found = kafka.list_offset("events", timestamp).await;
            assert_eq!((found.offset, found.timestamp), expected, "{timestamp} from {start}");
        }
    }
    for (offset, code) in [(-1, 1), (2, 1), (3, 0), (6, 0), (7, 1)] {
        assert_eq!(kafka.fetch("events", offset).await.error_code, code, "offset {offset}");
    }
    assert_eq!(kafka.call(&requests::delete_records("events", 7), 2).await.topics[0].partitions[0].error_code, 1);
}

#[tokio::test]
async fn retention_bytes_is_a_floor() {
    let settings = [("retention.bytes", "2500"), ("retention.ms", "9223372036854775807")];
    let (_cluster, mut kafka) = leader_of_events(1, &settings).await;
    for _ in 0..10 {
        kafka.produce("events", batch(vec![0; 1000])).await.unwrap();
    }

    eventually("three batches are left", async || kafka.list_offset("events", EARLIEST).await.offset == 7).await;

    let answer = kafka.fetch("events", 7).await;
    assert_eq!((batches(&answer).len(), answer.log_start_offset), (3, 7));
}
