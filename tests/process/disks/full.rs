//! A disk that is nearly full.

use flotilla_proto::v1::{Reason, trim_partition_request::Before};
use tonic::Code;

use crate::harness::{Cli, Cluster, details, eventually};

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
