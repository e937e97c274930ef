//! Requests that make no sense, or not now.

use flotilla_proto::v1::{
    Ack, DeleteGroupRequest, DeleteTopicRequest, ListGroupsRequest, Reason, Start, SubscriptionType, Verdict,
    position::Position as At, subscribe_request::Request,
};
use tonic::Code;

use super::{GROUP, Subscriber, TOPIC, at, balanced, cluster_with_topic, committed, fill, of_type, rewind};
use crate::grpc::assert_refused;

#[tokio::test]
async fn a_bad_start_is_told_why_and_leaves_no_group() {
    let cluster = cluster_with_topic(1, 1).await;
    let grpc = cluster.any();
    let shared = || of_type(SubscriptionType::Shared);
    let open = async |start| Subscriber::open(&grpc, Request::Start(start)).await;
    for (start, cause) in [
        (Start { group: String::new(), ..balanced() }, "group name"),
        (Start { group: "a\nb".into(), ..balanced() }, r#""a\nb""#),
        (Start { r#type: 9, ..balanced() }, "subscription type"),
        (Start { max_in_flight: 100_001, ..balanced() }, "max_in_flight"),
        (Start { consumer_id: "x".repeat(2000), ..balanced() }, "over 1024 bytes"),
        (Start { ack_timeout_ms: 1, ..balanced() }, "shared"),
        (Start { max_attempts: 1, ..shared() }, "dead-letter topic"),
        (Start { dead_letter_topic: TOPIC.into(), ..shared() }, "its own"),
    ] {
        assert_refused(open(start).await, Code::InvalidArgument, Reason::Invalid, cause);
    }
    for start in [Start { topic: "gone".into(), ..balanced() }, Start { dead_letter_topic: "gone".into(), ..shared() }]
    {
        assert_refused(open(start).await, Code::NotFound, Reason::UnknownTopic, "gone");
    }
    let too_far = open(Start { from: at(At::Offset(7)), ..balanced() }).await;
    assert_refused(too_far, Code::OutOfRange, Reason::OffsetOutOfRange, "offset 7");
    let no_start = Subscriber::open(&grpc, Request::Ack(Ack::default())).await;
    assert_refused(no_start, Code::InvalidArgument, Reason::Invalid, "`start`");

    assert_eq!(grpc.groups().list_groups(ListGroupsRequest {}).await.unwrap().into_inner().groups, []);
}

#[tokio::test]
async fn a_bad_acknowledgement_ends_the_stream_and_those_before_it_count() {
    let cluster = cluster_with_topic(1, 1).await;
    let grpc = cluster.any();
    fill(&grpc, 0, 0..10).await;
    let mistakes = [
        (Request::Ack(Ack { offset: u64::MAX, ..Ack::default() }), "not delivered"),
        (Request::Ack(Ack { partition: 5, ..Ack::default() }), "not delivered"),
        (Request::Ack(Ack { verdict: Verdict::Reject.into(), ..Ack::default() }), "only a shared"),
        (Request::Ack(Ack { verdict: 9, ..Ack::default() }), "verdict"),
        (Request::Start(balanced()), "`ack`"),
    ];
    for (position, (mistake, cause)) in (1..).zip(mistakes) {
        let mut subscriber = Subscriber::join(&grpc, balanced()).await;
        let records = subscriber.take(2).await;
        subscriber.settle(records[0].at, Verdict::Done);
        subscriber.send(mistake);
        subscriber.settle(records[1].at, Verdict::Done);
        assert_refused(subscriber.end().await, Code::InvalidArgument, Reason::Invalid, cause);
        assert_eq!(committed(&grpc).await, [position]);
    }
}

#[tokio::test]
async fn a_group_in_use_refuses_what_would_upset_its_members() {
    let cluster = cluster_with_topic(1, 1).await;
    let grpc = cluster.any();
    let mut member = Subscriber::join(&grpc, balanced()).await;

    for (start, cause) in
        [(of_type(SubscriptionType::Shared), "balanced"), (Start { ephemeral: true, ..balanced() }, "durable")]
    {
        let joined = Subscriber::open(&grpc, Request::Start(start)).await;
        assert_refused(joined, Code::FailedPrecondition, Reason::GroupIncompatible, cause);
    }
    assert_refused(rewind(&grpc, GROUP).await, Code::FailedPrecondition, Reason::GroupActive, "active members");
    let deleted = grpc.groups().delete_group(DeleteGroupRequest { name: GROUP.into() }).await;
    assert_refused(deleted, Code::FailedPrecondition, Reason::GroupActive, "active members");

    grpc.admin().delete_topic(DeleteTopicRequest { name: TOPIC.into() }).await.unwrap();
    assert_refused(member.end().await, Code::NotFound, Reason::UnknownTopic, TOPIC);
}
