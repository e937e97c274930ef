//! A replica that missed a deletion must not bring the key back. Node 1 is the preferred leader, so it ends up serving.

use super::{BRIEF_TOMBSTONES, COMPACT, tombstone, wait_until_it_holds};
use crate::{
    harness::{Cluster, Load, eventually, keyed},
    retention::{SNAPSHOT_LOGGING, has_installed_a_snapshot, purges, wait_for_purge},
};

/// Together they take several messages between nodes.
const LARGE_RECORDS: u8 = 12;
const LARGE_BYTES: usize = 300_000;

async fn holds(cluster: &Cluster, key: &str) -> bool {
    cluster.any().read("table", 0).await.unwrap().iter().any(|record| record.key() == key.as_bytes())
}

async fn write_large_records(cluster: &Cluster) {
    for number in 0..LARGE_RECORDS {
        cluster.any().produce("table", [keyed(vec![number], vec![number; LARGE_BYTES])]).await.unwrap();
    }
}

#[tokio::test]
async fn a_replica_that_was_away_or_wiped_catches_up_under_load_and_revives_nothing() {
    let mut cluster = Cluster::plan(3).logging(SNAPSHOT_LOGGING).launch().await;
    let eager = ("min.cleanable.dirty.ratio", "0");
    cluster.create_topic_on("table", &[1, 2, 3], &[COMPACT, BRIEF_TOMBSTONES, eager]).await;
    cluster.any().produce("table", [keyed("doomed", "old")]).await.unwrap();
    let load = Load::start(&cluster, "table").await;
    wait_for_purge(&cluster, 1).await;

    cluster.kill(1);
    cluster.wait_settled("table").await;
    cluster.any().produce("table", [tombstone("doomed")]).await.unwrap();
    write_large_records(&cluster).await;
    eventually("the key and its tombstone are gone", async || !holds(&cluster, "doomed").await).await;
    let leader = cluster.leader_of("table", 0).await;
    let earlier = purges(&cluster, leader);
    eventually("the leader purges what node 1 missed", async || purges(&cluster, leader) > earlier).await;

    for is_wiped in [false, true] {
        if is_wiped {
            cluster.wipe(1);
        }
        cluster.restart(1).await;
        eventually("node 1 installs a snapshot", async || has_installed_a_snapshot(&cluster, 1)).await;
        cluster.wait_settled("table").await;
        load.wait_for_progress().await;

        let copy = cluster.copy_on(1, "table").await;
        assert!(copy.iter().all(|record| record.key() != b"doomed"), "node 1 has revived a key");
        let large = copy.iter().filter(|record| *record.value() == vec![record.key()[0]; LARGE_BYTES]);
        assert_eq!(large.count(), usize::from(LARGE_RECORDS));
    }

    cluster.restart_all().await;
    load.wait_for_progress().await;
    load.finish().await.check_last_of_each_key(usize::from(LARGE_RECORDS), &cluster).await;
}

#[tokio::test]
async fn a_replica_that_missed_little_catches_up_from_the_log_and_revives_nothing() {
    let mut cluster = Cluster::plan(3).logging(SNAPSHOT_LOGGING).launch().await;
    cluster.create_topic_on("table", &[1, 2, 3], &[COMPACT, BRIEF_TOMBSTONES]).await;
    let bulk = "x".repeat(LARGE_BYTES);
    cluster.any().produce("table", [keyed("doomed", "old"), keyed("bulk", bulk.clone())]).await.unwrap();
    wait_for_purge(&cluster, 1).await;

    cluster.kill(1);
    cluster.wait_settled("table").await;
    cluster.any().produce("table", [tombstone("doomed")]).await.unwrap();
    eventually("the key and its tombstone are gone", async || !holds(&cluster, "doomed").await).await;
    cluster.restart(1).await;
    cluster.wait_settled("table").await;

    let doomed = cluster.copy_on(1, "table").await.into_iter().rfind(|record| record.key() == b"doomed");
    assert_eq!(doomed.and_then(|last| last.value), None, "node 1 has revived a key");
    wait_until_it_holds(&cluster.grpc(1), "table", &[&format!("1:bulk={bulk}")]).await;
    assert!(!has_installed_a_snapshot(&cluster, 1), "a small write had the whole archive sent");
}
