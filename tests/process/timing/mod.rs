//! Slow nodes, slow disks, wrong clocks, and nodes that the operator has set aside.

mod clocks;
mod maintenance;
mod slow_disk;
mod slowness;

use serde_json::{Value, json};

use crate::{
    console::{http_flag, monitoring::test_alerts},
    harness::{Cluster, eventually},
};

/// Three nodes with consoles, whose disks and clocks can go wrong.
pub async fn start() -> Cluster {
    let cluster = Cluster::plan(3).with_faulty_disks();
    let flag = http_flag(&cluster);
    cluster.with_flags(&flag).launch().await
}

async fn run(cluster: &Cluster, arguments: &str) -> String {
    cluster.cli(arguments).run().await.success()
}

/// Waits until `cluster status` has this phrase, and returns how it describes a node in JSON.
async fn status_says(cluster: &Cluster, phrase: &str, node: usize) -> Value {
    eventually(&format!("the status says {phrase:?}"), async || {
        let text = run(cluster, "cluster status").await;
        if text.contains(phrase) { Ok(()) } else { Err(text) }
    })
    .await;
    let json: Value = serde_json::from_str(&run(cluster, "cluster status --output json").await).unwrap();
    json["nodes"][node - 1].clone()
}

#[tokio::test]
async fn the_alerts_name_the_node_that_is_slow_has_a_wrong_clock_or_was_left_in_maintenance() {
    for (metric, value, alert) in [
        ("disk_slow", 1, "SlowDisk"),
        ("clock_skew_seconds", 3600, "ClockIsWrong"),
        ("in_maintenance", 1, "MaintenanceLeftOn"),
    ] {
        let series = |node, value| json!({"series": format!("flotilla_{metric}{{instance=\"{node}\"}}"), "values": format!("{value}x1500")});
        let firing = format!("count by (instance) (ALERTS{{alertname=\"Flotilla{alert}\", alertstate=\"firing\"}})");
        let expected = json!([{"labels": "{instance=\"unwell\"}", "value": 1}]);
        test_alerts(json!({
            "interval": "1m",
            "input_series": [series("unwell", value), series("well", 0)],
            "promql_expr_test": [{"expr": firing, "eval_time": "1441m", "exp_samples": expected}],
        }))
        .await;
    }
}
