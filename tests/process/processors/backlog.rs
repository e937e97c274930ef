//! A processor that needs a person says so, and so does one whose input was deleted.

use flotilla_proto::v1::trim_partition_request::Before;

use super::*;
use crate::{
    console::{
        attention::{assert_needs_attention, wait_until_nothing_is_needed},
        console,
        http::get,
        http_flag,
        monitoring::test_alerts,
    },
    harness::record,
};

async fn start() -> Cluster {
    let cluster = Cluster::plan(1);
    let flag = http_flag(&cluster);
    let cluster = cluster.with_flags(&flag).launch().await;
    cluster.create_topic("in", 1).await;
    cluster.create_topic("out", 1).await;
    cluster
}

async fn reaches(cluster: &Cluster, metric: &str, value: u64) {
    let url = format!("{}/metrics", console(cluster, 1).await);
    let line = format!("flotilla_processor_{metric}{{processor=\"default/default/default/p\"}} {value}\n");
    eventually(&line, async || get(&url).expect(200).await.contains(&line)).await;
}

#[tokio::test]
async fn the_status_and_the_metrics_show_a_processor_that_is_blocked_or_stopped() {
    let cluster = start().await;
    cluster.any().produce("in", ["1", "plain", "2"].map(record)).await.unwrap();
    processor(&cluster, "create p --from in --to out --filter value>0", &[]).await.success();
    reaches(&cluster, "blocked", 1).await;
    reaches(&cluster, "lag_records", 2).await;
    assert_needs_attention(&cluster, 1, "processor", &["default/default/default/p is blocked"]).await;
    processor(&cluster, "pause p", &[]).await.success();
    reaches(&cluster, "blocked", 0).await;
    wait_until_nothing_is_needed(&cluster).await;
    processor(&cluster, "update p --filter true", &[]).await.success();
    processor(&cluster, "resume p", &[]).await.success();
    reaches(&cluster, "lag_records", 0).await;
    reaches(&cluster, "blocked", 0).await;
    cluster.cli("topic delete out --yes").run().await.success();
    reaches(&cluster, "blocked", 1).await;
}

#[tokio::test]
async fn the_alerts_fire_for_a_blocked_processor_and_for_missed_records() {
    let series =
        |metric, values| json!({"series": format!("flotilla_processor_{metric}{{processor=\"p\"}}"), "values": values});
    let firing = |time, alert| {
        let expr = format!("count(ALERTS{{alertname=\"FlotillaProcessor{alert}\", alertstate=\"firing\"}})");
        json!({"expr": expr, "eval_time": time, "exp_samples": [{"labels": "{}", "value": 1}]})
    };
    let test = json!({
        "interval": "1m",
        "input_series": [series("blocked", "1x30"), series("missed_records", "0x20 5x10")],
        "promql_expr_test": [firing("5m", "Blocked"), firing("25m", "MissedRecords")],
    });
    test_alerts(test).await;
}

#[tokio::test]
async fn input_that_is_deleted_unread_is_counted_at_once() {
    let cluster = start().await;
    processor(&cluster, "create p --from in --to out", &[]).await.success();
    processor(&cluster, "pause p", &[]).await.success();
    // The new source is a log that the processor has never run on.
    cluster.cli("topic delete in --yes").run().await.success();
    cluster.create_topic("in", 1).await;
    cluster.any().produce("in", numbered(0..5)).await.unwrap();
    cluster.any().trim("in", Before::Offset(3)).await.unwrap();

    once(&cluster, "p", |it| it.lag == Some(2) && it.counts.is_some_and(|counts| counts.missed == 3)).await;
    reaches(&cluster, "missed_records", 3).await;
    assert!(processor(&cluster, "list", &[]).await.stderr.contains("p has missed 3 records"));
    processor(&cluster, "resume p", &[]).await.success();
    assert_eq!(drained(&cluster, "p").await, ProcessorCounts { written: 2, missed: 3, ..Default::default() });
    assert!(cluster.log(1).contains("lost records before they were processed"));
}

#[tokio::test]
async fn a_paused_processor_whose_input_is_being_deleted_needs_attention() {
    let cluster = start().await;
    processor(&cluster, "create p --from in --to out", &[]).await.success();
    cluster.any().produce("in", numbered(0..1)).await.unwrap();
    drained(&cluster, "p").await;
    processor(&cluster, "pause p", &[]).await.success();
    cluster.any().produce("in", numbered(1..5)).await.unwrap();
    wait_until_nothing_is_needed(&cluster).await;

    cluster.any().trim("in", Before::Offset(3)).await.unwrap();
    assert_needs_attention(&cluster, 1, "processor", &["default/default/default/p is losing input"]).await;
}
