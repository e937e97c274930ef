//! `flotilla bench` does the work that it reports, and cleans up. How fast it finds things is not tested.

use std::fs;

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;

use crate::harness::{Cli, Cluster, Output, eventually, flotilla, promptly};

async fn report(command: Cli) -> Value {
    serde_json::from_str(&command.args(["--output", "json"]).run().await.success()).unwrap()
}

async fn topics(cluster: &Cluster) -> u32 {
    cluster.any().cluster().await.unwrap().topics
}

#[tokio::test]
async fn each_measurement_makes_and_removes_its_own_topic() {
    let cluster = Cluster::start(3).await;
    for measure in ["produce", "consume"] {
        let report = report(cluster.cli(&format!("bench {measure} --size 2MB"))).await;
        assert_eq!((&report["records"], &report["bytes"]), (&2000.into(), &2_000_000.into()));
        let rate = 2.0 / report["seconds"].as_f64().unwrap();
        assert!((report["megabytes_per_second"].as_f64().unwrap() / rate - 1.0).abs() < 1e-9, "{report}");
    }
    let latency = report(cluster.cli("bench latency --rate 100 --duration 500ms")).await;
    assert_eq!(latency["records"], 50);
    let quantiles = ["p50_ms", "p99_ms", "max_ms"].map(|name| latency[name].as_f64().unwrap());
    assert!(quantiles[0] > 0.0 && quantiles.is_sorted(), "{latency}");
    eventually("the topics are gone", async || topics(&cluster).await == 0).await;
}

#[tokio::test]
async fn a_given_topic_is_used_and_kept() {
    let cluster = Cluster::start(1).await;
    cluster.cli("bench produce --topic mine").run().await.failure(1, &["mine", "does not exist"]);
    cluster.create_topic("mine", 1).await;
    cluster.cli("bench consume --topic mine").run().await.failure(1, &["mine is empty"]);

    let produced = cluster.cli("bench produce --topic mine --records 100 --record-size 10").run().await.success();
    assert!(produced.starts_with("Produced 100 records"), "{produced}");
    assert_eq!(report(cluster.cli("bench consume --topic mine")).await["bytes"], 1000);
    assert_eq!(cluster.any().offsets("mine").await.unwrap(), (0, 100));
}

#[tokio::test]
async fn a_run_stops_at_its_duration() {
    let cluster = Cluster::start(1).await;
    let report = report(cluster.cli("bench produce --size 1TB --duration 100ms --partitions 1")).await;
    assert!(report["bytes"].as_u64().unwrap() < 1_000_000_000_000);
}

#[tokio::test]
async fn a_run_that_fails_or_is_interrupted_leaves_no_topic() {
    let cluster = Cluster::start(1).await;
    cluster.cli("bench produce --record-size 2MB").run().await.failure(1, &["max.message.bytes"]);
    assert_eq!(topics(&cluster).await, 0);

    let bench = cluster.cli("bench latency --rate 10 --duration 1h").spawn();
    eventually("it has made its topic", async || topics(&cluster).await == 1).await;
    kill(Pid::from_raw(bench.id().unwrap() as i32), Signal::SIGINT).unwrap();
    Output::from(promptly("its exit", bench.wait_with_output()).await.unwrap()).failure(1, &["interrupted"]);
    assert_eq!(topics(&cluster).await, 0);
}

#[tokio::test]
async fn the_disk_baseline_counts_one_writer_and_leaves_no_files() {
    let folder = tempfile::tempdir().unwrap();
    let report = report(flotilla("bench disk --size 2.5MB").current_dir(&folder)).await;
    assert_eq!((&report["writers"], &report["bytes"]), (&3.into(), &2_500_000.into()));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    flotilla("bench disk --dir missing").current_dir(&folder).run().await.failure(1, &["cannot write in missing"]);
}

#[tokio::test]
async fn a_measurement_of_nothing_is_a_usage_error() {
    for arguments in ["produce --size 0", "produce --record-size 0", "latency --rate 0", "latency --duration 0"] {
        flotilla(&format!("bench {arguments}")).run().await.failure(2, &["invalid value"]);
    }
}
