//! Makes a node catch up from its peers' snapshots. Only the nodes' debug logs show that it did.

use std::env;

use flotilla_base::LogId;
use flotilla_checker::stage::Stage;
use flotilla_client::{ConsumerOptions, Event, Message, ProducerOptions};
use flotilla_proto::v1::{CreateTopicRequest, Replicas};
use futures::future::join_all;

use super::{Rounds, leaders::write_to_controller, recover};
use crate::harness::{Cluster, eventually, promptly};

/// The messages of both releases that are looked for. Each is followed by the id of a log.
const COMPACTED: &str = "compacted log=";
const PURGED: &str = "purged log=";
const INSTALLED: &str = "installed a snapshot log=";

/// The keys and values that are written to a compacted topic. All but the first record survive.
const TABLE: [(&str, &str); 3] = [("a", "superseded"), ("b", "kept"), ("a", "latest")];
/// Several times the entries between two snapshots of the controller.
const MAX_WRITES: usize = 4096;
const CONCURRENT_WRITES: usize = 64;

/// It names no module, since those may differ between the releases.
pub fn log_filter() -> String {
    env::var("FLOTILLA_LOG").unwrap_or_else(|_| "info,openraft=off".into()) + ",flotilla=debug"
}

/// Wipes a node after its peers have purged the logs of the controller and of a compacted topic. The node must install
/// a snapshot of each, and then serve that topic. The admin workload's trimmed topics come by snapshot too.
pub async fn wipe_and_refill(rounds: &mut Rounds<'_>, node: u32) {
    let (stage, cluster) = (rounds.stage, &mut rounds.target.cluster);
    stage.say(&format!("wiping node {node} once its peers have snapshots"));
    let (table, peers) = (format!("table-of-{node}"), cluster.others(node));
    let (table_log, ()) =
        tokio::join!(make_table(stage, cluster, &table, node), force_controller_snapshots(stage, cluster, &peers));
    for peer in peers {
        wait_until_logged(cluster, peer, PURGED, table_log).await;
    }

    stage.wait_healthy().await;
    cluster.wipe(node);
    recover(rounds).await;

    let cluster = &rounds.target.cluster;
    wait_until_logged(cluster, node, INSTALLED, LogId::CONTROLLER).await;
    wait_until_logged(cluster, node, INSTALLED, table_log).await;
    cluster.wait_settled(&table).await;
    assert_eq!(promptly(&table, read(stage, &table)).await, ["kept", "latest"], "what node {node} has of {table}");
    promptly("the table's deletion", stage.client.delete_topic(&table)).await.unwrap();
}

/// Fills a compacted topic whose preferred leader is `leader`, and returns the id of its log.
async fn make_table(stage: &Stage, cluster: &Cluster, name: &str, leader: u32) -> LogId {
    let earlier = logs_after(COMPACTED, cluster, leader);
    let settings = [("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0")];
    let request = CreateTopicRequest {
        name: name.into(),
        assignment: vec![Replicas { nodes: [vec![leader], cluster.others(leader)].concat() }],
        settings: settings.map(|(name, value)| (name.into(), value.into())).into(),
        ..Default::default()
    };
    promptly(name, stage.client.create_topic(request)).await.unwrap();
    let producer = promptly(name, stage.client.producer(name, ProducerOptions::default())).await.unwrap();
    for (key, value) in TABLE {
        drop(producer.send(Message::new(value).key(key)).await.unwrap());
    }
    producer.flush().await.unwrap();
    eventually(&format!("node {leader} logs {COMPACTED:?} for {name}"), async || {
        logs_after(COMPACTED, cluster, leader).into_iter().find(|log| !earlier.contains(log))
    })
    .await
}

/// Writes until each of the `nodes` has made a snapshot of the controller, with the release that it runs now.
async fn force_controller_snapshots(stage: &Stage, cluster: &Cluster, nodes: &[u32]) {
    let purges = |node| logs_after(PURGED, cluster, node).into_iter().filter(|&log| log == LogId::CONTROLLER).count();
    let earlier = Vec::from_iter(nodes.iter().map(|&node| (node, purges(node))));
    // On a busy machine, all these writes together take longer than one wait may.
    for _ in 0..MAX_WRITES / CONCURRENT_WRITES {
        join_all((0..CONCURRENT_WRITES).map(|_| write_to_controller(stage))).await;
        if earlier.iter().all(|&(node, count)| purges(node) > count) {
            return;
        }
    }
    panic!("after {MAX_WRITES} writes, not all of the nodes {nodes:?} have logged {PURGED:?} for the controller");
}

async fn read(stage: &Stage, topic: &str) -> Vec<String> {
    let options = ConsumerOptions { until_end: true, ..Default::default() };
    let (mut consumer, mut values) = (stage.client.consumer(topic, options).await.unwrap(), Vec::new());
    while let Some(Event::Record(consumed)) = consumer.next().await.unwrap() {
        values.push(String::from_utf8_lossy(&consumed.record.value.unwrap_or_default()).into_owned());
    }
    values
}

async fn wait_until_logged(cluster: &Cluster, node: u32, message: &str, log: LogId) {
    let condition = format!("node {node} logs \"{message}{log}\"");
    eventually(&condition, async || logs_after(message, cluster, node).contains(&log)).await;
}

/// The log that is named each time that a node has logged `message` since it started.
fn logs_after(message: &str, cluster: &Cluster, node: u32) -> Vec<LogId> {
    let id = |rest: &str| u64::from_str_radix(rest.split_whitespace().next()?, 16).ok().map(LogId);
    cluster.log(node).split(message).skip(1).filter_map(id).collect()
}
