//! Many partitions: where they go, and what they cost.

use crate::harness::{Cluster, eventually};

/// How many replicas and leaders each node has.
async fn shares(cluster: &Cluster) -> Vec<(u32, u32)> {
    cluster.any().cluster().await.unwrap().nodes.iter().map(|node| (node.replicas, node.leaders)).collect()
}

#[tokio::test]
async fn the_replicas_and_leaders_of_a_topic_are_spread_evenly() {
    let cluster = Cluster::start(4).await;

    cluster.create_topic("events", 12).await;

    assert_eq!(shares(&cluster).await, [(9, 3); 4]);
}

#[tokio::test]
async fn small_topics_take_turns_at_their_leader() {
    let cluster = Cluster::start(3).await;

    for number in 0..6 {
        cluster.create_topic(&format!("small-{number}"), 1).await;
    }

    assert_eq!(shares(&cluster).await, [(6, 2); 3]);
}

#[tokio::test]
async fn idle_partitions_are_silent_and_still_fail_over() {
    let mut cluster = Cluster::plan(3).proxied().await.launch().await;
    cluster.create_topic("one", 1).await;
    let with_one = cluster.peer_traffic_in_a_second().await.min(cluster.peer_traffic_in_a_second().await);

    cluster.create_topic("many", 200).await;

    // One heartbeat a second to each of their 400 followers would be several times this.
    let allowance = 2 * with_one + 4_000;
    eventually(&format!("the traffic falls to {allowance} bytes a second"), async || {
        let traffic = cluster.peer_traffic_in_a_second().await;
        if traffic <= allowance { Ok(()) } else { Err(traffic) }
    })
    .await;

    cluster.kill(1);
    cluster.wait_settled("many").await;
}
