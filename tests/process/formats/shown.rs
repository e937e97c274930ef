//! What a cluster shows of its data: a list of questions, each with its answer in JSON.
//!
//! A question is a `flotilla` command, or `kafka VIEW NAME`. A set is asked the questions that were recorded with it, so
//! a later set can hold more than an earlier one.

use std::{collections::BTreeMap, fmt};

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::{kafka, nodes::Nodes};
use crate::harness::flotilla;

const CONCURRENT_QUESTIONS: usize = 4;
/// These fields say which node does a job just now, and nothing about what is stored.
const TRANSIENT_FIELDS: [&str; 4] = ["leader", "in_sync", "coordinator", "node"];
/// A longer string is recorded as its length and digest.
const MAX_STRING_BYTES: usize = 1000;
const MAX_DIFFERENCES_REPORTED: usize = 30;

pub struct Shown {
    /// What `flotilla --version` printed.
    pub release: String,
    answers: BTreeMap<String, Value>,
}

impl Shown {
    pub async fn ask(nodes: &Nodes, questions: impl IntoIterator<Item = String>) -> Self {
        let mut questions = Vec::from_iter(questions);
        // Groups go first, to be seen before their stored subscribers time out.
        questions.sort_by_key(|question| !question.starts_with("flotilla group"));
        let asking = stream::iter(questions).map(|question| async move {
            let mut answer = answer(nodes, &question).await;
            keep_what_is_stored(&mut answer);
            (question, answer)
        });
        let answers = asking.buffer_unordered(CONCURRENT_QUESTIONS).collect().await;
        Self { release: flotilla("--version").run().await.success().trim().to_owned(), answers }
    }

    /// Asks the same questions again.
    pub async fn again(&self, nodes: &Nodes) -> Self {
        Self::ask(nodes, self.answers.keys().cloned()).await
    }

    /// An answer may have gained fields, but must not have lost or changed any.
    pub async fn assert_still_shown(&self, nodes: &Nodes, when: &str) {
        let (now, mut found) = (self.again(nodes).await, Vec::new());
        for (question, before) in &self.answers {
            let now = now.answer(question);
            let before = if has_lost_its_subscribers(now) { &without_members(before) } else { before };
            found.extend(differences(&format!("`{question}`: answer"), before, Some(now)));
        }
        let (count, release) = (found.len(), &self.release);
        found.truncate(MAX_DIFFERENCES_REPORTED);
        assert!(count == 0, "{when}, {count} values differ from what {release} showed:\n{}", found.join("\n"));
    }

    #[track_caller]
    pub fn answer(&self, question: &str) -> &Value {
        self.answers.get(question).unwrap_or_else(|| panic!("`{question}` was not asked"))
    }

    /// An answer that is a list.
    #[track_caller]
    pub fn list(&self, question: &str) -> &[Value] {
        self.answer(question).as_array().unwrap()
    }

