//! `flotilla acl` and `catalog`, and the corners where a right could leak.

use flotilla_proto::v1::{
    Start, SubscribeRequest, SubscriptionType, groups_client::GroupsClient, subscribe_request::Request,
};
use kafka_protocol::messages::{MetadataRequest, metadata_request::MetadataRequestTopic};
use serde_json::{Value, json};

use super::secured::{ADMIN, Secured};
use crate::{
    harness::{Cluster, Running, eventually},
    kafka::{
        groups::plain::{self, outsider},
        requests::{self, name},
    },
};

/// The user `ann` lives in `default/a/b`, with the topics `events` and `secret`.
async fn with_ann(grants: &[&str]) -> Secured {
    let secured = Secured::start(1).await;
    secured.admin("topic create default/a/b/events --partitions 2 --retention 3d --description Clicks").await;
    secured.admin("topic create default/a/b/secret").await;
    secured.add_user("ann", "default/a/b", grants).await;
    secured
}

#[tokio::test]
async fn the_catalog_shows_what_is_granted_and_the_log_who_did_what() {
    let secured = with_ann(&["read,write --topic default/a/b/ev*"]).await;
    let json = async |who, command: &str| -> Value {
        serde_json::from_str(&secured.run(who, &format!("{command} --output json")).await).unwrap()
    };

    let catalog = json("ann", "catalog").await;
    let events = json!({
        "name": "events", "full_name": "default/a/b/events", "description": "Clicks", "rights": ["read", "write"],
        "partitions": 2, "retention_ms": 259_200_000, "retention_bytes": null, "compacted": false, "schema": null,
    });
    assert_eq!(catalog["topics"], json!([events]));
    assert_eq!(catalog["bootstrap_servers"], json!([secured.cluster.bootstrap()]));
    assert_eq!(json(ADMIN, "catalog --user ann").await, catalog);
    let text = secured.run("ann", "catalog").await;
    assert!(["read,write", "3d", "Clicks", "client.properties"].iter().all(|it| text.contains(it)), "{text}");

    secured.cli(ADMIN, "acl grant ann read --topic events").run().await.failure(2, &["full names"]);
    secured.cli(ADMIN, "acl grant ann delete --cluster").run().await.failure(2, &["read, write or admin"]);
    secured.cli(ADMIN, "acl grant bob read --cluster").run().await.failure(1, &["user bob does not exist"]);
    secured.cli(ADMIN, "acl revoke ann read --topic default/a/b/events").run().await.failure(1, &["has no grant"]);
    secured.admin("acl revoke ann WRITE --topic default/a/b/ev*").await;
    let left = json!([{ "user": "ann", "right": "read", "on": "topic", "name": "default/a/b/ev*" }]);
    assert_eq!(json(ADMIN, "acl list").await, left);
    secured.cli("ann", "produce events").stdin("x\n").run().await.failure(1, &["denied write", "flotilla catalog"]);

    secured.logs(1, &["audit", "root:admin", "create topic default/a/b/events"]).await;
    secured.logs(1, &["audit", "root:admin", "create user ann"]).await;
    secured.logs(1, &["audit", "root:admin", "withdraw ann write on topic default/a/b/ev*"]).await;
    secured.logs(1, &["audit", "user:ann", "denied write on topic default/a/b/events"]).await;
}

#[tokio::test]
async fn taking_a_grant_back_stops_the_readers_that_had_it() {
    let secured = with_ann(&["read --topic default/a/b/events --group default/a/b/app"]).await;
    secured.cli(ADMIN, "produce default/a/b/events").stdin("early\n").run().await.success();
    let mut kafka = secured.kafka("ann", 1).await;
    let mut plain = Running::start(secured.cli("ann", "consume events --from-beginning"));
    let mut member = Running::start(secured.cli("ann", "consume events --from-beginning --group app"));
    tokio::join!(plain.prints("early"), member.prints("early"));
    assert_eq!(kafka.fetch("events", 0).await.error_code, 0);

    secured.admin("acl revoke ann read --group default/a/b/app").await;
    member.finish().await.failure(1, &["denied read on group"]);
    secured.admin("acl revoke ann read --topic default/a/b/events").await;
    secured.cli(ADMIN, "produce default/a/b/events").stdin("late\n").run().await.success();

    let plain = plain.finish().await;
    plain.failure(1, &["denied"]);
    assert_eq!(plain.stdout, b"");
    assert_eq!(kafka.fetch("events", 0).await.error_code, 29);
}

#[tokio::test]
async fn a_member_that_may_no_longer_read_a_topic_loses_its_partitions() {
    let secured = with_ann(&["read --topic default/a/b/events --group default/a/b/app"]).await;
    let mut ann = secured.kafka("ann", 1).await;
    let joined = ann.call(&plain::beat("app", &("member".into(), 0)), 1).await;
    assert_eq!(joined.assignment.unwrap().topic_partitions[0].partitions, [0, 1]);

    secured.admin("acl revoke ann read --topic default/a/b/events").await;

    // Only a member's first heartbeat names its topics.
    let beat = plain::beat("app", &("member".into(), joined.member_epoch)).with_subscribed_topic_names(None);
    let assignment = eventually("it gets a new assignment", async || ann.call(&beat, 1).await.assignment).await;
    assert_eq!(assignment.topic_partitions, []);
}

