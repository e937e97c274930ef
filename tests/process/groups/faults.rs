//! Groups outlive their members and their nodes.

use flotilla_proto::v1::{Reason, Start};
use tonic::Code;

use super::{
    GROUP, Subscriber, balanced, cluster_with_topic, committed, fill, roles,
    subscriber::{receive_any, shared_out},
};
use crate::grpc::assert_refused;

#[tokio::test]
async fn killing_a_member_and_then_the_coordinator_mid_stream_skips_nothing_and_repeats_nothing_confirmed() {
    let mut cluster = cluster_with_topic(3, 2).await;
    let (coordinator, [one, other]) = roles(&cluster, GROUP).await;
    let start = || Start { max_in_flight: 20, ..balanced() };
    let (mortal, life) = Subscriber::join_mortal(cluster.address(other), start()).await;
    let mut members = vec![Subscriber::join(&cluster.grpc(one), start()).await, mortal];
    shared_out(&mut members, &[1, 1]).await;
    for partition in 0..2 {
        fill(&cluster.any(), partition, 0..1000).await;
    }

    // By partition, the offsets after the highest that was delivered, and that was confirmed.
    let (mut seen, mut confirmed) = ([0; 2], [0; 2]);
    let mut work_until = async |members: &mut [Subscriber], total: u64| {
        while confirmed.iter().sum::<u64>() < total {
            receive_any(members).await;
            for member in members.iter_mut() {
                member.stored.drain(..).for_each(|at| confirmed[at.partition as usize] = at.offset + 1);
                while let Some(record) = member.records.pop_front() {
                    let partition = record.at.partition as usize;
                    assert!((confirmed[partition]..=seen[partition]).contains(&record.number), "{record:?}");
                    seen[partition] = seen[partition].max(record.number + 1);
                    member.settle(record.at, Default::default());
                }
            }
        }
        confirmed
    };
    work_until(&mut members, 300).await;
    life.abort();
    let before = work_until(&mut members[..1], 1200).await;
    cluster.kill(coordinator);

    let kept = committed(&cluster.grpc(other)).await;
    assert!(kept[0] >= before[0] && kept[1] >= before[1], "{before:?} was confirmed, and {kept:?} is kept");
    work_until(&mut members[..1], 2000).await;
    assert_eq!(committed(&cluster.grpc(other)).await, [1000, 1000]);
}

#[tokio::test]
async fn a_consumer_whose_node_ends_takes_its_place_back_by_its_id_or_loses_it() {
    let mut cluster = cluster_with_topic(3, 2).await;
    let named = Start { consumer_id: "worker".into(), ..balanced() };
    let mut members =
        [Subscriber::join(&cluster.grpc(1), balanced()).await, Subscriber::join(&cluster.grpc(2), named.clone()).await];
    shared_out(&mut members, &[1, 1]).await;

    // Its former self is still there, as it would be if its node had frozen.
    let mut returned = Subscriber::join(&cluster.grpc(3), named).await;
    assert_eq!(returned.assignment, members[1].assignment);
    assert_refused(members[1].end().await, Code::Aborted, Reason::Replaced, "worker");

    cluster.kill(3);
    assert!(returned.end().await.is_err());
    shared_out(&mut members[..1], &[2]).await;

    cluster.terminate(1).await;
    assert_refused(members[0].end().await, Code::Unavailable, Reason::Unavailable, "stopping");
}

#[tokio::test]
async fn a_consumer_whose_node_froze_is_dropped_cannot_commit_and_joins_again() {
    let mut cluster = cluster_with_topic(3, 1).await;
    let (coordinator, [frozen, _]) = roles(&cluster, GROUP).await;
    fill(&cluster.any(), 0, 0..5).await;
    let mut first = Subscriber::join(&cluster.grpc(frozen), balanced()).await;
    let mut second = Subscriber::join(&cluster.grpc(coordinator), balanced()).await;
    let records = first.take(5).await;

    cluster.pause(frozen);
    assert_eq!(second.take(5).await, records);
    assert!(second.commit(records[1]).await);
    cluster.resume(frozen);

    assert!(!first.commit(records[4]).await);
    second.leave().await;
    assert_eq!(first.take(3).await, records[2..]);
}

#[tokio::test]
async fn a_commit_waits_for_every_in_sync_replica_and_survives_a_restart_of_all_nodes() {
    let mut cluster = cluster_with_topic(3, 1).await;
    let (coordinator, [follower, _]) = roles(&cluster, GROUP).await;
    let (grpc, start) = (cluster.grpc(coordinator), Start { consumer_id: "worker".into(), ..balanced() });
    fill(&grpc, 0, 0..5).await;
    let mut subscriber = Subscriber::join(&grpc, start.clone()).await;
    let records = subscriber.take(5).await;

    cluster.pause(follower);
    assert!(subscriber.commit(records[2]).await);

    let nodes = grpc.cluster().await.unwrap().nodes;
    assert!(nodes.iter().any(|node| node.id == follower && !node.up), "a majority was enough: {nodes:?}");
    cluster.restart_all().await;
    assert_eq!(Subscriber::join(&cluster.grpc(follower), start).await.take(2).await, records[3..]);
}
