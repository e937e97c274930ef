//! What the console and the metrics show of an upgrade.

use serde_json::Value;

use super::{
    assert_has,
    browser::Browser,
    console,
    http::get,
    http_flag,
    monitoring::{reaches, total},
    run,
};
use crate::{
    formats,
    harness::{Cluster, eventually},
};

#[tokio::test]
async fn a_waiting_upgrade_is_shown_until_the_level_is_raised() {
    let cluster = Cluster::plan(3);
    let flag = http_flag(&cluster);
    let cluster = formats::first_release(cluster.with_flags(&flag)).await;
    let (url, browser) = (console(&cluster, 1).await, Browser::start().await);
    let metrics = async || get(&format!("{url}/metrics")).expect(200).await;
    browser.open(&url).await;
    browser.sees("#nodes", &["Feature level 1", "Upgrade waiting", "flotilla cluster upgrade"]).await;
    browser.sees("#node-2", &[env!("CARGO_PKG_VERSION")]).await;
    assert_has(&metrics().await, &["\nflotilla_feature_level 1\n", "\nflotilla_upgrade_waiting 1\n"]);

    run(&cluster, "cluster upgrade --yes", "").await;
    browser.sees("#level", &["Feature level 2"]).await;
    assert_eq!(browser.texts("#upgrade").await, [""; 0]);
    assert_has(&metrics().await, &["\nflotilla_feature_level 2\n", "\nflotilla_upgrade_waiting 0\n"]);
    browser.finish().await;
}

#[tokio::test]
async fn a_migration_that_waits_for_room_is_shown_until_it_ends() {
    let cluster = Cluster::plan(3).with_faulty_disks();
    let flags = format!("{} --disk-reserve 100MB", http_flag(&cluster));
    let cluster = formats::first_release(cluster.with_flags(&flags)).await;
    cluster.create_topic_on("old", &[1, 2, 3], &[]).await;
    for _ in 0..8 {
        cluster.any().append("old", "x".repeat(500_000)).await.unwrap();
    }
    let status = async |flags: &str| {
        run(&cluster, &format!("cluster status --bootstrap-server {} {flags}", cluster.address(1)), "").await
    };
    let nodes = async || serde_json::from_str::<Value>(&status("--output json").await).unwrap()["nodes"].clone();
    assert!(!status("").await.contains("Migration"));
    cluster.set_free_space(3, 20_000_000);
    eventually("the disk is known to be full", async || nodes().await[2]["disk"]["full"] == true).await;

    let upgrade = cluster.cli("cluster upgrade --yes").run().await;
    upgrade.success();
    assert_has(&upgrade.stderr, &["new storage format", "flotilla cluster status"]);
    let migration = eventually("node 3 waits", async || {
        let migration = nodes().await[2]["storage"]["migration"].clone();
        if migration["waiting_for_room"] == true { Ok(migration) } else { Err(migration) }
    })
    .await;
    assert!(migration["logs_left"].as_u64() > Some(0) && migration["bytes_left"].as_u64() > Some(0), "{migration}");
    reaches(&cluster, 1, r#"needs_attention{kind="migration"}"#, 1.0).await;
    assert_has(&status("").await, &["Migration", "node 3 has", ", and waits for room", "enlarge the disk"]);
    assert!(total(&cluster, "migration_logs_left").await > 0.0 && total(&cluster, "migration_bytes_left").await > 0.0);
    let url = console(&cluster, 1).await;
    assert_has(&get(&url).expect(200).await, &["Node 3: ", "Waiting for room"]);
    assert_has(&get(&format!("{url}/node?id=3")).expect(200).await, &["Waiting for room", "left to move"]);

    cluster.mend_disk(3);
    eventually("every node has migrated", async || {
        let nodes = nodes().await;
        let is_done = |node: &Value| node["storage"].is_object() && node["storage"]["migration"].is_null();
        if nodes.as_array().unwrap().iter().all(is_done) { Ok(()) } else { Err(nodes) }
    })
    .await;
    reaches(&cluster, 1, r#"needs_attention{kind="migration"}"#, 0.0).await;
    reaches(&cluster, 3, "migration_logs_left", 0.0).await;
    assert!(!status("").await.contains("Migration"));
}
