//! Neither a plan nor a quota deletes records by a limit that nobody named.

use std::{fs, time::Duration};

use serde_json::Value;

use super::{json, names, plans::on_file, run};
use crate::harness::{Cluster, flotilla, keyed, throughout};

/// Longer than retention takes to act on a limit.
const RETENTION_DELAY: Duration = Duration::from_secs(2);

#[tokio::test]
async fn expect_sets_no_limit_that_its_own_traffic_reaches() {
    let cluster = Cluster::start(1).await;
    let keys = "partitions = 3\nretention = '1d'\nexpect = { messages-per-day = 50, average-size = 10 }";
    let file = format!("[tenants.acme]\nstorage-quota = '1 GB'\n[topics.free]\n{keys}\n[topics.'acme/p/c/t']\n{keys}");
    on_file(cluster.cli("apply -e test"), &file).await.success();
    on_file(cluster.cli("plan -e test --exit-code"), &file).await.success();
    assert_eq!(json(&cluster, "topic describe free").await["reserved_bytes"], Value::Null);

    // Each message is a batch of its own, and all have one key.
    let mut partition = 0;
    for _ in 0..50 {
        partition = cluster.any().produce("acme/p/c/t", [keyed("k", "123456789")]).await.unwrap()[0].partition;
    }
    let held = async || cluster.any().read("acme/p/c/t", partition).await.unwrap().len();
    throughout(RETENTION_DELAY, async || assert_eq!(held().await, 50)).await;
}

#[tokio::test]
async fn a_topic_with_an_age_and_no_size_refuses_writes_at_the_default_size() {
    let cluster = Cluster::start(1).await;
    run(&cluster, "tenant create acme --storage-quota 10GB").await.success();
    let created = run(&cluster, "topic create acme/p/c/archive --retention forever").await.success();
    assert!(created.contains("(524288000 bytes) a partition, at which it refuses writes"), "{created}");
    let neither = run(&cluster, "topic create acme/p/c/plain").await;
    neither.failure(0, &["both defaults apply", "after 7d, or as soon as a partition holds 500 MiB"]);

    run(&cluster, "topic defaults --tenant acme --retention-bytes 2kB").await.success();
    run(&cluster, "topic create acme/p/c/t --retention forever").await.success();
    let append = async || cluster.any().append("acme/p/c/t", "x".repeat(1000)).await;
    assert_eq!([append().await.unwrap(), append().await.unwrap()], [0, 1]);
    assert!(append().await.unwrap_err().message().contains("reached its reservation"));
    run(&cluster, "topic alter acme/p/c/t --reset retention.ms").await.failure(2, &["size limit falls", "--yes"]);
    run(&cluster, "topic trim acme/p/c/t --before 1").await.success();
    assert_eq!(append().await.unwrap(), 2);
}

#[tokio::test]
async fn one_environment_never_prunes_the_cluster_of_another() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("audit", 1).await;
    cluster.any().append("audit", "a").await.unwrap();
    let file = |production: &str| {
        format!("[environments.test]\n[environments.production]\n{production}\n[topics.audit]\nexclude = ['test']")
    };
    let apply = |flags: &str| flotilla(&format!("apply {flags}")).env("FLOTILLA_BOOTSTRAP_SERVER", cluster.bootstrap());
    let id = cluster.any().cluster().await.unwrap().cluster_id;
    for production in [format!("bootstrap-server = '{}'", cluster.bootstrap()), format!("cluster-id = '{id}'")] {
        let refused = on_file(apply("-e test --prune --yes"), file(&production)).await;
        refused.failure(1, &["is the file's environment production", "FLOTILLA_BOOTSTRAP_SERVER"]);
    }
    on_file(apply("-e test --prune"), file("")).await.failure(2, &["with its 1 record", "--yes"]);
    on_file(apply("-e production"), file("")).await.success();
    on_file(apply("-e test --prune --yes"), file("")).await.failure(1, &["last took the environment production"]);
    assert_eq!(cluster.any().read_values("audit").await, ["a"]);

    on_file(apply("-e test --yes"), file("")).await.success();
    on_file(apply("-e test --prune --yes"), file("")).await.success();
    assert!(cluster.any().topic("audit").await.is_err());
}

/// Topic `t` holds one record, and `t.retired-1` two.
async fn node_with_retired_records() -> Cluster {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("t", 2).await;
    cluster.cli("produce t --partition 0").stdin("a\n").run().await.success();
    cluster.cli("produce t --partition 1").stdin("b\nc\n").run().await.success();
    run(&cluster, "topic shrink t --partitions 1").await.success();
    cluster
}

#[tokio::test]
async fn previews_count_and_name_the_retired_records_that_would_go_and_no_others() {
    let cluster = node_with_retired_records().await;
    let apply = async |keys: &str| {
        on_file(cluster.cli("apply -e test --prune"), format!("[environments.test]\n[topics.t]\n{keys}")).await
    };
    apply("exclude = ['test']").await.failure(2, &["with its 3 records (counting those in t.retired-1)"]);
    apply("retention = '1ms'").await.failure(2, &["deletes 3 records at once, counting those in t.retired-1"]);

    run(&cluster, "topic alter t.retired-1 --retention 30d").await.success();
    let spared = apply("retention = '1ms'").await;
    spared.failure(2, &["deletes 1 record at once"]);
    assert!(!spared.stderr.contains("t.retired-1"), "{}", spared.stderr);

    let deleted = run(&cluster, "kafka-topics --delete --topic t").await;
    deleted.failure(0, &["Deleted topic t.retired-1, which was retired from t.", "Deleted topic t."]);
}

#[tokio::test]
async fn a_limit_that_has_no_effect_on_a_topic_takes_none_of_its_retired_records() {
    let cluster = node_with_retired_records().await;
    run(&cluster, "topic alter t --retention forever").await.success();
    run(&cluster, "topic alter t.retired-1 --config cleanup.policy=delete").await.success();
    run(&cluster, "topic alter t --config cleanup.policy=compact --yes").await.success();

    run(&cluster, "topic alter t --reset retention.ms").await.success();
    let retired = run(&cluster, "topic describe t.retired-1").await.success();
    assert!(retired.lines().any(|line| line.split_whitespace().eq(["Retention", "forever"])), "{retired}");
}

#[tokio::test]
async fn the_first_apply_succeeds_before_the_users_exist() {
    const FILE: &str = "
        [tenants.shop]
        storage-quota = '10 GB'
        [topics.'shop/web/checkout/orders']
        [[grants]]
        user = 'checkout'
        rights = ['read', 'write']
        topic = 'shop/web/checkout/*'
    ";
    let (cluster, folder) = (Cluster::start(1).await, tempfile::tempdir().unwrap());
    fs::write(folder.path().join("plan.toml"), FILE).unwrap();
    let run = |arguments: &str| cluster.cli(arguments).current_dir(&folder).run();
    let applied = run("apply plan.toml -e test").await.success();
    assert!(applied.contains("user checkout does not exist, so its grants wait"), "{applied}");
    assert_eq!(names(&json(&cluster, "topic list").await), ["shop/web/checkout/orders"]);
    run("plan plan.toml -e test --exit-code").await.failure(3, &[]);

    run("tls init certificates --host localhost").await.success();
    run("user create checkout --home shop/web/checkout --out checkout --ca certificates/ca.crt").await.success();
    assert!(run("apply plan.toml -e test").await.success().contains("Made 2 changes."));
    run("plan plan.toml -e test --exit-code").await.success();
}
