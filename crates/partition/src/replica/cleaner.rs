//! The log cleaner, which is what a replica does by itself: retention and compaction.

use std::sync::Arc;

use flotilla_base::{Compaction, Settings};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{
    Replica, compaction,
    retention::{self, Retention},
};

/// What a topic's settings say may be removed. By default, nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Cleanup {
    pub retention: Retention,
    pub compaction: Option<Compaction>,
}

impl Cleanup {
    pub fn of(settings: &Settings) -> Self {
        let retention = Retention { age: settings.retention(), bytes: settings.retention_bytes() };
        Self { retention, compaction: settings.compaction() }
    }
}

/// Shared by all the replicas of a node.
#[derive(Clone)]
pub struct Cleaner {
    /// Until the node has joined, its settings are those of its last checkpoint, and may have been relaxed since.
    joined: CancellationToken,
    /// One partition is compacted at a time, which bounds the memory and the processor time for that.
    pub(super) compactor: Arc<Semaphore>,
}

impl Cleaner {
    pub fn once(joined: CancellationToken) -> Self {
        Self { joined, compactor: Arc::new(Semaphore::new(1)) }
    }

    /// Ends when the replica stops.
    pub async fn run(self, replica: Replica) {
        let keeping = async {
            self.joined.cancelled().await;
            tokio::join!(retention::enforce(&replica), compaction::run(&replica, &self));
        };
        tokio::select! {
            () = replica.raft.stopped() => {}
            () = keeping => {}
        }
    }
}
