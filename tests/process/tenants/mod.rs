//! Tenants, their quotas and defaults, and the files that declare them.

mod admins;
mod levels;
mod losses;
pub mod plans;
mod quotas;
mod shares;
mod transactions;

use serde_json::Value;

use crate::harness::{Cluster, Output};

async fn run(cluster: &Cluster, arguments: &str) -> Output {
    cluster.cli(arguments).run().await
}

async fn json(cluster: &Cluster, arguments: &str) -> Value {
    serde_json::from_str(&run(cluster, &format!("{arguments} --output json")).await.success()).unwrap()
}

/// The `name` of each item of a list.
fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}
