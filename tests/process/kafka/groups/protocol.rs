//! Membership, request by request.

use bytes::Bytes;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatResponse, DescribeGroupsRequest, JoinGroupRequest, LeaveGroupRequest,
    consumer_group_heartbeat_request::TopicPartitions, leave_group_request::MemberIdentity,
};

use super::{
    cluster_with_events, describe,
    plain::{DIRECT_JOIN, beat, commit, heartbeat, id, join, outsider, sync},
};
use crate::{
    harness::{Cluster, eventually},
    kafka::wire::Kafka,
};

async fn two_connections() -> (Cluster, Kafka, Kafka) {
    let cluster = cluster_with_events(1).await;
    let (one, other) = (Kafka::to(&cluster, 1).await, Kafka::to(&cluster, 1).await);
    (cluster, one, other)
}

#[tokio::test]
async fn a_classic_members_commit_leaves_a_partition_that_it_lost_alone() {
    let (_cluster, mut kafka, mut rival) = two_connections().await;
    let before = kafka.found_group("app").await;
    rival.send(&join("app"), DIRECT_JOIN).await;
    eventually("a rebalance begins", async || kafka.call(&heartbeat("app", &before), 4).await.error_code == 27).await;
    assert_eq!(kafka.commit(&commit("app", &before, &[(0, 1), (1, 1)])).await, [0, 0]);

    kafka.send(&join("app").with_member_id(before.0.clone()), DIRECT_JOIN).await;
    let (after, newcomer) = (kafka.joined().await, rival.joined().await);
    assert_eq!(kafka.commit(&commit("app", &after, &[(1, 9)])).await, [27]);
    kafka.call(&sync("app", &after, &[(&after, &[0]), (&newcomer, &[1, 2])]), 5).await;

    assert_eq!(kafka.commit(&commit("app", &before, &[(1, 9)])).await, [22]);
    assert_eq!(kafka.commit(&commit("app", &after, &[(0, 2), (1, 9)])).await, [0, 0]);
    assert_eq!(kafka.commit(&commit("app", &outsider(), &[(1, 9)])).await, [25]);
    rival.call(&LeaveGroupRequest::default().with_group_id(id("app")).with_member_id(newcomer.0.clone()), 2).await;
    assert_eq!(rival.commit(&commit("app", &newcomer, &[(1, 9)])).await, [25]);
    assert_eq!(kafka.committed("app").await, Ok(vec![2, 1, -1]));
}

pub(super) fn share(answer: &ConsumerGroupHeartbeatResponse) -> Vec<i32> {
    let topics = &answer.assignment.as_ref().unwrap().topic_partitions;
    topics.iter().flat_map(|topic| topic.partitions.clone()).collect()
}

#[tokio::test]
async fn a_kip_848_members_commit_leaves_a_partition_that_it_gave_up_alone() {
    let (_cluster, mut kafka, _) = two_connections().await;
    let events = TopicPartitions::default().with_topic_id(kafka.topic("events").await.topic_id);
    let first = kafka.call(&beat("app", &("first".into(), 0)), 1).await;
    let second = kafka.call(&beat("app", &("second".into(), 0)), 1).await;
    assert_eq!((share(&first), share(&second)), (vec![0, 1, 2], vec![]));
    assert!(second.heartbeat_interval_ms < first.heartbeat_interval_ms);

    let before = ("first".into(), first.member_epoch);
    let kept = share(&kafka.call(&beat("app", &before), 1).await);
    let lost = (0..3).find(|number| !kept.contains(number)).unwrap();
    assert_eq!(kafka.commit(&commit("app", &before, &[(lost, 1)])).await, [0]);
    let letting_go = beat("app", &before).with_topic_partitions(Some(vec![events.with_partitions(kept.clone())]));
    let after = ("first".into(), kafka.call(&letting_go, 1).await.member_epoch);

    for seat in [&before, &after] {
        assert_eq!(kafka.commit(&commit("app", seat, &[(kept[0], 2), (lost, 9)])).await, [0, 0]);
    }
    assert_eq!(share(&kafka.call(&beat("app", &("second".into(), second.member_epoch)), 1).await), [lost]);
    assert_eq!(kafka.committed("app").await.unwrap()[lost as usize], 1);
    assert_eq!(kafka.call(&beat("app", &("first".into(), 99)), 1).await.error_code, 110);
}

#[tokio::test]
async fn members_of_other_protocol_types_say_what_they_like() {
    let (_cluster, mut kafka, _) = two_connections().await;
    let garbage = Bytes::from_static(&[0, 0, 0x7f, 0xff, 0xff, 0xff, 1]);
    for protocol_type in ["connect", "consumer"] {
        let mut request = join(protocol_type).with_protocol_type(protocol_type.into());
        request.protocols[0].metadata = garbage.clone();
        let joined = kafka.call(&request, DIRECT_JOIN).await;
        assert_eq!(joined.members[0].metadata, garbage);

        let seat = (joined.member_id, joined.generation_id);
        let mut request = sync(protocol_type, &seat, &[(&seat, &[])]);
        request.assignments[0].assignment = garbage.clone();
        assert_eq!(kafka.call(&request, 5).await.assignment, garbage);
    }
    assert_eq!(kafka.call(&join("connect"), DIRECT_JOIN).await.error_code, 23);
}

