//! Slow nodes, slow disks, wrong clocks, and nodes that the operator has set aside.

mod clocks;
mod maintenance;
mod slow_disk;
mod slowness;

use serde_json::Value;

use crate::{
    console::http_flag,
    harness::{Cluster, eventually},
};

/// Three nodes with consoles, whose disks and clocks can go wrong.
async fn start() -> Cluster {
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
