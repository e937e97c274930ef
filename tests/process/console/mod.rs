//! The HTTP port: the console in headless Chromium, what guards it, and metrics and health checks.

pub mod attention;
mod browser;
mod cluster;
mod groups;
mod guards;
pub mod http;
pub mod logins;
mod losses;
pub mod monitoring;
mod processors;
mod records;
mod refusals;
mod scrub;
mod shares;
mod topics;
mod transactions;
mod upgrade;

use crate::harness::{Cluster, eventually};

/// The flag that gives every node of a cluster a console, on a port of the system's choice.
pub fn http_flag(cluster: &Cluster) -> String {
    format!("--http-listen {}:0", cluster.address(1).ip())
}

/// A healthy cluster whose nodes have consoles.
async fn start(founders: u32) -> Cluster {
    let cluster = Cluster::plan(founders);
    let flag = http_flag(&cluster);
    cluster.with_flags(&flag).launch().await
}

/// The address of a node's console, which it logs.
pub async fn console(cluster: &Cluster, node: u32) -> String {
    let find = |log: String| {
        let line = log.lines().find(|line| line.contains("serving the console"))?;
        Some(line[line.find("http")?..].split(['"', ' ']).next()?.to_owned())
    };
    eventually("the node opens its HTTP port", async || find(cluster.log(node))).await
}

/// Runs a command that must succeed.
async fn run(cluster: &Cluster, arguments: &str, input: impl Into<Vec<u8>>) -> String {
    cluster.cli(arguments).stdin(input).run().await.success()
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}"));
}
