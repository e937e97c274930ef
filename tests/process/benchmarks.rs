//! The benchmark scripts run, at a tiny size, and report every figure. What the figures are is not tested.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Cli, Cluster, Output, PATIENCE, binary, repository};

const TINY: [(&str, &str); 7] = [
    ("BENCH_RUNS", "1"),
    ("BENCH_LIMIT_TOPICS", "3"),
    ("BENCH_SIZE", "1MB"),
    ("BENCH_DURATION", "200ms"),
    ("BENCH_PARTITIONS", "3"),
    ("BENCH_TOPICS", "3"),
    ("BENCH_CONNECTIONS", "3"),
];
const TINY_SOAK: [(&str, &str); 5] = [
    ("BENCH_SOAK", "1s"),
    ("BENCH_TOPICS", "4"),
    ("BENCH_RETAINED", "2MB"),
    ("BENCH_DISK", "512MiB"),
    ("BENCH_RATE", "1MB"),
];
const TRAFFIC: [&str; 7] = ["produce", "produce_share", "consume_share", "cpu", "p50", "p99", "loaded_memory"];

struct Bench(TempDir);

impl Bench {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn script(&self, name: &str, parts: &str) -> Cli {
        let script = Cli::new(repository().join("scripts").join(name)).env("FLOTILLA_BIN", binary());
        let script = TINY.into_iter().fold(script, |script, (name, value)| script.env(name, value));
        let results = self.0.path().join("results.json");
        script.env("BENCH_PARTS", parts).env("BENCH_DIR", self.0.path()).env("BENCH_RESULTS", results)
    }

    fn results(&self) -> Value {
        serde_json::from_slice(&fs::read(self.0.path().join("results.json")).unwrap()).unwrap()
    }

    /// Returns the report of a script that fails on a missed target, which at this size it may.
    #[track_caller]
    fn judged(&self, output: &Output) -> String {
        let report = String::from_utf8_lossy(&output.stdout).into_owned();
        if report.contains("| NO |") {
            output.failure(1, &["a target was missed"]);
        } else {
            output.success();
        }
        assert_eq!(self.results()["failures"], json!([]));
        assert_eq!(fs::read_dir(self.0.path()).unwrap().count(), 1, "more than the results was left behind");
        report
    }

    #[track_caller]
    fn assert_measured(&self, part: &str, measures: &[&str]) {
        let results = self.results();
        for measure in measures {
            assert!(results["samples"][part][measure][0].is_number(), "{part} lacks {measure}: {results:#}");
        }
    }
}

#[tokio::test]
async fn each_protocol_is_measured_against_the_disk_and_drawn() {
    for part in ["grpc", "kafka"] {
        let bench = Bench::new();
        assert!(bench.script("bench", part).run().await.success().contains("The disk baseline is"));
        bench.assert_measured(part, &TRAFFIC);

        let chart = bench.0.path().join("chart.svg");
        bench
            .script("bench", part)
            .arg("chart")
            .arg(bench.0.path().join("results.json"))
            .arg(&chart)
            .run()
            .await
            .success();
        assert!(fs::read_to_string(chart).unwrap().contains("Produce, MB/s"));
    }
}

#[tokio::test]
async fn each_protocol_is_measured_with_tls() {
    for part in ["grpc-tls", "kafka-tls"] {
        let bench = Bench::new();
        bench.script("bench", part).run().await.success();
        bench.assert_measured(part, &TRAFFIC);
    }
}

#[tokio::test]
async fn jetstream_and_a_cold_start_are_measured() {
    let bench = Bench::new();
    let report = bench.script("bench", "jetstream,start").run().await.success();
    assert!(report.contains("nats-server v") && report.contains("does not fsync"), "{report}");
    bench.assert_measured("jetstream", &["produce", "cpu"]);
    bench.assert_measured("start", &["seconds"]);
}

