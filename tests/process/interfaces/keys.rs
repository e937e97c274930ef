//! The keys of a node's config file and of plan files, and the names of topic settings.

use std::fs;

use flotilla_base::settings::{Kind, TABLE};
use flotilla_interfaces::{Facts, check};

use crate::harness::{Cli, Cluster};

/// It is unlike any real key, so the refusal lists the keys and does not suggest one.
const UNKNOWN_KEY: &str = "zzzzzzzzzzzz = 1";

/// The tables of a plan file whose keys are fixed. `name` stands for a name of the user's choice.
const PLAN_TABLES: &[&str] = &[
    "[environments.name]",
    "[tenants.name]",
    "[tenants.name.defaults]",
    "[tenants.name.environments.test]",
    "[topics.name]",
    "[topics.name.expect]",
    "[topics.name.schema]",
    "[topics.name.environments.test]",
    "[processors.name]",
    "[processors.name.environments.test]",
    "[[grants]]",
];

/// Runs a command on a file with an unknown key, and returns the keys that its refusal offers instead.
async fn offered_keys(command: Cli, text: &str) -> Vec<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let refusal = command.arg(file.path()).run().await.stderr;
    let list = refusal.split_once("unknown key").and_then(|(_, advice)| advice.split_once(" are "));
    let (_, list) = list.unwrap_or_else(|| panic!("this file was not refused with a list of keys:\n{text}\n{refusal}"));
    list.trim().split(", ").map(str::to_owned).collect()
}

#[tokio::test]
async fn the_config_file_keeps_the_released_keys() {
    let cluster = Cluster::plan(1);
    check("config", &Facts::from_iter(offered_keys(cluster.serve(1).arg("--config"), UNKNOWN_KEY).await));
}

#[tokio::test]
async fn plan_files_keep_the_released_keys() {
    // The file is refused before the cluster is called, so no node need run.
    let cluster = Cluster::plan(1);
    let plan = || cluster.cli("plan --environment test");
    let mut facts = Facts::from_iter(offered_keys(plan(), &format!("{UNKNOWN_KEY}\n")).await);
    for table in PLAN_TABLES {
        let keys = offered_keys(plan(), &format!("[environments.test]\n{table}\n{UNKNOWN_KEY}\n")).await;
        facts.extend(keys.iter().map(|key| format!("{table} {key}")));
    }
    check("plans", &facts);
}

#[test]
fn topics_keep_the_released_settings() {
    let mut facts = Facts::new();
    for setting in TABLE {
        facts.insert(setting.name.to_owned());
        if let Kind::OneOf(words) | Kind::SomeOf(words) = setting.kind {
            facts.extend(words.iter().map(|word| format!("{} accepts {word}", setting.name)));
        }
    }
    check("settings", &facts);
}
