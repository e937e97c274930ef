//! The table of nodes, for `cluster status` and `node list`.

use std::fmt;

use flotilla_base::units::format_size;
use flotilla_proto::v1;
use serde::Serialize;

use crate::ui::output::{Table, count, known, or_dash};

#[derive(Serialize)]
pub struct Nodes(Vec<Node>);

#[derive(Serialize)]
struct Node {
    id: u32,
    address: String,
    up: bool,
    rack: Option<String>,
    replicas: u32,
    leaders: u32,
    version: String,
    newest_feature_level: Option<u32>,
    voter: bool,
    draining: bool,
    maintenance: bool,
    slow_disk: bool,
    clock_skew_ms: Option<i64>,
    disk: Option<Disk>,
    reserved_bytes: u64,
    storage: Option<Storage>,
}

#[derive(Serialize)]
struct Storage {
    segments: u64,
    segment_bytes: u64,
    damaged_segments: u64,
    last_scrub_ms: Option<i64>,
    migration: Option<Migration>,
    awake_replicas: u32,
}

#[derive(Serialize)]
struct Migration {
    logs_left: u64,
    bytes_left: u64,
    waiting_for_room: bool,
}

#[derive(Serialize)]
struct Disk {
    total_bytes: u64,
    free_bytes: u64,
    full: bool,
}

impl Nodes {
    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|node| match node.state() {
            "up" | "maintenance" => None,
            "slow" => Some(format!("the disk of node {} is slow", node.id)),
            "full" => Some(format!("the disk of node {} is nearly full", node.id)),
            state => Some(format!("node {} is {state}", node.id)),
        })
    }

    /// The nodes whose topics may come to hold more than their disks can.
    pub fn overbooked(&self) -> Vec<u32> {
        let is_overbooked =
            |node: &&Node| node.disk.as_ref().is_some_and(|disk| node.reserved_bytes > disk.total_bytes);
        self.0.iter().filter(is_overbooked).map(|node| node.id).collect()
    }

    /// A line for each node that still has data to move to the new storage format.
    pub fn migrations(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|node| {
            let migration = node.storage.as_ref()?.migration.as_ref()?;
            let (size, logs) = (format_size(migration.bytes_left), count(migration.logs_left, "log"));
            let pause = if migration.waiting_for_room { ", and waits for room" } else { "" };
            Some(format!("node {} has {size} in {logs} left to move to the new format{pause}", node.id))
        })
    }

    /// All reservations against all disks, if the caller may know them.
    pub fn storage(&self) -> Option<String> {
        let disks: Vec<_> = self.0.iter().filter_map(|node| node.disk.as_ref()).collect();
        let sum = |sizes: &mut dyn Iterator<Item = u64>| format_size(sizes.fold(0, u64::saturating_add));
        let reserved = sum(&mut self.0.iter().map(|node| node.reserved_bytes));
        let (total, free) =
            (sum(&mut disks.iter().map(|it| it.total_bytes)), sum(&mut disks.iter().map(|it| it.free_bytes)));
        (!disks.is_empty()).then(|| format!("{reserved} reserved by topics, on {total} of disk with {free} free"))
    }
}

impl Node {
    fn state(&self) -> &'static str {
        match self {
            Self { up: false, .. } => "down",
            Self { draining: true, .. } => "draining",
            Self { disk: Some(Disk { full: true, .. }), .. } => "full",
            Self { slow_disk: true, .. } => "slow",
            Self { maintenance: true, .. } => "maintenance",
            _ => "up",
        }
    }
}

impl fmt::Display for Nodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new([
            "NODE", "ADDRESS", "STATE", "RACK", "REPLICAS", "LEADERS", "VERSION", "VOTER", "RESERVED", "DISK", "FREE",
        ]);
        for node @ Node { id, address, rack, replicas, leaders, version, disk, .. } in &self.0 {
            let size = |bytes: Option<u64>| known(bytes.map(|bytes| format_size(bytes).replace(' ', "")));
            table.row([
                id,
                &or_dash(address),
                &node.state(),
                &known(rack.as_ref()),
                replicas,
                leaders,
                &or_dash(version),
                &if node.voter { "yes" } else { "no" },
                &size(Some(node.reserved_bytes).filter(|bytes| *bytes > 0 || disk.is_some())),
                &size(disk.as_ref().map(|disk| disk.total_bytes)),
                &size(disk.as_ref().map(|disk| disk.free_bytes)),
            ]);
        }
        table.fmt(f)
    }
}

impl From<Vec<v1::Node>> for Nodes {
    fn from(nodes: Vec<v1::Node>) -> Self {
        let describe = |node: v1::Node| Node {
            id: node.id,
            address: node.address,
            up: node.up,
            rack: Some(node.rack).filter(|rack| !rack.is_empty()),
            replicas: node.replicas,
            leaders: node.leaders,
            version: node.version,
            newest_feature_level: node.newest_feature_level,
            voter: node.voter,
            draining: node.draining,
            maintenance: node.maintenance,
            slow_disk: node.slow_disk,
            clock_skew_ms: node.clock_skew_ms,
            disk: node.disk.map(|v1::Disk { total_bytes, free_bytes, full }| Disk { total_bytes, free_bytes, full }),
            reserved_bytes: node.reserved_bytes,
            storage: node.storage.map(Storage::from),
        };
        Self(nodes.into_iter().map(describe).collect())
    }
}

impl From<v1::NodeStorage> for Storage {
    fn from(storage: v1::NodeStorage) -> Self {
        let v1::NodeStorage { segments, segment_bytes, damaged_segments, last_scrub_ms, migration, awake_replicas } =
            storage;
        let migration = migration.map(|it| Migration {
            logs_left: it.logs_left,
            bytes_left: it.bytes_left,
            waiting_for_room: it.waiting_for_room,
        });
        Self { segments, segment_bytes, damaged_segments, last_scrub_ms, migration, awake_replicas }
    }
}
