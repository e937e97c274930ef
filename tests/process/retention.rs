//! Records are deleted by age, by size and with their topic, and the disk space comes back.

use std::time::{Duration, Instant};

use flotilla_proto::v1::{DeleteTopicRequest, ProduceRequest, trim_partition_request::Before};

use crate::harness::{Cluster, Load, eventually, keyed, record, throughout};

const MB: u64 = 1_000_000;
const FILLING_MB: u64 = 40;
/// The largest segment that [`fill`] makes: 16 MiB, and the batch that takes it past that.
pub const SEGMENT_MB: u64 = 18;
/// The metadata, RocksDB's own files, and a batch that is kept.
const OTHER_FILES_MB: u64 = 4;
pub const SNAPSHOT_LOGGING: &str = "flotilla_replication::store=debug";

/// Fills a topic with what cannot be compressed, and checks that each node has it on disk.
pub async fn fill(cluster: &Cluster, topic: &str) {
    let mut noise = vec![0; MB as usize];
    for _ in 0..FILLING_MB {
        rand::fill(&mut noise[..]);
        cluster.any().produce(topic, [keyed("noise", noise.clone())]).await.unwrap();
    }
    for id in cluster.ids() {
        assert!(cluster.disk_bytes(id) > FILLING_MB * MB);
    }
}

/// Waits until a node has given back what [`fill`] took, but for `lag_mb`.
pub async fn wait_for_free_space(cluster: &Cluster, id: u32, lag_mb: u64) {
    eventually(&format!("node {id} gives the space back"), async || match cluster.disk_bytes(id) / MB {
        used_mb if used_mb < lag_mb + OTHER_FILES_MB => Ok(()),
        used_mb => Err(format!("{used_mb} MB in use")),
    })
    .await;
}

/// How often a node has purged a log since it started. It needs [`SNAPSHOT_LOGGING`].
pub fn purges(cluster: &Cluster, id: u32) -> usize {
    cluster.log(id).matches("purged").count()
}

pub async fn wait_for_purge(cluster: &Cluster, id: u32) {
    eventually(&format!("node {id} purges its log"), async || purges(cluster, id) > 0).await;
}

pub fn has_installed_a_snapshot(cluster: &Cluster, id: u32) -> bool {
    cluster.log(id).contains("installed a snapshot")
}

#[tokio::test]
async fn deleting_a_topic_frees_its_space_even_on_a_node_that_was_down() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic("doomed", 2).await;
    cluster.create_topic("kept", 1).await;
    cluster.any().append("kept", "untouched").await.unwrap();
    fill(&cluster, "doomed").await;

    cluster.kill(3);
    cluster.any().admin().delete_topic(DeleteTopicRequest { name: "doomed".into() }).await.unwrap();
    cluster.restart(3).await;

    for id in cluster.ids() {
        wait_for_free_space(&cluster, id, 0).await;
    }
    assert_eq!(cluster.any().read_values("kept").await, ["untouched"]);
}

#[tokio::test]
async fn trimming_frees_the_space_of_what_was_trimmed() {
    let cluster = Cluster::start(3).await;
    cluster.create_topic("events", 1).await;
    fill(&cluster, "events").await;
    let last = cluster.any().append("events", "last").await.unwrap();

    cluster.any().trim("events", Before::Offset(last)).await.unwrap();

    for id in cluster.ids() {
        wait_for_free_space(&cluster, id, SEGMENT_MB).await;
    }
    assert_eq!(cluster.any().read_values("events").await, ["last"]);
}

#[tokio::test]
async fn records_older_than_the_retention_time_go_and_their_offsets_are_not_reused() {
    let cluster = Cluster::start(3).await;
    let grpc = cluster.any();
    for topic in ["lasting", "brief"] {
        cluster.create_topic_on(topic, &[1, 2, 3], &[("retention.ms", "1h")]).await;
        grpc.append(topic, "old").await.unwrap();
    }

    grpc.alter("brief", &[("retention.ms", "100")]).await;

    eventually("the record expires", async || grpc.offsets("brief").await.unwrap() == (1, 1)).await;
    assert_eq!(grpc.append("brief", "new").await.unwrap(), 1);
    assert_eq!(grpc.read_values("lasting").await, ["old"]);
}

#[tokio::test]
async fn the_oldest_records_go_once_the_rest_fill_the_retention_size() {
    let cluster = Cluster::start(3).await;
    cluster.create_topic_on("events", &[1, 2, 3], &[("retention.bytes", "45kB")]).await;
    let grpc = cluster.any();

    for _ in 0..20 {
        grpc.append("events", vec![0; 10_000]).await.unwrap();
    }

    eventually("the oldest records go", async || grpc.offsets("events").await.unwrap().0 >= 15).await;
    assert_eq!(grpc.offsets("events").await.unwrap(), (15, 20), "the size is a floor, and four records are below it");
}

