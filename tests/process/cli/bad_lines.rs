//! What `flotilla produce` says and stores when the topic does not take a line.

use std::collections::BTreeSet;

use flotilla_record::partition_for_key;

use super::node_with_topic;
use crate::{
    harness::{Cluster, Running, eventually},
    models::set_schema,
};

const ORDER: &str = r#"{"type": "object", "required": ["id", "customer"]}"#;
const AVRO_ORDER: &str = r#"{"type": "record", "name": "Order", "fields": [
    {"name": "id", "type": "long"}, {"name": "customer", "type": "string"}]}"#;

/// Line `number`, with that number as its key.
fn order(number: u64) -> String {
    format!("{number}={{\"id\": {number}, \"customer\": \"c\"}}\n")
}

async fn stored_lines(cluster: &Cluster, topic: &str, partitions: u32) -> BTreeSet<u64> {
    let mut numbers = BTreeSet::new();
    for partition in 0..partitions {
        let records = cluster.any().read(topic, partition).await.unwrap();
        numbers.extend(records.iter().map(|record| str::from_utf8(record.key()).unwrap().parse::<u64>().unwrap()));
    }
    numbers
}

#[tokio::test]
async fn a_value_that_does_not_fit_stops_it_at_that_line() {
    let cluster = Cluster::start(1).await;
    for (topic, partitions, kind, schema, flags, bad) in [
        ("few", 1, "json", ORDER, "", 3),
        ("many", 4, "json", ORDER, "", 5000),
        ("encoded", 4, "avro", AVRO_ORDER, "--encode", 3000),
    ] {
        cluster.create_topic(topic, partitions).await;
        set_schema(&cluster, &format!("{topic} --type {kind}"), schema).await.success();
        let line = |number| if number == bad { format!("{bad}={{\"id\": 0}}\n") } else { order(number) };
        let produce = cluster.cli(&format!("produce {topic} --key-separator = {flags}"));
        let output = produce.stdin(String::from_iter((1..2 * bad).map(line))).run().await;

        let account = format!("{} records acknowledged. Nothing from line {bad} on was sent.", bad - 1);
        output.failure(1, &[&format!("error: line {bad}: "), "customer", &account]);
        assert!(stored_lines(&cluster, topic, partitions).await.into_iter().eq(1..bad), "{topic}");
    }
}

#[tokio::test]
async fn a_blank_line_is_skipped_where_values_are_json() {
    let cluster = Cluster::start(1).await;
    let good = r#"{"id": 1, "customer": "c"}"#;
    for (kind, schema, flags) in [("json", ORDER, ""), ("avro", AVRO_ORDER, "--encode")] {
        cluster.create_topic(kind, 1).await;
        set_schema(&cluster, &format!("{kind} --type {kind}"), schema).await.success();
        let lines = format!("\n{good}\r\n \t\r\n{good}\n\n");
        cluster.cli(&format!("produce {kind} {flags}")).stdin(lines).run().await.success();
        assert_eq!(cluster.any().read(kind, 0).await.unwrap().len(), 2, "{kind}");
    }
}

#[tokio::test]
async fn a_record_that_the_topics_settings_rule_out_stops_it_at_that_line() {
    let cluster = Cluster::start(1).await;
    for (topic, setting, bad, why) in [
        ("compacted", ("cleanup.policy", "compact"), r#"{"value": "v"}"#, "no key"),
        ("timely", ("message.timestamp.before.max.ms", "1h"), r#"{"value": "v", "timestamp": 5}"#, "before.max.ms"),
    ] {
        cluster.create_topic_on(topic, &[1], &[setting]).await;
        let good = |key| format!("{{\"key\": \"{key}\", \"value\": \"v\"}}\n");
        let lines = format!("{}{}{bad}\n{}", good(1), good(2), good(4));
        let output = cluster.cli(&format!("produce {topic} --format json")).stdin(lines).run().await;
        output.failure(1, &["error: line 3: ", why, "2 records acknowledged"]);
        assert!(stored_lines(&cluster, topic, 1).await.into_iter().eq(1..3), "{topic}");
    }
}

#[tokio::test]
async fn after_a_refusal_by_the_cluster_it_says_which_lines_are_stored() {
    let cluster = node_with_topic(2).await;
    let mut produce = Running::start(cluster.cli("produce t --key-separator ="));
    produce.feed(&order(1)).await;
    eventually("the first line is stored", async || stored_lines(&cluster, "t", 2).await.len() == 1).await;
    set_schema(&cluster, "t --type json", ORDER).await.success();

    let partition = |number: u64| partition_for_key(number.to_string().as_bytes(), 2);
    assert!((2..=9).any(|number| partition(number) != partition(6)));
    produce
        .feed(&String::from_iter((2..=9).map(|number| if number == 6 { "6={}\n".into() } else { order(number) })))
        .await;

    let output = produce.finish().await;
    let stored = stored_lines(&cluster, "t", 2).await;
    output.failure(1, &["error: line 6: ", &format!("{} records acknowledged", stored.len())]);
    let listed = output.stderr.lines().find_map(|line| line.strip_prefix("Not stored: ")).unwrap();
    let runs = listed.trim_start_matches(|c: char| !c.is_ascii_digit()).split(", ");
    let refused = runs.flat_map(|run| {
        let (first, last) = run.split_once(" to ").unwrap_or((run, run));
        first.parse::<u64>().unwrap()..=last.parse().unwrap()
    });
    assert!(refused.eq((1..=9).filter(|number| !stored.contains(number))), "{}", output.stderr);
}
