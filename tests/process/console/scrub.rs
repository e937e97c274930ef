//! What the command line, the metrics and the console show of a node's storage and its scrub.

use std::{fs, os::unix::fs::FileExt, path::PathBuf};

use serde_json::{Value, json};

use super::{
    assert_has,
    attention::wait_until_nothing_is_needed,
    browser::Browser,
    console,
    http::{get, submit},
    http_flag,
    logins::log_in,
    monitoring::{reaches, total},
    run, start,
};
use crate::{
    access::secured::{ADMIN, Secured},
    harness::{Cluster, eventually},
};

const WORD: &str = "keepsake";

/// Writes records that are large enough to go straight to a segment.
async fn fill(cluster: &Cluster, topic: &str, nodes: &[u32]) {
    cluster.create_topic_on(topic, nodes, &[]).await;
    for _ in 0..3 {
        cluster.any().append(topic, WORD.repeat(25_000)).await.unwrap();
    }
}

/// A byte of the first record in a node's open segment.
struct Spot {
    file: PathBuf,
    position: u64,
}

impl Spot {
    fn find(cluster: &Cluster, node: u32) -> Self {
        let files = fs::read_dir(cluster.data_dir(node).join("rocksdb/open")).unwrap().map(|it| it.unwrap().path());
        let spot = |file: PathBuf| {
            let position = fs::read(&file).ok()?.windows(WORD.len()).position(|bytes| bytes == WORD.as_bytes())?;
            Some(Self { file, position: position as u64 })
        };
        files.filter_map(spot).next().expect("an open segment holds the records")
    }

    /// A second flip undoes the first.
    fn flip(&self) {
        let (file, mut byte) = (fs::File::options().read(true).write(true).open(&self.file).unwrap(), [0u8]);
        file.read_exact_at(&mut byte, self.position).unwrap();
        file.write_all_at(&[byte[0] ^ 1], self.position).unwrap();
    }

    fn file_name(&self) -> &str {
        self.file.file_name().unwrap().to_str().unwrap()
    }
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).expect(text)
}

#[tokio::test]
async fn a_sound_node_is_scrubbed_through_any_node_and_one_that_is_down_is_named() {
    let mut cluster = start(3).await;
    fill(&cluster, "orders", &[2]).await;
    for called in [1, 2] {
        let command = format!("node scrub 2 --bootstrap-server {}", cluster.address(called));
        assert_has(&run(&cluster, &command, "").await, &["Checked 1 segment", "on node 2", "no damage"]);
    }
    let report = parse(&run(&cluster, "node scrub 2 --output json", "").await);
    assert_eq!([&report["node"], &report["damaged_files"], &report["damaged"]], [&json!(2), &json!(0), &json!([])]);
    assert!(report["bytes"].as_u64().unwrap() >= 600_000, "{report}");

    reaches(&cluster, 2, "segments", 1.0).await;
    assert!(total(&cluster, "segment_bytes").await >= 600_000.0);
    assert!(total(&cluster, "scrubbed_bytes_total").await >= 600_000.0);
    assert!(total(&cluster, "last_scrub_timestamp_seconds").await > 0.0);
    for idle in ["damaged_segments", "migration_logs_left", "migration_bytes_left"] {
        reaches(&cluster, 2, idle, 0.0).await;
    }
    eventually("another node lists the figures", async || {
        let command = format!("node list --output json --bootstrap-server {}", cluster.address(1));
        let storage = parse(&run(&cluster, &command, "").await)[1]["storage"].clone();
        if storage["segments"] == 1 && storage["last_scrub_ms"].is_i64() { Ok(()) } else { Err(storage) }
    })
    .await;

    cluster.cli("node scrub 7").run().await.failure(1, &["there is no node 7"]);
    cluster.cli("node scrub").run().await.failure(2, &["<ID>"]);
    cluster.kill(3);
    cluster.cli("node scrub 3").run().await.failure(1, &["node 3 is down"]);
}

