//! Reservations, and the quotas that they count against.

use flotilla_proto::v1::{AlterTopicRequest, CreateTopicRequest, ProduceRequest, Reason, Record};
use futures::future::join_all;
use serde_json::Value;

use super::{json, plans::on_file, run};
use crate::{
    cli::assert_rows,
    harness::{Cluster, details, eventually, flotilla, keyed, python, record},
};

/// What each replica reserves on top of `retention.bytes`, with the default `max.message.bytes`.
pub const LAST_BATCH: u64 = (1 << 20) + 1024;

/// The `retention.bytes` at which a replica reserves this many megabytes.
fn reserving(megabytes: u64) -> u64 {
    megabytes * 1_000_000 - LAST_BATCH
}

async fn with_quota(nodes: u32, quota: &str) -> Cluster {
    let cluster = Cluster::start(nodes).await;
    run(&cluster, &format!("tenant create acme --storage-quota {quota}")).await.success();
    cluster
}

async fn reserved(cluster: &Cluster) -> u64 {
    json(cluster, "tenant describe acme").await["reserved_bytes"].as_u64().unwrap()
}

#[tokio::test]
async fn no_change_passes_the_quota() {
    let cluster = with_quota(1, "1GB").await;
    let created = run(&cluster, "topic create acme/p/c/a").await.success();
    assert_rows(&created, &["Size limit 500.0 MiB (524288000 bytes) a partition"]);
    for (command, phrases) in [
        ("topic create acme/p/c/b", &["(525337600 bytes), and", "(474662400 bytes) left"][..]),
        ("topic create acme/p/c/b --retention-bytes unlimited", &["needs a size limit"]),
        ("topic alter acme/p/c/a --partitions 2", &["(1050675200 bytes)", "has 1 GB"]),
        ("topic alter acme/p/c/a --retention-bytes 1000000001", &["(1001049601 bytes)"]),
        ("topic alter acme/p/c/a --retention-bytes unlimited", &["needs a size limit"]),
        ("tenant alter acme --storage-quota 1MB", &["(525337600 bytes)"]),
    ] {
        run(&cluster, command).await.failure(1, phrases);
    }
    run(&cluster, &format!("topic alter acme/p/c/a --partitions 2 --retention-bytes {}", reserving(500)))
        .await
        .success();
    run(&cluster, "topic delete acme/p/c/a --yes").await.success();
    assert_eq!(reserved(&cluster).await, 0);

    run(&cluster, "tenant alter acme --storage-quota unlimited").await.success();
    run(&cluster, "topic create acme/p/c/endless").await.success();
    run(&cluster, "tenant alter acme --storage-quota 1TB").await.failure(1, &["retention.bytes on acme/p/c/endless"]);
}

#[tokio::test]
async fn a_reservation_includes_the_last_batch() {
    let cluster = with_quota(1, "1MB").await;
    let create = "topic create acme/p/c/t --partitions 30 --retention-bytes 1";
    run(&cluster, create).await.failure(1, &["last batch", "max.message.bytes"]);

    run(&cluster, &format!("{create} --config max.message.bytes=30kB")).await.success();
    for partition in 0..30 {
        let request = ProduceRequest {
            topic: "acme/p/c/t".into(),
            records: vec![record("x".repeat(30_000))],
            partition: Some(partition),
            ..Default::default()
        };
        cluster.any().records().produce(request).await.unwrap();
    }
    // The batches stay, so a lower limit on new ones frees nothing.
    run(&cluster, "topic alter acme/p/c/t --config max.message.bytes=1").await.success();
    let used = json(&cluster, "tenant describe acme").await["used_bytes"].as_u64().unwrap();
    assert!((900_000..=reserved(&cluster).await).contains(&used), "{used}");
}

#[tokio::test]
async fn requests_that_race_through_all_nodes_fit_the_quota_together() {
    let cluster = with_quota(3, "48MB").await;
    let create = async |n: u32| {
        let settings = [("retention.bytes".into(), reserving(4).to_string())].into();
        let request = CreateTopicRequest { name: format!("acme/p/c/{n}"), settings, ..Default::default() };
        Ok(cluster.grpc(1 + n % 3).admin().create_topic(request).await?.into_inner().topic.unwrap().name)
    };
    let created = survivors(join_all((0..12).map(create)).await);
    assert_eq!(created.len(), 4);

    run(&cluster, "tenant alter acme --storage-quota 64MB").await.success();
    let grow = async |(name, n): (String, u32)| {
        let request = AlterTopicRequest { name, partitions: Some(2), ..Default::default() };
        cluster.grpc(1 + n % 3).admin().alter_topic(request).await
    };
    assert_eq!(survivors(join_all(created.into_iter().zip(0..).map(grow)).await).len(), 1);
    assert_eq!(reserved(&cluster).await, 60_000_000);

    run(&cluster, &format!("topic create acme/p/c/lone --replication-factor 1 --retention-bytes {}", reserving(2)))
        .await
        .success();
    run(&cluster, "topic alter acme/p/c/lone --replication-factor 3").await.failure(1, &["needs 6 MB", "has 4 MB"]);
    let file = format!("[topics.'acme/p/c/lone']\nreplication-factor = 2\nretention-bytes = {}", reserving(2));
    assert_rows(&on_file(cluster.cli("apply -e test"), file).await.success(), &["replication-factor: 1 -> 2"]);
    assert_eq!(reserved(&cluster).await, 64_000_000);
}