#[tokio::test]
async fn a_hidden_topic_stays_hidden_by_id_by_pattern_and_through_a_group() {
    let secured = with_ann(&["read --topic default/a/b/events --group default/a/b/*"]).await;
    let (mut admin, mut ann) = (secured.kafka(ADMIN, 1).await, secured.kafka("ann", 1).await);
    let id = admin.topic("default/a/b/secret").await.topic_id;
    secured.admin("group reset default/a/b/app --topic default/a/b/secret --to earliest").await;

    let by_id = MetadataRequestTopic::default().with_name(None).with_topic_id(id);
    let found = ann.call(&MetadataRequest::default().with_topics(Some(vec![by_id])), 13).await.topics.remove(0);
    assert_eq!((found.error_code, found.name), (100, None));
    let mut fetch = requests::fetch("", 0);
    fetch.topics[0].topic_id = id;
    assert_eq!(ann.call(&fetch, 13).await.responses[0].partitions[0].error_code, 100);

    let beat = plain::beat("all", &("member".into(), 0));
    let named = beat.clone().with_subscribed_topic_names(Some(vec![name("secret")]));
    assert_eq!(ann.call(&named, 1).await.error_code, 29);
    let by_pattern = beat.with_subscribed_topic_names(Some(Vec::new())).with_subscribed_topic_regex(Some(".*".into()));
    let assigned = ann.call(&by_pattern, 1).await.assignment.unwrap().topic_partitions;
    assert_eq!(Vec::from_iter(assigned.iter().map(|it| it.topic_id)), [ann.topic("events").await.topic_id]);

    assert!(ann.call(&plain::fetch_all(&["app"]), 9).await.groups[0].topics.is_empty());
    assert!(!secured.run("ann", "group describe app").await.contains("secret"));
    let mut commit = plain::commit("app", &outsider(), &[(0, 1)]);
    commit.topics.push(commit.topics[0].clone().with_name(name("secret")));
    let codes = ann.call(&commit, 9).await.topics.into_iter().map(|topic| topic.partitions[0].error_code);
    assert_eq!(Vec::from_iter(codes), [0, 29]);

    // Nor does a shrink name the groups that hold it up.
    secured.admin("acl grant ann admin --topic default/a/b/secret").await;
    secured.admin("topic alter default/a/b/secret --partitions 2").await;
    secured.cli(ADMIN, "produce default/a/b/secret --partition 1").stdin("unread\n").run().await.success();
    let auditors = plain::beat("auditors", &("member".into(), 0));
    admin.call(&auditors.with_subscribed_topic_names(Some(vec![name("default/a/b/secret")])), 1).await;
    let held_up = secured.cli("ann", "topic shrink secret --partitions 1 --timeout 1s").run().await;
    held_up.failure(1, &["(hidden)"]);
    assert!(!held_up.stderr.contains("auditors"));
}

#[tokio::test]
async fn a_right_is_not_borrowed_from_the_node() {
    let secured = Secured::plan(Cluster::plan(1)).await.with_flags("--auto-create-topics").launch().await;
    secured.admin("topic create events --partitions 2").await;
    secured.admin("topic create dead").await;
    let grants = [
        "read --topic default/default/default/events --topic default/default/default/dead --group default/*",
        "write --topic default/default/default/new",
    ];
    secured.add_user("ann", "default/default/default", &grants).await;

    let mut ann = secured.kafka("ann", 1).await;
    assert_eq!([ann.topic("new").await.error_code, ann.topic("__consumer_offsets").await.error_code], [29, 29]);
    let (topic, group, dead_letter_topic) = ("events".into(), "app".into(), "dead".into());
    let r#type = SubscriptionType::Shared.into();
    let start = Start { topic, group, r#type, dead_letter_topic, max_attempts: 1, ..Default::default() };
    let requests = futures::stream::iter([SubscribeRequest { request: Some(Request::Start(start)) }]);
    let mut events = GroupsClient::new(secured.channel("ann", 1)).subscribe(requests).await.unwrap().into_inner();
    let refusal = events.message().await.unwrap_err();
    assert!(refusal.message().contains("denied write on topic default/default/default/dead"), "{refusal}");

    // A reader can finish the partitions that a shrink has retired.
    secured.cli(ADMIN, "produce events --partition 1").stdin("kept\n").run().await.success();
    secured.admin("topic shrink events --partitions 1 --force").await;
    assert_eq!(secured.run("ann", "consume events.retired-1 --from-beginning --until-end").await, "kept\n");
}
