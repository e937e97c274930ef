//! What a node may use, whatever its clients and topics ask for: descriptors, memory, and work for each change.

mod memory;
mod open_files;
mod topics;

use flotilla_proto::v1::CreateTopicRequest;
use futures::{StreamExt, stream};

use crate::{
    console::{http_flag, monitoring::total},
    harness::Cluster,
};

/// A planned cluster with metrics.
fn plan(nodes: u32) -> Cluster {
    let cluster = Cluster::plan(nodes);
    let flag = http_flag(&cluster);
    cluster.with_flags(&flag)
}

/// Summed over the nodes.
async fn metric(cluster: &Cluster, series: &str) -> u64 {
    total(cluster, series).await as u64
}

/// Creates `topic-N`, with one partition, for each of these numbers.
async fn create_topics(cluster: &Cluster, numbers: std::ops::Range<u32>) {
    let grpc = cluster.any();
    let create = async |number| {
        let request = CreateTopicRequest { name: format!("topic-{number}"), ..Default::default() };
        grpc.admin().create_topic(request).await.unwrap();
    };
    stream::iter(numbers).for_each_concurrent(50, create).await;
}
