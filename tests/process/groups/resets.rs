//! Slips in a reset, through each front end.

use flotilla_proto::v1::{Reason, ResetGroupRequest, position::Position as At};
use tonic::Code;

use super::{GROUP, TOPIC, at, cluster_with_topic, committed, fill, rewind};
use crate::{
    console::{
        console,
        http::{get, submit},
        http_flag,
    },
    grpc::assert_refused,
    harness::Cluster,
};

#[tokio::test]
async fn a_position_beyond_the_end_is_refused_and_moves_no_partition() {
    let cluster = cluster_with_topic(1, 2).await;
    let grpc = cluster.any();
    fill(&grpc, 0, 0..10).await;
    fill(&grpc, 1, 0..3).await;
    rewind(&grpc, GROUP).await.unwrap();

    for (to, cause) in [("1798680843396", "beyond the end"), ("7", "which is 3"), ("2262-03-01", "future")] {
        let refusal = cluster.cli(&format!("group reset {GROUP} --topic {TOPIC} --to {to}")).run().await;
        assert!(refusal.stdout.is_empty() && refusal.stderr.contains(cause), "{}", refusal.stderr);
    }
    let request = |to| ResetGroupRequest { name: GROUP.into(), topic: TOPIC.into(), to: at(to), ..Default::default() };
    let beyond = grpc.groups().reset_group(request(At::Offset(11))).await;
    assert_refused(beyond, Code::OutOfRange, Reason::OffsetOutOfRange, "beyond the end");
    let future = grpc.groups().reset_group(request(At::TimestampMs(i64::MAX))).await;
    assert_refused(future, Code::InvalidArgument, Reason::Invalid, "future");
    assert_eq!(committed(&grpc).await, [0, 0]);

    cluster.cli(&format!("group reset {GROUP} --topic {TOPIC} --to now")).run().await.success();
    assert_eq!(committed(&grpc).await, [10, 3]);
}

#[tokio::test]
async fn a_reset_says_when_it_makes_a_group() {
    let cluster = Cluster::plan(1);
    let flag = http_flag(&cluster);
    let cluster = cluster.with_flags(&flag).launch().await;
    cluster.create_topic(TOPIC, 1).await;

    let notes = async |flags: &str| {
        cluster.cli(&format!("group reset biling --topic {TOPIC} --to earliest {flags}")).run().await.stderr
    };
    assert!(notes("--dry-run").await.contains("would be created"));
    assert!(notes("--output json").await.contains("\"biling\" did not exist, and was created"));
    assert!(!notes("").await.contains("created"));

    for created in [true, false] {
        let request = ResetGroupRequest { name: GROUP.into(), topic: TOPIC.into(), ..Default::default() };
        assert_eq!(cluster.any().groups().reset_group(request).await.unwrap().into_inner().created, created);
    }

    let page = format!("{}/groups/reset?group=typo", console(&cluster, 1).await);
    assert!(get(&page).expect(200).await.contains("a reset would create it"));
    assert!(submit(&page, "topic=events&to=offset&at=5").send().await.body.contains("beyond the end"));
    assert!(submit(&page, "topic=events&to=earliest").send().await.header("location").contains("created"));
}
