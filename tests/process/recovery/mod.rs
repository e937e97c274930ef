//! Going on after nodes are lost for good.

mod copies;
mod divergence;
mod emptied;
mod fencing;
mod interrupted;
mod offline;
mod online;
mod stale;

use std::{ops::Range, path::Path};

use flotilla_proto::v1::DescribeGroupRequest;

use crate::harness::{Cli, Cluster, eventually};

/// The numbers in a range, a line each.
fn lines(numbers: Range<u32>) -> String {
    numbers.map(|number| format!("{number}\n")).collect()
}

async fn copy(from: &Path, to: &Path) {
    Cli::new("cp").args(["--archive", "--no-target-directory"]).args([from, to]).run().await.success();
}

async fn produce(cluster: &Cluster, topic: &str, numbers: Range<u32>) {
    cluster.cli(&format!("produce {topic}")).stdin(lines(numbers)).run().await.success();
}

async fn consume(cluster: &Cluster, flags: &str) -> String {
    cluster.cli(&format!("consume {flags}")).run().await.success()
}

/// The group's position in the first partition that it has one in.
async fn committed(cluster: &Cluster, group: &str) -> Option<u64> {
    let request = DescribeGroupRequest { name: group.into() };
    let described =
        eventually("the group is served", async || cluster.any().groups().describe_group(request.clone()).await);
    described.await.into_inner().partitions[0].committed
}
