//! `flotilla kafka-topics`.

use std::fs;

use tempfile::NamedTempFile;

use super::node_with_topic;
use crate::harness::{Cluster, Output, eventually, flotilla};

async fn run(cluster: &Cluster, arguments: &str) -> Output {
    cluster.cli(&format!("kafka-topics {arguments}")).run().await
}

#[tokio::test]
async fn its_output_is_that_of_the_script() {
    let cluster = Cluster::start(3).await;
    let create = "--topic orders --replica-assignment 1:2,2:3 --create --config retention.ms=1000";
    assert_eq!(run(&cluster, create).await.success(), "Created topic orders.\n");
    let alter = "--alter --topic orders --partitions 3 --replica-assignment 1:2,2:3,3:1";
    assert_eq!(run(&cluster, alter).await.success(), "");

    let id = cluster.wait_settled("orders").await.id;
    let expected = format!(
        "Topic: orders\tTopicId: {id}\tPartitionCount: 3\tReplicationFactor: 2\tConfigs: retention.ms=1000\n\
         \tTopic: orders\tPartition: 0\tLeader: 1\tReplicas: 1,2\tIsr: 1,2\n\
         \tTopic: orders\tPartition: 1\tLeader: 2\tReplicas: 2,3\tIsr: 2,3\n\
         \tTopic: orders\tPartition: 2\tLeader: 3\tReplicas: 3,1\tIsr: 3,1\n"
    );
    for selection in ["", "--topic orders", &format!("--topic-id {id}")] {
        eventually("the description is complete", async || {
            let described = run(&cluster, &format!("--describe {selection}")).await.success();
            if described == expected { Ok(()) } else { Err(described) }
        })
        .await;
    }
}

#[tokio::test]
async fn a_topic_is_a_pattern_over_the_whole_name() {
    let cluster = Cluster::start(1).await;
    for name in ["b", "ab", "a", "default/y/z/a"] {
        run(&cluster, &format!("--create --topic {name}")).await.success();
    }
    assert_eq!(run(&cluster, "--list --exclude-internal").await.success(), "a\nab\nb\ndefault/y/z/a\n");
    assert_eq!(run(&cluster, "--list --topic a").await.success(), "a\n");
    assert_eq!(run(&cluster, "--delete --topic a.*").await.success(), "");
    assert_eq!(run(&cluster, "--list").await.success(), "b\ndefault/y/z/a\n");
}

#[tokio::test]
async fn if_exists_and_if_not_exists_forgive_only_that() {
    let cluster = node_with_topic(2).await;
    run(&cluster, "--create --topic t").await.failure(1, &["already exists"]);
    assert_eq!(run(&cluster, "--create --topic t --if-not-exists").await.success(), "");
    run(&cluster, "--create --topic u --if-not-exists --replication-factor 2").await.failure(1, &["needs 2 nodes"]);
    run(&cluster, "--alter --topic t --partitions 2 --if-exists").await.failure(1, &["already has 2 partitions"]);
    for action in ["--describe", "--delete", "--alter --partitions 2"] {
        run(&cluster, &format!("{action} --topic u")).await.failure(1, &["\"u\" does not exist"]);
        assert_eq!(run(&cluster, &format!("{action} --topic u --if-exists")).await.success(), "");
    }
}

#[tokio::test]
async fn filters_pick_out_the_partitions_in_trouble() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("alone", &[3], &[]).await;
    cluster.create_topic_on("spread", &[1, 2, 3], &[]).await;
    cluster.create_topic_on("whole", &[1, 2], &[("min.insync.replicas", "1")]).await;
    cluster.kill(3);

    let alone = "\tTopic: alone\tPartition: 0\tLeader: none\tReplicas: 3\tIsr: \n";
    let spread = "\tTopic: spread\tPartition: 0\tLeader: 1\tReplicas: 1,2,3\tIsr: 1,2\n";
    for (filter, expected) in [
        ("--under-replicated-partitions", format!("{alone}{spread}").as_str()),
        ("--unavailable-partitions", alone),
        ("--under-min-isr-partitions", alone),
        ("--at-min-isr-partitions", spread),
    ] {
        eventually(filter, async || {
            let described = run(&cluster, &format!("--describe {filter}")).await.success();
            if described == expected { Ok(()) } else { Err(described) }
        })
        .await;
    }
    let overridden = run(&cluster, "--describe --topics-with-overrides").await.success();
    assert!(overridden.starts_with("Topic: whole\t") && overridden.lines().count() == 1, "{overridden}");
}

#[tokio::test]
async fn command_config_gives_addresses_and_cannot_ask_for_sasl() {
    let (cluster, file) = (node_with_topic(1).await, NamedTempFile::new().unwrap());
    fs::write(&file, format!("\u{feff}bootstrap.servers = {}\r\nclient.id=me\r\n", cluster.bootstrap())).unwrap();
    assert_eq!(flotilla("kafka-topics --list --command-config").arg(file.path()).run().await.success(), "t\n");

    fs::write(&file, "security.protocol=SASL_SSL\nssl.key.password=hunter2\n").unwrap();
    let refused = cluster.cli("kafka-topics --list --command-config").arg(file.path()).run().await;
    refused.failure(1, &["security.protocol", "SASL_SSL", "PLAINTEXT"]);
    assert!(!refused.stderr.contains("hunter2"));
}
