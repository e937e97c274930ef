//! Filling a node's disk with records that can be checked, and measuring what it makes of them.

use std::{fs, sync::LazyLock};

use bytes::Bytes;
use flotilla_proto::v1::{CreateTopicRequest, ProduceRequest, Replicas};
use tonic::Status;

use crate::{
    console::{http_flag, monitoring::total},
    formats,
    harness::{Cluster, Grpc, eventually, record},
};

pub const MIB: u64 = 1 << 20;
/// A disk that no test fills.
const AMPLE_BYTES: u64 = 4096 * MIB;

/// A planned cluster with faulty disks and metrics, and these flags.
pub fn plan(nodes: u32, flags: &str) -> Cluster {
    let cluster = Cluster::plan(nodes).with_faulty_disks();
    let flags = format!("{} {flags}", http_flag(&cluster));
    cluster.with_flags(&flags)
}

/// The same, with each node on a disk of this size.
pub fn plan_on_disks_of(nodes: u32, disk_bytes: u64, flags: &str) -> Cluster {
    let cluster = plan(nodes, flags);
    cluster.ids().into_iter().for_each(|id| cluster.limit_disk(id, disk_bytes));
    cluster
}

/// Three running nodes at feature level 1, of which node 1 can lose power.
pub async fn first_release_on_faulty_disks(flags: &str) -> Cluster {
    let mut cluster = formats::first_release(plan(3, flags)).await;
    cluster.kill_all();
    // No node synced the files that were unpacked, so a power cut would otherwise take them.
    cluster.drop_unsynced_writes(1, |unsynced| unsynced);
    cluster.launch().await
}

/// Puts a node's data on a disk whose size follows from the bytes that it uses now.
pub fn resize_disk(cluster: &Cluster, id: u32, size_for: impl FnOnce(u64) -> u64) {
    cluster.limit_disk(id, AMPLE_BYTES);
    cluster.limit_disk(id, size_for(AMPLE_BYTES - cluster.disk_free(id)));
}

/// Creates a topic whose partitions are all on these nodes, and waits until the first of them leads.
pub async fn create(cluster: &Cluster, topic: &str, partitions: u32, nodes: &[u32], settings: &[(&str, &str)]) {
    let request = CreateTopicRequest {
        name: topic.into(),
        assignment: vec![Replicas { nodes: nodes.to_vec() }; partitions as usize],
        settings: settings.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        ..Default::default()
    };
    cluster.any().admin().create_topic(request).await.unwrap();
    cluster.wait_settled(topic).await;
}

/// The value for a partition and an offset, of at most 1 MiB. It cannot be compressed.
pub fn noise(partition: u32, offset: u64, bytes: u64) -> Bytes {
    static NOISE: LazyLock<Bytes> = LazyLock::new(|| {
        let mut noise = vec![0_u8; 2 * MIB as usize];
        rand::fill(&mut noise[..]);
        noise.into()
    });
    let start = (offset * 16 + u64::from(partition)) % MIB;
    NOISE.slice(start as usize..(start + bytes) as usize)
}

/// Produces one value as a batch of its own, and returns its offset.
pub async fn append_to(grpc: &Grpc, topic: &str, partition: u32, value: Bytes) -> Result<u64, Status> {
    let request = ProduceRequest {
        topic: topic.into(),
        records: vec![record(value)],
        partition: Some(partition),
        ..Default::default()
    };
    Ok(grpc.records().produce(request).await?.into_inner().locations[0].offset)
}

/// Gives each of the partitions this many values of [`noise`], in turns.
pub async fn append_all(cluster: &Cluster, topic: &str, partitions: &[u32], records: u64, bytes: u64) {
    let grpc = cluster.any();
    for number in 0..records {
        for &partition in partitions {
            append_to(&grpc, topic, partition, noise(partition, number, bytes)).await.unwrap();
        }
    }
}

/// Checks that the partitions hold what one [`append_all`] gave them, and nothing else.
pub async fn assert_holds(cluster: &Cluster, topic: &str, partitions: &[u32], records: u64, bytes: u64) {
    for &partition in partitions {
        let held = cluster.any().read(topic, partition).await.unwrap();
        assert_eq!(Vec::from_iter(held.iter().map(|record| record.offset)), Vec::from_iter(0..records));
        for record in held {
            let is_intact = record.value() == &noise(partition, record.offset, bytes)[..];
            assert!(is_intact, "offset {} of partition {partition} of {topic} has changed", record.offset);
        }
    }
}

/// A metric's sum over the nodes that are up. Its name is given without `flotilla_`.
pub async fn metric(cluster: &Cluster, name: &str) -> u64 {
    total(cluster, name).await as u64
}

#[derive(Debug, Clone, Copy)]
pub struct Files {
    pub count: u64,
    pub bytes: u64,
}

/// A node's open and sealed segments.
pub fn segments(cluster: &Cluster, id: u32) -> Files {
    let [open, sealed] = ["rocksdb/open", "rocksdb/segments"].map(|folder| files_in(cluster, id, folder, "sst"));
    Files { count: open.count + sealed.count, bytes: open.bytes + sealed.bytes }
}

/// The size of the files with this extension in a node's tail, which has the format-1 data too.
pub fn bytes_in(cluster: &Cluster, id: u32, extension: &str) -> u64 {
    files_in(cluster, id, "rocksdb", extension).bytes
}

/// Files that vanish while it counts are left out.
fn files_in(cluster: &Cluster, id: u32, folder: &str, extension: &str) -> Files {
    let files = fs::read_dir(cluster.data_dir(id).join(folder)).into_iter().flatten().flatten();
    let matching = files.filter(|file| file.path().extension().is_some_and(|found| found == extension));
    let sizes = Vec::from_iter(matching.filter_map(|file| Some(file.metadata().ok()?.len())));
    Files { count: sizes.len() as u64, bytes: sizes.iter().sum() }
}

/// Waits until a node has nothing left of format 1: no blob file, and no topic's family in its newest OPTIONS file.
pub async fn wait_until_migrated(cluster: &Cluster, id: u32) {
    let look = || {
        let paths = fs::read_dir(cluster.data_dir(id).join("rocksdb")).unwrap().flatten().map(|file| file.path());
        let newest = paths.filter(|path| path.to_string_lossy().contains("/OPTIONS-") && path.extension().is_none());
        let options = fs::read_to_string(newest.max()?).ok()?;
        Some((files_in(cluster, id, "rocksdb", "blob").count, options.matches("[CFOptions \"topic-").count()))
    };
    eventually(&format!("node {id} has migrated"), async || match look() {
        Some((0, 0)) => Ok(()),
        left => Err(format!("blob files and families: {left:?}")),
    })
    .await;
}
