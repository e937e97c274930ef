//! Losing a member, or the coordinator.

use futures::future::join_all;
use kafka_protocol::messages::JoinGroupRequest;

use super::{
    PARTITIONS, cluster_with_events,
    member::{History, Member, wait_for_shares},
    plain::{DIRECT_JOIN, beat, commit, fetch, heartbeat, join, outsider},
};
use crate::{
    harness::{Cluster, Load, eventually},
    kafka::wire::Kafka,
};

#[tokio::test]
async fn killing_a_classic_member_and_its_coordinator_skips_nothing_and_loses_no_commit() {
    kill_mid_stream(&["eager", "cooperative", "kafka-python", "aiokafka"]).await;
}

#[tokio::test]
async fn killing_a_kip_848_member_and_its_coordinator_skips_nothing_and_loses_no_commit() {
    kill_mid_stream(&["kip-848"]).await;
}

/// Both die at once, so that no later commit can hide the loss of the member's last.
async fn kill_mid_stream(clients: &[&str]) {
    let mut cluster = cluster_with_events(3).await;
    let pair = async |client: &&str| {
        let group = group_at(&cluster, 1, client).await;
        let members = [(); 2].map(|()| Member::with(&cluster, client, &[&group, "events"]));
        wait_for_shares(&cluster, &group, &members, &[1, 2]).await;
        members
    };
    let mut pairs = join_all(clients.iter().map(pair)).await;
    let load = Load::start(&cluster, "events").await;
    for member in pairs.iter_mut().flatten() {
        member.wait_until("a commit", |history| !history.committed.is_empty()).await;
    }

    let (doomed, survivors): (Vec<_>, Vec<_>) = pairs.into_iter().map(|[one, other]| (one, other)).unzip();
    let dead = join_all(doomed.into_iter().map(Member::kill)).await;
    cluster.kill(1);
    load.wait_for_progress().await;
    load.finish().await.check(&cluster).await;

    let mut total = 0;
    for partition in 0..PARTITIONS {
        total += cluster.any().read("events", partition).await.unwrap().len();
    }
    for ((client, dead), mut survivor) in clients.iter().zip(dead).zip(survivors) {
        let has_the_rest =
            |history: &History| history.read.len() + dead.read.difference(&history.read).count() == total;
        survivor.wait_until(&format!("{client} has read everything"), has_the_rest).await;
        let is_repeat = |(place, offset): &&_| dead.committed.get(place).is_some_and(|commit| offset < commit);
        assert_eq!(survivor.leave().await.read.iter().find(is_repeat), None, "{client}");
    }
}

/// The name of a group that this node coordinates.
async fn group_at(cluster: &Cluster, node: u32, prefix: &str) -> String {
    let (mut kafka, mut names) = (Kafka::to(cluster, node).await, (0..).map(|number| format!("{prefix}-{number}")));
    let next = async || {
        let name = names.next()?;
        (kafka.coordinator(&name).await == Ok(node)).then_some(name)
    };
    eventually("a group falls to the node", next).await
}

#[tokio::test]
async fn the_next_coordinator_has_the_commits_and_members_and_never_says_otherwise() {
    let mut cluster = cluster_with_events(3).await;
    let (classic, kip_848) = (group_at(&cluster, 1, "classic").await, group_at(&cluster, 1, "kip-848").await);
    let (mut kafka, mut bystander) = (Kafka::to(&cluster, 1).await, Kafka::to(&cluster, 2).await);
    let seat = kafka.found_group(&classic).await;
    assert_eq!(kafka.commit(&commit(&classic, &seat, &[(0, 5)])).await, [0]);
    assert_eq!(bystander.committed(&classic).await, Ok(vec![5, -1, -1]));
    assert_eq!(bystander.call(&fetch(&classic, &[0]), 1).await.topics[0].partitions[0].committed_offset, 5);
    assert_eq!(bystander.call(&heartbeat(&classic, &seat), 4).await.error_code, 16);
    let member = ("member".into(), kafka.call(&beat(&kip_848, &("member".into(), 0)), 1).await.member_epoch);

    cluster.kill(1);
    let mut survivors = [bystander, Kafka::to(&cluster, 3).await];
    let beating = async |node: &mut Kafka| {
        Some(node.call(&beat(&kip_848, &member), 1).await.error_code).filter(|code| ![15, 16].contains(code))
    };
    assert_eq!(first_answer(&mut survivors, beating).await, 0);
    let fetching = async |node: &mut Kafka| Some(node.committed(&classic).await).filter(|found| *found != Err(14));
    assert_eq!(first_answer(&mut survivors, fetching).await, Ok(vec![5, -1, -1]));

    let mut kafka = successor_of_node_1(&cluster, &classic).await;
    assert_eq!(kafka.call(&heartbeat(&classic, &seat), 4).await.error_code, 0);
    eventually("the dead node is unlisted", async || !kafka.brokers().await.contains(&1)).await;
    for group in 0..100 {
        assert_ne!(kafka.coordinator(&group.to_string()).await, Ok(1));
    }
}

async fn successor_of_node_1(cluster: &Cluster, group: &str) -> Kafka {
    let mut kafka = Kafka::to(cluster, 2).await;
    let finding = async || kafka.coordinator(group).await.ok().filter(|node| *node != 1);
    Kafka::to(cluster, eventually("another node coordinates", finding).await).await
}

/// Asks each node in turn, until one does more than send the client elsewhere.
async fn first_answer<T>(nodes: &mut [Kafka], ask: impl AsyncFn(&mut Kafka) -> Option<T>) -> T {
    let next = async || {
        nodes.rotate_left(1);
        ask(&mut nodes[0]).await
    };
    eventually("a node answers", next).await
}

#[tokio::test]
async fn a_coordinator_that_is_cut_off_sends_its_members_elsewhere() {
    let cluster = Cluster::plan(3).proxied().await.launch().await;
    cluster.create_topic("events", PARTITIONS).await;
    let (busy, idle) = (group_at(&cluster, 1, "busy").await, group_at(&cluster, 1, "idle").await);
    let (mut kafka, mut newcomer) = (Kafka::to(&cluster, 1).await, Kafka::to(&cluster, 1).await);
    assert_eq!(kafka.commit(&commit(&idle, &outsider(), &[(0, 5)])).await, [0]);
    let seat = kafka.found_group(&busy).await;
    newcomer.send(&join(&busy), DIRECT_JOIN).await;
    eventually("the newcomer waits", async || kafka.call(&heartbeat(&busy, &seat), 4).await.error_code == 27).await;

    cluster.isolate(1);
    let mut successor = successor_of_node_1(&cluster, &idle).await;
    eventually("it commits", async || successor.commit(&commit(&idle, &outsider(), &[(0, 6)])).await == [0]).await;

    assert_eq!(kafka.committed(&idle).await, Err(14));
    assert_eq!(kafka.call(&fetch(&idle, &[0]), 1).await.topics[0].partitions[0].error_code, 14);
    assert!(matches!(kafka.commit(&commit(&idle, &outsider(), &[(0, 7)])).await[..], [15 | 16]));
    assert!(matches!(newcomer.receive::<JoinGroupRequest>(DIRECT_JOIN).await.error_code, 15 | 16));
    assert!(matches!(kafka.call(&heartbeat(&busy, &seat), 4).await.error_code, 15 | 16));
    eventually("it names no coordinator", async || kafka.coordinator(&busy).await == Err(15)).await;
}
