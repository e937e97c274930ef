//! Processors between two tenants, and what ends their rights.

use std::{fs, time::Duration};

use serde_json::Value;

use crate::{
    access::secured::{ADMIN, NODE, Secured},
    console::{console, http::get, http_flag},
    formats,
    harness::{Cluster, eventually, throughout},
};

const IN: &str = "red/a/b/in";
const OUT: &str = "blue/a/b/out";
const NAME: &str = "red/a/b/p";

/// The users `red` and `blue` are the admins of their tenants.
async fn two_tenants(nodes: u32) -> Secured {
    let secured = Secured::plan(Cluster::plan(nodes)).await;
    let flag = http_flag(&secured.cluster);
    let secured = secured.with_flags(&flag).launch().await;
    for tenant in ["red", "blue"] {
        secured.admin(&format!("tenant create {tenant}")).await;
        secured.add_user(tenant, &format!("{tenant}/a/b"), &[&format!("admin --tenant {tenant}")]).await;
    }
    secured.admin(&format!("kafka-topics --create --topic {IN} --replica-assignment 1")).await;
    secured.admin(&format!("kafka-topics --create --topic {OUT} --replica-assignment {nodes}")).await;
    secured
}

async fn produce(secured: &Secured, lines: &str) {
    secured.cli("red", "produce in").stdin(lines).run().await.success();
}

/// Waits until `describe` shows this to the admin of the source.
async fn shows(secured: &Secured, name: &str, text: &str) {
    eventually(text, async || {
        let shown = secured.run("red", &format!("processor describe {name}")).await;
        if shown.contains(text) { Ok(()) } else { Err(shown) }
    })
    .await;
}

async fn holds_only(secured: &Secured, who: &str, topic: &str, values: &str) {
    let read = format!("consume {topic} --until-end");
    throughout(Duration::from_millis(500), async || assert_eq!(secured.run(who, &read).await, values)).await;
}

#[tokio::test]
async fn resuming_and_seeing_expressions_need_read_on_the_source() {
    let secured = two_tenants(1).await;
    secured.admin(&format!("processor create {NAME} --from {IN} --to {OUT} --filter key!='hush'")).await;
    secured.run("red", "processor pause p").await;
    produce(&secured, "1\n").await;

    for step in ["resume", "update"] {
        let refused = secured.cli("blue", &format!("processor {step} {NAME}")).run().await;
        refused.failure(1, &["denied read on topic red/a/b/in"]);
    }
    holds_only(&secured, "blue", OUT, "").await;
    let login = get(secured.run("blue", "console").await.trim()).send().await;
    let page = format!("{}/processors", console(&secured.cluster, 1).await.replace("https", "http"));
    let mut shown =
        vec![get(&page).header("cookie", login.header("set-cookie").split(';').next().unwrap()).expect(200).await];
    for command in ["list --output json", &format!("describe {NAME}")] {
        shown.push(secured.run("blue", &format!("processor {command}")).await);
    }
    assert!(shown.iter().all(|it| it.contains(NAME) && !it.contains("hush")), "{shown:?}");

    secured.admin(&format!("acl grant blue read --topic {IN}")).await;
    assert!(secured.run("blue", &format!("processor describe {NAME}")).await.contains("hush"));
    secured.run("blue", &format!("processor resume {NAME}")).await;
    shows(&secured, NAME, "1 written").await;
}

