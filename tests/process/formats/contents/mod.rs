//! One of everything that a cluster stores. Each module writes its subject into a new set, and carries on from an old one.
//!
//! The **early** writes reach a checkpoint before the nodes are killed. The **late** writes are only log entries, which
//! the nodes replay when they start. Nothing here may expire, since a set is opened for as long as its format is read.
//!
//! The `write_on` functions run against every released set. So when a later set holds something new, they may use it only
//! if the set's recorded answers show it.

mod access;
mod groups;
mod models;
mod processors;
mod records;
mod tenants;

use serde_json::{Value, json};

pub use self::records::assert_stored_as_intended;
use super::{nodes::Nodes, shown::Shown};
use crate::access::secured::ADMIN;

/// The members that it returns must stay connected until the nodes are killed.
pub async fn write_early(nodes: &mut Nodes) -> groups::Members {
    // Every topic copies this default.
    nodes.admin("topic defaults --retention forever").await;
    tenants::write_early(nodes).await;
    access::write_early(nodes).await;
    models::write_early(nodes).await;
    processors::write_early(nodes).await;
    // A start moves what the WAL holds into table files, so a set has both. It also aligns the nodes' checkpoints.
    nodes.restart().await;
    records::write_early(nodes).await;
    groups::write_early(nodes).await
}

/// These writes must fit between two checkpoints. None may delete a topic, since that forces a checkpoint.
pub async fn write_late(nodes: &Nodes, members: &mut groups::Members) {
    tokio::join!(
        tenants::write_late(nodes),
        access::write_late(nodes),
        models::write_late(nodes),
        processors::write_late(nodes),
        records::write_late(nodes),
        groups::write_late(nodes, members),
    );
}

/// The questions to record with a new set.
pub async fn questions(nodes: &Nodes) -> Vec<String> {
    let lists = ["cluster status", "topic defaults", "user list", "acl list"];
    let mut commands = Vec::from_iter(lists.map(str::to_owned));
    let about_each: [(_, &[_]); 4] = [
        ("topic list", &["topic describe", "consume"]),
        ("group list", &["group describe"]),
        ("processor list", &["processor describe"]),
        ("tenant list", &["tenant describe", "topic defaults --tenant"]),
    ];
    for (list, verbs) in about_each {
        commands.push(list.to_owned());
        for item in nodes.json(list).await.as_array().unwrap() {
            commands.extend(verbs.iter().map(|verb| format!("{verb} {}", name_of(item))));
        }
    }
    let particular = records::QUESTIONS.into_iter().chain(groups::QUESTIONS).map(str::to_owned);
    commands.iter().map(|it| format!("flotilla {it}")).chain(particular).chain(models::questions()).collect()
}

/// Shows that a new set has the states that the writes alone do not ensure.
pub fn assert_shown_as_intended(shown: &Shown) {
    records::assert_shown_as_intended(shown);
    groups::assert_shown_as_intended(shown);
    processors::assert_shown_as_intended(shown);
}

/// Carries on with everything in a set, and returns what the cluster then shows.
pub async fn write_on(nodes: &Nodes, recorded: &Shown) -> Shown {
    tokio::join!(
        tenants::write_on(nodes),
        access::write_on(nodes),
        models::write_on(nodes),
        processors::write_on(nodes),
        records::write_on(nodes),
        groups::write_on(nodes, recorded),
    );
    let topics = Vec::from_iter(recorded.list("flotilla topic list").iter().map(name_of));
    futures::future::join_all(topics.iter().map(|topic| append_to_each_partition(nodes, recorded, topic))).await;
    processors::wait_until_idle(nodes).await;
    nodes.wait_for_preferred_leaders().await;

    let written = recorded.again(nodes).await;
    topics.iter().for_each(|topic| assert_only_grown(topic, recorded, &written));
    written
}

/// The new records repeat the topic's last value, so they fit its data model.
async fn append_to_each_partition(nodes: &Nodes, recorded: &Shown, topic: &str) {
    let description = recorded.answer(&format!("flotilla topic describe {topic}"));
    let value = recorded.list(&format!("flotilla consume {topic}")).last().map(|record| &record["value"]);
    let line = |it: &Value| json!({ "partition": it["partition"], "key": format!("new in {topic}"), "value": value });
    let lines =
        String::from_iter(description["partitions"].as_array().unwrap().iter().map(|it| format!("{}\n", line(it))));
    let produced = nodes.cli(ADMIN, &format!("produce {topic} --format json")).stdin(lines).run().await;
    if description["read_only"] == true {
        produced.failure(1, &["read-only"]);
    } else {
        produced.success();
    }
}

/// The topic has its old records still, and each partition that can be written has its new record once, after them.
fn assert_only_grown(topic: &str, recorded: &Shown, written: &Shown) {
    let description = recorded.answer(&format!("flotilla topic describe {topic}"));
    let [before, now] = [recorded, written].map(|shown| shown.list(&format!("flotilla consume {topic}")));
    // `records::write_on` has checked what compaction left.
    if description["settings"]["cleanup.policy"] != "compact" {
        let is_kept =
            |old: &Value| now.iter().any(|it| old.as_object().unwrap().iter().all(|(name, old)| it[name] == *old));
        assert_eq!(before.iter().find(|old| !is_kept(old)), None, "new writes made {topic} lose or change a record");
    }
    for partition in description["partitions"].as_array().unwrap().iter().filter(|_| description["read_only"] == false)
    {
        let is_new = |it: &&Value| it["partition"] == partition["partition"] && it["key"] == format!("new in {topic}");
        let offsets = Vec::from_iter(now.iter().filter(is_new).map(|record| record["offset"].as_u64()));
        assert!(
            matches!(offsets[..], [offset] if offset >= partition["end_offset"].as_u64()),
            "the new record of {topic} is at {offsets:?}, and should be once at the end of {partition}"
        );
    }
}

fn name_of(item: &Value) -> &str {
    item["name"].as_str().unwrap()
}
