//! What the feature level promises, as an operator sees it on the command line and in the data folders.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;
use tempfile::TempDir;

use super::releases::{Release, Releases, calling, format_of, json_from};
use crate::harness::{Cluster, Output, Running, eventually, throughout};

/// Several times what a node needs to join.
const JOINING: Duration = Duration::from_secs(3);

/// Calls `node` with `flotilla cluster upgrade`.
pub async fn raise(cluster: &Cluster, node: u32) -> Output {
    calling(cluster, node, "cluster upgrade --yes").run().await
}

/// Asserts that every node and its folder are at the newest level of `release`. All the nodes must be up.
pub async fn assert_at(release: &Release, cluster: &Cluster, releases: &Releases) {
    let is_waiting = release.level < releases.new.level && releases.old.nodes(cluster).is_empty();
    let wanted = json!({"feature_level": release.level, "upgrade_waiting": is_waiting, "FORMAT": release.format});
    for node in cluster.ids() {
        eventually(&format!("node {node} shows {wanted}"), async || {
            let status = json_from(cluster, node, "cluster status").await;
            let shown = json!({
                "feature_level": status["feature_level"],
                "upgrade_waiting": status["upgrade_waiting"],
                "FORMAT": format_of(cluster, node),
            });
            if shown == wanted { Ok(()) } else { Err(shown) }
        })
        .await;
        assert_lists_each_release(cluster, releases, node).await;
    }
}

async fn assert_lists_each_release(cluster: &Cluster, releases: &Releases, called: u32) {
    let is_new = |node| releases.new.nodes(cluster).contains(&node);
    eventually(&format!("node {called} lists each node's version and newest level"), async || {
        let listed = json_from(cluster, called, "node list").await;
        let entries = listed.as_array().expect("`node list` prints a list");
        let is_right = |node: u32| {
            let Some(entry) = entries.iter().find(|entry| entry["id"] == node) else { return false };
            let (release, level) = (releases.of(cluster, node), &entry["newest_feature_level"]);
            // The old release may know nothing of levels.
            let may_be_unknown = !is_new(called) || !is_new(node);
            entry["version"] == release.version && (*level == release.level || level.is_null() && may_be_unknown)
        };
        let is_whole = entries.len() == cluster.ids().len();
        if is_whole && cluster.ids().into_iter().all(is_right) { Ok(()) } else { Err(listed.to_string()) }
    })
    .await;
}

/// Whichever node is called, the refusal must name one that runs the old release.
pub async fn assert_old_nodes_prevent_raising(cluster: &Cluster, releases: &Releases) {
    if releases.differ_in_level() {
        assert_refused_because_of(&releases.old.nodes(cluster), cluster).await;
    }
    if releases.old.version.starts_with("0.1.") {
        assert_only_new_nodes_are_scrubbed(cluster, releases).await;
    }
}

/// Release 0.1 has no scrub, and cannot pass one on to another node either.
async fn assert_only_new_nodes_are_scrubbed(cluster: &Cluster, releases: &Releases) {
    for called in cluster.up() {
        for node in cluster.up() {
            let output = calling(cluster, called, &format!("node scrub {node}")).run().await;
            match releases.old.nodes(cluster).contains(&node) {
                true => output.failure(1, &[&format!("node {node} runs release 0.1"), "upgrade it"]),
                false => assert!(output.success().contains("no damage")),
            }
        }
    }
}

/// The node might come back as the old release, so it does not help that it last ran the new one.
pub async fn assert_a_dead_node_prevents_raising(cluster: &Cluster, releases: &Releases, dead: u32) {
    for node in cluster.up() {
        eventually(&format!("node {node} shows no upgrade waiting while node {dead} is down"), async || {
            json_from(cluster, node, "cluster status").await["upgrade_waiting"] == false
        })
        .await;
    }
    if releases.differ_in_level() {
        assert_refused_because_of(&[dead], cluster).await;
    }
}

async fn assert_refused_because_of(culprits: &[u32], cluster: &Cluster) {
    for called in cluster.up() {
        let refusal = raise(cluster, called).await;
        refusal.failure(1, &[]);
        let is_named = culprits.iter().any(|node| refusal.stderr.contains(&format!("node {node}")));
        assert!(is_named, "the refusal by node {called} names none of the nodes {culprits:?}: {}", refusal.stderr);
    }
}

/// Once the level is raised, the old release can neither open a stopped node's folder nor take that node's place.
pub async fn assert_the_old_release_is_shut_out(cluster: &mut Cluster, releases: &Releases, stopped: u32) {
    let Releases { old, new } = releases;
    if old.format < new.format {
        cluster.set_binary(stopped, &old.binary);
        let formats = format!("has format {}, and this Flotilla reads up to {}", new.format, old.format);
        cluster.serve(stopped).run().await.failure(1, &[&formats]);
        cluster.set_binary(stopped, &new.binary);
    }
    assert_the_old_release_cannot_join(cluster, releases, stopped).await;
}

/// Starts the old release as `node`, on an empty folder. It may exit or keep trying, but must never serve.
pub async fn assert_the_old_release_cannot_join(cluster: &mut Cluster, releases: &Releases, node: u32) {
    if !releases.differ_in_level() {
        return;
    }
    let empty = TempDir::new_in(cluster.folder()).unwrap();
    cluster.set_binary(node, &releases.old.binary);
    let joiner = Running::start(cluster.serve_on(node, empty.path()));
    cluster.set_binary(node, &releases.new.binary);

    eventually("the old release opens its folder", async || empty.path().join("FORMAT").exists()).await;
    throughout(JOINING, async || {
        assert!(!cluster.grpc(node).is_serving().await, "{} has joined as node {node}", releases.old.version);
    })
    .await;
    joiner.signal(Signal::SIGKILL);
    let ending = joiner.finish().await;
    assert!(matches!(ending.code, None | Some(1)), "it exited with {:?}: {}", ending.code, ending.stderr);
}