#[tokio::test]
async fn damage_that_cannot_be_mended_is_named_everywhere_until_it_is_gone() {
    let mut cluster = start(1).await;
    fill(&cluster, "orders", &[1]).await;
    // Otherwise the node would mend the segment from its cache.
    cluster.restart_all().await;
    let (url, browser) = (console(&cluster, 1).await, Browser::start().await);
    browser.open(&url).await;
    browser.follow("Node 1").await;
    browser.sees("#figures", &["KiB"]).await;
    browser.go("#scrub #submit").await;
    browser.sees("#scrub", &["No damage", "1 segment"]).await;

    let spot = Spot::find(&cluster, 1);
    spot.flip();
    let text = cluster.cli("node scrub 1").run().await;
    text.failure(1, &["1 damaged file on node 1", "no other replica", "backup"]);
    assert_has(&String::from_utf8(text.stdout).unwrap(), &["orders", "cannot be mended", spot.file_name()]);
    let output = cluster.cli("node scrub 1 --output json").run().await;
    output.failure(1, &[]);
    let report = parse(&String::from_utf8(output.stdout).unwrap());
    let file = &report["damaged"][0];
    assert_eq!(
        json!([report["damaged_files"], file["topic"], file["partition"], file["state"]]),
        json!([1, "orders", 0, "no_other_replica"])
    );
    assert_has(file["cause"].as_str().unwrap(), &[spot.file_name()]);

    browser.sees("#scrub", &["1 damaged file", "orders", "Cannot be mended", spot.file_name()]).await;
    browser.sees("#damaged", &["1"]).await;
    reaches(&cluster, 1, "damaged_segments", 1.0).await;
    reaches(&cluster, 1, r#"needs_attention{kind="damage"}"#, 1.0).await;
    let concern = ["partition 0 of topic", "orders is damaged on node 1", "no other replica"];
    assert_has(&run(&cluster, "cluster status", "").await, &concern);
    browser.open(&url).await;
    browser.sees("#concerns", &concern).await;
    browser.sees("#node-1", &["Damaged data"]).await;

    spot.flip();
    assert_has(&run(&cluster, "node scrub 1", "").await, &["no damage"]);
    reaches(&cluster, 1, "damaged_segments", 0.0).await;
    wait_until_nothing_is_needed(&cluster).await;
    browser.finish().await;
}

#[tokio::test]
async fn only_a_cluster_admin_sees_a_nodes_storage_or_scrubs_it() {
    let secured = Secured::plan(Cluster::plan(1)).await;
    let flag = http_flag(&secured.cluster);
    let secured = secured.with_flags(&flag).launch().await;
    secured.admin("tenant create acme").await;
    secured.add_user("auditor", "acme/a/b", &["read --cluster"]).await;
    let url = console(&secured.cluster, 1).await.replace("https", "http");
    let (page, button) = (format!("{url}/node?id=1"), format!("{url}/node/scrub?id=1"));

    let admin = log_in(&secured, ADMIN).await;
    submit(&button, "").header("cookie", &admin).expect(303).await;
    get(&page).header("cookie", &admin).expect(200).await;
    get(&format!("{url}/node?id=7")).header("cookie", &admin).expect(404).await;
    get(&format!("{url}/node?id=one")).header("cookie", &admin).expect(400).await;
    secured.logs(1, &["audit", "scrub node 1"]).await;
    let storage_for = async |who: &str| parse(&secured.run(who, "node list --output json").await)[0]["storage"].clone();
    eventually("the admin has the figures", async || storage_for(ADMIN).await.is_object()).await;

    let auditor = log_in(&secured, "auditor").await;
    submit(&button, "").header("cookie", &auditor).expect(403).await;
    get(&page).header("cookie", &auditor).expect(403).await;
    secured.cli("auditor", "node scrub 1").run().await.failure(1, &["denied"]);
    assert_eq!(storage_for("auditor").await, Value::Null);
}
