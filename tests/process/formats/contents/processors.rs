//! Two processors: `halfway` is paused in the middle of a plan, and `totals` runs with a user's rights.

use std::ops::Range;

use flotilla_record::partition_for_key;
use serde_json::{Value, json};

use super::access::folder_of;
use crate::{
    formats::{nodes::Nodes, shown::Shown},
    harness::{eventually, keyed, record},
};

/// The input of the unfinished plan, and the input that follows it.
const PLANNED: Range<u64> = 0..8;
const UNPLANNED: Range<u64> = 8..12;

const TOTALS: &str = "acme/shop/checkout/totals";
const ORDERS: &str = "acme/shop/checkout/tracking.orders.json";

/// It leaves node 3 stopped.
pub async fn write_early(nodes: &mut Nodes) {
    let topics = "--from tracking.orders.json --to etl.totals.json --dead-letter logging.failures.json";
    let expressions = "--filter value.price>10 --map {'total':value.price*2} --key value.customer";
    nodes.run(&folder_of("checkout"), &format!("processor create totals {topics} {expressions}")).await;
    pass_three_orders(nodes, 1).await;
    strand_a_plan(nodes).await;
}

/// Node 3 alone holds partition 1 of the target. While it is down, only the output for partition 0 can be written.
async fn strand_a_plan(nodes: &mut Nodes) {
    nodes.admin("kafka-topics --create --topic halfway-in --replica-assignment 1:2:3").await;
    nodes.admin("kafka-topics --create --topic halfway-out --replica-assignment 2,3").await;
    nodes.wait_for_preferred_leaders().await;
    produce_numbers(nodes, PLANNED).await;
    nodes.cluster.kill(3);
    nodes.admin("processor create halfway --from halfway-in --to halfway-out --map {'n':value.n,'map':1}").await;
    let has_begun = async || nodes.grpc(2).offsets("halfway-out").await.is_ok_and(|(_, end)| end > 0);
    eventually("partition 0 has its share of the plan", has_begun).await;
    nodes.admin("processor pause halfway").await;
    // A plan keeps the expressions that it was made with, so each output will say whether it came from the stored plan.
    nodes.admin("processor update halfway --map {'n':value.n,'map':2}").await;
}

pub async fn write_late(nodes: &Nodes) {
    tokio::join!(produce_numbers(nodes, UNPLANNED), pass_three_orders(nodes, 2));
}

/// The plan's output is in one partition and not in the other, and the position is still before its input.
pub fn assert_shown_as_intended(shown: &Shown) {
    assert_eq!(shown.answer("flotilla processor describe halfway")["partitions"][0]["position"], 0);
    let (delivered, owed): (Vec<_>, Vec<_>) = outputs_of(PLANNED).into_iter().partition(|output| output.0 == 0);
    assert!(!delivered.is_empty() && !owed.is_empty());
    assert_eq!(outputs_in(shown.list("flotilla consume halfway-out")), delivered);
}

pub async fn write_on(nodes: &Nodes) {
    nodes.admin("processor resume halfway").await;
    pass_three_orders(nodes, 3).await;
    wait_until_idle(nodes).await;
    assert_eq!(
        outputs_in(&nodes.consume("halfway-out").await),
        outputs_of(PLANNED.start..UNPLANNED.end),
        "the processor did not finish its stored plan exactly once"
    );
}

pub async fn wait_until_idle(nodes: &Nodes) {
    eventually("the processors have no lag", async || match nodes.json("processor list").await {
        Value::Array(processors) if processors.iter().all(|processor| processor["lag"] == 0) => Ok(()),
        other => Err(other.to_string()),
    })
    .await;
}

/// Gives `totals` an order to write, one to filter out and one that fails, for the `round`th time.
async fn pass_three_orders(nodes: &Nodes, round: u64) {
    let orders = [r#"{"customer":"ann","price":25}"#, r#"{"customer":"bob","price":5}"#, r#"{"customer":"cy"}"#];
    nodes.grpc(1).produce(ORDERS, orders.map(record)).await.unwrap();
    let counts = eventually("the orders are processed", async || {
        let mut processor = nodes.json(&format!("processor describe {TOTALS}")).await;
        if processor["lag"] == 0 { Ok(processor["counts"].take()) } else { Err(processor.to_string()) }
    })
    .await;
    assert_eq!(["written", "filtered", "dead_lettered"].map(|name| &counts[name]), [round; 3], "{counts}");
}

async fn produce_numbers(nodes: &Nodes, numbers: Range<u64>) {
    let records = numbers.map(|n| keyed(n.to_string(), json!({ "n": n }).to_string()));
    nodes.grpc(1).produce("halfway-in", records).await.unwrap();
}

/// What `halfway` must make of these inputs: the partition and value of each output, by partition and offset.
fn outputs_of(numbers: Range<u64>) -> Vec<(u64, Value)> {
    let output = |n: u64| {
        let map = if PLANNED.contains(&n) { 1 } else { 2 };
        (u64::from(partition_for_key(n.to_string().as_bytes(), 2)), json!({ "n": n, "map": map }))
    };
    let mut outputs = Vec::from_iter(numbers.map(output));
    outputs.sort_by_key(|(partition, _)| *partition);
    outputs
}

fn outputs_in(records: &[Value]) -> Vec<(u64, Value)> {
    let value = |record: &Value| serde_json::from_str(record["value"].as_str().unwrap()).unwrap();
    records.iter().map(|record| (record["partition"].as_u64().unwrap(), value(record))).collect()
}
