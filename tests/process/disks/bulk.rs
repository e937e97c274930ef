//! Busy logs and large writes, which skip the write-ahead log.

use futures::future::join_all;

use super::usage::{MIB, append_all, assert_holds, bytes_in, create, first_release_on_faulty_disks, plan, segments};
use crate::{
    formats,
    harness::{Cluster, eventually},
};

const LARGE_BYTES: usize = 5_000_000;

async fn with_large_records(cluster: Cluster) -> Cluster {
    cluster.create_topic_on("large", &[1], &[("max.message.bytes", "6000000")]).await;
    cluster
}

/// The first letter and the length of each record.
async fn stored(cluster: &Cluster) -> Vec<(char, usize)> {
    let values = cluster.any().read_values("large").await;
    values.iter().map(|value| (value.chars().next().unwrap(), value.len())).collect()
}

#[tokio::test]
async fn a_large_write_is_stored_once_and_outlives_a_power_cut() {
    let mut cluster = with_large_records(plan(1, "").launch().await).await;
    cluster.any().append("large", "a".repeat(LARGE_BYTES)).await.unwrap();
    cluster.kill(1);
    let sizes = [segments(&cluster, 1).bytes, bytes_in(&cluster, 1, "log")];
    assert_eq!(sizes.map(|bytes| bytes / LARGE_BYTES as u64), [1, 0]);

    cluster.drop_unsynced_writes(1, |_| 0);
    cluster.restart_all().await;
    assert_eq!(stored(&cluster).await, [('a', LARGE_BYTES)]);
}

#[tokio::test]
async fn busy_logs_are_written_once() {
    const PARTITIONS: u32 = 12;
    const RECORDS: u64 = 16;
    const RECORD_BYTES: u64 = MIB / 4;
    let mut cluster = plan(1, "").launch().await;
    create(&cluster, "events", PARTITIONS, &[1], &[]).await;
    let (partitions, before) = (Vec::from_iter(0..PARTITIONS), cluster.bytes_written(1));

    join_all(partitions.chunks(1).map(|one| append_all(&cluster, "events", one, RECORDS, RECORD_BYTES))).await;

    // A start would write out whatever was only in the write-ahead log.
    cluster.restart_all().await;
    let (taken, written) = (u64::from(PARTITIONS) * RECORDS * RECORD_BYTES, cluster.bytes_written(1) - before);
    assert!((taken..=taken * 115 / 100).contains(&written), "it wrote {written} bytes for {taken}");
    assert_holds(&cluster, "events", &partitions, RECORDS, RECORD_BYTES).await;
}

#[tokio::test]
async fn a_busy_log_whose_sync_hangs_holds_up_no_other_log_and_no_vote() {
    let cluster = with_large_records(plan(1, "").launch().await).await;
    for topic in ["busy", "quiet"] {
        cluster.create_topic_on(topic, &[1], &[]).await;
    }
    cluster.stall_fsyncs_of_at_least(1, LARGE_BYTES as u64);
    let grpc = cluster.any();
    let hanging = tokio::spawn(async move { grpc.append("large", "a".repeat(LARGE_BYTES)).await });
    eventually("the large record is written", async || segments(&cluster, 1).bytes >= LARGE_BYTES as u64).await;

    append_all(&cluster, "busy", &[0], 4, MIB / 4).await;
    append_all(&cluster, "quiet", &[0], 4, 100).await;
    // A new partition has a leader only once its vote is synced.
    cluster.create_topic_on("new", &[1], &[]).await;

    assert!(!hanging.is_finished(), "the large record was answered before its sync");
    cluster.mend_disk(1);
    hanging.await.unwrap().unwrap();
    assert_eq!(stored(&cluster).await, [('a', LARGE_BYTES)]);
}

async fn assert_not_acknowledged_without_a_sync_of(file: &str, cluster: Cluster) {
    let mut cluster = with_large_records(cluster).await;
    cluster.any().append("large", "a").await.unwrap();
    cluster.fail_fsyncs(1, file);
    cluster.any().append("large", "b".repeat(LARGE_BYTES)).await.unwrap_err();
    assert!(cluster.wait_for_failure(1).await.contains("a write to the disk failed"));

    cluster.drop_unsynced_writes(1, |_| 0);
    cluster.mend_disk(1);
    cluster.restart_all().await;
    cluster.any().append("large", "c").await.unwrap();
    assert_eq!(stored(&cluster).await, [('a', 1), ('c', 1)], "{file}");
}

#[tokio::test]
async fn a_large_write_is_not_acknowledged_if_its_segment_cannot_be_synced() {
    assert_not_acknowledged_without_a_sync_of(".sst", plan(1, "").launch().await).await;
}

#[tokio::test]
async fn in_format_1_a_large_write_is_not_acknowledged_if_any_of_its_files_cannot_be_synced() {
    for file in [".blob", ".sst", ".log"] {
        assert_not_acknowledged_without_a_sync_of(file, first_release_on_faulty_disks("").await).await;
    }
}

#[tokio::test]
async fn in_format_1_a_file_system_without_direct_writes_works_too() {
    let cluster = plan(3, "");
    cluster.refuse_direct_io(1);
    let mut cluster = with_large_records(formats::first_release(cluster).await).await;
    cluster.any().append("large", "a".repeat(LARGE_BYTES)).await.unwrap();
    cluster.restart_all().await;
    assert_eq!(stored(&cluster).await, [('a', LARGE_BYTES)]);
}
