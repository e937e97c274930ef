//! Kafka's groups, of the classic protocol and of the consumer protocol (KIP-848).

use kafka_protocol::{messages::OffsetCommitResponse, protocol::StrBytes};

use crate::{
    formats::{
        kafka::{self, call},
        nodes::Nodes,
        shown::Shown,
    },
    kafka::groups::plain::{self, Seat},
};

const CLASSIC: &str = "kafka-classic";
const CONSUMER: &str = "kafka-consumer";
/// The longest session that the classic protocol allows.
const SESSION_TIMEOUT_MS: i32 = 1_800_000;
/// No call describes a classic group's generation, so it cannot be taken from the recorded answers.
const CLASSIC_GENERATION: i32 = 1;

/// Each group's name, and its one member.
pub type Members = [(&'static str, Seat); 2];

pub async fn write_early(nodes: &Nodes) -> Members {
    let instance = Some(StrBytes::from("static-member"));
    let join = plain::join(CLASSIC).with_session_timeout_ms(SESSION_TIMEOUT_MS);
    let joined = call(nodes, &join.with_group_instance_id(instance.clone()), 5, |it| it.error_code).await;
    let classic = (joined.member_id, joined.generation_id);
    call(nodes, &plain::sync(CLASSIC, &classic, &[(&classic, &[0, 1, 2])]), 5, |it| it.error_code).await;

    let join = plain::beat(CONSUMER, &("member".into(), 0)).with_instance_id(instance);
    let join = join.with_server_assignor(Some("range".into())).with_subscribed_topic_regex(Some("even.*".into()));
    let consumer = ("member".into(), call(nodes, &join, 1, |it| it.error_code).await.member_epoch);

    let members = [(CLASSIC, classic), (CONSUMER, consumer)];
    commit(nodes, &members, &[(0, 1), (1, 2), (2, 3)], "early").await;
    members
}

pub async fn write_late(nodes: &Nodes, members: &Members) {
    commit(nodes, members, &[(0, 4)], "late").await;
}

/// The stored members are still members, so they send heartbeats and commit without joining again.
pub async fn write_on(nodes: &Nodes, recorded: &Shown) {
    let member = |view, group| &recorded.answer(&format!("kafka {view} {group}"))["members"][0];
    let id = |view, group| StrBytes::from(member(view, group)["id"].as_str().unwrap().to_owned());
    let epoch = member("consumer-group", CONSUMER)["epoch"].as_i64().unwrap() as i32;
    let (classic, consumer) =
        ((id("classic-group", CLASSIC), CLASSIC_GENERATION), (id("consumer-group", CONSUMER), epoch));
    call(nodes, &plain::heartbeat(CLASSIC, &classic), 4, |it| it.error_code).await;
    let beat = call(nodes, &plain::beat(CONSUMER, &consumer), 1, |it| it.error_code).await;
    assert_eq!(beat.member_epoch, epoch, "{CONSUMER} has rebalanced");

    commit(nodes, &[(CLASSIC, classic), (CONSUMER, consumer)], &[(1, 5)], "new").await;
    for group in [CLASSIC, CONSUMER] {
        let found = kafka::offsets(nodes, group).await;
        assert_eq!([0, 1, 2].map(|partition| &found[partition]["offset"]), [4, 5, 3], "the offsets of {group}");
    }
}

/// Each member commits these partitions and offsets, with a leader epoch and this metadata.
async fn commit(nodes: &Nodes, members: &Members, offsets: &[(i32, i64)], metadata: &'static str) {
    for (group, seat) in members {
        let mut request = plain::commit(group, seat, offsets);
        for partition in &mut request.topics[0].partitions {
            (partition.committed_leader_epoch, partition.committed_metadata) = (1, Some(metadata.into()));
        }
        let code = |it: &OffsetCommitResponse| it.topics[0].partitions.iter().map(|it| it.error_code).max().unwrap();
        call(nodes, &request, 9, code).await;
    }
}