    pub fn parse(text: &str) -> Self {
        let mut file: Value = serde_json::from_str(text).unwrap();
        let answers = serde_json::from_value(file["answers"].take()).unwrap();
        Self { release: file["release"].as_str().unwrap().to_owned(), answers }
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:#}", json!({ "release": self.release, "answers": self.answers }))
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    ring::digest::digest(&ring::digest::SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

async fn answer(nodes: &Nodes, question: &str) -> Value {
    match Vec::from_iter(question.split(' '))[..] {
        ["flotilla", "cluster", "status"] => {
            let status = nodes.json("cluster status").await;
            let nodes = only(&status["nodes"], &["id", "voter", "draining", "replicas", "reserved_bytes"]);
            json!({ "cluster_id": status["cluster_id"], "nodes": nodes })
        }
        ["flotilla", "group", "list"] => only(&nodes.json("group list").await, &["name", "type", "ephemeral"]),
        ["flotilla", "consume", ref arguments @ ..] => nodes.consume(&arguments.join(" ")).await.into(),
        ["flotilla", ref command @ ..] => nodes.json(&command.join(" ")).await,
        ["kafka", "batches", topic] => kafka::batches(nodes, topic).await,
        ["kafka", "topic-id", topic] => kafka::topic_id(nodes, topic).await,
        ["kafka", "offsets", group] => kafka::offsets(nodes, group).await,
        ["kafka", "classic-group", group] => kafka::classic_group(nodes, group).await,
        ["kafka", "consumer-group", group] => kafka::consumer_group(nodes, group).await,
        _ => panic!("there is no question `{question}`"),
    }
}

/// These fields of each object in a list.
fn only(list: &Value, fields: &[&str]) -> Value {
    let pick = |item: &Value| Value::from_iter(fields.iter().map(|&field| (field, item[field].clone())));
    list.as_array().unwrap().iter().map(pick).collect()
}

fn keep_what_is_stored(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| !TRANSIENT_FIELDS.contains(&name.as_str()));
            // The order of the replicas says which is the preferred leader, and the controller may even those out.
            if let Some(Value::Array(replicas)) = fields.get_mut("replicas") {
                replicas.sort_by_key(Value::as_u64);
            }
            fields.values_mut().for_each(keep_what_is_stored);
        }
        Value::Array(items) => items.iter_mut().for_each(keep_what_is_stored),
        Value::String(text) if text.len() > MAX_STRING_BYTES => {
            *value = json!({ "bytes": text.len(), "sha256": sha256(text.as_bytes()) });
        }
        _ => {}
    }
}

/// A stored gRPC subscriber is dropped 8 s after its coordinator starts, and a slow machine may look only after that.
/// Kafka's members have 30 minutes, so they are always compared.
fn has_lost_its_subscribers(group: &Value) -> bool {
    group["member_count"] == 0 && group["type"].as_str().is_some_and(|kind| !kind.starts_with("kafka"))
}

fn without_members(group: &Value) -> Value {
    let mut group = group.clone();
    group.as_object_mut().unwrap().retain(|name, _| !["members", "member_count", "state"].contains(&name.as_str()));
    group["partitions"].as_array_mut().unwrap().iter_mut().for_each(|partition| partition["member"] = Value::Null);
    group
}

/// A line for each value of `before` that `now` has lost or changed.
fn differences(path: &str, before: &Value, now: Option<&Value>) -> Vec<String> {
    match (before, now) {
        (Value::Object(before), Some(Value::Object(now))) => {
            before.iter().flat_map(|(name, it)| differences(&format!("{path}.{name}"), it, now.get(name))).collect()
        }
        (Value::Array(before), Some(Value::Array(now))) if before.len() == now.len() => {
            let pairs = before.iter().zip(now).enumerate();
            pairs
                .flat_map(|(index, (before, now))| differences(&format!("{path}[{index}]"), before, Some(now)))
                .collect()
        }
        (Value::Array(before), Some(Value::Array(now))) => {
            vec![format!("{path} had {} items, and has {}", before.len(), now.len())]
        }
        (_, Some(now)) if before == now => Vec::new(),
        (_, Some(now)) => vec![format!("{path} was {before}, and is {now}")],
        (_, None) => vec![format!("{path} was {before}, and is gone")],
    }
}

#[test]
fn an_answer_may_gain_a_field_but_not_lose_or_change_one() {
    let before = json!({ "id": 1, "parts": [{ "end": 5, "note": null }] });
    let found = |now: Value| differences("", &before, Some(&now));
    assert_eq!(found(json!({ "id": 1, "new": 2, "parts": [{ "end": 5, "note": null, "new": 3 }] })), [""; 0]);
    assert_eq!(found(json!({ "id": 1, "parts": [{ "end": 6, "note": null }] })), [".parts[0].end was 5, and is 6"]);
    assert_eq!(found(json!({ "id": 1, "parts": [{ "end": 5 }] })), [".parts[0].note was null, and is gone"]);
    assert_eq!(found(json!({ "id": 1, "parts": [] })), [".parts had 1 items, and has 0"]);
}
