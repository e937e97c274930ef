//! Making topics, and finding out what state a cluster is in.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use flotilla_proto::v1::{CreateTopicRequest, Partition, Replicas, Topic};

use super::{Cluster, Grpc, disks::files_under, eventually};

impl Cluster {
    /// Clients for some node that is up.
    pub fn any(&self) -> Grpc {
        self.grpc(*self.up().first().expect("no node is up"))
    }

    /// Creates a topic with the default settings, and waits until each partition has its preferred leader.
    pub async fn create_topic(&self, name: &str, partitions: u32) -> Topic {
        self.create(CreateTopicRequest { name: name.into(), partitions: Some(partitions), ..Default::default() }).await
    }

    /// Creates a topic with one partition on these nodes, and waits until the first of them leads it.
    pub async fn create_topic_on(&self, name: &str, nodes: &[u32], settings: &[(&str, &str)]) -> Topic {
        self.create(CreateTopicRequest {
            name: name.into(),
            assignment: vec![Replicas { nodes: nodes.to_vec() }],
            settings: settings.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            ..Default::default()
        })
        .await
    }

    async fn create(&self, request: CreateTopicRequest) -> Topic {
        let name = request.name.clone();
        self.any().admin().create_topic(request).await.unwrap();
        self.wait_settled(&name).await
    }

    /// Waits until every node reports that all nodes are up and all replicas are in sync.
    pub async fn wait_healthy(&self) {
        for id in self.up() {
            let grpc = self.grpc(id);
            eventually(&format!("node {id} finds the cluster healthy"), async || match grpc.cluster().await {
                Ok(cluster) if cluster.is_settled() && cluster.nodes.len() == self.ids().len() => Ok(()),
                other => Err(other),
            })
            .await;
        }
    }

    /// Waits until, in each partition, the replicas that are up are in sync and the first of them that is preferred leads.
    /// From then on nothing moves until the next fault.
    pub async fn wait_settled(&self, topic: &str) -> Topic {
        let up = self.up();
        let settled = |partition: &Partition| {
            let preferred = partition.replicas[0];
            partition
                .leader
                .is_some_and(|leader| leader == preferred || !up.contains(&preferred) && up.contains(&leader))
                && partition.replicas.iter().all(|node| partition.in_sync.contains(node) == up.contains(node))
        };
        let mut latest = Topic::default();
        for grpc in up.iter().map(|&id| self.grpc(id)) {
            latest = eventually(&format!("{topic} settles"), async || match grpc.topic(topic).await {
                Ok(topic) if topic.partitions.iter().all(settled) => Ok(topic),
                other => Err(other.map(|topic| topic.partitions)),
            })
            .await;
        }
        latest
    }

    /// Waits until a partition is led by a node that is up.
    pub async fn leader_of(&self, topic: &str, partition: u32) -> u32 {
        let grpc = self.any();
        eventually(&format!("partition {partition} of {topic} has a leader"), async || {
            grpc.partition(topic, partition).await.ok()?.leader.filter(|leader| self.up().contains(leader))
        })
        .await
    }

    pub async fn peer_traffic_in_a_second(&self) -> u64 {
        let before = self.peer_traffic_bytes();
        tokio::time::sleep(Duration::from_secs(1)).await;
        self.peer_traffic_bytes() - before
    }

    /// The size of the files in a node's data folder. The ballast is left out, since it depends on the machine's disk.
    pub fn disk_bytes(&self, id: u32) -> u64 {
        size_of_tree(&self.data_dir(id))
    }

    /// Every file in a node's data folder, in the order of their paths.
    pub fn data_files(&self, id: u32) -> Vec<PathBuf> {
        files_under(&self.data_dir(id)).into_iter().map(|(path, _)| path).collect()
    }
}

/// Files that vanish while it counts are left out.
fn size_of_tree(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size_of_tree(&entry.path())).sum(),
        Err(_) if path.ends_with("BALLAST") => 0,
        Err(_) => fs::metadata(path).map_or(0, |file| file.len()),
    }
}
