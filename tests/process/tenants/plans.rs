//! `flotilla plan` and `flotilla apply`.

use std::fs;

use serde_json::{Value, json};

use super::{json, names, quotas::LAST_BATCH, run};
use crate::{
    cli::assert_rows,
    harness::{Cli, Cluster, Output, flotilla, repository},
};

const ORDERS: &str = "acme/shop/checkout/tracking.orders.json";
const AUDIT: &str = "acme/shop/checkout/logging.audit.log";

fn example() -> String {
    fs::read_to_string(repository().join("examples/plan.toml")).unwrap()
}

/// Runs a command on a file with these contents.
pub async fn on_file(command: Cli, contents: impl AsRef<[u8]>) -> Output {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("plan.toml"), contents).unwrap();
    command.current_dir(&folder).arg("plan.toml").run().await
}

async fn with(cluster: &Cluster, arguments: &str, contents: impl AsRef<[u8]>) -> Output {
    on_file(cluster.cli(arguments), contents).await
}

async fn planned(cluster: &Cluster, environment: &str, contents: impl AsRef<[u8]>) -> Value {
    serde_json::from_str(&with(cluster, &format!("plan -o json -e {environment}"), contents).await.success()).unwrap()
}

#[tokio::test]
async fn a_file_is_planned_then_applied_once_and_drift_is_found() {
    let (cluster, file) = (Cluster::start(3).await, example());
    let plan = with(&cluster, "plan --environment production", &file).await.success();
    assert_rows(&plan, &["+ create tenant acme", &format!("+ create topic {ORDERS}"), "retention.bytes = 264 MB"]);
    assert_rows(&plan, &[&format!("{ORDERS} 12 3 9.5 GB 9.5 GB"), "acme 50 GB 11.8 GB 38.2 GB"]);
    with(&cluster, "plan -e production --exit-code", &file).await.failure(3, &["differs"]);
    assert_eq!(names(&json(&cluster, "tenant list").await), ["default"]);

    assert_rows(&with(&cluster, "apply -e production", &file).await.success(), &["Made 4 changes."]);
    let orders = json(&cluster, &format!("topic describe {ORDERS}")).await;
    assert_eq!(orders["partitions"].as_array().unwrap().len(), 12);
    assert_eq!(orders["settings"]["retention.bytes"], "264000000");
    assert_eq!(json(&cluster, &format!("topic describe {AUDIT}")).await["settings"]["retention.ms"], "86400000");
    assert!(with(&cluster, "apply -e production", &file).await.success().contains(": no changes."));
    with(&cluster, "plan -e production --exit-code", &file).await.success();

    run(&cluster, &format!("topic alter {ORDERS} --retention 1h --config max.message.bytes=2MB")).await.success();
    let drift = with(&cluster, "plan -e production", &file).await.success();
    assert_rows(&drift, &["retention.ms: 1h -> 3d", "max.message.bytes: 2 MB -> its default"]);
    with(&cluster, "apply -e production", &file).await.success();
    assert_eq!(json(&cluster, &format!("topic describe {ORDERS}")).await["settings"], orders["settings"]);
}

#[tokio::test]
async fn one_fault_anywhere_stops_the_whole_file() {
    let cluster = Cluster::start(1).await;
    let line = example().lines().count() + 1;
    for (addition, cause, offset) in [
        ("[topics.'acme/p/c/db.big.json']\nretention-bytes = '9 GB'", "needs 9 GB", 0),
        ("[topics.'acme/p/c/big']", "A valid example is", 0),
        ("[topics.'other/p/c/t']", "tenant other does not exist", 0),
        ("[topics.t]\nreplication-factor = 2", "the cluster has 1", 0),
        ("[topics.t]\nretention-bytes = '1.500 MB'", "ambiguous", 1),
        ("[topics.t]\n[topics.'default/default/default/t']", "is declared on line", 1),
        ("[topics.t]\nenvironments.production.retention = 'soon'", "not a duration", 1),
    ] {
        for command in ["plan -e test", "apply -e test --yes"] {
            let place = format!("plan.toml, line {}: ", line + offset);
            with(&cluster, command, example() + addition).await.failure(1, &[&place, cause]);
        }
    }
    with(&cluster, "apply -e prod", example()).await.failure(1, &["did you mean production?"]);
    with(&cluster, "apply -e test", "").await.failure(1, &["declares nothing"]);
    assert_eq!(names(&json(&cluster, "tenant list").await), ["default"]);
    with(&cluster, "apply -e production", example()).await.success();
}