#[tokio::test]
async fn a_filter_keeps_tombstones_from_another_tenant_unless_told_to_pass_them() {
    let secured = two_tenants(1).await;
    let bury = async |key: &str| {
        let line = format!(r#"{{"key": "{key}", "value": null}}"#);
        secured.cli("red", "produce in --format json").stdin(line).run().await.success();
    };
    secured.admin(&format!("processor create {NAME} --from {IN} --to {OUT} --filter value.public")).await;
    secured.run("red", "topic create own").await;
    secured.run("red", "processor create inside --from in --to own --filter value.public").await;
    bury("secret").await;
    shows(&secured, "inside", "1 written").await;
    shows(&secured, NAME, "1 read").await;
    assert_eq!(secured.run("blue", "consume out --until-end").await, "");

    secured
        .cli(ADMIN, &format!("processor update {NAME} --tombstones maybe"))
        .run()
        .await
        .failure(1, &["pass or drop"]);
    let keys = format!("from = '{IN}'\nto = '{OUT}'\nfilter = 'value.public'\ntombstones = 'pass'");
    fs::write(secured.path("plan.toml"), format!("[environments.test]\n[processors.'{NAME}']\n{keys}")).unwrap();
    assert!(secured.admin("apply plan.toml -e test").await.contains(r#"tombstones = "pass""#));
    secured.admin("plan plan.toml -e test --exit-code").await;
    bury("public").await;
    shows(&secured, NAME, "2 read").await;
    let passed: Value =
        serde_json::from_str(&secured.run("blue", "consume out --until-end --format json").await).unwrap();
    assert_eq!(passed["key"], "public");

    secured.run("red", "processor update inside --tombstones drop").await;
    bury("later").await;
    shows(&secured, "inside", "3 read: 2 written").await;
}

#[tokio::test]
async fn the_admins_of_the_source_see_and_pause_every_processor_that_reads_it() {
    let secured = two_tenants(1).await;
    secured.admin(&format!("processor create blue/a/b/p --from {IN} --to {OUT}")).await;
    assert!(secured.run("red", "processor list").await.contains("blue/a/b/p"));
    secured.run("red", "processor pause blue/a/b/p").await;
    produce(&secured, "1\n").await;
    holds_only(&secured, "blue", OUT, "").await;
    secured.cli("red", "processor delete blue/a/b/p").run().await.failure(1, &["denied"]);
}

#[tokio::test]
async fn a_processor_stops_when_the_admin_who_made_it_is_revoked() {
    let secured = two_tenants(1).await;
    // Both certificates have the same name.
    secured.offline("tls issue-admin tls --out successor").run().await.success();
    secured.admin(&format!("processor create {NAME} --from {IN} --to {OUT}")).await;
    secured.run("red", "topic create own").await;
    secured.run("successor", &format!("processor create red/a/b/other --from {IN} --to red/a/b/own")).await;
    fs::copy(secured.path(ADMIN).join("client.crt"), secured.path(NODE).join("revoked.crt")).unwrap();
    eventually("the admin is shut out", async || secured.cli(ADMIN, "topic list").run().await.code == Some(1)).await;

    produce(&secured, "1\n").await;
    shows(&secured, "other", "1 written").await;
    holds_only(&secured, "blue", OUT, "").await;
    shows(&secured, NAME, "stopped: the certificate of its owner").await;
    secured.run("successor", &format!("processor update {NAME}")).await;
    shows(&secured, NAME, "1 written").await;
}

#[tokio::test]
async fn a_processor_stops_when_the_key_of_the_user_who_made_it_is_revoked() {
    let secured = two_tenants(1).await;
    secured.add_user("guest", "blue/a/b", &[&format!("read --topic {IN}"), &format!("write --topic {OUT}")]).await;
    secured.run("guest", &format!("processor create p --from {IN} --to {OUT}")).await;
    fs::copy(secured.path("guest").join("client.crt"), secured.path(NODE).join("revoked.crt")).unwrap();
    shows(&secured, "blue/a/b/p", "stopped: the certificate of its owner").await;
    produce(&secured, "1\n").await;
    holds_only(&secured, "blue", OUT, "").await;
}

#[tokio::test]
async fn a_processor_stops_when_the_last_certificate_of_its_owner_expires() {
    let secured = two_tenants(1).await;
    secured.add_user("guest", "blue/a/b", &[&format!("read --topic {IN}"), &format!("write --topic {OUT}")]).await;
    secured.run("guest", &format!("processor create p --from {IN} --to {OUT}")).await;
    secured.admin("user renew guest --out guest --replace --valid-for 2s").await;
    shows(&secured, "blue/a/b/p", "have expired").await;
    produce(&secured, "1\n").await;
    holds_only(&secured, "blue", OUT, "").await;
    secured.admin("user renew guest --out guest --valid-for 1d").await;
    shows(&secured, "blue/a/b/p", "1 written").await;
}

#[tokio::test]
async fn a_new_tenant_of_the_same_name_gets_nothing() {
    let secured = two_tenants(1).await;
    secured.admin(&format!("processor create {NAME} --from {IN} --to {OUT}")).await;
    let (delete, create) = (format!("topic delete {OUT} --yes"), format!("topic create {OUT}"));
    for command in [delete.as_str(), "user revoke blue", "tenant delete blue --yes", "tenant create blue", &create] {
        secured.admin(command).await;
    }
    produce(&secured, "1\n").await;
    holds_only(&secured, ADMIN, OUT, "").await;
    shows(&secured, NAME, "stopped: tenant blue has been deleted").await;
    secured.add_user("newcomer", "blue/a/b", &["admin --tenant blue"]).await;
    assert!(!secured.run("newcomer", "processor list").await.contains(NAME));
    secured.cli("newcomer", &format!("processor delete {NAME}")).run().await.failure(1, &["denied"]);
    secured.admin(&format!("processor update {NAME}")).await;
    shows(&secured, NAME, "1 written").await;
}

#[tokio::test]
async fn at_the_first_feature_level_deleting_a_tenant_pauses_the_processors_that_use_it() {
    let cluster = formats::first_release(Cluster::plan(3)).await;
    let run = async |command: &str| cluster.cli(command).run().await.success();
    for command in ["tenant create blue", "topic create source", &format!("topic create {OUT}")] {
        run(command).await;
    }
    run(&format!("processor create p --from source --to {OUT}")).await;
    run(&format!("topic delete {OUT} --yes")).await;
    run("tenant delete blue --yes").await;
    assert!(run("processor describe p").await.contains("paused"));
}

#[tokio::test]
async fn a_processor_made_without_tls_stays_within_its_tenant_once_tls_is_on() {
    let mut cluster = Cluster::start(1).await;
    let run = async |command: &str| cluster.cli(command).run().await.success();
    run("tenant create blue").await;
    run("topic create in").await;
    for (name, target) in [("inside", "out"), ("across", OUT)] {
        run(&format!("topic create {target}")).await;
        run(&format!("processor create {name} --from in --to {target}")).await;
    }
    cluster.kill(1);
    let mut secured = Secured::plan(cluster).await;
    secured.cluster.spawn(1);

    eventually("it is stored", async || secured.cli(ADMIN, "produce in").stdin("1\n").run().await.code == Some(0))
        .await;
    eventually("it is copied", async || secured.admin("processor describe inside").await.contains("1 written")).await;
    holds_only(&secured, ADMIN, OUT, "").await;
    assert!(secured.admin("processor describe across").await.contains("stopped: it was made without TLS"));
}

#[tokio::test]
async fn an_unfinished_plan_does_not_go_to_a_topic_whose_right_is_withdrawn() {
    let mut secured = two_tenants(3).await;
    let right = format!("red write --topic {OUT}");
    secured.admin(&format!("acl grant {right}")).await;
    for topic in ["own", "other", "dead"] {
        secured.run("red", &format!("kafka-topics --create --topic {topic} --replica-assignment 1")).await;
    }
    secured.wait_healthy().await;
    produce(&secured, "1\nplain\n2\n").await;
    secured.cluster.kill(3);
    secured.run("red", &format!("processor create p --from in --to {OUT} --dead-letter dead --map value")).await;
    secured.run("red", &format!("processor create q --from in --to {OUT} --filter key==null")).await;
    for name in ["p", "q"] {
        shows(&secured, name, "waiting: partition 0 of topic").await;
    }

    secured.run("red", "processor update p --to own").await;
    // The admin may write anywhere, and does not lend that to a plan of somebody else's.
    secured.admin("processor update red/a/b/q --to red/a/b/other").await;
    secured.admin(&format!("acl revoke {right}")).await;
    secured.cluster.spawn(3);
    secured.wait_healthy().await;
    shows(&secured, "p", "3 read: 2 written").await;
    shows(&secured, "q", "3 written").await;
    holds_only(&secured, "blue", OUT, "").await;
    for (topic, values) in [("own", "1\n2\n"), ("dead", "plain\n"), ("other", "1\nplain\n2\n")] {
        assert_eq!(secured.run("red", &format!("consume {topic} --until-end")).await, values);
    }
}
