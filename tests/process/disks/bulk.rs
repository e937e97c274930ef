//! Large writes, which skip the write-ahead log and the page cache.

use std::fs;

use crate::harness::Cluster;

const LARGE_BYTES: usize = 5_000_000;

async fn with_large_records(cluster: Cluster) -> Cluster {
    let cluster = cluster.launch().await;
    cluster.create_topic_on("events", &[1], &[("max.message.bytes", "6000000")]).await;
    cluster
}

fn bytes_in(cluster: &Cluster, ending: &str) -> usize {
    let files = fs::read_dir(cluster.data_dir(1).join("rocksdb")).unwrap().flatten();
    let matching = files.filter(|file| file.file_name().to_string_lossy().ends_with(ending));
    matching.filter_map(|file| file.metadata().ok()).map(|file| file.len() as usize).sum()
}

/// The first letter and the length of each record.
async fn stored(cluster: &Cluster) -> Vec<(char, usize)> {
    let values = cluster.any().read_values("events").await;
    values.iter().map(|value| (value.chars().next().unwrap(), value.len())).collect()
}

#[tokio::test]
async fn a_large_write_is_stored_once_and_outlives_a_power_cut() {
    let mut cluster = with_large_records(Cluster::plan(1).with_faulty_disks()).await;
    cluster.any().append("events", "a".repeat(LARGE_BYTES)).await.unwrap();
    cluster.kill(1);
    assert_eq!([".blob", ".log"].map(|ending| bytes_in(&cluster, ending) / LARGE_BYTES), [1, 0]);

    cluster.drop_unsynced_writes(1, |_| 0);
    cluster.restart_all().await;
    assert_eq!(stored(&cluster).await, [('a', LARGE_BYTES)]);
}

#[tokio::test]
async fn a_large_write_is_not_acknowledged_if_any_of_its_files_cannot_be_synced() {
    for file in [".blob", ".sst", ".log"] {
        let mut cluster = with_large_records(Cluster::plan(1).with_faulty_disks()).await;
        cluster.any().append("events", "a").await.unwrap();
        cluster.fail_fsyncs(1, file);
        cluster.any().append("events", "b".repeat(LARGE_BYTES)).await.unwrap_err();
        assert!(cluster.wait_for_failure(1).await.contains("a write to the disk failed"));

        cluster.drop_unsynced_writes(1, |_| 0);
        cluster.mend_disk(1);
        cluster.restart_all().await;
        cluster.any().append("events", "c").await.unwrap();
        assert_eq!(stored(&cluster).await, [('a', 1), ('c', 1)], "{file}");
    }
}

#[tokio::test]
async fn a_file_system_without_direct_writes_works_too() {
    let cluster = Cluster::plan(1).with_faulty_disks();
    cluster.refuse_direct_io(1);
    let mut cluster = with_large_records(cluster).await;
    cluster.any().append("events", "a".repeat(LARGE_BYTES)).await.unwrap();
    cluster.kill(1);
    cluster.restart_all().await;
    assert_eq!(stored(&cluster).await, [('a', LARGE_BYTES)]);
}
