//! A disk that is nearly full, and one that has no room at all.

use flotilla_proto::v1::{Reason, trim_partition_request::Before};
use tonic::Code;

use super::usage::{MIB, append_all, append_to, assert_holds, create, noise, plan_on_disks_of};
use crate::harness::{Cli, Cluster, Load, details, eventually};

const RECORD_BYTES: u64 = 500_000;

async fn wait_for_refusal(cluster: &Cluster, topic: &str) {
    let refusal = eventually("writes are refused", async || cluster.any().append(topic, "late").await.err()).await;
    assert_eq!(details(&refusal).reason(), Reason::DiskFull, "{refusal}");
}

async fn wait_until_it_takes_writes(cluster: &Cluster, topic: &str) {
    eventually("writes are taken again", async || cluster.any().append(topic, "resumed").await).await;
}

#[tokio::test]
async fn records_are_refused_and_all_else_works_until_there_is_room() {
    let mut cluster = Cluster::plan(3).with_faulty_disks().with_flags("--disk-reserve 100MB").launch().await;
    cluster.create_topic_on("events", &[1, 2, 3], &[]).await;
    cluster.create_topic_on("expiring", &[3, 1, 2], &[]).await;
    cluster.create_topic_on("elsewhere", &[1, 2], &[]).await;
    for topic in ["events", "events", "expiring"] {
        cluster.any().append(topic, "early").await.unwrap();
    }

    cluster.set_free_space(3, 99_000_000);
    let is_reported =
        async || cluster.cli("cluster status").run().await.success().contains("disk of node 3 is nearly full");
    eventually("the status says so", is_reported).await;
    for topic in ["events", "expiring"] {
        let refusal = eventually("writes are refused", async || cluster.any().append(topic, "late").await.err()).await;
        assert_eq!((refusal.code(), details(&refusal).reason()), (Code::Unavailable, Reason::DiskFull));
        assert!(refusal.message().contains("disk of node 3 is nearly full"), "{refusal}");
    }
    cluster.any().append("elsewhere", "unaffected").await.unwrap();
    let end = cluster.any().offsets("events").await.unwrap().1;

    cluster.restart(3).await;
    cluster.wait_settled("events").await;
    cluster.wait_settled("expiring").await;
    let kafka = Cli::new("kcat").args(["-P", "-t", "events", "-b", &cluster.bootstrap()]).stdin("retried\n");
    let kafka = tokio::spawn(kafka.run());
    assert_eq!(cluster.cli("consume events --group readers --from-beginning --max 1").run().await.success(), "early\n");
    assert_eq!(cluster.any().trim("events", Before::Offset(1)).await.unwrap(), 1);
    cluster.any().alter("expiring", &[("retention.ms", "1")]).await;
    let has_expired = async || cluster.any().offsets("expiring").await.is_ok_and(|(start, end)| start == end);
    eventually("retention goes on", has_expired).await;
    cluster.cli("topic delete expiring --yes").run().await.success();
    assert_eq!(cluster.any().offsets("events").await.unwrap(), (1, end));

    cluster.mend_disk(3);
    kafka.await.unwrap().success();
    assert_eq!(cluster.any().read_values("events").await.last().unwrap(), "retried");
    cluster.wait_healthy().await;
}

#[tokio::test]
async fn a_trim_on_nearly_full_disks_needs_no_room_and_lets_writes_resume() {
    const DISK_BYTES: u64 = 96 * MIB;
    let cluster = plan_on_disks_of(3, DISK_BYTES, "").launch().await;
    create(&cluster, "events", 2, &[1, 2, 3], &[]).await;
    let (grpc, mut ends) = (cluster.any(), [0; 2]);
    for partition in [0, 0, 0, 1].into_iter().cycle() {
        let end = &mut ends[partition as usize];
        match append_to(&grpc, "events", partition, noise(partition, *end, RECORD_BYTES)).await {
            Ok(_) => *end += 1,
            Err(refusal) => {
                assert_eq!(details(&refusal).reason(), Reason::DiskFull, "{refusal}");
                break;
            }
        }
    }
    assert!((ends[0] + ends[1]) * RECORD_BYTES > DISK_BYTES / 2, "the disks took only {ends:?} records");
    let written = [1, 2, 3].map(|id| cluster.bytes_written(id));

    grpc.trim("events", Before::Offset(ends[0])).await.unwrap();

    wait_until_it_takes_writes(&cluster, "events").await;
    cluster.wait_healthy().await;
    for (id, before) in (1..).zip(written) {
        assert_eq!(cluster.writes_refused(id), 0, "node {id} wrote its disk full");
        let added = cluster.bytes_written(id) - before;
        assert!(added < 2 * MIB, "node {id} wrote {added} bytes to make room");
    }
    let kept = grpc.read("events", 1).await.unwrap();
    assert_eq!(kept.iter().filter(|record| record.value() != b"resumed").count() as u64, ends[1]);
}

#[tokio::test]
async fn a_node_with_no_room_at_all_starts_serves_commits_and_deletes_and_then_takes_writes() {
    let mut cluster = plan_on_disks_of(1, 160 * MIB, "--disk-reserve 32MiB").launch().await;
    cluster.create_topic_on("events", &[1], &[]).await;
    cluster.create_topic_on("doomed", &[1], &[]).await;
    for value in ["first", "second"] {
        cluster.any().append("events", value).await.unwrap();
    }
    append_all(&cluster, "doomed", &[0], 100, RECORD_BYTES).await;
    eventually("the node has its ballast", async || cluster.data_dir(1).join("BALLAST").exists()).await;

    cluster.kill(1);
    cluster.fill_disk(1);
    assert_eq!(cluster.disk_free(1), 0);
    // The second record shows that the commit of the first was stored.
    for next in ["first\n", "second\n"] {
        cluster.restart(1).await;
        cluster.wait_settled("events").await;
        wait_for_refusal(&cluster, "events").await;
        assert_eq!(cluster.cli("consume events --group readers --from-beginning --max 1").run().await.success(), next);
    }
    assert_holds(&cluster, "doomed", &[0], 100, RECORD_BYTES).await;

    cluster.cli("topic delete doomed --yes").run().await.success();

    wait_until_it_takes_writes(&cluster, "events").await;
    cluster.wait_healthy().await;
}

#[tokio::test]
async fn a_node_outlasts_another_program_that_fills_its_disk_under_load() {
    let mut cluster = plan_on_disks_of(1, 160 * MIB, "").launch().await;
    cluster.create_topic_on("events", &[1], &[]).await;
    eventually("the node has its ballast", async || cluster.data_dir(1).join("BALLAST").exists()).await;
    let load = Load::start(&cluster, "events").await;
    load.wait_for_progress().await;

    cluster.fill_disk(1);
    let is_reported =
        async || cluster.cli("cluster status").run().await.success().contains("disk of node 1 is nearly full");
    eventually("the status says so", is_reported).await;
    cluster.unfill_disk(1);

    load.wait_for_progress().await;
    let acknowledged = load.finish().await;
    cluster.restart_all().await;
    acknowledged.check(&cluster).await;
}
