//! The two releases of an upgrade. What they support is asked of their binaries, so it is written down nowhere.

use std::{fs, path::PathBuf};

use serde_json::Value;

use crate::{
    chaos::option,
    harness::{Cli, Cluster, binary},
};

pub struct Releases {
    pub old: Release,
    /// The binary under test.
    pub new: Release,
}

pub struct Release {
    pub binary: PathBuf,
    pub version: String,
    /// The newest feature level that it supports.
    pub level: u64,
    /// The format of a data folder at that level.
    pub format: u32,
}

impl Releases {
    pub async fn find() -> Self {
        let (old, new) = tokio::join!(Release::probe(option("RELEASE_BINARY").into()), Release::probe(binary()));
        assert!(old.level <= new.level, "{} has a higher feature level than the binary under test", old.version);
        Self { old, new }
    }

    /// The release that a node runs.
    pub fn of(&self, cluster: &Cluster, node: u32) -> &Release {
        if self.old.nodes(cluster).contains(&node) { &self.old } else { &self.new }
    }

    /// A release need not add a level, and then there is nothing to refuse.
    pub fn differ_in_level(&self) -> bool {
        self.old.level < self.new.level
    }
}

impl Release {
    /// Looks at a new cluster of one node, since that starts at the newest level.
    async fn probe(binary: PathBuf) -> Self {
        let printed = Cli::new(&binary).arg("--version").run().await.success();
        let version = printed.split_whitespace().nth(1).expect("--version prints a name and a version").to_owned();
        let mut cluster = Cluster::plan(1);
        cluster.set_binary(1, &binary);
        cluster.restart_all().await;
        let status = json_from(&cluster, 1, "cluster status").await;
        let level = status["feature_level"].as_u64().unwrap_or_else(|| panic!("no feature_level in {status}"));
        Self { binary, version, level, format: format_of(&cluster, 1) }
    }

    /// The nodes that run this release.
    pub fn nodes(&self, cluster: &Cluster) -> Vec<u32> {
        cluster.ids().into_iter().filter(|&node| cluster.binary_of(node) == self.binary).collect()
    }

    /// Takes a topic and a group through their lives with this release's command line, which is told only of `node`.
    pub async fn assert_its_commands_work(&self, cluster: &Cluster, node: u32) {
        let address = cluster.address(node).to_string();
        let command = |arguments: &str| Cli::new(&self.binary).words(arguments).args(["--bootstrap-server", &address]);
        let run = async |arguments: &str| command(arguments).run().await.success();
        assert!(run("cluster status").await.contains(&address));
        assert!(run("node list").await.contains(&address));
        run("topic create typed").await;
        command("produce typed").stdin("one\ntwo\n").run().await.success();
        assert_eq!(run("consume typed --group typists --from-beginning --until-end").await, "one\ntwo\n");
        assert!(run("group describe typists").await.contains("typed"));
        assert!(run("topic describe typed").await.contains("typed"));
        run("group delete typists").await;
        run("topic delete typed --yes").await;
    }
}

/// A command of the new release, which calls this node.
pub fn calling(cluster: &Cluster, node: u32, arguments: &str) -> Cli {
    cluster.cli(arguments).args(["--bootstrap-server", &cluster.address(node).to_string()])
}

pub async fn json_from(cluster: &Cluster, node: u32, arguments: &str) -> Value {
    serde_json::from_str(&calling(cluster, node, arguments).words("--output json").run().await.success()).unwrap()
}

/// The format that a node's data folder says it has.
pub fn format_of(cluster: &Cluster, node: u32) -> u32 {
    fs::read_to_string(cluster.data_dir(node).join("FORMAT")).unwrap().trim().parse().unwrap()
}