#[tokio::test]
async fn both_protocols_are_compared_with_apache_kafka() {
    let bench = Bench::new();
    // It starts nine Java virtual machines, most of them in turn.
    let report = bench.script("bench", "versus").env("BENCH_WARM_UPS", "0").run_within(5 * PATIENCE).await.success();
    assert!(report.contains("| Apache Kafka, `flush.messages=1` | Ratios to Kafka |"), "{report}");
    for part in ["versus-kafka", "versus-grpc", "versus-apache", "versus-apache-flush"] {
        bench.assert_measured(part, &["produce", "produce_small", "consume", "cpu", "client_cpu", "p50", "p99"]);
    }
    assert!(report.contains("| Busy partitions |"), "{report}");
}

/// Any Kafka brokers can stand on the other side, so a second cluster of Flotilla saves starting Java ones.
#[tokio::test]
async fn clusters_that_are_already_running_can_be_compared() {
    let (bench, ours, theirs) = (Bench::new(), Cluster::start(3).await, Cluster::start(3).await);
    let script = bench.script("bench", "versus,transactions").env("BENCH_WARM_UPS", "0");
    let script = script.env("BENCH_BOOTSTRAP", ours.bootstrap()).env("BENCH_KAFKA_BOOTSTRAP", theirs.bootstrap());
    let report = script.run_within(8 * PATIENCE).await.success();
    assert!(report.contains("| 16 | Time to commit, p50, ms |"), "{report}");
    for part in ["transactions-kafka", "transactions-apache"] {
        bench.assert_measured(part, &["rate_1", "commit_p50_1", "whole_p50_1", "rate_16", "commit_p99_16"]);
    }
    for part in ["versus-kafka", "versus-grpc", "versus-apache", "versus-apache-flush"] {
        bench.assert_measured(part, &["produce", "produce_small", "consume", "p99"]);
    }
}

#[tokio::test]
async fn the_kafka_half_takes_any_brokers_and_leaves_them_no_topic() {
    let (bench, cluster) = (Bench::new(), Cluster::start(3).await);
    bench.script("bench", "kafka,partitions").env("BENCH_BOOTSTRAP", cluster.bootstrap()).run().await.success();
    bench.assert_measured("kafka", &["produce", "consume", "p99"]);
    bench.assert_measured("partitions", &["writable"]);
    assert_eq!(cluster.any().cluster().await.unwrap().topics, 0);
}

#[tokio::test]
async fn growth_is_measured_at_ten_times_the_size() {
    let bench = Bench::new();
    for (part, larger, measure) in [
        ("topics", "30 topics", "Create, and write to every partition, s"),
        ("failover", "failover", "idle"),
        ("limits", "limits", "replica_memory"),
        ("grpc-connections", "30 gRPC connections", "Memory that they add to the node, MiB"),
        ("kafka-connections", "30 Kafka connections", "Memory that they add to the node, MiB"),
    ] {
        bench.script("bench-growth", part).run().await.success();
        bench.assert_measured(larger, &[measure]);
    }
}

#[tokio::test]
async fn full_load_is_compared_with_another_binary() {
    let bench = Bench::new();
    let output = bench.script("bench-retention", "full-load").env("BENCH_PREVIOUS_BIN", binary()).run().await;
    let report = bench.judged(&output);
    assert!(report.contains("The disk baseline is"), "{report}");
    for part in ["current", "previous"] {
        bench.assert_measured(part, &["written_per_byte", "produce", "share", "p50", "p99"]);
    }
    bench.assert_measured("current", &["speedup"]);
}

#[tokio::test]
async fn a_soak_is_sampled_on_either_kind_of_small_disk() {
    // Left to itself, the script mounts images if this account may.
    for (kind, described) in [("", "Each node has 512 MiB on"), ("preloaded", "512 MiB on the tests' preloaded disk")] {
        let bench = Bench::new();
        let script = bench.script("bench-retention", "soak").env("BENCH_DISK_KIND", kind);
        let output = TINY_SOAK.into_iter().fold(script, |script, (name, value)| script.env(name, value)).run().await;
        let report = bench.judged(&output);
        assert!(report.contains(described) && report.contains("| Writes refused | 0 | 0 | yes |"), "{report}");
        for node in ["node-1", "node-2", "node-3"] {
            bench.assert_measured(node, &["files", "memory_mib", "free_mib", "soak_written_per_byte"]);
        }
    }
}
