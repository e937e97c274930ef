//! The `flotilla` command line, as a user meets it.

mod bad_lines;
mod cluster;
mod consume;
mod dev;
mod encodings;
mod general;
mod group;
mod json_records;
mod kafka_topics;
mod losses;
mod pipes;
mod produce;
mod serve;
mod terminal;
mod topic;
mod transaction;

use serde_json::Value;

use crate::harness::{Cli, Cluster, binary};

/// A single node with one topic, `t`, which is enough for whatever does not involve replicas.
async fn node_with_topic(partitions: u32) -> Cluster {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("t", partitions).await;
    cluster
}

/// A shell script, with `flotilla` on its path and aimed at `bootstrap`. A pipeline fails if any part of it does.
fn shell(bootstrap: &str, script: &str) -> Cli {
    let path = format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    Cli::new("bash")
        .args(["-o", "pipefail", "-c", script])
        .env("PATH", path)
        .env("FLOTILLA_BOOTSTRAP_SERVER", bootstrap)
}

async fn json(command: Cli) -> Value {
    serde_json::from_str(&command.run().await.success()).unwrap()
}

async fn json_lines(command: Cli) -> Vec<Value> {
    command.run().await.success().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Asserts that each of `rows` is a line of `table`, however its columns are padded.
#[track_caller]
pub fn assert_rows(table: &str, rows: &[&str]) {
    for row in rows {
        let found = table.lines().any(|line| line.split_whitespace().eq(row.split_whitespace()));
        assert!(found, "{row:?} is missing from:\n{table}");
    }
}
