//! Data in format 1: how it frees space until `cluster upgrade`, and how it migrates afterwards.

use std::{fs, time::Duration};

use flotilla_proto::v1::trim_partition_request::Before;
use tokio::time::sleep;

use super::usage::{
    MIB, append_all, assert_holds, bytes_in, create, first_release_on_faulty_disks, metric, plan, resize_disk,
    segments, wait_until_migrated,
};
use crate::{
    formats,
    harness::{Cluster, Load, eventually, promptly, throughout},
};

const PARTITIONS: [u32; 3] = [0, 1, 2];
const RECORDS: u64 = 80;
const RECORD_BYTES: u64 = 250_000;
const OLD_BYTES: u64 = 3 * RECORDS * RECORD_BYTES;
/// Small buffers make many blob files, each of which holds all the partitions.
const SMALL_FILES: (&str, &str) = ("write.buffer.size", "2MiB");

/// A cluster at feature level 1, whose node 1 has the topic `old` in blob files.
async fn with_old_data() -> Cluster {
    let mut cluster = first_release_on_faulty_disks("--disk-reserve 4MiB").await;
    create(&cluster, "old", 3, &[1], &[SMALL_FILES]).await;
    append_all(&cluster, "old", &PARTITIONS, RECORDS, RECORD_BYTES).await;
    // A start empties the write-ahead log.
    cluster.restart_all().await;
    assert!(bytes_in(&cluster, 1, "blob") >= OLD_BYTES);
    assert_eq!(segments(&cluster, 1).count, 0, "release 0.1.0 could not read this folder");
    cluster
}

async fn upgrade(cluster: &Cluster) {
    cluster.cli("cluster upgrade --yes").run().await.success();
}

async fn assert_holds_old_data(cluster: &Cluster) {
    cluster.wait_settled("old").await;
    assert_holds(cluster, "old", &PARTITIONS, RECORDS, RECORD_BYTES).await;
}

#[tokio::test]
async fn every_replica_migrates_while_it_takes_writes_and_serves_reads() {
    let mut cluster = formats::first_release(plan(3, "")).await;
    create(&cluster, "old", 3, &[1, 2, 3], &[SMALL_FILES]).await;
    append_all(&cluster, "old", &PARTITIONS, 16, RECORD_BYTES).await;
    cluster.create_topic("during", 3).await;
    let load = Load::start(&cluster, "during").await;
    load.wait_for_progress().await;

    upgrade(&cluster).await;
    eventually("no log is left to migrate", async || {
        assert_holds(&cluster, "old", &PARTITIONS, 16, RECORD_BYTES).await;
        let has_no_blob = cluster.ids().into_iter().all(|id| bytes_in(&cluster, id, "blob") == 0);
        has_no_blob && metric(&cluster, "migration_logs_left").await == 0
    })
    .await;

    load.wait_for_progress().await;
    let acknowledged = load.finish().await;
    for id in cluster.ids() {
        wait_until_migrated(&cluster, id).await;
    }
    // What is read from here on was a follower's copy.
    cluster.restart_all().await;
    cluster.kill(1);
    cluster.wait_settled("old").await;
    cluster.wait_settled("during").await;
    assert_holds(&cluster, "old", &PARTITIONS, 16, RECORD_BYTES).await;
    acknowledged.check(&cluster).await;
}

#[tokio::test]
async fn it_waits_for_room_shows_what_is_left_and_resumes_after_kills_and_power_cuts() {
    let mut cluster = with_old_data().await;
    resize_disk(&cluster, 1, |used| used + MIB);
    upgrade(&cluster).await;
    for id in [2, 3] {
        wait_until_migrated(&cluster, id).await;
    }
    assert!(metric(&cluster, "migration_logs_left").await >= 3);
    assert!(metric(&cluster, "migration_bytes_left").await > OLD_BYTES / 2);
    assert_holds_old_data(&cluster).await;
    cluster.kill(1);
    resize_disk(&cluster, 1, |used| 3 * used);

    for step in 1..=4 {
        cluster.spawn(1);
        // The whole migration may take only a few of the pauses that `eventually` makes.
        let progress = async {
            while segments(&cluster, 1).bytes < step * OLD_BYTES / 6 {
                sleep(Duration::from_millis(2)).await;
            }
        };
        promptly("the migration to go on", progress).await;
        cluster.kill(1);
        assert!(step > 1 || bytes_in(&cluster, 1, "blob") > 0, "no crash came before the end of the migration");
        match step {
            2 => _ = cluster.drop_unsynced_writes(1, |_| 0),
            4 => _ = cluster.drop_unsynced_writes(1, |unsynced| unsynced / 2),
            _ => {}
        }
    }

    cluster.restart(1).await;
    wait_until_migrated(&cluster, 1).await;
    assert_holds_old_data(&cluster).await;
    let has_one_copy = async || segments(&cluster, 1).bytes < OLD_BYTES * 5 / 4;
    eventually("nothing is left of the steps that were cut short", has_one_copy).await;
}