#[tokio::test]
async fn members_that_half_join_or_vanish_hold_nobody_up() {
    let (_cluster, mut kafka, mut ghost) = two_connections().await;
    assert_eq!(ghost.call(&join("app"), 9).await.error_code, 79);
    ghost.send(&join("app").with_session_timeout_ms(1000), DIRECT_JOIN).await;
    let vanished = ghost.joined().await;
    drop(ghost);

    let seat = kafka.found_group("app").await;

    let described = kafka.call(&DescribeGroupsRequest::default().with_groups(vec![id("app")]), 5).await;
    assert_eq!(Vec::from_iter(described.groups[0].members.iter().map(|member| &member.member_id)), [&seat.0]);
    assert_eq!(kafka.call(&heartbeat("app", &vanished), 4).await.error_code, 25);
}

#[tokio::test]
async fn an_administrator_removes_a_static_member_by_its_instance_id() {
    let (_cluster, mut kafka, _) = two_connections().await;
    let instance = Some("host-1".into());
    kafka.call(&join("classic").with_group_instance_id(instance.clone()), 9).await;
    kafka.call(&beat("kip-848", &("member".into(), 0)).with_instance_id(instance.clone()), 1).await;

    for group in ["classic", "kip-848"] {
        let twice = vec![MemberIdentity::default().with_group_instance_id(instance.clone()); 2];
        let left = kafka.call(&LeaveGroupRequest::default().with_group_id(id(group)).with_members(twice), 5).await;
        assert_eq!(Vec::from_iter(left.members.iter().map(|member| member.error_code)), [0, 25]);
        assert_eq!(kafka.commit(&commit(group, &outsider(), &[(0, 1)])).await, [0]);
    }
}

#[tokio::test]
async fn what_cannot_join_is_told_why() {
    let (_cluster, mut kafka, _) = two_connections().await;
    assert_eq!(kafka.call(&join("app").with_session_timeout_ms(-5), DIRECT_JOIN).await.error_code, 26);
    assert_eq!(kafka.call(&join("app").with_protocols(Vec::new()), DIRECT_JOIN).await.error_code, 23);
    assert_eq!(kafka.call(&join("app").with_member_id("made-up".into()), 9).await.error_code, 25);
    assert_eq!(kafka.call(&heavy_join("app", 9), DIRECT_JOIN).await.error_code, 81);

    let joining = beat("app", &("member".into(), 0));
    for (request, code, cause) in [
        (joining.clone().with_server_assignor(Some("sticky".into())), 112, "use uniform or range"),
        (joining.clone().with_subscribed_topic_regex(Some("(".into())), 128, "not valid RE2"),
        (joining.clone().with_subscribed_topic_names(None), 42, "a subscription"),
        (joining.clone().with_member_id("".into()), 42, "a member id"),
    ] {
        let refusal = kafka.call(&request, 1).await;
        assert!(refusal.error_code == code && refusal.error_message.as_ref().unwrap().contains(cause), "{refusal:?}");
    }
}

fn heavy_join(group: &str, mebibytes: usize) -> JoinGroupRequest {
    let mut request = join(group);
    request.protocols[0].metadata = vec![0; mebibytes << 20].into();
    request
}

#[tokio::test]
async fn joins_that_wait_hold_up_neither_other_requests_nor_the_nodes_stop() {
    let mut cluster = Cluster::plan(1).with_flags("--max-request-size 2MiB --request-memory 2MiB").launch().await;
    Kafka::to(&cluster, 1).await.found_group("app").await;
    let mut newcomers = Vec::new();
    for members in 2..=7 {
        let mut kafka = Kafka::to(&cluster, 1).await;
        kafka.send(&heavy_join("app", 1), DIRECT_JOIN).await;
        eventually("it waits", async || describe(&cluster, "app").await.members.len() == members).await;
        newcomers.push(kafka);
    }

    cluster.terminate(1).await;

    for mut kafka in newcomers {
        assert_eq!(kafka.receive::<JoinGroupRequest>(DIRECT_JOIN).await.error_code, 16);
    }
}

#[tokio::test]
async fn an_answer_about_several_groups_is_bounded() {
    let (_cluster, mut kafka, _) = two_connections().await;
    let groups = ["a", "b", "c", "d"];
    for group in groups {
        kafka.send(&heavy_join(group, 6), DIRECT_JOIN).await;
        let seat = kafka.joined().await;
        kafka.call(&sync(group, &seat, &[]), 5).await;
    }

    let repeated = groups.repeat(1000).into_iter().map(id).collect();
    let described = kafka.call(&DescribeGroupsRequest::default().with_groups(repeated), 5).await;

    assert_eq!(Vec::from_iter(described.groups.iter().map(|group| group.error_code)), [0, 0, 0, 14]);
}
