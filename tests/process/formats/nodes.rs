//! The three nodes that make a set or open one. They have TLS, because grants are not enforced without it.

use std::{
    fs,
    ops::{Deref, DerefMut},
    path::Path,
};

use flotilla_proto::v1::{ListTopicsRequest, Node, Partition};
use serde_json::Value;

use crate::{
    access::secured::{ADMIN, NODE, Secured},
    harness::{Cluster, Grpc, eventually},
};

/// The longest session that a Kafka group allows, so that a stored member outlasts any test.
const FLAGS: &str = "--consumer-session-timeout 30m";

pub struct Nodes(Secured);

impl Nodes {
    pub async fn plan() -> Self {
        Self::of(Cluster::plan(3)).await
    }

    /// The CA and the certificates of the nodes and the admin are new, because no data folder depends on them.
    pub async fn of(cluster: Cluster) -> Self {
        Self(Secured::plan(cluster).await.with_flags(FLAGS))
    }

    /// Kills the nodes that run, starts all three, and waits until nothing moves any more.
    ///
    /// The folders of a set name the addresses that their nodes had, and another test may have claimed those. Nodes do
    /// not dial them, since `--peers` outranks them. Clients would, so this waits until the nodes give out new ones.
    pub async fn restart(&mut self) {
        self.cluster.kill_all();
        self.cluster.ids().into_iter().for_each(|id| self.cluster.spawn(id));
        for id in self.cluster.ids() {
            eventually(&format!("node {id} finds the cluster healthy, at its new addresses"), async || {
                // This kills nothing, and fails the test at once if a node has refused its folder.
                self.cluster.kill_together(&[]);
                let has_moved = |node: &Node| node.address == self.cluster.address(node.id).to_string();
                match self.grpc(id).cluster().await {
                    Ok(found) if found.is_settled() && found.nodes.iter().filter(|it| has_moved(it)).count() == 3 => {
                        Ok(())
                    }
                    other => Err(other),
                }
            })
            .await;
        }
        self.wait_for_preferred_leaders().await;
    }

    /// Only a leader serves reads, so this decides which node's copy of each partition is compared.
    pub async fn wait_for_preferred_leaders(&self) {
        let grpc = self.grpc(1);
        for topic in grpc.admin().list_topics(ListTopicsRequest {}).await.unwrap().into_inner().topics {
            let is_settled = |partition: &Partition| partition.leader == Some(partition.replicas[0]);
            eventually(&format!("{} has its preferred leaders", topic.name), async || {
                grpc.topic(&topic.name).await.is_ok_and(|topic| topic.partitions.iter().all(is_settled))
            })
            .await;
        }
    }

    /// The admin's generated clients for one node.
    pub fn grpc(&self, id: u32) -> Grpc {
        Grpc(self.channel(ADMIN, id))
    }

    /// Runs these commands as the admin, one after the other.
    pub async fn administer(&self, commands: &[&str]) {
        for command in commands {
            self.admin(command).await;
        }
    }

    /// What a command prints for the admin with `--output json`.
    pub async fn json(&self, command: &str) -> Value {
        serde_json::from_str(&self.admin(&format!("{command} --output json")).await).unwrap()
    }

    /// Runs `produce` as the admin.
    pub async fn produce(&self, arguments: &str, lines: impl Into<Vec<u8>>) {
        self.cli(ADMIN, &format!("produce {arguments}")).stdin(lines).run().await.success();
    }

    /// The records that `consume` prints with these arguments, by partition and offset.
    pub async fn consume(&self, arguments: &str) -> Vec<Value> {
        let lines = self.admin(&format!("consume {arguments} --until-end --format json")).await;
        let mut records = Vec::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        records.sort_by_key(|record| record["partition"].as_u64());
        records
    }

    /// Makes a user's credentials folder trust these nodes.
    pub fn give_ca_to(&self, folder: &Path) {
        fs::copy(self.path(NODE).join("ca.crt"), folder.join("ca.crt")).unwrap();
    }

    /// The number in each node's `FORMAT` file.
    pub fn formats(&self) -> [u32; 3] {
        [1, 2, 3]
            .map(|id| fs::read_to_string(self.cluster.data_dir(id).join("FORMAT")).unwrap().trim().parse().unwrap())
    }
}

impl Deref for Nodes {
    type Target = Secured;

    fn deref(&self) -> &Secured {
        &self.0
    }
}

impl DerefMut for Nodes {
    fn deref_mut(&mut self) -> &mut Secured {
        &mut self.0
    }
}