#[tokio::test]
async fn an_environment_keeps_to_its_own_cluster() {
    let (cluster, file) = (Cluster::start(1).await, example());
    with(&cluster, "apply -e test", &file).await.success();
    assert!(with(&cluster, "plan -e production", &file).await.success().contains("last took the environment test"));
    with(&cluster, "apply -e production", &file).await.failure(2, &["last took the environment test", "--yes"]);
    run(&cluster, &format!("topic describe {AUDIT}")).await.failure(1, &["does not exist"]);
    with(&cluster, "apply -e production --yes", &file).await.success();
    with(&cluster, "apply -e production", &file).await.success();

    let id = cluster.any().cluster().await.unwrap().cluster_id;
    let pinned = |id| {
        format!(
            "[environments.production]\nbootstrap-server = '{}'\ncluster-id = '{id}'\n[topics.t]",
            cluster.bootstrap()
        )
    };
    on_file(flotilla("apply -e production --yes"), pinned("another")).await.failure(1, &["line 3", &id]);
    assert!(cluster.any().topic("t").await.is_err());
    on_file(flotilla("apply -e production"), pinned(&id)).await.success();
    cluster.any().topic("t").await.unwrap();
}

#[tokio::test]
async fn whatever_would_destroy_data_needs_consent() {
    let cluster = Cluster::start(1).await;
    for topic in ["kept", "unnamed", "excluded"] {
        cluster.create_topic(topic, 2).await;
    }
    let file = |keys: &str| {
        format!("[environments.test]\n[topics.excluded]\nexclude = ['test']\n[topics.fresh]\n[topics.kept]\n{keys}")
    };
    for (keys, risk) in [
        ("retention = '1d'", "retention falls from 7d to 1d"),
        ("retention-bytes = '1 GB'", "the size limit falls from unlimited to 1 GB"),
        ("config = { 'cleanup.policy' = 'compact' }", "only the last record"),
        ("partitions = 1", "keys map to other partitions"),
    ] {
        with(&cluster, "apply -e test --prune", file(keys)).await.failure(2, &[risk, "--yes"]);
    }
    assert_eq!(names(&json(&cluster, "topic list").await), ["excluded", "kept", "unnamed"]);

    let applied = with(&cluster, "apply -e test --yes", file("retention = '30d'\npartitions = 1")).await.success();
    assert!(applied.contains("excluded here: --prune deletes it"), "{applied}");
    with(&cluster, "apply -e test", file("")).await.failure(2, &["retention falls from 30d to 7d"]);
    with(&cluster, "plan -e test --exit-code", file("retention = '30d'")).await.failure(3, &[]);
    with(&cluster, "apply -e test --prune", file("retention = '30d'")).await.success();
    assert_eq!(names(&json(&cluster, "topic list").await), ["fresh", "kept", "kept.retired-1", "unnamed"]);
}

#[tokio::test]
async fn a_file_that_fits_its_quota_in_the_end_is_applied_in_an_order_that_fits() {
    let cluster = Cluster::start(1).await;
    let file = |quota: u32, topics: &[(&str, u32)]| {
        let topic = |(name, size): &(&str, u32)| match size {
            0 => format!("[topics.{name}]\nexclude = 'test'\n"),
            size => format!("[topics.{name}]\nretention-bytes = {}\n", u64::from(*size) * 10_000_000 - LAST_BATCH),
        };
        format!(
            "[environments.test]\n[tenants.default]\nstorage-quota = '{quota}0 MB'\n{}",
            String::from_iter(topics.iter().map(topic))
        )
    };
    cluster.create_topic("a", 1).await;
    for step in [
        file(10, &[("a", 1), ("b", 6), ("c", 3)]),
        file(9, &[("d", 2), ("a", 6), ("b", 1), ("c", 0)]),
        file(20, &[("a", 17)]),
    ] {
        with(&cluster, "apply -e test --prune --yes", &step).await.success();
        assert_eq!(planned(&cluster, "test", &step).await["storage"]["tenants"][0]["available_bytes"], 0);
    }
    let small = "[topics.b]\nretention-bytes = '1 MB'\nexpect = { messages-per-day = 1, average-size = '1 MB' }";
    let warning = "topic default/default/default/b has 1 MB, and needs 7 MB to hold its traffic for its retention";
    assert_eq!(planned(&cluster, "test", small).await["warnings"], json!([warning]));
}

#[tokio::test]
async fn a_file_saved_on_windows_reads_the_same() {
    let cluster = Cluster::start(1).await;
    let (expected, windows) =
        (planned(&cluster, "test", example()).await, format!("\u{feff}{}", example().replace('\n', "\r\n")));
    assert_eq!(names(&expected["changes"]).len(), 3);
    assert_eq!(planned(&cluster, "test", &windows).await, expected);
    let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(planned(&cluster, "test", wide).await, expected);
    with(&cluster, "plan -e test", windows.replace("72h", "72")).await.failure(1, &["line 17: retention"]);
}