#[tokio::test]
async fn a_disk_that_is_four_fifths_full_has_room_to_migrate() {
    let mut cluster = with_old_data().await;
    resize_disk(&cluster, 1, |used| used * 5 / 4);

    upgrade(&cluster).await;

    wait_until_migrated(&cluster, 1).await;
    assert_eq!(cluster.writes_refused(1), 0);
    cluster.restart(1).await;
    assert_holds_old_data(&cluster).await;
}

#[tokio::test]
async fn a_node_that_joins_an_upgraded_cluster_makes_no_log_in_format_1() {
    let mut cluster = formats::first_release(plan(3, "")).await;
    upgrade(&cluster).await;

    cluster.restart(4).await;
    cluster.wait_healthy().await;
    cluster.create_topic_on("joined", &[4], &[]).await;
    cluster.any().append("joined", "record").await.unwrap();

    let log = cluster.log(4);
    let (before_any_log, _) = log.split_once("opened replicas").unwrap();
    assert!(before_any_log.contains("raised the data folder's feature level"), "{log}");
    // A MANIFEST names even the families that have been dropped since the start.
    let paths = cluster.data_dir(4).join("rocksdb").read_dir().unwrap().map(|file| file.unwrap().path());
    let manifests = Vec::from_iter(paths.filter(|path| path.to_string_lossy().contains("/MANIFEST-")));
    let names_a_topic = |path| String::from_utf8_lossy(&fs::read(path).unwrap()).contains("topic-");
    assert!(!manifests.is_empty() && !manifests.into_iter().any(names_a_topic));
}

#[tokio::test]
async fn a_start_deletes_unfinished_blob_files_and_keeps_a_damaged_one() {
    let mut cluster = formats::first_release(plan(3, "")).await;
    create(&cluster, "old", 1, &[1], &[]).await;
    append_all(&cluster, "old", &[0], 2, RECORD_BYTES).await;
    cluster.restart_all().await;
    cluster.terminate(1).await;
    let database = cluster.data_dir(1).join("rocksdb");
    let paths = database.read_dir().unwrap().map(|file| file.unwrap().path());
    let used = paths.filter(|path| path.extension() == Some("blob".as_ref())).max().unwrap();
    let sound = fs::read(&used).unwrap();
    let [empty, torn] = ["900001.blob", "900002.blob"].map(|name| database.join(name));
    fs::write(&empty, "").unwrap();
    fs::write(&torn, &sound[..sound.len() / 2]).unwrap();
    fs::write(&used, [&sound[..sound.len() - 32], &[0; 32]].concat()).unwrap();

    cluster.spawn(1);
    eventually("the unfinished files are gone", async || !empty.exists() && !torn.exists()).await;
    cluster.kill(1);

    assert!(used.exists());
    fs::write(&used, sound).unwrap();
    cluster.restart(1).await;
    cluster.wait_settled("old").await;
    assert_holds(&cluster, "old", &[0], 2, RECORD_BYTES).await;
}

#[tokio::test]
async fn until_the_upgrade_garbage_is_collected_only_if_the_copy_fits() {
    let cluster = with_old_data().await;
    // A third becomes garbage, in files that the other two thirds would have to be copied out of.
    resize_disk(&cluster, 1, |used| used + OLD_BYTES / 3);
    cluster.grpc(1).trim("old", Before::Offset(RECORDS - 1)).await.unwrap();

    // A round of collection begins every 5 s.
    throughout(Duration::from_secs(7), async || assert_eq!(cluster.writes_refused(1), 0)).await;

    resize_disk(&cluster, 1, |used| 3 * used);
    cluster.grpc(1).trim("old", Before::Offset(RECORDS)).await.unwrap();
    eventually("the garbage is collected", async || bytes_in(&cluster, 1, "blob") < OLD_BYTES * 5 / 6).await;
    assert_eq!(cluster.writes_refused(1), 0);
    assert_holds(&cluster, "old", &[1, 2], RECORDS, RECORD_BYTES).await;
}
