//! How stock clients share partitions.

use flotilla_proto::v1::AlterTopicRequest;
use futures::future::join_all;

use super::{
    PARTITIONS, cluster_with_events, fill,
    member::{CLIENTS, Member, PROTOCOLS, records, wait_for_shares},
};
use crate::harness::{Cli, Cluster};

#[tokio::test]
async fn each_group_gets_every_record_and_resumes_after_its_commits() {
    let cluster = cluster_with_events(3).await;
    for round in 1..=2 {
        let (cluster, offsets) = (&cluster, (round - 1) * 20..round * 20);
        fill(cluster, "events", PARTITIONS, 20).await;
        let expected = &records(offsets);
        let read = async |client| {
            let mut member = Member::start(cluster, client);
            member.wait_for_commits(round * 60).await;
            assert_eq!(member.leave().await.read, *expected, "{client}");
        };
        join_all(CLIENTS.map(read)).await;

        let kcat = Cli::new("kcat").args(["-Gkcat", "-Xauto.offset.reset=earliest", "-c60", "-f%p %o\n", "-b"]);
        let printed = kcat.args([&cluster.bootstrap(), "events"]).run().await.success();
        assert!(
            expected.iter().all(|((_, number), offset)| printed.lines().any(|it| it == format!("{number} {offset}")))
        );
    }
}

#[tokio::test]
async fn partitions_move_when_members_join_leave_or_die_and_when_the_topic_grows() {
    let cluster = cluster_with_events(1).await;
    let churn = async |group| {
        let mut members = vec![Member::start(&cluster, group)];
        wait_for_shares(&cluster, group, &members, &[3]).await;
        members.extend([(); 3].map(|()| Member::start(&cluster, group)));
        wait_for_shares(&cluster, group, &members, &[0, 1, 1, 1]).await;
        // Only in an eager group does a member give up the partitions that it is to keep.
        assert_eq!(members[0].history().drops > 2, group == "eager", "{group}");

        take_a_reader(&mut members).leave().await;
        wait_for_shares(&cluster, group, &members, &[1, 1, 1]).await;
        take_a_reader(&mut members).kill().await;
        wait_for_shares(&cluster, group, &members, &[1, 2]).await;
        members
    };
    let groups = join_all(PROTOCOLS.map(churn)).await;

    let growth = AlterTopicRequest { name: "events".into(), partitions: Some(6), ..Default::default() };
    cluster.any().admin().alter_topic(growth).await.unwrap();
    for (group, members) in PROTOCOLS.into_iter().zip(groups) {
        wait_for_shares(&cluster, group, &members, &[3, 3]).await;
    }
}

fn take_a_reader(members: &mut Vec<Member>) -> Member {
    members.remove(members.iter().position(|member| !member.history().holds.is_empty()).unwrap())
}

#[tokio::test]
async fn different_clients_share_one_classic_group() {
    let cluster = cluster_with_events(1).await;

    let members =
        ["eager", "kafka-python", "aiokafka"].map(|client| Member::with(&cluster, client, &["all", "events"]));

    wait_for_shares(&cluster, "all", &members, &[1, 1, 1]).await;
}

#[tokio::test]
async fn a_static_member_keeps_its_partitions_through_a_restart_and_has_no_twin() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("events", PARTITIONS).await;
    let restart = async |group| {
        let start = |instance| Member::with(&cluster, group, &[group, "events", instance]);
        let mut members = vec![start("steady"), start("restarting")];
        wait_for_shares(&cluster, group, &members, &[1, 2]).await;
        let (drops, held) = (members[0].history().drops, members[1].history().holds.clone());

        members.remove(1).leave().await;
        let mut restarted = start("restarting");
        restarted.wait_until("its partitions are back", |history| history.holds == held).await;
        let mut twin = start("restarting");
        if group == "kip-848" {
            twin.fails_with("instance ID is still used").await;
        } else {
            twin.wait_until("it takes over", |history| history.holds == held).await;
            restarted.fails_with("Static consumer fenced").await;
        }
        assert_eq!(members[0].history().drops, drops, "{group}");
    };
    join_all(PROTOCOLS.map(restart)).await;
}

#[tokio::test]
async fn a_pattern_takes_in_topics_as_they_come_and_go() {
    let cluster = cluster_with_events(1).await;
    cluster.create_topic("log.web", 1).await;
    cluster.create_topic("blog.web", 1).await;
    let mut members = ["eager", "kip-848"].map(|client| Member::with(&cluster, client, &[client, r"^log\..*"]));
    let mut expect = async |topics: &[&str]| {
        for member in &mut members {
            member.wait_until("the topics", |history| history.holds.iter().map(|place| &place.0).eq(topics)).await;
        }
    };
    expect(&["log.web"]).await;

    cluster.create_topic("log.db", 2).await;
    expect(&["log.db", "log.db", "log.web"]).await;
    cluster.cli("topic delete log.web --yes").run().await.success();
    expect(&["log.db", "log.db"]).await;
}
