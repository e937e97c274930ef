//! How a processor is doing in one source partition.

use flotilla_base::Offset;
use flotilla_partition::checkpoints::{Fault, RecordCounts};
use serde::{Deserialize, Serialize};

/// Why a worker is not getting on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Hold {
    /// A record has failed, and no dead-letter topic takes it.
    Paused(Fault),
    /// A partition cannot be written just now.
    Waiting(String),
}

/// Where a processor stands in one source partition.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Standing {
    /// All before this has had its effect.
    pub position: Offset,
    pub end: Offset,
    #[serde(rename = "tally")]
    pub counts: RecordCounts,
    pub hold: Option<Hold>,
}

impl Standing {
    pub fn lag(&self) -> u64 {
        self.end.0.saturating_sub(self.position.0)
    }
}
