//! Each tenant's share of the limits of the whole cluster.

use std::fs;

use serde_json::json;

use super::{json, plans::on_file, run};
use crate::{
    access::secured::{ADMIN, Secured},
    cli::assert_rows,
    harness::Cluster,
};

async fn red_and_blue() -> Cluster {
    let cluster = Cluster::start(1).await;
    for tenant in ["red", "blue"] {
        run(&cluster, &format!("tenant create {tenant}")).await.success();
        run(&cluster, &format!("topic create {tenant}/a/b/in")).await.success();
    }
    cluster
}

#[tokio::test]
async fn by_default_a_tenant_gets_a_quarter_of_the_schemas_and_leaves_the_rest_to_others() {
    let (cluster, folder) = (red_and_blue().await, tempfile::tempdir().unwrap());
    let set = async |topic: &str, version: u32| {
        let file = folder.path().join("large.json");
        fs::write(&file, json!({ "description": format!("{version}{}", "x".repeat(125_000)) }).to_string()).unwrap();
        run(&cluster, &format!("schema set {topic} --type json --file {}", file.display())).await
    };
    for topic in ["red/a/b/one", "red/a/b/two"] {
        run(&cluster, &format!("topic create {topic}")).await.success();
        for version in 0..8 {
            set(topic, version).await.success();
        }
    }
    set("red/a/b/in", 0).await.failure(1, &["bytes of schemas", "share of 2097152", "tenant alter red --share"]);
    set("blue/a/b/in", 0).await.success();

    run(&cluster, "tenant alter red --share 50%").await.success();
    set("red/a/b/in", 0).await.success();
    run(&cluster, "tenant alter red --share default").await.success();
    run(&cluster, "topic alter red/a/b/in --partitions 2").await.success();
    run(&cluster, "topic shrink red/a/b/in --partitions 1").await.failure(1, &["bytes of schemas"]);
}

#[tokio::test]
async fn a_share_covers_topics_partitions_and_processors() {
    let cluster = red_and_blue().await;
    let plan = |keys: &str, tables: String| {
        on_file(cluster.cli("plan -e test"), format!("[environments.test]\n[tenants.red]\n{keys}\n{tables}"))
    };
    let topics = |count: u32| String::from_iter((0..count).map(|n| format!("[topics.'red/a/b/{n}']\n")));
    let processors = |count: u32| {
        let processor = |n| format!("[processors.'red/a/b/{n}']\nfrom = 'red/a/b/in'\nto = 'blue/a/b/in'\n");
        String::from_iter((0..count).map(processor))
    };
    plan("", processors(126)).await.failure(1, &["125 processors", "share of 125"]);
    plan("share = '26%'", processors(126)).await.success();
    plan("share = '1%'", topics(200)).await.failure(1, &["200 topics", "share of 200"]);
    run(&cluster, "topic alter red/a/b/in --partitions 25001").await.failure(1, &["share of 25000"]);

    let file = "[environments.test]\n[tenants.red]\nshare = '1%'";
    assert_rows(&on_file(cluster.cli("apply -e test"), file).await.success(), &["share: default -> 1%"]);
    assert!(on_file(cluster.cli("apply -e test"), file).await.success().contains("no changes"));
    let red = json(&cluster, "tenant describe red").await;
    assert_eq!([&red["share_percent"], &red["usage"]["partitions"]], [&json!(1), &json!({ "used": 1, "share": 1000 })]);
    run(&cluster, "tenant alter red --share 101%").await.failure(2, &["from 1% to 100%"]);
}

#[tokio::test]
async fn grants_count_for_their_giver_and_only_a_cluster_admin_changes_a_share() {
    let secured = Secured::start(1).await;
    assert_rows(&secured.admin("tenant describe default").await, &["Share 100% of each of the cluster's limits"]);
    secured.admin("tenant create red --share 1%").await;
    secured.add_user("boss", "red/a/b", &["admin --tenant red"]).await;
    secured.add_user("guest", "default/a/b", &[]).await;

    let topics = String::from_iter((1..200).map(|number| format!(" --topic red/a/b/{number}")));
    secured.run("boss", &format!("acl grant default/guest read {topics}")).await;
    secured.run("boss", "acl grant default/guest read --topic red/a/b/1").await;
    secured.cli("boss", "acl grant boss read --topic red/*").run().await.failure(1, &["200 grants", "share of 200"]);
    secured.cli("boss", "tenant alter red --share 100%").run().await.failure(1, &["denied admin on the cluster"]);
    secured.run(ADMIN, "acl grant guest read --topic default/*").await;
    assert_rows(&secured.run("boss", "tenant describe red").await, &["1 of 50 users", "200 of 200 grants"]);
}
