//! Gives each release of a mixed cluster its turn at leading.

use std::collections::BTreeSet;

use flotilla_checker::{record::TOPIC, stage::Stage};
use flotilla_proto::v1::AlterTopicRequest;

use super::{
    Rounds,
    releases::{Release, Releases},
};
use crate::harness::{eventually, promptly};

/// A busy machine can spoil an election, or move a leader just after one.
const ATTEMPTS: usize = 6;

/// Both releases, in the order that takes only one election.
pub async fn current_controller_first<'a>(rounds: &Rounds<'_>, releases: &'a Releases) -> [&'a Release; 2] {
    let Releases { old, new } = releases;
    let controller = controller(rounds).await;
    if old.nodes(&rounds.target.cluster).contains(&controller) { [old, new] } else { [new, old] }
}

/// Shows that every workload gets further while `release` leads the controller, and every node leads a partition. Each
/// producer writes to every partition, so both protocols then reach both releases.
pub async fn work_under_controller_of(release: &Release, rounds: &mut Rounds<'_>) {
    let nodes = release.nodes(&rounds.target.cluster);
    for _ in 0..ATTEMPTS {
        rounds.stage.wait_healthy().await;
        let leader = controller(rounds).await;
        if !nodes.contains(&leader) {
            force_election(rounds, leader, nodes[0]).await;
            continue;
        }
        let partitions = rounds.target.cluster.wait_settled(TOPIC).await.partitions;
        let leaders = BTreeSet::from_iter(partitions.iter().filter_map(|partition| partition.leader));
        assert_eq!(Vec::from_iter(leaders), rounds.target.cluster.ids(), "the nodes that lead partitions");
        rounds.stage.wait_for_pulses().await;
        if controller(rounds).await == leader {
            return rounds.stage.say(&format!("every workload got further under a controller of {}", release.version));
        }
    }
    panic!("no node of {} came to lead the controller, and kept it", release.version);
}

async fn controller(rounds: &Rounds<'_>) -> u32 {
    let grpc = rounds.target.cluster.any();
    eventually("there is a controller", async || grpc.cluster().await.ok()?.controller).await
}

/// The third node misses an entry, so that only `winner` can be elected once `leader` is dead.
async fn force_election(rounds: &mut Rounds<'_>, leader: u32, winner: u32) {
    rounds.stage.say(&format!("moving the controller from node {leader} to node {winner}"));
    let cluster = &mut rounds.target.cluster;
    let rival = cluster.others(leader).into_iter().find(|&node| node != winner).unwrap();
    cluster.kill(rival);
    write_to_controller(rounds.stage).await;
    cluster.kill(leader);
    cluster.restart(rival).await;
    write_to_controller(rounds.stage).await;
    cluster.restart(leader).await;
}

/// Adds an entry to the controller's log.
pub async fn write_to_controller(stage: &Stage) {
    let description = Some(rand::random::<u64>().to_string());
    let alter = AlterTopicRequest { name: TOPIC.into(), description, ..Default::default() };
    promptly("a change of the metadata", stage.client.alter_topic(alter)).await.unwrap();
}