#[tokio::test]
async fn each_batch_of_an_idle_topic_expires_at_its_own_time_and_offsets_outlive_them_all() {
    const AGE: Duration = Duration::from_secs(3);
    let mut cluster = Cluster::plan(3).logging(SNAPSHOT_LOGGING).launch().await;
    cluster.create_topic_on("events", &[1, 2, 3], &[("retention.ms", "3s")]).await;
    let (grpc, mut sent) = (cluster.any(), Vec::new());
    let start = async |sent: &[Instant]| {
        let (start, _) = grpc.offsets("events").await.unwrap();
        // The cluster counts in whole milliseconds.
        let is_due = |sent: &Instant| sent.elapsed() + Duration::from_millis(1) >= AGE;
        assert!(sent[..start as usize].iter().all(is_due), "a record went early");
        start
    };

    for value in ["first", "second"] {
        sent.push(Instant::now());
        grpc.append("events", value).await.unwrap();
        throughout(AGE / 2, async || _ = start(&sent).await).await;
    }
    eventually("both records expire", async || start(&sent).await == 2).await;

    for id in cluster.ids() {
        wait_for_purge(&cluster, id).await;
    }
    cluster.grpc(1).alter("events", &[("retention.ms", "-1")]).await;
    cluster.restart_all().await;
    cluster.kill(1);
    cluster.wait_settled("events").await;
    assert_eq!(cluster.any().offsets("events").await.unwrap(), (2, 2));
    assert_eq!(cluster.any().append("events", "third").await.unwrap(), 2);
}

#[tokio::test]
async fn a_limit_that_was_lifted_just_before_a_crash_deletes_nothing() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic_on("events", &[1, 2, 3], &[("retention.bytes", "0")]).await;
    for id in cluster.ids() {
        cluster.terminate(id).await;
    }
    cluster.restart_all().await;

    cluster.any().alter("events", &[("retention.bytes", "-1")]).await;
    cluster.any().append("events", "kept").await.unwrap();
    cluster.restart_all().await;

    throughout(Duration::from_secs(2), async || assert_eq!(cluster.any().read_values("events").await, ["kept"])).await;
}

#[tokio::test]
async fn a_follower_that_fell_behind_the_start_or_is_new_catches_up_under_load() {
    let mut cluster = Cluster::plan(3).logging(SNAPSHOT_LOGGING).launch().await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;
    let load = Load::start(&cluster, "events").await;
    cluster.kill(1);
    load.wait_for_progress().await;
    let (_, missed_from) = cluster.any().offsets("events").await.unwrap();
    load.wait_for_progress().await;
    cluster.any().alter("events", &[("retention.bytes", "100kB")]).await;
    wait_for_purge(&cluster, cluster.leader_of("events", 0).await).await;

    for is_wiped in [false, true] {
        if is_wiped {
            cluster.wipe(1);
        }
        cluster.restart(1).await;
        eventually("node 1 installs a snapshot", async || has_installed_a_snapshot(&cluster, 1)).await;
        cluster.wait_settled("events").await;
        load.wait_for_progress().await;
    }

    cluster.any().alter("events", &[("retention.bytes", "-1")]).await;
    // A trim that was under way is done by then.
    load.wait_for_progress().await;
    let acknowledged = load.finish().await;
    let start = cluster.copy_on(1, "events").await[0].offset;
    assert!(start > missed_from);
    acknowledged.check_from(start, &cluster).await;
}

#[tokio::test]
async fn space_comes_back_after_a_crash_though_another_partition_keeps_its_records() {
    let mut cluster = Cluster::plan(1).logging(SNAPSHOT_LOGGING).launch().await;
    cluster.create_topic("events", 2).await;
    let grpc = cluster.any();
    for _ in 0..FILLING_MB {
        for (partition, bytes) in [(0, MB as usize), (1, 1000)] {
            let records = vec![record(vec![0; bytes])];
            let request =
                ProduceRequest { topic: "events".into(), records, partition: Some(partition), ..Default::default() };
            grpc.records().produce(request).await.unwrap();
        }
    }

    grpc.trim("events", Before::Offset(FILLING_MB)).await.unwrap();
    wait_for_purge(&cluster, 1).await;
    cluster.restart_all().await;

    wait_for_free_space(&cluster, 1, SEGMENT_MB).await;
    assert!(cluster.any().read("events", 1).await.unwrap().len() >= FILLING_MB as usize);
}
