//! Commands and gRPC calls delete no record that nobody asked them to.

use flotilla_proto::v1::{AlterTopicRequest, trim_partition_request::Before};
use tonic::Code;

use super::{assert_rows, node_with_topic};
use crate::harness::{Cluster, Output, eventually, keyed};

async fn run(cluster: &Cluster, arguments: &str) -> Output {
    cluster.cli(arguments).run().await
}

#[tokio::test]
async fn an_ambiguous_amount_or_a_future_time_is_refused_with_advice() {
    let cluster = node_with_topic(1).await;
    cluster.any().append("t", "a").await.unwrap();
    for (arguments, code, advice) in [
        ("topic trim t --before 6M", 2, "6 minutes or 6 months"),
        ("topic trim t --before 2262-03-01", 2, "in the future"),
        ("group reset g --topic t --to 2262-03-01", 2, "in the future"),
        ("topic alter t --retention 6M", 2, "6 minutes or 6 months"),
        ("topic alter t --retention 1,000h", 2, r#""1h" or "1000h""#),
        ("topic alter t --retention-bytes 1.500MB", 2, r#""1.5MB" or "1500MB""#),
        ("topic alter t --config retention.ms=6M", 1, "6 minutes or 6 months"),
        ("topic create u --config retention.bytes=1.500MB", 1, "ambiguous"),
        ("topic defaults --config retention.ms=6M", 1, "ambiguous"),
    ] {
        run(&cluster, arguments).await.failure(code, &[advice]);
    }
    let microseconds = Before::TimestampMs(1_772_366_400_000_000);
    assert_eq!(cluster.any().trim("t", microseconds).await.unwrap_err().code(), Code::InvalidArgument);

    assert_rows(&run(&cluster, "topic alter t --retention 6months").await.success(), &["Retention 183d (4392h)"]);
    assert_rows(
        &run(&cluster, "topic alter t --config retention.ms=1year").await.success(),
        &["Retention 365d (8760h)"],
    );
    cluster.cli("topic trim t --before").arg("6 months ago").run().await.success();
    assert_eq!(cluster.any().read_values("t").await, ["a"]);
}

#[tokio::test]
async fn compacting_records_that_have_no_key_needs_consent() {
    let cluster = Cluster::start(3).await;
    cluster.create_topic("t", 3).await;
    for partition in 0..3 {
        cluster.cli(&format!("produce t --partition {partition}")).stdin("a\nb\n").run().await.success();
    }
    cluster.any().produce("t", [keyed("k", "v")]).await.unwrap();
    let loss = "compaction drops records that have no key, which deletes 6 records at once";
    run(&cluster, "topic alter t --config cleanup.policy=compact").await.failure(2, &[loss, "--yes"]);
    run(&cluster, "kafka-topics --alter --topic t --config cleanup.policy=compact").await.failure(2, &[loss, "--yes"]);
    let set = [("cleanup.policy".into(), "compact".into())].into();
    let request = AlterTopicRequest { name: "t".into(), set, ..Default::default() };
    let refusal = cluster.any().admin().alter_topic(request).await.unwrap_err();
    assert!(refusal.code() == Code::FailedPrecondition && refusal.message().contains("accept_loss"), "{refusal}");

    let accepted = run(&cluster, "topic alter t --config cleanup.policy=compact,delete --retention 1ms --yes").await;
    accepted.failure(0, &[loss, "retention falls from 7d to 1ms, which deletes 7 records at once"]);
    eventually("the records go", async || cluster.any().read("t", 0).await.is_ok_and(|left| left.is_empty())).await;
}

#[tokio::test]
async fn a_limit_that_the_command_does_not_state_needs_consent() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic_on("t", &[1], &[("retention.ms", "-1")]).await;
    cluster.any().produce("t", [keyed("k", "v")]).await.unwrap();
    let refused = ["retention falls from unlimited to 7d", "--yes"];
    run(&cluster, "topic alter t --reset retention.ms").await.failure(2, &refused);

    // Every record has a key, and compaction ignores the retention.
    run(&cluster, "topic alter t --config cleanup.policy=compact --reset retention.ms").await.success();
    run(&cluster, "topic alter t --config cleanup.policy=delete").await.failure(2, &refused);
    run(&cluster, "topic alter t --config cleanup.policy=delete --retention 7d").await.success();
}

#[tokio::test]
async fn kafka_topics_deletes_only_what_was_meant_and_names_it() {
    let cluster = Cluster::start(1).await;
    for name in ["db.orders.json", "db_orders_json", "default/other/team/db_users"] {
        cluster.create_topic(name, 1).await;
    }
    let delete = async |topic: &str| {
        let deleted = run(&cluster, &format!("kafka-topics --delete --if-exists --topic {topic}")).await;
        assert_eq!(deleted.success(), "");
        deleted.stderr
    };
    assert_eq!(delete("db.orders.json").await, "Deleted topic db.orders.json.\n");
    assert_eq!(delete("db.orders.json").await, "");
    assert_eq!(delete(".*").await, "Deleted topic db_orders_json.\n");
    assert_eq!(delete("default/other/.*").await, "Deleted topic default/other/team/db_users.\n");
}
