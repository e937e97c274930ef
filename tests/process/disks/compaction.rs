//! Compaction rewrites only the segments that are worth it, in steps that fit on the disk.

use flotilla_proto::v1::Record;

use super::usage::{MIB, noise, plan, resize_disk, segments};
use crate::harness::{Cluster, Grpc, eventually, keyed};

const KEYS: u64 = 320;
const VALUE_BYTES: u64 = 200_000;
const TABLE_BYTES: u64 = KEYS * VALUE_BYTES;
/// The log may keep one segment of entries that have been compacted.
const LOG_LAG_BYTES: u64 = 16 * MIB + VALUE_BYTES;

async fn put(grpc: &Grpc, key: u64) {
    grpc.produce("table", [keyed(key.to_string(), noise(0, key, VALUE_BYTES))]).await.unwrap();
}

/// Waits until a pass has covered all that was written, which it shows by removing the earlier of two last records.
async fn wait_for_a_pass(grpc: &Grpc) {
    let older = grpc.produce("table", [keyed("marker", "older"), keyed("marker", "newer")]).await.unwrap()[0].offset;
    let is_gone = async || grpc.fetch("table", 0, older).await.unwrap().records[0].offset > older;
    eventually("the table is compacted", is_gone).await;
}

/// Waits until the segments hold no more than these live bytes, and the garbage that the manual allows.
async fn wait_until_it_takes(cluster: &Cluster, live_bytes: u64) {
    eventually("the space comes back", async || match segments(cluster, 1) {
        files if files.bytes <= live_bytes * 8 / 7 + LOG_LAG_BYTES => Ok(()),
        files => Err(files),
    })
    .await;
}

#[tokio::test]
async fn a_few_updates_rewrite_nothing_and_many_deletions_free_space_on_a_tight_disk() {
    let cluster = plan(1, "--disk-reserve 4MiB").launch().await;
    cluster.create_topic_on("table", &[1], &[("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0")]).await;
    let grpc = cluster.any();
    for key in 0..KEYS {
        put(&grpc, key).await;
    }
    wait_for_a_pass(&grpc).await;
    wait_until_it_takes(&cluster, TABLE_BYTES).await;

    let before = cluster.bytes_written(1);
    for key in (1..KEYS).step_by(80) {
        put(&grpc, key).await;
    }
    wait_for_a_pass(&grpc).await;
    let written = cluster.bytes_written(1) - before;
    assert!(written < TABLE_BYTES / 10, "it wrote {written} bytes to replace four values of {VALUE_BYTES}");

    // There is room for a segment, and not for all that survives.
    resize_disk(&cluster, 1, |used| used + 24 * MIB);
    let tombstone = |key: u64| Record { key: Some(key.to_string().into()), ..Default::default() };
    grpc.produce("table", (0..KEYS).step_by(2).map(tombstone)).await.unwrap();
    wait_for_a_pass(&grpc).await;
    wait_until_it_takes(&cluster, TABLE_BYTES / 2).await;

    assert_eq!(cluster.writes_refused(1), 0);
    let mut kept = Vec::new();
    for record in grpc.read("table", 0).await.unwrap().iter().filter(|it| it.value().len() as u64 == VALUE_BYTES) {
        let key: u64 = String::from_utf8_lossy(record.key()).parse().unwrap();
        assert!(record.value() == &noise(0, key, VALUE_BYTES)[..], "the value of key {key} has changed");
        kept.push(key);
    }
    kept.sort_unstable();
    assert_eq!(kept, Vec::from_iter((1..KEYS).step_by(2)));
}
