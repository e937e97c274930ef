//! Nodes that start from a copy of their data folder.

use std::{fs, path::Path, time::Duration};

use super::{consume, copy, lines, produce};
use crate::harness::{Cli, Cluster, Running, eventually, flotilla, throughout};

/// Moves a stopped node's data to a new place of the same name, as a move to another disk does.
async fn move_to_new_disk(cluster: &Cluster, id: u32) {
    let (folder, old_disk) = (cluster.data_dir(id), cluster.folder().join(format!("old-disk-{id}")));
    fs::rename(&folder, &old_disk).unwrap();
    copy(&old_disk, &folder).await;
}

async fn start_and_see_it_wait(cluster: &mut Cluster, id: u32, awaited: u32) {
    cluster.spawn(id);
    let phrases =
        ["the data folder is a copy".to_owned(), format!("has met node {awaited};"), format!("--lost {awaited}`")];
    eventually("the copy waits", async || phrases.iter().all(|phrase| cluster.log(id).contains(phrase))).await;
}

#[tokio::test]
async fn an_older_copy_makes_no_majority_with_a_node_that_missed_the_same_writes() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;
    produce(&cluster, "events", 0..100).await;
    let backup = cluster.folder().join("backup");
    cluster.pause(3);
    copy(&cluster.data_dir(3), &backup).await;
    cluster.resume(3);
    cluster.kill(2);
    produce(&cluster, "events", 100..200).await;
    cluster.kill_all();
    cluster.wipe(3);
    copy(&backup, &cluster.data_dir(3)).await;

    cluster.spawn(2);
    cluster.spawn(3);
    eventually("node 2 is up", async || cluster.grpc(2).cluster().await).await;
    throughout(Duration::from_secs(2), async || assert_eq!(cluster.grpc(2).cluster().await.unwrap().controller, None))
        .await;
    // A restart does not make it forget what it is.
    cluster.kill(3);
    start_and_see_it_wait(&mut cluster, 3, 1).await;

    cluster.spawn(1);
    cluster.wait_healthy().await;
    assert!(cluster.data_dir(3).join("outdated-1").is_dir());
    assert_eq!(consume(&cluster, "events --from-beginning --until-end").await, lines(0..200));
}

/// As `rsync --archive --inplace --delete` does, it keeps the inode of every file that is in both.
async fn restore_in_place(backup: &Path, folder: &Path) {
    delete_what_is_not_in(&backup.join("rocksdb"), &folder.join("rocksdb"));
    copy(backup, folder).await;
}

fn delete_what_is_not_in(backup: &Path, folder: &Path) {
    for file in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let saved = backup.join(file.file_name());
        if file.path().is_dir() {
            delete_what_is_not_in(&saved, &file.path());
        } else if !saved.exists() {
            fs::remove_file(file.path()).unwrap();
        }
    }
}

#[tokio::test]
async fn a_copy_is_known_however_it_is_restored_and_a_change_of_mode_makes_none() {
    let mut cluster = Cluster::start(2).await;
    let (folder, backup, archive) =
        (cluster.data_dir(2), cluster.folder().join("backup"), cluster.folder().join("tar"));
    let tar = |action: &str| Cli::new("tar").args([action, "--file"]).arg(&archive).arg("--directory").arg(&folder);
    cluster.kill_all();
    copy(&folder, &backup).await;
    tar("--create").arg(".").run().await.success();

    Cli::new("chmod").args(["--recursive", "go-rwx"]).arg(&folder).run().await.success();
    cluster.spawn(2);
    eventually("the original starts", async || cluster.log(2).contains("opened replicas")).await;
    cluster.kill(2);

    restore_in_place(&backup, &folder).await;
    start_and_see_it_wait(&mut cluster, 2, 1).await;

    cluster.wipe(2);
    fs::create_dir(&folder).unwrap();
    tar("--extract").run().await.success();
    start_and_see_it_wait(&mut cluster, 2, 1).await;
}

#[tokio::test]
async fn a_whole_cluster_moves_to_new_disks_and_then_outlasts_a_node() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic("events", 1).await;
    produce(&cluster, "events", 0..5).await;
    cluster.kill_all();
    for id in cluster.ids() {
        move_to_new_disk(&cluster, id).await;
    }

    cluster.restart_all().await;
    assert!(cluster.ids().into_iter().all(|id| !cluster.data_dir(id).join("outdated-1").exists()));

    cluster.kill(1);
    cluster.restart(2).await;
    assert_eq!(consume(&cluster, "events --from-beginning --until-end").await, lines(0..5));
}

#[tokio::test]
async fn copies_that_move_to_new_addresses_find_each_other_through_a_founder() {
    let mut cluster = Cluster::start(1).await;
    for id in [2, 3] {
        cluster.restart(id).await;
    }
    cluster.wait_healthy().await;
    cluster.kill_together(&[2, 3]);
    let mut moved = Vec::new();
    for id in [2, 3] {
        move_to_new_disk(&cluster, id).await;
        let (listen, peer_listen, founder) =
            (cluster.address(id), cluster.addresses().peer(id + 2), cluster.addresses().peer(1));
        let serve = format!("serve --node-id {id} --listen {listen} --peer-listen {peer_listen} --peers 1={founder}");
        moved.push(Running::start(flotilla(&serve).arg("--data-dir").arg(cluster.data_dir(id))));
    }

    for node in &mut moved {
        node.says("so it is taken into use").await;
    }
    cluster.wait_healthy().await;
}

/// Node 3 has a copy, node 2 is gone for good, and the operator runs `recover` on one of the other two.
async fn go_on_without_node_2(recovered: u32) {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic("events", 1).await;
    produce(&cluster, "events", 0..5).await;
    cluster.wipe(2);
    cluster.kill(3);
    move_to_new_disk(&cluster, 3).await;
    start_and_see_it_wait(&mut cluster, 3, 2).await;

    cluster.kill(recovered);
    let report = cluster.recover(recovered, "--yes --lost 2").run().await.success();
    assert_eq!(report.contains("This folder is a copy"), recovered == 3, "{report}");
    cluster.restart(recovered).await;

    produce(&cluster, "events", 5..8).await;
    assert_eq!(consume(&cluster, "events --from-beginning --until-end").await, lines(0..8));
}

#[tokio::test]
async fn recover_on_the_copy_ends_its_wait_for_a_lost_node() {
    go_on_without_node_2(3).await;
}

#[tokio::test]
async fn recover_on_a_peer_ends_the_wait_too() {
    go_on_without_node_2(1).await;
}
