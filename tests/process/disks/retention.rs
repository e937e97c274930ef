//! Retention frees space by dropping files, so it needs no room, makes no files and rewrites nothing.

use std::time::Duration;

use super::usage::{MIB, append_all, assert_holds, create, noise, plan, plan_on_disks_of, segments};
use crate::harness::{eventually, throughout};

#[tokio::test]
async fn a_busy_partition_passes_more_than_the_disk_holds_and_nothing_is_copied() {
    const RECORD_BYTES: u64 = 500_000;
    const KEPT_RECORDS: u64 = 40;
    const KEPT_BYTES: u64 = KEPT_RECORDS * RECORD_BYTES;
    const ROUNDS: u64 = 6;
    // A segment grows to an eighth of what its log holds, which is twice the limit before a round is trimmed. The segment
    // and the limit may each be passed by a batch.
    const LAG_BYTES: u64 = 2 * KEPT_BYTES / 8 + 2 * RECORD_BYTES;
    let cluster = plan_on_disks_of(1, 160 * MIB, "").launch().await;
    create(&cluster, "events", 3, &[1], &[("retention.bytes", &KEPT_BYTES.to_string())]).await;
    let before = cluster.bytes_written(1);
    append_all(&cluster, "events", &[0, 1, 2], KEPT_RECORDS, RECORD_BYTES).await;

    for _ in 0..ROUNDS {
        append_all(&cluster, "events", &[0], KEPT_RECORDS, RECORD_BYTES).await;
        eventually("the oldest segments are dropped", async || match segments(&cluster, 1) {
            files if files.bytes <= 3 * KEPT_BYTES + LAG_BYTES => Ok(()),
            files => Err(files),
        })
        .await;
    }

    let (taken, written) = ((3 + ROUNDS) * KEPT_BYTES, cluster.bytes_written(1) - before);
    assert!(written <= taken * 115 / 100, "it wrote {written} bytes for {taken}");
    assert_eq!(cluster.writes_refused(1), 0);
    let files = segments(&cluster, 1);
    assert!(files.count <= files.bytes / MIB + 3, "{files:?}");
    assert_holds(&cluster, "events", &[1, 2], KEPT_RECORDS, RECORD_BYTES).await;
}

#[tokio::test]
async fn slow_topics_at_their_retention_gain_no_files_and_write_little_more_than_their_records() {
    const RECORD_BYTES: u64 = 4000;
    const KEPT_RECORDS: u64 = 500;
    // With small buffers the records reach their segments while the test lasts.
    let mut cluster = plan(1, "--write-buffer-size 64KiB").launch().await;
    cluster.create_topic_on("by-size", &[1], &[("retention.bytes", &(KEPT_RECORDS * RECORD_BYTES).to_string())]).await;
    cluster.create_topic_on("by-age", &[1], &[("retention.ms", "1s")]).await;
    append_all(&cluster, "by-size", &[0], KEPT_RECORDS, RECORD_BYTES).await;
    // A start flushes the tail. Otherwise a fast machine would still owe the flush for those records, and make two below.
    cluster.restart(1).await;
    let (files_before, written_before) = (cluster.data_files(1).len(), cluster.bytes_written(1));
    let segments_before = segments(&cluster, 1).count;
    let (grpc, mut taken) = (cluster.any(), 0);

    throughout(Duration::from_secs(11), async || {
        for topic in ["by-size", "by-age"] {
            grpc.append(topic, noise(0, taken, RECORD_BYTES)).await.unwrap();
            taken += RECORD_BYTES;
        }
    })
    .await;

    for topic in ["by-size", "by-age"] {
        assert!(grpc.offsets(topic).await.unwrap().0 > 0, "retention has not begun in {topic}");
    }
    // A record is written to the tail and to its segment. A share of each topic may have been waiting to move.
    let written = cluster.bytes_written(1) - written_before;
    assert!(written <= 3 * taken + 2 * (64 << 10), "it wrote {written} bytes for {taken}");
    // Each topic took less than the smallest segment holds, so it began one at the most.
    assert!(segments(&cluster, 1).count <= segments_before + 2, "there were {segments_before} segments");
    // The tail may have flushed its two families, into a table each and with a new WAL file.
    let files = cluster.data_files(1);
    assert!(files.len() <= files_before + 2 + 3, "there were {files_before} files, and now there are {files:#?}");
}
