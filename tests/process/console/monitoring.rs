//! Metrics, health checks and JSON logs, and the rules and dashboard in `deploy/` that rest on them.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};

use super::{assert_has, console, http::get, http_flag, run, start};
use crate::{
    access::secured::Secured,
    harness::{Cli, Cluster, eventually, repository},
};

async fn scrape(cluster: &Cluster, node: u32) -> String {
    get(&format!("{}/metrics", console(cluster, node).await)).expect(200).await
}

/// Has Prometheus run one of its rule tests against `deploy/alerts.yml`.
pub async fn test_alerts(test: Value) {
    let folder = tempfile::tempdir().unwrap();
    let file = json!({"rule_files": [repository().join("deploy/alerts.yml")], "tests": [test]});
    fs::write(folder.path().join("test.yml"), file.to_string()).unwrap();
    Cli::new("promtool").words("test rules test.yml").current_dir(&folder).run().await.success();
}

fn value(metrics: &str, series: &str) -> Option<f64> {
    metrics
        .lines()
        .find_map(|line| line.strip_prefix("flotilla_")?.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

pub async fn reaches(cluster: &Cluster, node: u32, series: &str, expected: f64) {
    eventually(&format!("{series} is {expected}"), async || {
        let found = value(&scrape(cluster, node).await, series);
        if found == Some(expected) { Ok(()) } else { Err(found) }
    })
    .await;
}

pub async fn total(cluster: &Cluster, series: &str) -> f64 {
    let mut sum = 0.0;
    for node in cluster.up() {
        sum += value(&scrape(cluster, node).await, series).unwrap_or(0.0);
    }
    sum
}

fn metrics_in(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| word.starts_with("flotilla_")).collect()
}

#[tokio::test]
async fn metrics_and_health_follow_traffic_and_faults() {
    let mut cluster = start(3).await;
    cluster.create_topic("orders", 3).await;
    run(&cluster, "produce orders", "record\n".repeat(100)).await;
    run(&cluster, "consume orders --from-beginning --until-end", "").await;
    assert_eq!(total(&cluster, "produced_records_total").await, 100.0);
    assert_eq!(total(&cluster, r#"topic_consumed_records_total{topic="default/default/default/orders"}"#).await, 100.0);
    assert!(total(&cluster, "produced_bytes_total").await > 0.0);
    for histogram in ["produce", "fetch", "fsync"] {
        assert!(total(&cluster, &format!("{histogram}_duration_seconds_bucket{{le=\"+Inf\"}}")).await > 0.0);
        assert!(total(&cluster, &format!("{histogram}_duration_seconds_sum")).await > 0.0);
    }
    // With one replica, the coordinator may have to ask another node for the end.
    for node in cluster.ids() {
        let topic = format!("on-{node}");
        cluster.create_topic_on(&topic, &[node], &[]).await;
        run(&cluster, &format!("produce {topic}"), "a\nb\n").await;
        run(&cluster, &format!("group reset a\"b --topic {topic} --to earliest"), "").await;
    }
    // In a new cluster, the coordinators' logs may still be moving to their preferred leaders.
    eventually("the group's lag is reported", async || {
        let lag = total(&cluster, r#"group_lag_records{group="default/default/default/a\"b"}"#).await;
        if lag == 6.0 { Ok(()) } else { Err(lag) }
    })
    .await;
    reaches(&cluster, 1, r#"partitions{state="in_sync"}"#, 6.0).await;
    let url = console(&cluster, 1).await;
    let in_sync = format!("{url}/readyz?in-sync");
    eventually("the coordinators' logs are in sync too", async || get(&in_sync).send().await.status == 200).await;

    cluster.wait_settled("orders").await;
    let elections =
        total(&cluster, "elections_total").await - value(&scrape(&cluster, 3).await, "elections_total").unwrap();
    cluster.kill(3);
    reaches(&cluster, 1, r#"partitions{state="under_replicated"}"#, 3.0).await;
    reaches(&cluster, 1, r#"partitions{state="leaderless"}"#, 1.0).await;
    reaches(&cluster, 1, r#"nodes{state="down"}"#, 1.0).await;
    assert!(total(&cluster, "elections_total").await > elections);

    cluster.kill(2);
    reaches(&cluster, 1, "has_quorum", 0.0).await;
    assert_has(&get(&format!("{url}/readyz")).expect(503).await, &["majority"]);
    get(&format!("{url}/healthz")).expect(200).await;
}

#[tokio::test]
async fn a_node_that_waits_for_its_cluster_is_alive_and_not_ready_and_logs_json() {
    let cluster = Cluster::plan(2);
    let flags = format!("{} --log-format JSON", http_flag(&cluster));
    let mut cluster = cluster.with_flags(&flags);
    cluster.spawn(1);
    let url = console(&cluster, 1).await;
    get(&format!("{url}/healthz")).expect(200).await;
    assert_has(&get(&format!("{url}/readyz")).expect(503).await, &["starting"]);
    assert_has(&get(&url).expect(503).await, &["waits for every node"]);
    reaches(&cluster, 1, "ready", 0.0).await;
    cluster.spawn(2);
    reaches(&cluster, 1, "ready", 1.0).await;

    let second_copy = cluster.serve(1).run().await;
    assert_eq!(second_copy.code, Some(1));
    let log = cluster.log(1) + &second_copy.stderr;
    let events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    let joined = events.iter().find(|event| event["message"] == "joined the cluster").unwrap();
    assert_eq!([&joined["level"], &joined["node"]], ["INFO", "1"]);
    assert_eq!(events.last().unwrap()["level"], "ERROR");
}

#[tokio::test]
async fn the_rules_the_dashboard_and_the_manual_name_real_metrics_and_tls_hides_names() {
    let secured = Secured::plan(Cluster::plan(1)).await;
    let flag = http_flag(&secured.cluster);
    let mut secured = secured.with_flags(&flag).launch().await;
    let prepare = async |secured: &Secured| {
        secured.cli("tls/admin", "produce hush/hush/hush/hush").stdin("a\n").run().await.success();
        secured.admin("group reset hush --topic hush/hush/hush/hush --to earliest").await;
        get(&format!("{}/metrics", console(&secured.cluster, 1).await.replace("https", "http"))).expect(200).await
    };
    secured.admin("tenant create hush --storage-quota 2GB").await;
    secured.admin("topic create hush/hush/hush/hush").await;
    secured.admin("topic create hush/hush/hush/copy").await;
    secured.admin("processor create hush --from hush/hush/hush/hush --to hush/hush/hush/copy").await;
    let nameless = prepare(&secured).await;
    assert!(!nameless.contains("hush"), "{nameless}");
    assert_eq!([value(&nameless, "group_lag_records"), value(&nameless, "tenant_quota_bytes")], [Some(1.0), Some(2e9)]);

    secured.cluster.kill(1);
    let secured = secured.with_flags(&format!("{flag} --metrics-names")).launch().await;
    let named = prepare(&secured).await;
    assert_eq!(value(&named, r#"tenant_quota_bytes{tenant="hush"}"#), Some(2e9));
    Cli::new("promtool").args(["check", "metrics"]).stdin(named.clone()).run().await.success();

    let read = |path| fs::read_to_string(repository().join(path)).unwrap();
    let (rules, dashboard) = (read("deploy/alerts.yml"), read("deploy/grafana-dashboard.json"));
    // Only a sample shows that a metric exists. Its declaration does not.
    let samples = |metrics: &str| metrics.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("\n");
    for (text, samples) in [(&rules, samples(&nameless)), (&dashboard, samples(&named))] {
        assert!(metrics_in(text).len() > 10);
        assert_eq!(Vec::from_iter(metrics_in(text).difference(&metrics_in(&samples))), [&""; 0]);
        for selector in text.replace("\\\"", "\"").split([',', '{', '}', ' ']) {
            let is_fixed = selector.starts_with("state=\"") || selector.starts_with("keeping=\"");
            assert!(!is_fixed || samples.contains(selector), "no series has {selector}");
        }
    }
    let declared: String = named.lines().filter(|line| line.starts_with("# TYPE")).collect::<Vec<_>>().join("\n");
    assert_eq!(metrics_in(&read("docs/monitoring.md")), metrics_in(&declared));

    // Prometheus parses the dashboard's queries too, when they are given to it as rules.
    let dashboard: Value = serde_json::from_str(&dashboard.replace("$__rate_interval", "1m")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|it| it["targets"].as_array().unwrap());
    let queries: Vec<_> =
        (0..).zip(targets).map(|(n, it)| json!({"record": format!("query{n}"), "expr": it["expr"]})).collect();
    fs::write(secured.path("queries.yml"), json!({"groups": [{"name": "dashboard", "rules": queries}]}).to_string())
        .unwrap();
    let files = [secured.path("queries.yml"), repository().join("deploy/alerts.yml")];
    Cli::new("promtool").args(["check", "rules"]).args(files).run().await.success();
}