/// All the others must have been refused for the quota.
fn survivors<T>(outcomes: Vec<Result<T, tonic::Status>>) -> Vec<T> {
    let check = |status: tonic::Status| assert_eq!(details(&status).reason(), Reason::OverQuota, "{status}");
    outcomes.into_iter().filter_map(|outcome| outcome.map_err(check).ok()).collect()
}

#[tokio::test]
async fn kafka_clients_meet_the_same_rules() {
    let cluster = with_quota(1, "1GB").await;
    run(&cluster, "tenant alter acme --naming-convention standard").await.success();

    python().args(["tests/python/kafka_quota.py", &cluster.bootstrap()]).run().await.success();
}

#[tokio::test]
async fn a_compacted_topic_refuses_writes_at_its_reservation_and_loses_nothing() {
    const TOPIC: &str = "acme/p/c/table";
    let cluster = with_quota(3, "4MB").await;
    cluster.create_topic_on(TOPIC, &[1, 2, 3], &[("cleanup.policy", "compact"), ("retention.bytes", "10kB")]).await;
    let described = run(&cluster, &format!("topic describe {TOPIC}")).await.success();
    assert!(described.contains("(10000 bytes) a partition, at which it refuses writes"), "{described}");

    let write = async |n: u32| {
        cluster.grpc(1 + n % 3).produce(TOPIC, [keyed(n.to_string(), "x".repeat(1000))]).await.map(|_| n)
    };
    let stored = survivors(join_all((0..40).map(write)).await);
    assert_eq!(stored.len(), 10, "the batch that reaches the reservation is the last");
    assert_eq!(cluster.any().read(TOPIC, 0).await.unwrap().len(), 10);
    let produce = || cluster.cli(&format!("produce {TOPIC} --key-separator :")).stdin("k:v\n").run();
    produce().await.failure(1, &["reached its reservation", "raise retention.bytes"]);
    let lowered = run(&cluster, &format!("topic alter {TOPIC} --retention-bytes 5kB")).await;
    lowered.failure(1, &["delete keys before lowering"]);
    let file = format!("[topics.'{TOPIC}']\nretention-bytes = '5kB'\nconfig.cleanup.policy = 'compact'");
    on_file(cluster.cli("plan -e test"), file).await.failure(1, &["line 1", "delete keys before lowering"]);

    let tombstones = stored[..5].iter().map(|n| Record { key: Some(n.to_string().into()), ..Record::default() });
    cluster.any().produce(TOPIC, tombstones).await.unwrap();
    eventually("compaction has made room", async || write(99).await).await;
    produce().await.success();
    let values = cluster.any().read(TOPIC, 0).await.unwrap();
    assert_eq!(values.iter().filter(|record| record.value.is_some()).count(), 7);
}

#[tokio::test]
async fn retired_partitions_count_until_their_records_are_gone() {
    let cluster = with_quota(1, "6MB").await;
    run(&cluster, &format!("topic create acme/p/c/t --partitions 3 --retention-bytes {}", reserving(2)))
        .await
        .success();
    cluster.cli("produce acme/p/c/t --partition 2").stdin("a\n").run().await.success();
    run(&cluster, "topic shrink acme/p/c/t --partitions 1").await.success();
    let create = &format!("topic create acme/p/c/other --retention-bytes {}", reserving(4));
    run(&cluster, "topic alter acme/p/c/t --retention-bytes 1MB").await.failure(1, &["storage quota"]);
    run(&cluster, create).await.failure(1, &["(0 bytes) left"]);

    run(&cluster, "topic alter acme/p/c/t.retired-1 --retention 1ms").await.success();
    eventually("the retired partitions have expired", async || reserved(&cluster).await == 2_000_000).await;
    run(&cluster, create).await.success();
}

#[tokio::test]
async fn capacity_needs_no_cluster() {
    let capacity = |flags: &str| flotilla(&format!("capacity --average-size 5kB --retention 3d {flags}")).run();
    let text = capacity("--messages-per-day 100,000 --partitions 2").await.success();
    assert!(["1.5 GB", "750 MB", "4.5 GB", "Disk overhead"].iter().all(|part| text.contains(part)), "{text}");

    let json = capacity("--messages-per-day 100000 --partitions 2 --output json").await.success();
    let json: Value = serde_json::from_str(&json).unwrap();
    let sizes = ["topic_bytes", "retention_bytes", "cluster_bytes"].map(|key| json[key].as_u64().unwrap());
    assert_eq!(sizes, [1_500_000_000, 750_000_000, 4_500_000_000]);

    capacity("--messages-per-day 1 --partitions 0").await.failure(2, &["--partitions"]);
    capacity("--messages-per-day -1").await.failure(2, &["not a whole number"]);
    capacity("--messages-per-day 18446744073709551615").await.failure(2, &["check the numbers"]);
}
