//! "Healthy" is said only when nothing needs a person. The status, the metrics and the console agree on that.

use serde_json::Value;

use super::{assert_has, console, http::get, run, start};
use crate::{
    access::secured::Secured,
    harness::{Cluster, eventually},
};

/// Waits until the node names something that needs attention, and checks that every view shows it.
pub async fn assert_needs_attention(cluster: &Cluster, node: u32, kind: &str, phrases: &[&str]) {
    let status = |flags: &str| format!("cluster status --bootstrap-server {} {flags}", cluster.address(node));
    let json: Value = eventually("the status names it", async || {
        let json: Value = serde_json::from_str(&run(cluster, &status("--output json"), "").await).unwrap();
        if json["needs_attention"][0].is_string() && json["settled"] == true { Ok(json) } else { Err(json) }
    })
    .await;
    assert_eq!(json["healthy"], false);

    // A rolling restart need not wait for it.
    let text = run(cluster, &status("--wait"), "").await;
    assert_has(&text, &[phrases, &["needs attention"]].concat());
    assert!(!text.contains("healthy"), "{text}");

    let url = console(cluster, node).await;
    assert_has(&get(&url).expect(200).await, &[phrases, &["Needs attention"]].concat());
    let series = format!("flotilla_needs_attention{{kind=\"{kind}\"}} 1");
    assert_has(&get(&format!("{url}/metrics")).expect(200).await, &[&series, "flotilla_healthy 0"]);
}

pub async fn wait_until_nothing_is_needed(cluster: &Cluster) {
    eventually("it is healthy again", async || cluster.any().cluster().await.is_ok_and(|it| it.healthy)).await;
}

#[tokio::test]
async fn a_topic_that_refuses_writes_at_its_size_needs_attention() {
    let cluster = start(1).await;
    run(&cluster, "tenant create acme --storage-quota 1GB", "").await;
    run(&cluster, "topic create acme/a/b/state --config cleanup.policy=compact --config retention.bytes=1MB", "").await;
    let lines: String = (0..40).map(|key| format!("{key}:{}\n", "x".repeat(100_000))).collect();
    cluster.cli("produce acme/a/b/state --key-separator :").stdin(lines).run().await.failure(1, &["reservation"]);

    assert_needs_attention(&cluster, 1, "topic", &["acme/a/b/state refuses writes", "retention.bytes"]).await;

    run(&cluster, "topic alter acme/a/b/state --config retention.bytes=100MB", "").await;
    wait_until_nothing_is_needed(&cluster).await;
}

#[tokio::test]
async fn a_certificate_that_nobody_has_renewed_needs_attention() {
    let secured = Secured::start(1).await;
    let status = async || secured.admin("cluster status").await;
    let issue = |lifetime: &str| {
        secured.offline(&format!("tls issue-node tls --host {} --out tls/node --valid-for {lifetime}", secured.host()))
    };

    // It is dated an hour back, so this is the last seventh of its life.
    issue("10m").run().await.success();
    let text = eventually("it is noticed", async || Some(status().await).filter(|it| !it.contains("healthy"))).await;
    assert_has(&text, &["needs attention", "on node 1", "expires soon", "tls issue-node"]);

    issue("1d").run().await.success();
    eventually("a short life is no fault", async || status().await.contains("healthy")).await;
}

#[tokio::test]
async fn a_list_of_revoked_certificates_that_cannot_be_read_needs_attention() {
    let secured = Secured::start(1).await;
    let status = async || secured.admin("cluster status").await;
    let list = secured.path("tls/node/revoked.crt");

    std::fs::write(&list, "half a file").unwrap();
    let text = eventually("it is noticed", async || Some(status().await).filter(|it| !it.contains("healthy"))).await;
    assert_has(&text, &["needs attention", "on node 1", "--tls-dir cannot be used"]);

    std::fs::remove_file(&list).unwrap();
    eventually("it is healthy again", async || status().await.contains("healthy")).await;
}
