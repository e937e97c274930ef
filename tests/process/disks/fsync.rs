//! Fsyncs that fail.

use flotilla_proto::v1::DeleteTopicRequest;

use super::usage;
use crate::harness::{Cluster, values};

const ADVICE: [&str; 3] = ["a write to the disk failed", "Input/output error", "Mend the disk, and start the node"];

async fn assert_stops(cluster: &mut Cluster, id: u32, file: &str) {
    let log = cluster.wait_for_failure(id).await;
    let error = log.lines().find(|line| line.starts_with("error:")).unwrap_or(&log);
    assert!(ADVICE.iter().chain([&file]).all(|phrase| error.contains(phrase)), "{error}");
}

#[tokio::test]
async fn a_leader_whose_wal_cannot_be_synced_stops_and_another_takes_over() {
    let mut cluster = Cluster::plan(3).with_faulty_disks().launch().await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;
    let client = cluster.grpc(2);
    client.append("events", "before").await.unwrap();

    cluster.fail_fsyncs(1, ".log");
    // The other two may commit it, and a node that has stopped is no longer waited for.
    let _ = client.append("events", "in doubt").await;
    assert_stops(&mut cluster, 1, ".log").await;
    cluster.wait_settled("events").await;
    client.append("events", "after").await.unwrap();

    cluster.drop_unsynced_writes(1, |_| 0);
    cluster.mend_disk(1);
    cluster.restart(1).await;
    cluster.wait_settled("events").await;
    let mut stored = values(&cluster.copy_on(1, "events").await);
    stored.retain(|value| value != "in doubt");
    assert_eq!(stored, ["before", "after"]);
}

#[tokio::test]
async fn a_write_whose_fsync_failed_is_not_acknowledged_and_its_torn_remains_are_dropped() {
    let mut cluster = Cluster::plan(1).with_faulty_disks().launch().await;
    cluster.create_topic("events", 1).await;
    cluster.any().append("events", "before").await.unwrap();

    cluster.fail_fsyncs(1, ".log");
    cluster.any().append("events", "x".repeat(100_000)).await.unwrap_err();
    assert_stops(&mut cluster, 1, ".log").await;

    assert!(cluster.drop_unsynced_writes(1, |unsynced| unsynced / 2) > 0);
    cluster.mend_disk(1);
    cluster.restart_all().await;
    assert_eq!(cluster.any().append("events", "after").await.unwrap(), 1);
    assert_eq!(cluster.any().read_values("events").await, ["before", "after"]);
}

#[tokio::test]
async fn a_failed_fsync_of_a_move_to_a_segment_stops_even_an_idle_node() {
    let mut cluster = usage::plan(1, "--write-buffer-size 64KiB").launch().await;
    cluster.create_topic("events", 1).await;
    cluster.fail_fsyncs(1, "/open/*.sst");
    // It goes to the tail, and fills the topic's buffer.
    let value = "x".repeat(100_000);
    cluster.any().append("events", value.clone()).await.unwrap();
    assert_stops(&mut cluster, 1, ".sst").await;

    cluster.drop_unsynced_writes(1, |_| 0);
    cluster.mend_disk(1);
    cluster.restart_all().await;
    assert!(cluster.any().read_values("events").await == [value]);
}

#[tokio::test]
async fn in_format_1_a_failed_fsync_in_the_background_stops_even_an_idle_node() {
    let mut cluster = usage::first_release_on_faulty_disks("").await;
    cluster.create_topic_on("ledger", &[1], &[]).await;
    let value = "x".repeat(1000);
    for (earlier, file) in [".sst", ".blob"].into_iter().enumerate() {
        let doomed = format!("doomed-{earlier}");
        cluster.create_topic_on(&doomed, &[1], &[]).await;
        cluster.any().append("ledger", value.clone()).await.unwrap();

        // A few seconds after a topic is deleted, the node flushes every buffer to let go of its WAL.
        cluster.fail_fsyncs(1, file);
        // It may stop before it answers.
        let _ = cluster.any().admin().delete_topic(DeleteTopicRequest { name: doomed }).await;
        assert_stops(&mut cluster, 1, file).await;

        cluster.drop_unsynced_writes(1, |_| 0);
        cluster.mend_disk(1);
        cluster.restart_all().await;
        assert_eq!(cluster.any().read_values("ledger").await, vec![value.clone(); earlier + 1]);
    }
}
