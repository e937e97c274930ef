//! What each node's storage holds, and how far its migration from format 1 has come.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::Arc,
    time::{Duration, SystemTime},
};

use flotilla_base::{FeatureLevel, NodeId};
use serde::{Deserialize, Serialize};

use super::{Telemetry, calls::AskStorage};

const INTERVAL: Duration = Duration::from_secs(2);

/// One node's. The counters begin when the node starts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StorageFigures {
    /// The level of the node's data folder when the figures were taken.
    pub level: FeatureLevel,
    pub segments: u64,
    pub segment_bytes: u64,
    pub damaged_segments: u64,
    /// What quiet logs have gathered in the tail, and not yet moved to their segments.
    pub tail_bytes: u64,
    pub tail_moves: u64,
    pub disk_reads: u64,
    pub cached_bytes: u64,
    pub scrubbed_bytes: u64,
    pub last_scrub_ms: Option<i64>,
    /// The replicas that are not asleep.
    #[serde(default)]
    pub awake_replicas: u64,
    /// Present from the upgrade until no data of format 1 is left.
    pub migration: Option<MigrationProgress>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct MigrationProgress {
    pub logs_left: u64,
    pub bytes_left: u64,
    pub is_waiting_for_room: bool,
}

impl Telemetry {
    /// Keeps a copy of every node's figures, so that the call that describes the cluster never waits for another node.
    pub(super) async fn gather_storage_figures(self: Arc<Self>) -> Infallible {
        loop {
            let figures = self.ask_all(AskStorage).await;
            *self.storage.lock() = figures;
            self.rest(INTERVAL).await;
        }
    }

    /// As last heard from the nodes that are up. Figures from before an upgrade are left out, because they would say that
    /// nothing is left to migrate.
    pub fn storage_by_node(&self) -> BTreeMap<NodeId, StorageFigures> {
        let (level, reachable) = (self.controller.metadata().level, self.node.reachable());
        let mut figures = self.storage.lock().clone();
        figures.retain(|node, figures| figures.level >= level && reachable.contains_key(node));
        figures
    }

    pub fn own_storage(&self) -> StorageFigures {
        let (level, now) = (self.node.storage().level(), self.node.storage().statistics());
        let millis =
            |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        StorageFigures {
            level,
            segments: now.segments,
            segment_bytes: now.segment_bytes,
            damaged_segments: now.damaged_segments,
            tail_bytes: now.tail_bytes,
            tail_moves: now.moves,
            disk_reads: now.disk_reads,
            cached_bytes: now.cached_bytes,
            scrubbed_bytes: now.scrubbed_bytes,
            awake_replicas: self.node.awake_replicas() as u64,
            last_scrub_ms: now.last_scrub.map(millis),
            migration: now.migration.map(|it| MigrationProgress {
                logs_left: it.logs_left as u64,
                bytes_left: it.bytes_left,
                is_waiting_for_room: it.is_waiting_for_room,
            }),
        }
    }
}
