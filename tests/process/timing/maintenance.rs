//! `flotilla node maintenance`.

use std::time::Duration;

use super::{run, start, status_says};
use crate::{
    console::{
        console,
        http::{get, submit},
        monitoring::reaches,
    },
    harness::{Cluster, Load, eventually, throughout},
};

async fn leaders_on(cluster: &Cluster, node: u32) -> u32 {
    cluster.grpc(2).cluster().await.unwrap().nodes[node as usize - 1].leaders
}

#[tokio::test(flavor = "multi_thread")]
async fn leadership_moves_away_and_stays_away_through_a_restart() {
    let mut cluster = start().await;
    cluster.create_topic("events", 6).await;
    let load = Load::start(&cluster, "events").await;
    assert_eq!(run(&cluster, "node maintenance 1 on").await, "Node 1 is in maintenance, and leads nothing\n");
    assert_eq!(leaders_on(&cluster, 1).await, 0);
    assert_eq!(cluster.grpc(1).cluster().await.unwrap().nodes[0].coordinators, 0);
    assert_eq!(status_says(&cluster, "maintenance", 1).await["maintenance"], true);
    reaches(&cluster, 1, "in_maintenance", 1.0).await;

    cluster.terminate(1).await;
    cluster.restart(1).await;
    cluster.wait_healthy().await;
    throughout(Duration::from_secs(4), async || assert_eq!(leaders_on(&cluster, 1).await, 0)).await;

    run(&cluster, "node maintenance 1 OFF").await;
    cluster.wait_settled("events").await;
    assert_eq!(leaders_on(&cluster, 1).await, 2);
    load.finish().await.check(&cluster).await;
}

#[tokio::test]
async fn the_node_goes_on_leading_what_no_other_can_and_the_command_says_so() {
    let cluster = start().await;
    cluster.create_topic_on("alone", &[1], &[]).await;
    cluster.cli("node maintenance 1 on").run().await.failure(1, &["still leads 1 partition"]);
    cluster.any().append("alone", "served").await.unwrap();
    cluster.cli("node maintenance 7 on").run().await.failure(1, &["there is no node 7"]);
    cluster.cli("node maintenance 1 perhaps").run().await.failure(2, &["on", "off"]);
}

#[tokio::test]
async fn the_console_begins_and_ends_it() {
    let cluster = start().await;
    let url = console(&cluster, 1).await;
    for (state, button) in [("on", "End maintenance"), ("off", "Begin maintenance")] {
        submit(&format!("{url}/node/maintenance?id=2&state={state}"), "").expect(303).await;
        let page = async || get(&format!("{url}/node?id=2")).expect(200).await;
        eventually("the page shows it", async || page().await.contains(button)).await;
        assert_eq!(cluster.grpc(1).cluster().await.unwrap().nodes[1].maintenance, state == "on");
    }
}
