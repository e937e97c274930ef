//! Event processors.

mod backlog;
mod commands;
mod failures;
mod identity;
mod retries;
mod rights;
mod tenants;
mod values;

use std::ops::Range;

use flotilla_proto::v1::{
    DescribeProcessorRequest, Processor, ProcessorCounts, Record, processors_client::ProcessorsClient,
};
use serde_json::{Value, json};

use crate::harness::{Cluster, Output, eventually, keyed};

/// Runs `processor` with these arguments, which are split at spaces, and then with these, which are not.
async fn processor(cluster: &Cluster, arguments: &str, whole: &[&str]) -> Output {
    cluster.cli(&format!("processor {arguments}")).args(whole).run().await
}

async fn once(cluster: &Cluster, name: &str, condition: impl Fn(&Processor) -> bool) -> Processor {
    eventually(&format!("processor {name} gets there"), async || {
        let request = DescribeProcessorRequest { name: name.into() };
        let answer = ProcessorsClient::new(cluster.any().channel()).describe_processor(request).await;
        match answer.map(|it| it.into_inner().processor.unwrap()) {
            Ok(found) if condition(&found) => Ok(found),
            other => Err(other),
        }
    })
    .await
}

/// Waits until it is through with all that has been produced.
async fn drained(cluster: &Cluster, name: &str) -> ProcessorCounts {
    once(cluster, name, |it| it.lag == Some(0)).await.counts.unwrap()
}

fn key_of(number: u64) -> String {
    format!("key-{}", number % 12)
}

/// `{"n": 0}` and so on, under twelve keys.
fn numbered(numbers: Range<u64>) -> impl Iterator<Item = Record> {
    numbers.map(|n| keyed(key_of(n), json!({ "n": n }).to_string()))
}

async fn read_json(cluster: &Cluster, topic: &str, partition: u32) -> Vec<Value> {
    let records = eventually("the partition is served", async || cluster.any().read(topic, partition).await).await;
    records.iter().map(|record| serde_json::from_slice(record.value()).unwrap()).collect()
}

async fn read_numbers(cluster: &Cluster, topic: &str, partition: u32) -> Vec<u64> {
    read_json(cluster, topic, partition).await.iter().map(|value| value["n"].as_u64().unwrap()).collect()
}
