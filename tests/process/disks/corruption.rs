//! Flipped bits and missing files in the tail and in format 1, and whether the advice that the node then gives works.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use flotilla_proto::v1::trim_partition_request::Before;
use tempfile::TempDir;
use tokio::time::sleep;

use crate::{
    formats,
    harness::{Cli, Cluster, eventually, values},
};

const ADVICE: [&str; 3] =
    ["stored data is corrupt", "move its data folder aside and start it on an empty one", "the only copy"];

/// Long enough to be kept in a blob file. A short value stays in a table file.
fn long(word: &str) -> String {
    word.repeat(200)
}

/// The newest of RocksDB's files that has this in its name, and `text` in it, and where that is.
fn find(data_dir: &Path, name_part: &str, text: &str) -> (PathBuf, usize) {
    let files = fs::read_dir(data_dir.join("rocksdb")).unwrap().map(|file| file.unwrap().path());
    let holds = |path: PathBuf| {
        let position = fs::read(&path).ok()?.windows(text.len()).position(|bytes| bytes == text.as_bytes())?;
        Some((path, position))
    };
    let named = files.filter(|path| path.file_name().unwrap().to_str().unwrap().contains(name_part));
    named.filter_map(holds).max().unwrap_or_else(|| panic!("no {name_part} file holds {text}"))
}

fn flip((path, position): (PathBuf, usize)) {
    let mut bytes = fs::read(&path).unwrap();
    bytes[position] ^= 1;
    fs::write(path, bytes).unwrap();
}

fn remove((path, _): (PathBuf, usize)) {
    fs::remove_file(path).unwrap();
}

async fn copy(from: &Path, to: &Path) {
    fs::remove_dir_all(to).ok();
    Cli::new("cp").arg("--recursive").args([from, to]).run().await.success();
}

async fn assert_stops(cluster: &mut Cluster, id: u32) {
    let log = cluster.wait_for_failure(id).await;
    let error = log.lines().find(|line| line.starts_with("error:")).unwrap_or(&log);
    assert!(ADVICE.iter().all(|phrase| error.contains(phrase)), "{error}");
}

#[tokio::test]
async fn damage_to_any_file_of_the_tail_stops_the_node_before_it_serves_a_wrong_record() {
    let mut cluster = Cluster::start(1).await;
    let (folder, backup) = (cluster.data_dir(1), TempDir::new().unwrap());
    let written = ["the first", "in a table", "filler", "in the WAL", "the last"];
    cluster.create_topic("events", 1).await;
    for (offset, value) in written.iter().enumerate() {
        // A start moves what is in the WAL into table files.
        if offset == 3 {
            cluster.restart_all().await;
        }
        cluster.any().append("events", *value).await.unwrap();
    }
    cluster.kill(1);
    copy(&folder, backup.path()).await;

    let files = [(".log", "in the WAL"), (".sst", "in a table"), ("MANIFEST", "recent")];
    for (name, text) in files.into_iter().chain([("CURRENT", "MANIFEST")]) {
        for (what, damage) in [("a flipped bit in", flip as fn(_)), ("the loss of", remove)] {
            eprintln!("trying {what} the {name} file");
            damage(find(&folder, name, text));
            cluster.spawn(1);
            let client = cluster.grpc(1);
            let reading = async {
                loop {
                    let read = client.read("events", 0).await;
                    assert!(read.is_err(), "the node served {:?}", read.map(|records| values(&records)));
                    sleep(Duration::from_millis(50)).await;
                }
            };
            tokio::select! {
                () = assert_stops(&mut cluster, 1) => {}
                () = reading => {}
            }
            copy(backup.path(), &folder).await;
        }
    }

    // With the only copy, the advice is to restore a backup.
    cluster.restart_all().await;
    assert_eq!(cluster.any().read_values("events").await, written);
}

#[tokio::test]
async fn in_format_1_a_damaged_record_that_has_no_other_copy_can_be_trimmed_away() {
    let mut cluster = formats::first_release(Cluster::plan(3)).await;
    cluster.create_topic_on("ledger", &[1], &[]).await;
    for value in [long("blob"), "sound".into()] {
        cluster.any().append("ledger", value).await.unwrap();
    }
    cluster.restart_all().await;
    cluster.kill(1);
    flip(find(&cluster.data_dir(1), ".blob", "blobblob"));
    cluster.restart_all().await;
    cluster.wait_settled("ledger").await;
    cluster.any().trim("ledger", Before::Offset(1)).await.unwrap();
    assert_eq!(cluster.any().read_values("ledger").await, ["sound"]);
}

#[tokio::test]
async fn in_format_1_a_damaged_record_is_not_replicated_and_its_node_is_rebuilt_from_the_peers() {
    let mut cluster = formats::first_release(Cluster::plan(3)).await;
    cluster.create_topic_on("ledger", &[1, 2, 3], &[]).await;
    cluster.kill(3);
    cluster.wait_settled("ledger").await;
    cluster.any().append("ledger", long("blob")).await.unwrap();
    cluster.kill(2);
    cluster.kill(1);
    cluster.spawn(1);
    eventually("the WAL has become a blob file", async || cluster.log(1).contains("opened replicas")).await;
    cluster.kill(1);
    flip(find(&cluster.data_dir(1), ".blob", "blobblob"));

    // Only node 1 can lead these two, and it has to send node 3 the record.
    cluster.spawn(1);
    cluster.spawn(3);
    assert_stops(&mut cluster, 1).await;

    cluster.restart(2).await;
    cluster.wait_settled("ledger").await;
    assert_eq!(cluster.grpc(3).read_values("ledger").await, [long("blob")]);

    fs::rename(cluster.data_dir(1), cluster.folder().join("aside")).unwrap();
    cluster.restart(1).await;
    cluster.wait_healthy().await;
    cluster.wait_settled("ledger").await;
    assert_eq!(values(&cluster.copy_on(1, "ledger").await), [long("blob")]);
    cluster.force_election_of(3, "ledger").await;
    assert_eq!(values(&cluster.copy_on(3, "ledger").await)[0], long("blob"));
}
