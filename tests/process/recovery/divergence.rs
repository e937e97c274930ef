//! Two histories, after a node ran on a disk that was rolled back, which nothing on that disk gives away.

use std::{fs, path::Path, time::Duration};

use super::{consume, copy, lines, produce};
use crate::harness::{Cluster, eventually, throughout};

/// The first keeps its leader through the first history, so the second history has later terms. The second elects a
/// leader in each history, so the two have different entries of one term.
const TOPICS: [(&str, [u32; 3]); 2] = [("kept-leader", [1, 2, 3]), ("new-leader", [2, 1, 3])];

async fn produce_to_both(cluster: &Cluster, first: u32) {
    for (topic, _) in TOPICS {
        produce(cluster, topic, first..first + 10).await;
    }
}

/// A snapshot of a disk keeps the files' birth times. A hard link does that for the one file whose birth a node checks.
async fn take_snapshot(folder: &Path, snapshot: &Path) {
    copy(folder, snapshot).await;
    let files = fs::read_dir(folder.join("rocksdb")).unwrap().map(Result::unwrap);
    for origin in files.filter(|file| file.file_name().to_string_lossy().starts_with("ORIGIN")) {
        let link = snapshot.join("rocksdb").join(origin.file_name());
        fs::remove_file(&link).and_then(|()| fs::hard_link(origin.path(), link)).unwrap();
    }
}

/// Node 1 is stopped, and has 10 to 19 at offset 10. Nodes 2 and 3 are running, and have 50 to 59 there.
async fn two_histories() -> Cluster {
    let mut cluster = Cluster::start(3).await;
    for (topic, nodes) in TOPICS {
        cluster.create_topic_on(topic, &nodes, &[]).await;
    }
    produce_to_both(&cluster, 0).await;
    let (folder, snapshot) = (cluster.data_dir(3), cluster.folder().join("snapshot"));
    cluster.kill_together(&[2, 3]);
    take_snapshot(&folder, &snapshot).await;
    cluster.restart(3).await;
    produce_to_both(&cluster, 10).await;
    cluster.wipe(3);
    cluster.terminate(1).await;
    fs::rename(&snapshot, &folder).unwrap();
    cluster.spawn(2);
    cluster.restart(3).await;
    produce_to_both(&cluster, 50).await;
    cluster
}

async fn start_node_1_and_see_it_kept_apart(cluster: &mut Cluster) {
    cluster.spawn(1);
    eventually("node 1 meets node 2", async || cluster.log(1).contains("reached a peer")).await;
    throughout(Duration::from_secs(3), async || {
        assert!(!cluster.grpc(2).cluster().await.unwrap().healthy);
        for (topic, _) in TOPICS {
            let in_sync = cluster.grpc(2).partition(topic, 0).await.unwrap().in_sync;
            assert!(!(in_sync.contains(&1) && in_sync.contains(&2)), "{topic} has {in_sync:?} in sync");
        }
    })
    .await;
    let is_reported = async || cluster.ids().into_iter().any(|id| cluster.log(id).contains("have diverged"));
    eventually("a leader reports it", is_reported).await;
}

#[tokio::test]
async fn replicas_that_differ_are_never_in_sync_and_the_first_history_can_be_kept() {
    let mut cluster = two_histories().await;

    start_node_1_and_see_it_kept_apart(&mut cluster).await;

    cluster.kill_all();
    cluster.recover(1, "--yes --lost 2,3").run().await.success();
    cluster.restart(1).await;
    for (topic, _) in TOPICS {
        assert_eq!(consume(&cluster, &format!("{topic} --from-beginning --until-end")).await, lines(0..20));
    }
}

#[tokio::test]
async fn they_are_found_when_no_peer_can_tell_that_the_disk_was_rolled_back() {
    let mut cluster = two_histories().await;
    // Node 3 makes more writes than node 1 ever saw of it, and starts again with those.
    cluster.create_topic_on("filler", &[3], &[]).await;
    for _ in 0..300 {
        cluster.grpc(3).append("filler", "record").await.unwrap();
    }
    cluster.restart(3).await;

    start_node_1_and_see_it_kept_apart(&mut cluster).await;

    let is_named = async || {
        let concerns = cluster.grpc(2).cluster().await.unwrap().needs_attention;
        concerns.iter().any(|concern| concern.contains("have diverged on nodes 1 and"))
    };
    eventually("the status names them", is_named).await;
    assert!(!cluster.data_dir(3).join("outdated-1").exists());
    cluster.wipe(1);
    cluster.restart(1).await;
    cluster.wait_healthy().await;
    for (topic, _) in TOPICS {
        let read = consume(&cluster, &format!("{topic} --from-beginning --until-end")).await;
        assert_eq!(read, lines(0..10) + &lines(50..60));
    }
}
