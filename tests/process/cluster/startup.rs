//! What a node checks when it starts, and what it resumes from.

use std::{collections::BTreeSet, net::TcpListener};

use flotilla_base::limits::COORDINATORS;

use crate::harness::{Cluster, eventually};

/// The number after `name=` in a log line.
fn field(line: &str, name: &str) -> u64 {
    let value = line.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    value.and_then(|value| value.parse().ok()).unwrap_or_else(|| panic!("no {name} in {line:?}"))
}

#[tokio::test]
async fn a_restart_after_kill_9_resumes_from_a_checkpoint() {
    let mut cluster = Cluster::plan(1).logging("info,flotilla_replication=debug").launch().await;
    cluster.create_topic("events", 1).await;
    let grpc = cluster.any();
    for number in 0..300 {
        grpc.append("events", number.to_string()).await.unwrap();
    }

    eventually("every log has a checkpoint, and one covers the records", async || {
        let log = cluster.log(1);
        let checkpoints = Vec::from_iter(log.lines().filter_map(|line| Some(line.split_once(": checkpoint ")?.1)));
        let logs = BTreeSet::from_iter(checkpoints.iter().map(|fields| fields.split(' ').next()));
        logs.len() == 2 + COORDINATORS && checkpoints.iter().any(|fields| field(fields, "entries") > 300)
    })
    .await;
    // This is flushed behind the checkpoint, and so vouches for it.
    grpc.append("events", "past the checkpoint").await.unwrap();
    cluster.restart(1).await;

    let log = cluster.log(1);
    let opened = log.lines().find(|line| line.contains("opened replicas")).unwrap();
    assert!(field(opened, "replicas") >= 1 && field(opened, "replayed") < 30, "{opened}");
    assert_eq!(cluster.any().read_values("events").await.len(), 301);
}

#[tokio::test]
async fn a_second_process_on_a_data_folder_is_refused_and_does_no_harm() {
    let mut cluster = Cluster::start(1).await;
    cluster.create_topic("events", 1).await;
    let folder = cluster.data_dir(1);

    let second = Cluster::plan(1).serve_on(1, &folder).run().await;

    second.failure(1, &[folder.to_str().unwrap(), "in use"]);
    cluster.any().append("events", "unharmed").await.unwrap();
    cluster.restart(1).await;
    assert_eq!(cluster.any().read_values("events").await, ["unharmed"]);
}

#[tokio::test]
async fn a_data_folder_is_refused_under_another_node_id() {
    let mut cluster = Cluster::start(3).await;
    cluster.kill(2);
    cluster.kill(3);

    let impostor = cluster.serve_on(2, &cluster.data_dir(3)).run().await;

    impostor.failure(1, &["node 2", "node 3"]);
    cluster.restart_all().await;
}

#[tokio::test]
async fn a_port_in_use_is_named_and_the_node_starts_once_it_is_free() {
    let cluster = Cluster::plan(1);

    for address in [cluster.address(1), cluster.addresses().peer(1)] {
        let _occupant = TcpListener::bind(address).unwrap();
        cluster.serve(1).run().await.failure(1, &[&address.to_string(), "in use"]);
    }

    cluster.launch().await;
}
